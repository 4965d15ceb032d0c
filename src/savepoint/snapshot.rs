//! What a savepoint or checkpoint holds, summed up by operator.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::OperatorId;

/// A savepoint or a retained checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    pub metadata_version: i32,
    pub checkpoint_id: i64,
    /// Unknown before metadata version 4.
    pub kind: Option<SnapshotKind>,
    /// Taken by a stop that drained the job, so its timers have all fired.
    pub drained: bool,
    pub master_states: Vec<String>,
    /// Sorted by ID. Stateless operators are here too.
    pub operators: Vec<SavedOperator>,
}

impl Snapshot {
    /// Signed, as a status holds it.
    pub fn state_bytes(&self) -> i64 {
        self.operators.iter().map(|it| it.state_bytes).fold(0, i64::saturating_add_unsigned)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum SnapshotKind {
    CanonicalSavepoint,
    NativeSavepoint,
    Checkpoint,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedOperator {
    pub id: OperatorId,
    /// Stored from metadata version 5, like `name`.
    pub uid: Option<String>,
    pub name: Option<String>,
    pub parallelism: i32,
    pub max_parallelism: i32,
    pub progress: Progress,
    /// Whether Flink refuses to start when no operator claims this one.
    pub has_state: bool,
    pub has_coordinator_state: bool,
    pub coordinator_state_bytes: u64,
    pub state_bytes: u64,
    /// Records in flight, of an unaligned checkpoint.
    pub has_channel_state: bool,
    /// Raw keyed state has no header. It holds the timers of some backends.
    pub has_raw_keyed_state: bool,
    /// `None` without managed keyed state.
    pub keyed_layout: Option<KeyedLayout>,
    /// The serializer snapshot class of the key, once the headers are read.
    pub key_serializer: Option<String>,
    /// The union over all subtasks, once the headers are read. Timers are among them.
    pub keyed_states: BTreeMap<String, SavedState>,
    /// False until the headers are read, and where an unknown serializer hides the rest of one.
    pub keyed_states_complete: bool,
    /// List, union and broadcast states. `_metadata` has their names, so none is ever missing.
    pub operator_states: BTreeMap<String, SavedState>,
    /// The distinct headers of the subtasks, as stored, for the probe to judge.
    pub keyed_headers: BTreeSet<Vec<u8>>,
    pub operator_headers: BTreeSet<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Running,
    PartlyFinished,
    FullyFinished,
}

/// Decides which backends can read keyed state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyedLayout {
    Canonical,
    /// One stream for each subtask, as the hashmap backend writes it.
    Stream,
    /// The files of RocksDB or ForSt.
    Files,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedState {
    pub kind: StateKind,
    /// Keyed state of the asynchronous API.
    pub asynchronous: bool,
    /// The serializer snapshot class of the value, once the headers are read.
    pub value_serializer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StateKind {
    Value,
    List,
    Map,
    Reducing,
    Aggregating,
    Timers,
    OperatorList,
    OperatorUnion,
    Broadcast,
    #[serde(other)]
    Unknown,
}
