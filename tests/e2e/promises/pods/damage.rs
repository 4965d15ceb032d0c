//! A final savepoint that cannot be read is read again, and is never the only state.

use super::*;

/// Cuts a savepoint's `_metadata` short, and gives the file with its whole content.
fn damage(t: &Node, savepoint: &str) -> (String, Vec<u8>) {
    let file = format!("{savepoint}/_metadata");
    let whole = t.get_from_s3(&file);
    t.overwrite_on_s3(&file, &whole[..100]);
    (file, whole)
}

on_each_platform!(a_damaged_final_savepoint_loses_no_state);
fn a_damaged_final_savepoint_loses_no_state(t: &Node, platform: Platform) {
    let (cluster, v1) = Cluster::start(t, platform, &HOLD_STOP);
    one_that_arrives_late_is_read_again(&cluster, &v1);
    one_that_stays_damaged_leaves_a_fallback(&cluster, &cluster.job());
}

fn one_that_arrives_late_is_read_again(cluster: &Cluster, v1: &Job) {
    let t = cluster.t;
    let savepoint = stop_unattended(t, v1, &cluster.release("v2", &HOLD_STOP, json!({})));
    let (file, whole) = damage(t, &savepoint);
    t.restart_controller();
    let upgrade = t.upgrade("upgrade");
    upgrade.wait_for("Verifying");
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(t.output.verdict(), flawless(&["v1"]));

    t.overwrite_on_s3(&file, &whole);
    upgrade.wait_for("Succeeded");
    t.output.assert_continuous(&["v1", "v2"]);
}

fn one_that_stays_damaged_leaves_a_fallback(cluster: &Cluster, v2: &Job) {
    let t = cluster.t;
    let release = cluster.release("v3", &[], json!({"standby": "Disabled"}));
    damage(t, &stop_unattended(t, v2, &release));
    t.restart_controller();
    let status = t.upgrade("upgrade").outcome();
    assert_ended(&status, "Failed", "SavepointUnsound");
    assert_eq!(cluster.copies(), [""; 0]);
    assert_eq!(t.output.verdict(), flawless(&["v1", "v2"]));

    let advice = text(&status.finding("DecisionNeeded")["message"]);
    let offered = stored(t, "").into_iter().find(|path| advice.contains(path));
    let offered = offered.unwrap_or_else(|| panic!("nothing that exists is offered: {advice}"));
    assert!(offered.contains(&v2.id[..6]), "{offered} is not of the job that was stopped");
    must(run(savegate().envs(t.store_environment()).args(["inspect", &offered])));
}
