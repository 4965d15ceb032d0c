//! Confirming a started version: it restored our savepoint, it runs, and it checkpoints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::ids::derive_id;
use super::{Checkpoints, Code, Decision, Effect, JobState, JobView, Observation, Run, rollback};
use crate::api::{Finding, Phase, Purpose, Role, SnapshotRef, Step};

pub fn decide(run: Run, observation: Observation) -> Decision {
    match observation {
        Observation::Job(view) => observed(run, view),
        Observation::Fault(fault) if fault.is_permanent() || run.is_overdue() => {
            let finding = match fault.is_permanent() {
                true => *fault.finding,
                false => run.timed_out(Some(&fault.finding.message)),
            };
            rollback::give_up(run.with(finding), None)
        }
        // The job's own state tells more than a snapshot request that it turned down.
        Observation::EffectFailed(_) => run.wait(),
        other => run.held_up(&other.into_trouble()),
    }
}

fn observed(mut run: Run, view: JobView) -> Decision {
    if let (Some(job), Some(name)) = (&mut run.status.job, &view.name) {
        job.name.clone_from(name);
    }
    let checkpoints = view.checkpoints.clone().unwrap_or_default();
    match origin(&run, &checkpoints) {
        Origin::Savepoint => run.attempt.progress.restored = true,
        Origin::Elsewhere(place) if !run.attempt.progress.restored => {
            let message = format!(
                "{} started from {place}, not from {}.",
                run.subject(),
                run.savepoint_path()
            );
            // Whatever onFailure says: a job without its state does harm while it runs.
            return run.with(Finding::error(Code::NotRestored, message)).enter(Step::Cancel);
        }
        Origin::Elsewhere(_) | Origin::NotYetKnown => {}
    }
    let progress = &mut run.attempt.progress;
    let running = view.state == JobState::Running && view.all_tasks_running;
    if view.restarts > progress.restarts || !running {
        progress.steady_since = None;
    }
    progress.restarts = progress.restarts.max(view.restarts);

    let restored = progress.restored;
    // Before any verdict, so that none leaves the job in pods that nothing would replace.
    if view.needs_workers && run.attempt.uses_standby() && !run.is_overdue() {
        if running {
            run.attempt.progress.steady_since.get_or_insert(MicroTime(run.now));
        }
        return run.perform(Effect::Start);
    }
    if restored && view.state == JobState::Finished {
        return confirmed(run);
    }
    if let Some(finding) = failure(&run, &view) {
        return rollback::give_up(run.with(finding), Some(&view));
    }
    let stable = running && run.is_steady_for(run.attempt.inputs.confirm.stable_for);
    if restored && stable && checkpoints.completed.is_some() && !view.needs_workers {
        confirmed(run)
    } else if run.is_overdue() {
        let finding = run.timed_out(Some(view.trouble.as_deref().unwrap_or(match () {
            () if !running => "Not all of its tasks run; the cluster may lack slots",
            () if view.needs_workers => "Its Deployments have not taken its pods over",
            () if !restored => "Flink does not report the savepoint as restored",
            () if !stable => "It has not run for confirm.stableFor",
            () => "No checkpoint has completed",
        })));
        rollback::give_up(run.with(finding), Some(&view))
    } else if view.needs_workers {
        run.perform(Effect::Start)
    } else if restored && stable {
        // Asked for only now, because the first checkpoint closes the way back.
        let since = run.attempt.progress.steady_since.as_ref().map_or(0, |t| t.0.as_millisecond());
        let trigger_id = derive_id(&[run.attempt.job_id(), &since.to_string()]);
        run.perform(Effect::Snapshot { trigger_id, checkpoint: checkpoints.periodic })
    } else {
        run.wait()
    }
}

enum Origin {
    Savepoint,
    Elsewhere(String),
    NotYetKnown,
}

fn origin(run: &Run, checkpoints: &Checkpoints) -> Origin {
    let Some(savepoint) = &run.status.savepoint else { return Origin::NotYetKnown };
    match (&checkpoints.restored, &checkpoints.completed) {
        (Some(restored), _) if descends(restored, savepoint, run.attempt.job_id()) => {
            Origin::Savepoint
        }
        (Some(restored), _) => Origin::Elsewhere(restored.path.clone()),
        (None, Some(_)) => Origin::Elsewhere("no state at all".to_owned()),
        (None, None) => Origin::NotYetKnown,
    }
}

/// After a restart Flink reports the job's own checkpoint, whose ID carries on from the savepoint.
fn descends(restored: &SnapshotRef, savepoint: &SnapshotRef, job_id: &str) -> bool {
    let later = restored.checkpoint_id > savepoint.checkpoint_id;
    place(&restored.path) == place(&savepoint.path) || (later && is_written_by(restored, job_id))
}

/// A job's checkpoints lie below its ID, unless they were kept in memory and have no path.
pub fn is_written_by(checkpoint: &SnapshotRef, job_id: &str) -> bool {
    checkpoint.path.contains(job_id) || checkpoint.path.starts_with('<')
}

/// A path without the parts that Flink spells in several ways.
fn place(path: &str) -> &str {
    let path = path.split_once(':').map_or(path, |(_, rest)| rest);
    path.trim_matches('/').trim_end_matches("/_metadata")
}

fn failure(run: &Run, view: &JobView) -> Option<Finding> {
    let subject = run.subject();
    let cause = view.trouble.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    let restarts = run.attempt.progress.restarts;
    let allowed = run.attempt.inputs.confirm.max_restarts;
    let (code, message) = match view.state {
        _ if run.is_aborted() => (Code::Aborted, "A person aborted the attempt.".to_owned()),
        JobState::Failed => (Code::JobFailed, format!("{subject} failed{cause}")),
        JobState::Cancelled => {
            (Code::JobFailed, format!("{subject} was cancelled by someone else."))
        }
        JobState::Missing if run.is_overdue() || view.checkpoints.is_none() => {
            (Code::JobFailed, format!("{subject} is gone from the cluster{cause}"))
        }
        _ if restarts > allowed => (
            Code::TooManyRestarts,
            format!("{subject} restarted {restarts} times, and {allowed} are allowed{cause}"),
        ),
        _ => return None,
    };
    Some(Finding::error(code, message))
}

fn confirmed(mut run: Run) -> Decision {
    if let Some(job) = &mut run.status.job {
        job.unconfirmed = false;
    }
    let (job, path) = (run.attempt.job_id(), run.savepoint_path());
    match (run.attempt.role, run.attempt.purpose) {
        (Role::Old, Purpose::Revert) => {
            let summary =
                format!("The rollback failed. The later version runs again as job {job}.");
            return run.end(Phase::Failed, summary);
        }
        (Role::Old, _) | (_, Purpose::Revert) => {
            let summary = format!("Rolled back: the old version runs as job {job}, from {path}.");
            return run.end(Phase::RolledBack, summary);
        }
        (Role::New, _) => {}
    }
    let summary = format!("The new version runs as job {job}, restored from {path}.");
    run.use_up_consents();
    run.end(Phase::Succeeded, summary)
}
