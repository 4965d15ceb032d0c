//! Following a stop without letting the JobManager go.
//!
//! Unless Savegate started it, a JobManager exits once its job has ended and the stop's result has
//! been read, and Kubernetes then starts the old version again. Unread, the result holds it for
//! `rest.async.store-duration`. So the savepoint is looked for in the store, and the result is
//! read only to learn of a failure.

use k8s_openapi::api::core::v1::Pod;

use super::client::Workloads;
use super::{Application, Side, check_unedited, restart};
use crate::api::{Attempt, Role, SnapshotRef};
use crate::platform::{pods, running};
use crate::upgrade::{
    Fault, JobManager, JobState, Operation, ReadResult, Revival, StopQuestion, StopView,
    is_same_place,
};

/// The JobManager's pods, against those that were surveyed.
pub struct JobManagers {
    pub starts: i32,
    all_run: bool,
    /// Only a job that has finished makes a JobManager exit with status 0.
    exited_well: bool,
}

impl JobManagers {
    pub async fn of(
        app: &Application,
        workloads: &Workloads,
        attempt: &Attempt,
    ) -> Result<Self, Fault> {
        let shape = workloads.job_manager.previous(attempt);
        let container = Side::JobManager.renderer(&attempt.cluster).line(&shape)?.container;
        let pods = app.client.pods(&workloads.job_manager).await?;
        let before = attempt.cluster.workloads.clone().unwrap_or_default().job_managers;
        let exit_code =
            |pod: &Pod| Some(pods::last_exit(pods::container(pod, &container)?)?.exit_code);
        Ok(Self {
            starts: pods::starts_between(&before, &pods::restarts(&pods, &container)),
            all_run: !pods.is_empty() && pods.iter().all(|pod| pods::is_running(pod, &container)),
            exited_well: pods.iter().any(|pod| exit_code(pod) == Some(0)),
        })
    }
}

pub async fn observe(
    app: &Application,
    attempt: &Attempt,
    question: StopQuestion,
) -> Result<StopView, Fault> {
    let workloads = app.load().await?;
    let job_managers = JobManagers::of(app, &workloads, attempt).await?;
    let stop = Stop { app, attempt, workloads: &workloads };
    if !question.was_sent {
        check_unedited(&workloads, attempt, Role::New)?;
        if job_managers.starts > 0 {
            let unseen = StopView::new(JobState::Changing, Operation::Unread);
            return Ok(StopView { job_manager: JobManager::Restarted, ..unseen });
        }
        return stop.view(stop.job_state().await?, Operation::Unknown).await;
    }
    if job_managers.starts == 0 && job_managers.all_run {
        return stop.on_the_same_job_manager(question.read_result).await;
    }
    match stop.written().await? {
        None => stop.lost_with_the_job_manager().await,
        Some(written) => stop.after_an_exit(written, &job_managers).await,
    }
}

fn completed(path: String) -> StopView {
    StopView::new(JobState::Finished, Operation::Completed(path))
}

struct Stop<'a> {
    app: &'a Application,
    attempt: &'a Attempt,
    workloads: &'a Workloads,
}

