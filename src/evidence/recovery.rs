//! Tells from Flink's own account whether a job has come back, and with what.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Record, Replay};
use crate::api::{Period, Recovery, RecoveryKind, SnapshotRef, Watch};
use crate::flink::JobHealth;
use crate::gate::Partition;

/// Flink's statistics are cached, and show a restore only after this.
const SETTLING: SignedDuration = SignedDuration::from_secs(4);
/// A job that has run for this long has recovered, even without a checkpoint to show for it.
const STEADY: SignedDuration = SignedDuration::from_secs(60);
/// A job that keeps coming back empty is one story, not one for each round.
const SAME_ALARM: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Quiet,
    /// The job is on its way back from this snapshot, which its next checkpoint will delete.
    Unsettled(Option<SnapshotRef>),
    Back(Box<Recovery>),
}

/// `newest` is the highest checkpoint ID that the job was seen to complete before it failed.
pub fn judge(watch: &Watch, newest: Option<i64>, health: &JobHealth, now: Timestamp) -> Verdict {
    let since = watch.since.0;
    let failures: Vec<_> = health.failures.iter().filter(|failure| failure.at.0 > since).collect();
    let restore = health.restore.as_ref();
    let restarted = health.started_at > since || restore.is_some_and(|it| it.at > since);
    if failures.is_empty() && !restarted && health.job_id == watch.job_id {
        return Verdict::Quiet;
    }
    let restored = restore.map(|restore| restore.snapshot.clone());
    let running_for = now.duration_since(health.changed_at);
    let is_outdated = restore.zip(failures.first()).is_some_and(|(it, last)| it.at < last.at.0);
    if !health.running || running_for < SETTLING {
        let is_next = !health.running || is_outdated || restore.is_none_or(|it| it.at <= since);
        let next = health.completed.first().map(|it| it.snapshot.clone()).filter(|_| is_next);
        return Verdict::Unsettled(next.or(restored));
    }
    let is_same_run = health.job_id == watch.job_id && !restarted;
    let had_nothing_yet =
        is_same_run && health.periodic && newest.max(watch.checkpoint_id).is_none();
    let kind = match &restored {
        None if had_nothing_yet => RecoveryKind::Recovered,
        None => RecoveryKind::CameBackEmpty,
        Some(it) if it.checkpoint_id < newest.max(watch.checkpoint_id) => {
            RecoveryKind::CameBackStale
        }
        Some(_) => RecoveryKind::Recovered,
    };
    let has_checkpointed = health.completed.iter().any(|it| it.at > health.changed_at);
    let is_due = match kind {
        RecoveryKind::Recovered => has_checkpointed || running_for >= STEADY,
        _ => watch.alarm != Some(kind) || now.duration_since(since) >= SAME_ALARM,
    };
    if !is_due {
        return Verdict::Unsettled(restored);
    }
    let first = failures.last();
    Verdict::Back(Box::new(Recovery {
        kind,
        job_id: health.job_id.clone(),
        restarts: failures.len() as i32,
        failure_class: first.map(|failure| failure.class.clone()),
        failed_at: first.map(|failure| failure.at.clone()),
        restored,
        running_at: MicroTime(health.changed_at),
        recovery_time: first.map(|failure| Period::between(failure.at.0, health.changed_at)),
    }))
}

/// The watch, once that recovery is on record.
pub fn watch_after(watch: &Watch, recovery: &Recovery, health: &JobHealth) -> Watch {
    let failed = health.failures.iter().map(|failure| failure.at.0);
    let events = failed.chain(health.restore.as_ref().map(|restore| restore.at));
    let restored = recovery.restored.as_ref().and_then(|snapshot| snapshot.checkpoint_id);
    Watch {
        since: MicroTime(events.fold(health.changed_at.max(watch.since.0), Timestamp::max)),
        job_id: health.job_id.clone(),
        checkpoint_id: health.newest_checkpoint().max(restored),
        alarm: Some(recovery.kind).filter(|kind| *kind != RecoveryKind::Recovered).or(watch.alarm),
    }
}

/// From the restored snapshot until the first that completed after it, or else until the job ran.
pub fn delay(restored: Option<&SnapshotRef>, health: &JobHealth) -> Option<Period> {
    let (since, next_id) = (restored?.taken_at.as_ref()?.0, restored?.checkpoint_id?);
    let later = health.completed.iter().filter(|it| it.snapshot.checkpoint_id > Some(next_id));
    Some(Period::between(since, later.map(|it| it.at).min().unwrap_or(health.changed_at)))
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

impl Record {
    /// `ends` is where each Kafka partition ended when the job failed.
    pub fn note_replay(&mut self, ends: &BTreeMap<Partition, i64>) {
        let positions = self.snapshot.iter().flat_map(|it| &it.connectors.source_positions);
        let replays = positions.filter(|held| held.subtask.is_some()).map(|held| Replay {
            operator: held.operator.to_string(),
            split: held.item.split(),
            from: held.item.progress().1,
            until: held.item.partition().and_then(|(it, n)| ends.get(&(it.into(), n)).copied()),
        });
        self.replayed = replays.collect();
    }
}
