//! What spans several attempts. The model check covers all that can happen within one.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::api::{Cluster, Finding, Period, SavepointFormat, SnapshotRef, Verb};

const STOPPED: &str = "s3://state/stopped";

struct Story {
    resource: Resource,
    now: Timestamp,
}

fn survey(job: Option<(&str, bool)>) -> Survey {
    let found = |(id, failing): (&str, bool)| FoundJob {
        id: id.into(),
        name: "orders".into(),
        running: true,
        failing,
    };
    let cluster = json!({"flinkVersion": "2.3.0", "cacheTime": "0s"});
    Survey {
        cluster: serde_json::from_value::<Cluster>(cluster).unwrap(),
        claim: String::new(),
        revision: None,
        savepoint_directory: Some("s3://state".into()),
        job: job.map(found).ok_or_else(|| "No job.".to_owned()),
        matches_target: None,
        started_elsewhere: None,
        busy_with: None,
        bounds: Vec::new(),
        latest: None,
        findings: Vec::new(),
    }
}

fn passed() -> Observation {
    Observation::Assessed(Assessment {
        checkpoint_id: 10,
        size_bytes: 1,
        findings: Vec::new(),
        format: SavepointFormat::Native,
        allow_non_restored_state: false,
        lacks_timers: false,
        plan: None,
    })
}

impl Story {
    fn new(spec: Value) -> Self {
        let now = Timestamp::constant(1_800_000_000, 0);
        let resource = Resource {
            namespace: "shop".into(),
            name: "orders".into(),
            uid: "uid".into(),
            generation: 0,
            deleting: false,
            labels: Default::default(),
            spec: Err(String::new()),
            status: Status::default(),
            request: None,
            attended_since: now,
        };
        let mut story = Self { resource, now };
        story.edit(spec);
        story
    }

    fn edit(&mut self, changes: Value) {
        let mut spec = json!({
            "target": {"session": {"service": "flink", "jobId": "first"}},
            "from": {"jar": "s3://jars/1.jar"},
            "to": {"jar": "s3://jars/2.jar"},
            "confirm": {"stableFor": "0s"},
        });
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.resource.spec = Ok(serde_json::from_value(spec).unwrap());
        self.resource.generation += 1;
    }

    fn sees(&mut self, observation: Observation) -> Option<Effect> {
        let decision = decide(&self.resource, observation, self.now);
        self.resource.status = decision.status;
        decision.effect
    }

    fn attempt(&self) -> &Attempt {
        self.resource.status.attempt.as_ref().unwrap()
    }

    /// Begins an attempt, and lets all go well until it has reached the step or ended.
    fn runs_until(&mut self, job: Option<(&str, bool)>, last: Step) {
        self.sees(Observation::Survey(survey(job)));
        while let Some(step) = self.resource.status.attempt.as_ref().map(|attempt| attempt.step) {
            let running = JobState::Running;
            self.sees(match step {
                _ if step == last => return,
                Step::Fetch => Observation::Fetched { new: Ok(None), old: Ok(None) },
                Step::Trial => Observation::Trial {
                    job: running,
                    operation: Operation::Completed("s3://state/trial".into()),
                },
                Step::Stop => Observation::Stop(StopView {
                    job: JobState::Finished,
                    operation: Operation::Completed(STOPPED.into()),
                    written: None,
                    last_checkpoint: Ok(None),
                    revivable: false,
                    revival: Revival::No,
                }),
                Step::Retire => Observation::Retired(true),
                Step::Start => Observation::Start { job: running, remembers: true },
                Step::Confirm => self.job(running, true),
                _ => passed(),
            });
        }
    }

    fn upgrades(&mut self) {
        self.runs_until(Some(("first", false)), Step::Cancel);
    }

    fn job(&self, state: JobState, checkpointed: bool) -> Observation {
        let own = SnapshotRef::at(format!("s3://state/{}/chk-11", self.attempt().job_id()), None);
        let (restored, completed) =
            (self.resource.status.savepoint.clone(), checkpointed.then_some(own));
        Observation::Job(JobView {
            state,
            name: None,
            all_tasks_running: state == JobState::Running,
            restarts: 0,
            trouble: None,
            checkpoints: Some(Checkpoints { periodic: true, restored, completed }),
            revivable: false,
            needs_workers: false,
        })
    }

