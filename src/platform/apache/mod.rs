//! A job that Apache's Flink Kubernetes Operator runs.
//!
//! Savegate takes the savepoint over REST, where a stop can be repeated safely and the operator's
//! clean-up never learns of the files. All else is a patch of the spec, and the operator acts.

mod client;
mod configuration;
mod describe;
mod edits;
mod patches;
mod pod;
mod progress;
mod refusals;
mod resource;
mod survey;
#[cfg(test)]
mod tests;

use async_trait::async_trait;

use self::client::Client;
use self::progress::Launch;
use self::resource::{Kind, OperatorResource};
use super::uploads::Uploads;
use super::{Platform, Platforms, ask_kubernetes, pods, probe_job, running};
use crate::api::{Attempt, Finding, Role, Spec, Step, TargetSpec};
use crate::flink::Flink;
use crate::gate::Report;
use crate::probe::SavedHeaders;
use crate::upgrade::{
    Code, Digest, Fault, JobState, JobView, Operation, Revival, Search, StopView, Survey,
};

pub struct Apache {
    platforms: Platforms,
    namespace: String,
    client: Client,
    /// As it was when the target was opened, or why there is none.
    resource: Result<OperatorResource, Fault>,
    /// The operator removes a cluster's Service along with the cluster.
    flink: Result<Flink, Fault>,
}

impl Apache {
    /// `None` for a target of another kind.
    pub async fn open(
        platforms: &Platforms,
        namespace: &str,
        spec: &TargetSpec,
    ) -> Result<Option<Self>, Fault> {
        let (kind, target) = match (&spec.flink_deployment, &spec.flink_session_job) {
            (Some(target), _) => (Kind::FlinkDeployment, target),
            (_, Some(target)) => (Kind::FlinkSessionJob, target),
            (None, None) => return Ok(None),
        };
        let client = Client::new(platforms.kube.clone(), namespace, kind, &target.name);
        let resource = client.find().await?.ok_or_else(|| client.absence());
        let flink = match &resource {
            Ok(found) => {
                platforms.flink_behind(namespace, &found.service(), target.rest.as_ref()).await
            }
            Err(absence) => Err(absence.clone()),
        };
        Ok(Some(Self {
            platforms: platforms.clone(),
            namespace: namespace.into(),
            client,
            resource,
            flink,
        }))
    }

    fn resource(&self) -> Result<&OperatorResource, Fault> {
        self.resource.as_ref().map_err(Fault::clone)
    }

    fn uploads(&self) -> Result<Uploads<'_>, Fault> {
        Ok(Uploads { platforms: &self.platforms, flink: self.flink()? })
    }

    fn has_own_cluster(&self) -> bool {
        self.client.kind == Kind::FlinkDeployment
    }

    async fn job_state(&self, id: &str) -> Result<JobState, Fault> {
        Ok(self.flink()?.job_state(id).await?)
    }

    async fn job(&self, id: &str) -> Result<JobView, Fault> {
        Ok(self.flink()?.job(id).await?)
    }

    async fn stop_as_flink_shows_it(&self, attempt: &Attempt) -> Result<StopView, Fault> {
        running::observe_stop(self.flink()?, &self.platforms.storage, attempt).await
    }
}

#[async_trait]
impl Platform for Apache {
    fn flink(&self) -> Result<&Flink, Fault> {
        self.flink.as_ref().map_err(Fault::clone)
    }

    async fn survey(&self, spec: &Spec, search: &Search) -> Result<Survey, Fault> {
        self.look_over(spec, search).await
    }

