//! A FlinkDeployment, whose cluster the operator replaces for each version.

use super::*;
use crate::application::cluster::no_ha;
use crate::harness::apache::StandIn;
use crate::harness::flink::Job;

const DEPLOYMENT: &str = "flinkdeployment/orders";

pub fn start(t: &Node, version: &'static str, mode: &str) -> (StandIn, Job) {
    let operator = StandIn::start(t);
    let mut manifest = flink_deployment(t, version, json!({"mode": mode}));
    if mode == "standalone" {
        // The operator hides usrlib there, the only place where Flink looks for an entry class.
        let job =
            json!({"jarURI": "local:///opt/flink/jobs/counter.jar", "entryClass": "counter.Main"});
        let spec = json!({"flinkConfiguration": without_high_availability(), "job": job});
        manifest = edited(&manifest, json!({"spec": spec}));
    }
    must(t.apply_manifest(&manifest));
    t.install_once();
    t.output.wait_for_more("v1");
    (operator, t.running_job(&t.flink("orders-rest", version)))
}

pub fn spec(t: &Node, version: &str, to: Value) -> Value {
    let image = json!({"image": format!("localhost/flink:{version}-v2")});
    upgrade_spec(t, "deployment-upgrade", json!({"to": edited(&image, to), "accept": [no_ha()]}))
}

