//! `savegate diff`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, savegate};

const MIXED: &str = "2.3.0-mixed-canonical-compressed";

fn differences(a: &Scratch, b: &Scratch) -> Vec<Value> {
    let outcome = savegate(&["diff", &a.path, &b.path, "-o", "json"]);
    let differences = outcome.json()["differences"].as_array().unwrap().clone();
    assert_eq!(outcome.code, i32::from(!differences.is_empty()));
    differences
}

#[test]
fn one_job_is_the_same_across_releases_backends_and_formats() {
    let a = Scratch::of(MIXED);
    for other in ["1.20.5-mixed-canonical-rocksdb-separate", "2.0.2-mixed-native-hashmap-separate"]
    {
        let outcome = savegate(&["diff", &a.path, &Scratch::of(other).path]);
        assert_eq!(outcome.code, 0, "{}", outcome.stdout);
        assert!(outcome.stdout.ends_with("No differences in operators or states.\n"));
    }
}

#[test]
fn a_renamed_state_is_one_removed_and_one_added() {
    let (a, b) = (Scratch::of(MIXED), Scratch::of(MIXED));
    b.replace("_metadata", b"offsets-union", b"offsets-onion");
    let differences = differences(&a, &b);
    let lists: Vec<_> = differences
        .iter()
        .filter(|difference| difference["uid"] == "lists")
        .map(|d| json!([d["change"], d["state"], d["a"], d["b"]]))
        .collect();
    assert_eq!(
        lists,
        [
            json!(["StateAdded", "offsets-onion", null, "OperatorUnion of String"]),
            json!(["StateRemoved", "offsets-union", "OperatorUnion of String", null]),
        ]
    );
}

#[test]
fn a_changed_type_is_found_at_any_depth() {
    let (a, b) = (Scratch::of(MIXED), Scratch::of(MIXED));
    b.replace("_metadata", b"LongSerializer$LongSerializer", b"DateSerializer$DateSerializer");
    let differences = differences(&a, &b);
    let has = |change: &str, a: &str, b: &str| {
        differences.iter().any(|d| d["change"] == change && d["a"] == a && d["b"] == b)
    };
    assert!(has("StateChanged", "List of List<Long>", "List of List<Date>"), "{differences:#?}");
    assert!(has("StateChanged", "Broadcast of String -> Long", "Broadcast of String -> Date"));
}

#[test]
fn a_changed_key_type_is_found() {
    let (a, b) = (Scratch::of(MIXED), Scratch::of(MIXED));
    b.replace("_metadata", b"$StringSerializerSnapshot", b"$DoubleSerializerSnapshot");
    let changed = differences(&a, &b).into_iter().find(|d| d["change"] == "KeyTypeChanged");
    assert_eq!(changed.map(|d| json!([d["a"], d["b"]])), Some(json!(["String", "Double"])));
}

#[test]
fn operators_and_master_states_come_and_go() {
    let (a, b) = (Scratch::of(MIXED), Scratch::of("2.3.0-unicode-canonical"));
    for (a, b, master) in [(&a, &b, "MasterStateAdded"), (&b, &a, "MasterStateRemoved")] {
        let differences = differences(a, b);
        for change in ["OperatorAdded", "OperatorRemoved", master] {
            assert!(differences.iter().any(|d| d["change"] == change), "{change}");
        }
    }
}

#[test]
fn a_state_is_not_called_removed_from_an_incomplete_list() {
    let a = Scratch::of("1.20.5-simple-canonical-drain");
    let b = Scratch::of("2.3.0-simple-checkpoint-changelog-compressed");
    let report = savegate(&["diff", &a.path, &b.path, "-o", "json"]).json();
    assert_eq!(report["differences"], json!([]));
    assert_eq!(report["incomplete"].as_array().unwrap().len(), 1);
}

#[test]
fn an_unsound_side_or_bad_usage_is_an_error() {
    let a = Scratch::of("2.0.2-mixed-native-hashmap-separate");
    fs::remove_file(a.file(&a.recorded_files()[0])).unwrap();
    let outcome = savegate(&["diff", &a.path, &a.path]);
    assert!(outcome.code == 1 && outcome.stderr.contains("is missing"), "{}", outcome.stderr);
    assert_eq!(savegate(&["diff", &a.path]).code, 2);
    assert_eq!(savegate(&["diff", &a.path, "ftp://host/x"]).code, 2);
}
