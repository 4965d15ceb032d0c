//! Records on S3: what they hold, who can read them, and what can be rebuilt from them.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use super::lineage::Lineage;
use super::{items, last_record};
use crate::harness::upgrade::Status;
use crate::harness::{Scenario, edited, eventually, must, run, savegate};

fn says(args: &[&str]) -> String {
    must(run(savegate().args(args)))
}

fn listed(args: &[&str], field: &str) -> Vec<Value> {
    let list: Value = serde_json::from_str(&says(&[args, &["-o", "json"]].concat())).unwrap();
    items(&list).iter().map(|entry| entry[field].clone()).collect()
}

#[test]
fn records_outlive_the_resource_and_lead_to_the_newest_snapshot() {
    let (mut t, lineage) = (Scenario::new("records", "2.3"), Lineage::start(false));
    t.flags = vec![lineage.flag()];
    let (directory, checkpoints) = (t.s3_uri("savepoints"), t.s3_uri("checkpoints"));
    let retain = "execution.checkpointing.externalized-checkpoint-retention=RETAIN_ON_CANCELLATION";
    let kept = ["--checkpoint-dir", &checkpoints, "--set", retain];
    let (v1, old) = t.start_v1(&kept);
    let spec = |label, options: &[&str]| {
        let more = json!({"savepoint": {"directory": directory}, "restoreFrom": {"latest": true},
            "owner": "team-orders", "freshness": {"objective": "1ms"}, "retention": {"savepoints": 1}});
        edited(&t.spec(&v1, &t.version(label, &[&kept, options].concat())), more)
    };
    let savepoints = |kind: &str| {
        t.keys_on_s3()
            .iter()
            .filter(|key| key.contains(kind) && key.ends_with("/_metadata"))
            .count()
    };

    let stateless =
        t.apply(&edited(&spec("v2", &[]), json!({"upgradeMode": "stateless"}))).wait_for("Refused");
    assert_eq!(last_record(&stateless)["reason"], "StatelessUpgradeMode");
    let refusal = last_record(&t.apply(&spec("v2", &["--state", "seen"])).wait_for("Refused"));
    assert_eq!(refusal["attempt"]["findings"][0]["code"], "StateRenamed");
    let status = t.apply(&spec("v2", &[])).wait_for("Succeeded");
    status.finding("FreshnessMissed");
    eventually("the gauge", || {
        t.served("/metrics").contains("\nsavegate_freshness_missed{").then_some(())
    });
    let record = last_record(&status);
    for (pointer, expected) in [
        ("/attempt/previousJobId", json!(old.id)),
        ("/attempt/from/args", v1["args"].clone()),
        ("/attempt/restartStrategy", json!("fixed-delay")),
        ("/after/id", status["jobId"].clone()),
        ("/before/stateBackend", json!("HashMapStateBackend")),
        ("/before/checkpointStorage", json!("FileSystemCheckpointStorage")),
        ("/before/checkpointInterval", json!("1s")),
        ("/before/checkpointMode", json!("EXACTLY_ONCE")),
        ("/before/unalignedCheckpoints", json!(false)),
        ("/before/checkpointRetention", json!("RETAIN_ON_CANCELLATION")),
        ("/snapshot/checkpointId", status["savepoint"]["checkpointId"].clone()),
        ("/snapshot/format", json!("NativeSavepoint")),
        ("/offsetsCarriedOn", json!(true)),
        ("/gaps", json!([])),
    ] {
        assert_eq!(record.pointer(pointer), Some(&expected), "{pointer} of {record:#}");
    }
    let phases = Vec::from_iter(items(&record["attempt"]["phases"]).iter().map(|it| &it["phase"]));
    assert_eq!(
        phases,
        ["Checking", "Stopping", "Verifying", "Restoring", "Confirming", "Succeeded"]
    );
    t.output.assert_continuous(&["v1", "v2"]);
    let first = t.output.lines().into_iter().find(|line| line.version == "v2").unwrap();
    assert_eq!(record["snapshot"]["sourcePositions"][0]["from"], first.number);
    eventually("the trials to go", || (savepoints("/trial/") == 0).then_some(()));

    t.restart_controller();
    lineage.is_up.store(true, SeqCst);
    assert_eq!(lineage.ending_of(&refusal)["eventType"], "ABORT");
    let event = lineage.ending_of(&record);
    assert_eq!((&event["eventType"], &event["job"]["name"]), (&json!("COMPLETE"), &json!(t.name)));
    assert_eq!(event["job"]["facets"]["ownership"]["owners"][0]["name"], "team-orders");
    assert_eq!(says(&["explain", "upgrade", "-n", &t.name]), says(&["explain", &directory]));

    must(t.kubectl(&["delete", "fju/upgrade"]));
    assert_eq!(listed(&["history", &directory], "outcome"), ["Refused", "Refused", "Succeeded"]);
    assert!(says(&["explain", &directory, "--record", "2"]).contains("StateRenamed"));
    let kinds = listed(&["ls", &directory], "kind");
    assert!(
        kinds.contains(&json!("NativeSavepoint")) && kinds.contains(&json!("Checkpoint")),
        "{kinds:?}"
    );

    // A cluster that cannot see the job must not start a second one.
    let elsewhere = json!({"target": {"session": {"jobName": "not-here"}}});
    let waiting = t.apply(&edited(&spec("v2", &[]), elsewhere)).wait_for("Pending");
    assert_eq!(waiting.condition("Ready")["reason"], "JobRunsElsewhere");
    must(t.kubectl(&["delete", "fju/upgrade"]));

    must(t.jobs()[1].cancel());
    t.jobs()[1].wait_for("CANCELED");
    let status = t.apply(&spec("v2", &[])).wait_for("Succeeded");
    assert!(status["savepoint"]["path"].as_str().unwrap().contains("/chk-"), "{status}");
    t.output.assert_continuous(&["v1", "v2"]);

    let status = t.apply(&spec("v3", &[])).wait_for("Succeeded");
    eventually("the older stop's savepoint to go", || (savepoints("/stop/") == 1).then_some(()));
    let requested = says(&["savepoint", "upgrade", "-n", &t.name]).replace("s3://", "");
    assert!(says(&["explain", &directory]).contains(&requested));
    says(&["inspect", status["wayBack"]["path"].as_str().unwrap()]);
}

