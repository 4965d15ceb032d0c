//! An attempt in the middle of a decision, and the ways in which it can stay or go on.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{
    Code, Decision, Effect, FaultKind, Observation, Resource, Work, accept, claim, report, revert,
};
use crate::api::{
    Attempt, Finding, Line, Period, Phase, PhaseStart, Requests, Role, Run, Silence, Status, Step,
};

const NO_STATE: &str = "no state";
pub const RETRY: &str = "Change retryNonce to try again.";
/// Long enough for the controller to read the resource anew, and so to see an abort.
const WORK_POLL: Duration = Duration::from_millis(250);

pub struct Transition<'a> {
    pub resource: &'a Resource,
    pub status: Status,
    pub attempt: Attempt,
    pub now: Timestamp,
}

pub fn aborted() -> Finding {
    Finding::error(Code::Aborted, "A person aborted the attempt.")
}

impl<'a> Transition<'a> {
    pub fn resume(
        resource: &'a Resource,
        attempt: &Attempt,
        seen: &Observation,
        now: Timestamp,
    ) -> Self {
        let mut attempt = attempt.clone();
        let is_answer = match seen {
            Observation::Job(view) => !view.silent,
            Observation::Nothing | Observation::Fault(_) | Observation::Failed(..) => false,
            _ => true,
        };
        if is_answer && attempt.silence.since.is_some() {
            let earlier = Some(Period(silence(resource, &attempt, now)));
            attempt.silence = Silence { since: None, earlier };
        }
        Self { resource, status: resource.status.clone(), attempt, now }
    }

    pub fn limit(&self) -> Period {
        use Step::{AwaitHistory, Cancel, CancelFailing, Confirm, Fence, Start};
        match self.attempt.step {
            CancelFailing | AwaitHistory | Fence(_) | Start(_) | Confirm(_) | Cancel(_) => {
                self.attempt.inputs.confirm.timeout
            }
            _ => self.attempt.inputs.savepoint.timeout,
        }
    }

    /// Time in which no controller ran does not count, or its absence would change the ending.
    pub fn age(&self) -> SignedDuration {
        self.now.duration_since(self.attempt.step_started_at.0.max(self.resource.attended_since))
    }

    /// The one meaning of "too late". A silence does not count either: it is no failure.
    pub fn is_overdue(&self) -> bool {
        self.age() - silence(self.resource, &self.attempt, self.now) > self.limit().0
    }

    /// Whether nobody wants the step followed any longer. A finalizer must not stay for good.
    pub fn is_abandoned(&self) -> bool {
        (self.attempt.aborted || self.resource.deleting) && self.age() > self.limit().0
    }

    /// Whether to give the new version up on a person's word.
    pub fn is_aborted(&self) -> bool {
        self.attempt.aborted && self.attempt.role == Role::New
    }