    fn asks(&mut self, verb: Verb, observation: Observation) -> Option<String> {
        self.resource.request = Some(Request { verb, token: "1".into() });
        self.sees(observation);
        self.resource.status.answer.clone().unwrap().error
    }

    fn phase(&self) -> Phase {
        self.resource.status.phase.unwrap()
    }
}

fn unreachable() -> Observation {
    Observation::Fault(Fault::transient(Code::FlinkUnreachable, "Flink is away."))
}

#[test]
fn another_way_to_the_cluster_keeps_the_followed_job() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.edit(json!({"target": {"session": {"url": "https://flink", "jobId": "first"}}}));
    let Question::Survey(_, search) = question(&story.resource) else { panic!("no survey") };
    assert_eq!(search.ids.first(), story.resource.status.job_id.as_ref());
}

#[test]
fn a_restore_gives_way_to_a_job_that_has_come_to_run() {
    let mut story = Story::new(json!({"restoreFrom": {"path": STOPPED}}));
    story.runs_until(Some(("first", true)), Step::Gate);
    let goes_on = |job| still_needs_restore(story.attempt(), &survey(job)).is_ok();
    assert!(goes_on(None) && goes_on(Some(("first", true))));
    assert!(!goes_on(Some(("first", false))) && !goes_on(Some(("another", true))));
}

#[test]
fn a_failed_restore_can_be_tried_again_and_a_good_one_cannot() {
    let mut story = Story::new(json!({"restoreFrom": {"path": STOPPED}}));
    story.runs_until(None, Step::Confirm);
    story.sees(story.job(JobState::Failed, false));
    assert_eq!(story.phase(), Phase::Failed);
    for (nonce, ending) in [(1, Phase::Succeeded), (2, Phase::Pending)] {
        story.edit(json!({"restoreFrom": {"path": STOPPED}, "retryNonce": nonce}));
        story.runs_until(None, Step::Cancel);
        assert_eq!(story.phase(), ending);
    }
}

#[test]
fn a_rollback_neither_waits_nor_passes_a_suspension_by() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    assert_eq!(story.asks(Verb::Rollback, unreachable()).unwrap(), "Flink is away.");
    assert_eq!(story.phase(), Phase::Succeeded);

    (story.resource.request, story.resource.status.answer) = (None, None);
    story.edit(json!({"suspend": true}));
    story.upgrades();
    assert!(story.asks(Verb::Rollback, Observation::Nothing).unwrap().contains("suspended"));
}

#[test]
fn the_controllers_absence_does_not_count_against_a_limit() {
    let mut story = Story::new(json!({}));
    story.runs_until(Some(("first", false)), Step::Start);
    story.now += SignedDuration::from_hours(5);
    story.resource.attended_since = story.now;
    let missing = Observation::Start { job: JobState::Missing, remembers: true };
    assert_eq!((story.sees(missing), story.phase()), (Some(Effect::Start), Phase::Restoring));
}

#[test]
fn a_stop_is_followed_until_nobody_wants_it() {
    let mut story = Story::new(json!({}));
    story.runs_until(Some(("first", false)), Step::Stop);
    story.resource.status.attempt.as_mut().unwrap().progress.unanswered = 1;
    story.now += Period::seconds(3600).0;
    story.sees(unreachable());
    assert_eq!(story.phase(), Phase::Stopping);
    story.resource.deleting = true;
    story.sees(unreachable());
    assert_eq!((story.phase(), holds_job(&story.resource.status)), (Phase::Failed, false));
}

#[test]
fn a_checkpoint_spends_the_waivers_even_if_the_job_then_fails() {
    for checkpointed in [false, true] {
        let waivers = json!([{"operator": "legacy", "reason": "unused"}]);
        let mut story = Story::new(json!({"dropState": waivers, "onFailure": "Hold"}));
        story.runs_until(Some(("first", false)), Step::Confirm);
        story.sees(story.job(JobState::Failed, checkpointed));
        assert_eq!(story.resource.status.spent_drop_state.len(), usize::from(checkpointed));
    }
}

