//! The controller's wiring, one request at a time: observe, decide, store, perform.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::facts::CHECKPOINT_INTERVAL;
use super::story::{Ending, Scenario};
use super::world::{CHECKPOINTS, Release, World};
use super::{Guard, Promise};
use crate::api::{
    Attempt, Cutover, Finding, Line, Move, Period, Phase, Purpose, SnapshotRef, Status, Step, Undo,
};
use crate::evidence::attempt::blank;
use crate::evidence::{Record, expired};
use crate::upgrade::assess::judge_restore;
use crate::upgrade::{
    self, Assessment, Code, Effect, Fault, Fetched, JobState, JobView, Launch, Look, Moved,
    NewestView, Observation, Outlook, Question, Readiness, Resource, Search, StopQuestion, Work,
};

/// A value of the product's, which has no hash of its own.
#[derive(Clone, Debug)]
pub struct Hashed<T>(Arc<T>, u64);

impl<T> Hashed<T> {
    fn by(value: T, text: String) -> Self {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        Self(Arc::new(value), hasher.finish())
    }
}

impl<T> Deref for Hashed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Hash for Hashed<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.1.hash(hasher);
    }
}

impl<T> PartialEq for Hashed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}

impl Hashed<Resource> {
    /// The spec is left out of the hash, since it follows from the story.
    pub fn new(it: Resource) -> Self {
        let meta = (&it.uid, it.generation, it.deleting, &it.request, it.attended_since);
        let text = format!("{meta:?}{:?}", it.status);
        Self::by(it, text)
    }

    fn with(&self, mut status: Status) -> Self {
        forget_words(&mut status);
        if status == self.status {
            return self.clone();
        }
        let Resource { namespace, name, uid, labels, spec, request, .. } = &**self;
        Self::new(Resource {
            namespace: namespace.clone(),
            name: name.clone(),
            uid: uid.clone(),
            labels: labels.clone(),
            spec: spec.clone(),
            request: request.clone(),
            status,
            ..**self
        })
    }
}

/// What only people read steers nothing, and would keep equal states apart.
fn forget_words(status: &mut Status) {
    let never = Timestamp::UNIX_EPOCH;
    status.conditions.truncate(1);
    for ready in &mut status.conditions {
        (ready.reason, ready.message) = Default::default();
        ready.last_transition_time.0 = never;
    }
    status.history.drain(..status.history.len().saturating_sub(1));
    for last in &mut status.history {
        (last.message, last.downtime, last.savepoint) = Default::default();
        (last.started_at.0, last.ended_at.0) = (never, never);
    }
    if let Some(attempt) = &mut status.attempt {
        attempt.phases.iter_mut().for_each(|phase| phase.at.0 = never);
        attempt.trial_took = None;
    }
    status.line.iter_mut().for_each(|line| line.downtimes.clear());
    status.take_back.iter_mut().flat_map(|it| &mut it.cause).for_each(|it| it.message.clear());
    status.findings.retain(Finding::is_error);
    status.findings.iter_mut().for_each(|it| *it = Finding::error(&it.code, ""));
    status.findings.dedup();
    status.last_recovery = None;
}

/// An effect, with the resource that it takes its particulars from.
#[derive(Clone, Debug, Hash, PartialEq)]
pub struct Message {
    pub effect: Effect,
    resource: Hashed<Resource>,
}

impl Message {
    pub fn is_to_kubernetes(&self) -> bool {
        use Effect::*;
        matches!(
            self.effect,
            Fence | FenceTaskManagers | Cancel { .. } | Start | StartTaskManagers | HandOver
        )
    }
}

/// What a crash takes away.
#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct Memory {
    /// A status that the controller has gone on from without storing it.
    pub ahead: Option<Hashed<Resource>>,
    pub outbox: Option<Message>,
    /// The newest checkpoint that the watch has seen, and of which run.
    noted: Option<(String, Timestamp, i64)>,
}

#[derive(Clone, Debug, Hash, PartialEq)]
pub struct System {
    pub world: World,
    pub stored: Hashed<Resource>,
    /// The newest revision of the line.
    pub bucket: Option<Hashed<Line>>,
    pub memory: Memory,
    /// Sent and given up on, and still on its way.
    pub straggler: Option<Message>,
    records: Vec<Hashed<Record>>,
    pub endings: Vec<Ending>,
    /// The last attempt that was refused.
    pub refused: Option<String>,
}

