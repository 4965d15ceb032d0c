//! A FlinkSessionJob's life, on one long-lived session cluster.

use super::*;
use crate::harness::apache::StandIn;
use crate::harness::flink::Flink;

const JOB: &str = "flinksessionjob/orders";

pub fn start_cluster(t: &Node, version: &'static str) -> (StandIn, Flink) {
    let operator = StandIn::start(t);
    let cluster = flink_deployment(t, version, json!({"mode": "standalone"}));
    let spec = json!({"job": null, "flinkConfiguration": without_high_availability()});
    must(
        t.apply_manifest(&edited(&cluster, json!({"metadata": {"name": "shared"}, "spec": spec}))),
    );
    (operator, t.flink("shared-rest", version))
}

pub fn start(t: &Node, version: &'static str, first: Value) -> (StandIn, Flink) {
    let (operator, flink) = start_cluster(t, version);
    let jar = flink.jar("counter");
    for path in ["jars/orders-1.0.jar", "jars/orders-2.0.jar"] {
        operator.serve(&t.put_on_s3(&jar, path), &jar);
    }
    must(t.apply_manifest(&edited(&example(t, "session-job"), json!({"spec": {"job": first}}))));
    t.install_once();
    t.output.wait_for_more("v1");
    (operator, flink)
}

pub fn spec(t: &Node, edit: Value) -> Value {
    upgrade_spec(t, "session-job-upgrade", edit)
}

fn to(options: &[&str]) -> Value {
    json!({"to": {"args": args(options)}})
}

on_node!(releases, matrix_flink_2_3("2.3"), matrix_flink_1_20("1.20"));
fn releases(t: &Node, version: &'static str) {
    let first = json!({"upgradeMode": null, "args": args(&["--extra", "dedup"])});
    let (_operator, flink) = start(t, version, first);
    let v1 = t.running_job(&flink);

    let status = t.apply(&spec(t, json!({}))).wait_for("Refused");
    assert_eq!(status.codes("Error"), ["StatelessUpgradeMode"]);
    edit_as(t, "owner", JOB, json!({"job": {"upgradeMode": "savepoint"}}));
    let untouched = t.get(JOB)["spec"].clone();
    let status = t.apply(&spec(t, json!({"retryNonce": 1}))).wait_for("Refused");
    assert_eq!(status.codes("Error"), ["OperatorMissing"]);
    assert_eq!(t.get(JOB)["spec"], untouched);
    v1.assert_never_interrupted();

    let waiver = json!({"dropState": [{"operator": "dedup", "reason": "no longer needed"}]});
    let status = t.apply(&spec(t, waiver)).wait_for("Succeeded");
    assert_eq!(v1.state(), "FINISHED");
    assert_handed_back(t, JOB, &status);
    t.output.assert_continuous(&["v1", "v2"]);

    let crashing = to(&["--version", "v3", "--crash", "first-record"]);
    let status = t.apply(&spec(t, crashing)).wait_for("RolledBack");
    status.finding("TooManyRestarts");
    assert_handed_back(t, JOB, &status);
    t.output.assert_continuous(&["v1", "v2"]);

    // The edit restarts the job from a savepoint of the operator's, which nobody verifies.
    let slow = edited(&to(&["--version", "v4"]), json!({"confirm": {"stableFor": "5m"}}));
    let upgrade = t.apply(&spec(t, slow));
    upgrade.wait_for("Confirming");
    t.output.wait_for_more("v4");
    edit_as(t, "argocd-controller", JOB, json!({"job": {"args": args(&["--version", "git"])}}));
    let status = upgrade.wait_for("Failed");
    assert!(status.finding("TargetEdited")["message"].to_string().contains("argocd-controller"));
    t.output.assert_continuous(&["v1", "v2", "v4", "git"]);

    let restore = json!({"restoreFrom": {"path": suspend(t, JOB)}});
    let status =
        t.apply(&spec(t, edited(&to(&["--version", "v5"]), restore))).wait_for("Succeeded");
    assert_handed_back(t, JOB, &status);
    t.output.assert_continuous(&["v1", "v2", "v4", "git", "v5"]);
}

