//! What must hold when people, Flink and the store act behind the controller's back. The judges
//! are the job's output, Flink's list of jobs and the files in the store.

mod consent;
mod health;
mod lost_state;
mod neighbours;
mod one_writer;
mod pods;
mod refuse_first;
mod silence;
mod stored_status;
mod versions;
mod way_back;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::flink::Job;
use crate::harness::output::Output;
use crate::harness::upgrade::{Status, Upgrade};
use crate::harness::wired::{Exchange, Server, Wired};
use crate::harness::{DISCARD, RETAIN, Scenario, edited, eventually, must, run, savegate};

/// A scenario whose controller looks at the job every second.
pub fn watched(test: &str, flink_version: &'static str) -> Scenario {
    let mut t = Scenario::new(test, flink_version);
    t.flags = vec!["--watch-interval=1s".into()];
    t
}

fn wired(test: &str, flink_version: &'static str) -> Wired {
    let w = Wired::new(Scenario::new(test, flink_version), &[]);
    w.controller.restart();
    w
}

/// Without a rehearsal, which takes time and bears on nothing here.
fn spec(t: &Scenario, from: &Value, to: &Value, more: Value) -> Value {
    edited(&edited(&t.spec(from, to), json!({"rehearsal": "Disabled"})), more)
}

fn accepting(code: &str, reason: &str) -> Value {
    json!({"accept": [{"code": code, "reason": reason}]})
}

fn ask(namespace: &str, verb: &str) -> Result<String, String> {
    run(savegate().args([verb, "upgrade", "--namespace", namespace, "--timeout", "170s"]))
}

/// A version that writes to `aside(t)`, so that `t.output` holds only what has the job's state.
fn version_aside(t: &Scenario, label: &str, options: &[&str]) -> Value {
    t.version(label, &[options, &["--output", &t.file_uri("aside")]].concat())
}

fn aside(t: &Scenario) -> Output {
    Output(t.dir.join("aside"))
}

/// Starts the job with no state, as a careless person would, and waits for its first checkpoint.
fn start_empty(t: &Scenario) -> Job {
    let job = t.start(&version_aside(t, "empty", &[]));
    aside(t).wait_for_more("empty");
    job
}

#[track_caller]
fn cancel(job: &Job) {
    must(job.cancel());
    job.wait_for("CANCELED");
}

fn newest_job(t: &Scenario) -> Job {
    t.jobs().pop().expect("a job")
}

/// The IDs of this test's jobs that have not ended.
fn copies(t: &Scenario) -> Vec<String> {
    let has_ended = |job: &Job| ["FINISHED", "FAILED", "CANCELED"].contains(&&*job.state());
    t.jobs().into_iter().filter(|job| !has_ended(job)).map(|job| job.id).collect()
}

/// The `_metadata` files below a directory, the oldest first.
fn snapshots(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .map(|entry| entry.path())
        .flat_map(|path| if path.ends_with("_metadata") { vec![path] } else { snapshots(&path) })
        .collect();
    found.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
    found
}

/// The URI of the snapshot that a `_metadata` file belongs to.
fn uri(metadata: &Path) -> String {
    format!("file://{}", metadata.parent().unwrap().display())
}

/// The `_metadata` of the newest checkpoint of a job that was given `--checkpoint-dir`.
#[track_caller]
fn newest_checkpoint(t: &Scenario) -> PathBuf {
    snapshots(&t.dir.join("checkpoints")).pop().expect("a checkpoint")
}

#[track_caller]
fn assert_ended(status: &Status, phase: &str, code: &str) {
    assert_eq!(status.phase(), phase, "{status}");
    assert!(status.codes("Error").contains(&code), "no error {code} in {status}");
}

/// The refusal prints the entry that would accept it.
#[track_caller]
fn assert_acceptable(status: &Status, code: &str) {
    assert_ended(status, "Refused", code);
    let fix = status.finding(code)["fix"].to_string();
    assert!(fix.contains(&format!("{{code: {code}, reason: ")), "{fix}");
}

#[track_caller]
fn wait_for_alarm(upgrade: &Upgrade, kind: &str) -> Status {
    upgrade.wait_until(kind, |status| status["watch"]["alarm"] == kind)
}

#[track_caller]
fn wait_for_warning(events: impl Fn() -> Vec<Value>, reason: &str) {
    let is_it = |event: &Value| event["reason"] == reason && event["type"] == "Warning";
    eventually(&format!("the event {reason}"), || events().iter().any(is_it).then_some(()));
}

/// Waits until the conditions and an event give that reason. The phase has to stay as it was.
#[track_caller]
fn wait_until_unhealthy(upgrade: &Upgrade, reason: &str) -> Status {
    let phase = upgrade.status().phase().to_owned();
    let status = upgrade.wait_until(reason, |it| it.condition("Ready")["reason"] == reason);
    assert_eq!(status.phase(), phase, "{status}");
    assert_eq!(status.condition("Ready")["status"], "False", "{status}");
    assert_eq!(status.condition("Stalled")["status"], "True", "{status}");
    wait_for_warning(|| upgrade.events(), reason);
    status
}

#[track_caller]
fn wait_until_healthy(upgrade: &Upgrade) {
    let status = upgrade.wait_until("Ready", |it| it.condition("Ready")["status"] == "True");
    assert_eq!(status.condition("Stalled")["status"], "False", "{status}");
}

/// Whether this is a write of a status in that phase.
fn stores_phase(exchange: &Exchange, phase: &str) -> bool {
    let is_write = exchange.server == Server::Kubernetes && exchange.request.method != "GET";
    is_write
        && serde_json::from_str::<Value>(&exchange.request.body())
            .is_ok_and(|object| object["status"]["phase"] == phase)
}
