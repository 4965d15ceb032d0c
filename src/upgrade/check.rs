//! The steps that run beside the old job. Whatever goes wrong here leaves it untouched.

use std::collections::HashSet;

use super::ids::derive_id;
use super::line::is_below;
use super::transition::RETRY;
use super::{
    Assessment, Code, Decision, Effect, Fetched, JobState, Observation, Operation, Transition,
    Work, approval, claim, interference, moves, report, rewind, secure, standby, steps,
};
use crate::api::{
    Attempt, Finding, Period, Phase, Purpose, SnapshotRef, SnapshotRole, Step, Trial,
};

/// Flink deletes a checkpoint once there is a newer one, so a second is worth a try.
const MOST_UNFIT_CHECKPOINTS: i32 = 2;
const UNWRITTEN: &str = "Check that the JobManager and the TaskManagers can write to \
    savepoint.directory and that the job is healthy, then change retryNonce.";
const EXPIRED: &str = "A savepoint must complete within the running job's \
    execution.checkpointing.timeout, which savepoint.timeout does not raise. Relieve the job's back \
    pressure, or set `savepoint.format: Native`. Or, if its checkpoints are retained, raise that \
    option in `to`, cancel the job, and set `restoreFrom: {latest: true}`.";

pub fn decide(mut t: Transition, observation: Observation) -> Decision {
    if let Some(why) = interruption(&t) {
        return t.with(why).refuse();
    }
    let effect = match t.attempt.step {
        Step::Fetch => Effect::Fetch,
        Step::TrialMove => Effect::Move,
        _ => Effect::Probe,
    };
    match observation {
        _ if t.attempt.step == Step::Standby => standby::decide(t, observation),
        Observation::Checkpoint(checkpoint) => {
            t.status.savepoint = Some(checkpoint);
            t.advance()
        }
        Observation::Damaged { .. } if checks_a_checkpoint(&t) => {
            t.attempt.unfit_checkpoints = t.attempt.unfit_checkpoints.saturating_add(1);
            another_trial(t)
        }
        Observation::Newest(seen) => secure::decide(t, *seen),
        Observation::Damaged { .. } if secure::may_be_replaced(&t) => secure::check_a_copy(t),
        Observation::Assessed(seen) if seen.locked_out && secure::may_be_replaced(&t) => {
            secure::check_a_copy(t)
        }
        Observation::Work(Work::Failed(fault))
            if fault.is_permanent()
                && t.attempt.step == Step::TrialMove
                && secure::may_be_replaced(&t) =>
        {
            secure::check_a_copy(t)
        }
        Observation::Fetched(digests) => fetched(t, *digests),
        Observation::Trial { job, operation } => trial(t, job, operation),
        Observation::Assessed(assessment) if needs_second_trial(&t.attempt, &assessment) => {
            t.attempt.second_trial = true;
            t.attempt.format = assessment.format;
            t.attempt.trial_trigger_id = derive_id(&[&t.attempt.trial_trigger_id, "second"]);
            another_trial(t)
        }
        // Flink may delete a checkpoint at any moment, and a move would refer to its files.
        Observation::Assessed(assessment)
            if moves::needs_rehearsal(&t, &assessment) && !checks_a_checkpoint(&t) =>
        {
            moves::note_plan(&mut t, assessment.moves);
            t.detour(vec![Step::TrialMove, Step::Gate])
        }
        Observation::Moved(moved) => moves::done(t, *moved),
        Observation::Assessed(assessment) => assessed(t, assessment),
        Observation::Damaged { finding, .. } => t.with(*finding).refuse(),
        // The end of the attempt tries again, and the check must not fail for this.
        Observation::Failed(Effect::DismissStandby, _) => t.poll(),
        Observation::Fault(fault)
        | Observation::Failed(_, fault)
        | Observation::Work(Work::Failed(fault))
            if fault.is_permanent() =>
        {
            t.with(*fault.finding).refuse()
        }
        Observation::Work(Work::Running) if t.attempt.step == Step::TrialMove && t.is_overdue() => {
            t.with_timeout(None, Some("Raise savepoint.timeout.")).refuse()
        }
        Observation::Work(work @ (Work::NotStarted | Work::Running)) => t.attend(work, effect),
        other if t.is_overdue() => {
            t.with_timeout(Some(&other.into_trouble().message), Some(RETRY)).refuse()
        }
        // The edit may be the cure, and nothing is lost by starting over.
        _ if t.resource.generation != t.status.observed_generation
            && !t.attempt.reverting.automatic =>
        {
            let message =
                "The spec changed while the check was held up. Savegate checks the new spec next.";
            t.with(Finding::error(Code::CheckInterrupted, message)).refuse()
        }
        Observation::Work(work) => t.attend(work, effect),
        other => t.held_up(&other.into_trouble()),
    }
}

