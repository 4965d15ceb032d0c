//! Lets one replica act at a time.
//!
//! A Lease is no fence. Safety comes from the guarded status write before each effect; this only
//! keeps replicas out of each other's way.

use std::sync::Mutex;
use std::time::Duration;

use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::lock;

/// How long a Lease must stand unchanged, by our own clock, before we take it over.
const DURATION: Duration = Duration::from_secs(15);
/// Shorter than that, so a leader that is cut off has stopped before another begins.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

pub struct Lease {
    api: Api<coordination::Lease>,
    name: String,
    identity: String,
    /// The version of the Lease that was last seen, and since when.
    seen: Mutex<(Option<String>, Instant)>,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

impl Lease {
    pub fn new(client: Client, name: String) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "savegate".to_owned());
        let identity =
            format!("{host}-{}-{:x}", std::process::id(), Timestamp::now().as_nanosecond());
        let seen = Mutex::new((None, Instant::now()));
        Self { api: Api::default_namespaced(client), name, identity, seen }
    }

    /// Returns once the Lease is ours. `standing_by` is called whenever another holds it.
    pub async fn acquire(&self, standing_by: impl Fn()) {
        loop {
            match self.claim().await {
                Ok(true) => return tracing::info!(identity = self.identity, "leading"),
                Ok(false) => standing_by(),
                Err(error) => tracing::warn!(%error, lease = self.name, "cannot take the Lease"),
            }
            sleep(RETRY).await;
        }
    }

    /// Returns once the Lease can no longer be counted on.
    pub async fn keep(&self) {
        let mut deadline = Instant::now() + RENEW_DEADLINE;
        while timeout_at(deadline, sleep(RETRY)).await.is_ok() {
            let sent = Instant::now();
            match timeout_at(deadline, self.claim()).await {
                Ok(Ok(true)) => deadline = sent + RENEW_DEADLINE,
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew the Lease"),
                Ok(Ok(false)) | Err(_) => return,
            }
        }
    }

    /// Spares the next leader the wait.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            if holder.take_if(|holder| *holder == self.identity).is_some() {
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(REQUEST_DEADLINE, release).await, Ok(Ok(()))) {
            tracing::warn!("the Lease was not released, and will run out");
        }
    }

    async fn claim(&self) -> Result<bool, Failure> {
        Ok(timeout(REQUEST_DEADLINE, self.write_unless_held()).await??)
    }

    async fn write_unless_held(&self) -> kube::Result<bool> {
        let mut lease = self.api.get_opt(&self.name).await?.unwrap_or_default();
        let version = lease.resource_version();
        let spec = lease.spec.get_or_insert_default();
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if holder != self.identity {
            if !holder.is_empty() && self.unchanged_for(version.clone()) < DURATION {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(MicroTime(Timestamp::now()));
        }
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        spec.lease_duration_seconds = DURATION.as_secs().try_into().ok();
        lease.metadata.name = Some(self.name.clone());
        match version {
            Some(_) => self.api.replace(&self.name, &PostParams::default(), &lease).await?,
            None => self.api.create(&PostParams::default(), &lease).await?,
        };
        Ok(true)
    }

    fn unchanged_for(&self, version: Option<String>) -> Duration {
        let mut seen = lock(&self.seen);
        if seen.0 != version {
            *seen = (version, Instant::now());
        }
        seen.1.elapsed()
    }
}
