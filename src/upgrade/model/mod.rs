//! A model check of [`decide`]: every order of controller steps, Flink's own progress and a bounded
//! number of faults, for one attempt.
//!
//! The clock stands still, and time passes by moving the stored instants back.

mod pods;
mod world;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use pods::{Pods, Standby};
use serde_json::json;
use stateright::{Checker, Model, Property};
use world::{Event, Message, Release, World};

use super::{
    Code, Effect, Fault, FaultKind, JobState, Observation, Question, Resource, StopView, decide,
    holds_job, question,
};
use crate::api::{Finding, OnFailure, Period, Phase, Request, Role, Spec, Status, Step, Verb};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const A_WHILE: SignedDuration = SignedDuration::from_secs(200);
const TOO_LONG: SignedDuration = SignedDuration::from_hours(1);

/// A safeguard to take out, by hiding from the protocol what it rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Guard {
    WaitingOutTheCache,
    CountingRequests,
    NoticingLostHistory,
    AwaitingTheEnd,
    VerifyingFiles,
    FencingTheOldPods,
    HoldingRepeatsBack,
    ReadingLostCheckpoints,
}

struct Protocol {
    faults: u8,
    without: Option<Guard>,
}

#[derive(Clone, Debug)]
struct State {
    resource: Arc<Resource>,
    /// A hash of the resource, which is slow to compute.
    digest: u64,
    world: World,
    /// Decided and stored, and not yet sent.
    outbox: Option<Message>,
    /// Sent and given up on, and still on its way.
    straggler: Option<Message>,
    faults_left: u8,
    /// Whether every fault so far was of the kind that must not change the ending.
    benign: bool,
    /// Whether every fault so far was that, an edit or a deletion.
    mild: bool,
    just_faulted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Pass,
    Send,
    StragglerArrives,
    Flink(Event),
    TimePasses,
    // The faults.
    Crash,
    ReplyIsLost,
    RequestIsDelayed,
    StaleRead,
    TargetIsDown,
    Mishap(Event),
    LimitRunsOut,
    Edit,
    Abort,
    Delete,
}

impl State {
    fn key(&self) -> impl Hash + PartialEq {
        let faults = (self.faults_left, self.benign, self.mild);
        (self.digest, &self.world, &self.outbox, &self.straggler, faults)
    }

    fn change(&mut self, edit: impl FnOnce(&mut Resource)) {
        let mut resource = Resource::clone(&self.resource);
        edit(&mut resource);
        // Words and the history steer nothing.
        let status = &mut resource.status;
        status.conditions.clear();
        status.history.clear();
        status.watch = None;
        status.attempt.iter_mut().for_each(|attempt| attempt.phases.clear());
        status
            .findings
            .retain(|finding| finding.code == Code::NotRestored.as_ref() || finding.is_error());
        status.findings.iter_mut().for_each(|f| *f = Finding::error(&f.code, ""));
        if resource != *self.resource {
            let mut hasher = std::hash::DefaultHasher::new();
            let Resource { generation, deleting, status, request, .. } = &resource;
            (generation, deleting, request.is_some(), serde_json::to_vec(status).unwrap())
                .hash(&mut hasher);
            (self.digest, self.resource) = (hasher.finish(), Arc::new(resource));
        }
    }

