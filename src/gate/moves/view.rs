//! The upgrade as it is once the moves are made. The rules judge this, and know of no move.
//!
//! The new version's operators take the IDs of the state that they get, rather than the other way
//! round, so that findings name operators as the manifest does.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use super::{Moves, Wishes};
use crate::api::{Finding, Waiver};
use crate::gate::upgrade::operators;
use crate::gate::waivers::covers;
use crate::gate::{
    Case, Code, Description, Format, Operator, Report, connectors, going_back,
    has_canonical_format, judge,
};
use crate::savepoint::{OperatorId, SavedState, Snapshot, StateKind};

/// What the new version would crash on, or not find, in a snapshot that a move has written.
const FAULTS_OF_A_MOVE: [Code; 8] = [
    Code::EntriesDamaged,
    Code::EntriesUnreadable,
    Code::KeyIncompatible,
    Code::KeyMoved,
    Code::ProbeUnavailable,
    Code::ProgramFailed,
    Code::SerializerIncompatible,
    Code::StateUnreadable,
];

pub struct Moved<'a> {
    pub moves: Moves,
    goes_back: bool,
    unmoved: Case<'a>,
    snapshot: Cow<'a, Snapshot>,
    new: Cow<'a, Report>,
    old: Option<Cow<'a, Report>>,
    /// Those that no move has carried out.
    waivers: Vec<Waiver>,
}

impl<'a> Moved<'a> {
    pub fn new(unmoved: Case<'a>, wishes: Wishes) -> Self {
        let mut moves = Moves::plan(&unmoved, wishes);
        if unmoved.new.description().is_none() {
            moves = Moves::default();
        }
        let gone = moves.dropped_hooks.iter().map(|hook| OperatorId::from_uid(hook));
        let gone = Vec::from_iter(gone.chain(moves.dropped.iter().copied()));
        let is_left = |it: &&Waiver| !gone.iter().any(|id| covers(it, *id, None));
        let mut moved = Self {
            waivers: unmoved.waivers.iter().filter(is_left).cloned().collect(),
            snapshot: Cow::Borrowed(unmoved.snapshot),
            new: Cow::Borrowed(unmoved.new),
            old: unmoved.old.map(Cow::Borrowed),
            goes_back: wishes.goes_back,
            moves,
            unmoved,
        };
        if !moved.moves.is_empty() || moved.moves.by_plan {
            moved.apply();
        }
        moved
    }

    /// As in [`Case::format`], which can be chosen only once the moves are known.
    pub fn expect_format(&mut self, format: Option<Format>) {
        self.unmoved.format = format;
    }

