//! Whether the heir reads the same values. Both versions have read the same sample of entries.

use super::upgrade::{Handover, Upgrade, about_state, uses};
use super::waivers::covers;
use super::{Backend, Code, Reading, Resolution, values, words};
use crate::api::{Finding, Move};
use crate::savepoint::KeyedLayout;

const HOLDS_ENUMERATOR: &str = "(enumerator)";

/// One state, as both versions read it.
struct State<'a> {
    upgrade: &'a Upgrade<'a>,
    handover: &'a Handover<'a>,
    old: Option<&'a Reading>,
    new: &'a Reading,
}

pub fn all(upgrade: &Upgrade, handover: &Handover) -> Vec<Finding> {
    let mut findings: Vec<_> = states(upgrade, handover).filter_map(|it| it.unreadable()).collect();
    // On the heap, one state that cannot be read hides those behind it.
    if findings.iter().all(|it| it.is(Code::EntriesDamaged)) {
        let kept = states(upgrade, handover).filter(State::is_kept);
        findings.extend(kept.flat_map(|state| state.findings()));
    }
    findings
}

/// Whether a state passes only because the sample, which was all of it, has no entry at risk.
pub fn passes_for_want_of_entries(upgrade: &Upgrade, handover: &Handover) -> bool {
    states(upgrade, handover).any(|it| it.is_kept() && it.new.whole && !it.untried().is_empty())
}

fn states<'a>(upgrade: &'a Upgrade, handover: &'a Handover) -> impl Iterator<Item = State<'a>> {
    handover.heir.readings.states.iter().map(move |new| {
        let old = handover.owner.old.and_then(|old| old.readings.state(&new.name));
        State { upgrade, handover, old, new }
    })
}

