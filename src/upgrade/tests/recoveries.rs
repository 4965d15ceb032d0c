//! How a job that has restarted is judged.

use super::*;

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
