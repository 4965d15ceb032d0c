//! A plan waits for the right person and the right hour, while the job runs on.

use serde_json::{Value, json};

use super::{assert_denied, plugin, policy};
use crate::harness::upgrade::{Status, Upgrade};
use crate::harness::{Scenario, chart, edited, eventually, must};

const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";

fn approval(plan: &str, approver: &str, groups: &[&str]) -> Value {
    json!({
        "apiVersion": "savegate.dev/v1alpha1",
        "kind": "FlinkUpgradeApproval",
        "metadata": {"name": format!("by-hand-{plan}")},
        "spec": {"upgrade": "upgrade", "plan": plan, "approver": approver, "groups": groups},
    })
}

fn plan(status: &Status) -> String {
    status["plan"]["id"].as_str().unwrap().to_owned()
}

/// The controller has looked at the approvals since this was called, and found none that counts.
fn assert_still_waits(t: &Scenario, upgrade: &Upgrade, approvers: Value) {
    let name = approvers.as_array().unwrap().last().unwrap().as_str().unwrap().to_owned();
    policy(t, "review", json!({"approval": {"approvers": approvers}}));
    let has_looked =
        |it: &Status| it.phase() != "AwaitingApproval" || it.to_string().contains(&name);
    assert_eq!(upgrade.wait_until("another look", has_looked).phase(), "AwaitingApproval");
}

on_flink!(only_a_fresh_approval_by_an_approver_releases_a_plan, flink_2_3 = "2.3");
fn only_a_fresh_approval_by_an_approver_releases_a_plan(t: &Scenario) {
    let (v1, old) = t.start_v1(&[]);
    t.restart_controller();
    chart::install_rules(&t.name, &t.name, json!({}));
    let editor = format!("savegate.{}.edit", t.name);
    chart::grant(&t.name, "author", &[&editor]);
    chart::grant(&t.name, "both", &[&editor, "savegate-approver"]);
    for user in ["approver", "stranger", ARGO] {
        chart::grant(&t.name, user, &["savegate-approver"]);
    }
    policy(t, "review", json!({"approval": {"approvers": ["platform"]}}));
    let approve = |user: &str, more: &[&str]| {
        plugin(t, &[&["approve", "upgrade", "--as", user], more].concat())
    };
    let by_hand = |user: &str, it: Value| {
        let file = t.dir.join("approval.json");
        std::fs::write(&file, it.to_string()).unwrap();
        t.kubectl(&["create", "--as", user, "-f", file.to_str().unwrap()])
    };
    let entitled = ["--as-group", "platform", "--as-group", "system:authenticated"];

    let jar = t.dir.join("v2.jar");
    std::fs::copy(t.flink.jar("counter"), &jar).unwrap();
    let spec = |label| {
        edited(
            &t.spec(&v1, &t.version(label, &[])),
            json!({"to": {"jar": t.file_uri("v2.jar")}, "onFailure": "Hold"}),
        )
    };
    let upgrade = t.apply(&spec("draft"));
    let draft = plan(&upgrade.wait_for("AwaitingApproval"));
    let first = plan(&t.apply(&spec("v2")).wait_for("AwaitingApproval"));
    assert!(must(plugin(t, &["status", "upgrade"])).contains(&first));

    assert_denied(approve("author", &entitled), "cannot create resource");
    assert_denied(approve("both", &entitled), "may not approve it");
    let forge = ["patch", "fju/upgrade", "--as=author", "--subresource=status", "--type=merge"];
    assert_denied(
        t.kubectl(&[&forge[..], &[r#"-p={"status":{"plan":{"released":true}}}"#]].concat()),
        "forbidden",
    );
    assert_denied(by_hand("stranger", approval(&first, "approver", &[])), "must name you");
    assert_denied(
        by_hand("stranger", approval(&first, "stranger", &["platform"])),
        "must name you",
    );
    assert_denied(by_hand(ARGO, approval(&first, ARGO, &[])), "may not come from Git");
    assert_denied(approve("approver", &["--plan", &draft]), "has been replaced");
    must(by_hand("approver", approval(&draft, "approver", &[])));
    let retarget = format!(r#"-p={{"spec":{{"plan":"{first}"}}}}"#);
    let retarget =
        ["patch", "flinkupgradeapproval", &format!("by-hand-{draft}"), "--type=merge", &retarget];
    assert_denied(t.kubectl(&retarget), "cannot be changed");
    must(approve("stranger", &[]));
    assert_still_waits(t, &upgrade, json!(["platform", "approver"]));

    // Other bytes under the same name are another plan. A zip file may have anything at its end.
    std::fs::write(&jar, [std::fs::read(&jar).unwrap(), vec![0]].concat()).unwrap();
    must(approve("approver", &entitled));
    let is_new = |it: &Status| it.is_final() || it["plan"]["id"] != first;
    let second = plan(&upgrade.wait_until("a new plan", is_new));
    assert_still_waits(t, &upgrade, json!(["platform", "auditors"]));

    let ages =
        json!([{"from": "2020-01-01T00:00", "to": "2999-01-01T00:00", "reason": "peak season"}]);
    let freeze =
        policy(t, "freeze", json!({"schedule": {"timeZone": "Asia/Tokyo", "freezes": ages}}));
    must(approve("approver", &[&entitled[..], &["--plan", &second]].concat()));
    let frozen = upgrade.wait_for("Pending");
    assert_eq!(frozen.condition("Ready")["reason"], "Frozen", "{frozen}");
    assert_eq!(frozen.finding("Frozen")["policy"], freeze);
    old.assert_never_interrupted();

    t.restart_controller();
    let always = json!([{"from": "00:00", "to": "00:00"}]);
    policy(t, "freeze", json!({"schedule": {"timeZone": "Asia/Tokyo", "windows": always}}));
    let status = upgrade.wait_for("Succeeded");
    assert_eq!(
        status["history"].as_array().unwrap().last().unwrap()["approvers"],
        json!(["approver"])
    );
    t.output.assert_continuous(&["v1", "v2"]);
    let story = eventually("the record", || plugin(t, &["explain", "upgrade"]).ok());
    assert!(story.contains("approver approved the plan"), "{story}");
}
