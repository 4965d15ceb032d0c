//! Stories, told to the protocol one observation at a time. The model check covers all that can
//! happen within one attempt on a session cluster.

mod attempts;
mod conflicts;
mod consent;
mod cutovers;
mod going_back;
mod life;
mod past;
mod recoveries;
mod secrets;
mod silence;
mod size;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::api::{
    Cluster, Finding, Line, Period, RecoveryKind, Run, SavepointFormat, SnapshotRef, Verb,
};

const BEGINNING: Timestamp = Timestamp::constant(1_800_000_000, 0);
const END: &str = "no step has this name";

#[derive(Clone)]
struct Story {
    resource: Resource,
    now: Timestamp,
    target: Value,
    /// The effects so far.
    effects: Vec<Effect>,
}

fn session() -> Value {
    json!({"session": {"service": "flink", "jobId": "first"}})
}

fn application() -> Value {
    json!({"application": {"jobManager": "jm", "taskManager": "tm", "service": "orders"}})
}

fn apache() -> Value {
    json!({"flinkDeployment": {"name": "orders"}})
}

fn jar(number: i32) -> Value {
    json!({"jar": format!("s3://jars/{number}.jar")})
}

/// Its path ends in its checkpoint ID.
fn snapshot(path: &str) -> SnapshotRef {
    let checkpoint_id = path.rsplit_once('-').and_then(|(_, id)| id.parse().ok());
    SnapshotRef { checkpoint_id, ..SnapshotRef::at(path.into(), None) }
}

fn checkpoint(job_id: &str, id: i64) -> SnapshotRef {
    snapshot(&format!("s3://checkpoints/{job_id}/chk-{id}"))
}

fn unreachable() -> Observation {
    Observation::Fault(Fault::transient(Code::FlinkUnreachable, "Flink is away."))
}

fn name(step: &Step) -> String {
    json!(step)["step"].as_str().unwrap().to_owned()
}

impl JobHealth {
    /// Fails, and runs again ten seconds later.
    fn restarted(mut self, failed_at: Timestamp, from: Option<SnapshotRef>) -> Self {
        let (job_id, at) = (self.job_id.clone(), MicroTime(failed_at));
        self.failures
            .insert(0, Failure { job_id, at, class: "Boom".into(), stack_trace: "".into() });
        self.changed_at = failed_at + SignedDuration::from_secs(10);
        self.restore = from.map(|snapshot| Completed { snapshot, at: self.changed_at });
        self
    }

    fn checkpointed(mut self, id: i64, at: Timestamp) -> Self {
        self.completed.insert(0, Completed { snapshot: checkpoint(&self.job_id, id), at });
        self
    }
}

impl Story {
    fn new(spec: Value) -> Self {
        Self::on(session(), spec)
    }

    fn on(target: Value, spec: Value) -> Self {
        let resource = Resource {
            namespace: "shop".into(),
            name: "orders".into(),
            uid: "uid".into(),
            generation: 0,
            deleting: false,
            labels: Default::default(),
            spec: Err(String::new()),
            status: Status::default(),
            request: None,
            attended_since: BEGINNING,
        };
        let mut story = Self { resource, now: BEGINNING, target, effects: Vec::new() };
        story.edit(spec);
        story
    }

    /// Replaces the spec with the usual one, but for these fields.
    fn edit(&mut self, changes: Value) {
        let mut spec = json!({"target": self.target, "to": jar(2), "confirm": {"stableFor": "0s"}});
        if self.target.get("session").is_some() {
            spec["from"] = jar(1);
        }
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.resource.spec = Ok(serde_json::from_value(spec).unwrap());
        self.resource.generation += 1;
    }

