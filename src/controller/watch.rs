//! Looks at a job between attempts, and gives what it sees to `upgrade`. It never acts on the job.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::gather::read_facts;
use super::recovery::{GATHERING, Seen};
use super::{Context, line, lock, policies, record, store};
use crate::api::{Line, SnapshotRef, Spec, Status, Watch};
use crate::evidence::{Archive, SnapshotFacts};
use crate::flink::Flink;
use crate::platform::Platforms;
use crate::storage::Location;
use crate::upgrade::{self, Code, Fault, Look, Outlook, Resource, Search};

/// The restored checkpoint has to be read before the next one replaces it.
const UNSETTLED_POLL: Duration = Duration::from_secs(1);
pub const BUSY_POLL: Duration = Duration::from_secs(1);
/// During `confirm.watchFor`.
const RELEASE_POLL: Duration = Duration::from_secs(2);
const SILENT_POLL: Duration = Duration::from_secs(10);
/// For a job that takes long to come back.
const SLOW_AFTER: Duration = Duration::from_secs(300);
const SWEEP_INTERVAL: Duration = Duration::from_secs(6 * 3600);

/// What is remembered between looks. All of it can be lost, at the cost of detail.
#[derive(Default)]
pub struct Watches(Mutex<HashMap<String, Notes>>);

#[derive(Default)]
struct Notes {
    /// The job that they are about, and the time from which it is watched.
    about: Option<(String, Timestamp)>,
    /// Set while the job is quiet, so that a look needs nothing from Kubernetes.
    quiet: Option<Box<Quiet>>,
    newest_checkpoint: Option<i64>,
    restoring: Option<Box<SnapshotFacts>>,
    unsettled_since: Option<Instant>,
    silent_since: Option<Timestamp>,
    next_look: Option<Instant>,
    next_sweep: Option<Instant>,
    next_savepoint: Option<Timestamp>,
}

#[derive(Clone)]
struct Quiet {
    flink: Flink,
    job_id: String,
    changed_at: Timestamp,
}

impl Watches {
    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }

    pub fn is_due(&self, key: &str) -> bool {
        lock(&self.0).get(key).and_then(|notes| notes.next_look) <= Some(Instant::now())
    }

    /// The protocol has work to do, so the next pass must be a full one.
    pub fn wake(&self, key: &str) {
        lock(&self.0).get_mut(key).map(|notes| notes.quiet.take());
    }
}

/// When to look again, if the job runs on as it did at the last full look.
pub async fn quick_look(context: &Context, key: &str) -> Option<Duration> {
    let is_fresh = |notes: &&Notes| {
        notes.next_sweep > Some(Instant::now())
            && notes.next_savepoint.is_none_or(|it| store::now() < it)
    };
    let quiet = lock(&context.watches.0).get(key).filter(is_fresh)?.quiet.clone()?;
    // To queue here would hold up this resource's next upgrade behind another's slow Flink.
    let Ok(_turn) = context.looks.try_acquire() else { return Some(BUSY_POLL) };
    let job = Box::pin(async {
        let jobs = quiet.flink.jobs().await.ok()?;
        quiet.flink.progress(jobs.iter().find(|job| job.id == quiet.job_id)?).await.ok()
    });
    let job = job.await.filter(|it| {
        it.running && it.changed_at == quiet.changed_at && it.failed_checkpoints < 2
    })?;
    lock(&context.watches.0).get_mut(key)?.newest_checkpoint = job.newest_checkpoint();
    Some(context.watch_interval)
}

/// Gives the status as the look leaves it, and when to look again. A resource that is not `idle`
/// has passes of its own, which are more frequent and must not be cut short.
pub async fn look(
    context: &Context,
    resource: &Resource,
    idle: bool,
) -> (Option<Status>, Option<Duration>) {
    let (Ok(spec), key) = (&resource.spec, resource.key()) else { return (None, None) };
    let is_watching = upgrade::is_watching(&resource.status);
    let interval = if is_watching { RELEASE_POLL } else { context.watch_interval };
    let is_followed = resource.status.job.as_ref().is_some_and(|job| job.target == spec.target);
    let watch = resource.status.watch.as_ref().filter(|_| !interval.is_zero() && is_followed);
    let about = watch.map(|watch| (watch.job_id.clone(), watch.since.0));
    let is_known = lock(&context.watches.0).get(&key).is_some_and(|notes| notes.about == about);
    if !idle && is_known && !context.watches.is_due(&key) {
        return (None, None);
    }
    let Ok(_turn) = context.looks.try_acquire() else { return (None, Some(BUSY_POLL)) };
    let mut notes = lock(&context.watches.0).remove(&key).unwrap_or_default();
    if !is_known {
        notes = Notes { about, next_sweep: notes.next_sweep, ..Notes::default() };
    }
    notes.quiet = None;
    let mut status = None;
    if let Some(watch) = watch.filter(|watch| !context.claims.is_held(&watch.job_id)) {
        status = Some(Box::pin(examine(context, resource, spec, watch, &mut notes)).await);
    }
    notes.next_savepoint = upgrade::next_savepoint(spec, &resource.status);
    if let Some(line) =
        status.as_mut().and_then(|it| it.line.as_mut()).filter(|_| notes.quiet.is_some())
        && let Err(fault) = delete_expired(context, resource, spec, line).await
    {
        tracing::warn!(%fault, "a scheduled savepoint was not deleted");
    }
    if notes.next_sweep.is_none_or(|due| due <= Instant::now()) {
        // Only a job that was just seen to have its state can do without a savepoint.
        let is_well = watch.is_none() || notes.quiet.is_some();
        tidy(context, resource, spec, notes.next_sweep.is_none(), is_well).await;
        notes.next_sweep = Some(Instant::now() + SWEEP_INTERVAL);
    }
    let wait = match notes.unsettled_since {
        Some(since) if since.elapsed() < SLOW_AFTER => UNSETTLED_POLL,
        _ if watch.is_none() => SWEEP_INTERVAL,
        _ if notes.silent_since.is_some() && watch.is_some_and(|it| it.trouble.is_none()) => {
            interval.min(SILENT_POLL)
        }
        _ => interval,
    };
    notes.next_look = Some(Instant::now() + wait);
    notes.quiet.take_if(|_| !idle || is_watching);
    lock(&context.watches.0).insert(key, notes);
    (status, Some(wait))
}

