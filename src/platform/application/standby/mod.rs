//! The new version's pods, started beside the running job.
//!
//! They are bare pods with a Service of their own, so nothing is written to the workloads before
//! the stop. Once the job runs in them, the Deployments get the same templates as in a plain start
//! and adopt them. A pod that is replaced later is then an ordinary one.
//!
//! The standby cannot join the old cluster, as `hostAliases` lead every name of the JobManager to
//! its own Service. Nor can it start empty: its entry class holds `execute()`, and its
//! `--fromSavepoint` names a path that does not exist.

mod adoption;
mod manifest;
mod readiness;
mod release;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use kube::ResourceExt;
use kube::api::ListParams;

use super::client::Workloads;
use super::workload::Workload;
use super::{Application, Side, check_unedited};
use crate::api::{Attempt, RestAccess};
use crate::flink::Flink;
use crate::platform::{ask_kubernetes, objects, pods};
use crate::upgrade::Fault;
pub use adoption::{hand_over, is_handed_over, scaled_up_by_others};
use manifest::{Blueprint, JOB_LABEL, WORKLOAD_LABEL, shared_name, workload_mark};
pub use readiness::{observe_flink, observe_pods};
pub use release::{is_fenced, is_released, release, starts_since_release};

/// In seconds. Flink's start script does not hear the signal, and would sit out a longer one.
const SHORT_GRACE: u32 = 1;

pub async fn create(app: &Application, attempt: &Attempt) -> Result<(), Fault> {
    let (kube, namespace) = (&app.client.kube, &app.client.namespace);
    let workloads = app.load().await?;
    check_unedited(&workloads, attempt, attempt.role)?;
    let (api, all) = (app.client.api::<Service>(), ListParams::default());
    let blueprint = Blueprint {
        attempt,
        workloads: &workloads,
        namespace,
        services: &ask_kubernetes("list Services", api.list(&all)).await?.items,
        configuration: &app.flink.configuration().await?,
    };
    blueprint.check_address()?;
    objects::create::<Service>(kube, namespace, "standby", blueprint.service(&app.target.service))
        .await?;
    objects::create::<ConfigMap>(kube, namespace, "standby", blueprint.files()).await?;
    let address = service(app, attempt).await?.spec.and_then(|spec| spec.cluster_ip);
    for side in Side::BOTH {
        for pod in blueprint.pods(side, address.as_deref().unwrap_or_default())? {
            objects::create::<Pod>(kube, namespace, "standby", pod).await?;
        }
    }
    Ok(())
}

async fn service(app: &Application, attempt: &Attempt) -> Result<Service, Fault> {
    let (api, name) = (app.client.api::<Service>(), shared_name(attempt.job_id()));
    ask_kubernetes("show the standby's Service", api.get(&name)).await
}

/// Its JobManager and no other, under the name that the cluster's certificate has.
pub async fn flink(app: &Application, attempt: &Attempt) -> Result<Flink, Fault> {
    let (namespace, rest) = (&app.client.namespace, app.target.rest.clone().unwrap_or_default());
    let usual = format!("{}.{namespace}.svc", app.target.service);
    let rest = RestAccess { server_name: rest.server_name.clone().or(Some(usual)), ..rest };
    app.platforms.flink_behind(namespace, &shared_name(attempt.job_id()), Some(&rest)).await
}

/// The pods of any standby that were made from this workload, adopted or not.
async fn all_pods(app: &Application, workload: &Workload) -> Result<Vec<Pod>, Fault> {
    let selector = format!("{WORKLOAD_LABEL}={}", workload_mark(workload));
    let (api, params) = (app.client.api::<Pod>(), ListParams::default().labels(&selector));
    Ok(ask_kubernetes("list the standby's pods", api.list(&params)).await?.items)
}

pub async fn pods_of(app: &Application, workload: &Workload, job: &str) -> Result<Vec<Pod>, Fault> {
    let mut pods = all_pods(app, workload).await?;
    pods.retain(|pod| is_for(pod, job));
    Ok(pods)
}

fn is_for(pod: &Pod, job_id: &str) -> bool {
    pod.labels().get(JOB_LABEL).is_some_and(|id| id == job_id)
}

fn is_adopted(pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| owner.controller == Some(true))
}

/// Pods that scaling the workload down would miss, but for the standby of the job that is `spared`.
pub async fn strays(
    app: &Application,
    workload: &Workload,
    spared: Option<&str>,
) -> Result<Vec<Pod>, Fault> {
    let is_wanted = |pod: &Pod| spared.is_some_and(|job_id| is_for(pod, job_id));
    let mut pods = all_pods(app, workload).await?;
    pods.retain(|pod| !is_adopted(pod) && !is_wanted(pod));
    Ok(pods)
}

/// Whether an attempt that failed has left its job in pods that no workload owns.
pub async fn is_abandoned(app: &Application, workloads: &Workloads) -> Result<bool, Fault> {
    let is_live = |pod: &&Pod| !pods::is_leaving(pod) && !pods::has_ended(pod);
    let job_managers = all_pods(app, &workloads.job_manager).await?;
    let workers = all_pods(app, &workloads.task_manager).await?;
    Ok(job_managers.iter().filter(is_live).any(release::was_released)
        && workers.iter().filter(is_live).any(|pod| !is_adopted(pod)))
}

pub async fn delete_pods(app: &Application, pods: &[Pod]) -> Result<(), Fault> {
    let delete = |pod: &Pod| app.client.delete::<Pod>(pod.name_any(), Some(SHORT_GRACE));
    try_join_all(pods.iter().filter(|pod| !pods::is_leaving(pod)).map(delete)).await.map(drop)
}

/// Takes the attempt's standby away, unless a job was started in it.
pub async fn dismiss(app: &Application, attempt: &Attempt) -> Result<(), Fault> {
    let Some(job_id) = &attempt.standby_job_id else { return Ok(()) };
    let workloads = app.load().await?;
    let job_managers = pods_of(app, &workloads.job_manager, job_id).await?;
    let has_job = job_managers.iter().any(release::was_released);
    if has_job || workloads.job_manager.was_started_for(job_id) {
        return Ok(());
    }
    let workers = pods_of(app, &workloads.task_manager, job_id).await?;
    delete_pods(app, &[job_managers, workers].concat()).await?;
    app.client
        .delete_ha_data(&super::render::ha_name(workloads.job_manager.name(), job_id))
        .await?;
    forget(app, job_id).await
}

/// Deletes what the pods of that start needed, if it had a standby.
pub async fn forget(app: &Application, job_id: &str) -> Result<(), Fault> {
    let (api, name) = (app.client.api::<Service>(), shared_name(job_id));
    if ask_kubernetes("show the standby's Service", api.get_opt(&name)).await?.is_none() {
        return Ok(());
    }
    let files = app.client.delete::<ConfigMap>(name.clone(), None).await;
    app.client.delete::<Service>(name, None).await.and(files)
}
