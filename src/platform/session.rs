//! A job on a session cluster, through Flink's REST API alone.

use async_trait::async_trait;

use super::uploads::{Staged, Uploads};
use super::{Platform, Platforms, running};
use crate::api::{Attempt, Role, SessionTarget, Spec, Version};
use crate::flink::{Flink, Submission};
use crate::gate::Report;
use crate::probe::SavedHeaders;
use crate::upgrade::{
    Checkpoints, Code, Digest, Fault, JobState, JobView, Search, StopView, Survey,
};

pub struct Session {
    platforms: Platforms,
    flink: Flink,
}

impl Session {
    pub async fn open(
        platforms: &Platforms,
        namespace: &str,
        target: &SessionTarget,
    ) -> Result<Self, Fault> {
        let rest = target.rest.as_ref();
        let flink = match (&target.url, target.service.as_deref().unwrap_or_default()) {
            (Some(url), _) => platforms.flink_at_url(namespace, url, rest).await?,
            (None, service) => platforms.flink_behind(namespace, service, rest).await?,
        };
        Ok(Self { platforms: platforms.clone(), flink })
    }

    fn uploads(&self) -> Uploads<'_> {
        Uploads { platforms: &self.platforms, flink: &self.flink }
    }

    /// Whether the JobManager still has something from before the submission.
    async fn has_kept_its_memory(&self, attempt: &Attempt) -> Result<bool, Fault> {
        let Some(old) = &attempt.old_job_id else {
            let surveyed = &attempt.cluster.jobmanager_instance;
            let is_same =
                surveyed.is_none() || self.flink.settings().await?.jobmanager_instance == *surveyed;
            return Ok(is_same && self.uploads().has_any(attempt).await?);
        };
        let known = async |id| self.flink.job_state(id).await.map(|job| job != JobState::Missing);
        Ok(known(old).await? || known(&attempt.new_job_id).await?)
    }

    async fn stage_current(&self, attempt: &Attempt) -> Result<(Staged, Version), Fault> {
        let version = attempt.version(attempt.role).ok_or_else(|| {
            Fault::permanent(
                Code::NoPreviousVersion,
                "The old version is not known.",
                "Set `from`.",
            )
        })?;
        // Before the upload, since uploads may be all that shows a restart. And after it, since a
        // jar's ID is good only for the JobManager that then answers.
        self.check_repeat(attempt).await?;
        let staged = self.uploads().stage(attempt, version).await?;
        self.check_repeat(attempt).await?;
        Ok((staged, version.clone()))
    }

    /// A JobManager that has restarted would not know a second submission for a duplicate.
    async fn check_repeat(&self, attempt: &Attempt) -> Result<(), Fault> {
        if attempt.progress.unanswered <= 1 || self.has_kept_its_memory(attempt).await? {
            return Ok(());
        }
        Err(Fault::transient(Code::HistoryLost, "The cluster has lost its jobs."))
    }
}

#[async_trait]
impl Platform for Session {
    fn flink(&self) -> Result<&Flink, Fault> {
        Ok(&self.flink)
    }

    async fn survey(&self, spec: &Spec, search: &Search) -> Result<Survey, Fault> {
        running::survey(&self.flink, spec, search).await
    }

    async fn fetch(&self, attempt: &Attempt, role: Role) -> Result<Digest, Fault> {
        let Some(version) = attempt.version(role) else { return Ok(None) };
        Ok(Some(self.uploads().stage(attempt, version).await?.digest))
    }

    async fn describe(
        &self,
        attempt: &Attempt,
        role: Role,
        saved: &SavedHeaders,
    ) -> Result<Option<Report>, Fault> {
        let Some(version) = attempt.version(role) else { return Ok(None) };
        Ok(Some(self.uploads().describe(attempt, version, saved).await?))
    }

    async fn observe_stop(&self, attempt: &Attempt) -> Result<StopView, Fault> {
        running::observe_stop(&self.flink, &self.platforms.storage, attempt).await
    }

    /// Nothing brings an ended job back to a session cluster.
    async fn retire(&self, _: &Attempt) -> Result<(), Fault> {
        Ok(())
    }

    async fn is_retired(&self, _: &Attempt) -> Result<bool, Fault> {
        Ok(true)
    }

    async fn observe_start(&self, attempt: &Attempt) -> Result<(JobState, bool), Fault> {
        let job = self.flink.job_state(attempt.job_id()).await?;
        let in_doubt = job == JobState::Missing && attempt.progress.unanswered > 0;
        let remembers = !in_doubt || self.has_kept_its_memory(attempt).await?;
        Ok((job, remembers))
    }

    async fn start(&self, attempt: &Attempt, savepoint: &str) -> Result<(), Fault> {
        let (staged, version) = self.stage_current(attempt).await.map_err(Fault::before_sending)?;
        let submission = Submission {
            jar_id: &staged.id,
            job_id: attempt.job_id(),
            version: &version,
            savepoint,
            allow_non_restored_state: attempt.allow_non_restored_state,
        };
        self.flink.submit(&submission).await.map_err(Fault::of_request)
    }

    async fn observe_job(&self, attempt: &Attempt) -> Result<JobView, Fault> {
        let mut view = self.flink.job(attempt.subject_job_id()).await?;
        // A job that is cancelled while a new leader recovers it shows no history, whatever it did.
        let blank =
            |history: &Checkpoints| history.restored.is_none() && history.completed.is_none();
        if view.state == JobState::Cancelled
            && view.checkpoints.as_ref().is_some_and(blank)
            && self.flink.settings().await?.high_availability
        {
            view.checkpoints = None;
        }
        Ok(view)
    }

    async fn cancel(&self, attempt: &Attempt) -> Result<(), Fault> {
        Ok(self.flink.cancel(attempt.subject_job_id()).await?)
    }

    async fn clean_up(&self, attempt: &Attempt) -> Result<(), Fault> {
        self.uploads().clean_up(attempt).await
    }
}
