//! Flink's own account of a job, and whether that shows its state as carried on.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::JobState;
use super::line::{is_same_place, parent};
use crate::api::{Line, Period, Recovery, RecoveryKind, SnapshotRef, TargetSpec};

/// Flink's statistics are cached, and by default show a restore only after this.
const CACHE_DELAY: SignedDuration = SignedDuration::from_secs(4);
/// How far back failures count towards a restart loop.
const RECENT: SignedDuration = SignedDuration::from_mins(2);
/// A job whose checkpoints fail has stalled after three intervals, and no sooner than this.
const STALL: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub job_id: String,
    pub at: MicroTime,
    pub class: String,
    pub stack_trace: String,
}

/// A snapshot, and when it was completed or restored.
#[derive(Clone, Debug, PartialEq)]
pub struct Completed {
    pub snapshot: SnapshotRef,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobHealth {
    pub job_id: String,
    pub name: String,
    pub state: JobState,
    /// Whether all its tasks run, so that a savepoint can be taken.
    pub running: bool,
    pub started_at: Timestamp,
    /// When the job last changed its state.
    pub changed_at: Timestamp,
    pub restore: Option<Completed>,
    /// The checkpoints that Flink remembers, the newest first. A recovery uses no savepoint.
    pub completed: Vec<Completed>,
    pub savepoint: Option<SnapshotRef>,
    /// All the state of the newest checkpoint, not only what it added.
    pub state_bytes: u64,
    /// The newest first.
    pub failures: Vec<Failure>,
    /// The root cause of that one.
    pub trouble: Option<String>,
    /// How many checkpoints have failed since the last that completed.
    pub failed_checkpoints: usize,
    pub checkpoint_interval: Option<Period>,
    pub checkpoint_directory: Option<String>,
    /// Whether its checkpoints are there after it has been cancelled.
    pub retains_checkpoints: bool,
    pub has_unaligned_checkpoints: bool,
    pub has_changelog: bool,
    /// For how long its cluster may repeat an old answer, where that was asked.
    pub cache_time: SignedDuration,
}

/// How a job relates to the last run of its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuity {
    Unbroken,
    /// It has restarted, and Flink does not show yet from what.
    Unsettled,
    Back(RecoveryKind),
    /// It is another job, and nothing shows that it descends from the line.
    Unproven,
}

impl JobHealth {
    pub fn newest_checkpoint(&self) -> Option<i64> {
        self.completed.first()?.snapshot.checkpoint_id
    }

    /// Whether it is in a restart loop, which shows as running between failures. One failure that
    /// it has got over is no loop, unless it has never done better.
    pub fn is_failing(&self, now: Timestamp) -> bool {
        let recent = now - RECENT;
        let checkpoint = self.completed.first().map(|it| it.at);
        let since = recent.max(checkpoint.unwrap_or(recent));
        let tolerated = usize::from(checkpoint.is_some() || self.started_at < recent);
        let restarting = !self.failures.is_empty() && !self.running;
        restarting || self.failures_after(since).count() > tolerated || self.is_stalled(now)
    }

    /// Whether it runs, and its checkpoints keep failing.
    pub fn is_stalled(&self, now: Timestamp) -> bool {
        let last = self.completed.first().map_or(self.changed_at, |it| it.at.max(self.changed_at));
        let limit = self.checkpoint_interval.map(|it| it.0.saturating_mul(3).max(STALL));
        self.running
            && self.failed_checkpoints >= 2
            && limit.is_some_and(|limit| now.duration_since(last) > limit)
    }

    pub fn failures_after(&self, time: Timestamp) -> impl Iterator<Item = &Failure> {
        self.failures.iter().filter(move |failure| failure.at.0 > time)
    }

    /// Whether Flink counts the snapshot among the job's own checkpoints, which it may delete.
    pub fn owns(&self, snapshot: &SnapshotRef) -> bool {
        // The list of checkpoints may be shorter than the number that are retained.
        let is_beside = |it: &Completed| {
            let restored = self.restore.as_ref().and_then(|it| it.snapshot.checkpoint_id);
            is_same_place(parent(&it.snapshot.path), parent(&snapshot.path))
                && snapshot.checkpoint_id > restored
                && snapshot.checkpoint_id <= it.snapshot.checkpoint_id
        };
        self.completed
            .iter()
            .any(|it| is_same_place(&it.snapshot.path, &snapshot.path) || is_beside(it))
    }

    /// The time of the last thing that Flink tells of it, by Flink's clock.
    pub fn last_event(&self) -> Timestamp {
        let failures = self.failures.iter().map(|failure| failure.at.0);
        let events = failures.chain(self.restore.as_ref().map(|restore| restore.at));
        events.fold(self.changed_at.max(self.started_at), Timestamp::max)
    }

    pub fn is_settled(&self, now: Timestamp) -> bool {
        self.running && now.duration_since(self.changed_at) >= CACHE_DELAY.max(self.cache_time)
    }

