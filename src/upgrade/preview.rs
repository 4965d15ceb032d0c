//! The dry run of a rollback. It says nothing about the spec, so the status goes back to how it stood.

use std::time::Duration;

use super::{Decision, Resource};
use crate::api::{Answer, Phase, Request, Standing, Status};

pub fn begin(resource: &Resource, status: &mut Status) {
    let before = resource.status.clone();
    status.before_dry_run = Some(Box::new(Standing {
        phase: before.phase,
        observed_generation: before.observed_generation,
        conditions: before.conditions,
        findings: before.findings,
        plan: before.plan,
        savepoint: before.savepoint,
        moves: before.moves,
    }));
}

/// Its ending is stored first, for the record.
pub fn has_ended(status: &Status) -> bool {
    status.before_dry_run.is_some() && status.attempt.is_none()
}

pub fn close(resource: &Resource) -> Decision {
    let mut status = resource.status.clone();
    let before = *status.before_dry_run.take().unwrap_or_default();
    let is_its = |it: &&mut Answer| Request::parse(&it.request).is_some_and(|it| it.is_dry_run());
    if let Some(answer) = status.answer.as_mut().filter(is_its) {
        let message = status.history.last().map(|it| it.message.clone());
        match status.phase == Some(Phase::Checked) {
            true => answer.verdict = message,
            false => answer.error = message,
        }
        answer.findings = status.findings;
    }
    let Standing { phase, observed_generation, conditions, findings, plan, savepoint, moves } =
        before;
    let status = Status {
        phase,
        observed_generation,
        conditions,
        findings,
        plan,
        savepoint,
        moves,
        ..status
    };
    Decision::after(Duration::ZERO, status)
}
