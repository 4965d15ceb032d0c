//! How long the way back from a failing release takes, beside the gap of the upgrade to it.

use std::fs;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{median, plan, record, spread};
use crate::harness::{Scenario, edited, eventually};
use crate::promises::watched;

const ROWS: [&str; 3] = [
    "The gap of the upgrade",
    "From the gate's decision to cancel the release",
    "From the look that found it failing",
];

#[test]
#[ignore = "a measurement: run `make bench`"]
fn of_a_failing_release() {
    for (mebibytes, rounds) in plan("0:5,256:5") {
        let t = watched("bench", "2.3");
        t.start(&t.paced(0, mebibytes));
        let warm_up = usize::from(mebibytes == 0);
        let all =
            Vec::from_iter((1..=warm_up + rounds).map(|it| round(&t, mebibytes, it)).skip(warm_up));
        println!(
            "\n| The way back, {mebibytes} MiB, {rounds} rounds | Time | Ratio |\n|---|---|---|"
        );
        let column = |index: usize| Vec::from_iter(all.iter().map(|it| it[index]));
        for (index, row) in ROWS.iter().enumerate() {
            let ratio = median(&column(index)) / median(&column(0));
            println!("| {row} | {} | {ratio:.2} |", spread(&column(index)));
        }
    }
}

fn records(t: &Scenario, release: usize) -> Vec<(u64, u64)> {
    let text = fs::read_to_string(t.dir.join(format!("paced-{release}"))).unwrap_or_default();
    text.rsplit_once('\n').map_or("", |it| it.0).lines().map(record).collect()
}

/// The seconds of each of `ROWS`.
fn round(t: &Scenario, mebibytes: u64, release: usize) -> [f64; 3] {
    eventually("output", || records(t, 0).pop());
    t.jobs().pop().unwrap().running().checkpoint();
    let (mut to, marker) = (t.paced(release, mebibytes), t.dir.join(format!("crash-{release}")));
    to["args"].as_array_mut().unwrap().extend([
        json!("--retain"),
        json!("--crash-if"),
        json!(marker),
    ]);
    let changes = json!({
        "savepoint": {"directory": t.s3_uri("savepoints")},
        "confirm": {"watchFor": "1h", "maxRestarts": 0},
    });
    let upgrade = t.apply(&edited(&t.spec(&t.paced(0, mebibytes), &to), changes));
    upgrade.wait_for("Succeeded");
    let (job, before, first) = (t.jobs().pop().unwrap(), records(t, 0), records(t, release)[0]);
    let last = before[before.len() - 1];
    assert_eq!(first.0, last.0 + 1, "the count did not carry on");

    fs::write(marker, "").unwrap();
    let status = upgrade.wait_until("the way back", |it| it.has_ended_unsuccessfully());
    assert_eq!(status.phase(), "RolledBack", "{status}");
    let back = eventually("output", || records(t, 0).get(before.len()).copied());
    assert!(back.0 > first.0, "the release's state was lost");
    let found = status["takeBack"]["since"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let cancelled = t.flink.get(&format!("/jobs/{}", job.id))["timestamps"]["CANCELLING"].take();
    let spans = [
        (last.1, first.1),
        (cancelled.as_u64().unwrap(), back.1),
        (found.as_millisecond() as u64, back.1),
    ];
    spans.map(|(from, to)| (to - from) as f64 / 1e3)
}
