//! Requests, restores and trials, and what one attempt leaves to the next.

use super::*;

const NAMED: &str = "s3://state/named/savepoint-5";

#[test]
fn another_way_to_the_cluster_keeps_the_followed_job() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.edit(json!({"target": {"session": {"url": "https://flink", "jobId": "first"}}}));
    let Question::Survey { inputs, .. } = question(&story.resource) else { panic!("no survey") };
    let search = Search::new(&inputs.target, Some(story.line()));
    assert_eq!(search.ids, [story.status().job_id.as_deref().unwrap(), "first"]);
}

#[test]
fn an_old_flink_is_refused_unless_the_version_would_replace_it_with_nothing_running() {
    let is_refused = |spec: Value, runs: bool| {
        let mut story = Story::new(spec);
        let mut survey = story.survey(runs.then(|| story.healthy()));
        survey.cluster.flink_version = "1.17.2".into();
        story.acts_on(Observation::Survey(survey.into()));
        let is_told = story.status().findings.iter().any(|it| it.code == "FlinkTooOld");
        assert_eq!(story.status().attempt.is_none(), is_told, "{:#?}", story.status());
        is_told
    };
    let image = json!({"target": application(), "from": null, "to": {"image": "2"}});
    let restoring = |mut spec: Value| {
        spec["restoreFrom"] = json!({"path": NAMED});
        spec
    };
    assert!(is_refused(json!({}), true) && is_refused(restoring(json!({})), false));
    assert!(is_refused(image.clone(), true) && !is_refused(restoring(image), false));
}

#[test]
fn a_restore_gives_way_to_a_job_that_has_come_to_run() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.edit(json!({"restoreFrom": {"path": NAMED}}));
    story.runs_until(None, "Gate");
    let gives_way = |restored: SnapshotRef| {
        let job = Newcomer {
            id: "late".into(),
            name: "any".into(),
            restored: Some(restored),
            is_active: true,
            has_checkpointed: false,
        };
        rival(story.attempt(), story.status(), &[job]).is_some()
    };
    assert!(gives_way(snapshot(NAMED)));
    assert!(gives_way(checkpoint(story.status().job_id.as_ref().unwrap(), 12)));
    assert!(!gives_way(checkpoint("neighbour", 12)));
}

#[test]
fn a_failed_restore_can_be_tried_again_and_a_good_one_cannot() {
    let mut story = Story::new(json!({"restoreFrom": {"path": NAMED}}));
    story.runs_until(None, "Confirm");
    story.sees(story.job(JobState::Failed, false));
    assert_eq!(story.ending(), Phase::Failed);
    for (nonce, ending) in [(1, Phase::Succeeded), (2, Phase::Pending)] {
        story.edit(json!({"restoreFrom": {"path": NAMED}, "retryNonce": nonce}));
        story.runs_until(None, END);
        assert_eq!(story.phase(), ending);
    }
}

#[test]
fn a_rollback_neither_waits_nor_passes_a_suspension_by() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    assert_eq!(story.asks(Verb::Rollback, unreachable()).unwrap(), "Flink is away.");
    assert_eq!(story.phase(), Phase::Succeeded);

    story.edit(json!({"suspend": true}));
    story.upgrades();
    assert!(story.asks(Verb::Rollback, Observation::Nothing).unwrap().contains("suspended"));
}

#[test]
fn the_controllers_absence_does_not_count_against_a_limit() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Start");
    story.waits(5 * 3600);
    story.resource.attended_since = story.now;
    let effect = story.sees(Observation::Launch(Launch::NotStarted));
    assert_eq!((effect, story.phase()), (Some(Effect::Start), Phase::Restoring));
}

#[test]
fn a_stop_is_followed_until_nobody_wants_it() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Stop");
    assert_eq!(story.sees(story.all_is_well()), Some(Effect::Stop));
    story.waits(3600);
    story.sees(unreachable());
    assert_eq!(story.step(), "Stop");
    story.resource.deleting = true;
    story.sees(unreachable());
    assert_eq!((story.ending(), holds_job(story.status())), (Phase::Failed, false));
}

