//! What is really so: the jobs, the snapshots, and which of them hold the job's state.

use std::sync::Arc;

use super::Promise;
use crate::api::{Line, Version};
use crate::upgrade::{JobState, is_below};

pub const CHECKPOINTS: &str = "s3://state/checkpoints";
pub const FIRST_JOB: &str = "first";
const BY_HAND: &str = "by-hand";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Platform {
    SessionByName,
    SessionById,
    Application,
    Standby,
    Apache,
}

impl Platform {
    pub fn has_pods(self) -> bool {
        matches!(self, Self::Application | Self::Standby)
    }
}

/// A version, named by what it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Release {
    First,
    Second,
    Third,
    FailsTheGate,
    FailsTheFinalGate,
    IsRejected,
    StartsEmpty,
    CrashLoops,
    /// These two, and the third like them, crash only after a checkpoint.
    IsPoisoned,
    IsOneWayAndPoisoned,
    /// These four read only moved state.
    Moves,
    MovesAndCrashLoops,
    MovesAndIsPoisoned,
    FailsTheFinalMove,
}

impl Release {
    const ALL: [Self; 14] = {
        use Release::*;
        [
            First,
            Second,
            Third,
            FailsTheGate,
            FailsTheFinalGate,
            IsRejected,
            StartsEmpty,
            CrashLoops,
            IsPoisoned,
            IsOneWayAndPoisoned,
            Moves,
            MovesAndCrashLoops,
            MovesAndIsPoisoned,
            FailsTheFinalMove,
        ]
    };

    pub fn needs_a_move(self) -> bool {
        self as usize >= Self::Moves as usize
    }

    fn is_poisoned(self) -> bool {
        matches!(self, Self::IsPoisoned | Self::IsOneWayAndPoisoned | Self::MovesAndIsPoisoned)
    }

    fn crashes(self) -> bool {
        self.is_poisoned() || matches!(self, Self::CrashLoops | Self::MovesAndCrashLoops)
    }

    pub fn version(self) -> Version {
        Version { parallelism: Some(self as i32), ..Version::default() }
    }

    pub fn of(version: &Version) -> Self {
        Self::ALL[version.parallelism.unwrap_or(0) as usize]
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Snapshot {
    pub path: String,
    pub id: i64,
    pub at: i64,
    pub has_state: bool,
    pub is_savepoint: bool,
    /// Whether its state is as a move makes it.
    pub is_moved: bool,
    /// The snapshot whose files it needs.
    pub moved_from: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Progress {
    Asked { directory: String },
    Written(Arc<Snapshot>),
    Completed(Arc<Snapshot>),
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    pub id: String,
    pub release: Release,
    pub state: JobState,
    pub has_state: bool,
    /// It shares nothing but the name with the job.
    pub is_stranger: bool,
    pub has_workers: bool,
    pub had_workers: bool,
    pub started_at: i64,
    pub changed_at: i64,
    /// What it was submitted with.
    pub origin: Option<Arc<Snapshot>>,
    pub restored: Option<(Arc<Snapshot>, i64)>,
    pub checkpoint: Option<Arc<Snapshot>>,
    pub savepoint: Option<Arc<Snapshot>>,
    pub last_id: i64,
    pub failures: Vec<i64>,
    /// By their trigger IDs.
    pub operations: Vec<(String, Progress)>,
    pub is_cancelling: bool,
    /// The attempt that has asked for its end.
    pub ended_for: Option<String>,
    /// Whether its JobManager has restarted since it first had TaskManagers.
    pub lost_its_history: bool,
}

impl Job {
    pub fn writes(&self) -> bool {
        self.state.is_active() && self.has_workers
    }

    pub fn runs(&self) -> bool {
        self.state == JobState::Running && self.has_workers
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, JobState::Finished | JobState::Cancelled)
    }

    pub fn stop_under_way(&self) -> Option<usize> {
        let is_open = |it: &Progress| matches!(it, Progress::Asked { .. } | Progress::Written(_));
        self.operations.iter().position(|(_, progress)| is_open(progress))
    }
}

/// An application cluster's Deployments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pods {
    pub job_manager: bool,
    pub task_managers: bool,
    /// The job ID for which a standby waits.
    pub standby: Option<String>,
    /// Whether the last job runs in a standby's pods still.
    pub lack_owners: bool,
}

/// What Apache's operator has been asked to start.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Order {
    /// The ID that Savegate had in mind, which the operator ignores.
    pub wanted_id: String,
    pub release: Release,
    pub path: String,
    pub is_named: bool,
    pub job: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub platform: Platform,
    /// Seconds. Only events and waits move it, so that orders which do not matter meet again.
    pub clock: i64,
    pub jobs: Vec<Job>,
    pub store: Vec<Arc<Snapshot>>,
    pub damaged: Option<String>,
    pub retains_checkpoints: bool,
    /// The snapshot that Savegate has read whole since it last started a job.
    pub verified: Option<String>,
    /// When the job last committed output. A start from before then repeats it.
    pub committed_at: i64,
    pub job_manager_starts: i32,
    /// The release in the target's own spec, and the one before.
    pub deployed: [Release; 2],
    pub pods: Pods,
    pub order: Option<Order>,
    pub edits_by_others: i32,
    pub breach: Option<(Promise, &'static str)>,
}

/// What people and Flink do of their own accord.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// From the newest savepoint.
    CopyStarts,
    NamesakeStarts,
    IsCancelled,
    Checkpoints,
    Recovers,
    KeepsFailing,
    RestartsEmpty,
    JobManagerRestarts,
    StopFails,
    SavepointIsDamaged,
    StandbyIsLost,
}

