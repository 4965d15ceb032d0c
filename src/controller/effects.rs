//! Performs what the protocol has decided, and tells it the result.

use std::time::Duration;

use super::Context;
use crate::api::{Attempt, Purpose, Role, SavepointFormat, Step};
use crate::evidence;
use crate::flink::Then;
use crate::platform::Platforms;
use crate::upgrade::{self, Code, Effect, Fault, FaultKind, Observation, Resource};

/// For the effects that are tried again later or can be done without.
const SHORT_DEADLINE: Duration = Duration::from_secs(10);

pub async fn perform(context: &Context, resource: &Resource, effect: Effect) -> Observation {
    let result = match (&effect, &resource.status.attempt) {
        (Effect::SaveLine, _) => match in_time(save_line(context, resource)).await {
            Ok(Some(theirs)) => return Observation::LineMoved(Box::new(theirs)),
            result => result.map(drop),
        },
        (Effect::Declare, _) => declare(context, resource).await,
        (_, None) => Ok(()),
        (_, Some(attempt)) => {
            tracing::info!(?effect, attempt = attempt.id, "performing");
            Box::pin(act(context, resource, attempt, &effect)).await
        }
    };
    match result {
        Ok(()) => Observation::Done(effect),
        Err(fault) => {
            tracing::warn!(?effect, cause = fault.finding.message, "failed");
            Observation::Failed(effect, fault)
        }
    }
}

async fn declare(context: &Context, resource: &Resource) -> Result<(), Fault> {
    let spec =
        resource.spec.as_ref().map_err(|cause| Fault::transient(Code::InvalidSpec, cause))?;
    let platforms = super::policies::reach(context, resource, spec).await?;
    platforms
        .open(&resource.namespace, spec)
        .await?
        .declare(&upgrade::wanted(resource, spec).to, &resource.labels)
        .await
}

async fn save_line(
    context: &Context,
    resource: &Resource,
) -> Result<Option<crate::api::Line>, Fault> {
    let platforms = match (&resource.status.attempt, &resource.spec) {
        (Some(attempt), _) => context.within(resource, &attempt.bounds),
        (None, Ok(spec)) => super::policies::reach(context, resource, spec).await?,
        (None, Err(cause)) => return Err(Fault::transient(Code::InvalidSpec, cause)),
    };
    let keyring = context.keyring(resource);
    let line = keyring.sealed_line(&resource.status.line.clone().unwrap_or_default()).await?;
    keyring.opened_line(evidence::line::save(platforms.storage(), &line).await?).await
}

