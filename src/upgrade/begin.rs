//! From a changed spec to an attempt, a refusal, or a wait for the job.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::report::{self, Ending};
use super::{Code, Decision, FoundJob, Observation, Resource, Run, Survey};
use crate::api::{
    Attempt, Finding, FollowedJob, OnFailure, Phase, Role, Severity, Spec, Status, Step,
    StepProgress, UpgradeMode, Version,
};
use crate::gate;

const PENDING_POLL: Duration = Duration::from_secs(3);

/// How to find the job: by the first ID that is active, else by the first name that is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    pub ids: Vec<String>,
    pub names: Vec<String>,
}

impl Search {
    pub fn new(spec: &Spec, status: &Status) -> Self {
        let mut search = Self::default();
        if let Some(job) = status.job.as_ref().filter(|job| job.target == spec.target) {
            search.ids.extend(status.job_id.clone());
            search.names.push(job.name.clone());
        }
        if let Some(session) = &spec.target.session {
            search.ids.extend(session.job_id.as_ref().map(|id| id.to_lowercase()));
            search.names.extend(session.job_name.clone());
        }
        search.ids.dedup();
        search.names.dedup();
        search
    }
}

/// The refusals that need no look at the target.
pub fn refusals(spec: &Spec) -> Vec<Finding> {
    let fix = "Remove upgradeMode, or set it to savepoint.";
    let mut findings = Vec::from_iter(match spec.upgrade_mode {
        UpgradeMode::Savepoint => None,
        UpgradeMode::Stateless => Some(
            Finding::error(
                Code::StatelessUpgradeMode,
                "upgradeMode: stateless would start the job empty and lose all its state.",
            )
            .with_fix(fix),
        ),
        UpgradeMode::LastState => Some(
            Finding::error(
                Code::LastStateUpgradeMode,
                "upgradeMode: last-state takes no savepoint, and starts the job empty if Flink \
                 finds no checkpoint.",
            )
            .with_fix(fix),
        ),
    });
    for (field, version) in [("to", Some(&spec.to)), ("from", spec.from.as_ref())] {
        let configuration = version.map(Version::configuration).unwrap_or_default();
        let settings = configuration.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        findings.extend(gate::restore_settings(&format!("{field}.flinkConfiguration"), settings));
    }
    if spec.confirm.stable_for >= spec.confirm.timeout {
        let message = "confirm.stableFor is not below confirm.timeout, so no version could pass.";
        findings
            .push(Finding::error(Code::InvalidSpec, message).with_fix("Raise confirm.timeout."));
    }
    findings.retain(Finding::is_error);
    findings
}

pub fn decide(resource: &Resource, observation: Observation, now: Timestamp) -> Decision {
    let mut status = resource.status.clone();
    status.observed_generation = resource.generation;
    status.findings.clear();
    let start = Beginning { resource, status, now };
    let spec = match &resource.spec {
        Ok(spec) => spec,
        Err(cause) => {
            let finding =
                Finding::error(Code::InvalidSpec, format!("The spec is invalid: {cause}"));
            return start.refuse(vec![finding.with_fix("Correct that field.")]);
        }
    };
    match (refusals(spec), observation) {
        (refusals, _) if !refusals.is_empty() => start.refuse(refusals),
        (_, Observation::Survey(survey)) => start.surveyed(spec, survey),
        (_, Observation::Fault(fault)) if fault.is_final() => start.refuse(vec![*fault.finding]),
        (_, other) => {
            let trouble = other.into_trouble();
            start.pend(&trouble.code, &trouble.message)
        }
    }
}

struct Beginning<'a> {
    resource: &'a Resource,
    status: Status,
    now: Timestamp,
}

