//! Verifying the savepoint and starting a version from it. No other step leads to a start.

use std::time::Duration;

use super::{
    Assessment, Code, Decision, Effect, JobState, Observation, Readiness, Run, rollback, standby,
};
use crate::api::{Finding, Period, Phase, Purpose, Role, Step, Version};

/// How long an unanswered submission gets to show up after a later one was turned down: as long
/// as its `main()` may take.
const STRAGGLER_TIME: Period = Period::seconds(180);
/// Questions would hold up the JobManager's main thread while it deploys the tasks.
const HEAD_START: Duration = Duration::from_millis(200);
/// A JVM that has run no job yet takes longer, and so do its answers.
const STANDBY_HEAD_START: Duration = Duration::from_millis(1500);

pub fn verify(run: Run, observation: Observation) -> Decision {
    match observation {
        Observation::Assessed(assessment) => assessed(run, assessment),
        Observation::Unsound { finding, fallback } => {
            run.with(finding).fail("The job is down, and its savepoint is unsound.", fallback)
        }
        Observation::Fault(fault) if fault.is_permanent() => {
            rollback::never_started(run.with(*fault.finding))
        }
        other if run.is_overdue() => {
            let finding = run.timed_out(Some(&other.into_trouble().message));
            rollback::never_started(run.with(finding))
        }
        other => run.held_up(&other.into_trouble()),
    }
}

fn assessed(mut run: Run, assessment: Assessment) -> Decision {
    run.status.savepoint = run.status.savepoint.map(|savepoint| assessment.label(savepoint));
    if run.attempt.purpose == Purpose::Suspend {
        run.status.suspended_at.clone_from(&run.status.savepoint);
        let summary = format!("The job is suspended, with its state in {}.", run.savepoint_path());
        return run.end(Phase::Suspended, summary);
    }
    if run.attempt.role == Role::New && run.attempt.purpose == Purpose::Upgrade {
        run.status.way_back.clone_from(&run.status.savepoint);
        if let Some(job) = &mut run.status.job {
            // Where the target keeps the old version, an empty one stands for its own values.
            let kept = job.version.clone().or(run
                .attempt
                .inputs
                .target
                .session
                .is_none()
                .then(Version::default));
            job.previous = run.attempt.previous.clone().or(kept);
        }
    }
    let passed = !assessment.findings.iter().any(Finding::is_error);
    run.status.findings.extend(assessment.findings);
    run.attempt.allow_non_restored_state = assessment.allow_non_restored_state;
    if passed { run.enter(Step::Start) } else { rollback::never_started(run) }
}

pub fn start(mut run: Run, observation: Observation) -> Decision {
    run.note_answer(&observation);
    let in_doubt = run.attempt.progress.unanswered > 0;
    match observation {
        Observation::Standby(Readiness::Failed(why)) if !in_doubt => {
            standby::give_up(run, &why).enter(Step::Retire)
        }
        Observation::Start { job: JobState::Missing, remembers } => missing(run, remembers),
        Observation::Start { .. } => submitted(run),
        Observation::StartedAs(id) => {
            match run.attempt.role {
                Role::New => run.attempt.new_job_id = id,
                Role::Old => run.attempt.rollback_job_id = id,
            }
            submitted(run)
        }
        Observation::Fault(fault) if fault.is_permanent() && !in_doubt => {
            rollback::never_started(run.with(*fault.finding))
        }
        Observation::Fault(fault) if run.is_overdue() => {
            timed_out(run, Some(&fault.finding.message))
        }
        other => run.held_up(&other.into_trouble()),
    }
}

fn missing(mut run: Run, remembers: bool) -> Decision {
    let in_doubt = run.attempt.progress.unanswered > 0;
    if in_doubt && !remembers {
        let message = format!(
            "{} was submitted, and the cluster has since lost its jobs. It may have run and \
             committed output.",
            run.subject()
        );
        return run.with(Finding::error(Code::HistoryLost, message)).fail_stopped();
    }
    match run.attempt.progress.rejection.clone() {
        Some(_) if in_doubt && !run.is_steady_for(STRAGGLER_TIME) => run.wait(),
        Some(cause) => {
            let message = format!("{} did not start. {cause}", run.subject());
            rollback::never_started(run.with(Finding::error(Code::StartRejected, message)))
        }
        None if run.is_aborted() && !in_doubt => rollback::never_started(run.with_abort()),
        None if run.is_overdue() => timed_out(run, None),
        None => {
            let wait = if run.attempt.uses_standby() { STANDBY_HEAD_START } else { HEAD_START };
            Decision { wait: Some(wait), ..run.request(Effect::Start) }
        }
    }
}

fn timed_out(run: Run, cause: Option<&str>) -> Decision {
    let finding = run.timed_out(cause);
    if run.attempt.progress.unanswered == 0 {
        return rollback::never_started(run.with(finding));
    }
    // Starting anything else could make two writers.
    let situation = format!("Job {} was submitted, and may yet start.", run.attempt.job_id());
    let savepoint = run.status.savepoint.clone();
    run.with(finding).fail(&situation, savepoint)
}

fn submitted(mut run: Run) -> Decision {
    run.status.job_id = Some(run.attempt.job_id().to_owned());
    if let Some(job) = &mut run.status.job {
        // The attempt has no old version where the target keeps it.
        let kept = job.previous.clone().filter(|_| run.attempt.purpose == Purpose::Upgrade);
        job.version = run.attempt.version(run.attempt.role).cloned().or(kept);
        job.unconfirmed = true;
    }
    run.status.suspended_at = None;
    if run.attempt.purpose == Purpose::Restore {
        run.status.spent_restore_from.clone_from(&run.attempt.inputs.restore_from);
    }
    run.enter(Step::Confirm)
}
