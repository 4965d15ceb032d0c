//! What Flink tells of a job's checkpoints and failures.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use super::text::root_cause;
use super::{Error, Flink, JobSummary};
use crate::api::{Period, RETENTION, SnapshotRef, shorten};
use crate::upgrade::{Completed, Failure, JobHealth};

const LONGEST_TRACE: usize = 16 << 10;
const RETAINED: &str = RETENTION.1;

pub(super) fn time(millis: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis).ok()
}

#[derive(Default, Deserialize)]
pub(super) struct Statistics {
    pub counts: Counts,
    pub latest: Latest,
    #[serde(default)]
    history: Vec<Snapshot>,
}

#[derive(Default, Deserialize)]
pub(super) struct Counts {
    pub restored: i32,
}

#[derive(Default, Deserialize)]
pub(super) struct Latest {
    pub completed: Option<Snapshot>,
    pub savepoint: Option<Snapshot>,
    pub restored: Option<Snapshot>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Snapshot {
    pub id: i64,
    external_path: Option<String>,
    trigger_timestamp: Option<i64>,
    latest_ack_timestamp: Option<i64>,
    restore_timestamp: Option<i64>,
    #[serde(default)]
    is_savepoint: bool,
    #[serde(default)]
    state_size: i64,
    #[serde(default)]
    status: String,
}

impl From<Snapshot> for SnapshotRef {
    fn from(snapshot: Snapshot) -> Self {
        let time = snapshot.trigger_timestamp.and_then(time);
        let path = snapshot.external_path.unwrap_or_else(|| "<unknown>".to_owned());
        Self { checkpoint_id: Some(snapshot.id), ..Self::at(path, time.map(MicroTime)) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CheckpointSettings {
    interval: Option<i64>,
    externalization: Option<Externalization>,
    pub state_backend: Option<String>,
    pub checkpoint_storage: Option<String>,
    pub mode: Option<String>,
    pub unaligned_checkpoints: Option<bool>,
    state_changelog_enabled: Option<bool>,
}

#[derive(Deserialize)]
struct Externalization {
    enabled: bool,
    delete_on_cancellation: bool,
}

impl CheckpointSettings {
    pub fn period(&self) -> Option<Period> {
        self.interval.filter(|interval| (1..i64::MAX).contains(interval)).map(Period::millis)
    }

    pub fn retention(&self) -> Option<&'static str> {
        Some(match self.externalization.as_ref()? {
            Externalization { enabled: false, .. } => "NONE",
            Externalization { delete_on_cancellation: true, .. } => "DELETE_ON_CANCELLATION",
            _ => RETAINED,
        })
    }
}

impl From<Snapshot> for Completed {
    fn from(snapshot: Snapshot) -> Self {
        let at = snapshot.restore_timestamp.or(snapshot.latest_ack_timestamp).and_then(time);
        Self { at: at.unwrap_or_default(), snapshot: snapshot.into() }
    }
}

impl Completed {
    pub(super) fn duration(&self) -> Option<Period> {
        Some(Period::between(self.snapshot.taken_at.as_ref()?.0, self.at))
    }
}

/// A job can choose a directory of its own, which only its `latest` checkpoint shows.
pub(super) fn checkpoint_directory(
    job_id: &str,
    latest: Option<&SnapshotRef>,
    clusters: Option<String>,
) -> Option<String> {
    let own = latest.and_then(SnapshotRef::checkpoint_directory).map(str::to_owned);
    own.or(clusters.map(|root| format!("{}/{job_id}", root.trim_end_matches('/'))))
}

impl Flink {
    /// Only what its checkpoint statistics tell, which is quick to ask.
    pub async fn progress(&self, job: &JobSummary) -> Result<JobHealth, Error> {
        let Statistics { latest, history, .. } =
            self.statistics(&job.id).await?.unwrap_or_default();
        let state_bytes = latest.completed.as_ref().and_then(|it| it.state_size.try_into().ok());
        let last = latest.completed.as_ref().map(|it| it.id);
        let is_failed =
            |it: &&Snapshot| it.status == "FAILED" && !it.is_savepoint && Some(it.id) > last;
        let failed_checkpoints = history.iter().filter(is_failed).count();
        let all = latest.completed.into_iter().chain(history);
        let all = all.filter(|it| it.external_path.is_some() && !it.is_savepoint);
        let mut completed: Vec<_> = all.map(Completed::from).collect();
        completed.sort_by_key(|it| std::cmp::Reverse(it.snapshot.checkpoint_id));
        completed.dedup();
        let listed = job.listed();
        Ok(JobHealth {
            job_id: job.id.clone(),
            name: job.name.clone(),
            state: listed.state,
            running: job.all_tasks_running(),
            started_at: listed.started_at,
            changed_at: listed.changed_at,
            restore: latest.restored.map(Completed::from),
            savepoint: latest.savepoint.map(SnapshotRef::from),
            completed,
            failed_checkpoints,
            state_bytes: state_bytes.unwrap_or(0),
            ..JobHealth::default()
        })
    }

    pub async fn health(&self, job: &JobSummary) -> Result<JobHealth, Error> {
        let id = &job.id;
        let (progress, failures, settings) =
            tokio::try_join!(self.progress(job), self.failures(id), self.checkpoint_settings(id))?;
        let latest = progress.completed.first().map(|it| &it.snapshot);
        // A job that checkpoints and has never failed needs nothing of the cluster's settings.
        let cluster = match latest.is_some() && failures.is_empty() {
            true => None,
            false => Some(self.settings().await?),
        };
        let cache_time = cluster.as_ref().map(|it| it.cache_time.0).unwrap_or_default();
        let root = cluster.and_then(|it| it.checkpoint_root);
        Ok(JobHealth {
            trouble: failures.first().map(|failure| root_cause(&failure.stack_trace)),
            failures,
            has_unaligned_checkpoints: settings.unaligned_checkpoints == Some(true),
            has_changelog: settings.state_changelog_enabled == Some(true),
            cache_time,
            checkpoint_interval: settings.period(),
            checkpoint_directory: checkpoint_directory(id, latest, root),
            retains_checkpoints: settings.retention() == Some(RETAINED),
            ..progress
        })
    }

    pub async fn last_checkpoint(&self, id: &str) -> Result<Option<SnapshotRef>, Error> {
        Ok(self.statistics(id).await?.and_then(|s| s.latest.completed).map(SnapshotRef::from))
    }

    /// With the size of all its state, not only of what it added.
    pub async fn last_checkpoint_with_size(
        &self,
        id: &str,
    ) -> Result<Option<(SnapshotRef, u64)>, Error> {
        let sized = |it: Snapshot| (it.clone().into(), it.state_size.try_into().unwrap_or(0));
        Ok(self.statistics(id).await?.and_then(|s| s.latest.completed).map(sized))
    }

    pub async fn state_backend(&self, id: &str) -> Result<Option<String>, Error> {
        Ok(self.checkpoint_settings(id).await?.state_backend)
    }

    /// `None` for a job that has not yet built its execution graph, or never did.
    pub(super) async fn statistics(&self, id: &str) -> Result<Option<Statistics>, Error> {
        self.find(&["jobs", id, "checkpoints"]).await
    }

    pub(super) async fn checkpoint_settings(&self, id: &str) -> Result<CheckpointSettings, Error> {
        Ok(self.find(&["jobs", id, "checkpoints", "config"]).await?.unwrap_or_default())
    }

    /// The newest first.
    pub async fn failures(&self, id: &str) -> Result<Vec<Failure>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Exceptions {
            exception_history: History,
        }
        #[derive(Deserialize)]
        struct History {
            entries: Vec<Entry>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Entry {
            #[serde(default)]
            exception_name: String,
            stacktrace: String,
            timestamp: i64,
        }
        let exceptions: Option<Exceptions> = self.find(&["jobs", id, "exceptions"]).await?;
        let entries = exceptions.into_iter().flat_map(|found| found.exception_history.entries);
        let failure = |entry: Entry| Failure {
            job_id: id.to_owned(),
            at: MicroTime(time(entry.timestamp).unwrap_or_default()),
            class: shorten(&entry.exception_name, 512),
            stack_trace: without_middle(&entry.stacktrace),
        };
        Ok(entries.map(failure).collect())
    }
}

/// The deepest cause is at the end of a trace.
fn without_middle(trace: &str) -> String {
    let cause = trace.rfind("\nCaused by: ").filter(|_| trace.len() > LONGEST_TRACE);
    let (head, tail) = trace.split_at(cause.unwrap_or(trace.len()));
    shorten(head, LONGEST_TRACE) + &shorten(tail, LONGEST_TRACE / 4)
}
