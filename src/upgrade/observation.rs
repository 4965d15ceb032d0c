//! What the protocol is told about the world.

use super::Code;
use crate::api::{Bound, Cluster, Finding, Plan, SavepointFormat, SnapshotRef, Version};
use crate::policy::Clearance;

/// The answer to the question of the current step.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "each pass has only one")]
pub enum Observation {
    /// There was nothing to ask.
    Nothing,
    /// The question could not be answered.
    Fault(Fault),
    /// The effect that was just performed failed.
    EffectFailed(Fault),
    Survey(Survey),
    Fetched {
        new: Result<Digest, Finding>,
        old: Result<Digest, Finding>,
    },
    Trial {
        job: JobState,
        operation: Operation,
    },
    /// A checkpoint that can stand in for the trial savepoint.
    Checkpoint(SnapshotRef),
    Assessed(Assessment),
    Standby(Readiness),
    /// Whether the plan that waits may go ahead.
    Clearance(Clearance),
    /// The savepoint is unsound. The fallback is the newest snapshot that is not.
    Unsound {
        finding: Finding,
        fallback: Option<SnapshotRef>,
    },
    Stop(StopView),
    /// Whether nothing is left that could bring the ended job back.
    Retired(bool),
    /// `remembers` is whether the cluster would still know of the job had it been submitted.
    Start {
        job: JobState,
        remembers: bool,
    },
    /// The version was started, under an ID that the target chose.
    StartedAs(String),
    Job(JobView),
    /// Someone else has changed or restarted the job.
    Interfered(Finding),
}

/// The SHA-256 of a version's jar. There is none where the jar is part of an image.
pub type Digest = Option<String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub finding: Box<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// No answer came, so the request may have had its effect.
    Unanswered,
    /// It certainly had no effect, and may work later.
    Transient,
    /// Trying again will not help.
    Permanent,
}

impl Fault {
    pub fn new(kind: FaultKind, finding: Finding) -> Self {
        Self { kind, finding: Box::new(finding) }
    }

    pub fn transient(code: Code, message: impl Into<String>) -> Self {
        Self::new(FaultKind::Transient, Finding::error(code, message))
    }

    pub fn permanent(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(FaultKind::Permanent, Finding::error(code, message).with_fix(fix))
    }

    /// For a fault in the preparations, after which the request that matters was never sent.
    pub fn before_sending(self) -> Self {
        if self.is_permanent() { self } else { Self { kind: FaultKind::Transient, ..self } }
    }

    /// For one that somebody else has to put right, after which no retry should be needed.
    pub fn into_transient(self) -> Self {
        Self { kind: FaultKind::Transient, ..self }
    }

    pub fn is_not_allowed(&self) -> bool {
        self.finding.code == Code::NotAllowed.as_ref()
    }

    pub fn is_permanent(&self) -> bool {
        self.kind == FaultKind::Permanent
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.finding.message)
    }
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
    /// The job that has not ended, or why there is none.
    pub job: Result<FoundJob, String>,
    /// Where the target's own spec tells what runs: whether that equals `to`.
    pub matches_target: Option<bool>,
    /// The version of this job, if another resource started it.
    pub started_elsewhere: Option<Version>,
    /// Another resource that is working on this job.
    pub busy_with: Option<String>,
    pub bounds: Vec<Bound>,
    /// The snapshot that `restoreFrom.latest` stands for.
    pub latest: Option<String>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FoundJob {
    pub id: String,
    pub name: String,
    /// Whether all its tasks run, so that a savepoint can be taken.
    pub running: bool,
    /// Whether it is in a restart loop, which shows as running between failures.
    pub failing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobState {
    Running,
    /// Starting, restarting, failing or being cancelled.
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
}

/// A savepoint or a stop that was asked for under a trigger ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    Unknown,
    InProgress,
    Completed(String),
    Failed(String),
}

/// How far the pods have come that are to wait for the savepoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Not all of them have been created.
    Missing,
    /// What they are waiting for.
    Starting(String),
    Ready,
    /// Why waiting will not help.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StopView {
    pub job: JobState,
    pub operation: Operation,
    /// The newest savepoint in the stop's directory, once the job has ended.
    pub written: Option<SnapshotRef>,
    /// The job's latest checkpoint, once it has ended, or why a lost job's could not be read.
    pub last_checkpoint: Result<Option<SnapshotRef>, Fault>,
    /// Whether something would start the ended job again.
    pub revivable: bool,
    pub revival: Revival,
}

/// Whether the old version has come back after its stop, as a restarted JobManager's does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Revival {
    No,
    /// It has, or is about to, and would find workers.
    Looming,
    /// It has no workers now, but may have processed records since the savepoint.
    MayHaveRun,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobView {
    pub state: JobState,
    pub name: Option<String>,
    pub all_tasks_running: bool,
    pub restarts: i32,
    /// The latest failure, or what the job is waiting for.
    pub trouble: Option<String>,
    /// `None` where the job's history is lost.
    pub checkpoints: Option<Checkpoints>,
    /// Whether the start is half done: the job is there, and its workers are yet to be started,
    /// or its standby's pods to be handed to their owners.
    pub needs_workers: bool,
    pub revivable: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoints {
    pub periodic: bool,
    pub restored: Option<SnapshotRef>,
    /// The latest checkpoint or savepoint that this job completed.
    pub completed: Option<SnapshotRef>,
}

/// What the gate made of a sound savepoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub checkpoint_id: i64,
    pub size_bytes: i64,
    pub findings: Vec<Finding>,
    pub format: SavepointFormat,
    pub allow_non_restored_state: bool,
    /// Whether the final savepoint will hold timers that this trial lacks.
    pub lacks_timers: bool,
    /// What the policies say, at the check that decides on the stop.
    pub plan: Option<Box<(Plan, Clearance)>>,
}
