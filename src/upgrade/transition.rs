//! An attempt in the middle of a decision, and the ways in which a decision can come out.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::confirm::is_written_by;
use super::report::{self, Ending};
use super::{Code, Decision, Effect, FaultKind, Observation, Resource, choices};
use crate::api::{
    Attempt, Finding, Period, Phase, PhaseStart, Role, SnapshotRef, Status, Step, StepProgress,
};

/// More than any job has named states to abandon, and still small in a status.
const MOST_ABANDONED: usize = 256;

pub struct Run<'a> {
    pub resource: &'a Resource,
    pub status: Status,
    pub attempt: Attempt,
    pub now: Timestamp,
}

impl<'a> Run<'a> {
    pub fn resume(resource: &'a Resource, attempt: Attempt, now: Timestamp) -> Self {
        Self { resource, status: resource.status.clone(), attempt, now }
    }

    pub fn limit(&self) -> Period {
        match self.attempt.step {
            Step::Fetch | Step::Trial | Step::Gate | Step::Standby | Step::Stop | Step::Verify => {
                self.attempt.inputs.savepoint.timeout
            }
            Step::Clear | Step::Retire | Step::Start | Step::Confirm | Step::Cancel => {
                self.attempt.inputs.confirm.timeout
            }
        }
    }

    /// Time in which no controller ran does not count, or its absence would change the ending.
    pub fn is_overdue(&self) -> bool {
        let since = self.attempt.step_started_at.0.max(self.resource.attended_since);
        self.now.duration_since(since) > self.limit().0
    }

    /// Notes that the job is as the step wants it, and tells whether it has been so for `period`.
    pub fn is_steady_for(&mut self, period: Period) -> bool {
        let since = self.attempt.progress.steady_since.get_or_insert(MicroTime(self.now));
        self.now.duration_since(since.0) >= period.0
    }

