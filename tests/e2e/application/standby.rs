//! The new version's pods, started before the stop.

use serde_json::{Value, json};

use super::cluster::*;
use crate::harness::{Node, edited, eventually, must};

/// Pods that were made as a standby, and are not on their way out.
pub fn standby_pods(t: &Node) -> Vec<Value> {
    let mut pods = t.get("pods")["items"].as_array().unwrap().clone();
    pods.retain(|pod| {
        let metadata = &pod["metadata"];
        metadata["labels"]["savegate.dev/standby"].is_string()
            && metadata["deletionTimestamp"].is_null()
    });
    pods
}

/// The job runs in the standby's pods, which the Deployments own and have no others beside.
#[track_caller]
pub fn assert_adopted(t: &Node) {
    let pods = standby_pods(t);
    assert_eq!(pods.len(), 2, "{pods:#?}");
    for pod in &pods {
        assert!(pod["metadata"]["ownerReferences"].to_string().contains("ReplicaSet"), "{pod:#}");
    }
    for workload in [JOB_MANAGER, TASK_MANAGER] {
        must(t.kubectl(&["rollout", "status", workload]));
        let template = t.get(workload)["spec"]["template"].to_string();
        assert!(
            !template.to_lowercase().contains("standby"),
            "a later pod would need Savegate: {template}"
        );
    }
}

#[track_caller]
pub fn assert_nothing_is_left(t: &Node) {
    eventually("the standby to go", || {
        let left =
            t.kubectl(&["get", "pods,services,configmaps", "--selector=savegate.dev/standby"]);
        must(left).is_empty().then_some(())
    });
}

on_node!(pods_that_restart_later_need_no_controller, matrix());
fn pods_that_restart_later_need_no_controller(t: &Node) {
    let mut manifests = super::high_availability::with_ha(t);
    // Flink finds the class in the jar's manifest.
    manifests.flink_container()["args"] = json!(["standalone-job", "--output", "/data/output"]);
    manifests.start(t);
    t.output.wait_for_more("v1");
    let old_workers = || flink(t).get("/taskmanagers")["taskmanagers"].as_array().unwrap().len();

    let upgrade = t.apply(&spec(json!({"image": "localhost/flink:2.3-v2"})));
    upgrade.wait_until("the standby", |it| it["attempt"]["step"] == "Standby" || it.is_final());
    upgrade.wait_until("the stop", |it| {
        let stands_by = it["attempt"]["step"] == "Standby";
        assert!(!stands_by || old_workers() <= 1, "the standby joined the old cluster");
        !stands_by
    });
    upgrade.wait_for("Succeeded");
    assert_adopted(t);
    t.output.assert_continuous(&["v1", "v2"]);

    t.kill_controller();
    let restarts = job_manager_restarts(t);
    let _ = t.kubectl(&["exec", JOB_MANAGER, "--", "kill", "1"]);
    eventually("the restart", || (job_manager_restarts(t) > restarts).then_some(()));
    t.running_job(&flink(t));
    t.output.assert_continuous(&["v1", "v2"]);
    for app in ["orders-jobmanager", "orders-taskmanager"] {
        must(t.kubectl(&["delete", "pods", &format!("--selector=app={app}")]));
        t.running_job(&flink(t));
        t.output.assert_continuous(&["v1", "v2"]);
    }
}

on_node!(without_room_the_cluster_is_restarted_in_place, matrix());
fn without_room_the_cluster_is_restarted_in_place(t: &Node) {
    let mut manifests = Manifests::new(t);
    manifests.add_arguments(&HOLDS);
    // The node has one of each port, so a second TaskManager cannot be scheduled.
    let port = json!([{"containerPort": 7000, "hostPort": 17000}]);
    manifests.pods()[1]["containers"][0]["ports"] = port;
    let job = manifests.start(t);
    t.output.wait_for_more("v1");
    let spec = spec(json!({"image": "localhost/flink:2.3-v2"}));

    t.apply(&spec).wait_until("the standby", |it| it["attempt"]["step"] == "Standby");
    eventually("its pods", || (standby_pods(t).len() == 2).then_some(()));
    must(t.kubectl(&["delete", "fju/upgrade"]));
    assert_nothing_is_left(t);
    job.assert_never_interrupted();
    assert_eq!(t.get(JOB_MANAGER)["metadata"]["generation"], 1);

    let upgrade = t.apply(&edited(&spec, json!({"retryNonce": 1})));
    let status = upgrade.wait_for("Stopping");
    assert!(
        text(&status.finding("NoStandby")["message"]).contains("cannot be scheduled"),
        "{status}"
    );
    upgrade.wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
    assert_nothing_is_left(t);
}

on_node!(without_the_rights_the_cluster_is_restarted_in_place, matrix());
fn without_the_rights_the_cluster_is_restarted_in_place(t: &Node) {
    t.install(&json!({"rbac": {"standby": false}}));
    Manifests::new(t).start(t);
    t.output.wait_for_more("v1");
    let status = t.apply(&spec(json!({"image": "localhost/flink:2.3-v2"}))).wait_for("Succeeded");
    assert!(text(&status.finding("NoStandby")["message"]).contains("forbidden"), "{status}");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_node!(a_standby_that_is_lost_after_the_stop_costs_only_time, matrix());
fn a_standby_that_is_lost_after_the_stop_costs_only_time(t: &Node) {
    let mut manifests = Manifests::new(t);
    manifests.add_arguments(&HOLDS);
    let old = manifests.start(t);
    t.output.wait_for_more("v1");
    stop_unattended(t, &old, || t.apply(&spec(json!({"image": "localhost/flink:2.3-v2"}))));
    let lost = standby_pods(t).remove(0);
    must(t.kubectl(&["delete", "pod", text(&lost["metadata"]["name"])]));

    t.restart_controller();
    t.upgrade("upgrade").wait_for("Succeeded").finding("NoStandby");
    t.output.assert_continuous(&["v1", "v2"]);
    assert_nothing_is_left(t);
}

on_node!(an_old_version_that_is_scaled_up_before_the_adoption_never_runs, matrix());
fn an_old_version_that_is_scaled_up_before_the_adoption_never_runs(t: &Node) {
    Manifests::new(t).start(t);
    t.output.wait_for_more("v1");
    let upgrade = t.apply(&spec(json!({"image": "localhost/flink:2.3-v2"})));
    upgrade.wait_until("the release", |it| it.phase() == "Restoring" || it.phase() == "Confirming");
    // As a GitOps tool would. It fails if the Deployments have their new templates already.
    must(t.kubectl(&["scale", JOB_MANAGER, TASK_MANAGER, "--current-replicas=0", "--replicas=1"]));
    upgrade.wait_for("Succeeded");
    assert_adopted(t);
    t.output.assert_continuous(&["v1", "v2"]);
}