impl World {
    pub fn new(platform: Platform, retains_checkpoints: bool) -> Self {
        let has_pods = platform.has_pods();
        let mut world = Self {
            platform,
            clock: 0,
            jobs: Vec::new(),
            store: Vec::new(),
            damaged: None,
            retains_checkpoints,
            verified: None,
            committed_at: 0,
            job_manager_starts: 0,
            deployed: [Release::First; 2],
            pods: Pods { job_manager: has_pods, task_managers: has_pods, ..Pods::default() },
            order: None,
            edits_by_others: 0,
            breach: None,
        };
        let job = world.submit(FIRST_JOB.into(), Release::First, None);
        (job.has_state, job.last_id) = (true, 10);
        world.clock += 1000;
        world.checkpoint(0);
        world.clock += 5;
        world
    }

    pub fn require(&mut self, holds: bool, promise: Promise, otherwise: &'static str) {
        self.breach = self.breach.or((!holds).then_some((promise, otherwise)));
    }

    fn tick(&mut self) -> i64 {
        self.clock += 1;
        self.clock
    }

    /// The job of that ID, if the cluster knows it.
    pub fn find(&self, id: &str) -> Option<usize> {
        self.jobs.iter().rposition(|job| job.id == id && job.state != JobState::Missing)
    }

    pub fn sound(&self, path: &str) -> Option<&Arc<Snapshot>> {
        let found =
            self.store.iter().find(|it| it.path == path && self.damaged.as_deref() != Some(path));
        found.filter(|it| it.moved_from.iter().all(|source| self.sound(source).is_some()))
    }

    pub fn newest_savepoint(&self) -> Option<Arc<Snapshot>> {
        let is_good = |it: &&Arc<Snapshot>| it.has_state && self.sound(&it.path).is_some();
        self.store
            .iter()
            .filter(is_good)
            .rfind(|it| it.is_savepoint && it.moved_from.is_none())
            .cloned()
    }

    pub fn submit(
        &mut self,
        id: String,
        release: Release,
        from: Option<Arc<Snapshot>>,
    ) -> &mut Job {
        let now = self.tick();
        let from = from.filter(|_| release != Release::StartsEmpty);
        self.jobs.push(Job {
            id,
            release,
            state: JobState::Running,
            has_state: from.as_ref().is_some_and(|it| it.has_state),
            is_stranger: false,
            has_workers: true,
            had_workers: false,
            started_at: now,
            changed_at: now,
            restored: from.clone().map(|it| (it, now)),
            last_id: from.as_ref().map_or(0, |it| it.id),
            origin: from,
            checkpoint: None,
            savepoint: None,
            failures: Vec::new(),
            operations: Vec::new(),
            is_cancelling: false,
            ended_for: None,
            lost_its_history: false,
        });
        self.jobs.last_mut().unwrap()
    }

