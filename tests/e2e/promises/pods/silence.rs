//! A JobManager that is silent, or a status that is missing, has said neither yes nor no.

use super::*;

/// A port of the JobManager that nothing listens on.
const CLOSED: u16 = 8099;

on_each_platform!(silence_costs_no_healthy_job);
fn silence_costs_no_healthy_job(t: &Node, platform: Platform) {
    let (cluster, v1) = Cluster::start(t, platform, &[]);
    let v2 = a_job_manager_that_is_silent_past_the_timeout_is_waited_for(&cluster, &v1);
    a_silent_cluster_is_not_one_without_a_job(&cluster, &v2);
    if platform != Platform::Application {
        a_resource_without_a_status_is_not_one_without_a_job(&cluster, &v2);
    }
    t.output.assert_continuous(&["v1", "v2"]);
}

/// A controller that runs would keep the connections that it has.
fn silence(cluster: &Cluster) {
    cluster.t.kill_controller();
    cluster.route_rest_to(CLOSED);
    cluster.t.restart_controller();
}

fn end_silence(cluster: &Cluster) {
    cluster.route_rest_to(8081);
    cluster.job();
}

fn a_job_manager_that_is_silent_past_the_timeout_is_waited_for(cluster: &Cluster, v1: &Job) -> Job {
    let t = cluster.t;
    // A cluster of the job's own has to start within it.
    let timeout = if cluster.platform == Platform::SessionJob { 30 } else { 75 };
    let confirm = json!({"timeout": format!("{timeout}s"), "stableFor": "15s"});
    let upgrade =
        t.apply(&cluster.release("v2", &[], json!({"confirm": confirm, "standby": "Disabled"})));
    upgrade.wait_for("Confirming");
    let v2 = cluster.job_after(v1);
    silence(cluster);
    let is_silent = |it: &Status| it["attempt"]["silence"]["since"].is_string();
    upgrade.wait_until("the silence to be met", |it| is_silent(it) || it.is_final());
    t.output.wait_for_more("v2");
    // The next controller may have to wait for the lease.
    std::thread::sleep(Duration::from_secs(timeout + 20));
    let status = upgrade.status();
    assert_eq!(status.phase(), "Confirming", "{status}");

    end_silence(cluster);
    upgrade.wait_for("Succeeded");
    cluster.assert_runs_alone(&v2);
    v2
}

fn a_silent_cluster_is_not_one_without_a_job(cluster: &Cluster, job: &Job) {
    let t = cluster.t;
    silence(cluster);
    wait_until_unhealthy(&t.upgrade("upgrade"), "JobUnreachable");
    let upgrade = t.apply(&cluster.release("v2", &[], latest()));
    assert_waits(&upgrade);

    end_silence(cluster);
    upgrade.wait_for("Succeeded");
    wait_until_healthy(&upgrade);
    cluster.assert_runs_alone(job);
}

/// As after a restore from a backup, which leaves each status out.
fn a_resource_without_a_status_is_not_one_without_a_job(cluster: &Cluster, job: &Job) {
    let (t, operator) = (cluster.t, cluster.operator());
    let pause = operator.pause();
    let resource = t.get(cluster.platform.resource());
    operator.write_status(&resource, &json!({}));
    let edit = edited(&latest(), json!({"owner": "team-orders"}));
    let upgrade = t.apply(&cluster.release("v2", &[], edit));
    let status = assert_waits(&upgrade);
    assert!(status["watch"]["trouble"].is_null(), "{status}");

    operator.write_status(&resource, &resource["status"]);
    drop(pause);
    upgrade.wait_for("Succeeded");
    cluster.assert_runs_alone(job);
}
