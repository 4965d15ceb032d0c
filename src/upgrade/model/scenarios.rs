//! The stories, and the tests that check them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Instant;

use stateright::{Checker, Expectation, HasDiscoveries, Model, Path};

use super::Disturbance::{self, *};
use super::story::Ending::{self, *};
use super::story::{Move, Scenario};
use super::world::Event::*;
use super::world::Platform::{self, *};
use super::world::Release::*;
use super::{Action, Guard, Protocol, State};
use crate::api::Phase::*;
use crate::api::Purpose::*;
use crate::api::Verb;

type Story = &'static [(Move, Option<Ending>)];

const UPGRADED: (Move, Option<Ending>) = (Move::Apply(Second), Some(Of(Upgrade, Succeeded)));
const RESTORED: (Move, Option<Ending>) = (Move::RestoreLatest, Some(OfLatest(Succeeded)));
const REVERTED: (Move, Option<Ending>) = (Move::Ask(Verb::Rollback), Some(Of(Revert, RolledBack)));
const SAVED: (Move, Option<Ending>) = (Move::Ask(Verb::Savepoint), Some(SavepointTaken));

const UPGRADE: Story = &[UPGRADED];
const RELEASES: Story = &[UPGRADED, (Move::Apply(Third), Some(Of(Upgrade, Succeeded))), REVERTED];
const REVERT: Story = &[UPGRADED, REVERTED];
const CRASH_LOOP: Story = &[(Move::Apply(CrashLoops), Some(Of(Upgrade, RolledBack)))];
const REFUSALS: Story = &[
    (Move::DryRun(Second), Some(Of(Upgrade, Checked))),
    (Move::Apply(FailsTheGate), Some(Of(Upgrade, Refused))),
    (Move::Apply(FailsTheFinalGate), Some(Of(Upgrade, RolledBack))),
];
const MOVED: (Move, Option<Ending>) = (Move::Apply(Moves), Some(Of(Upgrade, Succeeded)));
const MOVE: Story = &[MOVED, SAVED, (Move::RestoreLatest, Some(AtOnce(Succeeded)))];
const FAILED_MOVES: Story = &[
    (Move::Apply(FailsTheFinalMove), Some(Of(Upgrade, RolledBack))),
    (Move::Apply(MovesAndCrashLoops), Some(Of(Upgrade, RolledBack))),
];
const MOVE_ON_RESUME: Story = &[
    (Move::Suspend, Some(Of(Suspend, Suspended))),
    (Move::Apply(Moves), Some(AtOnce(Suspended))),
    (Move::Resume, Some(Of(Resume, Succeeded))),
];
const REJECTION: Story = &[(Move::Apply(IsRejected), Some(Of(Upgrade, RolledBack)))];
const EMPTY_START: Story = &[
    (Move::Risk(StartsEmpty), Some(Of(Upgrade, Failed))),
    (Move::Apply(Second), Some(AtOnce(Refused))),
    RESTORED,
];
const PAUSE: Story =
    &[(Move::Suspend, Some(Of(Suspend, Suspended))), (Move::Resume, Some(Of(Resume, Succeeded)))];
const EMPTIED: Story = &[
    SAVED,
    (Move::Suffer(RestartsEmpty), None),
    (Move::Suffer(Checkpoints), None),
    (Move::Apply(Second), Some(AtOnce(Refused))),
    RESTORED,
];
const FAILING: Story =
    &[SAVED, (Move::Suffer(KeepsFailing), None), (Move::RestorePath, Some(Of(Restore, Succeeded)))];
const DISASTER: Story =
    &[(Move::Suffer(JobManagerRestarts), None), (Move::Recreate, None), RESTORED];
const NOT_RETAINED: Story = &[(Move::Suffer(KeepsFailing), None), RESTORED];
const TAKEN_BACK: (Move, Option<Ending>) = (Move::Wait, Some(Of(Revert, RolledBack)));
const POISON: Story = &[
    (Move::Apply(IsPoisoned), Some(Of(Upgrade, RollingBack))),
    TAKEN_BACK,
    (Move::Touch, Some(AtOnce(RolledBack))),
    (Move::Recreate, Some(AtOnce(RolledBack))),
];
const POISONED_MOVE: Story =
    &[(Move::Apply(MovesAndIsPoisoned), Some(Of(Upgrade, RollingBack))), TAKEN_BACK];
const ONE_WAY: Story = &[
    (Move::Apply(IsOneWayAndPoisoned), Some(Of(Upgrade, RollingBack))),
    (Move::Wait, Some(Of(Revert, Failed))),
];
/// It runs between its failures, and so may checkpoint at any moment.
const WATCHED: Story = &[
    (Move::Watch(Second), Some(Of(Upgrade, Succeeded))),
    (Move::Suffer(Recovers), Some(Of(Revert, RolledBack))),
];
const MOVE_BACK: Story = &[MOVED, REVERTED];
const CUTOVER: Story = &[(Move::CutOver(Second), Some(Of(Upgrade, Succeeded)))];
const CUTOVERS: Story = &[
    (Move::CutOver(CrashLoops), Some(Of(Upgrade, RolledBack))),
    (Move::CutOver(Moves), Some(Of(Upgrade, Succeeded))),
    REVERTED,
];
/// Whatever became of an upgrade, the owner asks for the newest state.
const RESCUE: Story = &[UPGRADED, (Move::RestoreLatest, Some(AtOnce(Succeeded)))];

