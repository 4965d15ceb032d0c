//! What follows when a version does not work, and whether the way back is still open.

use super::cancel::keep_cancelling;
use super::{Code, Decision, JobState, JobView, Observation, Transition, steps, take_back};
use crate::api::{Cancelling, Confirming, Finding, Role, SnapshotRef, Stage, Step};

/// The version certainly never ran, so there is nothing to cancel.
pub fn never_started(mut t: Transition) -> Decision {
    let job_id = t.attempt.job_id().to_owned();
    t.line().remove(Stage::Planned, &job_id);
    if t.attempt.may_roll_back() { start_old_version(t) } else { t.fail_stopped() }
}

fn start_old_version(mut t: Transition) -> Decision {
    // The abort has had its way. Another would be of the rollback.
    (t.attempt.role, t.attempt.aborted) = (Role::Old, false);
    let steps = steps::for_another_start(t.attempt.can());
    t.follow(steps)
}

/// The version was started and cannot be confirmed.
pub fn give_up(mut t: Transition, progress: &Confirming, view: Option<&JobView>) -> Decision {
    let checkpoint =
        view.and_then(|view| note_checkpoint(&mut t, view)).or(progress.checkpoint.clone());
    let state = match view.filter(|view| !view.silent).map(|view| view.state) {
        Some(state) if state.is_active() => "was left running",
        Some(_) => "is down",
        None => "could not be observed",
    };
    view.inspect(|view| note_end(&mut t, view));
    if progress.restored
        && view.is_some_and(|it| it.checkpoints.iter().any(|it| it.restored.is_some()))
    {
        t.judge_started_run();
    }
    take_back::note_failure(&mut t, view.and_then(|view| view.trouble.as_deref()));
    let situation = format!("{} (job {}) {state}.", t.subject(), t.attempt.job_id());
    let is_ours = view.is_some_and(|it| it.state.is_active() || it.state == JobState::Failed);
    // Whoever stops a job wants it down, and one that finishes has committed all that it had.
    let has_finished = view.is_some_and(|view| view.state == JobState::Finished);
    match (checkpoint, t.attempt.may_roll_back() && !has_finished) {
        (None, true) => t.follow(vec![Step::Cancel(Cancelling::default())]),
        (Some(_), true) if is_ours && take_back::is_possible(&t) => take_back::begin(t),
        (Some(checkpoint), true) => t.with(unsafe_to_go_back()).fail(&situation, Some(checkpoint)),
        (checkpoint, false) => {
            let snapshot = checkpoint.or(t.status.savepoint.clone());
            t.fail(&situation, snapshot)
        }
    }
}

pub fn cancel(mut t: Transition, mut progress: Cancelling, observation: Observation) -> Decision {
    let allowed = t.attempt.inputs.confirm.max_restarts;
    let may_answer = |view: &JobView| view.silent && view.restarts <= allowed;
    match observation {
        Observation::Job(view) if may_answer(&view) => {
            t.keep_trying(&Finding::error(Code::FlinkUnreachable, view.trouble.unwrap_or_default()))
        }
        // The reason for the cancel may be long past, and the cancel could delete the checkpoint.
        Observation::Job(view)
            if view.state == JobState::Running
                && !t.line().is_emptied()
                && let Some(checkpoint) = note_checkpoint(&mut t, &view) =>
        {
            if take_back::is_possible(&t) {
                return take_back::begin(t);
            }
            let situation =
                format!("{} (job {}) was left running.", t.subject(), t.attempt.job_id());
            t.with(unsafe_to_go_back()).fail(&situation, Some(checkpoint))
        }
        Observation::Job(view) if !view.state.is_active() => {
            // Flink answers from a cache, which may not have the checkpoint that completed last.
            if t.has_held(&mut progress.ended_since, t.attempt.cluster.cache_time) {
                return ended(t, *view);
            }
            t.attempt.step = Step::Cancel(progress);
            t.wait()
        }
        other => {
            t.attempt.step = Step::Cancel(Cancelling::default());
            let job_id = t.attempt.job_id().to_owned();
            keep_cancelling(t, job_id, other)
        }
    }
}

fn ended(mut t: Transition, view: JobView) -> Decision {
    let checkpoint = note_checkpoint(&mut t, &view);
    note_end(&mut t, &view);
    let started_empty = t.line().is_emptied();
    // A restart since then may have taken it out of Flink's history.
    let has_checkpointed =
        checkpoint.is_some() || t.line().current().is_some_and(|run| run.checkpoint_id.is_some());
    let has_history =
        view.checkpoints.as_ref().is_some_and(|it| it.restored.is_some() || !started_empty);
    match checkpoint {
        _ if !t.attempt.may_roll_back() => t.fail_stopped(),
        // Its checkpoints do not hold the state, so they are not offered as the way on.
        _ if started_empty && has_checkpointed => t.with(unsafe_to_go_back()).fail_stopped(),
        Some(_) if take_back::is_possible(&t) => take_back::begin(t),
        Some(checkpoint) => {
            let situation = format!("The new version (job {}) is down.", t.attempt.job_id());
            t.with(unsafe_to_go_back()).fail(&situation, Some(checkpoint))
        }
        None if !has_history => {
            let message = "The new version's checkpoint history is lost, so it may have \
                           committed output that a rollback would repeat.";
            t.with(Finding::error(Code::HistoryLost, message)).fail_stopped()
        }
        None => {
            let message = "The new version was started before the rollback. A sink without \
                           transactions may write again what that version wrote.";
            start_old_version(t.with(Finding::warning(Code::OutputMayRepeat, message)))
        }
    }
}

/// Enters the started job's newest snapshot in the line. A JobManager that has taken over counts
/// anew, and shows an earlier checkpoint only as restored.
pub fn note_checkpoint(t: &mut Transition, view: &JobView) -> Option<SnapshotRef> {
    let checkpoints = view.checkpoints.as_ref()?;
    let savepoint_id = t.status.savepoint.as_ref().and_then(|savepoint| savepoint.checkpoint_id);
    let is_later =
        |it: &SnapshotRef| it.checkpoint_id > savepoint_id || it.path.contains(t.attempt.job_id());
    let checkpoint =
        checkpoints.completed.clone().or(checkpoints.restored.clone().filter(is_later))?;
    t.edit_started_run(|run| run.saw_checkpoint(&checkpoint));
    Some(checkpoint)
}

fn note_end(t: &mut Transition, view: &JobView) {
    t.edit_started_run(|run| run.ended = view.state.has_ended());
}

fn unsafe_to_go_back() -> Finding {
    let message = "The new version completed a checkpoint, so its sinks have committed. Going \
                   back to the savepoint would repeat or skip output.";
    Finding::error(Code::RollbackUnsafe, message)
}
