//! Whether a version can take over a savepoint. One rule to a function, and no I/O.

mod chains;
mod claims;
mod code;
mod comparison;
mod connectors;
mod cutover;
mod data;
mod description;
mod entries;
mod format;
mod going_back;
mod identity;
mod keys;
mod meaning;
mod moves;
mod parts;
mod reading;
mod release;
mod restore;
mod reversibility;
mod serializers;
mod settings;
mod stateless;
mod states;
#[cfg(test)]
mod tests;
mod timers;
mod unchecked;
mod upgrade;
mod values;
mod waivers;
mod words;

use std::collections::HashSet;

pub use comparison::{Comparison, compare};
pub use connectors::stop_saves_old_offsets;
pub use cutover::{repeating_sinks, why_no_checkpoint};
pub use data::*;
pub use description::*;
pub use format::{
    Format, choose_format, format_with_timers, has_canonical_format, shows_no_timers,
};
pub use going_back::{TAKEN_OUT, kept_operators};
pub use meaning::Meaning;
pub use moves::{Conversion, Moved, Moves, Rewritten, Task, Wishes};
pub use reading::*;
pub use release::{Change, PATH_KEYS, Release, restore_configuration, unsupported_flink};
pub use reversibility::reversibility;
pub use settings::{invalid_options, restore_settings};
pub use stateless::has_no_state;

use crate::api::{Finding, Waiver};
use crate::savepoint::Snapshot;
pub use code::{Code, UNCHECKED};
use upgrade::{Handover, Upgrade};
use waivers::Objection;

/// All that the gate knows about one upgrade.
#[derive(Clone, Copy, Debug)]
pub struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub new: &'a Report,
    /// The running version, if it is known.
    pub old: Option<&'a Report>,
    pub waivers: &'a [Waiver],
    /// Waivers that earlier upgrades spent. Flink carries a dropped state along in later
    /// savepoints, and these excuse only that leftover.
    pub abandoned: &'a [Waiver],
    /// The format of the savepoint that will be restored, when `snapshot` is only a trial.
    pub format: Option<Format>,
}

impl<'a> Case<'a> {
    /// With no running version, and no consent.
    pub fn of(snapshot: &'a Snapshot, new: &'a Report) -> Self {
        Self { snapshot, new, old: None, waivers: &[], abandoned: &[], format: None }
    }
}

/// Whether the new version can take the savepoint over as it is. [`Moved::judge`] asks this.
fn judge(case: &Case) -> Vec<Finding> {
    let new = match description(case.new) {
        Ok(new) => new,
        Err(finding) => return vec![*finding],
    };
    let upgrade = Upgrade::new(case, new);
    let mut findings = settings::set_by_program(new);
    if let Some(batch) = stateless::batch_mode(new) {
        // A batch graph has other operators, so comparing them would only add noise.
        findings.push(batch);
        return findings;
    }
    findings.extend(stateless::second_job(new));
    findings.extend(stateless::all_state_waived(&upgrade));
    findings.extend(stateless::no_state_claimed(&upgrade));
    findings.extend(identity::unstable_ids(&upgrade));
    findings.extend(format::fails_the_running_job(&upgrade));
    findings.extend(format::loses_timers(&upgrade));
    let mut objections = objections(&upgrade);
    objections.extend(sample_objections(&upgrade, &objections));
    findings.extend(waivers::apply(&upgrade, objections));
    findings.extend(identity::missing_uids(&upgrade));
    findings.extend(restore::failures(&upgrade));
    findings.extend(unchecked::all(&upgrade));
    findings
}

/// Whether the verdict on a trial rests on entries or timers that were not there. The job may have
/// made some since, so the final savepoint must be sampled too.
pub fn needs_final_sample(case: &Case) -> bool {
    let case = Case { waivers: &[], abandoned: &[], ..*case };
    case.new.description().map(|new| Upgrade::new(&case, new)).is_some_and(|upgrade| {
        upgrade.handovers().any(|handover| {
            entries::passes_for_want_of_entries(&upgrade, &handover)
                || keys::pass_for_want_of_entries(&handover)
                || timers::passes_for_want_of_timers(&handover)
        })
    })
}

/// A job that runs on commits its files, which matters only if this very snapshot `is_restored`.
pub fn missing_part_files(case: &Case, is_restored: bool) -> Vec<Finding> {
    let Some(new) = case.new.description() else { return Vec::new() };
    Upgrade::new(case, new).handovers().filter_map(|it| parts::missing(&it, is_restored)).collect()
}

