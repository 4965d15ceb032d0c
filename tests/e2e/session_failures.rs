//! What happens when something goes wrong after the check.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::harness::proxy::Proxy;
use crate::harness::upgrade::Status;
use crate::harness::{Scenario, edited, must, run};

/// Runs the command of the choice whose text has these words, as a person would paste it.
fn choose(t: &Scenario, status: &Status, words: &str) {
    let choices = status.finding("DecisionNeeded")["fix"].as_str().unwrap();
    let choice = choices.lines().find(|line| line.contains(words)).expect(choices);
    let command = &choice[choice.find("kubectl ").unwrap()..];
    assert!(command.contains(&t.name));
    must(run(Command::new("sh").args(["-c", command])));
}

on_both_flinks!(a_crash_on_the_first_record_is_rolled_back, "1.20");
fn a_crash_on_the_first_record_is_rolled_back(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let spec = t.spec(&v1, &t.version("v2", &["--crash", "first-record"]));
    let spec = edited(&spec, json!({"confirm": {"maxRestarts": 1, "stableFor": "5s"}}));
    let status = t.apply(&spec).wait_for("RolledBack");
    assert!(status.finding("TooManyRestarts")["message"].to_string().contains("told to crash"));
    status.finding("OutputMayRepeat");
    assert_eq!(status.condition("Stalled")["status"], "True");
    t.output.assert_continuous(&["v1"]);
    let states: Vec<_> = t.jobs().iter().map(|job| job.state()).collect();
    assert_eq!(states, ["FINISHED", "CANCELED", "RUNNING"]);
    assert_eq!(status["jobId"], t.jobs()[2].id);
}

on_both_flinks!(a_held_release_is_corrected_from_its_checkpoint, "2.3");
fn a_held_release_is_corrected_from_its_checkpoint(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let retain = "execution.checkpointing.externalized-checkpoint-retention=RETAIN_ON_CANCELLATION";
    let v2 = t.version("v2", &["--crash", "after-checkpoint", "--restarts", "0", "--set", retain]);
    let accept = json!([{"code": "LessRecoverable", "reason": "it is meant to stay down"}]);
    let more = json!({"confirm": {"stableFor": "60s"}, "accept": accept, "onFailure": "Hold"});
    let upgrade = t.apply(&edited(&t.spec(&v1, &v2), more));
    let status = upgrade.wait_for("Failed");
    status.finding("JobFailed");
    assert_eq!(t.jobs().len(), 2);

    // The way on is a corrected version, from the checkpoint that the failed one left.
    let fix = json!({"spec": {"to": t.version("v3", &[]), "confirm": {"stableFor": "1s"}}});
    must(t.kubectl(&["patch", "fju/upgrade", "--type=merge", "-p", &fix.to_string()]));
    assert_eq!(upgrade.wait_for("Pending").condition("Ready")["reason"], "NoRunningJob");
    choose(t, &status, "Start `to`");
    upgrade.wait_for("Succeeded");
    t.output.wait_for_more("v3");
    let verdict = t.output.verdict();
    assert_eq!([verdict.missing, verdict.doubled, verdict.miscounted], [[0; 0]; 3]);
}

on_flink!(hold_leaves_the_choice_to_a_person, flink_1_20 = "1.20");
fn hold_leaves_the_choice_to_a_person(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let spec = t.spec(&v1, &t.version("v2", &["--crash", "first-record"]));
    let hold = json!({"onFailure": "Hold", "confirm": {"maxRestarts": 0, "stableFor": "5s"}});
    let upgrade = t.apply(&edited(&spec, hold));
    let status = upgrade.wait_for("Failed");
    assert_eq!(t.jobs().len(), 2);
    assert_ne!(t.jobs()[1].state(), "CANCELED");

    choose(t, &status, "Go back to");
    upgrade.wait_for("Succeeded");
    t.output.assert_continuous(&["v1"]);
    assert_eq!(t.jobs()[1].state(), "CANCELED");
}

