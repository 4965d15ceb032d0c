//! Without high availability, configured by `FLINK_PROPERTIES`.

use std::process::Command;

use serde_json::{Value, json};

use super::cluster::*;
use crate::harness::{Node, edited, eventually, must, run};

const SECRET: &str = "correct-horse-battery";

fn job_manager_patch(container: Value) -> Value {
    json!({"patch": {"jobManager": {"template": {"spec": {"containers": [container]}}}}})
}

on_node!(refusals_leave_the_pods_alone, matrix());
fn refusals_leave_the_pods_alone(t: &Node) {
    let mut manifests = Manifests::new(t);
    manifests.flink_container()["env"] = json!([{"name": "PASSWORD", "value": SECRET}]);
    let job = manifests.start(t);
    let generations =
        || [JOB_MANAGER, TASK_MANAGER].map(|it| t.get(it)["metadata"]["generation"].take());
    let before = generations();
    let refused = |to: Value, code: &str, reason: &str| {
        let mut spec = spec(to);
        spec["onFailure"] = json!("Hold");
        let status = t.apply(&spec).wait_for("Refused");
        assert!(text(&status.finding(code)["message"]).contains(reason), "{status}");
        assert!(!status.to_string().contains(SECRET), "{status}");
    };

    t.apply(&spec(json!({"image": "localhost/flink:2.3-v1", "args": counter(&[])})))
        .wait_for("Succeeded");
    refused(
        json!({"args": counter(&["--allowNonRestoredState"])}),
        "InvalidSpec",
        "option of Flink",
    );
    refused(
        job_manager_patch(json!({"name": "flink", "resurces": {}})),
        "KubernetesRejected",
        "resurces",
    );
    let workers = json!({"template": {"spec": {"containers": [{"name": "flink", "volumeMounts": [{"name": "none", "mountPath": "/x"}]}]}}});
    refused(json!({"patch": {"taskManager": workers}}), "KubernetesRejected", "none");
    refused(json!({"image": "localhost/flink:never-built"}), "ProbePodFailed", "never-built");
    let env =
        json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "key"}}}]);
    refused(
        job_manager_patch(json!({"name": "flink", "env": env})),
        "ProbePodFailed",
        "\"absent\" not found",
    );
    let account = json!({"template": {"spec": {"serviceAccountName": "nobody"}}});
    refused(json!({"patch": {"jobManager": account}}), "ProbePodFailed", "nobody");
    let nowhere = json!({"template": {"spec": {"nodeSelector": {"no-such": "node"}}}});
    refused(json!({"patch": {"jobManager": nowhere}}), "ProbePodFailed", "cannot be scheduled");
    refused(json!({"args": counter(&["--state", "seen"])}), "StateRenamed", "seen");
    refused(json!({"parallelism": 3}), "TooFewSlots", "needs 3 slots");
    let unaccepted =
        edited(&spec(json!({"image": "localhost/flink:2.3-v2"})), json!({"accept": null}));
    assert_eq!(t.apply(&unaccepted).wait_for("Refused").codes("Error"), ["RestartRewinds"]);

    job.assert_never_interrupted();
    assert_eq!(generations(), before);
    t.output.assert_continuous(&["v1"]);
    let events = must(t.kubectl(&["get", "events", "--output=json"]));
    assert!(!events.contains(SECRET) && !t.controller_log().contains(SECRET));
    eventually("the probes to go", || {
        let kinds = "jobs,pods,configmaps,secrets";
        let left = t.kubectl(&["get", kinds, "--selector=savegate.dev/attempt"]);
        must(left).is_empty().then_some(())
    });

    must(t.in_data("touch hold-main"));
    let upgrade = t.apply(&spec(json!({"args": counter(&HOLDS)})));
    upgrade.wait_until("the gate", |status| status["attempt"]["step"] == "Gate");
    let probe = eventually("a probe that runs", || {
        let selectors = [
            "--selector=savegate.dev/probe,app=orders-jobmanager",
            "--field-selector=status.phase=Running",
        ];
        let found = t.kubectl(&["get", "pods", selectors[0], selectors[1], "--output=name"]);
        must(found).lines().next().map(str::to_owned)
    });
    let slices = t.get("endpointslices");
    let slices = slices["items"].as_array().unwrap().iter();
    let endpoints = slices.flat_map(|slice| slice["endpoints"].as_array().into_iter().flatten());
    let ready: Vec<_> = endpoints
        .filter(|it| it["conditions"]["ready"] == true)
        .map(|it| &it["targetRef"]["name"])
        .collect();
    assert_eq!(ready, [&pods(t, "orders-jobmanager")[0]["metadata"]["name"]]);
    assert_eq!(t.get(&probe)["metadata"]["ownerReferences"][0]["kind"], "Job");
    must(t.kubectl(&["set", "env", TASK_MANAGER, "EDITED=meanwhile"]));
    must(t.in_data("rm hold-main"));
    upgrade.wait_for("Refused").finding("WorkloadChanged");
    assert!(!t.list_s3("savepoints/").iter().any(|file| file.contains("/stop/")));
}

