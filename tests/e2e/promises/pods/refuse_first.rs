//! What is bound to fail, or is not known to run, leaves the old job alone.

use super::cluster::args;
use super::*;

on_each_platform!(refusals_cost_no_downtime);
fn refusals_cost_no_downtime(t: &Node, platform: Platform) {
    let (cluster, v1) = Cluster::start(t, platform, &[]);
    match platform {
        Platform::Application => a_template_that_no_pod_runs_is_no_success(&cluster),
        _ => a_spec_that_the_operator_has_not_carried_out_is_no_success(&cluster),
    }
    a_version_that_fixes_its_job_id_is_refused(&cluster);
    // The operator sizes a cluster of the job's own.
    if platform != Platform::Deployment {
        let wide = cluster.release("v2", &[], json!({"to": {"parallelism": 4}}));
        assert_acceptable(&t.apply(&wide).outcome(), "TooFewSlots");
    }
    an_abort_does_not_wait_for_a_probe(&cluster);
    cluster.assert_runs_alone(&v1);
    t.output.assert_continuous(&["v1"]);
}

/// A rolling update keeps the old TaskManager until a new one is ready, which none ever is.
fn a_template_that_no_pod_runs_is_no_success(cluster: &Cluster) {
    let (t, image) = (cluster.t, "localhost/flink:never-built");
    must(t.kubectl(&["set", "image", application::TASK_MANAGER, &format!("flink={image}")]));
    eventually("the rollout to begin", || {
        (t.get(application::TASK_MANAGER)["status"]["replicas"] == 2).then_some(())
    });
    let template = json!({"spec": {"containers": [{"name": "flink", "image": image}]}});
    let same = json!({"to": {"patch": {"taskManager": {"template": template}}}});
    let status = t.apply(&cluster.release("v1", &[], same)).outcome();
    assert_ended(&status, "Refused", "WorkloadChanged");

    must(t.kubectl(&["rollout", "undo", application::TASK_MANAGER]));
    must(t.kubectl(&["rollout", "status", application::TASK_MANAGER]));
    t.apply(&cluster.release("v1", &[], json!({}))).wait_for("Succeeded");
}

fn a_spec_that_the_operator_has_not_carried_out_is_no_success(cluster: &Cluster) {
    let _pause = cluster.operator().pause();
    cluster.edit_job(json!({"args": args("v2", &[])}));
    assert_waits(&cluster.t.apply(&cluster.release("v2", &[], json!({}))));
    forget(cluster.t);
    cluster.edit_job(json!({"args": args("v1", &[])}));
}

fn a_version_that_fixes_its_job_id_is_refused(cluster: &Cluster) {
    let fixed = format!("$internal.pipeline.job-id={}", "a".repeat(32));
    let status = cluster.t.apply(&cluster.release("v2", &["--set", &fixed], json!({}))).outcome();
    assert_ended(&status, "Refused", "JobIdFixed");
}

fn an_abort_does_not_wait_for_a_probe(cluster: &Cluster) {
    let t = cluster.t;
    must(t.in_data("touch hold-main"));
    let upgrade = t.apply(&cluster.release("v2", &HANG_IN_MAIN, json!({})));
    wait_for_main(t);
    // Far less than the probe is given, and far more than an abort needs.
    must(run(savegate().args(["abort", "upgrade", "--namespace", &t.name, "--timeout", "60s"])));
    assert_ended(&upgrade.status(), "Refused", "Aborted");
}
