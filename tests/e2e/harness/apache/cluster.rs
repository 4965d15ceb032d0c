//! The Kubernetes objects of a FlinkDeployment. A native one gets standalone pods too, which take
//! the jar and the savepoint as native ones do.

use serde_json::{Value, json};

use super::{World, configuration};
use crate::harness::edited;

const LOGGING: &str = "rootLogger.level = INFO
rootLogger.appenderRef.out.ref = out
appender.out.type = CONSOLE
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d{HH:mm:ss} %p %c{1} %m%n
";
const JAVA_OPTIONS: &str = "--add-exports=java.base/sun.net.util=ALL-UNNAMED \
    --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.util=ALL-UNNAMED";

pub struct Cluster<'a> {
    pub world: &'a World,
    pub name: &'a str,
    pub spec: &'a Value,
    /// Of the FlinkDeployment.
    pub uid: &'a Value,
}

impl Cluster<'_> {
    pub fn is_standalone(&self) -> bool {
        self.spec["mode"] == "standalone"
    }

    /// As `jobManagerDeploymentStatus` has it.
    pub fn status(&self) -> &'static str {
        let selector = format!("labelSelector=component=jobmanager,app={}", self.name);
        let pods = self.world.get(&format!("api/v1/{{}}/pods?{selector}"));
        let container = &pods["items"][0]["status"]["containerStatuses"][0];
        match container["state"]["waiting"]["reason"].as_str() {
            _ if container["ready"] == true => "READY",
            Some("CrashLoopBackOff" | "ImagePullBackOff" | "ErrImagePull") => "ERROR",
            Some("ContainerCreating") if self.has_failed_to_mount(&pods["items"][0]) => "ERROR",
            _ if self.deployment().is_null() => "MISSING",
            _ => "DEPLOYING",
        }
    }

    /// Whether the Deployment has been unavailable ever since it was made, give or take a tick.
    pub fn never_started(&self) -> bool {
        let conditions = self.deployment()["status"]["conditions"].take();
        let find = |kind: &str| conditions.as_array()?.iter().find(|it| it["type"] == kind);
        find("Available").is_some_and(|it| it["status"] == "False")
            && find("Progressing").is_some_and(|it| it["reason"] != "NewReplicaSetAvailable")
    }

    /// Waits until it is gone, with its high-availability data.
    pub fn delete(&self) -> Result<(), String> {
        let selector = format!("--selector=app={}", self.name);
        self.world.kubectl(&["delete", "deployments", &selector])?;
        self.world.kubectl(&["delete", "replicasets,pods,services,configmaps", &selector]).map(drop)
    }

    pub fn create(&self, job_id: &str, savepoint: Option<&str>) -> Result<(), String> {
        let name = self.name;
        let files = json!({
            "config.yaml": self.config_file(job_id, savepoint),
            "log4j-console.properties": LOGGING,
        });
        let files =
            self.object("v1", "ConfigMap", &format!("flink-config-{name}"), json!({"data": files}));
        let ports = json!([{"name": "rpc", "port": 6123}, {"name": "blob", "port": 6124}]);
        let rest = json!([
            self.service(name, ports),
            self.service(&format!("{name}-rest"), json!([{"name": "rest", "port": 8081}])),
            self.workload(name, "jobmanager", self.job_manager_arguments(savepoint)),
            self.workload(&format!("{name}-taskmanager"), "taskmanager", json!(["taskmanager"])),
        ]);
        if self.is_standalone() {
            return self.create_all(json!([files])).and_then(|()| self.create_all(rest));
        }
        // Flink makes the Deployment first, so a native pod mostly fails to mount for a moment.
        self.create_all(rest)?;
        std::thread::sleep(std::time::Duration::from_secs(1));
        self.create_all(json!([files]))
    }

    fn create_all(&self, items: Value) -> Result<(), String> {
        let file = self.world.dir.join("cluster.json");
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        std::fs::write(&file, list.to_string()).unwrap();
        self.world.kubectl(&["create", "-f", &file.to_string_lossy()]).map(drop)
    }

    fn has_failed_to_mount(&self, pod: &Value) -> bool {
        let uid = pod["metadata"]["uid"].as_str().unwrap();
        let selector = format!("fieldSelector=reason=FailedMount,involvedObject.uid={uid}");
        self.world.get(&format!("api/v1/{{}}/events?{selector}"))["items"][0].is_object()
    }

    fn deployment(&self) -> Value {
        self.world.get(&format!("apis/apps/v1/{{}}/deployments/{}", self.name))
    }

    fn config_file(&self, job_id: &str, savepoint: Option<&str>) -> String {
        let (name, namespace, job) = (self.name, &self.world.namespace, &self.spec["job"]);
        let mut settings = json!(self.world.defaults);
        let storage = edited(&settings, json!(configuration(self.spec)));
        let storage = storage["high-availability.storageDir"].as_str();
        let mut add = |more: Value| settings = edited(&settings, more);
        add(json!({"env.java.default-opts.all": JAVA_OPTIONS, "taskmanager.numberOfTaskSlots": 2}));
        add(json!(configuration(self.spec)));
        add(json!({
            "jobmanager.rpc.address": format!("{name}.{namespace}"),
            "blob.server.port": 6124,
            "taskmanager.rpc.port": 6122,
            "web.cancel.enable": false,
            "kubernetes.cluster-id": name,
            "kubernetes.namespace": namespace,
            "high-availability.cluster-id": name,
            "high-availability.jobmanager.port": 6123,
        }));
        if job.is_object() {
            let key = "execution.checkpointing.externalized-checkpoint-retention";
            let retention =
                configuration(self.spec).remove(key).unwrap_or("RETAIN_ON_CANCELLATION".into());
            add(json!({
                "pipeline.name": name,
                key: retention,
                "parallelism.default": job["parallelism"],
                "execution.shutdown-on-application-finish": false,
                "execution.submit-failed-job-on-application-error": true,
                "execution.savepoint.path": savepoint,
                "execution.savepoint.ignore-unclaimed-state": job["allowNonRestoredState"],
                "job-result-store.delete-on-commit": false,
                "$internal.pipeline.job-id": job_id,
            }));
            // As the operator does. Flink 2.3 fails a job that finds another's result uncleaned.
            let results = storage.map(|it| format!("{it}/job-result-store/{name}/{job_id}"));
            add(json!({"job-result-store.storage-path": results}));
            let jar = job["jarURI"].as_str().filter(|_| self.is_standalone());
            add(json!({"pipeline.classpaths": jar.map(|jar| [jar.replace("local:", "file:")])}));
        }
        let lines = settings.as_object().unwrap().iter();
        let lines = lines.filter(|(key, _)| !key.starts_with("kubernetes.operator."));
        lines.map(|(key, value)| format!("{key}: {value}\n")).collect()
    }

    fn job_manager_arguments(&self, savepoint: Option<&str>) -> Value {
        let job = &self.spec["job"];
        if !job.is_object() {
            return json!(["jobmanager"]);
        }
        let mut words = vec!["standalone-job"];
        words.extend(job["entryClass"].as_str().into_iter().flat_map(|it| ["--job-classname", it]));
        if self.is_standalone() {
            words.extend(
                (job["allowNonRestoredState"] == true).then_some("--allowNonRestoredState"),
            );
            words.extend(savepoint.into_iter().flat_map(|path| ["--fromSavepoint", path]));
        } else {
            // `--jars` takes any number of values.
            words.extend(["--jars", job["jarURI"].as_str().unwrap(), "--"]);
        }
        words.extend(job["args"].as_array().into_iter().flatten().filter_map(Value::as_str));
        json!(words)
    }

    fn workload(&self, name: &str, component: &str, arguments: Value) -> Value {
        let mut pod = self.spec["podTemplate"]["spec"].clone();
        pod["serviceAccountName"] = self.spec["serviceAccount"].clone();
        let files = json!({"name": format!("flink-config-{}", self.name)});
        push(&mut pod["volumes"], json!({"name": "conf", "configMap": files}));
        if component == "jobmanager" && self.is_standalone() && self.spec["job"].is_object() {
            push(&mut pod["volumes"], json!({"name": "user-lib-dir", "emptyDir": {}}));
            let mount = json!({"name": "user-lib-dir", "mountPath": "/opt/flink/usrlib"});
            push(&mut pod["containers"][0]["volumeMounts"], mount);
        }
        let main = &mut pod["containers"][0];
        let side = if component == "jobmanager" { "jobManager" } else { "taskManager" };
        let size = &self.spec[side]["resource"];
        let memory = size["memory"].as_str().unwrap().replace('m', "Mi");
        let resources = json!({"requests": {"cpu": size["cpu"]}, "limits": {"memory": memory}});
        *main = edited(
            main,
            json!({"image": self.spec["image"], "args": arguments, "resources": resources}),
        );
        push(&mut main["volumeMounts"], json!({"name": "conf", "mountPath": "/opt/flink/conf"}));
        if component == "jobmanager" {
            let answers = json!({"path": "/config", "port": 8081});
            main["startupProbe"] =
                json!({"httpGet": answers, "periodSeconds": 1, "failureThreshold": 9999});
        }
        let labels = json!({"app": self.name, "component": component});
        let spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        self.object("apps/v1", "Deployment", name, json!({"spec": spec}))
    }

    fn service(&self, name: &str, ports: Value) -> Value {
        let selector = json!({"app": self.name, "component": "jobmanager"});
        let early = name == self.name;
        let spec = json!({"selector": selector, "ports": ports, "publishNotReadyAddresses": early});
        self.object("v1", "Service", name, json!({"spec": spec}))
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, body: Value) -> Value {
        let owner = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "name": self.name, "uid": self.uid});
        let metadata =
            json!({"name": name, "labels": {"app": self.name}, "ownerReferences": [owner]});
        edited(&body, json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
    }
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}
