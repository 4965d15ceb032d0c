//! Fetches, probes, moves and copies, which can take minutes. An effect starts one, and observations poll it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tracing::Instrument;

use super::lock;
use super::moving::Move;
use crate::api::{Attempt, Finding, Purpose, Role};
use crate::gate::{Description, Moves, Report};
use crate::platform::{Platforms, ProbeOrder};
use crate::probe::SavedHeaders;
use crate::savepoint::Snapshot;
use crate::savepoint::sample::Sample;
use crate::storage::{Depth, ErrorKind, Loaded, Location};
use crate::upgrade::{self, Code, Digest, Fault, Fetched, Moved, Resource, Work};

/// Each call has its own deadline. This one is for whatever they add up to.
const DEADLINE: Duration = Duration::from_secs(30 * 60);
/// A poll waits this long for the result, which is then seen the moment that it is there.
const POLL: Duration = Duration::from_millis(750);
/// Before a passing fault is told, and so tried again.
const BACKOFF: Duration = Duration::from_millis(500);

/// The one piece of work that each resource has. All of it can be lost, and is then done again.
#[derive(Default)]
pub struct Tasks(Mutex<HashMap<String, Task>>);

struct Task {
    attempt: String,
    /// The snapshot that a probe is for.
    subject: Option<String>,
    outcome: watch::Receiver<Option<Result<Outcome, Fault>>>,
    handle: AbortHandle,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

#[derive(Clone)]
enum Outcome {
    Fetched(Box<Fetched>),
    Probed(Arc<Probed>),
    Moved(Box<Moved>),
    Copied,
}

pub struct Probed {
    /// As it was read for the probe, since Flink may delete a checkpoint meanwhile.
    pub loaded: Option<Loaded>,
    pub saved: SavedHeaders,
    pub new: Report,
    pub old: Option<Report>,
}

fn subject(resource: &Resource) -> Option<String> {
    Some(resource.status.savepoint.as_ref().map(|it| it.path.clone()).unwrap_or_default())
}

/// Each step verifies its moved snapshot anew, even one that is there already.
fn move_subject(resource: &Resource, attempt: &Attempt) -> Option<String> {
    subject(resource).map(|path| format!("{path} {}", attempt.step_started_at.0.as_millisecond()))
}

impl Tasks {
    pub fn start_fetch(&self, platforms: Platforms, resource: &Resource, attempt: &Attempt) {
        let work = fetch(platforms, resource.namespace.clone(), attempt.clone());
        self.start(resource, attempt, None, work);
    }

    pub fn start_probe(&self, platforms: Platforms, resource: &Resource, attempt: &Attempt) {
        let path = resource.status.savepoint.as_ref().map(|it| it.path.clone());
        let is_urgent = upgrade::holds_job(&resource.status) || attempt.is_restore();
        let work = probe(platforms, resource.namespace.clone(), attempt.clone(), path, is_urgent);
        self.start(resource, attempt, subject(resource), async { work.await.map(Outcome::Probed) });
    }

    pub fn start_move(
        &self,
        platforms: Platforms,
        resource: &Resource,
        attempt: &Attempt,
        probed: Option<Arc<Probed>>,
    ) {
        let work = Move {
            platforms,
            namespace: resource.namespace.clone(),
            attempt: attempt.clone(),
            path: subject(resource).unwrap_or_default(),
            digest: resource.status.moves.iter().map(|moves| &*moves.digest).collect(),
            probed,
        };
        let work = async { work.run().await.map(|moved| Outcome::Moved(moved.into())) };
        self.start(resource, attempt, move_subject(resource, attempt), work);
    }

    pub async fn moved(&self, resource: &Resource, attempt: &Attempt) -> Result<Box<Moved>, Work> {
        match self.poll(resource, attempt, move_subject(resource, attempt)).await? {
            Outcome::Moved(moved) => Ok(moved),
            _ => Err(Work::NotStarted),
        }
    }

