//! A job that Apache's Flink Kubernetes Operator runs.
//!
//! Savegate takes the savepoint over REST, where a stop can be repeated safely and the operator's
//! clean-up never learns of the files. All else is a patch of the spec, and the operator acts.
//!
//! Savegate never writes the operator's status. It cancels a job over REST only where each moment
//! counts, and only after the patch that tells the operator to do the same.

mod client;
mod configuration;
mod declared;
mod describe;
mod edits;
mod headers;
mod patches;
mod pod;
mod progress;
mod refusals;
mod resource;
mod sizing;
mod survey;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;

use self::client::Client;
use self::resource::{Kind, OperatorResource};
use super::uploads::Uploads;
use super::{
    Expected, Platform, Platforms, ProbeOrder, ask_kubernetes, pod_progress, pods, probe_job,
    running,
};
use crate::api::{Attempt, Finding, Role, Spec, TargetSpec, Version};
use crate::flink::Flink;
use crate::gate::Report;
use crate::policy::Labels;
use crate::upgrade::{
    Code, Digest, Fault, JobState, JobView, Launch, Newcomer, Operation, Search, Sighting,
    StopQuestion, StopView, Survey,
};

/// The spec of one of the operator's resources, as `to.spec` takes it.
pub fn as_version(object: &serde_json::Value) -> serde_json::Value {
    declared::as_version(&OperatorResource { kind: Kind::FlinkDeployment, object: object.clone() })
}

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
        Ok(Uploads {
            platforms: &self.platforms,
            flink: self.flink()?,
            headers: Default::default(),
        })
    }

    fn has_own_cluster(&self) -> bool {
        self.client.kind == Kind::FlinkDeployment
    }

    async fn job_state(&self, id: &str) -> Result<JobState, Fault> {
        Ok(self.flink()?.job_state(id).await?)
    }

    async fn job(&self, attempt: &Attempt, id: &str) -> Result<JobView, Fault> {
        let resource = self.resource()?;
        let (why, is_unanswered) = match async { running::job(self.flink()?, id).await }.await {
            seen if !self.has_own_cluster() => return seen,
            Ok(view) if view.state != JobState::Missing => return Ok(view),
            Ok(_) => ("Its JobManager does not show the job".to_owned(), false),
            Err(fault) => (fault.finding.message, true),
        };
        let mut view = resource.unseen_job(attempt, why);
        if let Some(cause) = self.dead_end(resource).await? {
            (view.dead_end, view.trouble) = (true, Some(cause));
        }
        let may_run = is_unanswered && view.state.is_active() && !view.dead_end;
        Ok(JobView { silent: may_run && self.job_manager_runs().await?, ..view })
    }

    /// The operator says `ERROR` at the first failed mount or pull, so the pods must bear it out.
    async fn dead_end(&self, resource: &OperatorResource) -> Result<Option<String>, Fault> {
        if resource.job_manager_status() != Some("ERROR") {
            return Ok(None);
        }
        let (_, mut found) = self.job_manager_pods().await?;
        found.retain(|pod| !pods::is_leaving(pod));
        let blocked = pod_progress::find_dead_end(&self.platforms.kube, &found).await?;
        Ok(blocked.or_else(|| found.iter().find_map(pods::crash_loop)))
    }

    async fn job_manager_pods(&self) -> Result<(kube::Api<Pod>, Vec<Pod>), Fault> {
        let api = kube::Api::namespaced(self.platforms.kube.clone(), &self.namespace);
        let labels = format!("app={},component=jobmanager", self.client.name);
        let labels = kube::api::ListParams::default().labels(&labels);
        let found = ask_kubernetes("list the JobManager's pods", api.list(&labels)).await?;
        Ok((api, found.items))
    }

    /// One that does may well run a job, whatever the operator says and whether or not it answers.
    async fn job_manager_runs(&self) -> Result<bool, Fault> {
        let (_, found) = self.job_manager_pods().await?;
        Ok(found
            .iter()
            .any(|it| pods::is_running(it, pod::MAIN_CONTAINER) && !pods::is_leaving(it)))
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

    async fn sight(&self, search: &Search) -> Result<Sighting, Fault> {
        self.look_for_job(search).await
    }

    async fn declare(&self, to: &Version, labels: &Labels) -> Result<(), Fault> {
        if self.resource.is_err() {
            let mut planned = OperatorResource::planned(self.client.kind, &self.client.name, to);
            // An operator may watch only the resources that have some label.
            planned.object["metadata"]["labels"] = serde_json::json!(super::untracked(labels));
            return self.client.create(&planned).await;
        }
        let patch = |resource: &OperatorResource| {
            let mut patch = super::difference(&resource.object, &resource.declared(to)?.object);
            patch["metadata"]["resourceVersion"] =
                resource.object["metadata"]["resourceVersion"].clone();
            Some(patch)
        };
        self.client.patch(|resource| Ok(patch(resource))).await
    }

    async fn interference(
        &self,
        attempt: &Attempt,
        expected: Expected,
    ) -> Result<Option<Finding>, Fault> {
        let Ok(resource) = &self.resource else {
            return Ok(Some(progress::deleted(&self.client.title())));
        };
        if let Some(finding) = resource.interference(attempt, expected) {
            return Ok(Some(finding));
        }
        // The operator has fetched the jar by now.
        if expected == Expected::Start && matches!(resource.launch(attempt), Launch::Started(_)) {
            let changed = self.check_jar_again(attempt).await.err().map(|fault| *fault.finding);
            return Ok(changed.filter(|it| it.is(Code::ChecksumMismatch)));
        }
        // A start cancels whatever runs, with no savepoint.
        let about_to_start =
            expected == Expected::Start && resource.launch(attempt) == Launch::NotStarted;
        let Some(job) = resource.job_id().filter(|_| about_to_start) else { return Ok(None) };
        match self.job_state(job).await {
            Ok(state) => Ok(state.is_active().then(|| resource.started_by_other(job))),
            Err(_) if self.has_own_cluster() && !self.job_manager_runs().await? => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// On a cluster of the job's own, a copy shows as interference.
    async fn newcomers(&self, attempt: &Attempt, name: &str) -> Result<Vec<Newcomer>, Fault> {
        match self.client.kind {
            Kind::FlinkDeployment => Ok(Vec::new()),
            Kind::FlinkSessionJob => running::newcomers(self.flink()?, attempt, name).await,
        }
    }

    /// The operator sizes a cluster of the job's own.
    async fn slots(&self, attempt: &Attempt) -> Result<Option<u32>, Fault> {
        match self.client.kind {
            Kind::FlinkDeployment => Ok(None),
            Kind::FlinkSessionJob => running::shared_slots(self.flink()?, attempt).await,
        }
    }

    async fn fetch(&self, attempt: &Attempt, role: Role) -> Result<Digest, Fault> {
        if role == Role::New {
            self.client.try_out(attempt).await?;
        }
        if self.has_own_cluster() {
            return Ok(None);
        }
        let (version, uploads) = self.session_program(attempt, role).await?;
        Ok(Some(uploads.stage(attempt, &version).await?.digest))
    }

    async fn describe(
        &self,
        attempt: &Attempt,
        role: Role,
        order: &ProbeOrder<'_>,
    ) -> Result<Option<Report>, Fault> {
        let report = match self.client.kind {
            Kind::FlinkDeployment => self.describe_in_pod(attempt, role, order).await,
            Kind::FlinkSessionJob => {
                let (version, uploads) = self.session_program(attempt, role).await?;
                uploads.describe(attempt, &version, order).await
            }
        };
        report.map(Some)
    }

    async fn observe_stop(&self, attempt: &Attempt, _: StopQuestion) -> Result<StopView, Fault> {
        let seen = self.stop_as_flink_shows_it(attempt).await;
        // After someone else's edit the cluster may never answer again.
        if seen.is_ok() || self.interference(attempt, Expected::NoChange).await?.is_none() {
            return seen;
        }
        let storage = &self.platforms.storage;
        Ok(StopView {
            written: running::written_savepoint(storage, attempt).await?,
            last_checkpoint: running::checkpoint_left_behind(storage, attempt).await,
            ..StopView::new(JobState::Missing, Operation::Unknown)
        })
    }

    /// Only a suspension has this step.
    async fn fence(&self, attempt: &Attempt) -> Result<(), Fault> {
        let patch = |resource: &OperatorResource| {
            (!resource.is_cancelling(attempt)).then(|| resource.suspension_patch(attempt))
        };
        self.client.patch_for(attempt, Expected::NoChange, patch).await
    }

    async fn is_fenced(&self, attempt: &Attempt) -> Result<bool, Fault> {
        let resource = self.resource()?;
        Ok(resource.is_cancelling(attempt) && resource.reconciled_job()["state"] == "suspended")
    }

    async fn observe_launch(
        &self,
        attempt: &Attempt,
        _: Option<Timestamp>,
    ) -> Result<Launch, Fault> {
        Ok(self.resource()?.launch(attempt))
    }

    async fn start(
        &self,
        attempt: &Attempt,
        savepoint: Option<&str>,
        _: bool,
    ) -> Result<(), Fault> {
        if self.resource().map_err(Fault::before_sending)?.launch(attempt) != Launch::NotStarted {
            return Ok(());
        }
        self.check_jar_again(attempt).await.map_err(Fault::before_sending)?;
        let patch = |resource: &OperatorResource| {
            let due = resource.launch(attempt) == Launch::NotStarted;
            due.then(|| resource.start_patch(attempt, savepoint))
        };
        self.client.patch_for(attempt, Expected::Start, patch).await
    }

    async fn observe_job(&self, attempt: &Attempt) -> Result<JobView, Fault> {
        self.job(attempt, attempt.job_id()).await
    }

    async fn cancel(&self, attempt: &Attempt, job_id: &str) -> Result<(), Fault> {
        let patch = |resource: &OperatorResource| {
            (!resource.is_cancelling(attempt)).then(|| resource.cancel_patch(attempt))
        };
        self.client.patch_for(attempt, Expected::NoChange, patch).await?;
        if attempt.cancels_at_once(job_id) {
            running::hasten_cancel(self.flink()?, job_id).await;
        }
        Ok(())
    }

    async fn observe_cancel(&self, attempt: &Attempt, job_id: &str) -> Result<JobView, Fault> {
        self.job(attempt, job_id).await
    }

    async fn own_pods(&self) -> Result<Vec<Pod>, Fault> {
        Ok(if self.has_own_cluster() { self.job_manager_pods().await?.1 } else { Vec::new() })
    }

    async fn log_tail(&self, previous_run: bool) -> Result<Option<String>, Fault> {
        if !self.has_own_cluster() {
            return Ok(None);
        }
        let (api, found) = self.job_manager_pods().await?;
        pods::log_tail(&api, &found, pod::MAIN_CONTAINER, previous_run).await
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
