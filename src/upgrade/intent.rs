//! What the next attempt is to do, from the spec, a person's request and what is already used up.

use k8s_openapi::jiff::Timestamp;

use super::arrival::Arrival;
use super::revert::Revert;
use super::{
    Code, Resource, Survey, accept, first_start, rejected, report, requests, resume, rewind,
    schedule,
};
use crate::api::{
    Finding, Line, OnFailure, Period, Purpose, RecoveryKind, RestoreFrom, Severity, Spec, Status,
    UpgradeMode, Verb, Version,
};
use crate::{gate, mask};

/// The status holds the spec and up to five versions, and etcd takes 1.5 MiB for the resource.
const LARGEST_VERSION: usize = 96 << 10;
const LARGEST_SPEC: usize = 192 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Intent {
    pub purpose: Purpose,
    /// Its `restore_from` is what to start from, should the job turn out to need it.
    pub inputs: Spec,
    /// Whether only `firstStart` asks for that, which leaves a failing job alone.
    pub only_if_down: bool,
    /// Whether `to` was rolled back, and the version that runs stands in its place.
    pub stays_rolled_back: bool,
    pub revert: Option<Revert>,
}

/// What the survey found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Healthy,
    Failing,
    /// It runs without its state, or part of it, and nobody has consented to that.
    Lost(RecoveryKind),
    Down,
}

impl Intent {
    pub fn new(resource: &Resource, spec: &Spec) -> Self {
        let status = &resource.status;
        let (line, revert) = (status.line.as_ref(), Revert::wanted(resource));
        let instead = rejected::instead(resource, line, spec).filter(|_| revert.is_none());
        let stays_rolled_back = instead.is_some();
        let mut inputs = instead.unwrap_or_else(|| spec.clone());
        // The newest snapshot rewinds nothing, and so is never used up.
        let is_due = |restore: &RestoreFrom| match restore.latest {
            true => status.suspended_at.is_none() || status.line.iter().any(Line::is_emptied),
            false => status.spent_restore_from.as_ref() != Some(restore),
        };
        let mut only_if_down = false;
        let purpose = match (requests::pending(resource).map(|request| request.verb), &revert) {
            (_, Some(revert)) => {
                inputs = revert.inputs(spec, status);
                Purpose::Revert
            }
            (Some(Verb::Savepoint), _) => {
                inputs.restore_from = None;
                Purpose::Savepoint
            }
            (None, _) if schedule::is_due(resource) => {
                inputs.restore_from = None;
                Purpose::Savepoint
            }
            _ if spec.suspend => {
                inputs = Spec {
                    restore_from: None,
                    ..resume::with_running_version(resource, line, spec)
                };
                Purpose::Suspend
            }
            _ if spec.restore_from.as_ref().is_some_and(is_due) => Purpose::Restore,
            _ if let Some(savepoint) = &status.suspended_at => {
                if status.resumes_previous == Some(resource.generation) {
                    inputs = resume::with_running_version(resource, line, spec);
                }
                inputs.restore_from = Some(RestoreFrom::at(&savepoint.path));
                Purpose::Resume
            }
            _ => {
                only_if_down = spec.first_start;
                inputs.restore_from = only_if_down.then(RestoreFrom::latest);
                if only_if_down { Purpose::Restore } else { Purpose::Upgrade }
            }
        };
        Self { purpose, inputs, only_if_down, stays_rolled_back, revert }
    }

    /// Becomes what the job's past allows.
    pub fn heed(
        &mut self,
        status: &Status,
        arrival: &mut Arrival,
        survey: &Survey,
        now: Timestamp,
    ) {
        if let (Some(revert), Ok(job), Condition::Healthy) =
            (&self.revert, &survey.sighting.job, arrival.job)
            && revert.distrusts(job, status, now)
        {
            arrival.job = Condition::Failing;
        }
        let (Some(line), site, job) = (&status.line, &arrival.site, arrival.job) else { return };
        let is_rewound = rewind::is_done(&self.inputs, line);
        let Some(restore) = &mut self.inputs.restore_from else { return };
        restore.rewind &= job == Condition::Healthy && !is_rewound;
        if self.inputs.first_start
            && (restore.latest && self.purpose == Purpose::Restore)
            && matches!(job, Condition::Down | Condition::Failing)
            && first_start::is_unstarted(line, site, survey)
        {
            (self.purpose, self.only_if_down) = (Purpose::FirstStart, false);
        }
    }

    /// The refusals that need no look at the target.
    pub fn refusals(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(too_large(&self.inputs));
        if self.purpose != Purpose::Savepoint {
            findings.extend(refusals(&self.inputs));
        }
        if matches!(self.purpose, Purpose::Upgrade | Purpose::Restore | Purpose::Resume) {
            findings.extend(changed_by_yaml(&self.inputs));
        }
        findings
    }

    pub fn restores(&self, job: Condition) -> bool {
        self.inputs.restore_from.is_some()
            && match job {
                Condition::Down => true,
                _ if self.only_if_down => false,
                Condition::Healthy => self.inputs.restore_from.iter().any(|it| it.rewind),
                // The newest snapshot of a stale job is its own.
                Condition::Lost(RecoveryKind::CameBackStale) => {
                    self.purpose == Purpose::Restore
                        && self.inputs.restore_from.iter().all(|it| !it.latest)
                }
                Condition::Failing | Condition::Lost(_) => self.purpose != Purpose::Resume,
            }
    }

