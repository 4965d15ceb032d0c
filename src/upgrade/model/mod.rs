//! A model check of the protocol against the six promises.
//!
//! A scenario is a platform, a story of several attempts, and a bound on the disturbances that may
//! come between any two requests. `world` and `effects` know the truth and judge by it, `facts`
//! tells the product what a platform would, and `controller` calls the product as the real one does.
//!
//! It assumes:
//!
//! - Nobody acts between Savegate's last look and the request that follows it.
//! - A request that was given up on arrives within three minutes, or never.
//! - No submission for one JobManager reaches the next, as its upload is gone.
//! - A lost job's checkpoints stay in a store that Savegate can read.
//! - A late stop of an ended job does nothing, and nor does a second write of a plain start.
//! - The clocks of the controller and the API server agree to within the age of a standby's pod.

mod controller;
mod effects;
mod facts;
mod scenarios;
mod story;
mod world;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use controller::{Memory, System};
use stateright::{Model, Property};
use story::{Ending, Scenario};
use world::Event;

use super::{Code, Effect, Fault, FaultKind, Observation, Question, question};
use crate::api::{Finding, Phase, Purpose, Request, Verb};

/// Seconds. A wait is as long as the first of these after which the controller does something.
const WAITS: [i64; 3] = [12, 200, 700];
const LONGEST_HISTORY: u16 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Promise {
    NoEmptyStart,
    RefuseFirst,
    OneWriter,
    NoSilentLoss,
    SameEnding,
    StateIsTheUsers,
}

/// A safeguard to take out, by hiding from the protocol what it rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Guard {
    VerifyingFiles,
    KeepingLosses,
    Gating,
    AwaitingTheEnd,
    Fencing,
    LookingForCopies,
    WaitingOutTheCache,
    CountingRequests,
    WritingTheLine,
    SparingWhatIsNeeded,
    Securing,
    FindingTheLast,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disturbance {
    /// Unlike `World(Checkpoints)`, it must not change the ending.
    PeriodicCheckpoint,
    Crash,
    /// A crash, and an hour without a controller.
    Outage,
    RequestIsLost,
    ReplyIsLost,
    RequestIsDelayed,
    NoAnswer,
    Edit,
    Abort,
    Delete,
    Recreate,
    World(Event),
}

impl Disturbance {
    /// Whether it must leave every ending as it is.
    fn is_benign(self) -> bool {
        use Disturbance::*;
        matches!(self, Crash | Outage | RequestIsLost | ReplyIsLost | RequestIsDelayed | NoAnswer)
            || self == PeriodicCheckpoint
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    /// Whatever comes next if nothing gets in the way.
    GoOn,
    StragglerArrives,
    /// The owner's next move comes before the watch has had a look.
    Hurry,
    Disturb(Disturbance),
}

/// How many steps have led to a state, which does not make it another.
#[derive(Clone, Debug)]
struct Depth(u16);

impl PartialEq for Depth {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Depth {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Clone, Debug, Hash, PartialEq)]
struct State {
    depth: Depth,
    system: System,
    moves_made: usize,
    disturbances: u8,
    is_benign: bool,
    may_hurry: bool,
    is_over: bool,
}

impl State {
    fn keeps(&self, promise: Promise) -> bool {
        self.system.world.breach.is_none_or(|(broken, _)| broken != promise)
    }

    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

struct Protocol {
    scenario: Scenario,
    /// Where `GoOn` leads from each state. Stateright's `eventually` overlooks cycles.
    successors: Mutex<HashMap<u64, u64>>,
}

impl Protocol {
    fn new(scenario: Scenario) -> Self {
        Self { scenario, successors: Mutex::default() }
    }

    fn goes_in_circles(&self) -> bool {
        let mut successors = self.successors.lock().unwrap();
        Vec::from_iter(successors.keys().copied()).into_iter().any(|mut state| {
            let mut path = Vec::new();
            while let Some(next) = successors.remove(&state) {
                path.push(std::mem::replace(&mut state, next));
            }
            path.contains(&state)
        })
    }

    /// What the controller does next, unless that changes nothing.
    fn work(&self, before: &System) -> Option<System> {
        let (mut next, scenario) = (before.clone(), &self.scenario);
        next.step(scenario);
        next.require_stored_intent();
        // A request that is only repeated must leave Flink and the clock their turn.
        let is_repeat = next.memory.outbox.is_some() && before.memory.outbox.is_none() && {
            let mut after = next.clone();
            after.step(scenario);
            after == *before
        };
        if next != *before && !is_repeat {
            return Some(next);
        }
        let mut next = before.clone();
        if next.stored.status.attempt.is_none() && !next.stored.deleting {
            next.sweep(scenario);
            next.look(scenario);
        }
        Some(next).filter(|next| next != before)
    }

