//! Going back keeps the newest state, and leads to the version that ran before.

use super::*;

/// A job with these stays in its restart delay once `crash` has been called.
const FRAGILE: [&str; 4] =
    ["--crash-if", "/data/crash", "--set", "restart-strategy.fixed-delay.delay=1h"];

fn crash(cluster: &Cluster, job: &Job) {
    must(cluster.t.in_data("touch crash"));
    job.wait_for("RESTARTING");
    must(cluster.t.in_data("rm crash"));
    wait_until_unhealthy(&cluster.t.upgrade("upgrade"), "JobFailing");
}

on_each_platform!(a_rollback_after_a_resume_leads_to_the_suspended_version);
fn a_rollback_after_a_resume_leads_to_the_suspended_version(t: &Node, platform: Platform) {
    let (cluster, _) = Cluster::start(t, platform, &RETAIN);
    let v2 = cluster.release("v2", &RETAIN, json!({}));
    t.apply(&v2).wait_for("Succeeded");
    t.output.wait_for_more("v2");
    let (_, resume) = cluster.suspend(&v2);
    let upgrade = t.apply(&cluster.release("v3", &RETAIN, resume));
    upgrade.wait_for("Succeeded");
    t.output.wait_for_more("v3");

    cluster.take_down(&cluster.job());
    wait_until_unhealthy(&upgrade, "JobDown");
    must(ask(&t.name, "rollback"));
    t.output.assert_continuous(&["v1", "v2", "v3", "v2"]);
    assert_eq!(cluster.copies().len(), 1);
}

on_each_platform!(the_newest_state_is_never_given_up_unasked);
fn the_newest_state_is_never_given_up_unasked(t: &Node, platform: Platform) {
    let directory = t.s3_uri("flat");
    let flat =
        ["--checkpoint-dir", &directory, "--set", "execution.checkpointing.create-subdir=false"];
    let unretained = [&FRAGILE[..], &DISCARD, &flat].concat();
    let (cluster, _) = Cluster::start(t, platform, &unretained);
    a_rollback_during_a_restart_delay_keeps_the_newest_state(&cluster);
    let v1 = cluster.job();
    a_checkpoint_is_the_jobs_own_even_if_its_path_does_not_say_so(&cluster, &v1);
    a_cancelled_job_is_not_restarted_from_an_outdated_snapshot(&cluster, &v1);
}

fn a_rollback_during_a_restart_delay_keeps_the_newest_state(cluster: &Cluster) {
    let t = cluster.t;
    t.apply(&cluster.release("v2", &[&FRAGILE[..], &RETAIN].concat(), json!({})))
        .wait_for("Succeeded");
    t.output.wait_for_more("v2");
    crash(cluster, &cluster.job());
    must(ask(&t.name, "rollback"));
    t.output.assert_continuous(&["v1", "v2", "v1"]);
    assert_eq!(cluster.copies().len(), 1);
}

fn a_checkpoint_is_the_jobs_own_even_if_its_path_does_not_say_so(cluster: &Cluster, job: &Job) {
    let t = cluster.t;
    crash(cluster, job);
    let number = |path: &String| path.rsplit_once("/chk-")?.1.parse::<u64>().ok();
    let checkpoint = stored(t, "flat/").into_iter().max_by_key(number).expect("a checkpoint");
    assert!(!checkpoint.contains(&job.id), "{checkpoint}");

    let status = t.apply(&cluster.release("v3", &[], restoring(&checkpoint))).outcome();
    assert!(stored(t, "flat/").contains(&checkpoint), "the newest state was deleted: {status}");
    assert_ended(&status, "Refused", "CheckpointNotRetained");
    assert_eq!(cluster.copies(), [&*job.id]);
}

/// The cancel deletes the job's checkpoints, and leaves the one that it started from.
fn a_cancelled_job_is_not_restarted_from_an_outdated_snapshot(cluster: &Cluster, job: &Job) {
    let t = cluster.t;
    cluster.take_down(job);
    let edit = edited(&latest(), json!({"owner": "team-orders"}));
    let status = t.apply(&cluster.release("v1", &[], edit)).outcome();
    assert_eq!(cluster.copies(), [""; 0], "the job was started, and repeats its output: {status}");
    assert_acceptable(&status, "SnapshotOutdated");
    assert_eq!(t.output.verdict(), flawless(&["v1", "v2", "v1"]));
}
