//! `confirm.watchFor`: whether a release that has succeeded is to be taken back after all.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Code, Failure, JobHealth, JobState, Sighting, report, take_back};
use crate::api::{
    Confirm, Finding, OnFailure, Period, Phase, Spec, Status, TakeBack, TakeBackStage,
};

/// Flink lists the last 16 failures of a job.
const MOST_COUNTED: i32 = 15;
/// Until the heartbeat has timed out, one lost TaskManager can fail a job again and again.
const ONE_LOSS: SignedDuration = SignedDuration::from_secs(60);
/// A job that has not failed for this long has got over what it did while no controller ran.
const GOT_OVER: SignedDuration = SignedDuration::from_mins(2);
/// What Flink says when a TaskManager has gone.
const LOSSES: [&str; 10] = [
    "Heartbeat of TaskManager",
    "is no longer reachable",
    "RemoteTransportException",
    "TaskExecutor is shutting down",
    "Disconnect TaskExecutor",
    "has no more allocated slots",
    "RecipientUnreachableException",
    "PartitionConnectionException",
    "] terminated. Diagnostics",
    "was removed.",
];
const NO_SLOTS: &str = "NoResourceAvailableException";

pub fn judge(spec: &Spec, status: &mut Status, sighting: &Sighting, now: Timestamp) {
    let Some(known) = status.take_back.clone() else { return };
    if known.stage == TakeBackStage::Over {
        let job =
            sighting.job.as_ref().ok().filter(|it| it.job_id != known.job_id && it.is_failing(now));
        status
            .findings
            .extend(job.and_then(|job| take_back::fails_alike(status, job.trouble.as_deref())));
    }
    let Some(line) = status.line.as_ref().filter(|_| known.stage == TakeBackStage::Watching) else {
        return;
    };
    let is_wanted = spec.on_failure == OnFailure::Rollback
        && spec.confirm.watch_period().is_some()
        && line.last_known().is_some_and(|run| run.job_id == known.job_id)
        && !line.is_emptied();
    // On a shared cluster, a job that someone else has started may be their fix.
    let is_release =
        |job: &&JobHealth| job.job_id == known.job_id || spec.target.capabilities().has_spec;
    let job = sighting.job.as_ref().ok().or(sighting.last_run.as_ref()).filter(is_release);
    let until = known.until.as_ref().map_or(now, |it| it.0);
    match job
        .filter(|_| is_wanted)
        .and_then(|job| Some((job, fault(job, (known.since.0, until), &spec.confirm, now)?)))
    {
        Some((job, cause)) => {
            let message = format!("{} {}", take_back::TAKEN_BACK, report::sentence(&cause.message));
            status.plan = None;
            report::announce(status, Phase::RollingBack, &cause.code, &message, now);
            status.take_back = Some(TakeBack {
                stage: TakeBackStage::Due,
                since: MicroTime(now),
                until: None,
                cause: Some(cause),
                failure: job.trouble.as_deref().map(take_back::signature),
                ..known
            });
        }
        None if now >= until || !is_wanted => status.take_back = None,
        None => {}
    }
}

fn fault(
    job: &JobHealth,
    (since, until): (Timestamp, Timestamp),
    confirm: &Confirm,
    now: Timestamp,
) -> Option<Finding> {
    let cause = job.trouble.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let failures = Vec::from_iter(job.failures_after(since).filter(|it| it.at.0 <= until));
    let count = count(&failures);
    let allowed = confirm.max_restarts.min(MOST_COUNTED);
    let is_ill = !job.running || job.failures_after(now - GOT_OVER).next().is_some();
    let (code, how) = match job.state {
        JobState::Failed if failures.first().is_some_and(|it| !is_of_the_cluster(it)) => {
            (Code::JobFailed, format!("failed{cause}"))
        }
        state if !state.is_active() => return None,
        _ if count > allowed && is_ill => (
            Code::TooManyRestarts,
            format!("restarted {count} times, and the limit is {allowed}{cause}"),
        ),
        _ => {
            let last = job.completed.first().map_or(since, |it| it.at);
            let has_waited = job.failures.first().is_some_and(is_of_the_cluster);
            let last = if has_waited { last.max(job.changed_at) } else { last };
            let patience = job.checkpoint_interval?.0.saturating_add(confirm.timeout.0);
            let hangs = job.running && now.min(until).duration_since(last) > patience;
            (last < until && (hangs || job.is_stalled(now))).then_some(())?;
            (
                Code::CheckpointsStalled,
                format!("has completed no checkpoint for {}", Period::between(last, now)),
            )
        }
    };
    Some(Finding::error(code, format!("Within confirm.watchFor, job {} {how}", job.job_id)))
}

fn is_loss(failure: &Failure) -> bool {
    LOSSES.iter().any(|sign| failure.stack_trace.contains(sign))
}

fn is_of_the_cluster(failure: &Failure) -> bool {
    is_loss(failure) || failure.stack_trace.contains(NO_SLOTS)
}

/// One lost TaskManager is free. More may be the release's doing, as with too little memory.
fn count(newest_first: &[&Failure]) -> i32 {
    let own = newest_first.iter().filter(|it| !is_of_the_cluster(it)).count();
    let mut losses =
        Vec::from_iter(newest_first.iter().rev().filter(|it| is_loss(it)).map(|it| it.at.0));
    losses.dedup_by(|later, first| later.duration_since(*first) < ONE_LOSS);
    (own + losses.len().saturating_sub(1)).try_into().unwrap_or(i32::MAX)
}
