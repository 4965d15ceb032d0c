//! One job on a session cluster, which the two controllers work on in turn.

use serde_json::{Value, json};

use super::predecessor::{Place, Predecessor};
use crate::harness::controller::Controller;
use crate::harness::upgrade::Status;
use crate::harness::wired::Wired;
use crate::harness::{Scenario, edited, eventually, must, stack};

pub struct Lane {
    pub w: Wired,
    /// Of the resource.
    pub name: String,
    /// The versions that have written output.
    pub writers: Vec<String>,
    releases: usize,
}

impl Lane {
    pub fn new(test: &str, flink_version: &'static str) -> Self {
        let t = Scenario::new(test, flink_version);
        let file = |name: &str| t.dir.join(name).to_string_lossy().into_owned();
        let options = [
            ["--hold-stop-if", &file("hold")],
            ["--hold-main-if", &file("hold")],
            ["--crash-if", &file("crash-v1")],
            ["--checkpoint-dir", &t.s3_uri("checkpoints")],
            [
                "--set",
                "execution.checkpointing.externalized-checkpoint-retention=RETAIN_ON_CANCELLATION",
            ],
        ]
        .map(|pair| pair.map(str::to_owned));
        let w = Wired::new(t, &Vec::from_iter(options.iter().flatten().map(String::as_str)));
        // By default, one report of the probe would serve every version and both binaries.
        w.intercept(|exchange| exchange.request.forward());
        Self { w, name: "upgrade".to_owned(), writers: vec!["v1".to_owned()], releases: 1 }
    }

    /// Gives a new label, and a new name to the resource: the earlier binary is not meant to read
    /// what the present one has stored.
    pub fn next_release(&mut self) -> String {
        self.releases += 1;
        self.name = format!("release-{}", self.releases);
        format!("v{}", self.releases)
    }

    pub fn predecessor(&self, story: &str) -> Predecessor {
        let place = Place {
            platform: "session",
            namespace: &self.w.t.name,
            dir: &self.w.t.dir,
            api_url: self.w.api.url(),
            environment: [("AWS_ENDPOINT_URL".into(), stack("AWS_ENDPOINT_URL"))].into(),
        };
        Predecessor::start(place, story)
    }

    pub fn successor(&self) -> Controller {
        Controller::start_with(&self.w.t.name, &self.w.t.dir.join("controller.log"), |_| {})
    }

    pub fn running(&self) -> String {
        self.writers.last().unwrap().clone()
    }

    /// It crashes while the file `crash-LABEL` exists.
    pub fn version(&self, label: &str, options: &[&str]) -> Value {
        let marker = self.w.t.dir.join(format!("crash-{label}"));
        self.w.version(label, &[&["--crash-if", marker.to_str().unwrap()], options].concat())
    }

    /// From the version that runs.
    pub fn spec(&self, to: &str, changes: Value) -> Value {
        let versions =
            json!({"from": self.version(&self.running(), &[]), "to": self.version(to, &[])});
        edited(&edited(&self.w.spec(to), versions), changes)
    }

    pub fn create(&self, to: &str, changes: Value) {
        self.w.api.create(&self.name, &self.spec(to, changes));
    }

    pub fn resume_as(&self, label: &str) {
        self.w.api.edit(&self.name, &json!({"suspend": false, "to": self.version(label, &[])}));
    }

    pub fn delete(&self) {
        self.w.api.delete(&self.name);
        eventually("the resource to go", || self.w.api.get(&self.name).is_none().then_some(()));
    }

    #[track_caller]
    pub fn expect(&self, phase: &str) -> Status {
        super::expect(phase, || self.w.api.get(&self.name).expect("the resource exists"))
    }

    /// Runs a command of the binary under test on the resource.
    pub fn ask(&self, verb: &str, options: &[&str]) -> Result<String, String> {
        super::command(&self.w.t.name, &[&[verb, &self.name], options].concat())
    }

    #[track_caller]
    pub fn roll_back(&self) {
        let said = must(self.ask("rollback", &["--timeout", "170s"]));
        assert!(said.starts_with("RolledBack"), "{said}");
    }

    /// This version runs as the only copy, and carries the output on without a flaw.
    #[track_caller]
    pub fn assert_runs(&mut self, label: &str) {
        self.writers.push(label.to_owned());
        self.writers.dedup();
        let jobs = self.w.jobs();
        let has_ended = |state: &str| ["FINISHED", "CANCELED"].contains(&state);
        assert_eq!(jobs.iter().filter(|job| !has_ended(&job.1)).count(), 1, "{jobs:?}");
        self.w.assert_continuous(&self.writers);
    }

    /// Cancels the job behind the controller's back.
    pub fn cancel_job(&self) {
        let job = self.w.t.jobs().pop().unwrap();
        must(job.cancel());
        job.wait_for("CANCELED");
    }
}
