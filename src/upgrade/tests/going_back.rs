//! Taking a release back after it has checkpointed, and keeping it out.

use super::*;
use crate::api::{TakeBackStage, Version};

const BOOM: &str = "java.lang.IllegalStateException: bad record at offset 41";
const LOST: &str = "TimeoutException: Heartbeat of TaskManager with id tm-1 timed out.";

impl Story {
    fn watched() -> Self {
        let mut story = Self::new(json!({"confirm": {"stableFor": "0s", "watchFor": "15m"}}));
        story.upgrades();
        assert_eq!(story.phase(), Phase::Succeeded);
        story
    }

    /// It has failed so many seconds ago, the earliest first, and has checkpointed since.
    fn failed(&self, trace: &str, ago: &[i64]) -> JobHealth {
        let mut job = self.healthy();
        let own = checkpoint(&job.job_id, 90);
        for seconds in ago {
            job = job.restarted(self.ago(*seconds), Some(own.clone()));
            job.failures[0].stack_trace = trace.into();
        }
        JobHealth { trouble: Some(trace.into()), ..job.checkpointed(90, self.now) }
    }

    fn begins_to_take_back(&mut self, job: JobHealth) {
        let sound = Some(checkpoint(&job.job_id, 90));
        let newest = Some(Ok(Newest { sound, written_at: None }));
        self.acts_on(Observation::Survey(Survey { newest, ..self.survey(Some(job)) }.into()));
    }

    fn poisoned() -> Self {
        let mut story = Self::watched();
        story.waits(300);
        let job = story.failed(BOOM, &[50, 40, 30, 20]);
        story.watches(Some(job.clone()), None);
        assert_eq!(story.phase(), Phase::RollingBack);
        story.begins_to_take_back(job);
        story
    }

    fn running(&self) -> Value {
        json!(self.line().current().unwrap().version)
    }

    fn rolls_back_to(&mut self, name: &str, earlier: &[Run]) -> Option<String> {
        self.resource.request = Some(Request::rollback(Some(name), false, name.into()));
        assert!(matches!(question(&self.resource), Question::Recall(..)));
        self.acts_on(Observation::Runs(earlier.to_vec()));
        self.status().answer.clone().filter(|it| it.request.ends_with(name))?.error
    }
}

#[test]
fn a_release_that_keeps_failing_is_taken_back_from_its_own_checkpoint() {
    let mut story = Story::poisoned();
    let release = story.attempt().found_job_id().to_owned();
    assert_eq!((story.phase(), must_stay(story.status())), (Phase::RollingBack, true));
    story.goes_on_until(END);
    assert_eq!((story.phase(), story.running()), (Phase::RolledBack, jar(1)));
    assert_eq!(
        story.line().current().unwrap().restored().unwrap().path,
        checkpoint(&release, 90).path
    );
    let ready = &story.status().conditions[0];
    assert_eq!(ready.reason, "TooManyRestarts");
    assert!(ready.message.contains("1.jar runs") && ready.message.contains(BOOM), "{ready:?}");
    let versions = &story.status().versions;
    assert_eq!(json!([versions.running, versions.wanted]), json!(["1.jar", "2.jar"]));
    assert!(!must_stay(story.status()));
}

#[test]
fn the_watch_forgives_a_lost_task_manager_and_ends_on_time() {
    let phase_after = |seconds, trace, ago: &[i64]| {
        let mut story = Story::watched();
        story.waits(seconds);
        story.watches(Some(story.failed(trace, ago)), None);
        (story.phase(), is_watching(story.status()))
    };
    assert_eq!(phase_after(300, BOOM, &[40, 30, 20]), (Phase::Succeeded, true));
    assert_eq!(phase_after(300, LOST, &[60, 55, 50, 40, 30, 20]), (Phase::Succeeded, true));
    assert_eq!(phase_after(800, LOST, &[500, 400, 300, 200, 20]).0, Phase::RollingBack);
    assert_eq!(phase_after(1000, BOOM, &[50, 40, 30, 20]), (Phase::Succeeded, false));
    // No controller was looking.
    assert_eq!(phase_after(2000, BOOM, &[1800, 1700, 1600, 1500, 20]).0, Phase::RollingBack);
    assert_eq!(phase_after(2000, BOOM, &[1800, 1700, 1600, 1500]), (Phase::Succeeded, false));
}

