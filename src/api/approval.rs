//! A checked plan that has to wait, and a person's consent to it.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Trait, is_default};

/// Who approves which plan. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "savegate.dev",
    version = "v1alpha1",
    kind = "FlinkUpgradeApproval",
    doc = "Approves one checked plan of a FlinkJobUpgrade. `kubectl savegate approve` makes it.",
    namespaced,
    printcolumn = r#"{"name":"Upgrade","type":"string","jsonPath":".spec.upgrade"}"#,
    printcolumn = r#"{"name":"Plan","type":"string","jsonPath":".spec.plan"}"#,
    printcolumn = r#"{"name":"Approver","type":"string","jsonPath":".spec.approver"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("an approval cannot be changed"))]
pub struct ApprovalSpec {
    /// The name of the FlinkJobUpgrade.
    #[schemars(length(min = 1, max = 253))]
    pub upgrade: String,
    /// Its `status.plan.id`.
    #[schemars(length(min = 1, max = 64))]
    pub plan: String,
    /// The user who creates this. The chart's admission policy accepts no other name.
    #[schemars(length(min = 1, max = 1024))]
    pub approver: String,
    /// Groups of that user, which the admission policy checks too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024), inner(length(max = 1024)))]
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// What an approval must name. No other plan, and no second try of this one, has this ID.
    pub id: String,
    /// Of all that was checked. The check before the stop must arrive at the same one.
    pub digest: String,
    /// The SHA-256 of the jar that was checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// What may make a policy ask for approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traits: Vec<Trait>,
    /// From the job's last downtime, the growth of its state, and the time that moving the trial took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_downtime: Option<super::Period>,
    /// Whether it stops a healthy job, and so keeps to maintenance windows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupts: bool,
    /// The request for a rollback, if the plan is of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// Whether the wait is over, and the second check has yet to end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: bool,
}
