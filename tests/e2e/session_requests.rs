//! Suspending a job, and what a person can ask for from the command line.

use serde_json::json;

use crate::harness::{Scenario, edited, eventually, must, run, savegate};
use crate::table::{row, rows};

/// Metrics that a healthy job does not have. `data::records` sees them served.
const FOR_TROUBLE: [&str; 3] =
    ["savegate_state_lost", "savegate_freshness_missed", "savegate_job_unhealthy"];

fn ask(t: &Scenario, verb: &str) -> Result<String, String> {
    run(savegate().args([verb, "upgrade", "--namespace", &t.name, "--timeout", "170s"]))
}

on_flink!(suspend_and_resume_through_the_gate, flink_1_20 = "1.20");
fn suspend_and_resume_through_the_gate(t: &Scenario) {
    let (v1, old) = t.start_v1(&[]);
    let status =
        t.apply(&edited(&t.spec(&v1, &v1), json!({"suspend": true}))).wait_for("Suspended");
    assert_eq!(status.condition("Ready")["status"], "True");
    assert_eq!(old.state(), "FINISHED");

    let renamed = t.spec(&v1, &t.version("v2", &["--state", "seen"]));
    t.apply(&renamed).wait_for("Refused").finding("StateRenamed");
    assert_eq!(t.jobs().len(), 2, "the suspended version comes back");
    t.output.assert_continuous(&["v1"]);

    let status = t.apply(&t.spec(&v1, &t.version("v2", &[]))).wait_for("Succeeded");
    assert!(status["suspendedAt"].is_null(), "{status}");
    t.output.assert_continuous(&["v1", "v2"]);
}

on_flink!(savepoint_rollback_and_retry, flink_2_3 = "2.3");
fn savepoint_rollback_and_retry(t: &Scenario) {
    let (v1, _) = t.start_v1(&[]);
    let upgrade = t.apply(&t.spec(&v1, &v1));
    let before = upgrade.wait_for("Succeeded");
    assert!(ask(t, "rollback").unwrap_err().contains("No earlier version"));
    assert!(ask(t, "abort").unwrap_err().contains("no attempt is under way"));
    let path = must(ask(t, "savepoint"));
    must(run(savegate().args(["inspect", &path])));
    assert_eq!(upgrade.status()["conditions"], before["conditions"]);

    // A restoreFrom never rewinds a healthy job.
    let spec = edited(&t.spec(&v1, &t.version("v2", &[])), json!({"restoreFrom": {"path": path}}));
    let status = t.apply(&spec).wait_for("Succeeded");
    status.finding("RestoreFromIgnored");
    assert!(status["history"][1]["downtime"].is_string(), "{status}");
    t.output.assert_continuous(&["v1", "v2"]);

    assert!(must(ask(t, "rollback")).starts_with("RolledBack"));
    t.output.assert_continuous(&["v1", "v2", "v1"]);
    assert!(must(ask(t, "retry")).starts_with("Succeeded"));
    t.output.assert_continuous(&["v1", "v2", "v1", "v2"]);

    let get = |path: &str| t.served(path);
    assert_eq!([get("/healthz"), get("/readyz")], ["ok", "ok"]);
    let metrics = get("/metrics");
    for line in [
        r#"savegate_attempts_total{outcome="Succeeded",reason="Succeeded"} 3"#,
        r#"savegate_phase_duration_seconds_count{phase="Stopping"} 3"#,
        "savegate_downtime_seconds_count 3",
        "savegate_savepoint_size_bytes_count 3",
        r#"upgrade="upgrade",phase="Succeeded"} 1"#,
    ] {
        assert!(metrics.contains(line), "no {line} in {metrics}");
    }
    let monitoring = include_str!("../../charts/savegate/monitoring/alerts.yaml").to_owned()
        + include_str!("../../charts/savegate/monitoring/dashboard.json");
    let words = monitoring.split(|c: char| !c.is_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("savegate_")) {
        assert!(
            metrics.contains(&format!("\n{name}")) || FOR_TROUBLE.contains(&name),
            "the chart uses {name}, which is not served"
        );
    }
    must(t.kubectl(&["delete", "fju/upgrade"]));
    eventually("the resource's series to go", || {
        (!get("/metrics").contains(&t.name)).then_some(())
    });
}

on_flink!(a_savepoint_on_request_has_the_timers_on_the_heap, flink_2_3 = "2.3");
fn a_savepoint_on_request_has_the_timers_on_the_heap(t: &Scenario) {
    let v1 = row::version(t, "table", "v1", rows::TIMERS.0);
    let job = t.start(&v1);
    t.output.wait_for_more("v1");
    t.apply(&t.spec(&v1, &v1)).wait_for("Succeeded");
    let shown = must(run(savegate().args(["inspect", &must(ask(t, "savepoint"))])));
    assert!(shown.contains("processing_user-timers"), "{shown}");
    job.assert_never_interrupted();
}

on_flink!(abort_before_and_after_the_stop, flink_2_3 = "2.3");
fn abort_before_and_after_the_stop(t: &Scenario) {
    let (v1, old) = t.start_v1(&[]);
    let hold = t.dir.join("hold");
    std::fs::write(&hold, "").unwrap();
    let held = t.version("v2", &["--hold-main-if", hold.to_str().unwrap()]);
    let upgrade = t.apply(&t.spec(&v1, &held));
    upgrade.wait_for("Checking");
    assert!(must(ask(t, "abort")).starts_with("Refused"));
    std::fs::remove_file(hold).unwrap();
    old.assert_never_interrupted();

    let v2 = t.version("v2", &crate::harness::wired::QUIET);
    t.apply(&edited(&t.spec(&v1, &v2), json!({"confirm": {"stableFor": "15s"}})))
        .wait_for("Confirming");
    assert!(must(ask(t, "abort")).starts_with("RolledBack"));
    upgrade.status().finding("Aborted");
    t.output.assert_continuous(&["v1"]);
}
