//! Following a stop without letting the JobManager go.
//!
//! Unless Savegate started it, a JobManager exits once its job has ended and the stop's result has
//! been read, and Kubernetes then starts the old version again. Unread, the result holds it for
//! `rest.async.store-duration`. So the savepoint is looked for in the store, and the result is
//! read only to learn of a failure.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::client::Workloads;
use super::{Application, Side, check_unedited, restart};
use crate::api::{Attempt, Role, SnapshotRef};
use crate::platform::{pods, running};
use crate::upgrade::{Code, Fault, JobState, Operation, Revival, StopView};

/// Most stops of a small job are over by then, and never have their result asked for.
const QUIET_TIME: SignedDuration = SignedDuration::from_secs(3);
/// How often, and how far apart, a job whose savepoint is complete is given time to finish.
const FINISH_POLLS: (u32, Duration) = (100, Duration::from_millis(100));

pub async fn observe(app: &Application, attempt: &Attempt) -> Result<StopView, Fault> {
    let workloads = app.load().await?;
    let shape = workloads.job_manager.previous(attempt);
    let container = Side::JobManager.renderer(&attempt.cluster).line(&shape)?.container;
    let job_managers = app.client.pods(&workloads.job_manager).await?;
    let before = attempt.cluster.workloads.clone().unwrap_or_default().job_managers;
    let starts = pods::starts_between(&before, &pods::restarts(&job_managers, &container));
    let stop = Stop { app, attempt, workloads: &workloads };

    if attempt.progress.unanswered == 0 && attempt.progress.rejection.is_none() {
        check_unedited(&workloads, attempt, Role::New)?;
        if starts > 0 {
            let message =
                "The JobManager restarted during the check, and may have rewound the job.";
            return Err(Fault::permanent(
                Code::CheckInterrupted,
                message,
                "Check the job, then change retryNonce.",
            ));
        }
        return Ok(view(app.flink.job_state(attempt.subject_job_id()).await?, Operation::Unknown));
    }
    if starts == 0
        && job_managers.iter().all(|pod| pods::is_running(pod, &container))
        && !job_managers.is_empty()
    {
        return stop.on_the_same_job_manager().await;
    }
    match running::written_savepoint(&app.platforms.storage, attempt).await? {
        None => stop.lost_with_the_job_manager().await,
        Some(written) => {
            let finished =
                starts <= 1 && job_managers.iter().any(|pod| exited_well(pod, &container));
            stop.after_an_exit(written, finished, starts > 0).await
        }
    }
}

/// Only a job that has finished makes a JobManager exit with status 0.
fn exited_well(pod: &Pod, container: &str) -> bool {
    pods::container(pod, container)
        .and_then(pods::last_exit)
        .is_some_and(|exit| exit.exit_code == 0)
}

fn view(job: JobState, operation: Operation) -> StopView {
    StopView {
        job,
        operation,
        written: None,
        last_checkpoint: Ok(None),
        revivable: true,
        revival: Revival::No,
    }
}

fn completed(path: String) -> StopView {
    view(JobState::Finished, Operation::Completed(path))
}

struct Stop<'a> {
    app: &'a Application,
    attempt: &'a Attempt,
    workloads: &'a Workloads,
}

