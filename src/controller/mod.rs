//! The wiring: observe, ask `upgrade`, store the status, perform the one effect.

mod absent;
mod checkpoint;
mod claims;
mod effects;
mod events;
mod examine;
mod gather;
mod keyring;
mod lease;
mod line;
mod metrics;
mod moving;
mod observe;
mod policies;
mod reconcile;
mod record;
mod recovery;
mod server;
mod store;
mod strays;
mod tenants;
mod turns;
mod watch;
mod watched;
mod work;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client};
use tokio::signal::unix::{SignalKind, signal};

use crate::api::Bound;
use crate::evidence::{LineageServer, Outbox};
use crate::platform::{Platforms, listed_kubeconfig};
use crate::storage::tenants::Owners;
use crate::storage::{Storage, Tenant};
use crate::upgrade::{Queue, Resource, resource_id};

/// Above the time for which a watch stays open, and so only a guard against dead connections.
const READ_DEADLINE: Duration = Duration::from_secs(330);
const FORGET_INTERVAL: Duration = Duration::from_secs(5);
const MOST_LOOKS: usize = 32;
const CONNECT_RETRY: Duration = Duration::from_secs(3);

pub struct Options {
    pub listen: SocketAddr,
    /// Empty for the whole cluster.
    pub namespaces: Vec<String>,
    pub storage: Storage,
    /// The Secrets of the controller's own pod.
    pub own_secrets: Vec<String>,
    /// The Lease that replicas compete for.
    pub lease: Option<String>,
    pub most_concurrent: usize,
    /// Zero for no look at jobs between attempts.
    pub watch_interval: Duration,
    pub lineage: Option<LineageServer>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no Kubernetes cluster was found; set KUBECONFIG, or run in a pod: {0}")]
    NoCluster(#[from] kube::config::InferConfigError),
    #[error("KUBECONFIG cannot be used: {0}")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("cannot make a Kubernetes client: {0}")]
    Client(#[from] kube::Error),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(#[from] std::io::Error),
    #[error("the Lease could not be renewed in time, so another replica may lead now")]
    LeaseLost,
}

struct Context {
    client: Client,
    platforms: Platforms,
    owners: Arc<Owners>,
    identity: tenants::Identity,
    turns: turns::Turns,
    /// The keys of the resources that anything is remembered of.
    noted: Mutex<HashSet<String>>,
    claims: claims::Claims,
    queue: Mutex<Queue>,
    tasks: work::Tasks,
    /// Apart from the probe, whose reports it needs.
    moves: work::Tasks,
    copies: work::Tasks,
    omitted: record::Omitted,
    watches: watch::Watches,
    absent: absent::AbsentJobs,
    watch_interval: Duration,
    /// At a start, all jobs are due for a look at once.
    looks: tokio::sync::Semaphore,
    outbox: Option<Outbox>,
    schedule: reconcile::Schedule,
    events: events::Events,
    metrics: Arc<metrics::Metrics>,
}

pub async fn run(options: Options) -> Result<(), Error> {
    let mut config = match listed_kubeconfig()? {
        Some(files) => kube::Config::from_custom_kubeconfig(files, &Default::default()).await?,
        None => kube::Config::infer().await?,
    };
    // The protocol decides what is tried again.
    config.default_retry = false;
    config.read_timeout = Some(READ_DEADLINE);
    let client = Client::try_from(config)?;
    let context = Arc::new(Context {
        platforms: Platforms::new(client.clone(), options.storage),
        owners: Arc::default(),
        identity: tenants::Identity::new(options.own_secrets),
        turns: turns::Turns::default(),
        noted: Mutex::default(),
        claims: claims::Claims::default(),
        queue: Mutex::new(Queue::new(options.most_concurrent)),
        tasks: work::Tasks::default(),
        moves: work::Tasks::default(),
        copies: work::Tasks::default(),
        omitted: record::Omitted::default(),
        watches: watch::Watches::default(),
        absent: absent::AbsentJobs::default(),
        watch_interval: options.watch_interval,
        looks: tokio::sync::Semaphore::new(MOST_LOOKS),
        outbox: options.lineage.map(Outbox::new),
        schedule: reconcile::Schedule::default(),
        events: events::Events::new(client.clone()),
        metrics: Arc::default(),
        client,
    });
    let ready = Arc::new(AtomicBool::new(false));
    let listener = tokio::net::TcpListener::bind(options.listen).await;
    let listener = listener.map_err(|error| Error::Listen(options.listen, error))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let lease = options.lease.map(|name| lease::Lease::new(context.client.clone(), name));
    let lead = async {
        if let Some(lease) = &lease {
            lease.acquire(|| ready.store(true, Ordering::Relaxed)).await;
        }
        context.metrics.lead();
        let control = control(context.clone(), &options.namespaces, &ready);
        match &lease {
            Some(lease) => tokio::select! { () = control => {}, () = lease.keep() => {} },
            None => control.await,
        }
    };
    // Stopping at any point is safe, so neither a signal nor a lost Lease waits for work under way.
    tokio::select! {
        result = server::serve(listener, ready.clone(), context.metrics.clone()) => {
            result.map_err(|error| Error::Listen(options.listen, error))?;
        }
        () = lead => return Err(Error::LeaseLost),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    if let Some(lease) = &lease {
        lease.release().await;
    }
    tracing::info!("stopped");
    Ok(())
}

async fn control(context: Arc<Context>, namespaces: &[String], ready: &AtomicBool) {
    let mut scopes: Vec<_> = namespaces.iter().map(|name| Some(name.as_str())).collect();
    scopes.sort_unstable();
    scopes.dedup();
    if scopes.is_empty() {
        scopes.push(None);
    }
    // No attempt may begin before those already under way have their claims back.
    for scope in &scopes {
        while let Err(error) = store::each(&context.client, *scope, |r| context.note(r)).await {
            let fix = "If the resource is unknown: kubectl apply --server-side -f crds";
            tracing::error!(%error, fix, "cannot list FlinkJobUpgrades");
            tokio::time::sleep(CONNECT_RETRY).await;
        }
    }
    ready.store(true, Ordering::Relaxed);
    tracing::info!(?namespaces, "watching FlinkJobUpgrades");
    let watches = scopes.into_iter().map(|scope| watch(context.clone(), scope));
    let deliveries = context.outbox.iter().map(Outbox::deliver);
    tokio::join!(join_all(watches), join_all(deliveries));
}

/// Watches metadata only. Each pass reads its resource afresh, so a malformed one stops no other.
async fn watch(context: Arc<Context>, namespace: Option<&str>) {
    let api: Api<watched::Watched> = match namespace {
        Some(namespace) => Api::namespaced(context.client.clone(), namespace),
        None => Api::all(context.client.clone()),
    };
    let controller = Controller::new(api, watcher::Config::default().page_size(100));
    let known = controller.store();
    let passes = controller.run(reconcile::reconcile, reconcile::after_error, context.clone());
    let passes = passes.for_each(async |result| {
        if let Err(kube::runtime::controller::Error::QueueError(error)) = result {
            tracing::warn!(%error, "the watch failed and is retried");
        }
    });
    // A deletion causes no pass.
    let forget_the_deleted = async {
        while known.wait_until_ready().await.is_ok() {
            tokio::time::sleep(FORGET_INTERVAL).await;
            let noted = lock(&context.noted).clone();
            for key in noted {
                let Some((within, name)) = key.split_once('/') else { continue };
                let ours = namespace.is_none_or(|namespace| namespace == within);
                if ours && known.get(&ObjectRef::new(name).within(within)).is_none() {
                    context.forget(within, name);
                }
            }
        }
    };
    tokio::join!(passes, forget_the_deleted);
}

impl Context {
    /// The clients for work on one resource.
    fn within(&self, resource: &Resource, bounds: &[Bound]) -> Platforms {
        let tenant = Tenant { namespace: resource.namespace.clone(), owners: self.owners.clone() };
        self.platforms.within(tenant, bounds)
    }

    fn keyring(&self, resource: &Resource) -> keyring::Keyring {
        keyring::Keyring::new(&self.client, &resource.namespace)
    }

    fn note(&self, resource: &Resource) {
        let runs = resource.status.line.as_ref().map_or(&[][..], |line| &line.runs);
        self.owners.note(&resource.key(), &resource_id(resource), runs);
        lock(&self.noted).insert(resource.key());
        self.claims.note(resource);
        lock(&self.queue).note(resource);
    }

    fn forget(&self, namespace: &str, name: &str) {
        let key = store::key(namespace, name);
        self.owners.forget(&key);
        lock(&self.noted).remove(&key);
        self.claims.forget(&key);
        lock(&self.queue).forget(&key);
        self.tasks.forget(&key);
        self.moves.forget(&key);
        self.copies.forget(&key);
        self.omitted.forget(&key);
        self.watches.forget(&key);
        self.absent.forget(&key);
        self.schedule.forget(&key);
        self.metrics.forget(namespace, name);
    }
}

/// No holder of these locks leaves the data half changed, so poisoning means nothing.
fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