#[test]
fn a_flood_of_findings_leaves_the_status_small() {
    let mut story = Story::new(json!({}));
    story.runs_until(Some(("first", false)), Step::Gate);
    let Observation::Assessed(mut assessment) = passed() else { unreachable!() };
    assessment.findings =
        (0..5000).map(|n| Finding::error("X", format!("{n}{}", "é".repeat(9000)))).collect();
    story.sees(Observation::Assessed(assessment));
    assert_eq!(story.resource.status.findings.last().unwrap().code, "FindingsOmitted");
    assert!(serde_json::to_vec(&story.resource.status).unwrap().len() < 500_000);
}

#[test]
fn a_rollback_carries_no_version_over_to_another_target() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.edit(json!({"target": {"session": {"service": "guarded", "jobName": "bank"}}}));
    let error = story.asks(Verb::Rollback, Observation::Survey(survey(Some(("bank", false)))));
    assert!(error.unwrap().contains("target has changed"));
}

#[test]
fn a_refused_restore_leaves_an_alarm_standing() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.resource.status.watch.as_mut().unwrap().alarm =
        Some(crate::api::RecoveryKind::CameBackEmpty);
    story.edit(json!({"restoreFrom": {"path": "s3://state/older"}}));
    story.runs_until(None, Step::Gate);
    story.sees(Observation::Fault(Fault::permanent(Code::SavepointUnsound, "", "")));
    assert_eq!(story.resource.status.phase, Some(Phase::Refused));
    assert!(story.resource.status.watch.unwrap().alarm.is_some());
}

#[test]
fn checkpoints_that_vanish_during_the_check_give_way_to_a_trial() {
    let mut story = Story::new(json!({}));
    story.runs_until(Some(("first", false)), Step::Trial);
    for path in ["s3://state/first/chk-1", "s3://state/first/chk-2"] {
        assert!(may_check_a_checkpoint(story.attempt()));
        story.sees(Observation::Checkpoint(SnapshotRef::at(path.into(), None)));
        assert_eq!(story.attempt().step, Step::Gate);
        let finding = Finding::error(Code::SavepointUnsound, "The file is missing.");
        story.sees(Observation::Unsound { finding, fallback: None });
        assert_eq!(story.attempt().step, Step::Trial);
    }
    assert!(!may_check_a_checkpoint(story.attempt()));
    assert_eq!(story.resource.status.findings, []);
}

#[test]
fn a_trial_without_the_timers_is_taken_once_more_and_is_no_fallback() {
    let mut story = Story::new(json!({}));
    story.runs_until(Some(("first", false)), Step::Gate);
    let first_trigger = story.attempt().trial_trigger_id.clone();
    let without_timers = || {
        let Observation::Assessed(sound) = passed() else { unreachable!() };
        let format = SavepointFormat::Canonical;
        Observation::Assessed(Assessment { lacks_timers: true, format, ..sound })
    };
    assert_eq!(trial_format(story.attempt()), SavepointFormat::Native);
    story.sees(without_timers());
    assert_eq!(trial_format(story.attempt()), SavepointFormat::Canonical);
    assert_ne!(story.attempt().trial_trigger_id, first_trigger);
    assert!(!may_check_a_checkpoint(story.attempt()));

    let operation = Operation::Completed("s3://state/second".into());
    story.sees(Observation::Trial { job: JobState::Running, operation });
    story.sees(without_timers());
    assert_eq!(story.attempt().step, Step::Stop);
    let fallbacks: Vec<_> = story.attempt().fallbacks.iter().map(|it| &it.path).collect();
    assert_eq!(fallbacks, ["s3://state/second"]);
}

#[test]
fn a_lost_jobs_checkpoints_are_waited_for_and_then_reported_as_unchecked() {
    let mut story = Story::new(json!({}));
    story.runs_until(Some(("first", false)), Step::Stop);
    let mut after = |seconds| {
        story.now += SignedDuration::from_secs(seconds);
        story.sees(Observation::Stop(StopView {
            job: JobState::Missing,
            operation: Operation::Unknown,
            written: Some(SnapshotRef::at(STOPPED.into(), None)),
            last_checkpoint: Err(Fault::transient(Code::StoreUnreachable, "Slow down.")),
            revivable: false,
            revival: Revival::No,
        }));
        story.attempt().step
    };
    assert_eq!([after(0), after(20), after(3600)], [Step::Stop, Step::Stop, Step::Verify]);
    let warning = story.resource.status.findings.iter().find(|it| it.code == "OutputMayRepeat");
    assert!(warning.unwrap().message.ends_with("could not be checked. Slow down."));
}