#[test]
fn a_checkpoint_spends_the_waivers_even_if_the_job_then_fails() {
    for checkpointed in [false, true] {
        let waivers = json!([{"operator": "legacy", "reason": "unused"}]);
        let mut story = Story::new(json!({"dropState": waivers, "onFailure": "Hold"}));
        story.upgrades_until("Confirm");
        story.sees(story.job(JobState::Failed, checkpointed));
        assert_eq!(story.status().spent_drop_state.len(), usize::from(checkpointed));
    }
}

#[test]
fn a_flood_of_findings_leaves_the_status_small() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Gate");
    let findings =
        (0..5000).map(|n| Finding::error("X", format!("{n}{}", "é".repeat(9000)))).collect();
    story.sees(Observation::Assessed(Assessment { findings, ..story.passed() }));
    assert_eq!(story.status().findings.last().unwrap().code, "FindingsOmitted");
    assert!(report::size(story.status()) < 200_000);
}

#[test]
fn an_approver_is_told_how_many_findings_are_hidden_and_the_record_has_them() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Gate");
    let findings = (0..123).map(|n| Finding::warning("StateDropped", format!("{n}"))).collect();
    let obstacles = vec![Finding::warning("ApprovalNeeded", "Approve.")];
    let clearance = crate::policy::Clearance { obstacles, ..Default::default() };
    let plan = Some(Box::new((Default::default(), clearance.clone())));
    story.acts_on(Observation::Assessed(Assessment { findings, plan, ..story.passed() }));
    story.acts_on(Observation::Nothing);
    story.sees(Observation::Clearance(clearance));

    let Status { mut findings, omitted, .. } = story.status().clone();
    assert_eq!(story.phase(), Phase::AwaitingApproval);
    assert!(findings.iter().any(|it| it.is("ApprovalNeeded")));
    assert!(story.finding(Code::FindingsOmitted).message.starts_with("23 "));
    restore_omitted(&mut findings, omitted.into_iter());
    assert_eq!(findings.len(), 124);
}

#[test]
fn a_number_that_yaml_may_have_changed_is_refused_unless_flink_reads_it_as_one() {
    let is_refused = |configuration: Value| {
        let mut to = jar(2);
        to["flinkConfiguration"] = configuration;
        let mut story = Story::new(json!({"to": to}));
        question(&story.resource) == Question::Nothing && {
            story.sees(Observation::Nothing);
            story.finding(Code::InvalidSpec).message.contains("for my.a,")
        }
    };
    for value in [json!(1.1), json!(12_345_678_901_u64), json!(["a", 1.1])] {
        assert!(is_refused(json!({"my": {"a": value}})), "{value}");
    }
    let plain = json!({"my.a": "1.10", "my.b": 100, "taskmanager.memory.managed.fraction": 0.4});
    assert!(!is_refused(plain));
}

#[test]
fn a_rollback_carries_no_version_over_to_another_target() {
    let mut story = Story::new(json!({}));
    story.upgrades();
    story.edit(json!({"target": {"session": {"service": "guarded", "jobName": "bank"}}}));
    let bank = JobHealth { job_id: "bank".into(), restore: None, ..story.healthy() };
    let error = story.asks(Verb::Rollback, Observation::Survey(story.survey(Some(bank)).into()));
    assert!(error.unwrap().contains("target has changed"));
}

#[test]
fn a_refused_restore_leaves_an_alarm_standing() {
    let (mut story, job) = Story::emptied();
    story.edit(json!({"restoreFrom": {"path": NAMED}}));
    story.runs_until(Some(job), "Gate");
    story.sees(Observation::Fault(Fault::permanent(Code::SavepointUnsound, "", "")));
    assert_eq!(story.ending(), Phase::Refused);
    assert!(story.status().watch.as_ref().unwrap().alarm.is_some());
}

