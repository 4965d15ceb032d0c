//! What an `accept` entry covers, and for how long.

use super::*;
use crate::api::Severity;

fn entry(code: &str, operator: Option<&str>) -> Value {
    json!({"code": code, "operator": operator, "reason": "known"})
}

fn on(uid: &str, code: &str) -> Finding {
    let (uid, operator_id) = (Some(uid.into()), Some(format!("id-of-{uid}")));
    Finding { uid, operator_id, ..Finding::error(code, "") }
}

impl Story {
    /// Releases a new version, in which the gate finds this.
    fn meets(&mut self, accept: &Value, findings: &[Finding]) -> Phase {
        let to = jar(self.resource.generation as i32 + 1);
        self.edit(json!({"to": to, "accept": [accept]}));
        self.upgrades_until("Gate");
        self.sees(Observation::Assessed(Assessment { findings: findings.into(), ..self.passed() }));
        self.goes_on_until(END);
        self.phase()
    }
}

#[test]
fn an_entry_covers_one_code_on_one_operator() {
    let passes = |operator, findings: &[Finding]| {
        Story::new(json!({})).meets(&entry("OffsetsExpired", operator), findings).is_success()
    };
    let clicks = [on("clicks", "OffsetsExpired")];
    assert!(passes(Some("clicks"), &clicks) && passes(Some("id-of-clicks"), &clicks));
    assert!(!passes(Some("views"), &clicks) && !passes(None, &clicks));
    assert!(!passes(Some("clicks"), &[on("clicks", "TableAhead")]));
    assert!(!passes(Some("clicks"), &[clicks[0].clone(), on("views", "OffsetsExpired")]));
    assert!(!passes(Some("clicks"), &[Finding::error("OffsetsExpired", "")]));
    let by_policy = Finding { policy: Some("strict".into()), ..clicks[0].clone() };
    assert!(!passes(Some("clicks"), &[by_policy]));
}

#[test]
fn a_refusal_prints_the_entry_that_turns_it_into_a_warning() {
    let (mut story, findings) = (Story::new(json!({})), [on("clicks", "OffsetsExpired")]);
    assert_eq!(story.meets(&entry("TableAhead", None), &findings), Phase::Refused);
    let fix = story.status().findings[0].fix.as_ref().unwrap();
    assert!(fix.ends_with(r#"{code: OffsetsExpired, operator: "clicks", reason: ...}"#), "{fix}");
    story.meets(&entry("OffsetsExpired", Some("clicks")), &findings);
    let accepted = &story.status().findings[0];
    assert_eq!((accepted.severity, &*accepted.message), (Severity::Warning, " Accepted: known"));
}

#[test]
fn a_release_uses_an_entry_up_whether_it_was_needed_or_not() {
    let (accept, findings) = (entry("TableAhead", None), [Finding::error("TableAhead", "")]);
    for first in [&findings[..], &[]] {
        let mut story = Story::new(json!({}));
        assert_eq!(story.meets(&accept, first), Phase::Succeeded);
        assert_eq!(story.meets(&accept, &findings), Phase::Refused);
        assert!(!story.finding(Code::AcceptUsedUp).is_error());
        let anew = json!({"code": "TableAhead", "reason": "once more"});
        assert_eq!(story.meets(&anew, &findings), Phase::Succeeded);
    }
}

#[test]
fn what_releases_nothing_uses_nothing_up() {
    let accept = entry("TableAhead", None);
    let mut story = Story::new(json!({"accept": [accept], "dryRun": true}));
    story.upgrades();
    assert_eq!(story.meets(&accept, &[Finding::error("Other", "")]), Phase::Refused);
    story.edit(json!({"accept": [accept]}));
    story.upgrades_until("Confirm");
    story.sees(story.job(JobState::Failed, false));
    story.goes_on_until(END);
    assert_eq!(story.phase(), Phase::RolledBack);
    assert_eq!(story.meets(&accept, &[Finding::error("TableAhead", "")]), Phase::Succeeded);
}

#[test]
fn an_entry_stays_used_up_for_a_recreated_resource() {
    let accept = entry("TableAhead", None);
    let mut story = Story::new(json!({}));
    story.meets(&accept, &[]);
    let line = story.status().line.clone();
    (story.resource.uid, story.resource.status) =
        ("new".into(), Status { line, ..Status::default() });
    assert_eq!(story.meets(&accept, &[Finding::error("TableAhead", "")]), Phase::Refused);
}

#[test]
fn consent_to_a_standing_property_holds_until_it_is_removed() {
    let (accept, findings) = (entry("TooFewSlots", None), [Finding::error(Code::TooFewSlots, "")]);
    let mut story = Story::new(json!({}));
    assert_eq!([(); 3].map(|()| story.meets(&accept, &findings)), [Phase::Succeeded; 3]);
    assert_eq!(story.meets(&entry("TableAhead", None), &findings), Phase::Refused);
}

#[test]
fn no_route_to_an_empty_start_can_be_accepted() {
    for code in
        [Code::SavepointUnsound, Code::NotRestored, Code::NoSnapshotFound, Code::AnotherCopyRuns]
    {
        let mut story = Story::new(json!({}));
        let phase = story.meets(&entry(code.as_ref(), None), &[Finding::error(code, "")]);
        assert_eq!(phase, Phase::Refused);
        assert!(story.finding(code).fix.iter().all(|fix| !fix.contains("accept")));
        assert!(!story.finding(Code::AcceptIgnored).is_error());
    }
    let accept = [entry("StatelessUpgradeMode", None)];
    let mut story = Story::new(json!({"upgradeMode": "stateless", "accept": accept}));
    story.upgrades();
    assert_eq!(story.phase(), Phase::Refused);
}

#[test]
fn an_emptied_job_is_released_only_once_that_loss_is_accepted() {
    let (mut story, job) = Story::emptied();
    let way_back = story.status().way_back.clone();
    story.edit(json!({"to": jar(3)}));
    story.runs_until(Some(job.clone()), END);
    assert_eq!((story.phase(), story.line().is_emptied()), (Phase::Refused, true));
    assert_eq!(story.status().way_back, way_back);

    let accept = [entry("CameBackEmpty", None)];
    story.edit(json!({"to": jar(3), "accept": accept, "dryRun": true}));
    story.runs_until(Some(job.clone()), END);
    assert_eq!((story.phase(), story.line().is_emptied()), (Phase::Checked, true));
    story.edit(json!({"to": jar(3), "accept": accept}));
    story.runs_until(Some(job), END);
    assert_eq!((story.phase(), story.line().alarm()), (Phase::Succeeded, None));

    story.waits(600);
    story.edit(json!({"to": jar(4), "accept": accept}));
    story.runs_until(Some(story.healthy().restarted(story.ago(300), None)), END);
    assert_eq!(story.phase(), Phase::Refused, "that is another loss");
}
