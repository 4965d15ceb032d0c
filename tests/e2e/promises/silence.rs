//! A server that is silent or in trouble has said neither yes nor no.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::*;
use crate::harness::http;
use crate::harness::proxy::reply;
use crate::harness::wired::UPGRADE;

/// A fault that lasts for a while from when it is first met.
struct Spell {
    began: OnceLock<Instant>,
    length: Duration,
}

impl Spell {
    fn new(seconds: u64) -> Arc<Self> {
        Arc::new(Self { began: OnceLock::new(), length: Duration::from_secs(seconds) })
    }

    fn strikes(&self) -> bool {
        self.began.get_or_init(Instant::now).elapsed() < self.length
    }

    #[track_caller]
    fn wait_out(&self) {
        eventually("the fault to be met", || self.began.get().copied());
        eventually("the fault to pass", || (!self.strikes()).then_some(()));
    }
}

fn writes_line(exchange: &Exchange) -> bool {
    exchange.server == Server::Store && exchange.request.is("PUT", ".line")
}

#[test]
fn a_job_manager_that_is_silent_past_the_timeout_costs_no_healthy_job() {
    let w = wired("silent", "2.3");
    let (silence, is_confirming) = (Spell::new(23), AtomicBool::new(false));
    let spell = silence.clone();
    w.intercept(move |exchange| {
        is_confirming.fetch_or(stores_phase(exchange, "Confirming"), SeqCst);
        let is_silent =
            exchange.server == Server::Flink && is_confirming.load(SeqCst) && spell.strikes();
        if is_silent { Vec::new() } else { exchange.forward() }
    });
    w.api.create(UPGRADE, &edited(&w.spec("v2"), json!({"confirm": {"timeout": "20s"}})));
    eventually("the new job", || (w.jobs().len() == 2).then_some(()));
    let job = newest_job(&w.t).running();
    w.assert_continuous(&["v1", "v2"]);
    silence.wait_out();
    let status = w.api.outcome(UPGRADE);
    job.assert_never_interrupted();
    assert_eq!(status.phase(), "Succeeded", "{status}");
    w.assert_upgraded_through(&["v1", "v2"]);
}

#[test]
fn a_store_that_answers_400_after_the_stop_is_asked_again() {
    let w = wired("throttled", "1.20");
    let (throttling, is_stopped) = (Spell::new(4), AtomicBool::new(false));
    let spell = throttling.clone();
    w.intercept(move |exchange| {
        is_stopped.fetch_or(exchange.request.is("POST", "/stop"), SeqCst);
        let reads_it = exchange.server == Server::Store
            && exchange.request.path.ends_with("/_metadata")
            && is_stopped.load(SeqCst);
        if reads_it && spell.strikes() { reply("400 Bad Request") } else { exchange.forward() }
    });
    w.api.create(UPGRADE, &w.spec("v2"));
    throttling.wait_out();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
}

#[test]
fn a_final_savepoint_that_reaches_the_disk_late_is_read_again() {
    let w = wired("lagging_disk", "2.3");
    let (directory, old) = (w.t.dir.join("savepoints"), newest_job(&w.t));
    let (whole, is_stopped) = (Arc::new(OnceLock::new()), AtomicBool::new(false));
    let cut = whole.clone();
    w.intercept(move |exchange| {
        let reply = exchange.forward();
        // Before the controller hears anything of the stop.
        if exchange.request.is("POST", "/stop") && !is_stopped.swap(true, SeqCst) {
            old.wait_for("FINISHED");
            let file = snapshots(&directory).pop().unwrap();
            let bytes = std::fs::read(&file).unwrap();
            std::fs::write(&file, &bytes[..100]).unwrap();
            cut.set((file, bytes)).unwrap();
        }
        reply
    });
    let on_disk = json!({"savepoint": {"directory": w.t.file_uri("savepoints")}});
    w.api.create(UPGRADE, &edited(&w.spec("v2"), on_disk));
    let (file, bytes) = eventually("the stop", || whole.get());
    eventually("the first look at it", || {
        let status = w.api.status(UPGRADE);
        (status.phase() == "Verifying" || status.is_final()).then_some(())
    });
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(w.jobs().len(), 1, "a job was started from a damaged savepoint");
    std::fs::write(file, bytes).unwrap();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_continuous(&["v1", "v2"]);
}

