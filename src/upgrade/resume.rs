//! A suspension and its end do not depend on the release that waits in `to`.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{Code, Decision, Resource, follow, report};
use crate::api::{Finding, Line, OnFailure, Phase, Spec, Status, Version};
use crate::gate;

/// The spec, with the version that ran last in the place of `to`.
pub fn with_running_version(resource: &Resource, line: Option<&Line>, spec: &Spec) -> Spec {
    let running = match line.filter(|line| line.current().is_some()) {
        // An empty version stands for the target's own values.
        Some(line) => follow::running_version(resource, line, spec).or(spec
            .target
            .capabilities()
            .has_spec
            .then(Version::default)),
        None => spec.from.clone(),
    };
    let Some(to) = running.filter(|it| !it.is_same_as(&spec.to)) else { return spec.clone() };
    // They lead to the version in `to`.
    Spec { to, move_state: Vec::new(), drop_state: Vec::new(), ..spec.clone() }
}

/// A job whose release is refused at its resumption comes back as it was. The release then has an
/// attempt of its own, so that the status ends on what is wrong with it.
pub fn follow_up(resource: &Resource, decision: &mut Decision, now: Timestamp) {
    let (before, status) = (&resource.status, &mut decision.status);
    let has_ended = status.history.last() != before.history.last();
    let Some(spec) = resource.spec.as_ref().ok().filter(|_| has_ended) else { return };
    let is_current = status.observed_generation == resource.generation;
    let was_previous = status.resumes_previous == Some(status.observed_generation);
    let message = match status.phase {
        Some(Phase::Pending | Phase::AwaitingApproval) => return,
        Some(Phase::Succeeded) if was_previous => {
            "The job has resumed. The release is checked again."
        }
        Some(Phase::Refused)
            if is_current
                && !was_previous
                && status.suspended_at.is_some()
                && is_still_stopped(status)
                && !(spec.suspend || spec.dry_run || resource.deleting)
                && spec.on_failure == OnFailure::Rollback
                && with_running_version(resource, before.line.as_ref(), spec).to != spec.to
                && !status.findings.iter().any(holds_for_any_version) =>
        {
            "The release is refused, so the version that was suspended resumes."
        }
        _ => {
            status.resumes_previous = None;
            return;
        }
    };
    status.resumes_previous = (!was_previous).then_some(resource.generation);
    report::announce(status, Phase::Pending, "Resuming", message, now);
    decision.wait = Some(Duration::ZERO);
}

fn is_still_stopped(status: &Status) -> bool {
    status.line.as_ref().and_then(Line::current).is_some_and(|run| run.final_savepoint().is_some())
}

fn holds_for_any_version(finding: &Finding) -> bool {
    use Code::{
        Aborted, AnotherCopyRuns, CheckInterrupted, JobReplaced, SavepointUnsound, SnapshotOutdated,
    };
    use gate::Code::{OffsetsExpired, TableAhead, TopicRecreated, TransactionAborted};
    let ours = [
        Aborted,
        AnotherCopyRuns,
        CheckInterrupted,
        JobReplaced,
        SavepointUnsound,
        SnapshotOutdated,
    ];
    let of_data = [OffsetsExpired, TableAhead, TopicRecreated, TransactionAborted];
    finding.is_error()
        && (ours.iter().any(|it| finding.is(it)) || of_data.iter().any(|it| finding.is(it)))
}
