//! Silence is no failure, on the platforms that the model check leaves out too.

use super::*;

const HOUR: i64 = 3600;

fn silent_job_manager() -> Observation {
    Observation::Job(JobView { silent: true, ..JobView::default() }.into())
}

fn stories_in(step: &str) -> [Story; 3] {
    [session(), application(), apache()].map(|target| {
        let mut story = Story::on(target, json!({}));
        story.upgrades_until(if step == "Cancel" { "Confirm" } else { step });
        if step == "Cancel" {
            story.sees(story.job(JobState::Failed, false));
        }
        story
    })
}

impl Story {
    fn sits_out(&mut self, silence: &Observation) {
        let step = self.step();
        for seconds in [1, HOUR, HOUR] {
            self.waits(seconds);
            assert_eq!(
                (self.sees(silence.clone()), &self.step()),
                (None, &step),
                "{}",
                self.target
            );
        }
    }

    /// Of a job that never gets its slots.
    fn is_given_up_after(&mut self, seconds: i64) -> bool {
        self.waits(seconds);
        self.sees(self.job(JobState::Changing, false));
        self.step() == "Cancel"
    }
}

#[test]
fn a_silence_while_confirming_cancels_nothing() {
    for silence in [unreachable(), silent_job_manager()] {
        for mut story in stories_in("Confirm") {
            story.sits_out(&silence);
            assert!(!story.is_given_up_after(1));
            story.goes_on_until(END);
            assert_eq!(story.phase(), Phase::Succeeded);
        }
    }
}

#[test]
fn a_job_manager_that_never_answers_and_has_no_checkpoint_is_given_up() {
    let checkpoints = Some(Checkpoints::default());
    let unheard =
        Observation::Job(JobView { silent: true, checkpoints, ..JobView::default() }.into());
    let mut story = Story::on(application(), json!({"confirm": {"stableFor": "1m"}}));
    story.upgrades_until("Confirm");
    let mut heard = story.clone();
    heard.sees(heard.job(JobState::Running, false));
    heard.sits_out(&unheard);

    story.waits(HOUR);
    story.sees(unheard);
    assert_eq!(story.step(), "Cancel");
}

#[test]
fn the_limit_runs_on_after_a_silence() {
    for mut story in stories_in("Confirm") {
        assert!(!story.is_given_up_after(300));
        story.sits_out(&silent_job_manager());
        assert_eq!([0, 290, 20].map(|it| story.is_given_up_after(it)), [false, false, true]);
    }
}

#[test]
fn a_silence_in_which_the_controller_was_away_is_not_taken_off_twice() {
    for mut story in stories_in("Confirm") {
        story.sees(silent_job_manager());
        story.waits(5 * HOUR);
        story.resource.attended_since = story.now;
        assert_eq!([0, 590, 20].map(|it| story.is_given_up_after(it)), [false, false, true]);
    }
}

#[test]
fn the_old_version_does_not_start_while_the_new_one_is_silent() {
    for silence in [unreachable(), silent_job_manager()] {
        for mut story in stories_in("Cancel") {
            story.sits_out(&silence);
            let job_id = story.attempt().new_job_id.clone();
            let effect = story.sees(story.job(JobState::Running, false));
            assert_eq!(effect, Some(Effect::Cancel { job_id }));
            story.goes_on_until(END);
            assert_eq!(story.phase(), Phase::RolledBack);
        }
    }
}

#[test]
fn a_checkpoint_from_within_the_silence_closes_the_way_back_to_the_savepoint() {
    for mut story in stories_in("Cancel") {
        story.sits_out(&silent_job_manager());
        story.sees(story.job(JobState::Cancelled, true));
        // The attempt ends with no start. Another goes back from that checkpoint.
        assert_eq!(story.ending(), Phase::RollingBack);
    }
}

#[test]
fn a_silence_before_or_after_the_start_is_sent_turns_to_no_other_version() {
    for mut story in stories_in("Start") {
        story.sits_out(&unreachable());
        let effect = story.sees(Observation::Launch(Launch::NotStarted));
        assert!(matches!(effect, Some(Effect::Start | Effect::ReleaseStandby)), "{effect:?}");
        story.sits_out(&unreachable());
        story.sees(Observation::Launch(Launch::Waiting("Not yet.".into())));
        story.goes_on_until(END);
        assert_eq!(story.phase(), Phase::Succeeded);
    }
}

#[test]
fn an_abort_ends_a_silence_and_starts_nothing() {
    for step in ["Start", "Confirm", "Cancel"] {
        for mut story in stories_in(step) {
            story.sits_out(&unreachable());
            assert_eq!(story.asks(Verb::Abort, Observation::Nothing), None);
            assert_eq!((story.sees(unreachable()), story.ending()), (None, Phase::Failed));
        }
    }
}

#[test]
fn a_final_savepoint_that_cannot_be_read_for_a_while_is_still_used() {
    let finding = Finding::error(Code::SavepointUnsound, "It is cut short.").into();
    let damaged = Observation::Damaged { finding, fallback: None };
    for mut story in stories_in("Verify") {
        story.sits_out(&Observation::Fault(Fault::permanent(Code::StoreDenied, "HTTP 400", "")));
        for seconds in [0, 3] {
            story.waits(seconds);
            story.sees(damaged.clone());
        }
        let mut for_good = story.clone();
        for_good.waits(60);
        for_good.sees(damaged.clone());
        story.goes_on_until(END);
        assert_eq!((story.phase(), for_good.ending()), (Phase::Succeeded, Phase::Failed));
    }
}

#[test]
fn a_job_that_is_left_to_a_person_is_offered_no_snapshot_that_it_got_past() {
    let confirming = |on_failure| {
        let mut story = Story::new(json!({"onFailure": on_failure}));
        story.upgrades_until("Confirm");
        story.resource.status.attempt.as_mut().unwrap().cluster.cache_time = Period::seconds(3);
        story
    };
    let choices = |story: &mut Story| {
        assert_eq!(story.ending(), Phase::Failed);
        story.finding(Code::DecisionNeeded).fix.clone().unwrap()
    };
    for (on_failure, state) in [("Hold", JobState::Failed), ("Rollback", JobState::Finished)] {
        let mut story = confirming(on_failure);
        let own = checkpoint(story.attempt().job_id(), 12).path;
        story.acts_on(story.job(state, false));
        story.waits(3);
        story.acts_on(story.job(state, true));
        let choices = choices(&mut story);
        assert!(choices.starts_with(&format!("1. Start `to` from {own},")), "{choices}");
        assert!(choices.contains("which repeats all output since"), "{choices}");
    }

    let mut story = confirming("Hold");
    let Observation::Job(view) = story.job(JobState::Changing, false) else { unreachable!() };
    story.acts_on(Observation::Job(JobView { restarts: 9, ..*view }.into()));
    let choices = choices(&mut story);
    assert!(choices.lines().next().unwrap().contains(r#"{"latest":true}"#), "{choices}");
    assert!(choices.contains("which repeats all output since"), "{choices}");
}
