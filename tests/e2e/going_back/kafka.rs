//! A job from Kafka to Kafka on each platform, judged by a consumer with `read_committed`.

use std::path::Path;
use std::process::Command;

use super::*;
use crate::apache;
use crate::application::cluster::{self, Manifests, text};
use crate::data::kafka::Topic;
use crate::data::servers::Broker;
use crate::harness::apache::StandIn;
use crate::harness::flink::OwnFlink;
use crate::harness::node::repository;
use crate::harness::output::Output;
use crate::harness::{DISCARD, Node, run};
use crate::moves::{MOVED_COUNTER, counter_moves};

#[derive(Clone, Copy, Debug)]
enum Change {
    Nothing,
    AddsState,
    AddsOperator,
    Moves,
    All,
}

impl Change {
    fn options(self) -> Vec<&'static str> {
        match self {
            Self::Nothing => Vec::new(),
            Self::AddsState => vec!["--state", "count+last"],
            Self::AddsOperator => vec!["--extra", "more"],
            Self::Moves => MOVED_COUNTER.into(),
            Self::All => {
                [&MOVED_COUNTER[..], &["--state", "seen+last", "--extra", "more"]].concat()
            }
        }
    }
}

/// Applies a release with these arguments and further fields.
type Apply<'a> = Box<dyn Fn(&[&str], Value) -> Upgrade + 'a>;

struct Story<'a> {
    broker: Broker,
    backend: &'static str,
    apply: Apply<'a>,
    running: String,
    writers: Vec<String>,
}

impl<'a> Story<'a> {
    /// `start` starts a job with these arguments, and tells how its releases are made.
    fn start(
        dir: &Path,
        host: &str,
        backend: &'static str,
        start: impl FnOnce(&[&str]) -> Apply<'a>,
    ) -> Self {
        let broker = Broker::start_at(dir, host);
        ["create in", "create out", "load in"].iter().for_each(|it| drop(broker.server.ask(it)));
        let apply = start(&args(&broker, backend, "v1", &RETAIN));
        let story =
            Self { broker, backend, apply, running: "v1".into(), writers: vec!["v1".into()] };
        story.assert_continuous();
        story
    }

    #[track_caller]
    fn assert_continuous(&self) {
        let writers = Vec::from_iter(self.writers.iter().map(String::as_str));
        Output(Topic(&self.broker.server, "committed out")).assert_continuous(&writers);
    }

    fn release(&mut self, options: &[&str], more: Value) -> Upgrade {
        self.writers.push(format!("v{}", self.writers.len() + 1));
        (self.apply)(&args(&self.broker, self.backend, self.writers.last().unwrap(), options), more)
    }

    fn cut_over(&mut self) {
        let status = self.release(&RETAIN, json!({"cutover": "Checkpoint"})).wait_for("Succeeded");
        assert!(text(&status["savepoint"]["path"]).contains("/chk-"), "{status}");
        self.running = self.writers.last().unwrap().clone();
        self.assert_continuous();
    }

    /// The release commits a checkpoint in each of three lives, and fails after each.
    fn poison(&mut self, change: Change, retains: bool) {
        let mut options = [&change.options()[..], &["--crash", "after-checkpoint"]].concat();
        let mut more = json!({"confirm": {"stableFor": "4s", "maxRestarts": 2, "watchFor": "1h"}});
        let reason = format!("release {}", self.writers.len());
        if matches!(change, Change::Moves | Change::All) {
            let moves = counter_moves().to_string().replace("a test", &reason);
            more["moveState"] = serde_json::from_str(&moves).unwrap();
        }
        options.extend(if retains { RETAIN } else { DISCARD });
        if !retains {
            more["accept"] = json!([{"code": "LessRecoverable", "reason": reason}]);
        }
        let upgrade = self.release(&options, more);
        upgrade.wait_until("the failure", |it| {
            it.phase() == "RollingBack" || it.has_ended_unsuccessfully()
        });
        let status = taken_back(&upgrade);
        assert_eq!(status.phase(), "RolledBack", "{status}");
        let cause = message(&status, "TooManyRestarts");
        assert!(cause.contains("told to crash") && !cause.contains("relay"), "{status}");
        let path = text(&status["savepoint"]["path"]);
        assert!(retains || path.contains("/secured-"), "{change:?}: {status}");
        self.writers.push(self.running.clone());
        self.assert_continuous();
    }
}

