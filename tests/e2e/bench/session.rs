//! The gap on a warm session cluster, with its state on S3.

use std::ops::RangeInclusive;
use std::process::Command;

use serde_json::{Value, json};

use super::{Arena, cancel_unchecked, compare, is_litter, plan, stop_unchecked};
use crate::harness::flink::{Flink, Uploaded};
use crate::harness::scenario::s3;
use crate::harness::upgrade::Status;
use crate::harness::{Scenario, edited, http, must, run, stack};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    SavepointScript,
    CheckpointScript,
    /// With this `cutover`.
    Savegate(&'static str),
    Cli,
}

struct Session {
    t: Scenario,
    mebibytes: u64,
    uploaded: Uploaded,
}

#[test]
#[ignore = "a measurement: run `make bench`"]
fn gap() {
    for (mebibytes, rounds) in plan("0:9,256:5,1024:5,4096:5") {
        let t = Scenario::new("bench", "2.3");
        let uploaded = must(t.flink.upload(&t.flink.jar("counter")));
        let session = Session { t, mebibytes, uploaded };
        session.t.start(&session.version(0));
        let warm_up = if mebibytes == 0 { 3 } else { 0 };
        compare(&session, "Session cluster", mebibytes, warm_up, rounds);
    }
}

impl Session {
    fn version(&self, release: usize) -> Value {
        let mut version = self.t.paced(release, self.mebibytes);
        version["args"].as_array_mut().unwrap().push(json!("--retain"));
        version
    }

    fn cli(&self, words: &[&str]) -> String {
        let flink = &self.t.flink;
        let mut command = Command::new(format!("{}/bin/flink", flink.home()));
        command.arg(words[0]).args(["-m", flink.url.trim_start_matches("http://")]);
        command.arg("-Dclient.timeout=10min").args(&words[1..]);
        must(run(command.env("FLINK_LOG_DIR", &self.t.dir)))
    }
}

impl Arena for Session {
    type Way = Way;

    const WAYS: &'static [(Way, &'static str, RangeInclusive<u64>)] = &[
        (Way::SavepointScript, "Unchecked savepoint script", 0..=1024),
        (Way::Savegate("Savepoint"), "Savegate", 0..=256),
        (Way::CheckpointScript, "Unchecked checkpoint script", 1..=u64::MAX),
        (Way::Savegate("Checkpoint"), "Savegate, `cutover: Checkpoint`", 1..=u64::MAX),
        (Way::Cli, "Flink's CLI", 0..=0),
    ];

    fn flink(&self) -> Flink {
        self.t.flink.clone()
    }

    fn line(&self, release: usize, end: &str) -> Option<String> {
        let file = self.t.dir.join(format!("paced-{release}"));
        run(Command::new(end).arg("-n1").arg(file)).ok().filter(|line| !line.is_empty())
    }

    fn upgrade(&self, way: Way, job: &str, release: usize) -> Option<Status> {
        let Self { t, uploaded, .. } = self;
        let (to, directory) = (self.version(release), t.s3_uri("savepoints"));
        match way {
            Way::SavepointScript | Way::CheckpointScript => {
                let snapshot = match way {
                    Way::SavepointScript => stop_unchecked(&t.flink, job, &directory),
                    _ => cancel_unchecked(&t.flink, job, &t.s3_uri("checkpoints")),
                };
                let request = json!({
                    "entryClass": to["entryClass"],
                    "programArgsList": to["args"],
                    "savepointPath": snapshot,
                });
                http::succeed("POST", &format!("{}{}/run", t.flink.url, uploaded.path), &request);
            }
            Way::Savegate(cutover) => {
                let spec = t.spec(&self.version(release - 1), &to);
                // The other ways restart the job faster than the watch can follow.
                let accept = ["JobReplaced", "OutputMayRepeat"]
                    .map(|code| json!({"code": code, "reason": format!("release {release}")}));
                let savepoint = json!({"directory": directory});
                let changes = json!({"savepoint": savepoint, "accept": accept, "cutover": cutover});
                return Some(t.apply(&edited(&spec, changes)).wait_for("Succeeded"));
            }
            Way::Cli => {
                let said = self.cli(&["stop", "--type", "native", "-p", &directory, job]);
                let savepoint = said.rsplit(' ').next().unwrap();
                let jar = t.flink.jar("counter");
                let run =
                    ["run", "-d", "-s", savepoint, "-c", "counter.Paced", jar.to_str().unwrap()];
                let args = to["args"].as_array().unwrap().iter().filter_map(Value::as_str);
                self.cli(&run.into_iter().chain(args).collect::<Vec<_>>());
            }
        }
        None
    }

    fn tidy(&self, job: &str) {
        for key in self.t.keys_on_s3().iter().filter(|key| is_litter(key, job)) {
            let uri = format!("s3://{}/{key}", stack("SAVEGATE_E2E_BUCKET"));
            must(run(s3(&uri).args(["--request", "DELETE"])));
        }
    }
}
