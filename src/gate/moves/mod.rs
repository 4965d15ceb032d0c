//! What must change in a snapshot for the new version to take it over.
//!
//! The plan names operators by their IDs in the snapshot, as the manifest and all findings do.

mod back;
mod edits;
mod entries;
mod matching;
mod parallelism;
mod view;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use edits::{Rewritten, Task};
pub use view::Moved;

use super::upgrade::{Owner, Upgrade, operators};
use super::waivers::{self, covers};
use super::{Case, Code, Description, Operator, connectors, meaning, stateless, words};
use crate::api::{Finding, MatchState, Move, Severity, Waiver};
use crate::savepoint::{KeyedLayout, OperatorId, SavedOperator, Snapshot};

/// What the manifest asks for, beside its waivers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wishes<'a> {
    pub entries: &'a [Move],
    pub matching: MatchState,
    /// Whether the new version ran before the one that wrote the snapshot, so that what it has no
    /// use for can be taken out.
    pub goes_back: bool,
    /// States that a rollback left behind.
    pub stale: &'a [Waiver],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Moves {
    /// Of the operators whose ID changes.
    heirs: BTreeMap<OperatorId, Heir>,
    dropped: BTreeSet<OperatorId>,
    dropped_hooks: BTreeSet<String>,
    max_parallelism: BTreeMap<OperatorId, i32>,
    pub rewrites: BTreeMap<OperatorId, Rewrite>,
    /// Those whose offsets go to a `KafkaSource`: all, or those of the given topics.
    kafka_sources: BTreeMap<OperatorId, Option<Vec<String>>>,
    /// Whatever has one of these IDs in the new version is another operator.
    #[serde(skip)]
    unmatched: BTreeSet<OperatorId>,
    /// The new version's operators that the plan has found for a state.
    #[serde(skip)]
    matched: BTreeSet<OperatorId>,
    /// Those that are dropped because nothing claims them.
    #[serde(skip)]
    heirless: BTreeSet<OperatorId>,
    #[serde(skip)]
    by_plan: bool,
    #[serde(skip)]
    findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct Heir {
    id: OperatorId,
    #[serde(skip)]
    uid: Option<String>,
    #[serde(skip)]
    name: String,
}

/// What is asked of one operator's entries. The probe works out how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rewrite {
    rekey: bool,
    all_states: bool,
    states: BTreeMap<String, StateRewrite>,
    /// For each of the new version's aggregates, its place among the old one's.
    aggregates: Option<Vec<usize>>,
    /// Whether to leave out the states whose classes the new version lacks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    drops_unreadable: bool,
    /// States to leave out, whatever the new version declares.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    stale: BTreeSet<String>,
    /// All that the probe has left out.
    #[serde(skip)]
    dropped: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
struct StateRewrite {
    name: Option<String>,
    fields: BTreeMap<String, String>,
}

/// The probe's answer to a [`Rewrite`]. All else that it says of the operator is then about the
/// rewritten headers and sample.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Conversion {
    /// Why it cannot be done.
    pub error: Option<String>,
    pub renamed: BTreeMap<String, String>,
    pub dropped: BTreeSet<String>,
    /// Whether a number gets a wider type.
    pub widens: bool,
    /// The serializers to write with, which only the rewriter reads.
    pub target: serde_json::Value,
}

impl Heir {
    fn of(operator: &Operator) -> Self {
        Self { id: operator.id, uid: operator.uid.clone(), name: operator.name.clone() }
    }
}

impl Rewrite {
    fn has_keyed(&self, saved: &SavedOperator) -> bool {
        let is_keyed = |name: &String| {
            saved.keyed_states.contains_key(name) || !saved.operator_states.contains_key(name)
        };
        saved.keyed_layout.is_some()
            && (self.rekey || self.all_states || self.named().any(is_keyed))
    }

    fn has_lists(&self, saved: &SavedOperator) -> bool {
        let is_named = |name| self.named().any(|it| it == name);
        saved.operator_states.keys().any(|name| self.all_states || is_named(name))
    }

    fn named(&self) -> impl Iterator<Item = &String> {
        self.states.keys().chain(&self.dropped)
    }
}

impl Moves {
    /// Of a new version that is not described, this is what the manifest alone tells.
    pub fn plan(case: &Case, wishes: Wishes) -> Self {
        let unknown = Description::default();
        let upgrade = &Upgrade::new(case, case.new.description().unwrap_or(&unknown));
        let mut moves = Self::default();
        moves.drop_waived(upgrade, wishes);
        entries::resolve(&mut moves, upgrade, wishes.entries);
        if wishes.matching == MatchState::ByPlan {
            matching::by_plan(&mut moves, upgrade, wishes.entries);
        }
        if wishes.goes_back && case.new.description().is_some() {
            back::take_out_additions(&mut moves, upgrade);
        }
        moves.clear_targets(upgrade);
        parallelism::adjust(&mut moves, upgrade, wishes.entries);
        for (id, heir) in moves.handovers(upgrade) {
            let Some(owner) = upgrade.saved(id).map(|saved| upgrade.owner(saved)) else { continue };
            moves.prepare(upgrade, &owner, heir, wishes.entries);
            back::leave_out(&mut moves, &owner, heir, wishes);
        }
        moves
    }