#[test]
fn checkpoints_that_cannot_be_listed_may_be_newer_than_the_savepoint() {
    let t = Scenario::new("unlisted", "2.3");
    let checkpoints = t.s3_uri("checkpoints");
    let w = Wired::new(t, &[&RETAIN[..], &["--checkpoint-dir", &checkpoints]].concat());
    w.controller.restart();
    let (old, overview) = (newest_job(&w.t), format!("{}/jobs/overview", w.t.flink.url));
    // Longer than the time that a JobManager gets to recover its jobs.
    let (denial, is_forgotten) = (Spell::new(15), AtomicBool::new(false));
    let spell = denial.clone();
    w.intercept(move |exchange| {
        let mut request = exchange.request.clone();
        if request.is("POST", "/stop") && !is_forgotten.load(SeqCst) {
            // The stop writes its savepoint and fails. The job commits more, and is then lost.
            let stop: Value = serde_json::from_str(&request.body()).unwrap();
            must(old.savepoint(stop["targetDirectory"].as_str().unwrap(), "NATIVE"));
            old.checkpoint();
            cancel(&old);
            is_forgotten.store(true, SeqCst);
            return Vec::new();
        }
        match exchange.server {
            _ if !is_forgotten.load(SeqCst) => exchange.forward(),
            Server::Store if request.path.contains("checkpoints") && spell.strikes() => {
                reply("403 Forbidden")
            }
            Server::Flink if request.is("GET", "/jobs/overview") => {
                let mut list = http::get(&overview);
                list["jobs"].as_array_mut().unwrap().retain(|job| job["jid"] != old.id);
                http::json_reply(200, &list)
            }
            Server::Flink if request.path.contains(&old.id) => {
                request.path = request.path.replace(&old.id, &"f".repeat(32));
                request.forward()
            }
            _ => exchange.forward(),
        }
    });
    w.api.create(UPGRADE, &w.spec("v2"));
    denial.wait_out();
    let status = w.api.outcome(UPGRADE);
    assert_eq!(w.jobs().len(), 1, "a savepoint that the job ran past was restored: {status}");
    assert_eq!(status.phase(), "Failed", "{status}");
}

#[test]
fn nothing_is_stopped_or_started_until_the_line_is_written() {
    let w = wired("line", "1.20");
    let old = newest_job(&w.t).running();
    w.intercept(|it| if writes_line(it) { reply("403 Forbidden") } else { it.forward() });
    w.api.create(UPGRADE, &w.spec("v2"));
    let status = w.api.outcome(UPGRADE);
    old.assert_never_interrupted();
    assert_ended(&status, "Refused", "LineNotWritten");

    let (outage, is_stopped) = (Spell::new(5), AtomicBool::new(false));
    let (spell, written) = (outage.clone(), AtomicUsize::new(0));
    let unannounced = Arc::new(AtomicUsize::new(0));
    let counted = unannounced.clone();
    w.intercept(move |exchange| {
        let is_stop = exchange.request.is("POST", "/stop");
        is_stopped.fetch_or(is_stop, SeqCst);
        if is_stop || exchange.request.is("POST", "/run") {
            counted.fetch_add((written.swap(0, SeqCst) == 0).into(), SeqCst);
        } else if writes_line(exchange) {
            if is_stopped.load(SeqCst) && spell.strikes() {
                return reply("503 Service Unavailable");
            }
            written.fetch_add(1, SeqCst);
        }
        exchange.forward()
    });
    w.api.edit(UPGRADE, &json!({"retryNonce": 1}));
    outage.wait_out();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
    assert_eq!(unannounced.load(SeqCst), 0, "a stop or a start came before its entry");

    let lines = format!("{0}/savepoints/lines/{0}/", w.t.name);
    let is_entry = |key: &String| {
        let file = key.strip_prefix(&lines).and_then(|rest| rest.split_once('/'));
        let number = file.and_then(|(_, file)| file.strip_suffix(".line"));
        number.is_some_and(|it| it.len() == 10 && it.parse::<u64>().is_ok())
    };
    assert!(w.t.keys_on_s3().iter().any(is_entry), "{:#?}", w.t.keys_on_s3());
}
