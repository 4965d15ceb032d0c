//! What a platform team demands of upgrades.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Period;

/// Rules for the upgrades that it selects. Each of several policies must be met.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "savegate.dev",
    version = "v1alpha1",
    kind = "FlinkUpgradePolicy",
    plural = "flinkupgradepolicies",
    doc = "Rules that upgrades of Apache Flink jobs must meet, beyond Savegate's own.",
    shortname = "fup",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// `Audit` reports what `Enforce` would refuse or hold back, and lets it pass.
    #[serde(default)]
    pub mode: PolicyMode,
    /// Which upgrades the policy is for. The default is all.
    #[serde(default)]
    pub select: Selection,
    /// What the new version must have.
    #[serde(default)]
    pub require: Requirements,
    /// Where things may come from. `{namespace}` in a prefix stands for the upgrade's.
    #[serde(default)]
    pub allow: Allowances,
    /// Refuses an upgrade that has a `dropState` entry.
    #[serde(default)]
    pub forbid_drop_state: bool,
    /// Refuses an upgrade that has an `accept` entry.
    #[serde(default)]
    pub forbid_accept: bool,
    /// The codes of warnings that become refusals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refuse_warnings: Vec<String>,
    /// Refuses an upgrade that is expected to keep the job down for longer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_downtime: Option<Period>,
    /// When a running job may be stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// When a person must approve, and who.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalRule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PolicyMode {
    #[default]
    Enforce,
    Audit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    /// The names of namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// The labels of the namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The labels of the FlinkJobUpgrade, or those of its target. Either is enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Requirements {
    /// A uid on every operator that has state.
    pub explicit_uids: bool,
    /// That the check opens operators to learn their state.
    pub rehearsal: bool,
    /// Periodic checkpoints in exactly-once mode.
    pub exactly_once: bool,
    /// Periodic checkpoints at least this often.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_checkpoint_interval: Option<Period>,
    /// A restart strategy other than `none`. Flink's default with checkpoints counts.
    pub restart_strategy: bool,
    /// A JobManager with high availability.
    pub high_availability: bool,
    /// A digest in each image, and a `sha256` beside each jar.
    pub digests: bool,
}

/// A list that is left out limits nothing. An empty one allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allowances {
    /// URI prefixes for savepoints, checkpoints and records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub savepoints: Option<Vec<String>>,
    /// URI prefixes for jars, and for wherever their servers redirect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jars: Option<Vec<String>>,
    /// Registries or repositories, such as `registry.example/shop`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<Vec<String>>,
    /// URI prefixes for Flink URLs, Iceberg catalogs and Kafka brokers (`kafka://host:9092`).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub addresses: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// A zone such as `Europe/Berlin` or `UTC`, in which all the times are read.
    pub time_zone: String,
    /// A job is stopped only within one of these. With none, at any time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<Window>,
    /// No job is stopped within one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub freezes: Vec<Freeze>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    /// The days on which it opens. The default is every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<Day>,
    /// When it opens, as `22:00`.
    #[schemars(regex(pattern = r"^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    pub from: String,
    /// When it closes. A time that is not after `from` is on the next day.
    #[schemars(regex(pattern = r"^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    pub to: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Freeze {
    /// When it begins, as `2026-12-24T18:00`.
    #[schemars(regex(pattern = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}$"))]
    pub from: String,
    /// When it ends.
    #[schemars(regex(pattern = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}$"))]
    pub to: String,
    /// Shown to whoever is held back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalRule {
    /// The plans that need approval: those with any of these traits. The default is every plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<Trait>,
    /// The users and groups whose approval counts. The default is all who may create one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Trait {
    DropsState,
    MovesState,
    Accepts,
    HasWarnings,
    ChangesFlink,
    Restores,
    KeepsRestarting,
    OneWay,
}
