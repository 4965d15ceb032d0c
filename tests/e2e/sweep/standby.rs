//! The sweep on real pods. An upgrade there takes a minute, so one release meets a fault at every
//! write to Kubernetes, each the first time that it is sent.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{FAULTS, Fault, STORIES, Story};
use crate::application::cluster::{Manifests, counter, flink, spec};
use crate::application::standby::{assert_adopted, assert_nothing_is_left};
use crate::harness::proxy::{Proxy, Request};
use crate::harness::wired::{Supervisor, kubeconfig};
use crate::harness::{Node, edited, must};

#[derive(Default)]
struct Script {
    fault: Option<Fault>,
    seen: BTreeSet<String>,
    controller: Option<Arc<Supervisor>>,
}

#[test]
#[ignore = "slow, and needs real pods: make sweep-standby"]
fn every_write_meets_every_fault() {
    let t = &Node::new("sweep");
    let mut job = Manifests::new(t).start(t);
    t.kill_controller();
    t.output.wait_for_more("v1");
    let script = Arc::new(Mutex::new(Script::default()));
    let shared = script.clone();
    let proxy = Proxy::start(t.api_url(), move |request| obstruct(&shared, request));
    let mut environment = t.store_environment();
    environment.insert("KUBECONFIG".into(), kubeconfig(&t.dir, &t.name, &proxy));
    let controller = Arc::new(Supervisor::new(&t.name, &t.dir, environment));
    controller.restart();

    let (mut writers, mut faults) = (vec!["v1".to_owned()], 0);
    for (index, fault) in FAULTS.into_iter().enumerate() {
        for story in STORIES {
            let controller = Some(controller.clone());
            *script.lock().unwrap() =
                Script { fault: Some(fault), seen: BTreeSet::new(), controller };
            let label = format!("{story:?}{index}");
            let crash: &[&str] =
                if story == Story::Upgrade { &[] } else { &["--crash", "first-record"] };
            let to = json!({"args": counter(&[&["--version", &label], crash].concat())});
            let confirm = json!({"confirm": {"stableFor": "4s", "maxRestarts": 0}});
            let stops =
                || t.list_s3("savepoints/").iter().filter(|it| is_final_savepoint(it)).count();
            let before = stops();

            let status = t.apply(&edited(&spec(to), confirm)).wait_for(story.last_phase());
            assert!(!status.codes("Info").contains(&"NoStandby"), "{status}");
            assert_eq!(
                (&status["history"].as_array().unwrap().last().unwrap()["previousJobId"], stops()),
                (&json!(job.id), before + 1)
            );
            job = t.running_job(&flink(t));
            assert_eq!((&status["jobId"], must(flink(t).jobs("")).len()), (&json!(job.id), 1));
            match story {
                Story::Upgrade | Story::Move => {
                    writers.push(label);
                    assert_adopted(t);
                }
                _ => assert_nothing_is_left(t),
            }
            t.output.assert_continuous(&writers.iter().map(String::as_str).collect::<Vec<_>>());
            let count = std::mem::take(&mut *script.lock().unwrap()).seen.len();
            println!("ok       {story:?}: {fault:?} at {count} writes");
            faults += count;
        }
    }
    println!("{faults} faults in {} releases", FAULTS.len() * STORIES.len());
}

fn is_final_savepoint(file: &str) -> bool {
    file.contains("/stop/") && file.ends_with("/_metadata")
}

fn obstruct(script: &Mutex<Script>, request: &Request) -> Vec<u8> {
    let mut script = script.lock().unwrap();
    let is_new = name(request).is_some_and(|name| script.seen.insert(name));
    let due = script.fault.zip(script.controller.clone()).filter(|_| is_new);
    drop(script);
    match due {
        None => return request.forward(),
        Some((Fault::KillBefore, controller)) => controller.restart(),
        Some((Fault::KillAfter, controller)) => {
            controller.restart_after(|| drop(request.forward()))
        }
        Some((Fault::DropReply, _)) => drop(request.forward()),
    }
    Vec::new()
}

/// The same for a write and for its repetition. Events and dry runs have no effect.
fn name(request: &Request) -> Option<String> {
    let Request { method, path, .. } = request;
    if method == "GET" || path.contains("/events") || path.contains("dryRun") {
        return None;
    }
    let mut body: Value = serde_json::from_str(&request.body()).unwrap_or_default();
    if request.is("PUT", "/status") {
        let attempt = &body["status"]["attempt"];
        body =
            json!([attempt["step"], attempt["role"], attempt["progress"]["unanswered"].is_null()]);
    } else if method == "POST" {
        body = body["metadata"]["name"].take();
    } else if let Some(Value::Object(metadata)) = body.get_mut("metadata") {
        metadata.remove("resourceVersion");
    }
    Some(format!("{method} {path} {body}"))
}
