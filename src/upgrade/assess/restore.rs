//! Whether the job is still one that may be replaced from a snapshot.

use k8s_openapi::jiff::Timestamp;

use crate::api::{Attempt, Finding, Purpose, SnapshotRef, Status};
use crate::upgrade::transition::RETRY;
use crate::upgrade::{Code, Fault, Survey, arrival, is_same_place, secure};

/// The check of a restore can take minutes, in which the job may recover or be started by another.
pub fn judge_restore(
    attempt: &Attempt,
    status: &Status,
    survey: &Survey,
    snapshot: Option<SnapshotRef>,
    now: Timestamp,
) -> Result<Option<Finding>, Fault> {
    let Some(line) = &status.line else { return Ok(None) };
    if let Ok(job) = &survey.sighting.job {
        let may_go = match attempt.purpose {
            Purpose::FirstStart => job.is_failing(now) && job.completed.is_empty(),
            Purpose::Revert => true,
            _ => job.is_failing(now) || line.blocking_loss().is_some() || attempt.rewinds(),
        };
        if attempt.old_job_id.as_ref() != Some(&job.job_id) || !may_go {
            let message = format!("Job {} started or recovered during the check.", job.job_id);
            return Err(Fault::permanent(Code::CheckInterrupted, message, RETRY));
        }
    }
    let Some(snapshot) = snapshot else { return Ok(None) };
    if let Ok(job) = &survey.sighting.job {
        let id = &job.job_id;
        // The newest one is copied before the cancel.
        let is_kept = survey.keeps_checkpoints(attempt.can())
            || attempt.from_latest
            || secure::is_copy(&snapshot.path);
        // A JobManager that has taken over shows the job's last checkpoint only as restored.
        let is_it = |it: &SnapshotRef| is_same_place(&it.path, &snapshot.path);
        let is_origin = line.current().and_then(|run| run.restored()).is_some_and(is_it);
        let is_recovered = job.restore.iter().any(|it| is_it(&it.snapshot))
            && (!is_origin || snapshot.path.contains(id));
        if (job.owns(&snapshot) || is_recovered) && !is_kept {
            return Err(Fault::permanent(
                Code::CheckpointNotRetained,
                format!("Flink would delete {} when job {id} is cancelled.", snapshot.path),
                "Set restoreFrom.latest, which copies the newest checkpoint first, or name a savepoint.",
            ));
        }
    }
    let writer = line.writer_of(&snapshot).map(|index| &line.runs[index]);
    Ok(writer.filter(|run| run.is_emptied()).map(|run| arrival::emptied(line, &run.job_id)))
}
