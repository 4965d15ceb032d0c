//! What one test owns on a cluster with real pods: a namespace, and a release of the chart that
//! watches it. Everything goes through the API server, so any cluster of one node will do.

mod release;
mod s3;
mod tunnel;

use std::any::Any;
use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{PoisonError, RwLock};

use serde_json::{Value, json};

use super::flink::{Flink, Job};
use super::output::{Output, Source};
use super::upgrade::Upgrade;
use super::{curl, eventually, kubectl, must, run, stack};
use tunnel::Tunnel;

/// The namespace of `e2e/node/services.yaml`.
const SHARED: &str = "savegate-e2e";

static CLUSTER: RwLock<()> = RwLock::new(());

pub struct Node {
    /// Of the namespace. It has a Secret `s3`, whose `AWS_*` variables suit Flink and Savegate.
    pub name: String,
    /// Scratch space on this machine, which no pod sees.
    pub dir: PathBuf,
    /// What the counting job commits to `output` in the directory of `data_volume`.
    pub output: Output<Served>,
    proxy: Tunnel,
    installed: Cell<bool>,
    _turn: Box<dyn Any>,
}

pub struct Served(String);

impl Source for Served {
    fn committed(&self) -> String {
        must(run(&mut curl(&self.0)))
    }
}

/// A file of this repository.
pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

impl Node {
    pub fn new(test: &str) -> Self {
        Self::with(test, Box::new(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Waits until no other test runs, for one that changes the whole cluster.
    pub fn alone(test: &str) -> Self {
        Self::with(test, Box::new(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn with(test: &str, turn: Box<dyn Any>) -> Self {
        let on_node = std::env::var_os("SAVEGATE_E2E_IMPORT").is_some();
        assert!(on_node, "this test needs real pods: run it with `make e2e-node`");
        let tests = Path::new(&stack("SAVEGATE_E2E_DIR")).join("tests");
        fs::create_dir_all(&tests).unwrap();
        let prefix = format!("{:.40}-", test.replace('_', "-"));
        let dir = tempfile::Builder::new().prefix(&prefix).tempdir_in(tests).unwrap().keep();
        let name = dir.file_name().unwrap().to_string_lossy().to_lowercase();
        let proxy = Tunnel::open(&["proxy", "--port=0"]);
        let files = proxy.service_url(SHARED, "services:files");
        let output = Output(Served(format!("{files}/cgi-bin/output?{name}")));
        let node = Self { name, dir, output, proxy, installed: Cell::new(false), _turn: turn };
        node.create_namespace(&node.name, "privileged");
        node.create_namespace(&node.release_namespace(), "restricted");
        must(in_shared_pod(&["mkdir", "-m", "777", &format!("/data/{}", node.name)]));
        node
    }

    fn create_namespace(&self, name: &str, pod_security: &str) {
        let labels = json!({"pod-security.kubernetes.io/enforce": pod_security});
        let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}},
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3", "namespace": name},
             "stringData": s3::environment()},
        ]});
        must(run(kubectl().args(["create", "-f", &self.write("namespace.json", &objects)])));
    }

    /// Deletes the namespace with all that is in it, and gives the controller its rights in a new one.
    pub fn recreate_namespace(&self) {
        must(self.kubectl(&["delete", "namespace", &self.name]));
        self.create_namespace(&self.name, "privileged");
        self.install(&json!({}));
    }

    /// Writes a scratch file, and gives its path.
    pub fn write(&self, name: &str, content: &impl ToString) -> String {
        let file = self.dir.join(name);
        fs::write(&file, content.to_string()).unwrap();
        file.to_string_lossy().into_owned()
    }

    /// Runs `kubectl` in this test's namespace.
    pub fn kubectl(&self, args: &[&str]) -> Result<String, String> {
        run(kubectl().args(["--namespace", &self.name]).args(args))
    }

    /// Runs `helm` in this test's namespace, unless the arguments name another.
    pub fn helm(&self, args: &[&str]) -> Result<String, String> {
        let config = super::kubeconfig();
        run(Command::new("helm")
            .args(["--kubeconfig", &config, "--namespace", &self.name])
            .args(args))
    }

