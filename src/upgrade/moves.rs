//! Moving state: on the trial while the old job runs, and again once that has stopped.

use super::line::parent;
use super::{Assessment, Decision, Transition, derive_id};
use crate::api::{Attempt, Finding, MoveStatus, Period, Purpose, Role, SnapshotRef, Step};
use crate::gate::{Case, Moves, Report, Wishes};
use crate::savepoint::Snapshot;

const PREFIX: &str = "moved-";

/// A moved snapshot that has been written and verified.
#[derive(Clone, Debug, PartialEq)]
pub struct Moved {
    pub snapshot: SnapshotRef,
    pub entries: i64,
    pub took: Period,
}

pub fn wishes(attempt: &Attempt) -> Wishes<'_> {
    let goes_back = attempt.purpose == Purpose::Revert;
    let has_none =
        attempt.purpose == Purpose::FirstStart || (goes_back && !attempt.reverting.undoes);
    Wishes {
        entries: if has_none { &[] } else { &attempt.inputs.move_state },
        matching: attempt.inputs.match_state,
        goes_back,
        stale: &attempt.stale,
    }
}

pub fn plan_moves(
    attempt: &Attempt,
    snapshot: &Snapshot,
    new: &Report,
    old: Option<&Report>,
) -> Moves {
    let case = Case { old, waivers: &attempt.inputs.drop_state, ..Case::of(snapshot, new) };
    Moves::plan(&case, wishes(attempt))
}

/// Beside the attempt's own savepoint, so that retention takes the two together.
pub fn moved_directory(attempt: &Attempt, source: &str, moves: &str) -> String {
    let is_final = attempt.step == Step::Move && !attempt.is_restore();
    let directory = if is_final { attempt.stop_directory() } else { attempt.trial_directory() };
    format!("{directory}/{PREFIX}{:.12}", derive_id(&[source, moves]))
}

/// Whether a move wrote it, for whatever run.
pub fn is_moved(path: &str) -> bool {
    let name = |path: &'_ str| path.rsplit('/').next().unwrap_or_default().to_owned();
    name(path).starts_with(PREFIX) && ["trial", "stop"].contains(&&*name(parent(path)))
}

/// Whether the verdict passes, and rests on a move that this snapshot has yet to go through.
pub fn needs_rehearsal(t: &Transition, assessment: &Assessment) -> bool {
    let is_done = |moves: &MoveStatus| {
        t.status.moved_savepoint().is_some()
            && t.status.moves.iter().any(|it| it.digest == moves.digest)
    };
    assessment.moves.as_ref().is_some_and(|moves| !is_done(moves))
        && !assessment.findings.iter().any(Finding::is_error)
}

/// Takes the plan of a verdict into the status. What is known of the same plan stays.
pub fn note_plan(t: &mut Transition, planned: Option<Box<MoveStatus>>) {
    if t.attempt.role == Role::New {
        let known = t.status.moves.take();
        t.status.moves = planned.map(|plan| match known.filter(|it| it.digest == plan.digest) {
            Some(known) => MoveStatus {
                expected_downtime: plan.expected_downtime.or(known.expected_downtime),
                ..known
            },
            None => *plan,
        });
    }
}

pub fn done(mut t: Transition, Moved { snapshot, entries, took }: Moved) -> Decision {
    if let Some(moves) = &mut t.status.moves {
        (moves.snapshot, moves.entries, moves.took) = (Some(snapshot), entries, Some(took));
    }
    t.advance()
}
