//! First starts, restarts and scheduled savepoints.

use super::*;
use crate::api::{Origin, Stage};

impl Story {
    /// With what the search of its line has found.
    fn finds_no_job(&mut self, newest: Option<SnapshotRef>) {
        let written_at = newest.as_ref().map(|_| self.ago(3600));
        let newest = Some(Ok(Newest { sound: newest, written_at }));
        self.acts_on(Observation::Survey(Survey { newest, ..self.survey(None) }.into()));
    }

    fn started_first() -> Self {
        let mut story = Self::on(apache(), json!({"firstStart": true}));
        story.finds_no_job(None);
        story.goes_on_until("Confirm");
        let Observation::Job(view) = story.job(JobState::Running, true) else { unreachable!() };
        story.acts_on(Observation::Job(JobView { name: Some("orders".into()), ..*view }.into()));
        assert_eq!(story.ending(), Phase::Succeeded);
        story
    }

    fn recreated(&mut self) {
        self.resource.uid = "another".into();
        self.resource.status = Status { line: self.status().line.clone(), ..Status::default() };
    }
}

#[test]
fn a_job_that_has_run_never_starts_empty_again() {
    let mut story = Story::started_first();
    let run = story.line().current().unwrap().clone();
    assert_eq!((run.stage, &run.origin), (Stage::Confirmed, &Origin::Empty));
    for is_recreated in [false, true] {
        let mut story = story.clone();
        story.edit(json!({"firstStart": true, "to": jar(3)}));
        if is_recreated {
            story.recreated();
        }
        story.waits(3600);
        story.finds_no_job(None);
        assert_eq!(
            (story.phase(), &*story.status().conditions[0].reason),
            (Phase::Pending, "NoSnapshotFound")
        );
        story.finds_no_job(Some(checkpoint(&run.job_id, 40)));
        assert_eq!(story.attempt().purpose, Purpose::Restore);
    }
    story.edit(json!({"firstStart": true, "to": jar(3)}));
    let failing = JobHealth { running: false, ..story.healthy().restarted(story.now, None) };
    story.begins(Some(failing));
    assert!(story.status().attempt.is_none(), "firstStart replaces no failing job");
}

#[test]
fn a_first_start_is_tried_again_only_if_it_has_written_nothing() {
    let mut story = Story::on(apache(), json!({"firstStart": true}));
    story.finds_no_job(None);
    story.goes_on_until("Confirm");
    story.acts_on(story.job(JobState::Failed, false));
    assert_eq!(story.ending(), Phase::Failed);
    story.edit(json!({"firstStart": true, "to": jar(3)}));
    let purpose = |mut story: Story, newest| {
        story.finds_no_job(newest);
        story.status().attempt.as_ref().map(|it| it.purpose)
    };
    assert_eq!(purpose(story.clone(), None), Some(Purpose::FirstStart));
    let unseen = checkpoint(&story.line().runs[0].job_id, 1);
    assert_eq!(purpose(story.clone(), Some(unseen)), Some(Purpose::Restore));
    story.recreated();
    assert_eq!(purpose(story, None), Some(Purpose::FirstStart), "it was seen to end");

    let mut story = Story::on(apache(), json!({"firstStart": true}));
    story.finds_no_job(None);
    story.goes_on_until("Confirm");
    story.recreated();
    story.waits(3600);
    assert_eq!(purpose(story, None), None, "it may have run on where it cannot be seen");
}

#[test]
fn a_store_that_is_silent_proves_no_first_start() {
    let mut story = Story::on(apache(), json!({"firstStart": true}));
    let away = Fault::transient(Code::StoreUnreachable, "The store is away.");
    let silent_line = Survey { line: Err(away.clone()), ..story.survey(None) };
    let silent_search = Survey { newest: Some(Err(away)), ..story.survey(None) };
    let starting = Survey { past: Past::MayStart, ..story.survey(None) };
    for survey in [silent_line, silent_search, starting] {
        story.acts_on(Observation::Survey(survey.into()));
        assert!(story.phase() == Phase::Pending && story.status().attempt.is_none());
    }
}

#[test]
fn a_nonce_restarts_the_job_once_for_each_value() {
    let mut story = Story::new(json!({"restartNonce": 1}));
    story.upgrades();
    let mut restarts = |changes: Value| {
        let before = story.status().job_id.clone();
        story.edit(changes);
        story.upgrades();
        story.status().job_id != before
    };
    let specs = [
        json!({"restartNonce": "1"}),
        json!({"restartNonce": 2, "dryRun": true}),
        json!({"restartNonce": 2}),
    ];
    assert_eq!(specs.map(&mut restarts), [false, false, true]);
    assert_eq!([json!({}), json!({"restartNonce": 2})].map(restarts), [false, false]);
}

#[test]
fn a_restart_by_the_operator_makes_the_check_run_again() {
    let mut story = Story::on(apache(), json!({}));
    story.upgrades_until("Gate");
    story.acts_on(Observation::Interfered(
        Finding::error(Code::TargetRestarted, "Rescaled.").into(),
    ));
    assert_eq!(story.ending(), Phase::Pending);
    story.upgrades();
    assert_eq!((story.phase(), story.status().attempts), (Phase::Succeeded, 2));
}

#[test]
fn a_trial_that_a_restart_cuts_off_is_taken_again_but_not_without_end() {
    let mut story = Story::on(apache(), json!({}));
    let suspending = Operation::Failed("Checkpoint Coordinator is suspending.".into());
    let endings = [JobState::Running, JobState::Finished, JobState::Running, JobState::Running]
        .map(|job| {
            story.upgrades_until("Trial");
            story.acts_on(Observation::Trial { job, operation: suspending.clone() });
            story.ending()
        });
    assert_eq!(endings, [Phase::Pending, Phase::Pending, Phase::Pending, Phase::Refused]);
}

#[test]
fn a_scheduled_savepoint_that_fails_is_told_and_tried_again() {
    let mut story = Story::new(json!({"savepoint": {"schedule": {"every": "1h", "keep": 1}}}));
    story.upgrades();
    let is_due_after = |story: &mut Story, seconds| {
        story.waits(seconds);
        story.watches(Some(story.healthy()), None);
        story.status().schedule.due
    };
    assert_eq!([3000, 700].map(|it| is_due_after(&mut story, it)), [false, true]);
    story.upgrades_until("Trial");
    story.acts_on(Observation::Trial {
        job: JobState::Running,
        operation: Operation::Failed("No room.".into()),
    });
    assert_eq!(
        (story.status().schedule.error.as_deref(), story.phase()),
        (Some("No room."), Phase::Succeeded)
    );
    assert_eq!([300, 400].map(|it| is_due_after(&mut story, it)), [false, true]);
}

#[test]
fn checkpoints_that_cannot_be_listed_may_be_there() {
    let (job, closed) = (Default::default(), Stray::OutOfSight { why: "HTTP 403".into() });
    assert_eq!(first_start::earlier_state(&job, &[]), None);
    let finding = first_start::earlier_state(&job, &[closed]).unwrap();
    assert!(finding.is(Code::JobHasRun) && finding.message.contains("HTTP 403"), "{finding:?}");
}
