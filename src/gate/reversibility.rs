//! Whether the running version could take back what the new one will write, even from a checkpoint.

use super::upgrade::{Handover, Upgrade, declares, operators};
use super::{
    Code, Description, Moved, OperatorRole, Origin, Release, Resolution, connectors, words,
};
use crate::api::{Finding, Severity};
use crate::savepoint::StateKind;

/// With consent these pass once, and what they change cannot be changed back.
const FOR_GOOD: [Code; 11] = [
    Code::AggregateChanged,
    Code::FieldRemoved,
    Code::FieldRenamed,
    Code::KeyMoved,
    Code::PatternChanged,
    Code::QueryChanged,
    Code::StateDropped,
    Code::TimersUnclaimed,
    Code::TopicDropped,
    Code::ValueMisread,
    Code::WindowChanged,
];

/// Of an upgrade that passes with these `findings`.
pub fn reversibility(moved: &Moved, findings: &[Finding]) -> Option<Finding> {
    let case = moved.case();
    let upgrade = Upgrade::new(&case, case.new.description()?);
    (!findings.iter().any(Finding::is_error)).then_some(())?;
    let mut obstacles = Vec::from_iter(match upgrade.old {
        Some(old) => of_the_job(moved, old, upgrade.new),
        None => Some("the running version is not known".to_owned()),
    });
    let for_good = findings.iter().filter(|it| FOR_GOOD.iter().any(|code| it.is(code)));
    obstacles.extend(for_good.map(|it| match it.uid.as_ref().or(it.operator_id.as_ref()) {
        Some(operator) => format!("it goes ahead despite {} on '{operator}'", it.code),
        None => format!("it goes ahead despite {}", it.code),
    }));
    obstacles.extend(upgrade.handovers().filter_map(|it| of_an_operator(&it)));
    obstacles.dedup();
    let additions = additions(&upgrade);
    let (code, message) = if !obstacles.is_empty() {
        (Code::OneWay, format!("The release is one-way: {}.", words::list(obstacles)))
    } else if !additions.is_empty() {
        let additions = words::list(additions);
        let message = format!("The release can be rolled back, without what it adds: {additions}.");
        (Code::ReversibleByDropping, message)
    } else {
        (Code::Reversible, "The release can be rolled back with all its state.".to_owned())
    };
    Some(Finding::new(Severity::Info, code, message))
}

fn of_the_job(moved: &Moved, old: &Description, new: &Description) -> Option<String> {
    let format = |job: &Description| Release::of(&job.flink_version).metadata_version();
    if format(old) != format(new) {
        let (old, new) = (&old.flink_version, &new.flink_version);
        Some(format!("Flink {old} cannot read what Flink {new} writes"))
    } else if old.backend != new.backend && operators(new).any(|it| it.keyed) {
        Some(format!("the {:?} backend cannot read a checkpoint of {:?}", old.backend, new.backend))
    } else {
        moved.moves.changes_offsets().then(|| "a source's offsets cannot be put back".to_owned())
    }
}

fn of_an_operator(Handover { owner, heir }: &Handover) -> Option<String> {
    let label = owner.label();
    if heir.conversion.as_ref().is_some_and(|it| it.widens) {
        return Some(format!("a number in {label} gets a wider type"));
    }
    let old = owner.old?;
    let mut added = heir.declared.iter().filter(|it| !declares(old, &it.name));
    if let Some(state) = added.find(|it| it.needs_its_classes) {
        let (name, class) = (&state.name, &state.value_type);
        return Some(format!(
            "the running version may fail on the class {class} in '{name}' of {label}"
        ));
    }
    let is_rewritten = |name: &str, result| {
        let (before, now) = (old.readings.state(name), heir.readings.state(name));
        let has_other_constants = before.map(|it| &it.constants) != now.map(|it| &it.constants);
        // Flink leaves out the fields of a POJO or a record that a version does not know.
        let only_adds_fields = now.is_some_and(|it| !it.added.is_empty() && it.classes.is_empty());
        match result {
            Resolution::AfterMigration => has_other_constants || !only_adds_fields,
            _ => has_other_constants,
        }
    };
    let mut saved = heir.saved.iter();
    let state =
        saved.find(|it| it.serializers.iter().any(|part| is_rewritten(&it.name, part.result)))?;
    Some(format!(
        "it writes '{}' of {label} in a form that the running version may not read",
        state.name
    ))
}

fn additions(upgrade: &Upgrade) -> Vec<String> {
    let mut all = Vec::new();
    for operator in operators(upgrade.new) {
        let label = words::operator(operator);
        let mut states = operator.declared.iter();
        let Some(owner) = upgrade.inheritance(operator).map(|saved| upgrade.owner(saved)) else {
            let is_source =
                matches!(operator.role, OperatorRole::Source | OperatorRole::LegacySource);
            all.extend((is_source || states.next().is_some()).then(|| format!("operator {label}")));
            continue;
        };
        let Some(old) = owner.old else { continue };
        let states = states.filter(|it| it.origin != Origin::Guess && !declares(old, &it.name));
        let states = states.filter(|it| it.kind != StateKind::Timers);
        all.extend(states.map(|it| format!("the state '{}' of {label}", it.name)));
        let fields = operator.readings.states.iter().filter(|it| !it.connector);
        all.extend(fields.flat_map(|it| &it.added).map(|field| format!("the field {field}")));
        if let (OperatorRole::Source, Some(before)) = (operator.role, connectors::topics(old)) {
            let topics = connectors::topics(operator).into_iter().flatten();
            all.extend(
                topics.filter(|it| !before.contains(it)).map(|it| format!("the topic {it}")),
            );
        }
    }
    all
}