    fn go_on(&self, state: &mut State) {
        let system = &mut state.system;
        if let Some(next) = self.work(system) {
            return *system = next;
        }
        if system.world.go_on() {
            return;
        }
        // The protocol assumes that a request arrives within three minutes, or never.
        if let Some(message) = system.straggler.take() {
            return drop(system.deliver(&message, &self.scenario));
        }
        let clock = system.world.clock;
        for wait in WAITS {
            system.world.clock = clock + wait;
            if self.work(system).is_some() {
                return;
            }
        }
        system.world.clock = clock + WAITS[0];
        judge_at_rest(system);
        if self.next_move(state).is_none() {
            state.is_over = true;
            let is_usual = !state.is_benign || self.scenario.ends_as_told(&state.system);
            state.system.world.require(is_usual, Promise::SameEnding, "an ending has changed");
        }
    }

    fn next_move(&self, state: &mut State) -> Option<()> {
        let (next, _) = self.scenario.moves.get(state.moves_made)?;
        if state.system.stored.deleting {
            state.system.recreate();
        }
        state.moves_made += 1;
        state.system.play(*next, state.moves_made);
        Some(())
    }

    fn disturb(&self, system: &mut System, disturbance: Disturbance) -> Option<()> {
        let silence = |kind| Fault::new(kind, Finding::error(Code::FlinkUnreachable, "Silence."));
        let attempt = system.stored.status.attempt.as_ref().map(|attempt| attempt.id.clone());
        match disturbance {
            Disturbance::PeriodicCheckpoint => system.world.happen(Event::Checkpoints)?,
            Disturbance::Crash => system.memory = Memory::default(),
            Disturbance::Outage => {
                (attempt.is_some() && system.straggler.is_none()).then_some(())?;
                while system.world.go_on() {}
                (system.memory, system.world.clock) =
                    (Memory::default(), system.world.clock + 3600);
                let now = system.world.now();
                system.change(|resource| resource.attended_since = now);
            }
            Disturbance::RequestIsLost
            | Disturbance::ReplyIsLost
            | Disturbance::RequestIsDelayed => {
                let message = system.memory.outbox.take()?;
                let lost =
                    Observation::Failed(message.effect.clone(), silence(FaultKind::Unanswered));
                match disturbance {
                    Disturbance::ReplyIsLost => drop(system.deliver(&message, &self.scenario)),
                    Disturbance::RequestIsDelayed if system.straggler.is_some() => return None,
                    Disturbance::RequestIsDelayed => system.straggler = Some(message),
                    _ => {}
                }
                system.decide(lost, &self.scenario);
            }
            Disturbance::NoAnswer => {
                let resource = system.resource();
                // A request that meets silence is turned down by design, and can be made again.
                let asks = match question(&resource) {
                    Question::Survey { .. } => super::requests::pending(&resource).is_none(),
                    other => other != Question::Nothing,
                };
                (asks && system.memory.outbox.is_none()).then_some(())?;
                system.decide(Observation::Fault(silence(FaultKind::Transient)), &self.scenario);
            }
            Disturbance::Edit => attempt.map(|_| system.edit(|_| {}))?,
            Disturbance::Abort => {
                let request = Request::new(Verb::Abort, attempt?);
                system.change(|resource| resource.request = Some(request));
            }
            Disturbance::Delete => attempt.map(|_| system.change(|it| it.deleting = true))?,
            Disturbance::Recreate => system.recreate(),
            Disturbance::World(event) => {
                (!is_a_race(system, event)).then_some(())?;
                system.world.happen(event)?;
                if event == Event::JobManagerRestarts && !system.world.platform.has_pods() {
                    // A submission names an upload, which the next JobManager does not have.
                    system.straggler.take_if(|it| it.effect == Effect::Start);
                }
            }
        }
        Some(())
    }
}

/// Whether the event would fall between our last look and the request that rests on it, where no
/// controller could take it into account.
fn is_a_race(system: &System, event: Event) -> bool {
    let mut under_way = system.memory.outbox.iter().chain(&system.straggler);
    under_way.any(|message| match (&message.effect, event) {
        (Effect::Start, Event::CopyStarts | Event::NamesakeStarts) => true,
        (Effect::Stop, Event::RestartsEmpty) => true,
        (Effect::Stop, Event::JobManagerRestarts) => system.world.platform.has_pods(),
        _ => false,
    })
}

/// Once nothing happens any more, whatever the time.
fn judge_at_rest(System { world, stored, .. }: &mut System) {
    let status = &stored.status;
    world.require(status.attempt.is_none(), Promise::SameEnding, "an attempt never ends");
    let is_ready = !stored.deleting && status.conditions.iter().any(|ready| ready.status == "True");
    let followed = status.job_id.as_ref().and_then(|id| world.find(id)).map(|it| &world.jobs[it]);
    let is_empty = followed.is_some_and(|job| job.writes() && !job.has_state);
    world.require(
        !(is_ready && is_empty),
        Promise::NoSilentLoss,
        "a job without its state is Ready",
    );
}

impl Model for Protocol {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State {
            system: self.scenario.system(),
            depth: Depth(0),
            moves_made: 0,
            disturbances: 0,
            is_benign: true,
            may_hurry: false,
            is_over: false,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let system = &state.system;
        if state.is_over || system.world.breach.is_some() {
            return;
        }
        actions.push(Action::GoOn);
        actions.extend(system.straggler.as_ref().map(|_| Action::StragglerArrives));
        actions.extend(state.may_hurry.then_some(Action::Hurry));
        if state.disturbances < self.scenario.most {
            // What befalls a job before it has a line is a past that nobody could know of.
            let possible = |it: &&Disturbance| it.is_benign() || system.bucket.is_some();
            let disturbances = self.scenario.disturbances.iter().filter(possible);
            actions.extend(disturbances.copied().map(Action::Disturb));
        }
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let mut state =
            State { may_hurry: false, depth: Depth(before.depth.0 + 1), ..before.clone() };
        let system = &mut state.system;
        system.world.require(state.depth.0 < LONGEST_HISTORY, Promise::SameEnding, "it never ends");
        match action {
            Action::GoOn => {
                self.go_on(&mut state);
                self.successors.lock().unwrap().insert(before.digest(), state.digest());
            }
            Action::StragglerArrives => {
                let message = system.straggler.take()?;
                system.deliver(&message, &self.scenario);
            }
            Action::Hurry => self.next_move(&mut state)?,
            Action::Disturb(disturbance) => {
                self.disturb(system, disturbance).filter(|()| *system != before.system)?;
                system.require_stored_intent();
                state.may_hurry = matches!(disturbance, Disturbance::World(_))
                    && question(&system.stored) == Question::Nothing
                    && system.stored.status.attempt.is_none();
                state.disturbances += 1;
                state.is_benign &= disturbance.is_benign();
            }
        }
        // A write to Kubernetes names the version that it was made for.
        let (now, then) = (&state.system.world, &before.system.world);
        let is_outdated = now.pods != then.pods || now.order != then.order;
        state.system.straggler.take_if(|it| is_outdated && it.is_to_kubernetes());
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        use {Phase::*, Promise::*, Purpose::*};
        macro_rules! reached {
            ($($ending:expr),* $(,)?) => {[$(
                Property::sometimes(stringify!($ending), |_, state: &State| {
                    use Ending::*;
                    state.system.endings.last() == Some(&$ending)
                })
            ),*]};
        }
        let promises = [
            Property::always("No empty start", |_, state: &State| state.keeps(NoEmptyStart)),
            Property::always("Refuse first", |_, state: &State| {
                let System { world, refused, .. } = &state.system;
                let has_ended_a_job = |id| {
                    let mut ended = world.jobs.iter().filter(|job| job.has_ended());
                    ended.any(|job| job.ended_for.as_ref() == Some(id))
                };
                state.keeps(RefuseFirst) && !refused.iter().any(has_ended_a_job)
            }),
            Property::always("One writer", |_, state: &State| state.keeps(OneWriter)),
            Property::always("No silent loss", |_, state: &State| state.keeps(NoSilentLoss)),
            Property::always("Any crash, same ending", |_, state: &State| state.keeps(SameEnding)),
            Property::always("The state is the user's", |_, state: &State| {
                state.keeps(StateIsTheUsers)
            }),
        ];
        let endings = reached![
            Of(Adopt, Succeeded),
            Of(Upgrade, Succeeded),
            Of(Upgrade, Checked),
            Of(Upgrade, Refused),
            Of(Upgrade, RolledBack),
            Of(Upgrade, RollingBack),
            Of(Upgrade, Failed),
            Of(Restore, Succeeded),
            Of(Restore, Refused),
            Of(Restore, Failed),
            OfLatest(Succeeded),
            OfLatest(Refused),
            OfLatest(Failed),
            Of(Suspend, Suspended),
            Of(Suspend, Refused),
            Of(Suspend, Failed),
            Of(Resume, Succeeded),
            Of(Resume, RolledBack),
            Of(Resume, Failed),
            Of(Revert, RolledBack),
            Of(Revert, Refused),
            Of(Revert, Failed),
            SavepointTaken,
            Of(Savepoint, Failed),
            AtOnce(Succeeded),
            AtOnce(Refused),
            AtOnce(RolledBack),
        ];
        let between_attempts = [
            Property::sometimes("The watch raises an alarm", |_, state: &State| {
                let status = &state.system.stored.status;
                status.phase == Some(Succeeded) && status.watch.iter().any(|it| it.alarm.is_some())
            }),
            Property::sometimes("Retention deletes a final savepoint", |_, state: &State| {
                let world = &state.system.world;
                let mut origins = world.jobs.iter().filter_map(|job| job.origin.as_ref());
                origins.any(|it| it.path.contains("/stop/") && !world.store.contains(it))
            }),
        ];
        promises.into_iter().chain(endings).chain(between_attempts).collect()
    }
}
