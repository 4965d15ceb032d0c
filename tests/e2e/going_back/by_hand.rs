//! `savegate rollback`, and the releases that only a person can take back.

use super::*;
use crate::harness::{chart, savegate};
use crate::moves::{MOVED_COUNTER, counter_moves};
use crate::policy::policy;

/// Whether it did as asked, and all that it printed.
fn rollback(t: &Scenario, options: &[&str]) -> (bool, String) {
    let mut command = savegate();
    command.args(["rollback", "upgrade", "--namespace", &t.name]);
    let patience = ["--timeout", "170s"].into_iter().filter(|_| !options.contains(&"--timeout"));
    let output = command.args(options).args(patience).output().unwrap();
    (output.status.success(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

/// With a jar of its own, which gives it a name.
fn named(t: &Scenario, label: &str, options: &[&str]) -> Value {
    let jar = format!("orders-{label}.jar");
    std::fs::copy(t.flink.jar("counter"), t.dir.join(&jar)).unwrap();
    edited(&t.version(label, options), json!({"jar": t.file_uri(&jar)}))
}

fn approve(t: &Scenario) {
    chart::grant(&t.name, "approver", &["savegate-approver"]);
    must(plugin(t, &["approve", "upgrade", "--as", "approver"]));
}

on_both_flinks!(a_rollback_leads_to_any_version_of_the_line, slow);
fn a_rollback_leads_to_any_version_of_the_line(t: &Scenario) {
    let v1 = named(t, "v1", &[]);
    t.start(&v1);
    t.output.wait_for_more("v1");
    let moved = edited(
        &t.spec(&v1, &named(t, "v2", &MOVED_COUNTER)),
        json!({"moveState": counter_moves()}),
    );
    t.apply(&moved).wait_for("Succeeded").finding("Reversible");
    t.output.wait_for_more("v2");
    let upgrade = t
        .apply(&t.spec(&v1, &named(t, "v3", &[&MOVED_COUNTER[..], &["--extra", "more"]].concat())));
    upgrade.wait_for("Succeeded");
    t.output.wait_for_more("v3");
    let job = t.jobs().pop().unwrap().running();

    let (done, said) = rollback(t, &["--to", "orders-v0.jar"]);
    assert!(
        !done && said.contains("has not run orders-v0.jar") && said.contains("orders-v1.jar"),
        "{said}"
    );
    let (done, said) = rollback(t, &["--to", "orders-v1.jar", "--dry-run"]);
    let plan =
        ["From orders-v3.jar back to orders-v1.jar", "keeps", "drops", "replays nothing", "'more'"];
    assert!(done && plan.iter().all(|it| said.contains(it)), "{said}");
    assert!(!said.contains("new version") && !said.contains("old version"), "{said}");
    assert_eq!(upgrade.status().phase(), "Succeeded");
    job.assert_never_interrupted();

    let (done, said) = rollback(t, &["--to", "orders-v1.jar"]);
    assert!(done && said.contains("RolledBack"), "{said}");
    t.output.assert_continuous(&["v1", "v2", "v3", "v1"]);
    let versions = &upgrade.status()["versions"];
    assert_eq!([&versions["running"], &versions["wanted"]], ["orders-v1.jar", "orders-v3.jar"]);
}

#[test]
#[ignore = "slow: run `make matrix`"]
fn matrix_1_20_a_one_way_release_needs_approval_and_is_left_to_a_person() {
    let t = &watched("one_way", "1.20");
    let (v1, _) = t.start_v1(&["--extra", "legacy"]);
    t.restart_controller();
    chart::install_rules(&t.name, &t.name, json!({}));
    policy(t, "review", json!({"approval": {"when": ["OneWay"]}}));
    let marker = t.dir.join("marker");
    let more = json!({
        "dropState": [{"operator": "legacy", "reason": "a test"}],
        "confirm": {"watchFor": "1h", "maxRestarts": 1},
    });
    let v2 = t.version("v2", &["--crash-if", marker.to_str().unwrap()]);
    let upgrade = t.apply(&edited(&t.spec(&v1, &v2), more));
    assert!(message(&upgrade.wait_for("AwaitingApproval"), "OneWay").contains("'legacy'"));
    approve(t);
    upgrade.wait_for("Succeeded");
    t.output.wait_for_more("v2");

    std::fs::write(marker, "").unwrap();
    let status = taken_back(&upgrade);
    assert_eq!(status.phase(), "Failed", "{status}");
    assert_eq!(
        status.codes("Error"),
        ["DecisionNeeded", "RollbackUnsafe", "StartsEmpty", "TooManyRestarts"]
    );
    assert!(
        status.finding("DecisionNeeded")["fix"].to_string().contains("savegate rollback upgrade")
    );
    assert!(t.jobs().len() == 2 && states(t)[1] != "CANCELED");

    let (done, said) = rollback(t, &[]);
    assert!(done && said.contains("Warning StartsEmpty"), "{said}");
    t.output.assert_continuous(&["v1", "v2", "v1"]);
}

on_both_flinks!(a_rollback_passes_any_policy_or_waits_for_its_approval, slow);
fn a_rollback_passes_any_policy_or_waits_for_its_approval(t: &Scenario) {
    let v1 = named(t, "v1", &[]);
    t.start(&v1);
    t.output.wait_for_more("v1");
    for (label, extra) in [("v2", "a"), ("v3", "a b")] {
        let options = Vec::from_iter(["--extra"].into_iter().chain(extra.split(' ')));
        t.apply(&t.spec(&v1, &named(t, label, &options))).wait_for("Succeeded");
        t.output.wait_for_more(label);
    }
    chart::install_rules(&t.name, &t.name, json!({}));
    let freeze =
        json!({"from": "2020-01-01T00:00", "to": "2999-01-01T00:00", "reason": "peak season"});
    let strict = json!({
        "approval": {},
        "forbidDropState": true,
        "forbidAccept": true,
        "refuseWarnings": ["StateDropped"],
        "maxDowntime": "1ms",
        "require": {"digests": true, "highAvailability": true},
        "schedule": {"timeZone": "UTC", "freezes": [freeze]},
    });
    policy(t, "strict", strict);
    let (done, said) = rollback(t, &[]);
    assert!(done, "{said}");
    t.output.assert_continuous(&["v1", "v2", "v3", "v2"]);

    let upgrade = Upgrade { namespace: t.name.clone(), name: "upgrade".into() };
    // v3 ran last, so the way to v1 is a new plan.
    rollback(t, &["--to", "orders-v1.jar", "--timeout", "1s"]);
    upgrade.wait_until("a plan", |it| it.phase() == "AwaitingApproval");
    approve(t);
    upgrade.wait_for("RolledBack");
    t.output.assert_continuous(&["v1", "v2", "v3", "v2", "v1"]);
}
