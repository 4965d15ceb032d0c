//! The batch job that rewrites state on a session cluster.

use std::time::Duration;

use super::uploads::Uploads;
use crate::api::Attempt;
use crate::flink::Flink;
use crate::gate::Report;
use crate::probe::{self, Request};
use crate::upgrade::{Code, Fault, JobState, derive_id};

const POLL: Duration = Duration::from_millis(100);

fn job_name(attempt: &Attempt) -> String {
    format!("savegate-move-{}", attempt.id)
}

/// Submits the job unless the cluster has it, and waits for its end. `jar` is the version's upload.
pub async fn run(
    uploads: &Uploads<'_>,
    attempt: &Attempt,
    jar: &str,
    mut request: Request,
) -> Result<Report, Fault> {
    let flink = uploads.flink;
    request.timeout = attempt.inputs.savepoint.timeout.0.unsigned_abs();
    let order = request.rewrite.get_or_insert_default();
    let job_id = derive_id(&[&attempt.id, &order["directory"].to_string()]);
    if flink.job_state(&job_id).await? == JobState::Missing {
        let (settings, (free, _)) = tokio::try_join!(flink.settings(), flink.slots())?;
        // A job that has just stopped is about to give its slots back.
        if free == 0
            && !settings.grows
            && flink.job_state(attempt.found_job_id()).await?.is_active()
        {
            let message = "Rewriting state takes a slot while the job runs, and none is free.";
            return Err(Fault::permanent(
                Code::MoveFailed,
                message,
                "Add a slot, and change retryNonce.",
            ));
        }
        (order["jobName"], order["slots"]) = (job_name(attempt).into(), free.max(1).into());
        let (directory, probe_jar) = uploads.upload_probe(attempt).await?;
        request.jar = Some(format!("{directory}/{jar}"));
        match flink
            .run_main(&probe_jar, probe::REWRITE_ENTRY_CLASS, &request.session_args(), &job_id)
            .await
        {
            Err(error) if error.lacks_jar(jar) => return Err(flink.upload_is_elsewhere().into()),
            Err(error) if flink.job_state(&job_id).await? == JobState::Missing => {
                return Err(Fault::of_request(error));
            }
            _ => {}
        }
    }
    loop {
        match flink.job_state(&job_id).await? {
            JobState::Finished => return Ok(Report::Rewritten),
            JobState::Missing => {
                return Err(Fault::transient(
                    Code::HistoryLost,
                    format!("The cluster has lost job {job_id}, which rewrites the state."),
                ));
            }
            JobState::Running | JobState::Changing => tokio::time::sleep(POLL).await,
            JobState::Failed | JobState::Cancelled => {
                let cause = flink.job(&job_id).await?.trouble.unwrap_or("it was cancelled".into());
                return Ok(Report::Unavailable { error: format!("job {job_id} failed: {cause}") });
            }
        }
    }
}

/// It would keep its slots from the version that is to run.
pub async fn cancel(flink: &Flink, attempt: &Attempt) -> Result<(), Fault> {
    for job in flink.jobs().await? {
        if job.name == job_name(attempt) && job.state().is_active() {
            flink.cancel(&job.id).await?;
        }
    }
    Ok(())
}
