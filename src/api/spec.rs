//! What a user asks for.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Accept, ConnectorAccess, FreshnessSpec, KafkaAccess, MatchState, Move, Period, RestoreFrom,
    Retention, Status, TargetSpec, Version, Waiver, is_default,
};

/// The job to upgrade, and its next version.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "savegate.dev",
    version = "v1alpha1",
    kind = "FlinkJobUpgrade",
    doc = "Upgrades a running Apache Flink job through a verified savepoint.",
    shortname = "fju",
    namespaced,
    status = "Status",
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Job","type":"string","jsonPath":".status.jobId"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Running","type":"string","jsonPath":".status.versions.running"}"#,
    printcolumn = r#"{"name":"Wanted","type":"string","jsonPath":".status.versions.wanted"}"#,
    printcolumn = r#"{"name":"Saved","type":"date","jsonPath":".status.versions.savedAt"}"#,
    printcolumn = r#"{"name":"Savepoint","type":"string","priority":1,"jsonPath":".status.savepoint.path"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("!has(self.target.session) || has(self.to.jar)")
        .message("a session target needs to.jar"),
    validation = Rule::new("!has(self.target.session) || !has(self.from) || has(self.from.jar)")
        .message("a session target needs from.jar, if from is given"),
    validation = Rule::new("!has(self.target.session) || !(has(self.to.image) || has(self.to.patch))")
        .message("a session target has no pods of its own, so it takes no to.image or to.patch"),
    validation = Rule::new("!has(self.from) || !(has(self.from.image) || has(self.from.patch))")
        .message("from takes no image or patch: a target with pods rolls back to its own"),
    validation = Rule::new("!has(self.target.application) || !(has(self.to.jar) || has(self.to.sha256))")
        .message("an application target takes no to.jar or to.sha256: the job comes with to.image"),
    validation = Rule::new("!has(self.target.application) || !has(self.from)")
        .message("an application target takes no from: it rolls back to its previous pod templates"),
    validation = Rule::new("!has(self.target.flinkDeployment) || !has(self.to.sha256)")
        .message("a flinkDeployment target takes no to.sha256: name to.image by its digest"),
    validation = Rule::new("!has(self.target.flinkSessionJob) || !has(self.to.image)")
        .message("a flinkSessionJob target has no pods of its own, so it takes no to.image"),
    validation = Rule::new("!(has(self.target.flinkDeployment) || has(self.target.flinkSessionJob)) || !has(self.from)")
        .message("a target of Apache's operator takes no from: it rolls back to its previous spec"),
    validation = Rule::new("!(has(self.target.flinkDeployment) || has(self.target.flinkSessionJob)) || !has(self.to.secrets)")
        .message("a target of Apache's operator takes no to.secrets, whose values its resource would show: give the pods an environment variable from the Secret"),
    validation = Rule::new("has(self.target.flinkDeployment) || has(self.target.flinkSessionJob) || !(has(self.to.spec) || (has(self.from) && has(self.from.spec)))")
        .message("only a target of Apache's operator takes to.spec"),
    validation = Rule::new("!has(self.firstStart) || !self.firstStart || !has(self.target.session) || has(self.target.session.jobName)")
        .message("firstStart needs jobName, as a job that has never run has no ID"),
)]
pub struct Spec {
    /// Where the job runs, always in this resource's own namespace. Name exactly one kind.
    pub target: TargetSpec,
    /// The next version. If it equals what runs, nothing restarts.
    pub to: Version,
    /// The version to roll back to, where neither the target nor an earlier attempt tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Version>,
    /// How savepoints are taken.
    #[serde(default)]
    pub savepoint: SavepointSpec,
    /// `Checkpoint` hands the state over through a checkpoint and a cancel, so that large state is
    /// down for far less time. Where a checkpoint cannot serve, a savepoint is used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cutover: Cutover,
    /// Only `savepoint` is carried out. `stateless` and `last-state` are refused.
    #[serde(default)]
    pub upgrade_mode: UpgradeMode,
    /// State that may be lost. An entry is used up by the upgrade that succeeds with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub drop_state: Vec<Waiver>,
    /// State to carry over to another operator, name, type or max parallelism. An entry is used up
    /// by the upgrade that succeeds with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub move_state: Vec<Move>,
    /// `ByPlan` finds the operators of SQL, and of a job without uids, again after its graph has changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_state: MatchState,
    /// Findings that may pass. An entry is used up by the upgrade that succeeds with it, unless its
    /// finding is a standing property of the job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub accept: Vec<Accept>,
    /// When a started version counts as working.
    #[serde(default)]
    pub confirm: Confirm,
    /// Run every check, then leave the job as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// Whether the check opens operators to learn their state. Choose `Disabled` if an `open()` has
    /// side effects; the findings then say what went unchecked.
    #[serde(default)]
    pub rehearsal: Rehearsal,
    /// Whether an application target starts the new version's pods before the stop, which shortens
    /// the downtime. Where they cannot be started, the cluster is restarted in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub standby: StandbyMode,
    /// `Rollback` restarts the old version when the new one fails. `Hold` leaves things as they are.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// Change this number or text to try the same spec again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "Nonce::schema")]
    pub retry_nonce: Option<Nonce>,
    /// Change this number or text to restart the same version, with its state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "Nonce::schema")]
    pub restart_nonce: Option<Nonce>,
    /// Starts a job that has never run. One that has, and is down, starts from its newest snapshot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_start: bool,
    /// Stops the job with a verified savepoint. Turning it off resumes from there, through the gate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// Starts `to` from a snapshot, through the gate, if the job is down, failing or has come back
    /// empty. A healthy job is left alone, unless `rewind` is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore_from: Option<RestoreFrom>,
    /// The brokers and catalogs against which a snapshot is checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub connectors: ConnectorAccess,
    /// What the delays in the records are judged against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub freshness: Option<FreshnessSpec>,
    /// When records, logs and savepoints expire. By default, none does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention: Retention,
    /// Who answers for the job. Records and lineage events name them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub owner: Option<String>,
}

