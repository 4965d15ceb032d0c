//! An operator as `inspect` and `diff` show it. The field names are those of their JSON.

use serde::Serialize;

use crate::savepoint::{
    HeaderKind, OperatorId, Progress, SavedOperator, Snapshot, SnapshotKind, StateKind,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Operator<'a> {
    pub id: OperatorId,
    pub uid: Option<&'a str>,
    pub name: Option<&'a str>,
    pub parallelism: i32,
    pub max_parallelism: i32,
    pub fully_finished: bool,
    pub has_state: bool,
    pub coordinator_state_bytes: u64,
    pub state_bytes: u64,
    pub keyed_states: Vec<&'a str>,
    pub keyed_states_complete: bool,
    pub operator_states: Vec<&'a str>,
    pub key_type: Option<String>,
    pub states: Vec<State<'a>>,
}

#[derive(Serialize)]
pub struct State<'a> {
    pub name: &'a str,
    pub keyed: bool,
    pub kind: StateKind,
    #[serde(rename = "type")]
    pub value_type: Option<String>,
}

impl<'a> Operator<'a> {
    pub fn new(saved: &'a SavedOperator) -> Self {
        let mut keyed_types = saved.types(HeaderKind::Keyed);
        let key_type = keyed_types.key.take();
        let mut states = Vec::new();
        for (keyed, saved_states, mut types) in [
            (true, &saved.keyed_states, keyed_types),
            (false, &saved.operator_states, saved.types(HeaderKind::Operator)),
        ] {
            states.extend(saved_states.iter().map(|(name, state)| State {
                name,
                keyed,
                kind: state.kind,
                value_type: types.states.remove(name),
            }));
        }
        Self {
            id: saved.id,
            uid: saved.uid.as_deref(),
            name: saved.name.as_deref(),
            parallelism: saved.parallelism,
            max_parallelism: saved.max_parallelism,
            fully_finished: saved.progress == Progress::FullyFinished,
            has_state: saved.has_state,
            coordinator_state_bytes: saved.coordinator_state_bytes,
            state_bytes: saved.state_bytes,
            keyed_states: saved.keyed_states.keys().map(String::as_str).collect(),
            keyed_states_complete: saved.keyed_states_complete,
            operator_states: saved.operator_states.keys().map(String::as_str).collect(),
            key_type,
            states,
        }
    }

    /// The uid where the snapshot has it, else the ID.
    pub fn label(&self) -> String {
        self.uid.map_or_else(|| self.id.to_string(), String::from)
    }
}

/// One line that tells a snapshot from others.
pub fn headline(snapshot: &Snapshot) -> String {
    let kind = match snapshot.kind {
        Some(SnapshotKind::CanonicalSavepoint) => "canonical savepoint",
        Some(SnapshotKind::NativeSavepoint) => "native savepoint",
        Some(SnapshotKind::Checkpoint) => "checkpoint",
        None => "savepoint or checkpoint",
    };
    let drained = if snapshot.drained { " of a drained job" } else { "" };
    let sizes = snapshot.operators.iter().map(|operator| operator.state_bytes);
    format!(
        "{kind}{drained}, checkpoint ID {}, metadata version {}, {} of state",
        snapshot.checkpoint_id,
        snapshot.metadata_version,
        super::output::size(sizes.fold(0, u64::saturating_add)),
    )
}
