//! The steps of an attempt, each with what it has to remember.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde::{Deserialize, Serialize};

use super::{Period, Phase, SnapshotRef, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", content = "progress")]
pub enum Step {
    /// Brings the jars to the cluster, and pins their digests.
    Fetch,
    /// Compares a version with the job that is said to run it.
    Identify,
    Trial,
    /// Copies the newest checkpoint of a failing job, which Flink may delete at any moment.
    Secure,
    Gate,
    /// Moves the trial's state, and has the new version read the result.
    TrialMove,
    Standby,
    /// Writes to the line that this attempt is about to act.
    ClaimLine,
    Stop(Stopping),
    /// Takes the checkpoint that stands in for a stop.
    Cutover,
    /// Ends the job that a restore or a cutover replaces.
    CancelFailing,
    /// Waits for Flink to show how that job ended, and which checkpoint was its last.
    AwaitHistory,
    /// Takes away whatever could bring an ended job back.
    Fence(Requests),
    /// Looks for the newest snapshot again, now that no job can add one.
    FindLatest,
    Verify(Verifying),
    /// Moves the state of the verified savepoint into a new snapshot, and verifies that.
    Move,
    /// Writes the next run to the line.
    ExtendLine,
    Start(Starting),
    Confirm(Confirming),
    /// Ends a version that could not be confirmed.
    Cancel(Cancelling),
    /// Removes what the attempt left behind. Its ending is decided.
    CleanUp(Ending),
}

/// A request is counted before it is sent, so that a lost answer is not forgotten.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// How many may have had their effect.
    #[serde(skip_serializing_if = "is_default")]
    pub unanswered: i32,
    /// Why one was turned down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejection: Option<String>,
}

impl Requests {
    pub fn was_sent(&self) -> bool {
        self.unanswered > 0 || self.rejection.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stopping {
    #[serde(flatten)]
    pub requests: Requests,
    /// Since when the savepoint has been in the store while the job went on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written_since: Option<MicroTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_since: Option<MicroTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Verifying {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damaged_since: Option<MicroTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Starting {
    #[serde(flatten)]
    pub requests: Requests,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected_since: Option<MicroTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Confirming {
    /// Whether Flink has reported the savepoint as restored.
    #[serde(skip_serializing_if = "is_default")]
    pub restored: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub restarts: i32,
    /// Since when all tasks have run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steady_since: Option<MicroTime>,
    /// The first snapshot that the job was seen to complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<SnapshotRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_since: Option<MicroTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cancelling {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_since: Option<MicroTime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub phase: Phase,
    /// Where neither the phase nor an error tells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub downtime: Option<Period>,
}

/// Time in which a step got no answer. It does not count against the step's limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Silence {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<MicroTime>,
    /// The silences that are over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Period>,
}
