//! Going back keeps the newest state, and leads to the version that ran before.

use super::*;

/// Options for a job that stays in its restart delay once `crash` has been called.
fn fragile(t: &Scenario) -> Vec<String> {
    let (marker, checkpoints) = (t.dir.join("crash"), t.file_uri("checkpoints"));
    let delay = "restart-strategy.fixed-delay.delay=1h";
    ["--crash-if", marker.to_str().unwrap(), "--checkpoint-dir", &checkpoints, "--set", delay]
        .map(str::to_owned)
        .into()
}

fn fragile_version(t: &Scenario, label: &str, options: &[&str]) -> Value {
    let fragile = fragile(t);
    t.version(label, &[&Vec::from_iter(fragile.iter().map(String::as_str)), options].concat())
}

fn crash(t: &Scenario) -> Job {
    let job = newest_job(t);
    std::fs::write(t.dir.join("crash"), "").unwrap();
    job.wait_for("RESTARTING");
    eventually("Flink's cache to show the failure", || {
        let failures = t.flink.get(&format!("/jobs/{}/exceptions", job.id));
        failures["exceptionHistory"]["entries"].get(0).map(drop)
    });
    job
}

/// Upgrades to a `v2` that commits output and then crashes once.
fn release_and_crash(t: &Scenario, options: &[&str]) {
    let (v1, _) = t.start_v1(&[]);
    let upgrade = t.apply(&spec(t, &v1, &fragile_version(t, "v2", options), json!({})));
    upgrade.wait_for("Succeeded");
    t.output.wait_for_more("v2");
    crash(t);
}

#[test]
fn a_rollback_during_a_restart_delay_keeps_the_newest_state() {
    let t = watched("restart_delay", "2.3");
    release_and_crash(&t, &[]);
    let said = must(ask(&t.name, "rollback"));
    t.output.assert_continuous(&["v1", "v2", "v1"]);
    assert!(said.starts_with("RolledBack"), "{said}");
    assert_eq!(copies(&t).len(), 1);
}

#[test]
fn a_rollback_copies_a_checkpoint_that_the_cancel_deletes() {
    let t = watched("restart_delay_unretained", "1.20");
    release_and_crash(&t, &DISCARD);
    let checkpoint = newest_checkpoint(&t);
    must(ask(&t.name, "rollback"));
    t.output.assert_continuous(&["v1", "v2", "v1"]);
    assert!(!checkpoint.exists() && copies(&t).len() == 1);
}

#[test]
fn a_checkpoint_is_the_jobs_own_even_if_its_path_does_not_say_so() {
    let t = watched("no_subdirectory", "2.3");
    let flat = ["--set", "execution.checkpointing.create-subdir=false"];
    let v1 = fragile_version(&t, "v1", &flat);
    t.start(&v1);
    t.output.wait_for_more("v1");
    let job = crash(&t);
    let checkpoint = newest_checkpoint(&t);
    assert!(!uri(&checkpoint).contains(&job.id), "{checkpoint:?}");

    let restore = json!({"restoreFrom": {"path": uri(&checkpoint)}});
    let status = t.apply(&spec(&t, &v1, &t.version("v2", &[]), restore)).outcome();
    assert!(checkpoint.exists(), "the only state was deleted: {status}");
    assert_ended(&status, "Refused", "CheckpointNotRetained");
    assert_eq!(copies(&t), [job.id]);
}

#[test]
fn a_rollback_after_a_resume_leads_to_the_version_that_was_suspended() {
    let t = watched("back_after_resume", "1.20");
    let (v1, _) = t.start_v1(&RETAIN);
    let release = |label, more| spec(&t, &v1, &t.version(label, &RETAIN), more);
    t.apply(&release("v2", json!({}))).wait_for("Succeeded");
    t.output.wait_for_more("v2");
    t.apply(&release("v2", json!({"suspend": true}))).wait_for("Suspended");
    t.apply(&release("v3", json!({}))).wait_for("Succeeded");
    t.output.wait_for_more("v3");
    cancel(&newest_job(&t));

    let written = |label| t.output.lines().iter().filter(|line| line.version == label).count();
    let before = ["v1", "v2"].map(|label| (label, written(label)));
    must(ask(&t.name, "rollback"));
    let writer = eventually("output", || before.into_iter().find(|it| written(it.0) > it.1));
    assert_eq!(writer.0, "v2");
    t.output.assert_continuous(&["v1", "v2", "v3", "v2"]);
}