    pub fn unmoved(&self) -> &Case<'a> {
        &self.unmoved
    }

    pub fn case(&self) -> Case<'_> {
        let (snapshot, new, old) = (&*self.snapshot, &*self.new, self.old.as_deref());
        Case { snapshot, new, old, waivers: &self.waivers, ..self.unmoved }
    }

    /// Whether the new version can take the moved snapshot over without loss. Errors come first.
    pub fn judge(&self) -> Vec<Finding> {
        let mut findings = self.moves.findings.clone();
        if self.moves.lacks_canonical_format(self.unmoved.snapshot)
            && !has_canonical_format(&self.case())
        {
            let message = "Keyed state is rewritten into the canonical format, which ForSt and \
                           asynchronous state do not have.";
            let fix = "Keep the state as it is, and copy it into one of another name in your code.";
            findings.push(Finding::error(Code::MoveNeedsCanonical, message).with_fix(fix));
        }
        // Savegate would copy state for a job that may not read it.
        if !self.moves.is_empty() && self.new.description().is_some_and(|new| new.locked_out) {
            let message =
                "The job cannot read this snapshot's `_metadata`, so its state is not moved.";
            let fix = "Give the job's own credentials the right to read it.";
            findings.push(Finding::error(Code::MoveInvalid, message).with_fix(fix));
        }
        // What follows from a wrong entry would only hide it.
        if !findings.iter().any(Finding::is_error) {
            findings.extend(judge(&self.case()));
            if self.goes_back {
                going_back::complete(&self.case(), &mut findings);
            }
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    fn apply(&mut self) {
        let Self { moves, snapshot, new, old, .. } = self;
        let Report::Described(new) = new.to_mut() else { return };
        moves.give_saved_ids(new);
        let heirs: HashMap<_, _> = operators(new).map(|heir| (heir.id, heir)).collect();
        let renamed = |id| heirs.get(&id)?.conversion.as_ref().map(|it| &it.renamed);
        let snapshot = snapshot.to_mut();
        snapshot.master_states.retain(|hook| !moves.dropped_hooks.contains(hook));
        snapshot.operators.retain(|saved| !moves.dropped.contains(&saved.id));
        for saved in &mut snapshot.operators {
            saved.max_parallelism =
                *moves.max_parallelism.get(&saved.id).unwrap_or(&saved.max_parallelism);
            for name in moves.rewrites.get(&saved.id).into_iter().flat_map(|it| &it.dropped) {
                saved.keyed_states.remove(name);
                saved.operator_states.remove(name);
            }
            for (names, states) in renamed(saved.id)
                .into_iter()
                .cycle()
                .zip([&mut saved.keyed_states, &mut saved.operator_states])
            {
                *states = std::mem::take(states)
                    .into_iter()
                    .map(|(name, state)| (rename(names, name), state))
                    .collect();
            }
            if moves.kafka_sources.contains_key(&saved.id) {
                let (kind, name) = (StateKind::OperatorList, connectors::READER_STATE.to_owned());
                let state = SavedState { kind, asynchronous: false, value_serializer: None };
                (saved.operator_states, saved.has_coordinator_state) =
                    ([(name, state)].into(), true);
            }
        }
        let Some(Report::Described(old)) = old.as_mut().map(Cow::to_mut) else { return };
        for operator in old.vertices.iter_mut().flat_map(|vertex| &mut vertex.operators) {
            let id = operator.id;
            if moves.dropped.contains(&id) || moves.kafka_sources.contains_key(&id) {
                operator.declared.clear();
                operator.id = vacated(vacated(id));
            }
            if let Some((rewrite, heir)) = moves.rewrites.get(&id).zip(heirs.get(&id)) {
                operator.declared.retain(|state| !rewrite.dropped.contains(&state.name));
                renamed(id).inspect(|names| rename_states(operator, names));
                if rewrite.rekey {
                    operator.readings.keys.code.clone_from(&heir.readings.keys.code);
                }
                if let Some((meaning, order)) =
                    operator.meaning.as_mut().zip(rewrite.aggregates.as_ref())
                {
                    meaning.reorder_aggregates(order);
                }
            }
        }
    }
}

impl Moves {
    fn give_saved_ids(&self, new: &mut Description) {
        let givers: HashMap<_, _> =
            self.heirs.iter().map(|(saved, heir)| (heir.id, *saved)).collect();
        let is_vacant = |id| {
            self.heirs.contains_key(&id)
                || self.dropped.contains(&id)
                || self.unmatched.contains(&id)
        };
        let saved_id = |id| match givers.get(&id) {
            Some(saved) => *saved,
            None if is_vacant(id) => vacated(id),
            None => id,
        };
        new.matched_by_plan = self.by_plan;
        for operator in new.vertices.iter_mut().flat_map(|vertex| &mut vertex.operators) {
            operator.is_chosen =
                givers.contains_key(&operator.id) || self.matched.contains(&operator.id);
            operator.own_id = Some(operator.id);
            (operator.id, operator.uid_hash) =
                (saved_id(operator.id), operator.uid_hash.map(saved_id));
        }
    }

    /// What speaks against the snapshot that was really written, as the new version has read it.
    pub fn judge_written(&self, written: &Snapshot, new: &Report) -> Option<Finding> {
        let made = self.rewrites.keys().chain(self.kafka_sources.keys());
        let made = Vec::from_iter(made.map(|id| self.id_after(*id).to_string()));
        let is_fault = |finding: &Finding| {
            FAULTS_OF_A_MOVE.iter().any(|code| finding.is(code))
                && finding.operator_id.as_ref().is_none_or(|id| made.contains(id))
        };
        let fault =
            judge(&Case { old: Some(new), ..Case::of(written, new) }).into_iter().find(is_fault)?;
        let message = format!(
            "The moved snapshot does not pass the check. {}: {}",
            fault.code, fault.message
        );
        let fix = match fault.is(Code::KeyMoved) {
            true => {
                "Give the key a `hashCode` that is the same in every JVM, with no enum or array in it."
            }
            false => "Correct the entry in `moveState`, or the new version's types.",
        };
        Some(
            Finding { code: Code::MoveInvalid.as_ref().to_owned(), message, ..fault }.with_fix(fix),
        )
    }
}

/// An ID under which nothing is saved.
fn vacated(id: OperatorId) -> OperatorId {
    OperatorId::from_uid(&format!("vacated {id}"))
}

fn rename(names: &BTreeMap<String, String>, name: String) -> String {
    names.get(&name).cloned().unwrap_or(name)
}

fn rename_states(old: &mut Operator, names: &BTreeMap<String, String>) {
    let declared = old.declared.iter_mut().map(|state| &mut state.name);
    let saved = old.saved.iter_mut().map(|state| &mut state.name);
    for name in declared.chain(saved).chain(old.readings.states.iter_mut().map(|it| &mut it.name)) {
        *name = rename(names, std::mem::take(name));
    }
}