    fn has_ended(&self) -> bool {
        let status = &self.resource.status;
        // With no job to be found, a resource waits for good.
        let nothing_to_do = self.resource.deleting || self.world.active().next().is_none();
        status.attempt.is_none() && (status.attempts > 0 || nothing_to_do)
    }
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key().hash(hasher);
    }
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Protocol {
    fn observe(&self, state: &mut State) -> Observation {
        let resource = state.resource.clone();
        let seen = match question(&resource) {
            Question::Nothing | Question::Clearance(..) => Observation::Nothing,
            Question::Survey(..) => state.world.survey(),
            Question::Step(attempt) => state.world.observe(attempt),
        };
        match (self.without, seen) {
            (Some(Guard::WaitingOutTheCache), Observation::Survey(mut survey)) => {
                survey.cluster.cache_time = Period::seconds(0);
                Observation::Survey(survey)
            }
            (Some(Guard::NoticingLostHistory), Observation::Start { job, .. }) => {
                Observation::Start { job, remembers: true }
            }
            (Some(Guard::AwaitingTheEnd), Observation::Job(mut view))
                if resource.status.attempt.as_ref().is_some_and(|a| a.step == Step::Cancel) =>
            {
                view.state = JobState::Cancelled;
                Observation::Job(view)
            }
            (Some(Guard::VerifyingFiles), Observation::Unsound { .. }) => {
                world::assessed(("", 10), true)
            }
            (Some(Guard::FencingTheOldPods), Observation::Retired(_)) => Observation::Retired(true),
            (Some(Guard::ReadingLostCheckpoints), Observation::Stop(view)) => {
                Observation::Stop(StopView { last_checkpoint: Ok(None), ..view })
            }
            (_, seen) => seen,
        }
    }

    fn store(&self, state: &mut State, observation: Observation) {
        let mut decision = decide(&state.resource, observation, NOW);
        if let (Some(Guard::CountingRequests), Some(attempt)) =
            (self.without, &mut decision.status.attempt)
        {
            attempt.progress.unanswered = 0;
        }
        // Holding a repeat back is a second look at the history.
        let minds_repeats =
            !matches!(self.without, Some(Guard::HoldingRepeatsBack | Guard::NoticingLostHistory));
        state.outbox =
            decision.effect.zip(decision.status.attempt.as_ref()).map(|(effect, attempt)| {
                Message {
                    effect,
                    job: attempt.subject_job_id().to_owned(),
                    new: attempt.role == Role::New,
                    to_standby: attempt.uses_standby(),
                    is_repeat: attempt.progress.unanswered > 1 && minds_repeats,
                    confirming: attempt.step == Step::Confirm,
                    savepoint: decision
                        .status
                        .savepoint
                        .as_ref()
                        .map(|savepoint| savepoint.path.clone()),
                }
            });
        state.change(|resource| resource.status = decision.status);
    }

    fn act(&self, state: &mut State, action: Action) -> Option<()> {
        let silence = |kind| Fault::new(kind, Finding::error(Code::FlinkUnreachable, "silence"));
        match action {
            Action::Pass => {
                let observation = self.observe(state);
                self.store(state, observation);
            }
            Action::Send => {
                if let Err(fault) = state.world.receive(&state.outbox.take()?) {
                    self.store(state, Observation::EffectFailed(fault));
                }
            }
            Action::ReplyIsLost | Action::RequestIsDelayed => {
                let message = state.outbox.take()?;
                match action {
                    Action::ReplyIsLost => drop(state.world.receive(&message)),
                    _ => state.straggler = Some(message),
                }
                self.store(state, Observation::EffectFailed(silence(FaultKind::Unanswered)));
            }
            Action::StragglerArrives => drop(state.world.receive(&state.straggler.take()?)),
            Action::Crash => drop(state.outbox.take()?),
            // A pass on a status that will be out of date by the time that its effect is sent. Had
            // it changed the status, its write would fail; otherwise nothing holds the effect back.
            Action::StaleRead => {
                let mut rival = state.clone();
                self.act(&mut rival, Action::Pass);
                state.straggler = Some(rival.outbox.filter(|_| rival.digest == state.digest)?);
            }
            Action::TargetIsDown => {
                self.store(state, Observation::Fault(silence(FaultKind::Transient)))
            }
            Action::Mishap(event @ (Event::JobManagerRestarts | Event::JobManagerFailsOver)) => {
                // A submission names an upload, which the next JobManager does not have.
                state
                    .straggler
                    .take_if(|it| it.effect == Effect::Start && state.world.pods.is_none());
                state.world.happen(event);
            }
            Action::Flink(event) | Action::Mishap(event) => state.world.happen(event),
            Action::TimePasses | Action::LimitRunsOut => {
                state.world.refresh_caches();
                state.change(|resource| {
                    let Some(attempt) = &mut resource.status.attempt else { return };
                    attempt
                        .progress
                        .steady_since
                        .iter_mut()
                        .for_each(|since| since.0 = NOW - A_WHILE);
                    if action == Action::LimitRunsOut {
                        attempt.step_started_at.0 = NOW - TOO_LONG;
                    }
                });
            }
            Action::Edit => state.change(|resource| resource.generation = 2),
            Action::Delete => state.change(|resource| resource.deleting = true),
            Action::Abort => {
                let token = state.resource.status.attempt.as_ref()?.id.clone();
                state.change(|resource| {
                    resource.request = Some(Request { verb: Verb::Abort, token })
                });
            }
        }
        Some(())
    }

    fn fault_free(state: &State) -> Vec<Action> {
        let mut actions =
            Vec::from_iter(state.straggler.as_ref().map(|_| Action::StragglerArrives));
        actions.extend(state.world.progress().into_iter().map(Action::Flink));
        match &state.outbox {
            Some(_) => actions.push(Action::Send),
            None if !state.has_ended() => actions.push(Action::Pass),
            None => {}
        }
        // What the protocol assumes: a request that has been overtaken arrives within three minutes.
        actions.extend(state.straggler.is_none().then_some(Action::TimePasses));
        actions
    }

    /// Runs on fairly and without faults. Limits run out only when nothing else can happen.
    fn settle(&self, mut state: State) -> Option<State> {
        for _ in 0..100 {
            if state.has_ended() {
                return Some(state);
            }
            let before = state.clone();
            for action in Self::fault_free(&state) {
                self.act(&mut state, action);
            }
            self.act(&mut state, Action::Send);
            if state == before {
                self.act(&mut state, Action::LimitRunsOut);
            }
        }
        None
    }
}