on_node!(an_upgrade_outlives_the_controller_and_a_crash_loop_is_rolled_back);
fn an_upgrade_outlives_the_controller_and_a_crash_loop_is_rolled_back(t: &Node) {
    let mut manifests = Manifests::new(t);
    manifests.add_arguments(&HOLDS);
    let old = manifests.start(t);
    t.output.wait_for_more("v1");

    let name = "a b; $(JOB_VERSION) $$ `id` *";
    let mut resource = example(t, "upgrade.yaml").remove(0);
    resource["spec"]["confirm"] = json!({"stableFor": "1s", "maxRestarts": 0});
    resource["spec"]["accept"] = json!([no_ha()]);
    resource["spec"]["to"]["secrets"] =
        json!([{"name": "NAME", "secretKeyRef": {"name": "job", "key": "user"}}]);
    resource["spec"]["to"]["args"] = counter(&["--name", &name.replace("a b", "$(NAME)")]);
    must(t.kubectl(&["create", "secret", "generic", "job", "--from-literal=user=a b"]));
    let upgrade = t.upgrade("orders");
    stop_unattended(t, &old, || {
        must(t.apply_manifest(&resource));
        t.upgrade("orders")
    });
    t.restart_controller();
    let status = upgrade.wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
    super::standby::assert_adopted(t);
    assert!(text(&status.finding("RestartRewinds")["message"]).contains("Accepted: "), "{status}");
    assert_eq!(status["job"]["name"], name);
    let image = pods(t, "orders-taskmanager")[0]["spec"]["containers"][0]["image"].to_string();
    assert!(image.contains("-v2@sha256:") || !t.has_digests(), "{image}");
    assert_eq!(setting(t, "execution.checkpointing.timeout"), "5 min");
    assert_eq!(setting(t, "parallelism.default"), "2");
    let limit = |t: &Node| {
        pods(t, "orders-taskmanager")[0]["spec"]["containers"][0]["resources"]["limits"].clone()
    };
    assert_eq!(limit(t)["memory"], "1280Mi");
    assert!(t.get(JOB_MANAGER)["metadata"]["ownerReferences"].is_null());

    // Flink's start script rejects this, so the JobManager never answers.
    resource["spec"]["to"] =
        json!({"flinkConfiguration": {"jobmanager.memory.process.size": "1m"}});
    must(t.apply_manifest(&resource));
    let status = upgrade.wait_for("RolledBack");
    assert!(text(&status.finding("TooManyRestarts")["message"]).contains(" exited "), "{status}");
    assert!(text(&status.finding("NoStandby")["message"]).contains(" exited "), "{status}");
    super::standby::assert_nothing_is_left(t);
    assert_eq!(limit(t)["memory"], "1280Mi");

    let (job, savepoints) = (t.running_job(&flink(t)), t.list_s3("savepoints/"));
    assert_eq!(status["jobId"], job.id);
    must(t.kubectl(&["delete", "fju/orders"]));
    must(t.uninstall());
    t.output.assert_continuous(&["v1", "v2"]);
    job.assert_never_interrupted();
    assert_eq!(t.list_s3("savepoints/"), savepoints);
}

