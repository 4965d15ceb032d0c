//! The checks against brokers and tables, at their edges. `tests/e2e/data` has real ones.

use serde_json::json;

use super::*;
use crate::api::Period;

const SAVED_JOB: &str = "a";

fn judged(
    setup: &Setup,
    saved: serde_json::Value,
    around: ExternalState,
    moment: Moment,
) -> Vec<String> {
    let findings = judge_data(&DataCase {
        snapshot: &Snapshot { checkpoint_id: 5, ..setup.snapshot.clone() },
        connectors: &serde_json::from_value(saved).unwrap(),
        millis: Some(1000),
        new: Some(&setup.new),
        old: setup.old.as_ref(),
        external_state: &around,
        jobs: &["successor".to_owned()],
        moment,
    });
    assert!(findings.iter().all(|finding| finding.message.len() < 500), "{findings:?}");
    findings.iter().map(|finding| format!("{:?} {}", finding.severity, finding.code)).collect()
}

fn before_stop() -> Moment {
    let (likely_downtime, longest_downtime) = (Period::seconds(10), Period::seconds(600));
    Moment::BeforeStop { likely_downtime, longest_downtime }
}

#[test]
fn an_offset_must_lie_within_what_the_broker_holds() {
    let verdict = |setup: &Setup, next: i64, held: Option<std::ops::Range<i64>>, moment| {
        let position = |n| json!({"operator": source().id, "kind": "kafka", "topic": "t", "partition": n, "nextOffset": next});
        let offsets = (0..10_000).map(|n| (("t".to_owned(), n), held.clone())).collect();
        let brokers = vec![BrokerView { offsets, ..BrokerView::default() }];
        let saved = json!({"sourcePositions": Vec::from_iter((0..10_000).map(position))});
        judged(setup, saved, ExternalState { brokers, tables: vec![] }, moment).join(", ")
    };
    let usual = |next, held| verdict(&Setup::new(), next, held, Moment::BeforeRestore);
    assert_eq!([usual(10, Some(10..20)), usual(20, Some(10..20)), usual(-2, Some(5..9))], [""; 3]);
    assert_eq!(usual(8, Some(10..20)), "Error OffsetsExpired");
    assert_eq!(usual(9, Some(10..20)), "Warning OffsetsExpired");
    assert_eq!([usual(21, Some(10..20)), usual(1, None)], ["Error TopicRecreated"; 2]);
    assert_eq!(usual(-1, Some(0..0)), "Warning OffsetUnpinned");
    assert_eq!(verdict(&Setup::new(), -1, Some(0..0), before_stop()), "Error OffsetUnpinned");
    assert_eq!(
        verdict(&Setup::new(), 8, Some(10..20), Moment::AfterStop),
        "Warning OffsetsExpired"
    );
    assert_eq!(verdict(&Setup::new().to(vec![counter()]), 8, Some(10..20), before_stop()), "");
}

#[test]
fn only_the_abort_of_the_saved_transaction_is_a_loss() {
    let verdict_of = |now: Option<(bool, i16)>, began_at| {
        let now =
            now.map(|(aborted, epoch)| Transaction { aborted, producer_id: 7, epoch, began_at });
        let brokers =
            vec![BrokerView { transactions: [("t-0-5".into(), now)].into(), ..Default::default() }];
        let commit = json!({"operator": counter().id, "kind": "kafka", "checkpointId": 5,
            "transactionalId": "t-0-5", "producerId": 7, "epoch": 0});
        let around = ExternalState { brokers, tables: vec![] };
        judged(&Setup::new(), json!({"sinkCommits": [commit]}), around, Moment::BeforeRestore)
            .join("")
    };
    assert_eq!(verdict_of(Some((true, 1)), 61_000), "", "begun after the snapshot");
    assert_eq!(verdict_of(Some((true, 1)), 3000), "Error TransactionAborted", "clocks differ");
    let verdict = |now| verdict_of(now, 0);
    assert_eq!(verdict(Some((true, 1))), "Error TransactionAborted");
    assert_eq!([verdict(Some((false, 1))), verdict(Some((true, 3)))], [""; 2]);
    assert_eq!(verdict(None), "Warning TransactionForgotten");
}

#[test]
fn a_short_transaction_timeout_can_be_raised() {
    let verdict = |old: i64, new: i64| {
        let sink = |seconds: i64| {
            Some(ConnectorSettings {
                transaction_timeout_millis: Some(seconds * 1000),
                ..Default::default()
            })
        };
        let mut setup = Setup::new();
        (setup.old_op(1).connector, setup.new_op(1).connector) = (sink(old), sink(new));
        judged(&setup, json!({}), ExternalState::default(), before_stop()).join("")
    };
    assert_eq!(verdict(5, 5), "Error TransactionTimeout");
    assert_eq!([verdict(5, 900), verdict(60, 60)], ["Warning TransactionTimeout"; 2]);
    assert_eq!(verdict(600, 600), "");
}

#[test]
fn a_table_is_ahead_only_by_this_jobs_later_commits() {
    let is_ahead = |job: &str, operator: &str, checkpoint_id, millis, moment| {
        let operator_id = Some(OperatorId::from_uid(operator).to_string());
        let commit =
            TableCommit { snapshot_id: 1, millis, job_id: job.into(), operator_id, checkpoint_id };
        let table = TableView { name: "t".into(), location: String::new(), commits: vec![commit] };
        let sink = json!({"operator": counter().id, "kind": "iceberg", "jobId": SAVED_JOB, "checkpointIds": []});
        let around = ExternalState { brokers: vec![], tables: vec![table] };
        judged(&Setup::new(), json!({"sinkCommits": [sink]}), around, moment)
            == ["Error TableAhead"]
    };
    assert!(is_ahead(SAVED_JOB, "count", 6, 0, Moment::BeforeRestore));
    assert!(is_ahead("successor", "count", 6, 2000, Moment::AfterStop));
    assert!(is_ahead(SAVED_JOB, "count", i64::MAX, 0, before_stop()));
    assert!(!is_ahead(SAVED_JOB, "count", 5, 2000, Moment::AfterStop));
    assert!(!is_ahead(SAVED_JOB, "count", 6, 2000, before_stop()), "the job runs on");
    assert!(is_ahead(SAVED_JOB, "count", 500, -60_000, before_stop()), "the job has gone back");
    assert!(!is_ahead("ancestor", "count", 900, 0, Moment::BeforeRestore));
    assert!(!is_ahead("neighbour", "other", 900, 2000, Moment::BeforeRestore));
    assert!(!is_ahead("twin", "count", 900, 2000, Moment::AfterStop));
}