const OURS: &[Disturbance] = &[Crash, RequestIsLost, ReplyIsLost, RequestIsDelayed, NoAnswer];
const PEOPLE: &[Disturbance] =
    &[World(CopyStarts), World(NamesakeStarts), World(IsCancelled), Recreate];
const OWNER: &[Disturbance] = &[Edit, Abort, Delete, Outage];
const FLINK: &[Disturbance] = &[
    World(Checkpoints),
    World(Recovers),
    World(RestartsEmpty),
    World(JobManagerRestarts),
    World(StopFails),
    World(SavepointIsDamaged),
    World(StandbyIsLost),
];

fn scenario(platform: Platform, moves: Story, most: u8, kinds: &[&[Disturbance]]) -> Scenario {
    let disturbances = kinds.concat();
    Scenario { platform, moves, disturbances, most, retains_checkpoints: true, without: None }
}

fn scenarios() -> Vec<(String, Scenario)> {
    let mut all = Vec::new();
    let mut add = |name: &str, moves, platforms: &[Platform], most, kinds: &[&[Disturbance]]| {
        for platform in platforms {
            all.push((format!("{name} on {platform:?}"), scenario(*platform, moves, most, kinds)));
        }
    };
    let everywhere = &[SessionByName, SessionById, Application, Standby, Apache];
    let kinds = &[SessionByName, Application, Apache];
    let anything = &[OURS, PEOPLE, FLINK];
    add("rescue", RESCUE, everywhere, 1, &[OURS, PEOPLE, FLINK, OWNER]);
    add("releases", RELEASES, &[SessionByName], 1, anything);
    add("revert", REVERT, &[Application, Apache], 1, anything);
    add("crash loop", CRASH_LOOP, &[SessionByName, Standby, Apache], 1, anything);
    add("refusals", REFUSALS, &[SessionById, Standby], 1, anything);
    add("move", MOVE, &[SessionByName, Standby, Apache], 1, &[OURS, PEOPLE, FLINK, OWNER]);
    add("failed moves", FAILED_MOVES, &[SessionByName], 1, anything);
    add("move on resume", MOVE_ON_RESUME, &[SessionByName], 1, anything);
    add("rejection", REJECTION, &[SessionByName, Apache], 1, anything);
    add("empty start", EMPTY_START, kinds, 1, &[PEOPLE, FLINK]);
    add("pause", PAUSE, kinds, 1, anything);
    add("emptied", EMPTIED, kinds, 1, anything);
    add("failing", FAILING, &[SessionById, Application, Apache], 1, anything);
    add("disaster", DISASTER, &[SessionByName, SessionById, Apache], 1, anything);
    add("poison", POISON, &[SessionByName, Standby, Apache], 1, &[OURS, PEOPLE, FLINK, OWNER]);
    add("poisoned move", POISONED_MOVE, &[SessionById, Application], 1, anything);
    add("one way", ONE_WAY, &[SessionByName], 1, anything);
    add("watched", WATCHED, kinds, 1, anything);
    add("move back", MOVE_BACK, &[SessionByName], 1, anything);
    add("cutover", CUTOVER, everywhere, 1, &[OURS, PEOPLE, FLINK, OWNER]);
    add("busy cutover", CUTOVER, everywhere, 2, &[&[PeriodicCheckpoint, Crash]]);
    add("cutovers", CUTOVERS, &[SessionByName], 1, anything);
    add(
        "late cutover",
        CUTOVER,
        &[SessionById, Application],
        2,
        &[&[World(Checkpoints), World(JobManagerRestarts), World(RestartsEmpty)]],
    );
    let both = &[SessionByName, Standby];
    add("lost start", UPGRADE, both, 2, &[&[ReplyIsLost, World(JobManagerRestarts)]]);
    add(
        "late start",
        UPGRADE,
        &[SessionByName],
        2,
        &[&[RequestIsDelayed, World(JobManagerRestarts)]],
    );
    add("late commit", UPGRADE, kinds, 2, &[&[World(Checkpoints), Abort]]);
    add("emptied twice", UPGRADE, &[SessionById], 2, &[&[World(RestartsEmpty)]]);
    add("successor", UPGRADE, &[SessionByName], 2, &[&[Recreate, RequestIsDelayed]]);
    add(
        "unclean stop",
        UPGRADE,
        &[SessionByName],
        3,
        &[&[World(StopFails), World(JobManagerRestarts)]],
    );
    for (name, platform, moves) in [
        ("restore", SessionByName, NOT_RETAINED),
        ("watched", SessionByName, WATCHED),
        ("watched", Application, WATCHED),
        ("poisoned move", Apache, POISONED_MOVE),
    ] {
        let unkept =
            Scenario { retains_checkpoints: false, ..scenario(platform, moves, 1, anything) };
        all.push((format!("{name} with no retention on {platform:?}"), unkept));
    }
    all
}

