//! Answers the protocol's questions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Context, claims, lock, store};
use crate::api::{Attempt, Finding, Purpose, Role, SnapshotRef, Spec, Step};
use crate::gate::Report;
use crate::probe::SavedHeaders;
use crate::savepoint::Snapshot;
use crate::storage::{Depth, Location};
use crate::target::Target;
use crate::upgrade::{
    self, Assessment, Code, Digest, Fault, Observation, Question, Resource, Search,
};

/// Each call has its own deadline. This one is for whatever they add up to.
const DEADLINE: Duration = Duration::from_secs(30 * 60);

/// The probe's reports on each attempt, kept so that it need not run again while the job is down.
#[derive(Default)]
pub struct Reports(Mutex<HashMap<String, Arc<Described>>>);

struct Described {
    attempt: String,
    saved: SavedHeaders,
    new: Report,
    old: Option<Report>,
}

impl Reports {
    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }
}

pub async fn answer(context: &Context, resource: &Resource) -> Observation {
    let answer = async {
        match upgrade::question(resource) {
            Question::Nothing => Ok(Observation::Nothing),
            Question::Survey(spec, search) => survey(context, resource, &spec, &search).await,
            Question::Step(attempt) => step(context, resource, attempt).await,
        }
    };
    let late = |_| Err(Fault::unavailable(Code::TimedOut, "The target took too long to answer."));
    let answer = tokio::time::timeout(DEADLINE, answer).await.unwrap_or_else(late);
    answer.unwrap_or_else(Observation::Fault)
}

async fn survey(
    context: &Context,
    resource: &Resource,
    spec: &Spec,
    search: &Search,
) -> Result<Observation, Fault> {
    let versions = [Some(&spec.to), spec.from.as_ref()].into_iter().flatten();
    let jars = versions.filter(|_| spec.target.session.is_some()).filter_map(|v| v.jar.as_ref());
    let restore = spec.restore_from.as_ref().map(|restore| &restore.path);
    for uri in jars.chain(&spec.savepoint.directory).chain(restore) {
        allowed(context, uri)?;
    }
    // A job that is down does not queue.
    if spec.restore_from.is_none() && !context.claims.reserve(resource) {
        let message = "The controller is at its limit of concurrent upgrades (--max-concurrent).";
        return Err(Fault::unavailable(Code::Queued, message));
    }
    let target = context.targets.open(&resource.namespace, spec).await?;
    let mut survey = target.survey(spec, search).await?;
    if let (None, Some(directory)) = (&spec.savepoint.directory, &survey.savepoint_directory) {
        survey.findings.extend(allowed(context, directory).err().map(|fault| *fault.finding));
    }
    let found = survey.job.as_ref().ok().map(|job| job.id.clone());
    survey.started_elsewhere =
        found.as_ref().and_then(|id| context.claims.version_of(resource, id));
    let ids = upgrade::job_ids(resource).into_iter().chain(found);
    let names = claims::names(&survey.claim, spec.target.shares_cluster(), ids);
    survey.busy_with = context.claims.take(resource, names);
    Ok(Observation::Survey(survey))
}

fn allowed(context: &Context, uri: &str) -> Result<(), Fault> {
    Location::parse(uri)
        .and_then(|location| context.storage.access().check(&location))
        .map_err(|error| Fault::of_storage(&error, Code::InvalidSpec))
}

async fn step(
    context: &Context,
    resource: &Resource,
    attempt: &Attempt,
) -> Result<Observation, Fault> {
    let target = context.targets.open(&resource.namespace, &attempt.inputs).await?;
    if upgrade::can_let_go(attempt)
        && let Some(finding) = target.interference(attempt).await?
    {
        return Ok(Observation::Interfered(finding));
    }
    Ok(match attempt.step {
        Step::Fetch => Observation::Fetched {
            new: settled(target.fetch(attempt, Role::New).await)?,
            old: settled(target.fetch(attempt, Role::Old).await)?,
        },
        Step::Trial => {
            let (flink, job_id) = (target.flink()?, attempt.subject_job_id());
            let operation = flink.operation(job_id, &attempt.trial_trigger_id).await?;
            Observation::Trial { operation, job: flink.job_state(job_id).await? }
        }
        Step::Gate | Step::Verify => examine(context, resource, attempt, &*target).await?,
        Step::Stop => Observation::Stop(target.observe_stop(attempt).await?),
        Step::Retire => Observation::Retired(target.is_retired(attempt).await?),
        Step::Start if let Some(id) = target.chosen_job_id(attempt) => Observation::StartedAs(id),
        Step::Start => {
            let (job, remembers) = target.observe_start(attempt).await?;
            Observation::Start { job, remembers }
        }
        Step::Clear | Step::Confirm | Step::Cancel => {
            Observation::Job(target.observe_job(attempt).await?)
        }
    })
}