fn args<'a>(
    broker: &'a Broker,
    backend: &'a str,
    label: &'a str,
    more: &[&'a str],
) -> Vec<&'a str> {
    let incremental = "execution.checkpointing.incremental=true";
    [
        &[
            "--servers",
            &broker.plain,
            "--backend",
            backend,
            "--set",
            incremental,
            "--version",
            label,
        ],
        more,
    ]
    .concat()
}

/// On a cluster of its own, as a producer whose broker has gone can take its TaskManager down.
fn on_a_session(flink: &'static str, backend: &'static str, tell: fn(&mut Story)) -> Vec<String> {
    let own = OwnFlink::start(flink, "");
    let mut t = Scenario::on("relay", own.flink.clone());
    t.flags = vec!["--watch-interval=1s".into()];
    let (t, jar) = (&t, format!("file://{}", t.flink.jar("relay").display()));
    let version =
        |args: &[&str]| json!({"jar": jar, "args": ([&["--name", &t.name], args].concat())});
    let mut story = Story::start(&t.dir, "127.0.0.1", backend, |args| {
        let v1 = version(args);
        t.start(&v1);
        Box::new(move |args, more| t.apply(&edited(&t.spec(&v1, &version(args)), more)))
    });
    tell(&mut story);
    states(t)
}

#[test]
fn a_cutover_and_a_poisoned_release_lose_and_double_nothing() {
    on_a_session("2.3", "rocksdb", |story| {
        story.cut_over();
        story.poison(Change::All, false);
    });
}

fn poison_in_each_way(story: &mut Story) {
    for change in [Change::Nothing, Change::AddsState, Change::AddsOperator, Change::Moves] {
        story.poison(change, true);
        story.poison(change, false);
    }
}

#[test]
#[ignore = "slow: run `make matrix`"]
fn matrix_1_20_each_kind_of_release_is_taken_back() {
    on_a_session("1.20", "rocksdb", poison_in_each_way);
}

#[test]
#[ignore = "slow: run `make matrix`"]
fn matrix_2_3_each_kind_of_release_is_taken_back() {
    on_a_session("2.3", "hashmap", poison_in_each_way);
}

fn ten_cutovers_in_a_row(flink: &'static str) {
    let states = on_a_session(flink, "rocksdb", |story| (0..10).for_each(|_| story.cut_over()));
    assert_eq!(states, [vec!["CANCELED"; 10], vec!["RUNNING"]].concat());
}

#[test]
#[ignore = "slow: run `make matrix`"]
fn matrix_1_20_ten_cutovers_in_a_row() {
    ten_cutovers_in_a_row("1.20");
}

#[test]
#[ignore = "slow: run `make matrix`"]
fn matrix_2_3_ten_cutovers_in_a_row() {
    ten_cutovers_in_a_row("2.3");
}

on_node!(
    in_pods,
    matrix_application_1_20(false, "1.20"),
    matrix_application_2_3(false, "2.3"),
    matrix_deployment_1_20(true, "1.20"),
    matrix_deployment_2_3(true, "2.3")
);
fn in_pods(t: &Node, by_operator: bool, flink: &'static str) {
    must(run(Command::new(repository("e2e/node/images.sh")).args(["relay", flink])));
    let image = format!("localhost/flink:{flink}-relay");
    let _operator = by_operator.then(|| StandIn::start(t));
    let node = &t.get("nodes")["items"][0]["status"]["addresses"][0]["address"];
    let backend = if flink == "2.3" { "rocksdb" } else { "hashmap" };
    let mut story = Story::start(&t.dir, text(node), backend, |args| {
        if by_operator {
            let spec = json!({"mode": "native", "image": image, "job": {"args": args}});
            must(t.apply_manifest(&apache::flink_deployment(t, flink, spec)));
            t.install_once();
        } else {
            let mut manifests = Manifests::new(t);
            manifests
                .pods()
                .into_iter()
                .for_each(|pod| pod["containers"][0]["image"] = json!(image));
            let command = ["standalone-job", "--job-classname", "relay.Main"];
            manifests.flink_container()["args"] = json!([&command[..], args].concat());
            manifests.start(t);
        }
        Box::new(|args, more| {
            let to = json!({"image": image, "args": args});
            let spec = if by_operator {
                apache::deployment::spec(t, flink, to)
            } else {
                cluster::spec(to)
            };
            let accepts = more["accept"].as_array().into_iter().flatten().cloned();
            let accepts = json!({"accept": Value::from_iter(accepts.chain([cluster::no_ha()]))});
            t.apply(&edited(&edited(&spec, more), accepts))
        })
    });
    story.cut_over();
    story.poison(Change::All, true);
    story.poison(Change::All, false);
}
