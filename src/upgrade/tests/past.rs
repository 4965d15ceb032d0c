//! What the line answers: the way back, what may be deleted, and which snapshot is the latest.

use super::*;
use crate::api::{Origin, SnapshotRole, Stage, Version};

fn version(number: i32) -> Version {
    serde_json::from_value(jar(number)).unwrap()
}

fn taken(path: &str, at: Timestamp) -> SnapshotRef {
    SnapshotRef { taken_at: Some(MicroTime(at)), ..snapshot(path) }
}

impl Story {
    fn releases(&mut self, changes: Value) {
        self.edit(changes);
        let job = self.status().suspended_at.is_none().then(|| self.healthy());
        self.runs_until(job, END);
        assert!(self.phase().is_success(), "{:#?}", self.status().findings);
    }

    fn releases_from(&mut self, snapshot: &SnapshotRef, number: i32) {
        self.edit(json!({"to": jar(number), "restoreFrom": {"path": snapshot.path}}));
        self.runs_until(None, END);
        assert_eq!(self.phase(), Phase::Succeeded);
    }

    fn way_back(&self) -> Option<Version> {
        self.line().way_back()?.version.clone()
    }

    fn own_checkpoint(&self, id: i64) -> SnapshotRef {
        taken(&checkpoint(&self.line().current().unwrap().job_id, id).path, self.now)
    }

    fn finds_latest(&self, job: Option<JobHealth>, sound: Option<SnapshotRef>) -> Observation {
        let newest = Some(Ok(Newest { sound, written_at: None }));
        Observation::Survey(Survey { newest, ..self.survey(job) }.into())
    }
}

#[test]
fn the_way_back_is_the_last_other_version_that_worked() {
    let mut story = Story::new(json!({}));
    for number in 2..15 {
        story.releases(json!({"to": jar(number)}));
        assert_eq!(story.way_back(), Some(version(number - 1)));
        assert_eq!(story.status().way_back, story.status().savepoint);
    }
    assert!(story.line().runs.len() <= 8);

    story.edit(json!({"to": jar(15), "onFailure": "Hold"}));
    story.upgrades_until("Confirm");
    story.sees(story.job(JobState::Failed, true));
    assert_eq!((story.ending(), story.way_back()), (Phase::Failed, Some(version(14))));
    let checkpoint = story.own_checkpoint(142);
    story.releases_from(&checkpoint, 16);
    assert_eq!(story.way_back(), Some(version(14)), "15 never worked");
}

#[test]
fn a_suspension_is_no_version() {
    for (resumed_as, way_back) in [(3, 2), (2, 1)] {
        let mut story = Story::new(json!({}));
        story.upgrades();
        story.releases(json!({"suspend": true}));
        story.releases(json!({"to": jar(resumed_as)}));
        assert_eq!(story.way_back(), Some(version(way_back)));
    }
}

#[test]
fn a_second_rollback_does_not_bring_the_bad_version_back() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    for _ in 0..2 {
        let survey = story.survey(Some(story.healthy()));
        assert_eq!(story.asks(Verb::Rollback, Observation::Survey(survey.into())), None);
        story.goes_on_until(END);
        assert_eq!(story.phase(), Phase::RolledBack);
        assert!(story.line().current().unwrap().runs(&version(1)));
    }
    assert_eq!(story.effects.iter().filter(|it| **it == Effect::Stop).count(), 2);
}

#[test]
fn a_version_that_was_rolled_back_by_itself_is_no_way_back() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Confirm");
    story.sees(story.job(JobState::Failed, false));
    story.goes_on_until(END);
    assert_eq!((story.phase(), story.way_back()), (Phase::RolledBack, Some(version(1))));
    story.releases(json!({"to": jar(3)}));
    assert_eq!(story.way_back(), Some(version(1)));
}

#[test]
fn a_rollback_of_a_restarting_job_keeps_its_newest_state() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.waits(600);
    let job = story.healthy().checkpointed(40, story.ago(20));
    let job = JobHealth { running: false, ..job.restarted(story.ago(10), None) };
    let seen = story.finds_latest(Some(job), Some(story.own_checkpoint(40)));
    assert_eq!(story.asks(Verb::Rollback, seen), None);
    story.goes_on_until("FindLatest");
    let newer = story.own_checkpoint(43);
    story.sees(Observation::Latest(Some(newer.clone())));
    story.goes_on_until(END);
    assert_eq!(story.phase(), Phase::RolledBack);
    assert_eq!(story.line().current().unwrap().restored().unwrap().path, newer.path);
}

