//! Which resource works on which job, so that two never do at once.
//!
//! The stored attempts are the truth. This is their index, rebuilt before any attempt may begin.

use std::collections::HashMap;
use std::sync::Mutex;

use super::{lock, store};
use crate::api::{Attempt, Version};
use crate::upgrade::Resource;

#[derive(Default)]
pub struct Claims(Mutex<HashMap<String, Entry>>);

#[derive(Default)]
struct Entry {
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

impl Claims {
    pub fn note(&self, resource: &Resource) {
        let status = &resource.status;
        let version = status.job.as_ref().and_then(|job| job.version.clone());
        let entry = Entry {
            held: status.attempt.as_ref().map(held_by).unwrap_or_default(),
            started: status.job_id.clone().zip(version),
        };
        lock(&self.0).insert(store::key_of(resource), entry);
    }

    /// Takes the job until the resource is next noted, or tells who has it.
    pub fn take(&self, resource: &Resource, names: Vec<String>) -> Option<String> {
        let key = store::key_of(resource);
        let mut entries = lock(&self.0);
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
        lock(&self.0).iter().filter(|(key, _)| key.starts_with(&namespace)).find_map(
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
        lock(&self.0).iter().filter(|(other, _)| **other != key).any(|(_, entry)| {
            let started = entry.started.as_ref().is_some_and(|(id, _)| id == job_id);
            entry.held.iter().any(|name| name == job_id)
                || (started && resource.status.job_id.as_deref() != Some(job_id))
        })
    }

    pub fn resources(&self) -> Vec<String> {
        lock(&self.0).keys().cloned().collect()
    }

    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }
}