on_node!(a_release_that_cannot_be_reached_commits_nothing, matrix());
fn a_release_that_cannot_be_reached_commits_nothing(t: &Node) {
    let old = Manifests::new(t).start(t);
    t.output.wait_for_more("v1");
    let to =
        json!({"image": "localhost/flink:2.3-v2", "flinkConfiguration": {"rest.port": "9091"}});
    let changes = json!({"standby": "Disabled", "confirm": {"timeout": "75s"}});
    let status = t.apply(&edited(&spec(to), changes)).wait_for("RolledBack");
    assert_ne!(status["jobId"], old.id);
    t.output.assert_continuous(&["v1"]);
}

on_node!(an_old_version_that_ran_again_is_stopped_and_no_success, matrix());
fn an_old_version_that_ran_again_is_stopped_and_no_success(t: &Node) {
    let mut manifests = Manifests::new(t);
    // Without checkpoints the revived job commits nothing, so the output can judge the restore.
    manifests.add_arguments(&[&HOLDS[..], &["--checkpoints", "off"]].concat());
    let old = manifests.start(t);
    let mut spec = spec(json!({"image": "localhost/flink:2.3-v2", "args": counter(&[])}));
    let result = stop_unattended(t, &old, || t.apply(&spec));
    revive_job_manager(t, &result);
    t.running_job(&flink(t));

    t.restart_controller();
    let status = t.upgrade("upgrade").wait_for("Failed");
    status.finding("OldVersionRevived");
    super::standby::assert_nothing_is_left(t);
    assert_eq!(pods(t, "orders-taskmanager").len(), 0);

    let path = text(&status["savepoint"]["path"]);
    assert!(text(&status.finding("DecisionNeeded")["fix"]).contains(path), "{status}");
    spec["restoreFrom"] = json!({"path": path});
    t.apply(&spec).wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_node!(a_tag_that_moves_changes_neither_the_start_nor_the_rollback, matrix());
fn a_tag_that_moves_changes_neither_the_start_nor_the_rollback(t: &Node) {
    let [old_tag, new_tag] = ["old", "new"].map(|it| format!("localhost/flink:{}-{it}", t.name));
    let point = |tag: &str, version: &str| {
        let image = format!("localhost/flink:2.3-{version}");
        must(run(
            Command::new("ctr").args(["-n", "k8s.io", "images", "tag", "--force", &image, tag])
        ));
    };
    point(&old_tag, "v1");
    point(&new_tag, "v2");
    let mut manifests = Manifests::new(t);
    manifests.pods().into_iter().for_each(|pod| pod["containers"][0]["image"] = json!(old_tag));
    manifests.add_arguments(&HOLDS);
    manifests.start(t);
    let in_place =
        |to| edited(&spec(to), json!({"standby": "Disabled", "confirm": {"maxRestarts": 0}}));

    point(&old_tag, "v2");
    let crashing = json!({"image": new_tag, "args": counter(&["--crash", "first-record"])});
    t.apply(&in_place(crashing)).wait_for("RolledBack");
    t.output.assert_continuous(&["v1"]);

    must(t.in_data("touch hold-stop"));
    let upgrade = t.apply(&in_place(json!({"image": new_tag})));
    upgrade.wait_for("Stopping");
    point(&new_tag, "v1");
    must(t.in_data("rm hold-stop"));
    let job = upgrade.wait_for("Succeeded")["jobId"].clone();
    t.output.assert_continuous(&["v1", "v2"]);

    let again = edited(&in_place(json!({"image": new_tag})), json!({"retryNonce": 1}));
    assert_eq!(t.apply(&again).wait_for("Succeeded")["jobId"], job);
}
