//! The probe on a session cluster: its facts against real savepoints, and programs that misbehave.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::harness::flink::Job;
use crate::harness::upgrade::Status;
use crate::harness::{Scenario, edited, eventually, must, run, savegate};

on_both_flinks!(every_kind_of_operator_is_described);
fn every_kind_of_operator_is_described(t: &Scenario) {
    let marked = |directory: &str| {
        let marks = t.dir.join(directory);
        fs::create_dir(&marks).unwrap();
        version(t, "Variety", &["--marks", marks.to_str().unwrap()])
    };
    let opened = |directory: &str| -> BTreeSet<String> {
        let files = fs::read_dir(t.dir.join(directory)).unwrap();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    };
    let real = marked("real");
    let job = t.start(&real);
    let report = probe(t, &marked("probed"), json!({}));
    assert_matches_savepoint(t, &job, &report);

    let all = "committer foreign plain post-commit pre-write wrapped-sink writer";
    assert_eq!(opened("real"), words(all));
    assert_eq!(opened("probed"), words("plain"));
    let late = operators(&report).filter(|operator| operator["registersLate"] == true);
    let late = strings(late.map(|operator| &operator["uid"]));
    assert!(late.iter().all(|uid| uid.starts_with("late-") || uid == "count-window"), "{late:?}");
    for (uid, states) in [
        ("count-window", "count window-contents"),
        ("late-in-field", "field"),
        ("late-in-static", "static"),
        ("late-in-helper", "helper"),
        ("late-in-supplier", "supplier"),
        ("late-typed", "expiring hint lasting shared sum tuple"),
        ("late-branching", "hits-1"),
        ("late-delegating", "of-a of-b"),
        ("custom", "offsets"),
    ] {
        let mut found = declared(operator(&report, uid));
        found.retain(|name| !name.starts_with("_timer_state/"));
        assert_eq!(found, words(states), "{uid}");
    }
    for (uid, handles, sets) in [
        ("plain", true, false),
        ("broadcast", false, false),
        ("timed", true, true),
        ("cep", true, true),
    ] {
        let facts = ["handlesTimers", "setsTimers"].map(|fact| &operator(&report, uid)[fact]);
        assert_eq!(facts, [handles, sets], "{uid}");
    }
    assert_eq!(operator(&report, "foreign")["unchecked"]["why"], "foreignOperator");
    assert_eq!(operator(&report, "out")["userClass"], "probed.TopologySink");
    assert_eq!(operator(&report, "source")["hasCoordinator"], true);

    let edited = |edit: &str| {
        let mut version = real.clone();
        let args = ["--migrating", "--secret", "/missing", "--edit", edit].map(Value::from);
        version["args"].as_array_mut().unwrap().extend(args);
        let status = dry_run(t, &real, &version);
        let findings = status["findings"].as_array().into_iter().flatten();
        let own = findings
            .filter_map(|it| Some(format!("{}:{}", it["uid"].as_str()?, it["code"].as_str()?)));
        (status.phase().to_owned(), own.collect::<BTreeSet<_>>())
    };
    assert_eq!(edited("HARMLESS"), ("Checked".to_owned(), BTreeSet::new()));
    let refusals = "added:RestoreFails custom:SerializerIncompatible late-branching:StateRenamed \
                    late-by-record:StateUnchecked late-cached:SerializerIncompatible \
                    late-delegating:StateRenamed late-opaque:StateUnchecked \
                    late-typed:SerializerIncompatible needy:StateRenamed trusting:RestoreFails";
    let (phase, found) = edited("HARMFUL");
    assert!(phase == "Refused" && found.is_superset(&words(refusals)), "{found:?}");
}

on_both_flinks!(sql_is_described_as_it_runs, slow);
fn sql_is_described_as_it_runs(t: &Scenario) {
    let mut queries = version(t, "Queries", &[]);
    queries["flinkConfiguration"] =
        json!({"parallelism.default": "2", "table.exec.state.ttl": "1h"});
    let job = t.start(&queries);
    assert_matches_savepoint(t, &job, &probe(t, &queries, json!({})));
    assert_eq!(dry_run(t, &queries, &queries).phase(), "Checked");
}

