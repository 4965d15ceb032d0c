//! `savegate upgrade --dry-run`: a check by a resource of its own, so that the job's stays as it is.

use std::collections::BTreeMap;
use std::process::ExitCode;

use kube::api::{DeleteParams, DynamicObject, PostParams};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::cluster::{Connection, FIELD_MANAGER, Failure, Patience, headline, outcome_of};
use super::output;
use super::status::finding_lines;
use crate::api::{FlinkJobUpgrade, Phase, Status, read_upgrade};

pub async fn run(
    cluster: &Connection,
    name: &str,
    spec: Value,
    original: Option<(&DynamicObject, &Status)>,
    patience: &Patience,
) -> Result<ExitCode, Failure> {
    let status = try_out(cluster, copy(name, spec, None, original), patience).await?;
    status.findings.iter().flat_map(finding_lines).for_each(|it| output::note(&it));
    let line = headline(&status).unwrap_or_default();
    match status.phase.is_some_and(Phase::is_success) {
        true => Ok(output::print(&format!("{}\n", output::printable(&line)), ExitCode::SUCCESS)),
        false => Err(line.into()),
    }
}

/// Policies select by the `labels`, which are the original's unless given.
pub fn copy(
    name: &str,
    spec: Value,
    labels: Option<BTreeMap<String, String>>,
    original: Option<(&DynamicObject, &Status)>,
) -> DynamicObject {
    let kind = FlinkJobUpgrade::api_resource();
    // Always the same name, so that each dry run tidies up the trial savepoint of the one before.
    let mut copy = DynamicObject::new(&format!("{name:.240}-dry-run"), &kind);
    copy.data = json!({"spec": spec});
    if let Some(savepoint) = copy.data.pointer_mut("/spec/savepoint").and_then(Value::as_object_mut)
    {
        savepoint.remove("schedule");
    }
    copy.metadata.labels = labels.or(original.and_then(|(it, _)| it.metadata.labels.clone()));
    if let Some((original, status)) = original {
        copy.metadata.owner_references =
            kube::Resource::owner_ref(original, &kind).map(|it| vec![it]);
        take_memory(&mut copy.data["spec"], status);
    }
    copy
}

/// Gives the status in which the copy ends, and deletes it.
pub async fn try_out(
    cluster: &Connection,
    copy: DynamicObject,
    patience: &Patience,
) -> Result<Status, Failure> {
    let name = copy.name_any();
    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let created = match cluster.upgrades().create(&params, &copy).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            let fix = format!("wait, or run `kubectl delete fju {name} -n {}`", cluster.namespace);
            return Err(
                format!("another dry run, {name}, is under way, or was killed; {fix}").into()
            );
        }
        created => created?,
    };
    let ending = |status: &Status| match status.conditions.first() {
        Some(ready) if ready.reason == "NoRunningJob" => Some(Err(ready.message.clone())),
        _ => outcome_of(&created, status).map(|_| Ok(status.clone())),
    };
    let outcome = tokio::select! {
        outcome = cluster.wait(&name, patience, ending) => outcome,
        _ = interrupt.recv() => Err("interrupted".into()),
        _ = terminate.recv() => Err("terminated".into()),
    };
    if let Err(error) = cluster.upgrades().delete(&name, &DeleteParams::default()).await {
        output::note(&format!(
            "warning: cannot delete the dry run's FlinkJobUpgrade {name}: \
            {error}; delete it with kubectl"
        ));
    }
    outcome
}

/// A new resource lacks what only the original's status knows.
fn take_memory(spec: &mut Value, status: &Status) {
    let Ok(mut read) = read_upgrade(spec) else { return };
    read.drop_state.retain(|waiver| !status.spent_drop_state.contains(waiver));
    spec["dropState"] = json!(read.drop_state);
    if read.restore_from == status.spent_restore_from {
        spec["restoreFrom"] = Value::Null;
    }
    if let Some(savepoint) = &status.suspended_at {
        (spec["suspend"], spec["restoreFrom"]) = (json!(false), json!({"path": savepoint.path}));
    }
}

#[test]
fn a_consent_that_is_used_up_stays_so() {
    let [old, new] = ["old", "new"].map(|uid| json!({"operator": uid, "reason": "unused"}));
    let restore = json!({"path": "s3://b/savepoint"});
    let status = json!({"spentDropState": [old], "spentRestoreFrom": restore});
    let mut spec = json!({"target": {}, "to": {}, "dropState": [old, new], "restoreFrom": restore});
    take_memory(&mut spec, &serde_json::from_value(status).unwrap());
    assert_eq!((&spec["dropState"], &spec["restoreFrom"]), (&json!([new]), &Value::Null));
}
