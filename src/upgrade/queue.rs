//! Whose attempt begins next: first come, first served. A job that is down does not queue at all.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::Resource;
use crate::api::Spec;

/// The first in line asks this often, and the others a second later for each round of attempts
/// that is ahead of them. Or a long queue would cost more than its attempts.
const SHORTEST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(30);

/// An index of what the statuses say.
pub struct Queue {
    most: usize,
    /// Resources, each with its cluster.
    running: HashMap<String, String>,
    /// The one that came first is first.
    waiting: Vec<Waiting>,
    /// When each of those came, by which it is found among thousands.
    arrivals: HashMap<String, Timestamp>,
}

struct Waiting {
    since: Timestamp,
    key: String,
    cluster: String,
}

impl Queue {
    pub fn new(most: usize) -> Self {
        Self { most, running: HashMap::new(), waiting: Vec::new(), arrivals: HashMap::new() }
    }

    pub fn note(&mut self, resource: &Resource) {
        let key = resource.key();
        self.forget(&key);
        match (&resource.status.attempt, &resource.spec, &resource.status.queued_at) {
            (Some(attempt), ..) => {
                drop(self.running.insert(key, cluster_of(resource, &attempt.inputs)))
            }
            (None, Ok(spec), Some(since)) => self.join(key, cluster_of(resource, spec), since.0),
            _ => {}
        }
    }

    /// Takes a turn, if it is due, until the resource is next noted.
    pub fn admit(&mut self, resource: &Resource, spec: &Spec, now: Timestamp) -> bool {
        let key = resource.key();
        if !self.is_running(&key) && !self.arrivals.contains_key(&key) {
            self.join(key.clone(), cluster_of(resource, spec), now);
        }
        self.wait_for(&key).is_none()
    }

    /// When a resource that waits should ask again. One whose turn has come takes it at once.
    pub fn wait_for(&mut self, key: &str) -> Option<Duration> {
        let index = self.place(*self.arrivals.get(key)?, key);
        // One cluster leaves a fifth of the turns to the others, in case its attempts all hang.
        let mut taken: Vec<_> = self.running.values().collect();
        for (ahead, it) in self.waiting.iter().enumerate().take(index + 1) {
            if taken.len() >= self.most {
                break;
            }
            let neighbours = taken.iter().filter(|cluster| **cluster == &it.cluster).count();
            if neighbours >= self.most - self.most / 5 {
                continue;
            }
            if ahead == index {
                let Waiting { key, cluster, .. } = self.waiting.remove(index);
                self.arrivals.remove(&key);
                self.running.insert(key, cluster);
                return None;
            }
            taken.push(&it.cluster);
        }
        let rounds = Duration::from_millis((index * 1000 / self.most.max(1)) as u64);
        Some((SHORTEST_POLL + rounds).min(LONGEST_POLL))
    }

    pub fn is_running(&self, key: &str) -> bool {
        self.running.contains_key(key)
    }

    pub fn forget(&mut self, key: &str) {
        self.running.remove(key);
        if let Some(since) = self.arrivals.remove(key) {
            self.waiting.remove(self.place(since, key));
        }
    }

    fn join(&mut self, key: String, cluster: String, since: Timestamp) {
        self.arrivals.insert(key.clone(), since);
        self.waiting.insert(self.place(since, &key), Waiting { since, key, cluster });
    }

    fn place(&self, since: Timestamp, key: &str) -> usize {
        self.waiting.partition_point(|it| (it.since, it.key.as_str()) < (since, key))
    }
}

/// Only an address says which resources share a cluster before anything is asked.
fn cluster_of(resource: &Resource, spec: &Spec) -> String {
    match spec.target.address() {
        Some(url) if url.contains("://") => url.to_owned(),
        Some(service) => format!("service {}/{service}", resource.namespace),
        None => resource.key(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(most: usize, keys: &[&str]) -> Queue {
        let mut queue = Queue::new(most);
        for (second, key) in (0..).zip(keys) {
            queue.join((*key).into(), key[..1].into(), Timestamp::constant(second, 0));
        }
        queue
    }

    #[test]
    fn no_cluster_takes_all_of_five_turns() {
        let keys = ["a1", "a2", "a3", "a4", "a5", "b1", "c1"];
        let mut queue = queue(5, &keys);
        let admitted = keys.map(|key| queue.wait_for(key).is_none());
        assert_eq!(admitted, [true, true, true, true, false, true, false]);
    }

    #[test]
    fn a_free_turn_goes_to_the_one_that_came_first_whoever_asks() {
        let mut queue = queue(1, &["a9", "b5", "c1"]);
        assert!(queue.wait_for("c1").is_some() && queue.wait_for("b5").is_some());
        assert!(queue.wait_for("a9").is_none());
        queue.forget("a9");
        assert!(queue.wait_for("c1").is_some());
        assert!(queue.wait_for("b5").is_none() && queue.is_running("b5"));
    }
}
