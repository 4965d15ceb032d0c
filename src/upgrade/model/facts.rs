//! What the platforms and the store tell of the world. Every verdict on it is the product's.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::world::{CHECKPOINTS, Job, Platform, Progress, Release, Snapshot, World};
use crate::api::{Attempt, Cluster, Finding, Line, Period, SnapshotRef, Spec, Starting};
use crate::upgrade::{
    self, Checkpoints, Code, Completed, CutoverView, Failure, Fault, JobHealth, JobManager,
    JobState, JobView, Launch, Listed, Newcomer, Newest, Operation, Pods, Revival, Search,
    Sighting, StopView, Survey, Trigger, is_below,
};

pub const NAME: &str = "orders";
pub const CHECKPOINT_INTERVAL: Period = Period::seconds(10);
/// For how many seconds Flink's REST API does not show a checkpoint of a started job.
const CACHE_TIME: i64 = 3;

pub fn time(clock: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000 + clock, 0)
}

impl Snapshot {
    pub fn reference(&self) -> SnapshotRef {
        SnapshotRef { checkpoint_id: Some(self.id), ..self.listed() }
    }

    fn listed(&self) -> SnapshotRef {
        SnapshotRef::at(self.path.clone(), Some(MicroTime(time(self.at))))
    }
}

impl Job {
    fn listed(&self) -> Listed<'_> {
        let (started_at, changed_at) = (time(self.started_at), time(self.changed_at));
        Listed { id: &self.id, name: NAME, state: self.state, started_at, changed_at }
    }

    /// Flink does not tell when a snapshot that it restored was taken.
    fn restore(&self) -> Option<Completed> {
        let (snapshot, at) = self.restored.as_ref()?;
        let snapshot = SnapshotRef { taken_at: None, ..snapshot.reference() };
        Some(Completed { snapshot, at: time(*at) })
    }
}

impl World {
    pub fn now(&self) -> Timestamp {
        time(self.clock)
    }

