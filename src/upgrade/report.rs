//! The one place that writes the phase, the conditions and the history.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use k8s_openapi::jiff::Timestamp;

use super::Code;
pub use crate::api::shorten;
use crate::api::{Attempt, Finding, Outcome, Period, Phase, Role, Severity, Status, Step, Watch};

pub const REFUSED: &str = "Refused; the job was left as it is.";
const HISTORY_LENGTH: usize = 10;
// Together these keep a status far below the API server's limit on the size of an object.
const MOST_FINDINGS: usize = 100;
const LONGEST_TEXT: usize = 4096;

pub fn phase(attempt: &Attempt) -> Phase {
    match (attempt.step, attempt.role) {
        (_, Role::Old) => Phase::RollingBack,
        (Step::Fetch | Step::Trial | Step::Gate | Step::Standby, _) => Phase::Checking,
        (Step::Cancel, _) if attempt.may_roll_back() => Phase::RollingBack,
        (Step::Stop | Step::Clear | Step::Retire | Step::Cancel, _) => Phase::Stopping,
        (Step::Verify, _) => Phase::Verifying,
        (Step::Start, _) => Phase::Restoring,
        (Step::Confirm, _) => Phase::Confirming,
    }
}

pub fn announce(status: &mut Status, phase: Phase, reason: &str, message: &str, now: Timestamp) {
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
        condition("Ready", phase.is_success()),
        condition("Reconciling", !phase.is_final()),
        condition("Stalled", phase.is_failure()),
    ];
    status.phase = Some(phase);
    tidy(&mut status.findings);
}

/// How an attempt ends.
pub struct Ending {
    pub phase: Phase,
    pub summary: String,
    pub started_at: MicroTime,
    pub previous_job_id: Option<String>,
    pub downtime: Option<Period>,
    pub approvers: Vec<String>,
    /// Whether the job that it leaves is one that it started.
    pub started: bool,
}

impl Ending {
    /// For one that never came to a check.
    pub fn at_once(status: &Status, phase: Phase, summary: &str, now: Timestamp) -> Self {
        Self {
            phase,
            summary: summary.to_owned(),
            started_at: MicroTime(now),
            previous_job_id: status.job_id.clone(),
            downtime: None,
            approvers: Vec::new(),
            started: false,
        }
    }
}

/// Ends the attempt. An unhappy ending takes its reason from the first error.
pub fn conclude(status: &mut Status, ending: Ending, now: Timestamp) {
    let Ending { phase, summary, started_at, previous_job_id, downtime, approvers, started } =
        ending;
    let mut errors = status.findings.iter().filter(|finding| finding.is_error());
    let (reason, message) = match errors.next() {
        None => (format!("{phase:?}"), summary),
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
    status.watch = watch(status, phase, started, now);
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
        approvers,
    });
    let excess = status.history.len().saturating_sub(HISTORY_LENGTH);
    status.history.drain(..excess);
}

/// What happens to a job that was left alone is not overlooked for an attempt having come between.
fn watch(status: &Status, phase: Phase, started: bool, now: Timestamp) -> Option<Watch> {
    let job_id = status.job_id.clone().filter(|_| status.suspended_at.is_none())?;
    if let Some(watch) = status.watch.clone().filter(|_| !started) {
        return Some(Watch { alarm: watch.alarm.filter(|_| phase != Phase::Succeeded), ..watch });
    }
    let restored = status.savepoint.as_ref().and_then(|it| it.checkpoint_id).filter(|_| started);
    // A job that is confirmed has completed a later one.
    let confirmed = status.job.as_ref().is_some_and(|job| !job.unconfirmed);
    let checkpoint_id = restored.map(|id| id.saturating_add(confirmed.into()));
    Some(Watch { since: MicroTime(now), job_id, checkpoint_id, alarm: None })
}

/// The text with a full stop, as messages from other programs often lack one.
pub fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end().trim_end_matches('.'))
}

fn tidy(findings: &mut Vec<Finding>) {
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
    // A warning that a policy refuses is listed once, as the refusal.
    let refused = findings.iter().filter(|it| it.is_error() && it.policy.is_some());
    let refused: HashSet<_> = refused.map(Finding::subject).collect();
    findings.retain(|it| it.is_error() || it.policy.is_some() || !refused.contains(&it.subject()));
    findings.sort_by_key(|finding| finding.severity);
    if findings.len() > MOST_FINDINGS {
        let omitted = findings.len() - (MOST_FINDINGS - 1);
        findings.truncate(MOST_FINDINGS - 1);
        let note = format!("{omitted} more findings do not fit in the status.");
        findings.push(
            Finding::new(Severity::Info, Code::FindingsOmitted, note)
                .with_fix("`savegate check` lists them all."),
        );
    }
    for finding in findings {
        finding.message = shorten(&finding.message, LONGEST_TEXT);
        // A command that is cut off could do harm, so the choices stay whole.
        if finding.code != Code::DecisionNeeded.as_ref() {
            finding.fix = finding.fix.as_deref().map(|fix| shorten(fix, LONGEST_TEXT));
        }
    }
}
