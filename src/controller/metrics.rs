//! Prometheus metrics.

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use crate::api::Status;

pub struct Metrics {
    registry: Registry,
    attempts: Family<Ending, Counter>,
}

/// Both labels come from closed sets: the final phases, and the finding codes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Ending {
    outcome: String,
    reason: String,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("savegate");
        let attempts = Family::default();
        registry.register("attempts", "Attempts that have ended", attempts.clone());
        Self { registry, attempts }
    }
}

impl Metrics {
    pub fn record(&self, before: &Status, after: &Status) {
        if let Some(last) = after.history.last().filter(|last| before.history.last() != Some(last))
        {
            let ending =
                Ending { outcome: format!("{:?}", last.phase), reason: last.reason.clone() };
            self.attempts.get_or_create(&ending).inc();
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
