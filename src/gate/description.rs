//! What the probe reports about one version of a job. These are facts; the rules judge them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::stateless::SecondJob;
use super::{Conversion, Meaning, Readings};
use crate::api::ImageDigests;
use crate::savepoint::{OperatorId, StateKind};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "outcome", rename_all = "camelCase")]
pub enum Report {
    Described(Box<Description>),
    /// The program gave no job: no such class, or `main()` threw, exited or executed nothing.
    ProgramFailed {
        error: String,
    },
    /// The probe could not do its work: no memory for it, or it ran out of time.
    Unavailable {
        error: String,
    },
    /// It was asked to rewrite state, and its answers are in the store.
    Rewritten,
}

impl Report {
    pub fn description(&self) -> Option<&Description> {
        if let Self::Described(job) = self { Some(job) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub flink_version: String,
    pub job_name: String,
    /// False for a job in batch mode, which restores nothing.
    pub streaming: bool,
    pub backend: Backend,
    /// Whether RocksDB or ForSt keeps its timers on the heap.
    pub heap_timers: bool,
    /// The restore settings (path, unclaimed state, claim mode) that the program itself set.
    pub restore_settings: BTreeMap<String, String>,
    /// The identifiers of the master checkpoint hooks.
    pub master_hooks: Vec<String>,
    /// Chains of operators, in topological order.
    pub vertices: Vec<Vertex>,
    /// Whether operators were opened to learn their state.
    pub rehearsed: bool,
    #[serde(default)]
    pub recovery: RecoverySettings,
    /// Why Flink's parsers reject an option, by its key.
    #[serde(default)]
    pub invalid_options: BTreeMap<String, String>,
    /// A job that `main()` went on to submit after this one.
    #[serde(default)]
    pub second_job: Option<SecondJob>,
    /// Whether the sample was encrypted, and the job's rights did not open it.
    #[serde(default)]
    pub locked_out: bool,
    /// As Kubernetes tells them, where the probe ran in a pod.
    #[serde(skip)]
    pub images: ImageDigests,
    /// Whether `matchState: ByPlan` has had its say.
    #[serde(skip)]
    pub matched_by_plan: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecoverySettings {
    /// `None` without periodic checkpoints.
    pub checkpoint_interval_millis: Option<i64>,
    pub exactly_once: bool,
    /// Whether its checkpoints outlive a cancel.
    pub retains_checkpoints: bool,
    pub checkpoint_root: Option<String>,
    /// Whether they are known to go to a directory in the root that is named for the job's ID.
    #[serde(default)]
    pub has_job_directory: bool,
    /// As Flink's configuration names it, with `none` for every way of saying that.
    pub restart_strategy: String,
    /// Whether the cluster is highly available as it is, and with this version's configuration.
    pub cluster_ha: bool,
    pub job_ha: bool,
    /// The settings that say where and how its JobManager answers. Only for comparing.
    #[serde(default)]
    pub rest_listener: String,
}

/// What is known of a Kafka source or sink.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConnectorSettings {
    pub servers: Option<String>,
    /// `None` for a pattern, or a choice that is made for each record.
    pub topics: Option<Vec<String>>,
    pub guarantee: Option<String>,
    /// Only of a sink that uses transactions.
    pub transaction_timeout_millis: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    HashMap,
    RocksDb,
    ForSt,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vertex {
    pub name: String,
    pub parallelism: i32,
    /// `None` unless it is configured.
    pub max_parallelism: Option<i32>,
    pub inputs: Vec<Input>,
    /// The head of the chain first.
    pub operators: Vec<Operator>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    /// An index into [`Description::vertices`].
    pub vertex: usize,
    pub all_to_all: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operator {
    pub id: OperatorId,
    pub uid: Option<String>,
    pub uid_hash: Option<OperatorId>,
    pub name: String,
    pub role: OperatorRole,
    /// The class of the operator itself.
    pub class: String,
    /// The class of the function, source or sink inside it.
    pub user_class: Option<String>,
    pub connector: Option<ConnectorSettings>,
    pub keyed: bool,
    pub async_state: bool,
    pub has_coordinator: bool,
    /// Whether a second build of the graph lacked this ID.
    pub unstable_id: bool,
    /// Why it was not opened, so that `declared` holds only what its code shows.
    pub unchecked: Option<Unchecked>,
    pub declared: Vec<DeclaredState>,
    /// Whether its code can register state after start-up, as on the first record.
    pub registers_late: bool,
    /// What it threw when told that it is restored, unless the rehearsal's lack of entries is why.
    pub restore_failure: Option<String>,
    /// A digest of its code and fields. Only where its state may be out of the probe's sight.
    pub fingerprint: Option<String>,
    /// A digest of its edges to and from other chains, and of their record types.
    pub channels: Option<String>,
    /// False only for a process function that does not override `onTimer`.
    #[serde(default = "presumed")]
    pub handles_timers: bool,
    /// False only for a function of the job's whose code can register no timer.
    #[serde(default = "presumed")]
    pub sets_timers: bool,
    /// The saved states under its ID or uid hash, as Flink reads them with this version's classes.
    pub saved: Vec<SavedStateFacts>,
    /// How its key serializer takes the saved one.
    pub key: Option<Compatibility>,
    /// Why Flink could not read a saved header with this version's classes.
    pub unreadable: Option<String>,
    pub meaning: Option<Meaning>,
    #[serde(default)]
    pub readings: Readings,
    /// The operators that feed it.
    #[serde(default)]
    pub inputs: Vec<OperatorId>,
    /// A digest of what it does: the planner's description, or else its classes.
    #[serde(default)]
    pub step: String,
    /// The saved states, and the key, that Flink cannot take as they are and a move could convert.
    #[serde(default)]
    pub convertible: Vec<String>,
    pub conversion: Option<Conversion>,
    /// Its ID in the job, where `id` has become that of the state which it gets.
    #[serde(skip)]
    pub own_id: Option<OperatorId>,
    /// Whether a move has settled which state it gets.
    #[serde(skip)]
    pub is_chosen: bool,
}

impl Operator {
    /// How a manifest names it.
    pub fn handle(&self) -> String {
        self.uid.clone().unwrap_or_else(|| self.own_id.unwrap_or(self.id).to_string())
    }
}

fn presumed() -> bool {
    true
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OperatorRole {
    Source,
    LegacySource,
    /// A writer, committer or other part of a sink.
    Sink,
    LegacySink,
    Transform,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "why", rename_all = "camelCase")]
pub enum Unchecked {
    RehearsalOff,
    /// Sources and sinks are never opened.
    Connector,
    /// Its class is not Flink's own, so opening it might commit something.
    ForeignOperator,
    OpenFailed {
        error: String,
        /// False if it hung or exited.
        #[serde(default)]
        threw: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeclaredState {
    pub name: String,
    pub kind: StateKind,
    /// The type of its values, for people.
    pub value_type: String,
    #[serde(default)]
    pub origin: Origin,
    /// Whether the savepoint lacks it, and no version without its classes could pass over it.
    #[serde(default)]
    pub needs_its_classes: bool,
}

/// How the probe came to know of a declared state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// The operator registered it when it was opened.
    #[default]
    StartUp,
    /// Its descriptor was evaluated from the bytecode.
    Code,
    /// A descriptor that was evaluated in part fits the saved state of this name.
    Guess,
}

/// The descriptors that may be a saved state's, and could not be evaluated in full.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Clue {
    pub name: Spelled,
    /// A digest of what was not evaluated, and of the values that go into it.
    pub fingerprint: String,
}

/// How much of a state's name the code spells out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Spelled {
    Whole,
    Part,
    None,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedStateFacts {
    pub name: String,
    pub kind: StateKind,
    pub value_type: String,
    /// Whether the name occurs as a string in the operator's code or fields.
    pub mentioned: bool,
    pub clue: Option<Clue>,
    /// One for each serializer. Empty unless a state of this name and kind is declared.
    pub serializers: Vec<Compatibility>,
}

/// The answer of Flink's `resolveSchemaCompatibility`. A migration that ForSt cannot perform (of
/// asynchronous state, or to turn TTL on or off) counts as incompatible.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compatibility {
    pub role: SerializerRole,
    pub result: Resolution,
    pub saved_type: String,
    pub new_type: String,
    /// The classes that go through Kryo or Java serialization, whose fields Flink does not compare.
    pub opaque_types: Vec<String>,
    /// What was thrown, if anything.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SerializerRole {
    Key,
    Namespace,
    /// The key of a map or broadcast state.
    MapKey,
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Resolution {
    AsIs,
    Reconfigured,
    AfterMigration,
    Incompatible,
}