    /// Notes that something holds now, and tells whether it has for `period`.
    pub fn has_held(&self, since: &mut Option<MicroTime>, period: Period) -> bool {
        self.now.duration_since(since.get_or_insert(MicroTime(self.now)).0) >= period.0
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

    /// That of the savepoint as the version in the current role starts from it.
    pub fn start_path(&self) -> &str {
        self.status.start_point(self.attempt.role).map_or(NO_STATE, |snapshot| &snapshot.path)
    }

    pub fn line(&mut self) -> &mut Line {
        self.status.line.get_or_insert_default()
    }

    /// Changes the run of the job that the attempt found.
    pub fn edit_found_run(&mut self, change: impl FnOnce(&mut Run)) {
        let job_id = self.attempt.found_job_id().to_owned();
        self.line().edit(&job_id, change);
    }

    /// Changes the run of the version in the current role.
    pub fn edit_started_run(&mut self, change: impl FnOnce(&mut Run)) {
        let job_id = self.attempt.job_id().to_owned();
        self.line().edit(&job_id, change);
    }

    /// Only for a job that Flink shows as restored. The watch judges whatever comes later.
    pub fn judge_started_run(&mut self) {
        let now = MicroTime(self.now);
        self.edit_started_run(|run| run.judged_at = now);
    }

    pub fn with(mut self, finding: Finding) -> Self {
        self.status.findings.push(finding);
        self
    }

    pub fn with_abort(self) -> Self {
        self.with(aborted())
    }

    pub fn with_timeout(self, cause: Option<&str>, fix: Option<&str>) -> Self {
        let cause = cause.map(|cause| format!(" {}", report::sentence(cause))).unwrap_or_default();
        let message = format!("No result within {}. {}{cause}", self.limit(), self.activity());
        self.with(Finding {
            fix: fix.map(str::to_owned),
            ..Finding::error(Code::TimedOut, message)
        })
    }

    /// Adds findings as the spec's consents leave them, and tells whether one of them refuses.
    pub fn is_refused_by(&mut self, mut findings: Vec<Finding>) -> bool {
        accept::apply(&self.attempt.inputs.accept, &mut findings);
        let refused = findings.iter().any(Finding::is_error);
        self.status.findings.extend(findings);
        refused
    }

    /// Goes on to the next step at once.
    pub fn advance(mut self) -> Decision {
        let steps = std::mem::take(&mut self.attempt.next);
        self.follow(steps)
    }

    /// Takes these steps first, and then those that were to come.
    pub fn detour(mut self, mut steps: Vec<Step>) -> Decision {
        steps.append(&mut self.attempt.next);
        self.follow(steps)
    }

    /// Takes these steps in place of those that were to come.
    pub fn follow(mut self, steps: Vec<Step>) -> Decision {
        let mut steps = steps.into_iter();
        let Some(step) = steps.next() else {
            let finding =
                Finding::error(Code::StatusNotUnderstood, "The attempt has no next step.");
            return self.with(finding).fail_stopped();
        };
        (self.attempt.step, self.attempt.next) = (step, steps.collect());
        self.attempt.step_started_at = MicroTime(self.now);
        self.attempt.silence = Silence::default();
        match self.attempt.step {
            Step::Standby => self.attempt.standby_job_id = Some(self.attempt.new_job_id.clone()),
            Step::ClaimLine => claim::take(&mut self),
            Step::ExtendLine => claim::extend(&mut self),
            _ => {}
        }
        self.wait()
    }

    /// Stays in the step, and says what it is doing.
    pub fn wait(self) -> Decision {
        let reason = format!("{:?}", self.shown_phase());
        let message = self.activity();
        self.announce(&reason, &message).poll()
    }

    /// Stays in the step, and says what holds it up.
    pub fn held_up(self, finding: &Finding) -> Decision {
        let message = format!("{} {}", self.activity(), report::sentence(&finding.message));
        let wait = self.poll_interval().max(Duration::from_millis(500));
        self.announce(&finding.code, &message).pause(wait)
    }

    /// Waits for an answer for as long as it takes, because the job may be down on our account.
    pub fn keep_trying(mut self, trouble: &Finding) -> Decision {
        if self.is_abandoned() {
            let situation = "Savegate got no answer, and gave up because the attempt was aborted \
                             or the resource was deleted. First check whether the job runs.";
            let savepoint = self.status.savepoint.clone();
            return self.with_timeout(Some(&trouble.message), None).fail(situation, savepoint);
        }
        self.attempt.silence.since.get_or_insert(MicroTime(self.now));
        self.held_up(trouble)
    }

    /// Stays in the step, and says nothing new.
    pub fn poll(self) -> Decision {
        let wait = self.poll_interval();
        self.pause(wait)
    }

    pub fn pause(mut self, wait: Duration) -> Decision {
        self.status.attempt = Some(self.attempt);
        Decision::after(wait, self.status)
    }

    pub fn perform(self, effect: Effect) -> Decision {
        Decision { effect: Some(effect), ..self.poll() }
    }

    /// Sees to the step's fetch or probe, which has a deadline of its own. A passing fault starts
    /// it anew.
    pub fn attend(self, work: Work, effect: Effect) -> Decision {
        match work {
            Work::NotStarted => self.perform(effect),
            Work::Running => self.pause(WORK_POLL),
            Work::Failed(fault) => {
                Decision { effect: Some(effect), ..self.held_up(&fault.finding) }
            }
        }
    }

    fn announce(mut self, reason: &str, message: &str) -> Self {
        let phase = report::phase(&self.attempt);
        if self.attempt.phases.last().is_none_or(|last| last.phase != phase) {
            self.attempt.phases.push(PhaseStart { phase, at: MicroTime(self.now) });
        }
        let (phase, mut message) = (self.shown_phase(), message.to_owned());
        let findings = self.status.findings.iter_mut().filter(|it| !it.is(Code::DecisionNeeded));
        let texts = findings.flat_map(|it| it.fix.iter_mut().chain([&mut it.message]));
        texts.chain([&mut message]).for_each(|text| revert::name_versions(&self.attempt, text));
        report::announce(&mut self.status, phase, reason, &message, self.now);
        self
    }

    fn shown_phase(&self) -> Phase {
        if self.attempt.reverting.automatic {
            Phase::RollingBack
        } else {
            report::phase(&self.attempt)
        }
    }

    /// Looks often while a step is young, since the job may be down, and rarely once it is old.
    fn poll_interval(&self) -> Duration {
        let age = self.now.duration_since(self.attempt.step_started_at.0).unsigned_abs();
        let least = match self.attempt.step {
            _ if age.is_zero() => Duration::ZERO,
            Step::Fetch | Step::Identify | Step::Gate | Step::Verify(_) => return Duration::ZERO,
            Step::TrialMove | Step::Move => return Duration::ZERO,
            Step::Standby => Duration::from_millis(500),
            Step::Fence(_) if !self.attempt.uses_standby() => Duration::from_millis(250),
            Step::Confirm(_) => Duration::from_millis(250),
            // A platform with a spec is asked through Kubernetes too.
            Step::Stop(_) | Step::CancelFailing if !self.attempt.can().has_spec => {
                Duration::from_millis(5)
            }
            _ => Duration::from_millis(20),
        };
        // Half of the last pause of a stop is added to the downtime.
        let share =
            if matches!(self.attempt.step, Step::Stop(_) | Step::Cutover) { 50 } else { 10 };
        (age / share).clamp(least, Duration::from_secs(2))
    }

    fn activity(&self) -> String {
        let version = self.subject().to_lowercase();
        match self.attempt.step {
            Step::Fetch => "Fetching the versions.".to_owned(),
            Step::Identify => "Comparing the version with the running job.".to_owned(),
            Step::Trial => "Taking a trial savepoint.".to_owned(),
            Step::Secure => "Copying the job's newest checkpoint.".to_owned(),
            Step::Gate if self.status.savepoint.is_none() => format!("Checking {version}."),
            Step::Gate => format!("Checking {version} against {}.", self.savepoint_path()),
            Step::Standby => "Starting the new version's pods beside the job.".to_owned(),
            Step::ClaimLine | Step::ExtendLine => {
                "Writing Savegate's history of the job.".to_owned()
            }
            Step::Stop(_) => "Stopping the job with a savepoint.".to_owned(),
            Step::Cutover => "Taking the checkpoint to hand over.".to_owned(),
            Step::AwaitHistory => "Waiting for Flink to show the job's last checkpoint.".to_owned(),
            Step::Fence(_) => "Waiting for the ended job's pods to go.".to_owned(),
            Step::FindLatest => "Looking for the job's newest snapshot.".to_owned(),
            Step::Verify(_) => format!("Verifying {}.", self.savepoint_path()),
            Step::Start(_) => format!("Starting {version} from {}.", self.start_path()),
            Step::TrialMove | Step::Move => {
                format!("Moving the state of {}.", self.savepoint_path())
            }
            Step::Confirm(_) => format!("Waiting for {version} to restore, run and checkpoint."),
            Step::CancelFailing => "Cancelling the job.".to_owned(),
            Step::Cancel(_) => "Cancelling the failing job.".to_owned(),
            Step::CleanUp(_) => "Cleaning up.".to_owned(),
        }
    }
}

fn silence(resource: &Resource, attempt: &Attempt, now: Timestamp) -> SignedDuration {
    let Silence { since, earlier } = &attempt.silence;
    let open =
        since.as_ref().map(|since| Period::between(since.0.max(resource.attended_since), now));
    open.into_iter().chain(*earlier).fold(SignedDuration::ZERO, |sum, it| sum.saturating_add(it.0))
}

impl Requests {
    /// The write of the count fails, before any effect, for a controller whose status is out of date.
    pub(super) fn count(&mut self) {
        self.unanswered = self.unanswered.saturating_add(1);
    }

    /// Takes note of the answer to a counted request.
    pub(super) fn note(&mut self, observation: &Observation, counted: &[Effect]) {
        let Observation::Failed(effect, fault) = observation else { return };
        if counted.contains(effect) && fault.kind != FaultKind::Unanswered {
            self.unanswered = (self.unanswered - 1).max(0);
        }
        if counted.contains(effect) && fault.is_permanent() {
            self.rejection = Some(report::shorten(&fault.finding.message, 2048));
        }
    }
}

impl Observation {
    /// What went wrong, for an observation that does not answer the step's question.
    pub(super) fn into_trouble(self) -> Finding {
        match self {
            Self::Fault(fault) | Self::Failed(_, fault) | Self::Work(Work::Failed(fault)) => {
                *fault.finding
            }
            _ => Finding::error(Code::TargetUnusable, "The target gave no answer."),
        }
    }
}
