//! One version of a job.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::spelling::is_doubtful;

/// How the keys begin whose values Flink, or Apache's operator, reads as numbers if they are any.
const FLINK_KEYS: [&str; 22] = [
    "akka.",
    "blob.",
    "cluster.",
    "execution.",
    "fs.",
    "heartbeat.",
    "job.autoscaler.",
    "jobmanager.",
    "kubernetes.jobmanager.cpu",
    "kubernetes.operator.",
    "kubernetes.taskmanager.cpu",
    "kubernetes.jobmanager.memory.",
    "kubernetes.taskmanager.memory.",
    "pekko.",
    "python.",
    "rest.",
    "restart-strategy.",
    "slot",
    "state.",
    "table.",
    "taskmanager.",
    "web.",
];

/// A version of a job. What it leaves out is as Savegate first found it.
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
    /// The Flink release that the version is meant for, as `2.3` or `v2_3`. Another is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), regex(pattern = r"^v?[0-9]+[._][0-9]+([._][0-9]+)?$"))]
    pub flink_version: Option<String>,
    /// Flink configuration for the job, flat or nested. Keys that steer the restore are refused.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "super::free_form")]
    pub flink_configuration: Map<String, Value>,
    /// Values from Secrets. `$(NAME)` stands for one in `args`, `flinkConfiguration` and `jar`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub secrets: Vec<SecretVariable>,
    /// Any other change to the pods. For an application target: `jobManager` and `taskManager`,
    /// each with `replicas` and a strategic merge patch of its `template`. For a resource of
    /// Apache's operator: a JSON merge patch of its `spec`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "super::free_form")]
    pub patch: Map<String, Value>,
    /// The whole `spec` of the `FlinkDeployment` or `FlinkSessionJob`, which Savegate then creates
    /// and keeps. The other fields are laid over it.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "super::free_form")]
    pub spec: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretVariable {
    /// The name in `$(NAME)`. Pods get it as an environment variable.
    #[schemars(length(max = 128), regex(pattern = r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// Where the value is.
    pub secret_key_ref: SecretKeyRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// A Secret in this namespace.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// One of its keys.
    #[schemars(length(max = 253), regex(pattern = r"^[-._a-zA-Z0-9]+$"))]
    pub key: String,
}

impl Version {
    /// With each of these values in the place of its `$(NAME)`. Any other `$(` is text.
    pub fn expanded(&self, values: &BTreeMap<String, String>) -> Self {
        let piece = |rest: &str| {
            let known = rest.split_once(')').and_then(|(name, it)| Some((values.get(name)?, it)));
            known.map_or_else(|| format!("$({rest}"), |(value, after)| format!("{value}{after}"))
        };
        let expand = |text: &String| {
            let mut pieces = text.split("$(");
            pieces
                .next()
                .map(str::to_owned)
                .into_iter()
                .chain(pieces.map(piece))
                .collect::<String>()
        };
        let settings = self.configuration().into_iter().map(|(key, it)| (key, expand(&it).into()));
        Self {
            jar: self.jar.as_ref().map(expand),
            args: self.args.as_ref().map(|args| args.iter().map(expand).collect()),
            flink_configuration: settings.collect(),
            ..self.clone()
        }
    }

    /// The last part of its image or jar, by which people know it.
    pub fn label(&self) -> Option<String> {
        let in_spec = [self.spec.get("image"), self.spec.get("job").map(|job| &job["jarURI"])];
        let [image, jar] = in_spec.map(|field| field?.as_str());
        let name = self.image.as_deref().or(image).or(self.jar.as_deref()).or(jar)?;
        Some(short_name(name))
    }

    pub fn arguments(&self) -> &[String] {
        self.args.as_deref().unwrap_or_default()
    }

    /// The configuration as Flink takes it: dotted keys, and text for values.
    pub fn configuration(&self) -> BTreeMap<String, String> {
        self.settings().into_iter().map(|(key, value)| (key, setting_text(value))).collect()
    }

    /// The job's own settings whose value YAML may have changed, as it does `1.10` and `0123`.
    pub fn doubtful_settings(&self) -> Vec<String> {
        let settings = self.settings().into_iter();
        let own = settings.filter(|(key, _)| !FLINK_KEYS.iter().any(|it| key.starts_with(it)));
        let has_doubt = |value: &Value| {
            value.as_array().map_or(is_doubtful(value), |items| items.iter().any(is_doubtful))
        };
        own.filter(|(_, value)| has_doubt(value)).map(|(key, _)| key).collect()
    }

