//! Each refused row again, and then what its refusal says to paste, until the upgrade succeeds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::row::{Ending, Plain, Row};
use super::rows::{SMALL, harmful, id_of};
use super::{chosen, start};
use crate::moves::paste;

const AT_ONCE: usize = 3;
/// Their way forward must never come to be a loss.
const KEEP_ALL_STATE: [&str; 10] = [
    "CoordinatorStateLost",
    "FieldNotStored",
    "FieldRenamed",
    "KeyMoved",
    "MatchAmbiguous",
    "MaxParallelismChanged",
    "MoveInvalid",
    "ParallelismTooHigh",
    "QueryChanged",
    "StateRenamed",
];
const UNSAFE: &str = "execution.state-recovery.";

#[test]
#[ignore = "slow: run `make fixes`"]
fn lead_to_an_upgrade() {
    let flink = "2.3";
    let refused = |row: &Row| matches!(row.ending, Ending::Refused(_)) && row.runs_on(flink);
    follow_all(flink, chosen().filter(refused).collect());
}

#[test]
#[ignore = "slow: run `make fixes`"]
fn of_other_codes_do_too() {
    let wanted = std::env::var("CODES").unwrap_or_default();
    let is_wanted = |row: &Row| wanted.is_empty() || wanted.split(' ').any(|it| it == row.name);
    follow_all("2.3", other_rows().into_iter().filter(is_wanted).collect());
}

#[test]
fn every_refusal_of_the_gate_is_followed_somewhere() {
    let source = include_str!("../../../src/gate/code.rs");
    let list = source.split(['{', '}']).nth(1).unwrap();
    let mut codes = Vec::from_iter(list.split(',').map(str::trim).filter(|it| !it.is_empty()));
    let catalog = include_str!("../../../src/cli/findings.yaml");
    codes.retain(|code| catalog.contains(&format!("code: {code}\n      severity: Error")));
    assert!(codes.len() > 60);
    for row in harmful().into_iter().chain(other_rows()) {
        codes.retain(|code| !matches!(row.ending, Ending::Refused([only]) if only == code));
    }
    let stories = [
        include_str!("later_fixes.rs"),
        include_str!("../data/fixes.rs"),
        include_str!("../data/iceberg.rs"),
        include_str!("../going_back/by_hand.rs"),
    ];
    codes.retain(|code| !stories.concat().contains(&format!("\"{code}\"")));
    assert_eq!(codes, [""; 0]);
}

/// Refusals that have no row of their own in the table, most since plain Flink has nothing like them.
fn other_rows() -> Vec<Row> {
    let row = |codes: &'static [&'static str]| {
        Row::new(codes[0], Plain::Fine, Ending::Refused(codes)).of(SMALL)
    };
    let set =
        |codes, setting: &str| row(codes).edit("uid=out", &format!("uid=out --set {setting}"));
    let beside = |codes, stage: &str| row(codes).always("files,", &format!("{stage} files,"));
    let on = |codes, backend: &str| {
        row(codes).always("uid=out", &format!("uid=out --set state.backend.type={backend}"))
    };
    let (rekeyed, hash) = ("uid=count,max=16", format!("hash={}", id_of("count")));
    let rekey = json!({"operator": "count", "rekey": true, "reason": "a test"});
    let misspelt =
        json!({"operator": "count", "state": "count", "toState": "sean", "reason": "a test"});
    vec![
        row(&["ProgramFailed"]).edit("files,", "flies,"),
        row(&["ProbeUnavailable"]).edit("files,", "greedy files,"),
        row(&["InvalidOption"])
            .with(json!({"to": {"flinkConfiguration": {"state.backend.rocksdb.writebuffer.count": "two"}}})),
        row(&["RollbackImpossible"]).with(json!({"from": {"entryClass": "table.Mane"}})),
        row(&["SecondJobLost"]).edit("uid=out", "uid=out execute bounded"),
        set(&["BatchMode"], "execution.runtime-mode=BATCH"),
        set(&["RestorePathSet"], &format!("{UNSAFE}path=file:///elsewhere")),
        set(&["ClaimModeSet"], &format!("{UNSAFE}claim-mode=CLAIM")),
        set(&["ChannelStateIgnored"], &format!("{UNSAFE}without-channel-state.checkpoint-id=7")),
        set(&["JobIdFixed"], &format!("$internal.pipeline.job-id={}", id_of("job"))),
        row(&["AllStateWaived"])
            .waive("src", None)
            .waive("count", None)
            .waive("out", None)
            .waive("Sink Committer: out", None),
        row(&["StateClaimedTwice"]).edit("files,", &format!("keyed-filter,uid=other,{hash} files,")),
        beside(&["StateShadowed"], "value,uid=other")
            .edit("value,uid=count value,uid=other", &format!("value,uid=other,{hash}")),
        beside(&["MasterStateLost"], "hook,uid=hooked").edit("hook,", "filter,"),
        row(&["RestoreFails"]).edit("files,", "tally,uid=new,quiet,trusting files,"),
        on(&["MoveNeedsCanonical"], "forst").edit("uid=count", rekeyed).with(json!({"moveState": [rekey]})),
        row(&["MoveInvalid"]).edit("uid=count", "uid=count,state=seen").with(json!({"moveState": [misspelt]})),
        row(&["MatchAmbiguous"])
            .always("numbers,uid=src", "numbers,uid=src window window")
            .edit("uid=src", "uid=src filter,new-chain")
            .with(json!({"matchState": "ByPlan"})),
        beside(&["TimersUnclaimed"], "window,uid=window").edit("window,uid", "keyed-filter,uid"),
        row(&["KeyMoved"]).always("uid=count", "uid=count,pojo-key").next_jar(),
        row(&["EntriesUnreadable"]).holding("custom").next_jar(),
        row(&["ValueMisread"]).holding("Shuffled").next_jar(),
        row(&["FieldRenamed"]).holding("relabelled").next_jar(),
        on(&["FieldNotStored"], "rocksdb").holding("subclass").next_jar(),
        on(&["FormatUnsupported"], "forst").with(json!({"savepoint": {"format": "Canonical"}})),
        beside(&["WindowChanged"], "window,uid=window").edit("uid=window", "uid=window,hours=48"),
        beside(&["PatternChanged"], "pattern,uid=pair").edit("uid=pair", "uid=pair,step=second"),
        beside(&["AggregateChanged"], "rolling,uid=most").edit("uid=most", "uid=most,field=count"),
        row(&["QueryChanged"]).always("value,", "grouping value,").edit("grouping", "grouping,swapped"),
        beside(&["MeaningUnchecked"], "window,uid=window").no_from(),
        row(&["KryoUnchecked"]).holding("Opaque").no_from(),
        row(&["StateUnchecked"]).always("value,", "computed,").no_from(),
        row(&["OperatorUnchecked"]).always("value,", "computed,").no_from().with(json!({"rehearsal": "Disabled"})),
        row(&["ConnectorUnchecked"]).always("numbers,", "legacy-computed,").no_from(),
    ]
}

