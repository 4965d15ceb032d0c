//! A policy's limit on what Savegate reaches for on behalf of one upgrade.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bound {
    /// The policy that sets it.
    pub policy: String,
    /// What it limits.
    pub on: Reach,
    /// The URI prefixes that it allows.
    pub prefixes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    Savepoints,
    Jars,
    Addresses,
}
