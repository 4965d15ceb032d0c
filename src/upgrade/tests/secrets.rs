//! A version is shown masked, and started only as it really is.

use super::*;
use crate::mask::{HIDDEN, Mask};

fn with_password(password: &str) -> Value {
    json!({"jar": "s3://jars/1.jar", "args": ["--db.password", password]})
}

#[test]
fn a_masked_version_is_refused() {
    for field in ["to", "from"] {
        let mut story = Story::new(json!({field: with_password(HIDDEN)}));
        story.acts_on(Observation::Nothing);
        assert_eq!(story.phase(), Phase::Refused);
        assert!(story.finding(Code::InvalidSpec).message.contains(field));
    }
}

#[test]
fn the_way_out_of_a_failure_quotes_no_version_with_a_secret() {
    let choices = |from: Value| {
        let mut story = Story::new(json!({"from": from}));
        let job = JobHealth { checkpoint_interval: None, ..story.healthy() };
        story.runs_until(Some(job.clone()), "Stop");
        story.sees(story.stopping(job.clone()));
        story.waits(300);
        story.sees(story.stopping(job.restarted(story.ago(290), None)));
        assert_eq!(story.ending(), Phase::Failed);
        story.finding(Code::DecisionNeeded).fix.clone().unwrap()
    };
    assert!(choices(jar(1)).contains("1.jar"));
    let choices = choices(with_password("hunter2"));
    assert!(choices.contains("Go back to 1.jar") && !choices.contains("hunter2"), "{choices}");
}

#[test]
fn a_status_is_masked_but_for_its_versions() {
    let mut story = Story::new(json!({"to": with_password("hunter2")}));
    story.upgrades_until("Start");
    let (mut status, mut mask) = (story.status().clone(), Mask::default());
    mask.know("hunter2");
    let said = |secret| format!("It said {secret}.");
    status.findings = Vec::from([HIDDEN, "hunter2"].map(|it| Finding::error("A", said(it))));
    let Step::Start(start) = &mut status.attempt.as_mut().unwrap().step else { panic!() };
    start.requests.rejection = Some(said("hunter2"));

    mask_status(&mut status, &mask);
    assert_eq!(status.findings.len(), 1);
    assert!(!json!(status).to_string().contains(&said("hunter2")));
    assert_eq!(json!(status.attempt.unwrap().inputs.to), with_password("hunter2"));
    assert_eq!(status.line, story.status().line);
}