impl Stop<'_> {
    async fn on_the_same_job_manager(&self) -> Result<StopView, Fault> {
        let mut job = self.job_state().await?;
        if job.is_active() && self.age() < QUIET_TIME {
            return Ok(view(job, Operation::InProgress));
        }
        // With the store away, reading the result beats waiting until it expires.
        let Ok(mut written) = self.written().await else { return self.by_its_result().await };
        if job.is_active() && written.is_some() {
            for _ in 0..FINISH_POLLS.0 {
                job = self.job_state().await?;
                if !job.is_active() {
                    written = self.written().await?;
                    break;
                }
                tokio::time::sleep(FINISH_POLLS.1).await;
            }
        }
        if job.is_active() {
            return self.by_its_result().await;
        }
        let last_checkpoint = self.app.flink.last_checkpoint(self.attempt.subject_job_id()).await?;
        let newest = last_checkpoint.as_ref().and_then(|checkpoint| checkpoint.checkpoint_id);
        let last_checkpoint = Ok(last_checkpoint);
        match written {
            Some(written) if job == JobState::Finished && written.checkpoint_id >= newest => {
                Ok(StopView { last_checkpoint, ..completed(written.path) })
            }
            // The savepoint may be where this controller cannot see it.
            None if job == JobState::Finished => self.by_its_result().await,
            written => {
                self.fenced(StopView { written, last_checkpoint, ..view(job, Operation::Unknown) })
                    .await
            }
        }
    }

    async fn by_its_result(&self) -> Result<StopView, Fault> {
        let operation = self.operation().await?;
        if let Operation::Completed(path) = operation {
            return Ok(completed(path));
        }
        let job = self.job_state().await?;
        if job.is_active() {
            return Ok(view(job, operation));
        }
        self.fenced(self.ended(job, operation).await?).await
    }

    /// The JobManager went before any savepoint was complete.
    async fn lost_with_the_job_manager(&self) -> Result<StopView, Fault> {
        let (operation, job) = (self.operation().await?, self.job_state().await?);
        match operation {
            // Sent again, the stop could save a job that has been rewound.
            Operation::Unknown if job.is_active() => {
                Ok(view(job, Operation::Failed("the JobManager restarted".into())))
            }
            _ if job.is_active() => Ok(view(job, operation)),
            _ if job == JobState::Missing
                && !self.is_overdue()
                && self.app.flink.settings().await?.high_availability =>
            {
                Ok(view(JobState::Changing, Operation::InProgress))
            }
            _ => self.fenced(self.ended(job, operation).await?).await,
        }
    }

    /// The savepoint is complete, and the JobManager that wrote it is gone.
    async fn after_an_exit(
        &self,
        written: SnapshotRef,
        finished: bool,
        revived: bool,
    ) -> Result<StopView, Fault> {
        let ended = StopView { written: Some(written.clone()), ..completed(written.path) };
        let view = self.fenced(ended).await?;
        if view.revival == Revival::Looming {
            return Ok(view);
        }
        let harmless = finished
            && (!revived
                || match self.has_run_nothing().await {
                    Err(_) if self.is_overdue() => false,
                    answer => answer?,
                });
        Ok(if harmless { view } else { StopView { revival: Revival::MayHaveRun, ..view } })
    }

    /// With the TaskManagers gone, a task that ran shows as running still, or as a failure.
    async fn has_run_nothing(&self) -> Result<bool, Fault> {
        for job in self.app.flink.jobs().await? {
            let view = self.app.flink.job(&job.id).await?;
            let checkpointed =
                view.checkpoints.is_some_and(|checkpoints| checkpoints.completed.is_some());
            if job.any_task_ran() || view.restarts > 0 || checkpointed {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Holds the verdict on an ended job back until no TaskManager is left to run it again.
    async fn fenced(&self, view: StopView) -> Result<StopView, Fault> {
        let task_manager = &self.workloads.task_manager;
        let safe = restart::are_gone(self.app, &[task_manager], self.attempt).await?;
        Ok(StopView { revival: if safe { Revival::No } else { Revival::Looming }, ..view })
    }

    async fn ended(&self, job: JobState, operation: Operation) -> Result<StopView, Fault> {
        let Self { app, attempt, .. } = self;
        let view =
            running::stop_view(&app.flink, &app.platforms.storage, attempt, job, operation).await?;
        Ok(StopView { revivable: true, ..view })
    }

    async fn written(&self) -> Result<Option<SnapshotRef>, Fault> {
        running::written_savepoint(&self.app.platforms.storage, self.attempt).await
    }

    async fn job_state(&self) -> Result<JobState, Fault> {
        Ok(self.app.flink.job_state(self.attempt.subject_job_id()).await?)
    }

    async fn operation(&self) -> Result<Operation, Fault> {
        let (job, trigger) = (self.attempt.subject_job_id(), &self.attempt.stop_trigger_id);
        Ok(self.app.flink.operation(job, trigger).await?)
    }

    fn age(&self) -> SignedDuration {
        Timestamp::now().duration_since(self.attempt.step_started_at.0)
    }

    fn is_overdue(&self) -> bool {
        self.age() > self.attempt.inputs.savepoint.timeout.0
    }
}
