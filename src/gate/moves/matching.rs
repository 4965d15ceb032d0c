//! Finds operators again whose IDs follow from the graph, after the graph has changed.
//!
//! A candidate is the same kind of operator, between the same sources and sinks. Of several, one
//! must be at least as like the old operator in every respect. A name plays no part, but for a table's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::{Heir, Moves, entries};
use crate::api::Move;
use crate::gate::connectors::simple_name;
use crate::gate::meaning::{self, Versions};
use crate::gate::upgrade::{Owner, Upgrade, is_sql, operators, surely_declares};
use crate::gate::{Code, Description, Operator, OperatorRole, Origin, identity, words};
use crate::savepoint::OperatorId;

/// Where an operator stands in its graph.
#[derive(Clone, Default)]
struct Place {
    sources: BTreeSet<u64>,
    sinks: BTreeSet<u64>,
    /// Digests of the keyed operators before it, of all before it, and of all after it.
    keyed_before: u64,
    before: u64,
    after: u64,
    /// Of the code and fields of the sinks that it feeds.
    outputs: BTreeSet<u64>,
}

/// In which respects a candidate is like the old operator, a bit for each.
type Likeness = u8;

struct Graphs<'a> {
    old: HashMap<OperatorId, Place>,
    new: HashMap<OperatorId, Place>,
    new_sinks: BTreeSet<u64>,
    versions: Versions<'a>,
}

pub fn by_plan(moves: &mut Moves, upgrade: &Upgrade, entries: &[Move]) {
    let Some(old) = upgrade.old else { return };
    moves.by_plan = true;
    let steps = |job| BTreeMap::from_iter(operators(job).map(|it| (it.id, &it.step)));
    if steps(old) == steps(upgrade.new) && !have_traded_places(old, upgrade.new) {
        return;
    }
    let is_placed =
        |id| entries.iter().any(|it| it.to_operator.is_some() && entries::names(&it.operator, id));
    let (open, pinned): (Vec<_>, Vec<_>) = (upgrade.snapshot.operators.iter())
        .map(|saved| upgrade.owner(saved))
        .partition(|owner| !is_placed(owner.saved.id) && has_generated_id(owner));
    let pinned = pinned.iter().filter_map(|owner| moves.heir(upgrade, owner.saved.id));
    let taken: HashSet<_> = pinned.map(|heir| heir.id).collect();
    let free: Vec<_> = operators(upgrade.new).filter(|it| !taken.contains(&it.id)).collect();
    let graphs = Graphs::new(old, upgrade.new);

    let mut suitors: BTreeMap<OperatorId, Vec<(Owner, Likeness)>> = BTreeMap::new();
    for owner in open {
        if !owner.matters() || moves.dropped.contains(&owner.saved.id) {
            moves.dropped.insert(owner.saved.id);
            continue;
        }
        moves.unmatched.insert(owner.saved.id);
        match best(graphs.candidates(&owner, &free))[..] {
            [] => {}
            [(heir, likeness)] => suitors.entry(heir.id).or_default().push((owner, likeness)),
            ref several => ambiguous(moves, &owner, several.iter().map(|it| it.0)),
        }
    }
    for (id, owners) in suitors {
        let Some(heir) = upgrade.new_operator(id) else { continue };
        match best(owners)[..] {
            [(owner, _)] => {
                moves.unmatched.remove(&owner.saved.id);
                moves.matched.insert(id);
                moves
                    .heirs
                    .extend((owner.saved.id != id).then(|| (owner.saved.id, Heir::of(heir))));
            }
            ref rivals => rivals.iter().for_each(|it| ambiguous(moves, &it.0, [heir].into_iter())),
        }
    }
    // All that is lost with one that has finished is that fact, and nothing asks for it.
    let is_empty = |id: &OperatorId| upgrade.saved(*id).is_some_and(|saved| !saved.has_state);
    moves.dropped.extend(moves.unmatched.extract_if(.., is_empty));
}

/// In a graph of the same shape, whether a name or the settings of one operator are now another's.
fn have_traded_places(old: &Description, new: &Description) -> bool {
    let by_name = |it: &Operator| digest((&it.step, identity::unnumbered(&it.name)));
    let by_settings = |it: &Operator| {
        digest((&it.step, &it.fingerprint, it.connector.as_ref().map(|it| &it.topics)))
    };
    [&by_name as &dyn Fn(&Operator) -> u64, &by_settings].into_iter().any(|mark| {
        let [old, new] = [old, new]
            .map(|job| HashSet::<_>::from_iter(operators(job).map(|it| (it.id, mark(it)))));
        let left: HashSet<_> = old.difference(&new).map(|it| it.1).collect();
        new.difference(&old).any(|it| left.contains(&it.1))
    })
}

/// The planner's uids count the nodes of its plan.
fn has_generated_id(owner: &Owner) -> bool {
    owner.old.is_some_and(|old| old.uid.is_none() || is_sql(old))
}

/// Those that no other outdoes.
fn best<T: Copy>(all: Vec<(T, Likeness)>) -> Vec<(T, Likeness)> {
    let distinct: BTreeSet<_> = all.iter().map(|(_, likeness)| *likeness).collect();
    let is_outdone =
        |own: Likeness| distinct.iter().any(|other| *other != own && other & own == own);
    all.into_iter().filter(|(_, likeness)| !is_outdone(*likeness)).collect()
}

