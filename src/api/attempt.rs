//! The memory of an attempt under way. All of it is stored before it is used, so that another
//! process can carry on from any point.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Bound, OnFailure, Period, Phase, SavepointFormat, SnapshotRef, Spec, Version, is_default,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// Names the attempt's directory, uploads and pods.
    pub id: String,
    /// What the attempt is for.
    pub purpose: Purpose,
    /// A copy of the spec, with the digest of the jar once it is fetched and without what is spent.
    #[schemars(schema_with = "super::free_form")]
    pub inputs: Spec,
    /// Names the job, which no other resource may work on meanwhile.
    pub claim: String,
    /// The UID and generation that the operator's resource had when the attempt began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_revision: Option<String>,
    /// When the attempt began.
    pub started_at: MicroTime,
    /// When each of its phases began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<PhaseStart>,
    /// What policies let it reach. A later change of theirs must not strand a stopped job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bounds: Vec<Bound>,
    /// Who approved its plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// When it set out to stop the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub down_since: Option<MicroTime>,
    /// Whether a person has aborted it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aborted: bool,
    /// What it is doing.
    pub step: Step,
    /// When that step began.
    pub step_started_at: MicroTime,
    /// Which version the step is about.
    pub role: Role,
    /// The job that was found. A restore may find none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_job_id: Option<String>,
    /// The version of that job, where the target does not tell it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::free_form")]
    pub previous: Option<Version>,
    /// What was learned about the Flink cluster.
    pub cluster: Cluster,
    /// The directory below which this attempt's savepoints go.
    pub directory: String,
    /// The format of the final savepoint. `Auto` until the check has chosen.
    pub format: SavepointFormat,
    /// The trigger ID of the trial savepoint.
    pub trial_trigger_id: String,
    /// The trigger ID of the stop.
    pub stop_trigger_id: String,
    /// The ID under which the new version starts. Apache's operator replaces it with its own.
    pub new_job_id: String,
    /// The ID under which the old version starts again in a rollback.
    pub rollback_job_id: String,
    /// Snapshots to fall back on if the final savepoint is unsound, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<SnapshotRef>,
    /// Whether the new version may leave the waived operators unclaimed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_non_restored_state: bool,
    /// The job ID of the pods that were started before the stop. If they were given up, the new
    /// version has another ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby_job_id: Option<String>,
    /// How many checkpoints were to stand in for the trial savepoint, and could not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unfit_checkpoints: i32,
    /// Whether the trial is a second, canonical one, because the first lacked the job's timers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub second_trial: bool,
    /// What the current step has done and seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: StepProgress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PhaseStart {
    /// The phase.
    pub phase: Phase,
    /// When it began.
    pub at: MicroTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Purpose {
    Upgrade,
    Restore,
    Suspend,
    Resume,
    Revert,
    Savepoint,
}

impl Purpose {
    /// The phase in which an attempt ends that has got its version running.
    pub fn success(self) -> Phase {
        if self == Self::Revert { Phase::RolledBack } else { Phase::Succeeded }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Step {
    Fetch,
    Trial,
    Gate,
    Standby,
    Stop,
    Clear,
    Retire,
    Verify,
    Start,
    Confirm,
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    New,
    Old,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    /// The Flink release that it runs.
    pub flink_version: String,
    /// The state backend of the job that was found, as Flink names it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state_backend: String,
    /// Where that job keeps its checkpoints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_directory: Option<String>,
    /// What tells this JobManager from the next, where its uploads would outlast it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobmanager_instance: Option<String>,
    /// For how long its REST API may repeat an old answer.
    pub cache_time: Period,
    /// How its workloads stood, for a target that has some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads: Option<WorkloadMarks>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadMarks {
    /// A digest of the pod templates, which may hold secrets.
    pub templates: String,
    /// How often each JobManager pod had restarted, by its UID.
    pub job_managers: BTreeMap<String, i32>,
    /// The HA storage directory, if the cluster keeps its results at a path of its own instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ha_directory: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepProgress {
    /// How many of the step's requests may have arrived, and have had no answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unanswered: i32,
    /// Why Flink turned the step's request down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejection: Option<String>,
    /// Since when the job has been as the step wants it: ended, or running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steady_since: Option<MicroTime>,
    /// How often the started job has restarted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: i32,
    /// Whether Flink has reported the savepoint as restored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored: bool,
}

impl Attempt {
    /// The version in that role. There is no old one where the target keeps it, or none is known.
    pub fn version(&self, role: Role) -> Option<&Version> {
        match role {
            Role::New => Some(&self.inputs.to),
            Role::Old => self.previous.as_ref(),
        }
    }

    /// The ID under which the version in the current role starts.
    pub fn job_id(&self) -> &str {
        match self.role {
            Role::New => &self.new_job_id,
            Role::Old => &self.rollback_job_id,
        }
    }

    /// Whether the version in the current role starts in pods that were there before the stop.
    pub fn uses_standby(&self) -> bool {
        self.standby_job_id.as_deref() == Some(self.job_id())
    }

    /// Whether a failure of the new version leads back to the old one.
    pub fn may_roll_back(&self) -> bool {
        self.role == Role::New && self.inputs.on_failure == OnFailure::Rollback
    }

    /// The job that the current step is about.
    pub fn subject_job_id(&self) -> &str {
        match self.step {
            Step::Trial | Step::Stop | Step::Clear => {
                self.old_job_id.as_deref().unwrap_or_default()
            }
            _ => self.job_id(),
        }
    }

    /// Whether this starts from a named snapshot, rather than from a stop.
    pub fn is_restore(&self) -> bool {
        self.inputs.restore_from.is_some()
    }

    pub fn trial_directory(&self) -> String {
        let name = if self.purpose == Purpose::Savepoint { "requested" } else { "trial" };
        format!("{}/{name}", self.directory)
    }

    pub fn stop_directory(&self) -> String {
        format!("{}/stop", self.directory)
    }

    pub fn confirm_directory(&self) -> String {
        format!("{}/confirm", self.directory)
    }
}