#[test]
fn no_number_of_empty_starts_pushes_the_jobs_state_out_of_the_line() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    let good = story.own_checkpoint(12);
    let mut line = story.line().clone();
    for number in 0..30 {
        let run = Run::new(&format!("empty{number}"), Stage::Found, Origin::Empty, story.now);
        line.push(Run { loss: Some(RecoveryKind::CameBackEmpty), ..run });
    }
    assert_eq!((line.runs.len(), &*line.current().unwrap().job_id), (8, "empty29"));
    assert_eq!(line.candidates(vec![good.clone()]), [good]);
    assert_eq!(line.last_verified(), story.status().savepoint.as_ref());
    assert!(line.last_known().unwrap().runs(&version(2)));
    assert!(line.way_back().unwrap().runs(&version(1)));
}

#[test]
fn savepoints_that_nobody_has_read_push_no_verified_one_out() {
    let mut run = Run::new("job", Stage::Found, Origin::Unknown, BEGINNING);
    for id in 0..20 {
        run.add_snapshot(&snapshot(&format!("s3://b/s-{id}")), SnapshotRole::Requested, id == 1);
    }
    let line = Line { runs: vec![run], ..Line::default() };
    assert_eq!(line.last_verified(), Some(&snapshot("s3://b/s-1")));
    assert_eq!(line.runs[0].snapshots.len(), 4);
}

#[test]
fn a_savepoint_may_go_only_for_a_newer_one_that_is_verified() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Stop");
    let first = story.attempt().clone();
    let (trial, stop) = (first.trial_directory(), first.stop_directory());
    let free = |story: &Story| [&trial, &stop].map(|it| story.line().may_delete(it, BEGINNING));
    assert!(!free(&story)[0]);
    story.goes_on_until("Verify");
    assert_eq!(free(&story), [false, false], "the final one has not been read");
    story.goes_on_until(END);
    assert_eq!(free(&story), [true, false]);

    story.releases(json!({"to": jar(3), "dryRun": true}));
    assert_eq!(free(&story), [true, false], "the job runs from it");
    story.edit(json!({"to": jar(3)}));
    story.upgrades_until("Confirm");
    assert_eq!(free(&story), [true, false], "the last version that worked ran from it");
    story.goes_on_until(END);
    assert_eq!(free(&story), [true, true]);

    let mut lost = story.clone();
    let last = JobHealth { state: JobState::Failed, running: false, ..lost.healthy() };
    let sighting = Sighting { last_run: Some(last), ..Sighting::none(String::new()) };
    lost.looks(Look::Seen(sighting.into(), None));
    assert_eq!(free(&lost), [false, false], "the job is down");
}

#[test]
fn a_trial_does_not_stand_in_for_the_final_savepoint_of_an_unknown_version() {
    let mut story = Story::new(json!({"from": null, "onFailure": "Hold"}));
    story.upgrades_until("Verify");
    assert!(!story.line().may_delete(&story.attempt().stop_directory(), BEGINNING));
}

#[test]
fn a_job_that_restarts_empty_during_the_stop_keeps_its_trial() {
    let mut story = Story::new(json!({}));
    let job = JobHealth { checkpoint_interval: None, ..story.healthy() };
    story.runs_until(Some(job.clone()), "Stop");
    let (directory, trial) = (story.attempt().trial_directory(), story.status().savepoint.clone());
    assert_eq!(story.sees(story.stopping(job.clone())), Some(Effect::Stop));
    story.waits(300);
    let job = job.restarted(story.ago(290), None);
    story.sees(story.stopping(job.clone()));
    assert_eq!(story.ending(), Phase::Failed);
    assert!(story.finding(Code::DecisionNeeded).message.contains(&trial.unwrap().path));

    story.edit(json!({"retryNonce": 1}));
    story.begins(Some(job));
    assert_eq!(story.phase(), Phase::Refused);
    assert!(story.finding(Code::CameBackEmpty).fix.as_ref().unwrap().contains(&directory));
    assert!(!story.line().may_delete(&directory, BEGINNING));
}

#[test]
fn the_latest_is_the_newest_that_holds_the_jobs_state() {
    let (story, job) = Story::emptied();
    let own = |id, seconds| taken(&checkpoint(&job.job_id, id).path, story.ago(seconds));
    let stop = story.status().savepoint.clone().unwrap();
    let old = taken(&checkpoint("first", 9).path, BEGINNING);
    let strangers = taken(&checkpoint("neighbour", 99).path, story.now);
    let found =
        vec![old.clone(), own(1, 100), own(99, 400), strangers, stop.clone(), own(100, 400)];
    assert_eq!(story.line().candidates(found), [own(100, 400), own(99, 400), stop, old]);
}

