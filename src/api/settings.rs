//! The settings with which a job was found on a session cluster, where no spec remembers them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Version;

/// The names of one Flink option, the newest first. Flink reads the first that is set.
const RENAMED: [&[&str]; 8] = [
    &["execution.checkpointing.dir", "state.checkpoints.dir"],
    &["execution.checkpointing.incremental", "state.backend.incremental"],
    &["execution.checkpointing.unaligned.enabled", "execution.checkpointing.unaligned"],
    &[
        "execution.checkpointing.aligned-checkpoint-timeout",
        "execution.checkpointing.alignment-timeout",
    ],
    &[
        "execution.checkpointing.checkpoints-after-tasks-finish",
        "execution.checkpointing.checkpoints-after-tasks-finish.enabled",
    ],
    &["restart-strategy.type", "restart-strategy"],
    &["state.backend.type", "state.backend"],
    &["state.changelog.enabled", "state.backend.changelog.enabled"],
];

/// The option and its value with which checkpoints outlive a cancel.
pub const RETENTION: (&str, &str) =
    ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
/// Beside that option in a workload's spec, where Savegate has set it.
pub const RETENTION_MARK: &str = "savegate.retains-checkpoints";
/// The names of the default directory for savepoints, the newest first.
pub const SAVEPOINT_KEYS: [&str; 2] =
    ["execution.checkpointing.savepoint-dir", "state.savepoints.dir"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSettings {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<i32>,
    /// The options in which the job differed from its cluster.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub configuration: BTreeMap<String, String>,
    /// Whether it had a directory for its checkpoints, and none yet that would show which.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub has_unseen_directory: bool,
}

/// All names of the option that has this one, the newest first.
pub fn option_names(key: &str) -> Vec<&str> {
    RENAMED.iter().find(|names| names.contains(&key)).map_or(vec![key], |names| names.to_vec())
}

impl JobSettings {
    /// Those that the version does not name.
    pub fn left_by(&self, version: &Version) -> Self {
        let named = version.configuration();
        let is_named = |key: &str| option_names(key).iter().any(|name| named.contains_key(*name));
        let mut left = self.clone();
        left.configuration.retain(|key, _| !is_named(key));
        left.parallelism
            .take_if(|_| version.parallelism.is_some() || is_named("parallelism.default"));
        left
    }

    /// The version, laid over these settings.
    pub fn complete(&self, version: &Version) -> Version {
        let Self { parallelism, configuration, .. } = self.left_by(version);
        let all = version.configuration().into_iter().chain(configuration);
        Version {
            parallelism: version.parallelism.or(parallelism),
            flink_configuration: all.map(|(key, value)| (key, value.into())).collect(),
            ..version.clone()
        }
    }
}

#[test]
fn a_version_outranks_a_setting_under_any_of_its_names() {
    use serde_json::{from_value, json};
    let configuration = json!({"state.backend.type": "rocksdb", "pipeline.object-reuse": "true"});
    let found: JobSettings =
        from_value(json!({"parallelism": 2, "configuration": configuration})).unwrap();
    let complete = |version| json!(found.complete(&from_value(version).unwrap()));
    assert_eq!(complete(json!({})), json!({"parallelism": 2, "flinkConfiguration": configuration}));
    let named = json!({"state": {"backend": "hashmap"}, "parallelism.default": 3});
    let all = json!({"state.backend": "hashmap", "parallelism.default": "3", "pipeline.object-reuse": "true"});
    assert_eq!(complete(json!({"flinkConfiguration": named})), json!({"flinkConfiguration": all}));
}
