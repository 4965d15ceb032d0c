//! What is different when the new version is one that ran before.

use super::upgrade::{Upgrade, about_state, declares, operators, uses};
use super::{Case, Code, Operator, OperatorRole, Origin, words};
use crate::api::{Finding, Severity};
use crate::savepoint::StateKind;

/// Also the reason in `status.abandonedState`.
pub const TAKEN_OUT: &str = "Taken out, as only the later version has it";

pub(super) fn taken_out(what: &str) -> String {
    format!("{TAKEN_OUT}: {what}.")
}

/// Gives up what only the later version has, and names what that version gave up.
pub(super) fn complete(case: &Case, findings: &mut Vec<Finding>) {
    let Some(new) = case.new.description() else { return };
    let upgrade = Upgrade::new(case, new);
    for finding in findings.iter_mut().filter(|it| it.is_error()) {
        let id = finding.operator_id.as_ref().and_then(|id| id.parse().ok());
        let Some(owner) = id.and_then(|id| Some(upgrade.owner(upgrade.saved(id)?))) else {
            continue;
        };
        let (name, label) = (finding.state.as_deref().unwrap_or_default(), owner.label());
        let (what, state) = match () {
            () if finding.is(Code::StateRemoved) => {
                (format!("the state '{name}' of {label}"), finding.state.clone())
            }
            () if finding.is(Code::FieldRemoved) => {
                let heirs = upgrade.heirs(owner.saved.id).iter();
                let fields =
                    heirs.filter_map(|it| it.readings.state(name)).flat_map(|it| &it.removed);
                let fields = Some(words::list(fields.cloned())).filter(|it| !it.is_empty());
                (format!("{} in '{name}' of {label}", fields.unwrap_or("a field".into())), None)
            }
            () if finding.is(Code::TimersUnclaimed) => (format!("the timers of {label}"), None),
            () => continue,
        };
        *finding = Finding { state, ..owner.warning(Code::StateDropped, taken_out(&what)) };
    }
    let is_sink = |it: &Operator| matches!(it.role, OperatorRole::Sink | OperatorRole::LegacySink);
    let later = case.old.and_then(|it| it.description()).into_iter().flat_map(operators);
    let mut sinks = later.filter(|it| is_sink(it));
    let replaces_a_sink = sinks.any(|later| operators(new).all(|it| it.id != later.id));
    findings.extend(operators(new).flat_map(|it| starts_empty(&upgrade, it, replaces_a_sink)));
}

fn starts_empty(upgrade: &Upgrade, operator: &Operator, replaces_a_sink: bool) -> Vec<Finding> {
    let finding = |what: String| {
        let message = format!("The later version did not keep {what}, so that would start empty.");
        Finding {
            operator_id: Some(operator.id.to_string()),
            uid: operator.uid.clone(),
            ..Finding::new(Severity::Warning, Code::StartsEmpty, message)
        }
    };
    let label = words::operator(operator);
    let mut states = operator.declared.iter();
    let Some(saved) = upgrade.inheritance(operator).filter(|saved| saved.has_state) else {
        let has_state = match operator.role {
            OperatorRole::Source => upgrade.inheritance(operator).is_none(),
            // What the sink in its place has yet to commit would reach neither.
            OperatorRole::Sink | OperatorRole::LegacySink => {
                replaces_a_sink && upgrade.inheritance(operator).is_none()
            }
            _ => upgrade.inheritance(operator).is_none() && states.next().is_some(),
        };
        return Vec::from_iter(has_state.then(|| finding(format!("the state of {label}"))));
    };
    let owner = upgrade.owner(saved);
    let is_saved = |name| owner.states_read_by(Some(operator)).iter().any(|it| it.0 == name);
    let lost = states.filter(|state| {
        // One that is registered late may simply not have been reached.
        let was_given_up = match owner.old {
            Some(later) => !declares(later, &state.name) && !uses(later, &state.name),
            None => state.origin == Origin::StartUp,
        };
        state.kind != StateKind::Timers && was_given_up && !is_saved(&state.name)
    });
    let lost = lost
        .map(|it| about_state(finding(format!("the state '{}' of {label}", it.name)), &it.name));
    let fields = operator.readings.states.iter().filter(|it| !it.connector && !it.added.is_empty());
    let fields = fields.map(|it| {
        let what = format!("{} in '{}' of {label}", words::list(it.added.iter().cloned()), it.name);
        about_state(finding(what), &it.name)
    });
    lost.chain(fields).collect()
}

/// The operators whose state the new version gets, for people.
pub fn kept_operators(case: &Case) -> String {
    let Some(new) = case.new.description() else { return String::new() };
    words::list(Upgrade::new(case, new).handovers().map(|it| it.owner.label()))
}
