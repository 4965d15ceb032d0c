//! A controller process that watches one namespace.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Once, OnceLock};

use super::{eventually, kubeconfig, kubectl, must, run, savegate, stack};

/// Dropping it kills the process with no chance to tidy up, as a lost node would.
pub struct Controller(Child);

impl Controller {
    /// `adjust` can add flags and change the environment.
    pub fn start_with(namespace: &str, log: &Path, adjust: impl FnOnce(&mut Command)) -> Self {
        Self::spawn(savegate(), namespace, log, adjust)
    }

    /// The same with the earlier binary of `e2e/released.sh`, under the present definitions.
    pub fn start_released(namespace: &str, log: &Path, adjust: impl FnOnce(&mut Command)) -> Self {
        static BINARY: OnceLock<String> = OnceLock::new();
        let build = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/released.sh");
        let mut command = Command::new(BINARY.get_or_init(|| must(run(&mut Command::new(build)))));
        command.current_dir(stack("SAVEGATE_E2E_DIR"));
        Self::spawn(command, namespace, log, adjust)
    }

    fn spawn(
        mut command: Command,
        namespace: &str,
        log: &Path,
        adjust: impl FnOnce(&mut Command),
    ) -> Self {
        install_crds();
        let log = File::options().create(true).append(true).open(log).unwrap();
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
