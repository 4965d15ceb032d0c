//! How an attempt ends. The ending is stored first, so only its own controller cleans up after it.

use std::time::Duration;

use super::report::{self, Conclusion};
use super::{
    Decision, Effect, Observation, Transition, accept, choices, claim, downtime, rejected, revert,
    take_back,
};
use crate::api::{Ending, Period, Phase, Purpose, RecoveryKind, Role, SnapshotRef, Stage, Step};

/// More than any job has named states to abandon, and still small in a status.
const ABANDONED_BYTES: usize = 32 << 10;

impl Transition<'_> {
    /// Unused entries are used up too, or one left in Git would cover a later release's loss.
    pub fn use_up_consents(&mut self) {
        if self.attempt.purpose == Purpose::Revert {
            return revert::settle(&self.attempt, &mut self.status);
        }
        let waivers = &self.attempt.inputs.drop_state;
        self.status.spent_drop_state.extend(waivers.iter().cloned());
        let abandoned = &mut self.status.abandoned_state;
        abandoned.extend(waivers.iter().filter(|waiver| waiver.state.is_some()).cloned());
        while !abandoned.is_empty() && report::size(abandoned) > ABANDONED_BYTES {
            abandoned.remove(0);
        }
        self.use_up_moves_and_accepts();
    }

    pub fn use_up_moves_and_accepts(&mut self) {
        let line = self.status.line.get_or_insert_default();
        accept::use_up_moves(&self.attempt.inputs.move_state, line);
        accept::use_up_restart(&self.attempt.inputs, line);
        accept::use_up(&self.attempt.inputs.accept, line);
    }

    /// Ends the attempt with the old job untouched.
    pub fn refuse(self) -> Decision {
        self.end(Phase::Refused, report::REFUSED.to_owned())
    }

    /// Ends the attempt for a person to decide, who can start again from `snapshot`.
    pub fn fail(mut self, situation: &str, snapshot: Option<SnapshotRef>) -> Decision {
        let offered = snapshot.as_ref().map(|snapshot| snapshot.path.as_str());
        // What is offered must work again, and what a checkpoint has made final must not.
        let restore = self.attempt.is_restore() && offered == Some(self.savepoint_path());
        self.status.spent_restore_from.take_if(|used| restore || offered == used.path.as_deref());
        let runs = self.status.line.iter().flat_map(|line| &line.runs);
        let mut own = runs.filter(|run| run.job_id == self.attempt.new_job_id && !run.is_emptied());
        if own.any(|run| run.checkpoint_id.is_some()) {
            self.use_up_consents();
        }
        let choices = choices::offer(&self, situation, snapshot.as_ref());
        self.with(choices).end(Phase::Failed, situation.to_owned())
    }

    /// Ends the attempt with no job running, and the verified savepoint as the way back.
    pub fn fail_stopped(self) -> Decision {
        let savepoint = self.status.savepoint.clone();
        let situation = match self.attempt.purpose {
            Purpose::FirstStart => "The job has not started.",
            _ => "The job is down, and its state is in the savepoint.",
        };
        self.fail(situation, savepoint)
    }

    pub fn end(self, phase: Phase, summary: String) -> Decision {
        self.end_for(None, phase, summary)
    }

    pub fn end_for(
        mut self,
        reason: Option<String>,
        mut phase: Phase,
        mut summary: String,
    ) -> Decision {
        let up_since = match &self.attempt.step {
            Step::Confirm(progress) if progress.restored => progress.steady_since.as_ref(),
            _ => None,
        };
        let gap = self.attempt.down_since.as_ref().zip(up_since);
        let downtime = gap.map(|(down, up)| Period::between(down.0, up.0));
        let found = self.attempt.found_job_id().to_owned();
        self.line().remove(Stage::Unproven, &found);
        if phase == Phase::Succeeded {
            self.line().forgive(RecoveryKind::CameBackStale);
        }
        let is_plain = self.attempt.role == Role::New && !self.attempt.is_restore();
        if let Some(took) = downtime.filter(|_| is_plain && phase.shows_health()) {
            downtime::remember(&self.attempt, &mut self.status, took);
        }
        if phase == Phase::Succeeded && self.attempt.stays_rolled_back {
            (phase, summary) = (Phase::RolledBack, format!("{summary} {}", rejected::STAYS));
        }
        if self.attempt.reverting.automatic {
            take_back::close(self.resource, &mut self.status, &mut phase, &mut summary);
        }
        revert::name_versions(&self.attempt, &mut summary);
        claim::release(&mut self);
        self.follow(vec![Step::CleanUp(Ending { phase, reason, summary, downtime })])
    }
}

/// Leftovers are harmless, and the line is saved later if not now, so no failure holds this up.
pub fn clean_up(mut t: Transition, ending: Ending, observation: Observation) -> Decision {
    match observation {
        Observation::Nothing if claim::is_due(t.line()) => t.perform(Effect::SaveLine),
        Observation::Done(Effect::CleanUp) | Observation::Failed(Effect::CleanUp, _) => {
            let Transition { mut status, attempt, now, .. } = t;
            let conclusion = Conclusion {
                ending,
                approvers: attempt.approvers,
                started_at: attempt.started_at,
                previous_job_id: attempt.old_job_id,
                expected_downtime: attempt.expected_downtime,
                cutover: attempt.cutover,
            };
            report::conclude(&mut status, conclusion, now);
            // The spec may have changed meanwhile.
            Decision::after(Duration::ZERO, status)
        }
        result => {
            let resource = t.resource;
            let is_behind =
                claim::note_result(resource, t.line(), result) && claim::is_due(t.line());
            t.perform(if is_behind { Effect::SaveLine } else { Effect::CleanUp })
        }
    }
}
