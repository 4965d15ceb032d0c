//! What is deleted, what is restored, and what counts as a recovery.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::recovery::{Verdict, judge, watch_after};
use super::*;
use crate::api::{RecoveryKind, SnapshotRef, Spec, Status, Watch};
use crate::flink::{Completed, Failure, JobHealth};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn ago(seconds: i64) -> Timestamp {
    NOW - SignedDuration::from_secs(seconds)
}

/// An attempt of as many days ago as is left of ten.
fn attempt(number: i64, outcome: &str) -> Record {
    let (time, stopped) = (MicroTime(ago((10 - number) * 86_400 + 1)), outcome != "Refused");
    let kind = if stopped { "stop" } else { "trial" };
    let phases = Vec::from_iter(stopped.then(|| json!({"phase": "Stopping", "at": time})));
    let job = if stopped { format!("job{number}") } else { "old".into() };
    let record = json!({
        "version": 1, "id": format!("a{number}"), "startedAt": time, "endedAt": time,
        "resource": {"namespace": "shop", "name": "orders", "uid": "u"},
        "outcome": outcome, "reason": "", "message": "", "logs": [format!("a{number}.log")],
        "attempt": {"directory": format!("s3://b/{number}"), "phases": phases, "previousJobId": "old",
            "jobId": job, "startedJobIds": [format!("job{number}")]},
        "before": {"checkpointDirectory": "s3://c/old"},
        "snapshot": {"path": format!("s3://b/{number}/{kind}/s")},
    });
    serde_json::from_value(record).unwrap()
}

fn expired(outcomes: &[&str], retention: Value, status: Value) -> (Vec<String>, Vec<String>) {
    let records: Vec<_> = (1..).zip(outcomes).map(|(n, outcome)| attempt(n, outcome)).collect();
    let spec: Spec =
        serde_json::from_value(json!({"target": {}, "to": {}, "retention": retention})).unwrap();
    let status = Status { job_id: Some("job".into()), ..serde_json::from_value(status).unwrap() };
    let mut expired = retention::expired(&Vec::from_iter(&records), &spec, &status, NOW);
    expired.directories.retain(|directory| !directory.ends_with("confirm"));
    expired.directories.sort();
    expired.files.sort();
    (expired.directories.iter().map(|it| it.replace("s3://b/", "")).collect(), expired.files)
}

#[test]
fn without_a_rule_only_trials_go_and_not_those_of_a_failure() {
    let status = json!({"savepoint": {"path": "s3a://b/4/trial/s"}});
    let (directories, files) =
        expired(&["Failed", "Succeeded", "Failed", "Refused"], json!({}), status);
    assert_eq!(directories, ["1/trial", "2/trial"]);
    assert!(files.is_empty());
    let (directories, _) = expired(&["Refused"], json!({}), json!({"phase": "Pending"}));
    assert!(directories.is_empty(), "a job that is down may have no other");
}

#[test]
fn no_rule_takes_the_way_back_or_what_the_job_started_from() {
    let outcomes = ["Succeeded", "Succeeded", "RolledBack", "Succeeded", "Failed"];
    let stops = |retention| {
        let (all, _) =
            expired(&outcomes, retention, json!({"wayBack": {"path": "s3://b/2/stop/s"}}));
        Vec::from_iter(all.into_iter().filter(|directory| directory.ends_with("stop")))
    };
    assert_eq!(stops(json!({"savepoints": 1})), ["1/stop", "3/stop"]);
    assert_eq!(stops(json!({"savepointDays": 1})), ["1/stop", "3/stop"]);
    assert_eq!(stops(json!({"savepoints": 3})), ["1/stop"]);
    assert_eq!(stops(json!({"savepoints": 1, "savepointDays": 8})), ["1/stop"]);
}

#[test]
fn records_expire_but_for_those_that_lead_to_the_job() {
    let outcomes = ["Succeeded", "Succeeded", "Refused", "Refused"];
    let files = |retention| expired(&outcomes, retention, json!({})).1;
    assert_eq!(files(json!({"logDays": 8})), ["a1.log", "a2.log"]);
    let mut records = files(json!({"recordDays": 1}));
    records.retain(|name| name.ends_with(".json"));
    assert_eq!(records, ["a1.json", "a3.json"]);
}