/// A history, one line for each state.
fn tell(path: Path<State, Action>) -> String {
    let mut lines = Vec::new();
    for (State { system, moves_made, .. }, action) in path.into_vec() {
        let resource = system.resource();
        let status = &resource.status;
        let step = status.attempt.as_ref().map(|it| format!("{:?}", it.step)).unwrap_or_default();
        let step = step.split('(').next().unwrap_or_default();
        let effect = system.memory.outbox.map(|it| it.effect);
        let jobs: Vec<_> = system.world.jobs.iter().map(|job| job.state).collect();
        let errors: Vec<_> = status.findings.iter().map(|it| &it.code).collect();
        let mut text = String::new();
        let (clock, phase) = (system.world.clock, status.phase);
        let _ =
            write!(text, "  {clock} #{moves_made} {phase:?} {step} {effect:?} {jobs:?} {errors:?}");
        let _ = match action {
            Some(Action::GoOn) => writeln!(text),
            Some(action) => writeln!(text, " then {action:?}"),
            None => writeln!(text, "\n  {:?} after {:?}", system.world.breach, system.endings),
        };
        lines.push(text);
    }
    lines.dedup();
    lines.concat()
}

/// `SAVEGATE_MODEL_FAULTS` sets each scenario's bound, and `SAVEGATE_MODEL_ONLY` picks some by name.
#[test]
fn the_promises_hold() {
    let most = std::env::var("SAVEGATE_MODEL_FAULTS").ok().map(|text| text.parse().unwrap());
    let only = std::env::var("SAVEGATE_MODEL_ONLY").unwrap_or_default();
    let (mut broken, mut wanted, mut reached) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    for (name, scenario) in scenarios().into_iter().filter(|(name, _)| name.contains(&only)) {
        let (began, most) = (Instant::now(), most.unwrap_or(scenario.most));
        let checker = Protocol::new(Scenario { most, ..scenario }).checker().threads(cores);
        let checker = checker.spawn_bfs().join();
        let (states, time) = (checker.unique_state_count(), began.elapsed());
        println!("{name}: {states} states with up to {most} disturbances, in {time:.1?}");
        let mut discoveries = checker.discoveries();
        for property in checker.model().properties() {
            match (property.expectation, discoveries.remove(property.name)) {
                (Expectation::Sometimes, Some(_)) => drop(reached.insert(property.name)),
                (Expectation::Sometimes, None) => drop(wanted.insert(property.name)),
                (_, Some(path)) => {
                    println!("{name} breaks {:?}:\n{}", property.name, tell(path));
                    broken.push(format!("{name} breaks {:?}", property.name));
                }
                (_, None) => {}
            }
        }
        broken.extend(checker.model().goes_in_circles().then(|| format!("{name} goes in circles")));
    }
    let missed: Vec<_> = wanted.difference(&reached).filter(|_| only.is_empty()).collect();
    assert!(
        broken.is_empty() && missed.is_empty(),
        "{}\nNever reached: {missed:?}",
        broken.join("\n")
    );
}

#[test]
fn a_promise_breaks_when_a_guard_is_taken_out() {
    use Guard::*;
    let cases: [(_, _, _, &[Disturbance], _); 12] = [
        (VerifyingFiles, SessionByName, UPGRADE, &[World(SavepointIsDamaged)], "No empty start"),
        (KeepingLosses, SessionByName, EMPTIED, &[], "No silent loss"),
        (Gating, SessionByName, REFUSALS, &[], "Refuse first"),
        (AwaitingTheEnd, SessionByName, CRASH_LOOP, &[], "One writer"),
        (Fencing, Standby, UPGRADE, &[], "One writer"),
        (LookingForCopies, SessionById, UPGRADE, &[World(CopyStarts)], "One writer"),
        (
            WaitingOutTheCache,
            SessionByName,
            UPGRADE,
            &[World(Checkpoints), Abort],
            "No silent loss",
        ),
        (
            CountingRequests,
            SessionByName,
            UPGRADE,
            &[World(JobManagerRestarts)],
            "Any crash, same ending",
        ),
        (WritingTheLine, SessionByName, UPGRADE, &[], "Any crash, same ending"),
        (SparingWhatIsNeeded, SessionByName, PAUSE, &[], "The state is the user's"),
        (FindingTheLast, SessionByName, CUTOVER, &[PeriodicCheckpoint], "Any crash, same ending"),
        (Securing, SessionByName, NOT_RETAINED, &[], "The state is the user's"),
    ];
    let mut kept = Vec::new();
    for (guard, platform, moves, kinds, promise) in cases {
        let retains_checkpoints = moves != NOT_RETAINED;
        let scenario = Scenario {
            without: Some(guard),
            retains_checkpoints,
            ..scenario(platform, moves, 2, &[kinds])
        };
        let checker = Protocol::new(scenario).checker();
        let checker = checker.finish_when(HasDiscoveries::AllOf([promise].into()));
        if checker.spawn_bfs().join().discovery(promise).is_none() {
            kept.push(guard);
        }
    }
    assert_eq!(kept, [], "no promise needs these");
}
