//! Handing over through a checkpoint, and what a downtime is expected to be.

use super::*;
use crate::api::{Cutover, Downtime, RETENTION};
use crate::gate::Moment;

fn cutting_over() -> Story {
    let mut story = Story::new(json!({"cutover": "Checkpoint"}));
    story.upgrades_until("Gate");
    story.acts_on(Observation::Assessed(Assessment {
        cutover: Cutover::Checkpoint,
        ..story.passed()
    }));
    story.goes_on_until("Cutover");
    story
}

#[test]
fn the_job_starts_from_whichever_checkpoint_was_really_the_last() {
    let mut story = cutting_over();
    assert_eq!(story.attempt().settings.configuration[RETENTION.0], RETENTION.1);
    assert_eq!(
        story.sees(story.cutting_over(Trigger::Unknown, None)),
        Some(Effect::LastCheckpoint)
    );
    let cancel = story.sees(story.cutting_over(Trigger::Completed(11), Some(11)));
    assert_eq!(cancel, Some(Effect::Cancel { job_id: "first".into() }));
    assert_eq!(story.status().savepoint.as_ref().unwrap().path, checkpoint("first", 11).path);
    story.acts_on(Observation::Job(
        JobView { state: JobState::Cancelled, ..JobView::default() }.into(),
    ));

    let mut lost = story.clone();
    lost.acts_on(Observation::Latest(Some(checkpoint("first", 10))));
    assert_eq!(lost.ending(), Phase::Failed);
    lost.finding(Code::SnapshotOutdated);

    story.acts_on(Observation::Latest(Some(checkpoint("first", 12))));
    story.goes_on_until(END);
    assert_eq!(
        story.line().current().unwrap().restored().unwrap().path,
        checkpoint("first", 12).path
    );
    assert_eq!(story.status().history.last().unwrap().cutover, Cutover::Checkpoint);
    assert_eq!(story.line().way_back().unwrap().job_id, "first");
}

#[test]
fn a_checkpoint_that_fails_or_cannot_be_read_leads_to_a_savepoint() {
    for (trigger, newest) in [(Trigger::Failed, None), (Trigger::Completed(11), Some(9))] {
        let mut story = cutting_over();
        story.acts_on(story.cutting_over(trigger, newest));
        assert_eq!(story.step(), "Gate");
        story.goes_on_until(END);
        assert_eq!(story.phase(), Phase::Succeeded);
        assert!(story.effects.contains(&Effect::Stop));
        assert!(story.effects.iter().all(|it| !matches!(it, Effect::Cancel { .. })));
    }
}

#[test]
fn the_downtime_is_expected_from_the_last_ones_and_the_growth_of_the_state() {
    let story = cutting_over();
    let attempt = Attempt { trial_took: Some(Period::seconds(8)), ..story.attempt().clone() };
    let expect = |past: &[(Cutover, i64)], size| {
        let mut status = story.status().clone();
        let entry = |(cutover, seconds): &(Cutover, i64)| Downtime {
            cutover: *cutover,
            took: Period::seconds(*seconds),
            size_bytes: 100,
        };
        status.line.as_mut().unwrap().downtimes = past.iter().map(entry).collect();
        downtime::expected(&attempt, &status, size).map(|it| it.0.as_secs())
    };
    let past = [(Cutover::Checkpoint, 2), (Cutover::Checkpoint, 90), (Cutover::Checkpoint, 3)];
    assert_eq!(expect(&past, 100), [3, 3]);
    assert_eq!(expect(&past, 200), [7, 7]);
    assert_eq!(expect(&[(Cutover::Savepoint, 30)], 100), [8, 18]);
}

#[test]
fn quick_upgrades_do_not_excuse_a_short_transaction_timeout() {
    let allowed_for = |expected: Option<i64>| {
        let expected_downtime = expected.map(Period::seconds);
        let attempt =
            Attempt { step: Step::Gate, expected_downtime, ..cutting_over().attempt().clone() };
        let Moment::BeforeStop { likely_downtime, .. } = moment(&attempt) else { panic!() };
        likely_downtime.0.as_secs()
    };
    assert_eq!([None, Some(2), Some(90)].map(allowed_for), [10, 10, 90]);
}
