//! Writes the record of an attempt: before the stop, before a rollback, and before its last phase.
//!
//! The first write outlives a lost cluster, and keeps for the later ones what only the old job knew.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::gather::Gatherer;
use super::{Context, lock, policies, store};
use crate::api::{
    Attempt, Finding, Line, Outcome, Period, Phase, Purpose, Role, SnapshotRef, Spec, Status, Step,
};
use crate::evidence::{self, Archive, Record};
use crate::flink::JobFacts;
use crate::mask::Mask;
use crate::platform::{Platforms, secrets};
use crate::upgrade::{self, Code, Fault, Resource};

const GATHERING: Duration = Duration::from_secs(20);
/// The job is down meanwhile.
const HASTY_GATHERING: Duration = Duration::from_secs(3);
const WRITING: Duration = Duration::from_secs(10);
const SWEEPING: Duration = Duration::from_secs(120);

/// The findings of each attempt under way that its status has no room for.
#[derive(Default)]
pub struct Omitted(Mutex<HashMap<String, Vec<Finding>>>);

impl Omitted {
    pub fn take_from(&self, key: &str, status: &mut Status) {
        if !status.omitted.is_empty() {
            lock(&self.0).entry(key.to_owned()).or_default().append(&mut status.omitted);
        }
    }

    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Occasion<'a> {
    BeforeStop,
    /// The new version has ended, and its JobManager may be about to go.
    BeforeRollback,
    End(&'a Outcome),
    /// A savepoint on request is complete.
    Requested(&'a SnapshotRef),
}

fn occasion<'a>(before: &Status, after: &'a Status) -> Option<Occasion<'a>> {
    if before.attempt.as_ref().is_some_and(|attempt| attempt.purpose == Purpose::Savepoint) {
        let taken = after.answer.as_ref()?.savepoint.as_ref();
        return taken.filter(|_| after.attempt.is_none()).map(Occasion::Requested);
    }
    let step = |status: &Status| {
        status.attempt.as_ref().map(|it| (matches!(it.step, Step::Cancel(_)), it.role))
    };
    match (after.history.last(), step(before), step(after)) {
        (Some(last), ..) if before.history.last() != Some(last) => Some(Occasion::End(last)),
        _ if upgrade::holds_job(after) && !upgrade::holds_job(before) => Some(Occasion::BeforeStop),
        (_, Some((true, Role::New)), Some((_, Role::Old))) => Some(Occasion::BeforeRollback),
        _ => None,
    }
}

/// Records a change of status that is about to be stored, and notes in it how that went.
pub async fn before_storing(context: &Context, resource: &Resource, status: &mut Status) {
    let next = &*status;
    let Some(occasion) = occasion(&resource.status, next) else { return };
    let attempt = next.attempt.as_ref().or(resource.status.attempt.as_ref());
    let Some(spec) = attempt.map(|it| &it.inputs).or(resource.spec.as_ref().ok()) else { return };
    let Some(directory) = &next.records else { return };
    // A refusal for the directory itself says all that there is to say.
    let is_refusal = next.phase == Some(Phase::Refused);
    let written = write(context, resource, next, occasion, attempt, spec, directory);
    match (Box::pin(written).await, occasion) {
        (Ok((record, path)), Occasion::End(_)) => {
            let misses = record.freshness.misses().into_iter();
            status.findings.extend(misses.map(|it| Finding::warning(Code::FreshnessMissed, it)));
            status.last_record = Some(record.summary(path));
        }
        (Err(fault), Occasion::End(_)) if !(is_refusal && fault.is_not_allowed()) => {
            let message = format!("The record of this attempt is missing: {fault}");
            let fix = format!("Let Savegate write and delete below {directory}.");
            status.findings.push(Finding::warning(Code::RecordNotWritten, message).with_fix(fix));
        }
        (Err(fault), _) => tracing::warn!(%fault, "the record was not written"),
        (Ok(_), _) => {}
    }
}

