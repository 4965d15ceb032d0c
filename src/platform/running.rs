//! What every target learns about a running job from Flink and the store.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::api::{Attempt, Cluster, Finding, Rehearsal, SnapshotRef, Spec, Version};
use crate::flink::{self, Failure, Flink, JobSummary};
use crate::probe::{Request, SavedHeaders};
use crate::storage::{Depth, ErrorKind, Location, Storage};
use crate::upgrade::{
    Code, Fault, FoundJob, JobState, Operation, Revival, Search, StopView, Survey,
};

/// Between the store and the controller.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

pub async fn survey(flink: &Flink, spec: &Spec, search: &Search) -> Result<Survey, Fault> {
    let (settings, jobs) = tokio::try_join!(flink.settings(), flink.jobs())?;
    let mut state_backend = settings.state_backend;
    let (mut findings, mut checkpoint_directory) = (Vec::new(), None);
    let job = match pick(&jobs, search)? {
        None => {
            // The overview leaves out a job whose JobMaster is slow to answer.
            for id in &search.ids {
                if flink.job_state(id).await?.is_active() {
                    let message = format!("Job {id} is there, and its JobMaster does not answer.");
                    return Err(Fault::transient(Code::FlinkUnreachable, message));
                }
            }
            Err(describe_absence(&jobs, search))
        }
        Some(job) => {
            state_backend = flink.state_backend(&job.id).await?.or(state_backend);
            let (latest, root) = (flink.last_checkpoint(&job.id).await?, settings.checkpoint_root);
            checkpoint_directory = flink::checkpoint_directory(&job.id, latest.as_ref(), root);
            flink.refresh_metrics(&job.id).await;
            findings.extend(keeps_restarting(&flink.failures(&job.id).await?));
            let failing =
                spec.restore_from.is_some() && flink.is_failing(job, Timestamp::now()).await?;
            let (id, name) = (job.id.clone(), job.name.clone());
            Ok(FoundJob { id, name, running: job.all_tasks_running(), failing })
        }
    };
    let name = job.as_ref().map(|job| &job.name).ok().or(search.names.first());
    Ok(Survey {
        claim: format!(
            "{} {}",
            flink.address(),
            name.or(search.ids.first()).map_or("", String::as_str)
        ),
        cluster: Cluster {
            flink_version: settings.flink_version,
            state_backend: state_backend.unwrap_or_default(),
            checkpoint_directory,
            jobmanager_instance: settings.jobmanager_instance,
            cache_time: settings.cache_time,
            workloads: None,
        },
        revision: None,
        bounds: Vec::new(),
        latest: None,
        savepoint_directory: settings.savepoint_directory,
        job,
        matches_target: None,
        started_elsewhere: None,
        busy_with: None,
        findings,
    })
}

fn keeps_restarting(failures: &[Failure]) -> Option<Finding> {
    let now = Timestamp::now();
    let recent = failures.iter().filter(|it| now.duration_since(it.at.0).as_hours() < 1).count();
    (recent >= 3).then(|| {
        let message = format!("The running job has failed {recent} times in the last hour.");
        Finding::warning(Code::KeepsRestarting, message)
            .with_fix("`savegate history` shows why. An upgrade may not be the cure.")
    })
}

fn pick<'a>(jobs: &'a [JobSummary], search: &Search) -> Result<Option<&'a JobSummary>, Fault> {
    let active = || jobs.iter().filter(|job| job.state().is_active());
    if let Some(job) = search.ids.iter().find_map(|id| active().find(|job| job.id == *id)) {
        return Ok(Some(job));
    }
    for name in &search.names {
        match active().filter(|job| job.name == *name).collect::<Vec<_>>()[..] {
            [] => {}
            [job] => return Ok(Some(job)),
            ref several => {
                let mut ids: Vec<_> = several.iter().map(|job| job.id.as_str()).collect();
                ids.sort_unstable();
                return Err(Fault::permanent(
                    Code::AmbiguousJob,
                    format!("{} jobs are named {name:?}: {}.", ids.len(), ids.join(", ")),
                    "Name one of them with jobId in place of jobName.",
                ));
            }
        }
    }
    Ok(None)
}

fn describe_absence(jobs: &[JobSummary], search: &Search) -> String {
    let ids = search.ids.iter().map(|id| format!("the ID {id}"));
    let names = search.names.iter().map(|name| format!("the name {name:?}"));
    let wanted = ids.chain(names).collect::<Vec<_>>().join(" or ");
    let ended =
        jobs.iter().any(|job| search.ids.contains(&job.id) || search.names.contains(&job.name));
    format!("No running job has {wanted}{}.", if ended { "; one that did has ended" } else { "" })
}

pub async fn observe_stop(
    flink: &Flink,
    storage: &Storage,
    attempt: &Attempt,
) -> Result<StopView, Fault> {
    let job_id = attempt.subject_job_id();
    // In this order, a job that is running after a failed stop really has run on.
    let operation = flink.operation(job_id, &attempt.stop_trigger_id).await?;
    let job = flink.job_state(job_id).await?;
    stop_view(flink, storage, attempt, job, operation).await
}

