//! The verdict on a snapshot and a version: the gate's, the data's, the cluster's and the policies'.

mod data;
mod restore;
mod rules;
mod state;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

pub use data::{judge_offline, moment};
pub(super) use restore::judge_restore;
pub use rules::{Rules, identify};
pub use state::{needs_final_sample, trial_format};

use super::{
    Assessment, Fault, Resource, Stray, Survey, accept, approval, cutover, downtime, first_start,
    revert, rewind, undo,
};
use crate::api::{Attempt, Finding, Period, Purpose, Role, SnapshotRef, Status, Step};
use crate::gate::{self, Case, Description, ExternalState, Format, Moved, Report};
use crate::savepoint::{Connectors, Snapshot};

/// Below this a savepoint costs little, in either format.
pub const LARGE_STATE_BYTES: u64 = 64 << 20;

/// All that has been learned for a verdict.
pub struct Examined<'a> {
    pub snapshot: &'a Snapshot,
    pub connectors: &'a Connectors,
    pub written_at: Option<Timestamp>,
    /// `None` where the snapshot need only be whole.
    pub new: Option<&'a Report>,
    pub old: Option<&'a Report>,
    /// What brokers and catalogs say, where they were asked.
    pub external_state: Option<Result<ExternalState, Fault>>,
    /// How many slots the new version would find, where that is known and cannot grow.
    pub slots: Option<u32>,
    /// The target as it is now, before a restore.
    pub survey: Option<Survey>,
    /// What lies where the job would keep its state, before a first start.
    pub strays: Vec<Stray>,
    /// At the check that decides on the stop.
    pub rules: Option<Rules>,
}

impl Examined<'_> {
    /// A version that only wrote the snapshot to restore sets no standard for the new one.
    fn previous(&self, attempt: &Attempt) -> Option<&Description> {
        self.old.filter(|_| attempt.compares_versions()).and_then(Report::description)
    }
}

/// Fails where there is no verdict yet, or no use for one.
pub fn assess(
    resource: &Resource,
    attempt: &Attempt,
    seen: Examined,
    now: Timestamp,
) -> Result<Assessment, Fault> {
    let (status, mut assessment) = (&resource.status, Assessment::sound(seen.snapshot));
    assessment.cancels = gate::stop_saves_old_offsets(seen.snapshot);
    let mut reports = seen.new.iter().chain(&seen.old).filter_map(|it| it.description());
    assessment.locked_out = reports.any(|it| it.locked_out);
    if let Some(survey) = &seen.survey {
        let savepoint = status.savepoint.clone().map(|it| assessment.label(it));
        let savepoint =
            savepoint.map(|it| SnapshotRef { taken_at: seen.written_at.map(MicroTime), ..it });
        assessment.findings.extend(judge_restore(attempt, status, survey, savepoint, now)?);
    }
    let moved = match seen.new {
        Some(running) if attempt.purpose == Purpose::Savepoint => {
            match gate::format_with_timers(seen.snapshot, running) {
                Ok(format) => assessment.needs_canonical = format == Format::Canonical,
                Err(finding) => assessment.findings.push(*finding),
            }
            return Ok(assessment);
        }
        Some(new) => Some(state::moved(attempt, status, (seen.snapshot, new, seen.old))),
        None => None,
    };
    let moved = moved.map(|moved| state::judge(attempt, status, &seen, moved, &mut assessment));
    let planned = moved.as_ref().filter(|_| attempt.step == Step::Gate);
    let planned = planned.map(|moved| plan(attempt, status, moved, &mut assessment));
    let attempt = planned.as_ref().map_or(attempt, |(attempt, _)| attempt);
    // All that follows is about the snapshot that the new version would get.
    let kept = moved.as_ref().map(|moved| moved.moves.kept(seen.connectors));
    let seen = match moved.as_ref().map(Moved::case).zip(kept.as_deref()) {
        Some((Case { snapshot, new, old, .. }, connectors)) => {
            Examined { snapshot, connectors, new: Some(new), old: seen.old.and(old), ..seen }
        }
        None => seen,
    };
    assessment.findings.extend(data::judge(attempt, &seen)?);
    assessment.findings.extend(data::read_again(attempt, &seen));
    if let Some(snapshot) = status.savepoint.as_ref().filter(|_| attempt.rewinds())
        && attempt.step == Step::Gate
    {
        assessment.findings.push(rewind::needs_consent(&snapshot.path, &seen));
    }
    let job = seen.new.and_then(Report::description);
    if attempt.purpose == Purpose::FirstStart {
        assessment.findings.retain(|it| !it.is(gate::Code::SavepointEmpty));
        assessment
            .findings
            .extend(job.and_then(|job| first_start::earlier_state(job, &seen.strays)));
    }
    if let (Some(rules), Some(job), Some(moved)) = (&seen.rules, job, &moved) {
        assessment.findings.extend(rules::judge_settings(attempt, status, &seen, job));
        accept::apply(&attempt.inputs.accept, &mut assessment.findings);
        assessment.findings.extend(way_back(attempt, moved, &seen, &assessment.findings));
        rules.apply(resource, attempt, job, &mut assessment, now);
        let downtime = planned.as_ref().and_then(|(_, known)| *known);
        assessment.findings.extend(rules.required(attempt, job, seen.snapshot, downtime));
    }
    rules::awaited_slots(attempt, &assessment.findings).map_or(Ok(assessment), Err)
}