    pub fn start_copy(
        &self,
        platforms: Platforms,
        resource: &Resource,
        attempt: &Attempt,
        checkpoint: &str,
    ) {
        let ([target, pool], source) =
            (upgrade::copy_directories(attempt, checkpoint), checkpoint.to_owned());
        let copy = async move {
            let [source, target, pool] = [source, target, pool].map(|it| Location::parse(&it));
            platforms.storage().copy_checkpoint(&source?, &target?, &pool?).await
        };
        let fault = |error: crate::storage::Error| match Fault::of_storage(
            &error,
            Code::CheckpointNotRetained,
        ) {
            // The job has replaced it.
            fault if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsound) => {
                fault.into_transient()
            }
            fault => fault,
        };
        let work = async move { copy.await.map(|()| Outcome::Copied).map_err(fault) };
        self.start(resource, attempt, Some(checkpoint.to_owned()), work);
    }

    /// One that is done shows in the store.
    pub async fn copy_of(&self, resource: &Resource, attempt: &Attempt, checkpoint: &str) -> Work {
        self.poll(resource, attempt, Some(checkpoint.to_owned()))
            .await
            .err()
            .unwrap_or(Work::Running)
    }

    fn start(
        &self,
        resource: &Resource,
        attempt: &Attempt,
        subject: Option<String>,
        work: impl Future<Output = Result<Outcome, Fault>> + Send + 'static,
    ) {
        let (sender, outcome) = watch::channel(None);
        let deadline = DEADLINE.saturating_add(attempt.inputs.savepoint.timeout.0.unsigned_abs());
        let task = async move {
            let late = |_| Err(Fault::transient(Code::TimedOut, "The target took too long."));
            let result = tokio::time::timeout(deadline, work).await.unwrap_or_else(late);
            if result.as_ref().is_err_and(|fault| !fault.is_permanent()) {
                tokio::time::sleep(BACKOFF).await;
            }
            sender.send_replace(Some(result));
        };
        let handle = tokio::spawn(task.in_current_span()).abort_handle();
        lock(&self.0)
            .insert(resource.key(), Task { attempt: attempt.id.clone(), subject, outcome, handle });
    }

    pub async fn fetched(
        &self,
        resource: &Resource,
        attempt: &Attempt,
    ) -> Result<Box<Fetched>, Work> {
        match self.poll(resource, attempt, None).await? {
            Outcome::Fetched(fetched) => Ok(fetched),
            _ => Err(Work::NotStarted),
        }
    }

    /// The probe for the status's savepoint.
    pub async fn probed(
        &self,
        resource: &Resource,
        attempt: &Attempt,
    ) -> Result<Arc<Probed>, Work> {
        match self.poll(resource, attempt, subject(resource)).await? {
            Outcome::Probed(probed) => Ok(probed),
            _ => Err(Work::NotStarted),
        }
    }

    /// The attempt's last probe, whatever snapshot it was for.
    pub fn last_probe(&self, resource: &Resource, attempt: &Attempt) -> Option<Arc<Probed>> {
        let tasks = lock(&self.0);
        let task = tasks.get(&resource.key()).filter(|task| task.attempt == attempt.id)?;
        let outcome = task.outcome.borrow().clone();
        if let Ok(Outcome::Probed(probed)) = outcome? { Some(probed) } else { None }
    }

    pub fn new_version(&self, resource: &Resource, attempt: &Attempt) -> Option<Description> {
        self.last_probe(resource, attempt)?.new.description().cloned()
    }

    /// Ends the work, and keeps its result for the record.
    pub fn abort(&self, key: &str) {
        lock(&self.0).get(key).inspect(|task| task.handle.abort());
    }

    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }

    async fn poll(
        &self,
        resource: &Resource,
        attempt: &Attempt,
        subject: Option<String>,
    ) -> Result<Outcome, Work> {
        let is_wanted = |task: &&Task| task.attempt == attempt.id && task.subject == subject;
        let outcome =
            lock(&self.0).get(&resource.key()).filter(is_wanted).map(|it| it.outcome.clone());
        let mut outcome = outcome.ok_or(Work::NotStarted)?;
        let done = tokio::time::timeout(POLL, outcome.wait_for(Option::is_some)).await;
        let result = done.map_err(|_| Work::Running)?.ok().and_then(|it| it.clone());
        result.ok_or(Work::NotStarted)?.map_err(Work::Failed)
    }
}

