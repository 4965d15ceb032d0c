use serde_json::json;

use super::*;
use crate::api::Role;
use crate::platform::Expected;

#[test]
fn a_start_pins_the_savepoint_under_a_precondition_and_adds_only_retention() {
    let resource = deployment(json!({}));
    let to =
        json!({"image": "orders:2", "flinkConfiguration": {"taskmanager.numberOfTaskSlots": 4}});
    let patch = resource.start_patch(&attempt("a", &resource, to), Some(SAVEPOINT));
    assert_eq!(patch["metadata"]["resourceVersion"], "70");
    assert_eq!(patch.get("status"), None);
    let job = json!({
        "state": "running",
        "initialSavepointPath": SAVEPOINT,
        "savepointRedeployNonce": 1,
        "allowNonRestoredState": false,
    });
    let configuration = json!({
        "taskmanager": {"numberOfTaskSlots": "4"},
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
        "savegate.retains-checkpoints": "true",
    });
    let spec = json!({"image": "orders:2", "flinkConfiguration": configuration, "job": job});
    assert_eq!(patch["spec"], spec);
}

#[test]
fn each_start_of_flink_2_has_a_result_store_of_its_own() {
    let store = |it: &OperatorResource| it.spec()["flinkConfiguration"].to_string();
    let (original, to) = (deployment(json!({"flinkVersion": "v2_3"})), json!({"image": "2"}));
    let mut attempt = attempt("a", &original, to.clone());
    let new = original.started(&attempt).closed();
    assert!(
        store(&new).contains("s3://state/results/unused-1")
            && new.runs(&version(to), &Default::default())
    );
    attempt.role = Role::Old;
    let old = store(&new.started(&attempt));
    assert!(old.contains("s3://state/results/unused-2") && !old.contains("unused-1"), "{old}");
}

#[test]
fn what_is_taken_out_of_to_returns_to_the_original() {
    let original = deployment(json!({}));
    let to = json!({"image": "orders:2", "args": ["x"], "patch": {"jobManager": {"replicas": 2}}});
    let first = original.started(&attempt("a", &original, to.clone())).reconciled("second");
    assert!(
        first.runs(&version(to), &Default::default())
            && !first.runs(&version(json!({"image": "orders:2"})), &Default::default())
    );

    let spec = first.started(&attempt("b", &first, json!({"parallelism": 3}))).spec().clone();
    assert_eq!((&spec["image"], &spec["job"]["parallelism"]), (&json!("orders:1"), &json!(3)));
    assert_eq!((spec["job"].get("args"), spec.get("jobManager")), (None, None));
    assert_eq!(spec["job"]["savepointRedeployNonce"], 2);
}

#[test]
fn an_owners_edit_between_attempts_is_the_new_original() {
    let original = deployment(json!({}));
    let first = original.started(&attempt("a", &original, json!({"image": "orders:2"})));
    let edited = first.patched(json!({"spec": {"image": "orders:hotfix"}}));
    assert_eq!(edited.spec_for(&Version::default())["image"], "orders:hotfix");
}

#[test]
fn a_rollback_returns_to_the_version_before_the_attempt() {
    let original = session_job(json!({}));
    let v2 = json!({"jar": "s3://b/2.jar", "sha256": "22"});
    let second = original.started(&attempt("a", &original, v2.clone())).reconciled("second");
    let mut third = attempt("b", &second, json!({"jar": "s3://b/3.jar", "entryClass": "Three"}));
    let failing = second.started(&third).reconciled("third");
    let cancelled = failing.patched(failing.cancel_patch(&third));
    assert_eq!(cancelled.spec()["job"]["state"], "suspended");

    third.role = Role::Old;
    assert_eq!(cancelled.version(&third, Role::Old).1.as_deref(), Some("22"));
    let back = cancelled.started(&third);
    let expected = second.with(json!({"spec": {"job": {"savepointRedeployNonce": 3}}}));
    assert_eq!(back.spec(), expected.spec());
    assert!(back.runs(&version(v2), &Default::default()));
    assert!(
        !back.runs(&version(json!({"jar": "s3://b/2.jar", "sha256": "33"})), &Default::default())
    );
    assert_eq!(back.spec_for(&Version::default())["job"]["jarURI"], "s3://b/1.jar");
}

#[test]
fn the_means_of_a_cancel_do_not_outlast_the_attempt() {
    let resource = deployment(json!({}));
    let attempt = attempt("a", &resource, json!({"image": "orders:2"}));
    let started = resource.started(&attempt);
    assert_eq!(started.spec()["job"]["allowNonRestoredState"], false);
    assert_eq!(started.closed().interference(&attempt, Expected::Start), None);

    let cancelled = started.patched(started.cancel_patch(&attempt));
    assert_eq!(cancelled.spec()["job"]["upgradeMode"], "last-state");
    let left = started.closed().with(json!({"spec": {"job": {"state": "suspended"}}}));
    assert_eq!(*cancelled.closed().spec(), left.permanent_spec());
    assert_eq!(started.closed().spec(), started.spec(), "any change would restart the job");
    assert_eq!(cancelled.closed().closing_patch(), None);
}

#[test]
fn the_nonce_differs_from_one_that_only_the_operator_remembers() {
    let resource = deployment(json!({"job": {"savepointRedeployNonce": 1}}))
        .patched(json!({"spec": {"job": {"savepointRedeployNonce": null}}}));
    assert_eq!(resource.started(&attempt("a", &resource, json!({}))).nonce(), Some(2));
}

#[test]
fn a_session_job_without_an_id_resumes_only_from_the_very_savepoint() {
    let nonce = |path: &str| {
        let job = json!({"jobId": null, "upgradeSavepointPath": path});
        let resource = session_job(json!({"job": {"state": "suspended"}}))
            .with(json!({"status": {"jobStatus": job}}));
        resource.started(&attempt("a", &resource, json!({}))).nonce()
    };
    assert_eq!((nonce(SAVEPOINT), nonce("s3://state/other")), (None, Some(1)));
}

#[test]
fn a_spec_of_any_shape_is_no_cause_for_a_panic() {
    let resource = deployment(json!({}));
    for odd in [json!(null), json!(7), json!([1]), json!({"spec": {"containers": [1, null]}})] {
        let patch = json!({"job": odd, "flinkConfiguration": odd, "podTemplate": odd});
        let to = json!({"args": [], "flinkConfiguration": {"a": 1}, "patch": patch});
        let started = resource.started(&attempt("a", &resource, to.clone()));
        assert_eq!(started.spec()["job"]["initialSavepointPath"], SAVEPOINT);
        assert!(
            super::super::pod::template("a", started.spec(), &[].into(), &Value::Null)["spec"]
                .is_object()
        );
        super::super::refusals::of_resource(&started, &version(to));
    }
}
