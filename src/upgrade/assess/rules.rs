//! What the cluster and the policies make of a version, at the check that decides on the stop.

use k8s_openapi::jiff::Timestamp;

use super::Examined;
use crate::api::{ApprovalSpec, Attempt, Finding, Line, Period, Purpose, Severity, Status};
use crate::gate::{self, Description, Report};
use crate::policy::Policies;
use crate::savepoint::Snapshot;
use crate::upgrade::{Assessment, Code, Fault, Resource, accept, approval, settings};

pub struct Rules {
    pub policies: Policies,
    pub approvals: Vec<ApprovalSpec>,
}

impl Rules {
    /// After the consents, so that a policy can refuse what was accepted, and an approver sees it.
    pub(super) fn apply(
        &self,
        resource: &Resource,
        attempt: &Attempt,
        job: &Description,
        assessment: &mut Assessment,
        now: Timestamp,
    ) {
        let all = [&resource.status.findings[..], &assessment.findings].concat();
        if attempt.purpose != Purpose::Revert || attempt.reverting.needs_clearance {
            // Of a rollback, only what the manifest consents to, which can be taken out of it.
            let is_chosen = |it: &&Finding| {
                let is_dropped =
                    it.is(gate::Code::StateDropped) && !it.message.starts_with(gate::TAKEN_OUT);
                let is_accepted = attempt.inputs.accept.iter().any(|entry| entry.code == it.code);
                attempt.purpose != Purpose::Revert || is_dropped || is_accepted
            };
            let chosen = Vec::from_iter(all.iter().filter(is_chosen).cloned());
            assessment.findings.extend(self.policies.refuse_warnings(&chosen));
        }
        let plan = approval::plan(resource, attempt, &all, job, assessment.moves.as_deref());
        let clearance = self.policies.clear(&plan, &self.approvals, now);
        assessment.plan = Some(Box::new((plan, clearance)));
    }

    /// A version that ran before a policy did is still a way back.
    pub(super) fn required(
        &self,
        attempt: &Attempt,
        job: &Description,
        snapshot: &Snapshot,
        downtime: Option<Period>,
    ) -> Vec<Finding> {
        let mut findings = self.policies.judge_job(job, snapshot, attempt.can().shares_cluster);
        findings.extend(downtime.into_iter().flat_map(|it| self.policies.judge_downtime(it)));
        if attempt.purpose == Purpose::Revert {
            findings.iter_mut().for_each(|it| it.severity = Severity::Warning);
        }
        findings
    }
}

pub fn judge_settings(
    attempt: &Attempt,
    status: &Status,
    seen: &Examined,
    job: &Description,
) -> Vec<Finding> {
    let mut findings = Vec::from_iter(too_few_slots(job, seen.slots));
    // Going back must stay possible, a suspension starts nothing, and no state cannot be lost.
    let is_exempt = matches!(attempt.purpose, Purpose::Revert | Purpose::Suspend);
    let lacks_defaults = attempt.can().hides_defaults && attempt.old_job_id.is_none();
    if !is_exempt && !lacks_defaults && !gate::has_no_state(job, seen.snapshot) {
        // The probe tells how Savegate would start it, which someone else may have done otherwise.
        let mut old = seen.previous(attempt).map(|old| old.recovery.clone());
        old.iter_mut()
            .for_each(|it| it.retains_checkpoints &= !attempt.found_checkpoints.unretained);
        let last = status.line.as_ref().and_then(Line::current);
        let interval = last.and_then(|run| run.checkpoint_interval);
        findings.extend(settings::less_recoverable(old.as_ref(), interval, &job.recovery));
        findings.extend(settings::lost_directory(&attempt.settings, &job.recovery));
        findings.extend(settings::restart_rewinds(attempt.can(), &job.recovery));
    }
    findings
}

/// Without them the new version would wait, with the job down.
fn too_few_slots(job: &Description, slots: Option<u32>) -> Option<Finding> {
    let needed = job.vertices.iter().filter_map(|it| u32::try_from(it.parallelism).ok()).max()?;
    let slots = slots.filter(|slots| *slots < needed)?;
    let message = format!("The new version needs {needed} slots, and would have {slots}.");
    let fix =
        "Lower its parallelism, or give it more TaskManagers or taskmanager.numberOfTaskSlots.";
    Some(Finding::error(Code::TooFewSlots, message).with_fix(fix))
}

/// A new cluster answers before its TaskManagers have come, and a refusal would leave the job down.
pub fn awaited_slots(attempt: &Attempt, findings: &[Finding]) -> Option<Fault> {
    let [only] = Vec::from_iter(findings.iter().filter(|it| it.is_error()))[..] else {
        return None;
    };
    let is_down = attempt.old_job_id.is_none() && !attempt.inputs.dry_run;
    (is_down && only.is(Code::TooFewSlots) && only.policy.is_none()).then(|| {
        let fix = only.fix.as_deref().unwrap_or_default();
        Fault::transient(Code::TooFewSlots, format!("{} {fix}", only.message))
    })
}

/// Flink tells neither the jar nor the arguments of a job, so its graph is all there is to compare.
pub fn identify(
    resource: &Resource,
    attempt: &Attempt,
    (report, vertices): (&Report, &[String]),
    rules: &Rules,
    now: Timestamp,
) -> Assessment {
    let unproven = |why: &str| {
        let message =
            format!("Nothing shows that job {} runs this version. {why}", attempt.found_job_id());
        Finding::error(Code::VersionUnproven, message)
            .with_fix("Name the version that it runs in `from`.")
    };
    let mut assessment = Assessment::default();
    let unknown = Description {
        flink_version: attempt.cluster.flink_version.clone(),
        ..Description::default()
    };
    let job = report.description().unwrap_or(&unknown);
    let operators = || job.vertices.iter().flat_map(|vertex| &vertex.operators);
    let is_foreign = |id: &&String| !operators().any(|it| it.id.to_string() == **id);
    assessment.findings.extend(match (report, vertices.iter().find(is_foreign)) {
        (Report::Described(_), _) if vertices.is_empty() => Some(unproven("Flink shows no graph.")),
        (Report::Described(_), None) => None,
        (Report::Described(_), Some(id)) => {
            Some(unproven(&format!("The version has no operator {id}.")))
        }
        _ => Some(unproven("Its main() gave no job to compare.")),
    });
    accept::apply(&attempt.inputs.accept, &mut assessment.findings);
    rules.apply(resource, attempt, job, &mut assessment, now);
    assessment
}
