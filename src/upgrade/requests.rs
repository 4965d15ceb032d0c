//! Answering a person's request, and the savepoint that one can ask for.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{
    Decision, Effect, Observation, Operation, Resource, Transition, Work, approval, derive_id,
    schedule, take_back,
};
use crate::api::{
    Answer, Attempt, Purpose, Request, Role, SnapshotRef, SnapshotRole, Status, Step, Verb,
};

const SAVEPOINT_POLL: Duration = Duration::from_millis(500);

/// The request that has no answer yet.
pub fn pending(resource: &Resource) -> Option<&Request> {
    let answered = resource.status.answer.as_ref().map(|answer| answer.request.as_str());
    resource.request.as_ref().filter(|request| answered != Some(&request.to_string()))
}

pub fn answer(resource: &Resource, status: &mut Status, error: Option<String>) {
    if let Some(request) = pending(resource) {
        status.answer = Some(Answer { request: request.to_string(), error, ..Answer::default() });
    }
}

/// Answers a request that needs no look at the target: an abort, or one that cannot be met.
pub fn answer_at_once(resource: &Resource, now: Timestamp) -> Option<Decision> {
    let is_ending = |attempt: &Attempt| matches!(attempt.step, Step::CleanUp(_));
    let request = pending(resource).filter(|_| !resource.status.attempt.iter().any(is_ending))?;
    let mut status = resource.status.clone();
    let target = resource.spec.as_ref().ok().map(|spec| &spec.target);
    let follows_target = status.job.as_ref().map(|job| &job.target) == target;
    let is_taken_back = take_back::due(&status).is_some();
    let has_no_way_back = request.version().is_none()
        && status.line.as_ref().is_none_or(|it| it.way_back().is_none());
    let error = match (request.verb, &mut status.attempt) {
        (_, None) if is_taken_back => Some("The release is being rolled back already."),
        (Verb::Abort, Some(attempt)) if attempt.id == request.token => abort(attempt).err(),
        (Verb::Abort, None) if status.plan.as_ref().is_some_and(|it| it.id == request.token) => {
            approval::abort(&mut status, now);
            None
        }
        (Verb::Abort, _) => Some("That attempt is not under way."),
        (_, Some(_)) => Some("An attempt is under way. Wait for its end, or abort it."),
        (Verb::Rollback, None) if has_no_way_back || status.line.is_none() => {
            Some("No earlier version is known. Put the one that you want in `to`.")
        }
        (Verb::Rollback, None) if !follows_target => Some(
            "spec.target has changed, and the earlier version ran on the old target. Put \
                the version that you want in `to`.",
        ),
        (Verb::Rollback, None) if status.suspended_at.is_some() => {
            Some("The job is suspended. Resume it with the version that you want in `to`.")
        }
        (Verb::Savepoint, None) if resource.spec.is_err() => {
            Some("The spec is invalid. Correct it first.")
        }
        (_, None) => return None,
    };
    answer(resource, &mut status, error.map(str::to_owned));
    Some(Decision::after(Duration::ZERO, status))
}

fn abort(attempt: &mut Attempt) -> Result<(), &'static str> {
    if attempt.purpose == Purpose::Savepoint {
        return Err("Flink cannot cancel a savepoint. Wait for its end.");
    }
    let is_rolling_back = attempt.role == Role::Old
        || attempt.reverting.automatic
        || matches!(attempt.step, Step::Cancel(_));
    // One that gets no answer would otherwise never end.
    if is_rolling_back && attempt.silence.since.is_none() {
        return Err("The attempt is being rolled back already.");
    }
    attempt.aborted = true;
    Ok(())
}

/// A savepoint on demand leaves the phase and the conditions alone: they are about the spec.
pub fn savepoint(t: Transition, observation: Observation) -> Decision {
    let overdue = t.is_overdue().then(|| format!("No result within {}.", t.limit()));
    let Transition { mut status, mut attempt, now, .. } = t;
    let taken = &mut attempt.fallbacks;
    let mut effect = None;
    let ending = match observation {
        Observation::Done(_) => None,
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
        Observation::Assessed(it) if it.needs_canonical && !attempt.second_trial => {
            attempt.trial_trigger_id = derive_id(&[&attempt.trial_trigger_id, "second"]);
            (attempt.second_trial, attempt.step) = (true, Step::Trial);
            None
        }
        Observation::Assessed(assessment) => Some(match assessment.findings.first() {
            Some(flaw) => Err(flaw.message.clone()),
            None => Ok(taken.pop().map(|it| assessment.label(it))),
        }),
        Observation::Work(Work::Failed(fault)) if fault.is_permanent() => {
            Some(Err(fault.finding.message))
        }
        Observation::Work(work) => {
            effect = (work != Work::Running).then_some(Effect::Probe);
            overdue.map(Err)
        }
        Observation::Damaged { finding, .. } => Some(Err(finding.message)),
        Observation::Fault(fault) if fault.is_permanent() => Some(Err(fault.finding.message)),
        other => overdue.map(|late| Err(format!("{late} {}", other.into_trouble().message))),
    };
    let Some(ending) = ending else {
        status.attempt = Some(attempt);
        return Decision { status, effect, wait: Some(SAVEPOINT_POLL) };
    };
    status.attempt = None;
    if let (Some(line), Ok(Some(savepoint))) = (&mut status.line, &ending) {
        line.edit(attempt.found_job_id(), |run| {
            run.add_snapshot(savepoint, SnapshotRole::Requested, true)
        });
    }
    if status.schedule.due {
        match ending {
            Ok(_) => schedule::taken(&mut status, &attempt),
            Err(error) => schedule::failed(&mut status, &error, now),
        }
        return Decision::after(Duration::ZERO, status);
    }
    let asked =
        |answer: &&mut Answer| answer.request.starts_with("savepoint:") && answer.error.is_none();
    if let Some(answer) = status.answer.as_mut().filter(asked) {
        match ending {
            Ok(savepoint) => answer.savepoint = savepoint,
            Err(error) => answer.error = Some(error),
        }
    }
    Decision::after(Duration::ZERO, status)
}
