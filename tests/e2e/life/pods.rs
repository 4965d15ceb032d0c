//! From an empty namespace, on the platforms that have pods.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::apache::{self, session_job};
use crate::application::cluster::{self, Manifests, counter};
use crate::fleet;
use crate::harness::apache::{StandIn, install_crds};
use crate::harness::proxy::Proxy;
use crate::harness::{Node, chart, edited, eventually, http, kubeconfig, must, run, savegate};
use crate::manifests::{check_through_cluster, manifest};

const DEPLOYMENT: &str = "flinkdeployment/orders";

fn adopt(t: &Node) -> String {
    let mut command: Command = savegate();
    must(run(command.env("KUBECONFIG", kubeconfig()).args(["adopt", "-n", &t.name])))
}

/// With a release in `to` that the gate refuses, so that the first version comes back.
fn suspend_and_resume(t: &Node, refused: &Value) {
    t.apply(&edited(refused, json!({"suspend": true}))).wait_for("Suspended");
    assert_eq!(t.apply(refused).wait_for("Refused").codes("Error"), ["StateRenamed"]);
    t.output.assert_continuous(&["v1"]);
}

/// The example's resource, with `edit` laid over the spec of this test's FlinkDeployment.
fn whole_job(t: &Node, flink: &str, edit: Value) -> Value {
    let declared = apache::flink_deployment(t, flink, edit)["spec"].take();
    let confirm = json!({"stableFor": "1s", "maxRestarts": 0});
    edited(
        &apache::example(t, "job")["spec"],
        json!({"to": {"spec": declared}, "confirm": confirm}),
    )
}

fn with_args(spec: &Value, args: Value) -> Value {
    edited(spec, json!({"to": {"spec": {"job": {"args": args}}}}))
}

on_node!(an_application_starts_from_git_and_is_adopted, matrix());
fn an_application_starts_from_git_and_is_adopted(t: &Node) {
    let mut manifests = Manifests::of_example(t);
    (manifests.job_manager["spec"]["replicas"], manifests.task_manager["spec"]["replicas"]) =
        (json!(0), json!(0));
    must(t.apply_manifest(&manifests.list()));
    let git = json!({"firstStart": true, "accept": null, "savepoint": {"directory": t.s3_uri("savepoints")}});
    let spec = edited(&cluster::spec(json!({})), git);
    t.apply(&spec).wait_for("Succeeded");
    t.output.assert_continuous(&["v1"]);
    let restarted = t.apply(&edited(&spec, json!({"restartNonce": 1}))).wait_for("Succeeded");
    assert!(restarted["savepoint"]["path"].is_string(), "{restarted}");
    t.output.assert_continuous(&["v1"]);
    let refused = edited(&spec, json!({"to": {"args": counter(&["--state", "seen"])}}));
    suspend_and_resume(t, &refused);

    let image = edited(&spec, json!({"to": {"image": "localhost/flink:2.3-v2"}}));
    assert!(must(check_through_cluster(t, &image)).contains("Checked by the controller, against"));
    must(t.kubectl(&["delete", "fju", "upgrade"]));
    let job = t.running_job(&cluster::flink(t));
    must(t.apply_manifest(&adopt(t)));
    assert_eq!(t.upgrade("orders").wait_for("Succeeded")["jobId"], job.id);
    job.assert_never_interrupted();
}