on_node!(releases, native_1_20("1.20", "native"), matrix_standalone_2_3("2.3", "standalone"));
fn releases(t: &Node, version: &'static str, mode: &str) {
    let (_operator, v1) = start(t, version, mode);

    // The API server's complaint quotes the whole resource.
    let misspelt = spec(t, version, json!({"patch": {"taskManagers": {"replicas": 2}}}));
    let status = t.apply(&misspelt).wait_for("Refused");
    assert!(status.finding("KubernetesRejected").to_string().contains("taskManagers"));
    assert!(!status.to_string().contains(SECRET), "{status}");

    let renamed = spec(t, version, json!({"args": args(&["--state", "seen"])}));
    // It admits only pods that have resources. The cluster's own take 2304Mi.
    must(t.kubectl(&["create", "quota", "room", "--hard=limits.memory=4352Mi,requests.cpu=1"]));
    let status = t.apply(&renamed).wait_for("Refused");
    must(t.kubectl(&["delete", "quota", "room"]));
    assert_eq!(status.codes("Error"), ["StateRenamed"]);
    assert_eq!(status.codes("Warning").contains(&"RestartRewinds"), mode == "standalone");
    assert_eq!(t.get(DEPLOYMENT)["metadata"]["generation"], 1);
    v1.assert_never_interrupted();

    let needy = args(&["--require-property", "region"]);
    let options = json!({"env.java.opts.jobmanager": "-Dregion=eu"});
    let v2 = spec(t, version, json!({"args": needy, "flinkConfiguration": options}));
    let status = t.apply(&v2).wait_for("Succeeded");
    assert_handed_back(t, DEPLOYMENT, &status);
    t.output.assert_continuous(&["v1", "v2"]);

    let crashing = json!({"args": args(&["--version", "v3", "--crash", "first-record"])});
    let status = t.apply(&spec(t, version, crashing)).wait_for("RolledBack");
    status.finding("TooManyRestarts");
    assert_handed_back(t, DEPLOYMENT, &status);
    assert_eq!(t.get(DEPLOYMENT)["spec"]["job"]["args"], needy);
    let image = t.get(DEPLOYMENT)["spec"]["image"].to_string();
    assert!(image.contains("-v2@sha256:") || !t.has_digests(), "{image}");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_node!(a_job_manager_that_never_starts, matrix());
fn a_job_manager_that_never_starts(t: &Node) {
    let _running = start(t, "2.3", "native");
    // That is the JobManager's own port.
    let clash = json!({"flinkConfiguration": {"metrics.internal.query-service.port": "6123"}});
    let status = t.apply(&spec(t, "2.3", clash)).wait_for("RolledBack");
    status.finding("JobFailed");
    assert_handed_back(t, DEPLOYMENT, &status);
    t.output.assert_continuous(&["v1"]);
}

on_node!(the_probe_neither_runs_the_job_nor_writes_its_volumes, matrix());
fn the_probe_neither_runs_the_job_nor_writes_its_volumes(t: &Node) {
    let (_operator, v1) = start(t, "2.3", "native");
    let refused = |to: Value, code: &str, cause: &str| {
        let status = t.apply(&spec(t, "2.3", to)).wait_for("Refused");
        assert!(status.finding(code)["message"].to_string().contains(cause), "{status}");
    };

    let job = "standalone-job --job-classname counter.Main --output /data/output";
    let script = format!("#!/bin/sh\nexec /docker-entrypoint.sh {job}");
    must(t.in_data(&format!("echo '{script}' >heedless; chmod +x heedless")));
    let heedless = json!({"flinkConfiguration": {"kubernetes.entry.path": "/data/heedless"}});
    refused(heedless, "ProbePodFailed", "exited with status 1");

    // The two probes now have to take turns.
    must(t.kubectl(&["create", "quota", "room", "--hard=limits.memory=3800Mi"]));
    let marking = json!({"args": args(&["--mark-main", "/data/mark", "--state", "seen"])});
    refused(marking.clone(), "ProgramFailed", "Read-only file system");
    must(t.kubectl(&["delete", "quota", "room"]));

    must(t.kubectl(&["annotate", DEPLOYMENT, "savegate.dev/probe-writes=data"]));
    refused(edited(&marking, json!({"parallelism": 1})), "StateRenamed", "seen");
    must(t.in_data("test -e mark"));
    v1.assert_never_interrupted();
}

on_node!(a_mount_that_fails_for_a_while_is_waited_for, matrix());
fn a_mount_that_fails_for_a_while_is_waited_for(t: &Node) {
    let _running = start(t, "2.3", "native");
    must(t.kubectl(&["create", "configmap", "late"]));
    let mut pod = t.get(DEPLOYMENT)["spec"]["podTemplate"].take();
    let volume = json!({"name": "late", "configMap": {"name": "late"}});
    pod["spec"]["volumes"].as_array_mut().unwrap().push(volume);
    let mounts = pod["spec"]["containers"][0]["volumeMounts"].as_array_mut().unwrap();
    mounts.push(json!({"name": "late", "mountPath": "/late"}));

    let upgrade = t.apply(&spec(t, "2.3", json!({"patch": {"podTemplate": pod}})));
    upgrade.wait_for("Stopping");
    must(t.kubectl(&["delete", "configmap", "late"]));
    upgrade.wait_for("Confirming");
    let says_error = || t.get(DEPLOYMENT)["status"]["jobManagerDeploymentStatus"] == "ERROR";
    eventually("the operator's complaint", || says_error().then_some(()));
    std::thread::sleep(std::time::Duration::from_secs(5));
    must(t.kubectl(&["create", "configmap", "late"]));
    upgrade.wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_node!(an_edit_and_a_restore, matrix());
fn an_edit_and_a_restore(t: &Node) {
    let _running = start(t, "1.20", "standalone");
    let slow = edited(&spec(t, "1.20", json!({})), json!({"confirm": {"stableFor": "5m"}}));
    let upgrade = t.apply(&slow);
    upgrade.wait_for("Confirming");
    t.output.wait_for_more("v2");
    let path = suspend(t, DEPLOYMENT);
    assert!(
        upgrade.wait_for("Failed").finding("TargetEdited")["message"].to_string().contains("owner")
    );

    // No cluster is left to tell the operator's defaults, and the probe must reach the store.
    eventually("the cluster to go", || t.kubectl(&["get", "service/orders-rest"]).err());
    let defaults = t.flink_properties();
    let store = defaults.lines().filter(|it| it.starts_with("s3."));
    let store = Value::from_iter(store.filter_map(|it| it.split_once(": ")));
    let to = json!({"args": args(&["--version", "v3"]), "flinkConfiguration": store});
    let v3 = spec(t, "1.20", to);
    let status =
        t.apply(&edited(&v3, json!({"restoreFrom": {"path": path}}))).wait_for("Succeeded");
    assert_handed_back(t, DEPLOYMENT, &status);
    t.output.assert_continuous(&["v1", "v2", "v3"]);
}
