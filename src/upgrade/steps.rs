//! The list of an attempt's steps, made once from its purpose and what its platform can do.

use crate::api::{Attempt, Capabilities, Cutover, Purpose, StandbyMode, Step};

pub fn for_attempt(attempt: &Attempt) -> Vec<Step> {
    let (can, has_job) = (attempt.can(), attempt.old_job_id.is_some());
    let mut steps = match attempt.purpose {
        Purpose::Savepoint => return vec![Step::Trial, Step::Gate],
        Purpose::Adopt => return vec![Step::Fetch, Step::Identify],
        _ if attempt.needs_a_copy() => vec![Step::Fetch, Step::Secure, Step::Gate],
        _ if attempt.is_restore() => vec![Step::Fetch, Step::Gate],
        _ => vec![Step::Fetch, Step::Trial, Step::Gate],
    };
    if attempt.inputs.dry_run {
        return steps;
    }
    let wants_standby = attempt.inputs.standby == StandbyMode::Auto
        && attempt.purpose != Purpose::Suspend
        && (!attempt.is_restore() || (attempt.purpose == Purpose::Revert && has_job));
    // The gate is passed again, since a window may have closed while the pods started.
    if can.standby && wants_standby {
        steps.extend([Step::Standby, Step::Gate]);
    }
    steps.extend(attempt.rewinds().then_some(Step::Trial));
    steps.push(Step::ClaimLine);
    match attempt.is_restore() {
        true => steps.extend(has_job.then_some(Step::CancelFailing)),
        false => steps.push(Step::Stop(Default::default())),
    }
    // Apache's operator must be told, or it would take the job for one that ought to run.
    let parks_cluster = attempt.purpose == Purpose::Suspend && !can.shares_cluster;
    steps.extend(fence(can).or(parks_cluster.then(|| Step::Fence(Default::default()))));
    steps.extend((attempt.from_latest && has_job).then_some(Step::FindLatest));
    steps
        .extend((attempt.purpose != Purpose::FirstStart).then(|| Step::Verify(Default::default())));
    if attempt.purpose != Purpose::Suspend {
        steps.extend(start());
    }
    steps
}

/// Puts the steps of that kind of cutover in the place of the other's, as the gate has chosen.
pub fn end_by(cutover: Cutover, steps: &mut Vec<Step>) {
    let Some(end) = steps.iter().position(|it| matches!(it, Step::Stop(_) | Step::Cutover)) else {
        return;
    };
    let rest = steps.split_off(end).into_iter().skip(1);
    steps.extend(match cutover {
        Cutover::Savepoint => vec![Step::Stop(Default::default())],
        Cutover::Checkpoint => vec![Step::Cutover, Step::CancelFailing],
    });
    for step in rest.filter(|it| !matches!(it, Step::CancelFailing | Step::FindLatest)) {
        let is_due = cutover == Cutover::Checkpoint && matches!(step, Step::Verify(_));
        steps.extend(is_due.then_some(Step::FindLatest).into_iter().chain([step]));
    }
}

/// To start a version from the attempt's savepoint once more, or the old one in its place.
pub fn for_another_start(can: Capabilities) -> Vec<Step> {
    fence(can).into_iter().chain([Step::Verify(Default::default())]).chain(start()).collect()
}

fn fence(can: Capabilities) -> Option<Step> {
    can.revives_jobs.then(|| Step::Fence(Default::default()))
}

fn start() -> [Step; 3] {
    [Step::ExtendLine, Step::Start(Default::default()), Step::Confirm(Default::default())]
}
