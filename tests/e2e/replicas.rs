//! Two controllers that share a Lease.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::Value;

use crate::disruptions::Barrier;
use crate::harness::controller::Controller;
use crate::harness::proxy::Proxy;
use crate::harness::wired::{UPGRADE, Wired, kubeconfig};
use crate::harness::{Scenario, eventually, http, must, run};

struct Replica {
    controller: Controller,
    line: Arc<Line>,
    _proxy: Proxy,
}

/// A replica's own way to the API server.
#[derive(Default)]
struct Line {
    cut: AtomicBool,
    lease_requests: AtomicUsize,
    other_writes: AtomicUsize,
}

impl Replica {
    /// Returns once the replica has looked at the Lease.
    fn start(w: &Wired) -> Self {
        let line = Arc::new(Line::default());
        let inside = line.clone();
        let proxy = Proxy::start(w.api.url(), move |request| {
            // Silence is the harder case, because no error tells of it.
            eventually("the line to be mended", || (!inside.cut.load(SeqCst)).then_some(()));
            let reply = request.forward();
            if request.path.contains("/leases") {
                inside.lease_requests.fetch_add(1, SeqCst);
            } else if request.method != "GET" {
                inside.other_writes.fetch_add(1, SeqCst);
            }
            reply
        });
        let controller = Controller::start_with(&w.t.name, &w.t.dir.join("controller.log"), |c| {
            c.args(["--lease", "savegate"])
                .env("KUBECONFIG", kubeconfig(&w.t.dir, &w.t.name, &proxy));
        });
        eventually("a look at the Lease", || (line.lease_requests.load(SeqCst) > 0).then_some(()));
        Self { controller, line, _proxy: proxy }
    }
}

fn holder(w: &Wired) -> Option<String> {
    let url = w.api.path("coordination.k8s.io/v1", "leases/savegate");
    let (_, lease) = http::call("GET", &url, &Value::Null);
    lease["spec"]["holderIdentity"].as_str().filter(|name| !name.is_empty()).map(str::to_owned)
}

/// The leader, the other, and the leader's name.
fn pair(w: &Wired) -> (Replica, Replica, String) {
    let leader = Replica::start(w);
    let name = eventually("a leader", || holder(w));
    (leader, Replica::start(w), name)
}

#[test]
fn a_standby_finishes_what_a_killed_leader_began() {
    let w = Wired::new(Scenario::new("failover", "1.20"), &[]);
    let (leader, standby, _) = pair(&w);
    let start = Barrier::before(&w, "/run");
    w.api.create(UPGRADE, &w.spec("v2"));
    start.wait_until_reached(1);
    assert_eq!(standby.line.other_writes.load(SeqCst), 0);
    drop(leader);
    // The dead leader's submission arrives together with that of its successor.
    start.wait_until_reached(2);
    start.open();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
}

#[test]
fn a_leader_that_is_told_to_end_gives_up_the_lease() {
    let w = Wired::new(Scenario::new("handover", "2.3"), &[]);
    let (mut leader, standby, name) = pair(&w);
    let stop = Barrier::before(&w, "/stop");
    w.api.create(UPGRADE, &w.spec("v2"));
    stop.wait_until_reached(1);
    // So that the Lease can only change by the leader's hand.
    standby.line.cut.store(true, SeqCst);
    must(run(Command::new("sh").args(["-c", &format!("kill {}", leader.controller.pid())])));
    assert!(eventually("the leader to end", || leader.controller.exit_status()).success());
    assert_ne!(holder(&w), Some(name));
    standby.line.cut.store(false, SeqCst);
    stop.open();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
}

#[test]
fn a_leader_that_is_cut_off_stops_acting() {
    let w = Wired::new(Scenario::new("cut_off", "2.3"), &[]);
    let (mut leader, _standby, name) = pair(&w);
    // The next thing after this is an effect that needs no word with the API server first.
    let upload = Barrier::before(&w, "/upload");
    w.api.create(UPGRADE, &w.spec("v2"));
    upload.wait_until_reached(1);
    leader.line.cut.store(true, SeqCst);
    eventually("another leader", || holder(&w).filter(|holder| *holder != name));
    let ended = leader.controller.exit_status();
    assert!(ended.is_some_and(|status| !status.success()), "two leaders are at work");
    leader.line.cut.store(false, SeqCst);
    upload.open();
    w.api.expect(UPGRADE, "Succeeded");
    w.assert_upgraded_through(&["v1", "v2"]);
}
