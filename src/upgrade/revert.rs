//! Going back to a version that ran before, with the state that the job has now.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{
    Code, Examined, JobHealth, Resource, accept, requests, rewind, route, take_back, versions,
};
use crate::api::{
    Attempt, Finding, Line, MatchState, Request, RestoreFrom, Reverting, Route, Run, Severity,
    SnapshotRef, Spec, Stage, Status, Verb, Waiver,
};
use crate::gate::{self, Case};
use crate::policy;

/// A job that fails this often cannot be relied on to complete a stop.
const FLAPPING: (usize, SignedDuration) = (2, SignedDuration::from_mins(2));

/// A rollback that is due, asked for, or approved.
#[derive(Clone, Debug, PartialEq)]
pub struct Revert {
    pub route: Route,
    /// There is none for an automatic one.
    pub request: Option<Request>,
}

impl Revert {
    pub fn wanted(resource: &Resource) -> Option<Self> {
        let status = &resource.status;
        let is_current = status.observed_generation == resource.generation;
        let plan = status.plan.as_ref().filter(|plan| plan.released && is_current);
        let approved = || Request::parse(plan?.request.as_ref()?);
        let request = match take_back::due(status) {
            Some(_) => None,
            None => {
                let request = requests::pending(resource).cloned().or_else(approved);
                Some(request.filter(|it| it.verb == Verb::Rollback)?)
            }
        };
        let route = match request.as_ref().and_then(Request::version) {
            Some(_) => *status.route.clone()?,
            None => route::to_the_version_before(status.line.as_ref()?)?,
        };
        Some(Self { route, request })
    }

    pub fn is_automatic(&self) -> bool {
        self.request.is_none()
    }

    pub fn is_dry_run(&self) -> bool {
        self.request.as_ref().is_some_and(Request::is_dry_run)
    }

    pub fn inputs(&self, spec: &Spec, status: &Status) -> Spec {
        let mut inputs = Spec {
            to: self.route.version.clone(),
            dry_run: self.is_dry_run(),
            suspend: false,
            // They lead to the version in `to`.
            move_state: Vec::new(),
            restore_from: Some(RestoreFrom::latest()),
            ..spec.clone()
        };
        // The manifest may be the next release's by now.
        if self.is_automatic() {
            inputs.drop_state.clear();
            inputs.accept.retain(|it| accept::is_standing(&it.code));
            status.job.iter().for_each(|job| inputs.target.clone_from(&job.target));
        }
        inputs
    }

    /// Whether to go on from the job's newest checkpoint, although it runs at this moment.
    pub fn distrusts(&self, job: &JobHealth, status: &Status, now: Timestamp) -> bool {
        let cause = take_back::due(status).and_then(|due| due.cause.as_ref());
        cause.is_some_and(|it| !it.is(Code::Aborted))
            || job.failures_after(now - FLAPPING.1).count() >= FLAPPING.0
    }

    /// Adds to an attempt, whose used-up consents have been taken out, what the route needs.
    pub fn equip(self, attempt: &mut Attempt, line: &Line) {
        let (Route { version, images, undo, onward, .. }, inputs) =
            (self.route, &mut attempt.inputs);
        let needs_clearance = !inputs.drop_state.is_empty()
            || inputs.accept.iter().any(|it| !accept::is_standing(&it.code))
            || line.way_back().is_none_or(|run| !run.runs(&version));
        inputs.accept.extend(undo.accept);
        inputs.move_state = undo.moves;
        if undo.by_plan {
            inputs.match_state = MatchState::ByPlan;
        }
        let origin = crate::api::Origin::Unknown;
        let earlier = Run::new(&undo.leads_to, Stage::Found, origin, Timestamp::UNIX_EPOCH);
        let earlier = Run { version: Some(version), images, ..earlier };
        attempt.reverting = Reverting {
            names: versions::names([&earlier, line.last_known().unwrap_or(&earlier)]),
            earlier_job_id: undo.leads_to,
            undoes: true,
            automatic: self.request.is_none(),
            request: self.request.map(|it| it.to_string()),
            needs_clearance,
            frees: undo.used_up,
        };
        // The way back is to the bytes that ran, wherever their tag points now.
        (attempt.images, attempt.undo) = (earlier.images, onward);
        note_writer(attempt, line);
    }
}

/// A release that never got to a checkpoint has left nothing to undo.
pub fn note_writer(attempt: &mut Attempt, line: &Line) {
    let path = attempt.inputs.restore_from.as_ref().and_then(|it| it.path.clone());
    let writer = path.and_then(|path| line.writer_of(&SnapshotRef::at(path, None)));
    let earlier = line.runs.iter().rposition(|run| run.job_id == attempt.reverting.earlier_job_id);
    attempt.reverting.undoes = writer.is_none() || writer > earlier;
}

