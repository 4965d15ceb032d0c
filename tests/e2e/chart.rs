//! What installing the chart does to a cluster, and what its controller may do there.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::node::repository;
use crate::harness::{Node, eventually, must, run};

const DEFINITION: &str = "crd/flinkjobupgrades.savegate.dev";

const NEVER: [&str; 12] = [
    "patch secrets",
    "list secrets",
    "watch secrets",
    "delete secrets",
    "create pods --subresource=exec",
    "create deployments",
    "delete deployments",
    "create serviceaccounts --subresource=token",
    "create rolebindings",
    "create flinkjobupgrades",
    "delete flinkjobupgrades",
    "patch customresourcedefinitions",
];

const FOR_APPLICATIONS: [&str; 4] =
    ["patch deployments", "create jobs", "create configmaps", "get pods --subresource=log"];

const FOR_STANDBYS: [&str; 4] =
    ["create pods", "delete pods", "create services", "delete services"];

/// Asks the API server's own authorizer.
fn may(t: &Node, user: &str, namespace: &str, request: &str) -> bool {
    let question = ["auth", "can-i", "--as", user, "--namespace", namespace];
    match t.kubectl(&question.into_iter().chain(request.split(' ')).collect::<Vec<_>>()) {
        Ok(_) => true,
        Err(said) if said.lines().any(|line| line == "no") => false,
        Err(said) => panic!("{said}"),
    }
}

fn controller_may(t: &Node, namespace: &str, request: &str) -> bool {
    may(t, &format!("system:serviceaccount:{}:savegate", t.release_namespace()), namespace, request)
}

fn upgrade_without_a_job() -> Value {
    json!({
        "apiVersion": "savegate.dev/v1alpha1",
        "kind": "FlinkJobUpgrade",
        "metadata": {"name": "orders"},
        "spec": {
            "target": {"session": {"service": "absent", "jobName": "orders"}},
            "to": {"jar": "s3://savegate/orders.jar"},
            "onFailure": "Hold",
        },
    })
}

on_node!(a_release_has_rights_in_its_namespaces_only);
fn a_release_has_rights_in_its_namespaces_only(t: &Node) {
    let own = t.release_namespace();
    t.install(&json!({"watchNamespaces": [t.name, own]}));

    for request in NEVER {
        assert!(!controller_may(t, &t.name, request), "it may {request}");
    }
    for request in FOR_APPLICATIONS
        .into_iter()
        .chain(FOR_STANDBYS)
        .chain(["get secrets", "list flinkjobupgrades"])
    {
        assert!(controller_may(t, &t.name, request), "it may not {request}");
        assert!(!controller_may(t, "default", request), "it may {request} elsewhere");
    }
    must(t.apply_manifest(&upgrade_without_a_job()));
    t.upgrade("orders").wait_for("Pending");
    let manifest = t.write("second.json", &upgrade_without_a_job());
    must(t.kubectl_on_release(&["apply", "-f", &manifest]));
    must(t.kubectl_on_release(&["wait", "--for=jsonpath={.status.phase}=Pending", "fju/orders"]));
    must(t.kubectl_on_release(&["delete", "fju/orders"]));

    t.install(&json!({"rbac": {"targets": ["session"]}}));
    for request in FOR_APPLICATIONS.into_iter().chain(FOR_STANDBYS) {
        assert!(!controller_may(t, &t.name, request), "it may {request}");
    }
    assert!(!controller_may(t, &own, "get secrets"));
}

on_node!(the_pod_runs_restricted_and_comes_back);
fn the_pod_runs_restricted_and_comes_back(t: &Node) {
    let upgrade = t.apply(&upgrade_without_a_job()["spec"]);
    upgrade.wait_for("Pending");
    let plain_pod = ["run", "plain", "--image=localhost/busybox:1", "--dry-run=server"];
    let error = t.kubectl_on_release(&plain_pod).unwrap_err();
    assert!(error.contains(r#"violates PodSecurity "restricted"#), "{error}");

    t.kill_controller();
    must(t.kubectl(&["patch", "fju/upgrade", "--type=merge", r#"-p={"spec": {"retryNonce": 2}}"#]));
    assert_eq!(upgrade.status()["observedGeneration"], 1);
    t.restart_controller();
    assert_eq!(upgrade.wait_for("Pending")["observedGeneration"], 2);
    assert!(t.controller_log().contains("watching FlinkJobUpgrades"));
}

on_node!(a_standby_replica_takes_over);
fn a_standby_replica_takes_over(t: &Node) {
    t.install(&json!({"replicas": 2}));
    let get =
        |what, path| must(t.kubectl_on_release(&["get", what, &format!("-o=jsonpath={path}")]));
    let holder = || get("lease/savegate", "{.spec.holderIdentity}");
    let (pods, first) = (get("pods", "{.items[*].metadata.name}"), holder());
    let (leader, standby): (Vec<_>, Vec<_>) =
        pods.split(' ').partition(|pod| first.starts_with(pod));
    assert_eq!((leader.len(), standby.len()), (1, 1), "{first} among {pods}");

    must(t.kubectl_on_release(&["delete", "pod", leader[0]]));
    t.apply(&upgrade_without_a_job()["spec"]).wait_for("Pending");

    assert!(!holder().starts_with(leader[0]));
    assert!(!controller_may(t, &t.release_namespace(), "update leases/another"));
}

/// A copy of the chart from a time when `retryNonce` had another name.
fn older_chart(t: &Node) -> String {
    let chart = t.dir.join("older").to_string_lossy().into_owned();
    must(run(Command::new("cp").args(["-r", &repository("charts/savegate"), &chart])));
    let file = format!("{chart}/definitions/flinkjobupgrades.yaml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("retryNonce", "again")).unwrap();
    chart
}

#[test]
#[ignore = "needs real pods: make e2e-node"]
fn by_default_it_serves_the_cluster_and_its_definition_is_upgraded_and_kept_on_node() {
    let t = &Node::alone("defaults");
    let fields = || {
        let schema = t.get(DEFINITION)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
        ["again", "retryNonce"]
            .map(|name| schema["properties"]["spec"]["properties"][name].is_object())
    };
    // An earlier test may have applied the definition with kubectl.
    must(t.install_chart(&older_chart(t), &["--take-ownership", "--force-conflicts"]));
    assert_eq!(fields(), [true, false]);
    must(t.install_chart(&repository("charts/savegate"), &[]));
    assert_eq!(fields(), [false, true]);

    must(t.apply_manifest(&upgrade_without_a_job()));
    t.upgrade("orders").wait_for("Pending");
    for request in NEVER {
        assert!(!controller_may(t, "default", request), "it may {request}");
    }
    for role in ["view", "edit"] {
        must(t.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]));
    }
    eventually("the roles", || may(t, "edit", &t.name, "patch flinkjobupgrades").then_some(()));
    eventually("the roles", || may(t, "view", &t.name, "list flinkjobupgrades").then_some(()));
    assert!(!may(t, "view", &t.name, "patch flinkjobupgrades"));
    assert!(!may(t, "edit", &t.name, "update flinkjobupgrades --subresource=status"));

    must(t.uninstall());
    assert!(!controller_may(t, &t.name, "get secrets"));
    assert_eq!(t.get(DEFINITION)["metadata"]["deletionTimestamp"], Value::Null);
    assert_eq!(t.upgrade("orders").status().phase(), "Pending");
}
