//! `confirm.watchFor`: what takes a release back after it has succeeded, and what does not.

use std::fs;

use super::*;
use crate::harness::flink::OwnFlink;

fn watch(t: &Scenario, from: &Value, to: &Value, more: Value) -> (Value, Upgrade) {
    let confirm = json!({"confirm": {"watchFor": "1h", "maxRestarts": 1}});
    let spec = edited(&edited(&t.spec(from, to), confirm), more);
    let upgrade = t.apply(&spec);
    upgrade.wait_for("Succeeded");
    t.output.wait_for_more("v2");
    (spec, upgrade)
}

fn marker(t: &Scenario) -> String {
    t.dir.join("marker").display().to_string()
}

#[test]
fn a_release_that_fails_while_no_controller_runs_is_taken_back_and_stays_out() {
    let t = &watched("watched", "1.20");
    let (v1, _) = t.start_v1(&[]);
    let v2 = t.version("v2", &["--state", "count+last", "--crash-if", &marker(t)]);
    let (spec, upgrade) = watch(t, &v1, &v2, json!({}));
    assert!(message(&upgrade.status(), "ReversibleByDropping").contains("'last'"));

    t.kill_controller();
    fs::write(marker(t), "").unwrap();
    t.restart_controller();
    let status = taken_back(&upgrade);
    assert_eq!(
        (status.phase(), status.codes("Error")),
        ("RolledBack", vec!["TooManyRestarts"]),
        "{status}"
    );
    t.output.assert_continuous(&["v1", "v2", "v1"]);
    assert_ne!(status["versions"]["running"], status["versions"]["wanted"], "{status}");

    fs::remove_file(marker(t)).unwrap();
    t.apply(&edited(&spec, json!({"owner": "team-orders"}))).wait_for("RolledBack");
    must(t.kubectl(&["delete", "fju/upgrade"]));
    t.apply(&spec).wait_for("RolledBack");
    assert_eq!(states(t), ["FINISHED", "CANCELED", "RUNNING"]);

    must(plugin(t, &["retry", "upgrade"]));
    t.output.assert_continuous(&["v1", "v2", "v1", "v2"]);
}

on_both_flinks!(a_release_that_stops_checkpointing_is_taken_back, slow);
fn a_release_that_stops_checkpointing_is_taken_back(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let (timeout, tolerance) = (
        "execution.checkpointing.timeout=3s",
        "execution.checkpointing.tolerable-failed-checkpoints=9999",
    );
    let v2 = t.version("v2", &["--hang-if", &marker(t), "--set", timeout, tolerance]);
    let (_, upgrade) = watch(t, &v1, &v2, json!({"confirm": {"timeout": "40s"}}));
    fs::write(marker(t), "").unwrap();
    let status = taken_back(&upgrade);
    assert_eq!(
        (status.phase(), status.codes("Error")),
        ("RolledBack", vec!["CheckpointsStalled"]),
        "{status}"
    );
    t.output.assert_continuous(&["v1", "v2", "v1"]);
}

on_both_flinks!(a_failure_of_both_versions_is_not_blamed_on_the_release, slow);
fn a_failure_of_both_versions_is_not_blamed_on_the_release(t: &Scenario) {
    let fragile = ["--crash-if", &marker(t)];
    let (v1, _) = t.start_v1(&fragile);
    let (_, upgrade) = watch(t, &v1, &t.version("v2", &fragile), json!({}));
    fs::write(marker(t), "").unwrap();
    taken_back(&upgrade);
    upgrade.wait_until("the hint", |it| it.codes("Warning").contains(&"NotTheRelease"));
    let jobs = t.jobs().len();

    fs::remove_file(marker(t)).unwrap();
    t.output.assert_continuous(&["v1", "v2", "v1"]);
    assert_eq!((jobs, t.jobs().len()), (3, 3), "there is one way back, and no more");
}

on_both_flinks!(a_release_that_has_failed_for_good_is_taken_back, slow);
fn a_release_that_has_failed_for_good_is_taken_back(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let v2 =
        t.version("v2", &[&RETAIN[..], &["--crash-if", &marker(t), "--restarts", "0"]].concat());
    let accept = json!([{"code": "LessRecoverable", "reason": "it is meant to stay down"}]);
    let (_, upgrade) = watch(t, &v1, &v2, json!({"accept": accept}));
    fs::write(marker(t), "").unwrap();
    assert_eq!(taken_back(&upgrade).phase(), "RolledBack");
    t.output.assert_continuous(&["v1", "v2", "v1"]);
    assert_eq!(states(t), ["FINISHED", "FAILED", "RUNNING"]);
}

#[test]
#[ignore = "slow: run `make matrix`"]
fn matrix_2_3_one_lost_task_manager_is_no_failure() {
    let own = OwnFlink::start("2.3", "");
    let mut t = Scenario::on("lost_worker", own.flink.clone());
    t.flags = vec!["--watch-interval=1s".into()];
    let (v1, _) = t.start_v1(&[]);
    let (_, upgrade) =
        watch(&t, &v1, &t.version("v2", &[]), json!({"confirm": {"maxRestarts": 0}}));
    must(own.order("kill-taskmanager"));
    must(own.order("start-taskmanager"));
    let status =
        upgrade.wait_until("a recovery", |it| it["recoveries"] == 1 || it.phase() != "Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
    assert_eq!((status.phase(), upgrade.status().phase()), ("Succeeded", "Succeeded"), "{status}");
    assert_eq!(states(&t), ["FINISHED", "RUNNING"]);
}
