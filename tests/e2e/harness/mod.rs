//! Drives the servers as a user would, with `kubectl` and `curl`. Whatever goes wrong panics.

pub mod apache;
pub mod api;
pub mod chart;
pub mod controller;
pub mod flink;
pub mod http;
pub mod node;
pub mod output;
pub mod proxy;
pub mod scenario;
pub mod upgrade;
pub mod wired;

use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;

pub use node::Node;
pub use scenario::Scenario;

/// Options of the counting job.
pub const RETAIN: [&str; 2] =
    ["--set", "execution.checkpointing.externalized-checkpoint-retention=RETAIN_ON_CANCELLATION"];
pub const DISCARD: [&str; 2] = [
    "--set",
    "execution.checkpointing.externalized-checkpoint-retention=NO_EXTERNALIZED_CHECKPOINTS",
];

/// Long enough for a loaded machine. Only a failing test waits this long.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    let seconds = std::env::var("SAVEGATE_E2E_PATIENCE").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.unwrap_or(180))
});

/// Makes a test for each Flink version of a `fn name(t: &Scenario)`.
/// If a version is named, `make test` runs that one, and `make matrix` the other, or both if `slow`.
macro_rules! on_both_flinks {
    ($scenario:ident, slow) => {
        on_flink!(
            $scenario,
            #[ignore = "slow: run `make matrix`"]
            matrix_1_20 = "1.20",
            #[ignore = "slow: run `make matrix`"]
            matrix_2_3 = "2.3"
        );
    };
    ($scenario:ident, "1.20") => {
        on_flink!(
            $scenario,
            flink_1_20 = "1.20",
            #[ignore = "slow: run `make matrix`"]
            matrix_2_3 = "2.3"
        );
    };
    ($scenario:ident, "2.3") => {
        on_flink!(
            $scenario,
            flink_2_3 = "2.3",
            #[ignore = "slow: run `make matrix`"]
            matrix_1_20 = "1.20"
        );
    };
    ($scenario:ident) => {
        on_flink!($scenario, flink_1_20 = "1.20", flink_2_3 = "2.3");
    };
}

macro_rules! on_flink {
    ($scenario:ident, $($(#[$ignore:meta])? $test:ident = $version:literal),+) => {
        mod $scenario {
            $(#[test]
            $(#[$ignore])?
            fn $test() {
                super::$scenario(&$crate::harness::Scenario::new(stringify!($scenario), $version));
            })+
        }
    };
}

/// Makes a test of a `fn name(t: &Node)`, or several of one that takes further arguments.
/// `make e2e-node` runs the ignored tests that have `on_node` in their path.
macro_rules! on_node {
    ($scenario:ident) => {
        on_node!($scenario, runs());
    };
    ($scenario:ident, $($test:ident($($argument:expr),*)),+) => {
        mod $scenario {
            mod on_node {
                $(#[test]
                #[ignore = "needs real pods: make e2e-node"]
                fn $test() {
                    let node = $crate::harness::Node::new(stringify!($scenario));
                    super::super::$scenario(&node $(, $argument)*);
                })+
            }
        }
    };
}

/// Polls until `check` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + *PATIENCE;
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(250));
    }
}

/// The binary under test, to be run outside the checkout.
pub fn savegate() -> Command {
    let installed = std::env::var_os("SAVEGATE_BIN");
    let mut command = Command::new(installed.unwrap_or(env!("CARGO_BIN_EXE_savegate").into()));
    command.current_dir(stack("SAVEGATE_E2E_DIR"));
    command
}

/// A variable that the stack exports.
pub fn stack(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: run these tests with `make e2e`"))
}

/// What the command printed, or everything it said if it failed.
pub fn run(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().map_err(|e| format!("{command:?}: {e}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(stdout.trim().to_owned());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(format!("{command:?}: {}\n{stderr}{stdout}", output.status))
}

/// Like `unwrap`, but leaves the lines of a message readable.
#[track_caller]
pub fn must<T>(result: Result<T, String>) -> T {
    match result {
        Ok(value) => value,
        Err(message) => panic!("{message}"),
    }
}

fn curl(url: &str) -> Command {
    let mut command = Command::new("curl");
    command.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--max-time"]);
    command.arg(PATIENCE.as_secs().to_string()).arg(url);
    command
}

/// Any other could lead to the developer's real cluster.
pub fn kubeconfig() -> String {
    format!("{}/kubernetes/kubeconfig", stack("SAVEGATE_E2E_DIR"))
}

pub fn kubectl() -> Command {
    let mut command = Command::new("kubectl");
    command
        .env("KUBECONFIG", kubeconfig())
        .arg(format!("--request-timeout={}s", PATIENCE.as_secs()));
    command
}

/// The spec with a JSON merge patch applied, in which null removes a field.
pub fn edited(spec: &Value, patch: Value) -> Value {
    let mut spec = spec.clone();
    json_patch::merge(&mut spec, &patch);
    spec
}

/// Each entry of `moveState` that a fix offers, as YAML.
pub fn printed_moves(fix: &str) -> Vec<String> {
    let lists = fix.split("`moveState: [{").skip(1).filter_map(|rest| rest.split("}]`").next());
    lists.flat_map(|list| list.split("}, {")).map(|entry| format!("{{{entry}}}")).collect()
}
