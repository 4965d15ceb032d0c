//! The protocol of an upgrade, as a pure function.
//!
//! The controller asks [`question`] what to observe, gives the answer to [`decide`], stores the
//! status that comes back, and only then performs the effect. Every effect can be repeated, and
//! all that a later pass needs is in the status, so the controller may die at any point.

mod approval;
mod assess;
mod begin;
mod check;
mod choices;
mod code;
mod confirm;
mod follow;
mod ids;
mod intent;
mod interference;
#[cfg(test)]
mod model;
mod observation;
mod report;
mod requests;
mod rollback;
mod standby;
mod start;
mod stop;
#[cfg(test)]
mod tests;
mod transition;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

pub use approval::plan;
pub use assess::{assess, moment, needs_no_gate, trial_format};
pub use begin::{PENDING_POLL, is_queued, records_directory};
pub use check::{may_check_a_checkpoint, still_needs_restore};
pub use code::Code;
pub use follow::Search;
pub use ids::{attempt_id, derive_id, job_ids};
use intent::Intent;
pub use interference::can_let_go;
pub use observation::*;
use transition::Run;

use crate::api::{Attempt, Phase, Plan, Purpose, Request, Spec, Status, Step};

/// A `FlinkJobUpgrade`, as it was just read.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub labels: crate::policy::Labels,
    pub deleting: bool,
    /// The spec, or why it cannot be read.
    pub spec: Result<Spec, String>,
    pub status: Status,
    pub request: Option<Request>,
    /// Since when this controller has been acting.
    pub attended_since: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Question<'a> {
    Nothing,
    Survey(Box<Spec>, Search),
    Step(&'a Attempt),
    Clearance(&'a Spec, &'a Plan),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub status: Status,
    /// To perform once the status is stored.
    pub effect: Option<Effect>,
    /// When to look again. `None` is when the resource changes.
    pub wait: Option<Duration>,
}

impl Decision {
    /// Whether the next question can be asked before the status is stored. The job is down in
    /// these steps, and an effect still waits for the write before it.
    pub fn may_look_ahead(&self) -> bool {
        let step = self.status.attempt.as_ref().map(|attempt| attempt.step);
        self.effect.is_none()
            && self.wait == Some(Duration::ZERO)
            && matches!(step, Some(Step::Verify | Step::Start))
    }
}

/// A request to the target. Its particulars are in the stored attempt.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    TrialSavepoint,
    /// Start the new version's pods, which wait for a savepoint.
    Standby,
    /// Take those pods away again.
    Dismiss,
    Stop,
    /// Take away whatever could bring the ended job back.
    Retire,
    Start,
    /// Ask the started job for the checkpoint that confirms it, or else for a savepoint.
    Snapshot {
        trigger_id: String,
        checkpoint: bool,
    },
    Cancel,
}

pub fn question(resource: &Resource) -> Question<'_> {
    match (&resource.status.attempt, &resource.spec) {
        _ if requests::settle(resource, resource.attended_since).is_some() => Question::Nothing,
        (Some(attempt), _) => Question::Step(attempt),
        (None, Ok(spec)) if let Some(plan) = approval::waiting(resource) => {
            Question::Clearance(spec, plan)
        }
        (None, Ok(spec)) if wants_attempt(resource) => match Intent::new(resource, spec) {
            intent if intent.refusals().is_empty() => {
                Question::Survey(Box::new(intent.inputs), Search::new(spec, &resource.status))
            }
            _ => Question::Nothing,
        },
        (None, _) => Question::Nothing,
    }
}

pub fn decide(resource: &Resource, observation: Observation, now: Timestamp) -> Decision {
    // The failure of an effect comes first, as it is told only once.
    if !matches!(observation, Observation::EffectFailed(_))
        && let Some(decision) = requests::settle(resource, now)
    {
        return decision;
    }
    let Some(attempt) = &resource.status.attempt else {
        if let Some(plan) = approval::waiting(resource) {
            return approval::decide(resource, plan, observation, now);
        }
        if wants_attempt(resource) {
            return begin::decide(resource, observation, now);
        }
        return Decision { status: resource.status.clone(), effect: None, wait: None };
    };
    let run = Run::resume(resource, attempt.clone(), now);
    if let Observation::Interfered(finding) = observation {
        return interference::let_go(run.with(finding));
    }
    match attempt.step {
        _ if attempt.purpose == Purpose::Savepoint => requests::savepoint(run, observation),
        Step::Fetch | Step::Trial | Step::Gate | Step::Standby => check::decide(run, observation),
        Step::Stop => stop::stop(run, observation),
        Step::Retire => stop::retire(run, observation),
        Step::Verify => start::verify(run, observation),
        Step::Start => start::start(run, observation),
        Step::Confirm => confirm::decide(run, observation),
        Step::Clear | Step::Cancel => rollback::cancel(run, observation),
    }
}

/// Whether the job may be down on our account, so that the resource must not vanish.
pub fn holds_job(status: &Status) -> bool {
    status.attempt.as_ref().is_some_and(|attempt| report::phase(attempt) != Phase::Checking)
}

/// Whether the attempt has pods of its own, which nothing but its end takes away.
pub fn holds_pods(status: &Status) -> bool {
    status.attempt.as_ref().is_some_and(|attempt| attempt.standby_job_id.is_some())
}

fn wants_attempt(resource: &Resource) -> bool {
    let settled = resource.status.observed_generation == resource.generation
        && resource.status.phase.is_some_and(Phase::is_final);
    (!settled || requests::pending(resource).is_some()) && !resource.deleting
}