async fn delete_expired(
    context: &Context,
    resource: &Resource,
    spec: &Spec,
    line: &mut Line,
) -> Result<(), Fault> {
    for directory in upgrade::expired_savepoints(spec, line) {
        let platforms = policies::reach(context, resource, spec).await?;
        let deleted =
            async { platforms.storage().delete_directory(&Location::parse(&directory)?).await };
        deleted.await.map_err(|error| Fault::of_storage(&error, Code::StoreDenied))?;
        line.scheduled.retain(|it| it.path != directory);
        line.unsaved = true;
    }
    Ok(())
}

async fn tidy(
    context: &Context,
    resource: &Resource,
    spec: &Spec,
    is_first_look: bool,
    is_well: bool,
) {
    let outbox = context.outbox.as_ref().filter(|_| is_first_look);
    let expires = is_well && spec.retention != Default::default();
    let Some(directory) = resource.status.records.as_ref() else { return };
    if outbox.is_none() && !expires {
        return;
    }
    let Ok(platforms) = policies::reach(context, resource, spec).await else { return };
    if let (Some(outbox), Ok(archive)) = (outbox, Archive::open(platforms.storage(), directory)) {
        outbox.look_into(&archive);
    }
    if expires {
        record::sweep(&platforms, spec, &resource.status).await;
    }
}

async fn examine(
    context: &Context,
    resource: &Resource,
    spec: &Spec,
    watch: &Watch,
    notes: &mut Notes,
) -> Status {
    let seen = async {
        let platforms = policies::reach(context, resource, spec).await?;
        let platform = platforms.open(&resource.namespace, spec).await?;
        let mut resource = resource.clone();
        let search = |resource: &Resource| Search::new(&spec.target, resource.status.line.as_ref());
        let mut sighting = platform.sight(&search(&resource)).await?;
        // Another resource may have upgraded the job. If the store does not tell, Flink's word stands.
        if !sighting.job.as_ref().is_ok_and(|job| job.job_id == watch.job_id)
            && let Some(ours) = resource.status.line.clone()
            && let Ok(line) =
                line::refresh(platforms.storage(), &context.keyring(&resource), &resource, ours)
                    .await
            && resource.status.line.as_ref() != Some(&line)
        {
            (resource.status.line, notes.newest_checkpoint) = (Some(line), None);
            sighting = platform.sight(&search(&resource)).await?;
        }
        Ok::<_, Fault>((resource, sighting, platforms, platform))
    };
    let (resource, sighting, platforms, platform) = match seen.await {
        Ok(seen) => seen,
        Err(fault) => {
            tracing::debug!(%fault, "no look");
            let look = Look::SilentSince(*notes.silent_since.get_or_insert(store::now()));
            notes.unsettled_since = None;
            return upgrade::watch(resource, &spec.target, look, store::now()).0;
        }
    };
    notes.silent_since = None;
    let look = Look::Seen(Box::new(sighting.clone()), notes.newest_checkpoint);
    let (mut status, outlook) = upgrade::watch(&resource, &spec.target, look, store::now());
    let (Ok(health), Ok(flink)) = (&sighting.job, platform.flink()) else {
        notes.unsettled_since = None;
        return status;
    };
    match outlook {
        Outlook::Away => notes.unsettled_since = None,
        Outlook::Quiet => {
            let (job_id, changed_at) = (health.job_id.clone(), health.changed_at);
            let is_well = status.watch.iter().all(|watch| watch.trouble.is_none());
            notes.quiet =
                is_well.then(|| Box::new(Quiet { flink: flink.clone(), job_id, changed_at }));
            notes.newest_checkpoint = health.newest_checkpoint();
            (notes.unsettled_since, notes.restoring) = (None, None);
        }
        Outlook::Unsettled(snapshot) => {
            notes.unsettled_since.get_or_insert_with(Instant::now);
            notes.keep(&platforms, snapshot).await;
        }
        Outlook::Back(recovery) => {
            let seen = Seen { resource: &resource, spec, flink, health, recovery: &recovery };
            match seen.record(context, &platforms, notes.restoring.take()).await {
                Ok(summary) => status.last_record = summary.or(status.last_record),
                Err(fault) => tracing::warn!(%fault, "the record of a recovery was not written"),
            }
        }
    }
    status
}

impl Notes {
    async fn keep(&mut self, platforms: &Platforms, snapshot: Option<SnapshotRef>) {
        let known = self.restoring.as_ref().and_then(|facts| facts.reference.checkpoint_id);
        if let Some(snapshot) = snapshot.filter(|it| it.checkpoint_id != known) {
            let read = tokio::time::timeout(GATHERING, read_facts(platforms.storage(), snapshot));
            if let Ok(Ok(facts)) = read.await {
                self.restoring = Some(Box::new(facts));
            }
        }
    }
}
