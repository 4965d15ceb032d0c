//! Someone else has changed or restarted the job. Two parties that both act could make two writers
//! or rewind the job, so the attempt ends and does nothing more.

use super::line::is_same_place;
use super::{Code, Decision, JobState, Listed, Newcomer, Operation, Transition, report};
use crate::api::{Attempt, Finding, Outcome, Phase, Purpose, Stage, Status, Step};

/// What Flink says of a savepoint when its job stops or restarts meanwhile.
const CUT_OFF: [&str; 3] =
    ["Coordinator is suspending", "CheckpointCoordinator shutdown", "tasks are currently running"];
const MOST_RESTARTS: usize = 3;

/// A stop that was sent is first followed to its end, so that its savepoint can be named. A
/// savepoint on request changes nothing, and so clashes with nobody.
pub fn can_let_go(attempt: &Attempt) -> bool {
    let is_stopping = matches!(&attempt.step, Step::Stop(progress) if progress.requests.was_sent());
    attempt.purpose != Purpose::Savepoint && !is_stopping
}

/// Whether to ask what a job on the cluster started from, before ours is started.
pub fn may_be_a_copy(attempt: &Attempt, job: &Listed) -> bool {
    let ours = [attempt.new_job_id.as_str(), &attempt.rollback_job_id];
    let is_new =
        attempt.cluster.newcomers_after.as_ref().is_none_or(|after| job.started_at > after.0);
    // One that has ended has still moved on from our savepoint. A restore is meant to go back.
    let counts = job.state.is_active() || attempt.compares_versions();
    // On a cluster of its own, the old job's ID can come back with another savepoint.
    let is_old =
        job.id == attempt.found_job_id() && (attempt.can().shares_cluster || attempt.is_restore());
    counts && is_new && !is_old && !ours.contains(&job.id)
}

/// The refusal to start beside a copy of the job.
pub fn rival(attempt: &Attempt, status: &Status, newcomers: &[Newcomer]) -> Option<Finding> {
    let line = status.line.as_ref()?;
    let last = line.current();
    let is_copy = |job: &&Newcomer| {
        let restored = job.restored.as_ref();
        let mut ours = status.savepoint.iter().chain(status.moved_savepoint());
        let has_our_savepoint =
            ours.any(|it| restored.is_some_and(|own| is_same_place(&own.path, &it.path)));
        if !job.is_active {
            return has_our_savepoint && job.has_checkpointed;
        }
        // Where the name is shared already, it says nothing.
        let has_our_name = last.is_some_and(|run| run.name == job.name && run.namesakes.is_empty());
        // On a cluster of its own, anything else is the old version, which the fence is for.
        has_our_savepoint
            || attempt.can().shares_cluster
                && (has_our_name || restored.is_some_and(|it| line.writer_of(it).is_some()))
    };
    Some(another_copy(&newcomers.iter().find(is_copy)?.id))
}

pub fn another_copy(job_id: &str) -> Finding {
    let message = format!("Someone else has started job {job_id} as a copy of this one.");
    let fix = "Change retryNonce to upgrade that job, or cancel it and use restoreFrom.";
    Finding::error(Code::AnotherCopyRuns, message).with_fix(fix)
}

/// A rollback or a savepoint is asked for once.
fn comes_again(attempt: &Attempt) -> bool {
    !matches!(attempt.purpose, Purpose::Revert | Purpose::Savepoint)
}

/// Flink shows the operator's restart before the operator does. A job that every trial brings down
/// looks the same, so this holds only a few times for one spec.
pub fn may_be_a_rescale(t: &Transition, job: JobState, trial: &Operation) -> bool {
    let is_cut_off = match trial {
        _ if !job.is_active() => job != JobState::Failed,
        Operation::Failed(cause) => CUT_OFF.iter().any(|it| cause.contains(it)),
        _ => false,
    };
    let is_restart = |it: &&Outcome| it.reason == Code::TargetRestarted.as_ref();
    let history = t.status.history.iter().filter(|it| it.generation == t.resource.generation);
    is_cut_off
        && t.attempt.can().has_operator
        && comes_again(&t.attempt)
        && history.filter(is_restart).count() < MOST_RESTARTS
}

/// Nobody should have to answer the autoscaler with a retry.
pub fn check_again(t: Transition, Finding { code, message, .. }: Finding) -> Decision {
    t.end_for(Some(code), Phase::Pending, format!("{message} The check runs again."))
}

pub fn let_go(mut t: Transition) -> Decision {
    let is_untouched = report::phase(&t.attempt) == Phase::Checking
        || matches!(t.attempt.step, Step::Stop(_) | Step::Cutover);
    let may_repeat = is_untouched && comes_again(&t.attempt);
    if let Some(restart) = t.status.findings.pop_if(|it| may_repeat && it.is(Code::TargetRestarted))
    {
        return check_again(t, restart);
    }
    if is_untouched {
        return t.refuse();
    }
    if matches!(&t.attempt.step, Step::Start(progress) if progress.requests.unanswered == 0) {
        let job_id = t.attempt.job_id().to_owned();
        t.line().remove(Stage::Planned, &job_id);
    }
    leave_to_others(t)
}

pub fn leave_to_others(t: Transition) -> Decision {
    let savepoint = t.status.savepoint.clone();
    t.fail("Savegate leaves the job as it is. Whatever runs now is not verified.", savepoint)
}