impl System {
    pub fn new(world: World, resource: Resource) -> Self {
        Self {
            world,
            stored: Hashed::new(resource),
            bucket: None,
            memory: Memory::default(),
            straggler: None,
            records: Vec::new(),
            endings: Vec::new(),
            refused: None,
        }
    }

    pub fn resource(&self) -> Hashed<Resource> {
        self.memory.ahead.as_ref().unwrap_or(&self.stored).clone()
    }

    /// The controller's next request, and what it makes of the answer.
    pub fn step(&mut self, scenario: &Scenario) {
        let seen = match self.memory.outbox.take() {
            Some(message) => self.deliver(&message, scenario),
            None => self.observe(scenario).unwrap_or_else(Observation::Fault),
        };
        self.decide(seen, scenario);
    }

    pub fn decide(&mut self, seen: Observation, scenario: &Scenario) {
        let before = self.resource();
        let mut decision = upgrade::decide(&before, seen, self.world.now());
        scenario.without.inspect(|guard| guard.tamper(&mut decision.status));
        let looks_ahead = decision.may_look_ahead();
        let resource = before.with(decision.status);
        self.memory.outbox =
            decision.effect.map(|effect| Message { effect, resource: resource.clone() });
        self.memory.ahead = None;
        if !looks_ahead {
            self.store(resource);
        } else if resource != self.stored {
            self.memory.ahead = Some(resource);
        }
    }

    fn store(&mut self, resource: Hashed<Resource>) {
        let (before, after) = (&self.stored.status, &resource.status);
        match (&before.attempt, &after.attempt, after.phase) {
            (Some(attempt), None, Some(phase)) => {
                let mut record = blank(&resource, after, attempt.started_at.clone());
                let outcome =
                    after.history.last().filter(|_| attempt.purpose != Purpose::Savepoint);
                record.take_status(&attempt.inputs, Some(attempt), after, outcome);
                if let Some(taken) = after
                    .answer
                    .as_ref()
                    .and_then(|it| it.savepoint.as_ref())
                    .filter(|_| outcome.is_none())
                {
                    record.take_request(taken, Timestamp::UNIX_EPOCH);
                }
                let phases = record.attempt.as_ref().map(|it| &it.phases);
                let text =
                    format!("{:?}", (&record.id, &record.started_at, &record.outcome, phases));
                self.records.push(Hashed::by(record, text));
                let has_savepoint = after.answer.iter().any(|it| it.savepoint.is_some());
                self.endings.push(match attempt.purpose {
                    Purpose::Savepoint if has_savepoint => Ending::SavepointTaken,
                    Purpose::Savepoint => Ending::Of(Purpose::Savepoint, Phase::Failed),
                    Purpose::Restore if attempt.from_latest => Ending::OfLatest(phase),
                    purpose => Ending::Of(purpose, phase),
                });
                if phase == Phase::Refused && attempt.purpose != Purpose::Savepoint {
                    self.refused = Some(attempt.id.clone());
                }
            }
            (None, None, Some(phase)) if after.attempts > before.attempts => {
                self.endings.push(Ending::AtOnce(phase))
            }
            _ => {}
        }
        self.stored = resource;
    }

    pub fn deliver(&mut self, message: &Message, scenario: &Scenario) -> Observation {
        let (effect, status) = (message.effect.clone(), &message.resource.status);
        if effect == Effect::SaveLine && scenario.without != Some(Guard::WritingTheLine) {
            let line = status.line.clone().unwrap_or_default();
            if let Some(theirs) = self.newer_than(&line) {
                return Observation::LineMoved(Box::new(theirs));
            }
            let line = Line { revision: line.revision + 1, unsaved: false, ..line };
            let text = format!("{line:?}");
            self.bucket = Some(Hashed::by(line, text));
        }
        match self.world.receive(status, &effect) {
            Ok(()) => Observation::Done(effect),
            Err(fault) => Observation::Failed(effect, fault),
        }
    }

