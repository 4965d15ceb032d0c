//! The first look at an application cluster.

use serde_json::json;

use super::client::Workloads;
use super::render::Start;
use super::workload::{Memory, Workload};
use super::{Application, Side, refusals, standby, templates_digest};
use crate::api::{Cluster, Finding, Spec, WorkloadMarks};
use crate::platform::{images, pods, running};
use crate::upgrade::{Code, Fault, Past, Search, Sighting, Survey};

pub async fn sight(app: &Application, search: &Search) -> Result<Sighting, Fault> {
    match JobManager::of(app, &app.load().await?).await?.why_down {
        Some(why) => Ok(Sighting::none(why)),
        None => running::sight(&app.flink, &only_job(app, search).await?).await,
    }
}

struct JobManager {
    restarts: pods::Restarts,
    /// One that runs and does not answer may have a healthy job, so that is no reason.
    why_down: Option<String>,
}

impl JobManager {
    async fn of(app: &Application, workloads: &Workloads) -> Result<Self, Fault> {
        let job_manager = &workloads.job_manager;
        let renderer = Side::JobManager.renderer(&Cluster::unseen(String::new()));
        let container = renderer.line(&job_manager.shape())?.container;
        let pods = app.client.pods(job_manager).await?;
        let why_down = match workloads.both().into_iter().find(|workload| !workload.wants_pods()) {
            Some(_) if standby::is_abandoned(app, workloads).await? => return Err(abandoned()),
            Some(workload) => Some(format!("{} is scaled to zero.", workload.title())),
            None if pods.iter().any(|pod| pods::is_running(pod, &container)) => None,
            None => Some(format!("{} has no running pod.", job_manager.title())),
        };
        Ok(Self { restarts: pods::restarts(&pods, &container), why_down })
    }
}

pub async fn survey(app: &Application, spec: &Spec, search: &Search) -> Result<Survey, Fault> {
    let workloads = app.load().await?;
    let job_manager = &workloads.job_manager;
    let JobManager { restarts, why_down } = JobManager::of(app, &workloads).await?;
    let (mut survey, ha_directory) = match why_down {
        Some(why) => {
            let survey = down(&workloads, why);
            let renderer = Side::JobManager.renderer(&survey.cluster);
            (survey, renderer.ha_directory_of(&job_manager.shape()))
        }
        None => (up(app, search).await?, app.flink.settings().await?.ha_directory),
    };
    survey.past = match &job_manager.memory {
        _ if job_manager.wants_pods() => Past::MayStart,
        Some(_) => {
            Past::HasRun(format!("Savegate has stopped or started {} before", job_manager.title()))
        }
        None if Side::JobManager.renderer(&survey.cluster).restores(&job_manager.shape()) => {
            Past::HasRun(format!("{} is set to start from a savepoint", job_manager.title()))
        }
        None => Past::Unseen,
    };
    survey.claim = format!("{}/{}", app.client.namespace, job_manager.name());
    survey.cluster.workloads = Some(WorkloadMarks {
        templates: templates_digest(workloads.both().map(Workload::shape)),
        job_managers: restarts,
        ha_directory,
    });
    survey.findings.extend(refusals::of(&spec.to));
    if survey.sighting.job.is_ok() {
        let unfinished = workloads.both().into_iter().filter(|it| it.is_rolling_out());
        survey.findings.extend(unfinished.map(unfinished_rollout));
    }
    survey.matches_target = Some(false);
    if survey.findings.iter().any(Finding::is_error) {
        return Ok(survey);
    }
    // As a finding, a fault in `to` does not keep a savepoint from being taken on request.
    match examine(app, &workloads, spec, search, &mut survey).await {
        Err(fault) if fault.is_permanent() => survey.findings.push(*fault.finding),
        other => other?,
    }
    Ok(survey)
}

