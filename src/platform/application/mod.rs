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

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use sha2::{Digest as _, Sha256};

use super::probe_job::{self, ProbeJob};
use super::{Platform, Platforms, ProbeOrder, images, pods, running};
use crate::api::{ApplicationTarget, Attempt, Cluster, Role, Spec, Version};
use crate::flink::Flink;
use crate::gate::{Change, Release, Report};
use crate::upgrade::{
    Code, Digest, Fault, JobView, Launch, Newcomer, Readiness, Search, Sighting, StopQuestion,
    StopView, Survey,
};
use client::{Client, Workloads};
pub use command::{CommandLine, SAVEPOINT, UNCLAIMED};
pub use merge::difference;
use render::{Renderer, Shape};
pub use side::Side;
use workload::Workload;

impl Side {
    fn renderer(self, cluster: &Cluster) -> Renderer {
        let release = Release::of(&cluster.flink_version);
        Renderer { side: self, flink_1: !release.has(Change::NoAddressOptions) }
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

    async fn survey(&self, spec: &Spec, search: &Search) -> Result<Survey, Fault> {
        survey::survey(self, spec, search).await
    }

    async fn sight(&self, search: &Search) -> Result<Sighting, Fault> {
        survey::sight(self, search).await
    }

    /// Only a JobManager that has come up since the stop can have one.
    async fn newcomers(&self, attempt: &Attempt, name: &str) -> Result<Vec<Newcomer>, Fault> {
        let workloads = self.load().await?;
        if !workloads.job_manager.wants_pods()
            || stop::JobManagers::of(self, &workloads, attempt).await?.starts == 0
        {
            return Ok(Vec::new());
        }
        // One that does not answer yet has no TaskManagers either, and the fence keeps it so.
        Ok(running::newcomers(&self.flink, attempt, name).await.unwrap_or_default())
    }

    async fn slots(&self, attempt: &Attempt) -> Result<Option<u32>, Fault> {
        slots::count(self, &self.load().await?, attempt).await
    }

    /// The probe's pod pulls the image.
    async fn fetch(&self, _: &Attempt, _: Role) -> Result<Digest, Fault> {
        Ok(None)
    }

    async fn describe(
        &self,
        attempt: &Attempt,
        role: Role,
        order: &ProbeOrder<'_>,
    ) -> Result<Option<Report>, Fault> {
        let workloads = self.load().await?;
        check_unedited(&workloads, attempt, role)?;
        let shape = shape_for(&workloads.job_manager, attempt, role)?;
        let mut line = Side::JobManager.renderer(&attempt.cluster).line(&shape)?;
        render::retain_checkpoints(&mut line);
        let (entry_command, entry_arguments) = line.entry();
        let probe = ProbeJob {
            attempt: &attempt.id,
            target: &workloads.job_manager.object,
            template: &shape.template,
            container: &line.container,
            entry_command,
            entry_arguments,
            arguments: &line.words(),
            request: &running::probe_request(attempt, &Version::default(), order)
                .in_a_pod(attempt.inputs.savepoint.timeout),
            timeout: order.timeout,
        };
        probe.run(&self.client.kube, &self.client.namespace).await.map(Some)
    }

    async fn start_standby(&self, attempt: &Attempt) -> Result<(), Fault> {
        standby::create(self, attempt).await
    }

    async fn observe_standby_pods(
        &self,
        attempt: &Attempt,
        waited: Duration,
    ) -> Result<Readiness, Fault> {
        standby::observe_pods(self, attempt, waited).await
    }

    async fn observe_standby_flink(
        &self,
        attempt: &Attempt,
        now: Timestamp,
    ) -> Result<Readiness, Fault> {
        standby::observe_flink(self, attempt, now).await
    }

    async fn dismiss_standby(&self, attempt: &Attempt) -> Result<(), Fault> {
        standby::dismiss(self, attempt).await
    }

    async fn release_standby(&self, attempt: &Attempt, savepoint: &str) -> Result<(), Fault> {
        standby::release(self, attempt, savepoint).await
    }

    async fn hand_over(&self, attempt: &Attempt, savepoint: &str) -> Result<(), Fault> {
        standby::hand_over(self, attempt, savepoint).await
    }

    async fn observe_stop(
        &self,
        attempt: &Attempt,
        question: StopQuestion,
    ) -> Result<StopView, Fault> {
        stop::observe(self, attempt, question).await
    }

    async fn fence_task_managers(&self, attempt: &Attempt) -> Result<(), Fault> {
        restart::fence_task_managers(self, &self.load().await?, attempt, Some(attempt.job_id()))
            .await
    }

    async fn fence(&self, attempt: &Attempt) -> Result<(), Fault> {
        restart::fence(self, attempt).await
    }

    async fn is_fenced(&self, attempt: &Attempt) -> Result<bool, Fault> {
        let workloads = self.load().await?;
        if attempt.uses_standby() {
            return standby::is_fenced(self, &workloads, attempt).await;
        }
        restart::are_gone(self, &workloads.both(), Some(attempt.job_id())).await
    }

    async fn observe_launch(
        &self,
        attempt: &Attempt,
        sent_after: Option<Timestamp>,
    ) -> Result<Launch, Fault> {
        let started = match attempt.uses_standby() {
            true => {
                standby::is_released(self, attempt, sent_after.unwrap_or(Timestamp::MAX)).await?
            }
            false => Some(self.load().await?.job_manager.was_started_for(attempt.job_id())),
        };
        Ok(match started {
            Some(true) => Launch::Started(attempt.job_id().to_owned()),
            Some(false) => Launch::NotStarted,
            None => Launch::Forgotten,
        })
    }

    async fn start(
        &self,
        attempt: &Attempt,
        savepoint: Option<&str>,
        _: bool,
    ) -> Result<(), Fault> {
        restart::start_job_manager(self, attempt, savepoint).await
    }

    async fn start_task_managers(
        &self,
        attempt: &Attempt,
        savepoint: Option<&str>,
    ) -> Result<(), Fault> {
        restart::start_task_managers(self, attempt, savepoint).await
    }

    async fn observe_job(&self, attempt: &Attempt) -> Result<JobView, Fault> {
        confirm::observe(self, attempt).await
    }

    /// The JobManager stays for now, since it knows which checkpoints completed.
    async fn cancel(&self, attempt: &Attempt, job_id: &str) -> Result<(), Fault> {
        let spared = Some(attempt.job_id()).filter(|id| *id != job_id);
        let workloads = self.load().await?;
        let is_hasty = confirm::may_cancel(self, &workloads, attempt, job_id).await?;
        restart::fence_task_managers(self, &workloads, attempt, spared).await?;
        if is_hasty {
            running::hasten_cancel(&self.flink, job_id).await;
        }
        Ok(())
    }

    async fn observe_cancel(&self, attempt: &Attempt, job_id: &str) -> Result<JobView, Fault> {
        confirm::observe_cancel(self, attempt, job_id).await
    }

    async fn own_pods(&self) -> Result<Vec<Pod>, Fault> {
        self.client.pods(&self.load().await?.job_manager).await
    }

    async fn log_tail(&self, previous_run: bool) -> Result<Option<String>, Fault> {
        let workload = self.load().await?.job_manager;
        let line =
            Side::JobManager.renderer(&Cluster::unseen(String::new())).line(&workload.shape())?;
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
    let mut shape = match role {
        Role::New => renderer.version(&workload.original(renderer)?, &attempt.inputs.to)?,
        Role::Old => renderer.plain(&workload.previous(attempt))?,
    };
    images::pin(&mut shape.template, attempt.images(role));
    Ok(shape)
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
