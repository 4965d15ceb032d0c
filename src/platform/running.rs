//! What every target learns about a running job from Flink and the store.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::api::{Attempt, Cluster, Purpose, Rehearsal, SnapshotRef, Version};
use crate::flink::{Flink, JobSummary};
use crate::platform::ProbeOrder;
use crate::probe::Request;
use crate::storage::{Depth, ErrorKind, Location, Storage};
use crate::upgrade::{
    self, Checkpoints, Code, Fault, JobState, JobView, Newcomer, Operation, Past, Search, Sighting,
    StopView, Survey,
};

/// Between the store and the controller.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);
/// Each takes a request while the job is down.
const MOST_NEWCOMERS: usize = 32;
pub const HASTY_DEADLINE: Duration = Duration::from_secs(3);

pub async fn survey(flink: &Flink, search: &Search) -> Result<Survey, Fault> {
    let (settings, jobs) = tokio::try_join!(flink.settings(), flink.jobs())?;
    let sighting = sight_among(flink, &jobs, search).await?;
    let (job, mut state_backend) = (sighting.job.as_ref().ok(), settings.state_backend);
    if let Some(job) = job {
        state_backend = flink.state_backend(&job.job_id).await?.or(state_backend);
        flink.refresh_metrics(&job.job_id).await;
    }
    let name = job.map(|job| &job.name).or(search.names.first()).or(search.ids.first());
    let claim = format!("{} {}", flink.address(), name.map_or("", String::as_str));
    let cluster = Cluster {
        flink_version: settings.flink_version,
        state_backend: state_backend.unwrap_or_default(),
        checkpoint_directory: job.and_then(|job| job.checkpoint_directory.clone()),
        jobmanager_instance: settings.jobmanager_instance,
        cache_time: settings.cache_time,
        newcomers_after: jobs.iter().map(|job| job.listed().started_at).max().map(MicroTime),
        workloads: None,
        images: Default::default(),
    };
    let ended = jobs.iter().find(|job| search.names.contains(&job.name));
    Ok(Survey {
        claim,
        past: ended.map_or(Past::Unseen, |it| Past::HasRun(format!("job {} had that name", it.id))),
        savepoint_directory: settings.savepoint_directory,
        high_availability: settings.high_availability,
        ..Survey::new(cluster, sighting)
    })
}

pub async fn sight(flink: &Flink, search: &Search) -> Result<Sighting, Fault> {
    sight_among(flink, &flink.jobs().await?, search).await
}

async fn sight_among(
    flink: &Flink,
    jobs: &[JobSummary],
    search: &Search,
) -> Result<Sighting, Fault> {
    let listed: Vec<_> = jobs.iter().map(JobSummary::listed).collect();
    let picked = search.pick(&listed)?.map(|index| &jobs[index]);
    let is_found = picked.as_ref().is_ok_and(|job| search.ids.contains(&job.id));
    // The overview leaves out a job whose JobMaster is slow to answer.
    for id in search.ids.iter().filter(|id| !is_found && jobs.iter().all(|job| job.id != **id)) {
        if flink.job_state(id).await?.is_active() {
            let message = format!("Job {id} is there, and its JobMaster does not answer.");
            return Err(Fault::transient(Code::FlinkUnreachable, message));
        }
    }
    let is_other = |job: &&JobSummary| !picked.as_ref().is_ok_and(|it| it.id == job.id);
    let namesakes = search.beside(&listed, picked.as_ref().ok().map(|job| job.id.as_str()));
    let last_run =
        match jobs.iter().filter(is_other).find(|it| Some(&it.id) == search.last_run.as_ref()) {
            Some(job) => Some(flink.health(job).await?),
            None => None,
        };
    let job = match picked {
        Ok(job) => Ok(flink.health(job).await?),
        Err(why) => Err(why),
    };
    Ok(Sighting { job, last_run, namesakes })
}

