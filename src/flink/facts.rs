//! How a job is set up and how it is doing, for the record.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkpoints::{checkpoint_directory, time};
use super::{Error, Flink};
use crate::api::Period;
use crate::upgrade::Completed;

/// Flink answers with the metrics that it has, and only then fetches new ones.
const METRICS_POLL: Duration = Duration::from_millis(200);
const METRICS_TRIES: usize = 10;
const MOST_VERTICES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobFacts {
    pub id: String,
    pub flink_version: String,
    pub state_backend: Option<String>,
    pub checkpoint_storage: Option<String>,
    /// Where this job's checkpoints are.
    pub checkpoint_directory: Option<String>,
    /// Null without periodic checkpoints.
    pub checkpoint_interval: Option<Period>,
    pub last_checkpoint_id: Option<i64>,
    /// How long the latest one took.
    pub checkpoint_duration: Option<Period>,
    pub checkpoint_mode: Option<String>,
    pub unaligned_checkpoints: Option<bool>,
    /// `NONE`, `DELETE_ON_CANCELLATION` or `RETAIN_ON_CANCELLATION`.
    pub checkpoint_retention: Option<String>,
    /// Null where neither Flink nor a probe has told it.
    pub restart_strategy: Option<String>,
    /// The lowest of each vertex that has one.
    pub watermarks: Vec<Watermark>,
    /// How many records windows have dropped as late since their tasks started. Null without any.
    pub late_records: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Watermark {
    pub vertex: String,
    pub at: MicroTime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    vertices: Vec<Vertex>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vertex {
    pub id: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    pub parallelism: u32,
    pub slot_sharing_group_id: Option<String>,
}

#[derive(Deserialize)]
struct Metric {
    id: String,
    value: Option<String>,
    sum: Option<Value>,
}

impl JobFacts {
    /// How old committed output gets while all is well.
    pub fn normal_delay(&self) -> Option<Period> {
        let duration = self.checkpoint_duration.unwrap_or(Period::seconds(0));
        Some(Period(self.checkpoint_interval?.0.saturating_add(duration.0)))
    }
}

impl Flink {
    /// Has Flink fetch the job's metrics, so that a later question gets fresh ones.
    pub async fn refresh_metrics(&self, id: &str) {
        let _ = self.get::<serde::de::IgnoredAny>(&["jobs", id]).await;
    }

    pub async fn vertices(&self, id: &str) -> Result<Vec<Vertex>, Error> {
        Ok(self.find::<Details>(&["jobs", id]).await?.unwrap_or_default().vertices)
    }

    /// If `patient`, it waits a little for metrics that Flink has yet to fetch.
    pub async fn job_facts(&self, id: &str, patient: bool) -> Result<JobFacts, Error> {
        let (details, config) = (["jobs", id], ["jobs", id, "config"]);
        let (cluster, details, config, settings, statistics) = tokio::try_join!(
            self.settings(),
            self.find::<Details>(&details),
            self.find::<Value>(&config),
            self.checkpoint_settings(id),
            self.statistics(id),
        )?;
        let latest = statistics.and_then(|it| it.latest.completed).map(Completed::from);
        let snapshot = latest.as_ref().map(|latest| &latest.snapshot);
        let own_strategy =
            config.as_ref().and_then(|it| it["execution-config"]["restart-strategy"].as_str());
        let own_strategy = own_strategy.filter(|text| !text.starts_with("Cluster level"));
        let mut facts = JobFacts {
            id: id.to_owned(),
            flink_version: cluster.flink_version,
            checkpoint_directory: checkpoint_directory(id, snapshot, cluster.checkpoint_root),
            checkpoint_interval: settings.period(),
            last_checkpoint_id: latest.as_ref().and_then(|it| it.snapshot.checkpoint_id),
            checkpoint_duration: latest.and_then(|latest| latest.duration()),
            checkpoint_retention: settings.retention().map(str::to_owned),
            state_backend: settings.state_backend,
            checkpoint_storage: settings.checkpoint_storage,
            checkpoint_mode: settings.mode.map(|mode| mode.to_uppercase()),
            unaligned_checkpoints: settings.unaligned_checkpoints,
            restart_strategy: own_strategy.map(str::to_owned).or(cluster.restart_strategy),
            ..JobFacts::default()
        };
        let vertices = details.unwrap_or_default().vertices;
        if let Some(vertex) = vertices.last().filter(|_| patient) {
            self.wait_for_metrics(id, vertex).await;
        }
        let vertices = vertices.into_iter().take(MOST_VERTICES);
        let reads = stream::iter(vertices).map(|vertex| self.event_time(id, vertex)).buffered(4);
        // Metrics are a courtesy. An ended job has none.
        for (watermark, late) in reads.boxed().try_collect::<Vec<_>>().await.unwrap_or_default() {
            facts.watermarks.extend(watermark);
            facts.late_records =
                facts.late_records.into_iter().chain(late).reduce(i64::saturating_add);
        }
        Ok(facts)
    }

    async fn wait_for_metrics(&self, job: &str, vertex: &Vertex) {
        for _ in 0..METRICS_TRIES {
            if !self.metric_names(job, vertex).await.is_ok_and(|names| names.is_empty()) {
                return;
            }
            tokio::time::sleep(METRICS_POLL).await;
        }
    }

    async fn metric_names(&self, job: &str, vertex: &Vertex) -> Result<Vec<String>, Error> {
        let all: Vec<Metric> =
            self.get(&["jobs", job, "vertices", &vertex.id, "subtasks", "metrics"]).await?;
        Ok(all.into_iter().map(|metric| metric.id).collect())
    }

    async fn event_time(
        &self,
        job: &str,
        vertex: Vertex,
    ) -> Result<(Option<Watermark>, Option<i64>), Error> {
        let marks: Vec<Metric> =
            self.get(&["jobs", job, "vertices", &vertex.id, "watermarks"]).await?;
        let lowest = marks.iter().filter_map(|mark| mark.value.as_ref()?.parse().ok()).min();
        let watermark = lowest.and_then(time).map(|at| Watermark {
            vertex: crate::api::shorten(&vertex.name, 256),
            at: MicroTime(at),
        });
        let path = ["jobs", job, "vertices", &vertex.id, "subtasks", "metrics"];
        let mut names = self.metric_names(job, &vertex).await?;
        names.retain(|name| name.ends_with(".numLateRecordsDropped"));
        if names.is_empty() {
            return Ok((watermark, None));
        }
        let query = [("get", names.join(",")), ("agg", "sum".to_owned())];
        let sums: Vec<Metric> = self.send(self.request(Method::GET, &path).query(&query)).await?;
        let late: f64 = sums.iter().filter_map(|metric| metric.sum.as_ref()?.as_f64()).sum();
        Ok((watermark, Some(late as i64)))
    }
}
