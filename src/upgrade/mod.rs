//! The protocol of an upgrade, as a pure function.
//!
//! The controller asks [`question`] what to observe, gives the answer to [`decide`], stores the
//! status that comes back, and only then performs the effect, whose result is the next
//! observation. Every effect can be repeated, and all that a later pass needs is in the status,
//! so the controller may die at any point.

mod accept;
mod approval;
mod arrival;
mod assess;
mod begin;
mod cancel;
mod check;
mod choices;
mod claim;
mod code;
mod confirm;
mod cutover;
mod downtime;
mod ending;
mod fault;
mod first_start;
mod follow;
mod health;
mod ids;
mod intent;
mod interference;
mod latest;
mod launch;
mod line;
#[cfg(test)]
mod model;
mod moves;
mod observation;
mod overflow;
mod preview;
mod probation;
mod queue;
mod rejected;
mod report;
mod requests;
mod resume;
mod revert;
mod rewind;
mod rollback;
mod route;
mod schedule;
mod search;
mod secure;
mod settings;
mod standby;
mod start;
pub mod steps;
mod stop;
mod take_back;
#[cfg(test)]
mod tests;
mod transition;
mod undo;
mod verify;
mod versions;
mod watch;
mod writer;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

pub use accept::{apply as apply_accepts, sift as sift_accepts, sift_moves};
pub use arrival::awaits_its_job;
pub use assess::{
    Examined, LARGE_STATE_BYTES, Rules, assess, identify, judge_offline, may_lack_timers, moment,
    needs_final_sample, needs_no_gate, trial_format,
};
pub use begin::{PENDING_POLL, line_to_search, records_directory};
pub use check::may_check_a_checkpoint;
pub use claim::{merge, planned_run, relocate};
pub use code::Code;
pub use cutover::checkpoint_trigger_id;
pub use fault::{Fault, FaultKind};
pub use first_start::Stray;
pub use follow::site;
pub use health::{Completed, Failure, JobHealth, tell};
pub use ids::{attempt_id, derive_id, job_ids, resource_id};
pub use intent::{refusals as spec_refusals, without_used_up};
pub use interference::{can_let_go, may_be_a_copy, rival};
pub use line::{is_below, is_same_place, parent};
pub use moves::{Moved, is_moved, moved_directory, plan_moves};
pub use observation::*;
pub use overflow::restore_omitted;
pub use queue::Queue;
pub use rejected::wanted;
pub use report::{health, mask_status, mirror};
pub use schedule::{expired_savepoints, next_savepoint};
pub use search::{Listed, Search};
pub use secure::copy_directories;
pub use stop::{ReadResult, StopQuestion};
pub use take_back::is_watching;
pub use watch::{Look, Outlook, watch};

use crate::api::{
    Attempt, Line, Phase, Plan, Purpose, Request, STATUS_VERSION, Spec, Status, Step,
};
use intent::Intent;
use transition::Transition;

/// Something that undoes each write must not make a busy loop.
const DECLARE_POLL: Duration = Duration::from_secs(1);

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

impl Resource {
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, PartialEq)]
pub enum Question<'a> {
    Nothing,
    /// A job that may be down is looked at before it is known to have its turn.
    Survey {
        inputs: Box<Spec>,
        may_be_down: bool,
    },
    /// Which versions the job has run.
    Recall(&'a Spec, &'a Line),
    Step(&'a Attempt),
    Clearance(&'a Spec, &'a Plan),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub status: Status,
    /// To perform once the status is stored.
    pub effect: Option<Effect>,
    /// When to look again, if there is no effect. `None` is when the resource changes.
    pub wait: Option<Duration>,
}

impl Decision {
    fn after(wait: Duration, status: Status) -> Self {
        Self { status, effect: None, wait: Some(wait) }
    }

    /// Whether to go on before the status is stored, because the job is down. Of all effects only
    /// the line's conditional write needs no write before it.
    pub fn may_look_ahead(&self) -> bool {
        let step = self.status.attempt.as_ref().map(|attempt| &attempt.step);
        let is_at_once = match &self.effect {
            None => self.wait == Some(Duration::ZERO),
            Some(effect) => *effect == Effect::SaveLine,
        };
        is_at_once
            && matches!(
                step,
                Some(Step::FindLatest | Step::Verify(_) | Step::ExtendLine | Step::Start(_))
            )
    }
}

/// One request to the world. Its particulars are in the stored attempt.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Create the operator's resource, or write what `to.spec` changes that restarts nothing.
    Declare,
    /// Begin to bring the versions to the cluster.
    Fetch,
    /// Begin to probe the versions.
    Probe,
    /// Begin to write the moved snapshot.
    Move,
    /// Begin to copy a checkpoint of the job that was found.
    Secure {
        checkpoint: String,
    },
    TrialSavepoint,
    /// Start the new version's pods, which wait for a savepoint.
    StartStandby,
    DismissStandby,
    /// Write the status's line as the next revision, unless there is one.
    SaveLine,
    Stop,
    /// Ask the job that was found for the checkpoint that it hands over.
    LastCheckpoint,
    /// Leave the stopped job nothing to run on, and keep its JobManager.
    FenceTaskManagers,
    /// Take away whatever could bring the ended job back.
    Fence,
    Start,
    /// Give the standby its savepoint.
    ReleaseStandby,
    StartTaskManagers,
    /// Have the workloads adopt the standby's pods.
    HandOver,
    /// Ask the started job for the snapshot that confirms it.
    Checkpoint {
        trigger_id: String,
    },
    Savepoint {
        trigger_id: String,
    },
    Cancel {
        job_id: String,
    },
    CleanUp,
}

