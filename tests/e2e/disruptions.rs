//! Slow servers and impatient people in the middle of an attempt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::fleet::StandIn;
use crate::harness::proxy::{Proxy, reply};
use crate::harness::wired::{Server, UPGRADE, Wired};
use crate::harness::{Scenario, edited, eventually};

fn wired(test: &str, flink_version: &'static str) -> Wired {
    let w = Wired::new(Scenario::new(test, flink_version), &[]);
    w.controller.restart();
    w
}

/// Holds up requests until it is opened.
#[derive(Default)]
pub struct Barrier {
    reached: AtomicUsize,
    open: AtomicBool,
}

impl Barrier {
    /// Stands before each `POST` whose path ends so.
    pub fn before(w: &Wired, path_end: &'static str) -> Arc<Self> {
        let barrier = Arc::new(Self::default());
        let inside = barrier.clone();
        w.intercept(move |exchange| {
            if exchange.request.is("POST", path_end) {
                inside.pass();
            }
            exchange.forward()
        });
        barrier
    }

    fn pass(&self) {
        self.reached.fetch_add(1, SeqCst);
        eventually("the barrier to open", || self.open.load(SeqCst).then_some(()));
    }

    pub fn wait_until_reached(&self, times: usize) {
        eventually("the request", || (self.reached.load(SeqCst) >= times).then_some(()));
    }

    pub fn open(&self) {
        self.open.store(true, SeqCst);
    }
}

#[test]
fn a_stop_that_outlasts_its_timeout_is_followed_to_its_end() {
    let t = Scenario::new("slow_stop", "2.3");
    let marker = t.dir.join("hold");
    std::fs::write(&marker, "").unwrap();
    let w = Wired::new(t, &["--hold-stop-if", marker.to_str().unwrap()]);
    w.controller.restart();
    w.api.create(UPGRADE, &edited(&w.spec("v2"), json!({"savepoint": {"timeout": "15s"}})));
    eventually("the time limit", || {
        let status = w.api.status(UPGRADE);
        assert!(!status.is_final(), "{status}");
        (status.phase() == "Stopping" && status.condition("Ready")["reason"] == "TimedOut")
            .then_some(())
    });
    w.controller.restart();
    std::fs::remove_file(marker).unwrap();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
}

#[test]
fn a_store_that_is_down_after_the_stop_is_waited_for() {
    let w = wired("store_down", "1.20");
    let (down, stopped) = (Arc::new(AtomicBool::new(true)), AtomicBool::new(false));
    let (is_down, refused) = (down.clone(), AtomicUsize::new(0));
    w.intercept(move |exchange| {
        stopped.fetch_or(exchange.request.is("POST", "/stop"), SeqCst);
        if exchange.server != Server::Store || !stopped.load(SeqCst) || !is_down.load(SeqCst) {
            return exchange.forward();
        }
        let hangs_up = refused.fetch_add(1, SeqCst) % 2 == 0;
        if hangs_up { Vec::new() } else { reply("503 Service Unavailable") }
    });
    w.api.create(UPGRADE, &w.spec("v2"));
    // By then the store's client has given up, and it is the protocol that tries again.
    eventually("the status to tell of the store", || {
        let status = w.api.status(UPGRADE);
        assert!(!status.is_final(), "{status}");
        let told = || status.condition("Ready")["message"].to_string().contains("cannot read s3:");
        (status.phase() == "Verifying" && told()).then_some(())
    });
    assert_eq!(w.jobs().len(), 1, "nothing starts from a savepoint that is not verified");
    down.store(false, SeqCst);
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
}

#[test]
fn an_edit_while_the_job_is_down_waits_for_the_attempt() {
    let w = wired("edited", "2.3");
    let start = Barrier::before(&w, "/run");
    w.api.create(UPGRADE, &w.spec("v2"));
    start.wait_until_reached(1);
    // Even a spec that points nowhere and would be refused.
    let astray = json!({"target": {"session": {"jobName": "other"}}, "upgradeMode": "stateless"});
    w.api.edit(UPGRADE, &astray);
    w.controller.restart();
    start.open();
    let status = w.api.expect(UPGRADE, "Refused");
    assert_eq!(status.codes("Error"), ["StatelessUpgradeMode"]);
    w.assert_upgraded_through(&["v1", "v2"]);

    let stop = Barrier::before(&w, "/stop");
    w.api.edit(UPGRADE, &edited(&w.spec("v3"), json!({"upgradeMode": "savepoint"})));
    stop.wait_until_reached(1);
    w.api.edit(UPGRADE, &w.spec("v4"));
    stop.open();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2", "v3", "v4"]);
}

