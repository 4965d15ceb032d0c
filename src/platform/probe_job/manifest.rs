//! The Job and the ConfigMap of one probe.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::ProbeJob;
use crate::platform::objects::push;
use crate::probe;

pub const ATTEMPT_LABEL: &str = "savegate.dev/attempt";
pub const PROBE_LABEL: &str = "savegate.dev/probe";
/// The name of the volume with the probe's files.
pub const VOLUME: &str = "savegate-probe";
const MOUNT: &str = "/savegate-probe";
const SCRIPT: &str = include_str!("launch.sh");
/// The one label that gives a pod its identity. Any other might make a Service select it.
const IDENTITY_LABEL: &str = "azure.workload.identity/use";
/// For a Job whose attempt never cleans up, because the resource was torn away.
const KEEP_SECONDS: u32 = 24 * 60 * 60;

impl ProbeJob<'_> {
    /// The same question has the same name, so that it is asked once.
    pub(super) fn name(&self) -> String {
        let question = json!([self.pod(""), self.request.to_json()]).to_string();
        format!("savegate-probe-{}-{}", self.attempt, hex::encode(&Sha256::digest(question)[..4]))
    }

    pub(super) fn job(&self, name: &str) -> Value {
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "labels": self.labels(name)},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": (self.timeout + self.request.timeout).as_secs(),
                "ttlSecondsAfterFinished": KEEP_SECONDS,
                "template": self.pod(name),
            },
        })
    }

    /// It goes when the Job does.
    pub(super) fn files(&self, name: &str, job_uid: &str) -> Value {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job_uid});
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "labels": self.labels(name), "ownerReferences": [owner]},
            "immutable": true,
            "data": {"launch.sh": SCRIPT, "request.json": self.request.to_json()},
            "binaryData": {"probe.jar": BASE64.encode(probe::JAR)},
        })
    }

    pub(super) fn size(&self) -> usize {
        SCRIPT.len() + self.request.to_json().len() + probe::JAR.len()
    }

    fn labels(&self, name: &str) -> Value {
        json!({ATTEMPT_LABEL: self.attempt, PROBE_LABEL: name})
    }

    fn pod(&self, name: &str) -> Value {
        let metadata = &self.template["metadata"];
        let mut labels = self.labels(name);
        labels["sidecar.istio.io/inject"] = json!("false");
        if let Some(value) = metadata["labels"].get(IDENTITY_LABEL) {
            labels[IDENTITY_LABEL] = value.clone();
        }
        let mut annotations = without(&metadata["annotations"], &["prometheus.io/scrape"]);
        annotations.insert("linkerd.io/inject".into(), json!("disabled"));

        let unfit = ["hostname", "subdomain", "readinessGates", "topologySpreadConstraints"];
        let mut spec = without(&self.template["spec"], &unfit);
        if let Some(Value::Object(affinity)) = spec.get_mut("affinity") {
            affinity.remove("podAntiAffinity");
        }
        spec.insert("restartPolicy".into(), json!("Never"));
        spec.insert("terminationGracePeriodSeconds".into(), json!(1));
        spec.insert("containers".into(), json!([self.probe_container()]));
        push(
            spec.entry("volumes").or_insert(Value::Null),
            json!({"name": VOLUME, "configMap": {"name": name}}),
        );
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    }

    /// The image's entry point still runs, since it is what applies `FLINK_PROPERTIES`.
    fn probe_container(&self) -> Map<String, Value> {
        let mut all = self.template["spec"]["containers"].as_array().into_iter().flatten();
        let flink = all.find(|container| container["name"] == self.container);
        let unfit = [
            "ports",
            "livenessProbe",
            "readinessProbe",
            "startupProbe",
            "lifecycle",
            "resizePolicy",
            "command",
        ];
        let mut container = without(flink.unwrap_or(&Value::Null), &unfit);
        let launch = ["sh".to_owned(), format!("{MOUNT}/launch.sh")];
        let words = [self.entry_arguments, &launch, self.arguments].concat();
        match self.entry_command {
            None => drop(container.insert("args".into(), json!(words))),
            Some(command) => {
                container.insert("command".into(), json!([command, &words].concat()));
                container.remove("args");
            }
        }
        let mount = json!({"name": VOLUME, "mountPath": MOUNT, "readOnly": true});
        push(container.entry("volumeMounts").or_insert(Value::Null), mount);
        container
    }
}

fn without(object: &Value, fields: &[&str]) -> Map<String, Value> {
    let mut object = object.as_object().cloned().unwrap_or_default();
    object.retain(|field, _| !fields.contains(&field.as_str()));
    object
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn with_probe<T>(command: Option<&[String]>, rehearse: bool, f: fn(&ProbeJob) -> T) -> T {
        let template = json!({
            "metadata": {"labels": {"app": "orders", IDENTITY_LABEL: "true"}},
            "spec": {
                "serviceAccountName": "orders",
                "affinity": {"podAntiAffinity": {}, "nodeAffinity": {}},
                "containers": [{"name": "logs"}, {
                    "name": "flink",
                    "image": "orders:2",
                    "args": ["standalone-job"],
                    "env": [{"name": "PASSWORD", "value": "hunter2"}],
                    "ports": [{"containerPort": 8081, "hostPort": 8081}],
                    "livenessProbe": {},
                    "volumeMounts": [{"name": "conf"}],
                }],
            },
        });
        f(&ProbeJob {
            attempt: "a-1",
            template: &template,
            container: "flink",
            entry_command: command,
            entry_arguments: &[],
            arguments: &["--".into(), "$(PASSWORD)".into()],
            request: &probe::Request { rehearse, ..probe::Request::default() },
            timeout: Duration::from_secs(60),
        })
    }

    #[test]
    fn the_pod_keeps_the_environment_and_loses_what_would_make_it_a_jobmanager() {
        let pod = with_probe(None, true, |probe| probe.pod("p"));
        assert_eq!(pod["metadata"]["labels"].get("app"), None);
        assert_eq!(pod["metadata"]["labels"][IDENTITY_LABEL], "true");
        assert_eq!(pod["spec"]["serviceAccountName"], "orders");
        assert_eq!(pod["spec"]["affinity"], json!({"nodeAffinity": {}}));
        let container = json!({
            "name": "flink",
            "image": "orders:2",
            "args": ["sh", "/savegate-probe/launch.sh", "--", "$(PASSWORD)"],
            "env": [{"name": "PASSWORD", "value": "hunter2"}],
            "volumeMounts": [{"name": "conf"}, {"name": VOLUME, "mountPath": MOUNT, "readOnly": true}],
        });
        assert_eq!(pod["spec"]["containers"], json!([container]));
    }

    #[test]
    fn a_pod_that_bypasses_the_entry_point_is_probed_without_it() {
        let container = with_probe(Some(&[]), true, |probe| probe.probe_container());
        assert_eq!((&container["command"][0], container.get("args")), (&json!("sh"), None));
    }

    #[test]
    fn the_config_map_holds_nothing_of_the_template() {
        let files = with_probe(None, true, |probe| probe.files("p", "uid")).to_string();
        assert!(!files.contains("hunter2") && !files.contains("PASSWORD"));
    }

    #[test]
    fn the_name_follows_the_question() {
        let name = |rehearse| with_probe(None, rehearse, |probe| probe.name());
        assert_eq!(name(true), name(true));
        assert_ne!(name(true), name(false));
    }
}
