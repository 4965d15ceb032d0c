//! What a platform team's policies make of an upgrade. A policy only ever adds a refusal or a wait.

mod clearance;
mod requirements;
mod schedule;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

pub use clearance::Clearance;

use crate::api::{Allowances, Finding, PolicyMode, PolicySpec, Selection, Severity, read_policy};

crate::api::codes! {
    InvalidPolicy,
    UidRequired,
    RehearsalRequired,
    ExactlyOnceRequired,
    CheckpointIntervalTooLong,
    RestartStrategyRequired,
    HighAvailabilityRequired,
    DigestRequired,
    SourceNotAllowed,
    DropStateForbidden,
    AcceptForbidden,
    DowntimeTooLong,
    OutsideWindow,
    Frozen,
    ApprovalNeeded,
    Approved,
}

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    pub spec: PolicySpec,
    /// Why `spec` is only a part of what is stored.
    unreadable: Option<String>,
}

/// What policies select by.
#[derive(Debug, Default)]
pub struct Subject {
    pub namespace: String,
    pub namespace_labels: Labels,
    /// Of the resource, and of each object of its target.
    pub labels: Vec<Labels>,
}

/// The policies that select one upgrade.
#[derive(Debug, Default)]
pub struct Policies {
    namespace: String,
    selected: Vec<Policy>,
}

impl Policies {
    pub fn select(mut all: Vec<Policy>, subject: &Subject) -> Self {
        all.retain(|policy| selects(&policy.spec.select, subject));
        Self { namespace: subject.namespace.clone(), selected: all }
    }

    /// The findings of a rule under each policy.
    fn each(&self, rule: impl Fn(&Policy) -> Vec<Finding>) -> Vec<Finding> {
        let judged = |policy| rule(policy).into_iter().map(move |found| Policy::own(policy, found));
        self.selected.iter().flat_map(judged).collect()
    }
}

impl Policy {
    /// One that cannot be read refuses whatever it may select, and leaves the rest alone.
    pub fn read(name: String, stored: &Value) -> Self {
        let why = match read_policy(stored) {
            Ok(spec) => return Self { name, spec, unreadable: None },
            Err(why) => why,
        };
        let part = |field: &str| match &stored[field] {
            Value::Null => Ok(PolicySpec::default()),
            value => read_policy(&json!({field: value})),
        };
        let none = || Some(Vec::new());
        let nothing =
            Allowances { savepoints: none(), jars: none(), images: none(), addresses: none() };
        let spec = PolicySpec {
            mode: part("mode").unwrap_or_default().mode,
            select: part("select").unwrap_or_default().select,
            allow: part("allow").map_or(nothing, |it| it.allow),
            ..PolicySpec::default()
        };
        Self { name, spec, unreadable: Some(why) }
    }

    fn is_enforced(&self) -> bool {
        self.spec.mode == PolicyMode::Enforce
    }

    /// Puts the policy's name on a finding. An audit takes its force away.
    fn own(&self, finding: Finding) -> Finding {
        let (severity, mode) = match self.spec.mode {
            PolicyMode::Enforce => (finding.severity, ""),
            PolicyMode::Audit => (Severity::Warning, " (audit only)"),
        };
        let message = format!("Policy {}{mode}: {}", self.name, finding.message);
        Finding { severity, message, policy: Some(self.name.clone()), ..finding }
    }

    /// A selector that cannot be read selects everything, so that the mistake is seen.
    fn mistakes(&self) -> Vec<Finding> {
        let Selection { namespace_selector, selector, .. } = &self.spec.select;
        let selectors = [namespace_selector, selector].into_iter().flatten();
        let bad_selectors = selectors.filter_map(|it| Selector::try_from(it.clone()).err());
        let bad_schedule = self.spec.schedule.as_ref().and_then(|it| schedule::read(it).err());
        let causes = bad_selectors.map(|error| error.to_string()).chain(bad_schedule);
        let causes = self.unreadable.iter().cloned().chain(causes);
        let finding = |cause| {
            Finding::error(Code::InvalidPolicy, format!("It cannot be read: {cause}."))
                .with_fix("Have its owner correct it.")
        };
        causes.map(finding).collect()
    }
}

fn selects(selection: &Selection, subject: &Subject) -> bool {
    let matches = |selector: &Option<LabelSelector>, labels: &Labels| {
        let selector = selector.clone().and_then(|it| Selector::try_from(it).ok());
        selector.is_none_or(|selector| selector.matches(labels))
    };
    (selection.namespaces.is_empty() || selection.namespaces.contains(&subject.namespace))
        && matches(&selection.namespace_selector, &subject.namespace_labels)
        && subject.labels.iter().any(|labels| matches(&selection.selector, labels))
}