    /// Becomes what the job, as it was found, calls for.
    pub fn fit(&mut self, job: Condition, spec: &Spec, status: &mut Status) {
        if !self.restores(job) {
            self.inputs.restore_from = None;
            if matches!(self.purpose, Purpose::Restore | Purpose::Resume) {
                self.purpose = Purpose::Upgrade;
            }
        }
        // Without a stop of ours there is no state that the old version is known to take back.
        let restoring = self.inputs.restore_from.is_some() && self.purpose != Purpose::Resume;
        if restoring || self.purpose == Purpose::Suspend {
            self.inputs.on_failure = OnFailure::Hold;
        }
        if !matches!(self.purpose, Purpose::Restore | Purpose::FirstStart)
            && !self.revert.iter().any(Revert::is_dry_run)
            && spec.restore_from.as_ref().is_none_or(|it| !it.latest)
        {
            // Left in Git, it must not rewind the job on some later day when that is down.
            status.spent_restore_from.clone_from(&spec.restore_from);
            accept::use_up_path(status);
            status.findings.extend(spec.restore_from.as_ref().map(|_| {
                let message = "restoreFrom is ignored: it is used up, or the job is not failing.";
                Finding::new(Severity::Info, Code::RestoreFromIgnored, message)
                    .with_fix("Remove it. To take a healthy job back, add `rewind: true`.")
            }));
        }
    }

    pub fn drop_used_up_consents(&mut self, spec: &Spec, status: &mut Status) {
        status.findings.extend(accept::sift(&mut self.inputs.accept, status.line.as_ref()));
        status
            .findings
            .extend(accept::sift_moves(&mut self.inputs.move_state, status.line.as_ref()));
        let waivers = &mut self.inputs.drop_state;
        // The inputs may lack entries that are still in Git.
        status.spent_drop_state.retain(|used| spec.drop_state.contains(used));
        let spent = waivers.extract_if(.., |waiver| status.spent_drop_state.contains(waiver));
        status.findings.extend(spent.map(|waiver| {
            let message = format!(
                "The dropState entry for {:?} was used up by an earlier upgrade and covers nothing.",
                waiver.operator
            );
            Finding::warning(Code::DropStateSpent, message)
                .with_fix("Remove it. To consent to a new loss, give it a new reason.")
        }));
    }
}

/// The spec as policies judge it. An entry that is used up covers nothing, so none forbids it.
pub fn without_used_up(spec: &Spec, status: &Status, survey: &Survey) -> Spec {
    let mut spec = spec.clone();
    spec.drop_state.retain(|waiver| !status.spent_drop_state.contains(waiver));
    accept::sift(&mut spec.accept, survey.line.as_ref().ok().and_then(Option::as_ref));
    spec
}

fn stored_size(part: &impl serde::Serialize) -> usize {
    report::size(part) + mask::seal::growth(part)
}

fn too_large(spec: &Spec) -> Option<Finding> {
    let parts = [
        ("`to`", stored_size(&spec.to), LARGEST_VERSION),
        ("`from`", stored_size(&spec.from), LARGEST_VERSION),
        ("The spec", stored_size(spec), LARGEST_SPEC),
    ];
    let (part, size, limit) = parts.into_iter().find(|(_, size, limit)| size > limit)?;
    let message =
        format!("{part} takes {} KiB, and the limit is {} KiB.", size.div_ceil(1024), limit >> 10);
    let fix = "Put long arguments in a file that the job reads, or in its jar.";
    Some(Finding::error(Code::SpecTooLarge, message).with_fix(fix))
}

fn changed_by_yaml(spec: &Spec) -> Option<Finding> {
    let mut versions = [("to", Some(&spec.to)), ("from", spec.from.as_ref())].into_iter();
    let (field, keys) = versions.find_map(|(field, version)| {
        Some((field, version?.doubtful_settings())).filter(|(_, keys)| !keys.is_empty())
    })?;
    let message = format!(
        "{field}.flinkConfiguration has a bare number for {}, which YAML may have changed: it \
         makes 1.1 of 1.10, and drops the zero of 012345678901.",
        keys.join(", ")
    );
    Some(Finding::error(Code::InvalidSpec, message).with_fix("Put the value in quotes."))
}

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
        if mask::is_masked(&version) {
            let message = format!("`{field}` has {} in the place of a secret.", mask::HIDDEN);
            let fix = "It was copied from a record or a command's output. Put the real value in.";
            findings.push(Finding::error(Code::InvalidSpec, message).with_fix(fix));
        }
    }
    if spec.savepoint.schedule.as_ref().is_some_and(|it| it.every < Period::seconds(1)) {
        let message = "savepoint.schedule.every is below a second.";
        findings
            .push(Finding::error(Code::InvalidSpec, message).with_fix("Give it a unit, as in 6h."));
    }
    if spec.confirm.stable_for >= spec.confirm.timeout {
        let message = "confirm.stableFor is not below confirm.timeout, so no version could pass.";
        findings
            .push(Finding::error(Code::InvalidSpec, message).with_fix("Raise confirm.timeout."));
    }
    findings.retain(Finding::is_error);
    findings
}
