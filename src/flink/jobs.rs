//! Observing and cancelling jobs.

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::checkpoints::{Statistics, time};
use super::text::root_cause;
use super::{Error, Flink};
use crate::api::SnapshotRef;
use crate::upgrade::{Checkpoints, JobState, JobView, Listed};

#[derive(Clone, Debug, Deserialize)]
pub struct JobSummary {
    #[serde(rename = "jid")]
    pub id: String,
    pub name: String,
    state: String,
    tasks: Tasks,
    #[serde(default, rename = "start-time")]
    start_time: i64,
    #[serde(default, rename = "last-modification")]
    last_modification: i64,
}

#[derive(Clone, Debug, Deserialize)]
struct Tasks {
    total: u32,
    running: u32,
    finished: u32,
}

impl JobSummary {
    pub fn state(&self) -> JobState {
        job_state(&self.state)
    }

    /// Whether Flink has yet to build the job's graph and read its savepoint.
    pub fn is_initializing(&self) -> bool {
        self.state == "INITIALIZING"
    }

    pub fn any_task_ran(&self) -> bool {
        self.tasks.running > 0 || self.tasks.finished > 0
    }

    pub fn listed(&self) -> Listed<'_> {
        Listed {
            id: &self.id,
            name: &self.name,
            state: self.state(),
            started_at: time(self.start_time).unwrap_or_default(),
            changed_at: time(self.last_modification).unwrap_or_default(),
        }
    }

    pub fn all_tasks_running(&self) -> bool {
        let Tasks { total, running, finished } = self.tasks;
        self.state() == JobState::Running
            && running > 0
            && running.saturating_add(finished) == total
    }
}

fn job_state(name: &str) -> JobState {
    match name {
        "RUNNING" => JobState::Running,
        "FINISHED" => JobState::Finished,
        "CANCELED" => JobState::Cancelled,
        "FAILED" => JobState::Failed,
        _ => JobState::Changing,
    }
}

impl Flink {
    /// Unlike a job's details, this and [`Self::job_state`] are never served from a cache.
    pub async fn jobs(&self) -> Result<Vec<JobSummary>, Error> {
        #[derive(Deserialize)]
        struct Overview {
            jobs: Vec<JobSummary>,
        }
        Ok(self.get::<Overview>(&["jobs", "overview"]).await?.jobs)
    }

    pub async fn job_state(&self, id: &str) -> Result<JobState, Error> {
        #[derive(Deserialize)]
        struct Status {
            status: String,
        }
        let status: Option<Status> = self.find(&["jobs", id, "status"]).await?;
        Ok(status.map_or(JobState::Missing, |status| job_state(&status.status)))
    }

    pub async fn job(&self, id: &str) -> Result<JobView, Error> {
        let summary = self.jobs().await?.into_iter().find(|job| job.id == id);
        let mut view = JobView {
            name: summary.as_ref().map(|job| job.name.clone()),
            all_tasks_running: summary.as_ref().is_some_and(JobSummary::all_tasks_running),
            ..JobView::default()
        };
        // The overview leaves out a job whose JobMaster is slow to answer.
        view.state = match &summary {
            Some(job) => job.state(),
            None => self.job_state(id).await?,
        };
        if view.state == JobState::Missing {
            return Ok(view);
        }
        let (statistics, settings, failures) =
            tokio::try_join!(self.statistics(id), self.checkpoint_settings(id), self.failures(id))?;
        // A 404 also stands for a job that the cluster has lost since the first question.
        if statistics.is_none() && self.job_state(id).await? == JobState::Missing {
            return Ok(JobView { state: JobState::Missing, ..view });
        }
        let Statistics { counts, latest, .. } = statistics.unwrap_or_default();
        let failed = i32::try_from(failures.len()).unwrap_or(i32::MAX);
        view.restarts = counts.restored.saturating_sub(1).max(failed);
        view.trouble = failures.first().map(|failure| root_cause(&failure.stack_trace));
        let completed = latest.completed.into_iter().chain(latest.savepoint).max_by_key(|s| s.id);
        view.checkpoints = Some(Checkpoints {
            periodic: settings.period().is_some(),
            restored: latest.restored.map(SnapshotRef::from),
            completed: completed.map(SnapshotRef::from),
        });
        Ok(view)
    }

    pub async fn cancel(&self, id: &str) -> Result<(), Error> {
        let request = self.request(Method::PATCH, &["jobs", id]).query(&[("mode", "cancel")]);
        self.send::<IgnoredAny>(request).await.map(drop)
    }
}
