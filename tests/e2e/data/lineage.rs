//! A server that takes OpenLineage events, and holds them to the published schemas.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{assert_valid, items};
use crate::harness::eventually;
use crate::harness::node::repository;
use crate::harness::proxy::{Proxy, reply};

pub struct Lineage {
    pub is_up: Arc<AtomicBool>,
    events: Arc<Mutex<Vec<Value>>>,
    server: Proxy,
}

impl Lineage {
    pub fn start(is_up: bool) -> Self {
        let (is_up, events) = (Arc::new(AtomicBool::new(is_up)), Arc::new(Mutex::new(Vec::new())));
        let (up, taken) = (is_up.clone(), events.clone());
        let server = Proxy::start("", move |request| {
            if !up.load(SeqCst) || !request.is("POST", "/api/v1/lineage") {
                return reply("503 Service Unavailable");
            }
            taken.lock().unwrap().push(serde_json::from_str(&request.body()).unwrap());
            reply("201 Created")
        });
        Self { is_up, events, server }
    }

    pub fn flag(&self) -> String {
        format!("--lineage-url={}", self.server.url)
    }

    /// The event that ends the run of this record.
    #[track_caller]
    pub fn ending_of(&self, record: &Value) -> Value {
        let is_it =
            |it: &Value| it["run"]["facets"]["savegate_recoveryPath"]["record"] == record["id"];
        let find = |test: &dyn Fn(&Value) -> bool| {
            self.events.lock().unwrap().iter().find(|it| test(it)).cloned()
        };
        let ending = eventually("a lineage event", || find(&is_it));
        let start =
            find(&|it| it["eventType"] == "START" && it["run"]["runId"] == ending["run"]["runId"]);
        validate(&[start.expect("the run has a start"), ending.clone()]);
        ending
    }
}

fn validate(events: &[Value]) {
    let spec = repository("../shared/public/openlineage/spec");
    let Ok(facets) = fs::read_dir(Path::new(&spec).join("facets")) else {
        // Not `eprintln!`, which the test runner hides.
        let note = format!("skipped: the schemas in {spec} are absent\n");
        return std::io::stderr().write_all(note.as_bytes()).unwrap();
    };
    let mut compiler = boon::Compiler::new();
    compiler.enable_format_assertions();
    for file in
        facets.map(|entry| entry.unwrap().path()).chain([Path::new(&spec).join("OpenLineage.json")])
    {
        let schema: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        compiler.add_resource(schema["$id"].as_str().unwrap(), schema.clone()).unwrap();
    }
    for event in events {
        assert_valid(&mut compiler, event["schemaURL"].as_str().unwrap(), event);
        let owners = [&event["run"], &event["job"]].into_iter().chain(items(&event["outputs"]));
        for facet in owners.filter_map(|it| it["facets"].as_object()).flat_map(|it| it.values()) {
            assert_valid(&mut compiler, facet["_schemaURL"].as_str().unwrap(), facet);
        }
    }
}