    /// Judges a request as it leaves.
    pub fn require_stored_intent(&mut self) {
        let Some(Message { effect, resource }) = &self.memory.outbox else { return };
        let Some(attempt) = &resource.status.attempt else { return };
        let line = self.bucket.as_deref();
        let claim = line.and_then(|line| line.claim.as_ref());
        let is_in_the_line = match effect {
            Effect::Stop | Effect::Cancel { .. } => {
                claim.is_some_and(|claim| claim.attempt == attempt.id)
            }
            Effect::Start | Effect::ReleaseStandby => {
                line.is_some_and(|line| line.has_run(attempt.job_id()))
            }
            _ => true,
        };
        let is_stored = *effect == Effect::SaveLine || resource.status == self.stored.status;
        let why = "an effect came before its intent was stored";
        self.world.require(is_stored && is_in_the_line, Promise::SameEnding, why);
    }

    fn newer_than(&self, line: &Line) -> Option<Line> {
        self.bucket.as_deref().filter(|it| it.revision > line.revision).cloned()
    }

    fn refresh(&self, resource: &Resource, line: Line) -> Line {
        match self.newer_than(&line) {
            Some(theirs) => upgrade::merge(resource, line, theirs),
            None => line,
        }
    }

    fn observe(&mut self, scenario: &Scenario) -> Result<Observation, Fault> {
        let resource = self.resource();
        let inputs = match upgrade::question(&resource) {
            Question::Nothing | Question::Clearance(..) | Question::Recall(..) => {
                return Ok(Observation::Nothing);
            }
            Question::Step(attempt) => {
                let seen = self.answer(&resource.status, attempt)?;
                return Ok(scenario.without.iter().fold(seen, |it, guard| guard.hide(attempt, it)));
            }
            Question::Survey { inputs, .. } => inputs,
        };
        let own = resource.status.line.clone().filter(|line| !line.runs.is_empty());
        let line = own.map(|it| self.refresh(&resource, it)).or(self.bucket.as_deref().cloned());
        let mut survey = self.world.survey(&inputs, line.as_ref())?;
        survey.line = Ok(line);
        let searched = upgrade::line_to_search(&resource, &survey, self.world.now());
        survey.newest = searched.map(|line| Ok(self.world.newest(&line)));
        Ok(Observation::Survey(Box::new(survey)))
    }

    fn answer(&mut self, status: &Status, attempt: &Attempt) -> Result<Observation, Fault> {
        let (world, found) = (&self.world, attempt.found_job_id());
        let interfered = |finding| Observation::Interfered(Box::new(finding));
        if let Some(finding) = world.interference(attempt).filter(|_| upgrade::can_let_go(attempt))
        {
            return Ok(interfered(finding));
        }
        let rival = || upgrade::rival(attempt, status, &world.newcomers(attempt)).map(interfered);
        let has_standby = world.pods.standby.as_deref() == Some(attempt.job_id());
        let job = |view| Observation::Job(Box::new(view));
        let line = status.line.clone().unwrap_or_default();
        let newest = || match attempt.cutover {
            Cutover::Savepoint => world.newest(&line).sound,
            Cutover::Checkpoint => world.newest(&line.last_checkpoints()).sound,
        };
        let to_secure = |job| {
            Observation::Newest(
                NewestView { snapshot: newest(), copy: Work::NotStarted, job }.into(),
            )
        };
        Ok(match &attempt.step {
            Step::Secure => to_secure(JobView::default()),
            Step::Cutover => Observation::Cutover(world.cutover_view(attempt, &line).into()),
            Step::Fetch => Observation::Fetched(Box::new(Fetched { new: Ok(None), old: Ok(None) })),
            Step::Identify => Observation::Assessed(Assessment::default()),
            Step::Trial => Observation::Trial {
                job: world.job_state(found),
                operation: world.operation(found, &attempt.trial_trigger_id),
            },
            Step::Gate | Step::Verify(_) => self.examine(status, attempt)?,
            Step::TrialMove | Step::Move => self.moved(status, attempt),
            Step::Standby if has_standby => Observation::Standby(Readiness::Ready),
            Step::Standby => Observation::Standby(Readiness::Missing),
            Step::Stop(progress) => {
                let question = StopQuestion::new(attempt, progress, world.now());
                Observation::Stop(Box::new(world.stop_view(attempt, question.was_sent)))
            }
            Step::Fence(_) => rival().unwrap_or(Observation::Fenced(
                !world.pods.job_manager && !world.pods.task_managers,
            )),
            Step::FindLatest => Observation::Latest(newest()),
            Step::Start(it)
                if attempt.uses_standby() && it.requests.unanswered == 0 && !has_standby =>
            {
                Observation::Standby(Readiness::Missing)
            }
            Step::Start(progress) => match world.launch_view(attempt, progress) {
                Launch::NotStarted => rival().unwrap_or(Observation::Launch(Launch::NotStarted)),
                launch => Observation::Launch(launch),
            },
            Step::Confirm(_) => job(world.started_view(attempt.job_id())?),
            Step::CancelFailing | Step::AwaitHistory => match world.cancel_view(attempt, found) {
                view if attempt.needs_a_copy() => to_secure(view),
                view => job(view),
            },
            Step::Cancel(_) => job(world.cancel_view(attempt, attempt.job_id())),
            Step::ClaimLine | Step::ExtendLine | Step::CleanUp(_) => Observation::Nothing,
        })
    }