/// The ending that an attempt has without faults, where that does not depend on timing.
fn ends_as_usual(state: &State) -> bool {
    let rolls_back =
        state.resource.spec.as_ref().is_ok_and(|s| s.on_failure == OnFailure::Rollback);
    let running: Vec<_> = state.world.active().map(|job| job.new).collect();
    let ending = (state.resource.status.phase, &running[..]);
    match state.world.release {
        Release::Works => ending == (Some(Phase::Succeeded), &[true]),
        Release::FailsTheGate => ending == (Some(Phase::Refused), &[false]),
        Release::StartsEmpty => ending.0 == Some(Phase::Failed) && running.is_empty(),
        Release::Limps => true,
        _ if rolls_back => ending == (Some(Phase::RolledBack), &[false]),
        _ => ending.0 == Some(Phase::Failed),
    }
}

impl Model for Protocol {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        use Release::*;
        let releases =
            [Works, FailsTheGate, FailsTheFinalGate, IsRejected, StartsEmpty, CrashLoops, Limps];
        let cases =
            releases.map(|release| (release, "Rollback")).into_iter().chain([(CrashLoops, "Hold")]);
        let with_standby = [Works, FailsTheFinalGate, StartsEmpty, CrashLoops, Limps];
        let with_pods =
            with_standby.map(|release| (release, true)).into_iter().chain([(Works, false)]);
        let cases = cases.map(|(release, on_failure)| (release, on_failure, None)).chain(
            with_pods.map(|(release, has_room)| (release, "Rollback", Some(Pods::new(has_room)))),
        );
        let state = |(digest, (release, on_failure, pods)): (u64, (_, _, Option<Pods>))| {
            let target = match pods {
                None => json!({"session": {"service": "flink", "jobName": "orders"}}),
                Some(_) => {
                    json!({"application": {"jobManager": "", "taskManager": "", "service": ""}})
                }
            };
            let spec: Spec = serde_json::from_value(json!({
                "target": target,
                "from": {"jar": "s3://jars/1.jar"},
                "to": {"jar": "s3://jars/2.jar"},
                "confirm": {"maxRestarts": 0},
                "onFailure": on_failure,
            }))
            .unwrap();
            let resource = Resource {
                namespace: "shop".into(),
                name: "orders".into(),
                uid: "uid".into(),
                generation: 1,
                deleting: false,
                labels: Default::default(),
                spec: Ok(spec),
                status: Status::default(),
                request: None,
                attended_since: Timestamp::UNIX_EPOCH,
            };
            State {
                resource: Arc::new(resource),
                digest,
                world: World::new(release, pods),
                outbox: None,
                straggler: None,
                faults_left: self.faults,
                benign: true,
                mild: true,
                just_faulted: true,
            }
        };
        (0..).zip(cases).map(state).collect()
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        actions.extend(Self::fault_free(state));
        if state.faults_left == 0 || state.has_ended() {
            return;
        }
        actions.extend([
            Action::Crash,
            Action::ReplyIsLost,
            Action::Edit,
            Action::Abort,
            Action::Delete,
        ]);
        actions.extend(state.world.mishaps().into_iter().map(Action::Mishap));
        if state.straggler.is_none() {
            actions.extend([Action::RequestIsDelayed, Action::LimitRunsOut]);
            actions.extend(state.outbox.is_none().then_some(Action::StaleRead));
        }
        actions.extend(state.outbox.is_none().then_some(Action::TargetIsDown));
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let mut state = before.clone();
        self.act(&mut state, action)?;
        if state == *before {
            return None;
        }
        state.just_faulted = !Self::fault_free(before).contains(&action);
        if state.just_faulted {
            state.faults_left -= 1;
            let is_benign = matches!(
                action,
                Action::Crash
                    | Action::ReplyIsLost
                    | Action::RequestIsDelayed
                    | Action::StaleRead
                    | Action::TargetIsDown
            );
            state.benign &= is_benign;
            state.mild &= is_benign || matches!(action, Action::Edit | Action::Delete);
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("every start is safe", |_, state: &State| {
                state.world.breach.is_none()
            }),
            Property::always("a refusal leaves the job alone", |_, state: &State| {
                state.resource.status.phase != Some(Phase::Refused)
                    || state.world.jobs[0].state != JobState::Finished
            }),
            Property::always("a job that started empty is no success", |_, state: &State| {
                state.world.release != Release::StartsEmpty
                    || state.resource.status.phase != Some(Phase::Succeeded)
            }),
            Property::always("a success leaves no pod without an owner", |_, state: &State| {
                state.resource.status.phase != Some(Phase::Succeeded)
                    || state.world.standby() != Standby::Released
            }),
            Property::always("a crash does not change the ending", |_, state: &State| {
                !(state.benign && state.has_ended()) || ends_as_usual(state)
            }),
            Property::always("an edit or a deletion leaves no job down", |_, state: &State| {
                let (phase, old) = (state.resource.status.phase, state.world.jobs[0].state);
                let was_spared = phase != Some(Phase::Failed) && old == JobState::Running;
                !(state.mild && state.has_ended()) || ends_as_usual(state) || was_spared
            }),
            Property::always("the finalizer is on while the job is down", |_, state: &State| {
                let status = &state.resource.status;
                !state.mild
                    || status.attempt.is_none()
                    || state.world.jobs[0].state == JobState::Running
                    || holds_job(status)
            }),
            Property::always(
                "once faults stop, the attempt ends",
                |model: &Self, state: &State| {
                    !state.just_faulted || model.settle(state.clone()).is_some()
                },
            ),
        ]
    }
}

