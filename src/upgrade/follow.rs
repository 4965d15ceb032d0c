//! Brings the line up to date with what a cluster shows.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::health::{Continuity, continuity};
use super::{JobHealth, Resource, Sighting};
use crate::api::{
    Line, Origin, Recovery, RecoveryKind, Run, SnapshotRole, Spec, Stage, Status, TargetSpec,
    Version,
};

/// More than share a name anywhere, and still small in a status.
const MOST_NAMESAKES: usize = 32;

/// Where a run is seen from. A job that is missing from the same site is gone.
pub fn site(resource_uid: &str, target: &TargetSpec) -> String {
    format!(
        "{} {:.8}",
        resource_uid,
        super::derive_id(&[target.address().unwrap_or_default(), &target.selector()])
    )
}

/// Notes all that needs no verdict, and tells how the job that runs relates to the line.
pub fn follow(
    line: &mut Line,
    target: &TargetSpec,
    site: &str,
    sighting: &Sighting,
    now: Timestamp,
) -> Option<Continuity> {
    if let Some(last) = &sighting.last_run {
        line.edit(&last.job_id, |run| {
            note_settings(run, last);
            note_snapshots(run, last);
            run.ended = !last.state.is_active();
            if sighting.job.is_err() {
                note_namesakes(run, sighting);
            }
        });
    }
    let job = sighting.job.as_ref().ok()?;
    if line.runs.is_empty() {
        line.push(found(job, Origin::Unknown));
    }
    if line.runs.last().is_some_and(|run| run.job_id == job.job_id && run.stage == Stage::Planned) {
        line.edit(&job.job_id, |run| run.stage = Stage::Started);
    }
    let continuity = continuity(line, target, job, now);
    if line.current().is_some_and(|run| run.job_id == job.job_id) {
        line.edit(&job.job_id, |run| {
            note_settings(run, job);
            (run.ended, run.site) = (false, site.to_owned());
            note_namesakes(run, sighting);
        });
    }
    Some(continuity)
}

/// Only for a job whose restarts are accounted for, or its restore would look stale.
pub fn note_snapshots(run: &mut Run, job: &JobHealth) {
    run.checkpoint_id = run.checkpoint_id.max(job.newest_checkpoint());
    let is_ours = |path: &str| run.directories.iter().any(|it| super::line::is_below(path, it));
    if let Some(savepoint) =
        job.savepoint.as_ref().filter(|it| it.is_stored() && !is_ours(&it.path))
    {
        run.add_snapshot(savepoint, SnapshotRole::Requested, false);
    }
}

fn note_namesakes(run: &mut Run, sighting: &Sighting) {
    run.namesakes = sighting.namesakes.iter().take(MOST_NAMESAKES).cloned().collect();
}

fn note_settings(run: &mut Run, job: &JobHealth) {
    run.name.clone_from(&job.name);
    let restore = job.restore.as_ref().filter(|it| it.at <= run.judged_at.0);
    if let (Origin::Unknown, Some(restore)) = (&run.origin, restore) {
        run.origin = Origin::Snapshot(restore.snapshot.clone());
    }
    run.checkpoint_interval = job.checkpoint_interval.or(run.checkpoint_interval);
    // Until a checkpoint shows the directory, it is only the cluster's default.
    if !job.completed.is_empty() || run.checkpoint_directory.is_none() {
        run.checkpoint_directory.clone_from(&job.checkpoint_directory);
    }
}

/// The run of a job that Savegate did not start.
pub fn found(job: &JobHealth, unrestored: Origin) -> Run {
    let restored = job.restore.as_ref().map(|it| Origin::Snapshot(it.snapshot.clone()));
    let mut run =
        Run::new(&job.job_id, Stage::Found, restored.unwrap_or(unrestored), job.started_at);
    run.judged_at = MicroTime(job.last_event());
    note_settings(&mut run, job);
    run.checkpoint_id = job.newest_checkpoint();
    run
}

/// Notes that the job has come back. A loss, or another job ID, begins a new run.
pub fn came_back(
    status: &mut Status,
    site: &str,
    job: &JobHealth,
    kind: RecoveryKind,
) -> Option<Recovery> {
    let line = status.line.as_mut()?;
    let last = line.current()?.clone();
    let recovery = job.recovery(kind, last.judged_at.0);
    let is_same_job = last.job_id == job.job_id;
    let loss = match (kind, &recovery.restored) {
        (RecoveryKind::CameBackEmpty, _) => Some(kind),
        (_, Some(restored)) if line.is_of_an_emptied_run(restored) => {
            Some(RecoveryKind::CameBackEmpty)
        }
        // A person has brought the state back.
        (_, Some(restored)) if last.is_emptied() && line.writer_of(restored).is_some() => None,
        (RecoveryKind::CameBackStale, _) if !last.is_emptied() => Some(kind),
        _ => last.loss,
    };
    if is_same_job && loss == last.loss {
        line.edit(&job.job_id, |run| {
            run.judged_at = MicroTime(job.last_event().max(run.judged_at.0));
            let restored = recovery.restored.as_ref().and_then(|it| it.checkpoint_id);
            run.checkpoint_id = job.newest_checkpoint().max(restored);
        });
    } else {
        let failed_at = recovery.failed_at.as_ref().map(|at| at.0).filter(|_| is_same_job);
        line.push(Run {
            loss,
            site: site.to_owned(),
            started_at: MicroTime(failed_at.unwrap_or_default().max(job.started_at)),
            version: last.version.filter(|_| is_same_job),
            reverted: last.reverted && is_same_job,
            stage: if is_same_job { last.stage } else { Stage::Found },
            namesakes: last.namesakes,
            undo: last.undo,
            directories: if is_same_job { last.directories } else { Vec::new() },
            ..found(job, Origin::Empty)
        });
    }
    status.recoveries = status.recoveries.saturating_add(1);
    status.last_recovery = Some(recovery.clone());
    Some(recovery)
}

/// The version that the job is taken to run, for a platform that does not tell.
pub fn running_version(resource: &Resource, line: &Line, spec: &Spec) -> Option<Version> {
    let known = line.current().and_then(|run| run.version.clone());
    // `from` is often left behind in Git. A resource that has yet to start the job means it.
    let is_ours = |run: &&Run| spec.from.is_none() || run.site.starts_with(&resource.uid);
    let last = known.or_else(|| line.last_known().filter(is_ours)?.version.clone());
    match (last, &spec.from) {
        // `from` may say where the very same bytes are now.
        (Some(last), Some(from)) if from.sha256.is_some() && from.sha256 == last.sha256 => {
            Some(Version { jar: from.jar.clone(), ..last })
        }
        (last, from) => last.or_else(|| from.clone()),
    }
}
