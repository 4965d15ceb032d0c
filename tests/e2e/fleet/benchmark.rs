//! What a fleet costs the controller, at two sizes in one run.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use super::{StandIn, record};
use crate::harness::api::Api;
use crate::harness::controller::Controller;
use crate::harness::proxy::Proxy;
use crate::harness::wired::{Wired, kubeconfig};
use crate::harness::{Scenario, edited, eventually};

const SIZES: [usize; 2] = [1_000, 10_000];
/// For each of those.
const MOST_MIB: [f64; 2] = [64.0, 128.0];
const UPGRADING: usize = 50;
const JOBS_PER_CLUSTER: usize = 10;
/// For one kind of work, since CPU times differ by a tenth between runs.
const MARGIN: f64 = 1.25;
const WORK: [&str; 3] = ["adopt", "restart", "upgrade"];

struct Figures {
    peak_mib: f64,
    /// CPU seconds for each kind of `WORK`.
    cpu: [f64; 3],
    idle_writes: usize,
}

#[test]
#[ignore = "a benchmark, which `make bench-fleet` runs"]
fn a_fleet_is_cheap() {
    let w = Wired::new(Scenario::new("fleet", "2.3"), &[]);
    w.controller.restart();
    let stand_in = Arc::new(StandIn::new(record(&w).1));
    drop(w);

    println!(
        "\n| Resources | Peak RSS | CPU: {} {UPGRADING} | Writes when idle |",
        WORK.join(" | ")
    );
    let [small, large] = SIZES.map(|size| {
        let figures = Fleet::new(size, stand_in.clone()).measure();
        let Figures { peak_mib, cpu, idle_writes } = figures;
        let cpu = cpu.map(|seconds| format!("{seconds:.2} s")).join(" | ");
        println!("| {size} | {peak_mib:.1} MiB | {cpu} | {idle_writes} |");
        figures
    });
    let ratios = [0, 1, 2].map(|work| large.cpu[work] / small.cpu[work]);
    let shown = ratios.map(|ratio| format!("{ratio:.1}")).join(" | ");
    let memory = large.peak_mib / small.peak_mib;
    println!("| Ratio | {memory:.1} | {shown} | |");
    let in_all = large.cpu.iter().sum::<f64>() / small.cpu.iter().sum::<f64>();
    println!("In all, the large fleet takes {in_all:.1} times the CPU.");
    for (figures, most) in [&small, &large].into_iter().zip(MOST_MIB) {
        assert!(figures.peak_mib < most, "the peak is over {most} MiB");
    }
    assert_eq!([small.idle_writes, large.idle_writes], [0, 0], "writes when idle");
    let growth = (SIZES[1] / SIZES[0]) as f64;
    assert!(in_all <= growth && memory <= growth, "the cost grows faster than the fleet");
    for (work, ratio) in WORK.iter().zip(ratios) {
        assert!(ratio <= growth * MARGIN, "the cost to {work} grows faster than the fleet");
    }
}

struct Fleet {
    size: usize,
    stand_in: Arc<StandIn>,
    flink: Proxy,
    api: Api,
    t: Scenario,
}

impl Fleet {
    fn new(size: usize, stand_in: Arc<StandIn>) -> Self {
        let t = Scenario::new("fleet", "2.3");
        let answering = stand_in.clone();
        let flink = Proxy::start("", move |request| answering.answer(request));
        let fleet = Self { size, stand_in, flink, api: Api::new(&t.name), t };
        for job in 0..size {
            let (name, cluster) = (name(job), format!("cluster-{size}-{}", job / JOBS_PER_CLUSTER));
            fleet.stand_in.add_job(&cluster, &name);
            let session = json!({"url": format!("{}/{cluster}", fleet.flink.url), "jobName": name});
            let v1 = fleet.version(job, "v1");
            let changes = json!({"target": {"session": session}, "rehearsal": "Disabled"});
            fleet.api.create(&name, &edited(&fleet.t.spec(&v1, &v1), changes));
        }
        fleet
    }

    fn version(&self, job: usize, label: &str) -> Value {
        self.t.version(label, &["--name", &name(job)])
    }

    /// The controller talks TLS to the API server itself, since a proxy would change its buffers.
    fn measure(&self) -> Figures {
        // A larger fleet takes longer to adopt, so its first jobs would be looked at more often.
        let controller = self.start_controller(None, &["--watch-interval", "0s"]);
        self.wait_for(self.size);
        let (adopt, first_peak) = (cpu_seconds(&controller), peak_mib(&controller));
        drop(controller);

        let controller = self.start_controller(None, &["--watch-interval", "1h"]);
        self.look_at_all(1);
        let restart = cpu_seconds(&controller);
        self.upgrade_some();
        let upgrade = cpu_seconds(&controller) - restart;
        let second_peak = peak_mib(&controller);
        drop(controller);

        let (idle_writes, idle_peak) = self.watch_when_idle();
        let peak_mib = first_peak.max(second_peak).max(idle_peak);
        Figures { peak_mib, cpu: [adopt, restart, upgrade], idle_writes }
    }

    fn start_controller(&self, through: Option<&Proxy>, flags: &[&str]) -> Controller {
        Controller::start_with(&self.t.name, &self.t.dir.join("controller.log"), |command| {
            command.args(["--max-concurrent", &UPGRADING.to_string()]).args(flags);
            if let Some(proxy) = through {
                command.env("KUBECONFIG", kubeconfig(&self.t.dir, &self.t.name, proxy));
            }
        })
    }

    fn wait_for(&self, jobs: usize) {
        for job in 0..jobs {
            self.api.expect(&name(job), "Succeeded");
        }
    }

    fn upgrade_some(&self) {
        self.stand_in.stops.store(0, SeqCst);
        self.stand_in.holds_stops.store(true, SeqCst);
        // The same number on each cluster, whatever the size of the fleet.
        for job in 0..UPGRADING {
            self.api.edit(&name(job), &json!({"to": self.version(job, "v2")}));
        }
        let all_stopping = || (self.stand_in.stops.load(SeqCst) == UPGRADING).then_some(());
        eventually("all upgrades to be under way at once", all_stopping);
        self.stand_in.holds_stops.store(false, SeqCst);
        self.wait_for(UPGRADING);
    }

    /// The writes and the peak memory. From a start on, so that a write of an unchanged status would count too.
    fn watch_when_idle(&self) -> (usize, f64) {
        let writes = Arc::new(AtomicUsize::new(0));
        let counted = writes.clone();
        let proxy = Proxy::start(self.api.url(), move |request| {
            counted.fetch_add((request.method != "GET").into(), SeqCst);
            request.forward()
        });
        let controller = self.start_controller(Some(&proxy), &[]);
        self.look_at_all(2);
        (writes.load(SeqCst), peak_mib(&controller))
    }

    fn look_at_all(&self, times: usize) {
        self.stand_in.forget_looks();
        eventually("looks at every job", || {
            std::thread::sleep(Duration::from_millis(100));
            (self.stand_in.jobs_with_looks(times) == self.size).then_some(())
        });
    }
}

fn name(job: usize) -> String {
    format!("job-{job}")
}

fn cpu_seconds(controller: &Controller) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", controller.pid())).unwrap();
    let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').collect();
    assert_ne!(fields[0], "Z", "the controller has exited");
    fields[11..13].iter().map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

fn peak_mib(controller: &Controller) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", controller.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