    /// How it came back, for a job whose past was accounted for until `since`.
    pub fn recovery(&self, kind: RecoveryKind, since: Timestamp) -> Recovery {
        let first = self.failures_after(since).last();
        Recovery {
            kind,
            job_id: self.job_id.clone(),
            restarts: self.failures_after(since).count() as i32,
            failure_class: first.map(|failure| failure.class.clone()),
            failed_at: first.map(|failure| failure.at.clone()),
            restored: self.restore.as_ref().map(|restore| restore.snapshot.clone()),
            running_at: MicroTime(self.changed_at),
            recovery_time: first.map(|failure| Period::between(failure.at.0, self.changed_at)),
        }
    }
}

/// The one rule by which the survey, the stop and the watch tell that a job has lost state.
pub fn continuity(line: &Line, target: &TargetSpec, job: &JobHealth, now: Timestamp) -> Continuity {
    let Some(run) = line.current() else { return Continuity::Unproven };
    let since = run.judged_at.0;
    let is_same_job = job.job_id == run.job_id;
    let is_same_start = is_same_job && job.started_at <= since;
    let last_failure = job.failures_after(since).next().map(|failure| failure.at.0);
    // A restore from before the last failure says nothing of the restart after it.
    let is_fresh = |it: &&Completed| (it.at > since || !is_same_job) && Some(it.at) >= last_failure;
    let restore = job.restore.as_ref().filter(is_fresh);
    if is_same_start && last_failure.is_none() && restore.is_none() {
        // Flink's list of failures is cached too.
        let is_quiet = job.changed_at <= since || job.is_settled(now);
        return if is_quiet { Continuity::Unbroken } else { Continuity::Unsettled };
    }
    let had_nothing_yet =
        is_same_start && job.checkpoint_interval.is_some() && run.committed_id().is_none();
    let has_gone_on = job.restore.is_none() && !is_same_start && !job.completed.is_empty();
    if restore.is_none() && !job.is_settled(now) && !has_gone_on {
        return Continuity::Unsettled;
    }
    let needs_proof = !target.capabilities().has_spec && !line.has_run(&job.job_id);
    let kind = match job.restore.as_ref().map(|restore| &restore.snapshot) {
        Some(restored) if needs_proof && line.writer_of(restored).is_none() => {
            return Continuity::Unproven;
        }
        // After our stop, a checkpoint of its own does not tell what it first started from.
        Some(restored)
            if !is_same_start && run.final_savepoint().is_some() && !line.names(restored) =>
        {
            return Continuity::Unproven;
        }
        None if needs_proof && !target.picks_by_name() => return Continuity::Unproven,
        None if had_nothing_yet => RecoveryKind::Recovered,
        None => RecoveryKind::CameBackEmpty,
        // With no checkpoints, a restart goes back to where the job began.
        Some(_) if is_same_start && job.checkpoint_interval.is_none() && last_failure.is_some() => {
            RecoveryKind::CameBackStale
        }
        Some(restored) if restored.checkpoint_id < run.committed_id() => {
            RecoveryKind::CameBackStale
        }
        Some(_) => RecoveryKind::Recovered,
    };
    Continuity::Back(kind)
}

pub fn tell(recovery: &Recovery) -> String {
    let Recovery { job_id, restored, .. } = recovery;
    let path = restored.as_ref().map_or("its very start", |snapshot| &snapshot.path);
    match recovery.kind {
        RecoveryKind::Recovered => format!("Job {job_id} recovered from {path}."),
        RecoveryKind::CameBackStale => format!(
            "Job {job_id} came back from {path}, which is older than its last checkpoint. It \
             repeats all output since."
        ),
        RecoveryKind::CameBackEmpty => format!("Job {job_id} came back with no state at all."),
    }
}

#[test]
fn a_job_that_got_over_one_failure_is_not_failing() {
    let now = Timestamp::constant(10_000, 0);
    let ago = |seconds| now - SignedDuration::from_secs(seconds);
    let failing = |age, running, failures: &[i64], checkpoint: Option<i64>| {
        let failure = |seconds: &i64| Failure {
            job_id: String::new(),
            at: MicroTime(ago(*seconds)),
            class: String::new(),
            stack_trace: String::new(),
        };
        let snapshot = SnapshotRef::at(String::new(), None);
        let completed = Vec::from_iter(checkpoint.map(|it| Completed { snapshot, at: ago(it) }));
        let failures = failures.iter().map(failure).collect();
        JobHealth { started_at: ago(age), running, failures, completed, ..JobHealth::default() }
            .is_failing(now)
    };
    assert!(!failing(9000, true, &[100], None));
    assert!(!failing(9000, true, &[8, 9], Some(5)));
    assert!(!failing(9000, false, &[], None), "it is starting");
    assert!(failing(9000, true, &[8, 9], Some(50)));
    assert!(failing(9000, false, &[500], None));
    assert!(failing(5, true, &[2], None));
}