    fn settings(&self) -> BTreeMap<String, &Value> {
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

/// Of an image or a URI, whose query may be a signature.
pub fn short_name(name: &str) -> String {
    let name =
        name.split(['?', '#']).next().unwrap_or_default().rsplit('/').next().unwrap_or_default();
    match name.split_once("@sha256:") {
        Some((tagged, _)) if tagged.contains(':') => format!("{tagged:.60}"),
        Some((name, digest)) => format!("{name:.47}@{digest:.12}"),
        None => format!("{name:.60}"),
    }
}

/// The first two numbers of a Flink version, however it is written.
pub fn minor_version(version: &str) -> Vec<&str> {
    version.trim_start_matches('v').split(['.', '_', '-']).take(2).collect()
}

fn flatten<'a>(prefix: &str, map: &'a Map<String, Value>, flat: &mut BTreeMap<String, &'a Value>) {
    for (key, value) in map {
        let key = format!("{prefix}{}", key.trim());
        match value {
            Value::Object(inner) => flatten(&format!("{key}."), inner, flat),
            Value::Null => {}
            other => drop(flat.insert(key, other)),
        }
    }
}

fn setting_text(value: &Value) -> String {
    let is_scalar = |item: &Value| item.is_string() || item.is_number() || item.is_boolean();
    match value {
        Value::String(text) => text.clone(),
        // Every Flink reads this form. One with `flink-conf.yaml` takes `[a, b]` for one item.
        Value::Array(items) if items.iter().all(is_scalar) => {
            items.iter().map(|item| list_item(setting_text(item))).collect::<Vec<_>>().join(";")
        }
        // YAML's flow style, of which JSON is a part.
        other => other.to_string(),
    }
}

/// Quoted where Flink would split it, trim it, or take it for YAML.
fn list_item(text: String) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "._-/:@=+*".contains(c);
    if text.chars().all(is_plain) && text.starts_with(|c: char| c != '-') {
        return text;
    }
    format!("'{}'", text.replace('\'', "''"))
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
    fn a_list_is_written_so_that_either_parser_of_flink_reads_it() {
        let text =
            |list| version(json!({"flinkConfiguration": {"a": list}})).configuration()["a"].clone();
        assert_eq!(text(json!(["a", 2, "s3://b/c.jar"])), "a;2;s3://b/c.jar");
        assert_eq!(text(json!(["a;b", "it's", "[c]"])), "'a;b';'it''s';'[c]'");
        assert_eq!(text(json!([{"k": "v"}])), r#"[{"k":"v"}]"#);
    }

    #[test]
    fn only_a_declared_variable_is_expanded_and_only_once() {
        let values = [("A", "$(B)"), ("B", "b")].map(|(name, it)| (name.into(), it.into())).into();
        let written = json!({
            "jar": "https://h/j.jar?$(B)", "args": ["$(A)$(B)", "$(C) $( $$(B)"],
            "flinkConfiguration": {"a": {"b": "$(B)"}},
        });
        let expanded = json!({
            "jar": "https://h/j.jar?b", "args": ["$(B)b", "$(C) $( $b"],
            "flinkConfiguration": {"a.b": "b"},
        });
        assert_eq!(json!(version(written).expanded(&values)), expanded);
    }

    #[test]
    fn a_label_is_short_and_has_no_signature() {
        let label = |it| version(it).label().unwrap_or_default();
        assert_eq!(label(json!({"jar": "https://u:p@h/a/orders-2.jar?sig=a/b"})), "orders-2.jar");
        assert_eq!(label(json!({"image": "r:5000/orders:2@sha256:ab", "jar": "j"})), "orders:2");
        assert_eq!(
            label(json!({"spec": {"image": "r/orders@sha256:0123456789abcdef"}})),
            "orders@0123456789ab"
        );
        assert_eq!(label(json!({"spec": {"job": {"jarURI": "s3://b/j.jar"}}})), "j.jar");
        assert_eq!(label(json!({"spec": {"job": 7}})), "");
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
