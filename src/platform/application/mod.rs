//! A standalone application cluster: a JobManager and TaskManagers that restart for each version.
//!
//! Kubernetes may bring a JobManager back at any time, and with it the job in its arguments. So
//! the TaskManagers are the switch: they go first, and come last.

mod client;
mod command;
mod confirm;
mod merge;
mod refusals;
mod render;
mod restart;
mod side;
mod slots;
mod standby;
mod stop;
mod survey;
mod workload;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use sha2::{Digest as _, Sha256};

use super::probe_job::{self, ProbeJob};
use super::{Platform, Platforms, pods, running};
use crate::api::{ApplicationTarget, Attempt, Cluster, Purpose, Role, Spec, Step, Version};
use crate::flink::Flink;
use crate::gate::Report;
use crate::probe::SavedHeaders;
use crate::upgrade::{
    Code, Digest, Fault, FaultKind, JobState, JobView, Readiness, Search, StopView, Survey,
};
use client::{Client, Workloads};
pub use merge::difference;
use render::{Renderer, Shape};
use side::Side;
use workload::Workload;

impl Side {
    fn renderer(self, cluster: &Cluster) -> Renderer {
        let version = &cluster.flink_version;
        Renderer { side: self, flink_1: version.is_empty() || version.starts_with("1.") }
    }
}

pub struct Application {
    target: ApplicationTarget,
    client: Client,
    flink: Flink,
    platforms: Platforms,
}

impl Application {
    pub async fn open(
        platforms: &Platforms,
        namespace: &str,
        target: &ApplicationTarget,
    ) -> Result<Self, Fault> {
        Ok(Self {
            flink: platforms.flink_behind(namespace, &target.service, target.rest.as_ref()).await?,
            client: Client { kube: platforms.kube.clone(), namespace: namespace.to_owned() },
            platforms: platforms.clone(),
            target: target.clone(),
        })
    }

    async fn load(&self) -> Result<Workloads, Fault> {
        self.client.load(&self.target).await
    }
}

#[async_trait]
impl Platform for Application {
    fn flink(&self) -> Result<&Flink, Fault> {
        Ok(&self.flink)
    }

    async fn survey(&self, spec: &Spec, _: &Search) -> Result<Survey, Fault> {
        survey::survey(self, spec).await
    }

    /// The probe's pod pulls the image.
    async fn fetch(&self, _: &Attempt, _: Role) -> Result<Digest, Fault> {
        Ok(None)
    }

    async fn describe(
        &self,
        attempt: &Attempt,
        role: Role,
        saved: &SavedHeaders,
    ) -> Result<Option<Report>, Fault> {
        if role == Role::Old && attempt.is_restore() && attempt.purpose != Purpose::Resume {
            return Ok(None);
        }
        let workloads = self.load().await?;
        check_unedited(&workloads, attempt, role)?;
        let shape = shape_for(&workloads.job_manager, attempt, role)?;
        let line = Side::JobManager.renderer(&attempt.cluster).line(&shape)?;
        let (entry_command, entry_arguments) = line.entry();
        let spent = Timestamp::now().duration_since(attempt.step_started_at.0);
        let probe = ProbeJob {
            attempt: &attempt.id,
            template: &shape.template,
            container: &line.container,
            entry_command,
            entry_arguments,
            arguments: &line.words(),
            request: &running::probe_request(attempt, &Version::default(), saved),
            timeout: (attempt.inputs.savepoint.timeout.0 - spent).try_into().unwrap_or_default(),
        };
        let is_trial = attempt.step == Step::Gate && !attempt.is_restore();
        match probe.run(&self.client.kube, &self.client.namespace).await {
            // Whether that matters is for the gate to say.
            Err(fault) if role == Role::Old && fault.is_permanent() => {
                Ok(Some(Report::Unavailable { error: fault.finding.message }))
            }
            Ok(Report::Described(job)) if role == Role::New && is_trial => {
                slots::check(self, &workloads, attempt, &job).await?;
                Ok(Some(Report::Described(job)))
            }
            report => report.map(Some),
        }
    }

    async fn start_standby(&self, attempt: &Attempt) -> Result<(), Fault> {
        standby::create(self, attempt).await
    }

    async fn observe_standby(&self, attempt: &Attempt) -> Result<Readiness, Fault> {
        standby::observe(self, attempt).await
    }

