//! Each rule refuses a real job that breaks it, and permits one that keeps it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::policy;
use crate::harness::upgrade::Status;
use crate::harness::{Scenario, edited, must};

fn named_by<'a>(status: &'a Status, policy: &str, severity: &str) -> Vec<&'a str> {
    let findings = status["findings"].as_array().unwrap().iter();
    let own = findings.filter(|it| it["policy"] == policy && it["severity"] == severity);
    let mut codes: Vec<_> = own.map(|finding| finding["code"].as_str().unwrap()).collect();
    codes.sort_unstable();
    codes.dedup();
    codes
}

on_flink!(the_strictest_policy_wins_and_an_audit_only_reports, flink_1_20 = "1.20");
fn the_strictest_policy_wins_and_an_audit_only_reports(t: &Scenario) {
    let (v1, old) = t.start_v1(&[]);
    let jars = v1["jar"].as_str().unwrap().rsplit_once('/').unwrap().0;
    let strict = json!({
        "select": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.name}}},
        "require": {"explicitUids": true, "rehearsal": true, "exactlyOnce": true, "digests": true,
            "maxCheckpointInterval": "5s", "restartStrategy": true},
        "allow": {"savepoints": [t.file_uri("")], "jars": [jars], "addresses": [t.flink.url]},
        "forbidDropState": true,
        "refuseWarnings": ["UidMissing"],
    });
    let strict = policy(t, "strict", strict);
    let lax = policy(
        t,
        "lax",
        json!({"require": {"maxCheckpointInterval": "1h"}, "allow": {"savepoints": ["s3:", "file:"]}}),
    );
    let audit = json!({"mode": "Audit", "require": {"highAvailability": true}, "approval": {}, "allow": {"jars": []}});
    let audit = policy(t, "audit", audit);
    policy(
        t,
        "other",
        json!({"select": {"selector": {"matchLabels": {"team": "other"}}}, "allow": {"jars": []}}),
    );

    let loose = json!({
        "rehearsal": "Disabled",
        "savepoint": {"directory": t.s3_uri("savepoints")},
        "dropState": [{"operator": "tally", "reason": "unwanted"}],
    });
    let status = t.apply(&edited(&t.spec(&v1, &t.version("v2", &[])), loose)).wait_for("Refused");
    let codes = ["DigestRequired", "DropStateForbidden", "RehearsalRequired", "SourceNotAllowed"];
    assert_eq!(named_by(&status, &strict, "Error"), codes, "{status}");
    assert_eq!(named_by(&status, &lax, "Error"), [""; 0]);
    assert!(t.keys_on_s3().is_empty(), "something was written where nothing may be");

    let digest = hex::encode(Sha256::digest(std::fs::read(t.flink.jar("counter")).unwrap()));
    let pinned = |options: &[&str]| -> Value {
        let pins = json!({"from": {"sha256": digest}, "to": {"sha256": digest}});
        edited(&t.spec(&v1, &t.version("v2", options)), pins)
    };
    let careless = [
        "--no-uids",
        "--checkpoints",
        "60000",
        "--set",
        "restart-strategy.type=disable",
        "--set",
        "execution.checkpointing.mode=AT_LEAST_ONCE",
    ];
    let status = t.apply(&pinned(&careless)).wait_for("Refused");
    let codes = [
        "CheckpointIntervalTooLong",
        "ExactlyOnceRequired",
        "RestartStrategyRequired",
        "UidMissing",
        "UidRequired",
    ];
    assert_eq!(named_by(&status, &strict, "Error"), codes, "{status}");
    old.assert_never_interrupted();

    let status = t.apply(&pinned(&[])).wait_for("Succeeded");
    let codes = ["ApprovalNeeded", "HighAvailabilityRequired", "SourceNotAllowed"];
    assert_eq!(named_by(&status, &audit, "Warning"), codes, "{status}");
    t.output.assert_continuous(&["v1", "v2"]);

    must(t.kubectl(&["label", "fju/upgrade", "team=other"]));
    let status = t.apply(&pinned(&["--extra", "more"])).wait_for("Refused");
    assert_eq!(status.codes("Error"), ["SourceNotAllowed"]);
}
