//! One long-lived job, which takes case after case as its next release.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::points::{Point, Trace};
use super::{Fault, Story};
use crate::harness::wired::{UPGRADE, Wired};
use crate::harness::{DISCARD, RETAIN, Scenario, edited, eventually, http};

pub struct Lane {
    wired: Wired,
    releases: usize,
    /// The versions that have written output.
    writers: Vec<String>,
}

/// What one release did, apart from the job's output.
#[derive(Debug, PartialEq)]
pub struct Ending {
    pub phase: String,
    pub findings: Vec<String>,
    /// The states of the job that ran before, and of each that was submitted.
    pub jobs: Vec<String>,
    pub follows_the_running_job: bool,
    pub attempts: u64,
    pub trial_savepoints: usize,
    pub records: usize,
    pub stop_savepoints: usize,
    pub uploads_left: usize,
}

impl Lane {
    pub fn new(flink_version: &'static str) -> Self {
        let wired = Wired::new(Scenario::new("sweep", flink_version), &RETAIN);
        wired.controller.restart();
        wired.api.create(UPGRADE, &wired.spec("v1"));
        wired.api.expect(UPGRADE, "Succeeded");
        Self { wired, releases: 1, writers: vec!["v1".to_owned()] }
    }

    /// The changes to the spec that release the next version.
    fn next_release(&mut self, story: Story) -> Value {
        self.releases += 1;
        let (w, label) = (&self.wired, format!("v{}", self.releases));
        let (marker, checkpoints) = (self.marker(), w.t.s3_uri("checkpoints"));
        let (options, more) = match story {
            Story::Upgrade => (vec![], json!({})),
            Story::Cutover => (vec![], json!({"cutover": "Checkpoint"})),
            Story::Move => {
                let rekey = json!([{"operator": "count", "rekey": true, "reason": label}]);
                (vec![], json!({"moveState": rekey, "rehearsal": "Enabled"}))
            }
            // Long enough for the crash to come before the checkpoint that would confirm it.
            Story::Rollback => {
                (vec!["--crash", "first-record"], json!({"confirm": {"stableFor": "4s"}}))
            }
            Story::TakeBack => (
                vec![
                    "--extra",
                    &label,
                    "--crash-if",
                    &marker,
                    "--checkpoint-dir",
                    &checkpoints,
                    "--set",
                    DISCARD[1],
                ],
                json!({"confirm": {"watchFor": "1h"}, "accept": [{"code": "LessRecoverable", "reason": label}]}),
            ),
        };
        let usual = json!({
            "to": w.version(&label, &options),
            "confirm": {"stableFor": "1s", "maxRestarts": 0, "watchFor": "0s"},
            "cutover": "Savepoint",
            "rehearsal": "Disabled",
            "moveState": [],
            "accept": [],
        });
        let changes = edited(&usual, more);
        self.writers.extend((story != Story::Rollback).then_some(label));
        changes
    }

    fn marker(&self) -> String {
        format!("{}/crash-{}", self.wired.t.dir.display(), self.releases)
    }

    /// Releases the next version, and asserts that the output is unbroken.
    pub fn release(&mut self, story: Story, fault: Option<(Point, Fault)>) -> (Ending, Vec<Point>) {
        let changes = self.next_release(story);
        if story == Story::TakeBack {
            self.inject(story, None);
            self.wired.api.edit(UPGRADE, &changes);
            self.wired.api.expect(UPGRADE, "Succeeded");
            self.wired.assert_continuous(&self.writers);
            self.writers.push(self.writers[self.writers.len() - 2].clone());
        }
        let (trace, w) = (self.inject(story, fault), &self.wired);
        let attempts = w.api.status(UPGRADE)["attempts"].as_u64().unwrap();
        let is_record = |key: &String| key.contains("/attempt-") && key.ends_with(".json");
        let records = || w.t.keys_on_s3().into_iter().filter(is_record).count();
        let (jobs, stops, earlier_records) = (w.jobs().len(), w.savepoints("stop"), records());
        match story {
            Story::TakeBack => std::fs::write(self.marker(), "").unwrap(),
            _ => w.api.edit(UPGRADE, &changes),
        }
        eventually("an attempt", || (w.api.status(UPGRADE)["attempts"] != attempts).then_some(()));
        let status = w.api.outcome(UPGRADE);
        assert_eq!(status.phase(), story.last_phase(), "{status}");
        w.assert_continuous(&self.writers);

        let (ids, states): (Vec<_>, Vec<_>) = w.jobs().into_iter().skip(jobs - 1).unzip();
        let codes = ["Error", "Warning", "Info"].map(|severity| status.codes(severity)).concat();
        let ending = Ending {
            phase: status.phase().to_owned(),
            findings: codes.into_iter().map(str::to_owned).collect(),
            jobs: states,
            follows_the_running_job: status["jobId"] == *ids.last().unwrap(),
            attempts: status["attempts"].as_u64().unwrap() - attempts,
            trial_savepoints: trace.lock().unwrap().trials.len(),
            records: records() - earlier_records,
            stop_savepoints: w.savepoints("stop") - stops,
            uploads_left: self.uploads_of(status["lastRecord"]["path"].as_str().unwrap()),
        };
        (ending, trace.lock().unwrap().points.clone())
    }

    fn inject(&self, story: Story, fault: Option<(Point, Fault)>) -> Arc<Mutex<Trace>> {
        let trace = Arc::new(Mutex::new(Trace::default()));
        let (recorder, controller) = (trace.clone(), self.wired.controller.clone());
        self.wired.intercept(move |exchange| {
            let reached = recorder.lock().unwrap().add(exchange);
            // In the other stories, each probe answers another question.
            let forward = || match story {
                Story::Upgrade | Story::Rollback => exchange.forward(),
                _ => exchange.request.forward(),
            };
            match fault.as_ref().filter(|(point, _)| Some(point) == reached.as_ref()) {
                None => return forward(),
                Some((_, Fault::KillBefore)) => controller.restart(),
                Some((_, Fault::KillAfter)) => controller.restart_after(|| drop(forward())),
                Some((_, Fault::DropReply)) => drop(forward()),
            }
            Vec::new()
        });
        trace
    }

    /// The jars on the JobManager from the attempt that has this record.
    fn uploads_of(&self, record: &str) -> usize {
        let (_, attempt) = record.trim_end_matches(".json").rsplit_once("/attempt-").unwrap();
        let jars = http::get(&format!("{}/jars", self.wired.t.flink.url));
        let names = jars["files"].as_array().unwrap().iter().filter_map(|jar| jar["name"].as_str());
        names.filter(|name| name.starts_with(&format!("savegate-{attempt}-"))).count()
    }
}
