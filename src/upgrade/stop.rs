//! Stopping the old job. A stop cannot be taken back, so its outcome is followed until known.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{
    Code, Decision, Effect, JobState, Observation, Operation, Revival, Run, StopView, report,
};
use crate::api::{Finding, Period, SnapshotRef, Step};

/// How long a JobManager that has just taken over gets to recover the job.
const RECOVERY_TIME: Period = Period::seconds(10);

pub fn stop(mut run: Run, observation: Observation) -> Decision {
    run.note_answer(&observation);
    match observation {
        _ if run.is_aborted() && !was_sent(&run) => run.with_abort().refuse(),
        // Nobody wants the outcome followed any longer, and a finalizer must not stay for good.
        Observation::Fault(_) | Observation::Stop(StopView { revival: Revival::Looming, .. })
            if was_sent(&run)
                && run.is_overdue()
                && (run.is_aborted() || run.resource.deleting) =>
        {
            let directory = run.attempt.stop_directory();
            let situation = format!("The stop's outcome is unknown. Look in {directory} first.");
            let (finding, trial) = (run.timed_out(None), run.status.savepoint.clone());
            run.with(finding).fail(&situation, trial)
        }
        Observation::Stop(view) if view.revival == Revival::Looming => run.perform(Effect::Cancel),
        Observation::Stop(view) if view.revival == Revival::MayHaveRun => revived(run, view),
        Observation::Stop(view) if view.job.is_active() => still_active(run, view),
        Observation::Stop(view) => ended(run, view),
        Observation::Fault(fault) if fault.is_permanent() && !was_sent(&run) => {
            run.with(*fault.finding).refuse()
        }
        other if run.is_overdue() && !was_sent(&run) => {
            let finding = run.timed_out(Some(&other.into_trouble().message));
            run.with(finding.with_fix("Change retryNonce to try again.")).refuse()
        }
        other => run.held_up(&other.into_trouble()),
    }
}

fn was_sent(run: &Run) -> bool {
    run.attempt.progress.unanswered > 0 || run.attempt.progress.rejection.is_some()
}

fn revived(mut run: Run, view: StopView) -> Decision {
    let message = "The JobManager restarted after the stop's savepoint was written, so the old \
                   version may have processed records since, from older state or none.";
    let finding = Finding::error(Code::OldVersionRevived, message)
        .with_fix("Check the job's output since the stop, then choose how to go on.");
    run.status.savepoint = view.written;
    run.with(finding).fail_stopped()
}

fn still_active(mut run: Run, view: StopView) -> Decision {
    run.attempt.progress.steady_since = None;
    let running = view.job == JobState::Running;
    // A rejection proves nothing while an earlier request is unaccounted for.
    let rejection =
        run.attempt.progress.rejection.clone().filter(|_| run.attempt.progress.unanswered == 0);
    match (view.operation, rejection) {
        // A job that is not running may be on its way to an end, with the savepoint complete.
        (Operation::Failed(cause), _) | (Operation::Unknown, Some(cause))
            if running || run.is_overdue() =>
        {
            let message = format!("The stop failed, and the job runs on: {cause}");
            let fix = "Remove the cause, then change retryNonce.";
            run.with(Finding::error(Code::StopFailed, message).with_fix(fix)).refuse()
        }
        (Operation::Unknown, None) if !was_sent(&run) && run.is_overdue() => {
            let finding = run.timed_out(Some("The job kept restarting."));
            run.with(finding.with_fix("Change retryNonce to try again.")).refuse()
        }
        (Operation::Unknown, None) if running => {
            run.attempt.down_since.get_or_insert(MicroTime(run.now));
            run.request(Effect::Stop)
        }
        _ if run.is_overdue() => {
            let message = format!(
                "It has taken over {}. Flink cannot call a stop off, so it is followed to its end.",
                run.limit()
            );
            run.held_up(&Finding::warning(Code::TimedOut, message))
        }
        _ => run.wait(),
    }
}

fn ended(mut run: Run, view: StopView) -> Decision {
    let next = if view.revivable { Step::Retire } else { Step::Verify };
    let taken_at = Some(run.attempt.step_started_at.clone());
    let clean = match (view.job, &view.operation) {
        (JobState::Finished, Operation::Completed(path)) => Some(path.clone()),
        _ => None,
    };
    if clean.is_none() {
        let pause = match view.job {
            JobState::Missing => RECOVERY_TIME,
            _ => run.attempt.cluster.cache_time,
        };
        if !run.is_steady_for(pause) {
            return run.wait();
        }
    }
    let (last_checkpoint, unread) = match view.last_checkpoint {
        Ok(checkpoint) => (checkpoint, None),
        Err(fault) if !fault.is_permanent() && !run.is_overdue() => {
            return run.held_up(&fault.finding);
        }
        // A directory that cannot be read must not keep the job down for good.
        Err(fault) => (None, Some(fault.finding.message)),
    };
    run.attempt.fallbacks.extend(last_checkpoint.clone());
    run.attempt.fallbacks.sort_by_key(|snapshot| snapshot.checkpoint_id);
    if let Some(path) = clean {
        run.status.savepoint = Some(SnapshotRef::at(path, taken_at));
        return run.enter(next);
    }

    let how = match (&view.operation, view.job) {
        (Operation::Failed(cause), _) => format!("The job ended during the stop: {cause}"),
        (_, JobState::Missing) => "The cluster lost the job during the stop.".to_owned(),
        (_, state) => format!("The job ended during the stop, as {state:?}."),
    };
    // A later checkpoint means that the job ran on and committed after the savepoint.
    let newest = last_checkpoint.and_then(|checkpoint| checkpoint.checkpoint_id);
    let Some(written) = view.written.filter(|written| written.checkpoint_id >= newest) else {
        let fallback = run.attempt.fallbacks.last().cloned();
        let situation = "The job is down, and left no final savepoint.";
        return run.with(Finding::error(Code::StopFailed, how)).fail(situation, fallback);
    };
    run.status.savepoint = Some(SnapshotRef::at(written.path, taken_at));
    if view.job != JobState::Finished {
        let message = format!(
            "{how} Its savepoint is complete and is used. Sinks commit what it holds on restore."
        );
        run = run.with(Finding::warning(Code::StoppedUncleanly, message));
    }
    if view.job == JobState::Missing {
        let search = unread.map_or("No later checkpoint was found.".into(), |cause| {
            format!("Its checkpoints could not be checked. {}", report::sentence(&cause))
        });
        let message = format!(
            "The job's history is lost. If the stop failed and the job ran on, what it wrote since \
             is written again. {search}"
        );
        run = run.with(Finding::warning(Code::OutputMayRepeat, message));
    }
    run.enter(next)
}

pub fn retire(run: Run, observation: Observation) -> Decision {
    match observation {
        Observation::Retired(true) => run.enter(Step::Verify),
        _ if run.is_overdue() => {
            let cause = match observation {
                Observation::Retired(_) => None,
                other => Some(other.into_trouble().message),
            };
            let finding = run.timed_out(cause.as_deref());
            run.with(finding).fail_stopped()
        }
        Observation::Retired(false) => run.request(Effect::Retire),
        other => run.held_up(&other.into_trouble()),
    }
}