#[test]
fn a_release_that_stops_checkpointing_is_taken_back() {
    for (seconds, failed_checkpoints, phase) in [
        (25, 2, Phase::Succeeded),
        (40, 2, Phase::RollingBack),
        (500, 0, Phase::Succeeded),
        (700, 0, Phase::RollingBack),
    ] {
        let mut story = Story::watched();
        let job = JobHealth { failed_checkpoints, ..story.healthy().checkpointed(90, story.now) };
        story.waits(seconds);
        story.watches(Some(job), None);
        assert_eq!(story.phase(), phase, "{seconds}");
    }
}

#[test]
fn a_closed_way_back_leaves_the_job_and_is_not_tried_twice() {
    let mut story = Story::poisoned();
    story.goes_on_until("Gate");
    story.effects.clear();
    let findings =
        vec![Finding::error("SerializerIncompatible", "The new version cannot read it.")];
    story.acts_on(Observation::Assessed(Assessment { findings, ..story.passed() }));
    assert_eq!((story.phase(), story.running()), (Phase::RollingBack, jar(2)));
    assert_eq!(story.ending(), Phase::Failed);
    assert!(story.effects.iter().all(|it| !matches!(it, Effect::Cancel { .. })));
    assert!(story.status().findings.iter().any(|it| it.message == "1.jar cannot read it."));
    let choices = story.finding(Code::DecisionNeeded).fix.clone().unwrap();
    assert!(choices.contains(r#"{"latest":true}"#) && choices.contains("Go back to 1.jar from"));
    story.watches(Some(story.failed(BOOM, &[9, 8, 7, 6, 5])), None);
    assert_eq!((story.phase(), question(&story.resource)), (Phase::Failed, Question::Nothing));
}

#[test]
fn the_same_failure_in_the_earlier_version_clears_the_release() {
    for (trace, is_cleared) in
        [(BOOM.replace("41", "977"), true), ("OutOfMemoryError".into(), false)]
    {
        let mut story = Story::poisoned();
        story.goes_on_until(END);
        story.waits(60);
        story.watches(Some(JobHealth { running: false, ..story.failed(&trace, &[30, 20]) }), None);
        assert_eq!(story.status().findings.iter().any(|it| it.is(Code::NotTheRelease)), is_cleared);
        assert_eq!(story.status().take_back.as_ref().unwrap().stage, TakeBackStage::Over);
    }
}

#[test]
fn a_rolled_back_release_stays_out_until_it_changes_or_is_retried() {
    let mut story = Story::poisoned();
    story.goes_on_until(END);
    story.edit(json!({"owner": "payments"}));
    story.upgrades();
    assert_eq!((story.phase(), story.running()), (Phase::RolledBack, jar(1)));
    story.edit(json!({"restartNonce": 1}));
    story.upgrades();
    assert_eq!((story.phase(), story.running()), (Phase::RolledBack, jar(1)));
    assert_eq!(story.line().restart_nonce.as_deref(), Some("1"));

    for ask in [
        |it: &mut Story| it.edit(json!({"retryNonce": 1})),
        |it: &mut Story| it.resource.request = Some(Request::new(Verb::Retry, "1".into())),
        |it: &mut Story| {
            it.edit(json!({"to": jar(1)}));
            it.upgrades();
            it.edit(json!({}));
        },
    ] {
        let mut story = story.clone();
        ask(&mut story);
        story.upgrades();
        assert_eq!((story.phase(), story.running()), (Phase::Succeeded, jar(2)));
    }
}

#[test]
fn a_fix_that_arrives_during_the_rollback_goes_out_after_it() {
    let mut story = Story::poisoned();
    story.edit(json!({"to": jar(3)}));
    story.goes_on_until(END);
    assert_eq!((story.phase(), story.running()), (Phase::Pending, jar(1)));
    story.upgrades();
    assert_eq!((story.phase(), story.running()), (Phase::Succeeded, jar(3)));
}

#[test]
fn any_version_of_the_line_can_be_named() {
    let (mut story, mut earlier) = (Story::new(json!({})), Vec::new());
    for number in 2..=5 {
        story.edit(json!({"to": jar(number)}));
        story.upgrades();
        earlier.splice(..0, story.line().runs.iter().rev().cloned());
    }
    let second: Version = serde_json::from_value(jar(2)).unwrap();
    assert!(story.line().runs.iter().all(|run| !run.runs(&second)));
    let error = story.rolls_back_to("9.jar", &earlier).unwrap();
    assert!(error.contains("has not run 9.jar") && error.contains("2.jar (job "), "{error}");
    assert_eq!(story.rolls_back_to("2.jar", &earlier), None);
    story.upgrades_until("Gate");
    assert!(story.attempt().reverting.needs_clearance);
    story.goes_on_until(END);
    assert_eq!((story.phase(), story.running()), (Phase::RolledBack, jar(2)));
    assert_eq!(story.status().route, None);
}

#[test]
fn the_dry_run_of_a_rollback_leaves_the_status_as_it_stood() {
    let mut story = Story::watched();
    let before = story.status().clone();
    story.resource.request = Some(Request::rollback(None, true, "1".into()));
    story.effects.clear();
    story.upgrades();
    story.acts_on(Observation::Nothing);
    let after = story.status();
    assert!(after.answer.as_ref().unwrap().verdict.as_ref().unwrap().starts_with("1.jar passed"));
    assert_eq!(
        (after.phase, &after.conditions, &after.savepoint),
        (before.phase, &before.conditions, &before.savepoint)
    );
    assert!(is_watching(after) && !story.effects.contains(&Effect::Stop));
    assert_eq!((story.running(), question(&story.resource)), (jar(2), Question::Nothing));
}

#[test]
fn a_consent_stays_used_up_through_a_suspension() {
    let waivers = json!([{"operator": "dedup", "reason": "unused"}]);
    let mut story = Story::new(json!({"dropState": waivers}));
    story.upgrades();
    story.edit(json!({"dropState": waivers, "to": jar(3), "suspend": true}));
    story.upgrades();
    assert_eq!(
        (story.phase(), json!(story.status().spent_drop_state)),
        (Phase::Suspended, waivers)
    );
}

#[test]
fn a_checkpoint_that_goes_during_the_probe_is_checked_again_as_a_copy() {
    let mut story = Story::poisoned();
    story.goes_on_until("Gate");
    let blind = Assessment { locked_out: true, ..story.passed() };
    story.sees(Observation::Assessed(blind));
    assert_eq!(story.step(), "Secure");
}

#[test]
fn the_cancel_waits_for_a_history_and_then_has_all_its_time() {
    let mut story = Story::poisoned();
    story.goes_on_until("CancelFailing");
    let copy = SnapshotRef::at("s3://state/checkpoints/secured-0a1b2c3d-90".into(), None);
    let seen = |checkpoints| {
        let job = JobView { state: JobState::Changing, checkpoints, ..JobView::default() };
        Observation::Newest(
            NewestView { job, snapshot: Some(copy.clone()), copy: Work::NotStarted }.into(),
        )
    };
    assert_eq!(story.sees(seen(Some(Checkpoints::default()))), None);
    story.waits(3600);
    let mut blind = story.clone();
    assert_eq!(
        (blind.sees(seen(Some(Checkpoints::default()))), blind.ending()),
        (None, Phase::Failed)
    );
    // An application's history is not read until its TaskManagers are gone.
    let cancel = story.sees(seen(None));
    assert!(matches!(cancel, Some(Effect::Cancel { .. })), "{cancel:?}");
    assert_eq!(story.status().savepoint, Some(copy.clone()));
}
