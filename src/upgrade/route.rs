//! Which version a rollback goes to, and what has to be undone on the way.

use std::time::Duration;

use super::{Decision, Observation, Resource, requests, versions};
use crate::api::{Line, Request, Route, Run, Stage, Undo, Version};

/// As `savegate history` and Flink's dashboard shorten a job's ID.
const SHORTEST_ID: usize = 8;
const MOST_LISTED: usize = 12;

pub fn to_the_version_before(line: &Line) -> Option<Route> {
    let (from, target) = (line.last_known()?, line.way_back()?);
    let undo = if from == target { Undo::default() } else { from.undo.clone() };
    route(target, undo)
}

fn route(target: &Run, undo: Undo) -> Option<Route> {
    Some(Route {
        request: String::new(),
        version: target.version.clone()?,
        images: target.images.clone(),
        undo: Undo { leads_to: target.job_id.clone(), ..undo },
        onward: target.undo.clone(),
    })
}

/// The request for a named version that has yet to be found in the line's earlier files.
pub fn to_recall(resource: &Resource) -> Option<&Request> {
    let known = resource.status.route.as_ref().map(|route| &route.request);
    let request = requests::pending(resource)?;
    (request.version().is_some() && known != Some(&request.to_string())).then_some(request)
}

pub fn recalled(resource: &Resource, request: &Request, observation: Observation) -> Decision {
    let mut status = resource.status.clone();
    let found = match (observation, &status.line) {
        (Observation::Runs(earlier), Some(line)) => {
            find(line, &earlier, &request.version().unwrap_or_default())
        }
        (other, _) => Err(other.into_trouble().message),
    };
    match found {
        Ok(route) => status.route = Some(Route { request: request.to_string(), ..route }.into()),
        Err(error) => requests::answer(resource, &mut status, Some(error)),
    }
    Decision::after(Duration::ZERO, status)
}

/// `earlier` are the runs that the line has since forgotten, the newest first.
fn find(line: &Line, earlier: &[Run], name: &str) -> Result<Route, String> {
    let all = line.runs.iter().rev().chain(earlier);
    let all = Vec::from_iter(all.filter(|it| it.stage != Stage::Planned && it.version.is_some()));
    let named = distinct(all.iter().copied().filter(|run| is_named(run, name)));
    let target = match named[..] {
        [target] => target,
        [] => {
            return Err(format!(
                "The job has not run {name}. It has run {}.",
                list(&distinct(all))
            ));
        }
        _ => {
            return Err(format!(
                "{name} matches several versions. Name one by its job ID: {}.",
                list(&named)
            ));
        }
    };
    let is_target = |run: &Run| target.version.iter().any(|it| run.runs(it));
    let (mut run, mut undo) = (line.last_known(), Undo::default());
    for _ in 0..all.len() {
        let Some(later) = run.filter(|it| !is_target(it)) else { break };
        undo = undo.then(&later.undo);
        run = all.iter().copied().find(|it| it.job_id == later.undo.leads_to);
    }
    // A version that was itself rolled back is on no way back from here.
    let found = match run.filter(|it| is_target(it)) {
        Some(ancestor) => route(ancestor, undo),
        None => route(target, Undo::default()),
    };
    found.ok_or_else(|| format!("The version {name} is not known."))
}

fn is_named(run: &Run, name: &str) -> bool {
    let Some(Version { jar, image, sha256, .. }) = &run.version else { return false };
    let mut ids = sha256.iter().chain([&run.job_id]);
    [jar, image, &versions::label(run)].iter().any(|it| it.as_deref() == Some(name))
        || versions::short_id(run) == name
        || (name.len() >= SHORTEST_ID && ids.any(|id| id.starts_with(name)))
}

/// The first run of each version.
fn distinct<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<&'a Run> {
    let mut found = Vec::<&Run>::new();
    for run in runs {
        let is_known = run.version.iter().any(|it| found.iter().any(|known| known.runs(it)));
        found.extend((!is_known).then_some(run));
    }
    found
}

fn list(runs: &[&Run]) -> String {
    let entry = |run: &&Run| {
        let since = run.started_at.0.strftime("%Y-%m-%d %H:%M");
        let label = versions::label(run).unwrap_or("a version".into());
        format!("{label} (job {}, {since})", versions::short_id(run))
    };
    Vec::from_iter(runs.iter().take(MOST_LISTED).map(entry)).join(", ")
}
