//! Taking the pods away, and bringing them back with another template.

use std::time::Duration;

use serde_json::{Value, json};

use super::client::{SPARE_JOB, Workloads};
use super::render::{Shape, Start, ha_name};
use super::workload::{Memory, Workload};
use super::{Application, Side, check_unedited, shape_for, standby};
use crate::api::{Attempt, Role};
use crate::platform::pods::{self, Restarts};
use crate::upgrade::{Code, Fault};

const RELEASE_DEADLINE: Duration = Duration::from_secs(1);

pub async fn fence(app: &Application, attempt: &Attempt) -> Result<(), Fault> {
    let workloads = app.load().await?;
    fence_task_managers(app, &workloads, attempt, Some(attempt.job_id())).await?;
    let job_manager = &workloads.job_manager;
    if let Some(job) = &attempt.old_job_id
        && attempt.role == Role::New
        && !attempt.uses_standby()
        && job_manager.wants_pods()
    {
        // A JobManager puts its exit off until the stop's result has been read.
        let release = app.flink.operation(job, &attempt.stop_trigger_id);
        let _ = tokio::time::timeout(RELEASE_DEADLINE, release).await;
    }
    app.client.change(job_manager, &retired(job_manager, attempt)?).await?;
    standby::delete_pods(app, &standby::strays(app, job_manager, Some(attempt.job_id())).await?)
        .await
}

/// `spared` is the job whose standby stays.
pub async fn fence_task_managers(
    app: &Application,
    workloads: &Workloads,
    attempt: &Attempt,
    spared: Option<&str>,
) -> Result<(), Fault> {
    let mut next = retired(&workloads.task_manager, attempt)?;
    if workloads.job_manager.is_job() {
        let spare = retired(&workloads.job_manager, attempt)?.manifest();
        next.object["metadata"]["annotations"][SPARE_JOB] = json!(spare.to_string());
    }
    app.client.change(&workloads.task_manager, &next).await?;
    standby::delete_pods(app, &standby::strays(app, &workloads.task_manager, spared).await?).await
}

pub fn retired(workload: &Workload, attempt: &Attempt) -> Result<Workload, Fault> {
    Ok(workload.retired(workload.memory_for(workload.side.renderer(&attempt.cluster), attempt)?))
}