/// Completes the view of a stop with what an ended job has left behind.
pub async fn stop_view(
    flink: &Flink,
    storage: &Storage,
    attempt: &Attempt,
    job: JobState,
    operation: Operation,
) -> Result<StopView, Fault> {
    let mut view = StopView {
        job,
        operation,
        written: None,
        last_checkpoint: Ok(None),
        revivable: false,
        revival: Revival::No,
    };
    if job.is_active() {
        return Ok(view);
    }
    view.last_checkpoint = match job {
        JobState::Missing => checkpoint_left_behind(storage, attempt).await,
        _ => Ok(flink.last_checkpoint(attempt.subject_job_id()).await?),
    };
    if !matches!((job, &view.operation), (JobState::Finished, Operation::Completed(_))) {
        view.written = written_savepoint(storage, attempt).await?;
    }
    Ok(view)
}

/// What a job that Flink has forgotten left in the store. It shows whether the job ran on after a
/// stop that failed. An earlier run under the same job ID may have left higher numbers there.
pub async fn checkpoint_left_behind(
    storage: &Storage,
    attempt: &Attempt,
) -> Result<Option<SnapshotRef>, Fault> {
    let directory = attempt.cluster.checkpoint_directory.as_ref().ok_or_else(|| {
        Fault::permanent(Code::HistoryLost, "Their directory is not known.", "Check the output.")
    })?;
    let found = snapshots_in(storage, directory).await?;
    Ok(newest_since(found, attempt.started_at.0 - CLOCK_SKEW))
}

/// The newest savepoint in the stop's directory, which no other stop writes to.
pub async fn written_savepoint(
    storage: &Storage,
    attempt: &Attempt,
) -> Result<Option<SnapshotRef>, Fault> {
    Ok(newest_since(snapshots_in(storage, &attempt.stop_directory()).await?, Timestamp::MIN))
}

fn newest_since(snapshots: Vec<SnapshotRef>, earliest: Timestamp) -> Option<SnapshotRef> {
    let is_recent = |it: &SnapshotRef| it.taken_at.as_ref().is_none_or(|at| at.0 >= earliest);
    snapshots.into_iter().filter(is_recent).max_by_key(|it| it.checkpoint_id)
}

async fn snapshots_in(storage: &Storage, directory: &str) -> Result<Vec<SnapshotRef>, Fault> {
    let fault = |error| Fault::of_storage(&error, Code::SavepointUnsound);
    let directory = Location::parse(directory).map_err(fault)?;
    let mut found = Vec::new();
    for location in storage.find_snapshots(&directory).await.map_err(fault)? {
        match storage.read_snapshot(&location, Depth::Metadata).await {
            Ok(loaded) => {
                let written = loaded.written.and_then(|time| Timestamp::try_from(time).ok());
                let snapshot = SnapshotRef::at(location.to_string(), written.map(MicroTime));
                found.push(SnapshotRef {
                    checkpoint_id: Some(loaded.snapshot.checkpoint_id),
                    ..snapshot
                });
            }
            Err(error) if matches!(error.kind(), ErrorKind::Unsound | ErrorKind::NotFound) => {}
            Err(error) => return Err(fault(error)),
        }
    }
    Ok(found)
}

/// What to ask the probe about a version, short of where its jar is.
pub fn probe_request(attempt: &Attempt, version: &Version, saved: &SavedHeaders) -> Request {
    Request {
        jar: None,
        entry_class: version.entry_class.clone(),
        args: version.arguments().to_vec(),
        parallelism: version.parallelism,
        configuration: version.configuration(),
        rehearse: attempt.inputs.rehearsal == Rehearsal::Enabled,
        timeout: attempt
            .inputs
            .savepoint
            .timeout
            .0
            .unsigned_abs()
            .clamp(LEAST_PROBE_TIME, MOST_PROBE_TIME),
        saved: saved.clone(),
    }
}

const LEAST_PROBE_TIME: std::time::Duration = std::time::Duration::from_secs(30);
/// Below the deadline of a submission, so that a `main()` too slow for that is refused first.
const MOST_PROBE_TIME: std::time::Duration = std::time::Duration::from_secs(150);

#[test]
fn a_checkpoint_of_an_earlier_run_is_passed_over_whatever_its_number() {
    let time = |second| Timestamp::constant(second, 0);
    let checkpoint = |id, second| SnapshotRef {
        checkpoint_id: Some(id),
        ..SnapshotRef::at(format!("s3://state/job/chk-{id}"), Some(MicroTime(time(second))))
    };
    let found = vec![checkpoint(500, 10), checkpoint(42, 30), checkpoint(41, 20)];
    assert_eq!(newest_since(found.clone(), time(20)), Some(checkpoint(42, 30)));
    assert_eq!(newest_since(found, time(31)), None);
}
