//! What the controller reports, and what it remembers between attempts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Answer, Attempt, Cutover, Finding, Line, MoveStatus, Period, Plan, RecordSummary, Recovery,
    RestoreFrom, Role, Route, Standing, TakeBack, TargetSpec, Waiver, Watch, is_default,
};

pub const STATUS_VERSION: u32 = 2;

/// What happened, and what is under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The version of this format. A controller leaves a status of a later one as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: u32,
    /// The generation of the spec that this status is about.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Where the latest attempt stands. Tools should read the conditions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// `Ready`, `Reconciling` and `Stalled`, as kstatus reads them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What the latest attempt found, errors first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The findings that were just found not to fit, on their way to the record. Never stored.
    #[serde(skip)]
    pub omitted: Vec<Finding>,
    /// The latest attempt's savepoint: the trial until the job has stopped, then the final one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub savepoint: Option<SnapshotRef>,
    /// How the latest attempt moves that savepoint's state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moves: Option<MoveStatus>,
    /// The ID of the job that this resource follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// What runs, beside what the spec wants.
    #[serde(default, skip_serializing_if = "is_default")]
    pub versions: Versions,
    /// How `savepoint.schedule` stands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule: ScheduleStatus,
    /// The generation whose `to` was refused, so that the job resumes as the version that was suspended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes_previous: Option<i64>,
    /// What is known about that job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<FollowedJob>,
    /// The attempt under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::free_form")]
    pub attempt: Option<Attempt>,
    /// The recent end of the job's history: its runs, and the snapshots that they wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::free_form")]
    pub line: Option<Line>,
    /// Since when the next attempt has waited for its turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<MicroTime>,
    /// How many attempts have begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: i64,
    /// The `dropState` entries that are used up, and cover no new loss.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spent_drop_state: Vec<Waiver>,
    /// Named states that earlier upgrades dropped. Flink carries them on in later savepoints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandoned_state: Vec<Waiver>,
    /// The `restoreFrom` that is used up, and starts nothing again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent_restore_from: Option<RestoreFrom>,
    /// The savepoint from which a suspended job resumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspended_at: Option<SnapshotRef>,
    /// The last savepoint of the previous version, which retention keeps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub way_back: Option<SnapshotRef>,
    /// Whether the latest release is being watched or taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub take_back: Option<TakeBack>,
    /// The version that a rollback has named, as found in the job's history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::free_form")]
    pub route: Option<Box<Route>>,
    /// What the status goes back to after the dry run of a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::free_form")]
    pub before_dry_run: Option<Box<Standing>>,
    /// The answer to the latest request in the annotation `savegate.dev/request`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    /// A checked plan that waits for an approval or a maintenance window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// The directory of this resource's records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records: Option<String>,
    /// A summary of the newest one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_record: Option<RecordSummary>,
    /// What the job is compared with between attempts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<Watch>,
    /// How often it was seen to come back between attempts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recoveries: i64,
    /// The last such time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_recovery: Option<Recovery>,
    /// The last ten attempts, the newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub history: Vec<Outcome>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Versions {
    /// The image or jar of the job that runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running: Option<String>,
    /// That of `to`. It ends in `*` if only other fields differ from what runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// When the job's newest verified savepoint was taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_at: Option<MicroTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// Whether the next savepoint is to be taken now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub due: bool,
    /// When the last try failed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<MicroTime>,
    /// Why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Checking,
    AwaitingApproval,
    Stopping,
    Verifying,
    Restoring,
    Confirming,
    RollingBack,
    Succeeded,
    Checked,
    Suspended,
    Refused,
    RolledBack,
    Failed,
}

impl Phase {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Succeeded | Self::Checked | Self::Suspended)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Refused | Self::RolledBack | Self::Failed)
    }

    /// Whether its conditions say that a job runs, and so must say when that stops being true.
    pub fn shows_health(self) -> bool {
        self.is_success() || self == Self::RolledBack
    }

    pub fn is_final(self) -> bool {
        self.is_success() || self.is_failure()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotRef {
    /// The snapshot's directory.
    pub path: String,
    /// Its checkpoint ID, once it has been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_id: Option<i64>,
    /// About when it was taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<MicroTime>,
    /// The size of its state, once it has been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<i64>,
    /// The snapshot that a move made it of. It needs that one's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
}

impl Status {
    /// The savepoint as the new version needs it, once that is written.
    pub fn moved_savepoint(&self) -> Option<&SnapshotRef> {
        let moved = self.moves.as_ref()?.snapshot.as_ref()?;
        (moved.moved_from.as_ref() == Some(&self.savepoint.as_ref()?.path)).then_some(moved)
    }

    /// What the version in that role starts from.
    pub fn start_point(&self, role: Role) -> Option<&SnapshotRef> {
        match role == Role::New && self.moves.is_some() {
            true => self.moved_savepoint(),
            false => self.savepoint.as_ref(),
        }
    }
}

impl SnapshotRef {
    pub fn at(path: String, taken_at: Option<MicroTime>) -> Self {
        Self { path, checkpoint_id: None, taken_at, size_bytes: None, moved_from: None }
    }

    /// Its own path, and that of the snapshot whose files it uses if it was moved.
    pub fn places(&self) -> impl Iterator<Item = &String> {
        self.moved_from.iter().chain([&self.path])
    }

    /// Flink names a checkpoint that it kept in memory with a placeholder in angle brackets.
    pub fn is_stored(&self) -> bool {
        !self.path.starts_with('<')
    }

    /// Where the job that wrote it keeps its checkpoints, if it is one.
    pub fn checkpoint_directory(&self) -> Option<&str> {
        Some(self.path.rsplit_once("/chk-")?.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FollowedJob {
    /// The target in which the job was found.
    #[schemars(schema_with = "super::free_form")]
    pub target: TargetSpec,
    /// The job's name, by which it is found once its ID is gone.
    pub name: String,
}

/// How one attempt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The attempt's number.
    pub attempt: i64,
    /// The generation of the spec that it worked on.
    pub generation: i64,
    /// Its last phase.
    pub phase: Phase,
    /// Why, in a word.
    pub reason: String,
    /// Why, in a sentence.
    pub message: String,
    /// When it began.
    pub started_at: MicroTime,
    /// When it ended.
    pub ended_at: MicroTime,
    /// The time from the stop until all tasks ran steadily again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub downtime: Option<Period>,
    /// What its check predicted for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_downtime: Option<Period>,
    /// `Checkpoint` if the state was handed over through one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cutover: Cutover,
    /// Who approved its plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// The job that it found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_job_id: Option<String>,
    /// The job that it left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// The last savepoint that it took or used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub savepoint: Option<SnapshotRef>,
}