/// Whether they have no pod that still runs, and will make none.
pub async fn are_gone(
    app: &Application,
    workloads: &[&Workload],
    spared: Option<&str>,
) -> Result<bool, Fault> {
    for workload in workloads {
        // Strays first, since one that is adopted meanwhile must be seen as the one or the other.
        if !workload.is_scaled_down()
            || !standby::strays(app, workload, spared).await?.iter().all(pods::has_ended)
            || !app.client.pods(workload).await?.iter().all(pods::has_ended)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A paused Deployment that is scaled up starts its old template.
pub fn check_unpaused(workloads: &Workloads) -> Result<(), Fault> {
    if workloads.both().iter().any(|workload| workload.object["spec"]["paused"] == true) {
        return Err(Fault::transient(
            Code::WorkloadChanged,
            format!(
                "Someone has paused {} or {}. Resume it.",
                workloads.job_manager.title(),
                workloads.task_manager.title()
            ),
        ));
    }
    Ok(())
}

pub fn pods_came_back() -> Fault {
    Fault::transient(
        Code::WorkloadChanged,
        "Pods of the stopped job have come back. Savegate removes them before the start.",
    )
}

/// Its TaskManagers follow when `confirm` says so.
pub async fn start_job_manager(
    app: &Application,
    attempt: &Attempt,
    savepoint: Option<&str>,
) -> Result<(), Fault> {
    let prepare = async {
        let workloads = startable(app, attempt).await?;
        if workloads.job_manager.was_started_for(attempt.job_id()) {
            return Ok(None);
        }
        if !are_gone(app, &workloads.both(), Some(attempt.job_id())).await? {
            fence(app, attempt).await?;
            return Err(pods_came_back());
        }
        if workloads.job_manager.is_job() {
            // For its spare copy, should someone else have taken the pods away.
            fence_task_managers(app, &workloads, attempt, Some(attempt.job_id())).await?;
        }
        let next = started(app, &workloads, Side::JobManager, attempt, savepoint).await?;
        Ok(Some((workloads.job_manager, next)))
    };
    match prepare.await.map_err(Fault::before_sending)? {
        Some((old, new)) => app.client.replace(&old, &new).await,
        None => Ok(()),
    }
}

pub async fn start_task_managers(
    app: &Application,
    attempt: &Attempt,
    savepoint: Option<&str>,
) -> Result<(), Fault> {
    let workloads = startable(app, attempt).await?;
    let Workloads { job_manager, task_manager } = &workloads;
    if !job_manager.was_started_for(attempt.job_id())
        || task_manager.was_started_for(attempt.job_id())
    {
        return Ok(());
    }
    let mut next = started(app, &workloads, Side::TaskManager, attempt, savepoint).await?;
    if let Value::Object(annotations) = &mut next.object["metadata"]["annotations"] {
        annotations.remove(SPARE_JOB);
    }
    app.client.replace(task_manager, &next).await
}

async fn startable(app: &Application, attempt: &Attempt) -> Result<Workloads, Fault> {
    let workloads = app.load().await?;
    check_unedited(&workloads, attempt, attempt.role)?;
    check_unpaused(&workloads)?;
    Ok(workloads)
}

/// The shape that starts the version in the attempt's current role.
pub fn started_shape(
    workloads: &Workloads,
    side: Side,
    attempt: &Attempt,
    savepoint: Option<&str>,
) -> Result<Shape, Fault> {
    let marks = attempt.cluster.workloads.as_ref();
    let start = Start {
        job_manager: workloads.job_manager.name(),
        job_id: attempt.job_id(),
        savepoint,
        ha_directory: marks.and_then(|marks| marks.ha_directory.as_deref()),
    };
    let shape = shape_for(workloads.of(side), attempt, attempt.role)?;
    side.renderer(&attempt.cluster).started(&shape, &start)
}

pub async fn started(
    app: &Application,
    workloads: &Workloads,
    side: Side,
    attempt: &Attempt,
    savepoint: Option<&str>,
) -> Result<Workload, Fault> {
    let (workload, renderer) = (workloads.of(side), side.renderer(&attempt.cluster));
    let mut job_managers = Restarts::new();
    if side == Side::TaskManager {
        let job_manager = &workloads.job_manager;
        let line = Side::JobManager.renderer(&attempt.cluster).line(&job_manager.shape())?;
        job_managers = pods::restarts(&app.client.pods(job_manager).await?, &line.container);
    }
    let memory = Memory {
        original: workload.original(renderer)?,
        written: started_shape(workloads, side, attempt, savepoint)?,
        job_id: Some(attempt.job_id().to_owned()),
        job_managers,
        ..workload.memory_for(renderer, attempt)?
    };
    // With the API server's defaults, which would otherwise look like someone's edit.
    let written = app.client.rehearse(workload, &workload.running(memory.clone())).await?.shape();
    Ok(workload.running(Memory { written, ..memory }))
}

/// Each start has HA data of its own, which nothing reads once another has taken its place.
pub async fn forget_replaced_starts(app: &Application, attempt: &Attempt) -> Result<(), Fault> {
    let job_manager = app.load().await?.job_manager;
    if !job_manager.was_started_for(attempt.job_id()) {
        return Ok(());
    }
    let earlier =
        Side::JobManager.renderer(&attempt.cluster).start_of(&job_manager.previous(attempt));
    let rolled_back = (attempt.role == Role::Old).then(|| attempt.new_job_id.clone());
    for job_id in earlier
        .into_iter()
        .chain(rolled_back)
        .filter(|id| id.chars().all(|c| c.is_ascii_hexdigit()))
    {
        app.client.delete_ha_data(&ha_name(job_manager.name(), &job_id)).await?;
        standby::forget(app, &job_id).await?;
    }
    Ok(())
}
