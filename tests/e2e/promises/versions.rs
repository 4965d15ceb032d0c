//! Success is only for a version that is known to run.

use super::*;

#[test]
fn a_recreated_resource_does_not_take_from_at_its_word() {
    let t = watched("stale_from", "2.3");
    let (v1, _) = t.start_v1(&[]);
    t.apply(&spec(&t, &v1, &t.version("v2", &[]), json!({}))).wait_for("Succeeded");
    t.output.wait_for_more("v2");
    must(t.kubectl(&["delete", "fju/upgrade"]));

    let status = t.apply(&spec(&t, &v1, &v1, json!({}))).wait_for("Succeeded");
    assert_eq!(t.jobs().len(), 3, "v2 still runs: {status}");
    t.output.assert_continuous(&["v1", "v2", "v1"]);
}

#[test]
fn an_unknown_job_is_taken_only_for_a_jar_that_builds_it() {
    let t = watched("unproven", "1.20");
    let (v1, job) = t.start_v1(&[]);
    let claim = |version: &Value| t.apply(&spec(&t, version, version, json!({}))).outcome();

    let absent = edited(&v1, json!({"jar": t.file_uri("absent.jar")}));
    assert_ended(&claim(&absent), "Refused", "JarUnavailable");
    assert_acceptable(&claim(&t.version("v1", &["--unrelated"])), "VersionUnproven");
    let status = claim(&v1);
    assert_eq!((status.phase(), &status["jobId"]), ("Succeeded", &json!(job.id)), "{status}");
    job.assert_never_interrupted();
    t.output.assert_continuous(&["v1"]);
}

#[test]
fn a_version_that_someone_stops_while_it_is_confirmed_is_no_success() {
    let t = watched("stopped_early", "2.3");
    let (v1, _) = t.start_v1(&[]);
    let slow = json!({"confirm": {"stableFor": "5m"}});
    let upgrade = t.apply(&spec(&t, &v1, &t.version("v2", &[]), slow));
    upgrade.wait_for("Confirming");
    t.output.wait_for_more("v2");
    must(newest_job(&t).stop(&t.file_uri("by-hand"), "CANONICAL"));

    let status = upgrade.wait_for("Failed");
    assert_eq!(status.condition("Ready")["status"], "False");
    assert_eq!((t.jobs().len(), copies(&t).len()), (2, 0));
    assert_eq!(t.output.verdict(), crate::harness::output::flawless(&["v1", "v2"]));
}
