//! Releases that fail after they have committed, and cutovers through a checkpoint.

mod by_hand;
mod kafka;
mod watch;

use serde_json::{Value, json};

use crate::harness::upgrade::{Status, Upgrade};
use crate::harness::{RETAIN, Scenario, edited, must};
use crate::policy::plugin;
use crate::promises::watched;

fn message<'a>(status: &'a Status, code: &str) -> &'a str {
    status.finding(code)["message"].as_str().unwrap()
}

/// How the attempt after a successful release has ended.
#[track_caller]
fn taken_back(upgrade: &Upgrade) -> Status {
    upgrade.wait_until("the way back", |it| it.has_ended_unsuccessfully())
}

fn states(t: &Scenario) -> Vec<String> {
    t.jobs().iter().map(|job| job.state()).collect()
}
