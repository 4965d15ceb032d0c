//! A `FlinkDeployment` or `FlinkSessionJob`, as it was just read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::edits::Change;
use crate::api::{Attempt, Role};

pub const RECORD_ANNOTATION: &str = "savegate.dev/upgrade";
pub const FIELD_MANAGER: &str = "savegate";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    FlinkDeployment,
    FlinkSessionJob,
}

/// Untyped, so that fields of any release of the operator pass through unharmed.
#[derive(Clone, Debug)]
pub struct OperatorResource {
    pub kind: Kind,
    pub object: Value,
}

/// What Savegate did to the spec. It travels in the same patch as an annotation, so that the two
/// never disagree, and so that no part of a pod template gets into Savegate's own status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Annotation {
    pub attempt: String,
    /// The version that the patch started. A patch that cancels starts none.
    pub started: Option<Role>,
    /// The resource's generation after the patch.
    pub generation: i64,
    /// The last `savepointRedeployNonce` that Savegate wrote.
    pub nonce: Option<i64>,
    /// A digest of the error that the operator showed before the patch.
    pub earlier_error: Option<String>,
    pub current: Revision,
    /// What ran before this attempt, once the attempt has replaced it.
    pub previous: Option<Revision>,
    /// Taken back when the attempt ends.
    pub temporary: Vec<Change>,
}

/// A version, as its difference from the spec that its owner wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    pub changes: Vec<Change>,
    pub sha256: Option<String>,
}

impl OperatorResource {
    /// Such as "FlinkDeployment orders".
    pub fn title(&self) -> String {
        format!("{:?} {}", self.kind, self.name())
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.object["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid").unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.text("/metadata/deletionTimestamp").is_some()
    }

    pub fn spec(&self) -> &Value {
        &self.object["spec"]
    }

    pub fn is_standalone(&self) -> bool {
        self.text("/spec/mode") == Some("standalone")
    }

    /// The Service in front of the job's JobManager.
    pub fn service(&self) -> String {
        format!("{}-rest", self.text("/spec/deploymentName").unwrap_or(self.name()))
    }

    pub fn record(&self) -> Annotation {
        let text = self.object["metadata"]["annotations"][RECORD_ANNOTATION].as_str();
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn record_of(&self, attempt: &Attempt) -> Option<Annotation> {
        Some(self.record()).filter(|record| record.attempt == attempt.id)
    }

    /// The job that the operator started last, or is about to start.
    pub fn job_id(&self) -> Option<&str> {
        self.text("/status/jobStatus/jobId")
    }

    /// Where the operator itself would start the job from.
    pub fn resume_path(&self) -> Option<&str> {
        self.text("/status/jobStatus/upgradeSavepointPath")
    }

    pub fn job_manager_status(&self) -> Option<&str> {
        self.text("/status/jobManagerDeploymentStatus")
    }

    /// `job` in the spec that the operator acted on last.
    pub fn reconciled_job(&self) -> Value {
        let text = self.text("/status/reconciliationStatus/lastReconciledSpec");
        let recorded: Option<Value> = text.and_then(|text| serde_json::from_str(text).ok());
        recorded.unwrap_or_default()["spec"]["job"].clone()
    }

    /// Whether the operator has carried out the present spec.
    pub fn is_settled(&self) -> bool {
        self.object["status"]["observedGeneration"].as_i64() == Some(self.generation())
            && self.is_deployed()
    }

    /// Whether the operator, too, holds that the job is not running and not about to.
    pub fn is_down(&self) -> bool {
        let state = self.text("/status/jobStatus/state");
        let ended = matches!(state, Some("FINISHED" | "FAILED" | "CANCELED"))
            || matches!(self.job_manager_status(), Some("MISSING" | "ERROR"));
        self.spec()["job"]["state"] == "suspended"
            || self.error().is_some()
            || (ended && self.is_deployed())
    }

    /// The operator's complaint, without a stack trace.
    pub fn error(&self) -> Option<String> {
        let text = self.text("/status/error")?;
        let Ok(error @ Value::Object(_)) = serde_json::from_str(text) else {
            return Some(text.to_owned());
        };
        let cause = error["throwableList"].as_array().and_then(|causes| causes.last());
        let messages = [Some(&error), cause].into_iter().flatten();
        let mut messages: Vec<_> = messages.filter_map(|it| it["message"].as_str()).collect();
        messages.dedup();
        Some(messages.join(": "))
    }

    /// The field manager other than Savegate that set a part of the spec last.
    pub fn last_editor(&self) -> Option<&str> {
        let entries = self.object["metadata"]["managedFields"].as_array()?.iter();
        let others = entries
            .filter(|it| it["manager"] != FIELD_MANAGER && it["fieldsV1"]["f:spec"].is_object());
        others.max_by_key(|entry| entry["time"].as_str())?["manager"].as_str()
    }

    fn is_deployed(&self) -> bool {
        self.text("/status/reconciliationStatus/state") == Some("DEPLOYED")
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.object.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }
}