on_node!(mishaps, matrix());
fn mishaps(t: &Node) {
    let (_operator, flink) = start(t, "1.20", json!({}));
    let v1 = t.running_job(&flink);

    let present = json!({"jar": null, "args": null});
    let status = t.apply(&spec(t, json!({"to": present}))).wait_for("Succeeded");
    assert!(status.codes("Warning").contains(&"JobReplaced"), "{status}");

    let wrong = json!({"to": {"sha256": "0".repeat(64)}});
    assert_eq!(t.apply(&spec(t, wrong)).wait_for("Refused").codes("Error"), ["ChecksumMismatch"]);

    // This edit restarts nothing, but would make the next start an empty one.
    let upgrade = t.apply(&spec(t, to(&["--version", "v2", "--sleep-in-main", "10"])));
    upgrade.wait_for("Checking");
    edit_as(t, "owner", JOB, json!({"job": {"upgradeMode": "stateless"}}));
    assert_eq!(upgrade.wait_for("Refused").codes("Error"), ["TargetEdited"]);
    edit_as(t, "owner", JOB, json!({"job": {"upgradeMode": "savepoint"}}));
    v1.assert_never_interrupted();

    let upgrade = t.apply(&spec(t, json!({})));
    upgrade.wait_for("Restoring");
    t.restart_controller();
    assert_handed_back(t, JOB, &upgrade.wait_for("Succeeded"));
    t.output.assert_continuous(&["v1", "v2"]);
    assert_eq!(must(flink.jobs("")).len(), 2);

    t.apply(&spec(t, json!({"suspend": true}))).wait_for("Suspended");
    assert_handed_back(t, JOB, &t.apply(&spec(t, json!({}))).wait_for("Succeeded"));

    // The way out that docs/apache-operator.md gives.
    let v2 = t.running_job(&flink);
    must(t.kubectl(&["delete", "fju/upgrade"]));
    let job = json!({"savepointRedeployNonce": null, "initialSavepointPath": null});
    edit_as(t, "owner", JOB, json!({"job": job}));
    must(t.kubectl(&["annotate", JOB, "savegate.dev/upgrade-"]));
    t.output.assert_continuous(&["v1", "v2"]);
    v2.assert_never_interrupted();
}

on_node!(a_jar_that_the_operator_cannot_fetch_is_rolled_back, matrix());
fn a_jar_that_the_operator_cannot_fetch_is_rolled_back(t: &Node) {
    let (_operator, flink) = start(t, "1.20", json!({}));
    let out_of_reach = t.put_on_s3(&flink.jar("counter"), "jars/not-for-the-operator.jar");
    let status = t.apply(&spec(t, json!({"to": {"jar": out_of_reach}}))).wait_for("RolledBack");
    assert!(status.finding("StartRejected")["message"].to_string().contains("Cannot fetch"));
    assert_handed_back(t, JOB, &status);
    t.output.assert_continuous(&["v1"]);
}

on_node!(a_jar_that_changes_before_the_operator_has_it_is_no_success, matrix());
fn a_jar_that_changes_before_the_operator_has_it_is_no_success(t: &Node) {
    let (operator, flink) = start(t, "1.20", json!({}));
    let (pause, before) = (operator.pause(), t.get(JOB)["metadata"]["generation"].take());
    let upgrade = t.apply(&spec(t, json!({"rehearsal": "Disabled"})));
    eventually("the patch", || (t.get(JOB)["metadata"]["generation"] != before).then_some(()));
    let other = t.dir.join("other.jar");
    std::fs::write(&other, [std::fs::read(flink.jar("counter")).unwrap(), vec![0]].concat())
        .unwrap();
    t.put_on_s3(&other, "jars/orders-2.0.jar");
    drop(pause);
    upgrade.wait_for("Failed").finding("ChecksumMismatch");
}
