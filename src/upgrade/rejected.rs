//! After a rollback, Git still names the release. It stays out until `to` or `retryNonce` changes.

use super::{Resource, derive_id, requests, resume};
use crate::api::{Line, Nonce, Spec, Verb};

pub const STAYS: &str =
    "`to` is not deployed again until it or retryNonce changes, or `savegate retry` is run.";

pub fn release(spec: &Spec) -> String {
    let nonce = spec.retry_nonce.as_ref().map(Nonce::text);
    format!("{:.12}", derive_id(&[&serde_json::json!([spec.to, nonce]).to_string()]))
}

fn holds(resource: &Resource, line: &Line, spec: &Spec) -> bool {
    line.rejected.as_ref().is_some_and(|it| *it == release(spec))
        && requests::pending(resource).is_none_or(|it| it.verb != Verb::Retry)
}

/// The spec with the version that runs in the place of a `to` that was rolled back.
pub fn instead(resource: &Resource, line: Option<&Line>, spec: &Spec) -> Option<Spec> {
    let line = line.filter(|line| !spec.dry_run && holds(resource, line, spec))?;
    Some(resume::with_running_version(resource, Some(line), spec)).filter(|it| it.to != spec.to)
}

pub fn wanted(resource: &Resource, spec: &Spec) -> Spec {
    instead(resource, resource.status.line.as_ref(), spec).unwrap_or_else(|| spec.clone())
}

/// Once `to` has been something else, to name that release again is to ask for it.
pub fn forget_if_changed(resource: &Resource, line: &mut Line, spec: &Spec) {
    if !spec.dry_run && !holds(resource, line, spec) {
        line.unsaved |= line.rejected.take().is_some();
    }
}
