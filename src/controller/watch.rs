//! Looks at a job between attempts, and records each time that it comes back. It never acts on it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::gather::{Gatherer, read_facts};
use super::{Context, lock, policies, record, store};
use crate::api::{Recovery, Spec, Status, Watch};
use crate::evidence::recovery::{self, Verdict};
use crate::evidence::{self, Archive, Record, SnapshotFacts};
use crate::flink::{Flink, JobFacts, JobHealth, JobSummary};
use crate::platform::Platforms;
use crate::upgrade::{Fault, Resource};

/// The restored checkpoint has to be read before the next one replaces it.
const UNSETTLED_POLL: Duration = Duration::from_secs(1);
const BUSY_POLL: Duration = Duration::from_secs(1);
/// For a job that takes long to come back.
const SLOW_AFTER: Duration = Duration::from_secs(300);
const GATHERING: Duration = Duration::from_secs(20);
const SWEEP_INTERVAL: Duration = Duration::from_secs(6 * 3600);

/// What is remembered between looks. All of it can be lost, at the cost of detail.
#[derive(Default)]
pub struct Watches(Mutex<HashMap<String, Memory>>);

#[derive(Default)]
struct Memory {
    /// The status that this is about.
    watch: Option<Watch>,
    /// Set while the job is quiet, so that a look needs nothing from Kubernetes.
    quiet: Option<Box<Quiet>>,
    newest_checkpoint: Option<i64>,
    restoring: Option<Box<SnapshotFacts>>,
    unsettled_since: Option<Instant>,
    next_look: Option<Instant>,
    next_sweep: Option<Instant>,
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
        lock(&self.0).get(key).and_then(|memory| memory.next_look) <= Some(Instant::now())
    }

    /// The protocol has work to do, so the next pass must be a full one.
    pub fn wake(&self, key: &str) {
        lock(&self.0).get_mut(key).map(|memory| memory.quiet.take());
    }
}

/// When to look again, if the job runs on as it did at the last full look.
pub async fn glance(context: &Context, key: &str) -> Option<Duration> {
    let is_fresh = |memory: &&Memory| memory.next_sweep > Some(Instant::now());
    let quiet = lock(&context.watches.0).get(key).filter(is_fresh)?.quiet.clone()?;
    // To queue here would hold up this resource's next upgrade behind another's slow Flink.
    let Ok(_turn) = context.looks.try_acquire() else { return Some(BUSY_POLL) };
    let health = Box::pin(async {
        let jobs = quiet.flink.jobs().await.ok()?;
        quiet.flink.health(jobs.iter().find(|job| job.id == quiet.job_id)?).await.ok()
    });
    let health = health.await.filter(|it| it.running && it.changed_at == quiet.changed_at)?;
    lock(&context.watches.0).get_mut(key)?.newest_checkpoint = health.newest_checkpoint();
    Some(context.watch_interval)
}

/// Gives the status with a recovery in it, if there was one, and when to look again. A resource that
/// is not `idle` has passes of its own, which are more frequent and must not be cut short.
pub async fn look(
    context: &Context,
    resource: &Resource,
    idle: bool,
) -> (Option<Status>, Option<Duration>) {
    let (Ok(spec), key) = (&resource.spec, store::key_of(resource)) else { return (None, None) };
    if !idle && !context.watches.is_due(&key) {
        return (None, None);
    }
    let Ok(_turn) = context.looks.try_acquire() else { return (None, Some(BUSY_POLL)) };
    let mut memory = lock(&context.watches.0).remove(&key).unwrap_or_default();
    if memory.watch != resource.status.watch {
        let (watch, next_sweep) = (resource.status.watch.clone(), memory.next_sweep);
        memory = Memory { watch, next_sweep, ..Memory::default() };
    }
    if memory.next_sweep.is_none_or(|due| due <= Instant::now()) {
        tidy(context, resource, spec, memory.next_sweep.is_none()).await;
        memory.next_sweep = Some(Instant::now() + SWEEP_INTERVAL);
    }
    let interval = context.watch_interval;
    let mut status = None;
    if let Some(watch) = resource.status.watch.as_ref().filter(|_| !interval.is_zero()) {
        let looked = Box::pin(examine(context, resource, spec, watch, &mut memory)).await;
        status = looked.inspect_err(|fault| tracing::debug!(%fault, "no look")).ok().flatten();
    }
    let wait = match memory.unsettled_since {
        Some(since) if since.elapsed() < SLOW_AFTER => UNSETTLED_POLL,
        _ if interval.is_zero() || resource.status.watch.is_none() => SWEEP_INTERVAL,
        _ => interval,
    };
    memory.next_look = Some(Instant::now() + wait.min(SLOW_AFTER));
    memory.quiet.take_if(|_| !idle);
    lock(&context.watches.0).insert(key, memory);
    (status, Some(wait))
}