#[test]
fn a_job_that_comes_back_stale_or_empty_raises_the_alarm() {
    let mut t = Scenario::new("alarm", "1.20");
    t.flags = vec!["--watch-interval=1s".into()];
    let (v1, old) = t.start_v1(&[]);
    let early = must(old.savepoint(&t.file_uri("by-hand"), "CANONICAL"));
    let upgrade = t.apply(&t.spec(&v1, &v1));
    upgrade.wait_for("Succeeded");
    let newest = || {
        t.flink.get(&format!("/jobs/{}/checkpoints", old.id))["latest"]["completed"]["id"].as_i64()
    };
    let seen = newest();
    eventually("later checkpoints", || (newest() > seen.map(|id| id + 5)).then_some(()));

    for (count, savepoint, kind) in
        [(1, Some(&*early), "CameBackStale"), (2, None, "CameBackEmpty")]
    {
        let job = t.jobs().pop().unwrap();
        must(job.cancel());
        job.wait_for("CANCELED");
        must(t.flink.submit(&v1, savepoint));
        let status = upgrade.wait_until(kind, |status| status["recoveries"] == count);
        assert_eq!(
            (&status["watch"]["alarm"], &last_record(&status)["outcome"]),
            (&json!(kind), &json!(kind))
        );
        let is_alarm = |event: &Value| event["reason"] == kind && event["type"] == "Warning";
        eventually("an event", || upgrade.events().iter().any(is_alarm).then_some(()));
        let gauge = format!(
            "savegate_state_lost{{upgrade_namespace={:?},upgrade=\"upgrade\",kind={kind:?}}} 1",
            t.name
        );
        assert!(t.served("/metrics").contains(&gauge));
    }
    eventually("the output to show it", || (!t.output.verdict().doubled.is_empty()).then_some(()));
    let consent = json!({"accept": [{"code": "CameBackEmpty", "reason": "it was rebuilt"}]});
    let status = t.apply(&edited(&t.spec(&v1, &v1), consent)).wait_for("Succeeded");
    assert!(status["watch"]["alarm"].is_null());
}

on_flink!(a_job_that_keeps_restarting_can_be_made_to_wait_for_approval, flink_2_3 = "2.3");
fn a_job_that_keeps_restarting_can_be_made_to_wait_for_approval(t: &Scenario) {
    let marker = t.dir.join("fail-stop");
    let faulty = ["--fail-stop-if", marker.to_str().unwrap()];
    let (v1, old) = t.start_v1(&faulty);
    std::fs::write(&marker, "").unwrap();
    for _ in 0..3 {
        old.clone().running().stop(&t.file_uri("by-hand"), "CANONICAL").unwrap_err();
        t.output.wait_for_more("v1");
    }
    let failures = || {
        t.flink.get(&format!("/jobs/{}/exceptions", old.id))["exceptionHistory"]["entries"].take()
    };
    eventually("Flink to list them", || (items(&failures()).len() >= 3).then_some(()));
    crate::policy::policy(t, "calm", json!({"approval": {"when": ["KeepsRestarting"]}}));

    let upgrade = t.apply(&t.spec(&v1, &t.version("v2", &faulty)));
    upgrade.wait_for("AwaitingApproval").finding("KeepsRestarting");
    assert!(says(&["abort", "upgrade", "-n", &t.name]).starts_with("Refused"));
    t.output.assert_continuous(&["v1"]);
}

mod a_failing_job {
    use super::*;

    /// Gives the outcome of shipping a fix to a job in a restart loop.
    fn ship_a_fix(t: &Scenario, retention: &str) -> Status {
        let marker = t.dir.join("crash");
        let retention =
            format!("execution.checkpointing.externalized-checkpoint-retention={retention}");
        let (v1, old) = t.start_v1(&["--crash-if", marker.to_str().unwrap(), "--set", &retention]);
        let spec = |to| edited(&t.spec(&v1, to), json!({"restoreFrom": {"latest": true}}));
        t.apply(&spec(&v1)).wait_for("Succeeded");
        std::fs::write(&marker, "").unwrap();
        let failures = || {
            t.flink.get(&format!("/jobs/{}/exceptions", old.id))["exceptionHistory"]["entries"]
                .take()
        };
        eventually("a restart loop", || (items(&failures()).len() >= 4).then_some(()));
        t.apply(&spec(&t.version("v2", &[]))).outcome()
    }

    #[test]
    fn is_restored_from_its_retained_checkpoint() {
        let t = Scenario::new("failing", "1.20");
        let status = ship_a_fix(&t, "RETAIN_ON_CANCELLATION");
        assert_eq!(status.phase(), "Succeeded", "{status}");
        t.output.assert_continuous(&["v1", "v2"]);
    }

    #[test]
    fn is_restored_from_a_copy_of_a_checkpoint_that_would_go() {
        let t = Scenario::new("failing", "2.3");
        let status = ship_a_fix(&t, "NO_EXTERNALIZED_CHECKPOINTS");
        assert_eq!(status.phase(), "Succeeded", "{status}");
        assert!(status["savepoint"]["path"].to_string().contains("/secured-"), "{status}");
        t.output.assert_continuous(&["v1", "v2"]);
    }
}
