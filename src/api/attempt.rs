//! The memory of an attempt under way. All of it is stored before it is used, so that another
//! process can carry on from any point.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Bound, Capabilities, Cutover, JobSettings, OnFailure, Period, Phase, Reverting,
    SavepointFormat, Silence, SnapshotRef, Spec, Step, Undo, Version, Waiver, is_default,
};

/// The digest of each image that is named by a tag.
pub type ImageDigests = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// Names the attempt's directory, uploads and pods.
    pub id: String,
    /// What the attempt is for.
    pub purpose: Purpose,
    /// A copy of the spec, with the digest of the jar once it is fetched and without what is used up.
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
    #[serde(flatten)]
    pub step: Step,
    /// What it will do after that, if all goes well.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<Step>,
    /// When the step began.
    pub step_started_at: MicroTime,
    #[serde(default, skip_serializing_if = "is_default")]
    pub silence: Silence,
    /// Which version the step is about.
    pub role: Role,
    /// The job that was found. A restore may find none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_job_id: Option<String>,
    /// The version of that job, where the target does not tell it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Version>,
    /// What both versions are laid over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: JobSettings,
    /// Those with which the new version was checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: ImageDigests,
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
    /// Snapshots to fall back on if the final savepoint is damaged, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<SnapshotRef>,
    /// The job ID of the pods that were started before the stop. If they were given up, the new
    /// version has another ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby_job_id: Option<String>,
    /// How many of the job's checkpoints were to be used, and could not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unfit_checkpoints: i32,
    /// Whether the trial is a second, canonical one, because the job turned out to need that format.
    #[serde(default, skip_serializing_if = "is_default")]
    pub second_trial: bool,
    /// Whether the job has so much state that a canonical savepoint would be slow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub large_state: bool,
    /// Whether the job ends by a savepoint and a cancel, as a `FlinkKafkaConsumer` must.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancels: bool,
    /// Whether a restore is from the job's newest snapshot, rather than from one that was named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_latest: bool,
    /// Whether the snapshot to restore is of the version that ran last, and that is another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous_wrote: bool,
    /// Below which the new version keeps its checkpoints, as the probe told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_root: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_interval: Option<Period>,
    /// Whether it may run before its JobManager has answered. Its newest checkpoint is then certain
    /// to stay there, under its job ID, however it fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts_unheard: bool,
    /// How the job that was found takes its checkpoints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub found_checkpoints: FoundCheckpoints,
    /// How that job is ended. `Savepoint` until the check has found that a checkpoint can serve.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cutover: Cutover,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial_took: Option<Period>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_downtime: Option<Period>,
    /// A digest of the spec's `to` and `retryNonce`, for the line should they be rolled back.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub release: String,
    /// Whether they have been, so that this is about the version that runs in their place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stays_rolled_back: bool,
    /// For the run that it starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undo: Undo,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverting: Reverting,
    /// States that a rollback left behind. A version that has them again starts them empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<Waiver>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FoundCheckpoints {
    /// Whether they are deleted when Savegate ends the job.
    #[serde(skip_serializing_if = "is_default")]
    pub deleted: bool,
    /// Whether Flink deletes them on a cancel. Taking its pods away is none.
    #[serde(skip_serializing_if = "is_default")]
    pub unretained: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub unaligned: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub changelog: bool,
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
    /// Takes over a job that is said to run `to` already.
    Adopt,
    /// Starts a job that has never run. It is a restore from nothing.
    FirstStart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    New,
    Old,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// A job that it started later than this, by its own clock, may be a copy of ours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newcomers_after: Option<MicroTime>,
    /// How its workloads stood, for a target that has some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads: Option<WorkloadMarks>,
    /// Those that its own pods ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: ImageDigests,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

impl Cluster {
    /// One that cannot be asked, and so is taken to have Flink's defaults.
    pub fn unseen(flink_version: String) -> Self {
        Self {
            flink_version,
            state_backend: String::new(),
            checkpoint_directory: None,
            jobmanager_instance: None,
            cache_time: Period::millis(3250),
            newcomers_after: None,
            workloads: None,
            images: ImageDigests::new(),
        }
    }
}

impl Attempt {
    /// The version in that role. There is no old one where the target keeps it, or none is known.
    pub fn version(&self, role: Role) -> Option<&Version> {
        match role {
            Role::New => Some(&self.inputs.to),
            Role::Old => self.previous.as_ref(),
        }
    }

    pub fn images(&self, role: Role) -> &ImageDigests {
        match role {
            Role::New => &self.images,
            Role::Old => &self.cluster.images,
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

    /// The ID of the job that was found, or none that a cluster knows.
    pub fn found_job_id(&self) -> &str {
        self.old_job_id.as_deref().unwrap_or_default()
    }

    pub fn can(&self) -> Capabilities {
        self.inputs.target.capabilities()
    }

    /// Whether this starts from a snapshot that is there, rather than from a stop.
    pub fn is_restore(&self) -> bool {
        self.inputs.restore_from.is_some()
    }

    /// Whether it takes a healthy job back to a snapshot.
    pub fn rewinds(&self) -> bool {
        self.inputs.restore_from.as_ref().is_some_and(|it| it.rewind)
    }

    /// Whether the version that ran last bears on the check. It need not be the one that wrote a
    /// snapshot to restore.
    pub fn compares_versions(&self) -> bool {
        self.purpose != Purpose::Adopt && (!self.is_restore() || self.purpose == Purpose::Resume)
    }

    pub fn probes_previous(&self) -> bool {
        self.compares_versions() || self.previous_wrote
    }

    /// Whether only a copy of the newest checkpoint is there after the cancel.
    pub fn needs_a_copy(&self) -> bool {
        self.from_latest && self.found_checkpoints.deleted && !self.inputs.dry_run
    }

    /// Whether to cancel the found job over REST too, since each moment that it runs on does harm.
    pub fn cancels_at_once(&self, job_id: &str) -> bool {
        let is_pressed = self.needs_a_copy()
            || self.cutover == Cutover::Checkpoint
            || self.purpose == Purpose::Revert;
        is_pressed && job_id == self.found_job_id()
    }

    pub fn trial_directory(&self) -> String {
        let is_kept = self.purpose == Purpose::Savepoint || self.rewinds();
        let name = if is_kept { "requested" } else { "trial" };
        format!("{}/{name}", self.directory)
    }

    pub fn stop_directory(&self) -> String {
        format!("{}/stop", self.directory)
    }

    pub fn confirm_directory(&self) -> String {
        format!("{}/confirm", self.directory)
    }
}
