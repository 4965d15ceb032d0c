//! Names the requests that have an effect, so that the same one is found again in another attempt.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use crate::harness::wired::{Exchange, Server};

/// The `nth` request of an attempt that does `what`.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    what: String,
    nth: usize,
}

impl Point {
    /// How many status writes a step takes depends on what Flink's cache shows when. While the job
    /// is down, some steps are stored only if their answer is slow.
    pub fn depends_on_timing(&self) -> bool {
        let is_passed_over = |word| ["FindLatest", "Verify", "ExtendLine"].contains(&word);
        self.what.starts_with("status")
            && (self.nth > 1 || self.what.split(' ').any(is_passed_over))
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.what, self.nth)
    }
}

#[derive(Default)]
pub struct Trace {
    pub points: Vec<Point>,
    /// The requests for a trial savepoint that differ. Flink takes one savepoint for each.
    pub trials: BTreeSet<String>,
    triggers: Vec<String>,
}

impl Trace {
    pub fn add(&mut self, exchange: &Exchange) -> Option<Point> {
        let what = describe(exchange)?;
        self.trials.extend((what == "savepoints").then(|| exchange.request.body()));
        // These are sent at each look until Flink shows the result.
        if matches!(&*what, "cancel" | "checkpoints") {
            let trigger = format!("{what} {}", exchange.request.path);
            if self.triggers.contains(&trigger) {
                return None;
            }
            self.triggers.push(trigger);
        }
        let nth = self.points.iter().filter(|point| point.what == what).count() + 1;
        self.points.push(Point { what, nth });
        self.points.last().cloned()
    }
}

fn describe(Exchange { server, request, .. }: &Exchange) -> Option<String> {
    let body = || serde_json::from_str::<Value>(&request.body()).unwrap();
    let last_segment = request.path.split('?').next()?.rsplit('/').next()?;
    Some(match (server, &*request.method) {
        (_, "GET" | "HEAD") => return None,
        // They are sent in the background, and nothing reads them.
        (Server::Kubernetes, _) if request.path.contains("/events") => return None,
        (Server::Kubernetes, _) if last_segment == "status" => {
            let status = &body()["status"];
            let step = [&status["phase"], &status["attempt"]["step"], &status["attempt"]["role"]];
            format!("status {}", step.map(Value::as_str).map(Option::unwrap_or_default).join(" "))
                .trim_end()
                .to_owned()
        }
        (Server::Kubernetes, _) if body()["metadata"]["finalizers"].is_array() => {
            "finalizer".to_owned()
        }
        (Server::Flink, "POST") => last_segment.to_owned(),
        (Server::Flink, "PATCH") => "cancel".to_owned(),
        (Server::Flink, "DELETE") => "delete upload".to_owned(),
        (Server::Store, "PUT") if last_segment.ends_with(".line") => "line".to_owned(),
        (Server::Store, "PUT") if request.path.contains("/secured-") => "copy".to_owned(),
        (Server::Store, "PUT") if request.path.contains("/moved-") => "moved snapshot".to_owned(),
        (Server::Store, "PUT") => "record".to_owned(),
        (Server::Store, _) => "delete trial".to_owned(),
        (server, method) => format!("{method} to {server:?}"),
    })
}
