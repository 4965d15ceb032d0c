//! A checked plan that waits for an approval or a maintenance window.
//!
//! No attempt is under way meanwhile. The release begins a new one, which checks everything again
//! and goes on only if it arrives at the same plan.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::ids::derive_id;
use super::report::{self, Conclusion};
use super::{Code, Decision, Observation, Resource, Transition, requests, schedule};
use crate::api::{
    Attempt, Finding, MoveStatus, Phase, Plan, Purpose, Severity, Spec, Status, Trait,
    minor_version,
};
use crate::gate::{self, Description};
use crate::policy::{self, Clearance};

const POLL: Duration = Duration::from_secs(2);

/// The plan that an attempt has checked.
pub fn plan(
    resource: &Resource,
    attempt: &Attempt,
    findings: &[Finding],
    job: &Description,
    moves: Option<&MoveStatus>,
) -> Plan {
    let warnings = findings.iter().filter(|it| it.severity == Severity::Warning);
    let warnings: BTreeSet<_> = warnings
        .filter(|it| it.policy.is_none() && !it.is(Code::KeepsRestarting))
        .map(|it| (&it.code, &it.operator_id, &it.state))
        .collect();
    let Attempt { inputs, previous, old_job_id, target_revision, cluster, .. } = attempt;
    let templates = cluster.workloads.as_ref().map(|marks| &marks.templates);
    let is_rollback = attempt.purpose == Purpose::Revert;
    // A failing job's newest snapshot may be another by the time of the approval.
    let restore_from = inputs.restore_from.clone().filter(|_| !is_rollback);
    let inputs = &Spec { restore_from, ..inputs.clone() };
    let checked = json!([inputs, previous, old_job_id, target_revision, templates, warnings]);
    let images: BTreeSet<_> = attempt.images.values().chain(job.images.values()).collect();
    let checked = checked.to_string();
    let parts = [&checked].into_iter().chain(moves.map(|moves| &moves.digest));
    let digest = derive_id(&Vec::from_iter(parts.chain(images).map(|it| &**it)));
    let id = match &resource.status.plan {
        Some(known) if known.digest == digest => known.id.clone(),
        _ => derive_id(&[&attempt.id, &digest])[..12].to_owned(),
    };
    let runs = &cluster.flink_version;
    let is_fresh_or_resumed = matches!(attempt.purpose, Purpose::FirstStart | Purpose::Resume);
    let traits = [
        (Trait::DropsState, !inputs.drop_state.is_empty()),
        (Trait::MovesState, findings.iter().any(|it| it.is(gate::Code::StateMoved))),
        (Trait::Accepts, !inputs.accept.is_empty()),
        (Trait::HasWarnings, !warnings.is_empty()),
        (Trait::ChangesFlink, minor_version(runs) != minor_version(&job.flink_version)),
        (Trait::Restores, attempt.is_restore() && !is_fresh_or_resumed),
        (Trait::KeepsRestarting, findings.iter().any(|it| it.is(Code::KeepsRestarting))),
        (Trait::OneWay, findings.iter().any(|it| it.is(gate::Code::OneWay))),
    ];
    Plan {
        id,
        digest,
        sha256: inputs.to.sha256.clone(),
        traits: traits.into_iter().filter_map(|(name, holds)| holds.then_some(name)).collect(),
        interrupts: interrupts(attempt) && !is_rollback,
        expected_downtime: attempt.expected_downtime,
        request: attempt.reverting.request.clone(),
        released: false,
    }
}

/// Whether it stops a healthy job.
pub fn interrupts(attempt: &Attempt) -> bool {
    attempt.rewinds() || (!attempt.is_restore() && attempt.purpose != Purpose::Adopt)
}

/// The plan that is waiting, unless something else is to be done first.
pub fn waiting(resource: &Resource) -> Option<&Plan> {
    let status = &resource.status;
    let undisturbed = status.observed_generation == resource.generation
        && status.attempt.is_none()
        && requests::pending(resource).is_none()
        && !schedule::is_due(resource)
        && !resource.deleting;
    status.plan.as_ref().filter(|plan| !plan.released && undisturbed)
}

pub fn enter(mut t: Transition, plan: Plan, clearance: Clearance) -> Decision {
    let (phase, reason, summary) = headline(t.resource, &plan, &clearance);
    t.status.plan = Some(plan);
    t.status.findings.extend(clearance.obstacles.into_iter().chain(clearance.notes));
    t.end_for(Some(reason), phase, summary)
}

pub fn decide(resource: &Resource, plan: &Plan, seen: Observation, now: Timestamp) -> Decision {
    let mut status = resource.status.clone();
    match seen {
        Observation::Clearance(clearance) if clearance.obstacles.is_empty() => {
            status.plan = Some(Plan { released: true, ..plan.clone() });
            let message = "The wait is over. The plan is checked again before the stop.";
            report::announce(&mut status, Phase::Pending, "Released", message, now);
            Decision { status, effect: None, wait: Some(Duration::ZERO) }
        }
        Observation::Clearance(clearance) => keep_waiting(resource, status, plan, clearance, now),
        _ => Decision { status, effect: None, wait: Some(POLL) },
    }
}

/// A person has turned the plan down.
pub fn abort(status: &mut Status, now: Timestamp) {
    forget_clearance(status);
    status.findings.push(Finding::error(Code::Aborted, "A person turned the plan down."));
    status.attempts = status.attempts.saturating_add(1);
    let ending = Conclusion::at_once(status, Phase::Refused, report::REFUSED, now);
    report::conclude(status, ending, now);
}

fn keep_waiting(
    resource: &Resource,
    mut status: Status,
    plan: &Plan,
    clearance: Clearance,
    now: Timestamp,
) -> Decision {
    let (phase, reason, message) = headline(resource, plan, &clearance);
    forget_clearance(&mut status);
    status.findings.extend(clearance.obstacles.into_iter().chain(clearance.notes));
    report::announce(&mut status, phase, &reason, &message, now);
    Decision { status, effect: None, wait: Some(POLL) }
}

fn forget_clearance(status: &mut Status) {
    use policy::Code::{ApprovalNeeded, Approved, Frozen, InvalidPolicy, OutsideWindow};
    let codes = [ApprovalNeeded, Approved, Frozen, InvalidPolicy, OutsideWindow];
    status.findings.retain(|finding| codes.iter().all(|code| finding.code != code.as_ref()));
}

fn headline(resource: &Resource, plan: &Plan, clearance: &Clearance) -> (Phase, String, String) {
    let (code, cause) = clearance.obstacles.first().map_or(("", ""), |it| (&it.code, &it.message));
    let message = format!("Plan {} has passed its check. {cause}", plan.id);
    if code != policy::Code::ApprovalNeeded.as_ref() {
        return (Phase::Pending, code.to_owned(), message);
    }
    let Resource { namespace, name, .. } = resource;
    let command = format!("kubectl savegate approve {name} -n {namespace} --plan {}", plan.id);
    (Phase::AwaitingApproval, "AwaitingApproval".to_owned(), format!("{message} Run: {command}"))
}
