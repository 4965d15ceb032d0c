//! From a changed spec to an attempt, a refusal, or a wait for the job.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::follow::follow;
use super::ids::{attempt_id, derive_id, job_ids};
use super::report::{self, Ending};
use super::{Code, Decision, Intent, Observation, Resource, Run, Survey, requests};
use crate::api::{
    Attempt, Finding, OnFailure, Phase, Purpose, RestoreFrom, Role, Spec, Status, Step,
    StepProgress, Verb, Version,
};
use crate::policy;

pub const PENDING_POLL: Duration = Duration::from_secs(3);
/// Each search reads all the records.
const SEARCH_POLL: Duration = Duration::from_secs(20);

pub fn decide(resource: &Resource, observation: Observation, now: Timestamp) -> Decision {
    let mut status = resource.status.clone();
    status.observed_generation = resource.generation;
    status.findings.clear();
    status.plan.take_if(|_| resource.status.observed_generation != resource.generation);
    let directory = resource.spec.as_ref().ok().and_then(|it| it.savepoint.directory.as_ref());
    status.records = directory.map(|it| records_directory(resource, it)).or(status.records);
    let start = Beginning { resource, status, now };
    let spec = match &resource.spec {
        Ok(spec) => spec,
        Err(cause) => {
            let finding =
                Finding::error(Code::InvalidSpec, format!("The spec is invalid: {cause}"));
            return start.refuse(vec![finding.with_fix("Correct that field.")]);
        }
    };
    let intent = Intent::new(resource, spec);
    if intent.purpose == Purpose::Savepoint {
        return Beginning { status: resource.status.clone(), ..start }
            .savepoint(intent, observation);
    }
    match (intent.refusals(), observation) {
        (refusals, _) if !refusals.is_empty() => start.refuse(refusals),
        (_, Observation::Survey(survey)) => start.surveyed(spec, intent, survey),
        (_, Observation::Fault(fault)) if fault.is_permanent() => {
            start.refuse(vec![*fault.finding])
        }
        (_, other) => {
            let trouble = other.into_trouble();
            start.pend(&trouble.code, &trouble.message)
        }
    }
}

pub fn is_queued(status: &Status) -> bool {
    status.conditions.first().is_some_and(|ready| ready.reason == Code::Queued.as_ref())
}

pub fn records_directory(resource: &Resource, savepoints: &str) -> String {
    let Resource { namespace, name, .. } = resource;
    format!("{}/records/{namespace}/{name}", savepoints.trim_end_matches('/'))
}

struct Beginning<'a> {
    resource: &'a Resource,
    status: Status,
    now: Timestamp,
}

