//! A Deployment or a Job, and what Savegate remembers on it.
//!
//! The memory is an annotation. It changes in the same write as the template, so no crash parts
//! them, and whoever may read the secrets in one could already read them in the other.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::render::{Renderer, Shape};
use super::{Side, merge};
use crate::api::Attempt;
use crate::platform::pods::Restarts;
use crate::upgrade::{Code, Fault};

const MEMORY: &str = "savegate.dev/memory";
/// Labels that Kubernetes gives each Job anew.
const JOB_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    /// What `to` is laid over.
    pub original: Shape,
    /// What Savegate last left, to tell the edits of others by.
    pub written: Shape,
    /// The attempt that last took the pods away, and what it found.
    pub attempt: String,
    pub previous: Shape,
    /// For a restore, when Flink cannot be asked.
    pub savepoint_directory: String,
    /// The job that this attempt last started the pods for, and its JobManagers at that time.
    pub job_id: Option<String>,
    pub job_managers: Restarts,
}

#[derive(Clone)]
pub struct Workload {
    pub side: Side,
    pub object: Value,
    pub memory: Option<Memory>,
}

impl Workload {
    pub fn new(side: Side, object: Value) -> Result<Self, Fault> {
        let text = object["metadata"]["annotations"][MEMORY].as_str();
        let memory = text.map(serde_json::from_str).transpose().map_err(|_| {
            Fault::permanent(
                Code::TargetUnusable,
                format!("The annotation {MEMORY} of the {side:?} is damaged."),
                "Remove it. The pod template as it is then counts as the original.",
            )
        })?;
        Ok(Self { side, object, memory })
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn is_job(&self) -> bool {
        self.object["kind"] == "Job"
    }

    /// As in "Deployment orders".
    pub fn title(&self) -> String {
        format!("{} {}", self.object["kind"].as_str().unwrap_or_default(), self.name())
    }

    fn count_field(&self) -> &'static str {
        if self.is_job() { "parallelism" } else { "replicas" }
    }

    pub fn wants_pods(&self) -> bool {
        self.object["spec"][self.count_field()] != 0 && self.object["spec"]["suspend"] != true
    }

    /// Whether it will make no pod, as its controller has noticed.
    pub fn is_scaled_down(&self) -> bool {
        let noticed = self.object["status"]["observedGeneration"].as_i64()
            >= self.object["metadata"]["generation"].as_i64();
        !self.wants_pods() && (noticed || self.is_job())
    }

    /// Whether it still has pods of an earlier template.
    pub fn is_rolling_out(&self) -> bool {
        let count = |field: &str| self.object["status"][field].as_u64().unwrap_or(0);
        count("replicas") > count("updatedReplicas")
    }

    /// Its shape now. Scaled to zero, it has the replicas that it will get back.
    pub fn shape(&self) -> Shape {
        let spec = &self.object["spec"];
        let replicas = spec[self.count_field()].as_u64().and_then(|count| count.try_into().ok());
        let before = self.memory.as_ref().map_or(1, |memory| memory.written.replicas);
        let mut template = spec["template"].clone();
        if self.is_job() && spec["manualSelector"] != true {
            drop_job_labels(&mut template);
        }
        Shape { replicas: replicas.filter(|count| *count > 0).unwrap_or(before), template }
    }

    /// Its shape without any `to`, and with every edit that others have made.
    pub fn original(&self, renderer: Renderer) -> Result<Shape, Fault> {
        let current = renderer.plain(&self.shape())?;
        let Some(memory) = &self.memory else { return Ok(current) };
        let written = json!(renderer.plain(&memory.written)?);
        let rebased = merge::rebased(&json!(memory.original), &written, &json!(current));
        Ok(serde_json::from_value(rebased).unwrap_or(current))
    }

    fn memory_of(&self, attempt: &Attempt) -> Option<&Memory> {
        self.memory.as_ref().filter(|memory| memory.attempt == attempt.id)
    }

    /// Its shape before the attempt changed it.
    pub fn previous(&self, attempt: &Attempt) -> Shape {
        self.memory_of(attempt).map_or_else(|| self.shape(), |memory| memory.previous.clone())
    }

    /// Whether someone has changed the template since the attempt last wrote.
    pub fn was_overwritten(&self, attempt: &Attempt) -> bool {
        self.memory_of(attempt)
            .is_some_and(|memory| memory.written.template != self.shape().template)
    }

    pub fn was_started_for(&self, job_id: &str) -> bool {
        self.memory.as_ref().is_some_and(|memory| memory.job_id.as_deref() == Some(job_id))
    }

    /// What an attempt remembers when it first touches the workload.
    pub fn first_memory(
        &self,
        renderer: Renderer,
        attempt: &str,
        directory: &str,
    ) -> Result<Memory, Fault> {
        Ok(Memory {
            original: self.original(renderer)?,
            written: self.shape(),
            attempt: attempt.to_owned(),
            previous: self.shape(),
            savepoint_directory: directory.to_owned(),
            job_id: None,
            job_managers: Restarts::new(),
        })
    }

