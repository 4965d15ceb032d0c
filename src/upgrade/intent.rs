//! What the next attempt is to do, from the spec, a person's request and what is already spent.

use super::{Code, FoundJob, Resource, requests};
use crate::api::{
    Finding, OnFailure, Purpose, RestoreFrom, Severity, SnapshotRef, Spec, Status, UpgradeMode,
    Verb, Version,
};
use crate::gate;

#[derive(Clone, Debug, PartialEq)]
pub struct Intent {
    pub purpose: Purpose,
    /// Its `restore_from` is the snapshot to start from, should the job turn out to be down.
    pub inputs: Spec,
}

impl Intent {
    pub fn new(resource: &Resource, spec: &Spec) -> Self {
        let status = &resource.status;
        let from = |snapshot: &SnapshotRef| RestoreFrom::at(&snapshot.path);
        let mut inputs = spec.clone();
        let previous = status.job.as_ref().and_then(|job| job.previous.clone());
        // The newest snapshot rewinds nothing, and so is never spent.
        let is_due = |restore: &RestoreFrom| match restore.latest {
            true => status.suspended_at.is_none(),
            false => status.spent_restore_from.as_ref() != Some(restore),
        };
        let purpose = match (requests::pending(resource).map(|request| request.verb), previous) {
            (Some(Verb::Savepoint), _) => {
                inputs.restore_from = None;
                Purpose::Savepoint
            }
            (Some(Verb::Rollback), Some(previous)) => {
                inputs = Spec { to: previous, dry_run: false, suspend: false, ..inputs };
                inputs.restore_from = status.way_back.as_ref().map(from);
                Purpose::Revert
            }
            _ if spec.suspend => {
                inputs.restore_from = None;
                Purpose::Suspend
            }
            _ if spec.restore_from.as_ref().is_some_and(is_due) => Purpose::Restore,
            _ => {
                inputs.restore_from = status.suspended_at.as_ref().map(from);
                if inputs.restore_from.is_some() { Purpose::Resume } else { Purpose::Upgrade }
            }
        };
        Self { purpose, inputs }
    }

    /// The refusals that need no look at the target.
    pub fn refusals(&self) -> Vec<Finding> {
        if self.purpose == Purpose::Savepoint { Vec::new() } else { refusals(&self.inputs) }
    }

    /// Never rewinds a healthy job.
    pub fn meet(&mut self, job: Option<&FoundJob>, spec: &Spec, status: &mut Status) {
        let in_the_way = job.is_some_and(|job| !job.failing || self.purpose == Purpose::Resume);
        if in_the_way {
            self.inputs.restore_from = None;
            status.suspended_at = None;
            if matches!(self.purpose, Purpose::Restore | Purpose::Resume) {
                self.purpose = Purpose::Upgrade;
            }
        }
        // Without a stop of ours there is no state that the old version is known to take back.
        let restoring = self.inputs.restore_from.is_some() && self.purpose != Purpose::Resume;
        if restoring || self.purpose == Purpose::Suspend {
            self.inputs.on_failure = OnFailure::Hold;
        }
        if self.purpose != Purpose::Restore
            && spec.restore_from.as_ref().is_none_or(|it| !it.latest)
        {
            // Left in Git, it must not rewind the job on some later day when that is down.
            status.spent_restore_from.clone_from(&spec.restore_from);
            status.findings.extend(spec.restore_from.as_ref().map(|_| {
                let message = "restoreFrom is ignored: it is spent, or the job is not failing.";
                Finding::new(Severity::Info, Code::RestoreFromIgnored, message)
                    .with_fix("Remove it.")
            }));
        }
        self.drop_spent_waivers(status);
    }

    fn drop_spent_waivers(&mut self, status: &mut Status) {
        let waivers = &mut self.inputs.drop_state;
        status.spent_drop_state.retain(|spent| waivers.contains(spent));
        waivers.retain(|waiver| !status.spent_drop_state.contains(waiver));
        status.findings.extend(status.spent_drop_state.iter().map(|waiver| {
            let message = format!(
                "The dropState entry for {:?} was spent by an earlier upgrade and covers nothing.",
                waiver.operator
            );
            Finding::warning(Code::DropStateSpent, message)
                .with_fix("Remove it. To consent to a new loss, give it a new reason.")
        }));
    }
}

fn refusals(spec: &Spec) -> Vec<Finding> {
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
