//! Two parties that would act on one job, and a store that does not take the line.

use super::*;
use crate::api::{Claim, Origin, Stage};

impl Story {
    /// Has asked for the line to be saved in that step, and has forgotten the effects so far.
    fn saving_in(step: &str) -> Self {
        let mut story = Self::new(json!({}));
        story.upgrades_until(step);
        assert_eq!(story.sees(Observation::Nothing), Some(Effect::SaveLine));
        story.effects.clear();
        story
    }

    /// The next revision, under that attempt's claim.
    fn revision_by(&self, attempt: Option<&str>) -> Line {
        let until = MicroTime(self.now + SignedDuration::from_mins(10));
        let claim = attempt.map(|attempt| Claim { attempt: attempt.into(), until });
        Line { revision: self.line().revision + 1, unsaved: false, claim, ..self.line().clone() }
    }
}

#[test]
fn the_line_is_in_the_bucket_before_the_stop_and_before_the_start() {
    for target in [session(), application(), apache()] {
        for step in ["Stop", "Start"] {
            let mut story = Story::on(target.clone(), json!({}));
            story.upgrades_until(step);
            assert_eq!(story.effects.last(), Some(&Effect::SaveLine));
            let line = story.line();
            assert_eq!(line.claim.as_ref().unwrap().attempt, story.attempt().id);
            assert!(!line.unsaved && line.has_run(story.attempt().job_id()) == (step == "Start"));
            story.goes_on_until(END);
            assert_eq!((&story.line().claim, story.line().unsaved), (&None, false));
        }
    }
}

#[test]
fn anothers_claim_ends_the_attempt_and_is_not_written_over() {
    for (step, ending) in [("ClaimLine", Phase::Refused), ("ExtendLine", Phase::Failed)] {
        let mut story = Story::saving_in(step);
        let theirs = story.revision_by(Some("other-1"));
        story.sees(Observation::LineMoved(theirs.clone().into()));
        assert_eq!((story.ending(), &story.line().claim), (ending, &theirs.claim));
        assert_eq!(story.effects, [Effect::CleanUp]);
    }
}

#[test]
fn a_run_that_another_has_started_meanwhile_ends_the_attempt() {
    for (step, ending) in [("ClaimLine", Phase::Refused), ("ExtendLine", Phase::Failed)] {
        let mut story = Story::saving_in(step);
        let mut theirs = story.revision_by(None);
        theirs.runs.truncate(1);
        theirs.runs.push(Run::new("theirs", Stage::Confirmed, Origin::Unknown, story.now));
        story.sees(Observation::LineMoved(theirs.into()));
        assert_eq!((story.ending(), story.status().job_id.as_deref()), (ending, Some("theirs")));
        assert!(!story.effects.iter().any(|it| matches!(it, Effect::Stop | Effect::Start)));
    }
}

#[test]
fn a_write_whose_answer_was_lost_is_no_conflict() {
    for step in ["ClaimLine", "ExtendLine"] {
        let mut story = Story::saving_in(step);
        let ours = story.revision_by(Some(&story.attempt().id));
        story.acts_on(Observation::LineMoved(ours.clone().into()));
        assert_eq!(story.line().revision, ours.revision + 1);
        story.goes_on_until(END);
        assert_eq!(story.phase(), Phase::Succeeded);
    }
}

#[test]
fn a_status_from_a_backup_gives_way_to_its_own_later_attempt() {
    let mut story = Story::saving_in("ExtendLine");
    let later = story.revision_by(Some(&attempt_id(&story.resource, 2)));
    story.sees(Observation::LineMoved(later.into()));
    assert_eq!((story.ending(), story.effects), (Phase::Failed, vec![Effect::CleanUp]));
}

