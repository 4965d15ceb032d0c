//! What the job's owner asks for, one thing after the other, and what may get in the way.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::controller::{Hashed, Memory, System};
use super::facts::NAME;
use super::world::{Event, FIRST_JOB, Platform, Release, World};
use super::{Disturbance, Guard};
use crate::api::{
    Cutover, OnFailure, Period, Phase, Purpose, Request, RestoreFrom, Spec, Status, Verb,
};
use crate::upgrade::Resource;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Apply(Release),
    /// With `onFailure: Hold`.
    Risk(Release),
    /// With `confirm.watchFor`.
    Watch(Release),
    /// With `cutover: Checkpoint`.
    CutOver(Release),
    DryRun(Release),
    /// An edit that changes nothing that runs.
    Touch,
    /// For an ending that follows by itself.
    Wait,
    Suspend,
    Resume,
    RestoreLatest,
    /// From the newest savepoint that has the job's state.
    RestorePath,
    Ask(Verb),
    Recreate,
    Suffer(Event),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    Of(Purpose, Phase),
    /// Of a restore from the newest snapshot.
    OfLatest(Phase),
    /// Decided on the survey alone.
    AtOnce(Phase),
    SavepointTaken,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub platform: Platform,
    /// Each with the ending that it has if nothing gets in the way. They follow the job's adoption.
    pub moves: &'static [(Move, Option<Ending>)],
    pub disturbances: Vec<Disturbance>,
    /// How many of them in one history.
    pub most: u8,
    pub retains_checkpoints: bool,
    pub without: Option<Guard>,
}

impl Scenario {
    pub fn system(&self) -> System {
        let target = match self.platform {
            Platform::SessionByName => json!({"session": {"service": "flink", "jobName": NAME}}),
            Platform::SessionById => json!({"session": {"service": "flink", "jobId": FIRST_JOB}}),
            Platform::Application | Platform::Standby => {
                json!({"application": {"jobManager": "jm", "taskManager": "tm", "service": "flink"}})
            }
            Platform::Apache => json!({"flinkSessionJob": {"name": NAME}}),
        };
        let first = Release::First.version();
        let spec = json!({
            "from": target.get("session").map(|_| &first),
            "target": target,
            "to": first,
            "savepoint": {"directory": "s3://state"},
            "retention": {"savepoints": 1},
            "confirm": {"maxRestarts": 0},
            "standby": if self.platform == Platform::Standby { "Auto" } else { "Disabled" },
        });
        let resource = Resource {
            namespace: "shop".into(),
            name: NAME.into(),
            uid: "uid".into(),
            generation: 1,
            deleting: false,
            labels: Default::default(),
            spec: Ok(serde_json::from_value(spec).unwrap()),
            status: Status::default(),
            request: None,
            attended_since: Timestamp::UNIX_EPOCH,
        };
        System::new(World::new(self.platform, self.retains_checkpoints), resource)
    }

    pub fn ends_as_told(&self, system: &System) -> bool {
        let told = self.moves.iter().filter_map(|(_, ending)| *ending);
        told.eq(system.endings.iter().skip(1).copied())
    }
}

impl System {
    /// A write by someone else makes the controller's next one fail, and so ends its pass.
    pub fn change(&mut self, change: impl FnOnce(&mut Resource)) {
        let mut resource = Resource::clone(&self.stored);
        change(&mut resource);
        self.stored = Hashed::new(resource);
        (self.memory.ahead, self.memory.outbox) = (None, None);
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Spec)) {
        self.change(|resource| {
            resource.generation += 1;
            resource.spec.iter_mut().for_each(|spec| spec.dry_run = false);
            edit(resource.spec.as_mut().unwrap());
        });
    }

    /// Even in the middle of an attempt, as after the loss of etcd.
    pub fn recreate(&mut self) {
        self.memory = Memory::default();
        self.change(|it| {
            it.uid.push('+');
            (it.generation, it.deleting, it.request, it.status) =
                (1, false, None, Status::default());
        });
    }

    pub fn play(&mut self, next: Move, number: usize) {
        let apply = |release: Release, on_failure, dry_run| {
            move |spec: &mut Spec| {
                (spec.to, spec.on_failure, spec.dry_run) = (release.version(), on_failure, dry_run)
            }
        };
        match next {
            Move::Apply(release) => self.edit(apply(release, OnFailure::Rollback, false)),
            Move::Risk(release) => self.edit(apply(release, OnFailure::Hold, false)),
            Move::DryRun(release) => self.edit(apply(release, OnFailure::Rollback, true)),
            Move::Watch(release) => self.edit(|spec| {
                (spec.to, spec.confirm.watch_for) =
                    (release.version(), Some(Period::seconds(86_400)))
            }),
            Move::CutOver(release) => {
                self.edit(|spec| (spec.to, spec.cutover) = (release.version(), Cutover::Checkpoint))
            }
            Move::Touch => self.edit(|_| {}),
            Move::Wait => {}
            Move::Suspend => self.edit(|spec| spec.suspend = true),
            Move::Resume => self.edit(|spec| spec.suspend = false),
            Move::RestoreLatest => {
                self.edit(|spec| spec.restore_from = Some(RestoreFrom::latest()))
            }
            Move::RestorePath => {
                let named = self.world.newest_savepoint().map(|it| RestoreFrom::at(&it.path));
                self.edit(|spec| spec.restore_from = named);
            }
            Move::Ask(verb) => {
                self.change(|it| it.request = Some(Request::new(verb, number.to_string())))
            }
            Move::Recreate => self.recreate(),
            Move::Suffer(event) => drop(self.world.happen(event)),
        }
    }
}
