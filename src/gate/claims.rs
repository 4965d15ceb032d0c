//! Saved state that Flink hands to no operator, or not to the intended one.

use super::upgrade::{Handover, Owner, Upgrade, is_sql};
use super::waivers::{Objection, covers};
use super::{Code, Operator, identity, words};
use crate::api::Finding;
use crate::savepoint::OperatorId;

/// A search for an operator's successor reads the whole job, and only adds a name to the advice.
const MOST_SEARCHES: usize = 100;

pub fn unclaimed_operators(upgrade: &Upgrade) -> Vec<Objection> {
    let orphans = upgrade.stateful().filter(|owner| upgrade.heirs(owner.saved.id).is_empty());
    let object = |(index, owner): (usize, Owner)| {
        let finding = match upgrade.new_operator(owner.saved.id) {
            Some(holder) => shadowed(&owner, holder),
            None if index < MOST_SEARCHES => missing(&owner, identity::successor(upgrade, &owner)),
            None => missing(&owner, None),
        };
        let what = format!("operator {}, with {}", owner.label(), owner.holdings());
        Objection::loss(finding, owner.saved.id, what)
    };
    orphans.enumerate().map(object).collect()
}

/// The only condition under which Flink may be told to skip state.
pub fn all_unclaimed_are_waived(upgrade: &Upgrade) -> bool {
    let is_waived =
        |owner: Owner| upgrade.waivers.iter().any(|waiver| covers(waiver, owner.saved.id, None));
    let mut unclaimed = (upgrade.stateful())
        .filter(|owner| upgrade.heirs(owner.saved.id).is_empty())
        .filter(|owner| upgrade.new_operator(owner.saved.id).is_none())
        .peekable();
    unclaimed.peek().is_some() && unclaimed.all(is_waived)
}

fn missing(owner: &Owner, successor: Option<&Operator>) -> Finding {
    let message = format!(
        "The new version has no operator for the state of {}, so Flink would reject it. At stake: {}.",
        owner.label(),
        owner.holdings()
    );
    let keep = if successor.or(owner.old).is_some_and(is_sql) {
        words::COMPILED_PLAN.to_owned()
    } else {
        identity::how_to_reclaim(owner, successor)
    };
    let waiver = words::drop_state(&owner.handle(), None);
    owner
        .error(Code::OperatorMissing, message)
        .with_fix(format!("{keep} To give the state up, add {waiver}."))
}

fn shadowed(owner: &Owner, holder: &Operator) -> Finding {
    let message = format!(
        "The savepoint has entries under both the ID and the uid hash of {}. Flink would take the \
         one under the hash and silently drop {}.",
        words::operator(holder),
        owner.holdings()
    );
    let waiver = words::drop_state(&owner.handle(), None);
    owner
        .error(Code::StateShadowed, message)
        .with_fix(format!("Remove its `setUidHash`, or add {waiver}."))
}

pub fn claimed_twice(upgrade: &Upgrade, Handover { owner, .. }: &Handover) -> Option<Finding> {
    let heirs = upgrade.heirs(owner.saved.id);
    (heirs.len() > 1).then(|| {
        let message = format!(
            "Several operators claim the state saved under {}: {}. Flink gives it to whichever \
             it meets first. At stake: {}.",
            owner.saved.id,
            words::list(heirs.iter().map(|heir| words::operator(heir))),
            owner.holdings()
        );
        owner
            .error(Code::StateClaimedTwice, message)
            .with_fix("Give the operator that should start empty a new uid, and no uid hash.")
    })
}

/// Flink looks coordinator state up by an operator's own ID, never by its uid hash.
pub fn coordinator_lost(Handover { owner, heir }: &Handover) -> Option<Objection> {
    let reached = heir.has_coordinator && heir.id == owner.saved.id;
    if !owner.saved.has_coordinator_state || reached {
        return None;
    }
    let (cause, keep) = match owner.uid {
        _ if !heir.has_coordinator => ("has no coordinator", "Keep the operator as it was".into()),
        Some(uid) => ("is matched by `setUidHash`", format!("Use `.uid({})`", words::literal(uid))),
        None => ("is matched by `setUidHash`", "Let the operator keep its generated ID".into()),
    };
    let message = format!(
        "{} {cause}, so Flink would drop the saved state of its coordinator. A source would forget \
         which splits it has handed out, and could read them again.",
        words::operator(heir)
    );
    let waiver = words::drop_state(&owner.handle(), None);
    let finding = owner
        .error(Code::CoordinatorStateLost, message)
        .with_fix(format!("{keep}, or add {waiver}."));
    let what = format!("the coordinator's state of {}", owner.label());
    Some(Objection::loss(finding, owner.saved.id, what))
}

pub fn unclaimed_master_states(upgrade: &Upgrade) -> Vec<Objection> {
    let hooks = &upgrade.new.master_hooks;
    let object = |name: &String| {
        let what = format!("the state of the checkpoint hook '{name}'");
        let finding = |outcome: &str| {
            let message = format!("The new version has no hook for {what}. Flink would {outcome}.");
            Finding::error(Code::MasterStateLost, message)
        };
        if hooks.is_empty() {
            let fix = format!("Keep the hook, or add {}.", words::drop_state(name, None));
            let finding = finding("drop it silently").with_fix(fix);
            Objection::loss(finding, OperatorId::from_uid(name), what)
        } else {
            Objection::firm(finding("reject the job").with_fix("Keep a hook with that identifier."))
        }
    };
    upgrade.snapshot.master_states.iter().filter(|name| !hooks.contains(name)).map(object).collect()
}
