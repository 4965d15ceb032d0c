//! Stop, start and observe, for each way of running Flink.

mod apache;
mod application;
mod credentials;
mod endpoint;
mod external_state;
mod faults;
mod labels;
mod objects;
mod pod_progress;
mod pods;
mod probe_job;
mod redact;
mod running;
mod session;
mod uploads;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use async_trait::async_trait;

pub use application::difference;
pub use faults::ask_kubernetes;

use crate::api::{Attempt, Bound, Finding, Role, Spec};
use crate::flink::Flink;
use crate::gate::Report;
use crate::probe::SavedHeaders;
use crate::storage::Storage;
use crate::upgrade::{Code, Digest, Fault, JobState, JobView, Readiness, Search, StopView, Survey};

/// Every method can be repeated, and works from the stored attempt alone.
#[async_trait]
pub trait Platform: Send + Sync {
    fn flink(&self) -> Result<&Flink, Fault>;

    async fn survey(&self, spec: &Spec, search: &Search) -> Result<Survey, Fault>;

    /// What someone else has done to the job during the attempt, for a target that can tell.
    async fn interference(&self, _: &Attempt) -> Result<Option<Finding>, Fault> {
        Ok(None)
    }

    /// Brings a version to where it will run.
    async fn fetch(&self, attempt: &Attempt, role: Role) -> Result<Digest, Fault>;

    /// Runs the probe. There is no report on an old version that is not known.
    async fn describe(
        &self,
        attempt: &Attempt,
        role: Role,
        saved: &SavedHeaders,
    ) -> Result<Option<Report>, Fault>;

    /// Creates what is missing of the pods that wait for the savepoint.
    async fn start_standby(&self, _: &Attempt) -> Result<(), Fault> {
        Ok(())
    }

    async fn observe_standby(&self, _: &Attempt) -> Result<Readiness, Fault> {
        Ok(Readiness::Failed("This kind of target has none.".into()))
    }

    async fn dismiss_standby(&self, _: &Attempt) -> Result<(), Fault> {
        Ok(())
    }

    async fn observe_stop(&self, attempt: &Attempt) -> Result<StopView, Fault>;

    /// Takes away whatever could bring an ended job back.
    async fn retire(&self, attempt: &Attempt) -> Result<(), Fault>;

    async fn is_retired(&self, attempt: &Attempt) -> Result<bool, Fault>;

    /// The ID of the started job, for a target that chooses its own.
    fn chosen_job_id(&self, _: &Attempt) -> Option<String> {
        None
    }

    /// The state of the job to start, and whether the target would remember having started it.
    async fn observe_start(&self, attempt: &Attempt) -> Result<(JobState, bool), Fault>;

    async fn start(&self, attempt: &Attempt, savepoint: &str) -> Result<(), Fault>;

    async fn observe_job(&self, attempt: &Attempt) -> Result<JobView, Fault>;

    async fn cancel(&self, attempt: &Attempt) -> Result<(), Fault>;

    /// The last lines of a JobManager that is the job's own, or of its container's run before.
    async fn log_tail(&self, _previous_run: bool) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    /// Removes what the attempt left on the target. Savepoints are never part of that.
    async fn clean_up(&self, attempt: &Attempt) -> Result<(), Fault>;
}

/// The clients that all targets share.
#[derive(Clone)]
pub struct Platforms {
    kube: kube::Client,
    storage: Storage,
    endpoints: Arc<endpoint::Endpoints>,
    probe_turns: Arc<Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>>,
}

impl Platforms {
    pub fn new(kube: kube::Client, storage: Storage) -> Self {
        Self { kube, storage, endpoints: Arc::default(), probe_turns: Arc::default() }
    }

    /// The same, for one upgrade and within what its policies allow.
    pub fn within(&self, bounds: &[Bound]) -> Self {
        Self { storage: self.storage.within(bounds), ..self.clone() }
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub async fn open(&self, namespace: &str, spec: &Spec) -> Result<Box<dyn Platform>, Fault> {
        if let Some(target) = &spec.target.application {
            return Ok(Box::new(application::Application::open(self, namespace, target).await?));
        }
        if let Some(target) = apache::Apache::open(self, namespace, &spec.target).await? {
            return Ok(Box::new(target));
        }
        match &spec.target.session {
            Some(target) => Ok(Box::new(session::Session::open(self, namespace, target).await?)),
            None => Err(Fault::permanent(
                Code::InvalidSpec,
                "The spec names no kind of target that this release knows.",
                "Name one, or upgrade the controller.",
            )),
        }
    }

    /// One probe at a time on a JobManager bounds the memory and the REST threads that it takes.
    fn probe_turn(&self, flink: &Flink) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.probe_turns.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        turns.get(&flink.address()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turn = Arc::default();
            turns.insert(flink.address(), Arc::downgrade(&turn));
            turn
        })
    }
}
