//! A Flink cluster, reduced to what the promises are about. It keeps the record of any breach.

use super::pods::{Pods, Standby};
use crate::api::{Attempt, Cluster, Finding, Period, SavepointFormat, SnapshotRef, Step};
use crate::upgrade::{
    Assessment, Checkpoints, Code, Effect, Fault, FoundJob, JobState, JobView, Observation,
    Operation, Readiness, Revival, StopView, Survey,
};

const TRIAL: (&str, i64) = ("s3://state/trial", 5);
const FINAL: (&str, i64) = ("s3://state/final", 10);
const FIRST_JOB: &str = "first";

/// What the new version does. The old one works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Release {
    Works,
    FailsTheGate,
    FailsTheFinalGate,
    IsRejected,
    StartsEmpty,
    CrashLoops,
    /// It also checkpoints now and then.
    Limps,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    id: String,
    pub new: bool,
    pub state: JobState,
    cancelling: bool,
    committed: bool,
    /// Whether the REST cache has caught up with `committed`.
    commit_visible: bool,
    /// Whether the JobManager that saw it commit has been replaced.
    recovered: bool,
    restarts: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Trigger {
    Unknown,
    InProgress,
    Completed,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub release: Release,
    pub jobs: Vec<Job>,
    /// `None` is a session cluster.
    pub pods: Option<Pods>,
    trial: Trigger,
    stop: Trigger,
    written: bool,
    damaged: bool,
    /// Whether the old job committed more after the stop's savepoint was written.
    overtaken: bool,
    verified: bool,
    pub breach: Option<&'static str>,
}

/// A request as Flink receives it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    pub effect: Effect,
    pub job: String,
    pub new: bool,
    pub savepoint: Option<String>,
    pub to_standby: bool,
    pub confirming: bool,
    pub is_repeat: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    TrialCompletes,
    StopWrites,
    StopFinishes,
    Checkpoints(usize),
    Restarts(usize),
    CancelFinishes(usize),
    StopFails,
    JobFailsWhileStopping,
    SavepointIsDamaged,
    JobManagerRestarts,
    JobManagerFailsOver,
    StandbyIsUp,
    StandbyIsLost,
    OldVersionRevives,
}

impl Job {
    fn started(id: &str, new: bool) -> Self {
        Self {
            id: id.to_owned(),
            new,
            state: JobState::Running,
            cancelling: false,
            committed: false,
            commit_visible: false,
            recovered: false,
            restarts: 0,
        }
    }
}

fn snapshot((path, id): (&str, i64)) -> SnapshotRef {
    SnapshotRef { checkpoint_id: Some(id), ..SnapshotRef::at(path.to_owned(), None) }
}

impl World {
    pub fn new(release: Release, pods: Option<Pods>) -> Self {
        Self {
            release,
            pods,
            jobs: vec![Job::started(FIRST_JOB, false)],
            trial: Trigger::Unknown,
            stop: Trigger::Unknown,
            written: false,
            damaged: false,
            overtaken: false,
            verified: false,
            breach: None,
        }
    }

