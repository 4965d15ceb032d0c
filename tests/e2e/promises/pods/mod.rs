//! The same promises on real pods. Each story is told once, and runs on every platform. A JVM is
//! slow to start, so a test takes one cluster through several of them.

/// Makes a test for each platform of a `fn name(t: &Node, platform: Platform)`.
macro_rules! on_each_platform {
    ($story:ident) => {
        on_node!(
            $story,
            matrix_application($crate::promises::pods::Platform::Application),
            matrix_session_job($crate::promises::pods::Platform::SessionJob),
            matrix_deployment($crate::promises::pods::Platform::Deployment)
        );
    };
}

mod by_hand;
mod cluster;
mod confirming;
mod damage;
mod lost_state;
mod neighbours;
mod one_writer;
mod refuse_first;
mod silence;
mod way_back;

use std::time::{Duration, Instant};

use self::cluster::{Cluster, Platform};
use super::*;
use crate::application::cluster::{self as application, text};
use crate::harness::Node;
use crate::harness::output::flawless;

const HOLD_STOP: [&str; 2] = ["--hold-stop-if", "/data/hold-stop"];
const HANG_IN_MAIN: [&str; 4] =
    ["--mark-main", "/data/in-main", "--hold-main-if", "/data/hold-main"];
/// A job with these takes a checkpoint only when it is asked to.
const RARE_CHECKPOINTS: [&str; 4] =
    ["--checkpoints", "3600000", "--set", "execution.checkpointing.min-pause=1h"];

fn latest() -> Value {
    json!({"restoreFrom": {"latest": true}})
}

fn restoring(path: &str) -> Value {
    json!({"restoreFrom": {"path": path}})
}

fn forget(t: &Node) {
    must(t.kubectl(&["delete", "fju/upgrade"]));
}

/// The snapshots below a directory of the bucket.
fn stored(t: &Node, directory: &str) -> Vec<String> {
    let files = t.list_s3(directory);
    files.iter().filter_map(|it| it.strip_suffix("/_metadata")).map(str::to_owned).collect()
}

/// The savepoints that an attempt took in its `trial` or its `stop`.
fn savepoints(t: &Node, step: &str) -> Vec<String> {
    let mut found = stored(t, "savepoints/");
    found.retain(|path| path.contains(&format!("/{step}/")));
    found
}

/// Begins an upgrade of a job with `HOLD_STOP`, and lets its stop finish with the controller dead.
/// Gives the final savepoint.
fn stop_unattended(t: &Node, job: &Job, release: &Value) -> String {
    let before = savepoints(t, "stop");
    application::stop_unattended(t, job, || t.apply(release));
    savepoints(t, "stop").into_iter().find(|it| !before.contains(it)).expect("the final savepoint")
}

/// Has a job with `RARE_CHECKPOINTS` commit what it has.
fn commit(t: &Node, job: &Job, label: &str) {
    eventually(&format!("output from {label}"), || {
        job.checkpoint();
        t.output.lines().iter().any(|line| line.version == label).then_some(())
    });
}

/// Sees the attempt wait, over several of the controller's looks.
#[track_caller]
fn assert_waits(upgrade: &Upgrade) -> Status {
    let mut status = upgrade.wait_for("Pending");
    let since = Instant::now();
    while status.phase() == "Pending" && since.elapsed() < Duration::from_secs(7) {
        std::thread::sleep(Duration::from_secs(1));
        status = upgrade.status();
    }
    assert_eq!(status.phase(), "Pending", "{status}");
    status
}

/// Waits until a `main()` with `HANG_IN_MAIN` has begun, once more.
fn wait_for_main(t: &Node) {
    eventually("main() to hang", || t.in_data("rm in-main").ok());
}