pub async fn newcomers(
    flink: &Flink,
    attempt: &Attempt,
    name: &str,
) -> Result<Vec<Newcomer>, Fault> {
    let mut jobs = flink.jobs().await?;
    jobs.retain(|job| upgrade::may_be_a_copy(attempt, &job.listed()));
    jobs.sort_by_key(|job| std::cmp::Reverse((job.name == name, job.listed().started_at)));
    jobs.truncate(MOST_NEWCOMERS);
    let ask = async |job: JobSummary| {
        let seen = flink.progress(&job).await?;
        Ok::<_, Fault>(Newcomer {
            id: job.id,
            name: job.name,
            is_active: seen.state.is_active(),
            has_checkpointed: !seen.completed.is_empty() || seen.savepoint.is_some(),
            restored: seen.restore.map(|it| it.snapshot),
        })
    };
    futures::future::try_join_all(jobs.into_iter().map(ask)).await
}

/// On a session cluster: the slots that are free, and those that the found job gives up.
pub async fn shared_slots(flink: &Flink, attempt: &Attempt) -> Result<Option<u32>, Fault> {
    let (settings, (free, all)) = tokio::try_join!(flink.settings(), flink.slots())?;
    let mut groups = BTreeMap::new();
    if let Some(job_id) = &attempt.old_job_id {
        for vertex in flink.vertices(job_id).await? {
            let slots: &mut u32 =
                groups.entry(vertex.slot_sharing_group_id.unwrap_or(vertex.id)).or_default();
            *slots = vertex.parallelism.max(*slots);
        }
    }
    // The adaptive scheduler makes do with what there is.
    let slots = groups.into_values().fold(free, u32::saturating_add).min(all);
    Ok((!settings.grows && !settings.adaptive).then_some(slots))
}

/// A job that is cancelled while a new leader recovers it, or while the adaptive scheduler waits
/// for slots, shows no history, whatever it did.
pub async fn job(flink: &Flink, id: &str) -> Result<JobView, Fault> {
    let mut view = flink.job(id).await?;
    if view.state == JobState::Cancelled && view.checkpoints.iter().any(Checkpoints::is_blank) {
        let settings = flink.settings().await?;
        view.checkpoints.take_if(|_| settings.high_availability || settings.adaptive);
    }
    Ok(view)
}

/// For a job that is going to end anyway, so that no answer matters.
pub async fn hasten_cancel(flink: &Flink, job_id: &str) {
    let _ = tokio::time::timeout(HASTY_DEADLINE, flink.cancel(job_id)).await;
}

pub async fn observe_stop(
    flink: &Flink,
    storage: &Storage,
    attempt: &Attempt,
) -> Result<StopView, Fault> {
    let job_id = attempt.found_job_id();
    // In this order, a job that is running after a failed stop really has run on.
    let operation = flink.operation(job_id, &attempt.stop_trigger_id).await?;
    let job = flink.job_state(job_id).await?;
    stop_view(flink, storage, attempt, job, operation).await
}

/// Completes the view of a stop with how the job is, or with what it has left behind.
pub async fn stop_view(
    flink: &Flink,
    storage: &Storage,
    attempt: &Attempt,
    job: JobState,
    operation: Operation,
) -> Result<StopView, Fault> {
    let (mut view, job_id) = (StopView::new(job, operation), attempt.found_job_id());
    if job.is_active() {
        if matches!(view.operation, Operation::Unknown | Operation::Failed(_))
            && let Some(job) = flink.jobs().await?.iter().find(|job| job.id == job_id)
        {
            view.health = Some(flink.health(job).await?);
        }
        return Ok(view);
    }
    view.last_checkpoint = match job {
        JobState::Missing => checkpoint_left_behind(storage, attempt).await,
        _ => Ok(flink.last_checkpoint(job_id).await?),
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
pub fn probe_request(attempt: &Attempt, version: &Version, order: &ProbeOrder) -> Request {
    Request {
        jar: None,
        entry_class: version.entry_class.clone(),
        args: version.arguments().to_vec(),
        parallelism: version.parallelism,
        configuration: version.configuration(),
        rehearse: attempt.inputs.rehearsal == Rehearsal::Enabled
            && attempt.purpose != Purpose::Adopt,
        timeout: Request::time_limit(attempt.inputs.savepoint.timeout),
        saved: order.saved.clone(),
        sample: order.sample.clone(),
        moves: order.moves.clone(),
        rewrite: order.rewrite.clone(),
    }
}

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
