//! Which resource works on which job, so that two never do at once.
//!
//! The stored attempts are the truth. This is their index, rebuilt before any attempt may begin.

use std::collections::HashMap;
use std::sync::Mutex;

use super::lock;
use crate::api::Attempt;
use crate::upgrade::Resource;

#[derive(Default)]
pub struct Claims {
    /// The names by which each attempt's job is known. Idle resources are left out, as this is searched.
    held: Mutex<HashMap<String, Vec<String>>>,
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
    names(&attempt.claim, attempt.can().shares_cluster, ids)
}

impl Claims {
    pub fn note(&self, resource: &Resource) {
        let key = resource.key();
        match &resource.status.attempt {
            Some(attempt) => lock(&self.held).insert(key, held_by(attempt)),
            None => lock(&self.held).remove(&key),
        };
    }

    /// Takes the job until the resource is next noted, or tells who has it.
    pub fn take(&self, resource: &Resource, names: Vec<String>) -> Option<String> {
        let (key, mut all) = (resource.key(), lock(&self.held));
        let clashes = |held: &[String]| held.iter().any(|name| names.contains(name));
        let holder = all.iter().find(|(other, held)| clashes(held) && **other != key);
        let holder = holder.map(|(other, _)| other.clone());
        if holder.is_none() {
            all.insert(key, names);
        }
        holder
    }

    /// Whether an attempt is at work on the job.
    pub fn is_held(&self, job_id: &str) -> bool {
        lock(&self.held).values().flatten().any(|name| name == job_id)
    }

    pub fn forget(&self, key: &str) {
        lock(&self.held).remove(key);
    }
}
