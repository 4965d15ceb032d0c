//! `make bench`: what docs/speed.md shows. Each part prints a table, and judges only the job's output.

mod application;
mod refusal;
mod scale;
mod session;
mod way_back;

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::flink::Flink;
use crate::harness::upgrade::Status;
use crate::harness::{eventually, http};

/// The ways of upgrading take turns, so that a busy machine slows all alike.
trait Arena {
    type Way: Copy + PartialEq + 'static;

    /// Each with its title, and the sizes of state in MiB at which it is run.
    const WAYS: &'static [(Self::Way, &'static str, RangeInclusive<u64>)];

    fn flink(&self) -> Flink;

    /// The first or the last line that a release wrote.
    fn line(&self, release: usize, end: &str) -> Option<String>;

    /// Returns when the way has come to its verdict, or has nothing more to do. If the way is
    /// Savegate's, it gives the status.
    fn upgrade(&self, way: Self::Way, job: &str, release: usize) -> Option<Status>;

    /// Deletes the snapshots that this job does not need, which would fill the disk.
    fn tidy(&self, job: &str);
}

/// The sizes of state in MiB, each with its number of rounds. `BENCH=0:3,64:1` gives others.
fn plan(usual: &str) -> Vec<(u64, usize)> {
    let text = std::env::var("BENCH").unwrap_or(usual.to_owned());
    let pair = |pair: &str| {
        let (size, rounds) = pair.split_once(':')?;
        size.parse().ok().zip(rounds.parse().ok())
    };
    text.split(',').map(|it| pair(it).expect("BENCH is a list of MEBIBYTES:ROUNDS")).collect()
}

/// The first `warm_up` rounds are not counted. Ratios are to the first way.
/// `WAYS=Plain,Disabled` runs only those with one of these words in their title.
fn compare<A: Arena>(arena: &A, cluster: &str, mebibytes: u64, warm_up: usize, rounds: usize) {
    let title = format!("{cluster}, {mebibytes} MiB");
    let chosen = std::env::var("WAYS").unwrap_or_default();
    let ways = Vec::from_iter(A::WAYS.iter().filter(|(_, name, sizes)| {
        sizes.contains(&mebibytes) && chosen.split(',').any(|part| name.contains(part))
    }));
    let mut times = vec![(Vec::new(), Vec::new()); ways.len()];
    let mut release = 0;
    for round in 0..warm_up + rounds {
        for index in (0..ways.len()).map(|index| (index + round) % ways.len()) {
            let (way, name, _) = ways[index];
            let job = settle(arena, release);
            release += 1;
            let began = Instant::now();
            let status = arena.upgrade(*way, &job, release);
            let whole = began.elapsed();
            let gap = gap(arena, release, name.to_lowercase().contains("checkpoint"));
            eprintln!("{title}, {name}: {gap:.2?} of {whole:.2?}");
            for code in ["NoStandby", "SavepointUsed"] {
                status.iter().for_each(|it| assert!(!it.codes("Info").contains(&code), "{it}"));
            }
            if round >= warm_up {
                times[index].0.push(gap.as_secs_f64());
                times[index].1.push(whole.as_secs_f64());
            }
        }
    }
    println!("\n| {title}, {rounds} rounds | Gap | Ratio | From the command to its end |");
    println!("|---|---|---|---|");
    let base = median(&times[0].0);
    for ((_, name, _), (gaps, wholes)) in ways.iter().zip(&times) {
        let ratio = median(gaps) / base;
        println!("| {name} | {} | {ratio:.2} | {} |", spread(gaps), spread(wholes));
    }
}

/// Every way finds a job that has written output and completed a checkpoint. Gives the job's ID.
fn settle(arena: &impl Arena, release: usize) -> String {
    eventually("output", || arena.line(release, "head"));
    let flink = arena.flink();
    let is_running = |job: &crate::harness::flink::Job| job.state() == "RUNNING";
    let job = eventually("the job", || flink.jobs("").ok()?.into_iter().find(is_running)).running();
    job.checkpoint();
    arena.tidy(&job.id);
    job.id
}

/// After a checkpoint of its own, a job needs no other's files. Records and the line are small.
fn is_litter(key: &str, job: &str) -> bool {
    (key.contains("/checkpoints/") || key.contains("/savepoint-")) && !key.contains(job)
}

/// From the last record of the release before to the first of this one, which must be the next.
/// The job has no transactions, so after a cancel it `repeats` some records of that release.
fn gap(arena: &impl Arena, release: usize, repeats: bool) -> Duration {
    let read =
        |release, end| record(&eventually("the release's output", || arena.line(release, end)));
    let (first, last) = (read(release, "head"), read(release - 1, "tail"));
    let earliest = if repeats { read(release - 1, "head").0 } else { last.0 };
    assert!((earliest..=last.0).contains(&(first.0 - 1)), "the count did not carry on");
    Duration::from_millis(first.1 - last.1)
}

/// The count and the time in a line of the job's output.
fn record(line: &str) -> (u64, u64) {
    let (count, millis) = line.split_once(' ').unwrap();
    (count.parse().unwrap(), millis.parse().unwrap())
}

/// Stops a job as quickly as REST allows, and gives its savepoint.
fn stop_unchecked(flink: &Flink, job: &str, directory: &str) -> String {
    let job = format!("{}/jobs/{job}", flink.url);
    let request = json!({"targetDirectory": directory, "formatType": "NATIVE"});
    let trigger = http::succeed("POST", &format!("{job}/stop"), &request);
    let result = format!("{job}/savepoints/{}", trigger["request-id"].as_str().unwrap());
    let began = Instant::now();
    loop {
        match http::get(&result)["operation"].take() {
            Value::Null => {
                std::thread::sleep((began.elapsed() / 100).max(Duration::from_millis(5)))
            }
            outcome => return outcome["location"].as_str().expect("a savepoint").to_owned(),
        }
    }
}

/// Cancels a job after a checkpoint, and gives what is probably its last one.
fn cancel_unchecked(flink: &Flink, job: &str, directory: &str) -> String {
    let url = format!("{}/jobs/{job}", flink.url);
    let trigger = http::succeed("POST", &format!("{url}/checkpoints"), &json!({}));
    let result = format!("{url}/checkpoints/{}", trigger["request-id"].as_str().unwrap());
    let id = loop {
        match http::get(&result)["operation"]["checkpointId"].as_u64() {
            Some(id) => break id,
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    };
    http::succeed("PATCH", &url, &Value::Null);
    format!("{directory}/{job}/chk-{id}")
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[sorted.len() / 2], sorted[(sorted.len() - 1) / 2])
}

fn spread(seconds: &[f64]) -> String {
    let (least, most) = seconds.iter().fold((f64::MAX, 0.0), |(a, b), it| (it.min(a), it.max(b)));
    let digits = if median(seconds) < 3.0 { 2 } else { 1 };
    format!("{:.digits$} s ({least:.digits$} to {most:.digits$})", median(seconds))
}
