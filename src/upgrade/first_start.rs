//! The one start from no state, and the proof that the job has none to lose.

use super::{Code, Past, Survey};
use crate::api::{Finding, Line, Origin, Run, Stage};
use crate::gate::Description;
use crate::savepoint::OperatorId;

const FIX: &str = "To go on from its state, name a snapshot in restoreFrom.path.";

/// State that no line leads to.
pub enum Stray {
    /// With those of its operators that have state.
    Snapshot { path: String, operators: Vec<OperatorId> },
    /// The job's checkpoint directory, where Savegate cannot look.
    OutOfSight { why: String },
}

/// Whether all that the line has are first starts that came to nothing. Of a run at another `site`
/// that is known only if it was seen to end.
pub fn is_unstarted(line: &Line, site: &str, survey: &Survey) -> bool {
    let came_to_nothing = |run: &Run| {
        matches!(run.stage, Stage::Planned | Stage::Started)
            && (run.origin == Origin::Empty && (run.ended || run.site == site))
            && (run.checkpoint_id.is_none() && run.snapshots.is_empty())
    };
    let mut jobs = survey.sighting.job.iter().chain(&survey.sighting.last_run);
    line.runs.iter().all(came_to_nothing)
        && jobs
            .all(|job| job.completed.is_empty() && job.restore.is_none() && job.savepoint.is_none())
        && (survey.past != Past::MayStart || !line.runs.is_empty())
        && survey.newest.iter().flatten().all(|newest| newest.written_at.is_none())
}

/// What the target shows of a run that Savegate never saw.
pub fn earlier_run(line: &Line, survey: &Survey) -> Option<Finding> {
    let Past::HasRun(sign) = &survey.past else { return None };
    let message = format!(
        "firstStart is set, but the job has run before: {sign}. The job would start empty."
    );
    line.runs.is_empty().then(|| Finding::error(Code::JobHasRun, message).with_fix(FIX))
}

/// Jobs share directories, and uids such as `source`, so most of the operators must fit.
pub fn earlier_state(job: &Description, strays: &[Stray]) -> Option<Finding> {
    let operators = || job.vertices.iter().flat_map(|vertex| &vertex.operators);
    let is_claimed =
        |id: &&OperatorId| operators().any(|it| it.id == **id || it.uid_hash == Some(**id));
    let sign = strays.iter().find_map(|stray| match stray {
        Stray::Snapshot { path, operators } => (2 * operators.iter().filter(is_claimed).count()
            > operators.len())
        .then(|| format!("{path} holds state of this version's operators")),
        Stray::OutOfSight { why } => {
            Some(format!("Savegate cannot look for the job's checkpoints ({why})"))
        }
    })?;
    let message = format!(
        "firstStart is set, but the job may have run before: {sign}. The job would start empty."
    );
    Some(Finding::error(Code::JobHasRun, message).with_fix(FIX))
}
