//! Waits for a job to appear on a session cluster, without asking the API server anything.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::lock;
use super::watch::BUSY_POLL;
use crate::flink::Flink;
use crate::upgrade::{self, PENDING_POLL, Resource};

/// A Service may come to lead elsewhere, or a policy to refuse the resource.
const FULL_PASS: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct AbsentJobs(Mutex<HashMap<String, Absent>>);

struct Absent {
    flink: Flink,
    /// A digest of the cluster's jobs before the last pass, so that none is missed which came during it.
    jobs: Option<String>,
    /// When that pass found nothing to do but wait.
    since: Option<Instant>,
}

impl AbsentJobs {
    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }

    pub fn was_not_on(&self, key: String, flink: Flink) {
        let mut all = lock(&self.0);
        let jobs = all.remove(&key).and_then(|it| it.jobs);
        all.insert(key, Absent { flink, jobs, since: None });
    }

    pub fn note(&self, resource: &Resource) {
        let mut all = lock(&self.0);
        match all.get_mut(&resource.key()) {
            Some(absent) if upgrade::awaits_its_job(&resource.status) => {
                absent.since.get_or_insert_with(Instant::now);
            }
            _ => drop(all.remove(&resource.key())),
        }
    }

    /// When to look again, if the cluster has the same jobs as before the last pass.
    pub async fn quick_look(&self, key: &str, looks: &Semaphore) -> Option<Duration> {
        let is_fresh = |it: &&Absent| it.since.is_some_and(|since| since.elapsed() < FULL_PASS);
        let flink = lock(&self.0).get(key).filter(is_fresh)?.flink.clone();
        let Ok(_turn) = looks.try_acquire() else { return Some(BUSY_POLL) };
        let jobs = Box::pin(flink.jobs()).await.ok()?;
        // A job has its real name only once it has initialized.
        let mut jobs = Vec::from_iter(jobs.iter().flat_map(|job| [&*job.id, &*job.name]));
        jobs.sort_unstable();
        let jobs = upgrade::derive_id(&jobs);
        let before = lock(&self.0).get_mut(key)?.jobs.replace(jobs.clone());
        (before == Some(jobs)).then_some(PENDING_POLL)
    }
}
