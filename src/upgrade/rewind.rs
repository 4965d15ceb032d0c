//! Taking a healthy job back to an earlier snapshot.

use super::{Code, Decision, Examined, Transition, accept};
use crate::api::{Finding, Line, Severity, SnapshotRef, SnapshotRole, Spec};

const MOST_NAMED: usize = 5;

/// Whether its snapshot and its consent have been used, as by a resource that was since recreated.
pub fn is_done(spec: &Spec, line: &Line) -> bool {
    let mut consents =
        spec.accept.iter().filter(|it| it.code == Code::JobRewinds.as_ref()).peekable();
    let path = spec.restore_from.as_ref().and_then(|it| it.path.as_ref());
    path.is_some_and(|path| accept::is_used_up(path, line))
        && consents.peek().is_some()
        && consents.all(|it| accept::is_used_up(it, line))
}

/// The refusal that tells what would be replayed.
pub fn needs_consent(path: &str, seen: &Examined) -> Finding {
    let message = format!(
        "The job is healthy, and would go back to {path}{}. It repeats all output since.{}",
        time(seen),
        places(seen)
    );
    Finding::error(Code::JobRewinds, message)
}

pub fn time(seen: &Examined) -> String {
    let time =
        seen.written_at.map(|at| format!(", taken at {}", at.strftime("%Y-%m-%dT%H:%M:%SZ")));
    time.unwrap_or_default()
}

/// A sentence on where the sources are in the snapshot, if it tells.
pub fn places(seen: &Examined) -> String {
    let positions = &seen.connectors.source_positions;
    let named = positions.iter().take(MOST_NAMED);
    let mut places =
        Vec::from_iter(named.map(|it| format!("{} at {}", it.item.split(), it.item.progress().1)));
    let more = positions.len().checked_sub(MOST_NAMED).filter(|more| *more > 0);
    places.extend(more.map(|more| format!("and {more} more")));
    let places =
        (!places.is_empty()).then(|| format!(" It reads again from {}.", places.join(", ")));
    places.unwrap_or_default()
}

/// The cancel may delete the job's checkpoints, so this savepoint is the way to undo the rewind.
pub fn saved(mut t: Transition, savepoint: SnapshotRef) -> Decision {
    let message = format!("The job's state from before the rewind is in {}.", savepoint.path);
    t.edit_found_run(|run| run.add_snapshot(&savepoint, SnapshotRole::Requested, false));
    t.with(Finding::new(Severity::Info, Code::JobRewinds, message)).advance()
}
