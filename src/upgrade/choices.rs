//! What a person can do about an attempt that ended `Failed`, with the command for each.

use serde_json::json;

use super::{Code, Run};
use crate::api::{Finding, SnapshotRef, Version};

pub fn offer(run: &Run, situation: &str, newest: Option<&SnapshotRef>) -> Finding {
    // Flink names a checkpoint that it kept in memory with a placeholder in angle brackets.
    let newest = newest.filter(|snapshot| !snapshot.path.starts_with('<'));
    let verified = run.status.savepoint.as_ref().filter(|savepoint| {
        savepoint.checkpoint_id.is_some()
            && savepoint.path.starts_with(&run.attempt.stop_directory())
    });
    let mut choices = Vec::new();
    if let Some(snapshot) = newest {
        let command = restore(run, &snapshot.path, None);
        choices.push(format!(
            "Start `to` from {}, after correcting it if need be: {command}",
            snapshot.path
        ));
    }
    if let Some(snapshot) = verified.or(newest)
        && let Some(previous) = &run.attempt.previous
    {
        let command = restore(run, &snapshot.path, Some(previous));
        let cost = if Some(snapshot) == newest { "" } else { ", which repeats all output since" };
        choices.push(format!("Go back to the old version from {}{cost}: {command}", snapshot.path));
    }
    let retry = json!([{"op": "add", "path": "/spec/retryNonce", "value": next_nonce(run)}]);
    choices.push(format!("Once a healthy job runs, try the upgrade again: {}", patch(run, &retry)));

    let replay = match newest {
        None => "No sound snapshot is known.".to_owned(),
        Some(SnapshotRef { path, taken_at: Some(time), .. }) => format!(
            "The newest snapshot to start from is {path}. It would replay the input since {}.",
            time.0.strftime("%Y-%m-%dT%H:%M:%SZ")
        ),
        Some(SnapshotRef { path, .. }) => format!(
            "The newest snapshot to start from is {path}. It would replay the input since then."
        ),
    };
    let list: Vec<_> = (1..).zip(choices).map(|(n, choice)| format!("{n}. {choice}")).collect();
    Finding::error(Code::DecisionNeeded, format!("{situation} {replay}")).with_fix(list.join("\n"))
}

fn restore(run: &Run, path: &str, version: Option<&Version>) -> String {
    let mut edits = vec![
        json!({"op": "add", "path": "/spec/restoreFrom", "value": {"path": path}}),
        json!({"op": "add", "path": "/spec/retryNonce", "value": next_nonce(run)}),
    ];
    if run.attempt.inputs.suspend {
        edits.push(json!({"op": "add", "path": "/spec/suspend", "value": false}));
    }
    edits.extend(version.map(|to| json!({"op": "add", "path": "/spec/to", "value": to})));
    patch(run, &json!(edits))
}

fn next_nonce(run: &Run) -> i64 {
    run.attempt.inputs.retry_nonce.unwrap_or(0).wrapping_add(1)
}

fn patch(run: &Run, edits: &serde_json::Value) -> String {
    let quoted = edits.to_string().replace('\'', r"'\''");
    let (namespace, name) = (&run.resource.namespace, &run.resource.name);
    format!("kubectl -n {namespace} patch fju {name} --type json -p '{quoted}'")
}
