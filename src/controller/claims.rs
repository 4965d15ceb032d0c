//! Which resource works on which job, so that two never do at once.
//!
//! The stored attempts are the truth. This is their index, rebuilt before any attempt may begin.

use std::collections::HashMap;
use std::sync::Mutex;

use super::{lock, store};
use crate::api::{Attempt, Spec, Version};
use crate::upgrade::Resource;

pub struct Claims {
    entries: Mutex<HashMap<String, Entry>>,
    most_concurrent: usize,
}

#[derive(Default)]
struct Entry {
    /// The cluster on which the resource has one of the places for concurrent upgrades.
    place: Option<String>,
    /// The names by which the job of an attempt under way is known.
    held: Vec<String>,
    /// A job that the resource started, with its version.
    started: Option<(String, Version)>,
}

/// One cluster can be reached under several addresses, so a session job is known by its IDs too.
pub fn names(
    identity: &str,
    is_session: bool,
    job_ids: impl Iterator<Item = String>,
) -> Vec<String> {
    job_ids.filter(|_| is_session).chain([identity.to_owned()]).collect()
}

fn held_by(attempt: &Attempt) -> Vec<String> {
    let ids = [attempt.new_job_id.clone(), attempt.rollback_job_id.clone()];
    let ids = ids.into_iter().chain(attempt.old_job_id.clone());
    names(&attempt.claim, attempt.inputs.target.shares_cluster(), ids)
}

/// Only a session target says which resources share a cluster before anything is asked.
fn cluster_of(resource: &Resource, spec: &Spec) -> String {
    match spec.target.session.as_ref().map(|session| (&session.url, &session.service)) {
        Some((Some(url), _)) => url.clone(),
        Some((_, Some(service))) => format!("service {}", store::key(&resource.namespace, service)),
        _ => store::key_of(resource),
    }
}

/// One cluster leaves a fifth of the places to the others, in case its attempts all hang.
fn has_place(taken: &[&str], cluster: &str, most: usize) -> bool {
    taken.len() < most && taken.iter().filter(|it| **it == cluster).count() < most - most / 5
}

impl Claims {
    pub fn new(most_concurrent: usize) -> Self {
        Self { entries: Mutex::default(), most_concurrent }
    }

    /// Takes a place, if one is free, until the resource is next noted.
    pub fn reserve(&self, resource: &Resource, spec: &Spec) -> bool {
        let (mut entries, cluster) = (lock(&self.entries), cluster_of(resource, spec));
        let taken: Vec<_> = entries.values().filter_map(|entry| entry.place.as_deref()).collect();
        let free = has_place(&taken, &cluster, self.most_concurrent);
        entries.entry(store::key_of(resource)).or_default().place = free.then_some(cluster);
        free
    }

    pub fn note(&self, resource: &Resource) {
        let status = &resource.status;
        let version = status.job.as_ref().and_then(|job| job.version.clone());
        let entry = Entry {
            place: status.attempt.as_ref().map(|attempt| cluster_of(resource, &attempt.inputs)),
            held: status.attempt.as_ref().map(held_by).unwrap_or_default(),
            started: status.job_id.clone().zip(version),
        };
        lock(&self.entries).insert(store::key_of(resource), entry);
    }

    /// Takes the job until the resource is next noted, or tells who has it.
    pub fn take(&self, resource: &Resource, names: Vec<String>) -> Option<String> {
        let key = store::key_of(resource);
        let mut entries = lock(&self.entries);
        let clashes = |entry: &Entry| entry.held.iter().any(|name| names.contains(name));
        let holder = entries.iter().find(|(other, entry)| **other != key && clashes(entry));
        let holder = holder.map(|(other, _)| other.clone());
        if holder.is_none() {
            entries.entry(key).or_default().held = names;
        }
        holder
    }

    /// The version of a job that another resource of the namespace started.
    pub fn version_of(&self, resource: &Resource, job_id: &str) -> Option<Version> {
        let namespace = store::key(&resource.namespace, "");
        lock(&self.entries).iter().filter(|(key, _)| key.starts_with(&namespace)).find_map(
            |(_, entry)| {
                entry
                    .started
                    .as_ref()
                    .filter(|(id, _)| id == job_id)
                    .map(|(_, version)| version.clone())
            },
        )
    }

    /// Whether another resource is at work on the job, or has started it.
    pub fn is_anothers(&self, resource: &Resource, job_id: &str) -> bool {
        let key = store::key_of(resource);
        lock(&self.entries).iter().filter(|(other, _)| **other != key).any(|(_, entry)| {
            let started = entry.started.as_ref().is_some_and(|(id, _)| id == job_id);
            entry.held.iter().any(|name| name == job_id)
                || (started && resource.status.job_id.as_deref() != Some(job_id))
        })
    }

    pub fn resources(&self) -> Vec<String> {
        lock(&self.entries).keys().cloned().collect()
    }

    pub fn forget(&self, key: &str) {
        lock(&self.entries).remove(key);
    }
}

#[test]
fn no_cluster_takes_all_of_five_places() {
    assert!(has_place(&["a"; 3], "a", 5));
    assert!(!has_place(&["a"; 4], "a", 5));
    assert!(has_place(&["a"; 4], "b", 5));
    assert!(!has_place(&["a", "a", "a", "a", "b"], "c", 5));
    assert!(has_place(&[], "a", 1));
}
