//! From a changed spec to an attempt, a refusal, or a wait for the job.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::arrival::Arrival;
use super::intent::Condition;
use super::report::{self, Conclusion};
use super::{
    Code, Decision, Effect, Fault, Intent, Observation, Resource, Survey, accept, claim,
    first_start, follow, latest, launch, preview, rejected, requests, revert, schedule, settings,
    take_back,
};
use crate::api::{
    Finding, Line, OnFailure, Phase, Purpose, RecoveryKind, Run, Spec, Status, Verb, Version,
};
use crate::{gate, policy};

pub const PENDING_POLL: Duration = Duration::from_secs(3);
/// Each search lists all the directories of the line.
const SEARCH_POLL: Duration = Duration::from_secs(20);
const QUEUED: &str = "The controller is at its limit of concurrent upgrades (--max-concurrent), in \
                      all or for this cluster.";

pub fn decide(resource: &Resource, observation: Observation, now: Timestamp) -> Decision {
    let mut status = resource.status.clone();
    // An edit that came after a release has failed is looked at after its rollback.
    if take_back::due(&status).is_none() {
        status.observed_generation = resource.generation;
    }
    status.findings.clear();
    status.queued_at = None;
    status.plan.take_if(|_| resource.status.observed_generation != resource.generation);
    let directory = resource.spec.as_ref().ok().and_then(|it| it.savepoint.directory.as_ref());
    status.records = directory.map(|it| records_directory(resource, it)).or(status.records);
    let mut start = Beginning { resource, status, now };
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
    if intent.revert.iter().any(revert::Revert::is_dry_run) {
        preview::begin(resource, &mut start.status);
    }
    match (intent.refusals(), observation) {
        (refusals, _) if !refusals.is_empty() => start.refuse(refusals),
        (_, Observation::Queued) => start.queue(),
        (_, Observation::Survey(survey)) => start.surveyed(spec, intent, *survey),
        (_, Observation::Fault(fault)) => start.stumble(fault),
        (_, other) => start.pend(&other.into_trouble()),
    }
}

/// The line whose snapshots the decision on this survey will ask for, if it will.
pub fn line_to_search(resource: &Resource, survey: &Survey, now: Timestamp) -> Option<Line> {
    let (spec, mut status) = (resource.spec.as_ref().ok()?, resource.status.clone());
    let mut intent = Intent::new(resource, spec);
    let is_latest = intent.inputs.restore_from.as_ref()?.latest;
    let directory = directory(spec, survey).unwrap_or_default();
    let mut arrival = Arrival::new(resource, &intent.inputs, &directory, survey, &mut status, now);
    intent.heed(&status, &mut arrival, survey, now);
    let line = status.line?;
    let is_far = arrival.job == Condition::Down && line.run_elsewhere(&arrival.site).is_some();
    (intent.restores(arrival.job) && (is_latest || is_far)).then_some(line)
}

pub fn records_directory(resource: &Resource, savepoints: &str) -> String {
    let Resource { namespace, name, .. } = resource;
    format!("{}/records/{namespace}/{name}", savepoints.trim_end_matches('/'))
}

pub struct Beginning<'a> {
    pub resource: &'a Resource,
    pub status: Status,
    pub now: Timestamp,
}

