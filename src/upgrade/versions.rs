//! What runs and what is wanted, as `kubectl get` shows it.

use super::Resource;
use crate::api::{Line, Run, Status, Version, Versions, short_name};

pub fn show(resource: &Resource, status: &mut Status) {
    let line = status.line.as_ref();
    let run =
        line.and_then(Line::current).filter(|run| !run.ended && status.suspended_at.is_none());
    let running = run.and_then(label);
    let to = resource.spec.as_ref().ok().map(|spec| &spec.to);
    let wanted = to.and_then(|to| {
        let label = to.label().or(running.clone())?;
        let differs = run.and_then(|run| run.version.as_ref()).is_some_and(|it| !it.is_same_as(to));
        Some(if differs && running.as_ref() == Some(&label) { label + "*" } else { label })
    });
    let saved_at = line.and_then(Line::last_verified).and_then(|it| it.taken_at.clone());
    status.versions = Versions { running, wanted, saved_at };
}

pub fn label(run: &Run) -> Option<String> {
    let of_pods = || run.images.keys().next().map(|image| short_name(image));
    run.version.as_ref().and_then(Version::label).or_else(of_pods)
}

/// What to call the versions of two runs, so that people can tell them apart.
pub fn names(runs: [&Run; 2]) -> [String; 2] {
    let are_alike = label(runs[0]) == label(runs[1]);
    runs.map(|run| match label(run) {
        Some(label) if are_alike => format!("{label} of job {}", short_id(run)),
        Some(label) => label,
        None => format!("the version of job {}", short_id(run)),
    })
}

/// The IDs that Apache's operator gives out may begin with sixteen zeros.
pub fn short_id(run: &Run) -> String {
    format!("{:.8}", run.job_id.strip_prefix("0000000000000000").unwrap_or(&run.job_id))
}
