//! What is stored for going back to an earlier version.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Accept, Finding, ImageDigests, Move, MoveStatus, Phase, Plan, SnapshotRef, Version, is_default,
};

/// What it takes to give a run's state to the version before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Undo {
    /// The last job of that version.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub leads_to: String,
    /// The release's moves, reversed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<Move>,
    #[serde(skip_serializing_if = "is_default")]
    pub by_plan: bool,
    /// Its consents to what cannot be compared between the two, which hold either way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<Accept>,
    /// Digests of the entries that it used up. They are needed again once it is undone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub used_up: Vec<String>,
}

/// An earlier version, and how to get there from the one that runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Route {
    /// The request that asked for it.
    pub request: String,
    pub version: Version,
    pub images: ImageDigests,
    pub undo: Undo,
    /// That version's own way back.
    pub onward: Undo,
}

/// The particulars of an attempt that goes back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reverting {
    /// What people call the version to go back to, and the one that it replaces.
    pub names: [String; 2],
    /// The last job of the former.
    pub earlier_job_id: String,
    /// Whether a later version has written the snapshot, so that its moves are to be reversed.
    #[serde(skip_serializing_if = "is_default")]
    pub undoes: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub automatic: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// Whether it asks for more than the version before: an older one, or a consent.
    #[serde(skip_serializing_if = "is_default")]
    pub needs_clearance: bool,
    /// As in [`Undo::used_up`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frees: Vec<String>,
}

/// The one automatic way back that a release has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TakeBack {
    /// `Watching` during `confirm.watchFor`, `Due` from the release's failure until the end of its
    /// rollback, and then `Over`.
    pub stage: TakeBackStage,
    /// The release's job.
    pub job_id: String,
    /// When the stage began.
    pub since: MicroTime,
    /// When the watch ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<MicroTime>,
    /// A digest of its `to` and `retryNonce`.
    pub release: String,
    /// Why it is taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Finding>,
    /// A digest of its exception, to compare with the earlier version's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TakeBackStage {
    Watching,
    Due,
    Over,
}

/// How the spec stood before the dry run of a rollback, which says nothing about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Standing {
    pub phase: Option<Phase>,
    pub observed_generation: i64,
    pub conditions: Vec<Condition>,
    pub findings: Vec<Finding>,
    pub plan: Option<Plan>,
    pub savepoint: Option<SnapshotRef>,
    pub moves: Option<MoveStatus>,
}