impl Beginning<'_> {
    fn savepoint(self, intent: Intent, observation: Observation) -> Decision {
        let is_out_of_bounds =
            |it: &&Finding| it.is_error() && it.code == policy::Code::SourceNotAllowed.as_ref();
        let error = match observation {
            Observation::Survey(survey) => {
                match (&survey.job, directory(&intent.inputs, &survey)) {
                    _ if survey.busy_with.is_some() => {
                        "Another resource is working on the job.".into()
                    }
                    _ if let Some(refusal) = survey.findings.iter().find(is_out_of_bounds) => {
                        refusal.message.clone()
                    }
                    (Ok(_), Ok(directory)) => return self.launch(intent, None, &directory, survey),
                    (Err(why), _) => why.clone(),
                    (_, Err(finding)) => finding.message,
                }
            }
            other => other.into_trouble().message,
        };
        self.decline(error)
    }

    /// Turns a person's request down, and changes nothing else.
    fn decline(self, error: String) -> Decision {
        let mut status = self.resource.status.clone();
        requests::answer(self.resource, &mut status, Some(error));
        Decision { status, effect: None, wait: Some(Duration::ZERO) }
    }

    fn surveyed(mut self, spec: &Spec, mut intent: Intent, survey: Survey) -> Decision {
        if let Some(other) = &survey.busy_with {
            let message = format!("FlinkJobUpgrade {other} is working on this job.");
            return self.pend("JobBusy", &message);
        }
        self.status.findings.clone_from(&survey.findings);
        if let Ok(directory) = directory(spec, &survey) {
            self.status.records = Some(records_directory(self.resource, &directory));
        }
        if let Some(path) = &survey.latest {
            intent.inputs.restore_from = Some(RestoreFrom::at(path));
        }
        intent.meet(survey.job.as_ref().ok(), spec, &mut self.status);
        let suspending = intent.purpose == Purpose::Suspend;
        match &survey.job {
            _ if intent.inputs.restore_from.is_some() => {}
            Err(_) if suspending && self.status.suspended_at.is_some() => {
                self.status.findings.retain(|finding| !finding.is_error());
                return self.end(Phase::Suspended, "The job stays suspended.");
            }
            Ok(job) if job.running => {}
            Ok(job) => {
                let message = format!("Job {} is starting or restarting.", job.id);
                return self.pend("JobNotRunning", &message);
            }
            Err(why) => {
                let message = format!("{why} Savegate starts no job without a savepoint.");
                return self.pend("NoRunningJob", &message);
            }
        }
        let previous = follow(&mut self.status, &intent.inputs, &survey);
        let inputs = &mut intent.inputs;
        let confirmed = self.status.job.as_ref().is_none_or(|job| !job.unconfirmed);
        let unchanged = survey.matches_target.unwrap_or_else(|| {
            previous.as_ref().is_some_and(|previous| previous.is_same_as(&inputs.to))
        });
        let upgrading = inputs.restore_from.is_none();
        if upgrading && unchanged && confirmed && !inputs.dry_run && !suspending {
            self.status.findings.retain(|finding| !finding.is_error());
            // A recreated resource finds its upgrade done, and so its consent used.
            if self.status.attempts == 0 {
                self.status.spent_drop_state.clone_from(&spec.drop_state);
            }
            let summary = "The job already runs this version, so nothing was restarted.";
            return self.end(intent.purpose.success(), summary);
        }

        let knows_previous = previous.is_some() || survey.matches_target.is_some();
        if !knows_previous && !upgrading {
            inputs.on_failure = OnFailure::Hold;
        } else if !knows_previous && inputs.on_failure == OnFailure::Rollback {
            let message = "onFailure is Rollback, but Flink does not tell which jar the running \
                           job came from, so there is nothing to roll back to.";
            let fix = "Name the running version in `from`, or set `onFailure: Hold`.";
            self.status
                .findings
                .push(Finding::error(Code::NoPreviousVersion, message).with_fix(fix));
        }
        match directory(inputs, &survey) {
            Err(finding) => self.refuse(vec![*finding]),
            Ok(_) if self.status.findings.iter().any(Finding::is_error) => self.refuse(Vec::new()),
            Ok(directory) => self.launch(intent, previous, &directory, survey),
        }
    }

    fn launch(
        mut self,
        Intent { purpose, inputs }: Intent,
        previous: Option<Version>,
        directory: &str,
        survey: Survey,
    ) -> Decision {
        let resource = self.resource;
        let [new_job_id, rollback_job_id] = job_ids(resource);
        self.status.attempts = self.status.attempts.saturating_add(1);
        requests::answer(resource, &mut self.status, None);
        let id = attempt_id(resource, self.status.attempts);
        let attempt = Attempt {
            purpose,
            directory: format!("{}/{}-{id}", directory.trim_end_matches('/'), resource.name),
            trial_trigger_id: derive_id(&[&new_job_id, "trial"]),
            stop_trigger_id: derive_id(&[&new_job_id, "stop"]),
            id,
            new_job_id,
            rollback_job_id,
            claim: survey.claim,
            target_revision: survey.revision,
            started_at: MicroTime(self.now),
            phases: Vec::new(),
            bounds: survey.bounds,
            approvers: Vec::new(),
            step: if purpose == Purpose::Savepoint { Step::Trial } else { Step::Fetch },
            step_started_at: MicroTime(self.now),
            role: Role::New,
            old_job_id: survey.job.ok().map(|job| job.id),
            previous,
            cluster: survey.cluster,
            format: inputs.savepoint.format,
            inputs,
            fallbacks: Vec::new(),
            allow_non_restored_state: false,
            standby_job_id: None,
            unfit_checkpoints: 0,
            second_trial: false,
            aborted: false,
            down_since: None,
            progress: StepProgress::default(),
        };
        if purpose == Purpose::Savepoint {
            self.status.attempt = Some(attempt);
            return Decision { status: self.status, effect: None, wait: Some(Duration::ZERO) };
        }
        self.status.savepoint = None;
        Run { resource, status: self.status, attempt, now: self.now }.wait()
    }

    fn pend(mut self, reason: &str, message: &str) -> Decision {
        // A rollback that waited could go off hours later, when nobody wants it.
        if requests::pending(self.resource).is_some_and(|request| request.verb == Verb::Rollback) {
            return self.decline(message.to_owned());
        }
        report::announce(&mut self.status, Phase::Pending, reason, message, self.now);
        let wait =
            if reason == Code::NoSnapshotFound.as_ref() { SEARCH_POLL } else { PENDING_POLL };
        Decision { status: self.status, effect: None, wait: Some(wait) }
    }

    fn refuse(mut self, findings: Vec<Finding>) -> Decision {
        self.status.findings.extend(findings);
        self.end(Phase::Refused, report::REFUSED)
    }

    fn end(mut self, phase: Phase, summary: &str) -> Decision {
        self.status.attempts = self.status.attempts.saturating_add(1);
        requests::answer(self.resource, &mut self.status, None);
        let ending = Ending::at_once(&self.status, phase, summary, self.now);
        report::conclude(&mut self.status, ending, self.now);
        Decision { status: self.status, effect: None, wait: None }
    }
}

fn directory(spec: &Spec, survey: &Survey) -> Result<String, Box<Finding>> {
    spec.savepoint.directory.clone().or(survey.savepoint_directory.clone()).ok_or_else(|| {
        let message = "Neither the resource nor the cluster names a directory for savepoints.";
        Finding::error(Code::NoSavepointDirectory, message)
            .with_fix("Set savepoint.directory.")
            .into()
    })
}
