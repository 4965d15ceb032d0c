//! The other jobs of a session cluster that Apache's operator runs.

use super::cluster::args_aside;
use super::*;

on_node!(a_session_job_tells_copies_from_neighbours, matrix());
fn a_session_job_tells_copies_from_neighbours(t: &Node) {
    let (cluster, _) = Cluster::start(t, Platform::SessionJob, &[]);
    a_resume_starts_nothing_beside_a_job_that_was_submitted_empty(&cluster);
    let neighbour = a_namesake_that_ran_beside_the_job_is_left_alone(&cluster);
    a_stopped_job_does_not_wait_for_a_neighbours_probe(&cluster);
    neighbour.assert_never_interrupted();
}

fn a_resume_starts_nothing_beside_a_job_that_was_submitted_empty(cluster: &Cluster) {
    let t = cluster.t;
    let release = cluster.release("v2", &RETAIN, json!({}));
    cluster.suspend(&release);
    let empty = cluster.submit(&args_aside("empty", &[]), None);
    let status = t.apply(&release).outcome();
    cluster.assert_runs_alone(&empty);
    assert_ended(&status, "Failed", "AnotherCopyRuns");

    cancel(&empty);
    t.apply(&edited(&release, json!({"retryNonce": 1}))).wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
}

fn a_namesake_that_ran_beside_the_job_is_left_alone(cluster: &Cluster) -> Job {
    let (t, ours) = (cluster.t, cluster.job());
    cluster.create_session_job("neighbour", json!({"args": args_aside("v1", &[])}));
    let neighbour = cluster.job_after(&ours);
    cluster.take_down(&ours);
    let status = t.apply(&cluster.release("v3", &HOLD_STOP, latest())).outcome();
    neighbour.assert_never_interrupted();
    assert_eq!(status.phase(), "Succeeded", "{status}");
    t.output.assert_continuous(&["v1", "v2", "v3"]);
    neighbour
}

fn a_stopped_job_does_not_wait_for_a_neighbours_probe(cluster: &Cluster) {
    let t = cluster.t;
    must(t.in_data("touch hold-stop hold-main"));
    let upgrade = t.apply(&cluster.release("v4", &[], json!({})));
    upgrade.wait_for("Stopping");
    let dry = json!({"target": cluster.platform.target("neighbour"), "dryRun": true});
    must(t.apply_manifest(&json!({
        "apiVersion": "savegate.dev/v1alpha1",
        "kind": "FlinkJobUpgrade",
        "metadata": {"name": "neighbour"},
        "spec": cluster.release("v2", &HANG_IN_MAIN, dry),
    })));
    wait_for_main(t);
    // A controller that has just taken over has no report left from before the stop.
    t.restart_controller();
    wait_for_main(t);

    must(t.in_data("rm hold-stop"));
    upgrade.wait_for("Succeeded");
    let status = t.upgrade("neighbour").status();
    assert_eq!(status.phase(), "Checking", "the job was down until the probe gave up: {status}");
    t.output.assert_continuous(&["v1", "v2", "v3", "v4"]);
}