impl Beginning<'_> {
    fn surveyed(mut self, spec: &Spec, survey: Survey) -> Decision {
        if let Some(other) = &survey.busy_with {
            return self
                .pend("JobBusy", &format!("FlinkJobUpgrade {other} is working on this job."));
        }
        self.status.findings.clone_from(&survey.findings);
        let inputs = self.unspent(spec, survey.job.as_ref().ok());
        match &survey.job {
            _ if inputs.restore_from.is_some() => {}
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
        let previous = self.follow(&inputs, &survey);
        let confirmed = self.status.job.as_ref().is_none_or(|job| !job.unconfirmed);
        let unchanged = survey.matches_target.unwrap_or_else(|| {
            previous.as_ref().is_some_and(|previous| previous.is_same_as(&inputs.to))
        });
        let upgrading = inputs.restore_from.is_none();
        if upgrading && unchanged && confirmed && !inputs.dry_run {
            self.status.findings.retain(|finding| !finding.is_error());
            let summary = "The job already runs this version, so nothing was restarted.";
            return self.end(Phase::Succeeded, summary);
        }

        let knows_previous = previous.is_some() || survey.matches_target.is_some();
        if upgrading && inputs.on_failure == OnFailure::Rollback && !knows_previous {
            let message = "onFailure is Rollback, but Flink does not tell which jar the running \
                           job came from, so there is nothing to roll back to.";
            let fix = "Name the running version in `from`, or set `onFailure: Hold`.";
            self.status
                .findings
                .push(Finding::error(Code::NoPreviousVersion, message).with_fix(fix));
        }
        let directory = inputs.savepoint.directory.clone().or(survey.savepoint_directory.clone());
        if directory.is_none() {
            let message = "Neither the resource nor the cluster names a directory for savepoints.";
            let fix = "Set savepoint.directory.";
            self.status
                .findings
                .push(Finding::error(Code::NoSavepointDirectory, message).with_fix(fix));
        }
        match directory {
            Some(directory) if !self.status.findings.iter().any(Finding::is_error) => {
                self.launch(inputs, previous, &directory, survey)
            }
            _ => self.refuse(Vec::new()),
        }
    }

    /// The spec without the consent that earlier attempts have used up.
    fn unspent(&mut self, spec: &Spec, job: Option<&FoundJob>) -> Spec {
        let status = &mut self.status;
        let mut inputs = spec.clone();
        status.spent_drop_state.retain(|spent| spec.drop_state.contains(spent));
        inputs.drop_state.retain(|waiver| !status.spent_drop_state.contains(waiver));
        status.findings.extend(status.spent_drop_state.iter().map(|waiver| {
            let message = format!(
                "The dropState entry for {:?} was spent by an earlier upgrade and covers nothing.",
                waiver.operator
            );
            Finding::warning(Code::DropStateSpent, message)
                .with_fix("Remove it. To consent to a new loss, give it a new reason.")
        }));

        status.spent_restore_from.take_if(|spent| Some(&*spent) != spec.restore_from.as_ref());
        let healthy = job.is_some_and(|job| !job.failing);
        let spent = status.spent_restore_from.is_some();
        if let Some(ignored) = inputs.restore_from.take_if(|_| healthy || spent) {
            let why = if spent { "it is spent" } else { "the job is not failing" };
            let message = format!("restoreFrom is ignored, because {why}.");
            status.findings.push(
                Finding::new(Severity::Info, Code::RestoreFromIgnored, message)
                    .with_fix("Remove it."),
            );
            // Left in Git, it must not rewind the job on some later day when that is down.
            status.spent_restore_from = Some(ignored);
        }
        inputs
    }

    /// Follows the job that was found, and returns its version as far as that is known.
    fn follow(&mut self, spec: &Spec, survey: &Survey) -> Option<Version> {
        let status = &mut self.status;
        let found = survey.job.as_ref().ok();
        let same_job = found.is_none_or(|job| status.job_id.as_ref() == Some(&job.id));
        let known = status.job.take().filter(|job| job.target == spec.target || same_job);
        let mut job = FollowedJob { target: spec.target.clone(), ..known.unwrap_or_default() };
        if let Some(found) = found {
            if !same_job && survey.started_elsewhere.is_some() {
                job.version.clone_from(&survey.started_elsewhere);
            } else if !same_job && job.version.is_some() && survey.matches_target.is_none() {
                let message = format!(
                    "Job {} was not started by Savegate. It is taken to be the version that \
                     Savegate started last.",
                    found.id
                );
                let fix = "If it is not, recreate this resource with `from`.";
                status.findings.push(Finding::warning(Code::JobReplaced, message).with_fix(fix));
            }
            job.unconfirmed &= same_job;
            job.name.clone_from(&found.name);
            status.job_id = Some(found.id.clone());
        }
        let previous = match (job.version.clone(), &spec.from) {
            // `from` may say where the very same bytes are now.
            (Some(last), Some(from)) if from.sha256.is_some() && from.sha256 == last.sha256 => {
                Some(Version { jar: from.jar.clone(), ..last })
            }
            (last, from) => last.or_else(|| from.clone()),
        };
        status.job = Some(job);
        previous.filter(|_| survey.matches_target.is_none())
    }

    fn launch(
        mut self,
        inputs: Spec,
        previous: Option<Version>,
        directory: &str,
        survey: Survey,
    ) -> Decision {
        let resource = self.resource;
        let [new_job_id, rollback_job_id] = job_ids(resource);
        self.status.attempts = self.status.attempts.saturating_add(1);
        self.status.savepoint = None;
        let id = format!("{}-{}", resource_tag(&resource.uid), self.status.attempts);
        let attempt = Attempt {
            directory: format!("{}/{}-{id}", directory.trim_end_matches('/'), resource.name),
            trial_trigger_id: derive_id(&[&new_job_id, "trial"]),
            stop_trigger_id: derive_id(&[&new_job_id, "stop"]),
            id,
            new_job_id,
            rollback_job_id,
            claim: survey.claim,
            started_at: MicroTime(self.now),
            step: Step::Fetch,
            step_started_at: MicroTime(self.now),
            role: Role::New,
            old_job_id: survey.job.ok().map(|job| job.id),
            previous,
            cluster: survey.cluster,
            format: inputs.savepoint.format,
            inputs,
            fallbacks: Vec::new(),
            allow_non_restored_state: false,
            progress: StepProgress::default(),
        };
        Run { resource, status: self.status, attempt, now: self.now }.wait()
    }

    fn pend(mut self, reason: &str, message: &str) -> Decision {
        report::announce(&mut self.status, Phase::Pending, reason, message, self.now);
        Decision { status: self.status, effect: None, wait: Some(PENDING_POLL) }
    }

    fn refuse(mut self, findings: Vec<Finding>) -> Decision {
        self.status.findings.extend(findings);
        self.end(Phase::Refused, "Refused; the job was left as it is.")
    }

    fn end(mut self, phase: Phase, summary: &str) -> Decision {
        self.status.attempts = self.status.attempts.saturating_add(1);
        let ending = Ending {
            phase,
            summary: summary.to_owned(),
            started_at: MicroTime(self.now),
            previous_job_id: self.status.job_id.clone(),
        };
        report::conclude(&mut self.status, ending, self.now);
        Decision { status: self.status, effect: None, wait: None }
    }
}

/// The IDs under which the resource's next attempt starts the new version, and the old one.
pub fn job_ids(resource: &Resource) -> [String; 2] {
    let attempts = resource.status.attempts.to_string();
    let generation = resource.generation.to_string();
    ["new", "rollback"].map(|role| derive_id(&[&resource.uid, &attempts, &generation, role]))
}

/// The start of the ID of every attempt of one resource.
fn resource_tag(uid: &str) -> String {
    derive_id(&[uid]).chars().take(10).collect()
}

/// 32 hex digits, as Flink wants them for job and trigger IDs.
pub fn derive_id(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("/"))[..16])
}