async fn tidy(context: &Context, resource: &Resource, spec: &Spec, is_first_look: bool) {
    let outbox = context.outbox.as_ref().filter(|_| is_first_look);
    let expires = spec.retention != Default::default();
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
    memory: &mut Memory,
) -> Result<Option<Status>, Fault> {
    memory.quiet = None;
    let Some(followed) = resource.status.job.as_ref().filter(|it| it.target == spec.target) else {
        return Ok(None);
    };
    let platforms = policies::reach(context, resource, spec).await?;
    let flink = platforms.open(&resource.namespace, spec).await?.flink()?.clone();
    let jobs = flink.jobs().await?;
    let name = Some(followed.name.as_str()).filter(|_| spec.target.shares_cluster());
    let job = find(&jobs, watch, name).filter(|job| !context.claims.is_anothers(resource, &job.id));
    let Some(job) = job else { return Ok(None) };
    let (mut health, failures) = tokio::try_join!(flink.health(job), flink.failures(&job.id))?;
    health.failures = failures;
    health.periodic = health.restore.is_none() && flink.has_periodic_checkpoints(&job.id).await?;
    if job.id != watch.job_id {
        let last = flink.last_checkpoint(&watch.job_id).await?.and_then(|it| it.checkpoint_id);
        memory.newest_checkpoint = memory.newest_checkpoint.max(last);
    }
    match recovery::judge(watch, memory.newest_checkpoint, &health, Timestamp::now()) {
        // Flink's list of failures is cached, and may not have the one that stopped the tasks.
        Verdict::Quiet
            if !health.running || health.changed_at > watch.since.0 && memory.is_new() =>
        {
            memory.unsettled_since.get_or_insert_with(Instant::now);
            let next = health.completed.first().filter(|_| !health.running);
            memory.keep(&platforms, next.map(|it| it.snapshot.clone())).await;
        }
        Verdict::Quiet => {
            let (job_id, changed_at) = (job.id.clone(), health.changed_at);
            memory.quiet = Some(Box::new(Quiet { flink, job_id, changed_at }));
            memory.newest_checkpoint = health.newest_checkpoint();
            (memory.unsettled_since, memory.restoring) = (None, None);
        }
        Verdict::Unsettled(snapshot) => {
            memory.unsettled_since.get_or_insert_with(Instant::now);
            memory.keep(&platforms, snapshot).await;
        }
        Verdict::Back(recovery) => {
            let mut status = resource.status.clone();
            let seen = Seen { resource, spec, flink: &flink, health: &health, recovery: &recovery };
            match seen.record(context, &platforms, memory.restoring.take()).await {
                Ok(summary) => status.last_record = summary.or(status.last_record),
                Err(fault) => tracing::warn!(%fault, "the record of a recovery was not written"),
            }
            status.watch = Some(recovery::watch_after(watch, &recovery, &health));
            status.recoveries = status.recoveries.saturating_add(1);
            status.last_recovery = Some(*recovery);
            return Ok(Some(status));
        }
    }
    Ok(None)
}

/// `name` is `None` where the cluster has only the one job.
fn find<'a>(jobs: &'a [JobSummary], watch: &Watch, name: Option<&str>) -> Option<&'a JobSummary> {
    let active = || jobs.iter().filter(|job| job.state().is_active());
    let namesakes: Vec<_> = active().filter(|job| name.is_none_or(|it| job.name == it)).collect();
    let only = namesakes.first().copied().filter(|_| namesakes.len() == 1);
    active().find(|job| job.id == watch.job_id).or(only)
}

impl Memory {
    fn is_new(&self) -> bool {
        self.unsettled_since.is_none_or(|since| since.elapsed() < Duration::from_secs(5))
    }

