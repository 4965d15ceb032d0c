//! Saving the line. Each revision can be written once, so of two who would act on the job, one does.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::{
    Code, Decision, Effect, Observation, PENDING_POLL, Resource, Transition, accept, attempt_id,
    check, site, undo,
};
use crate::api::{
    Attempt, Claim, Finding, Line, LineSnapshot, Origin, Phase, Purpose, RecoveryKind, Role, Run,
    SnapshotRef, SnapshotRole, Stage, Step, TakeBackStage, Version,
};

/// For a store that turns the line down while nothing waits for it.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

/// On entering `ClaimLine`: the attempt goes ahead, and so its consents take effect.
pub fn take(t: &mut Transition) {
    take_consents(t);
    if !t.attempt.is_restore() {
        t.status.suspended_at = None;
    }
    if t.attempt.purpose != Purpose::Revert {
        t.status.take_back.take_if(|it| it.stage == TakeBackStage::Over);
    }
    hold(t);
}

pub fn take_consents(t: &mut Transition) {
    let images = t.attempt.cluster.images.clone();
    t.edit_found_run(|run| {
        if run.stage == Stage::Unproven {
            run.stage = Stage::Found;
        }
        run.images.clone_from(&images);
    });
    if !t.attempt.is_restore() && accept::covers(&t.attempt.inputs.accept, Code::CameBackEmpty) {
        t.line().forgive(RecoveryKind::CameBackEmpty);
    }
}

fn hold(t: &mut Transition) {
    let until = t.now.saturating_add(t.attempt.inputs.savepoint.timeout.0).unwrap_or(t.now);
    let claim = Claim { attempt: t.attempt.id.clone(), until: MicroTime(until) };
    let line = t.line();
    (line.claim, line.unsaved) = (Some(claim), true);
}

/// On entering `ExtendLine`: whoever comes after us must know of the run, whatever becomes of us.
pub fn extend(t: &mut Transition) {
    let start = t.status.start_point(t.attempt.role).cloned();
    let (line, site) =
        (t.status.line.get_or_insert_default(), site(&t.resource.uid, &t.attempt.inputs.target));
    let undo = undo::of_next_run(line, &t.attempt, t.status.savepoint.as_ref());
    line.push(Run { undo, ..planned_run(line, &t.attempt, start.as_ref(), &site, t.now) });
    if (t.attempt.role == Role::Old) != (t.attempt.purpose == Purpose::Revert) {
        line.rejected = Some(t.attempt.release.clone());
    }
    hold(t);
}

pub fn planned_run(
    line: &Line,
    attempt: &Attempt,
    savepoint: Option<&SnapshotRef>,
    site: &str,
    now: Timestamp,
) -> Run {
    let before = line
        .runs
        .iter()
        .rfind(|run| run.stage != Stage::Planned && run.job_id != attempt.new_job_id);
    let job_id = attempt.job_id();
    // Where the platform keeps the old version, an empty one stands for its own values.
    let kept = || before.and_then(|run| run.version.clone()).unwrap_or_else(Version::default);
    let version = attempt.version(attempt.role).cloned().unwrap_or_else(kept);
    let root = attempt.checkpoint_root.as_deref().filter(|_| attempt.role == Role::New);
    let none = if attempt.purpose == Purpose::FirstStart { Origin::Empty } else { Origin::Unknown };
    let origin = savepoint.cloned().map_or(none, Origin::Snapshot);
    let moved = savepoint.filter(|it| it.moved_from.is_some()).cloned();
    let moved = moved.map(|reference| LineSnapshot {
        reference,
        role: SnapshotRole::Moved,
        verified: true,
    });
    Run {
        snapshots: Vec::from_iter(moved),
        name: before.map(|run| run.name.clone()).unwrap_or_default(),
        site: site.to_owned(),
        reverted: (attempt.role == Role::Old) != (attempt.purpose == Purpose::Revert)
            || before.is_some_and(|run| run.reverted && run.runs(&version)),
        version: Some(version),
        images: attempt.images(attempt.role).clone(),
        checkpoint_directory: Run::next_checkpoint_directory(before, root, job_id),
        checkpoint_interval: match attempt.role {
            Role::New => attempt.checkpoint_interval,
            Role::Old => before.and_then(|run| run.checkpoint_interval),
        },
        directories: vec![attempt.confirm_directory()],
        namesakes: before.map(|run| run.namesakes.clone()).unwrap_or_default(),
        ..Run::new(job_id, Stage::Planned, origin, now)
    }
}

pub fn release(t: &mut Transition) {
    let id = t.attempt.id.clone();
    let line = t.line();
    line.unsaved |= line.claim.take_if(|claim| claim.attempt == id).is_some();
}

pub fn decide(mut t: Transition, observation: Observation) -> Decision {
    let is_before_the_stop = t.attempt.step == Step::ClaimLine;
    match observation {
        Observation::Nothing if is_before_the_stop && let Some(why) = check::interruption(&t) => {
            t.with(why).refuse()
        }
        Observation::Nothing => t.perform(Effect::SaveLine),
        Observation::Done(_) => {
            saved(t.line());
            t.advance()
        }
        Observation::LineMoved(theirs) => moved(t, *theirs),
        other if !is_before_the_stop => t.keep_trying(&other.into_trouble()),
        Observation::Failed(_, fault) if fault.is_permanent() || t.is_overdue() => {
            let message = format!("Savegate could not write its history of the job: {fault}");
            let fix = format!("Let Savegate list, read and create files below {}.", t.line().path);
            t.with(Finding::error(Code::LineNotWritten, message).with_fix(fix)).refuse()
        }
        other => t.held_up(&other.into_trouble()),
    }
}