impl Spec {
    /// The servers that it names by their address.
    pub fn addresses(&self) -> Vec<String> {
        let flink = self.target.session.iter().filter_map(|session| session.url.clone());
        let brokers = self.connectors.kafka.iter().flat_map(KafkaAccess::urls);
        let catalogs = self.connectors.iceberg.iter().map(|table| table.catalog.clone());
        flink.chain(brokers).chain(catalogs).collect()
    }
}

/// Only a change matters. A number stays one, since the digest of a waiting plan covers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Nonce {
    Number(i64),
    Text(String),
}

impl Nonce {
    /// `2` and `"2"` are the same.
    pub fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.clone(),
        }
    }

    fn schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 256, "nullable": true})
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SavepointSpec {
    /// Where savepoints go. The default is the cluster's savepoint directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub directory: Option<String>,
    /// `Auto` picks the quickest format that is safe for the job's state backend.
    pub format: SavepointFormat,
    /// With `Auto`, a dry run checks large state from its newest checkpoint. With `Always` it takes
    /// a trial savepoint, as every upgrade does.
    #[serde(skip_serializing_if = "is_default")]
    pub trial: Trial,
    /// The time limit for taking a savepoint, and for checking one.
    pub timeout: Period,
    /// Takes and verifies a savepoint of the running job at intervals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<SavepointSchedule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SavepointSchedule {
    /// The time from one to the next.
    pub every: Period,
    /// How many of them stay. An older one is deleted once nothing needs it.
    #[serde(default = "SavepointSchedule::usual_count")]
    #[schemars(range(min = 1, max = 100))]
    pub keep: i32,
}

impl SavepointSchedule {
    fn usual_count() -> i32 {
        3
    }
}

impl Default for SavepointSpec {
    fn default() -> Self {
        Self {
            directory: None,
            format: SavepointFormat::Auto,
            trial: Trial::Auto,
            timeout: Period::seconds(600),
            schedule: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Trial {
    #[default]
    Auto,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SavepointFormat {
    #[default]
    Auto,
    Canonical,
    Native,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UpgradeMode {
    #[default]
    Savepoint,
    Stateless,
    LastState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Confirm {
    /// The time limit for starting a version, and for confirming it. Past it, `onFailure` applies.
    pub timeout: Period,
    /// How often the job may restart meanwhile, and again within `watchFor`. Past that, `onFailure` applies.
    #[schemars(range(min = 0))]
    pub max_restarts: i32,
    /// How long all tasks must run without a restart.
    pub stable_for: Period,
    /// For how long after `Succeeded` a release that keeps failing, or stops checkpointing, is
    /// still taken back. The default is `0s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch_for: Option<Period>,
}

impl Confirm {
    /// `0s` asks for no watch, as an absent `watchFor` does.
    pub fn watch_period(&self) -> Option<Period> {
        self.watch_for.filter(|it| it.0.is_positive())
    }
}

impl Default for Confirm {
    fn default() -> Self {
        let (timeout, stable_for) = (Period::seconds(600), Period::seconds(10));
        Self { timeout, max_restarts: 3, stable_for, watch_for: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cutover {
    #[default]
    Savepoint,
    Checkpoint,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Rehearsal {
    #[default]
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StandbyMode {
    #[default]
    Auto,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Rollback,
    Hold,
}
