//! `savegate inspect` on large savepoints, and `explain` among many records. The peak memory is from GNU time.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::median;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::s3;
use crate::harness::{Scenario, must, run, savegate, stack};

const ROUNDS: usize = 7;

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    mebibytes: f64,
}

#[test]
#[ignore = "a measurement: run `make bench`"]
fn metadata() {
    let t = Scenario::new("bench", "2.3");
    let sized = |kind: &str, counts: [u32; 2]| counts.map(|count| write(&t, kind, count));
    let (operators, partitions) =
        (sized("operators", [20, 200]), sized("partitions", [20_000, 200_000]));
    let inspect = |directory: &String| {
        let mut command = savegate();
        command.args(["inspect", "--metadata-only", directory]);
        command
    };
    let commands = operators.iter().chain(&partitions).map(inspect);
    let costs = measure(&t, commands.chain([tool(&t, &["load", &operators[1]])]).collect());
    let bytes = Path::new(&operators[1]).join("_metadata").metadata().unwrap().len();
    println!(
        "\n| `inspect --metadata-only` | First | Second | Time | Memory |\n|---|---|---|---|---|"
    );
    row(
        &format!("Savegate, then Flink's loader, on {:.1} MB", bytes as f64 / 1e6),
        costs[1],
        costs[4],
    );
    row("20, then 200 operators of 500 subtasks", costs[0], costs[1]);
    row("20,000, then 200,000 Kafka partitions", costs[2], costs[3]);
}

#[test]
#[ignore = "a measurement: run `make bench`"]
fn files_on_s3() {
    let t = Scenario::new("bench", "2.3");
    let inspect = |count: u32| {
        let name = format!("files-{count}");
        unpack_on_s3(&t, &write(&t, "files", count), &format!("{}/{name}", t.name));
        let mut command = savegate();
        command.args(["inspect", &t.s3_uri(&name)]);
        command
    };
    let mut commands = [20_000, 200_000].map(inspect);
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let proxy = Proxy::start(&stack("AWS_ENDPOINT_URL"), move |request| {
        counter.fetch_add(1, Ordering::Relaxed);
        request.forward()
    });
    let [few, many] = commands.each_mut().map(|command| {
        must(run(command.env("AWS_ENDPOINT_URL", &proxy.url)));
        requests.swap(0, Ordering::Relaxed)
    });
    let costs = measure(&t, commands.into());
    println!("\n| `inspect` on S3 | First | Second | Time | Memory |\n|---|---|---|---|---|");
    row(&format!("20,000 files in {few} requests, then 200,000 in {many}"), costs[0], costs[1]);
}

#[test]
#[ignore = "a measurement: run `make bench`"]
fn the_newest_record() {
    let [few, many] = [1_000, 10_000].map(|count| {
        let t = Scenario::new("bench", "2.3");
        let (v1, _) = t.start_v1(&[]);
        let status = t.apply(&t.spec(&v1, &t.version("v2", &[]))).wait_for("Succeeded");
        let newest = status["lastRecord"]["path"].as_str().unwrap().trim_start_matches("file:");
        let record = std::fs::read(newest).unwrap();
        for number in 1..count {
            let older = Path::new(newest).with_file_name(format!("attempt-older-{number}.json"));
            std::fs::write(older, &record).unwrap();
        }
        t.jobs().iter().for_each(|job| drop(job.cancel()));
        t.kill_controller();
        t
    });
    let explain = |t: &Scenario| {
        let mut command = savegate();
        command.args(["explain", "upgrade", "--namespace", &t.name]);
        assert!(!must(run(&mut command)).contains("from the status alone"));
        command
    };
    let costs = measure(&few, vec![explain(&few), explain(&many)]);
    println!("\n| `explain` | First | Second | Time | Memory |\n|---|---|---|---|---|");
    row("1,000, then 10,000 records", costs[0], costs[1]);
}

fn row(title: &str, first: Cost, second: Cost) {
    let show = |it: Cost| format!("{:.0} ms, {:.0} MiB", it.seconds * 1e3, it.mebibytes);
    let (time, memory) = (second.seconds / first.seconds, second.mebibytes / first.mebibytes);
    println!(
        "| {title} | {} | {} | {time:.1} times | {memory:.1} times |",
        show(first),
        show(second)
    );
}

/// The medians of the commands, which take turns.
fn measure(t: &Scenario, commands: Vec<Command>) -> Vec<Cost> {
    let report = t.dir.join("peak");
    let mut samples = vec![(Vec::new(), Vec::new()); commands.len()];
    for _ in 0..ROUNDS {
        for (command, (seconds, peaks)) in commands.iter().zip(&mut samples) {
            let mut timed = Command::new("time");
            timed.args(["--format=%M", "--output"]).arg(&report).arg(command.get_program());
            let began = Instant::now();
            let status = timed.args(command.get_args()).stdout(Stdio::null()).status();
            seconds.push(began.elapsed().as_secs_f64());
            assert!(status.expect("GNU time is installed").success(), "{command:?}");
            let kibibytes: f64 = std::fs::read_to_string(&report).unwrap().trim().parse().unwrap();
            peaks.push(kibibytes / 1024.0);
        }
    }
    let cost = |(seconds, peaks): &(Vec<_>, Vec<_>)| Cost {
        seconds: median(seconds),
        mebibytes: median(peaks),
    };
    samples.iter().map(cost).collect()
}

fn tool(t: &Scenario, args: &[&str]) -> Command {
    let classpath = format!("{}:{}/lib/*", t.flink.jar("big").display(), t.flink.home());
    let mut command = Command::new("java");
    command.args(["-cp", &classpath, "big.Main"]).args(args);
    command
}

fn write(t: &Scenario, kind: &str, count: u32) -> String {
    let directory = t.dir.join(format!("{kind}-{count}")).to_string_lossy().into_owned();
    must(run(&mut tool(t, &[kind, &directory, &count.to_string()])));
    directory
}

/// MinIO makes an object of each file in an archive that is marked so.
fn unpack_on_s3(t: &Scenario, directory: &str, prefix: &str) {
    let archive = t.dir.join("files.tar");
    let rename = format!("--transform=s,^\\.,{prefix},");
    must(run(Command::new("tar").args(["-C", directory, &rename, "-cf"]).arg(&archive).arg(".")));
    let mut upload = s3(&t.s3_uri("files.tar"));
    upload.args(["--max-time", "3600", "--header", "x-amz-meta-snowball-auto-extract: true"]);
    upload.args(["--header", "x-amz-meta-minio-snowball-ignore-dirs: true"]);
    must(run(upload.arg("--upload-file").arg(archive)));
}
