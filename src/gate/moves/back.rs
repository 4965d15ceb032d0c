//! The moves of going back: what a release added is taken out, and its own moves are reversed.

use std::collections::BTreeSet;

use super::{Moves, Rewrite, Wishes};
use crate::api::{Finding, Move};
use crate::gate::going_back::taken_out;
use crate::gate::upgrade::{Owner, Upgrade, about_state, surely_declares, uses};
use crate::gate::waivers::covers;
use crate::gate::{Case, Code, Operator, connectors, words};

const REASON: &str = "going back";

/// Drops the operators and hooks that the earlier version has no place for.
pub fn take_out_additions(moves: &mut Moves, upgrade: &Upgrade) {
    let is_given_away = |id| moves.heirs.values().any(|heir| heir.id == id);
    let is_added = |owner: &Owner| {
        let id = owner.saved.id;
        let is_displaced = is_given_away(id) && !moves.heirs.contains_key(&id);
        is_displaced || moves.heir(upgrade, id).is_none()
    };
    let (mut added, kept): (Vec<_>, Vec<_>) = upgrade.stateful().partition(is_added);
    // With nothing kept it would be a stateless start, which the rules then refuse.
    if kept.is_empty() || moves.findings.iter().any(Finding::is_error) {
        return;
    }
    added.retain(|owner| !moves.dropped.contains(&owner.saved.id));
    for owner in added {
        let id = owner.saved.id;
        let what = format!("operator {}, with {}", owner.label(), owner.holdings());
        moves.findings.push(owner.warning(Code::StateDropped, taken_out(&what)));
        moves.heirless.extend(upgrade.heirs(id).is_empty().then_some(id));
        moves.unmatched.remove(&id);
        moves.dropped.insert(id);
    }
    for hook in &upgrade.snapshot.master_states {
        if !upgrade.new.master_hooks.contains(hook) && moves.dropped_hooks.insert(hook.clone()) {
            let what = format!("the state of the checkpoint hook '{hook}'");
            moves.findings.push(Finding::warning(Code::StateDropped, taken_out(&what)));
        }
    }
}

/// Takes out of one operator what Flink could not simply carry along.
pub fn leave_out(moves: &mut Moves, owner: &Owner, heir: &Operator, wishes: Wishes) {
    let id = owner.saved.id;
    if wishes.goes_back {
        leave_out_topics(moves, owner, heir);
    }
    let dropped = heir.conversion.as_ref().map(|it| it.dropped.clone()).unwrap_or_default();
    let drops_unreadable = wishes.goes_back && (heir.unreadable.is_some() || !dropped.is_empty());
    let stale = stale_states(owner, heir, wishes);
    if !drops_unreadable && stale.is_empty() {
        return;
    }
    for name in &dropped {
        let what = format!("the state '{name}' of {}", owner.label());
        moves.findings.push(match stale.contains(name) {
            true => {
                let message = format!("A rollback left {what} behind, so it starts empty.");
                let finding = owner.finding(crate::api::Severity::Info, Code::StateMoved, message);
                about_state(finding, name)
            }
            false => owner.warning(Code::StateDropped, taken_out(&what)),
        });
    }
    let is_new = !moves.rewrites.contains_key(&id);
    let rewrite = moves.rewrites.entry(id).or_default();
    *rewrite = Rewrite { drops_unreadable, stale, dropped, ..std::mem::take(rewrite) };
    if let Some(why) = heir.conversion.as_ref().and_then(|it| it.error.as_ref()).filter(|_| is_new)
    {
        moves.refuse(owner, why, &format!("Or {}.", owner.start_afresh()));
    }
}

/// Those that the heir would get from a release that was taken back.
fn stale_states(owner: &Owner, heir: &Operator, wishes: Wishes) -> BTreeSet<String> {
    let Some(old) = owner.old.filter(|old| old.unchecked.is_none()) else { return BTreeSet::new() };
    let is_stale = |name: &&String| {
        wishes.stale.iter().any(|waiver| covers(waiver, owner.saved.id, Some(name)))
            && surely_declares(heir, name)
            && !uses(old, name)
    };
    old.saved.iter().map(|state| &state.name).filter(is_stale).cloned().collect()
}

fn leave_out_topics(moves: &mut Moves, owner: &Owner, heir: &Operator) {
    let Some(kept) = connectors::kafka_topics(owner, heir) else { return };
    let listed = owner.old.and_then(connectors::topics).into_iter().flatten();
    let added = Vec::from_iter(listed.filter(|topic| !kept.contains(topic)).cloned());
    if !added.is_empty() {
        moves.kafka_sources.insert(owner.saved.id, Some(kept.clone()));
        let what = format!("the offsets of {} in {}", words::list(added), owner.label());
        moves.findings.push(owner.warning(Code::StateDropped, taken_out(&what)));
    }
}

impl Moves {
    /// The entries of `moveState` that undo these. What `ByPlan` has found, it finds again.
    pub fn reversed(&self, case: &Case) -> Vec<Move> {
        let Some(new) = case.new.description() else { return Vec::new() };
        let (upgrade, mut all) = (&Upgrade::new(case, new), Vec::new());
        for (id, heir) in self.handovers(upgrade) {
            let Some(owner) = upgrade.saved(id).map(|saved| upgrade.owner(saved)) else { continue };
            let entry =
                || Move { operator: heir.handle(), reason: REASON.into(), ..Move::default() };
            if self.heirs.contains_key(&id) && !self.matched.contains(&heir.id) {
                all.push(Move { to_operator: Some(owner.handle()), ..entry() });
            }
            let nothing = Rewrite::default();
            let rewrite = self.rewrites.get(&id).unwrap_or(&nothing);
            let has_other_groups = self.max_parallelism.contains_key(&id) && owner.saved.has_state;
            all.extend(
                (rewrite.rekey || has_other_groups).then(|| Move { rekey: true, ..entry() }),
            );
            all.extend(rewrite.all_states.then(entry));
            for (name, change) in &rewrite.states {
                let state = Some(change.name.as_ref().unwrap_or(name).clone());
                let to_state = change.name.as_ref().map(|_| name.clone());
                all.push(Move { state: state.clone(), to_state, ..entry() });
                for (from, to) in &change.fields {
                    let (field, to_field) = (Some(renamed(from, to)), Some(last_name(from).into()));
                    all.push(Move { state: state.clone(), field, to_field, ..entry() });
                }
            }
        }
        all
    }
}

fn last_name(field: &str) -> &str {
    field.rsplit('.').next().unwrap_or(field)
}

/// The path to a field, once it has its new name.
fn renamed(field: &str, to: &str) -> String {
    format!("{}{}", &field[..field.len() - last_name(field).len()], last_name(to))
}