    fn known(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.state != JobState::Missing)
    }

    fn job(&self, id: &str) -> Option<&Job> {
        self.find(id).map(|index| &self.jobs[index])
    }

    pub fn job_state(&self, id: &str) -> JobState {
        self.job(id).map_or(JobState::Missing, |job| job.state)
    }

    fn health(&self, job: &Job) -> JobHealth {
        let failure = |at: &i64| Failure {
            job_id: job.id.clone(),
            at: MicroTime(time(*at)),
            class: String::new(),
            stack_trace: String::new(),
        };
        let completed =
            |it: &Arc<Snapshot>| Completed { snapshot: it.reference(), at: time(it.at) };
        JobHealth {
            job_id: job.id.clone(),
            name: NAME.into(),
            state: job.state,
            running: job.runs(),
            started_at: time(job.started_at),
            changed_at: time(job.changed_at),
            restore: job.restore(),
            completed: job.checkpoint.iter().map(completed).collect(),
            savepoint: job.savepoint.as_ref().map(|it| it.reference()),
            failures: job.failures.iter().rev().map(failure).collect(),
            checkpoint_interval: Some(CHECKPOINT_INTERVAL),
            checkpoint_directory: Some(format!("{CHECKPOINTS}/{}", job.id)),
            retains_checkpoints: self.retains_checkpoints,
            ..JobHealth::default()
        }
    }

    pub fn sight(&self, search: &Search) -> Result<Sighting, Fault> {
        let search = match self.platform {
            Platform::SessionByName | Platform::SessionById => search.clone(),
            _ if self.platform.has_pods() && !self.pods.task_managers => {
                return Ok(Sighting::none("It is scaled to zero.".into()));
            }
            _ => search.only(Vec::from_iter(self.jobs.last().map(|job| job.id.clone()))),
        };
        let jobs: Vec<_> = self.known().collect();
        let listed: Vec<_> = jobs.iter().map(|job| job.listed()).collect();
        let picked = search.pick(&listed)?.map(|index| jobs[index]);
        let others = || jobs.iter().filter(|job| !picked.as_ref().is_ok_and(|it| it.id == job.id));
        let last_run = others().find(|job| Some(&job.id) == search.last_run.as_ref());
        let namesakes = others().filter(|job| picked.is_ok() && job.state.is_active());
        Ok(Sighting {
            last_run: last_run.map(|job| self.health(job)),
            namesakes: namesakes.map(|job| job.id.clone()).collect(),
            job: picked.map(|job| self.health(job)),
        })
    }

    pub fn survey(&self, spec: &Spec, line: Option<&Line>) -> Result<Survey, Fault> {
        let sighting = self.sight(&Search::new(&spec.target, line))?;
        let job = sighting.job.as_ref().ok();
        let cluster = Cluster {
            checkpoint_directory: job.and_then(|job| job.checkpoint_directory.clone()),
            jobmanager_instance: Some(self.job_manager_starts.to_string()),
            cache_time: Period::seconds(CACHE_TIME),
            newcomers_after: self.known().map(|job| time(job.started_at)).max().map(MicroTime),
            ..Cluster::unseen("2.3.0".into())
        };
        let has_spec = spec.target.capabilities().has_spec;
        Ok(Survey {
            revision: Some(self.edits_by_others.to_string()),
            matches_target: has_spec.then(|| Release::of(&spec.to) == self.deployed[0]),
            ..Survey::new(cluster, sighting)
        })
    }

    pub fn is_edited(&self, attempt: &Attempt) -> bool {
        attempt.target_revision != Some(self.edits_by_others.to_string())
    }

    fn has_the_same_job_manager(&self, attempt: &Attempt) -> bool {
        attempt.cluster.jobmanager_instance == Some(self.job_manager_starts.to_string())
    }

    pub fn remembers(&self, attempt: &Attempt) -> bool {
        match &attempt.old_job_id {
            Some(old) => self.find(old).or(self.find(&attempt.new_job_id)).is_some(),
            None => self.has_the_same_job_manager(attempt),
        }
    }

    pub fn newcomers(&self, attempt: &Attempt) -> Vec<Newcomer> {
        let newcomer = |job: &Job| Newcomer {
            id: job.id.clone(),
            name: NAME.into(),
            restored: job.restore().map(|it| it.snapshot),
            is_active: job.state.is_active(),
            has_checkpointed: job.checkpoint.is_some() || job.savepoint.is_some(),
        };
        let is_shown = !self.platform.has_pods() || !self.has_the_same_job_manager(attempt);
        let is_asked = |job: &&Job| is_shown && upgrade::may_be_a_copy(attempt, &job.listed());
        self.known().filter(is_asked).map(newcomer).collect()
    }

    pub fn newest(&self, line: &Line) -> Newest {
        let directories = line.directories();
        let is_found = |it: &&Arc<Snapshot>| directories.iter().any(|dir| is_below(&it.path, dir));
        let found: Vec<_> = self.store.iter().filter(is_found).map(|it| it.listed()).collect();
        let ours = found.iter().filter(|it| line.writer_of(it).is_some());
        let written_at = ours.filter_map(|it| Some(it.taken_at.as_ref()?.0)).max();
        let sound = line.candidates(found).iter().find_map(|it| self.sound(&it.path));
        Newest { sound: sound.map(|it| it.reference()), written_at }
    }

    fn newest_below(&self, directory: &str) -> Option<SnapshotRef> {
        Some(self.store.iter().rfind(|it| is_below(&it.path, directory))?.reference())
    }

    pub fn operation(&self, job_id: &str, trigger: &str) -> Operation {
        let mut operations = self.job(job_id).into_iter().flat_map(|job| &job.operations);
        match operations.find(|(known, _)| known == trigger).map(|(_, progress)| progress) {
            None => Operation::Unknown,
            Some(Progress::Asked { .. } | Progress::Written(_)) => Operation::InProgress,
            Some(Progress::Completed(savepoint)) => Operation::Completed(savepoint.path.clone()),
            Some(Progress::Failed) => Operation::Failed("it failed".into()),
        }
    }

    pub fn cutover_view(&self, attempt: &Attempt, line: &Line) -> CutoverView {
        let trigger = match self
            .operation(attempt.found_job_id(), &upgrade::checkpoint_trigger_id(attempt))
        {
            Operation::Completed(path) => {
                Trigger::Completed(upgrade::secure::number(&path).unwrap())
            }
            Operation::Failed(_) => Trigger::Failed,
            _ => Trigger::Unknown,
        };
        let newest = self.newest(&line.last_checkpoints()).sound;
        CutoverView { trigger, stop: Some(self.stop_view(attempt, false)), newest }
    }

    pub fn stop_view(&self, attempt: &Attempt, was_sent: bool) -> StopView {
        let id = attempt.found_job_id();
        let operation = self.operation(id, &attempt.stop_trigger_id);
        let mut view = StopView::new(self.job_state(id), operation);
        let written = self.newest_below(&attempt.stop_directory());
        match self.job(id) {
            Some(job) if job.state.is_active() => {
                let is_open = view.operation == Operation::InProgress;
                view.health = (!is_open).then(|| self.health(job));
            }
            job => {
                view.written.clone_from(&written);
                view.last_checkpoint = Ok(match job {
                    Some(job) => job.checkpoint.as_ref().map(|it| it.reference()),
                    None => self.newest_below(&format!("{CHECKPOINTS}/{id}")),
                });
            }
        }
        if !self.platform.has_pods() {
            return view;
        }
        let revival = if self.pods.task_managers { Revival::MayRestart } else { Revival::No };
        let job_manager = JobManager::Restarted;
        match (self.has_the_same_job_manager(attempt), written) {
            (true, _) if !was_sent || view.job.is_active() || view.job == JobState::Finished => {
                view
            }
            (true, _) => StopView { revival, ..view },
            (false, _) if !was_sent => {
                StopView { job_manager, ..StopView::new(JobState::Changing, Operation::Unread) }
            }
            (false, None) if view.job.is_active() => StopView { job_manager, ..view },
            (false, None) => StopView { job_manager, revival, ..view },
            (false, Some(written)) => {
                let has_run = self.job(id).is_some_and(|job| job.lost_its_history);
                let revival =
                    if revival == Revival::No && has_run { Revival::MayHaveRun } else { revival };
                let ended = Operation::Completed(written.path.clone());
                let view = StopView::new(JobState::Finished, ended);
                StopView { written: Some(written), revival, ..view }
            }
        }
    }

    pub fn launch_view(&self, attempt: &Attempt, progress: &Starting) -> Launch {
        let (id, was_sent) = (attempt.job_id(), progress.requests.unanswered > 0);
        let started = Launch::Started(id.to_owned());
        match (self.platform, self.order.as_ref().filter(|it| it.wanted_id == id)) {
            (Platform::Apache, None) => Launch::NotStarted,
            (Platform::Apache, Some(order)) => match order.job {
                Some(index) => Launch::Started(self.jobs[index].id.clone()),
                None if order.release == Release::IsRejected => Launch::Failing("it threw".into()),
                None => Launch::Waiting("it has yet to submit it".into()),
            },
            _ if self.find(id).is_some() => started,
            _ if attempt.uses_standby() && self.pods.standby.is_none() => Launch::Forgotten,
            _ if self.platform.has_pods() => Launch::NotStarted,
            _ if was_sent && !self.remembers(attempt) => Launch::Forgotten,
            _ => Launch::NotStarted,
        }
    }

    fn job_view(&self, id: &str) -> JobView {
        let Some(job) = self.job(id) else {
            return JobView { state: JobState::Missing, ..JobView::default() };
        };
        let shown = job.checkpoint.as_ref().filter(|it| self.clock - it.at >= CACHE_TIME);
        JobView {
            state: job.state,
            name: Some(NAME.into()),
            all_tasks_running: job.runs(),
            restarts: job.failures.len() as i32,
            checkpoints: Some(Checkpoints {
                periodic: true,
                restored: job.restore().map(|it| it.snapshot),
                completed: shown.map(|it| it.reference()),
            }),
            ..JobView::default()
        }
    }

    fn has_lost_the_history_of(&self, id: &str) -> bool {
        self.platform.has_pods() && self.jobs.iter().any(|job| job.id == id && job.lost_its_history)
    }

    pub fn started_view(&self, id: &str) -> Result<JobView, Fault> {
        if self.has_lost_the_history_of(id) {
            return Err(Fault::permanent(Code::HistoryLost, "The JobManager restarted.", ""));
        }
        let pods = match self.pods {
            ref pods if pods.lack_owners => Pods::NeedOwners { contested: false },
            ref pods if pods.job_manager && !pods.task_managers => Pods::NeedTaskManagers,
            _ => Pods::InPlace,
        };
        Ok(JobView { pods, ..self.job_view(id) })
    }

    pub fn cancel_view(&self, attempt: &Attempt, id: &str) -> JobView {
        if !self.platform.has_pods() {
            return self.job_view(id);
        }
        let is_asked = id == attempt.job_id()
            || (attempt.needs_a_copy() && self.has_the_same_job_manager(attempt));
        let is_told = is_asked && !self.has_lost_the_history_of(id);
        JobView {
            state: if self.pods.task_managers { JobState::Changing } else { JobState::Cancelled },
            checkpoints: self.job_view(id).checkpoints.filter(|_| is_told),
            ..JobView::default()
        }
    }

    pub fn interference(&self, attempt: &Attempt) -> Option<Finding> {
        self.is_edited(attempt).then(|| Finding::error(Code::TargetEdited, "It was edited."))
    }
}
