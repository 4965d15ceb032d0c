//! Consent to lose state: what it excuses, and what it does not.

use super::upgrade::{Owner, Upgrade};
use super::{Code, words};
use crate::api::{Finding, Severity, Waiver};
use crate::savepoint::OperatorId;

/// A finding that has yet to meet the waivers.
pub struct Objection {
    pub finding: Finding,
    /// `None` if no waiver helps: Flink would reject the job, crash, or misuse the state.
    loss: Option<Loss>,
}

struct Loss {
    operator: OperatorId,
    state: Option<String>,
    what: String,
}

impl Objection {
    pub fn firm(finding: Finding) -> Self {
        Self { finding, loss: None }
    }

    /// A loss that a waiver of the operator excuses, or of the state that `finding` names.
    pub fn loss(finding: Finding, operator: OperatorId, what: String) -> Self {
        let state = finding.state.clone();
        Self { finding, loss: Some(Loss { operator, state, what }) }
    }

    pub fn is_excused_by(&self, waiver: &Waiver) -> bool {
        self.loss.as_ref().is_some_and(|loss| covers(waiver, loss.operator, loss.state.as_deref()))
    }
}

pub fn dropped(waiver: &Waiver, what: &str) -> String {
    format!("Dropped by consent ({}): {what}.", waiver.reason)
}

pub fn names(waiver: &Waiver, operator: OperatorId) -> bool {
    OperatorId::from_uid(&waiver.operator) == operator
        || waiver.operator.parse::<OperatorId>().is_ok_and(|id| id == operator)
}

/// Whether the waiver covers one state of the operator or, with `None`, all of it.
pub fn covers(waiver: &Waiver, operator: OperatorId, state: Option<&str>) -> bool {
    names(waiver, operator) && (waiver.state.is_none() || waiver.state.as_deref() == state)
}

/// Turns each excused loss into a warning, and reports the waivers that excuse nothing.
pub fn apply(upgrade: &Upgrade, objections: Vec<Objection>) -> Vec<Finding> {
    let idle = (upgrade.waivers.iter())
        .filter(|waiver| !objections.iter().any(|objection| objection.is_excused_by(waiver)));
    let idle: Vec<Finding> = idle.map(|waiver| unused(upgrade, waiver, &objections)).collect();
    let settled = objections.into_iter().map(|objection| {
        let waiver = upgrade.waivers.iter().find(|waiver| objection.is_excused_by(waiver));
        match (waiver, objection.loss) {
            (Some(waiver), Some(loss)) => Finding {
                severity: Severity::Warning,
                code: Code::StateDropped.as_ref().to_owned(),
                message: dropped(waiver, &loss.what),
                fix: None,
                ..objection.finding
            },
            _ => objection.finding,
        }
    });
    settled.chain(idle).collect()
}

fn unused(upgrade: &Upgrade, waiver: &Waiver, objections: &[Objection]) -> Finding {
    let entry = match &waiver.state {
        Some(state) => format!("The dropState entry for state '{state}' of '{}'", waiver.operator),
        None => format!("The dropState entry for '{}'", waiver.operator),
    };
    let Some(owner) = upgrade.stateful().find(|owner| names(waiver, owner.saved.id)) else {
        let known = words::list(upgrade.stateful().map(|owner| owner.handle()));
        let message = format!("{entry} matches no operator with state in the savepoint.");
        return Finding::warning(Code::WaiverUnused, message)
            .with_fix(format!("Remove it, or name one of: {known}."));
    };
    let (why, fix) = why_unused(&owner, waiver, objections);
    let finding = owner.warning(Code::WaiverUnused, format!("{entry} {why}.")).with_fix(fix);
    Finding { state: waiver.state.clone(), ..finding }
}

fn why_unused(owner: &Owner, waiver: &Waiver, objections: &[Objection]) -> (String, String) {
    let is_saved = |wanted: &str| owner.states().any(|(name, _)| name == wanted);
    if waiver.state.as_deref().is_some_and(|state| !is_saved(state)) {
        let why = format!("matches none of its states, which are {}", owner.holdings());
        return (why, "Remove it, or correct the state's name.".to_owned());
    }
    let id = Some(owner.saved.id.to_string());
    let mut findings = objections.iter().map(|objection| &objection.finding);
    match findings.find(|finding| finding.is_error() && finding.operator_id == id) {
        Some(error) => {
            (format!("does not cover {}", error.code), "Follow that finding's fix.".to_owned())
        }
        None => (
            "drops nothing: the new version claims that state, so Flink restores it".to_owned(),
            format!("Remove it. Give the state a new name, or {}.", owner.start_afresh()),
        ),
    }
}