    async fn dismiss_standby(&self, attempt: &Attempt) -> Result<(), Fault> {
        standby::dismiss(self, attempt).await
    }

    async fn observe_stop(&self, attempt: &Attempt) -> Result<StopView, Fault> {
        stop::observe(self, attempt).await
    }

    async fn retire(&self, attempt: &Attempt) -> Result<(), Fault> {
        restart::retire(self, attempt).await
    }

    async fn is_retired(&self, attempt: &Attempt) -> Result<bool, Fault> {
        let workloads = self.load().await?;
        if attempt.uses_standby() {
            return standby::is_fenced(self, &workloads, attempt).await;
        }
        restart::are_gone(self, &workloads.both(), attempt).await
    }

    async fn observe_start(&self, attempt: &Attempt) -> Result<(JobState, bool), Fault> {
        let started = match attempt.uses_standby() {
            true => standby::is_released(self, attempt).await?,
            false => Some(self.load().await?.job_manager.was_started_for(attempt.job_id())),
        };
        let job = if started == Some(true) { JobState::Changing } else { JobState::Missing };
        Ok((job, started.is_some()))
    }

    async fn start(&self, attempt: &Attempt, savepoint: &str) -> Result<(), Fault> {
        match (attempt.uses_standby(), attempt.step) {
            (true, Step::Confirm) => standby::hand_over(self, attempt, savepoint).await,
            (true, _) => standby::release(self, attempt, savepoint).await,
            (false, _) => restart::start(self, attempt, savepoint).await,
        }
    }

    async fn observe_job(&self, attempt: &Attempt) -> Result<JobView, Fault> {
        confirm::observe(self, attempt).await
    }

    /// The JobManager stays for now, since it knows which checkpoints completed.
    async fn cancel(&self, attempt: &Attempt) -> Result<(), Fault> {
        let retire =
            async { restart::retire_task_managers(self, &self.load().await?, attempt).await };
        // During a stop, any other kind of fault would be taken for the answer to the stop.
        retire.await.map_err(|fault| Fault { kind: FaultKind::Unanswered, ..fault })
    }

    async fn log_tail(&self, previous_run: bool) -> Result<Option<String>, Fault> {
        let workload = self.load().await?.job_manager;
        let line = Side::JobManager.renderer(&survey::unknown_cluster()).line(&workload.shape())?;
        let api = self.client.api();
        pods::log_tail(&api, &self.client.pods(&workload).await?, &line.container, previous_run)
            .await
    }

    async fn clean_up(&self, attempt: &Attempt) -> Result<(), Fault> {
        // Nothing comes back for what is left here, so one failure must not spare the others.
        let (standby, probes, starts) = tokio::join!(
            standby::dismiss(self, attempt),
            probe_job::clean_up(&self.client.kube, &self.client.namespace, &attempt.id),
            restart::forget_replaced_starts(self, attempt),
        );
        standby.and(probes).and(starts)
    }
}

/// The shape of the version in a role, short of the settings of its start.
fn shape_for(workload: &Workload, attempt: &Attempt, role: Role) -> Result<Shape, Fault> {
    let renderer = workload.side.renderer(&attempt.cluster);
    match role {
        Role::New => renderer.version(&workload.original(renderer)?, &attempt.inputs.to),
        Role::Old => renderer.plain(&workload.previous(attempt)),
    }
}

fn templates_digest(shapes: [Shape; 2]) -> String {
    hex::encode(Sha256::digest(json!(shapes.map(|shape| shape.template)).to_string()))
}

/// Only what was checked may start. The old version needs just the templates that were kept.
fn check_unedited(workloads: &Workloads, attempt: &Attempt, role: Role) -> Result<(), Fault> {
    let found = templates_digest(workloads.both().map(|workload| workload.previous(attempt)));
    let checked = attempt.cluster.workloads.as_ref().is_some_and(|marks| marks.templates == found);
    let overwritten = workloads.both().iter().any(|workload| workload.was_overwritten(attempt));
    if checked && (role == Role::Old || !overwritten) {
        return Ok(());
    }
    let [job_manager, task_manager] = workloads.both().map(Workload::title);
    Err(Fault::permanent(
        Code::WorkloadChanged,
        format!(
            "Someone changed the pod template of {job_manager} or {task_manager} during the attempt."
        ),
        "Keep other tools from writing to the templates, then change retryNonce.",
    ))
}
