//! What the earlier controller leaves behind between attempts: a status, and records.

use serde_json::{Value, json};

use super::lane::Lane;
use crate::harness::upgrade::Status;
use crate::harness::{must, run, savegate};
use crate::policy::policy;

/// The earlier controller upgrades to `v2`, and is gone.
fn upgraded(lane: &mut Lane) -> Status {
    let _predecessor = lane.predecessor("upgrade");
    lane.create("v2", json!({}));
    let status = lane.expect("Succeeded");
    lane.assert_runs("v2");
    status
}

#[test]
fn an_earlier_upgrade_is_rolled_back() {
    let mut lane = Lane::new("takeover_rollback", "2.3");
    upgraded(&mut lane);
    let _successor = lane.successor();
    lane.roll_back();
    lane.assert_runs("v1");
}

#[test]
fn a_job_that_is_down_is_rolled_back_from_its_newest_checkpoint() {
    let mut lane = Lane::new("takeover_way_back", "1.20");
    let earlier = upgraded(&mut lane);
    lane.cancel_job();
    let _successor = lane.successor();
    lane.roll_back();
    assert_eq!(lane.expect("RolledBack")["wayBack"]["path"], earlier["wayBack"]["path"]);
    lane.assert_runs("v1");
    let states = Vec::from_iter(lane.w.jobs().into_iter().map(|job| job.1));
    assert_eq!(states, ["FINISHED", "CANCELED", "RUNNING"]);
}

#[test]
fn a_suspended_job_is_resumed() {
    let mut lane = Lane::new("takeover_suspended", "1.20");
    let predecessor = lane.predecessor("suspend");
    lane.create("v1", json!({"suspend": true}));
    lane.expect("Suspended");
    drop(predecessor);

    let _successor = lane.successor();
    lane.resume_as("v2");
    lane.expect("Succeeded");
    lane.assert_runs("v2");
}

#[test]
fn a_waiting_plan_is_approved_under_its_earlier_id() {
    let mut lane = Lane::new("takeover_approval", "2.3");
    policy(&lane.w.t, "review", json!({"approval": {}}));
    let predecessor = lane.predecessor("approval");
    lane.create("v2", json!({"rehearsal": null}));
    let waiting = lane.expect("AwaitingApproval");
    drop(predecessor);

    let _successor = lane.successor();
    lane.assert_runs("v1");
    must(lane.ask("approve", &["--plan", waiting["plan"]["id"].as_str().unwrap()]));
    // A plan with another ID would wait for good.
    let status = lane.expect("Succeeded");
    let approvers = &status["history"].as_array().unwrap().last().unwrap()["approvers"];
    assert_eq!(approvers.as_array().map(Vec::len), Some(1), "{status}");
    lane.assert_runs("v2");
}

#[test]
fn earlier_records_are_explained_and_lead_to_the_newest_snapshot() {
    let mut lane = Lane::new("takeover_records", "2.3");
    let predecessor = lane.predecessor("records");
    let renamed = lane.version("v2", &["--state", "seen"]);
    lane.create("v2", json!({"to": renamed, "rehearsal": null}));
    lane.expect("Refused");
    // A restore waits for two checkpoint intervals, in case the job runs elsewhere.
    let brisk = ["--checkpoints", "1000", "--set", "execution.checkpointing.min-pause=0s"];
    lane.w.api.edit(&lane.name, &json!({"to": lane.version("v2", &brisk)}));
    let earlier = lane.expect("Succeeded");
    lane.assert_runs("v2");
    drop(predecessor);

    let directory = lane.w.t.s3_uri("savepoints");
    let says = |args: &[&str]| must(run(savegate().args(args)));
    let listed = |field: &str| {
        let records = says(&["history", &directory, "-o", "json"]);
        let records: Vec<Value> = serde_json::from_str(&records).unwrap();
        Vec::from_iter(records.into_iter().map(|mut record| record[field].take()))
    };
    // No controller has rewritten the status yet.
    let story = must(lane.ask("explain", &[]));
    for fact in [&earlier["jobId"], &earlier["savepoint"]["path"]] {
        assert!(story.contains(fact.as_str().unwrap()), "no {fact} in {story}");
    }
    assert_eq!(says(&["explain", earlier["lastRecord"]["path"].as_str().unwrap()]), story);
    assert!(must(lane.ask("history", &[])).contains("Refused"));
    assert_eq!(listed("outcome"), ["Refused", "Succeeded"]);

    lane.delete();
    lane.cancel_job();
    let _successor = lane.successor();
    lane.create("v3", json!({"restoreFrom": {"latest": true}}));
    lane.expect("Succeeded");
    // From any snapshot but the last checkpoint, output would repeat.
    lane.assert_runs("v3");
    assert_eq!(listed("outcome"), ["Refused", "Succeeded", "Succeeded"]);
    let refusal = says(&["explain", &directory, "--record", listed("id")[0].as_str().unwrap()]);
    assert!(refusal.contains("StateRenamed"), "{refusal}");
}