async fn examine(
    app: &Application,
    workloads: &Workloads,
    spec: &Spec,
    search: &Search,
    survey: &mut Survey,
) -> Result<(), Fault> {
    let next = Workloads {
        job_manager: rehearse(app, &workloads.job_manager, spec, &survey.cluster).await?,
        task_manager: rehearse(app, &workloads.task_manager, spec, &survey.cluster).await?,
    };
    check_service(app, [&workloads.job_manager, &next.job_manager]).await?;
    let mut matches = true;
    for (now, next) in workloads.both().into_iter().zip(next.both()) {
        let renderer = now.side.renderer(&survey.cluster);
        let (now, next) = (renderer.plain(&now.shape())?, renderer.plain(&next.shape())?);
        matches &= images::fulfils(&json!(now), json!(next), &search.images);
    }
    survey.matches_target = Some(matches);
    Ok(())
}

/// The template is taken for the running version, and a rollback would start it.
fn unfinished_rollout(workload: &Workload) -> Finding {
    let message = format!(
        "{} still has pods of an earlier template, so its template does not tell what runs.",
        workload.title()
    );
    Finding::error(Code::WorkloadChanged, message)
        .with_fix("Let the rollout finish, or undo it. Then change retryNonce.")
}

fn abandoned() -> Fault {
    let message = "The job runs in a standby's pods, which no Deployment owns. Stop it with a savepoint \
                   over REST, delete the pods that have the label savegate.dev/standby, and use restoreFrom.";
    Fault::transient(Code::TargetUnusable, message)
}

fn down(workloads: &Workloads, why: String) -> Survey {
    let memory = workloads.task_manager.memory.as_ref();
    Survey {
        savepoint_directory: memory.map(|memory| memory.savepoint_directory.clone()),
        ..Survey::new(Cluster::unseen(String::new()), Sighting::none(why))
    }
}

async fn up(app: &Application, search: &Search) -> Result<Survey, Fault> {
    let mut survey = running::survey(&app.flink, &only_job(app, search).await?).await?;
    survey.sighting.job = survey.sighting.job.map_err(|_| "The JobManager runs no job.".to_owned());
    Ok(survey)
}

async fn only_job(app: &Application, search: &Search) -> Result<Search, Fault> {
    let jobs = app.flink.jobs().await?;
    let ids: Vec<_> =
        jobs.into_iter().filter(|job| job.state().is_active()).map(|job| job.id).collect();
    if ids.len() > 1 {
        return Err(Fault::permanent(
            Code::AmbiguousJob,
            format!(
                "The cluster runs {} jobs, and a restart would carry over only one.",
                ids.len()
            ),
            "Give each job a cluster of its own.",
        ));
    }
    Ok(search.only(ids))
}

/// Has the API server judge the write that would start `to`, at its full size.
async fn rehearse(
    app: &Application,
    workload: &Workload,
    spec: &Spec,
    cluster: &Cluster,
) -> Result<Workload, Fault> {
    if workload.object["spec"]["paused"] == true {
        let message =
            format!("{} is paused, so it would start its old pods again.", workload.title());
        return Err(Fault::permanent(
            Code::TargetUnusable,
            message,
            "Resume it, then change retryNonce.",
        ));
    }
    let renderer = workload.side.renderer(cluster);
    let memory = workload.first_memory(renderer, "", "")?;
    let start = Start {
        job_manager: &app.target.job_manager,
        job_id: &"0".repeat(32),
        savepoint: Some("savepoint"),
        ha_directory: None,
    };
    let written = renderer.started(&renderer.version(&memory.original, &spec.to)?, &start)?;
    app.client.rehearse(workload, &workload.running(Memory { written, ..memory })).await
}

/// Otherwise one cluster's job would be stopped, and another's pods restarted.
async fn check_service(app: &Application, [now, next]: [&Workload; 2]) -> Result<(), Fault> {
    let service = &app.target.service;
    let labels = |workload: &Workload| workload.shape().template["metadata"]["labels"].take();
    for (label, value) in app.client.selector(service).await? {
        let selected = now.object["spec"]["template"]["metadata"]["labels"][&label] == value;
        if !selected || labels(now)[&label] != labels(next)[&label] {
            return Err(Fault::permanent(
                Code::TargetUnusable,
                format!(
                    "Service {service} selects {label}={value}, which the pods of {} lack or would lose.",
                    now.title()
                ),
                "Name the JobManager's own Service, and keep its labels.",
            ));
        }
    }
    Ok(())
}
