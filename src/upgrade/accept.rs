//! Consent to a finding. Only the codes that are listed here can have it, and none of them is a
//! route to an empty start.

use std::fmt::Display;

use super::{Code, derive_id};
use crate::api::{Accept, Finding, Line, Move, Nonce, Severity, Spec, Status};
use crate::gate;

const HINT: &str = "To go ahead regardless, add to spec.accept:";
/// Digests that are kept. An entry that old has long left the manifest.
const MOST_USED_UP: usize = 512;

/// Consent to these is for one occasion.
fn is_occasional(code: &str) -> bool {
    use Code::{
        CameBackEmpty, CameBackStale, JobHasRun, JobReplaced, JobRewinds, JobRunsElsewhere,
        LessRecoverable, SnapshotOutdated, TopicReadAgain, VersionUnproven,
    };
    use gate::Code::*;
    let ours = [
        CameBackEmpty,
        CameBackStale,
        JobHasRun,
        JobReplaced,
        JobRewinds,
        JobRunsElsewhere,
        LessRecoverable,
        SnapshotOutdated,
        TopicReadAgain,
        VersionUnproven,
    ];
    let gates = [
        OffsetsExpired,
        SavepointDrained,
        StartsEmpty,
        StateRevived,
        TableAhead,
        TransactionAborted,
    ];
    let of_entries = [
        EntriesDamaged,
        FieldNotStored,
        FieldRemoved,
        FieldRenamed,
        KeyMoved,
        PartFileMissing,
        TimersUnclaimed,
        ValueMisread,
    ];
    let of_meaning = [AggregateChanged, PatternChanged, QueryChanged, RestoreFails, WindowChanged];
    let mut gates = gates.iter().chain(&of_entries).chain(&of_meaning).chain(&gate::UNCHECKED);
    ours.iter().any(|it| it.as_ref() == code) || gates.any(|it| it.as_ref() == code)
}

/// These are properties of the job or its cluster, so consent holds until its entry is removed.
pub fn is_standing(code: &str) -> bool {
    use gate::Code::{FormatLosesTimers, OffsetUnpinned, TopicDropped, TransactionTimeout};
    [Code::OutputMayRepeat, Code::RestartRewinds, Code::TooFewSlots]
        .iter()
        .any(|it| it.as_ref() == code)
        || [FormatLosesTimers, OffsetUnpinned, TopicDropped, TransactionTimeout]
            .iter()
            .any(|it| it.as_ref() == code)
}

pub fn covers(accepts: &[Accept], code: Code) -> bool {
    accepts.iter().any(|it| it.code == code.as_ref() && it.operator.is_none())
}

/// Turns each refusal that has consent into a warning, and has the others print their entry.
pub fn apply(accepts: &[Accept], findings: &mut [Finding]) {
    let is_open = |it: &&mut Finding| {
        it.is_error() && it.policy.is_none() && (is_occasional(&it.code) || is_standing(&it.code))
    };
    for finding in findings.iter_mut().filter(is_open) {
        let is_about = |name: &Option<String>| {
            *name == finding.operator_id || (name.is_some() && *name == finding.uid)
        };
        if let Some(entry) =
            accepts.iter().find(|it| it.code == finding.code && is_about(&it.operator))
        {
            finding.message = format!("{} Accepted: {}", finding.message, entry.reason);
            (finding.severity, finding.fix) = (Severity::Warning, None);
        } else if !finding.fix.as_ref().is_some_and(|fix| fix.contains(HINT)) {
            let operator = finding.uid.as_ref().or(finding.operator_id.as_ref());
            let operator = operator.map(|it| format!("operator: {}, ", serde_json::json!(it)));
            let fix = finding.fix.take().map(|fix| fix + " ").unwrap_or_default();
            let (code, operator) = (&finding.code, operator.unwrap_or_default());
            finding.fix = Some(format!("{fix}{HINT} {{code: {code}, {operator}reason: ...}}"));
        }
    }
}

/// Takes out the entries that cover nothing, and says why.
pub fn sift(accepts: &mut Vec<Accept>, line: Option<&Line>) -> Vec<Finding> {
    let mut findings = Vec::new();
    accepts.retain(|entry| {
        let code = &entry.code;
        findings.push(if line.is_some_and(|line| is_used_up(entry, line)) {
            let message = format!("The accept entry for {code} was used up by an earlier upgrade.");
            Finding::warning(Code::AcceptUsedUp, message)
                .with_fix("Remove it. To consent anew, give it a new reason.")
        } else if !is_occasional(code) && !is_standing(code) {
            Finding::warning(Code::AcceptIgnored, format!("{code} cannot be accepted."))
                .with_fix("Remove the entry. A finding that can be accepted prints its own.")
        } else {
            return true;
        });
        false
    });
    findings
}

/// Unused entries too, or one that is left in Git would cover a later occasion.
pub fn use_up(accepts: &[Accept], line: &mut Line) {
    accepts.iter().filter(|it| !is_standing(&it.code)).for_each(|it| remember(it, line));
}

pub fn use_up_moves(moves: &[Move], line: &mut Line) {
    moves.iter().for_each(|entry| remember(&with_reason(entry), line));
}

/// What the line will remember of these entries.
pub fn digests(moves: &[Move], accepts: &[Accept]) -> Vec<String> {
    moves.iter().map(|it| digest(&with_reason(it))).chain(accepts.iter().map(digest)).collect()
}

pub fn use_up_restart(spec: &Spec, line: &mut Line) {
    let nonce = spec.restart_nonce.as_ref().map(Nonce::text);
    if nonce.is_some() && nonce != line.restart_nonce {
        (line.restart_nonce, line.unsaved) = (nonce, true);
    }
}

/// Takes out the entries that an earlier upgrade has carried out.
pub fn sift_moves(moves: &mut Vec<Move>, line: Option<&Line>) -> Vec<Finding> {
    let is_done = |entry: &mut Move| line.is_some_and(|line| is_used_up(&with_reason(entry), line));
    let finding = |entry: Move| {
        let message = format!("The moveState entry {{{entry}}} was used up by an earlier upgrade.");
        Finding::warning(Code::MoveUsedUp, message)
            .with_fix("Remove it. To move anew, give it a new reason.")
    };
    moves.extract_if(.., is_done).map(finding).collect()
}

fn with_reason(entry: &Move) -> String {
    format!("{entry}: {}", entry.reason)
}

/// Has the line know of the status's used path too, since it outlives the resource.
pub fn use_up_path(status: &mut Status) {
    let path = status.spent_restore_from.as_ref().and_then(|it| it.path.as_ref());
    if let (Some(path), Some(line)) = (path, &mut status.line) {
        remember(path, line);
    }
}

pub fn is_used_up(consent: &impl Display, line: &Line) -> bool {
    line.used_up.contains(&digest(consent))
}

fn remember(consent: &impl Display, line: &mut Line) {
    if !is_used_up(consent, line) {
        line.used_up.push(digest(consent));
        line.used_up.drain(..line.used_up.len().saturating_sub(MOST_USED_UP));
        line.unsaved = true;
    }
}

fn digest(entry: &impl Display) -> String {
    format!("{:.12}", derive_id(&[&entry.to_string()]))
}
