//! For how long an attempt is going to keep the job down, from the job's own history.

use k8s_openapi::jiff::SignedDuration;

use crate::api::{Attempt, Cutover, Downtime, Period, Status};

/// What to expect of a job's first upgrade, with little state.
pub const ON_A_SESSION: Period = Period::seconds(10);
const IN_PODS: Period = Period::seconds(60);
/// Of each kind of cutover.
const REMEMBERED: usize = 3;

fn usual(attempt: &Attempt) -> Period {
    if attempt.can().shares_cluster { ON_A_SESSION } else { IN_PODS }
}

/// Where a longer downtime loses data. A few quick upgrades are no promise for the next.
pub fn to_allow_for(attempt: &Attempt) -> Period {
    attempt.expected_downtime.map_or(usual(attempt), |expected| expected.max(usual(attempt)))
}

/// With nothing assumed, and as people are told it.
pub fn expected(attempt: &Attempt, status: &Status, size_bytes: i64) -> [Period; 2] {
    let past = status.line.iter().flat_map(|line| &line.downtimes);
    let mut past = Vec::from_iter(past.filter(|it| it.cutover == attempt.cutover));
    past.sort_by_key(|it| it.took);
    let typical = past.get(past.len().saturating_sub(1) / 2);
    // The trial shows how long the state takes to write. It takes about as long to read.
    let passes = if attempt.cutover == Cutover::Savepoint { 2.0 } else { 1.0 };
    let grown = typical.map_or(1.0, |it| 1.0 - it.size_bytes as f64 / size_bytes.max(1) as f64);
    let trial = attempt.trial_took.map_or(0.0, |it| it.0.as_secs_f64());
    let parts = [
        typical.map(|it| it.took),
        moving(status),
        Some(Period::millis((trial * passes * grown.max(0.0) * 1e3) as i64)),
    ];
    let known =
        parts.into_iter().flatten().fold(SignedDuration::ZERO, |sum, it| sum.saturating_add(it.0));
    let assumed = if typical.is_some() { SignedDuration::ZERO } else { usual(attempt).0 };
    [Period(known), Period(known.saturating_add(assumed))]
}

fn moving(status: &Status) -> Option<Period> {
    status.moves.as_ref()?.took
}

pub fn remember(attempt: &Attempt, status: &mut Status, took: Period) {
    let took = Period(
        took.0
            .saturating_sub(moving(status).map(|it| it.0).unwrap_or_default())
            .max(SignedDuration::ZERO),
    );
    let size_bytes = status.savepoint.as_ref().and_then(|it| it.size_bytes).unwrap_or_default();
    let (line, cutover) = (status.line.get_or_insert_default(), attempt.cutover);
    let alike = Vec::from_iter(
        (0..line.downtimes.len()).filter(|it| line.downtimes[*it].cutover == cutover),
    );
    if alike.len() >= REMEMBERED {
        line.downtimes.remove(alike[0]);
    }
    line.downtimes.push(Downtime { cutover, took, size_bytes });
    line.unsaved = true;
}
