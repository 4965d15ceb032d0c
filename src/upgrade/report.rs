//! The one place that writes the phase, the conditions and the history.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use k8s_openapi::jiff::Timestamp;

use super::Code;
pub use super::text::shorten;
use crate::api::{Attempt, Finding, Outcome, Period, Phase, Role, Severity, Status, Step};

const HISTORY_LENGTH: usize = 10;
// Together these keep a status far below the API server's limit on the size of an object.
const MOST_FINDINGS: usize = 100;
const LONGEST_TEXT: usize = 4096;

pub fn phase(attempt: &Attempt) -> Phase {
    match (attempt.step, attempt.role) {
        (_, Role::Old) => Phase::RollingBack,
        (Step::Fetch | Step::Trial | Step::Gate, _) => Phase::Checking,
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
}

/// Ends the attempt. An unhappy ending takes its reason from the first error.
pub fn conclude(status: &mut Status, ending: Ending, now: Timestamp) {
    let Ending { phase, summary, started_at, previous_job_id, downtime } = ending;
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
    });
    let excess = status.history.len().saturating_sub(HISTORY_LENGTH);
    status.history.drain(..excess);
}

/// The text with a full stop, as messages from other programs often lack one.
pub fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end().trim_end_matches('.'))
}

fn tidy(findings: &mut Vec<Finding>) {
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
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
