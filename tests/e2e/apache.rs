//! Jobs that Apache's operator runs, with real Flink pods and a stand-in for the operator.

pub mod deployment;
pub mod session_job;

use serde_json::{Value, json};

use crate::harness::apache::missing_defaults;
use crate::harness::node::repository;
use crate::harness::upgrade::Status;
use crate::harness::{Node, Scenario, edited, eventually, must};

/// A file of `examples/apache`, with this test's bucket.
pub fn example(t: &Node, name: &str) -> Value {
    let text =
        std::fs::read_to_string(repository(&format!("examples/apache/{name}.yaml"))).unwrap();
    serde_saphyr::from_str(&text.replace("s3://my-bucket/", &t.s3_uri(""))).unwrap()
}

/// The example's FlinkDeployment, on this test's image and volume.
pub fn flink_deployment(t: &Node, flink: &str, edit: Value) -> Value {
    let container = json!({
        "name": "flink-main-container",
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "envFrom": [{"secretRef": {"name": "s3"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let pod = json!({
        "containers": [container],
        "volumes": [t.data_volume()],
        "terminationGracePeriodSeconds": 1,
    });
    let spec = json!({
        "image": format!("localhost/flink:{flink}-v1"),
        // The newest that the CRD knows.
        "flinkVersion": if flink == "1.20" { "v1_20" } else { "v2_2" },
        "podTemplate": {"spec": pod},
        // So that the pods of several tests fit on the node.
        "jobManager": {"resource": {"cpu": 0.1}},
        "taskManager": {"resource": {"cpu": 0.1}},
        "flinkConfiguration": {
            "kubernetes.jobmanager.cpu.limit-factor": "20",
            "kubernetes.taskmanager.cpu.limit-factor": "20",
        },
    });
    let spec = edited(&json!({"flinkConfiguration": missing_defaults(t)}), spec);
    edited(&example(t, "deployment"), json!({"spec": edited(&spec, edit)}))
}

/// Stands for a secret that someone put in a pod template.
const SECRET: &str = "correct-horse";

pub fn without_high_availability() -> Value {
    json!({"high-availability.type": null, "high-availability.storageDir": null})
}

/// The spec of an example's FlinkJobUpgrade, with less patience.
fn upgrade_spec(t: &Node, name: &str, edit: Value) -> Value {
    let quick = json!({"confirm": {"stableFor": "1s", "maxRestarts": 1}});
    edited(&edited(&example(t, name)["spec"], quick), edit)
}

fn args(more: &[&str]) -> Value {
    json!([&["--output", "/data/output"], more].concat())
}

/// Edits the spec as a person or a GitOps tool would.
#[track_caller]
pub fn edit_as(t: &Node, manager: &str, resource: &str, spec: Value) {
    let (patch, manager) =
        (json!({"spec": spec}).to_string(), format!("--field-manager={manager}"));
    must(t.kubectl(&["patch", resource, "--type=merge", &manager, "--patch", &patch]));
}

/// Suspends the job through the operator, and gives the savepoint that it took.
pub fn suspend(t: &Node, resource: &str) -> Value {
    edit_as(t, "owner", resource, json!({"job": {"state": "suspended"}}));
    eventually("the operator to suspend the job", || {
        let object = t.get(resource);
        let status = &object["status"];
        (status["observedGeneration"] == object["metadata"]["generation"])
            .then(|| status["jobStatus"]["upgradeSavepointPath"].clone())
    })
}

/// The resource is as its owner would want to find it, and runs the job that Savegate names.
#[track_caller]
fn assert_handed_back(t: &Node, resource: &str, status: &Status) {
    let object = t.get(resource);
    let job = &object["spec"]["job"];
    assert_eq!(object["status"]["jobStatus"]["jobId"], status["jobId"]);
    assert_eq!((&job["state"], &job["upgradeMode"]), (&json!("running"), &json!("savepoint")));
    assert_eq!(job["allowNonRestoredState"], false);
    let start = status["moves"].get("snapshot").unwrap_or(&status["savepoint"]);
    assert_eq!(job["initialSavepointPath"], start["path"]);
    assert!(!object["spec"].to_string().contains("kubernetes.operator"), "{object:#}");
    assert!(!format!("{status}{}", t.controller_log()).contains(SECRET));
}

on_flink!(without_the_operators_crds, waits = "2.3");
fn without_the_operators_crds(t: &Scenario) {
    for kind in ["flinkDeployment", "flinkSessionJob"] {
        let spec = json!({"target": {kind: {"name": "orders"}}, "to": {}});
        let status = t.apply(&spec).wait_for("Pending");
        assert_eq!(status.condition("Ready")["reason"], "WaitingForOperator", "{status}");
    }
    let (deployment, job) = (json!({"name": "a"}), json!({"name": "b"}));
    for (target, to, complaint) in [
        (json!({"flinkDeployment": deployment, "flinkSessionJob": job}), json!({}), "exactly one"),
        (json!({"flinkDeployment": deployment}), json!({"sha256": "0".repeat(64)}), "to.sha256"),
        (json!({"flinkSessionJob": job}), json!({"image": "orders:2"}), "to.image"),
    ] {
        let error = t.try_apply("invalid", &json!({"target": target, "to": to})).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}