async fn fetch(
    platforms: Platforms,
    namespace: String,
    attempt: Attempt,
) -> Result<Outcome, Fault> {
    let platform = platforms.open(&namespace, &attempt.inputs).await?;
    let new = unless_transient(platform.fetch(&attempt, Role::New).await)?;
    let old = match attempt.probes_previous() {
        true => unless_transient(platform.fetch(&attempt, Role::Old).await)?,
        false => Ok(attempt.previous.as_ref().and_then(|version| version.sha256.clone())),
    };
    Ok(Outcome::Fetched(Box::new(Fetched { new, old })))
}

/// Lets a passing fault through, so that the fetch is tried again.
fn unless_transient(result: Result<Digest, Fault>) -> Result<Result<Digest, Finding>, Fault> {
    match result {
        Err(fault) if !fault.is_permanent() => Err(fault),
        result => Ok(result.map_err(|fault| *fault.finding)),
    }
}

pub async fn probe(
    platforms: Platforms,
    namespace: String,
    attempt: Attempt,
    path: Option<String>,
    is_urgent: bool,
) -> Result<Arc<Probed>, Fault> {
    let platform = platforms.open(&namespace, &attempt.inputs).await?;
    let reads_state = !matches!(attempt.purpose, Purpose::Adopt | Purpose::Savepoint);
    let mut loaded = match path.filter(|_| reads_state) {
        Some(path) => Some(read(&platforms, &path, Depth::Entries).await?),
        None => None,
    };
    let sample = loaded.as_mut().map(|it| take_sample(it, &attempt)).unwrap_or_default().into();
    let saved = loaded.as_ref().map(|it| SavedHeaders::of(&it.snapshot)).unwrap_or_default();
    let order = ProbeOrder { sample, is_urgent, ..ProbeOrder::new(&attempt, &saved) };
    if attempt.purpose == Purpose::Savepoint {
        // Such an attempt has no later step to tidy up in.
        let running = platform.describe(&attempt, Role::Old, &order).await;
        platform.clean_up(&attempt).await?;
        let error = "its version is not known. Name that in `from`.".to_owned();
        let new = running?.unwrap_or(Report::Unavailable { error });
        return Ok(Arc::new(Probed { loaded, saved, new, old: None }));
    }
    let old = async {
        if !attempt.probes_previous() {
            return Ok(None);
        }
        match platform.describe(&attempt, Role::Old, &order).await {
            // Whether that matters is for the gate to say.
            Err(fault) if fault.is_permanent() => {
                Ok(Some(Report::Unavailable { error: fault.finding.message }))
            }
            report => report,
        }
    };
    let silence = || Report::Unavailable { error: "the target gave no report".into() };
    let describe_new = async |moves: &Moves| {
        let order = ProbeOrder { moves: moves.clone().into(), ..order.clone() };
        Ok::<_, Fault>(
            platform.describe(&attempt, Role::New, &order).await?.unwrap_or_else(silence),
        )
    };
    let nothing = Snapshot::default();
    let snapshot = loaded.as_ref().map_or(&nothing, |loaded| &loaded.snapshot);
    let foreseen = upgrade::plan_moves(&attempt, snapshot, &silence(), None);
    let (mut new, old) = tokio::try_join!(describe_new(&foreseen), old)?;
    // Some moves follow only from both graphs.
    let moves = upgrade::plan_moves(&attempt, snapshot, &new, old.as_ref());
    if new.description().is_some() && !moves.reads_like(&foreseen, snapshot) {
        new = describe_new(&moves).await?;
    }
    Ok(Arc::new(Probed { loaded, saved, new, old }))
}

/// The entries are not kept beyond the probe. They were read with the controller's rights, so unless
/// the job has just written them, it must open them with its own.
fn take_sample(loaded: &mut Loaded, attempt: &Attempt) -> Sample {
    let is_own = Location::parse(&attempt.directory).is_ok_and(|it| it.contains(&loaded.directory));
    let locked_by = (!is_own).then(|| loaded.directory.join("_metadata").redacted());
    Sample { locked_by, ..std::mem::take(&mut loaded.sample) }
}

pub async fn read(platforms: &Platforms, path: &str, depth: Depth) -> Result<Loaded, Fault> {
    let fault = |error| Fault::of_storage(&error, Code::SavepointUnsound);
    let location = Location::parse(path).map_err(fault)?;
    platforms.storage().read_snapshot(&location, depth).await.map_err(fault)
}
