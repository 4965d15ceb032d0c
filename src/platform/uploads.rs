//! Jars on a session cluster's JobManager, and the probe that runs beside them.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::multipart::Part;
use serde_json::Value;

use super::{Platforms, ProbeOrder, rewrite_job, running};
use crate::api::{Attempt, Version};
use crate::flink::{self, Flink, JOB_MANAGER_TRIES, Jar};
use crate::gate::{Release, Report};
use crate::probe;
use crate::storage::Location;
use crate::upgrade::{Code, Fault};

/// What the JobManager gets on top of the probe's own time limit.
const PROBE_MARGIN: Duration = Duration::from_secs(30);

pub struct Uploads<'a> {
    pub platforms: &'a Platforms,
    pub flink: &'a Flink,
    /// For a jar on a web server.
    pub headers: HeaderMap,
}

/// A version's jar on the JobManager.
pub struct Staged {
    pub id: String,
    pub digest: String,
}

impl Uploads<'_> {
    async fn list(&self) -> Result<Vec<Jar>, Fault> {
        self.flink.jars().await.map_err(|error| match error.is_not_found() {
            true => Fault::permanent(
                Code::TargetUnusable,
                "The cluster takes no jars over REST.",
                "Set web.submit.enable to true on the session cluster.",
            ),
            false => error.into(),
        })
    }

    /// Uploads the jar unless this attempt has. A JobManager that restarts loses its uploads.
    pub async fn stage(&self, attempt: &Attempt, version: &Version) -> Result<Staged, Fault> {
        let uploads = self.list().await?;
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
        let download = self.platforms.storage.download_with(
            &location,
            version.sha256.as_deref(),
            &self.headers,
        );
        let download = download.await.map_err(fault)?;
        if let Some(staged) = uploaded(&download.sha256) {
            return Ok(staged);
        }
        let content = Part::file(download.path()).await.map_err(|error| {
            Fault::transient(
                Code::JarUnavailable,
                format!("The downloaded jar cannot be read: {error}"),
            )
        })?;
        let path = self.flink.upload(name(&download.sha256), content).await;
        let path = path.map_err(Fault::of_request)?;
        Ok(Staged { id: split_upload(&path).1.to_owned(), digest: download.sha256.clone() })
    }

    /// A Flink that no test has run on must show that it understands the request for the start.
    pub async fn prove_start(&self, attempt: &Attempt, version: &Version) -> Result<(), Fault> {
        let flink = &attempt.cluster.flink_version;
        if Release::of(flink).is_tested() {
            return Ok(());
        }
        let nowhere = format!("{}/not-yet-verified", attempt.directory);
        let Some(cause) = self.flink.misreads_submission(version, &nowhere).await? else {
            return Ok(());
        };
        Err(Fault::permanent(
            Code::FlinkRejected,
            format!("Flink {flink} does not understand the request that starts a job: {cause}"),
            "Use a release of Savegate that is tested on this Flink.",
        ))
    }

    pub async fn describe(
        &self,
        attempt: &Attempt,
        version: &Version,
        order: &ProbeOrder<'_>,
    ) -> Result<Report, Fault> {
        let staged = self.stage(attempt, version).await?;
        let request = running::probe_request(attempt, version, order);
        if request.rewrite.is_some() {
            return rewrite_job::run(self, attempt, &staged.id, request).await;
        }
        let turn = self.platforms.probe_turn(self.flink);
        let _turn = if order.is_urgent { None } else { Some(turn.lock().await) };
        let mut probes = Vec::new();
        let plan = self.plan_beside(attempt, &staged, request, &mut probes).await?;
        for id in probes {
            if let Err(error) = self.flink.delete_jar(&id).await {
                tracing::debug!(%error, "the probe stays until the attempt ends");
            }
        }
        let report = match plan {
            Ok(plan) => probe::report_from_plan(&plan).map_err(|error| error.to_string()),
            Err(error @ flink::Error::Rejected { .. }) => Err(error.to_string()),
            Err(error) => return Err(error.into()),
        };
        Ok(report.unwrap_or_else(|error| Report::Unavailable { error }))
    }

    /// Uploads the probe until it lands on the JobManager that has the job's jar, and notes each
    /// upload in `probes`. The outer error is that of an upload.
    async fn plan_beside(
        &self,
        attempt: &Attempt,
        staged: &Staged,
        mut request: probe::Request,
        probes: &mut Vec<String>,
    ) -> Result<Result<Value, flink::Error>, Fault> {
        for _ in 0..JOB_MANAGER_TRIES {
            let (directory, id) = &self.upload_probe(attempt).await?;
            probes.push(id.clone());
            request.jar = Some(format!("{directory}/{}", staged.id));
            let (args, deadline) = (request.session_args(), request.timeout + PROBE_MARGIN);
            match self.flink.plan(id, probe::SESSION_ENTRY_CLASS, &args, deadline).await {
                Err(error) if error.lacks_jar(&staged.id) => {}
                plan => return Ok(plan),
            }
        }
        Ok(Err(self.flink.upload_is_elsewhere()))
    }

    /// Gives the upload directory, and the jar's ID.
    pub async fn upload_probe(&self, attempt: &Attempt) -> Result<(String, String), Fault> {
        let name = format!("{}probe.jar", upload_prefix(attempt));
        let path = self.flink.upload(name, Part::bytes(probe::JAR)).await?;
        let (directory, id) = split_upload(&path);
        Ok((directory.to_owned(), id.to_owned()))
    }

    pub async fn has_any(&self, attempt: &Attempt) -> Result<bool, Fault> {
        Ok(self.list().await?.iter().any(|jar| jar.name.starts_with(&upload_prefix(attempt))))
    }

    pub async fn clean_up(&self, attempt: &Attempt) -> Result<(), Fault> {
        let prefix = upload_prefix(attempt);
        // Nothing comes back for what is left here, so one failure must not spare the others.
        let mut outcome = Ok(());
        for jar in self.list().await?.iter().filter(|jar| jar.name.starts_with(&prefix)) {
            outcome = outcome.and(self.flink.delete_jar(&jar.id).await);
        }
        Ok(outcome?)
    }
}

fn upload_prefix(attempt: &Attempt) -> String {
    format!("savegate-{}-", attempt.id)
}

/// The upload directory, and the jar's ID.
fn split_upload(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
