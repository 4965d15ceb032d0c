//! No version starts while another copy may run.

use super::*;

on_each_platform!(a_job_that_someone_started_from_the_final_savepoint_gets_no_twin);
fn a_job_that_someone_started_from_the_final_savepoint_gets_no_twin(t: &Node, platform: Platform) {
    let (cluster, v1) = Cluster::start(t, platform, &HOLD_STOP);
    let savepoint = stop_unattended(t, &v1, &cluster.release("v2", &[], json!({})));
    let by_hand = cluster.start_from(&v1, &savepoint);
    t.output.wait_for_more("by-hand");

    t.restart_controller();
    let status = t.upgrade("upgrade").outcome();
    let code = if platform == Platform::Deployment { "TargetEdited" } else { "AnotherCopyRuns" };
    assert_ended(&status, "Failed", code);
    cluster.assert_runs_alone(&by_hand);
    t.output.assert_continuous(&["v1", "by-hand"]);
}

on_each_platform!(a_recreated_resource_knows_what_runs);
fn a_recreated_resource_knows_what_runs(t: &Node, platform: Platform) {
    let (cluster, _) = Cluster::start(t, platform, &[]);
    let options = [&RARE_CHECKPOINTS[..], &["--name", "renamed"]].concat();
    let release = cluster.release("v2", &options, latest());
    t.apply(&release).wait_for("Succeeded");
    let v2 = cluster.job();
    commit(t, &v2, "v2");
    forget(t);

    t.apply(&release).wait_for("Succeeded");
    cluster.assert_runs_alone(&v2);
    forget(t);

    the_job_is_not_started_in_a_second_place(&cluster, &release);
    cluster.assert_runs_alone(&v2);
    forget(t);

    confirming::a_recreated_resource_brings_its_version_and_fails_if_that_is_stopped(&cluster, &v2);
}

fn the_job_is_not_started_in_a_second_place(cluster: &Cluster, release: &Value) {
    let t = cluster.t;
    cluster.create_second();
    let moved = json!({
        "target": cluster.platform.target("second"),
        "savepoint": {"directory": t.s3_uri("savepoints")},
    });
    let status = assert_waits(&t.apply(&edited(release, moved)));
    assert!(!must(t.kubectl(&["get", "pods", "--output=name"])).contains("pod/second"));
    assert_eq!(status.condition("Ready")["reason"], "JobRunsElsewhere", "{status}");
}
