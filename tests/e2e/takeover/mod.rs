//! The binary under test takes over from a real earlier one, which `e2e/released.sh` builds.
//!
//! The earlier status is read as JSON. Of the present one, only what the manual shows is read.

mod application;
mod at_rest;
mod lane;
mod predecessor;
mod session;

use serde_json::Value;

use crate::harness::upgrade::Status;
use crate::harness::{eventually, kubeconfig, run, savegate};

/// Waits until the controller has done all that it can for the current spec.
#[track_caller]
fn expect(phase: &str, resource: impl Fn() -> Value) -> Status {
    let status = eventually(phase, || {
        let mut object = resource();
        let status = Status(object["status"].take());
        let is_current = status["observedGeneration"] == object["metadata"]["generation"];
        let is_released = object["metadata"]["finalizers"].is_null();
        let rests = status.is_final() || ["Suspended", phase].contains(&status.phase());
        (is_current && is_released && rests).then_some(status)
    });
    assert_eq!(status.phase(), phase, "{status}");
    status
}

/// Runs the command line under test.
fn command(namespace: &str, args: &[&str]) -> Result<String, String> {
    run(savegate().env("KUBECONFIG", kubeconfig()).args(args).args(["--namespace", namespace]))
}