#[test]
fn latest_leads_to_no_failed_stop_and_to_no_job_that_started_empty() {
    let (mut cut_off, mut emptied) = (attempt(2, "Stopping"), attempt(3, "Failed"));
    cut_off.ended_at = None;
    let not_restored = crate::api::Finding::error(crate::upgrade::Code::NotRestored, "");
    emptied.attempt.as_mut().unwrap().findings.push(not_restored);
    let found = latest::directories([attempt(1, "Refused"), cut_off, emptied].iter());
    let has = |directory: &str| found.contains(directory);
    assert!(
        has("s3://c/old") && has("s3://b/2/stop") && has("s3://c/job2") && has("s3://b/3/stop")
    );
    assert!(!has("s3://b/1/stop") && !has("s3://c/job1") && !has("s3://c/job3"), "{found:?}");
}

#[test]
fn latest_leads_to_the_job_that_a_rollback_started() {
    let mut record = attempt(1, "RolledBack");
    let facts = record.attempt.as_mut().unwrap();
    facts.findings.push(crate::api::Finding::error(crate::upgrade::Code::NotRestored, ""));
    facts.started_job_ids.insert(0, "empty".into());
    let found = latest::directories([record].iter());
    assert!(found.contains("s3://c/job1") && !found.contains("s3://c/empty"), "{found:?}");
}

fn snapshot(id: i64, seconds_ago: i64) -> Completed {
    let path = format!("s3://c/chk-{id}");
    let snapshot = SnapshotRef { checkpoint_id: Some(id), ..SnapshotRef::at(path, None) };
    Completed { snapshot, at: ago(seconds_ago) }
}

fn watch() -> Watch {
    Watch { since: MicroTime(ago(100)), job_id: "job".into(), checkpoint_id: Some(6), alarm: None }
}

/// Of a job that failed 30 s ago, and has run for 20.
fn health(restored: Option<i64>, completed: &[Completed]) -> JobHealth {
    let (job_id, class, stack_trace) = ("job".to_owned(), "Boom".to_owned(), String::new());
    JobHealth {
        failures: vec![Failure {
            job_id: job_id.clone(),
            at: MicroTime(ago(30)),
            class,
            stack_trace,
        }],
        job_id,
        running: true,
        periodic: true,
        started_at: ago(200),
        changed_at: ago(20),
        restore: restored.map(|id| snapshot(id, 20)),
        completed: completed.to_vec(),
    }
}

#[test]
fn a_recovery_is_judged_by_what_was_restored_and_recorded_once() {
    let kind = |newest, health: JobHealth| {
        let Verdict::Back(recovery) = judge(&watch(), newest, &health, NOW) else { return None };
        assert_eq!(
            (recovery.restarts, recovery.recovery_time.unwrap().to_string()),
            (1, "10s".into())
        );
        let after = watch_after(&watch(), &recovery, &health);
        assert_eq!(judge(&after, None, &health, NOW), Verdict::Quiet);
        assert_eq!(after.alarm.is_some(), recovery.kind != RecoveryKind::Recovered);
        Some(recovery.kind)
    };
    assert_eq!(kind(Some(9), health(Some(9), &[snapshot(10, 5)])), Some(RecoveryKind::Recovered));
    assert_eq!(kind(Some(9), health(Some(9), &[snapshot(9, 40)])), None, "it may fail again");
    assert_eq!(kind(Some(9), health(Some(8), &[])), Some(RecoveryKind::CameBackStale));
    assert_eq!(kind(None, health(Some(5), &[])), Some(RecoveryKind::CameBackStale));
    assert_eq!(kind(None, health(None, &[])), Some(RecoveryKind::CameBackEmpty));
}

#[test]
fn a_failure_before_the_very_first_checkpoint_loses_nothing() {
    let kind = |periodic| {
        let health = JobHealth { periodic, ..health(None, &[snapshot(1, 5)]) };
        match judge(&Watch { checkpoint_id: None, ..watch() }, None, &health, NOW) {
            Verdict::Back(recovery) => recovery.kind,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!([kind(true), kind(false)], [RecoveryKind::Recovered, RecoveryKind::CameBackEmpty]);
}

#[test]
fn a_job_that_is_down_will_restore_its_last_checkpoint() {
    let down = JobHealth { running: false, ..health(Some(5), &[snapshot(9, 40)]) };
    assert_eq!(
        judge(&watch(), None, &down, NOW),
        Verdict::Unsettled(Some(snapshot(9, 0).snapshot))
    );
}

#[test]
fn a_newer_format_is_named_as_such() {
    assert!(parse(br#"{"version": 2}"#).unwrap_err().contains("newer Savegate"));
    assert!(parse(b"[").unwrap_err().contains("is no record"));
}

#[test]
fn the_committed_schema_matches_the_types() {
    let committed: Value =
        serde_json::from_str(include_str!("../../docs/record.schema.json")).unwrap();
    assert!(committed == json!(schemars::schema_for!(Record)), "it has drifted: run `make crds`");
}
