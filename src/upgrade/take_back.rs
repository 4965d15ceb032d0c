//! The automatic rollback of a release that has checkpointed. It is an attempt of its own, which
//! goes through the gate, and a release has only one.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::{Code, Decision, Resource, Transition, choices, derive_id, rejected, report};
use crate::api::{Finding, Line, Phase, Purpose, Role, Stage, Status, TakeBack, TakeBackStage};

pub const TAKEN_BACK: &str =
    "The release is being rolled back, with the state that it has written.";
const CLOSED: &str = "The release cannot be rolled back, and was left as it is.";

pub fn due(status: &Status) -> Option<&TakeBack> {
    status.take_back.as_ref().filter(|it| it.stage == TakeBackStage::Due)
}

pub fn is_watching(status: &Status) -> bool {
    status.take_back.as_ref().is_some_and(|it| it.stage == TakeBackStage::Watching)
}

/// Whether the version that the attempt has started took over from another, which worked.
pub fn is_possible(t: &Transition) -> bool {
    let follows_the_way_back = |line: &Line| {
        let mut runs = line.runs.iter().rev().filter(|run| run.stage != Stage::Planned);
        let before = runs.find(|run| run.job_id != t.attempt.new_job_id);
        !line.is_emptied() && before.is_some() && before == line.way_back()
    };
    t.attempt.may_roll_back()
        && t.attempt.purpose != Purpose::Revert
        && t.status.line.as_ref().is_some_and(follows_the_way_back)
}

fn entry(t: &Transition, stage: TakeBackStage) -> TakeBack {
    TakeBack {
        stage,
        job_id: t.attempt.new_job_id.clone(),
        since: MicroTime(t.now),
        until: None,
        release: t.attempt.release.clone(),
        cause: None,
        failure: None,
    }
}

/// Once the started version is confirmed. A restart of the watched release carries its watch on.
pub fn watch(t: &mut Transition) {
    let period = t.attempt.inputs.confirm.watch_period();
    if is_possible(t) {
        let until = period.and_then(|it| t.now.saturating_add(it.0).ok()).map(MicroTime);
        t.status.take_back =
            until.map(|it| TakeBack { until: Some(it), ..entry(t, TakeBackStage::Watching) });
    } else if let Some(watched) = t
        .status
        .take_back
        .as_mut()
        .filter(|it| it.stage == TakeBackStage::Watching && it.release == t.attempt.release)
        && t.attempt.purpose != Purpose::Revert
    {
        watched.job_id = t.attempt.job_id().to_owned();
    }
}

/// Remembers how the started version fails, or compares that with how the release did.
pub fn note_failure(t: &mut Transition, trouble: Option<&str>) {
    if t.attempt.role == Role::Old || t.attempt.purpose == Purpose::Revert {
        let finding = fails_alike(&t.status, trouble);
        t.status.findings.extend(finding);
    } else if t.attempt.may_roll_back() {
        let failure = trouble.map(signature);
        t.status.take_back = Some(TakeBack { failure, ..entry(t, TakeBackStage::Over) });
    }
}

/// The same for a job that a person rolls back.
pub fn note_request(status: &mut Status, job_id: &str, trouble: Option<&str>, now: Timestamp) {
    let (stage, since) = (TakeBackStage::Over, MicroTime(now));
    let (job_id, release, failure) = (job_id.to_owned(), String::new(), trouble.map(signature));
    status.take_back =
        Some(TakeBack { stage, job_id, since, until: None, release, cause: None, failure });
}

/// Offsets, IDs and times differ from one failure to the next.
pub fn signature(trouble: &str) -> String {
    let words = trouble.split(|c: char| !c.is_alphanumeric());
    let words =
        words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()));
    format!("{:.12}", derive_id(&Vec::from_iter(words)))
}

pub fn fails_alike(status: &Status, trouble: Option<&str>) -> Option<Finding> {
    let before = status.take_back.as_ref()?.failure.as_ref()?;
    let message = "The version that was brought back fails as the release did, so the release is \
                   probably not the cause.";
    let finding = Finding::warning(Code::NotTheRelease, message)
        .with_fix("Look at the job's input, and at the systems that it calls.");
    let is_news = !status.findings.iter().any(|it| it.is(Code::NotTheRelease));
    (is_news && signature(trouble?) == *before).then_some(finding)
}

/// Ends the release's attempt. Its checkpoints have made its moves and drops final.
pub fn begin(mut t: Transition) -> Decision {
    let mut cause = t.status.findings.iter().rfind(|it| it.is_error()).cloned();
    // In the next attempt, the new version is the one that comes back.
    cause.iter_mut().for_each(|it| it.message = it.message.replace(" new version", " release"));
    let failure = t.status.take_back.take().and_then(|it| it.failure);
    t.status.take_back = Some(TakeBack { cause, failure, ..entry(&t, TakeBackStage::Due) });
    t.status.plan = None;
    t.use_up_consents();
    t.end(Phase::RollingBack, TAKEN_BACK.to_owned())
}

/// Whether to stop waiting for a job or a cluster that gives no answer.
pub fn is_overdue(resource: &Resource, now: Timestamp) -> bool {
    due(&resource.status).zip(resource.spec.as_ref().ok()).is_some_and(|(due, spec)| {
        now.duration_since(due.since.0.max(resource.attended_since)) > spec.confirm.timeout.0
    })
}

/// Gives the rollback's ending the release's failure as its reason, and a refusal its choices.
pub fn close(resource: &Resource, status: &mut Status, phase: &mut Phase, summary: &mut String) {
    let Some(due) = status.take_back.as_mut().filter(|it| it.stage == TakeBackStage::Due) else {
        return;
    };
    due.stage = TakeBackStage::Over;
    status.findings.splice(..0, due.cause.take());
    if *phase == Phase::Refused {
        let message = "The release has checkpointed, so its sinks have committed, and the version \
                       before it cannot go on from there. The findings that follow say why.";
        status
            .findings
            .insert(1.min(status.findings.len()), Finding::error(Code::RollbackUnsafe, message));
        status.findings.push(choices::after_a_closed_way(resource, status, CLOSED));
        (*phase, *summary) = (Phase::Failed, CLOSED.to_owned());
    }
}

/// A later release that had come meanwhile has its turn.
pub fn follow_up(resource: &Resource, decision: &mut Decision, now: Timestamp) {
    let (before, status) = (&resource.status, &mut decision.status);
    let was_under_way =
        due(before).is_some() || before.attempt.iter().any(|it| it.reverting.automatic);
    let has_ended = was_under_way && status.attempt.is_none() && due(status).is_none();
    let release = resource.spec.as_ref().ok().map(rejected::release);
    if has_ended {
        decision.wait = Some(Duration::ZERO);
    }
    if has_ended && status.take_back.iter().any(|it| Some(&it.release) != release.as_ref()) {
        let message = "The rollback has ended, and `to` has changed since that release.";
        report::announce(status, Phase::Pending, "Pending", message, now);
    }
}
