//! One version of a job.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A version of a job. It is complete: what it leaves out has the target's own value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    /// The job's jar: an `s3`, `gs`, `abfss` or `https` URI. For a `FlinkDeployment`, a `local` one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub jar: Option<String>,
    /// The SHA-256 that the jar must have, as 64 hex digits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[0-9a-fA-F]{64}$"))]
    pub sha256: Option<String>,
    /// The image of the JobManager and the TaskManagers. It decides the Flink version too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024), regex(pattern = r"^\S+$"))]
    pub image: Option<String>,
    /// The class with `main()`. The default is the one in the jar's manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub entry_class: Option<String>,
    /// The arguments of `main()`. No shell sees them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// The job's default parallelism.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 32768))]
    pub parallelism: Option<i32>,
    /// The line of Flink that the version is meant for, as `2.3` or `v2_3`. Another is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), regex(pattern = r"^v?[0-9]+[._][0-9]+([._][0-9]+)?$"))]
    pub flink_version: Option<String>,
    /// Flink configuration for the job, flat or nested. Keys that steer the restore are refused.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "super::free_form")]
    pub flink_configuration: Map<String, Value>,
    /// Any other change to the pods. For an application target: `jobManager` and `taskManager`,
    /// each with `replicas` and a strategic merge patch of its `template`. For a resource of
    /// Apache's operator: a JSON merge patch of its `spec`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "super::free_form")]
    pub patch: Map<String, Value>,
}

impl Version {
    pub fn arguments(&self) -> &[String] {
        self.args.as_deref().unwrap_or_default()
    }

    /// The configuration as Flink takes it: dotted keys, and text for values.
    pub fn configuration(&self) -> BTreeMap<String, String> {
        let mut flat = BTreeMap::new();
        flatten("", &self.flink_configuration, &mut flat);
        flat
    }

    /// Whether a release such as `2.3.0` is of the line that the version is meant for.
    pub fn suits(&self, release: &str) -> bool {
        self.flink_version
            .as_deref()
            .is_none_or(|wanted| minor_version(wanted) == minor_version(release))
    }

    /// Whether both name the same job. A digest counts only where both have one.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let digests_agree = match (&self.sha256, &other.sha256) {
            (Some(ours), Some(theirs)) => ours.eq_ignore_ascii_case(theirs),
            _ => true,
        };
        let rest = |version: &Self| Self {
            sha256: None,
            args: None,
            flink_configuration: Map::new(),
            ..version.clone()
        };
        digests_agree
            && self.arguments() == other.arguments()
            && self.configuration() == other.configuration()
            && rest(self) == rest(other)
    }
}

/// The first two numbers of a Flink version, however it is written.
pub fn minor_version(version: &str) -> Vec<&str> {
    version.trim_start_matches('v').split(['.', '_', '-']).take(2).collect()
}

fn flatten(prefix: &str, map: &Map<String, Value>, flat: &mut BTreeMap<String, String>) {
    for (key, value) in map {
        let key = format!("{prefix}{}", key.trim());
        match value {
            Value::Object(inner) => flatten(&format!("{key}."), inner, flat),
            Value::Null => {}
            Value::String(text) => drop(flat.insert(key, text.clone())),
            // Flink reads a list in YAML's flow style, of which JSON is a part.
            other => drop(flat.insert(key, other.to_string())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn version(value: Value) -> Version {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn nested_and_flat_configuration_are_the_same() {
        let nested = version(json!({"flinkConfiguration": {"a": {"b": 2, "c.d": true}}}));
        let flat =
            version(json!({"args": [], "flinkConfiguration": {"a.b": "2", "a.c.d": "true"}}));
        assert_eq!(nested.configuration()["a.c.d"], "true");
        assert!(nested.is_same_as(&flat));
    }

    #[test]
    fn a_flink_version_names_a_line() {
        let suits = |wanted: &str| version(json!({"flinkVersion": wanted})).suits("1.20.5");
        assert_eq!(
            ["v1_20", "1.20", "1.20.1", "1.2", "v2_3"].map(suits),
            [true, true, true, false, false]
        );
    }

    #[test]
    fn a_digest_counts_only_where_both_have_one() {
        let with = |digest: &str| version(json!({"jar": "s3://b/j.jar", "sha256": digest}));
        assert!(with("ab").is_same_as(&version(json!({"jar": "s3://b/j.jar"}))));
        assert!(with("ab").is_same_as(&with("AB")));
        assert!(!with("ab").is_same_as(&with("cd")));
        assert!(!with("ab").is_same_as(&version(json!({"jar": "s3://b/k.jar"}))));
    }
}
