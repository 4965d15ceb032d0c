//! A controller process that watches one namespace.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Once;

use super::{eventually, kubeconfig, kubectl, must, run, savegate};

/// Dropping it kills the process with no chance to tidy up, as a lost node would.
pub struct Controller(Child);

impl Controller {
    /// `adjust` can add flags and change the environment.
    pub fn start_with(namespace: &str, log: &Path, adjust: impl FnOnce(&mut Command)) -> Self {
        install_crds();
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut command = savegate();
        command
            .args(["controller", "--namespace", namespace, "--listen", "127.0.0.1:0"])
            .args([
                "--allow",
                "file:",
                "--allow",
                "http://127.0.0.1",
                "--allow",
                "https://127.0.0.1",
            ])
            .env("KUBECONFIG", kubeconfig())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        adjust(&mut command);
        Self(command.spawn().expect("the savegate binary starts"))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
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
        define(concat!(env!("CARGO_MANIFEST_DIR"), "/crds"));
    });
}

pub fn define(files: &str) {
    must(run(kubectl().args(["apply", "--server-side", "--force-conflicts", "-f", files])));
    // kubectl fails on a definition that has no conditions yet.
    let wait = ["wait", "--for=condition=Established", "-f", files];
    eventually("the definitions", || run(kubectl().args(wait)).ok());
}