/// Lets a passing fault through, so that the step is tried again.
fn settled(result: Result<Digest, Fault>) -> Result<Result<Digest, Finding>, Fault> {
    match result {
        Err(fault) if !fault.is_final() => Err(fault),
        result => Ok(result.map_err(|fault| *fault.finding)),
    }
}

async fn examine(
    context: &Context,
    resource: &Resource,
    attempt: &Attempt,
    target: &dyn Target,
) -> Result<Observation, Fault> {
    let savepoint = match attempt.purpose {
        Purpose::Savepoint => attempt.fallbacks.last(),
        _ => resource.status.savepoint.as_ref(),
    };
    let path = savepoint.map_or("", |savepoint| &savepoint.path);
    let whole_is_enough = upgrade::needs_no_gate(attempt);
    let depth = if whole_is_enough { Depth::Files } else { Depth::Headers };
    let snapshot = match read(context, path, depth).await {
        Ok(snapshot) => snapshot,
        Err(fault) if fault.finding.code == Code::SavepointUnsound.as_ref() => {
            let fallback = newest_sound(context, attempt).await?;
            return Ok(Observation::Unsound { finding: *fault.finding, fallback });
        }
        Err(fault) => return Err(fault),
    };
    if whole_is_enough {
        return Ok(Observation::Assessed(Assessment::sound(&snapshot)));
    }
    let reports = describe(context, resource, attempt, target, SavedHeaders::of(&snapshot)).await?;
    if attempt.is_restore() && attempt.step == Step::Gate {
        let search = Search::new(&attempt.inputs, &resource.status);
        upgrade::still_needs_restore(attempt, &target.survey(&attempt.inputs, &search).await?)?;
    }
    let (new, old) = (&reports.new, reports.old.as_ref());
    Ok(Observation::Assessed(upgrade::assess(attempt, &resource.status, &snapshot, new, old)))
}

async fn read(context: &Context, path: &str, depth: Depth) -> Result<Snapshot, Fault> {
    let fault = |error| Fault::of_storage(&error, Code::SavepointUnsound);
    let location = Location::parse(path).map_err(fault)?;
    Ok(context.storage.read_snapshot(&location, depth).await.map_err(fault)?.snapshot)
}

async fn newest_sound(context: &Context, attempt: &Attempt) -> Result<Option<SnapshotRef>, Fault> {
    for candidate in attempt.fallbacks.iter().rev() {
        match read(context, &candidate.path, Depth::Files).await {
            Ok(_) => return Ok(Some(candidate.clone())),
            Err(fault) if fault.is_final() => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(None)
}

async fn describe(
    context: &Context,
    resource: &Resource,
    attempt: &Attempt,
    target: &dyn Target,
    saved: SavedHeaders,
) -> Result<Arc<Described>, Fault> {
    let key = store::key_of(resource);
    let known = lock(&context.reports.0).get(&key).cloned();
    if let Some(known) = known.filter(|known| known.attempt == attempt.id && known.saved == saved) {
        return Ok(known);
    }
    tracing::info!("running the probe");
    let (new, old) = tokio::try_join!(
        target.describe(attempt, Role::New, &saved),
        target.describe(attempt, Role::Old, &saved),
    )?;
    let new = new.unwrap_or(Report::Unavailable { error: "the target gave no report".to_owned() });
    let described = Arc::new(Described { attempt: attempt.id.clone(), saved, new, old });
    lock(&context.reports.0).insert(key, described.clone());
    Ok(described)
}
