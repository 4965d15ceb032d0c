//! Running the binary, and copies of real snapshots to run it on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// Where the snapshots were written, and so what their absolute paths start with.
const ORIGIN: &str = "/tmp/flink-state";

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|e| panic!("{e}: {}", self.stderr))
    }
}

/// The binary, without the cloud credentials of whoever runs the tests.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_savegate"));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        code: output.status.code().expect("no signal"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn savegate(args: &[&str]) -> Outcome {
    run(command().args(args))
}

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/savepoints")
}

/// A snapshot that a test may damage, with its absolute paths moved along.
pub struct Scratch {
    root: TempDir,
    pub path: String,
}

impl Scratch {
    pub fn of(fixture: &str) -> Self {
        Self::from_case(&fixtures().join(fixture))
    }

    pub fn from_case(case: &Path) -> Self {
        // As long as ORIGIN, so that no length in `_metadata` changes.
        let root = tempfile::Builder::new().prefix("sg-").rand_bytes(8).tempdir_in("/tmp").unwrap();
        let snapshot = root.path().join("savepoint");
        copy_tree(&case.join("savepoint"), &snapshot);
        if case.join("external").exists() {
            copy_tree(&case.join("external"), &root.path().join(case.file_name().unwrap()));
        }
        let scratch = Self { root, path: snapshot.to_str().unwrap().into() };
        scratch.replace("_metadata", ORIGIN.as_bytes(), scratch.root().as_bytes());
        scratch
    }

    pub fn root(&self) -> &str {
        self.root.path().to_str().unwrap()
    }

    pub fn moved(&self, text: &str) -> String {
        text.replace(ORIGIN, self.root())
    }

    /// A file by the path that `_metadata` records.
    pub fn file(&self, recorded: &str) -> PathBuf {
        Path::new(&self.path).join(recorded.trim_start_matches("file:"))
    }

    pub fn recorded_files(&self) -> Vec<String> {
        let report = savegate(&["inspect", &self.path, "-o", "json", "--metadata-only"]).json();
        let files = report["files"].as_array().unwrap();
        files.iter().map(|file| file["path"].as_str().unwrap().into()).collect()
    }

    pub fn edit(&self, recorded: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.file(recorded)).unwrap();
        change(&mut bytes);
        fs::write(self.file(recorded), bytes).unwrap();
    }

    pub fn replace(&self, recorded: &str, from: &[u8], to: &[u8]) {
        assert_eq!(from.len(), to.len());
        self.edit(recorded, |bytes| {
            for at in 0..bytes.len() {
                if bytes[at..].starts_with(from) {
                    bytes[at..at + to.len()].copy_from_slice(to);
                }
            }
        });
    }
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &target);
        } else {
            // `fs::copy` would keep a read-only mode.
            fs::write(target, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}
