//! How a job that has restarted is judged, and what `Ready` says of it.

use super::*;
use crate::upgrade::health::{Continuity, continuity};

/// Of a job that the line has seen at checkpoint 12, 100 seconds ago.
fn upgraded() -> Story {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.waits(100);
    story
}

/// It failed 30 seconds ago, and has run for 20.
fn back_from(story: &Story, restored: Option<i64>) -> JobHealth {
    let job = story.healthy();
    let restored = restored.map(|id| checkpoint(&job.job_id, id));
    job.restarted(story.ago(30), restored)
}

#[test]
fn a_recovery_is_judged_by_what_was_restored_and_recorded_once() {
    let kind = |newest, restored, completed: Option<(i64, i64)>| {
        let mut story = upgraded();
        let mut job = back_from(&story, restored);
        if let Some((id, seconds)) = completed {
            job = job.checkpointed(id, story.ago(seconds));
        }
        let Outlook::Back(recovery) = story.watches(Some(job.clone()), newest) else { return None };
        assert_eq!((recovery.restarts, recovery.recovery_time), (1, Some(Period::seconds(10))));
        assert_eq!(story.watches(Some(job), None), Outlook::Quiet);
        assert_eq!(story.status().recoveries, 1);
        assert_eq!(story.line().alarm().is_some(), recovery.kind != RecoveryKind::Recovered);
        Some(recovery.kind)
    };
    assert_eq!(kind(Some(19), Some(19), Some((20, 5))), Some(RecoveryKind::Recovered));
    assert_eq!(kind(Some(19), Some(19), Some((19, 40))), None, "it may fail again");
    assert_eq!(kind(Some(19), Some(18), None), Some(RecoveryKind::CameBackStale));
    assert_eq!(kind(None, Some(11), None), Some(RecoveryKind::CameBackStale));
    assert_eq!(kind(None, None, None), Some(RecoveryKind::CameBackEmpty));
}

#[test]
fn a_failure_before_the_very_first_checkpoint_loses_nothing() {
    let kind = |checkpoint_interval| {
        let mut story = Story::new(json!({"dryRun": true}));
        let job = JobHealth { checkpoint_interval, ..story.healthy() };
        story.runs_until(Some(job.clone()), END);
        story.waits(100);
        let job = job.restarted(story.ago(30), None).checkpointed(1, story.ago(5));
        match story.watches(Some(job), None) {
            Outlook::Back(recovery) => recovery.kind,
            other => panic!("{other:?}"),
        }
    };
    let kinds = [kind(Some(Period::seconds(60))), kind(None)];
    assert_eq!(kinds, [RecoveryKind::Recovered, RecoveryKind::CameBackEmpty]);
}

#[test]
fn a_job_that_is_down_will_restore_its_last_checkpoint() {
    let mut story = upgraded();
    let job = back_from(&story, Some(15)).checkpointed(19, story.ago(10));
    let last = job.completed[0].snapshot.clone();
    let down = JobHealth { running: false, ..job };
    assert_eq!(story.watches(Some(down), None), Outlook::Unsettled(Some(last)));
}

#[test]
fn another_job_carries_the_state_on_only_if_it_restored_a_snapshot_of_the_line() {
    use Continuity::{Back, Unproven};
    let story = upgraded();
    let ours = story.healthy().job_id;
    let judged = |target: Value, restored: Option<SnapshotRef>| {
        let at = story.ago(50);
        let restore = restored.map(|snapshot| Completed { snapshot, at });
        let job = JobHealth { job_id: "other".into(), restore, ..story.healthy() };
        let job = JobHealth { started_at: at, changed_at: at, ..job };
        continuity(story.line(), &serde_json::from_value(target).unwrap(), &job, story.now)
    };
    assert_eq!(judged(session(), Some(checkpoint(&ours, 12))), Back(RecoveryKind::Recovered));
    let stop = story.status().savepoint.clone();
    assert_eq!(judged(session(), stop), Back(RecoveryKind::CameBackStale));
    assert_eq!(judged(session(), Some(checkpoint("neighbour", 99))), Unproven);
    assert_eq!(judged(session(), None), Unproven);
    for target in [json!({"session": {"jobName": "orders"}}), application(), apache()] {
        assert_eq!(judged(target, None), Back(RecoveryKind::CameBackEmpty));
    }
}