#[test]
fn only_a_dry_run_checks_a_checkpoint_in_place_of_a_trial() {
    for dry_run in [false, true] {
        let mut story = Story::new(json!({"dryRun": dry_run}));
        story.upgrades_until("Trial");
        assert_eq!(may_check_a_checkpoint(story.attempt()), dry_run);
    }
}

#[test]
fn checkpoints_that_vanish_during_the_check_give_way_to_a_trial() {
    let mut story = Story::new(json!({"dryRun": true}));
    story.upgrades_until("Trial");
    for id in [1, 2] {
        assert!(may_check_a_checkpoint(story.attempt()));
        story.sees(Observation::Checkpoint(checkpoint("first", id)));
        assert_eq!(story.step(), "Gate");
        let finding = Finding::error(Code::SavepointUnsound, "The file is missing.").into();
        story.sees(Observation::Damaged { finding, fallback: None });
        assert_eq!(story.step(), "Trial");
    }
    assert!(!may_check_a_checkpoint(story.attempt()));
    assert_eq!(story.status().findings, []);
    story.goes_on_until(END);
    assert_eq!(story.phase(), Phase::Checked);
}

#[test]
fn a_trial_in_the_wrong_format_is_taken_once_more_and_is_no_fallback() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Gate");
    let first_trigger = story.attempt().trial_trigger_id.clone();
    let format = SavepointFormat::Canonical;
    let in_native =
        Observation::Assessed(Assessment { needs_canonical: true, format, ..story.passed() });
    assert_eq!(trial_format(story.attempt()), SavepointFormat::Native);
    story.sees(in_native.clone());
    assert_eq!(trial_format(story.attempt()), SavepointFormat::Canonical);
    assert_ne!(story.attempt().trial_trigger_id, first_trigger);

    let operation = Operation::Completed("s3://state/second".into());
    story.sees(Observation::Trial { job: JobState::Running, operation });
    story.sees(in_native);
    assert_eq!(story.step(), "ClaimLine");
    let fallbacks: Vec<_> = story.attempt().fallbacks.iter().map(|it| &it.path).collect();
    assert_eq!(fallbacks, ["s3://state/second"]);
}

#[test]
fn a_lost_jobs_savepoint_is_not_used_until_its_checkpoints_have_been_read() {
    let mut story = Story::new(json!({}));
    story.upgrades_until("Stop");
    story.sees(story.all_is_well());
    let lost = |last_checkpoint| {
        let view = StopView::new(JobState::Missing, Operation::Unknown);
        Observation::Stop(
            StopView { written: Some(snapshot(NAMED)), last_checkpoint, ..view }.into(),
        )
    };
    for seconds in [0, 20, 3600] {
        story.waits(seconds);
        story.sees(lost(Err(Fault::transient(Code::StoreUnreachable, "Slow down."))));
        assert_eq!(story.step(), "Stop");
    }
    let after = |last_checkpoint| {
        let mut story = story.clone();
        story.sees(lost(last_checkpoint));
        story
    };
    assert_eq!(after(Ok(Some(checkpoint("first", 4)))).step(), "Verify");
    assert_eq!(after(Ok(Some(checkpoint("first", 6)))).ending(), Phase::Failed, "it ran on");
    let mut barred = after(Err(Fault::permanent(Code::NotAllowed, "Not there.", "")));
    assert_eq!(barred.ending(), Phase::Failed);
    assert!(barred.finding(Code::HistoryLost).message.ends_with("be checked. Not there."));
}

#[test]
fn a_wait_and_a_refusal_say_what_comes_next() {
    let mut story = Story::new(json!({}));
    let said = |story: &Story| story.status().conditions[0].message.clone();
    story.acts_on(Observation::Fault(Fault::transient(Code::FlinkUnreachable, "No answer")));
    assert_eq!(said(&story), "No answer. Savegate keeps trying.");

    let denied = Fault::new(FaultKind::Permanent, Finding::error(Code::StoreDenied, "Denied"));
    story.acts_on(Observation::Fault(denied));
    assert!(said(&story).ends_with("Denied. Fix: `savegate finding StoreDenied` says what to do."));
}
