//! Puts an attempt's question to the gate.

use super::Assessment;
use crate::api::{Attempt, SavepointFormat, Status, Step};
use crate::gate::{self, Backend, Case, Format, Report};
use crate::savepoint::Snapshot;

/// On Flink 2 a canonical savepoint fails a job with asynchronous state, and only the probe can
/// tell whether a job has that. So the trial is native there, whatever the final format.
pub fn trial_format(attempt: &Attempt) -> SavepointFormat {
    let canonical_is_safe =
        attempt.cluster.flink_version.starts_with("1.") && backend(attempt) != Backend::ForSt;
    match attempt.inputs.savepoint.format {
        SavepointFormat::Auto | SavepointFormat::Canonical if canonical_is_safe => {
            SavepointFormat::Canonical
        }
        _ => SavepointFormat::Native,
    }
}

pub fn assess(
    attempt: &Attempt,
    status: &Status,
    snapshot: &Snapshot,
    new: &Report,
    old: Option<&Report>,
) -> Assessment {
    let is_trial = attempt.step == Step::Gate && !attempt.is_restore();
    let format = match attempt.format {
        SavepointFormat::Auto => gate::choose_format(snapshot, backend(attempt), new, old),
        SavepointFormat::Canonical => Format::Canonical,
        SavepointFormat::Native => Format::Native,
    };
    let case = Case {
        snapshot,
        new,
        // The version that ran last need not be the one that wrote a named snapshot.
        old: old.filter(|_| !attempt.is_restore()),
        waivers: &attempt.inputs.drop_state,
        abandoned: &status.abandoned_state,
        format: is_trial.then_some(format),
    };
    let mut verdict = gate::judge(&case);
    if is_trial && attempt.may_roll_back() {
        verdict.findings.extend(gate::judge_rollback(&case));
    }
    Assessment {
        checkpoint_id: snapshot.checkpoint_id,
        findings: verdict.findings,
        format: match format {
            Format::Canonical => SavepointFormat::Canonical,
            Format::Native => SavepointFormat::Native,
        },
        allow_non_restored_state: verdict.allow_non_restored_state,
    }
}

fn backend(attempt: &Attempt) -> Backend {
    let name = attempt.cluster.state_backend.to_lowercase();
    [("forst", Backend::ForSt), ("rocksdb", Backend::RocksDb), ("hashmap", Backend::HashMap)]
        .into_iter()
        .find_map(|(part, backend)| name.contains(part).then_some(backend))
        .unwrap_or(Backend::Other)
}
