//! A job on a session cluster, through Flink's REST API alone.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::multipart::Part;

use super::{Target, Targets, running};
use crate::api::{Attempt, Role, SessionTarget, Spec, Version};
use crate::flink::{Flink, Jar, Submission};
use crate::gate::Report;
use crate::probe::{self, SavedHeaders};
use crate::storage::Location;
use crate::upgrade::{Code, Digest, Fault, JobState, JobView, Search, StopView, Survey};

/// What the JobManager gets on top of the probe's own time limit.
const PROBE_MARGIN: Duration = Duration::from_secs(30);

pub struct Session {
    targets: Targets,
    flink: Flink,
}

/// A version's jar on the JobManager.
struct Staged {
    id: String,
    digest: String,
}

impl Session {
    pub async fn open(
        targets: &Targets,
        namespace: &str,
        target: &SessionTarget,
    ) -> Result<Self, Fault> {
        let rest = target.rest.as_ref();
        let flink = match (&target.url, target.service.as_deref().unwrap_or_default()) {
            (Some(url), _) => targets.flink_at_url(namespace, url, rest).await?,
            (None, service) => targets.flink_behind(namespace, service, rest).await?,
        };
        Ok(Self { targets: targets.clone(), flink })
    }

    async fn uploads(&self) -> Result<Vec<Jar>, Fault> {
        self.flink.jars().await.map_err(|error| match error.is_not_found() {
            true => Fault::lasting(
                Code::TargetUnusable,
                "The cluster takes no jars over REST.",
                "Set web.submit.enable to true on the session cluster.",
            ),
            false => error.into(),
        })
    }

    /// Uploads the jar unless this attempt has. A JobManager that restarts loses its uploads.
    async fn stage(&self, attempt: &Attempt, version: &Version) -> Result<Staged, Fault> {
        let uploads = self.uploads().await?;
        let name = |digest: &str| format!("{}{digest}.jar", upload_prefix(attempt));
        let uploaded = |digest: &str| {
            let jar = uploads.iter().find(|jar| jar.name == name(digest))?;
            Some(Staged { id: jar.id.clone(), digest: digest.to_owned() })
        };
        if let Some(staged) = version.sha256.as_deref().and_then(uploaded) {
            return Ok(staged);
        }
        let fault = |error| Fault::of_storage(&error, Code::JarUnavailable);
        let location =
            Location::parse(version.jar.as_deref().unwrap_or_default()).map_err(fault)?;
        let download = self.targets.storage.download(&location, version.sha256.as_deref());
        let download = download.await.map_err(fault)?;
        if let Some(staged) = uploaded(&download.sha256) {
            return Ok(staged);
        }
        let content = Part::file(download.path()).await.map_err(|error| {
            Fault::unavailable(Code::JarUnavailable, format!("The download is unreadable: {error}"))
        })?;
        let path = self.flink.upload(name(&download.sha256), content).await;
        let path = path.map_err(crate::flink::Error::into_verdict)?;
        Ok(Staged { id: split_upload(&path).1.to_owned(), digest: download.sha256.clone() })
    }

    async fn stage_current(&self, attempt: &Attempt) -> Result<(Staged, Version), Fault> {
        let version = attempt.version(attempt.role).ok_or_else(|| {
            Fault::lasting(Code::NoPreviousVersion, "The old version is not known.", "Set `from`.")
        })?;
        Ok((self.stage(attempt, version).await?, version.clone()))
    }
}

#[async_trait]
impl Target for Session {
    fn flink(&self) -> &Flink {
        &self.flink
    }

    async fn survey(&self, spec: &Spec, search: &Search) -> Result<Survey, Fault> {
        running::survey(&self.flink, spec, search).await
    }

    async fn fetch(&self, attempt: &Attempt, role: Role) -> Result<Digest, Fault> {
        let Some(version) = attempt.version(role) else { return Ok(None) };
        Ok(Some(self.stage(attempt, version).await?.digest))
    }

    async fn describe(
        &self,
        attempt: &Attempt,
        role: Role,
        saved: &SavedHeaders,
    ) -> Result<Option<Report>, Fault> {
        let Some(version) = attempt.version(role) else { return Ok(None) };
        let staged = self.stage(attempt, version).await?;
        let name = format!("{}probe.jar", upload_prefix(attempt));
        let probe_path = self.flink.upload(name, Part::bytes(probe::JAR)).await?;
        let (directory, probe_id) = split_upload(&probe_path);
        let request = probe::Request {
            jar: Some(format!("{directory}/{}", staged.id)),
            ..running::probe_request(attempt, version, saved)
        };
        let turn = self.targets.probe_turn(&self.flink);
        let _turn = turn.lock().await;
        let (args, deadline) = (request.session_args(), request.timeout + PROBE_MARGIN);
        let plan = self.flink.plan(probe_id, probe::SESSION_ENTRY_CLASS, &args, deadline).await;
        if let Err(error) = self.flink.delete_jar(probe_id).await {
            tracing::debug!(%error, "the probe stays until the attempt ends");
        }
        let report = match plan {
            Ok(plan) => probe::report_from_plan(&plan).map_err(|error| error.to_string()),
            Err(error @ crate::flink::Error::Rejected { .. }) => Err(error.to_string()),
            Err(error) => return Err(error.into()),
        };
        Ok(Some(report.unwrap_or_else(|error| Report::Unavailable { error })))
    }

    async fn observe_stop(&self, attempt: &Attempt) -> Result<StopView, Fault> {
        let job_id = attempt.subject_job_id();
        // In this order, a job that is running after a failed stop really has run on.
        let operation = self.flink.operation(job_id, &attempt.stop_trigger_id).await?;
        let job = self.flink.job_state(job_id).await?;
        running::stop_view(&self.flink, &self.targets.storage, attempt, job, operation).await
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
        // A cluster that still knows the stopped job has not lost its memory since the stop.
        let remembers = match &attempt.old_job_id {
            Some(old) if job == JobState::Missing && attempt.progress.unanswered > 0 => {
                self.flink.job_state(old).await? != JobState::Missing
            }
            _ => true,
        };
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
        self.flink.submit(&submission).await.map_err(crate::flink::Error::into_verdict)
    }

    async fn observe_job(&self, attempt: &Attempt) -> Result<JobView, Fault> {
        Ok(self.flink.job(attempt.subject_job_id()).await?)
    }

    async fn cancel(&self, attempt: &Attempt) -> Result<(), Fault> {
        Ok(self.flink.cancel(attempt.subject_job_id()).await?)
    }

    async fn clean_up(&self, attempt: &Attempt) -> Result<(), Fault> {
        let prefix = upload_prefix(attempt);
        for jar in self.uploads().await?.iter().filter(|jar| jar.name.starts_with(&prefix)) {
            self.flink.delete_jar(&jar.id).await?;
        }
        Ok(())
    }
}

fn upload_prefix(attempt: &Attempt) -> String {
    format!("savegate-{}-", attempt.id)
}

/// The upload directory, and the jar's ID.
fn split_upload(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
