//! `make bench-move`: what docs/speed.md shows.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::SignedDuration;
use serde_json::json;

use crate::check::command;
use crate::harness::upgrade::Status;
use crate::harness::{Scenario, edited, must};
use crate::table::row::version;

#[test]
#[ignore = "slow: run `make bench-move`"]
fn a_rewrite_grows_no_faster_than_the_state() {
    let [small, large] = [100, 1024].map(measure);
    for (rewrite, plain, _) in [small, large] {
        assert!(rewrite <= 2.0 * plain);
    }
    assert!(large.0 / small.0 <= 10.24);
    assert!(large.2 < 1.25 * small.2);
}

/// The seconds of a rekey, those of a canonical savepoint and its restore, and the memory of `savegate move`.
fn measure(mebibytes: u32) -> (f64, f64, f64) {
    let t = Scenario::new("benchmark", "2.3");
    let job = |label, max| {
        let uid = if label == "v4" { "renamed" } else { "ballast" };
        let stages = format!(
            "numbers,uid=src value,uid=count ballast,uid={uid},max={max},mebibytes={mebibytes} \
             files,uid=out --set state.backend.type=rocksdb execution.checkpointing.incremental=true"
        );
        version(&t, "table", label, &stages)
    };
    let first = t.start(&job("v1", 128));
    t.output.wait_for_more("v1");

    let began = Instant::now();
    let savepoint = must(first.stop(&t.file_uri("plain"), "CANONICAL"));
    must(t.flink.submit(&job("v2", 128), Some(&savepoint))).running();
    let plain = began.elapsed().as_secs_f64();
    t.output.wait_for_more("v2");

    let entry = json!({"operator": "ballast", "rekey": true, "reason": "a test"});
    let spec = edited(&t.spec(&job("v2", 128), &job("v3", 256)), json!({"moveState": [entry]}));
    let status = t.apply(&spec).wait_for("Succeeded");
    let rewrite = took(&status);
    t.output.wait_for_more("v3");

    let rename = json!({"operator": "ballast", "toOperator": "renamed", "reason": "a test"});
    let spec = edited(&spec, json!({"to": job("v4", 256), "moveState": [rename]}));
    let rename = took(&t.apply(&spec).wait_for("Succeeded"));
    t.output.assert_continuous(&["v1", "v2", "v3", "v4"]);
    must(t.jobs().pop().unwrap().cancel());

    let options = [&format!("--to={}", t.file_uri("moved")), &*format!("--move-state={entry}")];
    let memory = peak_memory(command("move", &t, &savepoint, &job("v3", 256), &options));
    println!(
        "{mebibytes} MiB: rekey {rewrite:.1} s, savepoint and restore {plain:.1} s, ratio {:.2}; \
         {memory:.0} MiB of memory; a new uid {rename:.3} s",
        rewrite / plain
    );
    assert!(rename < 1.0);
    for directory in ["plain", "savepoints", "moved"] {
        fs::remove_dir_all(t.dir.join(directory)).unwrap();
    }
    (rewrite, plain, memory)
}

fn took(status: &Status) -> f64 {
    status["moves"]["took"].as_str().unwrap().parse::<SignedDuration>().unwrap().as_secs_f64()
}

/// In MiB, of the command or the largest process that it starts.
fn peak_memory(mut command: Command) -> f64 {
    let mut child = command.spawn().unwrap();
    let (id, mut most) = (child.id().to_string(), 0.0_f64);
    while child.try_wait().unwrap().is_none() {
        let all = fs::read_dir("/proc").unwrap();
        for status in all.filter_map(|it| fs::read_to_string(it.ok()?.path().join("status")).ok()) {
            let field = |name| {
                status.lines().find_map(|it| it.strip_prefix(name)?.split_whitespace().next())
            };
            if [field("Pid:"), field("PPid:")].contains(&Some(&id)) {
                most = most.max(field("VmHWM:").map_or(0.0, |it| it.parse().unwrap()));
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(child.wait().unwrap().success());
    most / 1024.0
}
