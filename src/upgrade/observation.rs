//! What the protocol is told about the world.

use k8s_openapi::jiff::Timestamp;

use super::{Effect, Fault, JobHealth, Moved};
use crate::api::{
    Bound, Capabilities, Cluster, Cutover, Finding, ImageDigests, JobSettings, Line, MoveStatus,
    Period, Plan, Run, SavepointFormat, SnapshotRef, Undo,
};
use crate::policy::Clearance;

/// The answer to a question, or the result of an effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    /// There was nothing to ask.
    Nothing,
    /// The question could not be answered.
    Fault(Fault),
    Done(Effect),
    Failed(Effect, Fault),
    /// The line was not saved, because the bucket has this newer revision.
    LineMoved(Box<Line>),
    /// It is not this resource's turn.
    Queued,
    Survey(Box<Survey>),
    /// The runs with a version in the line's earlier files, the newest first.
    Runs(Vec<Run>),
    /// The fetch, probe or move that the step needs has no result.
    Work(Work),
    Fetched(Box<Fetched>),
    Trial {
        job: JobState,
        operation: Operation,
    },
    /// A checkpoint that can stand in for the trial savepoint.
    Checkpoint(SnapshotRef),
    Assessed(Assessment),
    Moved(Box<Moved>),
    Standby(Readiness),
    /// Whether the plan that waits may go ahead.
    Clearance(Clearance),
    /// The savepoint cannot be restored. The fallback is the newest snapshot that can.
    Damaged {
        finding: Box<Finding>,
        fallback: Option<SnapshotRef>,
    },
    Stop(Box<StopView>),
    Cutover(Box<CutoverView>),
    Newest(Box<NewestView>),
    /// Whether nothing is left that could bring the ended job back.
    Fenced(bool),
    Latest(Option<SnapshotRef>),
    Launch(Launch),
    Job(Box<JobView>),
    /// Someone else has changed or restarted the job.
    Interfered(Box<Finding>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    NotStarted,
    Running,
    Failed(Fault),
}

/// The SHA-256 of a version's jar. There is none where the jar is part of an image.
pub type Digest = Option<String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Fetched {
    pub new: Result<Digest, Finding>,
    pub old: Result<Digest, Finding>,
}

/// A first look at the target.
#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub cluster: Cluster,
    /// Names the job, so that two resources can tell that they mean the same one.
    pub claim: String,
    /// Changes with each edit of the target, where it has a spec of its own.
    pub revision: Option<String>,
    pub savepoint_directory: Option<String>,
    pub high_availability: bool,
    pub sighting: Sighting,
    /// Those of the job that runs, where the target has no spec of its own.
    pub settings: Option<JobSettings>,
    /// Where the target's own spec tells what runs: whether that equals `to`.
    pub matches_target: Option<bool>,
    /// What the target itself shows of a job that is down.
    pub past: Past,
    /// Whether the operator's resource is missing, or lacks a part of `to.spec` that restarts nothing.
    pub is_undeclared: bool,
    /// The job's line, if the status or the bucket has one.
    pub line: Result<Option<Line>, Fault>,
    /// What the line leads to, where a restore needs to know.
    pub newest: Option<Result<Newest, Fault>>,
    /// Another resource that is working on this job.
    pub busy_with: Option<String>,
    /// Whether the queue has let the resource through.
    pub has_turn: bool,
    pub bounds: Vec<Bound>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Past {
    Unseen,
    /// With the sign of that.
    HasRun(String),
    /// Its pods are wanted, and will start it themselves.
    MayStart,
}

