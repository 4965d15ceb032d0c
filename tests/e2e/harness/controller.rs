//! A controller process that watches one namespace.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::Once;

use super::{kubectl, must, run, savegate, stack};

/// Dropping it kills the process with no chance to tidy up, as a lost node would.
pub struct Controller(Child);

impl Controller {
    pub fn start(namespace: &str, log: &Path) -> Self {
        install_crds();
        let log = File::options().create(true).append(true).open(log).unwrap();
        let child = savegate()
            .args(["controller", "--namespace", namespace, "--listen", "127.0.0.1:0"])
            .args([
                "--allow",
                "file:",
                "--allow",
                "http://127.0.0.1",
                "--allow",
                "https://127.0.0.1",
            ])
            .env("KUBECONFIG", format!("{}/kubernetes/kubeconfig", stack("SAVEGATE_E2E_DIR")))
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .expect("the savegate binary starts");
        Self(child)
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn install_crds() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let crds = concat!(env!("CARGO_MANIFEST_DIR"), "/crds");
        must(run(kubectl().args(["apply", "--server-side", "--force-conflicts", "-f", crds])));
        must(run(kubectl().args(["wait", "--for=condition=Established", "-f", crds])));
    });
}
