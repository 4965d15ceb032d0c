//! A version that is being confirmed may have committed, whatever has become of it since.

use super::*;

/// A standby would put a spare JobManager behind the Service that the test asks.
fn slow() -> Value {
    json!({"confirm": {"stableFor": "5m"}, "standby": "Disabled"})
}

/// For a job that an earlier resource has upgraded from `v1`.
pub fn a_recreated_resource_brings_its_version_and_fails_if_that_is_stopped(
    cluster: &Cluster,
    v2: &Job,
) {
    let t = cluster.t;
    let upgrade = t.apply(&cluster.release("v1", &[], slow()));
    upgrade.wait_for("Confirming");
    let job = cluster.job_after(v2);
    t.output.assert_continuous(&["v1", "v2", "v1"]);
    must(job.stop(&t.s3_uri("by-hand"), "CANONICAL"));

    let status = upgrade.wait_for("Failed");
    assert_eq!(status.condition("Ready")["status"], "False");
    assert_eq!(cluster.copies(), [""; 0]);
    assert_eq!(t.output.verdict(), flawless(&["v1", "v2", "v1"]));
}

on_each_platform!(an_empty_history_opens_no_way_back);
fn an_empty_history_opens_no_way_back(t: &Node, platform: Platform) {
    let adaptive = json!({"jobmanager.scheduler": "adaptive"});
    let (cluster, v1) = Cluster::start_with(t, platform, &[], adaptive);
    let upgrade = t.apply(&cluster.release("v2", &RARE_CHECKPOINTS, slow()));
    upgrade.wait_for("Confirming");
    let v2 = cluster.job_after(&v1);
    t.kill_controller();
    commit(t, &v2, "v2");

    // The adaptive scheduler shows no checkpoint of a job that waits for slots.
    must(t.kubectl(&["scale", platform.task_managers(), "--replicas=0"]));
    eventually("the history to be empty", || {
        let history = cluster.flink.request("GET", &format!("/jobs/{}/checkpoints", v2.id), None);
        history.ok()?["latest"]["completed"].is_null().then_some(())
    });
    t.restart_controller();
    let abort = ["abort", "upgrade", "--namespace", &t.name, "--timeout", "60s"];
    let said = run(savegate().args(abort));
    let mut copies = cluster.copies();
    copies.retain(|id| *id != v2.id);
    assert_eq!(copies, [""; 0], "the old version was started, and repeats output: {said:?}");
    assert_ended(&upgrade.status(), "Failed", "HistoryLost");
    assert_eq!(t.output.verdict(), flawless(&["v1", "v2"]));
}