impl Survey {
    pub fn new(cluster: Cluster, sighting: Sighting) -> Self {
        Self {
            cluster,
            sighting,
            settings: None,
            claim: String::new(),
            revision: None,
            savepoint_directory: None,
            high_availability: false,
            matches_target: None,
            past: Past::Unseen,
            is_undeclared: false,
            line: Ok(None),
            newest: None,
            busy_with: None,
            has_turn: true,
            bounds: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Whether the job's checkpoints are there after Savegate has ended it. Where only the pods go,
    /// it is never cancelled, and HA keeps what it had.
    pub fn keeps_checkpoints(&self, can: Capabilities) -> bool {
        self.sighting.job.iter().all(|job| job.retains_checkpoints)
            || (can.revives_jobs && self.high_availability)
    }
}

/// What a cluster shows of the job that was searched for.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    /// The job that has not ended, or why there is none.
    pub job: Result<JobHealth, String>,
    /// The line's last run, if the cluster has it and it is not that job.
    pub last_run: Option<JobHealth>,
    /// The running jobs that have had the name of that job, or else of the last run, while it ran.
    pub namesakes: Vec<String>,
}

impl Sighting {
    pub fn none(why: String) -> Self {
        Self { job: Err(why), last_run: None, namesakes: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Newest {
    /// The newest snapshot that holds the job's state and can be restored.
    pub sound: Option<SnapshotRef>,
    /// When any run last wrote one.
    pub written_at: Option<Timestamp>,
}

/// A job that a cluster has begun to run since it was surveyed.
#[derive(Clone, Debug, PartialEq)]
pub struct Newcomer {
    pub id: String,
    pub name: String,
    pub restored: Option<SnapshotRef>,
    pub is_active: bool,
    pub has_checkpointed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum JobState {
    Running,
    /// Starting, restarting, failing or being cancelled.
    #[default]
    Changing,
    Finished,
    Cancelled,
    Failed,
    /// The cluster does not know the job.
    Missing,
}

impl JobState {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Changing)
    }

    /// A missing job is not known to have.
    pub fn has_ended(self) -> bool {
        !self.is_active() && self != Self::Missing
    }
}

/// A savepoint or a stop that was asked for under a trigger ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Its result was left unread, since reading it lets the JobManager exit.
    Unread,
    Unknown,
    InProgress,
    Completed(String),
    Failed(String),
}

/// How far the pods have come that are to wait for the savepoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Not all of them are there.
    Missing,
    /// What they are waiting for.
    Starting(String),
    /// They all run, have for that long, and have yet to find each other.
    Meeting(String, Period),
    Ready,
    /// Why waiting will not help.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StopView {
    pub job: JobState,
    pub operation: Operation,
    /// The newest savepoint in the stop's directory, where that was looked for.
    pub written: Option<SnapshotRef>,
    /// The job's latest checkpoint, once it has ended, or why a lost job's could not be read.
    pub last_checkpoint: Result<Option<SnapshotRef>, Fault>,
    /// Of a job that is active with no stop under way.
    pub health: Option<JobHealth>,
    pub job_manager: JobManager,
    pub revival: Revival,
}

impl StopView {
    pub fn new(job: JobState, operation: Operation) -> Self {
        Self {
            job,
            operation,
            written: None,
            last_checkpoint: Ok(None),
            health: None,
            job_manager: JobManager::Same,
            revival: Revival::No,
        }
    }
}

/// A checkpoint that was asked for under a trigger ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Unknown,
    InProgress,
    /// With its ID.
    Completed(i64),
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CutoverView {
    pub trigger: Trigger,
    /// How a stop would find the job, unless the checkpoint is in progress.
    pub stop: Option<StopView>,
    /// The job's newest sound checkpoint in the store, once the one that was asked for is complete.
    pub newest: Option<SnapshotRef>,
}

/// The newest snapshot of a job that may replace it at any moment.
#[derive(Clone, Debug, PartialEq)]
pub struct NewestView {
    pub snapshot: Option<SnapshotRef>,
    /// How the copy of that one stands.
    pub copy: Work,
    /// Not asked before the gate.
    pub job: JobView,
}

/// What a platform knows of the JobManager that it surveyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobManager {
    Same,
    Restarted,
    /// It has restarted, and high availability may give it the job back.
    Recovering,
}

/// Whether the old version has come back after its stop, as a restarted JobManager's does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Revival {
    No,
    /// It has, or is about to, and would find TaskManagers.
    MayRestart,
    /// It has none now, but may have processed records since the savepoint.
    MayHaveRun,
    /// The JobManager that came back runs this job, which started from the stop's savepoint.
    FromTheSavepoint(String),
    /// Why the JobManager that came back does not tell.
    Unknown(String),
}

/// How the start of a version stands.
#[derive(Clone, Debug, PartialEq)]
pub enum Launch {
    NotStarted,
    /// There is no job, and the platform has lost what would show whether there was one.
    Forgotten,
    /// The platform has the request, and has yet to act.
    Waiting(String),
    /// It keeps trying, and failing.
    Failing(String),
    /// Under this job ID.
    Started(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobView {
    pub state: JobState,
    pub name: Option<String>,
    pub all_tasks_running: bool,
    pub restarts: i32,
    /// The latest failure, or what the job is waiting for.
    pub trouble: Option<String>,
    /// `None` where the job's history is not known.
    pub checkpoints: Option<Checkpoints>,
    /// Whether a JobManager that could be running the job gave no answer.
    pub silent: bool,
    /// Whether a pod is in a state that no wait will mend. `trouble` says which.
    pub dead_end: bool,
    pub pods: Pods,
}

/// What is left of a start that takes more than one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pods {
    #[default]
    InPlace,
    /// The JobManager has read the savepoint, and has no TaskManagers.
    NeedTaskManagers,
    /// They are a standby's still. `contested` is whether someone has scaled a workload up.
    NeedOwners { contested: bool },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoints {
    pub periodic: bool,
    pub restored: Option<SnapshotRef>,
    /// The latest checkpoint or savepoint that this job completed.
    pub completed: Option<SnapshotRef>,
}

impl Checkpoints {
    pub fn is_blank(&self) -> bool {
        self.restored.is_none() && self.completed.is_none()
    }
}

/// What the gate made of a sound savepoint.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub checkpoint_id: i64,
    pub size_bytes: i64,
    pub findings: Vec<Finding>,
    pub format: SavepointFormat,
    /// What the new version needs done to the snapshot.
    pub moves: Option<Box<MoveStatus>>,
    /// Whether the savepoint that counts has to be canonical, and this trial is not.
    pub needs_canonical: bool,
    /// Whether the probe could not read `_metadata`, and so saw no entries.
    pub locked_out: bool,
    pub cancels: bool,
    pub cutover: Cutover,
    pub expected_downtime: Option<Period>,
    /// What would give the new version's state back to the running one.
    pub undo: Box<Undo>,
    pub images: ImageDigests,
    pub checkpoint_root: Option<String>,
    /// Of the version that runs.
    pub old_checkpoint_root: Option<String>,
    pub checkpoint_interval: Option<Period>,
    pub starts_unheard: bool,
    /// What the policies say, at the check that decides on the stop.
    pub plan: Option<Box<(Plan, Clearance)>>,
}
