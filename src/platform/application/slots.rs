//! Whether the new version will find enough slots. Without them it would wait, with the job down.

use super::client::Workloads;
use super::{Application, Side, shape_for};
use crate::api::{Attempt, Role};
use crate::gate::Description;
use crate::upgrade::{Code, Fault};

const SLOTS: &str = "taskmanager.numberOfTaskSlots";
const SCHEDULER_KEYS: [&str; 2] = ["jobmanager.scheduler", "scheduler-mode"];

pub async fn check(
    app: &Application,
    workloads: &Workloads,
    attempt: &Attempt,
    job: &Description,
) -> Result<(), Fault> {
    let to = &attempt.inputs.to;
    let configuration = to.configuration();
    // The adaptive scheduler makes do with what there is.
    if SCHEDULER_KEYS.iter().any(|key| configuration.contains_key(*key))
        || app.flink.settings().await?.adaptive
    {
        return Ok(());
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
    let each = match (renderer.line(&old)?.get(SLOTS), renderer.line(&new)?.get(SLOTS)) {
        (_, Some(given)) => given.parse().ok(),
        (None, None) if environment(&old.template) == environment(&new.template) => {
            app.flink.slots_each().await?
        }
        _ => None,
    };
    let needed =
        job.vertices.iter().filter_map(|vertex| u32::try_from(vertex.parallelism).ok()).max();
    match (each, needed) {
        (Some(each), Some(needed)) if each.saturating_mul(new.replicas) < needed => {
            Err(Fault::permanent(
                Code::TooFewSlots,
                format!(
                    "The new version needs {needed} slots, and would have {} TaskManagers of {each}.",
                    new.replicas
                ),
                format!(
                    "Raise to.patch.taskManager.replicas, or {SLOTS} in to.flinkConfiguration."
                ),
            ))
        }
        _ => Ok(()),
    }
}
