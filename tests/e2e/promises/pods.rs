//! The same promises on real pods: an application cluster, and a job of Apache's operator.

use super::*;
use crate::application::cluster::{self, Manifests};
use crate::harness::Node;
use crate::harness::apache::StandIn;
use crate::harness::flink::Flink;
use crate::harness::node::repository;

const SESSION_JOB: &str = "flinksessionjob/orders";

/// Sends a release to a job that came back empty, and sees nothing change.
#[track_caller]
fn assert_held_back(t: &Node, flink: &Flink, release: &Value) {
    let before = wait_until_unhealthy(&t.upgrade("upgrade"), "CameBackEmpty");
    let empty = t.running_job(flink);
    let status = t.apply(release).outcome();
    empty.assert_never_interrupted();
    assert_acceptable(&status, "CameBackEmpty");
    assert_eq!(status["watch"]["alarm"], "CameBackEmpty");
    assert_eq!(status["wayBack"], before["wayBack"]);
}

on_node!(an_application_that_came_back_empty_is_not_ready_and_takes_no_release);
fn an_application_that_came_back_empty_is_not_ready_and_takes_no_release(t: &Node) {
    Manifests::new(t).start(t);
    t.output.wait_for_more("v1");
    let release = |label| {
        let image = format!("localhost/flink:2.3-{label}");
        cluster::spec(json!({"image": image, "args": cluster::counter(&[])}))
    };
    t.apply(&release("v1")).wait_for("Succeeded");

    // Without high availability, the next JobManager knows of no checkpoint.
    must(t.kubectl(&["delete", "pods", "--selector=app=orders-jobmanager"]));
    assert_held_back(t, &cluster::flink(t), &release("v2"));
    eventually("the output to show it", || (!t.output.verdict().doubled.is_empty()).then_some(()));
}

fn example(t: &Node, name: &str) -> Value {
    let file = repository(&format!("examples/apache/{name}.yaml"));
    let text = std::fs::read_to_string(file).unwrap().replace("s3://my-bucket/", &t.s3_uri(""));
    serde_saphyr::from_str(&text).unwrap()
}

/// A session cluster of the operator's, and `v1` on it.
fn start_session_job(t: &Node) -> (StandIn, Flink) {
    let operator = StandIn::start(t);
    let container = json!({
        "name": "flink-main-container",
        "envFrom": [{"secretRef": {"name": "s3"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let spec = json!({
        "image": "localhost/flink:1.20-v1",
        "mode": "standalone",
        "job": null,
        "flinkConfiguration": {"high-availability.type": null, "high-availability.storageDir": null},
        "podTemplate": {"spec": {"containers": [container], "volumes": [t.data_volume()]}},
    });
    let shared = json!({"metadata": {"name": "shared"}, "spec": spec});
    must(t.apply_manifest(&edited(&example(t, "deployment"), shared)));
    let flink = t.flink("shared-rest", "1.20");
    let jar = flink.jar("counter");
    for path in ["jars/orders-1.0.jar", "jars/orders-2.0.jar"] {
        operator.serve(&t.put_on_s3(&jar, path), &jar);
    }
    must(t.apply_manifest(&example(t, "session-job")));
    t.install_once();
    t.output.wait_for_more("v1");
    (operator, flink)
}

on_node!(a_job_of_apaches_operator_is_watched_and_has_a_way_back, matrix());
fn a_job_of_apaches_operator_is_watched_and_has_a_way_back(t: &Node) {
    let (_operator, flink) = start_session_job(t);
    let release = |label: &str, more: Value| {
        let args = cluster::counter(&[&RETAIN[..], &["--version", label]].concat());
        let quick = json!({"rehearsal": "Disabled", "confirm": {"stableFor": "1s"}});
        let spec = edited(&example(t, "session-job-upgrade")["spec"], quick);
        edited(&edited(&spec, json!({"to": {"args": args}})), more)
    };
    t.apply(&release("v2", json!({}))).wait_for("Succeeded");
    t.output.wait_for_more("v2");
    t.apply(&release("v2", json!({"suspend": true}))).wait_for("Suspended");
    let upgrade = t.apply(&release("v3", json!({})));
    upgrade.wait_for("Succeeded");
    t.output.wait_for_more("v3");

    cancel(&t.running_job(&flink));
    wait_until_unhealthy(&upgrade, "JobDown");
    must(ask(&t.name, "rollback"));
    assert!(t.get(SESSION_JOB)["spec"]["job"]["args"].to_string().contains("\"v2\""));
    t.output.assert_continuous(&["v1", "v2", "v3", "v2"]);

    // The operator starts a stateless job empty at each change.
    let edit = |job: Value| {
        let patch = json!({"spec": {"job": job}}).to_string();
        must(t.kubectl(&["patch", SESSION_JOB, "--type=merge", "--patch", &patch]));
    };
    let args = cluster::counter(&["--version", "empty"]);
    edit(json!({"upgradeMode": "stateless", "initialSavepointPath": null, "args": args}));
    t.output.wait_for_more("empty");
    edit(json!({"upgradeMode": "savepoint"}));
    assert_held_back(t, &flink, &release("v4", json!({})));
}
