//! The one place that writes the phase, the conditions and the history.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use k8s_openapi::jiff::Timestamp;

use super::{code, overflow};
pub use crate::api::shorten;
use crate::api::{
    Attempt, Cutover, Ending, Finding, Outcome, Period, Phase, RecoveryKind, Role, Run,
    STATUS_VERSION, Starting, Status, Step, Stopping, Trouble, Watch,
};
use crate::mask::Mask;

pub const REFUSED: &str = "Refused; the job was left as it is.";
pub const ALREADY_RUNS: &str = "The job already runs this version, so nothing was restarted.";
const HISTORY_LENGTH: usize = 10;
pub const LONGEST_TEXT: usize = 4096;

pub fn phase(attempt: &Attempt) -> Phase {
    use Step::{ClaimLine, Fetch, Gate, Identify, Secure, Standby, Trial, TrialMove};
    match (&attempt.step, attempt.role) {
        (Step::CleanUp(_), _) => attempt.phases.last().map_or(Phase::Checking, |it| it.phase),
        (_, Role::Old) => Phase::RollingBack,
        (Fetch | Identify | Trial | Secure | Gate | TrialMove | Standby | ClaimLine, _) => {
            Phase::Checking
        }
        (Step::Cancel(_), _) if attempt.may_roll_back() => Phase::RollingBack,
        (Step::Stop(_) | Step::Cutover | Step::Fence(_) | Step::Cancel(_), _) => Phase::Stopping,
        (Step::CancelFailing | Step::AwaitHistory, _) => Phase::Stopping,
        (Step::FindLatest | Step::Verify(_) | Step::Move | Step::ExtendLine, _) => Phase::Verifying,
        (Step::Start(_), _) => Phase::Restoring,
        (Step::Confirm(_), _) => Phase::Confirming,
    }
}

/// Sets the fields that show people what the line says.
pub fn mirror(status: &mut Status) {
    let Some(line) = &status.line else { return };
    let way_back =
        line.way_back().and_then(Run::final_savepoint).filter(|it| it.checkpoint_id.is_some());
    let is_suspended = status.suspended_at.is_some();
    status.way_back = way_back.filter(|_| !is_suspended).cloned().or(status.way_back.take());
    let run = line.current();
    status.job_id = run.map(|run| run.job_id.clone());
    if let (Some(job), Some(run)) = (&mut status.job, run) {
        job.name.clone_from(&run.name);
    }
    let before = status.watch.take();
    status.watch = run.filter(|run| !is_suspended || run.loss.is_some()).map(|run| Watch {
        since: run.judged_at.clone(),
        job_id: run.job_id.clone(),
        checkpoint_id: run.committed_id(),
        alarm: run.loss,
        trouble: before.filter(|it| it.job_id == run.job_id).and_then(|it| it.trouble),
    });
}

/// `Ready` is true only while the job is, whatever the last attempt achieved.
pub fn announce(status: &mut Status, phase: Phase, reason: &str, message: &str, now: Timestamp) {
    mirror(status);
    let watch = status.watch.as_ref().filter(|_| phase.shows_health());
    let ill = watch.and_then(|watch| Some((watch.reason()?, health(watch))));
    let (reason, message) = ill.as_ref().map_or((reason, message), |(it, text)| (it, text));
    let condition = |kind: &str, holds: bool| {
        let value = if holds { "True" } else { "False" };
        let unchanged = status.conditions.iter().find(|c| c.type_ == kind && c.status == value);
        Condition {
            type_: kind.to_owned(),
            status: value.to_owned(),
            reason: reason.to_owned(),
            message: shorten(message, LONGEST_TEXT),
            observed_generation: Some(status.observed_generation),
            last_transition_time: unchanged.map_or(Time(now), |c| c.last_transition_time.clone()),
        }
    };
    status.conditions = vec![
        condition("Ready", phase.is_success() && ill.is_none()),
        condition("Reconciling", !phase.is_final()),
        condition("Stalled", phase.is_failure() || ill.is_some()),
    ];
    status.phase = Some(phase);
    tidy(&mut status.findings);
    overflow::cut(status);
}

/// Says how the job is, between attempts.
pub fn show_health(status: &mut Status, trouble: Option<Trouble>, now: Timestamp) {
    status.version = STATUS_VERSION;
    mirror(status);
    if let Some(watch) = &mut status.watch {
        watch.trouble = trouble;
    }
    let ill = status.watch.as_ref().and_then(Watch::reason);
    let shown = status.conditions.first().map(|ready| &ready.reason);
    let is_due = |last: &&Outcome| {
        last.phase.shows_health() && shown != Some(ill.as_ref().unwrap_or(&last.reason))
    };
    // Dry runs of a rollback may have come since.
    let last = status.history.iter().rfind(|it| Some(it.phase) == status.phase);
    if let Some(Outcome { phase, reason, message, .. }) = last.filter(is_due).cloned() {
        announce(status, phase, &reason, &message, now);
    }
}

/// What is wrong with the job, and what to do about it.
pub fn health(watch: &Watch) -> String {
    let how = match (watch.alarm, watch.trouble) {
        (Some(RecoveryKind::CameBackEmpty), _) => {
            "came back with no state. No release goes out until you restore the state or accept \
             its loss. To restore it, set restoreFrom.latest. To accept the loss, add to \
             spec.accept: {code: CameBackEmpty, reason: ...}"
        }
        (Some(_), _) => {
            "came back from an older snapshot, and repeats output. Check its output, then change \
             retryNonce"
        }
        (None, Some(Trouble::JobDown)) => {
            "is down. restoreFrom.latest starts it from its newest snapshot"
        }
        (None, Some(Trouble::JobFailing)) => "is failing. `savegate history` shows why",
        (None, Some(Trouble::JobUnreachable)) => {
            "cannot be seen, because its JobManager does not answer. Savegate keeps trying"
        }
        (None, None) => "runs again",
    };
    format!("Job {} {how}.", watch.job_id)
}