fn moved(mut t: Transition, theirs: Line) -> Decision {
    let is_before_the_stop = t.attempt.step == Step::ClaimLine;
    let is_ours = theirs.claim.as_ref().is_some_and(|claim| is_own(t.resource, claim));
    let last = |line: &Line| line.runs.last().map(|run| (run.job_id.clone(), run.loss));
    // Another resource's watch may have had something to note.
    let is_harmless =
        is_before_the_stop && theirs.claim.is_none() && last(&theirs) == last(t.line());
    let began = t.attempt.started_at.0;
    if is_ours || is_harmless || is_behind(&theirs, t.line(), began) {
        let line = t.line();
        line.revision = theirs.revision;
        let is_news = |entry: &&String| !line.used_up.contains(entry);
        line.used_up.extend(Vec::from_iter(theirs.used_up.iter().filter(is_news).cloned()));
        if let Some(seen) = theirs.current() {
            line.edit(&seen.job_id, |run| {
                run.checkpoint_id = run.checkpoint_id.max(seen.checkpoint_id)
            });
        }
        return t.perform(Effect::SaveLine);
    }
    let message = format!(
        "Another resource or controller has acted on the job, as Savegate's history of \
            the job in {} shows.",
        theirs.path
    );
    *t.line() = theirs;
    if is_before_the_stop {
        return t.with(Finding::error(Code::CheckInterrupted, message)).refuse();
    }
    let savepoint = t.status.savepoint.clone();
    let t = t.with(Finding::error(Code::AnotherCopyRuns, message));
    t.fail("Savegate has started nothing, and leaves the job as it is.", savepoint)
}

/// A line that was never saved has no revision to go by. It knows more than a free one in the
/// bucket if no run of that began since `time`.
fn is_behind(theirs: &Line, ours: &Line, time: Timestamp) -> bool {
    ours.revision == 0
        && theirs.claim.is_none()
        && theirs.runs.iter().all(|run| run.started_at.0 < time)
        && theirs.current().is_none_or(|run| !run.is_emptied())
}

/// Whether this status knows how that attempt went on. One from a backup may not.
fn is_own(resource: &Resource, claim: &Claim) -> bool {
    let number = claim.attempt.rsplit_once('-').and_then(|(_, number)| number.parse().ok());
    number
        .is_some_and(|n| n <= resource.status.attempts && attempt_id(resource, n) == claim.attempt)
}

/// The attempt of someone else that is at work on the job.
pub fn holder<'a>(resource: &Resource, line: &'a Line, now: Timestamp) -> Option<&'a Claim> {
    line.claim.as_ref().filter(|claim| !is_own(resource, claim) && now < claim.until.0)
}

/// The status's line, given the newest revision in the bucket.
pub fn merge(resource: &Resource, ours: Line, theirs: Line) -> Line {
    let job = |line: &Line| line.current().map(|run| run.job_id.clone());
    let knows_of_a_loss =
        ours.unsaved && ours.is_emptied() && !theirs.is_emptied() && job(&ours) == job(&theirs);
    let is_ahead = match &theirs.claim {
        Some(claim) => is_own(resource, claim),
        None => {
            knows_of_a_loss
                || ours.current().is_some_and(|run| is_behind(&theirs, &ours, run.started_at.0))
        }
    };
    match () {
        () if theirs.revision <= ours.revision => ours,
        () if is_ahead => Line { revision: theirs.revision, unsaved: true, ..ours },
        () => theirs,
    }
}

/// The line in a new savepoint directory, where an earlier or a later one may be `there` already.
pub fn relocate(ours: Line, path: &str, there: Option<Line>) -> Line {
    let began = |line: &Line| line.runs.last().map(|run| run.started_at.0);
    match there {
        Some(theirs) if began(&theirs) > began(&ours) => theirs,
        there => {
            let revision = there.map_or(0, |theirs| theirs.revision);
            Line { path: path.to_owned(), revision, unsaved: true, ..ours }
        }
    }
}

/// A write would cut another's attempt short, so none is made while one has the line.
pub fn is_due(line: &Line) -> bool {
    line.unsaved && line.claim.is_none() && !line.path.is_empty() && !line.runs.is_empty()
}

fn saved(line: &mut Line) {
    (line.revision, line.unsaved) = (line.revision.saturating_add(1), false);
}

/// Takes in how a write went that nothing waits for, and tells whether the store answered.
pub fn note_result(resource: &Resource, line: &mut Line, result: Observation) -> bool {
    let before = line.revision;
    match result {
        Observation::Done(Effect::SaveLine) => saved(line),
        Observation::LineMoved(theirs) => *line = merge(resource, std::mem::take(line), *theirs),
        _ => {}
    }
    line.revision > before
}

pub fn save_between_attempts(decision: Decision) -> Decision {
    let status = &decision.status;
    let is_due = status.attempt.is_none() && status.line.as_ref().is_some_and(is_due);
    Decision { effect: decision.effect.clone().or(is_due.then_some(Effect::SaveLine)), ..decision }
}

pub fn saved_between_attempts(resource: &Resource, result: Observation) -> Decision {
    let mut status = resource.status.clone();
    let answered = status.line.as_mut().is_some_and(|line| note_result(resource, line, result));
    let wait = match status.phase {
        _ if answered => Duration::ZERO,
        Some(Phase::Pending | Phase::AwaitingApproval | Phase::RollingBack) => PENDING_POLL,
        _ => RETRY_INTERVAL,
    };
    Decision::after(wait, status)
}
