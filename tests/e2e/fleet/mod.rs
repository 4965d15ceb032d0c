//! Many resources at once, on a stand-in for Flink that is held to what real Flink does.

mod absent;
mod benchmark;
mod stand_in;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use stand_in::Recording;
pub use stand_in::StandIn;

use crate::harness::wired::{Exchange, Server, UPGRADE, Wired};
use crate::harness::{Scenario, edited, eventually, http};

/// What the controller and Flink said to each other in one upgrade.
#[derive(Default)]
struct Conversation {
    /// For each kind of request and each status of its reply: the path and type of every field.
    shapes: BTreeMap<String, BTreeMap<u16, BTreeSet<String>>>,
    /// The requests that change a job, each with the jobs' states as they were when it was sent.
    changes: Vec<(String, Vec<String>)>,
    plan: Value,
    vertex_id: Value,
}

/// Upgrades the job with `flink` answering, and gives the conversation and the final savepoint.
fn converse(
    w: &Wired,
    directory: &str,
    flink: impl Fn(&Exchange) -> Vec<u8> + Send + Sync + 'static,
) -> (Conversation, String) {
    let conversation = Arc::new(Mutex::new(Conversation::default()));
    let (noted, name) = (conversation.clone(), w.t.name.clone());
    let overview = format!("{}/jobs/overview", w.flink.url);
    w.intercept(move |exchange| {
        if exchange.server != Server::Flink {
            return exchange.forward();
        }
        let kind = kind_of_request(&exchange.request.method, &exchange.request.path);
        let changes_a_job = kind.starts_with("POST /jobs") || kind.ends_with("/run");
        if changes_a_job && noted.lock().unwrap().changes.iter().all(|(seen, _)| *seen != kind) {
            let states = states(&http::get(&overview), &name);
            noted.lock().unwrap().changes.push((kind.clone(), states));
        }
        let reply = flink(exchange);
        let (status, body) = http::parse(&reply);
        let mut noted = noted.lock().unwrap();
        if kind.ends_with("/plan") {
            noted.plan = body.clone();
        }
        if kind == "GET /jobs/:id" {
            noted.vertex_id = body["vertices"][0]["id"].clone();
        }
        add_fields("", &body, noted.shapes.entry(kind).or_default().entry(status).or_default());
        reply
    });
    let on_disk = json!({"savepoint": {"directory": w.t.file_uri(directory)}});
    w.api.create(UPGRADE, &edited(&w.spec("v2"), on_disk));
    let status = w.api.expect(UPGRADE, "Succeeded");
    w.api.delete(UPGRADE);
    let savepoint = status["savepoint"]["path"].as_str().unwrap().trim_start_matches("file:");
    (std::mem::take(&mut conversation.lock().unwrap()), savepoint.to_owned())
}

fn kind_of_request(method: &str, path: &str) -> String {
    let segments = path.split('/').map(|segment| if segment.len() >= 32 { ":id" } else { segment });
    format!("{method} {}", Vec::from_iter(segments).join("/"))
}

fn states(overview: &Value, name: &str) -> Vec<String> {
    let jobs = overview["jobs"].as_array().unwrap().iter().filter(|job| job["name"] == name);
    let mut states = Vec::from_iter(jobs.map(|job| job["state"].to_string()));
    states.sort();
    states
}

fn add_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, fields));
            "array"
        }
        Value::Object(map) => {
            map.iter().for_each(|(key, field)| add_fields(&format!("{path}.{key}"), field, fields));
            "object"
        }
    };
    fields.insert(format!("{path}: {kind}"));
}

fn record(w: &Wired) -> (Conversation, Recording) {
    let (real, savepoint) = converse(w, "savepoints", |exchange| exchange.forward());
    let metadata = std::fs::read(format!("{savepoint}/_metadata")).unwrap();
    let recording =
        Recording { plan: real.plan.clone(), vertex_id: real.vertex_id.clone(), metadata };
    (real, recording)
}

#[test]
fn the_stand_in_behaves_like_real_flink() {
    let w = Wired::new(Scenario::new("stand_in", "2.3"), &[]);
    w.controller.restart();
    let (real, recording) = record(&w);
    // It would watch the first job on the stand-in, which does not have it.
    w.controller.restart();
    let stand_in = StandIn::new(recording);
    stand_in.add_job("", &w.t.name);
    let (copy, _) =
        converse(&w, "other-savepoints", move |exchange| stand_in.answer(exchange.request));

    let results = &real.shapes["GET /jobs/:id/checkpoints/:id"][&200];
    assert!(results.contains(".operation: object"), "an unread result holds a JobManager up");
    assert_eq!(copy.changes, real.changes);
    assert_eq!(Vec::from_iter(copy.shapes.keys()), Vec::from_iter(real.shapes.keys()));
    for (kind, replies) in &copy.shapes {
        for (status, fields) in replies {
            let real_fields = real.shapes[kind].get(status);
            let real_fields = real_fields.unwrap_or_else(|| panic!("{kind} never gives {status}"));
            let invented = Vec::from_iter(fields.difference(real_fields));
            assert!(invented.is_empty(), "{kind} ({status}) has no {invented:?}");
        }
    }
}

#[test]
#[ignore = "slow: run `make matrix`"]
fn matrix_2_3_an_absent_job_is_awaited_without_the_api_server() {
    let own = crate::harness::flink::OwnFlink::start("2.3", "");
    let w = Wired::new(Scenario::on("absent", own.flink.clone()), &[]);
    let (name, requests) = (format!("{}-late", w.t.name), Arc::new(Mutex::new(Vec::new())));
    let seen = requests.clone();
    w.intercept(move |exchange| {
        seen.lock().unwrap().push(exchange.server);
        exchange.forward()
    });
    w.controller.restart();
    let late = w.version("v1", &["--name", &name, "--output", &w.t.file_uri("late")]);
    let changes = json!({"target": {"session": {"jobName": name}}, "from": late, "to": late});
    w.api.create(UPGRADE, &edited(&w.spec("v1"), changes));
    eventually("three looks in a row that ask only Flink", || {
        std::thread::sleep(Duration::from_secs(1));
        let requests = requests.lock().unwrap();
        let looks = requests.iter().rev().take_while(|it| **it == Server::Flink).count();
        (looks >= 3 && w.api.status(UPGRADE).phase() == "Pending").then_some(())
    });
    requests.lock().unwrap().clear();
    eventually("two more", || (requests.lock().unwrap().len() >= 2).then_some(()));
    assert_eq!(requests.lock().unwrap()[..2], [Server::Flink; 2]);

    let job = w.t.start(&late);
    assert_eq!(w.api.expect(UPGRADE, "Succeeded")["jobId"], job.id);
}