on_both_flinks!(a_failed_stop_is_refused_and_can_be_retried, "1.20");
fn a_failed_stop_is_refused_and_can_be_retried(t: &Scenario) {
    let marker = t.dir.join("fail");
    std::fs::write(&marker, "").unwrap();
    let (v1, old) = t.start_v1(&["--fail-stop-if", marker.to_str().unwrap()]);
    let spec = t.spec(&v1, &t.version("v2", &[]));
    t.apply(&spec).wait_for("Refused").finding("StopFailed");
    t.output.assert_continuous(&["v1"]);
    assert_eq!((t.jobs().len(), old.state().as_str()), (1, "RUNNING"));

    std::fs::remove_file(marker).unwrap();
    t.apply(&edited(&spec, json!({"retryNonce": 1}))).wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_both_flinks!(a_savepoint_outlives_a_job_that_fails_while_stopping, "2.3");
fn a_savepoint_outlives_a_job_that_fails_while_stopping(t: &Scenario) {
    let (v1, old) = t.start_v1(&["--fail-after-stop"]);
    let status = t.apply(&t.spec(&v1, &t.version("v2", &[]))).wait_for("Succeeded");
    status.finding("StoppedUncleanly");
    assert_eq!(old.state(), "FAILED");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_flink!(an_unsound_final_savepoint_starts_nothing, flink_2_3 = "2.3");
fn an_unsound_final_savepoint_starts_nothing(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    // Cuts the file before the controller hears that the stop is complete.
    let flink = Proxy::start(&t.flink.url, |request| {
        let reply = request.forward();
        let text = String::from_utf8_lossy(&reply);
        let location = text.split("\"location\":\"file:").nth(1).and_then(|s| s.split('"').next());
        if let Some(path) = location.filter(|path| path.contains("/stop/")) {
            let file = std::fs::File::options().write(true).open(format!("{path}/_metadata"));
            file.unwrap().set_len(100).unwrap();
        }
        reply
    });
    let spec = t.spec(&v1, &t.version("v2", &[]));
    let upgrade = t.apply(&edited(&spec, json!({"target": {"session": {"url": flink.url}}})));
    let status = upgrade.wait_for("Failed");
    status.finding("SavepointUnsound");
    let decision = status.finding("DecisionNeeded");
    let message = decision["message"].as_str().unwrap();
    assert!(message.contains("/trial/") && message.contains("replay the input since"), "{message}");
    assert!(!decision["fix"].as_str().unwrap().contains("/stop/"), "{decision}");
    assert_eq!(t.jobs().len(), 1);
}

on_flink!(a_start_that_flink_rejects_is_rolled_back, flink_1_20 = "1.20");
fn a_start_that_flink_rejects_is_rolled_back(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let sent = AtomicBool::new(false);
    // The first start names a class that the jar lacks, as the check did not.
    let flink = Proxy::start(&t.flink.url, move |request| {
        if request.is("POST", "/run") && !sent.swap(true, Ordering::SeqCst) {
            let body = request.body().replace(r#""entryClass":null"#, r#""entryClass":"No""#);
            return request.with_body(&body).forward();
        }
        request.forward()
    });
    let spec = t.spec(&v1, &t.version("v2", &[]));
    let upgrade = t.apply(&edited(&spec, json!({"target": {"session": {"url": flink.url}}})));
    upgrade.wait_for("RolledBack").finding("StartRejected");
    t.output.assert_continuous(&["v1"]);
    assert_eq!(t.jobs().len(), 2);
}

on_flink!(deleting_the_resource_does_not_leave_the_job_down, flink_2_3 = "2.3");
fn deleting_the_resource_does_not_leave_the_job_down(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let spec = t.spec(&v1, &t.version("v2", &["--sleep-in-main", "1"]));
    t.apply(&spec)
        .wait_until("the stop", |status| !["Pending", "Checking"].contains(&status.phase()));
    must(t.kubectl(&["delete", "fju/upgrade"]));
    t.output.assert_continuous(&["v1", "v2"]);
    assert_eq!(t.jobs().len(), 2);
}
