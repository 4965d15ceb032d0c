//! Facts about a cluster.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::text::flink_millis;
use super::{Error, Flink};
use crate::api::{Period, SAVEPOINT_KEYS};

pub struct Settings {
    pub flink_version: String,
    pub cache_time: Period,
    pub savepoint_directory: Option<String>,
    pub checkpoint_root: Option<String>,
    pub restart_strategy: Option<String>,
    pub state_backend: Option<String>,
    pub high_availability: bool,
    /// The HA storage directory, if a result store has been given a path of its own.
    pub ha_directory: Option<String>,
    /// Whether its scheduler runs a job with fewer slots than it asks for.
    pub adaptive: bool,
    /// Whether it starts TaskManagers as jobs need them.
    pub grows: bool,
    /// The JobManager's own temporary directory, new at each start, if it keeps uploads elsewhere.
    pub jobmanager_instance: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Dashboard {
    flink_version: String,
    refresh_interval: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Overview {
    taskmanagers: u32,
    slots_total: u32,
    #[serde(default)]
    slots_available: u32,
}

#[derive(Deserialize)]
struct Entry {
    key: String,
    value: String,
}

impl Flink {
    /// The JobManager's configuration, in which Flink hides the values of secrets.
    pub async fn configuration(&self) -> Result<BTreeMap<String, String>, Error> {
        let entries: Vec<Entry> = self.get(&["jobmanager", "config"]).await?;
        Ok(entries.into_iter().map(|entry| (entry.key, entry.value)).collect())
    }

    pub async fn settings(&self) -> Result<Settings, Error> {
        let (dashboard, config) =
            tokio::try_join!(self.get::<Dashboard>(&["config"]), self.configuration())?;
        let first = |keys: &[&str]| keys.iter().find_map(|key| config.get(*key).cloned());
        let statistics = first(&["rest.cache.checkpoint-statistics.timeout"])
            .and_then(|text| flink_millis(&text))
            .unwrap_or_default();
        Ok(Settings {
            flink_version: dashboard.flink_version,
            cache_time: Period::millis(i64::from(statistics.max(dashboard.refresh_interval)) + 250),
            savepoint_directory: first(&SAVEPOINT_KEYS),
            checkpoint_root: first(&["execution.checkpointing.dir", "state.checkpoints.dir"]),
            restart_strategy: first(&["restart-strategy.type", "restart-strategy"]),
            state_backend: first(&["state.backend.type", "state.backend"]),
            high_availability: first(&["high-availability.type", "high-availability"])
                .is_some_and(|kind| !kind.eq_ignore_ascii_case("none")),
            ha_directory: first(&[
                "job-result-store.storage-path",
                "application-result-store.storage-path",
            ])
            .and(first(&["high-availability.storageDir"])),
            jobmanager_instance: first(&["web.upload.dir", "jobmanager.web.upload.dir"])
                .and(first(&["web.tmpdir"])),
            grows: first(&[
                "kubernetes.internal.jobmanager.entrypoint.class",
                "yarn.application.id",
            ])
            .is_some()
                || first(&["execution.target"])
                    .is_some_and(|it| it.starts_with("kubernetes-") || it.starts_with("yarn-")),
            adaptive: first(&["scheduler-mode", "jobmanager.scheduler"]).is_some_and(|kind| {
                ["reactive", "adaptive"].contains(&kind.to_lowercase().as_str())
            }),
        })
    }

    pub async fn registered_task_managers(&self) -> Result<u32, Error> {
        Ok(self.get::<Overview>(&["overview"]).await?.taskmanagers)
    }

    /// How many slots are free, and how many there are.
    pub async fn slots(&self) -> Result<(u32, u32), Error> {
        let overview: Overview = self.get(&["overview"]).await?;
        Ok((overview.slots_available, overview.slots_total))
    }

    /// How many slots a TaskManager has, if there is one.
    pub async fn slots_each(&self) -> Result<Option<u32>, Error> {
        let overview: Overview = self.get(&["overview"]).await?;
        Ok(overview.slots_total.checked_div(overview.taskmanagers))
    }
}
