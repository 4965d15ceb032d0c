//! The places for concurrent upgrades, and who waits for one. Like the claims, they are an index of
//! what is stored.

use std::collections::HashMap;
use std::sync::Mutex;

use super::{lock, store};
use crate::api::Spec;
use crate::upgrade::{self, Resource};

pub struct Places {
    hall: Mutex<Hall>,
    most: usize,
}

/// Resources, each with its cluster.
#[derive(Default)]
struct Hall {
    seated: HashMap<String, String>,
    queued: HashMap<String, String>,
}

impl Hall {
    /// One cluster leaves a fifth of the places to the others, in case its attempts all hang.
    fn seat(&mut self, key: &str, cluster: String, most: usize) -> bool {
        let neighbours = self.seated.values().filter(|it| **it == cluster).count();
        if self.seated.len() < most && neighbours < most - most / 5 {
            self.queued.remove(key);
            self.seated.insert(key.to_owned(), cluster);
        }
        self.seated.contains_key(key)
    }

    fn leave(&mut self, key: &str) {
        self.seated.remove(key);
        self.queued.remove(key);
    }
}

/// Only a session target says which resources share a cluster before anything is asked.
fn cluster_of(resource: &Resource, spec: &Spec) -> String {
    match spec.target.session.as_ref().map(|session| (&session.url, &session.service)) {
        Some((Some(url), _)) => url.clone(),
        Some((_, Some(service))) => format!("service {}", store::key(&resource.namespace, service)),
        _ => store::key_of(resource),
    }
}

impl Places {
    pub fn new(most: usize) -> Self {
        Self { hall: Mutex::default(), most }
    }

    pub fn note(&self, resource: &Resource) {
        let (mut hall, key) = (lock(&self.hall), store::key_of(resource));
        hall.leave(&key);
        match (&resource.status.attempt, &resource.spec) {
            (Some(attempt), _) => hall.seated.insert(key, cluster_of(resource, &attempt.inputs)),
            (None, Ok(spec)) if upgrade::is_queued(&resource.status) => {
                hall.queued.insert(key, cluster_of(resource, spec))
            }
            (None, _) => None,
        };
    }

    /// Takes a place, if one is free, until the resource is next noted.
    pub fn reserve(&self, resource: &Resource, spec: &Spec) -> bool {
        lock(&self.hall).seat(&store::key_of(resource), cluster_of(resource, spec), self.most)
    }

    /// Whether the resource is queued and must stay so. It takes a free place at once, or all who
    /// wait would be read for the same one.
    pub fn keeps_waiting(&self, key: &str) -> bool {
        let mut hall = lock(&self.hall);
        hall.queued.get(key).cloned().is_some_and(|cluster| !hall.seat(key, cluster, self.most))
    }

    pub fn is_seated(&self, key: &str) -> bool {
        lock(&self.hall).seated.contains_key(key)
    }

    pub fn forget(&self, key: &str) {
        lock(&self.hall).leave(key);
    }
}

#[test]
fn no_cluster_takes_all_of_five_places() {
    let mut hall = Hall::default();
    let seated = ["a1", "a2", "a3", "a4", "a5", "b1", "c1", "a1"]
        .map(|key| hall.seat(key, key[..1].to_owned(), 5));
    assert_eq!(seated, [true, true, true, true, false, true, false, true]);
    assert!(Hall::default().seat("a1", "a".into(), 1));
}

#[test]
fn a_free_place_goes_to_one_of_those_who_wait() {
    let places = Places::new(1);
    lock(&places.hall).seat("first", "a".into(), 1);
    lock(&places.hall).queued.extend(["second", "third"].map(|key| (key.into(), "a".into())));
    assert!(places.keeps_waiting("second"));
    assert!(!places.keeps_waiting("idle"));
    places.forget("first");
    assert!(!places.keeps_waiting("second") && places.is_seated("second"));
    assert!(places.keeps_waiting("third"));
}
