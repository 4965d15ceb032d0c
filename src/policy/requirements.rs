//! What the spec and the new version must have.

use super::{Code, Policies, Policy};
use crate::api::{Finding, Period, Rehearsal, Requirements, Severity, Spec};
use crate::gate::{Description, Operator, OperatorRole};
use crate::savepoint::Snapshot;

impl Policies {
    /// The rules that need no look at the job.
    pub fn judge_spec(&self, spec: &Spec, default_directory: Option<&str>) -> Vec<Finding> {
        self.each(|policy| {
            let mut findings = policy.mistakes();
            findings.extend(policy.sources(&self.namespace, spec, default_directory));
            if policy.spec.require.rehearsal && spec.rehearsal == Rehearsal::Disabled {
                let finding = Finding::error(Code::RehearsalRequired, "The rehearsal is required.");
                findings.push(finding.with_fix("Remove `rehearsal: Disabled`."));
            }
            if policy.spec.forbid_drop_state && !spec.drop_state.is_empty() {
                let finding = Finding::error(Code::DropStateForbidden, "No state may be dropped.");
                findings.push(finding.with_fix("Keep the state, and remove dropState."));
            }
            if policy.spec.forbid_accept && !spec.accept.is_empty() {
                let finding = Finding::error(Code::AcceptForbidden, "No finding may be accepted.");
                findings.push(finding.with_fix(
                    "Remove `accept` from the spec, and correct the cause of each finding that it \
                     names.",
                ));
            }
            findings
        })
    }

    pub fn judge_job(
        &self,
        job: &Description,
        snapshot: &Snapshot,
        shares_cluster: bool,
    ) -> Vec<Finding> {
        self.each(|policy| {
            let require = &policy.spec.require;
            let mut findings = recovery(require, job, shares_cluster);
            if require.explicit_uids {
                let operators = job.vertices.iter().flat_map(|vertex| &vertex.operators);
                findings.extend(operators.filter(|it| lacks_uid(it, snapshot)).map(uid_required));
            }
            findings
        })
    }

    pub fn judge_downtime(&self, expected: Period) -> Vec<Finding> {
        self.each(|policy| {
            Vec::from_iter(policy.spec.max_downtime.filter(|it| expected > *it).map(|most| {
                let message = format!("The job would be down for {expected} or more, and {most} is allowed.");
                let fix = "Set `cutover: Checkpoint`, move less state, or have the policy's owner raise maxDowntime.";
                Finding::error(Code::DowntimeTooLong, message).with_fix(fix)
            }))
        })
    }

    /// An error for each warning that a policy does not tolerate.
    pub fn refuse_warnings(&self, findings: &[Finding]) -> Vec<Finding> {
        self.each(|policy: &Policy| {
            let refused = findings.iter().filter(|finding| {
                !finding.is_error()
                    && finding.policy.is_none()
                    && policy.spec.refuse_warnings.contains(&finding.code)
            });
            refused.map(|it| Finding { severity: Severity::Error, ..it.clone() }).collect()
        })
    }
}

fn recovery(require: &Requirements, job: &Description, shares_cluster: bool) -> Vec<Finding> {
    let settings = &job.recovery;
    let interval = settings.checkpoint_interval_millis.map(Period::millis);
    let mut findings = Vec::new();
    let mut refuse = |code, message: String, fix: &str| {
        findings.push(Finding::error(code, message).with_fix(fix));
    };
    if require.exactly_once && !(settings.exactly_once && interval.is_some()) {
        refuse(
            Code::ExactlyOnceRequired,
            "The new version takes no periodic checkpoints in exactly-once mode.".into(),
            "Set execution.checkpointing.interval, and leave its mode EXACTLY_ONCE.",
        );
    }
    if let Some(longest) = require.max_checkpoint_interval
        && interval.is_none_or(|interval| interval > longest)
    {
        let pace = interval.map_or("none".to_owned(), |interval| format!("one every {interval}"));
        refuse(
            Code::CheckpointIntervalTooLong,
            format!("A checkpoint is required every {longest}, and the new version takes {pace}."),
            "Set or lower execution.checkpointing.interval.",
        );
    }
    if require.restart_strategy && settings.restart_strategy == "none" {
        refuse(
            Code::RestartStrategyRequired,
            "The new version would stay down after its first failure.".into(),
            "Set restart-strategy.type, to exponential-delay for example.",
        );
    }
    // A job's own settings cannot change a cluster that it shares.
    let available = if shares_cluster { settings.cluster_ha } else { settings.job_ha };
    if require.high_availability && !available {
        refuse(
            Code::HighAvailabilityRequired,
            "The JobManager would have no high availability.".into(),
            "Set high-availability.type and high-availability.storageDir on the cluster.",
        );
    }
    findings
}

fn lacks_uid(operator: &Operator, snapshot: &Snapshot) -> bool {
    let has_state = operator.keyed
        || operator.has_coordinator
        || operator.role == OperatorRole::LegacySource
        || operator.registers_late
        || !operator.declared.is_empty()
        || snapshot.operators.iter().any(|saved| saved.id == operator.id && saved.has_state);
    has_state && operator.uid.is_none() && operator.uid_hash.is_none()
}

fn uid_required(operator: &Operator) -> Finding {
    let message = format!("Operator {:?} has state and no uid.", operator.name);
    let fix = "Give it a uid, and set `matchState: ByPlan` for that release to keep its state. For \
               SQL, run a compiled plan.";
    Finding {
        operator_id: Some(operator.id.to_string()),
        ..Finding::error(Code::UidRequired, message).with_fix(fix)
    }
}
