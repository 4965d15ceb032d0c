//! Performs what the protocol has decided, from the status that was stored for it.

use std::time::Duration;

use super::{Context, store};
use crate::flink;
use crate::upgrade::{self, Effect, Fault, Resource};

const CLEAN_UP_DEADLINE: Duration = Duration::from_secs(10);

pub async fn perform(context: &Context, resource: &Resource, effect: &Effect) -> Result<(), Fault> {
    let Some(attempt) = &resource.status.attempt else { return Ok(()) };
    let platforms = context.platforms.within(&attempt.bounds);
    let target = platforms.open(&resource.namespace, &attempt.inputs).await;
    let target = target.map_err(Fault::before_sending)?;
    let (flink, job) = (target.flink().map_err(Fault::before_sending), attempt.subject_job_id());
    let safe_format = upgrade::trial_format(attempt);
    tracing::info!(?effect, job, attempt = attempt.id, "performing");
    let result = match effect {
        Effect::TrialSavepoint => {
            let (trigger, directory) = (&attempt.trial_trigger_id, attempt.trial_directory());
            flink?.savepoint(job, trigger, &directory, safe_format).await.map_err(Fault::from)
        }
        Effect::Standby => target.start_standby(attempt).await,
        // The end of the attempt tries again, and the check must not fail for this.
        Effect::Dismiss => target.dismiss_standby(attempt).await.map_err(Fault::into_transient),
        Effect::Stop => {
            let (trigger, directory) = (&attempt.stop_trigger_id, attempt.stop_directory());
            let stop = flink?.stop(job, trigger, &directory, attempt.format);
            stop.await.map_err(Fault::of_request)
        }
        Effect::Retire => target.retire(attempt).await,
        Effect::Start => match &resource.status.savepoint {
            Some(savepoint) => target.start(attempt, &savepoint.path).await,
            None => Err(Fault::permanent(
                upgrade::Code::SavepointUnsound,
                "The status names no savepoint.",
                "Start the job with restoreFrom.",
            )),
        },
        Effect::Snapshot { trigger_id, checkpoint: true } => {
            flink?.checkpoint(job, trigger_id).await.map_err(Fault::from)
        }
        // Native, because nothing is known here about what a canonical one would do to this job.
        Effect::Snapshot { trigger_id, checkpoint: false } => {
            let (directory, format) =
                (attempt.confirm_directory(), crate::api::SavepointFormat::Native);
            flink?.savepoint(job, trigger_id, &directory, format).await.map_err(Fault::from)
        }
        Effect::Cancel => target.cancel(attempt).await,
    };
    result.inspect_err(|fault| tracing::warn!(?effect, cause = fault.finding.message, "failed"))
}

/// Leftovers are harmless, so a failure here does not hold up the end of the attempt.
pub async fn clean_up(context: &Context, resource: &Resource) {
    let Some(attempt) = &resource.status.attempt else { return };
    context.reports.forget(&store::key_of(resource));
    let work = async {
        let platforms = context.platforms.within(&attempt.bounds);
        platforms.open(&resource.namespace, &attempt.inputs).await?.clean_up(attempt).await
    };
    match tokio::time::timeout(CLEAN_UP_DEADLINE, work).await {
        Ok(Ok(())) => {}
        Ok(Err(fault)) => tracing::warn!(cause = fault.finding.message, "could not clean up"),
        Err(_) => tracing::warn!("could not clean up in time"),
    }
}
