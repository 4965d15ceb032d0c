//! Between attempts, the conditions, the events and the metrics tell how the job is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;
use crate::harness::proxy::Proxy;

#[track_caller]
fn assert_reported(t: &Scenario, upgrade: &Upgrade, reason: &str) {
    wait_until_unhealthy(upgrade, reason);
    let labels = format!("upgrade_namespace={:?},upgrade=\"upgrade\",reason={reason:?}", t.name);
    let gauge = format!("savegate_job_unhealthy{{{labels}}} 1");
    eventually(&gauge, || t.served("/metrics").contains(&gauge).then_some(()));
}

#[track_caller]
fn assert_recovers(t: &Scenario, upgrade: &Upgrade) {
    wait_until_healthy(upgrade);
    let is_raised = |line: &str| line.starts_with("savegate_job_unhealthy{") && line.ends_with('1');
    eventually("the gauge to fall", || {
        (!t.served("/metrics").lines().any(is_raised)).then_some(())
    });
}

#[test]
fn a_job_that_keeps_failing_is_not_ready_until_it_recovers() {
    let t = watched("unhealthy", "1.20");
    let marker = t.dir.join("crash");
    let (v1, job) = t.start_v1(&["--crash-if", marker.to_str().unwrap()]);
    let upgrade = t.apply(&spec(&t, &v1, &v1, json!({})));
    upgrade.wait_for("Succeeded");

    std::fs::write(&marker, "").unwrap();
    assert_reported(&t, &upgrade, "JobFailing");
    std::fs::remove_file(marker).unwrap();
    assert_recovers(&t, &upgrade);
    t.output.assert_continuous(&["v1"]);
    assert_eq!(copies(&t), [job.id]);
}

#[test]
fn a_job_that_is_down_or_came_back_without_its_state_is_not_ready() {
    let t = watched("down", "2.3");
    let checkpoints = t.file_uri("checkpoints");
    let (v1, job) = t.start_v1(&[&RETAIN[..], &["--checkpoint-dir", &checkpoints]].concat());
    let early = must(job.savepoint(&t.file_uri("by-hand"), "CANONICAL"));
    let upgrade = t.apply(&spec(&t, &v1, &v1, json!({})));
    upgrade.wait_for("Succeeded");

    cancel(&job);
    assert_reported(&t, &upgrade, "JobDown");
    assert_eq!(t.jobs().len(), 1, "the watch starts nothing");
    let job = must(t.flink.submit(&v1, Some(&uri(&newest_checkpoint(&t))))).running();
    assert_recovers(&t, &upgrade);
    t.output.assert_continuous(&["v1"]);

    cancel(&job);
    let job = must(t.flink.submit(&v1, Some(&early))).running();
    assert_reported(&t, &upgrade, "CameBackStale");
    cancel(&job);
    start_empty(&t);
    assert_reported(&t, &upgrade, "CameBackEmpty");
}

#[test]
fn a_job_that_cannot_be_reached_is_not_ready_until_it_answers() {
    let t = watched("unreachable", "1.20");
    let (v1, job) = t.start_v1(&[]);
    let is_silent = Arc::new(AtomicBool::new(false));
    let silent = is_silent.clone();
    let flink = Proxy::start(&t.flink.url, move |request| {
        if silent.load(SeqCst) { Vec::new() } else { request.forward() }
    });
    let upgrade = t.apply(&spec(&t, &v1, &v1, json!({"target": {"session": {"url": flink.url}}})));
    upgrade.wait_for("Succeeded");

    is_silent.store(true, SeqCst);
    assert_reported(&t, &upgrade, "JobUnreachable");
    is_silent.store(false, SeqCst);
    assert_recovers(&t, &upgrade);
    job.assert_never_interrupted();
}
