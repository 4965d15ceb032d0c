//! Stopping the old job. A stop cannot be taken back, so its outcome is followed until known.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::follow::came_back;
use super::health::{Continuity, continuity};
use super::transition::RETRY;
use super::{
    Code, Decision, Effect, JobManager, JobState, Observation, Operation, Revival, StopView,
    Transition, interference, site, tell,
};
use crate::api::{
    Attempt, Finding, Period, Purpose, RecoveryKind, Requests, Severity, SnapshotRef, SnapshotRole,
    Step, Stopping,
};

/// How long a JobManager that has just taken over gets to recover the job.
pub const RECOVERY_TIME: Period = Period::seconds(10);
/// Most stops of a small job are over by then, and never have their result asked for.
const QUIET_TIME: SignedDuration = SignedDuration::from_secs(3);
/// How long a job whose savepoint is complete gets to finish.
const FINISHING_TIME: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct StopQuestion {
    pub was_sent: bool,
    /// For a JobManager that exits, and so comes back with the old job, once its result is read.
    pub read_result: ReadResult,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadResult {
    NotYet,
    UnlessWritten,
    Now,
}

impl StopQuestion {
    pub fn new(attempt: &Attempt, progress: &Stopping, now: Timestamp) -> Self {
        let has_lasted = |since: &MicroTime, time| now.duration_since(since.0) >= time;
        let read_result = match &progress.written_since {
            Some(since) if has_lasted(since, FINISHING_TIME) => ReadResult::Now,
            _ if has_lasted(&attempt.step_started_at, QUIET_TIME) => ReadResult::UnlessWritten,
            _ => ReadResult::NotYet,
        };
        Self { was_sent: progress.requests.was_sent(), read_result }
    }
}

pub fn decide(mut t: Transition, mut progress: Stopping, observation: Observation) -> Decision {
    progress.requests.note(&observation, &[Effect::Stop]);
    t.attempt.step = Step::Stop(progress.clone());
    let was_sent = progress.requests.was_sent();
    let view = match observation {
        _ if t.is_aborted() && !was_sent => return t.with_abort().refuse(),
        Observation::Stop(view) => *view,
        Observation::Fault(fault) if fault.is_permanent() && !was_sent => {
            return t.with(*fault.finding).refuse();
        }
        other if !was_sent && t.is_overdue() => {
            return t.with_timeout(Some(&other.into_trouble().message), Some(RETRY)).refuse();
        }
        _ if was_sent && t.is_abandoned() => return abandon(t),
        other => return t.held_up(&other.into_trouble()),
    };
    match &view.revival {
        _ if view.job_manager == JobManager::Recovering && !t.is_overdue() => t.wait(),
        Revival::FromTheSavepoint(job_id) => carried_on(t, job_id.clone(), view),
        Revival::MayRestart if t.is_abandoned() => abandon(t),
        Revival::MayRestart => t.perform(Effect::FenceTaskManagers),
        Revival::Unknown(why) if !t.is_overdue() => {
            t.held_up(&Finding::error(Code::FlinkUnreachable, why))
        }
        Revival::Unknown(_) | Revival::MayHaveRun => revived(t, view),
        Revival::No if !was_sent && view.job_manager != JobManager::Same => {
            let message =
                "The JobManager restarted during the check, and may have rewound the job.";
            let finding = Finding::error(Code::CheckInterrupted, message);
            t.with(finding.with_fix("Check the job, then change retryNonce.")).refuse()
        }
        Revival::No if view.job.is_active() => still_active(t, progress, view),
        Revival::No => ended(t, progress, view),
    }
}

impl StopView {
    fn is_clean(&self) -> bool {
        self.job == JobState::Finished && matches!(self.operation, Operation::Completed(_))
    }
}

fn abandon(t: Transition) -> Decision {
    let situation = format!(
        "The stop's outcome is unknown. First look for its savepoint in {}.",
        t.attempt.stop_directory()
    );
    let trial = t.status.savepoint.clone();
    t.with_timeout(None, None).fail(&situation, trial)
}

/// That job has the state, and may have committed more. Taking its pods away would only lose that.
fn carried_on(mut t: Transition, job_id: String, view: StopView) -> Decision {
    if let Some(written) = view.written {
        stopped(&mut t, written.path);
    }
    interference::leave_to_others(t.with(interference::another_copy(&job_id)))
}

fn revived(mut t: Transition, view: StopView) -> Decision {
    let message = "The JobManager restarted after the stop's savepoint was written, so the old \
                   version may have processed records since, from older state or none.";
    let finding = Finding::error(Code::OldVersionRevived, message)
        .with_fix("Check the job's output since the stop, then choose how to go on.");
    if let Some(written) = view.written {
        stopped(&mut t, written.path);
    }
    t.with(finding).fail_stopped()
}

fn still_active(mut t: Transition, mut progress: Stopping, view: StopView) -> Decision {
    progress.ended_since = None;
    if view.written.is_some() {
        progress.written_since.get_or_insert(MicroTime(t.now));
    }
    t.attempt.step = Step::Stop(progress.clone());
    let line = t.status.line.clone().unwrap_or_default();
    let seen =
        view.health.as_ref().map(|job| continuity(&line, &t.attempt.inputs.target, job, t.now));
    if let (Some(job), Some(Continuity::Back(kind))) = (&view.health, seen)
        && kind != RecoveryKind::Recovered
    {
        let recovery =
            came_back(&mut t.status, &site(&t.resource.uid, &t.attempt.inputs.target), job, kind);
        let code = Code::of_loss(kind);
        let finding = Finding::error(code, recovery.as_ref().map(tell).unwrap_or_default());
        let trial = t.status.savepoint.clone();
        return t
            .with(finding)
            .fail("The job restarted before it was stopped, and lost state.", trial);
    }
    // A job that is not running may be on its way to an end, with the savepoint complete.
    let runs_on =
        view.job == JobState::Running && seen.is_some_and(|it| it != Continuity::Unsettled);
    // A rejection proves nothing while an earlier request is unaccounted for.
    let rejection =
        progress.requests.rejection.clone().filter(|_| progress.requests.unanswered == 0);
    let failure = match view.operation {
        Operation::Failed(cause) => Some(cause),
        // Sent again, the stop could save a job that has been rewound.
        Operation::Unknown if view.job_manager != JobManager::Same => {
            Some("the JobManager restarted".into())
        }
        Operation::Unknown if rejection.is_some() => rejection,
        Operation::Unknown if !progress.requests.was_sent() && t.is_overdue() => {
            return t.with_timeout(Some("The job kept restarting."), Some(RETRY)).refuse();
        }
        Operation::Unknown if runs_on => {
            t.attempt.down_since.get_or_insert(MicroTime(t.now));
            progress.requests.count();
            t.attempt.step = Step::Stop(progress);
            return t.perform(Effect::Stop);
        }
        _ => None,
    };
    match failure {
        Some(cause) if runs_on || t.is_overdue() => {
            let message = format!("The stop failed, and the job runs on: {cause}");
            let fix = "Remove the cause, then change retryNonce.";
            t.with(Finding::error(Code::StopFailed, message).with_fix(fix)).refuse()
        }
        _ if t.is_overdue() => {
            let message = format!(
                "The stop has taken more than {}. Flink cannot cancel a stop, so Savegate keeps \
                 waiting.",
                t.limit()
            );
            t.held_up(&Finding::warning(Code::TimedOut, message))
        }
        _ => t.wait(),
    }
}

fn ended(mut t: Transition, mut progress: Stopping, view: StopView) -> Decision {
    let pause =
        if view.job == JobState::Missing { RECOVERY_TIME } else { t.attempt.cluster.cache_time };
    if !view.is_clean() && !t.has_held(&mut progress.ended_since, pause) {
        t.attempt.step = Step::Stop(progress);
        return t.wait();
    }
    let line = t.status.line.as_ref().and_then(|line| line.current());
    let takes_checkpoints =
        line.is_none_or(|run| run.checkpoint_interval.is_some() || run.checkpoint_id.is_some());
    let last_checkpoint = match view.last_checkpoint {
        Ok(checkpoint) => checkpoint,
        Err(fault) if fault.is_of_the_store() => return t.keep_trying(&fault.finding),
        Err(_) if !takes_checkpoints => None,
        Err(fault) => {
            let message = format!(
                "The cluster lost the job during the stop, and it may have run on and committed \
                 since. Its checkpoints could not be checked. {fault}"
            );
            let written = view.written.or(t.status.savepoint.clone());
            return t
                .with(Finding::error(Code::HistoryLost, message))
                .fail("The job is down.", written);
        }
    };
    t.edit_found_run(|run| {
        run.ended = true;
        last_checkpoint.iter().for_each(|checkpoint| run.saw_checkpoint(checkpoint));
    });
    t.attempt.fallbacks.extend(last_checkpoint.clone());
    t.attempt.fallbacks.sort_by_key(|snapshot| snapshot.checkpoint_id);
    let how = match (view.operation, view.job) {
        (Operation::Completed(path), JobState::Finished) => {
            stopped(&mut t, path);
            return t.advance();
        }
        (Operation::Failed(cause), _) => format!("The job ended during the stop: {cause}"),
        (_, JobState::Missing) => "The cluster lost the job during the stop.".to_owned(),
        (_, state) => format!("The job ended during the stop, as {state:?}."),
    };
    // A later checkpoint means that the job ran on and committed after the savepoint.
    let newest = last_checkpoint.and_then(|checkpoint| checkpoint.checkpoint_id);
    let Some(written) = view.written.filter(|written| written.checkpoint_id >= newest) else {
        let fallback = t.attempt.fallbacks.last().cloned();
        let situation = "The job is down, and left no final savepoint.";
        return t.with(Finding::error(Code::StopFailed, how)).fail(situation, fallback);
    };
    stopped(&mut t, written.path);
    if t.attempt.cancels && view.job == JobState::Cancelled {
        let message = "The job ended by a savepoint and a cancel, since a stop would have saved old \
                       offsets of its FlinkKafkaConsumer. Sinks commit their last output on restore.";
        let is_prompt = t.attempt.purpose != Purpose::Suspend;
        let severity = if is_prompt { Severity::Info } else { Severity::Warning };
        t = t.with(Finding::new(severity, Code::StoppedUncleanly, message));
    } else if view.job != JobState::Finished {
        let message = format!(
            "{how} Its savepoint is complete and is used. Sinks commit what it holds on restore."
        );
        t = t.with(Finding::warning(Code::StoppedUncleanly, message));
    }
    if view.job == JobState::Missing {
        let message = "The job's checkpoint history is lost. If the stop failed and the job ran \
            on, what it wrote since is written again. No later checkpoint was found.";
        t = t.with(Finding::warning(Code::OutputMayRepeat, message));
    }
    t.advance()
}

fn stopped(t: &mut Transition, path: String) {
    let savepoint = SnapshotRef::at(path, Some(t.attempt.step_started_at.clone()));
    t.edit_found_run(|run| run.add_snapshot(&savepoint, SnapshotRole::Final, false));
    note_end(t);
    t.status.savepoint = Some(savepoint);
}

/// The found job has handed its state over, and so is the way back.
pub fn note_end(t: &mut Transition) {
    // Where the platform keeps the old version, an empty one stands for its own values.
    let known = t.line().last_known().and_then(|run| run.version.clone());
    let kept = t.attempt.can().has_spec.then(|| known.unwrap_or_default());
    let version = t.attempt.previous.clone().or(kept);
    t.edit_found_run(|run| (run.ended, run.version) = (true, version.or(run.version.take())));
}

pub fn fence(mut t: Transition, mut requests: Requests, observation: Observation) -> Decision {
    match observation {
        Observation::Fenced(true) => t.advance(),
        Observation::Fenced(false) if t.is_overdue() => t.with_timeout(None, None).fail_stopped(),
        Observation::Fenced(false) => {
            requests.count();
            t.attempt.step = Step::Fence(requests);
            t.perform(Effect::Fence)
        }
        other => t.keep_trying(&other.into_trouble()),
    }
}
