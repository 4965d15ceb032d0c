//! Prometheus metrics. `docs/operations.md` lists them.

use k8s_openapi::jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::api::{Phase, Status};
use crate::upgrade::Resource;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    attempts: Family<Labels<2>, Counter>,
    phase_duration: Family<Labels<1>, Histogram>,
    downtime: Histogram,
    savepoint_size: Histogram,
    phase: Family<Labels<3>, Gauge>,
    /// The phase that each resource is shown in, so that its series can be dropped.
    shown: std::sync::Mutex<std::collections::HashMap<(String, String), Phase>>,
}

fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.25, 2.0, 14))
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Self {
            registry: Registry::with_prefix("savegate"),
            leader: Gauge::default(),
            attempts: Family::default(),
            phase_duration: Family::new_with_constructor(seconds),
            downtime: seconds(),
            savepoint_size: Histogram::new(exponential_buckets(65_536.0, 4.0, 14)),
            phase: Family::default(),
            shown: std::sync::Mutex::default(),
        };
        let registry = &mut all.registry;
        registry.register("leader", "Whether this replica acts", all.leader.clone());
        registry.register("attempts", "Attempts that have ended", all.attempts.clone());
        registry.register("phase_duration_seconds", "Time in a phase", all.phase_duration.clone());
        registry.register("downtime_seconds", "From the stop to running", all.downtime.clone());
        registry.register(
            "savepoint_size_bytes",
            "State in savepoints",
            all.savepoint_size.clone(),
        );
        registry.register("upgrade_phase", "The phase of each resource", all.phase.clone());
        all
    }
}

impl Metrics {
    pub fn lead(&self) {
        self.leader.set(1);
    }

    /// Counts a change that has been stored.
    pub fn record(&self, before: &Status, after: &Status, now: Timestamp) {
        let left = before.phase.filter(|phase| after.phase != Some(*phase));
        if let (Some(phase), Some(attempt)) = (left, &before.attempt) {
            let spent = now.duration_since(attempt.phase_started_at.0).as_secs_f64();
            self.phase_duration.get_or_create(&[("phase", format!("{phase:?}"))]).observe(spent);
        }
        let Some(last) = after.history.last().filter(|last| before.history.last() != Some(last))
        else {
            return;
        };
        let labels = [("outcome", format!("{:?}", last.phase)), ("reason", last.reason.clone())];
        self.attempts.get_or_create(&labels).inc();
        if let Some(downtime) = last.downtime {
            self.downtime.observe(downtime.0.as_secs_f64());
        }
        let size = last.savepoint.as_ref().and_then(|savepoint| savepoint.size_bytes);
        if let Some(size) = size.filter(|_| before.attempt.is_some()) {
            self.savepoint_size.observe(size as f64);
        }
    }

    pub fn show(&self, resource: &Resource) {
        self.set_phase(&resource.namespace, &resource.name, resource.status.phase);
    }

    pub fn forget(&self, namespace: &str, name: &str) {
        self.set_phase(namespace, name, None);
    }

    fn set_phase(&self, namespace: &str, name: &str, phase: Option<Phase>) {
        let labels = |phase: Phase| {
            // Prometheus adds a `namespace` of its own, the controller's.
            let (namespace, name) = (namespace.to_owned(), name.to_owned());
            [("upgrade_namespace", namespace), ("upgrade", name), ("phase", format!("{phase:?}"))]
        };
        let key = (namespace.to_owned(), name.to_owned());
        let mut shown = super::lock(&self.shown);
        if let Some(old) = shown.remove(&key).filter(|old| Some(*old) != phase) {
            self.phase.remove(&labels(old));
        }
        if let Some(phase) = phase {
            self.phase.get_or_create(&labels(phase)).set(1);
            shown.insert(key, phase);
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
