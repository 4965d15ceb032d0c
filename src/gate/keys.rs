//! Whether Flink would find a saved entry again under its key.

use super::upgrade::{Handover, Upgrade};
use super::{Backend, Code, Operator, Resolution, words};
use crate::api::Finding;

pub fn moved(upgrade: &Upgrade, handover: &Handover) -> Option<Finding> {
    let Handover { owner, heir } = handover;
    let (keys, old) = (&heir.readings.keys, owner.old.map(|old| &old.readings.keys));
    // The heap looks keys up as objects, and RocksDB by their bytes.
    let by_bytes = upgrade.new.backend != Backend::HashMap;
    let is_news = |state: &&String| by_bytes && old.is_none_or(|it| !it.rewritten.contains(*state));
    let rewritten: Vec<_> = keys.rewritten.iter().filter(is_news).collect();
    let is_unstable = old.is_some_and(|old| old.moved > 0);
    let (what, fix) = if keys.moved > 0 {
        let fix = match is_unstable {
            true => {
                "The running version has this fault too, at any restart. An enum or an array in \
                 a key hashes differently in each JVM: hash its name, or use a string."
            }
            false => "Keep the key's `hashCode`, and have no enum or array in it.",
        };
        (format!("{} of {} sampled keys hash to another key group", keys.moved, keys.read), fix)
    } else if !rewritten.is_empty() {
        let states = words::list(rewritten.iter().map(|state| format!("'{state}'")));
        let fix = "Keep the key's classes, its serializer and the Kryo registrations as they were.";
        (format!("the keys of {states} are serialized to different bytes"), fix)
    } else {
        return None;
    };
    let message = format!(
        "In the new version of {}, {what}. Flink would not find their state, and start them empty.",
        owner.label()
    );
    // No move helps a key whose hash is still that of the moment.
    let fix = match is_unstable && old.is_some_and(|old| old.code == keys.code) {
        true => format!("{fix} Then move the keys, with `rekey` in `moveState`."),
        false => format!("{fix} To move the keys, add {}.", words::rekey([owner])),
    };
    Some(owner.error(Code::KeyMoved, message).with_fix(fix))
}

/// Where no key could be read, they pass only if their classes have not changed.
pub fn unchecked(handover: &Handover) -> Option<Finding> {
    let Handover { owner, heir } = handover;
    (!heir.readings.keys.met_all && is_untried(handover)).then(|| {
        let message = format!(
            "No key of {} could be sampled, and their classes may have changed: {}. A key that \
             hashes differently would start empty.",
            owner.label(),
            words::list(heir.readings.keys.code.keys().cloned())
        );
        let fix = "Leave those classes as they were, or check against a canonical savepoint.";
        owner.error(Code::StateUnchecked, message).with_fix(fix)
    })
}

/// Whether they pass only because there happens to be none.
pub fn pass_for_want_of_entries(handover: &Handover) -> bool {
    handover.heir.readings.keys.met_all && handover.owner.old.is_some() && is_untried(handover)
}

fn is_untried(Handover { owner, heir }: &Handover) -> bool {
    let keys = &heir.readings.keys;
    let has_other_code =
        !keys.code.is_empty() && owner.old.is_none_or(|old| old.readings.keys.code != keys.code);
    let is_reconfigured = |it: &Operator| {
        it.key
            .iter()
            .any(|key| key.result == Resolution::Reconfigured && !key.opaque_types.is_empty())
    };
    // As by a class that is newly registered with Kryo.
    let has_other_bytes = is_reconfigured(heir) && !owner.old.is_some_and(is_reconfigured);
    keys.read == 0 && (has_other_code || has_other_bytes)
}