fn ambiguous<'a>(moves: &mut Moves, owner: &Owner, heirs: impl Iterator<Item = &'a Operator>) {
    let (names, entries): (Vec<_>, Vec<_>) = heirs
        .map(|heir| {
            (format!("{} ({})", words::operator(heir), heir.id), words::move_to(owner, heir))
        })
        .unzip();
    let message = match &names[..] {
        [name] => {
            format!("{name} could take the state of {} or that of another operator.", owner.label())
        }
        _ => format!(
            "The state of {} fits several operators: {}.",
            owner.label(),
            words::list(names)
        ),
    };
    let fix = format!(
        "Add one of {}. To give the state up, add {}.",
        words::list(entries),
        words::drop_state(&owner.handle(), None)
    );
    moves.findings.push(owner.error(Code::MatchAmbiguous, message).with_fix(fix));
}

impl<'a> Graphs<'a> {
    fn new(old: &'a Description, new: &'a Description) -> Self {
        let (versions, old, new) = (Versions::new(old, new), places(old), places(new));
        let new_sinks = new.values().flat_map(|place| &place.sinks).copied().collect();
        Self { old, new, new_sinks, versions }
    }

    fn candidates<'o>(
        &self,
        owner: &Owner,
        free: &[&'o Operator],
    ) -> Vec<(&'o Operator, Likeness)> {
        let Some((old, was)) = owner.old.and_then(|old| Some((old, self.old.get(&old.id)?))) else {
            return Vec::new();
        };
        let sinks_are_gone = was.sinks.is_disjoint(&self.new_sinks);
        let is_between = |now: &Place| {
            (!now.sources.is_disjoint(&was.sources) || !is_sql(old))
                && (!now.sinks.is_disjoint(&was.sinks) || sinks_are_gone)
        };
        let placed = free.iter().filter_map(|new| Some((*new, self.new.get(&new.id)?)));
        let mut all: Vec<_> =
            placed.filter(|(new, now)| is_same_kind(owner, old, new) && is_between(now)).collect();
        // The rules refuse one that means something else, and say how it differs.
        let agrees = |new: &Operator| meaning::agrees(&self.versions, old, new);
        if all.iter().any(|(new, _)| agrees(new)) {
            all.retain(|(new, _)| agrees(new));
        }
        all.into_iter().map(|(new, now)| (new, likeness((old, was), (new, now)))).collect()
    }
}

fn is_same_kind(owner: &Owner, old: &Operator, new: &Operator) -> bool {
    let shares_state = owner.states().any(|(name, _)| surely_declares(new, name));
    // An anonymous class has no name to go by.
    let same_function = function(old) == function(new) && function(old) != Some("");
    (old.role, &old.class, old.keyed) == (new.role, &new.class, new.keyed)
        && match old.role {
            OperatorRole::Transform => same_function || (shares_state && !is_sql(old)),
            _ => connector(old) == connector(new),
        }
}

fn likeness((old, was): (&Operator, &Place), (new, now): (&Operator, &Place)) -> Likeness {
    let states = |operator: &Operator| {
        let sure = operator.declared.iter().filter(|state| state.origin != Origin::Guess);
        digest(Vec::from_iter(sure.map(|state| &state.name)))
    };
    let signs = [
        old.step == new.step,
        states(old) == states(new),
        old.connector == new.connector && old.fingerprint == new.fingerprint,
        was.keyed_before == now.keyed_before,
        was.before == now.before,
        was.after == now.after,
        was.sources.is_subset(&now.sources),
        was.outputs.is_subset(&now.outputs),
    ];
    signs.into_iter().fold(0, |bits, holds| bits << 1 | Likeness::from(holds))
}

fn function(operator: &Operator) -> Option<&str> {
    operator.user_class.as_deref().map(simple_name)
}

/// What a source reads, or a sink writes to. The planner names one after its table.
fn connector(operator: &Operator) -> u64 {
    let table = is_sql(operator).then(|| identity::unnumbered(&operator.name));
    digest((&operator.class, function(operator), table))
}

fn places(job: &Description) -> HashMap<OperatorId, Place> {
    let mut places: HashMap<OperatorId, Place> = HashMap::new();
    let order = in_order(job);
    for operator in &order {
        let inputs = operator.inputs.iter().filter_map(|id| Some((id, places.get(id)?)));
        let mut place = Place::default();
        for (_, input) in inputs {
            place.sources.extend(&input.sources);
            place.keyed_before = place.keyed_before.max(input.keyed_before);
            place.before = place.before.wrapping_add(input.before);
        }
        place.sources.extend(operator.inputs.is_empty().then(|| connector(operator)));
        place.before = digest((place.before, &operator.step));
        if operator.keyed {
            place.keyed_before = digest((place.keyed_before, function(operator)));
        }
        places.insert(operator.id, place);
    }
    for operator in order.into_iter().rev() {
        let Some(place) = places.get_mut(&operator.id) else { continue };
        if operator.role != OperatorRole::Transform && !operator.inputs.is_empty() {
            let topics = operator.connector.as_ref().map(|it| &it.topics);
            place.outputs.insert(digest((connector(operator), topics, &operator.fingerprint)));
        }
        place.sinks.extend(place.sinks.is_empty().then(|| connector(operator)));
        let Place { sinks, outputs, after, .. } = place.clone();
        for input in &operator.inputs {
            let Some(input) = places.get_mut(input) else { continue };
            input.sinks.extend(&sinks);
            input.outputs.extend(&outputs);
            input.after = input.after.wrapping_add(digest((after, &operator.step)));
        }
    }
    places
}

/// Each after its inputs, which within a chain Flink does not promise.
fn in_order(job: &Description) -> Vec<&Operator> {
    let (mut order, mut done) = (Vec::new(), HashSet::new());
    for vertex in &job.vertices {
        let mut waiting = Vec::from_iter(&vertex.operators);
        while !waiting.is_empty() {
            let is_ready = |it: &&Operator| it.inputs.iter().all(|id| done.contains(id));
            let next = waiting.remove(waiting.iter().position(is_ready).unwrap_or(0));
            done.insert(next.id);
            order.push(next);
        }
    }
    order
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