    fn write(&mut self, index: usize, prefix: &str, is_savepoint: bool) -> Arc<Snapshot> {
        let at = self.tick();
        let job = &mut self.jobs[index];
        job.last_id += 1;
        let (id, has_state) = (job.last_id, job.has_state);
        let (is_moved, moved_from) = (job.release.needs_a_move(), None);
        let path = format!("{prefix}-{id}");
        self.store.retain(|it| it.path != path);
        self.store.push(Arc::new(Snapshot {
            path,
            id,
            at,
            has_state,
            is_savepoint,
            is_moved,
            moved_from,
        }));
        self.store.last().unwrap().clone()
    }

    pub fn savepoint(&mut self, index: usize, directory: &str) -> Arc<Snapshot> {
        let savepoint = self.write(index, &format!("{directory}/savepoint"), true);
        self.jobs[index].savepoint.insert(savepoint).clone()
    }

    pub fn checkpoint(&mut self, index: usize) {
        self.discard_checkpoint(index);
        let prefix = format!("{CHECKPOINTS}/{}/chk", self.jobs[index].id);
        let checkpoint = self.write(index, &prefix, false);
        self.commit(&checkpoint);
        self.jobs[index].checkpoint = Some(checkpoint);
    }

    fn commit(&mut self, snapshot: &Snapshot) {
        if snapshot.has_state {
            self.committed_at = snapshot.at;
        }
    }

    pub fn discard_checkpoint(&mut self, index: usize) {
        let own = &self.jobs[index].checkpoint;
        self.store.retain(|it| Some(it) != own.as_ref());
    }

    pub fn end(&mut self, index: usize, state: JobState) {
        let now = self.tick();
        if state == JobState::Finished
            || (state == JobState::Cancelled && !self.retains_checkpoints)
        {
            self.discard_checkpoint(index);
        }
        self.fail_the_stop(index);
        let job = &mut self.jobs[index];
        (job.state, job.changed_at, job.is_cancelling) = (state, now, false);
    }

    fn fail_the_stop(&mut self, index: usize) -> Option<()> {
        let job = &mut self.jobs[index];
        let stop = job.stop_under_way()?;
        (job.operations[stop].1, job.ended_for) = (Progress::Failed, None);
        Some(())
    }

    fn fail(&mut self, index: usize, state: JobState) {
        let now = self.tick();
        self.fail_the_stop(index);
        let job = &mut self.jobs[index];
        job.failures.push(now);
        job.restored = job.checkpoint.clone().or(job.origin.clone()).map(|it| (it, now));
        (job.state, job.changed_at) = (state, now);
    }

    /// Under the same ID, with no memory of its past.
    fn resubmit(&mut self, index: usize, from: Option<Arc<Snapshot>>) {
        let old = self.jobs[index].clone();
        let has_workers = !self.platform.has_pods() || self.pods.task_managers;
        self.job_manager_starts += i32::from(self.platform.has_pods());
        let job = self.submit(old.id, old.release, from);
        (job.has_workers, job.is_stranger) = (has_workers, old.is_stranger);
        job.lost_its_history = has_workers || old.had_workers || old.lost_its_history;
        self.jobs.swap_remove(index);
    }

