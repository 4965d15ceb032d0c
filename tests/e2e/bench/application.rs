//! The gap on an application cluster of real pods, with its state on S3.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::{Arena, compare, is_litter, plan, stop_unchecked};
use crate::application::cluster::{JOB_MANAGER, Manifests, TASK_MANAGER, flink, no_ha, spec};
use crate::harness::flink::Flink;
use crate::harness::upgrade::Status;
use crate::harness::{Node, edited, eventually, must};

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Restart,
    /// With this `standby` and `cutover`.
    Savegate(&'static str, &'static str),
}

struct Application {
    t: Node,
    mebibytes: u64,
}

#[test]
#[ignore = "a measurement: run `make bench`"]
fn gap() {
    for (mebibytes, rounds) in plan("0:5,1024:5") {
        let cluster = Application { t: Node::new("bench"), mebibytes };
        let mut manifests = Manifests::new(&cluster.t);
        // Without these two, a plain restart could let the old version or its workers back in.
        manifests.add_properties("execution.shutdown-on-application-finish: false");
        manifests.task_manager["spec"]["strategy"] = json!({"type": "Recreate"});
        manifests.flink_container()["args"] = cluster.command(&[], 0);
        manifests.start(&cluster.t);
        compare(&cluster, "Application cluster", mebibytes, 0, rounds);
    }
}

impl Application {
    fn arguments(&self, release: usize) -> Vec<String> {
        let (output, size) = (format!("/data/paced-{release}"), self.mebibytes.to_string());
        let checkpoints = self.t.s3_uri("checkpoints");
        ["--output", &output, "--mebibytes", &size, "--checkpoint-dir", &checkpoints, "--retain"]
            .map(String::from)
            .into()
    }

    fn command(&self, options: &[&str], release: usize) -> Value {
        let flink = [&["standalone-job", "--job-classname", "counter.Paced"], options].concat();
        flink.into_iter().map(String::from).chain(self.arguments(release)).collect()
    }

    fn restart(&self, workload: &str, args: Value, release: usize) {
        let container = json!({"name": "flink", "args": args});
        let metadata = json!({"annotations": {"release": release.to_string()}});
        let template = json!({"metadata": metadata, "spec": {"containers": [container]}});
        let patch = json!({"spec": {"template": template}}).to_string();
        must(self.t.kubectl(&["patch", workload, "--patch", &patch]));
    }
}

impl Arena for Application {
    type Way = Way;

    const WAYS: &'static [(Way, &'static str, RangeInclusive<u64>)] = &[
        (Way::Restart, "Plain Deployment restart", 0..=u64::MAX),
        (Way::Savegate("Auto", "Savepoint"), "Savegate", 0..=0),
        (Way::Savegate("Disabled", "Savepoint"), "Savegate, `standby: Disabled`", 0..=0),
        (Way::Savegate("Auto", "Checkpoint"), "Savegate, `cutover: Checkpoint`", 1..=u64::MAX),
    ];

    fn flink(&self) -> Flink {
        flink(&self.t)
    }

    /// Seldom, since each look takes CPU from the pods that are starting.
    fn line(&self, release: usize, end: &str) -> Option<String> {
        let file = format!("paced-{release}");
        self.t.in_data(&format!("[ -s {file} ] || sleep 10; {end} -n1 {file}")).ok()
    }

    fn upgrade(&self, way: Way, job: &str, release: usize) -> Option<Status> {
        let Way::Savegate(standby, cutover) = way else {
            let savepoint = stop_unchecked(&self.flink(), job, &self.t.s3_uri("savepoints"));
            let command = self.command(&["--fromSavepoint", &savepoint], release);
            self.restart(JOB_MANAGER, command, release);
            self.restart(TASK_MANAGER, json!(["taskmanager"]), release);
            return None;
        };
        let accept = [no_ha(), json!({"code": "OutputMayRepeat", "reason": "a benchmark"})];
        let changes = json!({"standby": standby, "cutover": cutover, "accept": accept});
        let spec = edited(&spec(json!({"args": self.arguments(release)})), changes);
        Some(self.t.apply(&spec).wait_for("Succeeded"))
    }

    fn tidy(&self, job: &str) {
        // The spare pods of a standby's hand-over sit out their grace period, and a restart would wait.
        let leaving = ["get", "pods", "--output=jsonpath={.items[*].metadata.deletionTimestamp}"];
        eventually("the pods to settle", || {
            must(self.t.kubectl(&leaving)).is_empty().then_some(())
        });
        let litter = self.t.list_s3("").into_iter().filter(|uri| is_litter(uri, job));
        self.t.delete_from_s3(&Vec::from_iter(litter));
    }
}
