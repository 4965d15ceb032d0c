//! What is bound to fail is refused while the old job still runs.

use sha2::{Digest, Sha256};

use super::*;
use crate::harness::api::Api;
use crate::harness::controller::Controller;
use crate::harness::proxy::Proxy;

/// Fails as soon as the job stops, since such an attempt may never end.
#[track_caller]
fn verdict_beside(job: &Job, api: &Api, name: &str) -> Status {
    eventually("the verdict", || {
        let status = api.status(name);
        job.assert_never_interrupted();
        status.is_final().then_some(status)
    })
}

/// Creates a resource without kubectl, whose annotation limits a manifest's size.
#[track_caller]
fn verdict_on(test: &str, flink_version: &'static str, to: impl Fn(&Scenario) -> Value) -> Status {
    let t = Scenario::new(test, flink_version);
    let (v1, job) = t.start_v1(&[]);
    let api = Api::new(&t.name);
    let _controller = Controller::start_with(&t.name, &t.dir.join("controller.log"), |_| {});
    // Were one of these versions let through, it could take the slots of every other test.
    let flink = Proxy::start(&t.flink.url, |request| {
        if request.is("POST", "/run") { Vec::new() } else { request.forward() }
    });
    let target = json!({"target": {"session": {"url": flink.url}}});
    api.create("upgrade", &spec(&t, &v1, &to(&t), target));
    let status = verdict_beside(&job, &api, "upgrade");
    t.output.assert_continuous(&["v1"]);
    assert_eq!(t.jobs().len(), 1);
    status
}

#[test]
fn a_version_that_fixes_its_job_id_is_refused() {
    let status = verdict_on("fixed_id", "1.20", |t| {
        let id = hex::encode(&Sha256::digest(&t.name)[..16]);
        t.version("v2", &["--set", &format!("$internal.pipeline.job-id={id}")])
    });
    assert_ended(&status, "Refused", "JobIdFixed");
}

#[test]
fn a_version_that_would_outgrow_the_status_is_refused() {
    // Only the first is also over the limit for a whole spec.
    for size in [280_000, 100_000] {
        let status = verdict_on("too_large", "2.3", |t| {
            t.version("v2", &["--set", &format!("padding={}", "x".repeat(size))])
        });
        assert_ended(&status, "Refused", "SpecTooLarge");
    }
}

#[test]
fn a_version_that_needs_more_slots_than_the_cluster_has_is_refused() {
    let status = verdict_on("too_wide", "1.20", |t| {
        let slots = t.flink.get("/overview")["slots-total"].as_u64().unwrap();
        edited(&t.version("v2", &[]), json!({"parallelism": slots + 1}))
    });
    assert_acceptable(&status, "TooFewSlots");
}
