//! Confirming a started version: it restored our savepoint, it runs, and it checkpoints.

use k8s_openapi::jiff::SignedDuration;

use super::ids::derive_id;
use super::line::is_same_place;
use super::{
    Checkpoints, Code, Decision, Effect, JobState, JobView, Observation, Pods, Transition,
    rollback, take_back,
};
use crate::api::{
    Confirming, Finding, Origin, Phase, Purpose, RecoveryKind, Role, SnapshotRef, Stage, Step,
};

/// For how long a job that starts in a standby is spared the load of the hand-over's spare pods.
const HEAD_START: SignedDuration = SignedDuration::from_secs(30);

pub fn decide(t: Transition, progress: Confirming, observation: Observation) -> Decision {
    match observation {
        Observation::Job(view) => observed(t, progress, *view),
        Observation::Fault(fault) if fault.is_permanent() => {
            rollback::give_up(t.with(*fault.finding), &progress, None)
        }
        // The job's own state tells more than a request that it turned down.
        Observation::Failed(..) => t.poll(),
        other => t.keep_trying(&other.into_trouble()),
    }
}

fn observed(mut t: Transition, mut progress: Confirming, view: JobView) -> Decision {
    let checkpoints = view.checkpoints.clone().unwrap_or_default();
    match source(&t, &view, &checkpoints) {
        Source::Savepoint if !progress.restored => {
            progress.restored = true;
            t.judge_started_run();
        }
        Source::Other(origin) if !progress.restored || origin == Origin::Empty => {
            if origin == Origin::Empty {
                rollback::note_checkpoint(&mut t, &view);
            }
            return not_restored(t, origin, progress.restored);
        }
        Source::Savepoint | Source::Other(_) | Source::NotYetKnown => {}
    }
    let running = view.state == JobState::Running && view.all_tasks_running;
    if view.restarts > progress.restarts || !(running || view.silent) {
        progress.steady_since = None;
    }
    progress.restarts = progress.restarts.max(view.restarts);
    let stable =
        running && t.has_held(&mut progress.steady_since, t.attempt.inputs.confirm.stable_for);
    if progress.checkpoint.is_none() {
        progress.checkpoint = rollback::note_checkpoint(&mut t, &view);
    }
    t.edit_started_run(|run| run.name = view.name.clone().unwrap_or(run.name.clone()));
    // Flink answers from a cache, which may not have the checkpoint that completed last.
    let awaits_history = is_left_to_a_person(&t, &progress, &view)
        && !t.has_held(&mut progress.ended_since, t.attempt.cluster.cache_time);
    t.attempt.step = Step::Confirm(progress.clone());

    // Before any verdict, so that none leaves the job in pods that nothing would replace.
    if wants_hand_over(&t, &view) && !t.is_overdue() {
        return t.perform(Effect::HandOver);
    }
    if awaits_history {
        return t.wait();
    }
    if let Some(finding) = failure(&t, &progress, &view) {
        return rollback::give_up(t.with(finding), &progress, Some(&view));
    }
    // One that has never answered, and is known to have no checkpoint, gets no more time than any start.
    if view.silent && (progress.restored || view.checkpoints.is_none()) {
        return t.keep_trying(&Finding::error(
            Code::FlinkUnreachable,
            view.trouble.unwrap_or_default(),
        ));
    }
    let (restored, in_place) = (progress.restored, view.pods == Pods::InPlace);
    if restored && stable && checkpoints.completed.is_some() && in_place {
        rollback::note_checkpoint(&mut t, &view);
        confirmed(t)
    } else if t.is_overdue() && running && runs_empty(&t, &checkpoints) {
        not_restored(t, Origin::Empty, restored)
    } else if t.is_overdue() {
        let cause = view.trouble.as_deref().unwrap_or(match () {
            () if !running => "Not all of its tasks run; the cluster may lack slots",
            () if !in_place => "Its Deployments have not taken its pods over",
            () if !restored => "Flink does not report the savepoint as restored",
            () if !stable => "It has not run for confirm.stableFor",
            () => "No checkpoint has completed",
        });
        rollback::give_up(t.with_timeout(Some(cause), None), &progress, Some(&view))
    } else if view.pods == Pods::NeedTaskManagers {
        t.perform(Effect::StartTaskManagers)
    } else if restored && stable {
        // Asked for only now, because the first checkpoint closes the way back to the savepoint.
        let since = progress.steady_since.map_or(0, |time| time.0.as_millisecond());
        let trigger_id = derive_id(&[t.attempt.job_id(), &since.to_string()]);
        t.perform(match checkpoints.periodic {
            true => Effect::Checkpoint { trigger_id },
            false => Effect::Savepoint { trigger_id },
        })
    } else {
        t.wait()
    }
}

/// With checkpoints on, an earlier life under the same job ID may have committed what a rollback
/// would repeat.
fn runs_empty(t: &Transition, checkpoints: &Checkpoints) -> bool {
    checkpoints.periodic
        && checkpoints.restored.is_none()
        && t.attempt.may_roll_back()
        && t.attempt.purpose != Purpose::FirstStart
}

/// Whether the job has ended, and no rollback follows that would look for its last checkpoint.
fn is_left_to_a_person(t: &Transition, progress: &Confirming, view: &JobView) -> bool {
    let goes_back = view.state == JobState::Failed
        && t.attempt.may_roll_back()
        && (progress.checkpoint.is_none() || take_back::is_possible(t));
    view.state.has_ended() && !goes_back
}