on_both_flinks!(a_new_ttl_is_judged_as_flink_treats_it, "1.20");
fn a_new_ttl_is_judged_as_flink_treats_it(t: &Scenario) {
    let cases: &[_] = match t.flink.version {
        "1.20" => &[("Expiring", "hashmap", false), ("Expiring", "rocksdb", false)],
        _ => &[
            ("Expiring", "hashmap", true),
            ("Expiring", "rocksdb", true),
            ("Expiring", "forst", false),
            ("AsyncExpiring", "rocksdb", true),
            ("AsyncExpiring", "forst", false),
        ],
    };
    for &(class, backend, restores) in cases {
        let [old, new] = [&[][..], &["--ttl"]].map(|args| {
            let mut version = version(t, class, args);
            version["flinkConfiguration"] =
                json!({"state.backend.type": backend, "restart-strategy.type": "none"});
            version
        });
        let job = t.start(&old);
        // Each case is another job under the same name.
        let accept = json!([{"code": "CameBackEmpty", "reason": format!("{class} on {backend}")}]);
        let spec = edited(&t.spec(&old, &new), json!({"dryRun": true, "accept": accept}));
        let verdict = t.apply(&spec).outcome();
        assert!(!verdict.codes("Error").contains(&"CameBackEmpty"), "{verdict}");
        let savepoint = must(job.stop(&t.file_uri("savepoints"), "NATIVE"));
        let restored = must(t.flink.submit(&new, Some(&savepoint)));
        let ran = eventually("the restore to pass or fail", || match restored.state().as_str() {
            "FAILED" => Some(false),
            _ => restored.stop(&t.file_uri("savepoints"), "NATIVE").ok().map(|_| true),
        });
        let expected = (restores, if restores { "Checked" } else { "Refused" });
        assert_eq!((ran, verdict.phase()), expected, "{class} on {backend}: {verdict}");
    }
}

on_both_flinks!(a_fault_in_open_costs_one_operator, "2.3");
fn a_fault_in_open_costs_one_operator(t: &Scenario) {
    let faults = [
        ("exit", "called System.exit (at probed.Faults.commit("),
        ("throw", "told to throw"),
        ("hoard", "OutOfMemoryError"),
        ("hang", "was still running after"),
    ];
    let after = t.dir.join("after");
    let mut args: Vec<_> = faults.iter().flat_map(|(fault, _)| ["--open", fault]).collect();
    args.extend(["--open", "sound", "--after", after.to_str().unwrap()]);
    let report = probe(t, &version(t, "Faults", &args), json!({"timeoutMillis": 30_000}));
    for (fault, said) in faults {
        let unchecked = &operator(&report, fault)["unchecked"];
        assert_eq!(unchecked["why"], "openFailed");
        assert_eq!(declared(operator(&report, fault)), words("count"));
        assert!(unchecked["error"].as_str().unwrap().contains(said), "{unchecked}");
    }
    assert_eq!(declared(operator(&report, "sound")), words("count"));
    assert!(!after.exists(), "code after execute() ran");
}

on_both_flinks!(a_fault_in_main_is_reported, "1.20");
fn a_fault_in_main_is_reported(t: &Scenario) {
    let fails = |class, args: &[&str], request, outcome: &str, said: &str| {
        let report = probe(t, &version(t, class, args), request);
        assert_eq!(report["outcome"], outcome, "{report}");
        assert!(report["error"].as_str().unwrap().contains(said), "{report}");
    };
    fails("Faults", &["--main", "exit"], json!({}), "programFailed", "called System.exit");
    fails("Faults", &["--main", "halt"], json!({}), "unavailable", "ended with status 4");
    fails("Faults", &["--main", "hoard"], json!({}), "unavailable", "savegate.probe.heap-size");
    let impatient = json!({"timeoutMillis": 10_000});
    fails("Faults", &["--main", "hang"], impatient, "unavailable", "main() was still running");
    fails("Faults", &["--own-environment"], json!({}), "programFailed", "outside the cluster");
    fails("Missing", &[], json!({}), "programFailed", "'probed.Missing' was not found");
}

on_both_flinks!(without_room_only_the_graph_is_described, "2.3");
fn without_room_only_the_graph_is_described(t: &Scenario) {
    let mut greedy = version(t, "Faults", &["--open", "exit"]);
    greedy["flinkConfiguration"] = json!({"savegate.probe.heap-size": "1000t"});
    let refused = probe(t, &greedy, json!({"timeoutMillis": 3000}));
    assert_eq!(refused["outcome"], "unavailable");
    assert!(refused["error"].as_str().unwrap().contains("MiB are free"), "{refused}");

    let report = probe(t, &greedy, json!({"rehearse": false}));
    assert_eq!(report["rehearsed"], false);
    assert_eq!(operator(&report, "exit")["unchecked"]["why"], "rehearsalOff");
    assert_eq!(declared(operator(&report, "exit")), words("count"));
}

