//! Keeping state across a change that Flink itself would not survive.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Period, SnapshotRef, is_default};

/// State to carry over. With only `operator`, or `operator` and `state`, its values are converted
/// to the new version's types.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    /// The uid of the operator in the running version, or its ID as 32 hex digits.
    #[schemars(length(min = 1, max = 1024))]
    pub operator: String,
    /// The uid or ID of the operator that gets all its state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub to_operator: Option<String>,
    /// One of its states.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub state: Option<String>,
    /// That state's new name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub to_state: Option<String>,
    /// A field of a POJO or record in that state, as `name`, `outer.name` or `Class.name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub field: Option<String>,
    /// That field's new name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub to_field: Option<String>,
    /// Puts each key where the new version looks for it: for a new max parallelism, or a key that
    /// hashes otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rekey: bool,
    /// Why it moves. Approvers see this, and the record keeps it.
    #[schemars(length(min = 1, max = 1024))]
    pub reason: String,
}

/// As it is written in YAML, without its reason.
impl std::fmt::Display for Move {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "operator: {}", serde_json::json!(self.operator))?;
        let Self { to_operator, state, to_state, field, to_field, .. } = self;
        let names = ["toOperator", "state", "toState", "field", "toField"];
        for (name, value) in names.into_iter().zip([to_operator, state, to_state, field, to_field])
        {
            if let Some(value) = value {
                write!(f, ", {name}: {}", serde_json::json!(value))?;
            }
        }
        f.write_str(if self.rekey { ", rekey: true" } else { "" })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MatchState {
    #[default]
    ById,
    ByPlan,
}

/// How an attempt moves state. The findings `StateMoved` and `StateDropped` list each part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MoveStatus {
    /// Of all that is moved or dropped. An approval covers it.
    pub digest: String,
    /// Whether entries are rewritten, which takes longer the more there are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewrites: bool,
    /// The moved snapshot: the trial's until the job has stopped, then the one that it starts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotRef>,
    /// How many entries were read, and as many written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entries: i64,
    /// How long it took to write that snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub took: Option<Period>,
    /// The downtime to expect, with the time that moving the trial took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_downtime: Option<Period>,
}
