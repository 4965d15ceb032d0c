//! How many slots the new version's TaskManagers will have.

use super::client::Workloads;
use super::{Application, Side, shape_for};
use crate::api::{Attempt, Role};
use crate::upgrade::Fault;

const SLOTS: &str = "taskmanager.numberOfTaskSlots";
const SCHEDULER_KEYS: [&str; 2] = ["jobmanager.scheduler", "scheduler-mode"];

pub async fn count(
    app: &Application,
    workloads: &Workloads,
    attempt: &Attempt,
) -> Result<Option<u32>, Fault> {
    let to = &attempt.inputs.to;
    let configuration = to.configuration();
    // The adaptive scheduler makes do with what there is.
    if SCHEDULER_KEYS.iter().any(|key| configuration.contains_key(*key))
        || app.flink.settings().await?.adaptive
    {
        return Ok(None);
    }
    let renderer = Side::TaskManager.renderer(&attempt.cluster);
    let (old, new) =
        (workloads.task_manager.shape(), shape_for(&workloads.task_manager, attempt, Role::New)?);
    let environment = |template: &serde_json::Value| {
        let containers = template["spec"]["containers"].as_array().into_iter().flatten();
        let variables: Vec<_> =
            containers.map(|c| [c["env"].clone(), c["envFrom"].clone()]).collect();
        (variables, template["spec"]["volumes"].clone())
    };
    let each: Option<u32> = match (renderer.line(&old)?.get(SLOTS), renderer.line(&new)?.get(SLOTS))
    {
        (_, Some(given)) => given.parse().ok(),
        (None, None) if environment(&old.template) == environment(&new.template) => {
            app.flink.slots_each().await?
        }
        _ => None,
    };
    Ok(each.map(|each| each.saturating_mul(new.replicas)))
}
