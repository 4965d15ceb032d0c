//! Savepoints, stops and checkpoints. Flink carries out each trigger ID once, however often it
//! is sent.

use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::text::root_cause;
use super::{Error, Flink};
use crate::api::SavepointFormat;
use crate::upgrade::{Operation, Trigger};

const RESULT_POLL: Duration = Duration::from_millis(100);
const RESULT_WAIT: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Progress {
    operation: Option<Outcome>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outcome {
    location: Option<String>,
    #[serde(rename = "checkpointId")]
    checkpoint_id: Option<i64>,
    failure_cause: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cause {
    stack_trace: String,
}

/// What becomes of a job after its savepoint.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    RunOn,
    /// Never with a drain: that would fire every timer and close every window.
    Stop,
    Cancel,
}

impl Flink {
    pub async fn savepoint(
        &self,
        job: &str,
        trigger_id: &str,
        directory: &str,
        format: SavepointFormat,
        then: Then,
    ) -> Result<(), Error> {
        let mut body = json!({"triggerId": trigger_id, "formatType": format_type(format)});
        if then == Then::Stop {
            (body["targetDirectory"], body["drain"]) = (directory.into(), false.into());
            return self.trigger(job, "stop", &body).await;
        }
        body["target-directory"] = directory.into();
        body["cancel-job"] = (then == Then::Cancel).into();
        self.trigger(job, "savepoints", &body).await
    }

    pub async fn checkpoint(&self, job: &str, trigger_id: &str) -> Result<(), Error> {
        self.trigger(job, "checkpoints", &json!({"triggerId": trigger_id})).await
    }

    pub async fn checkpoint_result(&self, job: &str, trigger_id: &str) -> Result<Trigger, Error> {
        let progress: Option<Progress> =
            self.find(&["jobs", job, "checkpoints", trigger_id]).await?;
        Ok(match progress.map(|progress| progress.operation) {
            None => Trigger::Unknown,
            Some(None) => Trigger::InProgress,
            Some(Some(outcome)) => {
                outcome.checkpoint_id.map_or(Trigger::Failed, Trigger::Completed)
            }
        })
    }

    /// How a savepoint or a stop stands.
    pub async fn operation(&self, job: &str, trigger_id: &str) -> Result<Operation, Error> {
        let progress: Option<Progress> =
            self.find(&["jobs", job, "savepoints", trigger_id]).await?;
        Ok(match progress.map(|progress| progress.operation) {
            None => Operation::Unknown,
            Some(Some(Outcome { location: Some(path), .. })) => Operation::Completed(path),
            Some(Some(Outcome { failure_cause: Some(cause), .. })) => {
                Operation::Failed(root_cause(&cause.stack_trace))
            }
            Some(_) => Operation::InProgress,
        })
    }

    /// For a trigger of `checkpoints` or `savepoints` whose result is not needed. Unread, it would
    /// hold the JobManager's exit up, and with that the next start.
    pub async fn discard_result(&self, job: &str, what: &str, trigger_id: &str) {
        let path = ["jobs", job, what, trigger_id];
        let read = async {
            while let Ok(Some(Progress { operation: None })) = self.find(&path).await {
                tokio::time::sleep(RESULT_POLL).await;
            }
        };
        let _ = tokio::time::timeout(RESULT_WAIT, read).await;
    }

    async fn trigger(&self, job: &str, what: &str, body: &Value) -> Result<(), Error> {
        let request = self.request(Method::POST, &["jobs", job, what]).json(body);
        self.send::<IgnoredAny>(request).await.map(drop)
    }
}

fn format_type(format: SavepointFormat) -> &'static str {
    match format {
        SavepointFormat::Canonical => "CANONICAL",
        // A native savepoint never fails a job.
        SavepointFormat::Native | SavepointFormat::Auto => "NATIVE",
    }
}