fn follow_all(flink: &'static str, rows: Vec<Row>) {
    assert!(!rows.is_empty());
    let rows = Mutex::new(rows.into_iter());
    let failed = Mutex::new(Vec::new());
    let work = || {
        for row in std::iter::from_fn(|| rows.lock().unwrap().next()) {
            if catch_unwind(AssertUnwindSafe(|| follow(flink, &row))).is_err() {
                failed.lock().unwrap().push(row.name);
            }
        }
    };
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(failed.into_inner().unwrap(), [""; 0]);
}

fn follow(flink: &'static str, row: &Row) {
    let (t, _) = start(flink, row);
    let (mut spec, mut codes) = (row.spec(&t), Vec::new());
    loop {
        let status = t.apply(&spec).outcome();
        if status.phase() == "Succeeded" {
            break;
        }
        assert_eq!(status.phase(), "Refused", "{}: {status}", row.name);
        codes.push(status.codes("Error").join("+"));
        let before = spec.clone();
        status
            .codes("Error")
            .into_iter()
            .for_each(|code| by_hand(code, &mut spec, row.old_version(&t)));
        assert!(spec != before || paste(&mut spec, &status), "{}: {status}", row.name);
    }
    let Ending::Refused(expected) = row.ending else { unreachable!() };
    assert!(expected.iter().any(|it| codes.concat().contains(it)), "{}: {codes:?}", row.name);
    let has = |field: &&str| !spec[field].is_null() && spec[field] != json!([]);
    let used =
        Vec::from_iter(["matchState", "moveState", "dropState", "accept"].into_iter().filter(has));
    println!("{}: {codes:?}, then {used:?}", row.name);
    if matches!(expected, [code] if KEEP_ALL_STATE.contains(code)) {
        assert!(!has(&"dropState") && !has(&"accept"), "{}: {spec}", row.name);
    }
    // The judge needs all state, and the numbers in their order.
    match used.contains(&"dropState") || row.name == "sql-parallelism-changed" {
        true => t.jobs().pop().unwrap().running().checkpoint(),
        false => t.output.assert_continuous(&["v1", "v2"]),
    }
}

/// Does what a fix says in words.
fn by_hand(code: &str, spec: &mut Value, running: Value) {
    let mut replace = |from: &str, to: &str| {
        spec["to"] = serde_json::from_str(&spec["to"].to_string().replace(from, to)).unwrap();
    };
    match code {
        "UnclaimedStateIgnored" | "RestorePathSet" | "ClaimModeSet" | "ChannelStateIgnored" => {
            replace(UNSAFE, "unused.")
        }
        "JobIdFixed" => replace("$internal.", "unused."),
        "ProgramFailed" => replace("flies", "files"),
        "ProbeUnavailable" => replace(r#""greedy","#, ""),
        "SecondJobLost" => replace(r#""execute","#, ""),
        "InvalidOption" => replace("two", "2"),
        "BatchMode" => replace("BATCH", "STREAMING"),
        "RestoreFails" => replace(",trusting", ""),
        "StateUnchecked" => replace("computed,", "value,state=0,"),
        "OperatorUnchecked" => spec["rehearsal"] = Value::Null,
        "MoveInvalid" => spec["moveState"][0]["toState"] = json!("seen"),
        "StateClaimedTwice" => replace(&format!(",hash={}", id_of("count")), ""),
        "AllStateWaived" => spec["dropState"] = json!([]),
        "MoveNeedsCanonical" => {
            replace(",max=16", "");
            spec["moveState"] = json!([]);
        }
        "FormatUnsupported" => spec["savepoint"]["format"] = json!("Auto"),
        "UidUnstable" => {
            replace("uid=random", "uid=count");
            replace("uid.generation=ALWAYS", "uid.generation=PLAN_ONLY");
        }
        "FormatUnreadable" | "FormatLosesTimers" => {
            replace("type=forst", "type=rocksdb");
            spec["savepoint"]["format"] = json!("Canonical");
        }
        "RollbackImpossible" if spec["from"] == running => spec["onFailure"] = json!("Hold"),
        "RollbackImpossible" | "MeaningUnchecked" | "KryoUnchecked" | "ConnectorUnchecked" => {
            spec["from"] = running
        }
        _ => {}
    }
}