fn version(t: &Scenario, class: &str, args: &[&str]) -> Value {
    json!({
        "jar": format!("file://{}", t.flink.jar("probed").display()),
        "entryClass": format!("probed.{class}"),
        "args": ([&["--name", &t.name], args].concat()),
    })
}

/// Asks the probe as the controller does, with these fields of the request replaced.
pub fn probe(t: &Scenario, version: &Value, fields: Value) -> Value {
    let probe = Path::new(env!("CARGO_MANIFEST_DIR")).join("probe/savegate-probe.jar");
    let jars = [probe, t.flink.jar("probed")].map(|jar| must(t.flink.upload(&jar)));
    let mut request = json!({
        "jar": jars[1].file,
        "entryClass": version["entryClass"],
        "args": version["args"],
        "configuration": version.get("flinkConfiguration").unwrap_or(&json!({})),
        "rehearse": true,
        "timeoutMillis": 150_000,
        "saved": {},
        "sample": {},
    });
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let body = json!({
        "entryClass": "dev.savegate.probe.SessionLauncher",
        "programArgsList": [BASE64.encode(request.to_string())],
    });
    let plan = must(t.flink.request("POST", &format!("{}/plan", jars[0].path), Some(&body)));
    for jar in jars {
        must(t.flink.request("DELETE", &jar.path, None));
    }
    let name = plan["plan"]["name"].as_str().unwrap();
    serde_json::from_str(name.strip_prefix("savegate-report:").unwrap()).unwrap()
}

on_both_flinks!(a_directory_for_the_jobs_id_is_told_only_where_it_is_certain);
fn a_directory_for_the_jobs_id_is_told_only_where_it_is_certain(t: &Scenario) {
    let told = |configuration: Value| {
        let mut version = version(t, "Variety", &["--marks", t.dir.to_str().unwrap()]);
        version["flinkConfiguration"] = configuration;
        probe(t, &version, json!({"rehearse": false}))["recovery"]["hasJobDirectory"].take()
    };
    assert_eq!(told(json!({"execution.checkpointing.dir": t.file_uri("own")})), true);
    assert_eq!(told(json!({"execution.checkpointing.create-subdir": "false"})), false);
}

/// How the controller ends, having sent the probe a trial savepoint's headers.
fn dry_run(t: &Scenario, from: &Value, to: &Value) -> Status {
    let mut spec = t.spec(from, to);
    spec["dryRun"] = true.into();
    let status = t.apply(&spec).outcome();
    eprintln!("{:#}", status["findings"]);
    status
}

/// The same operators, and in each opened one the same states, but for those registered late.
fn assert_matches_savepoint(t: &Scenario, job: &Job, report: &Value) {
    let savepoint = must(job.savepoint(&t.file_uri("savepoints"), "CANONICAL"));
    let inspected = must(run(savegate().args(["inspect", &savepoint, "-o", "json"])));
    let inspected: Value = serde_json::from_str(&inspected).unwrap();
    let saved: BTreeMap<_, _> =
        list(&inspected["operators"]).map(|saved| (saved["id"].as_str(), saved)).collect();
    let ids: BTreeSet<_> = operators(report).map(|operator| operator["id"].as_str()).collect();
    assert_eq!(ids, saved.keys().copied().collect(), "{report:#}");
    for operator in operators(report) {
        assert_eq!(operator["unstableId"], false, "{operator}");
        assert_ne!(operator["unchecked"]["why"], "openFailed", "{operator}");
        if operator["unchecked"].is_null() && operator["registersLate"] == false {
            let saved = saved[&operator["id"].as_str()];
            let names = list(&saved["keyedStates"]).chain(list(&saved["operatorStates"]));
            assert_eq!(declared(operator), strings(names), "{operator}");
        }
    }
}

fn operators(report: &Value) -> impl Iterator<Item = &Value> {
    assert_eq!(report["outcome"], "described", "{report}");
    list(&report["vertices"]).flat_map(|vertex| list(&vertex["operators"]))
}

fn operator<'a>(report: &'a Value, uid: &str) -> &'a Value {
    operators(report).find(|operator| operator["uid"] == uid).unwrap()
}

fn declared(operator: &Value) -> BTreeSet<String> {
    strings(list(&operator["declared"]).map(|state| &state["name"]))
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

fn strings<'a>(values: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    values.map(|value| value.as_str().unwrap().to_owned()).collect()
}

fn words(text: &str) -> BTreeSet<String> {
    text.split(' ').map(str::to_owned).collect()
}