#[test]
fn a_restart_is_not_judged_before_flink_shows_what_it_restored() {
    let story = upgraded();
    let target = serde_json::from_value(session()).unwrap();
    let judged = |job: &JobHealth| continuity(story.line(), &target, job, story.now);
    assert_eq!(judged(&story.healthy()), Continuity::Unbroken);
    let just_back = story.healthy().restarted(story.ago(11), None);
    assert_eq!(judged(&just_back), Continuity::Unsettled);
    let cached = JobHealth { restore: story.healthy().restore, ..just_back };
    assert_eq!(judged(&cached), Continuity::Unsettled);
    let down = JobHealth { running: false, ..back_from(&story, None) };
    assert_eq!(judged(&down), Continuity::Unsettled);
    let rewound = JobHealth { changed_at: story.ago(5), ..cached };
    assert_eq!(judged(&rewound), Continuity::Back(RecoveryKind::CameBackStale));
}

#[test]
fn a_namesake_is_not_stopped_for_a_restore() {
    let mut story = upgraded();
    let namesake = JobHealth { job_id: "other".into(), restore: None, ..story.healthy() };
    story.edit(json!({"restoreFrom": {"path": "s3://state/named"}}));
    story.begins(Some(namesake));
    assert_eq!(story.phase(), Phase::Refused);
    assert!(story.finding(Code::JobReplaced).is_error() && !story.line().has_run("other"));
}

/// The status and the reason of `Ready`.
fn ready(story: &Story) -> String {
    let is = |kind| story.status().conditions.iter().find(|it| it.type_ == kind).unwrap();
    assert_ne!(is("Ready").status, is("Stalled").status);
    format!("{} {}", is("Ready").status, is("Ready").reason)
}

#[test]
fn ready_follows_the_job_between_attempts() {
    let mut story = upgraded();
    let restarting = JobHealth { running: false, ..back_from(&story, Some(12)) };
    let healthy = Some(story.healthy());
    let seen = |job| Look::Seen(story.survey(job).sighting.into(), None);
    for (look, expected) in [
        (seen(healthy.clone()), "True Succeeded"),
        (Look::SilentSince(story.ago(5)), "True Succeeded"),
        (Look::SilentSince(story.ago(60)), "False JobUnreachable"),
        (seen(healthy.clone()), "True Succeeded"),
        (seen(Some(restarting)), "False JobFailing"),
        (seen(None), "False JobDown"),
        (Look::SilentSince(story.ago(60)), "False JobDown"),
        (seen(healthy), "True Succeeded"),
    ] {
        story.looks(look);
        assert_eq!((ready(&story).as_str(), story.phase()), (expected, Phase::Succeeded));
    }
}

#[test]
fn a_loss_is_not_healed_by_time_but_by_a_restore() {
    let (mut story, job) = Story::emptied();
    story.waits(3600);
    let job = job.checkpointed(400, story.ago(5));
    story.watches(Some(job.clone()), Some(400));
    assert_eq!(ready(&story), "False CameBackEmpty");

    let way_back = story.status().way_back.clone().unwrap();
    story.edit(json!({"restoreFrom": {"path": way_back.path}}));
    story.runs_until(Some(job), END);
    assert_eq!((ready(&story).as_str(), story.line().alarm()), ("True Succeeded", None));
}

#[test]
fn a_job_that_someone_starts_empty_during_a_suspension_is_no_resumption() {
    let mut story = Story::on(json!({"session": {"jobName": "orders"}}), json!({"suspend": true}));
    story.upgrades();
    story.waits(100);
    let (job_id, at) = ("other".into(), story.ago(50));
    let empty = JobHealth { job_id, started_at: at, changed_at: at, ..story.healthy() };
    story.edit(json!({}));
    story.runs_until(Some(empty), END);
    assert_eq!(ready(&story), "False CameBackEmpty");
    assert!(story.status().suspended_at.is_some());
}
