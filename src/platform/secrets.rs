//! The secrets that this process has come across, so that the mask knows them when they turn up bare.
//!
//! They are kept for the whole process, because its log and its output are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde::Serialize;
use serde_json::Value;

use crate::api::{Spec, Status};
use crate::mask::Mask;
use crate::upgrade::Resource;

/// Past this all is forgotten. What is still in use is soon read again.
const MOST_BYTES: usize = 1 << 20;
/// Larger entries are files, such as key stores, which no message quotes whole.
const LARGEST_ENTRY: usize = 16 << 10;
/// The job may be down meanwhile.
const DEADLINE: Duration = Duration::from_secs(2);
/// Secrets hold such entries too, and their values are ordinary words.
const PUBLIC_ENTRIES: [&str; 4] = ["user", "username", "region", ".crt"];

static ENVIRONMENT: LazyLock<Mask> = LazyLock::new(|| {
    let mut mask = Mask::default();
    for (name, value) in std::env::vars_os() {
        mask.learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    mask
});

struct Seen {
    all: Arc<Mask>,
    /// Kept apart, so that one tenant's Secrets have no bearing on another's messages.
    read_in: HashMap<String, Mask>,
}

fn seen() -> MutexGuard<'static, Seen> {
    static SEEN: LazyLock<Mutex<Seen>> = LazyLock::new(|| {
        Mutex::new(Seen { all: Arc::new(ENVIRONMENT.clone()), read_in: HashMap::new() })
    });
    SEEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The mask for the log, and for what a command prints.
pub fn all() -> Arc<Mask> {
    seen().all.clone()
}

pub fn remember(found: &Mask) {
    let all = &mut seen().all;
    if !all.covers(found) {
        let mut more = Mask::clone(if all.bytes() < MOST_BYTES { all } else { &ENVIRONMENT });
        more.extend(found);
        *all = Arc::new(more);
    }
}

/// Remembers the secrets in versions that a command has read.
pub fn learn(source: &impl Serialize) {
    let mut found = Mask::default();
    found.learn(source);
    remember(&found);
}

/// The mask for a resource's status and records.
pub fn of(resource: &Resource) -> Mask {
    let mut mask = in_versions(resource.spec.as_ref().ok(), &resource.status);
    remember(&mask);
    mask.extend(&ENVIRONMENT);
    seen().read_in.get(&resource.namespace).inspect(|read| mask.extend(read));
    let job = resource.status.job.iter().map(|job| job.name.as_str());
    job.chain([&*resource.namespace, &resource.name, "savegate"]).for_each(|it| mask.forget(it));
    mask
}

pub fn in_versions(spec: Option<&Spec>, status: &Status) -> Mask {
    let attempt = status.attempt.as_ref().map(|it| (&it.inputs, &it.previous));
    let runs = status.line.iter().flat_map(|line| &line.runs);
    let mut mask = Mask::default();
    let found = status.line.as_ref().map(|line| &line.settings);
    let route = status.route.as_ref().map(|route| &route.version);
    mask.learn(&(spec, attempt, found, route, Vec::from_iter(runs.map(|run| &run.version))));
    mask
}

pub(super) fn note_entries<'a>(
    namespace: &str,
    entries: impl IntoIterator<Item = (&'a String, &'a Vec<u8>)>,
) {
    let mut found = Mask::default();
    for (key, value) in entries {
        let is_public = PUBLIC_ENTRIES.iter().any(|end| key.to_lowercase().ends_with(end));
        if let (Ok(text), false) = (str::from_utf8(value), is_public || value.len() > LARGEST_ENTRY)
        {
            found.know(text);
        }
    }
    note(namespace, &found);
}

fn note(namespace: &str, found: &Mask) {
    remember(found);
    let mut seen = seen();
    let known = seen.read_in.entry(namespace.to_owned()).or_default();
    if !known.covers(found) {
        if known.bytes() >= MOST_BYTES {
            *known = Mask::default();
        }
        known.extend(found);
    }
}

/// Learns what a job in this pod could quote: its arguments, its variables and its Secrets.
pub async fn learn_from_pod(kube: &kube::Client, namespace: &str, pod_spec: &Value) {
    let mut found = Mask::default();
    found.learn(pod_spec);
    note(namespace, &found);
    let mut wanted = BTreeMap::new();
    references(pod_spec, &mut wanted);
    let api: &Api<Secret> = &Api::namespaced(kube.clone(), namespace);
    let reads = wanted.into_iter().map(|(name, keys)| async move {
        match tokio::time::timeout(DEADLINE, api.get_opt(&name)).await {
            Ok(Ok(secret)) => {
                let entries = secret.iter().flat_map(|secret| secret.data.iter().flatten());
                let entries = entries.filter(|(key, _)| keys.contains("") || keys.contains(*key));
                note_entries(namespace, entries.map(|(key, value)| (key, &value.0)));
            }
            _ => tracing::warn!(%name, "a pod's Secret was not read, so it is not masked"),
        }
    });
    futures::future::join_all(reads).await;
}

/// The keys that are used of each Secret. An empty one stands for all.
pub fn references(part: &Value, wanted: &mut BTreeMap<String, BTreeSet<String>>) {
    for source in ["secretKeyRef", "secretRef", "secret"].map(|field| &part[field]) {
        if let Some(name) = source["name"].as_str().or(source["secretName"].as_str()) {
            let key = source["key"].as_str().unwrap_or_default();
            wanted.entry(name.to_owned()).or_default().insert(key.to_owned());
        }
    }
    let fields = part.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(part.as_array().into_iter().flatten()).for_each(|it| references(it, wanted));
}
