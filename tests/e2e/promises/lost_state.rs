//! A job that has lost its state is no success, and the last good snapshot outlives the loss.

use super::*;

#[test]
fn resuming_does_not_bless_a_job_that_was_started_empty() {
    let t = watched("resumed_empty", "1.20");
    let (v1, _) = t.start_v1(&[]);
    let suspended = t.apply(&spec(&t, &v1, &v1, json!({"suspend": true}))).wait_for("Suspended");
    let empty = start_empty(&t);

    assert_ended(&t.apply(&spec(&t, &v1, &v1, json!({}))).outcome(), "Refused", "CameBackEmpty");
    assert_eq!(copies(&t), [&*empty.id]);

    let restore = json!({"restoreFrom": {"path": suspended["suspendedAt"]["path"]}});
    let status = t.apply(&spec(&t, &v1, &t.version("v2", &[]), restore)).wait_for("Succeeded");
    assert_eq!(json!(copies(&t)), json!([status["jobId"]]));
    assert!(status["watch"]["alarm"].is_null(), "{status}");
    t.output.assert_continuous(&["v1", "v2"]);
}

#[test]
fn a_release_over_an_emptied_job_waits_for_consent() {
    let t = watched("released_empty", "2.3");
    let (v1, _) = t.start_v1(&[]);
    let upgrade = t.apply(&spec(&t, &v1, &t.version("v2", &[]), json!({})));
    let way_back = upgrade.wait_for("Succeeded")["wayBack"].clone();
    assert!(way_back["path"].is_string(), "{way_back}");
    cancel(&newest_job(&t));
    let empty = start_empty(&t);
    wait_for_alarm(&upgrade, "CameBackEmpty");

    let assert_held_back = |status: Status| {
        empty.assert_never_interrupted();
        assert_acceptable(&status, "CameBackEmpty");
        assert_eq!(status["watch"]["alarm"], "CameBackEmpty");
        assert_eq!(status["wayBack"], way_back);
    };
    let release = spec(&t, &v1, &version_aside(&t, "v3", &[]), json!({}));
    assert_held_back(t.apply(&release).outcome());
    ask(&t.name, "retry").unwrap_err();
    assert_held_back(upgrade.status());
    must(run(savegate().args(["inspect", way_back["path"].as_str().unwrap()])));

    let consent = accepting("CameBackEmpty", "the counts are rebuilt");
    let status = t.apply(&edited(&release, consent)).wait_for("Succeeded");
    assert!(status["watch"]["alarm"].is_null(), "{status}");
    aside(&t).assert_continuous(&["empty", "v3"]);
    assert_eq!(copies(&t).len(), 1);
}

#[test]
fn the_trial_is_kept_and_offered_when_a_failed_stop_empties_the_job() {
    let t = watched("emptied_by_stop", "1.20");
    let marker = t.dir.join("fail");
    std::fs::write(&marker, "").unwrap();
    let v1 = t.version("v1", &["--checkpoints", "off", "--fail-stop-if", marker.to_str().unwrap()]);
    let old = t.start(&v1);
    let release = spec(&t, &v1, &t.version("v2", &[]), json!({"retention": {"savepoints": 1}}));
    let upgrade = t.apply(&release);
    let first = upgrade.outcome();
    let trial = snapshots(&t.dir.join("savepoints")).into_iter().next().expect("the trial");

    std::fs::remove_file(marker).unwrap();
    old.running();
    let retried = ask(&t.name, "retry");
    assert!(retried.is_err(), "the emptied job was upgraded: {retried:?}");
    assert_ended(&first, "Failed", "CameBackEmpty");
    let notes = ["findings", "conditions"].map(|list| first[list].as_array().unwrap().clone());
    let is_decision = |it: &&Value| [&it["code"], &it["type"]].contains(&&json!("DecisionNeeded"));
    let decision = json!(notes.iter().flatten().filter(is_decision).collect::<Vec<_>>());
    let name = trial.parent().unwrap().to_str().unwrap();
    assert!(decision.to_string().contains(name), "{name} is not offered in {first}");
    // A controller that starts applies the rules of retention.
    t.restart_controller();
    ask(&t.name, "retry").unwrap_err();
    assert_ended(&upgrade.status(), "Refused", "CameBackEmpty");
    assert!(trial.exists(), "the only good state was deleted");

    t.apply(&edited(&release, json!({"restoreFrom": {"path": uri(&trial)}}))).wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
    assert_eq!(copies(&t).len(), 1);
}

#[test]
fn a_cancelled_job_is_not_restarted_from_an_outdated_savepoint_unasked() {
    let t = watched("outdated", "2.3");
    let (v1, _) = t.start_v1(&[]);
    let release =
        spec(&t, &v1, &t.version("v2", &DISCARD), json!({"restoreFrom": {"latest": true}}));
    t.apply(&release).wait_for("Succeeded");
    t.output.wait_for_more("v2");
    cancel(&newest_job(&t));

    let edit = edited(&release, json!({"owner": "team-orders"}));
    let status = t.apply(&edit).outcome();
    assert_eq!(t.jobs().len(), 2, "the job was started, and repeats its output: {status}");
    assert_acceptable(&status, "SnapshotOutdated");

    let consent = accepting("SnapshotOutdated", "the sink takes duplicates");
    t.apply(&edited(&edit, consent)).wait_for("Succeeded");
    t.output.wait_for_more("v2");
    let verdict = t.output.verdict();
    assert_eq!([verdict.missing, verdict.miscounted], [[0; 0]; 2]);
    assert!(!verdict.doubled.is_empty(), "the savepoint was not outdated");
}