    fn waits(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    fn ago(&self, seconds: i64) -> Timestamp {
        self.now - SignedDuration::from_secs(seconds)
    }

    fn sees(&mut self, observation: Observation) -> Option<Effect> {
        let decision = decide(&self.resource, observation, self.now);
        self.resource.status = decision.status;
        self.effects.extend(decision.effect.clone());
        decision.effect
    }

    /// Every effect that follows works.
    fn acts_on(&mut self, observation: Observation) {
        let mut effect = self.sees(observation);
        while let Some(done) = effect {
            effect = self.sees(Observation::Done(done));
        }
    }

    fn begins(&mut self, job: Option<JobHealth>) {
        self.acts_on(Observation::Survey(self.survey(job).into()));
    }

    /// Lets all go well until the attempt has reached the step, or ended.
    fn goes_on_until(&mut self, last: &str) {
        for _ in 0..50 {
            if self.status().attempt.as_ref().is_none_or(|it| name(&it.step) == last) {
                return;
            }
            self.waits(1);
            self.acts_on(self.all_is_well());
        }
        panic!("the attempt is stuck in {}", self.step());
    }

    fn runs_until(&mut self, job: Option<JobHealth>, last: &str) {
        self.begins(job);
        self.goes_on_until(last);
    }

    fn upgrades_until(&mut self, last: &str) {
        self.runs_until(Some(self.healthy()), last);
    }

    fn upgrades(&mut self) {
        self.upgrades_until(END);
    }

    /// The phase of an attempt that has decided on its ending.
    fn ending(&mut self) -> Phase {
        assert_eq!(self.step(), "CleanUp");
        self.goes_on_until(END);
        self.phase()
    }

    fn asks(&mut self, verb: Verb, observation: Observation) -> Option<String> {
        let token = match &self.status().attempt {
            Some(attempt) => attempt.id.clone(),
            None => self.status().attempts.to_string(),
        };
        self.resource.request = Some(Request::new(verb, token));
        self.acts_on(observation);
        self.status().answer.clone().unwrap().error
    }

    fn looks(&mut self, look: Look) -> Outlook {
        let target = &self.resource.spec.as_ref().unwrap().target;
        let (status, outlook) = watch(&self.resource, target, look, self.now);
        self.resource.status = status;
        outlook
    }

    fn watches(&mut self, job: Option<JobHealth>, newest: Option<i64>) -> Outlook {
        self.looks(Look::Seen(self.survey(job).sighting.into(), newest))
    }

    /// Of a job that has been upgraded, and has then lost its state in a restart.
    fn emptied() -> (Self, JobHealth) {
        let mut story = Self::new(json!({}));
        story.upgrades();
        story.waits(600);
        let job = story.healthy().restarted(story.ago(300), None);
        story.watches(Some(job.clone()), None);
        assert_eq!(story.line().alarm(), Some(RecoveryKind::CameBackEmpty));
        (story, job)
    }

    fn survey(&self, job: Option<JobHealth>) -> Survey {
        let spec = self.resource.spec.as_ref().unwrap();
        let cluster = Cluster { cache_time: Period::seconds(0), ..Cluster::unseen("2.3.0".into()) };
        let sighting =
            Sighting { job: job.ok_or("No job.".into()), ..Sighting::none(String::new()) };
        let line = self.status().line.clone();
        let runs_it = line.iter().filter_map(Line::current).any(|run| run.runs(&spec.to));
        Survey {
            savepoint_directory: Some("s3://state".into()),
            matches_target: spec.target.capabilities().has_spec.then_some(runs_it),
            line: Ok(line),
            ..Survey::new(cluster, sighting)
        }
    }

    /// The line's last run, or the job that was there first, with nothing to tell.
    fn healthy(&self) -> JobHealth {
        let run = self.status().line.as_ref().and_then(Line::current);
        let job_id = run.map_or("first", |run| &run.job_id);
        let started_at =
            run.map_or(BEGINNING - SignedDuration::from_hours(24), |it| it.started_at.0);
        let restored = run.and_then(Run::restored).cloned();
        JobHealth {
            job_id: job_id.into(),
            name: "orders".into(),
            state: JobState::Running,
            running: true,
            started_at,
            changed_at: started_at,
            restore: restored.map(|snapshot| Completed { snapshot, at: started_at }),
            checkpoint_interval: Some(Period::seconds(10)),
            checkpoint_directory: Some(format!("s3://checkpoints/{job_id}")),
            retains_checkpoints: true,
            ..JobHealth::default()
        }
    }

    fn all_is_well(&self) -> Observation {
        let (attempt, id) = (self.attempt(), self.status().attempts * 10);
        let written = |directory, id| Operation::Completed(format!("{directory}/savepoint-{id}"));
        match &attempt.step {
            Step::Fetch => Observation::Fetched(Fetched { new: Ok(None), old: Ok(None) }.into()),
            Step::Trial => Observation::Trial {
                job: JobState::Running,
                operation: written(attempt.trial_directory(), id),
            },
            Step::Identify | Step::Gate | Step::Verify(_) => Observation::Assessed(self.passed()),
            Step::TrialMove | Step::Move => {
                let source = self.status().savepoint.clone().unwrap();
                let path = moved_directory(attempt, &source.path, "");
                let snapshot =
                    SnapshotRef { path, moved_from: Some(source.path.clone()), ..source };
                Observation::Moved(Moved { snapshot, entries: 0, took: Period::seconds(7) }.into())
            }
            Step::Standby => Observation::Standby(Readiness::Ready),
            Step::ClaimLine | Step::ExtendLine | Step::CleanUp(_) => Observation::Nothing,
            Step::Stop(it) if it.requests.was_sent() => {
                let operation = written(attempt.stop_directory(), id + 1);
                Observation::Stop(StopView::new(JobState::Finished, operation).into())
            }
            Step::Stop(_) => self.stopping(self.healthy()),
            Step::Fence(_) => Observation::Fenced(true),
            Step::FindLatest => Observation::Latest(None),
            Step::Start(it) if it.requests.was_sent() => {
                Observation::Launch(Launch::Started(attempt.job_id().into()))
            }
            Step::Start(_) => Observation::Launch(Launch::NotStarted),
            Step::Confirm(_) => self.job(JobState::Running, true),
            Step::CancelFailing | Step::AwaitHistory | Step::Cancel(_) => {
                self.job(JobState::Cancelled, false)
            }
            Step::Secure => {
                let (snapshot, copy, job) = (None, Work::NotStarted, JobView::default());
                Observation::Newest(NewestView { snapshot, copy, job }.into())
            }
            Step::Cutover => self.cutting_over(Trigger::Completed(id + 1), Some(id + 1)),
        }
    }

    fn passed(&self) -> Assessment {
        let savepoint = self.status().savepoint.as_ref();
        Assessment {
            checkpoint_id: savepoint.and_then(|it| snapshot(&it.path).checkpoint_id).unwrap_or(0),
            format: SavepointFormat::Native,
            checkpoint_interval: Some(Period::seconds(10)),
            ..Assessment::default()
        }
    }

    /// Of a job that knows of no stop.
    fn stopping(&self, job: JobHealth) -> Observation {
        let view = StopView::new(JobState::Running, Operation::Unknown);
        Observation::Stop(StopView { health: Some(job), ..view }.into())
    }

    /// `newest` is the ID of the job's checkpoint in the store.
    fn cutting_over(&self, trigger: Trigger, newest: Option<i64>) -> Observation {
        let stop = StopView {
            health: Some(self.healthy()),
            ..StopView::new(JobState::Running, Operation::Unknown)
        };
        let newest = newest.map(|id| checkpoint(self.attempt().found_job_id(), id));
        Observation::Cutover(CutoverView { trigger, stop: Some(stop), newest }.into())
    }

    fn job(&self, state: JobState, checkpointed: bool) -> Observation {
        let restored = self.status().savepoint.clone();
        let own = checkpoint(self.attempt().job_id(), self.status().attempts * 10 + 2);
        let completed = checkpointed.then_some(own);
        Observation::Job(Box::new(JobView {
            state,
            all_tasks_running: state == JobState::Running,
            checkpoints: Some(Checkpoints { periodic: true, restored, completed }),
            ..JobView::default()
        }))
    }

    fn status(&self) -> &Status {
        &self.resource.status
    }

    fn attempt(&self) -> &Attempt {
        self.status().attempt.as_ref().unwrap()
    }

    fn line(&self) -> &Line {
        self.status().line.as_ref().unwrap()
    }

    fn step(&self) -> String {
        name(&self.attempt().step)
    }

    fn phase(&self) -> Phase {
        self.status().phase.unwrap()
    }

    fn finding(&self, code: Code) -> &Finding {
        let findings = &self.status().findings;
        findings.iter().find(|it| it.is(code)).unwrap_or_else(|| panic!("only {findings:#?}"))
    }
}
