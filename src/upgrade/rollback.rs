//! What follows when a version does not work, and whether the way back is still open.

use super::confirm::is_written_by;
use super::{Checkpoints, Code, Decision, Effect, JobView, Observation, Run};
use crate::api::{Finding, Role, SnapshotRef, Step};

/// The version certainly never ran, so there is nothing to cancel.
pub fn never_started(mut run: Run) -> Decision {
    if !run.attempt.may_roll_back() {
        return run.fail_stopped();
    }
    run.attempt.role = Role::Old;
    run.enter(Step::Verify)
}

/// The version was started and cannot be confirmed.
pub fn give_up(run: Run, view: Option<&JobView>) -> Decision {
    let checkpoint = view.and_then(|view| own_checkpoint(&run, view.checkpoints.as_ref()?));
    let state = match view.map(|view| view.state.is_active()) {
        Some(true) => "was left running",
        Some(false) => "is down",
        None => "could not be observed",
    };
    let situation = format!("{} (job {}) {state}.", run.subject(), run.attempt.job_id());
    match (checkpoint, run.attempt.may_roll_back()) {
        (None, true) => run.enter(Step::Cancel),
        (Some(checkpoint), true) => committed(run, &situation, checkpoint),
        (checkpoint, false) => {
            let snapshot = checkpoint.or(run.status.savepoint.clone());
            run.fail(&situation, snapshot)
        }
    }
}

pub fn cancel(mut run: Run, observation: Observation) -> Decision {
    match observation {
        Observation::Job(view) if !view.state.is_active() => ended(run, view),
        _ if run.is_overdue() => {
            let job = run.attempt.subject_job_id();
            let situation = format!("Job {job} has not ended, so nothing else was started.");
            let (finding, savepoint) = (run.timed_out(None), run.status.savepoint.clone());
            run.with(finding).fail(&situation, savepoint)
        }
        Observation::Job(_) => {
            run.attempt.progress.steady_since = None;
            run.perform(Effect::Cancel)
        }
        other => run.held_up(&other.into_trouble()),
    }
}

fn ended(mut run: Run, view: JobView) -> Decision {
    let next = if view.revivable { Step::Retire } else { Step::Verify };
    if run.attempt.step == Step::Clear {
        return run.enter(next);
    }
    // Flink answers from a cache, which may not have the checkpoint that completed last.
    if !run.is_steady_for(run.attempt.cluster.cache_time) {
        return run.wait();
    }
    let started_empty = run.status.findings.iter().any(|f| f.code == Code::NotRestored.as_ref());
    match view.checkpoints.map(|checkpoints| own_checkpoint(&run, &checkpoints)) {
        _ if !run.attempt.may_roll_back() => run.fail_stopped(),
        None => {
            let message = "The new version's checkpoint history is lost, so it may have \
                           committed output that a rollback would repeat.";
            run.with(Finding::error(Code::HistoryLost, message)).fail_stopped()
        }
        // Its checkpoints do not hold the state, so they are not offered as the way on.
        Some(Some(_)) if started_empty => run.with(unsafe_to_go_back()).fail_stopped(),
        Some(Some(checkpoint)) => {
            let situation = format!("The new version (job {}) is down.", run.attempt.job_id());
            committed(run, &situation, checkpoint)
        }
        Some(None) => {
            let message = "The new version was started before the rollback. A sink without \
                           transactions may write again what that version wrote.";
            run.attempt.role = Role::Old;
            run.with(Finding::warning(Code::OutputMayRepeat, message)).enter(next)
        }
    }
}

/// A JobManager that has taken over counts anew, and shows an earlier checkpoint only as restored.
fn own_checkpoint(run: &Run, checkpoints: &Checkpoints) -> Option<SnapshotRef> {
    let savepoint_id = run.status.savepoint.as_ref().and_then(|savepoint| savepoint.checkpoint_id);
    let restored = checkpoints.restored.clone().filter(|restored| {
        restored.checkpoint_id > savepoint_id || is_written_by(restored, run.attempt.job_id())
    });
    checkpoints.completed.clone().or(restored)
}

fn committed(run: Run, situation: &str, checkpoint: SnapshotRef) -> Decision {
    run.with(unsafe_to_go_back()).fail(situation, Some(checkpoint))
}

fn unsafe_to_go_back() -> Finding {
    let message = "The new version completed a checkpoint, so its sinks have committed. Going \
                   back to the savepoint would repeat or skip output.";
    Finding::error(Code::RollbackUnsafe, message)
}
