//! What a person can do about an attempt that ended `Failed`, with the command for each.

use serde_json::{Value, json};

use super::{Code, Resource, Transition, report};
use crate::api::{Finding, Line, Nonce, Purpose, Run, SnapshotRef, Spec, Status, Version};
use crate::mask::Mask;

/// Quoting for a shell can make a version five times as long, and the status has no room for that.
const LARGEST_QUOTED: usize = 16 << 10;

pub fn offer(t: &Transition, situation: &str, newest: Option<&SnapshotRef>) -> Finding {
    let commands = Commands { resource: t.resource, spec: &t.attempt.inputs };
    let newest = newest.filter(|snapshot| snapshot.is_stored());
    let mut found = t.status.line.iter().flat_map(|line| &line.runs);
    let found = found.rfind(|run| run.job_id == t.attempt.found_job_id());
    let stop = found.and_then(Run::final_savepoint).filter(|it| it.checkpoint_id.is_some());
    // By the time that a person reads this, a job that was not seen to end may have committed more.
    let started = t.status.line.as_ref().and_then(Line::current);
    let may_go_on = started
        .is_some_and(|run| run.job_id == t.attempt.job_id() && !run.ended && !run.is_emptied());
    let mut choices = Vec::new();
    if let Some(SnapshotRef { path, .. }) = newest {
        let (name, from) = match may_go_on {
            true => ("the job's newest snapshot", json!({"latest": true})),
            false => (path.as_str(), json!({"path": path})),
        };
        let command = commands.restore(from, None);
        choices
            .push(format!("Start `to` from {name}, after correcting `to` if need be: {command}"));
    }
    let (version, snapshot) = match t.attempt.purpose {
        Purpose::Revert => {
            let moved =
                t.status.moved_savepoint().filter(|_| newest == t.status.savepoint.as_ref());
            (Some(&t.attempt.inputs.to), moved.or(newest))
        }
        _ => (t.attempt.previous.as_ref(), stop.or(newest)),
    };
    if let (Some(version), Some(snapshot)) = (version, snapshot) {
        let is_behind = t.attempt.purpose != Purpose::Revert
            && newest.is_none_or(|it| it.path != snapshot.path);
        let repeats = is_behind || may_go_on;
        choices.push(commands.go_back(version, &snapshot.path, repeats));
    }
    choices.push(format!(
        "Once a healthy job runs, try the upgrade again: {}",
        commands.patch(Vec::new())
    ));

    let replay = match newest {
        None => "No snapshot is known that could be restored.".to_owned(),
        Some(SnapshotRef { path, .. }) if may_go_on => {
            format!("The newest snapshot that was seen is {path}. The job may write later ones.")
        }
        Some(SnapshotRef { path, taken_at: Some(time), .. }) => format!(
            "The newest snapshot to start from is {path}. It would replay the input since {}.",
            time.0.strftime("%Y-%m-%dT%H:%M:%SZ")
        ),
        Some(SnapshotRef { path, .. }) => format!(
            "The newest snapshot to start from is {path}. It would replay the input since then."
        ),
    };
    finding(format!("{situation} {replay}"), choices)
}

/// The gate has refused the automatic rollback of a release.
pub fn after_a_closed_way(resource: &Resource, status: &Status, situation: &str) -> Finding {
    let (Resource { namespace, name, .. }, none) = (resource, Spec::default());
    let commands = Commands { resource, spec: resource.spec.as_ref().unwrap_or(&none) };
    let latest = commands.restore(json!({"latest": true}), None);
    let mut choices = vec![
        format!("Correct `to`, and start it from the job's newest snapshot: {latest}"),
        format!(
            "Follow the fixes above, and go back with that state: kubectl savegate rollback {name} -n {namespace}"
        ),
    ];
    let earlier = status.line.as_ref().and_then(Line::way_back);
    let earlier = earlier.and_then(|run| run.version.as_ref().zip(run.final_savepoint()));
    choices.extend(earlier.map(|(version, stop)| commands.go_back(version, &stop.path, true)));
    finding(situation.to_owned(), choices)
}

fn finding(message: String, choices: Vec<String>) -> Finding {
    let list: Vec<_> = (1..).zip(choices).map(|(n, choice)| format!("{n}. {choice}")).collect();
    Finding::error(Code::DecisionNeeded, message).with_fix(list.join("\n"))
}

struct Commands<'a> {
    resource: &'a Resource,
    spec: &'a Spec,
}

impl Commands<'_> {
    fn go_back(&self, version: &Version, path: &str, repeats: bool) -> String {
        let command = match report::size(version) <= LARGEST_QUOTED {
            _ if Mask::default().alters(version) => {
                "copy it from status.line to `to`, put that path in restoreFrom, and change retryNonce.".into()
            }
            true => self.restore(json!({"path": path}), Some(version)),
            false => "put it in `to` and that path in restoreFrom, and change retryNonce.".into(),
        };
        let name = version.label().unwrap_or("the version before".into());
        let cost = if repeats { ", which repeats all output since" } else { "" };
        format!("Go back to {name} from {path}{cost}: {command}")
    }

    fn restore(&self, from: Value, version: Option<&Version>) -> String {
        let mut edits = vec![add("restoreFrom", from)];
        edits.extend(self.spec.suspend.then(|| add("suspend", json!(false))));
        edits.extend(version.map(|to| add("to", json!(to))));
        self.patch(edits)
    }

    /// Makes these edits, and changes `retryNonce`.
    fn patch(&self, mut edits: Vec<Value>) -> String {
        let nonce = match self.spec.retry_nonce {
            Some(Nonce::Number(number)) => number.wrapping_add(1),
            _ => 1,
        };
        edits.insert(1.min(edits.len()), add("retryNonce", json!(nonce)));
        let quoted = json!(edits).to_string().replace('\'', r"'\''");
        let Resource { namespace, name, .. } = self.resource;
        format!("kubectl -n {namespace} patch fju {name} --type json -p '{quoted}'")
    }
}

fn add(field: &str, value: Value) -> Value {
    json!({"op": "add", "path": format!("/spec/{field}"), "value": value})
}
