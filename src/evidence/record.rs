//! The record as it is stored. `docs/record.schema.json` is generated from these types.
//!
//! Records outlive releases. A new field needs a default, and none may change its meaning.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{
    Accept, Cutover, Finding, Freshness, Move, MoveStatus, Period, Phase, PhaseStart, Purpose,
    RecordSummary, Recovery, SnapshotRef, TargetSpec, Version, Waiver,
};
use crate::flink::JobFacts;
use crate::savepoint::{Connectors, Snapshot, SnapshotKind};
use crate::upgrade::Failure;

pub const RECORD_VERSION: u32 = 1;

/// What happened to a Flink job and its data, in one attempt or one recovery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The version of this format.
    pub version: u32,
    /// The name of its file, without `.json`.
    pub id: String,
    pub resource: ResourceName,
    pub owner: Option<String>,
    pub target: Option<TargetSpec>,
    pub job_name: Option<String>,
    /// The directory of the job's line.
    #[serde(default)]
    pub line: Option<String>,
    pub started_at: MicroTime,
    /// Null while the attempt is under way.
    pub ended_at: Option<MicroTime>,
    /// The attempt's last phase, `SavepointTaken`, or the kind of recovery.
    pub outcome: String,
    pub reason: String,
    pub message: String,
    /// Either this or `recovery` is there.
    pub attempt: Option<AttemptFacts>,
    pub recovery: Option<Recovery>,
    /// The job that an attempt found.
    pub before: Option<JobFacts>,
    /// The job that it started, or that came back.
    pub after: Option<JobFacts>,
    /// The savepoint that was checked or restored, or the checkpoint that a job recovered from.
    pub snapshot: Option<SnapshotFacts>,
    /// One that the job completed afterwards.
    pub next_snapshot: Option<SnapshotFacts>,
    /// Whether that one has every source at or past its position in `snapshot`.
    pub offsets_carried_on: Option<bool>,
    /// What a recovery read a second time.
    #[serde(default)]
    pub replayed: Vec<Replay>,
    /// The sources and sinks of the version.
    #[serde(default)]
    pub connectors: Vec<ConnectorFacts>,
    #[serde(default)]
    pub tables: Vec<TableLink>,
    #[serde(default)]
    pub freshness: Freshness,
    /// Flink's exception history of the jobs concerned, the newest first.
    #[serde(default)]
    pub failures: Vec<Failure>,
    /// Files beside this one, with the last lines of a JobManager that was replaced.
    #[serde(default)]
    pub logs: Vec<String>,
    /// What could not be learned, and why.
    #[serde(default)]
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceName {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AttemptFacts {
    pub number: i64,
    pub generation: i64,
    /// Null for one that ended before its check.
    pub purpose: Option<Purpose>,
    /// Null where the target keeps the old version, and nothing earlier is on record.
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub previous_job_id: Option<String>,
    /// The job that it left.
    pub job_id: Option<String>,
    /// Every job that it may have started.
    pub started_job_ids: Vec<String>,
    /// Its savepoints are below this.
    pub directory: Option<String>,
    /// Where the new version keeps its checkpoints, below its job ID.
    pub checkpoint_root: Option<String>,
    pub phases: Vec<PhaseStart>,
    pub downtime: Option<Period>,
    /// What the check predicted for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_downtime: Option<Period>,
    /// Only where the state was handed over through a checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cutover: Option<Cutover>,
    pub findings: Vec<Finding>,
    pub waivers: Vec<Waiver>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepts: Vec<Accept>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub move_state: Vec<Move>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moves: Option<MoveStatus>,
    pub approvers: Vec<String>,
    /// The restart strategy of the new version.
    pub restart_strategy: Option<String>,
    /// The operators of the new version, with the state that each declares.
    pub new_operators: Vec<OperatorFacts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotFacts {
    #[serde(flatten)]
    pub reference: SnapshotRef,
    #[serde(default)]
    pub format: Option<SnapshotKind>,
    /// Empty if the snapshot could not be read.
    #[serde(default)]
    pub operators: Vec<OperatorFacts>,
    #[serde(flatten)]
    pub connectors: Connectors,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorFacts {
    pub id: String,
    pub uid: Option<String>,
    pub name: Option<String>,
    pub states: Vec<String>,
    pub state_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectorFacts {
    pub operator: String,
    pub name: String,
    pub is_source: bool,
    pub class: String,
    /// `EXACTLY_ONCE`, `AT_LEAST_ONCE`, `NONE`, or `unknown`.
    pub guarantee: String,
    /// Kafka's bootstrap servers.
    pub servers: Option<String>,
    pub topics: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    pub operator: String,
    pub split: String,
    /// The first offset, number or record that was read again.
    pub from: i64,
    /// The job had read no further than just before this: the partition's end at the failure.
    /// Null without a broker to ask.
    pub until: Option<i64>,
}

/// Snapshot IDs are text, because not every reader of JSON keeps 64 bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableLink {
    pub table: String,
    pub location: String,
    /// The table's snapshot that has all that the restored checkpoint had written.
    pub snapshot_id: Option<String>,
    /// The checkpoint that committed it.
    pub checkpoint_id: Option<i64>,
    /// The first snapshot that the job committed afterwards.
    pub next_snapshot_id: Option<String>,
}

impl SnapshotFacts {
    pub fn unread(reference: SnapshotRef) -> Self {
        Self { reference, format: None, operators: Vec::new(), connectors: Connectors::default() }
    }

    pub fn new(reference: SnapshotRef, snapshot: &Snapshot, connectors: Connectors) -> Self {
        let operators = snapshot.operators.iter().map(|saved| OperatorFacts {
            id: saved.id.to_string(),
            uid: saved.uid.clone(),
            name: saved.name.clone(),
            states: saved
                .keyed_states
                .keys()
                .chain(saved.operator_states.keys())
                .cloned()
                .collect(),
            state_bytes: Some(saved.state_bytes),
        });
        Self {
            reference: SnapshotRef { checkpoint_id: Some(snapshot.checkpoint_id), ..reference },
            format: snapshot.kind,
            operators: operators.collect(),
            connectors,
        }
    }
}

impl Record {
    pub fn new(id: String, resource: ResourceName, started_at: MicroTime) -> Self {
        Self {
            version: RECORD_VERSION,
            id,
            resource,
            owner: None,
            target: None,
            job_name: None,
            line: None,
            started_at,
            ended_at: None,
            outcome: String::new(),
            reason: String::new(),
            message: String::new(),
            attempt: None,
            recovery: None,
            before: None,
            after: None,
            snapshot: None,
            next_snapshot: None,
            offsets_carried_on: None,
            replayed: Vec::new(),
            connectors: Vec::new(),
            tables: Vec::new(),
            freshness: Freshness::default(),
            failures: Vec::new(),
            logs: Vec::new(),
            gaps: Vec::new(),
        }
    }

    pub fn summary(&self, path: String) -> RecordSummary {
        let saved = self.snapshot.as_ref().map(|snapshot| &snapshot.connectors);
        RecordSummary {
            path,
            source_positions: saved.map_or(0, |saved| saved.source_positions.len() as i64),
            sink_commits: saved.map_or(0, |saved| saved.sink_commits.len() as i64),
            offsets_carried_on: self.offsets_carried_on,
            freshness: self.freshness.clone(),
        }
    }

    /// Whether an attempt got as far as starting a job from its snapshot.
    pub fn has_started_a_job(&self) -> bool {
        self.attempt.iter().any(|it| it.job_id.iter().any(|id| it.started_job_ids.contains(id)))
    }

    pub fn is(&self, outcome: Phase) -> bool {
        self.outcome == format!("{outcome:?}")
    }
}
