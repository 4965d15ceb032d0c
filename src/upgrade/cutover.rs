//! `cutover: Checkpoint`: the job runs on while its state is written, and is then cancelled.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::health::{Continuity, continuity};
use super::transition::RETRY;
use super::{
    Code, CutoverView, Decision, Effect, JobManager, JobState, Observation, Transition, Trigger,
    accept, derive_id, steps,
};
use crate::api::{Attempt, Cutover, Finding, Line, Purpose, RecoveryKind, Run, Severity, Step};
use crate::gate::{self, Moved};

pub fn checkpoint_trigger_id(attempt: &Attempt) -> String {
    derive_id(&[&attempt.stop_trigger_id, "checkpoint"])
}

/// How the job is to end, with what must be said of that.
pub fn choose(
    attempt: &Attempt,
    moved: &Moved,
    findings: &[Finding],
) -> (Cutover, Option<Finding>) {
    let replaces =
        matches!(attempt.purpose, Purpose::Upgrade | Purpose::Revert) && !attempt.is_restore();
    if attempt.inputs.cutover == Cutover::Savepoint || !replaces {
        return (Cutover::Savepoint, None);
    }
    let old = moved.unmoved().old.and_then(gate::Report::description);
    let sinks = old.and_then(gate::repeating_sinks);
    let lacks_consent =
        sinks.is_some() && !accept::covers(&attempt.inputs.accept, Code::OutputMayRepeat);
    let ours = [
        (
            attempt.cluster.checkpoint_directory.is_none(),
            "the running job keeps no checkpoints in a store",
        ),
        (
            attempt.unfit_checkpoints > 0 && !attempt.inputs.dry_run,
            "the job's checkpoint failed, or Savegate cannot read it",
        ),
        (attempt.purpose == Purpose::Revert && lacks_consent, "a sink would repeat output"),
    ];
    let why = gate::why_no_checkpoint(moved, attempt.found_checkpoints, findings);
    if let Some(why) = why.or(ours.into_iter().find_map(|(holds, why)| holds.then_some(why))) {
        let message = format!("The job is stopped with a savepoint, because {why}.");
        return (
            Cutover::Savepoint,
            Some(Finding::new(Severity::Info, Code::SavepointUsed, message)),
        );
    }
    let finding = sinks.map(|sinks| {
        let message = format!(
            "What reaches {sinks} between the checkpoint and the cancel is written twice, unless \
             that commits with checkpoints."
        );
        Finding::error(Code::OutputMayRepeat, message).with_fix("Use `cutover: Savepoint`.")
    });
    (Cutover::Checkpoint, finding)
}

impl Line {
    /// With only the checkpoints of the run that goes on, or that ended last.
    pub fn last_checkpoints(&self) -> Self {
        let only = |run: &Run| Run {
            checkpoint_directory: run.checkpoint_directory.clone(),
            ..Run::new(&run.job_id, run.stage, crate::api::Origin::Unknown, run.started_at.0)
        };
        Self { runs: Vec::from_iter(self.current().map(only)), ..Self::default() }
    }
}

/// Until the cancel, nothing has been done to the job.
pub fn decide(t: Transition, observation: Observation) -> Decision {
    match observation {
        _ if t.is_aborted() => t.with_abort().refuse(),
        Observation::Cutover(view) => observed(t, *view),
        Observation::Failed(_, fault) if fault.is_permanent() => unfit(t),
        Observation::Fault(fault) if fault.is_permanent() => t.with(*fault.finding).refuse(),
        other if t.is_overdue() => {
            t.with_timeout(Some(&other.into_trouble().message), Some(RETRY)).refuse()
        }
        other => t.held_up(&other.into_trouble()),
    }
}

fn observed(mut t: Transition, CutoverView { trigger, stop, newest }: CutoverView) -> Decision {
    let line = t.status.line.clone().unwrap_or_default();
    let health = stop.as_ref().and_then(|it| it.health.as_ref());
    let seen = health.map(|job| continuity(&line, &t.attempt.inputs.target, job, t.now));
    let is_whole =
        matches!(seen, Some(Continuity::Unbroken | Continuity::Back(RecoveryKind::Recovered)));
    let is_lost =
        stop.as_ref().is_some_and(|it| !it.job.is_active() || it.job_manager != JobManager::Same)
            || !(is_whole || matches!(seen, None | Some(Continuity::Unsettled)));
    let runs_on = is_whole && stop.is_some_and(|it| it.job == JobState::Running);
    match trigger {
        // The stop knows what to make of a job that has ended or lost state.
        _ if is_lost => {
            t.attempt.cutover = Cutover::Savepoint;
            let mut all = [vec![Step::Cutover], std::mem::take(&mut t.attempt.next)].concat();
            steps::end_by(Cutover::Savepoint, &mut all);
            t.follow(all)
        }
        Trigger::Completed(id) if runs_on => {
            let Some(newest) = newest.filter(|it| it.checkpoint_id >= Some(id)) else {
                return unfit(t);
            };
            t.edit_found_run(|run| run.saw_checkpoint(&newest));
            t.status.savepoint = Some(newest);
            t.attempt.down_since = Some(MicroTime(t.now));
            let job_id = t.attempt.found_job_id().to_owned();
            Decision { effect: Some(Effect::Cancel { job_id }), ..t.advance() }
        }
        Trigger::Failed => unfit(t),
        _ if t.is_overdue() => t
            .with_timeout(
                None,
                Some("Raise savepoint.timeout, or relieve the job's back pressure."),
            )
            .refuse(),
        Trigger::Unknown if runs_on => t.perform(Effect::LastCheckpoint),
        _ => t.wait(),
    }
}

/// A savepoint means a longer downtime, so the gate and the policies have their say again.
fn unfit(mut t: Transition) -> Decision {
    t.attempt.unfit_checkpoints = t.attempt.unfit_checkpoints.saturating_add(1);
    t.status.findings.retain(|it| !it.is(Code::OutputMayRepeat));
    t.detour(vec![Step::Gate, Step::Cutover])
}
