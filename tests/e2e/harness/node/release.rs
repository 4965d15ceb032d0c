//! The controller as a pod of the chart, in a namespace that enforces restricted Pod Security.

use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::{Node, repository};
use crate::harness::controller::install_crds;
use crate::harness::{PATIENCE, curl, kubectl, must, run, savegate};

const DEPLOYMENT: &str = "deployment/savegate";

/// The tag of an image of the binary under test. It changes whenever the binary does.
fn image_tag() -> &'static str {
    static TAG: OnceLock<String> = OnceLock::new();
    TAG.get_or_init(|| {
        let mut build = Command::new(repository("e2e/node/images.sh"));
        let image = must(run(build.arg("controller").arg(savegate().get_program())));
        image.rsplit(':').next().unwrap().to_owned()
    })
}

impl Node {
    pub fn release_namespace(&self) -> String {
        format!("{}-system", self.name)
    }

    /// Installs or upgrades the chart for this namespace alone, and waits for its pod.
    #[track_caller]
    pub fn install(&self, values: &Value) {
        install_crds();
        let own = json!({"crds": {"install": false}, "watchNamespaces": [self.name]});
        let (own, more) = (self.write("own.json", &own), self.write("values.json", values));
        must(self.install_chart(&repository("charts/savegate"), &["-f", &own, "-f", &more]));
    }

    #[track_caller]
    pub fn install_once(&self) {
        if !self.installed.get() {
            self.install(&json!({}));
        }
    }

    /// Sets nothing but the image and the keys to the bucket.
    pub fn install_chart(&self, chart: &str, options: &[&str]) -> Result<String, String> {
        let values = json!({
            "image": {"repository": "localhost/savegate", "tag": image_tag(), "pullPolicy": "Never"},
            "envFrom": [{"secretRef": {"name": "s3"}}],
        });
        let (values, namespace) = (self.write("image.json", &values), self.release_namespace());
        let timeout = format!("--timeout={}s", PATIENCE.as_secs());
        let install = ["upgrade", "--install", "savegate", chart, "-n", &namespace, "-f", &values];
        self.installed.set(true);
        self.helm(&[&install[..], &["--wait", &timeout], options].concat())
    }

    pub fn uninstall(&self) -> Result<String, String> {
        self.installed.set(false);
        self.helm(&["uninstall", "savegate", "--namespace", &self.release_namespace()])
    }

    /// Runs `kubectl` in the controller's namespace.
    pub fn kubectl_on_release(&self, args: &[&str]) -> Result<String, String> {
        run(kubectl().args(["--namespace", &self.release_namespace()]).args(args))
    }

    /// Ends the controller's pod. No other starts before `restart_controller`.
    #[track_caller]
    pub fn kill_controller(&self) {
        must(self.kubectl_on_release(&["scale", DEPLOYMENT, "--replicas=0"]));
        must(self.kubectl_on_release(&["delete", "pods", "--all", "--now", "--ignore-not-found"]));
    }

    /// Kills the controller if there is one, and starts another.
    #[track_caller]
    pub fn restart_controller(&self) {
        self.kill_controller();
        must(self.kubectl_on_release(&["scale", DEPLOYMENT, "--replicas=1"]));
        must(self.kubectl_on_release(&["rollout", "status", DEPLOYMENT, "--timeout=3m"]));
    }

    /// Of the present pod only.
    #[track_caller]
    pub fn controller_log(&self) -> String {
        must(self.try_controller_log())
    }

    pub(super) fn try_controller_log(&self) -> Result<String, String> {
        self.kubectl_on_release(&["logs", DEPLOYMENT, "--pod-running-timeout=5s"])
    }

    #[track_caller]
    pub fn metrics(&self) -> String {
        let url = self.proxy.service_url(&self.release_namespace(), "savegate-metrics:metrics");
        must(run(&mut curl(&format!("{url}/metrics"))))
    }
}