    async fn interference(&self, attempt: &Attempt) -> Result<Option<Finding>, Fault> {
        let Ok(resource) = &self.resource else {
            return Ok(Some(progress::deleted(&self.client.title())));
        };
        if let Some(finding) = resource.interference(attempt) {
            return Ok(Some(finding));
        }
        // A start cancels whatever runs, with no savepoint.
        let about_to_start =
            attempt.step == Step::Start && resource.launch(attempt) == Launch::NotAsked;
        let Some(job) = resource.job_id().filter(|_| about_to_start) else { return Ok(None) };
        match self.job_state(job).await {
            Ok(state) => Ok(state.is_active().then(|| resource.started_by_other(job))),
            // The job was seen to end, and the operator replaces its whole cluster.
            Err(_) if self.has_own_cluster() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    async fn fetch(&self, attempt: &Attempt, role: Role) -> Result<Digest, Fault> {
        if role == Role::New {
            self.client.try_out(attempt).await?;
        }
        if self.has_own_cluster() || is_needless(attempt, role) {
            return Ok(None);
        }
        let version = self.session_program(attempt, role)?;
        Ok(Some(self.uploads()?.stage(attempt, &version).await?.digest))
    }

    async fn describe(
        &self,
        attempt: &Attempt,
        role: Role,
        saved: &SavedHeaders,
    ) -> Result<Option<Report>, Fault> {
        if is_needless(attempt, role) {
            return Ok(None);
        }
        let report = match self.client.kind {
            Kind::FlinkDeployment => self.describe_in_pod(attempt, role, saved).await,
            Kind::FlinkSessionJob => {
                let version = self.session_program(attempt, role)?;
                self.uploads()?.describe(attempt, &version, saved).await
            }
        };
        match report {
            // Whether that matters is for the gate to say.
            Err(fault) if role == Role::Old && fault.is_permanent() => {
                Ok(Some(Report::Unavailable { error: fault.finding.message }))
            }
            report => report.map(Some),
        }
    }

    async fn observe_stop(&self, attempt: &Attempt) -> Result<StopView, Fault> {
        let seen = self.stop_as_flink_shows_it(attempt).await;
        // After someone else's edit the cluster may never answer again.
        if seen.is_ok() || self.interference(attempt).await?.is_none() {
            return seen;
        }
        Ok(StopView {
            job: JobState::Missing,
            operation: Operation::Unknown,
            written: running::written_savepoint(&self.platforms.storage, attempt).await?,
            last_checkpoint: running::checkpoint_left_behind(&self.platforms.storage, attempt)
                .await,
            revivable: false,
            revival: Revival::No,
        })
    }

    /// The operator leaves an ended job alone, and removes its cluster as part of the next start.
    async fn retire(&self, _: &Attempt) -> Result<(), Fault> {
        Ok(())
    }

    async fn is_retired(&self, _: &Attempt) -> Result<bool, Fault> {
        Ok(true)
    }

    fn chosen_job_id(&self, attempt: &Attempt) -> Option<String> {
        match self.resource.as_ref().ok()?.launch(attempt) {
            Launch::Submitted(id) => Some(id),
            _ => None,
        }
    }

    async fn observe_start(&self, attempt: &Attempt) -> Result<(JobState, bool), Fault> {
        let holdup = match self.resource()?.launch(attempt) {
            Launch::NotAsked => return Ok((JobState::Missing, true)),
            // `start` reports it. With no old version to turn to, the operator's retries go on.
            Launch::Failing(_) if attempt.may_roll_back() => return Ok((JobState::Missing, true)),
            Launch::Failing(error) => format!("The operator says: {error}"),
            Launch::Waiting | Launch::Submitted(_) => "The operator has yet to submit it.".into(),
        };
        Err(Fault::transient(Code::WaitingForOperator, holdup))
    }

    async fn start(&self, attempt: &Attempt, savepoint: &str) -> Result<(), Fault> {
        match self.resource().map_err(Fault::before_sending)?.launch(attempt) {
            Launch::NotAsked => {}
            Launch::Waiting | Launch::Submitted(_) => return Ok(()),
            Launch::Failing(error) => {
                let message = format!("The operator says: {error}");
                return Err(Fault::permanent(Code::StartRejected, message, "Correct the cause."));
            }
        }
        self.check_jar_again(attempt).await.map_err(Fault::before_sending)?;
        let patch = |resource: &OperatorResource| {
            let due = resource.launch(attempt) == Launch::NotAsked;
            due.then(|| resource.start_patch(attempt, savepoint))
        };
        self.client.patch_for(attempt, patch).await
    }

    async fn observe_job(&self, attempt: &Attempt) -> Result<JobView, Fault> {
        let resource = self.resource()?;
        let why = match self.job(attempt.subject_job_id()).await {
            seen if !self.has_own_cluster() => return seen,
            Ok(view) if view.state != JobState::Missing => return Ok(view),
            Ok(_) => "Its JobManager does not show the job".to_owned(),
            Err(fault) => fault.finding.message,
        };
        let never_ran = attempt.step == Step::Confirm && !attempt.progress.restored;
        if never_ran && resource.job_manager_status() == Some("ERROR") {
            let message =
                format!("Its JobManager does not start: {}", resource.error().unwrap_or(why));
            return Err(Fault::permanent(
                Code::JobFailed,
                message,
                "See that pod's log and events.",
            ));
        }
        Ok(resource.unseen_job(attempt, why))
    }

    async fn cancel(&self, attempt: &Attempt) -> Result<(), Fault> {
        let patch = |resource: &OperatorResource| {
            (!resource.is_cancelling(attempt)).then(|| resource.cancel_patch(attempt))
        };
        self.client.patch_for(attempt, patch).await
    }

    async fn log_tail(&self, previous_run: bool) -> Result<Option<String>, Fault> {
        if !self.has_own_cluster() {
            return Ok(None);
        }
        let api = kube::Api::namespaced(self.platforms.kube.clone(), &self.namespace);
        let labels = format!("app={},component=jobmanager", self.client.name);
        let labels = kube::api::ListParams::default().labels(&labels);
        let found = ask_kubernetes("list the JobManager's pods", api.list(&labels)).await?;
        pods::log_tail(&api, &found.items, pod::MAIN_CONTAINER, previous_run).await
    }

    async fn clean_up(&self, attempt: &Attempt) -> Result<(), Fault> {
        let closed = self.client.patch(|resource| Ok(resource.closing_patch())).await;
        let tidied = match self.client.kind {
            Kind::FlinkDeployment => {
                probe_job::clean_up(&self.platforms.kube, &self.namespace, &attempt.id).await
            }
            Kind::FlinkSessionJob => self.uploads()?.clean_up(attempt).await,
        };
        closed.and(tidied)
    }
}

/// The version that ran last says nothing about a named snapshot, unless it is the way back.
fn is_needless(attempt: &Attempt, role: Role) -> bool {
    role == Role::Old && attempt.is_restore() && !attempt.may_roll_back()
}
