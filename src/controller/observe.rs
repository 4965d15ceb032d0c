//! Answers the protocol's questions.

use std::time::Duration;

use super::examine::Examination;
use super::{Context, checkpoint, claims, policies};
use crate::api::{Attempt, Finding, Role, Spec, Step};
use crate::evidence::Archive;
use crate::platform::Platforms;
use crate::storage::Location;
use crate::upgrade::{
    self, Code, Digest, Fault, Observation, Operation, Question, Readiness, Resource, Search,
    Survey,
};

/// Each call has its own deadline. This one is for whatever they add up to.
const DEADLINE: Duration = Duration::from_secs(30 * 60);

pub async fn answer(context: &Context, resource: &Resource) -> Observation {
    let answer = async {
        match upgrade::question(resource) {
            Question::Nothing => Ok(Observation::Nothing),
            Question::Survey(spec, search) => survey(context, resource, &spec, &search).await,
            Question::Step(attempt) => step(context, resource, attempt).await,
            Question::Clearance(spec, plan) => {
                let policies = policies::read(context, resource, spec).await?;
                let clearance = policies::clearance(context, resource, &policies, plan).await?;
                Ok(Observation::Clearance(clearance))
            }
        }
    };
    let late = |_| Err(Fault::transient(Code::TimedOut, "The target took too long to answer."));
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
    let restore = spec.restore_from.as_ref().and_then(|restore| restore.path.as_ref());
    for uri in jars.chain(&spec.savepoint.directory).chain(restore) {
        allowed(context, uri)?;
    }
    // A job that is down does not queue.
    if spec.restore_from.is_none() && !context.places.reserve(resource, spec) {
        let message = "The controller is at its limit of concurrent upgrades (--max-concurrent), \
                       in all or for this cluster.";
        return Err(Fault::transient(Code::Queued, message));
    }
    let policies = policies::read(context, resource, spec).await?;
    let bounds = policies.bounds();
    let platforms = context.platforms.within(&bounds);
    let mut survey = platforms.open(&resource.namespace, spec).await?.survey(spec, search).await?;
    let mut unspent = spec.clone();
    unspent.drop_state.retain(|waiver| !resource.status.spent_drop_state.contains(waiver));
    survey.findings.extend(policies.judge_spec(&unspent, survey.savepoint_directory.as_deref()));
    survey.bounds = bounds;
    survey.latest = latest(&platforms, resource, spec, &survey).await?;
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

/// Only for a job that is down or failing.
async fn latest(
    platforms: &Platforms,
    resource: &Resource,
    spec: &Spec,
    survey: &Survey,
) -> Result<Option<String>, Fault> {
    let is_wanted = spec.restore_from.as_ref().is_some_and(|restore| restore.path.is_none());
    if !is_wanted || survey.job.as_ref().is_ok_and(|job| !job.failing) {
        return Ok(None);
    }
    let directory = spec.savepoint.directory.as_ref().or(survey.savepoint_directory.as_ref());
    let directory = directory.ok_or_else(|| {
        let message = "restoreFrom.latest needs the directory that holds the job's records.";
        Fault::permanent(Code::NoSavepointDirectory, message, "Set savepoint.directory.")
    })?;
    let archive =
        Archive::open(platforms.storage(), &upgrade::records_directory(resource, directory));
    let archive = archive.map_err(|error| Fault::of_storage(&error, Code::InvalidSpec))?;
    Box::pin(archive.latest(survey.job.is_err())).await.map(Some)
}

fn allowed(context: &Context, uri: &str) -> Result<(), Fault> {
    Location::parse(uri)
        .and_then(|location| context.platforms.storage().access().check(&location))
        .map_err(|error| Fault::of_storage(&error, Code::InvalidSpec))
}

async fn step(
    context: &Context,
    resource: &Resource,
    attempt: &Attempt,
) -> Result<Observation, Fault> {
    let platforms = context.platforms.within(&attempt.bounds);
    let target = platforms.open(&resource.namespace, &attempt.inputs).await?;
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
            if operation == Operation::Unknown
                && upgrade::may_check_a_checkpoint(attempt)
                && let Some(checkpoint) =
                    checkpoint::find(flink, platforms.storage(), attempt).await
            {
                return Ok(Observation::Checkpoint(checkpoint));
            }
            Observation::Trial { operation, job: flink.job_state(job_id).await? }
        }
        Step::Gate | Step::Verify => {
            let (platforms, target) = (&platforms, &*target);
            Box::pin(Examination { context, resource, attempt, platforms, target }.answer()).await?
        }
        Step::Standby => Observation::Standby(target.observe_standby(attempt).await?),
        Step::Stop => Observation::Stop(target.observe_stop(attempt).await?),
        Step::Retire => Observation::Retired(target.is_retired(attempt).await?),
        Step::Start if let Some(id) = target.chosen_job_id(attempt) => Observation::StartedAs(id),
        Step::Start => {
            if attempt.uses_standby()
                && attempt.progress.unanswered == 0
                && let lost @ Readiness::Failed(_) = target.observe_standby(attempt).await?
            {
                return Ok(Observation::Standby(lost));
            }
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
        Err(fault) if !fault.is_permanent() => Err(fault),
        result => Ok(result.map_err(|fault| *fault.finding)),
    }
}