async fn act(
    context: &Context,
    resource: &Resource,
    attempt: &Attempt,
    effect: &Effect,
) -> Result<(), Fault> {
    let platforms: Platforms = context.within(resource, &attempt.bounds);
    let platform = async {
        platforms.open(&resource.namespace, &attempt.inputs).await.map_err(Fault::before_sending)
    };
    let (found, started) = (attempt.found_job_id(), attempt.job_id());
    let savepoint = || {
        let missing = || {
            Fault::permanent(
                Code::SavepointUnsound,
                "The status names no savepoint.",
                "Name a snapshot in restoreFrom.path.",
            )
        };
        resource.status.start_point(attempt.role).map(|it| it.path.as_str()).ok_or_else(missing)
    };
    let start = || (attempt.purpose != Purpose::FirstStart).then(savepoint).transpose();
    use Effect::{
        HandOver, LastCheckpoint, ReleaseStandby, Start, StartStandby, StartTaskManagers, Stop,
    };
    if matches!(
        effect,
        StartStandby
            | Stop
            | LastCheckpoint
            | Start
            | ReleaseStandby
            | StartTaskManagers
            | HandOver
    ) {
        super::keyring::check_opened(attempt)?;
    }
    let gives_up_the_move =
        *effect == Effect::CleanUp || (*effect == Start && attempt.role == Role::Old);
    if gives_up_the_move && let Some(moves) = &resource.status.moves {
        context.moves.forget(&resource.key());
        if moves.rewrites && resource.status.moved_savepoint().is_none() {
            let cancel = async {
                platforms
                    .open(&resource.namespace, &attempt.inputs)
                    .await?
                    .cancel_rewrite(attempt)
                    .await
            };
            let _ends_by_itself = in_time(cancel).await;
        }
    }
    match effect {
        Effect::Fetch => context.tasks.start_fetch(platforms.clone(), resource, attempt),
        Effect::Probe => context.tasks.start_probe(platforms.clone(), resource, attempt),
        Effect::Move => {
            let probed = context.tasks.last_probe(resource, attempt);
            context.moves.start_move(platforms.clone(), resource, attempt, probed)
        }
        Effect::Secure { checkpoint } => {
            context.copies.start_copy(platforms.clone(), resource, attempt, checkpoint)
        }
        Effect::SaveLine | Effect::Declare => {}
        Effect::TrialSavepoint => {
            let (trigger, directory) = (&attempt.trial_trigger_id, attempt.trial_directory());
            let format = upgrade::trial_format(attempt);
            platform
                .await?
                .flink()?
                .savepoint(found, trigger, &directory, format, Then::RunOn)
                .await?;
        }
        Effect::StartStandby => platform.await?.start_standby(attempt).await?,
        Effect::DismissStandby => platform.await?.dismiss_standby(attempt).await?,
        Effect::Stop => {
            let (platform, directory) = (platform.await?, attempt.stop_directory());
            let flink = platform.flink().map_err(Fault::before_sending)?;
            let (trigger, format) = (&attempt.stop_trigger_id, attempt.format);
            let then = if attempt.cancels { Then::Cancel } else { Then::Stop };
            let sent = flink.savepoint(found, trigger, &directory, format, then).await;
            sent.map_err(Fault::of_request)?;
        }
        Effect::LastCheckpoint => {
            platform
                .await?
                .flink()?
                .checkpoint(found, &upgrade::checkpoint_trigger_id(attempt))
                .await?
        }
        Effect::FenceTaskManagers => platform.await?.fence_task_managers(attempt).await?,
        Effect::Fence => platform.await?.fence(attempt).await?,
        Effect::Start => {
            let is_repeat = matches!(&attempt.step, Step::Start(it) if it.requests.unanswered > 1);
            platform.await?.start(attempt, start()?, is_repeat).await?;
        }
        Effect::ReleaseStandby => platform.await?.release_standby(attempt, savepoint()?).await?,
        Effect::StartTaskManagers => platform.await?.start_task_managers(attempt, start()?).await?,
        Effect::HandOver => platform.await?.hand_over(attempt, savepoint()?).await?,
        Effect::Checkpoint { trigger_id } => {
            let flink = platform.await?.flink()?.clone();
            flink.checkpoint(started, trigger_id).await?;
            flink.discard_result(started, "checkpoints", trigger_id).await;
        }
        // Native, because nothing is known here about what a canonical one would do to this job.
        Effect::Savepoint { trigger_id } => {
            let (directory, format) = (attempt.confirm_directory(), SavepointFormat::Native);
            let flink = platform.await?.flink()?.clone();
            flink.savepoint(started, trigger_id, &directory, format, Then::RunOn).await?;
            flink.discard_result(started, "savepoints", trigger_id).await;
        }
        Effect::Cancel { job_id } => platform.await?.cancel(attempt, job_id).await?,
        Effect::CleanUp => {
            context.tasks.abort(&resource.key());
            context.copies.forget(&resource.key());
            in_time(async { platform.await?.clean_up(attempt).await }).await?;
        }
    }
    Ok(())
}

async fn in_time<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let late = Fault::transient(Code::TimedOut, "There was no answer in time.");
    let late = |_| Err(Fault { kind: FaultKind::Unanswered, ..late });
    tokio::time::timeout(SHORT_DEADLINE, work).await.unwrap_or_else(late)
}
