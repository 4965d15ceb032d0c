//! Answers the protocol's questions. Nothing here changes the job, its cluster or the store.

use std::time::Duration;

use super::examine::Examination;
use super::{Context, checkpoint, claims, line, lock, policies, store, tenants};
use crate::api::{Attempt, Cutover, Line, Period, SnapshotRef, Spec, Starting, Step, Stopping};
use crate::evidence;
use crate::platform::{Expected, Platform, Platforms, images};
use crate::storage::Location;
use crate::upgrade::{
    self, Code, CutoverView, Fault, JobView, Launch, NewestView, Observation, Operation, Question,
    Readiness, Resource, Search, StopQuestion, Survey, Trigger, Work,
};

/// Each call has its own deadline. This one is for whatever they add up to.
const DEADLINE: Duration = Duration::from_secs(30 * 60);

pub async fn answer(context: &Context, resource: &Resource) -> Observation {
    let answer = async {
        match upgrade::question(resource) {
            Question::Nothing => Ok(Observation::Nothing),
            Question::Survey { inputs, may_be_down } => {
                Box::pin(survey(context, resource, &inputs, may_be_down)).await
            }
            Question::Recall(spec, line) => {
                let platforms = policies::reach(context, resource, spec).await?;
                let runs = evidence::line::recall(platforms.storage(), line).await?;
                let opened = context
                    .keyring(resource)
                    .opened_line(Some(Line { runs, ..Line::default() }))
                    .await?;
                Ok(Observation::Runs(opened.unwrap_or_default().runs))
            }
            Question::Step(attempt) => Box::pin(step(context, resource, attempt)).await,
            Question::Clearance(spec, plan) => {
                let rules = policies::rules(context, resource, spec).await?;
                Ok(Observation::Clearance(rules.policies.clear(
                    plan,
                    &rules.approvals,
                    store::now(),
                )))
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
    may_be_down: bool,
) -> Result<Observation, Fault> {
    let versions = [Some(&spec.to), spec.from.as_ref()].into_iter().flatten();
    let jars =
        versions.filter(|_| !spec.target.capabilities().has_spec).filter_map(|v| v.jar.as_ref());
    let restore = spec.restore_from.as_ref().and_then(|restore| restore.path.as_ref());
    let named = Vec::from_iter(jars.chain(&spec.savepoint.directory).chain(restore));
    named.iter().try_for_each(|uri| allowed(context, uri))?;
    let has_turn = lock(&context.queue).admit(resource, spec, store::now());
    if !has_turn && !may_be_down {
        return Ok(Observation::Queued);
    }
    let policies = policies::read(context, resource, spec).await?;
    let bounds = policies.bounds();
    let platforms = context.within(resource, &bounds);
    for uri in named {
        let check = tenants::check_records(platforms.storage(), &resource.namespace, uri).await;
        check.map_err(|error| Fault::of_storage(&error, Code::InvalidSpec))?;
    }
    let platform = platforms.open(&resource.namespace, spec).await?;
    let pods = platform.own_pods().await?;
    context.identity.check(&context.client, &resource.namespace, spec, &pods).await?;
    let mut survey = find_job(context, &platforms, &*platform, resource, spec).await?;
    if let (Err(_), Some(_), Ok(flink)) =
        (&survey.sighting.job, &spec.target.session, platform.flink())
    {
        context.absent.was_not_on(resource.key(), flink.clone());
    }
    context.keyring(resource).prepare(spec, survey.settings.as_ref()).await?;
    survey.cluster.images = images::digests(&pods);
    let open = upgrade::without_used_up(spec, &resource.status, &survey);
    survey.findings.extend(policies.judge_spec(&open, survey.savepoint_directory.as_deref()));
    if let (None, Some(directory)) = (&spec.savepoint.directory, &survey.savepoint_directory) {
        survey.findings.extend(allowed(context, directory).err().map(|fault| *fault.finding));
    }
    if let Some(line) = upgrade::line_to_search(resource, &survey, store::now()) {
        survey.newest = Some(evidence::line::newest(platforms.storage(), &line).await);
    }
    let found = survey.sighting.job.as_ref().ok().map(|job| job.job_id.clone());
    let ids = upgrade::job_ids(resource).into_iter().chain(found);
    let names = claims::names(&survey.claim, spec.target.capabilities().shares_cluster, ids);
    let busy_with = context.claims.take(resource, names);
    Ok(Observation::Survey(Box::new(Survey { busy_with, has_turn, bounds, ..survey })))
}

/// The line tells which job is meant. Where only the cluster tells where the line is, it is asked twice.
async fn find_job(
    context: &Context,
    platforms: &Platforms,
    platform: &dyn Platform,
    resource: &Resource,
    spec: &Spec,
) -> Result<Survey, Fault> {
    let (storage, keyring) = (platforms.storage(), context.keyring(resource));
    let first_search = Search::new(&spec.target, resource.status.line.as_ref());
    let first = match &spec.savepoint.directory {
        Some(_) => None,
        None => Some(platform.survey(spec, &first_search).await?),
    };
    let default = first.as_ref().and_then(|survey| survey.savepoint_directory.as_ref());
    let line = match spec.savepoint.directory.as_ref().or(default) {
        Some(directory) => line::find(storage, &keyring, resource, spec, directory).await,
        None => Ok(resource.status.line.clone()),
    };
    let search =
        line.as_ref().map_or(first_search.clone(), |it| Search::new(&spec.target, it.as_ref()));
    let survey = match first.filter(|_| search == first_search) {
        Some(survey) => survey,
        None => platform.survey(spec, &search).await?,
    };
    Ok(Survey { line, ..survey })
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
    let platforms = &context.within(resource, &attempt.bounds);
    let platform = &*platforms.open(&resource.namespace, &attempt.inputs).await?;
    let expected = match attempt.step {
        Step::Start(_) => Expected::Start,
        Step::Confirm(_) => Expected::Started,
        _ => Expected::NoChange,
    };
    if upgrade::can_let_go(attempt)
        && let Some(finding) = platform.interference(attempt, expected).await?
    {
        return Ok(Observation::Interfered(Box::new(finding)));
    }
    // A copy that is there already must cost no downtime.
    let is_last_look = match &attempt.step {
        Step::Stop(progress) => !progress.requests.was_sent(),
        Step::Cutover => true,
        step => *step == Step::Gate && attempt.is_restore(),
    };
    if is_last_look
        && attempt.old_job_id.is_some()
        && let Some(rival) = rival(platform, resource, attempt).await?
    {
        return Ok(rival);
    }
    let examination = Examination { context, resource, attempt, platforms, platform };
    Ok(match &attempt.step {
        Step::Fetch => {
            let fetched = context.tasks.fetched(resource, attempt).await;
            fetched.map_or_else(Observation::Work, Observation::Fetched)
        }
        Step::Identify => examination.identify().await?,
        Step::Trial => trial(platforms, platform, attempt).await?,
        Step::Secure => to_secure(&examination, JobView::default()).await?,
        Step::Cutover => Observation::Cutover(Box::pin(cutover(&examination)).await?.into()),
        Step::Gate | Step::Verify(_) => Box::pin(examination.answer()).await?,
        Step::TrialMove | Step::Move => {
            let moved = context.moves.moved(resource, attempt).await;
            moved.map_or_else(Observation::Work, Observation::Moved)
        }
        Step::Standby => Observation::Standby(match standby_pods(platform, attempt).await? {
            Readiness::Ready => platform.observe_standby_flink(attempt, store::now()).await?,
            other => other,
        }),
        Step::Stop(progress) => {
            let question = StopQuestion::new(attempt, progress, store::now());
            Observation::Stop(Box::new(platform.observe_stop(attempt, question).await?))
        }
        Step::Fence(_) => {
            let (rival, fenced) =
                tokio::try_join!(rival(platform, resource, attempt), platform.is_fenced(attempt))?;
            rival.unwrap_or(Observation::Fenced(fenced))
        }
        Step::FindLatest => Observation::Latest(newest(&examination).await?),
        Step::Start(progress) => launch(platform, resource, attempt, progress).await?,
        Step::Confirm(_) => {
            let job = platform.observe_job(attempt).await?;
            // Its exception may quote a Secret of its pods that only an earlier process has read.
            if job.trouble.is_some() {
                platforms.learn_secrets(&resource.namespace, platform).await?;
            }
            Observation::Job(Box::new(job))
        }
        Step::CancelFailing | Step::AwaitHistory => {
            match platform.observe_cancel(attempt, attempt.found_job_id()).await? {
                job if attempt.needs_a_copy() => to_secure(&examination, job).await?,
                job => Observation::Job(Box::new(job)),
            }
        }
        Step::Cancel(_) => {
            Observation::Job(Box::new(platform.observe_cancel(attempt, attempt.job_id()).await?))
        }
        Step::ClaimLine | Step::ExtendLine | Step::CleanUp(_) => Observation::Nothing,
    })
}

async fn trial(
    platforms: &Platforms,
    platform: &dyn Platform,
    attempt: &Attempt,
) -> Result<Observation, Fault> {
    let (flink, job_id) = (platform.flink()?, attempt.found_job_id());
    let operation = flink.operation(job_id, &attempt.trial_trigger_id).await?;
    if operation == Operation::Unknown
        && upgrade::may_check_a_checkpoint(attempt)
        && let Some(checkpoint) = checkpoint::find(flink, platforms.storage(), attempt).await
    {
        return Ok(Observation::Checkpoint(checkpoint));
    }
    Ok(Observation::Trial { operation, job: flink.job_state(job_id).await? })
}

/// The store knows of a checkpoint at once, where Flink answers from a cache.
async fn newest(it: &Examination<'_>) -> Result<Option<SnapshotRef>, Fault> {
    let line = it.resource.status.line.clone().unwrap_or_default();
    let line =
        if it.attempt.cutover == Cutover::Checkpoint { line.last_checkpoints() } else { line };
    Ok(evidence::line::newest(it.platforms.storage(), &line).await?.sound)
}

async fn to_secure(it: &Examination<'_>, job: JobView) -> Result<Observation, Fault> {
    let snapshot = newest(it).await?;
    let copy = match &snapshot {
        Some(newest) => it.context.copies.copy_of(it.resource, it.attempt, &newest.path).await,
        None => Work::NotStarted,
    };
    Ok(Observation::Newest(Box::new(NewestView { snapshot, copy, job })))
}

async fn cutover(it: &Examination<'_>) -> Result<CutoverView, Fault> {
    let Examination { attempt, platform, .. } = *it;
    let trigger_id = upgrade::checkpoint_trigger_id(attempt);
    let trigger = platform.flink()?.checkpoint_result(attempt.found_job_id(), &trigger_id).await?;
    if trigger == Trigger::InProgress {
        return Ok(CutoverView { trigger, stop: None, newest: None });
    }
    let newest = async {
        match trigger {
            // What cannot be read leads to a savepoint.
            Trigger::Completed(_) => {
                newest(it).await.or_else(|it| if it.is_permanent() { Ok(None) } else { Err(it) })
            }
            _ => Ok(None),
        }
    };
    let question = StopQuestion::new(attempt, &Stopping::default(), store::now());
    let (stop, newest) = tokio::try_join!(platform.observe_stop(attempt, question), newest)?;
    Ok(CutoverView { trigger, stop: Some(stop), newest })
}

async fn standby_pods(platform: &dyn Platform, attempt: &Attempt) -> Result<Readiness, Fault> {
    let waited = Period::between(attempt.step_started_at.0, store::now());
    platform.observe_standby_pods(attempt, waited.0.unsigned_abs()).await
}

async fn launch(
    platform: &dyn Platform,
    resource: &Resource,
    attempt: &Attempt,
    progress: &Starting,
) -> Result<Observation, Fault> {
    let sent_after = (progress.requests.unanswered > 0).then_some(attempt.step_started_at.0);
    if attempt.uses_standby() && sent_after.is_none() {
        match standby_pods(platform, attempt).await? {
            Readiness::Ready => {}
            lost => return Ok(Observation::Standby(lost)),
        }
    }
    // A start that has arrived must not wait for a JobManager that is still booting to name rivals.
    if sent_after.is_some()
        && let started @ Launch::Started(_) = platform.observe_launch(attempt, sent_after).await?
    {
        return Ok(Observation::Launch(started));
    }
    let (rival, launch) = tokio::join!(
        rival(platform, resource, attempt),
        platform.observe_launch(attempt, sent_after)
    );
    Ok(match launch? {
        Launch::NotStarted => rival?.unwrap_or(Observation::Launch(Launch::NotStarted)),
        launch => Observation::Launch(launch),
    })
}

async fn rival(
    platform: &dyn Platform,
    resource: &Resource,
    attempt: &Attempt,
) -> Result<Option<Observation>, Fault> {
    let name = resource.status.job.as_ref().map_or("", |job| &job.name);
    let finding =
        upgrade::rival(attempt, &resource.status, &platform.newcomers(attempt, name).await?);
    Ok(finding.map(|finding| Observation::Interfered(Box::new(finding))))
}