#[test]
fn a_resource_that_is_recreated_during_the_check_starts_over() {
    let w = wired("recreated_early", "1.20");
    let trial = Barrier::before(&w, "/savepoints");
    w.api.create(UPGRADE, &w.spec("v2"));
    trial.wait_until_reached(1);
    w.api.delete(UPGRADE);
    w.api.create(UPGRADE, &w.spec("v3"));
    trial.open();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v3"]);
}

#[test]
fn a_resource_that_is_recreated_while_the_job_is_down_loses_nothing() {
    let w = wired("recreated_late", "2.3");
    let start = Barrier::before(&w, "/run");
    w.api.create(UPGRADE, &w.spec("v2"));
    start.wait_until_reached(1);
    w.api.delete(UPGRADE);
    w.controller.restart();
    start.wait_until_reached(2);
    assert!(w.api.get(UPGRADE).is_some(), "the resource stays while the job is down");
    start.open();
    eventually("the resource to go", || w.api.get(UPGRADE).is_none().then_some(()));
    w.assert_upgraded_through(&["v1", "v2"]);

    // Its `from` is out of date, and the job's line tells it so.
    w.api.create(UPGRADE, &w.spec("v2"));
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_continuous(&["v1", "v2"]);
    assert_eq!(w.jobs().iter().filter(|(_, state)| state == "RUNNING").count(), 1);
}

#[test]
fn a_flink_that_never_answers_delays_no_other() {
    // More than the controller has places.
    const STUCK: usize = 55;
    let w = wired("slow_flink", "1.20");
    let silence = Arc::new(Barrier::default());
    let inside = silence.clone();
    let stand_in = Arc::new(StandIn::default());
    let jobs = stand_in.clone();
    // It hangs in the upload, whose deadline outlasts the test.
    let slow = Proxy::start("", move |request| {
        if request.is("POST", "/upload") {
            inside.pass();
            return Vec::new();
        }
        jobs.answer(request)
    });
    for job in 0..STUCK {
        let name = format!("stuck-{job}");
        stand_in.add_job("", &name);
        let session = json!({"url": slow.url, "jobName": name});
        let spec = edited(&w.spec("v2"), json!({"target": {"session": session}}));
        w.api.create(&name, &spec);
    }
    let names = || (0..STUCK).map(|job| format!("stuck-{job}"));
    let is_queued = |name: &String| {
        let status = w.api.status(name);
        status.phase() == "Pending" && status.to_string().contains("Queued")
    };
    let queue =
        |length| Some(Vec::from_iter(names().filter(is_queued))).filter(|it| it.len() == length);
    silence.wait_until_reached(1);
    let queued = eventually("all but 40 attempts to queue", || queue(STUCK - 40));
    let reads = Arc::new(AtomicUsize::new(0));
    let (counted, waiting) = (reads.clone(), queued.clone());
    w.intercept(move |exchange| {
        let is_read = waiting.iter().any(|name| exchange.request.path.ends_with(name));
        counted.fetch_add(is_read.into(), SeqCst);
        exchange.forward()
    });
    w.api.create(UPGRADE, &w.spec("v2"));
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
    assert_eq!(queue(STUCK - 40).as_ref(), Some(&queued));
    assert_eq!(reads.load(SeqCst), 0, "those who wait were read from the API server");

    w.api.delete(&names().find(|name| !queued.contains(name)).unwrap());
    eventually("the free place to be taken", || reads.load(SeqCst).checked_sub(1));
    let left = || queued.iter().filter(|name| is_queued(name)).count();
    eventually("one to leave the queue", || (left() == queued.len() - 1).then_some(()));
    silence.open();
}