    async fn keep(&mut self, platforms: &Platforms, snapshot: Option<crate::api::SnapshotRef>) {
        let known = self.restoring.as_ref().and_then(|facts| facts.reference.checkpoint_id);
        if let Some(snapshot) = snapshot.filter(|it| it.checkpoint_id != known) {
            let read = tokio::time::timeout(GATHERING, read_facts(platforms.storage(), snapshot));
            if let Ok(Ok(facts)) = read.await {
                self.restoring = Some(Box::new(facts));
            }
        }
    }
}

struct Seen<'a> {
    resource: &'a Resource,
    spec: &'a Spec,
    flink: &'a Flink,
    health: &'a JobHealth,
    recovery: &'a Recovery,
}

impl Seen<'_> {
    async fn record(
        &self,
        context: &Context,
        platforms: &Platforms,
        kept: Option<Box<SnapshotFacts>>,
    ) -> Result<Option<crate::api::RecordSummary>, Fault> {
        let Self { resource, spec, flink, health, recovery } = *self;
        let Some(directory) = &resource.status.records else { return Ok(None) };
        let archive = Archive::open(platforms.storage(), directory).map_err(record::unusable)?;
        let deadline = Instant::now() + GATHERING;
        let mut it = Gatherer { record: self.outline(), archive, platforms, spec, deadline };
        match (kept, &recovery.restored) {
            (Some(kept), Some(restored))
                if kept.reference.checkpoint_id == restored.checkpoint_id =>
            {
                it.record.snapshot = Some(*kept);
            }
            (_, Some(restored)) => it.snapshot(restored).await,
            (_, None) => {}
        }
        it.next_snapshot(flink, &health.job_id).await;
        it.record.after = it.job(flink, &health.job_id, true).await;
        let since = resource.status.watch.as_ref().map(|watch| watch.since.0);
        it.record.failures.retain(|failure| Some(failure.at.0) > since);
        if let Some(target) = it.target().await.filter(|_| Some(health.started_at) > since) {
            it.log(&*target, "previous", true).await;
        }
        self.add_replay(&mut it).await;
        self.add_connectors(&mut it).await;
        let restored = it.record.snapshot.as_ref().map(|snapshot| &snapshot.reference);
        it.judge_freshness(recovery::delay(restored, health));
        record::publish(context, &it.archive, &it.record).await?;
        Ok(Some(it.record.summary(it.archive.file(&it.record.id).to_string())))
    }

    fn outline(&self) -> Record {
        let Recovery { kind, failed_at, running_at, .. } = self.recovery;
        let id = format!("recovery-{}", running_at.0.as_millisecond());
        let began =
            failed_at.clone().unwrap_or(MicroTime(self.health.started_at.min(running_at.0)));
        let mut record = Record::new(id, evidence::attempt::name_of(self.resource), began);
        record.take_spec(self.spec, &self.resource.status);
        record.ended_at = Some(running_at.clone());
        (record.outcome, record.reason) = (format!("{kind:?}"), format!("{kind:?}"));
        record.message = recovery::tell(self.recovery);
        record.recovery = Some(self.recovery.clone());
        record
    }

    async fn add_replay(&self, it: &mut Gatherer<'_>) {
        let Some(saved) = it.record.snapshot.as_ref().map(|it| it.connectors.clone()) else {
            return;
        };
        // Up to its last failure, the job may have read on.
        let last_failure = it.record.failures.first().map(|failure| failure.at.0);
        let until = last_failure.unwrap_or(self.health.started_at).as_millisecond();
        let (platforms, namespace) = (it.platforms, it.namespace());
        let ends = platforms.ends_at(&namespace, &self.spec.connectors, &saved, until);
        let ends = it.learn("The ends of the partitions", ends).await;
        it.record.note_replay(&ends.unwrap_or_default());
    }

    /// Only a probe can tell them, and the restart strategy on Flink 1. So they come from the start of the running version.
    async fn add_connectors(&self, it: &mut Gatherer<'_>) {
        let archive = it.archive.clone();
        let earlier = it.learn("The earlier records", archive.contents(4)).await;
        let records = earlier.into_iter().flat_map(|it| it.records).rev().map(|found| found.record);
        let mut running = records.filter(|it| it.outcome == "Succeeded" || it.recovery.is_some());
        let known = running.find(|record| !record.connectors.is_empty());
        let Some(known) = known else { return };
        it.record.connectors = known.connectors;
        let is_same_job = |job: &JobFacts| job.id == self.health.job_id;
        if let (Some(now), Some(then)) = (&mut it.record.after, known.after.filter(is_same_job)) {
            now.restart_strategy = then.restart_strategy;
        }
    }
}
