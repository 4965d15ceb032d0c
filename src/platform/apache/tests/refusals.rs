use serde_json::json;

use super::super::refusals::{of_cluster, of_resource};
use super::*;

fn codes(resource: &OperatorResource, to: Value) -> Vec<String> {
    of_resource(resource, &version(to)).into_iter().map(|finding| finding.code).collect()
}

#[test]
fn each_route_that_shows_in_the_resource_is_refused() {
    let env =
        json!([{"name": "FLINK_PROPERTIES", "value": "a: b\nexecution.savepoint.path: /old"}]);
    let template = json!({"podTemplate": {"spec": {"containers": [{"env": env}]}}});
    let args = |args: Value| json!({"mode": "standalone", "job": {"args": args}});
    for (edit, code) in [
        (json!({"job": {"upgradeMode": null}}), "StatelessUpgradeMode"),
        (json!({"job": {"upgradeMode": "stateless"}}), "StatelessUpgradeMode"),
        (json!({"job": {"upgradeMode": "last-state"}}), "LastStateUpgradeMode"),
        (json!({"job": {"savepointRedeployNonce": 4}}), "RedeployNonceSet"),
        (json!({"job": {"allowNonRestoredState": true}}), "UnclaimedStateIgnored"),
        (json!({"job": {"jarURI": "s3://b/j.jar"}}), "TargetUnusable"),
        (json!({"job": null}), "TargetUnusable"),
        (json!({"jobManager": template}), "RestorePathSet"),
        (template, "RestorePathSet"),
        (args(json!(["--fromSavepoint", "/old"])), "RestorePathSet"),
        (args(json!(["-n"])), "UnclaimedStateIgnored"),
        (args(json!(["-Dexecution.state-recovery.claim-mode=CLAIM"])), "ClaimModeSet"),
        (args(json!(["-D", "$internal.pipeline.job-id=1"])), "JobIdFixed"),
    ] {
        assert_eq!(codes(&deployment(edit.clone()), json!({})), [code], "{edit}");
    }
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "FlinkBlueGreenDeployment"}]}});
    assert_eq!(codes(&deployment(json!({})).with(owner), json!({})), ["TargetUnusable"]);
    let nonce = json!({"job": {"savepointRedeployNonce": 4}});
    assert_eq!(codes(&session_job(nonce), json!({})), ["RedeployNonceSet"]);
}

#[test]
fn configuration_is_judged_flat_or_nested_and_wherever_it_comes_from() {
    for (key, value, code) in [
        ("execution.savepoint.ignore-unclaimed-state", "true", "UnclaimedStateIgnored"),
        ("execution.state-recovery.ignore-unclaimed-state", "true", "UnclaimedStateIgnored"),
        ("execution.state-recovery.path", "/old", "RestorePathSet"),
        ("execution.savepoint.path", "/old", "RestorePathSet"),
        ("execution.state-recovery.claim-mode", "CLAIM", "ClaimModeSet"),
        ("execution.savepoint-restore-mode", "CLAIM", "ClaimModeSet"),
        (
            "execution.state-recovery.without-channel-state.checkpoint-id",
            "3",
            "ChannelStateIgnored",
        ),
        ("$internal.pipeline.job-id", "1", "JobIdFixed"),
        ("kubernetes.operator.job.drain-on-savepoint-deletion", "true", "UnsafeOperatorSetting"),
        ("kubernetes.operator.job.restart.failed", "TRUE", "UnsafeOperatorSetting"),
    ] {
        let nested = key.rsplit('.').fold(json!(value), |inner, part| json!({part: inner}));
        for configuration in [json!({key: value}), nested] {
            let edit = json!({"flinkConfiguration": configuration});
            assert_eq!(codes(&session_job(edit.clone()), json!({})), [code], "{edit}");
            assert_eq!(codes(&deployment(json!({})), json!({"patch": edit})), [code], "{edit}");
            assert_eq!(codes(&deployment(json!({})), edit.clone()), [code], "{edit}");
        }
    }
}

#[test]
fn to_cannot_steer_the_operator() {
    let resource = deployment(json!({"taskManager": {"replicas": 2}}));
    for (to, code) in [
        (json!({"patch": {"job": {"upgradeMode": "stateless"}}}), "InvalidSpec"),
        (json!({"patch": {"job": {"initialSavepointPath": "/old"}}}), "InvalidSpec"),
        (json!({"patch": {"job": {"state": "suspended"}}}), "InvalidSpec"),
        (json!({"patch": {"mode": "standalone"}}), "InvalidSpec"),
        (json!({"parallelism": 4}), "InvalidSpec"),
        (json!({"patch": {"taskManager": {"replicas": 0}}}), "InvalidSpec"),
        (
            json!({"flinkConfiguration": {"high-availability.type": "none"}}),
            "UnsafeOperatorSetting",
        ),
    ] {
        assert_eq!(codes(&resource, to.clone()), [code], "{to}");
    }
}

#[test]
fn what_savegate_wrote_itself_is_not_refused() {
    let resource = deployment(json!({"job": {"args": ["-s", "a job's own option"]}}));
    let attempt = attempt("a", &resource, json!({"image": "orders:2"}));
    let started = resource.started(&attempt);
    for resource in [started.patched(started.cancel_patch(&attempt)), started, resource] {
        assert_eq!(codes(&resource, json!({"image": "orders:3"})), [""; 0]);
    }
}

#[test]
fn inherited_settings_count_unless_they_only_tell_of_the_last_start() {
    let codes = |resource: &OperatorResource, pairs: &[(&str, &str)]| -> Vec<String> {
        let effective = pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        of_cluster(resource, &effective).into_iter().map(|finding| finding.code).collect()
    };
    let (native, standalone) = (deployment(json!({})), deployment(json!({"mode": "standalone"})));
    let available = ("high-availability.type", "kubernetes");
    let last_start =
        [available, ("execution.savepoint.path", "/s"), ("$internal.pipeline.job-id", "1")];
    assert_eq!(codes(&native, &last_start), [""; 0]);
    let lenient = [available, ("execution.state-recovery.ignore-unclaimed-state", "true")];
    assert_eq!(codes(&native, &lenient), ["UnclaimedStateIgnored"]);
    assert_eq!(codes(&session_job(json!({})), &lenient), ["UnclaimedStateIgnored"]);
    assert_eq!(codes(&standalone, &lenient), [""; 0]);
}