impl Beginning<'_> {
    fn savepoint(self, intent: Intent, observation: Observation) -> Decision {
        let is_out_of_bounds =
            |it: &&Finding| it.is_error() && it.is(policy::Code::SourceNotAllowed);
        let error = match observation {
            _ if let Some(refusal) = intent.refusals().pop() => refusal.message,
            Observation::Queued if requests::pending(self.resource).is_none() => {
                return Decision::after(PENDING_POLL, self.status);
            }
            Observation::Queued => QUEUED.to_owned(),
            Observation::Survey(survey) => {
                match (&survey.sighting.job, directory(&intent.inputs, &survey)) {
                    _ if let Some(other) = &survey.busy_with => {
                        format!("FlinkJobUpgrade {other} is working on the job.")
                    }
                    _ if let Some(refusal) = survey.findings.iter().find(is_out_of_bounds) => {
                        refusal.message.clone()
                    }
                    (Ok(_), Ok(directory)) => {
                        let line = self.status.line.as_ref();
                        let running = line.map_or(intent.inputs.from.clone(), |line| {
                            follow::running_version(self.resource, line, &intent.inputs)
                        });
                        return launch::launch(self, intent, running, &directory, *survey, false);
                    }
                    (Err(why), _) => why.clone(),
                    (_, Err(finding)) => finding.message,
                }
            }
            other => other.into_trouble().message,
        };
        self.decline(error)
    }

    fn surveyed(mut self, spec: &Spec, mut intent: Intent, survey: Survey) -> Decision {
        let (resource, now) = (self.resource, self.now);
        let directory = directory(spec, &survey);
        let line = survey.line.as_ref().ok().and_then(Option::as_ref);
        let holder = line
            .and_then(|line| claim::holder(resource, line, now))
            .filter(|_| survey.sighting.job.is_ok());
        let holder = holder.map(|claim| format!("Attempt {} of another resource", claim.attempt));
        if let Some(other) =
            survey.busy_with.as_ref().map(|it| format!("FlinkJobUpgrade {it}")).or(holder)
        {
            return self
                .pend(&Finding::error("JobBusy", format!("{other} is working on this job.")));
        }
        self.status.findings.clone_from(&survey.findings);
        if intent.revert.is_some() {
            revert::waive_policies(&mut self.status.findings, &mut intent.inputs);
        }
        if let Ok(directory) = &directory {
            self.status.records = Some(records_directory(resource, directory));
        }
        // Where nothing runs, a version may bring a Flink of its own. The gate judges that one.
        if (survey.sighting.job.is_ok() || spec.target.capabilities().shares_cluster)
            && let Some(refusal) =
                gate::unsupported_flink("The cluster runs", &survey.cluster.flink_version)
        {
            return self.refuse(vec![refusal]);
        }
        // Without the line, nothing is known about the job's past.
        if let Err(fault) = &survey.line {
            let is_told = survey.findings.iter().any(Finding::is_error);
            return if is_told { self.refuse(Vec::new()) } else { self.stumble(fault.clone()) };
        }
        let is_rejected = |line| rejected::instead(resource, line, spec).is_some();
        let is_wanted = intent.inputs.to == rejected::wanted(resource, spec).to
            && intent.stays_rolled_back == is_rejected(line);
        if survey.is_undeclared && is_wanted && intent.revert.is_none() && !spec.dry_run {
            return self.declare();
        }
        let root = directory.as_deref().unwrap_or_default();
        let mut arrival =
            Arrival::new(resource, &intent.inputs, root, &survey, &mut self.status, now);
        intent.heed(&self.status, &mut arrival, &survey, now);
        // A new resource learns of a rollback only from the line.
        let is_news = rejected::instead(resource, self.status.line.as_ref(), spec).is_some()
            != intent.stays_rolled_back;
        if is_news && intent.revert.is_none() {
            let reason = Finding::error("Pending", "Reading Savegate's history of the job.");
            return Decision { wait: Some(Duration::ZERO), ..self.pend(&reason) };
        }
        let line = self.status.line.get_or_insert_default();
        if intent.revert.is_none() {
            rejected::forget_if_changed(resource, line, spec);
        }
        let is_first = intent.purpose == Purpose::FirstStart;
        let earlier_run = first_start::earlier_run(line, &survey).filter(|_| is_first);
        let stop =
            line.current().and_then(Run::final_savepoint).filter(|it| it.checkpoint_id.is_some());
        let (stop, is_new) = (stop.cloned(), spec.first_start && line.runs.is_empty());
        intent.drop_used_up_consents(spec, &mut self.status);
        let restores = intent.restores(arrival.job);
        let suspending = intent.purpose == Purpose::Suspend;
        if suspending && arrival.job == Condition::Down {
            // A new resource knows of the suspension only from the line.
            self.status.suspended_at = self.status.suspended_at.take().or(stop);
            if self.status.suspended_at.is_some() || is_new {
                self.status.findings.retain(|finding| !finding.is_error());
                return self.end(Phase::Suspended, "The job stays suspended.");
            }
        }
        if let Some(reason) = arrival.wait(&survey, restores) {
            return self.pend(&reason);
        }
        let mut doubts = arrival.doubts(&self.status, &survey, restores);
        doubts.extend(earlier_run);
        let from_latest =
            restores && !is_first && intent.inputs.restore_from.iter().any(|it| it.latest);
        if restores {
            match latest::choose(resource, &self.status, &mut intent, &survey, now) {
                Ok(findings) => doubts.extend(findings),
                Err(fault) => return self.stumble(fault),
            }
        }
        let needs_consent = !doubts.is_empty();
        accept::apply(&intent.inputs.accept, &mut doubts);
        if doubts.iter().any(Finding::is_error) {
            return self.refuse(doubts);
        }
        self.status.findings.extend(doubts);
        if arrival.job == Condition::Healthy && !needs_consent {
            self.status.suspended_at = None;
        }
        intent.fit(arrival.job, spec, &mut self.status);
        if !survey.has_turn && !restores && intent.purpose != Purpose::Revert {
            return self.queue();
        }
        if let Some(line) = &mut self.status.line {
            // It has no settings but its version's, and those of a start that failed must not stay.
            line.settings = line.settings.take().or(is_first.then(Default::default));
            settings::note(line, &survey, arrival.is_unproven, restores);
        }
        let previous = self.compare(&mut intent, &survey, arrival.is_unproven);
        if intent.purpose == Purpose::Adopt && !needs_consent && self.knows_version(&survey) {
            return self.leave_running(spec, &intent);
        }
        match directory {
            Err(finding) => self.refuse(vec![*finding]),
            Ok(_) if self.status.findings.iter().any(Finding::is_error) => self.refuse(Vec::new()),
            Ok(directory) => {
                arrival.take_on_trust(&mut self.status, &survey);
                launch::launch(self, intent, previous, &directory, survey, from_latest)
            }
        }
    }

    /// Only a spec that nothing speaks against is written.
    fn declare(self) -> Decision {
        if self.status.findings.iter().any(Finding::is_error) {
            return self.refuse(Vec::new());
        }
        let reason = Finding::error(
            "Declaring",
            "Updating the operator's resource with the changes that need no restart.",
        );
        Decision { effect: Some(Effect::Declare), ..self.pend(&reason) }
    }

    /// Tells whether there is anything to upgrade, and gives the version to roll back to.
    fn compare(
        &mut self,
        intent: &mut Intent,
        survey: &Survey,
        is_unproven: bool,
    ) -> Option<Version> {
        let line = self.status.line.as_ref()?;
        let (inputs, current) = (&mut intent.inputs, line.current());
        let previous = match survey.matches_target {
            Some(_) => None,
            None if is_unproven => {
                inputs.from.clone().or(follow::running_version(self.resource, line, inputs))
            }
            None => follow::running_version(self.resource, line, inputs),
        };
        let unchanged = survey
            .matches_target
            .unwrap_or_else(|| previous.iter().any(|it| it.is_same_as(&inputs.to)));
        let worked = is_unproven || current.is_none_or(|run| run.worked());
        let upgrading = inputs.restore_from.is_none();
        // One that is there when Savegate first meets the job asks for nothing.
        let restarts = line.last_known().is_some()
            && inputs
                .restart_nonce
                .as_ref()
                .is_some_and(|it| Some(it.text()) != line.restart_nonce)
            && intent.purpose == Purpose::Upgrade;
        if upgrading
            && unchanged
            && !restarts
            && worked
            && !inputs.dry_run
            && intent.purpose != Purpose::Suspend
        {
            intent.purpose = Purpose::Adopt;
            return None;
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
        previous
    }

    fn knows_version(&self, survey: &Survey) -> bool {
        let current = self.status.line.as_ref().and_then(Line::current);
        survey.matches_target.is_some() || current.is_some_and(|run| run.version.is_some())
    }

    fn leave_running(mut self, spec: &Spec, intent: &Intent) -> Decision {
        let (inputs, is_rolled_back) =
            (&intent.inputs, intent.stays_rolled_back || intent.revert.is_some());
        self.status.findings.retain(|finding| !finding.is_error());
        // A recreated resource finds its upgrade done, and so its consent used.
        if self.status.attempts == 0 && !is_rolled_back {
            self.status.spent_drop_state.clone_from(&spec.drop_state);
        }
        let (line, job_id) = (self.status.line.get_or_insert_default(), self.status.job_id.clone());
        line.edit(&job_id.unwrap_or_default(), |run| {
            if !run.runs(&inputs.to) {
                run.version = Some(inputs.to.clone());
            }
        });
        line.forgive(RecoveryKind::CameBackStale);
        accept::use_up_restart(inputs, line);
        if intent.stays_rolled_back {
            let summary = format!(
                "The release was rolled back, so nothing was restarted. {}",
                rejected::STAYS
            );
            return self.end(Phase::RolledBack, &summary);
        } else if is_rolled_back {
            return self.end(Phase::RolledBack, report::ALREADY_RUNS);
        }
        accept::use_up(&inputs.accept, line);
        accept::use_up_moves(&inputs.move_state, line);
        self.end(Phase::Succeeded, report::ALREADY_RUNS)
    }

    /// Turns a person's request or a scheduled savepoint down, and changes nothing else.
    fn decline(self, error: String) -> Decision {
        let mut status = self.resource.status.clone();
        match requests::pending(self.resource) {
            Some(_) => requests::answer(self.resource, &mut status, Some(error)),
            None => schedule::failed(&mut status, &error, self.now),
        }
        Decision::after(Duration::ZERO, status)
    }

    fn queue(mut self) -> Decision {
        self.status.queued_at =
            self.resource.status.queued_at.clone().or(Some(MicroTime(self.now)));
        self.pend(&Finding::error(Code::Queued, QUEUED))
    }

    fn stumble(self, fault: Fault) -> Decision {
        if fault.is_permanent() {
            self.refuse(vec![*fault.finding])
        } else {
            let message =
                format!("{} Savegate keeps trying.", report::sentence(&fault.to_string()));
            self.pend_saying(&fault.finding, &message)
        }
    }

    fn pend(self, reason: &Finding) -> Decision {
        self.pend_saying(reason, &reason.message)
    }

    fn pend_saying(mut self, reason: &Finding, message: &str) -> Decision {
        // A rollback that waited could go off hours later, when nobody wants it.
        if requests::pending(self.resource).is_some_and(|request| request.verb == Verb::Rollback) {
            return self.decline(reason.message.clone());
        }
        if take_back::is_overdue(self.resource, self.now) {
            return self.refuse(vec![reason.clone()]);
        }
        let phase = take_back::due(&self.status).map_or(Phase::Pending, |_| Phase::RollingBack);
        report::announce(&mut self.status, phase, &reason.code, message, self.now);
        let wait = if reason.is(Code::NoSnapshotFound) { SEARCH_POLL } else { PENDING_POLL };
        Decision::after(wait, self.status)
    }

    fn refuse(mut self, findings: Vec<Finding>) -> Decision {
        self.status.findings.splice(..0, findings);
        self.end(Phase::Refused, report::REFUSED)
    }

    fn end(mut self, mut phase: Phase, summary: &str) -> Decision {
        let mut summary = summary.to_owned();
        take_back::close(self.resource, &mut self.status, &mut phase, &mut summary);
        self.status.attempts = self.status.attempts.saturating_add(1);
        requests::answer(self.resource, &mut self.status, None);
        let conclusion = Conclusion::at_once(&self.status, phase, &summary, self.now);
        report::conclude(&mut self.status, conclusion, self.now);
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