    fn examine(&mut self, status: &Status, attempt: &Attempt) -> Result<Observation, Fault> {
        let world = &mut self.world;
        let named = match attempt.purpose {
            Purpose::Savepoint => attempt.fallbacks.last(),
            _ => status.savepoint.as_ref(),
        };
        let Some(snapshot) = named.and_then(|it| world.sound(&it.path)).cloned() else {
            return Ok(Observation::Damaged {
                finding: Box::new(Finding::error(Code::SavepointUnsound, "A file is missing.")),
                fallback: attempt
                    .fallbacks
                    .iter()
                    .rfind(|it| world.sound(&it.path).is_some())
                    .cloned(),
            });
        };
        let (is_gate, mut findings) = (attempt.step == Step::Gate, Vec::new());
        if is_gate && attempt.is_restore() {
            let survey = world.survey(&attempt.inputs, status.line.as_ref())?;
            let read = Some(snapshot.reference());
            findings.extend(judge_restore(attempt, status, &survey, read, world.now())?);
        }
        let drops_state = match Release::of(&attempt.inputs.to) {
            _ if upgrade::needs_no_gate(attempt) => false,
            release => {
                release == Release::FailsTheGate
                    || (release == Release::FailsTheFinalGate && !is_gate)
            }
        };
        findings.extend(drops_state.then(|| Finding::error("StateDropped", "It has no heir.")));
        let wants_moved = Release::of(&attempt.inputs.to).needs_a_move();
        let is_gated = !upgrade::needs_no_gate(attempt) && attempt.purpose != Purpose::Savepoint;
        let undoes = !upgrade::moves::wishes(attempt).entries.is_empty();
        let is_one_way = attempt.reverting.undoes
            && world.jobs.last().is_some_and(|job| job.release == Release::IsOneWayAndPoisoned);
        if is_gated && (is_one_way || (snapshot.is_moved && !wants_moved) != undoes) {
            findings.push(Finding::error("OperatorMissing", "It is not as this version has it."));
        }
        let moves =
            is_gated && wants_moved != snapshot.is_moved && attempt.purpose != Purpose::Suspend;
        let can_cut_over = matches!(attempt.purpose, Purpose::Upgrade | Purpose::Revert)
            && !attempt.is_restore()
            && attempt.unfit_checkpoints == 0
            && !attempt.found_checkpoints.unretained;
        world.verified = Some(snapshot.path.clone());
        Ok(Observation::Assessed(Assessment {
            moves: moves.then(Box::default),
            undo: Box::new(Undo {
                moves: Vec::from_iter(moves.then(Move::default)),
                ..Undo::default()
            }),
            cutover: if can_cut_over { attempt.inputs.cutover } else { Cutover::Savepoint },
            checkpoint_id: snapshot.id,
            findings,
            checkpoint_root: Some(CHECKPOINTS.into()),
            checkpoint_interval: Some(CHECKPOINT_INTERVAL),
            ..Assessment::default()
        }))
    }

    fn moved(&mut self, status: &Status, attempt: &Attempt) -> Observation {
        let source = status.savepoint.as_ref().map_or("", |it| &it.path);
        let fails = Release::of(&attempt.inputs.to) == Release::FailsTheFinalMove
            && attempt.step == Step::Move;
        match self.world.sound(&upgrade::moved_directory(attempt, source, "")).cloned() {
            Some(moved) => {
                self.world.verified = Some(moved.path.clone());
                let snapshot =
                    SnapshotRef { moved_from: moved.moved_from.clone(), ..moved.reference() };
                Observation::Moved(Moved { snapshot, entries: 0, took: Period::seconds(0) }.into())
            }
            None if fails || self.world.sound(source).is_none() => Observation::Work(Work::Failed(
                Fault::permanent(Code::MoveFailed, "It failed.", ""),
            )),
            None => Observation::Work(Work::NotStarted),
        }
    }