impl State<'_> {
    /// Whether the heir goes on using it.
    fn is_kept(&self) -> bool {
        let Handover { owner, heir } = self.handover;
        let name = self.new.name.as_str();
        let mut waivers = self.upgrade.waivers.iter().chain(self.upgrade.abandoned);
        let is_unseen = heir.unchecked.is_some() || heir.registers_late;
        self.new.connector
            || uses(heir, name)
            || (is_unseen && !waivers.any(|waiver| covers(waiver, owner.saved.id, Some(name))))
    }

    fn unreadable(&self) -> Option<Finding> {
        let owner = &self.handover.owner;
        let is_left_on_disk = self.upgrade.new.backend != Backend::HashMap
            && owner.saved.keyed_states.contains_key(&self.new.name);
        let failure = self.new.failure.as_ref().filter(|_| self.is_kept() || !is_left_on_disk)?;
        let title = self.title();
        if self.both_fail() {
            // A file of RocksDB that was not read may hold what has long replaced that entry.
            let may_be_dead = owner.saved.keyed_layout == Some(KeyedLayout::Files)
                && owner.saved.keyed_states.contains_key(&self.new.name)
                && !self.handover.heir.readings.keys.met_all;
            if may_be_dead {
                return None;
            }
            let message = format!(
                "Neither version can read an entry of {title}: {failure}. The entry is damaged, or \
                 neither version wrote it."
            );
            let fix = "Check that the running version is named correctly, or use another snapshot.";
            return Some(self.error(Code::EntriesDamaged, message, fix));
        }
        let message = format!(
            "The new version fails on a saved entry of {title}: {failure}.{} The job would crash.",
            self.changes()
        );
        let fix = match self.new.connector {
            true => format!("Keep reading the saved version of it, or {}.", owner.start_afresh()),
            false => format!(
                "Keep what it holds as it was, or {}.{}",
                owner.start_afresh(),
                self.convert()
            ),
        };
        Some(self.error(Code::EntriesUnreadable, message, &fix))
    }

    fn both_fail(&self) -> bool {
        let at_the_same_entry =
            |old: &Reading| old.failure.is_some() && old.entries == self.new.entries;
        self.new.failure.is_some() && self.old.is_some_and(at_the_same_entry)
    }

    /// What is known to have changed, since an exception does not name a field.
    fn changes(&self) -> String {
        let Reading { removed, added, classes, .. } = self.new;
        let mut changes: Vec<_> = removed.iter().map(|field| format!("{field} is gone")).collect();
        changes.extend(added.iter().map(|field| format!("{field} is new")));
        for (name, before) in self.old.iter().flat_map(|old| &old.classes) {
            let (before, name) = (&before.members, name.rsplit(['.', '$']).next().unwrap_or(name));
            let mut now = classes.iter().filter(|it| it.0.ends_with(name)).map(|it| &it.1.members);
            let Some(now) = now.next().filter(|now| *now != before) else { continue };
            let only_in = |one: &[String], other: &[String], verb: &str| -> Vec<String> {
                let named = one.iter().filter(|it| !other.contains(it) && !it.starts_with('#'));
                named.map(|member| format!("{name}.{member} is {verb}")).collect()
            };
            let members = [only_in(before, now, "gone"), only_in(now, before, "new")].concat();
            changes.extend(members.is_empty().then(|| format!("{name} has changed")));
            changes.extend(members);
        }
        if changes.is_empty() { String::new() } else { format!(" {}.", words::list(changes)) }
    }

    fn findings(&self) -> Vec<Finding> {
        let old = self.old.filter(|old| old.failure.is_none() || self.both_fail());
        let found = values::differences(old, self.new);
        let title = self.title();
        let mut findings = Vec::new();
        if !found.misread.is_empty() {
            let message = format!(
                "The new version reads another value from the same entries of {title}, in {}.{} \
                 Flink would not notice.",
                fields(&found.misread),
                self.changes()
            );
            let fix = "Keep the fields and constants, and their order. Kryo orders fields by name.";
            findings.push(self.error(Code::ValueMisread, message, fix));
        } else {
            findings.extend(self.unchecked(old));
        }
        // A connector's serializer decides what its own objects keep.
        if self.new.connector {
            return findings;
        }
        if !found.removed.is_empty() {
            findings.push(self.removed(&found));
        }
        if !found.unstored.is_empty() {
            let message = format!(
                "The new version would not store {} of {title}: what it writes does not come back.",
                fields(&found.unstored)
            );
            let fix = "Flink keeps the saved serializer of a POJO's subclass, so add the field to a \
                       new subclass. A serializer of your own must write it.";
            findings.push(self.error(
                Code::FieldNotStored,
                message,
                &format!("{fix}{}", self.convert()),
            ));
        }
        findings
    }

    fn removed(&self, found: &values::Differences) -> Finding {
        let (title, gone) = (self.title(), fields(&found.removed));
        if found.successors.is_empty() {
            let message =
                format!("The new version lacks {gone} of {title}. Its values would be lost.");
            return self.error(Code::FieldRemoved, message, "Keep the field.");
        }
        let message = format!(
            "The new version lacks {gone} of {title}, and has {} instead. Flink would drop the \
             saved values without complaint, and not move them.",
            fields(&found.successors)
        );
        let fix = match (&found.removed[..], &found.successors[..], self.is_convertible()) {
            ([from], [to], true) => {
                let field = Some(from.trim_start_matches('.').to_owned());
                let to_field = to.rsplit('.').next().map(str::to_owned);
                let entry = Move { state: Some(self.new.name.clone()), field, to_field, ..Move::default() };
                format!("To keep the values, add {}.", words::move_state(&self.handover.owner, entry))
            }
            (.., true) => "To keep the values, give each field an entry in `moveState`, with `state`, `field` and `toField`.".into(),
            (.., false) => "Keep the field under its name.".to_owned(),
        };
        self.error(Code::FieldRenamed, message, &fix)
    }

    fn is_convertible(&self) -> bool {
        self.handover.heir.convertible.contains(&self.new.name)
    }

    /// A further sentence of a fix, if there is that way.
    fn convert(&self) -> String {
        let entry = words::convert(&self.handover.owner, Some(&self.new.name));
        if self.is_convertible() { format!(" To convert it, add {entry}.") } else { String::new() }
    }

    fn untried(&self) -> Vec<&str> {
        let mut changes =
            self.old.map(|old| values::untried_changes(old, self.new)).unwrap_or_default();
        // Flink promises to migrate any Avro schema that resolves, and fails on generic records.
        let facts = self
            .handover
            .heir
            .saved
            .iter()
            .filter(|it| it.name == self.new.name && self.new.entries == 0);
        let migrated = facts
            .flat_map(|it| &it.serializers)
            .filter(|it| it.result == Resolution::AfterMigration);
        changes.extend(
            migrated.map(|it| &*it.new_type).filter(|it| it.contains("GenericRecord (Avro)")),
        );
        changes
    }

    /// What could not be examined passes only if it has not changed.
    fn unchecked(&self, old: Option<&Reading>) -> Option<Finding> {
        let Reading { connector, classes, untried, whole, entries, .. } = self.new;
        let is_empty = *whole && *entries == 0;
        let names = |names: Vec<&str>| words::list(names.into_iter().map(str::to_owned));
        let why = match (old, untried) {
            _ if is_empty => return None,
            (Some(old), Some(_)) if old.untried.is_some() && old.classes == *classes => {
                return None;
            }
            (_, Some(why)) => format!("could not go through its serializer: {why}"),
            (Some(_), None)
                if (*whole && old.is_some_and(|it| it.whole)) || self.untried().is_empty() =>
            {
                return None;
            }
            (Some(_), None) => format!(
                "may hold {}, which changed. No sampled entry shows whether it can still be read",
                names(self.untried())
            ),
            (None, None) if classes.is_empty() || (*connector && *entries > 0) => return None,
            (None, None) if *connector => "could not be sampled".to_owned(),
            (None, None) => format!(
                "does not save the layout of {}, so only the running version can tell what it held",
                names(classes.keys().map(String::as_str).collect())
            ),
        };
        let code = if *connector { Code::ConnectorUnchecked } else { Code::KryoUnchecked };
        let fix = match old {
            Some(_) => {
                "Keep its classes and serializer as they were, or try a restore of this \
                snapshot yourself."
            }
            None => "Name the running version, in `from` or with `--from-jar`.",
        };
        Some(self.error(code, format!("The {} {why}.", &self.title()["the ".len()..]), fix))
    }

    fn title(&self) -> String {
        match self.new.name.as_str() {
            HOLDS_ENUMERATOR => format!("the enumerator of {}", self.handover.owner.label()),
            name => format!("the state '{name}' in {}", self.handover.owner.label()),
        }
    }

    fn error(&self, code: Code, message: String, fix: &str) -> Finding {
        about_state(self.handover.owner.error(code, message).with_fix(fix), &self.new.name)
    }
}

fn fields(paths: &[&str]) -> String {
    let name = |path: &&str| match *path {
        "" => "the value itself".to_owned(),
        path => format!("'{}'", path.trim_start_matches('.')),
    };
    words::list(paths.iter().map(name))
}
