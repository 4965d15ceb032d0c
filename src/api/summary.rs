//! What the status keeps of the records, whatever the size of the job.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Period, SnapshotRef, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecordSummary {
    /// Where the newest record is.
    pub path: String,
    /// How many source positions its snapshot holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_positions: i64,
    /// How many sink commits were pending in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sink_commits: i64,
    /// Whether a later snapshot shows every source at or past those positions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets_carried_on: Option<bool>,
    /// How stale the output got.
    #[serde(default, skip_serializing_if = "is_default")]
    pub freshness: Freshness,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Freshness {
    /// How old committed output gets while the job runs: a checkpoint's interval and duration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub normal_delay: Option<Period>,
    /// From the snapshot that was restored until the next one completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_delay: Option<Period>,
    /// `spec.freshness.objective` at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objective: Option<Period>,
    /// Whether the normal delay is within the objective.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub normal_met: Option<bool>,
    /// Whether the recovery delay was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_met: Option<bool>,
}

impl Freshness {
    pub fn judge(normal: Option<Period>, recovery: Option<Period>, goal: Option<Period>) -> Self {
        let met = |delay: Option<Period>| Some(delay? <= goal?);
        Self {
            normal_delay: normal,
            recovery_delay: recovery,
            objective: goal,
            normal_met: met(normal),
            recovery_met: met(recovery),
        }
    }

    /// A sentence on each delay that is over the objective.
    pub fn misses(&self) -> Vec<String> {
        let delays = [("normal", self.normal_delay), ("recovery", self.recovery_delay)];
        let miss = |(kind, delay): (&str, Option<Period>)| {
            let (delay, goal) = delay.zip(self.objective).filter(|(delay, goal)| delay > goal)?;
            Some(format!("The {kind} delay of {delay} is over the freshness objective of {goal}."))
        };
        delays.into_iter().filter_map(miss).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    /// What the job did before this is on record.
    pub since: MicroTime,
    /// The job that ran then.
    pub job_id: String,
    /// It has completed this checkpoint, so to restore an earlier one is to go back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_id: Option<i64>,
    /// A recovery that lost state. An empty job blocks releases until its state is restored or the
    /// loss is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alarm: Option<RecoveryKind>,
    /// Why the job does no work now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trouble: Option<Trouble>,
}

impl Watch {
    /// Why the job is not ready, as a condition's reason.
    pub fn reason(&self) -> Option<String> {
        let trouble = self.trouble.map(|trouble| format!("{trouble:?}"));
        self.alarm.map(|alarm| format!("{alarm:?}")).or(trouble)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(clippy::enum_variant_names, reason = "they are the reasons of conditions and events")]
pub enum Trouble {
    JobDown,
    JobFailing,
    JobUnreachable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RecoveryKind {
    Recovered,
    CameBackStale,
    CameBackEmpty,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    /// `Recovered` from the newest snapshot, `CameBackStale` from an older one, or `CameBackEmpty`.
    pub kind: RecoveryKind,
    /// The job that came back.
    pub job_id: String,
    /// How many failures Flink lists since the recovery before. It keeps the last 16 by default.
    pub restarts: i32,
    /// The Java class of the first of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_class: Option<String>,
    /// When that was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<MicroTime>,
    /// The snapshot that was restored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored: Option<SnapshotRef>,
    /// When the job ran again.
    pub running_at: MicroTime,
    /// From the first failure until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_time: Option<Period>,
}
