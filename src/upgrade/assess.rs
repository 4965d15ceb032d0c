//! Puts an attempt's question to the gate.

use super::{Assessment, Code};
use crate::api::{
    Attempt, Finding, Period, Purpose, Role, SavepointFormat, SnapshotRef, Status, Step,
};
use crate::gate::{self, Backend, Case, Format, Moment, Report};
use crate::savepoint::Snapshot;

/// On Flink 2 a canonical savepoint fails a job with asynchronous state, and only the probe can
/// tell whether a job has that. So the first trial is native there, whatever the final format.
pub fn trial_format(attempt: &Attempt) -> SavepointFormat {
    let canonical_is_safe =
        attempt.cluster.flink_version.starts_with("1.") && backend(attempt) != Backend::ForSt;
    match attempt.inputs.savepoint.format {
        _ if attempt.second_trial => SavepointFormat::Canonical,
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
        old: old.filter(|_| !attempt.is_restore() || attempt.purpose == Purpose::Resume),
        waivers: &attempt.inputs.drop_state,
        abandoned: &status.abandoned_state,
        format: is_trial.then_some(format),
    };
    let mut verdict = gate::judge(&case);
    if attempt.step == Step::Gate && attempt.may_roll_back() {
        verdict.findings.extend(gate::judge_rollback(&case));
    }
    if let Report::Described(job) = new
        && !attempt.inputs.to.suits(&job.flink_version)
    {
        let message = format!(
            "to.flinkVersion is not the line of Flink {}, which would run it.",
            job.flink_version
        );
        let fix = "Correct to.flinkVersion, or the image.";
        verdict.findings.push(Finding::error(Code::InvalidSpec, message).with_fix(fix));
    }
    Assessment {
        findings: verdict.findings,
        format: match format {
            Format::Canonical => SavepointFormat::Canonical,
            Format::Native => SavepointFormat::Native,
        },
        allow_non_restored_state: verdict.allow_non_restored_state,
        lacks_timers: gate::trial_lacks_timers(&case),
        ..Assessment::sound(snapshot)
    }
}

/// Where the attempt stands, as far as the job's data goes.
pub fn moment(attempt: &Attempt, status: &Status) -> Moment {
    if attempt.step != Step::Gate {
        return Moment::AfterStop;
    }
    if attempt.is_restore() {
        return Moment::BeforeRestore;
    }
    let usual = Period::seconds(if attempt.inputs.target.shares_cluster() { 10 } else { 60 });
    Moment::BeforeStop {
        expected_downtime: status.history.iter().rev().find_map(|it| it.downtime).unwrap_or(usual),
        longest_downtime: attempt.inputs.confirm.timeout,
    }
}

/// Whether the savepoint need only be whole: no other version is going to read it.
pub fn needs_no_gate(attempt: &Attempt) -> bool {
    match attempt.purpose {
        Purpose::Savepoint => true,
        Purpose::Suspend => attempt.step == Step::Verify,
        _ => attempt.role == Role::Old,
    }
}

impl Assessment {
    pub fn sound(snapshot: &Snapshot) -> Self {
        let sizes = snapshot.operators.iter().map(|operator| operator.state_bytes);
        Self {
            checkpoint_id: snapshot.checkpoint_id,
            size_bytes: sizes.fold(0, i64::saturating_add_unsigned),
            findings: Vec::new(),
            format: SavepointFormat::Auto,
            allow_non_restored_state: false,
            lacks_timers: false,
            plan: None,
        }
    }

    /// The reference, with what reading the snapshot has told.
    pub(super) fn label(&self, snapshot: SnapshotRef) -> SnapshotRef {
        let (checkpoint_id, size_bytes) = (Some(self.checkpoint_id), Some(self.size_bytes));
        SnapshotRef { checkpoint_id, size_bytes, ..snapshot }
    }
}

fn backend(attempt: &Attempt) -> Backend {
    let name = attempt.cluster.state_backend.to_lowercase();
    [("forst", Backend::ForSt), ("rocksdb", Backend::RocksDb), ("hashmap", Backend::HashMap)]
        .into_iter()
        .find_map(|(part, backend)| name.contains(part).then_some(backend))
        .unwrap_or(Backend::Other)
}
