//! A FlinkJobUpgrade, as `kubectl` shows it.

use std::io::BufReader;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{kubectl, must, run};

const FINAL_PHASES: [&str; 5] = ["Succeeded", "Checked", "Refused", "RolledBack", "Failed"];

#[derive(Debug)]
pub struct Upgrade {
    pub namespace: String,
    pub name: String,
}

impl Upgrade {
    fn get(&self) -> Command {
        let mut command = kubectl();
        command.args(["get", "--namespace", &self.namespace, "--output", "json"]);
        command
    }

    /// The status right now, which may be of an earlier generation.
    pub fn status(&self) -> Status {
        let object = must(run(self.get().args(["fju", &self.name])));
        Status(serde_json::from_str::<Value>(&object).unwrap()["status"].take())
    }

    /// Waits for a status of the current generation that satisfies `done`. It watches, so it sees
    /// short-lived ones too.
    #[track_caller]
    pub fn wait_until(&self, what: &str, done: impl Fn(&Status) -> bool) -> Status {
        let mut command = self.get();
        // Given a name, kubectl misses a change between its first read and the start of its watch.
        let selector = format!("--field-selector=metadata.name={}", self.name);
        command.args(["fju", &selector, "--watch"]).stdout(Stdio::piped());
        let mut watch = command.spawn().expect("kubectl starts");
        let stream = BufReader::new(watch.stdout.take().unwrap());
        // The stream ends at kubectl's request timeout.
        let found = serde_json::Deserializer::from_reader(stream)
            .into_iter::<Value>()
            .map_while(Result::ok)
            .filter(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"])
            .map(|mut object| Status(object["status"].take()))
            .find(done);
        watch.kill().unwrap();
        watch.wait().unwrap();
        let Some(status) = found else { panic!("gave up waiting for {what}: {}", self.status()) };
        status
    }

    /// Waits for the attempt to end, in whatever way.
    #[track_caller]
    pub fn outcome(&self) -> Status {
        self.wait_until("the attempt to end", Status::is_final)
    }

    /// Fails at once if the attempt ends in another phase.
    #[track_caller]
    pub fn wait_for(&self, phase: &str) -> Status {
        let status = self.wait_until(phase, |status| status.phase() == phase || status.is_final());
        assert_eq!(status.phase(), phase, "{status}");
        status
    }

    /// The `events.k8s.io` events about this resource, oldest first.
    pub fn events(&self) -> Vec<Value> {
        let list = must(run(self.get().arg("events.events.k8s.io")));
        let list: Value = serde_json::from_str(&list).unwrap();
        let mut events = items(&list["items"]).to_vec();
        events.retain(|event| event["regarding"]["name"] == self.name);
        events.sort_by_key(|event| event["eventTime"].to_string());
        events
    }
}

/// Index it like the JSON it is: `status["savepoint"]["path"]`.
#[derive(Debug, PartialEq)]
pub struct Status(pub Value);

impl Status {
    pub fn phase(&self) -> &str {
        self["phase"].as_str().unwrap_or_default()
    }

    pub fn is_final(&self) -> bool {
        FINAL_PHASES.contains(&self.phase())
    }

    /// A watched release is final as `Succeeded` too, before it is taken back.
    pub fn has_ended_unsuccessfully(&self) -> bool {
        self.is_final() && self.phase() != "Succeeded"
    }

    #[track_caller]
    pub fn condition(&self, kind: &str) -> &Value {
        self.find("conditions", "type", kind)
    }

    #[track_caller]
    pub fn finding(&self, code: &str) -> &Value {
        self.find("findings", "code", code)
    }

    /// The codes of the findings of one severity, sorted, each once.
    pub fn codes(&self, severity: &str) -> Vec<&str> {
        let findings = items(&self["findings"]).iter().filter(|it| it["severity"] == severity);
        let mut codes: Vec<_> = findings.filter_map(|it| it["code"].as_str()).collect();
        codes.sort_unstable();
        codes.dedup();
        codes
    }

    #[track_caller]
    fn find(&self, list: &str, key: &str, value: &str) -> &Value {
        let found = items(&self[list]).iter().find(|item| item[key] == value);
        let Some(item) = found else { panic!("no {value} among the {list} of {self}") };
        item
    }
}

impl std::ops::Deref for Status {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