    pub fn memory_for(&self, renderer: Renderer, attempt: &Attempt) -> Result<Memory, Fault> {
        let directory = attempt.directory.rsplit_once('/').map_or("", |(parent, _)| parent);
        match self.memory_of(attempt) {
            Some(memory) => Ok(memory.clone()),
            None => self.first_memory(renderer, &attempt.id, directory),
        }
    }

    /// The same, with no pods.
    pub fn retired(&self, memory: Memory) -> Self {
        let mut next = self.remembering(memory);
        match self.is_job() {
            true => next.object["spec"]["suspend"] = json!(true),
            false => next.object["spec"]["replicas"] = json!(0),
        }
        next
    }

    /// The same, with pods of the shape that the memory has as written.
    pub fn running(&self, memory: Memory) -> Self {
        let Shape { replicas, template } = memory.written.clone();
        let mut next = self.remembering(memory);
        next.object["spec"]["template"] = template;
        next.object["spec"][self.count_field()] = json!(replicas);
        if self.is_job() {
            next.object["spec"]["suspend"] = json!(false);
        }
        next
    }

    fn remembering(&self, memory: Memory) -> Self {
        let mut object = self.object.clone();
        object["metadata"]["annotations"][MEMORY] = json!(json!(memory).to_string());
        Self { side: self.side, object, memory: Some(memory) }
    }

    /// What creates this Job again. Its template cannot be changed in place.
    pub fn manifest(&self) -> Value {
        let mut manifest =
            json!({"apiVersion": "batch/v1", "kind": "Job", "spec": self.object["spec"]});
        for field in ["name", "labels", "annotations", "ownerReferences"] {
            manifest["metadata"][field] = self.object["metadata"][field].clone();
        }
        if manifest["spec"]["manualSelector"] != true {
            manifest["spec"]["selector"] = Value::Null;
            drop_job_labels(&mut manifest["spec"]["template"]);
            drop_job_labels(&mut manifest);
        }
        manifest
    }
}

fn drop_job_labels(object: &mut Value) {
    if let Some(Value::Object(labels)) = object.pointer_mut("/metadata/labels") {
        labels.retain(|label, _| !JOB_LABELS.contains(&label.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Version;

    const RENDERER: Renderer = Renderer { side: Side::TaskManager, flink_1: false };

    fn workload(kind: &str) -> Workload {
        let template = json!({
            "metadata": {"labels": {"app": "orders", "job-name": "orders"}},
            "spec": {"containers": [{"name": "flink", "image": "1", "args": ["taskmanager"]}]},
        });
        let spec = json!({"replicas": 3, "selector": {}, "template": template});
        let object =
            json!({"kind": kind, "metadata": {"name": "orders", "uid": "u"}, "spec": spec});
        Workload::new(Side::TaskManager, object).unwrap()
    }

    /// Retires and starts it, reading each write back as a new process would.
    fn upgraded(workload: &Workload, to: Value) -> Workload {
        let stored = |workload: Workload| Workload::new(workload.side, workload.object).unwrap();
        let to: Version = serde_json::from_value(to).unwrap();
        let retired = stored(workload.retired(workload.first_memory(RENDERER, "a", "d").unwrap()));
        assert!(!retired.wants_pods());
        let written = RENDERER.version(&retired.original(RENDERER).unwrap(), &to).unwrap();
        stored(retired.running(Memory { written, ..retired.memory.clone().unwrap() }))
    }

    #[test]
    fn what_is_taken_out_of_to_returns_to_the_original() {
        let first = workload("Deployment");
        let to = json!({"image": "2", "flinkConfiguration": {"a": 1}, "patch": {"taskManager": {"replicas": 5}}});
        let second = upgraded(&first, to);
        assert_eq!(second.shape().replicas, 5);
        assert_eq!(upgraded(&second, json!({})).shape(), first.shape());
    }

    #[test]
    fn edits_between_upgrades_are_kept() {
        let mut second = upgraded(&workload("Deployment"), json!({"image": "2"}));
        second.object["spec"]["replicas"] = json!(7);
        second.object["spec"]["template"]["spec"]["priorityClassName"] = json!("high");
        let Shape { replicas, template } = upgraded(&second, json!({})).shape();
        assert_eq!((replicas, &template["spec"]["priorityClassName"]), (7, &json!("high")));
        assert_eq!(template["spec"]["containers"][0]["image"], "1");
    }

    #[test]
    fn a_job_is_created_again_without_what_kubernetes_gave_it() {
        let manifest = workload("Job").manifest();
        assert_eq!(manifest["spec"]["template"]["metadata"]["labels"], json!({"app": "orders"}));
        assert!(manifest["spec"]["selector"].is_null() && manifest["metadata"]["uid"].is_null());
    }
}