/// Why an attempt that has not touched the job ends now.
pub fn interruption(t: &Transition) -> Option<Finding> {
    if t.resource.deleting && !t.attempt.reverting.automatic {
        return Some(Finding::error(
            Code::CheckInterrupted,
            "The resource was deleted during the check.",
        ));
    }
    t.is_aborted().then(super::transition::aborted)
}

/// Whether to look for a checkpoint before a trial savepoint is asked for. A stop deletes the job's
/// checkpoints, so one that is meant needs the trial to fall back on.
pub fn may_check_a_checkpoint(attempt: &Attempt) -> bool {
    attempt.inputs.savepoint.trial == Trial::Auto
        && attempt.inputs.dry_run
        && attempt.inputs.move_state.is_empty()
        && attempt.purpose != Purpose::Savepoint
        && attempt.unfit_checkpoints < MOST_UNFIT_CHECKPOINTS
        && !attempt.second_trial
}

/// A canonical savepoint is slower, and may hold more timers. The stop must not be the first.
fn needs_second_trial(attempt: &Attempt, assessment: &Assessment) -> bool {
    assessment.needs_canonical
        && !attempt.second_trial
        && !assessment.findings.iter().any(Finding::is_error)
}

fn checks_a_checkpoint(t: &Transition) -> bool {
    may_check_a_checkpoint(&t.attempt)
        && !t.attempt.is_restore()
        && !is_below(t.savepoint_path(), &t.attempt.directory)
}

fn another_trial(mut t: Transition) -> Decision {
    t.status.savepoint = None;
    t.detour(vec![Step::Trial, Step::Gate])
}

/// Pins the digests, so that the bytes that are checked are the bytes that run.
fn fetched(mut t: Transition, Fetched { new, old }: Fetched) -> Decision {
    match new {
        Ok(digest) => t.attempt.inputs.to.sha256 = digest,
        Err(finding) => t.status.findings.push(finding),
    }
    match (old, &mut t.attempt.previous) {
        (Ok(digest), Some(previous)) => previous.sha256 = digest,
        (Ok(_), None) => {}
        (Err(cause), previous) => {
            *previous = None;
            let message = format!("The running version cannot be fetched. {}", cause.message);
            t.status.findings.push(if t.attempt.may_roll_back() {
                Finding::error(Code::PreviousVersionUnavailable, message).with_fix(
                    "Put that jar back, name a copy and its sha256 in `from`, or set \
                     `onFailure: Hold`.",
                )
            } else {
                Finding::warning(Code::PreviousVersionUnavailable, message)
            });
        }
    }
    if t.status.findings.iter().any(Finding::is_error) {
        return t.refuse();
    }
    if let Some(path) = t.attempt.inputs.restore_from.as_ref().and_then(|it| it.path.as_ref()) {
        let path = path.trim_end_matches('/').trim_end_matches("/_metadata").to_owned();
        t.status.savepoint = Some(SnapshotRef::at(path, None));
    }
    t.advance()
}

fn trial(mut t: Transition, job: JobState, operation: Operation) -> Decision {
    match operation {
        _ if interference::may_be_a_rescale(&t, job, &operation) => interference::check_again(
            t,
            Finding::error(Code::TargetRestarted, "The job was stopped or restarted."),
        ),
        _ if !job.is_active() => {
            let finding = Finding::error(Code::CheckInterrupted, "The job ended during the check.");
            t.with(finding.with_fix(RETRY)).refuse()
        }
        Operation::Completed(path) => {
            let savepoint = SnapshotRef::at(path, Some(t.attempt.step_started_at.clone()));
            if t.attempt.rewinds() {
                return rewind::saved(t, savepoint);
            }
            t.status.savepoint = Some(savepoint);
            t.attempt.trial_took = Some(Period::millis(t.age().as_millis() as i64));
            t.advance()
        }
        Operation::Failed(cause) => {
            let directory = t.attempt.trial_directory();
            let message = format!("Flink could not write a savepoint to {directory}: {cause}");
            let fix = if cause.contains("expired before completing") { EXPIRED } else { UNWRITTEN };
            t.with(Finding::error(Code::TrialSavepointFailed, message).with_fix(fix)).refuse()
        }
        _ if t.is_overdue() => {
            let fix = "Raise savepoint.timeout, or relieve the job's back pressure.";
            t.with_timeout(None, Some(fix)).refuse()
        }
        Operation::Unknown if job == JobState::Running => t.perform(Effect::TrialSavepoint),
        _ => t.wait(),
    }
}