on_node!(a_flink_deployment_lives_in_to_spec, matrix_1_20("1.20"), matrix_2_3("2.3"));
fn a_flink_deployment_lives_in_to_spec(t: &Node, flink: &'static str) {
    let _operator = StandIn::start(t);
    let mut spec = whole_job(t, flink, json!({"job": {"upgradeMode": "last-state"}}));
    t.apply(&with_args(&spec, counter(&["--crash", "first-record"]))).wait_for("Failed");
    let mut edit = |change: Value, ending: &str| {
        spec = edited(&spec, change);
        t.apply(&spec).wait_for(ending)
    };
    let inner = |change: Value| json!({"to": {"spec": change}});

    let first = edit(json!({}), "Succeeded");
    first.finding("UpgradeModeReplaced");
    t.output.assert_continuous(&["v1"]);

    let quiet = json!({"flinkConfiguration": {"job": {"autoscaler.enabled": true}}});
    assert_eq!(edit(inner(quiet), "Succeeded")["jobId"], first["jobId"]);
    assert_eq!(t.get(DEPLOYMENT)["spec"]["flinkConfiguration"]["job.autoscaler.enabled"], "true");

    let renamed = json!({"job": {"args": counter(&["--state", "seen"])}});
    edit(edited(&inner(renamed), json!({"suspend": true})), "Suspended");
    assert_eq!(t.get(DEPLOYMENT)["spec"]["job"]["state"], "suspended");

    let release = json!({
        "image": format!("localhost/flink:{flink}-v2"),
        "taskManager": {"resource": {"memory": "1300m"}},
        "job": {"args": counter(&[])},
    });
    let status = edit(edited(&inner(release), json!({"suspend": false})), "Succeeded");
    assert_eq!(status["versions"]["running"], format!("flink:{flink}-v2"));
    assert_eq!(t.get(DEPLOYMENT)["spec"]["taskManager"]["resource"]["memory"], "1300m");
    t.output.assert_continuous(&["v1", "v2"]);

    let job = t.running_job(&t.flink("orders-rest", flink));
    must(t.kubectl(&["delete", "fju", "upgrade"]));
    assert!(t.get(DEPLOYMENT)["metadata"]["ownerReferences"].is_null());
    must(t.kubectl(&["label", DEPLOYMENT, "tier=gold", "app.kubernetes.io/instance=argo"]));
    must(t.apply_manifest(&adopt(t)));
    assert_eq!(t.upgrade("orders").wait_for("Succeeded")["jobId"], job.id);
    assert_eq!(t.get("fju/orders")["metadata"]["labels"], json!({"tier": "gold"}));
    job.assert_never_interrupted();

    // As on a new cluster: the bucket is all that is left.
    must(t.kubectl(&["delete", "fju", "orders"]));
    edit(json!({"suspend": true}), "Suspended");
    must(t.kubectl(&["delete", "fju", "upgrade"]));
    must(t.kubectl(&["delete", DEPLOYMENT]));
    must(t.kubectl(&[
        "delete",
        "deployments,services,configmaps",
        "-l",
        "app=orders",
        "--cascade=foreground",
    ]));
    edit(json!({"suspend": false}), "Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_node!(the_autoscaler_keeps_its_say, matrix());
fn the_autoscaler_keeps_its_say(t: &Node) {
    let _operator = StandIn::start(t);
    let spec =
        whole_job(t, "1.20", json!({"flinkConfiguration": {"job.autoscaler.enabled": "true"}}));
    t.apply(&spec).wait_for("Succeeded");
    let counting = || {
        let flink = t.flink("orders-rest", "1.20");
        flink.get(&format!("/jobs/{}", t.running_job(&flink).id))["vertices"][1].take()
    };
    let before = counting();
    assert_eq!(before["parallelism"], 1);

    let upgrade =
        t.apply(&with_args(&spec, counter(&["--version", "v2", "--sleep-in-main", "10"])));
    upgrade.wait_for("Checking");
    let data = json!({"parallelismOverrides": format!("{}:2", before["id"].as_str().unwrap())});
    let name = json!({"name": "autoscaler-orders"});
    must(t.apply_manifest(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": name, "data": data}),
    ));
    let history = upgrade.wait_for("Succeeded")["history"].to_string();
    assert!(history.contains("TargetRestarted"), "the check runs again: {history}");
    assert_eq!(counting()["parallelism"], 2);
    t.output.assert_continuous(&["v1", "v2"]);
}

on_node!(a_job_without_state_needs_no_exception_from_the_guard, matrix());
fn a_job_without_state_needs_no_exception_from_the_guard(t: &Node) {
    let _operator = StandIn::start(t);
    t.install_once();
    chart::install_rules(&t.release_namespace(), &t.name, json!({}));
    let job = json!({"entryClass": "counter.Stateless", "upgradeMode": "stateless"});
    let edit = json!({"job": job, "flinkConfiguration": apache::without_high_availability()});
    let mut spec = whole_job(t, "1.20", edit);
    spec["to"]["spec"] = edited(
        &spec["to"]["spec"],
        json!({"flinkConfiguration": apache::without_high_availability()}),
    );
    for version in ["v1", "v2"] {
        let spec = with_args(&spec, json!(["/data/alive", version]));
        let metadata = json!({"name": "orders", "labels": {"savegate.dev/guarded": "true"}});
        must(t.apply_manifest(&edited(&manifest(&spec), json!({"metadata": metadata}))));
        t.upgrade("orders").wait_for("Succeeded");
        eventually("its output", || (t.in_data("tail -1 alive").ok()? == version).then_some(()));
    }
    let edit = t.kubectl(&["patch", DEPLOYMENT, "--type=merge", "-p", r#"{"spec":{"image":"x"}}"#]);
    assert!(edit.unwrap_err().contains("Savegate"), "the guard was on");
}

on_node!(a_flink_session_job_starts_from_to_spec, matrix());
fn a_flink_session_job_starts_from_to_spec(t: &Node) {
    let (operator, flink) = session_job::start_cluster(t, "2.3");
    let jar = flink.jar("counter");
    operator.serve(&t.put_on_s3(&jar, "jars/orders-1.0.jar"), &jar);
    let to = json!({"jar": null, "args": null, "spec": apache::example(t, "session-job")["spec"]});
    let spec = session_job::spec(t, json!({"to": to, "firstStart": true}));
    let first = t.apply(&spec).wait_for("Succeeded");
    t.output.assert_continuous(&["v1"]);
    let restarted = t.apply(&edited(&spec, json!({"restartNonce": 1}))).wait_for("Succeeded");
    assert_ne!(restarted["jobId"], first["jobId"]);
    t.output.assert_continuous(&["v1"]);
    suspend_and_resume(t, &with_args(&spec, counter(&["--state", "seen"])));
}

// Flink is the fleet's stand-in, and the statuses are written as the operator would.
on_node!(adopting_200_jobs_restarts_none, matrix());
fn adopting_200_jobs_restarts_none(t: &Node) {
    install_crds();
    let flink = Arc::new(fleet::StandIn::default());
    (0..200).for_each(|index| flink.add_job("", &format!("job-{index}")));
    let (address, answering) =
        (t.get("nodes")["items"][0]["status"]["addresses"][0]["address"].clone(), flink.clone());
    let server =
        Proxy::start_on(address.as_str().unwrap(), "", move |request| answering.answer(request));
    let port: u16 = server.url.rsplit(':').next().unwrap().parse().unwrap();
    let name =
        json!({"name": "shared-rest", "labels": {"kubernetes.io/service-name": "shared-rest"}});
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Service", "metadata": name, "spec": {"ports": [{"name": "rest", "port": 8081}]}}),
        json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": name, "addressType": "IPv4",
            "ports": [{"name": "rest", "port": port}], "endpoints": [{"addresses": [address]}]}),
    ];
    let list = |items: &[Value]| json!({"apiVersion": "v1", "kind": "List", "items": items});
    let overview = http::get(&format!("{}/jobs/overview", server.url));
    for (index, job) in overview["jobs"].as_array().unwrap().iter().enumerate() {
        let mode = ["savepoint", "last-state", "stateless"][index % 3];
        let settings = json!({"state.savepoints.dir": t.s3_uri("savepoints"), "state.checkpoints.dir": t.s3_uri("checkpoints")});
        let status = json!({"jobStatus": {"jobId": job["jid"], "state": "RUNNING"}, "reconciliationStatus": {"state": "DEPLOYED"}});
        let spec = json!({"flinkConfiguration": settings, "job": {"upgradeMode": mode}});
        let own = json!({"metadata": {"name": job["name"]}, "spec": spec, "status": status});
        objects.push(edited(&apache::example(t, "session-job"), own));
    }
    must(t.apply_manifest(&list(&objects)));
    let specs = || {
        Vec::from_iter(
            t.get("flinksessionjobs")["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["spec"].clone()),
        )
    };
    let before = specs();

    t.install_once();
    must(t.apply_manifest(&adopt(t)));
    eventually("all to be adopted", || {
        let mut statuses = objects[2..].to_vec();
        for live in t.get("flinksessionjobs")["items"].as_array().unwrap() {
            let generation = &live["metadata"]["generation"];
            let own = statuses
                .iter()
                .position(|it| it["metadata"]["name"] == live["metadata"]["name"])
                .unwrap();
            statuses[own]["status"]["observedGeneration"] = generation.clone();
            if live["status"]["observedGeneration"] == *generation {
                statuses.remove(own);
            }
        }
        if !statuses.is_empty() {
            let file = t.write("statuses.json", &list(&statuses));
            must(t.kubectl(&["apply", "--server-side", "--subresource=status", "-f", &file]));
        }
        let phases = must(t.kubectl(&["get", "fju", "-o", "jsonpath={.items[*].status.phase}"]));
        assert!(!phases.contains("Refused"), "{}", must(t.kubectl(&["get", "fju", "-o", "wide"])));
        (phases.matches("Succeeded").count() == 200).then_some(())
    });
    assert_eq!(flink.stops.load(SeqCst), 0);
    let in_savepoint_mode = |it: &Value| edited(it, json!({"job": {"upgradeMode": "savepoint"}}));
    assert_eq!(specs(), Vec::from_iter(before.iter().map(in_savepoint_mode)));
}
