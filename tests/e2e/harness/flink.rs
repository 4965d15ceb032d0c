//! A session cluster and its jobs, through Flink's REST API and none of the product's code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::node::repository;
use super::{curl, eventually, must, run, stack};

#[derive(Clone, Debug)]
pub struct Flink {
    /// A line, such as "1.20".
    pub version: &'static str,
    pub url: String,
}

pub struct Uploaded {
    /// Where the JobManager keeps the jar.
    pub file: String,
    /// In the REST API.
    pub path: String,
}

impl Flink {
    pub fn new(version: &'static str) -> Self {
        Self { version, url: stack(&format!("SAVEGATE_E2E_FLINK_{}", version.replace('.', "_"))) }
    }

    /// Where this version's distribution is.
    pub fn home(&self) -> String {
        let common = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/common.sh");
        let script = r#". "$0" && flink_home "$1""#;
        must(run(Command::new("bash").args(["-c", script, common, self.version])))
    }

    /// A package of `e2e/jobs`, built for this version.
    pub fn jar(&self, package: &'static str) -> PathBuf {
        static BUILT: Mutex<BTreeMap<[&str; 2], PathBuf>> = Mutex::new(BTreeMap::new());
        let build = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/jobs/build.sh");
        let args = [self.version, package];
        let mut built = BUILT.lock().expect("an earlier test failed to build its jar");
        built
            .entry(args)
            .or_insert_with(|| must(run(Command::new(build).args(args))).into())
            .clone()
    }

    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, String> {
        let mut command = curl(&format!("{}{path}", self.url));
        command.args(["--request", method]);
        if let Some(body) = body {
            command.args(["--header", "content-type: application/json", "--data-raw"]);
            command.arg(body.to_string());
        }
        let reply = run(&mut command)?;
        serde_json::from_str(&reply).map_err(|error| format!("{path}: {error} in {reply}"))
    }

    pub fn get(&self, path: &str) -> Value {
        must(self.request("GET", path, None))
    }

    pub fn upload(&self, jar: &Path) -> Result<Uploaded, String> {
        let mut upload = curl(&format!("{}/jars/upload", self.url));
        let reply = run(upload.arg("--form").arg(format!("jarfile=@\"{}\"", jar.display())))?;
        let file = text(&serde_json::from_str::<Value>(&reply).unwrap()["filename"]).to_owned();
        Ok(Uploaded { path: format!("/jars/{}", file.rsplit('/').next().unwrap()), file })
    }

    /// Runs a version, written as in a resource's `spec.to` with a `file:` jar. Nothing is checked.
    pub fn submit(&self, version: &Value, savepoint: Option<&str>) -> Result<Job, String> {
        let jar = text(&version["jar"]).strip_prefix("file://").expect("a file: jar");
        let path = self.upload(Path::new(jar))?.path;
        let request = json!({
            "entryClass": version["entryClass"],
            "programArgsList": version["args"],
            "parallelism": version["parallelism"],
            "flinkConfiguration": version["flinkConfiguration"],
            "savepointPath": savepoint,
        });
        let started = self.request("POST", &format!("{path}/run"), Some(&request));
        self.request("DELETE", &path, None)?;
        Ok(self.job(text(&started?["jobid"])))
    }

    pub fn job(&self, id: &str) -> Job {
        Job { flink: self.clone(), id: id.to_owned(), running_since: None }
    }

    /// The jobs whose names start with `prefix`, ended ones too, oldest first.
    pub fn jobs(&self, prefix: &str) -> Result<Vec<Job>, String> {
        let mut jobs = self.overview()?;
        jobs.retain(|job| text(&job["name"]).starts_with(prefix));
        jobs.sort_by_key(|job| job["start-time"].as_i64());
        Ok(jobs.iter().map(|job| self.job(text(&job["jid"]))).collect())
    }

    /// The jobs that are RUNNING, by one answer of a cluster that may be on its way out.
    pub fn running(&self) -> Result<Vec<Job>, String> {
        let jobs = self.overview()?.into_iter().filter(|job| job["state"] == "RUNNING");
        Ok(jobs.map(|job| self.job(text(&job["jid"]))).collect())
    }

    /// Flink answers this afresh, whereas `/jobs/:id` can be three seconds old.
    fn overview(&self) -> Result<Vec<Value>, String> {
        let reply = self.request("GET", "/jobs/overview", None)?;
        Ok(reply["jobs"].as_array().cloned().unwrap_or_default())
    }
}

/// A cluster that no other test uses: of any version, and with a TaskManager that can be killed.
pub struct OwnFlink {
    pub flink: Flink,
    dir: String,
}

impl OwnFlink {
    /// `config` is further lines for its configuration file.
    pub fn start(version: &'static str, config: &str) -> Self {
        let mut up = Command::new(repository("e2e/stack.sh"));
        up.args(["--only", &format!("flink-{version}"), "up"]);
        let variables = must(run(up.env("SAVEGATE_E2E_FLINK_CONFIG", config)));
        let value = |name: &str| {
            let start = format!("export SAVEGATE_E2E_{name}=");
            variables.lines().find_map(|line| line.strip_prefix(&start)).unwrap().to_owned()
        };
        let url = value(&format!("FLINK_{}", version.replace('.', "_")));
        Self { flink: Flink { version, url }, dir: value("DIR") }
    }