fn wants_hand_over(t: &Transition, view: &JobView) -> bool {
    let Pods::NeedOwners { contested } = view.pods else { return false };
    let is_starting =
        view.state.is_active() && !view.all_tasks_running && view.restarts == 0 && !view.dead_end;
    contested || !is_starting || t.attempt.aborted || t.age() >= HEAD_START.min(t.limit().0 / 2)
}

enum Source {
    Savepoint,
    Other(Origin),
    NotYetKnown,
}

fn source(t: &Transition, view: &JobView, checkpoints: &Checkpoints) -> Source {
    if t.attempt.purpose == Purpose::FirstStart {
        return match &checkpoints.restored {
            Some(other) if !is_own(t, other) => Source::Other(Origin::Snapshot(other.clone())),
            _ if view.name.is_some() => Source::Savepoint,
            _ => Source::NotYetKnown,
        };
    }
    let Some(savepoint) = t.status.start_point(t.attempt.role) else { return Source::NotYetKnown };
    match (&checkpoints.restored, &checkpoints.completed) {
        (Some(restored), _) if is_same_place(&restored.path, &savepoint.path) => Source::Savepoint,
        (Some(restored), _) if is_own(t, restored) => Source::Savepoint,
        (Some(restored), _) => Source::Other(Origin::Snapshot(restored.clone())),
        (None, Some(_)) => Source::Other(Origin::Empty),
        (None, None) => Source::NotYetKnown,
    }
}

/// After a restart Flink reports the job's own checkpoint, whose ID carries on from the savepoint.
fn is_own(t: &Transition, restored: &SnapshotRef) -> bool {
    let savepoint_id = t.status.savepoint.as_ref().and_then(|it| it.checkpoint_id);
    let runs = t.status.line.as_ref().map_or(&[][..], |line| &line.runs);
    let directory = runs.last().and_then(|run| run.checkpoint_directory.as_ref());
    // Without a directory of its own, a job's checkpoints lie directly in the root.
    let directories = directory.into_iter().chain(&t.attempt.checkpoint_root);
    let is_there =
        |directory: &String| is_same_place(super::line::parent(&restored.path), directory);
    restored.checkpoint_id > savepoint_id
        && (!restored.is_stored()
            || restored.path.contains(t.attempt.job_id())
            || directories.into_iter().any(is_there))
}

/// Whatever `onFailure` says: a job without its state does harm while it runs.
fn not_restored(mut t: Transition, origin: Origin, was_restored: bool) -> Decision {
    let place = if let Origin::Snapshot(it) = &origin { &it.path } else { "no state at all" };
    let message = format!("{} started from {place}, not from {}.", t.subject(), t.start_path());
    t.edit_started_run(|run| {
        run.loss = Some(RecoveryKind::CameBackEmpty);
        // One that had the savepoint at first may have committed since.
        if !was_restored {
            run.origin = origin;
        }
    });
    t.with(Finding::error(Code::NotRestored, message))
        .follow(vec![Step::Cancel(Default::default())])
}

fn failure(t: &Transition, progress: &Confirming, view: &JobView) -> Option<Finding> {
    let subject = t.subject();
    let cause = view.trouble.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    let (restarts, allowed) = (progress.restarts, t.attempt.inputs.confirm.max_restarts);
    let (code, message) = match view.state {
        _ if t.is_aborted() => return Some(super::transition::aborted()),
        // The old version has nothing to fall back on, so it is given all its time.
        _ if view.dead_end && t.attempt.role == Role::New => {
            (Code::JobFailed, format!("{subject} failed{cause}"))
        }
        JobState::Failed => (Code::JobFailed, format!("{subject} failed{cause}")),
        JobState::Cancelled => {
            (Code::JobFailed, format!("{subject} was cancelled by someone else."))
        }
        JobState::Finished => {
            (Code::JobFailed, format!("{subject} was stopped by someone else, or has finished."))
        }
        JobState::Missing if t.is_overdue() || view.checkpoints.is_none() => {
            (Code::JobFailed, format!("{subject} is gone from the cluster{cause}"))
        }
        _ if restarts > allowed => (
            Code::TooManyRestarts,
            format!("{subject} restarted {restarts} times, and the limit is {allowed}{cause}"),
        ),
        _ => return None,
    };
    Some(Finding::error(code, message))
}

fn confirmed(mut t: Transition) -> Decision {
    t.edit_started_run(|run| run.stage = Stage::Confirmed);
    t.judge_started_run();
    let (job, path) = (t.attempt.job_id(), t.start_path());
    let (phase, summary) = match (t.attempt.role, t.attempt.purpose) {
        (Role::Old, Purpose::Revert) => (
            Phase::Failed,
            format!("The rollback failed. The later version runs again as job {job}."),
        ),
        (Role::Old, _) | (_, Purpose::Revert) => {
            let name = t.status.versions.running.clone().filter(|_| t.attempt.role == Role::Old);
            let name = name.unwrap_or(t.subject().to_lowercase());
            (Phase::RolledBack, format!("Rolled back: {name} runs as job {job}, from {path}."))
        }
        (Role::New, _) if t.attempt.stays_rolled_back => (
            Phase::Succeeded,
            format!("The version from before runs as job {job}, restored from {path}."),
        ),
        (Role::New, Purpose::FirstStart) => {
            (Phase::Succeeded, format!("The job has started for the first time, as job {job}."))
        }
        (Role::New, _) => {
            (Phase::Succeeded, format!("The new version runs as job {job}, restored from {path}."))
        }
    };
    if t.attempt.role == Role::New {
        t.use_up_consents();
    }
    take_back::watch(&mut t);
    t.end(phase, summary)
}
