//! Uploading and running jars on a session cluster.

use std::time::Duration;

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Error, Flink};
use crate::api::Version;

const UPLOAD_DEADLINE: Duration = Duration::from_secs(600);
/// The job's `main()` runs within this.
const SUBMIT_DEADLINE: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, Deserialize)]
pub struct Jar {
    /// Also its file name in the JobManager's upload directory.
    pub id: String,
    /// The name under which it was uploaded.
    pub name: String,
}

pub struct Submission<'a> {
    pub jar_id: &'a str,
    pub job_id: &'a str,
    pub version: &'a Version,
    pub savepoint: &'a str,
    pub allow_non_restored_state: bool,
}

impl Submission<'_> {
    fn body(&self) -> Value {
        // Said in the configuration too, so that nothing in the cluster's own can prevail.
        let mut configuration = self.version.configuration();
        configuration.extend(
            [
                ("execution.state-recovery.path", self.savepoint),
                ("execution.state-recovery.claim-mode", "NO_CLAIM"),
                (
                    "execution.state-recovery.ignore-unclaimed-state",
                    if self.allow_non_restored_state { "true" } else { "false" },
                ),
            ]
            .map(|(key, value)| (key.to_owned(), value.to_owned())),
        );
        json!({
            "jobId": self.job_id,
            "entryClass": self.version.entry_class,
            "programArgsList": self.version.arguments(),
            "parallelism": self.version.parallelism,
            "flinkConfiguration": configuration,
            "savepointPath": self.savepoint,
            "allowNonRestoredState": self.allow_non_restored_state,
            "claimMode": "NO_CLAIM",
        })
    }
}

impl Flink {
    pub async fn jars(&self) -> Result<Vec<Jar>, Error> {
        #[derive(Deserialize)]
        struct Listing {
            files: Vec<Jar>,
        }
        Ok(self.get::<Listing>(&["jars"]).await?.files)
    }

    /// Returns the jar's path on the JobManager.
    pub async fn upload(&self, name: String, content: Part) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Uploaded {
            filename: String,
        }
        let form = Form::new().part("jarfile", content.file_name(name));
        let request = self.request(Method::POST, &["jars", "upload"]).multipart(form);
        Ok(self.send::<Uploaded>(request.timeout(UPLOAD_DEADLINE)).await?.filename)
    }

    pub async fn delete_jar(&self, id: &str) -> Result<(), Error> {
        self.send::<IgnoredAny>(self.request(Method::DELETE, &["jars", id])).await.map(drop)
    }

    /// Runs a `main()` up to the point where it would submit a job.
    pub async fn plan(
        &self,
        jar_id: &str,
        entry_class: &str,
        args: &[String],
        deadline: Duration,
    ) -> Result<Value, Error> {
        let body = json!({"entryClass": entry_class, "programArgsList": args});
        let request = self.request(Method::POST, &["jars", jar_id, "plan"]).json(&body);
        self.send(request.timeout(deadline)).await
    }

    pub async fn submit(&self, submission: &Submission<'_>) -> Result<(), Error> {
        let request = self.request(Method::POST, &["jars", submission.jar_id, "run"]);
        let request = request.json(&submission.body()).timeout(SUBMIT_DEADLINE);
        self.send::<IgnoredAny>(request).await.map(drop)
    }
}