    /// One look of the watch.
    pub fn look(&mut self, scenario: &Scenario) -> Option<()> {
        let (stored, now) = (self.stored.clone(), self.world.now());
        let (watch, target) = (stored.status.watch.as_ref()?, &stored.spec.as_ref().ok()?.target);
        self.memory
            .noted
            .take_if(|(id, since, _)| (&*id, *since) != (&watch.job_id, watch.since.0));
        let sight = |it: &Resource| self.world.sight(&Search::new(target, it.status.line.as_ref()));
        let (mut resource, mut noted) = (Resource::clone(&stored), self.memory.noted.clone());
        let mut sighting = sight(&resource);
        if sighting.as_ref().is_ok_and(|it| !it.job.iter().any(|job| job.job_id == watch.job_id)) {
            let line = Some(self.refresh(&resource, resource.status.line.clone()?));
            if line != resource.status.line {
                (resource.status.line, noted) = (line, None);
                sighting = sight(&resource);
            }
        }
        let newest =
            sighting.as_ref().ok().and_then(|it| it.job.as_ref().ok()?.newest_checkpoint());
        let look = match sighting {
            Ok(sighting) => Look::Seen(Box::new(sighting), noted.as_ref().map(|it| it.2)),
            Err(_) => Look::SilentSince(Timestamp::UNIX_EPOCH),
        };
        let (mut status, outlook) = upgrade::watch(&resource, target, look, now);
        scenario.without.inspect(|guard| guard.tamper(&mut status));
        if outlook == Outlook::Quiet {
            noted = newest.map(|id| (watch.job_id.clone(), watch.since.0, id));
        }
        (self.stored, self.memory.noted) = (stored.with(status), noted);
        Some(())
    }

    pub fn sweep(&mut self, scenario: &Scenario) {
        let Resource { spec: Ok(spec), status: status @ Status { line: Some(line), .. }, .. } =
            &*self.stored
        else {
            return;
        };
        let records: Vec<_> = self.records.iter().map(Deref::deref).collect();
        let directories = match scenario.without {
            Some(Guard::SparingWhatIsNeeded) => {
                records.iter().filter_map(|it| it.attempt.as_ref()?.directory.clone()).collect()
            }
            _ => expired(&records, spec, status, self.world.now()).directories,
        };
        for directory in directories {
            self.world.delete(&directory, line);
        }
    }
}

impl Guard {
    fn hide(self, attempt: &Attempt, seen: Observation) -> Observation {
        match (self, seen) {
            (Self::VerifyingFiles, Observation::Damaged { .. }) => {
                Observation::Assessed(Assessment::default())
            }
            (Self::Gating, Observation::Assessed(it)) if attempt.step == Step::Gate => {
                Observation::Assessed(Assessment { findings: Vec::new(), ..it })
            }
            (Self::AwaitingTheEnd, Observation::Job(view))
                if matches!(attempt.step, Step::Cancel(_)) =>
            {
                Observation::Job(Box::new(JobView { state: JobState::Cancelled, ..*view }))
            }
            (Self::Securing, Observation::Newest(it)) => {
                Observation::Newest(NewestView { snapshot: None, ..*it }.into())
            }
            (Self::FindingTheLast, Observation::Latest(_)) => Observation::Latest(None),
            (Self::Fencing, Observation::Fenced(_)) => Observation::Fenced(true),
            (Self::LookingForCopies, Observation::Interfered(_)) => {
                Observation::Launch(Launch::NotStarted)
            }
            (_, seen) => seen,
        }
    }

    fn tamper(self, status: &mut Status) {
        match (self, &mut status.attempt, &mut status.line) {
            (Self::WaitingOutTheCache, Some(it), _) => it.cluster.cache_time = Period::seconds(0),
            (Self::CountingRequests, Some(Attempt { step: Step::Start(it), .. }), _) => {
                it.requests.unanswered = 0
            }
            (Self::KeepingLosses, _, Some(line)) => {
                line.runs.iter_mut().for_each(|run| run.loss = None)
            }
            _ => {}
        }
    }
}
