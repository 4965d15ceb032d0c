//! The job's line as it is stored: in the bucket, and its recent end in the status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde::{Deserialize, Serialize};

use super::{
    Cutover, ImageDigests, JobSettings, Period, RecoveryKind, SnapshotRef, Undo, Version,
    is_default,
};

/// The runs and snapshots that are one job's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    /// The directory of its files, one for each revision.
    pub path: String,
    /// How the target named the job when the line began.
    pub selector: String,
    /// The newest file that is known. Zero before the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: i64,
    /// Whether it holds changes that no file has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsaved: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    /// Digests of the `accept` entries, and of the paths in `restoreFrom`, that are used up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used_up: Vec<String>,
    /// What each version is laid over, where the platform has no spec to hold it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<JobSettings>,
    /// The last `restartNonce` that was met.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart_nonce: Option<String>,
    /// A digest of the `to` and `retryNonce` that were rolled back. They are not deployed again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    /// The job's last downtimes, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub downtimes: Vec<Downtime>,
    /// The directories of the scheduled savepoints that are left, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scheduled: Vec<SnapshotRef>,
    /// The oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Downtime {
    pub cutover: Cutover,
    /// Without the time that a move took.
    pub took: Period,
    pub size_bytes: i64,
}

/// The attempt that is stopping or starting the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub attempt: String,
    /// Until when others keep off a job that still runs.
    pub until: MicroTime,
}

/// A stretch in which a job carried its state on. A restart that loses state begins a new one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub job_id: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub stage: Stage,
    /// The resource and the cluster through which it was last seen.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub site: String,
    /// Only where it is known, and while a rollback could need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// The digests of the images that its version names by a tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: ImageDigests,
    /// Whether a rollback brought this version back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverted: bool,
    /// What it takes to give its state to the version before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undo: Undo,
    pub origin: Origin,
    /// State that this run, or one that it descends from, lost without consent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<RecoveryKind>,
    pub started_at: MicroTime,
    /// Its failures and restarts until then are accounted for.
    pub judged_at: MicroTime,
    /// Whether Flink was seen to say that it has ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended: bool,
    /// Whether it was seen to fail, which aborts the transactions of any savepoint since its last checkpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_failed: bool,
    /// The highest that it was seen to complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_id: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_directory: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_interval: Option<Period>,
    /// Where Savegate has asked it for savepoints, whatever came of that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub directories: Vec<String>,
    /// The oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub snapshots: Vec<LineSnapshot>,
    /// Jobs of the same name that ran beside it, and so are others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namesakes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Savegate is about to start it, or has and was not told.
    Planned,
    Started,
    Confirmed,
    /// Someone else started it.
    Found,
    /// A person says that it is the job. It leaves the line again unless their attempt goes ahead.
    Unproven,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Snapshot(SnapshotRef),
    Empty,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineSnapshot {
    #[serde(flatten)]
    pub reference: SnapshotRef,
    pub role: SnapshotRole,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verified: bool,
}

/// The role also says who may delete it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SnapshotRole {
    /// Savegate's, until there is a newer one.
    Trial,
    /// Savegate's, under `spec.retention`.
    Final,
    /// Savegate's, made of a final one for the run that starts from it. It goes with that one.
    Moved,
    /// A person's, who asked Savegate or Flink for it.
    Requested,
}
