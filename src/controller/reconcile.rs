//! One pass over one resource.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use tokio::sync::SemaphorePermit;
use tracing::Instrument;

use super::store::{self, Error, Stored};
use super::watched::Watched;
use super::{Context, effects, lock, observe, record, watch};
use crate::api::{REQUEST_ANNOTATION, Status};
use crate::platform::secrets;
use crate::upgrade::{self, Decision, Effect, Resource};

/// A shorter wait is spent in the pass itself, since the job may be down meanwhile.
const SHORT_WAIT: Duration = Duration::from_millis(200);
/// A pass keeps its turn for this long, or a whole fleet would be waiting for its writes at once.
/// Any longer, and a slow Flink would hold up the others.
const LONGEST_TURN: Duration = Duration::from_millis(500);
const ERROR_WAIT: Duration = Duration::from_secs(2);
/// Events expire after an hour.
const REMINDER: Duration = Duration::from_secs(600);

/// When each resource is next due. Our own status writes come back as changes, and must not cut
/// a wait short.
#[derive(Default)]
pub struct Schedule(Mutex<HashMap<String, (Edition, Instant)>>);

#[derive(PartialEq)]
struct Edition {
    uid: Option<String>,
    generation: Option<i64>,
    deleting: bool,
    request: Option<String>,
}

impl Schedule {
    fn remaining(&self, key: &str, edition: &Edition) -> Option<Duration> {
        let schedule = lock(&self.0);
        let (_, due) = schedule.get(key).filter(|(scheduled, _)| scheduled == edition)?;
        due.checked_duration_since(Instant::now())
    }

    fn is_for(&self, key: &str, edition: &Edition) -> bool {
        lock(&self.0).get(key).is_some_and(|(scheduled, _)| scheduled == edition)
    }

    fn set(&self, key: String, edition: Edition, wait: Duration) -> Action {
        lock(&self.0).insert(key, (edition, Instant::now() + wait));
        Action::requeue(wait)
    }

    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }
}

pub async fn reconcile(watched: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    let (namespace, name) = (watched.namespace().unwrap_or_default(), watched.name_any());
    let key = store::key(&namespace, &name);
    let edition = Edition {
        uid: watched.uid(),
        generation: watched.metadata.generation,
        deleting: watched.metadata.deletion_timestamp.is_some(),
        request: watched.annotations().get(REQUEST_ANNOTATION).cloned(),
    };
    if let Some(remaining) = context.schedule.remaining(&key, &edition) {
        return Ok(Action::requeue(remaining));
    }
    if context.schedule.is_for(&key, &edition)
        && let Some(wait) = wait_unread(&context, &key).await
    {
        return Ok(context.schedule.set(key, edition, wait));
    }
    context.schedule.forget(&key);
    // Those whose turn it is are few, and their jobs may be down.
    let is_running = lock(&context.queue).is_running(&key);
    let turn = match is_running {
        true => None,
        false => match context.turns.take().await {
            Ok(turn) => Some(turn),
            Err(wait) => return Ok(Action::requeue(wait)),
        },
    };
    // Boxed, so that the passes that wait for their turn take little memory.
    Ok(match Box::pin(pass(&context, &namespace, &name, turn)).await? {
        None => Action::await_change(),
        Some(wait) => context.schedule.set(key, edition, wait),
    })
}

/// How much longer an unchanged resource can do without a pass, and so without the API server.
async fn wait_unread(context: &Context, key: &str) -> Option<Duration> {
    let queued = lock(&context.queue).wait_for(key);
    match queued {
        Some(wait) if !context.watches.is_due(key) => Some(wait),
        _ if let Some(wait) = context.absent.quick_look(key, &context.looks).await => Some(wait),
        _ => watch::quick_look(context, key).await,
    }
}

async fn pass(
    context: &Context,
    namespace: &str,
    name: &str,
    turn: Option<SemaphorePermit<'_>>,
) -> Result<Option<Duration>, Error> {
    let Some(mut stored) = Stored::read(&context.client, namespace, name).await? else {
        context.forget(namespace, name);
        return Ok(None);
    };
    let span = tracing::info_span!("upgrade", %namespace, %name);
    let turn = turn.filter(|_| stored.resource.status.attempt.is_none());
    let mut work = Box::pin(advance(context, &mut stored).instrument(span));
    let quick = tokio::time::timeout(LONGEST_TURN, &mut work).await;
    drop(turn);
    match quick {
        Ok(outcome) => outcome,
        Err(_) => work.await,
    }
}

pub fn after_error(watched: Arc<Watched>, error: &Error, context: Arc<Context>) -> Action {
    if error.is_conflict() {
        return Action::requeue(Duration::ZERO);
    }
    if let Error::Status(reference, _) = error {
        context.events.not_understood(reference, &error.to_string());
        return Action::requeue(REMINDER);
    }
    let (namespace, name) = (watched.namespace().unwrap_or_default(), watched.name_any());
    tracing::warn!(namespace, name, %error, "reconciling failed and is retried");
    Action::requeue(ERROR_WAIT)
}