fn assessed(mut t: Transition, assessment: Assessment) -> Decision {
    t.status.savepoint = t.status.savepoint.map(|savepoint| assessment.label(savepoint));
    if let Some(savepoint) = t.status.savepoint.clone() {
        if !t.attempt.is_restore() && !checks_a_checkpoint(&t) {
            t.edit_found_run(|run| run.add_snapshot(&savepoint, SnapshotRole::Trial, true));
        }
        t.attempt.fallbacks.push(savepoint);
        t.attempt.fallbacks.dedup();
    }
    // Until a checkpoint shows the job's directory, Flink tells only the cluster's default.
    let has_checkpointed = t.line().current().is_some_and(|run| run.checkpoint_id.is_some());
    if let Some(root) = assessment.old_checkpoint_root.as_ref().filter(|_| !has_checkpointed) {
        let directory = format!("{}/{}", root.trim_end_matches('/'), t.attempt.found_job_id());
        t.edit_found_run(|run| run.checkpoint_directory = Some(directory.clone()));
        t.attempt.cluster.checkpoint_directory = Some(directory);
    }
    moves::note_plan(&mut t, assessment.moves.clone());
    (t.attempt.cancels, t.attempt.cutover) = (assessment.cancels, assessment.cutover);
    t.attempt.expected_downtime = assessment.expected_downtime;
    t.attempt.starts_unheard = assessment.starts_unheard;
    steps::end_by(assessment.cutover, &mut t.attempt.next);
    if t.attempt.purpose != Purpose::Revert {
        t.attempt.undo = *assessment.undo.clone();
    }
    let Assessment { findings, format, checkpoint_root, checkpoint_interval, plan, images, .. } =
        assessment;
    t.attempt.images.extend(images);
    t.attempt.format = format;
    (t.attempt.checkpoint_root, t.attempt.checkpoint_interval) =
        (checkpoint_root, checkpoint_interval);
    let is_revert = t.attempt.purpose == Purpose::Revert;
    t.status.findings.retain(|it| !(is_revert && it.is(Code::KeepsRestarting)));
    // The gate is passed twice around a standby, and a message may have a time in it.
    let told: HashSet<_> = findings.iter().map(Finding::subject).collect();
    let is_repeat = t.attempt.standby_job_id.is_some() || t.attempt.unfit_checkpoints > 0;
    t.status.findings.retain(|it| !(is_repeat && told.contains(&it.subject())));
    if t.is_refused_by(findings) {
        return t.refuse();
    }
    let (plan, clearance) = *plan.unwrap_or_default();
    let inputs = &t.attempt.inputs;
    match (&clearance.obstacles[..], t.attempt.purpose) {
        ([], _) => {}
        // The way back to the version before must be open at any hour.
        (_, Purpose::Revert) if !t.attempt.reverting.needs_clearance => {}
        (obstacles, _) if inputs.dry_run => t.status.findings.extend_from_slice(obstacles),
        // Nothing restarts, so there is nothing to approve.
        (_, Purpose::Adopt) if inputs.accept.is_empty() => {}
        _ => return approval::enter(t, plan, clearance),
    }
    t.status.findings.extend(clearance.notes);
    t.attempt.approvers = clearance.approvers;
    if t.attempt.purpose == Purpose::Adopt {
        return adopted(t);
    }
    if t.attempt.inputs.dry_run {
        return t.end(
            Phase::Checked,
            "The new version passed every check. Nothing was restarted.".into(),
        );
    }
    let is_last_gate = !t.attempt.next.contains(&Step::Gate);
    if t.attempt.is_restore()
        && is_last_gate
        && !matches!(t.attempt.purpose, Purpose::Resume | Purpose::FirstStart)
    {
        // A job that is failing may checkpoint again before it is cancelled.
        let is_open = t.attempt.from_latest && t.attempt.next.contains(&Step::CancelFailing);
        let snapshot = if is_open { "its newest snapshot" } else { t.savepoint_path() };
        let message =
            format!("The job starts from {snapshot}, so all input since then is processed again.");
        t = t.with(Finding::warning(Code::OutputMayRepeat, message));
    }
    t.advance()
}

fn adopted(mut t: Transition) -> Decision {
    claim::take_consents(&mut t);
    let version = t.attempt.inputs.to.clone();
    t.edit_found_run(|run| run.version = Some(version));
    t.status.suspended_at = None;
    // The upgrade that they were for is done.
    t.status.spent_drop_state.extend(t.attempt.inputs.drop_state.iter().cloned());
    t.use_up_moves_and_accepts();
    t.end(Phase::Succeeded, report::ALREADY_RUNS.to_owned())
}
