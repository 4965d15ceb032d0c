//! What the gate could not see passes only if nothing that bears on it has changed.

use super::upgrade::{Handover, Upgrade};
use super::{Code, Description, Unchecked, connectors, states, words};
use crate::api::Finding;
use crate::savepoint::OperatorId;

pub fn all(upgrade: &Upgrade) -> Vec<Finding> {
    let each = upgrade.handovers().flat_map(|it| [unseen(upgrade, &it), in_flight(upgrade, &it)]);
    each.chain([empty(upgrade), drained(upgrade)]).flatten().collect()
}

fn unseen(upgrade: &Upgrade, handover: &Handover) -> Option<Finding> {
    let Handover { owner, heir } = handover;
    let names = states::unchecked(upgrade, handover);
    let mut parts: Vec<String> = names.iter().map(|name| format!("'{name}'")).collect();
    parts.extend(unnamed(handover).filter(|_| !handover.is_unchanged()).map(str::to_owned));
    // State in the wrong hands is refused already, and no consent would help.
    if parts.is_empty() || states::in_wrong_hands(upgrade, handover).is_some() {
        return None;
    }
    let (code, why, remedy) = match &heir.unchecked {
        None => (
            Code::StateUnchecked,
            "Its name or type is worked out only as the job runs".to_owned(),
            "Register it in `open()`.",
        ),
        Some(Unchecked::Connector) => {
            (Code::ConnectorUnchecked, "The check never opens sources and sinks".to_owned(), REVIEW)
        }
        Some(Unchecked::ForeignOperator) => (
            Code::OperatorUnchecked,
            format!(
                "The check never opens an operator such as {}",
                connectors::simple_name(&heir.class)
            ),
            REVIEW,
        ),
        Some(Unchecked::RehearsalOff) => (
            Code::OperatorUnchecked,
            "The rehearsal is off".to_owned(),
            "Remove `rehearsal: Disabled` or `--no-rehearsal`.",
        ),
        Some(Unchecked::OpenFailed { error, .. }) => (
            Code::OperatorUnchecked,
            format!("It failed to open in the rehearsal: {error}"),
            "Give the probe what `open()` needs.",
        ),
    };
    let (change, fix) = match owner.old {
        Some(_) => ("Code or settings that affect that state have changed", remedy.to_owned()),
        None => (
            "There is no running version to compare it with",
            format!(
                "Name the running version, in `from` or with `--from-jar`. If nothing has \
                changed, the check passes. {remedy}"
            ),
        ),
    };
    let message = format!(
        "State of {} could not be checked: {}. {why}. {change}.",
        owner.label(),
        words::list(parts)
    );
    let state = if let [name] = names[..] { Some(name.to_owned()) } else { None };
    Some(Finding { state, ..owner.error(code, message).with_fix(fix) })
}

const REVIEW: &str = "See that the new version gives that state the same name and type.";

/// State of which not even the names are known.
fn unnamed(Handover { owner, heir }: &Handover) -> Option<&'static str> {
    let saved = owner.saved;
    if saved.keyed_layout.is_some() {
        let is_listed =
            saved.keyed_states_complete || heir.key.is_some() || heir.unreadable.is_some();
        return (!is_listed).then_some("keyed states that could not be listed");
    }
    let is_explained = !saved.operator_states.is_empty()
        || saved.has_coordinator_state
        || saved.has_channel_state
        || connectors::is_framework(heir);
    (saved.state_bytes > 0 && !is_explained && heir.unchecked.is_some()).then_some("raw state")
}

fn empty(upgrade: &Upgrade) -> Option<Finding> {
    let message = "The savepoint holds no state, not even a source's position. The new version \
                   starts wherever its sources are set to start.";
    upgrade.stateful().next().is_none().then(|| Finding::warning(Code::SavepointEmpty, message))
}

fn drained(upgrade: &Upgrade) -> Option<Finding> {
    let message = "The savepoint was taken by a stop that drained the job. All its event-time \
                   timers and windows have already fired.";
    let finding = Finding::error(Code::SavepointDrained, message);
    upgrade.snapshot.drained.then(|| finding.with_fix("Use a savepoint from before that stop."))
}

/// A trial's records are never restored, and the savepoint that follows it holds none.
fn in_flight(upgrade: &Upgrade, Handover { owner, heir }: &Handover) -> Option<Finding> {
    if !owner.saved.has_channel_state || upgrade.format.is_some() {
        return None;
    }
    let before = upgrade.old.and_then(|old| wiring(old, owner.saved.id));
    let why = match before {
        None => "Without the running version, its inputs, outputs and record types are not known",
        _ if before == wiring(upgrade.new, heir.id) => return None,
        _ => "Its inputs, outputs or record types have changed, so they may be misread or lost",
    };
    let message =
        format!("This unaligned checkpoint holds records in flight at {}. {why}.", owner.label());
    Some(owner.error(Code::InFlightRecords, message).with_fix("Upgrade from a savepoint."))
}

/// How records reach and leave a chain. Flink keeps those in flight under its first and last ID.
#[derive(PartialEq)]
struct Wiring<'a> {
    is_first: bool,
    is_last: bool,
    channels: Vec<&'a str>,
    /// The heads of the chains before it and after it.
    inputs: Vec<Option<OperatorId>>,
    outputs: Vec<Option<OperatorId>>,
}

fn wiring(job: &Description, id: OperatorId) -> Option<Wiring<'_>> {
    let mut vertices = job.vertices.iter().enumerate();
    let (index, chain) = vertices.find(|(_, it)| it.operators.iter().any(|it| it.id == id))?;
    let head = |index: usize| Some(job.vertices.get(index)?.operators.first()?.id);
    let readers = (job.vertices.iter().enumerate())
        .filter(|(_, vertex)| vertex.inputs.iter().any(|input| input.vertex == index));
    let mut outputs: Vec<_> = readers.map(|(reader, _)| head(reader)).collect();
    outputs.sort_unstable();
    Some(Wiring {
        is_first: head(index) == Some(id),
        is_last: chain.operators.last()?.id == id,
        channels: chain.operators.iter().filter_map(|it| it.channels.as_deref()).collect(),
        inputs: chain.inputs.iter().map(|input| head(input.vertex)).collect(),
        outputs,
    })
}