    pub fn active(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.state.is_active())
    }

    /// What happens by itself, sooner or later.
    pub fn progress(&self) -> Vec<Event> {
        let mut events = Vec::from_iter(self.pods.as_ref().and_then(Pods::progress));
        events.extend((self.trial == Trigger::InProgress).then_some(Event::TrialCompletes));
        if self.stop == Trigger::InProgress {
            events.push(if self.written { Event::StopFinishes } else { Event::StopWrites });
        }
        for (index, job) in self.jobs.iter().enumerate().filter(|(_, job)| job.state.is_active()) {
            let behaviour = if job.new { self.release } else { Release::Works };
            let crashes = matches!(behaviour, Release::CrashLoops | Release::Limps);
            events.extend(job.cancelling.then_some(Event::CancelFinishes(index)));
            events.extend((crashes && job.restarts == 0).then_some(Event::Restarts(index)));
            let checkpoints = index > 0 && !job.committed && behaviour != Release::CrashLoops;
            events.extend(checkpoints.then_some(Event::Checkpoints(index)));
        }
        events
    }

    pub fn mishaps(&self) -> Vec<Event> {
        let stopping = self.stop == Trigger::InProgress;
        [
            (stopping, Event::StopFails),
            (stopping, Event::JobFailsWhileStopping),
            (self.written && !self.verified && !self.damaged, Event::SavepointIsDamaged),
            (true, Event::JobManagerRestarts),
            (true, Event::JobManagerFailsOver),
        ]
        .into_iter()
        .chain(self.pods.iter().flat_map(Pods::mishaps))
        .filter_map(|(possible, event)| possible.then_some(event))
        .collect()
    }

    pub fn happen(&mut self, event: Event) {
        match event {
            Event::TrialCompletes => self.trial = Trigger::Completed,
            Event::StopWrites => (self.written, self.overtaken) = (true, false),
            Event::StopFinishes => self.end_stop(Trigger::Completed, JobState::Finished),
            Event::JobFailsWhileStopping => self.end_stop(Trigger::Failed, JobState::Failed),
            Event::StopFails => self.end_stop(Trigger::Failed, JobState::Running),
            Event::Checkpoints(job) => self.jobs[job].committed = true,
            Event::Restarts(job) => self.jobs[job].restarts = 1,
            Event::CancelFinishes(job) => self.jobs[job].state = JobState::Cancelled,
            Event::SavepointIsDamaged => self.damaged = true,
            Event::StandbyIsUp => self.pods.iter_mut().for_each(|it| it.standby = Standby::Waiting),
            Event::StandbyIsLost => {
                let had_job = self.standby() == Standby::Released;
                self.pods.iter_mut().for_each(|it| it.standby = Standby::Absent);
                self.jobs
                    .iter_mut()
                    .filter(|it| it.new && had_job)
                    .for_each(|it| it.state = JobState::Missing);
            }
            Event::OldVersionRevives => {
                let other = self.jobs[1..].iter().find(|job| job.state.is_active());
                let clash = other.map(|_| "two versions ran at once");
                self.breach = self.breach.or(clash);
                self.jobs[0].state = JobState::Running;
            }
            Event::JobManagerRestarts | Event::JobManagerFailsOver => {
                (self.trial, self.stop) = (Trigger::Unknown, Trigger::Unknown);
                for job in &mut self.jobs {
                    if event == Event::JobManagerRestarts || !job.state.is_active() {
                        job.state = JobState::Missing;
                    }
                    (job.recovered, job.cancelling) = (job.committed, false);
                }
            }
        }
    }

    fn end_stop(&mut self, outcome: Trigger, state: JobState) {
        (self.stop, self.jobs[0].state) = (outcome, state);
        self.overtaken = self.written && state.is_active();
    }

    pub fn refresh_caches(&mut self) {
        self.jobs.iter_mut().for_each(|job| job.commit_visible = job.committed);
    }

    pub fn receive(&mut self, message: &Message) -> Result<(), Fault> {
        let known = self.jobs.iter().position(|job| job.id == message.job);
        let state = known.map_or(JobState::Missing, |index| self.jobs[index].state);
        let reject = |why: &str| Err(Fault::permanent(Code::FlinkRejected, why, ""));
        if let Some(pods) = &mut self.pods {
            if message.effect == Effect::Retire {
                (pods.may_revive, pods.retired) = (false, true);
                self.jobs[0].state = JobState::Finished;
                return Ok(());
            }
            // A late stop of a revived job writes a savepoint of its own, and leaves ours as it is.
            if message.effect == Effect::Stop && pods.may_revive {
                return Ok(());
            }
            let is_release = message.effect == Effect::Start && message.to_standby;
            if is_release || matches!(message.effect, Effect::Standby | Effect::Dismiss) {
                if pods.receive(message)? {
                    self.start(message, known.is_some());
                }
                return Ok(());
            }
            if message.effect == Effect::Start {
                if known.is_none() {
                    self.start(message, false);
                }
                return Ok(());
            }
        }
        match (&message.effect, known) {
            (Effect::Start, _) if state != JobState::Missing => return reject("duplicate job"),
            (Effect::Start, _) if message.is_repeat && self.jobs[0].state == JobState::Missing => {
                return Err(Fault::transient(Code::HistoryLost, "the cluster has lost its jobs"));
            }
            (Effect::Start, _) if message.new && self.release == Release::IsRejected => {
                return reject("main() threw");
            }
            (Effect::Start, _) => self.start(message, known.is_some()),
            _ if !state.is_active() => return reject("no such job"),
            (Effect::TrialSavepoint, _) if self.trial == Trigger::Unknown => {
                self.trial = Trigger::InProgress;
            }
            (Effect::Stop, _) if self.stop == Trigger::Unknown => {
                (self.stop, self.written) = (Trigger::InProgress, false);
            }
            (Effect::Cancel, Some(index)) => self.jobs[index].cancelling = true,
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, message: &Message, ran_before: bool) {
        self.breach = self.breach.or(self.judge_start(message, ran_before));
        self.jobs.push(Job::started(&message.job, message.new));
    }

    fn judge_start(&self, message: &Message, ran_before: bool) -> Option<&'static str> {
        let from_final = message.savepoint.as_deref() == Some(FINAL.0) && self.written;
        let passed = !message.new || self.release != Release::FailsTheFinalGate;
        if ran_before {
            Some("a job was submitted twice")
        } else if self.active().next().is_some() {
            Some("two versions ran at once")
        } else if !(from_final && self.verified && passed) || self.damaged {
            Some("a job started without a verified savepoint")
        } else if self.overtaken || self.jobs.iter().any(|job| job.committed) {
            Some("a job started from before a commit")
        } else {
            None
        }
    }

    pub fn survey(&self) -> Observation {
        let job = self.active().next().map(|job| FoundJob {
            id: job.id.clone(),
            name: "orders".to_owned(),
            running: true,
            failing: false,
        });
        Observation::Survey(Survey {
            cluster: Cluster {
                flink_version: "2.3.0".to_owned(),
                state_backend: String::new(),
                checkpoint_directory: None,
                jobmanager_instance: None,
                cache_time: Period::seconds(3),
                workloads: None,
            },
            claim: "orders".to_owned(),
            revision: None,
            savepoint_directory: Some("s3://state".to_owned()),
            job: job.ok_or_else(|| "No job runs.".to_owned()),
            matches_target: None,
            started_elsewhere: None,
            busy_with: None,
            bounds: Vec::new(),
            latest: None,
            findings: Vec::new(),
        })
    }

    pub fn observe(&mut self, attempt: &Attempt) -> Observation {
        let job = self.jobs.iter().find(|job| job.id == attempt.subject_job_id()).cloned();
        let state = job.as_ref().map_or(JobState::Missing, |job| job.state);
        let operation = |trigger, (path, _): (&str, i64)| match trigger {
            Trigger::Unknown => Operation::Unknown,
            Trigger::InProgress => Operation::InProgress,
            Trigger::Completed => Operation::Completed(path.to_owned()),
            Trigger::Failed => Operation::Failed("it failed".to_owned()),
        };
        match attempt.step {
            Step::Fetch => Observation::Fetched { new: Ok(None), old: Ok(None) },
            Step::Trial => {
                Observation::Trial { job: state, operation: operation(self.trial, TRIAL) }
            }
            Step::Gate => assessed(TRIAL, self.release != Release::FailsTheGate),
            Step::Stop => Observation::Stop(StopView {
                job: state,
                operation: operation(self.stop, FINAL),
                written: (self.written && !state.is_active()).then(|| snapshot(FINAL)),
                last_checkpoint: Ok(self.overtaken.then(|| snapshot(("s3://state/chk-11", 11)))),
                revivable: self.pods.is_some(),
                revival: Revival::No,
            }),
            Step::Standby => Observation::Standby(self.readiness(true)),
            Step::Retire => {
                self.pods.iter_mut().for_each(|pods| pods.may_revive = !pods.retired);
                Observation::Retired(self.pods.iter().all(|pods| pods.retired))
            }
            Step::Verify if self.damaged => Observation::Unsound {
                finding: Finding::error(Code::SavepointUnsound, "a file is missing"),
                fallback: Some(snapshot(TRIAL)),
            },
            Step::Verify => {
                self.verified = true;
                let ungated = crate::upgrade::needs_no_gate(attempt);
                assessed(FINAL, ungated || self.release != Release::FailsTheFinalGate)
            }
            Step::Start if attempt.uses_standby() => {
                match (self.readiness(false), self.standby()) {
                    (lost @ Readiness::Failed(_), _) if attempt.progress.unanswered == 0 => {
                        Observation::Standby(lost)
                    }
                    (_, Standby::Released) => {
                        Observation::Start { job: JobState::Changing, remembers: true }
                    }
                    (_, standby) => Observation::Start {
                        job: JobState::Missing,
                        remembers: standby != Standby::Absent,
                    },
                }
            }
            // The workload bears the mark of its start, whatever has become of the job.
            Step::Start if self.pods.is_some() => Observation::Start {
                job: if job.is_some() { JobState::Changing } else { JobState::Missing },
                remembers: true,
            },
            Step::Start => {
                let remembers = self.jobs[0].state != JobState::Missing;
                Observation::Start { job: state, remembers }
            }
            Step::Clear | Step::Confirm | Step::Cancel => Observation::Job(JobView {
                needs_workers: attempt.uses_standby() && self.standby() == Standby::Released,
                ..self.view(job, state)
            }),
        }
    }

    pub fn standby(&self) -> Standby {
        self.pods.as_ref().map_or(Standby::Absent, |pods| pods.standby)
    }

    fn readiness(&self, before_the_stop: bool) -> Readiness {
        self.pods.as_ref().map_or(Readiness::Missing, |pods| pods.readiness(before_the_stop))
    }

    fn view(&self, job: Option<Job>, state: JobState) -> JobView {
        let job = job.filter(|_| state != JobState::Missing);
        let checkpoints = job.as_ref().map(|job| {
            let empty = job.new && self.release == Release::StartsEmpty;
            let own = snapshot((&format!("s3://state/{}/chk", job.id), if empty { 1 } else { 11 }));
            Checkpoints {
                periodic: true,
                restored: if job.recovered {
                    Some(own.clone())
                } else {
                    (!empty).then(|| snapshot(FINAL))
                },
                completed: (job.commit_visible && !job.recovered).then_some(own),
            }
        });
        JobView {
            state,
            name: None,
            all_tasks_running: state == JobState::Running,
            restarts: job.map_or(0, |job| job.restarts),
            trouble: None,
            checkpoints,
            revivable: self.pods.is_some(),
            needs_workers: false,
        }
    }
}

pub fn assessed((_, checkpoint_id): (&str, i64), passes: bool) -> Observation {
    Observation::Assessed(Assessment {
        checkpoint_id,
        size_bytes: 1,
        findings: Vec::from_iter((!passes).then(|| Finding::error("StateRenamed", "renamed"))),
        format: SavepointFormat::Native,
        allow_non_restored_state: false,
        lacks_timers: false,
        plan: None,
    })
}
