//! Verifying the snapshot of a job that is down, and the one that is moved from it. No other step
//! leads to a start.

use super::{Assessment, Decision, Effect, Observation, Transition, Work, moves, rollback, secure};
use crate::api::{Period, Phase, Purpose, SnapshotRole, Step, Verifying};

/// A shared disk can lag, and show a file as missing or cut short for a while.
const LAG: Period = Period::seconds(30);

pub fn find_latest(mut t: Transition, observation: Observation) -> Decision {
    let newest = match observation {
        Observation::Latest(newest) => newest,
        other => return t.keep_trying(&other.into_trouble()),
    };
    let Some(newest) = newest.or(t.status.savepoint.clone()) else { return t.advance() };
    let outdated = t.line().outdated(&newest);
    secure::go_on_from(&mut t, newest);
    if t.is_refused_by(Vec::from_iter(outdated)) { t.fail_stopped() } else { t.advance() }
}

pub fn decide(mut t: Transition, mut progress: Verifying, observation: Observation) -> Decision {
    match observation {
        Observation::Assessed(assessment) => assessed(t, assessment),
        Observation::Damaged { finding, fallback } => {
            if t.has_held(&mut progress.damaged_since, LAG.min(t.limit())) {
                return t
                    .with(*finding)
                    .fail("The job is down, and its savepoint is damaged.", fallback);
            }
            t.attempt.step = Step::Verify(progress);
            t.held_up(&finding)
        }
        // The old version would fare no better.
        Observation::Fault(fault) if fault.is_of_the_store() => t.keep_trying(&fault.finding),
        Observation::Fault(fault) | Observation::Work(Work::Failed(fault))
            if fault.is_permanent() =>
        {
            rollback::never_started(t.with(*fault.finding))
        }
        Observation::Work(Work::Running) if t.is_aborted() => {
            rollback::never_started(t.with_abort())
        }
        Observation::Work(work @ (Work::NotStarted | Work::Running)) => {
            t.attend(work, Effect::Probe)
        }
        other if (t.is_overdue() && t.attempt.may_roll_back()) || t.is_abandoned() => {
            rollback::never_started(t.with_timeout(Some(&other.into_trouble().message), None))
        }
        Observation::Work(work) => t.attend(work, Effect::Probe),
        other => t.held_up(&other.into_trouble()),
    }
}

fn assessed(mut t: Transition, assessment: Assessment) -> Decision {
    t.status.savepoint = t.status.savepoint.map(|savepoint| assessment.label(savepoint));
    if let Some(savepoint) = t.status.savepoint.clone().filter(|_| !t.attempt.is_restore()) {
        t.edit_found_run(|run| run.add_snapshot(&savepoint, SnapshotRole::Final, true));
    }
    if t.attempt.purpose == Purpose::Suspend {
        t.status.suspended_at.clone_from(&t.status.savepoint);
        let summary = format!("The job is suspended, with its state in {}.", t.savepoint_path());
        return t.end(Phase::Suspended, summary);
    }
    let has_moves = assessment.moves.is_some();
    moves::note_plan(&mut t, assessment.moves);
    match t.is_refused_by(assessment.findings) {
        true => rollback::never_started(t),
        false if has_moves => t.detour(vec![Step::Move]),
        false => t.advance(),
    }
}

/// The old version needs no move, so whatever goes wrong here leaves the way back open.
pub fn move_state(t: Transition, observation: Observation) -> Decision {
    match observation {
        Observation::Moved(moved) => moves::done(t, *moved),
        Observation::Fault(fault) | Observation::Work(Work::Failed(fault))
            if fault.is_permanent() =>
        {
            rollback::never_started(t.with(*fault.finding))
        }
        _ if t.is_aborted() => rollback::never_started(t.with_abort()),
        Observation::Work(Work::NotStarted) => t.perform(Effect::Move),
        other if (t.is_overdue() && t.attempt.may_roll_back()) || t.is_abandoned() => {
            let cause =
                (other != Observation::Work(Work::Running)).then(|| other.into_trouble().message);
            rollback::never_started(
                t.with_timeout(cause.as_deref(), Some("Raise savepoint.timeout.")),
            )
        }
        Observation::Work(work) => t.attend(work, Effect::Move),
        other => t.held_up(&other.into_trouble()),
    }
}
