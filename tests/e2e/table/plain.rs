//! Measures what Flink does with each row when nothing checks the upgrade.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::row::{Ending, Row};
use super::{chosen, start};
use crate::harness::flink::Job;
use crate::harness::{Scenario, eventually, must};

/// How long a job may run without failing or writing before it counts as stalled.
const SILENCE: Duration = Duration::from_secs(30);

#[test]
#[ignore = "a measurement: run `make plain-flink`"]
fn measure_on_flink_1_20() {
    measure("1.20");
}

#[test]
#[ignore = "a measurement: run `make plain-flink`"]
fn measure_on_flink_2_3() {
    measure("2.3");
}

fn measure(flink: &'static str) {
    let rows: Vec<Row> = chosen().filter(|row| row.runs_on(flink)).collect();
    for group in rows.chunk_by(|a, b| a.old == b.old && a.native == b.native) {
        let (t, old) = start(flink, &group[0]);
        let format = if group[0].native { "NATIVE" } else { "CANONICAL" };
        let savepoint = must(old.stop(&t.file_uri("savepoints"), format));
        let before = files(&t);
        for row in group {
            let outcome = match t.flink.submit(&row.new_version(&t), Some(&savepoint)) {
                Ok(job) => watch(&t, &job),
                Err(error) => {
                    assert!(error.contains("JobInitializationException"), "{}: {error}", row.name);
                    "rejected"
                }
            };
            println!("Flink {flink} {}: {outcome}", row.name);
            // A safe row that loses state would prove nothing by passing the gate.
            let is_sound = ["fine", "rejected"].contains(&outcome);
            assert!(row.ending != Ending::Succeeded || is_sound, "{} is not safe", row.name);
            files(&t).difference(&before).for_each(|file| fs::remove_file(file).unwrap());
        }
    }
}

fn watch(t: &Scenario, job: &Job) -> &'static str {
    let started = Instant::now();
    let outcome = eventually("the job to fail or write", || {
        let exceptions = t.flink.get(&format!("/jobs/{}/exceptions", job.id));
        let failures = exceptions["exceptionHistory"]["entries"].as_array().map_or(0, Vec::len);
        let lines = t.output.lines();
        if failures >= 2 {
            Some("restart loop")
        } else if lines.iter().filter(|line| line.version == "v2").count() >= 16 {
            let in_order = |(i, line): (usize, &crate::harness::output::Line)| {
                line.number == i as u64 && line.count == line.number / 4 + 1
            };
            // The newest lines may still wait for another subtask's commit.
            let settled = &lines[..lines.len() - 4];
            Some(if settled.iter().enumerate().all(in_order) { "fine" } else { "silent loss" })
        } else {
            (started.elapsed() > SILENCE).then_some("no output")
        }
    });
    must(job.cancel());
    job.wait_for("CANCELED");
    outcome
}

fn files(t: &Scenario) -> BTreeSet<PathBuf> {
    fs::read_dir(&t.output.0).unwrap().map(|file| file.unwrap().path()).collect()
}