    /// `kill-taskmanager` or `start-taskmanager`.
    pub fn order(&self, command: &str) -> Result<String, String> {
        run(Command::new(repository("e2e/stack.sh"))
            .args([command, self.flink.version])
            .env("SAVEGATE_E2E_DIR", &self.dir))
    }
}

impl Drop for OwnFlink {
    fn drop(&mut self) {
        let _ = self.order("down");
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub flink: Flink,
    pub id: String,
    running_since: Option<i64>,
}

impl Job {
    fn summary(&self) -> Value {
        let jobs = must(self.flink.overview());
        jobs.into_iter().find(|job| job["jid"] == self.id).unwrap_or_default()
    }

    /// Such as RUNNING, FINISHED or CANCELED.
    pub fn state(&self) -> String {
        self.summary()["state"].as_str().unwrap_or("UNKNOWN").to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, state: &str) {
        eventually(&format!("job {} to be {state}", self.id), || {
            let now = self.state();
            self.assert_can_become(&now, state);
            (now == state).then_some(())
        });
    }

    /// Waits until every task runs. From then on, a restart counts as an interruption.
    #[track_caller]
    pub fn running(mut self) -> Self {
        self.running_since = eventually(&format!("the tasks of job {} to run", self.id), || {
            let job = self.summary();
            self.assert_can_become(job["state"].as_str().unwrap_or_default(), "RUNNING");
            let tasks = |state: &str| job["tasks"][state].as_u64().unwrap_or(0);
            (job["state"] == "RUNNING" && tasks("running") + tasks("finished") == tasks("total"))
                .then(|| job["last-modification"].as_i64())
        });
        self
    }

    fn assert_can_become(&self, state: &str, wanted: &str) {
        assert!(
            state == wanted || !["FINISHED", "FAILED", "CANCELED"].contains(&state),
            "job {} is {state}, not {wanted}: {:#}",
            self.id,
            self.flink.get(&format!("/jobs/{}/exceptions", self.id)),
        );
    }

    /// Whether the job has stopped or restarted since `running`.
    pub fn was_interrupted(&self) -> bool {
        let since = self.running_since.expect("the job came from `start` or `running`");
        let job = self.summary();
        job["state"] != "RUNNING" || job["last-modification"] != since
    }

    #[track_caller]
    pub fn assert_never_interrupted(&self) {
        assert!(!self.was_interrupted(), "the job stopped or restarted: {}", self.summary());
    }

    /// Takes a savepoint and leaves the job running. `format` is CANONICAL or NATIVE.
    pub fn savepoint(&self, directory: &str, format: &str) -> Result<String, String> {
        self.snapshot("savepoints", &json!({"target-directory": directory, "formatType": format}))
    }

    /// Takes a checkpoint, and waits until Flink's statistics show it.
    pub fn checkpoint(&self) {
        let path = format!("/jobs/{}/checkpoints", self.id);
        // For a few seconds Flink repeats the error that it gave while the job was initializing.
        let statistics =
            || eventually("the statistics", || self.flink.request("GET", &path, None).ok());
        let newest = || statistics()["latest"]["completed"]["id"].as_i64();
        let before = newest();
        let trigger = must(self.flink.request("POST", &path, Some(&json!({}))));
        eventually("the checkpoint", || (newest() > before).then_some(()));
        // A result that nobody has read holds the JobManager's exit up for five seconds.
        let result = format!("{path}/{}", trigger["request-id"].as_str().unwrap());
        eventually("the trigger's result", || {
            let answer = self.flink.request("GET", &result, None);
            (!answer.is_ok_and(|it| it["status"]["id"] == "IN_PROGRESS")).then_some(())
        });
    }

    /// Stops the job, and gives the path of its savepoint.
    pub fn stop(&self, directory: &str, format: &str) -> Result<String, String> {
        self.snapshot("stop", &json!({"targetDirectory": directory, "formatType": format}))
    }

    pub fn drain(&self, directory: &str) -> Result<String, String> {
        self.snapshot("stop", &json!({"targetDirectory": directory, "drain": true}))
    }

    fn snapshot(&self, action: &str, request: &Value) -> Result<String, String> {
        let job = format!("/jobs/{}", self.id);
        let trigger = self.flink.request("POST", &format!("{job}/{action}"), Some(request))?;
        let result = eventually("the savepoint", || {
            let reply =
                self.flink.get(&format!("{job}/savepoints/{}", text(&trigger["request-id"])));
            // Flink may never complete a request that reaches a job as it fails.
            let failed = json!({"failure-cause": {"stack-trace": "the job has failed"}});
            let completed =
                (reply["status"]["id"] == "COMPLETED").then(|| reply["operation"].clone());
            completed.or_else(|| (self.state() == "FAILED").then_some(failed))
        });
        match result["location"].as_str() {
            Some(path) => Ok(path.to_owned()),
            None => Err(text(&result["failure-cause"]["stack-trace"]).to_owned()),
        }
    }

    /// Asks the job to end. It is an error if it has ended already.
    pub fn cancel(&self) -> Result<(), String> {
        self.flink.request("PATCH", &format!("/jobs/{}", self.id), None).map(drop)
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
