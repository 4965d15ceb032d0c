//! What the snapshot says about the job's sources and sinks, and what their servers say.

use super::Examined;
use crate::api::{Attempt, Confirm, Finding, Purpose, Step};
use crate::gate::{self, Case, DataCase, ExternalState, Moment, Report};
use crate::savepoint::Connectors;
use crate::upgrade::{Code, Fault, downtime, settings};

pub fn judge(attempt: &Attempt, seen: &Examined) -> Result<Vec<Finding>, Fault> {
    let (moment, nothing) = (moment(attempt), ExternalState::default());
    let (external_state, unchecked) = match &seen.external_state {
        None => return Ok(Vec::new()),
        Some(Ok(external_state)) => (external_state, None),
        Some(Err(fault)) if moment == Moment::AfterStop => {
            let message =
                format!("Brokers and catalogs were not asked again after the stop. {fault}");
            (&nothing, Some(Finding::warning(Code::DataUnchecked, message)))
        }
        Some(Err(fault)) if fault.is_permanent() => return Ok(vec![*fault.finding.clone()]),
        Some(Err(fault)) => return Err(fault.clone()),
    };
    let jobs: Vec<_> = attempt.old_job_id.iter().chain([&attempt.new_job_id]).cloned().collect();
    let mut findings = gate::judge_data(&DataCase {
        snapshot: seen.snapshot,
        connectors: seen.connectors,
        millis: seen.written_at.map(|time| time.as_millisecond()),
        new: seen.new.and_then(Report::description),
        old: seen.previous(attempt),
        external_state,
        jobs: &jobs,
        moment,
    });
    findings.extend(unchecked);
    Ok(findings)
}

/// A topic that a release took out has been read before, and its offsets are gone.
pub fn read_again(attempt: &Attempt, seen: &Examined) -> Option<Finding> {
    let job = seen.new?.description().filter(|_| attempt.purpose == Purpose::Revert)?;
    let topics = Vec::from_iter(gate::unread_topics(job, seen.connectors));
    (!topics.is_empty()).then(|| {
        let message = format!(
            "The earlier version would read {} from the start, as the job has no offsets for it.",
            topics.join(", ")
        );
        Finding::error(Code::TopicReadAgain, message)
            .with_fix("Put that version in `to`, without the topic.")
    })
}

/// What a session upgrade would find beyond the gate, short of asking any cluster or broker.
pub fn judge_offline(case: &Case, connectors: &Connectors) -> Vec<Finding> {
    let (new, old) = (case.new.description(), case.old.and_then(Report::description));
    let mut findings = gate::judge_data(&DataCase {
        snapshot: case.snapshot,
        connectors,
        millis: None,
        new,
        old,
        external_state: &ExternalState::default(),
        jobs: &[],
        moment: Moment::BeforeStop {
            likely_downtime: downtime::ON_A_SESSION,
            longest_downtime: Confirm::default().timeout,
        },
    });
    findings.extend(gate::missing_part_files(case, false));
    findings
        .extend(new.into_iter().flat_map(|it| gate::invalid_options("the new version", it, None)));
    let old = old.map(|old| &old.recovery);
    findings.extend(new.and_then(|new| settings::less_recoverable(old, None, &new.recovery)));
    findings
}

/// Where the attempt stands, as far as the job's data goes.
pub fn moment(attempt: &Attempt) -> Moment {
    if attempt.step != Step::Gate {
        return Moment::AfterStop;
    }
    if attempt.is_restore() {
        return Moment::BeforeRestore;
    }
    Moment::BeforeStop {
        likely_downtime: downtime::to_allow_for(attempt),
        longest_downtime: attempt.inputs.confirm.timeout,
    }
}