    /// "The new version" or "The old version", to begin a sentence.
    pub fn subject(&self) -> &'static str {
        match self.attempt.role {
            Role::New => "The new version",
            Role::Old => "The old version",
        }
    }

    pub fn savepoint_path(&self) -> &str {
        self.status.savepoint.as_ref().map_or("", |savepoint| &savepoint.path)
    }

    pub fn with(mut self, finding: Finding) -> Self {
        self.status.findings.push(finding);
        self
    }

    /// Goes on to another step at once.
    pub fn enter(mut self, step: Step) -> Decision {
        self.attempt.step = step;
        self.attempt.step_started_at = MicroTime(self.now);
        self.attempt.progress = StepProgress::default();
        self.wait()
    }

    /// Stays in the step.
    pub fn wait(self) -> Decision {
        let reason = format!("{:?}", report::phase(&self.attempt));
        let message = self.activity();
        self.stay(&reason, &message)
    }

    /// Stays in the step, and says what holds it up.
    pub fn held_up(self, finding: &Finding) -> Decision {
        let message = format!("{} {}", self.activity(), report::sentence(&finding.message));
        let wait = Some(self.patience().max(Duration::from_millis(500)));
        Decision { wait, ..self.stay(&finding.code, &message) }
    }

    pub fn perform(self, effect: Effect) -> Decision {
        Decision { effect: Some(effect), ..self.wait() }
    }

    /// Performs an effect that is counted first. So a lost answer is not forgotten, and the write of
    /// the count fails, before any effect, for a controller whose status is out of date.
    pub fn request(mut self, effect: Effect) -> Decision {
        self.attempt.progress.unanswered = self.attempt.progress.unanswered.saturating_add(1);
        self.perform(effect)
    }

    /// Takes note of the answer to a counted request.
    pub fn note_answer(&mut self, observation: &Observation) {
        let Observation::EffectFailed(fault) = observation else { return };
        let progress = &mut self.attempt.progress;
        if fault.kind != FaultKind::Unanswered {
            progress.unanswered = (progress.unanswered - 1).max(0);
        }
        if fault.is_permanent() {
            progress.rejection = Some(report::shorten(&fault.finding.message, 2048));
        }
    }

    pub fn timed_out(&self, cause: Option<&str>) -> Finding {
        let cause = cause.map(|cause| format!(" {}", report::sentence(cause))).unwrap_or_default();
        let message = format!("No result within {}. {}{cause}", self.limit(), self.activity());
        Finding::error(Code::TimedOut, message)
    }

    pub fn with_abort(self) -> Self {
        self.with(Finding::error(Code::Aborted, "A person aborted the attempt."))
    }

    /// Whether to give the new version up on a person's word.
    pub fn is_aborted(&self) -> bool {
        self.attempt.aborted && self.attempt.role == Role::New
    }

    /// Unused entries are spent too, or one left in Git would cover a later release's loss.
    pub fn use_up_consents(&mut self) {
        let waivers = &self.attempt.inputs.drop_state;
        self.status.spent_drop_state.extend(waivers.iter().cloned());
        let abandoned = &mut self.status.abandoned_state;
        abandoned.extend(waivers.iter().cloned());
        abandoned.drain(..abandoned.len().saturating_sub(MOST_ABANDONED));
    }

    /// Ends the attempt with the old job untouched.
    pub fn refuse(self) -> Decision {
        self.end(Phase::Refused, report::REFUSED.to_owned())
    }

    /// Ends the attempt for a person to decide, who can start again from `snapshot`.
    pub fn fail(mut self, situation: &str, snapshot: Option<SnapshotRef>) -> Decision {
        let offered = snapshot.as_ref().map(|snapshot| snapshot.path.as_str());
        // What is offered must work again, and what a checkpoint has made final must not.
        let restore =
            self.attempt.inputs.restore_from.is_some() && offered == Some(self.savepoint_path());
        self.status.spent_restore_from.take_if(|spent| restore || offered == spent.path.as_deref());
        let own = snapshot.as_ref().is_some_and(|it| is_written_by(it, &self.attempt.new_job_id));
        if own {
            self.use_up_consents();
        }
        let choices = choices::offer(&self, situation, snapshot.as_ref());
        self.with(choices).end(Phase::Failed, situation.to_owned())
    }

    /// Ends the attempt with no job running, and the verified savepoint as the way back.
    pub fn fail_stopped(self) -> Decision {
        let savepoint = self.status.savepoint.clone();
        self.fail("The job is down, and its state is in the savepoint.", savepoint)
    }

    pub fn end(mut self, phase: Phase, summary: String) -> Decision {
        let up_since =
            self.attempt.progress.steady_since.filter(|_| self.attempt.progress.restored);
        let gap = self.attempt.down_since.zip(up_since);
        let own = [&self.attempt.new_job_id, &self.attempt.rollback_job_id];
        let ending = Ending {
            downtime: gap.map(|(down, up)| Period::between(down.0, up.0)),
            started: self.status.job_id.as_ref().is_some_and(|id| own.contains(&id)),
            approvers: self.attempt.approvers,
            phase,
            summary,
            started_at: self.attempt.started_at,
            previous_job_id: self.attempt.old_job_id,
        };
        report::conclude(&mut self.status, ending, self.now);
        // The spec may have changed meanwhile.
        Decision { status: self.status, effect: None, wait: Some(Duration::ZERO) }
    }

    fn stay(mut self, reason: &str, message: &str) -> Decision {
        let wait = Some(self.patience());
        let phase = report::phase(&self.attempt);
        if self.attempt.phases.last().is_none_or(|last| last.phase != phase) {
            self.attempt.phases.push(PhaseStart { phase, at: MicroTime(self.now) });
        }
        report::announce(&mut self.status, phase, reason, message, self.now);
        self.status.attempt = Some(self.attempt);
        Decision { status: self.status, effect: None, wait }
    }

    /// Looks often while a step is young, since the job may be down, and rarely once it is old.
    fn patience(&self) -> Duration {
        let age = self.now.duration_since(self.attempt.step_started_at.0).unsigned_abs();
        let least = match self.attempt.step {
            _ if age.is_zero() => Duration::ZERO,
            Step::Standby => Duration::from_millis(500),
            Step::Retire if !self.attempt.uses_standby() => Duration::from_millis(250),
            Step::Confirm => Duration::from_millis(250),
            Step::Stop if self.attempt.inputs.target.session.is_some() => Duration::from_millis(5),
            _ => Duration::from_millis(20),
        };
        // Half of the last pause of a stop is added to the downtime.
        let share = if self.attempt.step == Step::Stop { 50 } else { 10 };
        (age / share).clamp(least, Duration::from_secs(2))
    }

    fn activity(&self) -> String {
        let version = self.subject().to_lowercase();
        match self.attempt.step {
            Step::Fetch => "Fetching the versions.".to_owned(),
            Step::Trial => "Taking a trial savepoint.".to_owned(),
            Step::Gate => format!("Checking {version} against {}.", self.savepoint_path()),
            Step::Standby => "Starting the new version's pods beside the job.".to_owned(),
            Step::Stop => "Stopping the job with a savepoint.".to_owned(),
            Step::Retire => "Waiting for the ended job's pods to go.".to_owned(),
            Step::Verify => format!("Verifying {}.", self.savepoint_path()),
            Step::Start => format!("Starting {version} from {}.", self.savepoint_path()),
            Step::Confirm => format!("Waiting for {version} to restore, run and checkpoint."),
            Step::Clear | Step::Cancel => "Cancelling the failing job.".to_owned(),
        }
    }
}

impl Observation {
    /// What went wrong, for an observation that does not answer the step's question.
    pub(super) fn into_trouble(self) -> Finding {
        match self {
            Self::Fault(fault) | Self::EffectFailed(fault) => *fault.finding,
            _ => Finding::error(Code::TargetUnusable, "The target gave no answer."),
        }
    }
}
