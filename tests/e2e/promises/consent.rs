//! `spec.accept`: what it lets through, what it cannot, and what a policy makes of it.

use super::*;
use crate::policy::policy;

const REASON: &str = "the counts are rebuilt from the topic";

#[test]
fn consent_obeys_the_policy_is_on_record_and_serves_once() {
    let t = watched("consent", "1.20");
    let (v1, _) = t.start_v1(&[]);
    let upgrade = t.apply(&spec(&t, &v1, &v1, json!({})));
    upgrade.wait_for("Succeeded");
    let lose_the_state = || {
        cancel(&newest_job(&t));
        let _ = std::fs::remove_dir_all(aside(&t).0);
        let empty = start_empty(&t);
        wait_for_alarm(&upgrade, "CameBackEmpty");
        empty
    };
    let release =
        |label| spec(&t, &v1, &version_aside(&t, label, &[]), accepting("CameBackEmpty", REASON));
    let empty = lose_the_state();

    policy(&t, "consent", json!({"forbidAccept": true}));
    assert_ended(&t.apply(&release("v2")).outcome(), "Refused", "AcceptForbidden");

    policy(&t, "consent", json!({"approval": {"when": ["Accepts"]}}));
    t.apply(&release("v3")).wait_for("AwaitingApproval");
    empty.assert_never_interrupted();

    policy(&t, "consent", json!({"approval": {"when": ["DropsState"]}}));
    let status = upgrade.wait_for("Succeeded");
    aside(&t).assert_continuous(&["empty", "v3"]);
    let finding = status.finding("CameBackEmpty");
    assert_eq!(finding["severity"], "Warning");
    assert!(finding["message"].to_string().contains(REASON), "{finding}");
    let record = status["lastRecord"]["path"].as_str().unwrap();
    for command in [["status", "upgrade", "-n", &t.name], ["explain", record, "-o", "json"]] {
        let shown = must(run(savegate().args(command)));
        assert!(shown.contains("CameBackEmpty") && shown.contains(REASON), "{shown}");
    }

    let empty = lose_the_state();
    let status = t.apply(&release("v4")).outcome();
    assert_ended(&status, "Refused", "CameBackEmpty");
    assert_eq!(status.finding("AcceptUsedUp")["severity"], "Warning");
    empty.assert_never_interrupted();
}

#[test]
fn an_empty_start_a_state_drop_and_a_broken_rule_cannot_be_accepted() {
    let t = watched("no_consent", "2.3");
    let (v1, old) = t.start_v1(&["--extra", "dedup"]);
    let v2 = t.version("v2", &["--extra", "dedup"]);
    let assert_refused = |to: &Value, more: Value, code: &str| {
        let status = t.apply(&spec(&t, &v1, to, edited(&more, accepting(code, REASON)))).outcome();
        old.assert_never_interrupted();
        assert_ended(&status, "Refused", code);
        assert!(!status.finding(code)["fix"].to_string().contains("{code:"), "{status}");
    };
    assert_refused(&v2, json!({"upgradeMode": "stateless"}), "StatelessUpgradeMode");
    assert_refused(&t.version("v2", &[]), json!({}), "OperatorMissing");
    policy(&t, "careful", json!({"require": {"rehearsal": true}}));
    assert_refused(&v2, json!({}), "RehearsalRequired");
    t.output.assert_continuous(&["v1"]);
}
