//! Upgrades that succeed on a session cluster, judged by the job's output.

use std::path::Path;

use serde_json::json;

use crate::harness::{Scenario, edited, eventually, must, run, savegate};

on_both_flinks!(releases_through_one_resource, "1.20");
fn releases_through_one_resource(t: &Scenario) {
    let (v1, first) = t.start_v1(&[]);
    let spec = t.spec(&v1, &t.version("v2", &[]));

    t.apply(&edited(&spec, json!({"dryRun": true}))).wait_for("Checked");
    first.assert_never_interrupted();

    let upgrade = t.apply(&spec);
    must(t.kubectl(&["wait", "--for=condition=Ready", "--timeout=170s", "fju/upgrade"]));
    let status = upgrade.status();
    assert_eq!(status.phase(), "Succeeded", "{status}");
    assert_eq!(status.condition("Stalled")["status"], "False");
    assert_eq!(status["jobId"], t.jobs()[1].id);
    assert_eq!(first.state(), "FINISHED");
    t.output.assert_continuous(&["v1", "v2"]);
    let savepoint = status["savepoint"]["path"].as_str().unwrap();
    let inspected = must(run(savegate().args(["inspect", savepoint, "-o", "json"])));
    let inspected: serde_json::Value = serde_json::from_str(&inspected).unwrap();
    assert_eq!(inspected["checkpointId"], status["savepoint"]["checkpointId"]);
    let reasons = eventually("the last event", || {
        let events = upgrade.events();
        let reasons: Vec<_> = events.iter().map(|event| event["reason"].clone()).collect();
        reasons.contains(&json!("Succeeded")).then_some(reasons)
    });
    for phase in ["Checking", "Checked", "Stopping", "Verifying", "Restoring", "Confirming"] {
        assert!(reasons.contains(&json!(phase)), "no {phase} in {reasons:?}");
    }

    // Neither the same manifest nor another one for the same version restarts anything.
    let second = t.jobs().remove(1).running();
    assert_eq!(t.apply(&spec).status(), status);
    t.apply(&edited(&spec, json!({"retryNonce": 1}))).wait_for("Succeeded");
    second.assert_never_interrupted();

    // The next release needs no `from`. It rescales, and gives the job another name.
    let renamed = format!("{}-renamed", t.name);
    let v3 = edited(&t.version("v3", &["--name", &renamed]), json!({"parallelism": 2}));
    let status = t.apply(&edited(&spec, json!({"from": null, "to": v3}))).wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2", "v3"]);
    assert_eq!(status["job"]["name"], renamed);
    assert_eq!(status["history"].as_array().unwrap().len(), 4);
    assert_eq!(t.jobs().len(), 3);

    must(t.kubectl(&["delete", "fju/upgrade"]));
    assert!(Path::new(savepoint.trim_start_matches("file:")).join("_metadata").exists());
    assert_eq!(t.jobs()[2].state(), "RUNNING");
    for line in t.controller_log().lines() {
        serde_json::from_str::<serde_json::Value>(line).expect("the log is JSON lines");
    }
}

on_both_flinks!(rocksdb_with_state_and_jar_on_s3, "1.20");
fn rocksdb_with_state_and_jar_on_s3(t: &Scenario) {
    let options = ["--backend", "rocksdb", "--checkpoint-dir", &t.s3_uri("checkpoints")];
    let options =
        [&options[..], &["--set", "execution.checkpointing.data-inline-threshold=0"]].concat();
    let (v1, _) = t.start_v1(&options);
    let jar = t.flink.jar("counter");
    let digest = must(run(std::process::Command::new("sha256sum").arg(&jar)));
    let on_s3 = json!({"jar": t.put_on_s3(&jar), "sha256": digest[..64]});
    let spec = t.spec(&v1, &edited(&t.version("v2", &options), on_s3));
    let spec = edited(&spec, json!({"savepoint": {"directory": t.s3_uri("savepoints/")}}));
    let status = t.apply(&spec).wait_for("Succeeded");
    assert!(status["savepoint"]["path"].as_str().unwrap().starts_with(&t.s3_uri("savepoints/")));
    t.output.assert_continuous(&["v1", "v2"]);
}

on_flink!(forst_is_never_asked_for_a_canonical_savepoint, flink_2_3 = "2.3");
fn forst_is_never_asked_for_a_canonical_savepoint(t: &Scenario) {
    let (v1, old) = t.start_v1(&["--backend", "forst"]);
    let spec = t.spec(&v1, &t.version("v2", &["--backend", "forst"]));
    t.apply(&edited(&spec, json!({"savepoint": {"format": "Canonical"}}))).wait_for("Refused");
    old.assert_never_interrupted();
    t.apply(&spec).wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_both_flinks!(a_waiver_covers_one_release, "2.3");
fn a_waiver_covers_one_release(t: &Scenario) {
    let (v1, _) = t.start_v1(&["--extra", "legacy"]);
    let waiver = json!({"dropState": [{"operator": "legacy", "reason": "no longer needed"}]});
    let spec = |to| edited(&t.spec(&v1, &to), waiver.clone());
    t.apply(&spec(t.version("v2", &[]))).wait_for("Succeeded");
    t.apply(&spec(t.version("v3", &["--extra", "legacy"]))).wait_for("Succeeded");
    let status = t.apply(&spec(t.version("v4", &[]))).wait_for("Refused");
    status.finding("DropStateSpent");
    t.output.assert_continuous(&["v1", "v2", "v3"]);
}

on_both_flinks!(without_checkpoints_a_savepoint_confirms, "1.20");
fn without_checkpoints_a_savepoint_confirms(t: &Scenario) {
    let v1 = t.version("v1", &["--checkpoints", "off"]);
    let old = t.start(&v1);
    let spec = t.spec(&v1, &t.version("v2", &["--checkpoints", "off"]));
    // By ID, and into the cluster's own directory.
    let target = json!({"session": {"jobName": null, "jobId": old.id}});
    t.apply(&edited(&spec, json!({"target": target, "savepoint": null}))).wait_for("Succeeded");
    // Only a stop commits this job's output.
    must(t.jobs()[1].stop(&t.file_uri("last"), "NATIVE"));
    let verdict = t.output.verdict();
    assert_eq!(verdict.versions, ["v1", "v2"]);
    assert_eq!([verdict.missing, verdict.doubled, verdict.miscounted], [[0; 0]; 3]);
}

on_flink!(two_resources_take_turns, flink_2_3 = "2.3");
fn two_resources_take_turns(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let hold = t.dir.join("hold");
    std::fs::write(&hold, "").unwrap();
    let held = t.version("v2", &["--hold-main-if", hold.to_str().unwrap()]);
    let first = must(t.try_apply("first", &t.spec(&v1, &held)));
    first.wait_until("the attempt to begin", |status| status["attempt"].is_object());
    // The first resource will tell the second what to roll back to.
    let spec = edited(&t.spec(&v1, &t.version("v3", &[])), json!({"from": null}));
    let second = must(t.try_apply("second", &spec));
    assert_eq!(second.wait_for("Pending").condition("Ready")["reason"], "JobBusy");
    std::fs::remove_file(hold).unwrap();
    first.wait_for("Succeeded");
    second.wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2", "v3"]);
}
