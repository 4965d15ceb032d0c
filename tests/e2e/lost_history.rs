//! A JobManager that restarts and forgets its jobs, on top of another fault. The cluster is shared,
//! so the proxy plays the restart: it asks Flink about an unknown job in place of the old one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::harness::wired::{Exchange, Server, UPGRADE, Wired};
use crate::harness::{Scenario, edited, eventually, http, must};

/// With the ID of the running job.
fn wired(test: &str) -> (Wired, String) {
    let t = Scenario::new(test, "2.3");
    let checkpoints = t.s3_uri("checkpoints");
    let w = Wired::new(t, &["--checkpoint-dir", &checkpoints]);
    w.controller.restart();
    let old = w.jobs().remove(0).0;
    (w, old)
}

fn answer(exchange: &Exchange, job: &str, is_forgotten: &AtomicBool) -> Vec<u8> {
    if exchange.server != Server::Flink || !is_forgotten.load(SeqCst) {
        return exchange.forward();
    }
    let mut request = exchange.request.clone();
    request.path = request.path.replace(job, &"f".repeat(32));
    request.forward()
}

#[test]
fn a_savepoint_that_the_job_ran_past_is_not_restored() {
    let (w, old) = wired("ran_past");
    let (flink, is_forgotten) = (w.t.flink.clone(), AtomicBool::new(false));
    w.intercept(move |exchange| {
        if !exchange.request.is("POST", "/stop") {
            return answer(exchange, &old, &is_forgotten);
        }
        // A stop that writes its savepoint and then fails.
        let stop: Value = serde_json::from_str(&exchange.request.body()).unwrap();
        must(flink.job(&old).savepoint(stop["targetDirectory"].as_str().unwrap(), "NATIVE"));
        flink.job(&old).checkpoint();
        is_forgotten.store(true, SeqCst);
        Vec::new()
    });
    w.api.create(UPGRADE, &w.spec("v2"));
    let status = w.api.expect(UPGRADE, "Failed");
    let advice = status.finding("DecisionNeeded")["fix"].to_string();
    assert!(advice.contains("/chk-") && !advice.contains("/stop/"), "{advice}");
    assert_eq!((w.savepoints("stop"), w.jobs().len()), (1, 1));
}

#[test]
fn a_submission_is_not_repeated_to_a_job_manager_that_would_not_know_it() {
    let (w, old) = wired("not_repeated");
    let (submissions, is_forgotten) = (Arc::new(AtomicUsize::new(0)), AtomicBool::new(false));
    let counted = submissions.clone();
    w.intercept(move |exchange| {
        if exchange.request.is("POST", "/run") && counted.fetch_add(1, SeqCst) == 0 {
            return Vec::new();
        }
        // By now the controller has decided to submit again.
        let is_staging = exchange.request.is("GET", "/jars") && counted.load(SeqCst) == 1;
        is_forgotten.fetch_or(is_staging, SeqCst);
        answer(exchange, &old, &is_forgotten)
    });
    w.api.create(UPGRADE, &w.spec("v2"));
    w.api.expect(UPGRADE, "Failed").finding("HistoryLost");
    assert_eq!(submissions.load(SeqCst), 1);
}

#[test]
fn uploads_that_outlast_a_job_manager_do_not_vouch_for_the_next() {
    let (w, old) = wired("lasting_uploads");
    let job = w.t.flink.job(&old);
    let savepoint = must(job.savepoint(&w.t.s3_uri("own"), "NATIVE"));
    must(job.cancel());
    eventually("the job to end", || (job.state() == "CANCELED").then_some(()));
    let submissions = Arc::new(AtomicUsize::new(0));
    let (counted, configuration) =
        (submissions.clone(), format!("{}/jobmanager/config", w.t.flink.url));
    w.intercept(move |exchange| {
        if exchange.request.is("POST", "/run") && counted.fetch_add(1, SeqCst) == 0 {
            return Vec::new();
        }
        if !exchange.request.is("GET", "/jobmanager/config") {
            return exchange.forward();
        }
        let mut settings = http::get(&configuration);
        settings.as_array_mut().unwrap().push(json!({"key": "web.upload.dir", "value": "/jars"}));
        // Flink names that directory anew at each start.
        let renamed = format!("flink-web-{}", counted.load(SeqCst));
        let body = settings.to_string().replace("flink-web-", &renamed);
        http::json_reply(200, &serde_json::from_str(&body).unwrap())
    });
    w.api.create(UPGRADE, &edited(&w.spec("v2"), json!({"restoreFrom": {"path": savepoint}})));
    w.api.expect(UPGRADE, "Failed").finding("HistoryLost");
    assert_eq!(submissions.load(SeqCst), 1);
}