#[test]
fn a_job_that_has_failed_goes_on_from_its_last_commit_and_not_from_a_later_savepoint() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    let mut line = story.line().clone();
    let id = line.current().unwrap().job_id.clone();
    let last = taken(&checkpoint(&id, 90).path, story.ago(20));
    let later = taken(&format!("s3://state/requested/savepoint-{id:.6}-0a1b2c"), story.ago(10));
    line.edit(&id, |run| run.add_snapshot(&later, crate::api::SnapshotRole::Requested, true));
    let newest = |line: &Line| line.candidates(vec![last.clone(), later.clone()]).remove(0);
    assert_eq!(newest(&line), later);
    line.edit(&id, |run| run.has_failed = true);
    assert_eq!(newest(&line), last);
    line.edit(&id, |run| run.checkpoint_id = Some(91));
    assert_eq!(newest(&line), later);
}

#[test]
fn a_snapshot_that_the_job_got_past_is_outdated() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Confirm");
    let stop = story.status().savepoint.clone().unwrap();
    let trial = story.attempt().fallbacks[0].clone();
    let outdated = |story: &Story, it: &SnapshotRef| story.line().outdated(it).is_some();
    assert_eq!([&trial, &stop].map(|it| outdated(&story, it)), [true, false]);
    story.goes_on_until(END);
    assert!(outdated(&story, &stop));
    story.waits(600);
    story.watches(None, Some(50));
    assert_eq!(
        [49, 50, 51].map(|id| outdated(&story, &story.own_checkpoint(id))),
        [true, false, false]
    );
}

#[test]
fn latest_starts_from_an_outdated_snapshot_only_with_consent() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    let stop = story.status().savepoint.clone();
    let accept = json!([{"code": "SnapshotOutdated", "reason": "the sink is idempotent"}]);
    for (accept, found, phase) in [
        (json!([]), None, Phase::Pending),
        (json!([]), stop.clone(), Phase::Refused),
        (accept, stop, Phase::Succeeded),
    ] {
        story.edit(json!({"restoreFrom": {"latest": true}, "accept": accept}));
        story.acts_on(story.finds_latest(None, found));
        story.goes_on_until(END);
        assert_eq!(story.phase(), phase);
    }
}

#[test]
fn a_path_that_was_left_in_git_rewinds_no_recreated_resource() {
    let used = "s3://state/by-hand-3";
    let mut first = Story::new(json!({"restoreFrom": {"path": used}}));
    first.upgrades();
    let mut story = Story::new(json!({"restoreFrom": {"path": used}}));
    let mut line = first.line().clone();
    line.runs.iter_mut().for_each(|run| run.ended = true);
    for (accept, phase) in [
        (json!([]), Phase::Refused),
        (json!([]), Phase::Refused),
        (json!([{"code": "SnapshotOutdated", "reason": "meant"}]), Phase::Checking),
    ] {
        story.edit(json!({"restoreFrom": {"path": used}, "accept": accept}));
        let survey = Survey { line: Ok(Some(line.clone())), ..story.survey(None) };
        story.acts_on(Observation::Survey(survey.into()));
        story.finding(Code::SnapshotOutdated);
        assert_eq!(story.phase(), phase);
    }
}

#[test]
fn a_recreated_resource_waits_for_a_run_that_may_live_elsewhere() {
    let mut first = Story::new(json!({}));
    first.upgrades();
    let sound = Some(first.own_checkpoint(12));
    let mut story = Story::new(json!({"restoreFrom": {"latest": true}}));
    story.resource.uid = "recreated".into();
    story.now = first.now;
    for (seconds, phase) in [(20, Phase::Pending), (20, Phase::Checking)] {
        story.waits(seconds);
        let newest = Some(Ok(Newest { sound: sound.clone(), written_at: Some(first.now) }));
        let line = Ok(Some(first.line().clone()));
        story.acts_on(Observation::Survey(Survey { newest, line, ..story.survey(None) }.into()));
        assert_eq!(story.phase(), phase);
    }
}

#[test]
fn a_restore_is_compared_with_the_last_version_only_if_that_wrote_the_snapshot() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    let older = story.status().savepoint.clone().unwrap();
    story.releases(json!({"to": jar(3)}));
    let newest = story.own_checkpoint(99);
    let writers = |snapshot: &SnapshotRef, number| {
        let mut story = story.clone();
        let accept = json!([{"code": "SnapshotOutdated", "reason": "a test"}]);
        let restore = json!({"path": snapshot.path});
        story.edit(json!({"to": jar(number), "restoreFrom": restore, "accept": accept}));
        story.runs_until(None, "Gate");
        (story.attempt().previous_wrote, writer::is_new(story.attempt(), story.line()))
    };
    assert_eq!(writers(&newest, 4), (true, false));
    assert_eq!(writers(&newest, 3), (false, true));
    assert_eq!(writers(&older, 4), (false, false));
}
