//! Cancelling the job that was found, which a restore or a cutover replaces.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::stop::{RECOVERY_TIME, note_end};
use super::{
    Checkpoints, Code, Decision, Effect, JobState, JobView, NewestView, Observation, Transition,
    secure,
};
use crate::api::{Finding, SnapshotRef, Step};

pub fn decide(mut t: Transition, observation: Observation) -> Decision {
    let job_id = t.attempt.found_job_id().to_owned();
    let view = match observation {
        Observation::Newest(seen) => match secure::uncopied(&t, &seen) {
            Some(path) if let Some(why) = secure::obstacle(&t, &path, &seen.copy) => {
                let situation = format!("Job {job_id} was not replaced.");
                return t.with(why).fail(&situation, seen.snapshot);
            }
            Some(path) => return secure::copy(t, path, seen.copy),
            None if t.attempt.down_since.is_none() && has_blank_history(&seen) => {
                return await_history(t, seen.snapshot);
            }
            None if !secure::is_lull(&t, &seen) && !t.is_overdue() => return t.wait(),
            None => {
                // It is what a failure from here on has to offer.
                seen.snapshot.into_iter().for_each(|newest| secure::go_on_from(&mut t, newest));
                seen.job
            }
        },
        Observation::Job(view) => *view,
        other => return keep_cancelling(t, job_id, other),
    };
    let is_waiting = t.attempt.step == Step::AwaitHistory;
    match view.state {
        state if state.is_active() && is_waiting => t.detour(vec![Step::CancelFailing]),
        state if state.is_active() => {
            // The wait for a lull must not use up the time that the cancel has.
            if t.attempt.down_since.is_none() {
                t.attempt.step_started_at = MicroTime(t.now);
                t.attempt.down_since = Some(MicroTime(t.now));
            }
            keep_cancelling(t, job_id, Observation::Job(view.into()))
        }
        // A JobManager that has taken over may yet recover the job.
        JobState::Missing if !is_waiting => t.detour(vec![Step::AwaitHistory]),
        JobState::Missing if t.age() < RECOVERY_TIME.0 => t.wait(),
        // Only Flink's history shows a checkpoint that the cancel has deleted, and that is cached.
        _ if t.attempt.needs_a_copy() && !is_waiting => t.detour(vec![Step::AwaitHistory]),
        _ if t.attempt.needs_a_copy() && t.age() < t.attempt.cluster.cache_time.0 => t.wait(),
        _ => ended(t, view),
    }
}

/// As under the adaptive scheduler, while the job waits for slots.
fn has_blank_history(NewestView { job, snapshot, .. }: &NewestView) -> bool {
    job.state.is_active()
        && job.checkpoints.iter().any(Checkpoints::is_blank)
        && snapshot.iter().any(|it| secure::is_copy(&it.path))
}

/// After a cancel at such a moment, nothing would show that the copy is of the last checkpoint.
fn await_history(t: Transition, copy: Option<SnapshotRef>) -> Decision {
    if !t.is_overdue() {
        return t.wait();
    }
    let situation = format!("Job {} was not replaced.", t.attempt.found_job_id());
    t.with_timeout(Some("Flink shows no checkpoint history for it"), None).fail(&situation, copy)
}

fn ended(mut t: Transition, view: JobView) -> Decision {
    if view.silent && !t.is_abandoned() && t.attempt.needs_a_copy() {
        return t.keep_trying(&Finding::error(
            Code::FlinkUnreachable,
            view.trouble.unwrap_or_default(),
        ));
    }
    let last = view.checkpoints.as_ref().and_then(|it| it.completed.as_ref());
    t.edit_found_run(|run| {
        run.ended = true;
        last.iter().for_each(|checkpoint| run.saw_checkpoint(checkpoint));
    });
    if !t.attempt.is_restore() {
        note_end(&mut t);
    }
    if t.attempt.needs_a_copy() && view.checkpoints.is_none() {
        let message = "The job's checkpoint history is lost, so Savegate's copy may not be of \
            its last checkpoint.";
        let fix = "Check the job's output, then set restoreFrom.latest.";
        return t.with(Finding::error(Code::HistoryLost, message).with_fix(fix)).fail_stopped();
    }
    t.advance()
}

pub fn keep_cancelling(t: Transition, job_id: String, observation: Observation) -> Decision {
    match observation {
        Observation::Job(_) if t.is_overdue() => {
            let situation = format!("Job {job_id} has not ended, so nothing else was started.");
            let savepoint = t.status.savepoint.clone();
            t.with_timeout(None, None).fail(&situation, savepoint)
        }
        Observation::Job(_) => t.perform(Effect::Cancel { job_id }),
        Observation::Failed(_, fault) => t.held_up(&fault.finding),
        other => t.keep_trying(&other.into_trouble()),
    }
}