    /// An object of this namespace, such as `deployment/orders`, or the list of a kind.
    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&must(self.kubectl(&["get", what, "--output=json"]))).unwrap()
    }

    /// Applies YAML or JSON in this namespace.
    pub fn apply_manifest(&self, manifest: &impl ToString) -> Result<String, String> {
        self.kubectl(&["apply", "-f", &self.write("manifest.yaml", manifest)])
    }

    /// Creates or edits the resource named `upgrade`. The first call installs the chart.
    #[track_caller]
    pub fn apply(&self, spec: &Value) -> Upgrade {
        self.install_once();
        must(self.apply_manifest(&json!({
            "apiVersion": "savegate.dev/v1alpha1",
            "kind": "FlinkJobUpgrade",
            "metadata": {"name": "upgrade"},
            "spec": spec,
        })));
        self.upgrade("upgrade")
    }

    pub fn upgrade(&self, name: &str) -> Upgrade {
        Upgrade { namespace: self.name.clone(), name: name.to_owned() }
    }

    /// A pod's volume named `data`: a directory on the node that is this test's own.
    pub fn data_volume(&self) -> Value {
        json!({"name": "data", "hostPath": {"path": format!("/var/lib/{SHARED}/{}", self.name)}})
    }

    /// Runs a shell script in the directory of `data_volume`.
    pub fn in_data(&self, script: &str) -> Result<String, String> {
        in_shared_pod(&["sh", "-ec", &format!("cd /data/{}; {script}", self.name)])
    }

    /// Images that are loaded into another cluster may have none.
    pub fn has_digests(&self) -> bool {
        stack("SAVEGATE_E2E_IMPORT").contains("--digests")
    }

    /// The API server, which needs no credentials there.
    pub fn api_url(&self) -> &str {
        &self.proxy.url
    }

    /// The REST API behind the port `rest` of a Service.
    pub fn flink(&self, service: &str, version: &'static str) -> Flink {
        Flink { version, url: self.proxy.service_url(&self.name, &format!("{service}:rest")) }
    }

    /// Waits until this Flink answers and every task of a job runs.
    #[track_caller]
    pub fn running_job(&self, flink: &Flink) -> Job {
        eventually("a running job", || flink.running().ok()?.pop()).running()
    }

    fn report(&self) {
        let show = |what: &str, text: Result<String, String>| {
            eprintln!("--- {what}\n{}", text.unwrap_or_else(|error| error));
        };
        show(&format!("namespace {}", self.name), self.kubectl(&["get", "pods,jobs,events"]));
        let pods = self.kubectl(&["get", "pods", "--output=name"]).unwrap_or_default();
        for pod in pods.lines() {
            show(pod, self.kubectl(&["logs", "--all-containers", "--tail=25", pod]));
        }
        show("controller log", self.try_controller_log());
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.report();
            if std::env::var_os("SAVEGATE_E2E_KEEP").is_some() {
                return;
            }
        }
        let _ = self.uninstall();
        // With the controller gone, nothing else would let go of an unfinished attempt.
        let release = r#"--patch={"metadata": {"finalizers": null}}"#;
        for upgrade in self.kubectl(&["get", "fju", "--output=name"]).unwrap_or_default().lines() {
            let _ = self.kubectl(&["patch", upgrade, "--type=merge", release]);
        }
        // A namespace takes its time, and the other tests need the cores.
        for kinds in ["flinksessionjobs,flinkdeployments", "deployments,jobs"] {
            let _ = self.kubectl(&["delete", kinds, "--all", "--wait=false"]);
        }
        let namespaces = ["delete", "ns", "--wait=false", &self.name, &self.release_namespace()];
        let _ = self.kubectl(&namespaces);
        let _ = fs::remove_dir_all(&self.dir);
    }
}

fn in_shared_pod(command: &[&str]) -> Result<String, String> {
    let exec = ["exec", "--namespace", SHARED, "deployment/services", "--container=files", "--"];
    run(kubectl().args(exec).args(command))
}