async fn write(
    context: &Context,
    resource: &Resource,
    status: &Status,
    occasion: Occasion<'_>,
    attempt: Option<&Attempt>,
    spec: &Spec,
    directory: &str,
) -> Result<(Record, String), Fault> {
    let platforms = match attempt {
        Some(attempt) => context.within(resource, &attempt.bounds),
        None => policies::reach(context, resource, spec).await?,
    };
    let archive = Archive::open(platforms.storage(), directory).map_err(unusable)?;
    let ending = if let Occasion::End(outcome) = occasion { Some(outcome) } else { None };
    let started = attempt.map(|it| &it.started_at).or(ending.map(|it| &it.started_at));
    let started = started.cloned().unwrap_or(store::now().into());
    let mut record = evidence::attempt::blank(resource, status, started);
    let timeout = if occasion == Occasion::BeforeRollback { HASTY_GATHERING } else { WRITING };
    if upgrade::holds_job(&resource.status) {
        record = in_time(timeout, archive.read(&archive.file(&record.id))).await?.unwrap_or(record);
    }
    // The first write has them too, should another controller have made it.
    let mut known = record.attempt.as_ref().map(|it| it.findings.clone()).unwrap_or_default();
    known.extend(lock(&context.omitted.0).get(&resource.key()).into_iter().flatten().cloned());
    record.take_status(spec, attempt, status, ending);
    if let Some(facts) = &mut record.attempt {
        upgrade::restore_omitted(&mut facts.findings, known.into_iter());
    }
    if let Occasion::Requested(savepoint) = occasion {
        record.take_request(savepoint, store::now());
    }
    let found = |line: &Line| {
        line.runs
            .iter()
            .rfind(|run| attempt.is_none_or(|it| run.job_id == it.found_job_id()))
            .cloned()
    };
    if let (Some(facts), Some(run)) =
        (&mut record.attempt, resource.status.line.as_ref().and_then(found))
    {
        facts.from = facts.from.take().or(run.version.filter(|it| *it != Default::default()));
    }
    if let Some(job) = attempt.and_then(|attempt| context.tasks.new_version(resource, attempt)) {
        record.take_description(&job);
    }
    let gathering = if occasion == Occasion::BeforeRollback { HASTY_GATHERING } else { GATHERING };
    let deadline = Instant::now() + gathering;
    let mut gatherer =
        Gatherer { resource, record, archive, platforms: &platforms, spec, deadline };
    gather(&mut gatherer, status, occasion, attempt).await;
    let Gatherer { mut record, archive, .. } = gatherer;
    // Flink 1 does not tell a strategy that a job's own configuration has set.
    let is_new = |job: &&mut JobFacts| attempt.is_some_and(|it| it.new_job_id == job.id);
    if let (Some(job), Some(facts)) = (record.after.as_mut().filter(is_new), &record.attempt) {
        job.restart_strategy = facts.restart_strategy.clone().or(job.restart_strategy.take());
    }
    let path = archive.file(&record.id).to_string();
    let mask = secrets::of(resource);
    match ending {
        Some(_) => publish(context, &archive, &record, &mask).await?,
        None => in_time(timeout, archive.write(&record, &mask)).await?,
    }
    Ok((record, path))
}

async fn gather(
    it: &mut Gatherer<'_>,
    status: &Status,
    occasion: Occasion<'_>,
    attempt: Option<&Attempt>,
) {
    if let Occasion::Requested(savepoint) = occasion {
        return it.snapshot(savepoint).await;
    }
    let is_end = matches!(occasion, Occasion::End(_));
    if let Some(savepoint) = status.savepoint.as_ref().filter(|_| is_end && attempt.is_some()) {
        it.snapshot(savepoint).await;
    }
    let found = attempt.map_or(status.job_id.as_ref(), |attempt| attempt.old_job_id.as_ref());
    let started = status.job_id.as_ref().filter(|_| is_end && it.record.has_started_a_job());
    let was_seen = attempt.is_some() || status.phase != Some(Phase::Refused);
    if !was_seen || found.or(status.job_id.as_ref()).is_none() {
        return;
    }
    let Some(target) = it.target().await else { return };
    match occasion {
        Occasion::BeforeStop if found.is_some() => it.log(&*target, "old", false).await,
        Occasion::BeforeRollback => it.log(&*target, "new", false).await,
        Occasion::End(end) if end.phase == Phase::Failed => it.log(&*target, "last", false).await,
        _ => {}
    }
    let Some(flink) = it.learn("Flink", async { target.flink() }).await else { return };
    if let (Occasion::BeforeRollback, Some(attempt)) = (occasion, attempt) {
        return it.failures(flink, &attempt.new_job_id).await;
    }
    if let Some(id) = found.filter(|_| it.record.before.is_none() && started.is_none()) {
        it.record.before = it.job(flink, id, true).await;
    }
    let mut delay = None;
    if let Some(id) = started {
        it.record.after = it.job(flink, id, false).await;
        it.next_snapshot(flink, id).await;
        delay = it.learn("The first checkpoint", recovery_delay(flink, id, status)).await.flatten();
    }
    it.judge_freshness(delay);
}

async fn recovery_delay(
    flink: &crate::flink::Flink,
    id: &str,
    status: &Status,
) -> Result<Option<Period>, crate::flink::Error> {
    let jobs = flink.jobs().await?;
    let Some(job) = jobs.iter().find(|job| job.id == id && job.all_tasks_running()) else {
        return Ok(None);
    };
    Ok(evidence::recovery::delay(status.savepoint.as_ref(), &flink.progress(job).await?))
}

/// Stores a finished record, and queues its lineage events.
pub async fn publish(
    context: &Context,
    archive: &Archive,
    record: &Record,
    mask: &Mask,
) -> Result<(), Fault> {
    in_time(WRITING, archive.write(record, mask)).await?;
    match &context.outbox {
        Some(outbox) => in_time(WRITING, outbox.add(archive, record, mask)).await,
        None => Ok(()),
    }
}

/// What is left stays for the next time.
pub async fn sweep(platforms: &Platforms, spec: &Spec, status: &Status) {
    let Some(directory) = &status.records else { return };
    let work = async { Archive::open(platforms.storage(), directory)?.sweep(spec, status).await };
    if let Err(fault) = in_time(SWEEPING, work).await {
        tracing::warn!(%fault, "could not delete expired savepoints and records of {directory}");
    }
}

async fn in_time<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, crate::storage::Error>>,
) -> Result<T, Fault> {
    match tokio::time::timeout(limit, work).await {
        Ok(outcome) => outcome.map_err(unusable),
        Err(_) => Err(Fault::transient(Code::StoreUnreachable, "The store took too long.")),
    }
}

pub fn unusable(error: crate::storage::Error) -> Fault {
    Fault::of_storage(&error, Code::RecordNotWritten)
}