    pub fn is_empty(&self) -> bool {
        self.digest() == Self::default().digest()
    }

    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(serde_json::to_vec(self).unwrap_or_default())[..6])
    }

    /// Whether a source's offsets are cut down, or given to another kind of source.
    pub(super) fn changes_offsets(&self) -> bool {
        !self.kafka_sources.is_empty()
    }

    /// Whether it makes state that no version has read yet.
    pub fn makes_state(&self) -> bool {
        !self.rewrites.is_empty() || !self.kafka_sources.is_empty()
    }

    /// Whether keyed state is to be rewritten, which is quickest in the canonical format.
    pub fn rewrites_keyed_state(&self, snapshot: &Snapshot) -> bool {
        self.keyed_rewrites(snapshot).next().is_some()
    }

    pub fn lacks_canonical_format(&self, snapshot: &Snapshot) -> bool {
        self.keyed_rewrites(snapshot).any(|it| it.keyed_layout != Some(KeyedLayout::Canonical))
    }

    fn keyed_rewrites<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = &'a SavedOperator> {
        let is_one = |saved: &&SavedOperator| {
            self.rewrites.get(&saved.id).is_some_and(|rewrite| rewrite.has_keyed(saved))
        };
        snapshot.operators.iter().filter(is_one)
    }

    /// The ID under which the new version finds that operator's state, as far as it is there yet.
    pub fn readable_as(&self, saved: OperatorId) -> Option<OperatorId> {
        let is_gone = self.dropped.contains(&saved) || self.unmatched.contains(&saved);
        (!is_gone && !self.kafka_sources.contains_key(&saved)).then(|| self.id_after(saved))
    }

    /// Whether a probe that was told of the other plan has seen what this one would show it.
    pub fn reads_like(&self, other: &Self, snapshot: &Snapshot) -> bool {
        let mut stateful = snapshot
            .operators
            .iter()
            .filter(|saved| saved.has_state && !self.heirless.contains(&saved.id));
        self.rewrites == other.rewrites
            && stateful.all(|saved| self.readable_as(saved.id) == other.readable_as(saved.id))
    }

    fn id_after(&self, saved: OperatorId) -> OperatorId {
        self.heirs.get(&saved).map_or(saved, |heir| heir.id)
    }

    fn heir<'a>(&self, upgrade: &Upgrade<'a>, saved: OperatorId) -> Option<&'a Operator> {
        match self.heirs.get(&saved) {
            Some(heir) => upgrade.new_operator(heir.id),
            None if self.dropped.contains(&saved) || self.unmatched.contains(&saved) => None,
            None => upgrade.heirs(saved).first().copied(),
        }
    }

    fn handovers<'a>(&self, upgrade: &Upgrade<'a>) -> Vec<(OperatorId, &'a Operator)> {
        let ids = upgrade.snapshot.operators.iter().map(|saved| saved.id);
        ids.filter_map(|id| Some((id, self.heir(upgrade, id)?))).collect()
    }

    fn drop_waived(&mut self, upgrade: &Upgrade, wishes: Wishes) {
        let waiver = |id| upgrade.waivers.iter().find(|waiver| covers(waiver, id, None));
        for owner in upgrade.snapshot.operators.iter().map(|saved| upgrade.owner(saved)) {
            let id = owner.saved.id;
            // An entry that is left over from another release must not empty an operator.
            let is_spared = wishes.goes_back && !upgrade.heirs(id).is_empty();
            if let Some(waiver) = waiver(id).filter(|_| owner.matters() && !is_spared) {
                let what = format!("operator {}, with {}", owner.label(), owner.holdings());
                self.findings
                    .push(owner.warning(Code::StateDropped, waivers::dropped(waiver, &what)));
                self.dropped.insert(id);
            }
        }
        for hook in &upgrade.snapshot.master_states {
            if let Some(waiver) = waiver(OperatorId::from_uid(hook)) {
                let what = format!("the state of the checkpoint hook '{hook}'");
                self.findings
                    .push(Finding::warning(Code::StateDropped, waivers::dropped(waiver, &what)));
                self.dropped_hooks.insert(hook.clone());
            }
        }
        // If any state is left, the rules find that out themselves.
        if upgrade.stateful().all(|owner| self.dropped.contains(&owner.saved.id)) {
            self.findings.extend(stateless::all_state_waived(upgrade));
        }
    }

    /// An ID that gets another operator's state can keep no entry of its own.
    fn clear_targets(&mut self, upgrade: &Upgrade) {
        let mut givers = BTreeMap::new();
        for (id, heir) in self.heirs.clone() {
            let Some(owner) = upgrade.saved(id).map(|saved| upgrade.owner(saved)) else { continue };
            let stays = |saved: &&SavedOperator| {
                !self.heirs.contains_key(&saved.id)
                    && !self.dropped.contains(&saved.id)
                    && !self.unmatched.contains(&saved.id)
            };
            let tenant = upgrade.saved(heir.id).filter(stays).map(|saved| upgrade.owner(saved));
            match givers.insert(heir.id, owner).or(tenant) {
                Some(other) if other.saved.has_state => {
                    let why = format!("its new operator also gets the state of {}", other.label());
                    let fix = format!(
                        "Move that state too, or add {}.",
                        words::drop_state(&other.handle(), None)
                    );
                    self.refuse(&owner, &why, &fix);
                }
                Some(other) => drop(self.dropped.insert(other.saved.id)),
                None => {}
            }
        }
    }

    /// Completes what is to become of one operator, now that its heir is known.
    fn prepare(&mut self, upgrade: &Upgrade, owner: &Owner, heir: &Operator, entries: &[Move]) {
        let id = owner.saved.id;
        let is_named = entries.iter().any(|entry| entries::names(&entry.operator, id));
        let mut steps = Vec::new();
        if self.heirs.contains_key(&id) && owner.matters() {
            steps.push(format!("goes to {} ({})", words::operator(heir), heir.id));
            if connectors::commits_under_its_id(owner) {
                let why = "Iceberg records its commits under the operator's ID, so under a new \
                           ID it would repeat them";
                let fix = format!("Keep its uid. Or, after a stop, {}.", owner.start_afresh());
                self.refuse(owner, why, &fix);
            }
        }
        let topics = connectors::kafka_topics(owner, heir);
        if is_named && connectors::is_kafka_migration(owner, heir) {
            self.rewrites.remove(&id);
            self.kafka_sources.insert(id, None);
            steps.push("becomes that of a KafkaSource, at the same offsets".to_owned());
        } else if topics.is_some() && self.rewrites.remove(&id).is_some() {
            self.kafka_sources.insert(id, topics.cloned());
            steps.push(format!(
                "keeps only the offsets of {}",
                words::list(topics.into_iter().flatten().cloned())
            ));
        }
        if let Some(rewrite) = self.rewrites.get_mut(&id) {
            rewrite.aggregates = meaning::aggregate_order(upgrade, owner.old, heir);
            rewrite.all_states |= rewrite.aggregates.is_some();
            steps.extend(rewrite.steps());
            if let Some(why) = heir.conversion.as_ref().and_then(|it| it.error.as_ref()) {
                self.refuse(
                    owner,
                    why,
                    "Correct the entry in `moveState`, or the new version's types.",
                );
            }
        }
        if let Some(new) = self.max_parallelism.get(&id).filter(|_| owner.saved.has_state) {
            steps.push(format!(
                "gets a max parallelism of {new} in place of {}",
                owner.saved.max_parallelism
            ));
        }
        if !steps.is_empty() {
            let message = format!("The state of {} {}.", owner.label(), steps.join(", and "));
            self.findings.push(owner.finding(Severity::Info, Code::StateMoved, message));
        }
    }

    fn refuse(&mut self, owner: &Owner, why: &str, fix: &str) {
        let message = format!("The state of {} cannot be moved: {why}.", owner.label());
        self.findings.push(owner.error(Code::MoveInvalid, message).with_fix(fix));
    }
}

impl Rewrite {
    fn steps(&self) -> Vec<String> {
        let mut steps = Vec::from_iter(self.rekey.then(|| "is rekeyed".to_owned()));
        steps.extend(match &self.aggregates {
            Some(_) => Some("has its aggregates put in their new order".to_owned()),
            None => self.all_states.then(|| "is converted to the new types".to_owned()),
        });
        for (state, StateRewrite { name, fields }) in &self.states {
            steps.extend(name.iter().map(|name| format!("has '{state}' renamed to '{name}'")));
            let moved = |(from, to)| format!("has the field '{from}' of '{state}' moved to '{to}'");
            steps.extend(fields.iter().map(moved));
            if name.is_none() && fields.is_empty() {
                steps.push(format!("has '{state}' converted to its new type"));
            }
        }
        steps
    }
}

fn new_operator<'a>(upgrade: &Upgrade<'a>, name: &str) -> Option<&'a Operator> {
    operators(upgrade.new).find(|operator| entries::names(name, operator.id))
}
