//! The steps that run beside the old job. Whatever goes wrong here leaves it untouched.

use std::collections::HashSet;

use super::ids::derive_id;
use super::{
    Assessment, Code, Decision, Digest, Effect, Fault, JobState, Observation, Operation, Run,
    Survey, hold, standby,
};
use crate::api::{Attempt, Finding, Phase, Purpose, Severity, SnapshotRef, Step, Trial};

const RETRY: &str = "Change retryNonce to try again.";

/// Flink deletes a checkpoint once there is a newer one, so a second is worth a try.
const MOST_UNFIT_CHECKPOINTS: i32 = 2;

pub fn decide(mut run: Run, observation: Observation) -> Decision {
    if run.resource.deleting {
        return interrupted(run, "The resource was deleted during the check.");
    }
    if run.is_aborted() {
        return run.with_abort().refuse();
    }
    match observation {
        Observation::Standby(_) | Observation::Fault(_) | Observation::EffectFailed(_)
            if run.attempt.step == Step::Standby =>
        {
            standby::decide(run, observation)
        }
        Observation::Checkpoint(checkpoint) => {
            run.status.savepoint = Some(checkpoint);
            run.enter(Step::Gate)
        }
        Observation::Unsound { .. } if checks_a_checkpoint(&run) => {
            run.attempt.unfit_checkpoints = run.attempt.unfit_checkpoints.saturating_add(1);
            run.status.savepoint = None;
            run.enter(Step::Trial)
        }
        Observation::Fetched { new, old } => fetched(run, new, old),
        Observation::Trial { job, operation } => trial(run, job, operation),
        Observation::Assessed(assessment) if needs_second_trial(&run.attempt, &assessment) => {
            run.attempt.second_trial = true;
            run.attempt.format = assessment.format;
            run.attempt.trial_trigger_id = derive_id(&[&run.attempt.trial_trigger_id, "second"]);
            run.status.savepoint = None;
            run.enter(Step::Trial)
        }
        Observation::Assessed(assessment) => assessed(run, assessment),
        Observation::Unsound { finding, .. } => run.with(finding).refuse(),
        Observation::Fault(fault) | Observation::EffectFailed(fault) if fault.is_permanent() => {
            run.with(*fault.finding).refuse()
        }
        other => held_up(run, other.into_trouble()),
    }
}

/// Whether to look for a checkpoint before a trial savepoint is asked for.
pub fn may_check_a_checkpoint(attempt: &Attempt) -> bool {
    attempt.inputs.savepoint.trial == Trial::Auto
        && attempt.purpose != Purpose::Savepoint
        && attempt.unfit_checkpoints < MOST_UNFIT_CHECKPOINTS
        && !attempt.second_trial
}

/// Without it the timers would first be checked while the job is down.
fn needs_second_trial(attempt: &Attempt, assessment: &Assessment) -> bool {
    assessment.lacks_timers
        && !attempt.second_trial
        && !assessment.findings.iter().any(Finding::is_error)
}

fn checks_a_checkpoint(run: &Run) -> bool {
    let job = run.attempt.old_job_id.as_deref().unwrap_or_default();
    !run.attempt.is_restore() && run.status.savepoint.iter().any(|it| it.is_checkpoint_of(job))
}

fn held_up(run: Run, trouble: Finding) -> Decision {
    if run.is_overdue() {
        let finding = run.timed_out(Some(&trouble.message)).with_fix(RETRY);
        run.with(finding).refuse()
    } else if run.resource.generation != run.status.observed_generation {
        // The edit may be the cure, and nothing is lost by starting over.
        interrupted(run, "The spec changed while the check was held up.")
    } else {
        run.held_up(&trouble)
    }
}

fn interrupted(run: Run, message: &str) -> Decision {
    run.with(Finding::error(Code::CheckInterrupted, message)).refuse()
}

/// Pins the digests, so that the bytes that are checked are the bytes that run.
fn fetched(mut run: Run, new: Result<Digest, Finding>, old: Result<Digest, Finding>) -> Decision {
    match new {
        Ok(digest) => run.attempt.inputs.to.sha256 = digest,
        Err(finding) => run.status.findings.push(finding),
    }
    match (old, &mut run.attempt.previous) {
        (Ok(digest), Some(previous)) => previous.sha256 = digest,
        (Ok(_), None) => {}
        (Err(cause), previous) => {
            *previous = None;
            let message = format!("The running version cannot be fetched. {}", cause.message);
            run.status.findings.push(if run.attempt.may_roll_back() {
                Finding::error(Code::PreviousVersionUnavailable, message).with_fix(
                    "Put that jar back, name a copy and its sha256 in `from`, or set \
                     `onFailure: Hold`.",
                )
            } else {
                Finding::warning(Code::PreviousVersionUnavailable, message)
            });
        }
    }
    if run.status.findings.iter().any(Finding::is_error) {
        return run.refuse();
    }
    match run.attempt.inputs.restore_from.as_ref().and_then(|restore| restore.path.as_ref()) {
        None => run.enter(Step::Trial),
        Some(path) => {
            let path = path.trim_end_matches('/').trim_end_matches("/_metadata").to_owned();
            run.status.savepoint = Some(SnapshotRef::at(path, None));
            run.enter(Step::Gate)
        }
    }
}