#[test]
fn a_note_of_anothers_watch_holds_no_stop_up_unless_it_is_of_a_loss() {
    for (loss, step) in [(None, "Stop"), (Some(RecoveryKind::CameBackEmpty), "CleanUp")] {
        let mut story = Story::saving_in("ClaimLine");
        let mut theirs = story.revision_by(None);
        theirs.runs[0].loss = loss;
        story.acts_on(Observation::LineMoved(theirs.into()));
        assert_eq!((story.step().as_str(), story.line().alarm()), (step, loss));
    }
}

#[test]
fn a_store_that_turns_the_line_down_refuses_before_the_stop_and_is_waited_for_after_it() {
    let denied = Observation::Failed(Effect::SaveLine, Fault::permanent(Code::StoreDenied, "", ""));
    let mut story = Story::saving_in("ClaimLine");
    story.sees(denied.clone());
    assert_eq!(story.ending(), Phase::Refused);
    assert!(story.finding(Code::LineNotWritten).is_error());

    let mut story = Story::saving_in("ExtendLine");
    for _ in 0..2 {
        story.waits(3600);
        assert_eq!((story.sees(denied.clone()), story.step().as_str()), (None, "ExtendLine"));
    }
    story.goes_on_until(END);
    assert_eq!(story.phase(), Phase::Succeeded);
}

#[test]
fn anothers_claim_keeps_an_attempt_from_beginning_until_it_runs_out() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.resource.status.line = Some(story.revision_by(Some("other-1")));
    story.edit(json!({"to": jar(3)}));
    for (seconds, phase) in [(0, Phase::Pending), (601, Phase::Succeeded)] {
        story.waits(seconds);
        story.upgrades();
        assert_eq!(story.phase(), phase);
    }
}

#[test]
fn a_job_that_someone_started_from_the_final_savepoint_keeps_its_pods() {
    let mut story = Story::on(application(), json!({}));
    story.upgrades_until("Stop");
    story.acts_on(story.all_is_well());
    let written = snapshot(&format!("{}/savepoint-11", story.attempt().stop_directory()));
    let view = StopView {
        revival: Revival::FromTheSavepoint("theirs".into()),
        written: Some(written.clone()),
        ..StopView::new(JobState::Finished, Operation::Completed(written.path.clone()))
    };
    story.sees(Observation::Stop(view.into()));
    assert_eq!(story.ending(), Phase::Failed);
    assert!(story.finding(Code::AnotherCopyRuns).message.contains("theirs"));
    assert_eq!(story.line().current().unwrap().final_savepoint().unwrap().path, written.path);
    assert!(
        !story.effects.iter().any(|it| matches!(it, Effect::Fence | Effect::FenceTaskManagers))
    );
}

#[test]
fn a_restore_gives_way_to_a_namesake_unless_that_ran_beside_the_job() {
    let gives_way = |namesake_started_at: i64| {
        let mut story = Story::on(json!({"flinkSessionJob": {"name": "orders"}}), json!({}));
        story.upgrades();
        let ours = JobHealth { state: JobState::Cancelled, running: false, ..story.healthy() };
        let time = |second| Timestamp::constant(second, 0);
        let listed = |id, state, started_at| Listed {
            id,
            name: "orders",
            state,
            started_at: time(started_at),
            changed_at: time(100),
        };
        let jobs = [
            listed(&ours.job_id, JobState::Cancelled, 0),
            listed("namesake", JobState::Running, namesake_started_at),
        ];
        let search = Search { last_run: Some(ours.job_id.clone()), ..Search::default() };
        story.edit(json!({"restoreFrom": {"path": "s3://state/named"}}));
        let mut survey = story.survey(None);
        survey.sighting.namesakes = search.beside(&jobs, None);
        survey.sighting.last_run = Some(ours);
        story.acts_on(Observation::Survey(survey.into()));
        story.goes_on_until("Start");
        let namesake = Newcomer {
            id: "namesake".into(),
            name: "orders".into(),
            is_active: true,
            has_checkpointed: false,
            restored: None,
        };
        rival(story.attempt(), story.status(), &[namesake]).is_some()
    };
    assert!(gives_way(101));
    assert!(!gives_way(99));
}
