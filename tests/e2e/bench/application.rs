//! The gap on an application cluster of real pods, with its state on S3.

use serde_json::{Value, json};

use super::{Arena, compare, plan, stop_unchecked};
use crate::application::cluster::{JOB_MANAGER, Manifests, TASK_MANAGER, flink, spec};
use crate::harness::flink::Flink;
use crate::harness::{Node, edited, must};

struct Application {
    t: Node,
    mebibytes: u64,
}

#[test]
#[ignore = "a measurement: run `make bench`"]
fn gap() {
    for (mebibytes, rounds) in plan("0:5,1024:2") {
        let cluster = Application { t: Node::new("bench"), mebibytes };
        let mut manifests = Manifests::new(&cluster.t);
        // Without these two, a plain restart could let the old version or its workers back in.
        manifests.add_properties("execution.shutdown-on-application-finish: false");
        manifests.task_manager["spec"]["strategy"] = json!({"type": "Recreate"});
        manifests.flink_container()["args"] = cluster.command(&[], 0);
        manifests.start(&cluster.t);
        compare(&cluster, &format!("Application cluster, {mebibytes} MiB"), 0, rounds);
    }
}

impl Application {
    fn arguments(&self, release: usize) -> Vec<String> {
        let (output, size) = (format!("/data/paced-{release}"), self.mebibytes.to_string());
        let checkpoints = self.t.s3_uri("checkpoints");
        ["--output", &output, "--mebibytes", &size, "--checkpoint-dir", &checkpoints]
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
    const WAYS: &'static [&'static str] =
        &["Plain Deployment restart", "Savegate", "Savegate, `standby: Disabled`"];

    fn flink(&self) -> Flink {
        flink(&self.t)
    }

    /// Seldom, since each look takes CPU from the pods that are starting.
    fn line(&self, release: usize, end: &str) -> Option<String> {
        let file = format!("paced-{release}");
        self.t.in_data(&format!("[ -s {file} ] || sleep 10; {end} -n1 {file}")).ok()
    }

    fn upgrade(&self, way: usize, job: &str, release: usize) {
        if way == 0 {
            let savepoint = stop_unchecked(&self.flink(), job, &self.t.s3_uri("savepoints"));
            let command = self.command(&["--fromSavepoint", &savepoint], release);
            self.restart(JOB_MANAGER, command, release);
            return self.restart(TASK_MANAGER, json!(["taskmanager"]), release);
        }
        let standby = json!({"standby": if way == 1 { "Auto" } else { "Disabled" }});
        let spec = edited(&spec(json!({"args": self.arguments(release)})), standby);
        let status = self.t.apply(&spec).wait_for("Succeeded");
        assert!(!status.codes("Info").contains(&"NoStandby"), "{status}");
    }
}