impl Stop<'_> {
    async fn on_the_same_job_manager(&self, read_result: ReadResult) -> Result<StopView, Fault> {
        let job = self.job_state().await?;
        if job.is_active() && read_result == ReadResult::NotYet {
            return Ok(StopView::new(job, Operation::Unread));
        }
        // With the store away, reading the result beats waiting until it expires.
        let Ok(written) = self.written().await else { return self.by_its_result().await };
        if job.is_active() && written.is_some() && read_result == ReadResult::UnlessWritten {
            return Ok(StopView { written, ..StopView::new(job, Operation::Unread) });
        }
        if job.is_active() {
            return self.by_its_result().await;
        }
        let last_checkpoint = self.app.flink.last_checkpoint(self.attempt.found_job_id()).await?;
        let newest = last_checkpoint.as_ref().and_then(|checkpoint| checkpoint.checkpoint_id);
        let last_checkpoint = Ok(last_checkpoint);
        match written {
            Some(written) if job == JobState::Finished && written.checkpoint_id >= newest => {
                Ok(StopView { last_checkpoint, ..completed(written.path) })
            }
            // The savepoint may be where this controller cannot see it.
            None if job == JobState::Finished => self.by_its_result().await,
            written => {
                let view = StopView::new(job, Operation::Unread);
                self.with_revival(StopView { written, last_checkpoint, ..view }).await
            }
        }
    }

    async fn by_its_result(&self) -> Result<StopView, Fault> {
        match self.operation().await? {
            Operation::Completed(path) => Ok(completed(path)),
            operation => {
                self.with_revival(self.view(self.job_state().await?, operation).await?).await
            }
        }
    }

    /// The JobManager went before any savepoint was complete.
    async fn lost_with_the_job_manager(&self) -> Result<StopView, Fault> {
        let (operation, job) = (self.operation().await?, self.job_state().await?);
        let may_recover =
            job == JobState::Missing && self.app.flink.settings().await?.high_availability;
        let job_manager = if may_recover { JobManager::Recovering } else { JobManager::Restarted };
        self.with_revival(StopView { job_manager, ..self.view(job, operation).await? }).await
    }

    /// The savepoint is complete, and the JobManager that wrote it is gone.
    async fn after_an_exit(
        &self,
        written: SnapshotRef,
        pods: &JobManagers,
    ) -> Result<StopView, Fault> {
        let successor = self.successor(&written).await;
        let ended = StopView { written: Some(written.clone()), ..completed(written.path) };
        if let Some(job_id) = successor {
            return Ok(StopView { revival: Revival::FromTheSavepoint(job_id), ..ended });
        }
        let view = self.with_revival(ended).await?;
        let revival = match pods.starts {
            _ if view.revival == Revival::MayRestart => Revival::MayRestart,
            0 if pods.exited_well => Revival::No,
            1 if pods.exited_well => match self.has_run_nothing().await {
                Ok(true) => Revival::No,
                Ok(false) => Revival::MayHaveRun,
                Err(fault) => Revival::Unknown(fault.to_string()),
            },
            _ => Revival::MayHaveRun,
        };
        Ok(StopView { revival, ..view })
    }

    /// Only an edit can have given a JobManager that savepoint.
    async fn successor(&self, savepoint: &SnapshotRef) -> Option<String> {
        check_unedited(self.workloads, self.attempt, Role::New).err()?;
        // A JobManager that is slow to answer must not hold the fence up.
        tokio::time::timeout(running::HASTY_DEADLINE, self.job_restored_from(savepoint))
            .await
            .ok()?
            .ok()?
    }

    async fn job_restored_from(&self, savepoint: &SnapshotRef) -> Result<Option<String>, Fault> {
        for job in self.app.flink.jobs().await?.iter().filter(|job| job.state().is_active()) {
            let restore = self.app.flink.progress(job).await?.restore;
            if restore.is_some_and(|it| is_same_place(&it.snapshot.path, &savepoint.path)) {
                return Ok(Some(job.id.clone()));
            }
        }
        Ok(None)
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

    /// An ended job may run again for as long as a TaskManager is left.
    async fn with_revival(&self, view: StopView) -> Result<StopView, Fault> {
        let (task_manager, spared) = (&self.workloads.task_manager, Some(self.attempt.job_id()));
        let is_safe =
            view.job.is_active() || restart::are_gone(self.app, &[task_manager], spared).await?;
        Ok(StopView { revival: if is_safe { Revival::No } else { Revival::MayRestart }, ..view })
    }

    async fn view(&self, job: JobState, operation: Operation) -> Result<StopView, Fault> {
        let Self { app, attempt, .. } = self;
        running::stop_view(&app.flink, &app.platforms.storage, attempt, job, operation).await
    }

    async fn written(&self) -> Result<Option<SnapshotRef>, Fault> {
        running::written_savepoint(&self.app.platforms.storage, self.attempt).await
    }

    async fn job_state(&self) -> Result<JobState, Fault> {
        Ok(self.app.flink.job_state(self.attempt.found_job_id()).await?)
    }

    async fn operation(&self) -> Result<Operation, Fault> {
        let (job, trigger) = (self.attempt.found_job_id(), &self.attempt.stop_trigger_id);
        Ok(self.app.flink.operation(job, trigger).await?)
    }
}
