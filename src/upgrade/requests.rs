//! Answering a person's request, and the savepoint that one can ask for.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{Decision, Effect, Observation, Operation, Resource, Run, hold};
use crate::api::{Answer, Attempt, Purpose, Request, Role, SnapshotRef, Status, Step, Verb};

const SAVEPOINT_POLL: Duration = Duration::from_millis(500);

/// The request that has no answer yet.
pub fn pending(resource: &Resource) -> Option<&Request> {
    let answered = resource.status.answer.as_ref().map(|answer| answer.request.as_str());
    resource.request.as_ref().filter(|request| answered != Some(&request.to_string()))
}

pub fn answer(resource: &Resource, status: &mut Status, error: Option<String>) {
    if let Some(request) = pending(resource) {
        status.answer = Some(Answer { request: request.to_string(), error, savepoint: None });
    }
}

/// Answers a request that needs no look at the target: an abort, or one that cannot be met.
pub fn settle(resource: &Resource, now: Timestamp) -> Option<Decision> {
    let request = pending(resource)?;
    let mut status = resource.status.clone();
    let target = resource.spec.as_ref().ok().map(|spec| &spec.target);
    let follows_target = status.job.as_ref().map(|job| &job.target) == target;
    let error = match (request.verb, &mut status.attempt) {
        (Verb::Abort, Some(attempt)) if attempt.id == request.token => abort(attempt).err(),
        (Verb::Abort, None) if status.plan.as_ref().is_some_and(|it| it.id == request.token) => {
            approval::abort(&mut status, now);
            None
        }
        (Verb::Abort, _) => Some("That attempt is not under way."),
        (_, Some(_)) => Some("An attempt is under way. Wait for its end, or abort it."),
        (Verb::Rollback, None) if status.job.as_ref().is_none_or(|job| job.previous.is_none()) => {
            Some("No earlier version is known. Put the one that you want in `to`.")
        }
        (Verb::Rollback, None) if !follows_target => {
            Some("The target has changed, and the earlier version is of the one before.")
        }
        (Verb::Rollback, None) if status.suspended_at.is_some() => {
            Some("The job is suspended. Resume it with the version that you want in `to`.")
        }
        (Verb::Savepoint, None) if resource.spec.is_err() => Some("The spec is invalid."),
        (_, None) => return None,
    };
    answer(resource, &mut status, error.map(str::to_owned));
    Some(Decision { status, effect: None, wait: Some(Duration::ZERO) })
}

fn abort(attempt: &mut Attempt) -> Result<(), &'static str> {
    if attempt.purpose == Purpose::Savepoint {
        return Err("Flink cannot call a savepoint off.");
    }
    if attempt.role == Role::Old || attempt.step == Step::Cancel {
        return Err("The attempt is being rolled back already.");
    }
    attempt.aborted = true;
    Ok(())
}

/// A savepoint on demand leaves the phase and the conditions alone: they are about the spec.
pub fn savepoint(run: Run, observation: Observation) -> Decision {
    let overdue = run.is_overdue().then(|| format!("No result within {}.", run.limit()));
    let Run { mut status, mut attempt, .. } = run;
    let taken = &mut attempt.fallbacks;
    let mut effect = None;
    let ending = match observation {
        Observation::Trial { operation: Operation::Completed(path), .. } => {
            taken.push(SnapshotRef::at(path, Some(attempt.started_at.clone())));
            attempt.step = Step::Gate;
            None
        }
        Observation::Trial { operation: Operation::Failed(cause), .. } => Some(Err(cause)),
        Observation::Trial { job, .. } if !job.is_active() => Some(Err("The job ended.".into())),
        Observation::Trial { operation, .. } => {
            effect = (operation == Operation::Unknown).then_some(Effect::TrialSavepoint);
            overdue.map(Err)
        }
        Observation::Assessed(assessment) => Some(Ok(taken.pop().map(|s| assessment.label(s)))),
        Observation::Unsound { finding, .. } => Some(Err(finding.message)),
        Observation::Fault(fault) if fault.is_permanent() => Some(Err(fault.finding.message)),
        other => overdue.map(|late| Err(format!("{late} {}", other.into_trouble().message))),
    };
    let Some(ending) = ending else {
        status.attempt = Some(attempt);
        return Decision { status, effect, wait: Some(SAVEPOINT_POLL) };
    };
    status.attempt = None;
    let asked =
        |answer: &&mut Answer| answer.request.starts_with("savepoint:") && answer.error.is_none();
    if let Some(answer) = status.answer.as_mut().filter(asked) {
        match ending {
            Ok(savepoint) => answer.savepoint = savepoint,
            Err(error) => answer.error = Some(error),
        }
    }
    Decision { status, effect: None, wait: Some(Duration::ZERO) }
}