/// Whether the old version could take the savepoint back. Only errors.
pub fn judge_rollback(case: &Case) -> Vec<Finding> {
    let Some(old) = case.old else { return Vec::new() };
    let obstacles = match description(old) {
        Ok(old) => rollback_obstacles(&Upgrade::new(case, old)),
        Err(finding) => vec![*finding],
    };
    let Some(first) = obstacles.first() else { return Vec::new() };
    let more = match obstacles.len() - 1 {
        0 => String::new(),
        count => format!(" There are {count} more such findings."),
    };
    let message = format!(
        "The previous version could not restore the savepoint in a rollback. With it in the \
         place of the new version, the gate finds {}: {}{more}",
        first.code, first.message
    );
    let fix = "Set `from` to the jar, entry class and arguments of the running job, or set \
               `onFailure: Hold` to upgrade without a rollback.";
    let code = Code::RollbackImpossible.as_ref().to_owned();
    vec![Finding { code, message, ..first.clone() }.with_fix(fix)]
}

fn rollback_obstacles(back: &Upgrade) -> Vec<Finding> {
    if let Some(batch) = stateless::batch_mode(back.new) {
        return vec![batch];
    }
    let stands =
        |objection: &Objection| !back.waivers.iter().any(|waiver| objection.is_excused_by(waiver));
    let standing = objections(back).into_iter().filter(stands);
    let findings = standing.map(|objection| objection.finding);
    findings.filter(|it| it.is_error() && !it.is(Code::StateRevived)).collect()
}

fn description(report: &Report) -> Result<&Description, Box<Finding>> {
    let finding = match report {
        Report::Described(description) => return Ok(description),
        Report::ProgramFailed { error } => {
            Finding::error(Code::ProgramFailed, format!("The program gave no job: {error}"))
                .with_fix("Check the entry class and the arguments. `main()` must execute one job.")
        }
        Report::Rewritten => Finding::error(Code::ProbeUnavailable, "The probe gave no report."),
        Report::Unavailable { error } => Finding::error(
            Code::ProbeUnavailable,
            format!("The job could not be examined: {error}"),
        )
        .with_fix("Remove that cause and try again."),
    };
    Err(Box::new(finding))
}

/// What Flink would reject, crash on or forget, before any waiver.
fn objections(upgrade: &Upgrade) -> Vec<Objection> {
    let mut all: Vec<Objection> = Vec::new();
    let flink = &upgrade.new.flink_version;
    all.extend(unsupported_flink("The new version would run on", flink).map(Objection::firm));
    all.extend(format::flink_too_old(upgrade).map(Objection::firm));
    all.extend(format::unreadable_by_backend(upgrade).map(Objection::firm));
    all.extend(claims::unclaimed_operators(upgrade));
    all.extend(claims::unclaimed_master_states(upgrade));
    all.extend(upgrade.handovers().flat_map(|handover| handover_objections(upgrade, &handover)));
    all.extend(chains::all(upgrade).into_iter().map(Objection::firm));
    all
}

fn handover_objections(upgrade: &Upgrade, handover: &Handover) -> Vec<Objection> {
    if let Some(finding) = states::in_wrong_hands(upgrade, handover) {
        return vec![Objection::firm(finding)];
    }
    let mut all = states::all(upgrade, handover);
    all.extend(claims::coordinator_lost(handover));
    all.extend(serializers::all(upgrade, handover).into_iter().map(Objection::firm));
    all.extend(meaning::changed(upgrade, handover).map(Objection::firm));
    all
}

/// What real entries show, of the operators that Flink would get as far as reading them for.
fn sample_objections(upgrade: &Upgrade, earlier: &[Objection]) -> Vec<Objection> {
    const NEVER_READ: [Code; 7] = [
        Code::ConnectorSwapped,
        Code::KeyIncompatible,
        Code::KryoIncompatible,
        Code::OperatorReplaced,
        Code::SerializerIncompatible,
        Code::StateClaimedTwice,
        Code::StateUnreadable,
    ];
    let findings = earlier.iter().map(|objection| &objection.finding);
    let firm = findings.filter(|finding| NEVER_READ.iter().any(|code| finding.is(code)));
    let refused: HashSet<_> = firm.filter_map(|finding| finding.operator_id.clone()).collect();
    let mut all = Vec::new();
    for handover in
        upgrade.handovers().filter(|it| !refused.contains(&it.owner.saved.id.to_string()))
    {
        let keys = keys::moved(upgrade, &handover).or_else(|| keys::unchecked(&handover));
        all.extend(keys.map(Objection::firm));
        all.extend(entries::all(upgrade, &handover).into_iter().map(Objection::firm));
        all.extend(timers::unclaimed(&handover));
    }
    all
}