#[test]
fn the_promises_hold_under_faults() {
    let faults = std::env::var("SAVEGATE_MODEL_FAULTS").map_or(2, |text| text.parse().unwrap());
    let checker = Protocol { faults, without: None }
        .checker()
        .threads(2)
        .finish_when(stateright::HasDiscoveries::Any)
        .spawn_bfs()
        .join();
    println!("{} states with up to {faults} faults", checker.unique_state_count());
    let broken: Vec<_> = checker
        .discoveries()
        .into_iter()
        .map(|(name, path)| {
            let world = path.last_state().world.clone();
            format!(
                "{name}: {:?} {:?} after {:?}",
                world.release,
                world.breach,
                path.into_actions()
            )
        })
        .collect();
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_check_fails_when_a_guard_is_taken_out() {
    for (guard, faults, breach) in [
        (Guard::WaitingOutTheCache, 0, "a job started from before a commit"),
        (Guard::AwaitingTheEnd, 0, "two versions ran at once"),
        (Guard::VerifyingFiles, 1, "a job started without a verified savepoint"),
        (Guard::FencingTheOldPods, 1, "two versions ran at once"),
        (Guard::NoticingLostHistory, 1, "a job was submitted twice"),
        (Guard::CountingRequests, 1, "a job was submitted twice"),
        (Guard::HoldingRepeatsBack, 2, "a job was submitted twice"),
        (Guard::ReadingLostCheckpoints, 2, "a job started from before a commit"),
    ] {
        let unsafe_start = stateright::HasDiscoveries::AllOf(["every start is safe"].into());
        let model = Protocol { faults, without: Some(guard) };
        let checker = model.checker().finish_when(unsafe_start).spawn_bfs().join();
        let found = checker
            .discovery("every start is safe")
            .and_then(|path| path.last_state().world.breach);
        assert_eq!(found, Some(breach), "without {guard:?}");
    }
}