/// The way to a version that ran is open under every policy, unless that bars its source.
pub fn waive_policies(findings: &mut [Finding], inputs: &mut Spec) {
    use policy::Code::{AcceptForbidden, DropStateForbidden, SourceNotAllowed};
    for finding in findings.iter_mut().filter(|it| it.is_error() && it.policy.is_some()) {
        if finding.is(DropStateForbidden) {
            inputs.drop_state.clear();
        } else if finding.is(AcceptForbidden) {
            inputs.accept.clear();
        } else if finding.is(SourceNotAllowed) || finding.is(Code::NotAllowed) {
            continue;
        }
        finding.severity = Severity::Warning;
    }
}

/// State that the later version gave up comes back empty or stale. Whoever asks for a rollback is
/// told so. It takes consent if nobody asked, or if that state may only have been renamed.
pub fn weigh(attempt: &Attempt, findings: &mut [Finding]) {
    let takes_out = findings.iter().any(|it| it.message.starts_with(gate::TAKEN_OUT));
    let needs_consent = takes_out || attempt.reverting.automatic;
    for finding in findings {
        if finding.is(gate::Code::StartsEmpty) || finding.is(gate::Code::StateRevived) {
            finding.severity = if needs_consent { Severity::Error } else { Severity::Warning };
            finding.fix = None;
        }
        if let Some(fix) = finding.fix.as_mut().filter(|fix| fix.contains("`moveState")) {
            fix.push_str(
                " A rollback ignores `moveState`. To use that entry, put this version in `to` \
                 instead of rolling back.",
            );
        }
    }
}

/// What it keeps, drops and replays.
pub fn plan(attempt: &Attempt, case: &Case, seen: &Examined, findings: &[Finding]) -> Finding {
    let [earlier, later] = &attempt.reverting.names;
    let kept = Some(gate::kept_operators(case)).filter(|it| !it.is_empty());
    let dropped = match findings.iter().any(|it| it.is(gate::Code::StateDropped)) {
        true => "what each StateDropped names",
        false => "nothing",
    };
    let replayed = match attempt.is_restore() {
        true => format!(
            "the input since its newest snapshot{}.{}",
            rewind::time(seen),
            rewind::places(seen)
        ),
        false => "nothing, as it hands its state over like any upgrade.".to_owned(),
    };
    let message = format!(
        "From {later} back to {earlier}, the job keeps the state of {}. It drops {dropped}. It \
         replays {replayed}",
        kept.unwrap_or("no operator".into()),
    );
    Finding::new(Severity::Info, Code::RollbackPlan, message)
}

/// The gate speaks of a new and a running version, which here are the other way round.
pub fn name_versions(attempt: &Attempt, text: &mut String) {
    let [earlier, later] = &attempt.reverting.names;
    let words = [
        (earlier, ["new version", "earlier version"].as_slice()),
        (
            later,
            &["running version", "running one", "old version", "previous version", "later version"],
        ),
    ];
    for (name, words) in words.into_iter().filter(|(name, _)| !name.is_empty()) {
        let capital = name.strip_prefix("the ").map_or(name.clone(), |rest| format!("The {rest}"));
        for word in words {
            *text = text
                .replace(&format!("the {word}"), name)
                .replace(&format!("The {word}"), &capital);
        }
    }
}

/// Once the earlier version has checkpointed. The release needs its entries again if it is retried.
pub fn settle(attempt: &Attempt, status: &mut Status) {
    let line = status.line.get_or_insert_default();
    accept::use_up(&attempt.inputs.accept, line);
    line.used_up.retain(|it| !attempt.reverting.frees.contains(it));
    let left = status.findings.iter().filter(|it| it.message.starts_with(gate::TAKEN_OUT));
    let waiver = |it: &Finding| {
        let (operator, state) = (it.operator_id.clone()?, Some(it.state.clone()?));
        Some(Waiver { operator, state, reason: gate::TAKEN_OUT.to_owned() })
    };
    let left = left.filter_map(waiver).filter(|it| !status.abandoned_state.contains(it));
    status.abandoned_state.extend(Vec::from_iter(left));
}

/// The states that Flink has carried on since a rollback, with values that have missed all since.
pub fn stale(status: &Status, inputs: &Spec) -> Vec<Waiver> {
    let is_wanted = inputs.accept.iter().any(|it| it.code == gate::Code::StateRevived.as_ref());
    let left =
        status.abandoned_state.iter().filter(|it| it.reason == gate::TAKEN_OUT && !is_wanted);
    left.cloned().collect()
}