pub struct Conclusion {
    pub ending: Ending,
    pub started_at: MicroTime,
    pub previous_job_id: Option<String>,
    pub approvers: Vec<String>,
    pub expected_downtime: Option<Period>,
    pub cutover: Cutover,
}

impl Conclusion {
    /// For an attempt that never came to a check.
    pub fn at_once(status: &Status, phase: Phase, summary: &str, now: Timestamp) -> Self {
        Self {
            ending: Ending { phase, reason: None, summary: summary.to_owned(), downtime: None },
            started_at: MicroTime(now),
            previous_job_id: status.job_id.clone(),
            approvers: Vec::new(),
            expected_downtime: None,
            cutover: Cutover::Savepoint,
        }
    }
}

/// Ends the attempt. An unhappy ending takes its reason from the first error.
pub fn conclude(status: &mut Status, conclusion: Conclusion, now: Timestamp) {
    let Conclusion { ending, started_at, previous_job_id, approvers, expected_downtime, cutover } =
        conclusion;
    let Ending { phase, reason, summary, downtime } = ending;
    // After `Failed`, `DecisionNeeded` has the choices.
    if matches!(phase, Phase::Refused | Phase::RolledBack) {
        for finding in status.findings.iter_mut().filter(|it| it.is_error() && it.fix.is_none()) {
            finding.fix = Some(code::usual_fix(finding));
        }
    }
    let mut errors = status.findings.iter().filter(|finding| finding.is_error());
    let (reason, message) = match errors.next() {
        None => (reason.unwrap_or(format!("{phase:?}")), summary),
        Some(first) => {
            let fix = first.fix.as_ref().map(|fix| format!(" Fix: {fix}")).unwrap_or_default();
            let more = match errors.count() {
                0 => String::new(),
                more => format!(" ({more} more in status.findings)"),
            };
            (first.code.clone(), format!("{summary} {}{fix}{more}", sentence(&first.message)))
        }
    };
    announce(status, phase, &reason, &message, now);
    status.attempt = None;
    status.plan.take_if(|_| phase.is_final());
    status.route.take_if(|_| phase.is_final() && status.before_dry_run.is_none());
    status.history.push(Outcome {
        attempt: status.attempts,
        generation: status.observed_generation,
        phase,
        reason,
        message: shorten(&message, 512),
        started_at,
        ended_at: MicroTime(now),
        job_id: status.job_id.clone(),
        savepoint: status.savepoint.clone(),
        previous_job_id,
        downtime,
        expected_downtime,
        cutover,
        approvers,
    });
    // The conditions are told anew from the ending that the status goes back to.
    let standing = status.before_dry_run.as_ref().and_then(|it| it.phase);
    let standing = status.history.iter().rposition(|it| Some(it.phase) == standing);
    if status.history.len() > HISTORY_LENGTH {
        status.history.remove(usize::from(standing == Some(0)));
    }
}

/// Masks all that a status says in words. The versions in it stay, since they may be started.
pub fn mask_status(status: &mut Status, mask: &Mask) {
    let step = status.attempt.as_mut().and_then(|attempt| match &mut attempt.step {
        Step::Stop(Stopping { requests, .. })
        | Step::Start(Starting { requests, .. })
        | Step::Fence(requests) => requests.rejection.as_mut(),
        Step::CleanUp(ending) => Some(&mut ending.summary),
        _ => None,
    });
    let cause = status.take_back.iter_mut().flat_map(|it| &mut it.cause);
    let findings = status.findings.iter_mut().chain(cause);
    let findings = findings.flat_map(|it| it.fix.iter_mut().chain([&mut it.message]));
    findings
        .chain(status.conditions.iter_mut().map(|it| &mut it.message))
        .chain(status.history.iter_mut().map(|it| &mut it.message))
        .chain(&mut status.schedule.error)
        .chain(status.versions.running.iter_mut().chain(&mut status.versions.wanted))
        .chain(status.answer.iter_mut().flat_map(|it| &mut it.error))
        .chain(step)
        .for_each(|text| mask.rewrite(text));
    // A finding that comes again differed from its stored self only until now.
    drop_repeats(&mut status.findings);
}

/// How many bytes a part of the resource takes in etcd, where `<`, `>` and `&` take six each.
pub fn size(part: &impl serde::Serialize) -> usize {
    let json = serde_json::to_string(part).unwrap_or_default();
    json.len() + 5 * ['<', '>', '&'].iter().map(|it| json.matches(*it).count()).sum::<usize>()
}

/// The text with a full stop, as messages from other programs often lack one.
pub fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end().trim_end_matches('.'))
}

fn drop_repeats(findings: &mut Vec<Finding>) {
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
}

fn tidy(findings: &mut Vec<Finding>) {
    drop_repeats(findings);
    // A warning that a policy refuses is listed once, as the refusal.
    let refused = findings.iter().filter(|it| it.is_error() && it.policy.is_some());
    let refused: HashSet<_> = refused.map(Finding::subject).collect();
    findings.retain(|it| it.is_error() || it.policy.is_some() || !refused.contains(&it.subject()));
    findings.sort_by_key(|finding| finding.severity);
}
