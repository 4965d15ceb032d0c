//! What it costs the API server that resources wait for jobs which are not on their session clusters.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::json;

use super::StandIn;
use crate::harness::api::Api;
use crate::harness::controller::Controller;
use crate::harness::proxy::Proxy;
use crate::harness::wired::kubeconfig;
use crate::harness::{Scenario, edited, eventually};

const RESOURCES: usize = 500;
const CLUSTERS: usize = 50;
/// Long enough for the full pass that each resource gets now and then.
const WINDOW: Duration = Duration::from_secs(620);
const MOST_A_SECOND: f64 = 5.0;

#[test]
#[ignore = "a benchmark, which `make bench-fleet` runs"]
fn waiting_is_cheap() {
    let (t, stand_in) = (Scenario::new("absent", "2.3"), Arc::new(StandIn::default()));
    let (api, answering) = (Api::new(&t.name), stand_in.clone());
    let flink = Proxy::start("", move |request| answering.answer(request));
    let (name, cluster) = (|job| format!("job-{job}"), |job| format!("cluster-{}", job % CLUSTERS));
    (0..CLUSTERS).for_each(|job| stand_in.add_job(&cluster(job), "neighbour"));
    for job in 0..RESOURCES {
        let session =
            json!({"url": format!("{}/{}", flink.url, cluster(job)), "jobName": name(job)});
        let v1 = t.version("v1", &["--name", &name(job)]);
        api.create(&name(job), &edited(&t.spec(&v1, &v1), json!({"target": {"session": session}})));
    }
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let proxy = Proxy::start(api.url(), move |request| {
        counted.fetch_add(1, SeqCst);
        request.forward()
    });
    let _controller = Controller::start_with(&t.name, &t.dir.join("controller.log"), |command| {
        command.env("KUBECONFIG", kubeconfig(&t.dir, &t.name, &proxy));
    });
    let is_waiting = |job| api.status(&name(job))["conditions"][0]["reason"] == "NoRunningJob";
    (0..RESOURCES).for_each(|job| eventually("the wait", || is_waiting(job).then_some(())));
    eventually("the first passes to end", || {
        requests.store(0, SeqCst);
        std::thread::sleep(Duration::from_secs(5));
        (requests.load(SeqCst) == 0).then_some(())
    });

    std::thread::sleep(WINDOW);
    let rate = requests.load(SeqCst) as f64 / WINDOW.as_secs_f64();
    let notice = |job| {
        let began = Instant::now();
        stand_in.add_job(&cluster(job), &name(job));
        eventually("the job to be noticed", || (!is_waiting(job)).then_some(()));
        began.elapsed()
    };
    let slowest = (0..RESOURCES).step_by(51).map(notice).max().unwrap();
    println!("\n{RESOURCES} absent jobs cost {rate:.1} API requests a second.");
    println!("The slowest of ten to appear was noticed after {slowest:.1?}.");
    assert!(rate < MOST_A_SECOND, "more than {MOST_A_SECOND} requests a second");
}
