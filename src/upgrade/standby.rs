//! Starting the new version's pods before the stop. They only save time, so whatever keeps them
//! from starting leads to a plain restart, never to a refusal.

use super::ids::derive_id;
use super::{Code, Decision, Effect, Observation, Readiness, Run, report};
use crate::api::{Attempt, Finding, Purpose, Severity, StandbyMode, Step};

pub fn is_wanted(attempt: &Attempt) -> bool {
    attempt.inputs.target.application.is_some()
        && attempt.inputs.standby == StandbyMode::Auto
        && matches!(attempt.purpose, Purpose::Upgrade | Purpose::Revert)
        && !attempt.is_restore()
        && attempt.standby_job_id.is_none()
}

pub fn enter(mut run: Run) -> Decision {
    run.attempt.standby_job_id = Some(run.attempt.new_job_id.clone());
    run.enter(Step::Standby)
}

/// The gate is passed again afterwards, since a window may have closed while the pods started.
pub fn decide(run: Run, observation: Observation) -> Decision {
    let cause = match observation {
        Observation::Standby(Readiness::Ready) => return run.enter(Step::Gate),
        Observation::Standby(Readiness::Failed(cause)) => return dismiss(run, &cause),
        Observation::Standby(Readiness::Missing) if !run.is_overdue() => {
            return run.perform(Effect::Standby);
        }
        Observation::Standby(Readiness::Starting(cause)) => Finding::error("Checking", cause),
        Observation::Fault(fault) | Observation::EffectFailed(fault) if fault.is_permanent() => {
            return dismiss(run, &fault.finding.message);
        }
        other => other.into_trouble(),
    };
    if !run.is_overdue() {
        return run.held_up(&cause);
    }
    let cause = format!("It was not ready within {}. {}", run.limit(), cause.message);
    dismiss(run, &cause)
}

fn dismiss(run: Run, cause: &str) -> Decision {
    Decision { effect: Some(Effect::Dismiss), ..give_up(run, cause).enter(Step::Gate) }
}

/// The plain start gets an ID of its own, so nothing that the standby left can be taken for its.
pub fn give_up<'a>(mut run: Run<'a>, cause: &str) -> Run<'a> {
    run.attempt.new_job_id = derive_id(&[&run.attempt.new_job_id, "plain"]);
    let message = format!(
        "There is no standby, so the job is down while its pods restart. {}",
        report::sentence(cause)
    );
    let fix = "Remove the cause for a shorter downtime, or set `standby: Disabled` to stop trying.";
    run.with(Finding::new(Severity::Info, Code::NoStandby, message).with_fix(fix))
}