/// The attempt as the gate leaves it, and as much of its downtime as rests on measurements.
fn plan(
    attempt: &Attempt,
    status: &Status,
    moved: &Moved,
    assessment: &mut Assessment,
) -> (Attempt, Option<Period>) {
    let (cutover, finding) = cutover::choose(attempt, moved, &assessment.findings);
    assessment.findings.extend(finding);
    let attempt = Attempt { cutover, ..attempt.clone() };
    let is_down_a_while = approval::interrupts(&attempt) && attempt.purpose != Purpose::Suspend;
    let [known, expected] = downtime::expected(&attempt, status, assessment.size_bytes)
        .map(|it| is_down_a_while.then_some(it));
    if let Some(moves) = assessment.moves.as_mut().filter(|_| status.moved_savepoint().is_some()) {
        moves.expected_downtime = expected;
    }
    (assessment.cutover, assessment.expected_downtime) = (cutover, expected);
    *assessment.undo = undo::plan(&attempt, moved);
    (Attempt { expected_downtime: expected, ..attempt }, known)
}

/// What a rollback does, or whether this release would allow one.
fn way_back(
    attempt: &Attempt,
    moved: &Moved,
    seen: &Examined,
    findings: &[Finding],
) -> Option<Finding> {
    match attempt.purpose {
        _ if findings.iter().any(Finding::is_error) => None,
        Purpose::Revert => Some(revert::plan(attempt, &moved.case(), seen, findings)),
        Purpose::Upgrade | Purpose::Resume | Purpose::Restore if attempt.probes_previous() => {
            gate::reversibility(moved, findings)
        }
        _ => None,
    }
}

/// Whether the savepoint need only be whole: no other version is going to read it.
pub fn needs_no_gate(attempt: &Attempt) -> bool {
    match attempt.purpose {
        Purpose::Suspend => attempt.step != Step::Gate,
        _ => attempt.role == Role::Old,
    }
}

/// Whether only the probe can tell that a savepoint on request has the job's timers.
pub fn may_lack_timers(attempt: &Attempt, snapshot: &Snapshot) -> bool {
    attempt.purpose == Purpose::Savepoint && gate::shows_no_timers(snapshot)
}

impl Assessment {
    fn sound(snapshot: &Snapshot) -> Self {
        Self {
            checkpoint_id: snapshot.checkpoint_id,
            size_bytes: snapshot.state_bytes(),
            ..Self::default()
        }
    }

    /// The reference, with what reading the snapshot has told.
    pub(super) fn label(&self, snapshot: SnapshotRef) -> SnapshotRef {
        let (checkpoint_id, size_bytes) = (Some(self.checkpoint_id), Some(self.size_bytes));
        SnapshotRef { checkpoint_id, size_bytes, ..snapshot }
    }
}