fn trial(mut run: Run, job: JobState, operation: Operation) -> Decision {
    match operation {
        _ if !job.is_active() => {
            let finding = Finding::error(Code::CheckInterrupted, "The job ended during the check.");
            run.with(finding.with_fix(RETRY)).refuse()
        }
        Operation::Completed(path) => {
            let taken_at = Some(run.attempt.step_started_at.clone());
            run.status.savepoint = Some(SnapshotRef::at(path, taken_at));
            run.enter(Step::Gate)
        }
        Operation::Failed(cause) => {
            let directory = run.attempt.trial_directory();
            let message = format!("Flink could not write a savepoint to {directory}: {cause}");
            let fix = "Check that the JobManager and the TaskManagers can write to \
                       savepoint.directory and that the job is healthy, then change retryNonce.";
            run.with(Finding::error(Code::TrialSavepointFailed, message).with_fix(fix)).refuse()
        }
        _ if run.is_overdue() => {
            let fix = "Raise savepoint.timeout, or relieve the job's back pressure.";
            let finding = run.timed_out(None).with_fix(fix);
            run.with(finding).refuse()
        }
        Operation::Unknown if job == JobState::Running => run.perform(Effect::TrialSavepoint),
        Operation::Unknown | Operation::InProgress => run.wait(),
    }
}

fn assessed(mut run: Run, assessment: Assessment) -> Decision {
    run.status.savepoint = run.status.savepoint.map(|savepoint| assessment.label(savepoint));
    run.attempt.fallbacks.extend(run.status.savepoint.clone());
    run.attempt.fallbacks.dedup();
    run.attempt.format = assessment.format;
    // The gate is passed twice around a standby, and a message may have a time in it.
    let told: HashSet<_> = assessment.findings.iter().map(Finding::subject).collect();
    let is_repeat = run.attempt.standby_job_id.is_some();
    run.status.findings.retain(|it| !(is_repeat && told.contains(&it.subject())));
    run.status.findings.extend(assessment.findings);
    if run.status.findings.iter().any(Finding::is_error) {
        return run.refuse();
    }
    let (plan, clearance) = *assessment.plan.unwrap_or_default();
    match (&clearance.obstacles[..], run.attempt.purpose) {
        ([], _) => {}
        (obstacles, _) if run.attempt.inputs.dry_run => {
            run.status.findings.extend_from_slice(obstacles)
        }
        // The way back to a version that ran must be open at any hour, and a request cannot wait.
        (_, Purpose::Revert) if run.attempt.inputs.drop_state.is_empty() => {}
        ([obstacle, ..], Purpose::Revert) => {
            let finding = Finding { severity: Severity::Error, ..obstacle.clone() };
            return run
                .with(finding.with_fix("It drops state, so put the version in `to`."))
                .refuse();
        }
        _ => return approval::enter(run, plan, clearance),
    }
    run.status.findings.extend(clearance.notes);
    run.attempt.approvers = clearance.approvers;
    if run.attempt.inputs.dry_run {
        run.end(Phase::Checked, "The new version passed every check. Nothing was restarted.".into())
    } else if standby::is_wanted(&run.attempt) {
        standby::enter(run)
    } else if !run.attempt.is_restore() {
        run.enter(Step::Stop)
    } else if run.attempt.purpose == Purpose::Resume {
        run.enter(Step::Retire)
    } else {
        let message = format!(
            "The job starts from {}, so all input since that snapshot is processed again.",
            run.savepoint_path()
        );
        let step = if run.attempt.old_job_id.is_some() { Step::Clear } else { Step::Retire };
        run.with(Finding::warning(Code::OutputMayRepeat, message)).enter(step)
    }
}

/// The check of a restore can take minutes, in which the job may recover or be started by another.
pub fn still_needs_restore(attempt: &Attempt, survey: &Survey) -> Result<(), Fault> {
    match &survey.job {
        Ok(job) if !job.failing || attempt.old_job_id.as_ref() != Some(&job.id) => {
            let message = format!("Job {} has come to run during the check.", job.id);
            Err(Fault::permanent(Code::CheckInterrupted, message, RETRY))
        }
        _ => Ok(()),
    }
}