pub fn question(resource: &Resource) -> Question<'_> {
    match (&resource.status.attempt, &resource.spec) {
        _ if preview::has_ended(&resource.status) => Question::Nothing,
        _ if requests::answer_at_once(resource, resource.attended_since).is_some() => {
            Question::Nothing
        }
        (Some(attempt), _) => match attempt.step {
            Step::ClaimLine | Step::ExtendLine | Step::CleanUp(_) => Question::Nothing,
            _ => Question::Step(attempt),
        },
        (None, Ok(spec))
            if let (Some(_), Some(line)) = (route::to_recall(resource), &resource.status.line) =>
        {
            Question::Recall(spec, line)
        }
        (None, Ok(spec)) if let Some(plan) = approval::waiting(resource) => {
            Question::Clearance(spec, plan)
        }
        (None, Ok(spec)) if wants_attempt(resource) => match Intent::new(resource, spec) {
            intent if intent.refusals().is_empty() => Question::Survey {
                may_be_down: intent.inputs.restore_from.is_some(),
                inputs: Box::new(intent.inputs),
            },
            _ => Question::Nothing,
        },
        (None, _) => Question::Nothing,
    }
}

pub fn decide(resource: &Resource, observation: Observation, now: Timestamp) -> Decision {
    use Observation::{Done, Failed, LineMoved};
    // The result of an effect comes first, as it is told only once.
    let is_result = matches!(observation, Done(_) | Failed(..) | LineMoved(_));
    let mut decision = match (&resource.status.attempt, is_result) {
        (_, false) if preview::has_ended(&resource.status) => preview::close(resource),
        (_, false) if let Some(decision) = requests::answer_at_once(resource, now) => decision,
        (Some(attempt), _) => {
            step(Transition::resume(resource, attempt, &observation, now), observation)
        }
        (None, true) => match observation {
            Done(Effect::Declare) => Decision::after(DECLARE_POLL, resource.status.clone()),
            Failed(Effect::Declare, fault) => {
                begin::decide(resource, Observation::Fault(fault), now)
            }
            saved => claim::saved_between_attempts(resource, saved),
        },
        (None, false) => claim::save_between_attempts(between_attempts(resource, observation, now)),
    };
    decision.status.version = STATUS_VERSION;
    resume::follow_up(resource, &mut decision, now);
    take_back::follow_up(resource, &mut decision, now);
    if preview::has_ended(&decision.status) {
        decision.wait = Some(Duration::ZERO);
    }
    mirror(&mut decision.status);
    versions::show(resource, &mut decision.status);
    decision
}

fn between_attempts(resource: &Resource, observation: Observation, now: Timestamp) -> Decision {
    if let Some(request) = route::to_recall(resource) {
        route::recalled(resource, request, observation)
    } else if let Some(plan) = approval::waiting(resource) {
        approval::decide(resource, plan, observation, now)
    } else if wants_attempt(resource) {
        begin::decide(resource, observation, now)
    } else {
        Decision { status: resource.status.clone(), effect: None, wait: None }
    }
}

fn step(t: Transition, observation: Observation) -> Decision {
    match (t.attempt.step.clone(), observation) {
        (_, observation) if t.attempt.purpose == Purpose::Savepoint => {
            requests::savepoint(t, observation)
        }
        (Step::CleanUp(ending), observation) => ending::clean_up(t, ending, observation),
        (_, Observation::Interfered(finding)) => interference::let_go(t.with(*finding)),
        (Step::ClaimLine | Step::ExtendLine, observation) => claim::decide(t, observation),
        (Step::Start(progress), observation) => start::decide(t, progress, observation),
        (_, Observation::Done(_)) => t.poll(),
        (
            Step::Fetch
            | Step::Identify
            | Step::Trial
            | Step::Secure
            | Step::Gate
            | Step::TrialMove
            | Step::Standby,
            observation,
        ) => check::decide(t, observation),
        (Step::Stop(progress), observation) => stop::decide(t, progress, observation),
        (Step::Cutover, observation) => cutover::decide(t, observation),
        (Step::CancelFailing | Step::AwaitHistory, observation) => cancel::decide(t, observation),
        (Step::Fence(requests), observation) => stop::fence(t, requests, observation),
        (Step::FindLatest, observation) => verify::find_latest(t, observation),
        (Step::Verify(progress), observation) => verify::decide(t, progress, observation),
        (Step::Move, observation) => verify::move_state(t, observation),
        (Step::Confirm(progress), observation) => confirm::decide(t, progress, observation),
        (Step::Cancel(progress), observation) => rollback::cancel(t, progress, observation),
    }
}

/// Whether the job may be down on our account, so that the resource must not vanish.
pub fn holds_job(status: &Status) -> bool {
    status.attempt.as_ref().is_some_and(|attempt| report::phase(attempt) != Phase::Checking)
}

/// That, or a rollback is owed, or the attempt has pods that nothing but its end takes away.
pub fn must_stay(status: &Status) -> bool {
    holds_job(status)
        || take_back::due(status).is_some()
        || status.attempt.as_ref().is_some_and(|attempt| attempt.standby_job_id.is_some())
}

fn wants_attempt(resource: &Resource) -> bool {
    let is_done = resource.status.observed_generation == resource.generation
        && resource.status.phase.is_some_and(Phase::is_final);
    (!is_done || requests::pending(resource).is_some() || schedule::is_due(resource))
        && (!resource.deleting || take_back::due(&resource.status).is_some())
}