/// Takes steps until there is something to wait for. Each part is boxed, so that a pass holds only
/// the memory of the one that it is in.
async fn advance(context: &Context, stored: &mut Stored) -> Result<Option<Duration>, Error> {
    context.note(&stored.resource);
    // The log may have something to say before any status is stored.
    secrets::remember(&secrets::in_versions(
        stored.resource.spec.as_ref().ok(),
        &stored.resource.status,
    ));
    let mut result = None;
    loop {
        if upgrade::question(&stored.resource) != upgrade::Question::Nothing {
            context.watches.wake(&stored.resource.key());
        }
        let observation = match result.take() {
            Some(result) => result,
            None => Box::pin(observe::answer(context, &stored.resource)).await,
        };
        let decision = Box::new(upgrade::decide(&stored.resource, observation, store::now()));
        let (effect, wait) = Box::pin(store_decision(context, stored, decision)).await?;
        match (effect, wait) {
            (Some(effect), _) => {
                result = Some(Box::pin(effects::perform(context, &stored.resource, effect)).await)
            }
            (_, Some(wait)) if wait <= SHORT_WAIT => tokio::time::sleep(wait).await,
            _ if stored.resource.status.attempt.is_some() || stored.resource.deleting => {
                return Ok(wait);
            }
            _ => return Box::pin(rest(context, stored, wait)).await,
        }
    }
}

/// Stores the decision, or a later one. While the job is down, a step that has its answer at once
/// and no effect is not worth a write of its own: a crash there only repeats the question.
async fn store_decision(
    context: &Context,
    stored: &mut Stored,
    mut decision: Box<Decision>,
) -> Result<(Option<Effect>, Option<Duration>), Error> {
    let mut passed = Vec::new();
    while decision.may_look_ahead() {
        let next =
            Box::new(Resource { status: decision.status.clone(), ..stored.resource.clone() });
        let mut answer = Box::pin(async {
            match decision.effect.clone() {
                Some(effect) => effects::perform(context, &next, effect).await,
                None => observe::answer(context, &next).await,
            }
        });
        let observation = match tokio::time::timeout(SHORT_WAIT, &mut answer).await {
            Ok(observation) => {
                passed.push(next.status.clone());
                observation
            }
            Err(_) => {
                let write = commit(
                    context,
                    stored,
                    std::mem::take(&mut passed),
                    next.status.clone().into(),
                );
                tokio::try_join!(write, async { Ok((&mut answer).await) })?.1
            }
        };
        drop(answer);
        *decision = upgrade::decide(&next, observation, store::now());
    }
    let Decision { status, effect, wait } = *decision;
    commit(context, stored, passed, Box::new(status)).await?;
    Ok((effect, wait))
}

/// Keeps an eye on the job. `wait` is when the protocol wants to look again, if it does.
async fn rest(
    context: &Context,
    stored: &mut Stored,
    wait: Option<Duration>,
) -> Result<Option<Duration>, Error> {
    let (status, next_look) = watch::look(context, &stored.resource, wait.is_none()).await;
    // The protocol saves a line that has changed, and sees to a savepoint or rollback that is due.
    let before = &stored.resource.status;
    let has_changed = status.as_ref().is_some_and(|it| {
        it.line != before.line || it.schedule != before.schedule || it.phase != before.phase
    });
    if let Some(status) = status {
        commit(context, stored, Vec::new(), Box::new(status)).await?;
    }
    if has_changed {
        context.watches.wake(&stored.resource.key());
    }
    // The queue knows when to ask again.
    let soon = has_changed || stored.resource.status.queued_at.is_some();
    Ok([wait, next_look, soon.then_some(SHORT_WAIT)].into_iter().flatten().min())
}

/// Stores the status, and only then tells of it and of those that were `passed` on the way.
async fn commit(
    context: &Context,
    stored: &mut Stored,
    mut passed: Vec<Status>,
    mut status: Box<Status>,
) -> Result<(), Error> {
    let must_stay = upgrade::must_stay(&status);
    if must_stay {
        stored.set_finalizer(true).await?;
    }
    let mut ended = None;
    context.omitted.take_from(&stored.resource.key(), &mut status);
    if differs_once_masked(&mut stored.resource, &mut status) {
        let before = Box::new(stored.resource.status.clone());
        Box::pin(context.platforms.learn_variables(&stored.resource)).await;
        Box::pin(record::before_storing(context, &stored.resource, &mut status)).await;
        let has_ended = status.history.last() != before.history.last();
        // The record has added findings, and may have learned of more secrets.
        let mask = secrets::of(&stored.resource);
        passed.iter_mut().chain([&mut *status]).for_each(|it| upgrade::mask_status(it, &mask));
        ended = before.attempt.as_ref().filter(|_| has_ended).map(|it| it.bounds.clone());
        stored.write_status(status).await?;
        if stored.resource.status.attempt.is_none() {
            context.tasks.forget(&stored.resource.key());
        }
        let all: Vec<_> =
            [&*before].into_iter().chain(&passed).chain([&stored.resource.status]).collect();
        for (before, after) in all.iter().zip(&all[1..]) {
            context.metrics.record(before, after, Timestamp::now());
            context.events.publish(stored.reference(), before, after);
        }
    }
    if stored.resource.status.attempt.is_none() {
        context.omitted.forget(&stored.resource.key());
    }
    context.note(&stored.resource);
    context.absent.note(&stored.resource);
    context.metrics.show(&stored.resource);
    if !must_stay {
        stored.set_finalizer(false).await?;
    }
    // Deleting a resource deletes no savepoint, not even a trial.
    if let (Some(bounds), Ok(spec), false) =
        (ended, &stored.resource.spec, stored.resource.deleting)
    {
        let platforms = context.within(&stored.resource, &bounds);
        Box::pin(record::sweep(&platforms, spec, &stored.resource.status)).await;
    }
    Ok(())
}

/// Masks both alike. Otherwise a fault that repeats would pass for a change, and an old ending for
/// a new one.
fn differs_once_masked(resource: &mut Resource, next: &mut Status) -> bool {
    if *next == resource.status {
        return false;
    }
    let mask = secrets::of(resource);
    upgrade::mask_status(next, &mask);
    let differs = *next != resource.status;
    upgrade::mask_status(&mut resource.status, &mask);
    differs
}
