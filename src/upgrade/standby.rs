//! Starting the new version's pods before the stop. They only save time, so whatever keeps them
//! from starting leads to a plain restart, never to a refusal.

use super::ids::derive_id;
use super::{Code, Decision, Effect, Observation, Readiness, Transition, report};
use crate::api::{Finding, Period, Severity};

/// How long pods that all run get to find each other. A NetworkPolicy may keep them apart.
const MEETING_TIME: Period = Period::seconds(180);

pub fn decide(t: Transition, observation: Observation) -> Decision {
    let cause = match observation {
        Observation::Standby(Readiness::Ready) => return t.advance(),
        Observation::Standby(Readiness::Failed(cause)) => return dismiss(t, &cause),
        Observation::Standby(Readiness::Meeting(cause, time)) if time > MEETING_TIME => {
            return dismiss(t, &cause);
        }
        Observation::Standby(Readiness::Missing) if !t.is_overdue() => {
            return t.perform(Effect::StartStandby);
        }
        Observation::Standby(Readiness::Starting(cause) | Readiness::Meeting(cause, _)) => {
            Finding::error("Checking", cause)
        }
        Observation::Fault(fault) | Observation::Failed(_, fault) if fault.is_permanent() => {
            return dismiss(t, &fault.finding.message);
        }
        other => other.into_trouble(),
    };
    if !t.is_overdue() {
        return t.held_up(&cause);
    }
    let cause = format!("It was not ready within {}. {}", t.limit(), cause.message);
    dismiss(t, &cause)
}

fn dismiss(t: Transition, cause: &str) -> Decision {
    Decision { effect: Some(Effect::DismissStandby), ..give_up(t, cause).advance() }
}

/// The plain start gets an ID of its own, so nothing that the standby left can be taken for its.
pub fn give_up<'a>(mut t: Transition<'a>, cause: &str) -> Transition<'a> {
    t.attempt.new_job_id = derive_id(&[&t.attempt.new_job_id, "plain"]);
    let message = format!(
        "There is no standby, so the job is down while its pods restart. {}",
        report::sentence(cause)
    );
    let fix = "Remove the cause for a shorter downtime, or set `standby: Disabled` to stop trying.";
    t.with(Finding::new(Severity::Info, Code::NoStandby, message).with_fix(fix))
}
