//! Copies of a failing job's checkpoints, which Flink deletes on a cancel and when there is a newer one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::SignedDuration;

use super::line::{is_same_place, parent};
use super::{Code, Decision, Effect, NewestView, Transition, Work, derive_id, revert, writer};
use crate::api::{Attempt, Finding, Line, Purpose, RestoreFrom, SnapshotRef, Step};

const PREFIX: &str = "secured-";
/// Some stores tell the time in seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(2);

/// Where the copy goes, and the files that the attempt's copies share. Both are beside the
/// checkpoint, where nobody can read them who could not read that.
pub fn copy_directories(attempt: &Attempt, checkpoint: &str) -> [String; 2] {
    let pool = format!("{}/{PREFIX}{:.8}", parent(checkpoint), derive_id(&[&attempt.id]));
    [format!("{pool}-{}", number(checkpoint).unwrap_or_default()), pool]
}

pub fn is_copy(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with(PREFIX))
}

/// The ID in the name of a checkpoint or of a copy.
pub fn number(path: &str) -> Option<i64> {
    let name = path.rsplit('/').next().filter(|it| it.starts_with("chk-") || is_copy(it))?;
    name.rsplit('-').next()?.parse().ok()
}

/// A copy is as old as its checkpoint, and older than the next.
pub fn date_copies(found: &mut [SnapshotRef]) {
    for index in Vec::from_iter((0..found.len()).filter(|index| is_copy(&found[*index].path))) {
        let copy = &found[index].path;
        let is_no_older = |it: &&SnapshotRef| {
            parent(&it.path) == parent(copy) && number(&it.path) >= number(copy)
        };
        let times = found.iter().filter(is_no_older).filter_map(|it| Some(it.taken_at.as_ref()?.0));
        found[index].taken_at = times.min().map(MicroTime);
    }
}

/// Whether it is a checkpoint of the job that the attempt found.
fn is_exposed(t: &Transition, snapshot: &SnapshotRef) -> bool {
    let runs = t.status.line.iter().flat_map(|line| &line.runs);
    let found = runs.filter(|run| run.job_id == t.attempt.found_job_id());
    let mut directories = found.filter_map(|run| run.checkpoint_directory.as_deref());
    snapshot.checkpoint_directory().is_some_and(|own| directories.any(|it| is_same_place(it, own)))
}

/// The checkpoint that has to be copied before anything else.
pub fn uncopied(t: &Transition, seen: &NewestView) -> Option<String> {
    Some(seen.snapshot.as_ref().filter(|it| is_exposed(t, it))?.path.clone())
}

/// Whether the check may have failed only because the job has checkpointed again.
pub fn may_be_replaced(t: &Transition) -> bool {
    t.attempt.from_latest
        && t.attempt.unfit_checkpoints == 0
        && t.status.savepoint.as_ref().is_some_and(|it| is_exposed(t, it))
}

pub fn check_a_copy(mut t: Transition) -> Decision {
    t.attempt.unfit_checkpoints = 1;
    let is_gate_next = t.attempt.step == Step::TrialMove;
    t.detour([Step::Secure].into_iter().chain((!is_gate_next).then_some(Step::Gate)).collect())
}

/// Why the copy will not come about.
pub fn obstacle(t: &Transition, checkpoint: &str, work: &Work) -> Option<Finding> {
    let cause = match work {
        Work::Failed(fault) if fault.is_permanent() || t.is_overdue() => fault.to_string(),
        _ if t.is_overdue() => {
            format!(
                "No copy was finished within {}; the job may checkpoint faster than that.",
                t.limit()
            )
        }
        _ => return None,
    };
    let message = format!("Flink would delete {checkpoint}, and Savegate has no copy. {cause}");
    let fix = format!(
        "Let Savegate write below {}. Or, if the job still runs at times, stop it with a savepoint \
         and name that in restoreFrom.path. Give the next version RETAIN_ON_CANCELLATION.",
        parent(checkpoint)
    );
    Some(Finding::error(Code::CheckpointNotRetained, message).with_fix(fix))
}

pub fn copy(t: Transition, checkpoint: String, work: Work) -> Decision {
    match work {
        Work::Running => t.poll(),
        work => t.attend(work, Effect::Secure { checkpoint }),
    }
}

/// The step before the gate.
pub fn decide(mut t: Transition, seen: NewestView) -> Decision {
    match uncopied(&t, &seen) {
        Some(path) if let Some(why) = obstacle(&t, &path, &seen.copy) => t.with(why).refuse(),
        Some(path) => copy(t, path, seen.copy),
        None => {
            seen.snapshot.into_iter().for_each(|newest| go_on_from(&mut t, newest));
            t.advance()
        }
    }
}

/// Takes a snapshot that is newer than the one that the attempt began with.
pub fn go_on_from(t: &mut Transition, newest: SnapshotRef) {
    if let Some(line) = t.status.line.as_ref().filter(|_| t.attempt.is_restore()) {
        t.attempt.inputs.restore_from = Some(RestoreFrom::at(&newest.path));
        if t.attempt.purpose == Purpose::Revert {
            let matches_target = t.attempt.can().has_spec.then_some(false);
            t.attempt.previous_wrote = writer::is_previous(&t.attempt, Some(line), matches_target);
            revert::note_writer(&mut t.attempt, line);
        }
    }
    t.status.savepoint = Some(newest);
}

/// Whether no checkpoint is about to complete, which the cancel would delete with its output committed.
pub fn is_lull(t: &Transition, seen: &NewestView) -> bool {
    let run = t.status.line.as_ref().and_then(Line::current);
    let last = seen.snapshot.as_ref().and_then(|it| it.taken_at.as_ref());
    let Some((interval, last)) = run.and_then(|it| it.checkpoint_interval).zip(last) else {
        return true;
    };
    let age = t.now.duration_since(last.0);
    let is_stalled = age > interval.0.saturating_mul(3).saturating_add(ROUNDING);
    !seen.job.all_tasks_running || age < interval.0 / 2 || is_stalled
}
