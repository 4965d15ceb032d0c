//! No version starts while another copy may run, and a name alone makes no job ours.

use std::fs::File;
use std::time::{Duration, Instant};

use super::*;
use crate::disruptions::Barrier;
use crate::harness::flink::Flink;
use crate::harness::wired::UPGRADE;

#[test]
fn a_job_that_someone_started_from_the_final_savepoint_gets_no_twin() {
    let w = wired("twin", "2.3");
    let old = newest_job(&w.t);
    let stop = Barrier::before(&w, "/stop");
    w.api.create(UPGRADE, &w.spec("v2"));
    stop.wait_until_reached(1);
    w.controller.restart_after(|| {
        stop.open();
        old.wait_for("FINISHED");
        let path = eventually("the final savepoint", || {
            let statistics = w.t.flink.get(&format!("/jobs/{}/checkpoints", old.id));
            let newest = &statistics["latest"]["savepoint"];
            let is_final = newest["checkpoint_type"] == "SYNC_SAVEPOINT";
            newest["external_path"].as_str().filter(|_| is_final).map(str::to_owned)
        });
        must(w.t.flink.submit(&w.version("by-hand", &[]), Some(&path))).running();
    });
    let status = w.api.outcome(UPGRADE);
    assert_eq!(w.jobs().len(), 2, "a second copy was started: {status}");
    assert_ended(&status, "Failed", "AnotherCopyRuns");
    w.assert_continuous(&["v1", "by-hand"]);
}

#[test]
fn a_namesake_that_ran_beside_the_job_is_never_stopped() {
    let t = watched("stranger", "1.20");
    let (v1, ours) = t.start_v1(&[]);
    let stranger = t.start(&version_aside(&t, "stranger", &[]));
    let by_id = json!({"target": {"session": {"jobName": null, "jobId": ours.id}}});
    t.apply(&spec(&t, &v1, &v1, by_id.clone())).wait_for("Succeeded");

    let path = must(ours.stop(&t.file_uri("by-hand"), "CANONICAL"));
    ours.wait_for("FINISHED");
    let restore = edited(&by_id, json!({"restoreFrom": {"path": path}}));
    let status = t.apply(&spec(&t, &v1, &t.version("v2", &[]), restore)).outcome();
    stranger.assert_never_interrupted();
    assert_eq!(status.phase(), "Succeeded", "{status}");
    t.output.assert_continuous(&["v1", "v2"]);
    aside(&t).assert_continuous(&["stranger"]);
}

#[test]
fn a_later_namesake_is_adopted_only_if_it_has_the_jobs_state() {
    let t = watched("namesake", "2.3");
    // Its checkpoint IDs run ahead of the job's, so they do not give its state away as foreign.
    let other_name = format!("{}-other", t.name);
    let other = ["--name", &other_name, "--checkpoints", "200"];
    let other = t.start(&version_aside(&t, "other", &other));
    let checkpoints = t.file_uri("checkpoints");
    let options = [&RETAIN[..], &["--checkpoint-dir", &checkpoints]].concat();
    let (v1, ours) = t.start_v1(&options);
    t.apply(&spec(&t, &v1, &v1, json!({}))).wait_for("Succeeded");
    cancel(&ours);
    let own_state = uri(&newest_checkpoint(&t));

    let foreign_state = must(other.stop(&t.file_uri("by-hand"), "CANONICAL"));
    let namesake = t.flink.submit(&version_aside(&t, "other", &[]), Some(&foreign_state));
    let namesake = must(namesake).running();
    aside(&t).wait_for_more("other");
    let release = spec(&t, &v1, &t.version("v2", &options), json!({}));
    let status = t.apply(&release).outcome();
    namesake.assert_never_interrupted();
    assert_acceptable(&status, "JobReplaced");

    cancel(&namesake);
    must(t.flink.submit(&v1, Some(&own_state))).running();
    t.output.wait_for_more("v1");
    t.apply(&edited(&release, json!({"retryNonce": 1}))).wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
    assert_eq!(copies(&t).len(), 1);
}

/// Upgrades a job that checkpoints every five minutes to a `v2` of that name, and deletes the
/// resource. Gives the spec, which has `restoreFrom.latest`.
fn upgrade_and_forget(t: &Scenario, name: &str) -> Value {
    let checkpoints = t.file_uri("checkpoints");
    let pause = "execution.checkpointing.min-pause=5min";
    let rare = ["--checkpoints", "300000", "--set", pause, "--checkpoint-dir", &checkpoints];
    let v1 = t.version("v1", &rare);
    t.start(&v1);
    let v2 = t.version("v2", &[&rare[..], &["--name", name]].concat());
    let spec = spec(t, &v1, &v2, json!({"restoreFrom": {"latest": true}}));
    t.apply(&spec).wait_for("Succeeded");
    must(t.kubectl(&["delete", "fju/upgrade"]));
    // As if two minutes had passed: long, but less than one interval.
    for file in snapshots(&t.dir) {
        let file = File::options().write(true).open(file).unwrap();
        let written = file.metadata().unwrap().modified().unwrap();
        file.set_modified(written - Duration::from_secs(120)).unwrap();
    }
    spec
}

#[test]
fn a_recreated_resource_knows_its_renamed_job() {
    let t = watched("renamed", "1.20");
    let spec = upgrade_and_forget(&t, &format!("{}-renamed", t.name));
    let job = newest_job(&t).running();
    let status = t.apply(&spec).outcome();
    assert_eq!(copies(&t), [&*job.id], "{status}");
    assert_eq!(status.phase(), "Succeeded", "{status}");
    job.assert_never_interrupted();
    job.checkpoint();
    let has_v2 = || t.output.lines().iter().any(|line| line.version == "v2");
    eventually("output from v2", || has_v2().then_some(()));
    assert_eq!(t.output.verdict(), crate::harness::output::flawless(&["v1", "v2"]));
}

#[test]
fn a_job_with_rare_checkpoints_is_not_started_on_a_second_cluster() {
    let t = watched("elsewhere", "1.20");
    let spec = upgrade_and_forget(&t, &t.name);
    let second = Flink::new("2.3");
    let jar = json!({"jar": format!("file://{}", second.jar("counter").display())});
    let moved = json!({"target": {"session": {"url": second.url}}, "from": jar, "to": jar});
    let upgrade = t.apply(&edited(&spec, moved));
    let waits = |status: &Status| {
        status.phase() == "Pending" && status.condition("Ready")["reason"] == "JobRunsElsewhere"
    };
    let mut status = upgrade.wait_until("a verdict", |it| waits(it) || it.is_final());
    let since = Instant::now();
    while waits(&status) && since.elapsed() < Duration::from_secs(8) {
        std::thread::sleep(Duration::from_secs(1));
        status = upgrade.status();
    }
    t.kill_controller();
    let started = must(second.jobs(&t.name));
    // The scenario tidies only its own cluster.
    started.iter().for_each(|job| drop(job.cancel()));
    assert!(started.is_empty(), "a second copy was started: {status}");
    assert!(waits(&status), "{status}");
    assert_eq!(copies(&t).len(), 1);
}
