//! Prometheus metrics. `docs/monitoring.md` lists them.

use k8s_openapi::jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::api::{Phase, PhaseStart, RecoveryKind, Status, Watch};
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
    recoveries: Family<Labels<1>, Counter>,
    state_lost: Family<Labels<3>, Gauge>,
    job_unhealthy: Family<Labels<3>, Gauge>,
    freshness_missed: Family<Labels<3>, Gauge>,
    /// The series that each resource has, so that they can be dropped.
    shown: std::sync::Mutex<std::collections::HashMap<(String, String), Vec<Series>>>,
}

/// A gauge of one resource, with the value of its third label.
#[derive(Clone, PartialEq)]
enum Series {
    Phase(Phase),
    StateLost(RecoveryKind),
    Unhealthy(String),
    FreshnessMissed(&'static str),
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
            recoveries: Family::default(),
            state_lost: Family::default(),
            job_unhealthy: Family::default(),
            freshness_missed: Family::default(),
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
        registry.register(
            "recoveries",
            "Jobs that came back by themselves",
            all.recoveries.clone(),
        );
        registry.register(
            "state_lost",
            "Jobs that came back empty or stale",
            all.state_lost.clone(),
        );
        let unhealthy = all.job_unhealthy.clone();
        registry.register(
            "job_unhealthy",
            "Jobs that are down, failing, unseen, empty or stale",
            unhealthy,
        );
        let missed = all.freshness_missed.clone();
        registry.register("freshness_missed", "Delays that were over the objective", missed);
        all
    }
}

impl Metrics {
    pub fn lead(&self) {
        self.leader.set(1);
    }

    /// Counts a change that has been stored.
    pub fn record(&self, before: &Status, after: &Status, now: Timestamp) {
        if let Some(it) =
            after.last_recovery.as_ref().filter(|_| after.recoveries > before.recoveries)
        {
            self.recoveries.get_or_create(&[("kind", format!("{:?}", it.kind))]).inc();
        }
        let latest = before.attempt.as_ref().and_then(|attempt| attempt.phases.last());
        let next = after.attempt.as_ref().and_then(|attempt| attempt.phases.last());
        if let Some(PhaseStart { phase, at }) = latest.filter(|_| next != latest) {
            let spent = next.map_or(now, |next| next.at.0).duration_since(at.0).as_secs_f64();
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
        let status = &resource.status;
        let mut series = Vec::from_iter(status.phase.map(Series::Phase));
        series.extend(status.watch.as_ref().and_then(|it| it.alarm).map(Series::StateLost));
        series.extend(status.watch.as_ref().and_then(Watch::reason).map(Series::Unhealthy));
        for freshness in status.last_record.iter().map(|record| &record.freshness) {
            let delays = [("normal", freshness.normal_met), ("recovery", freshness.recovery_met)];
            let missed = delays.into_iter().filter(|(_, met)| *met == Some(false));
            series.extend(missed.map(|(delay, _)| Series::FreshnessMissed(delay)));
        }
        self.set_series(&resource.namespace, &resource.name, series);
    }

    pub fn forget(&self, namespace: &str, name: &str) {
        self.set_series(namespace, name, Vec::new());
    }

    fn set_series(&self, namespace: &str, name: &str, series: Vec<Series>) {
        let place = |series: &Series| {
            let (family, label) = match series {
                Series::Phase(phase) => (&self.phase, ("phase", format!("{phase:?}"))),
                Series::StateLost(kind) => (&self.state_lost, ("kind", format!("{kind:?}"))),
                Series::Unhealthy(reason) => (&self.job_unhealthy, ("reason", reason.clone())),
                Series::FreshnessMissed(it) => (&self.freshness_missed, ("delay", it.to_string())),
            };
            // Prometheus adds a `namespace` of its own, the controller's.
            (family, [("upgrade_namespace", namespace.into()), ("upgrade", name.into()), label])
        };
        let key = (namespace.to_owned(), name.to_owned());
        let mut shown = super::lock(&self.shown);
        let old = shown.remove(&key).unwrap_or_default();
        for (family, labels) in old.iter().filter(|old| !series.contains(old)).map(place) {
            family.remove(&labels);
        }
        for (family, labels) in series.iter().map(place) {
            family.get_or_create(&labels).set(1);
        }
        if !series.is_empty() {
            shown.insert(key, series);
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