    /// Lets one thing come to pass that is under way.
    pub fn go_on(&mut self) -> bool {
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            match job.stop_under_way() {
                _ if !job.writes() => continue,
                _ if job.is_cancelling => self.end(index, JobState::Cancelled),
                Some(stop) => self.go_on_stopping(index, stop),
                None if job.release.is_poisoned() && job.runs() && job.checkpoint.is_none() => {
                    self.checkpoint(index)
                }
                None if job.release.crashes() && job.runs() => self.fail(index, JobState::Changing),
                None => continue,
            }
            return true;
        }
        self.carry_out_the_order()
    }

    fn go_on_stopping(&mut self, index: usize, stop: usize) {
        match self.jobs[index].operations[stop].1.clone() {
            Progress::Asked { directory } => {
                let savepoint = self.savepoint(index, &directory);
                self.jobs[index].operations[stop].1 = Progress::Written(savepoint);
            }
            Progress::Written(savepoint) => {
                self.commit(&savepoint);
                self.jobs[index].operations[stop].1 = Progress::Completed(savepoint);
                self.end(index, JobState::Finished);
            }
            Progress::Completed(_) | Progress::Failed => {}
        }
    }

    /// Gives `None` where the event cannot happen now.
    pub fn happen(&mut self, event: Event) -> Option<()> {
        let live = self.jobs.iter().position(|job| job.writes() && !job.is_stranger);
        let running = live.filter(|index| self.jobs[*index].runs());
        let last = self.jobs.len() - 1;
        match event {
            Event::CopyStarts => self.start_by_hand(live, Some(self.newest_savepoint()?))?,
            Event::NamesakeStarts => self.start_by_hand(live, None)?,
            Event::IsCancelled => self.end(live?, JobState::Cancelled),
            Event::Checkpoints => {
                self.checkpoint(running.filter(|it| self.jobs[*it].stop_under_way().is_none())?)
            }
            Event::Recovers => self.fail(running?, JobState::Running),
            Event::KeepsFailing => self.fail(running?, JobState::Changing),
            Event::RestartsEmpty => self.resubmit(live?, None),
            Event::JobManagerRestarts if self.platform.has_pods() => {
                self.pods.job_manager.then_some(())?;
                self.resubmit(last, self.jobs[last].origin.clone());
            }
            Event::JobManagerRestarts => {
                self.job_manager_starts += 1;
                self.jobs.iter_mut().for_each(|job| job.state = JobState::Missing);
            }
            Event::StopFails => self.fail_the_stop(live?)?,
            Event::SavepointIsDamaged => {
                let newest = self.store.last().filter(|it| it.is_savepoint)?;
                newest.moved_from.is_none().then_some(())?;
                let is_read = self.jobs.iter().any(|job| job.started_at > newest.at);
                // Damage after the last read is beyond any controller.
                (!is_read && self.verified.as_ref() != Some(&newest.path)).then_some(())?;
                self.damaged = Some(newest.path.clone());
            }
            Event::StandbyIsLost if self.pods.lack_owners => {
                self.pods = Pods::default();
                (self.jobs[last].state, self.jobs[last].lost_its_history) =
                    (JobState::Missing, true);
            }
            Event::StandbyIsLost => drop(self.pods.standby.take()?),
        }
        Some(())
    }

    fn start_by_hand(&mut self, live: Option<usize>, from: Option<Arc<Snapshot>>) -> Option<()> {
        let is_stranger = match self.platform {
            Platform::Application | Platform::Standby => return None,
            // Through the operator's resource, which has one job.
            Platform::Apache => {
                live.inspect(|index| self.end(*index, JobState::Cancelled));
                (self.edits_by_others, self.order) = (self.edits_by_others + 1, None);
                false
            }
            Platform::SessionById => from.is_none(),
            // Where the name is shared already, nothing tells a new start of the job from another.
            Platform::SessionByName => {
                from.is_none() && (live.is_some() || self.jobs.iter().any(|job| job.is_stranger))
            }
        };
        let id = format!("{BY_HAND}-{}", self.jobs.len());
        self.submit(id, Release::First, from).is_stranger = is_stranger;
        Some(())
    }

    /// Savegate deletes a directory.
    pub fn delete(&mut self, directory: &str, line: &Line) {
        let (gone, kept): (Vec<_>, _) =
            self.store.drain(..).partition(|it| is_below(&it.path, directory));
        self.store = kept;
        for snapshot in gone.iter().filter(|it| it.has_state) {
            let is_successor = |it: &Arc<Snapshot>| {
                it.has_state && it.at > snapshot.at && self.sound(&it.path).is_some()
            };
            let is_spare = self.store.iter().any(is_successor)
                || self.damaged.as_ref() == Some(&snapshot.path);
            self.require(is_spare, Promise::StateIsTheUsers, "the newest copy was deleted");
            let needs_it = |job: &Job| {
                let is_it = |it: &Arc<Snapshot>| {
                    it == snapshot || it.moved_from.as_ref() == Some(&snapshot.path)
                };
                job.writes() && job.checkpoint.is_none() && job.origin.as_ref().is_some_and(is_it)
            };
            // No controller can know of each job that a person has started from a savepoint.
            let is_known = |job: &&Job| !job.id.starts_with(BY_HAND) || line.has_run(&job.id);
            let is_free = !self.jobs.iter().filter(is_known).any(needs_it);
            self.require(is_free, Promise::StateIsTheUsers, "a job's only snapshot was deleted");
        }
    }
}
