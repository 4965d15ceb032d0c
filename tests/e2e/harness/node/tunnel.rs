//! A loopback port that `kubectl` connects to something in the cluster.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::harness::kubectl;

pub struct Tunnel {
    process: Child,
    pub url: String,
}

impl Tunnel {
    /// Runs `kubectl proxy` or `kubectl port-forward`. Each first prints the port that it took.
    pub fn open(args: &[&str]) -> Self {
        let mut command = kubectl();
        command.arg("--request-timeout=0").args(args);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut tunnel = Self { process: command.spawn().expect("kubectl starts"), url: "".into() };
        // The pipe stays open, or kubectl would die at its next line.
        let mut line = String::new();
        BufReader::new(tunnel.process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.split_whitespace().find(|word| word.starts_with("127.0.0.1:"));
        let address = address.unwrap_or_else(|| panic!("{command:?} gave no address: {line}"));
        tunnel.url = format!("http://{address}");
        tunnel
    }

    /// Where `kubectl proxy` serves SERVICE:PORT.
    pub fn service_url(&self, namespace: &str, port: &str) -> String {
        format!("{}/api/v1/namespaces/{namespace}/services/{port}/proxy", self.url)
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
