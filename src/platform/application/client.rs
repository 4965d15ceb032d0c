//! Reads and writes the workloads. They stay JSON, so that fields newer than this program survive.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::{NamespaceResourceScope, Request};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::workload::Workload;
use super::{Side, merge};
use crate::api::ApplicationTarget;
use crate::platform::ask_kubernetes;
use crate::upgrade::{Code, Fault};

const FIELD_MANAGER: &str = "savegate";
/// On the TaskManagers: the JobManager's Job, for the moment between its deletion and its creation.
pub const SPARE_JOB: &str = "savegate.dev/job-manager";

pub struct Client {
    pub kube: kube::Client,
    pub namespace: String,
}

pub struct Workloads {
    pub job_manager: Workload,
    pub task_manager: Workload,
}

impl Workloads {
    pub fn both(&self) -> [&Workload; 2] {
        [&self.job_manager, &self.task_manager]
    }

    pub fn of(&self, side: Side) -> &Workload {
        match side {
            Side::JobManager => &self.job_manager,
            Side::TaskManager => &self.task_manager,
        }
    }
}

impl Client {
    pub async fn load(&self, target: &ApplicationTarget) -> Result<Workloads, Fault> {
        let (name, workers) = (&target.job_manager, &target.task_manager);
        let missing =
            |what: String| Fault::transient(Code::TargetUnusable, format!("There is no {what}."));
        let (mut job_manager, task_manager) =
            tokio::try_join!(self.get(false, name), self.get(false, workers))?;
        let task_manager = task_manager.ok_or_else(|| missing(format!("Deployment {workers}")))?;
        if job_manager.is_none() {
            let spare = task_manager["metadata"]["annotations"][SPARE_JOB].as_str();
            let spare = spare.and_then(|text| serde_json::from_str::<Value>(text).ok());
            let spare =
                spare.filter(|job| job["metadata"]["name"] == *name && job["spec"].is_object());
            job_manager = self.get(true, name).await?.or(spare);
        }
        let job_manager =
            job_manager.ok_or_else(|| missing(format!("Deployment or Job {name}")))?;
        Ok(Workloads {
            job_manager: Workload::new(Side::JobManager, job_manager)?,
            task_manager: Workload::new(Side::TaskManager, task_manager)?,
        })
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.kube.clone(), &self.namespace)
    }

    /// One that is gone already counts as deleted.
    pub async fn delete<K>(&self, name: String, grace_seconds: Option<u32>) -> Result<(), Fault>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
    {
        let params =
            DeleteParams { grace_period_seconds: grace_seconds, ..DeleteParams::default() };
        let call = async {
            match self.api::<K>().delete(&name, &params).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                other => other.map(drop),
            }
        };
        ask_kubernetes(&format!("delete {} {name}", K::kind(&())), call).await
    }

    /// Of this very pod, and not of another by its name.
    pub async fn patch_pod(
        &self,
        pod: &Pod,
        mut metadata: Value,
        dry_run: bool,
    ) -> Result<(), Fault> {
        metadata["uid"] = json!(pod.uid());
        let (api, name) = (self.api::<Pod>(), pod.name_any());
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let params = PatchParams { dry_run, field_manager, ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": metadata}));
        ask_kubernetes(&format!("change pod {name}"), api.patch(&name, &params, &patch))
            .await
            .map(drop)
    }

    fn collection(&self, job: bool) -> Request {
        let namespace = Some(self.namespace.as_str());
        Request::new(if job {
            Job::url_path(&(), namespace)
        } else {
            Deployment::url_path(&(), namespace)
        })
    }

    async fn get(&self, job: bool, name: &str) -> Result<Option<Value>, Fault> {
        let call = async {
            let request = self.collection(job).get(name, &GetParams::default());
            match self.kube.request(request.map_err(kube::Error::BuildRequest)?).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
                other => other.map(Some),
            }
        };
        ask_kubernetes(&format!("show the workload {name}"), call).await
    }

    /// Sends only what differs, and only if nobody has written since `old` was read.
    pub async fn change(&self, old: &Workload, new: &Workload) -> Result<(), Fault> {
        let mut patch = merge::difference(&old.object, &new.object);
        let version = &old.object["metadata"]["resourceVersion"];
        // A spare Job has no version, and nothing to change.
        if old.object == new.object || version.is_null() {
            return Ok(());
        }
        patch["metadata"]["resourceVersion"] = version.clone();
        self.patch(old, patch, false).await.map(drop)
    }

    /// Gives the workload a new template.
    pub async fn replace(&self, old: &Workload, new: &Workload) -> Result<(), Fault> {
        if !old.is_job() {
            return self.change(old, new).await;
        }
        if let Some(uid) = old.object["metadata"]["uid"].as_str() {
            let jobs = self.api::<Job>();
            let only = kube::api::Preconditions { uid: Some(uid.into()), resource_version: None };
            let params = DeleteParams::background().preconditions(only);
            let doing = format!("delete {}", old.title());
            ask_kubernetes(&doing, jobs.delete(old.name(), &params)).await?;
        }
        self.create(new, new.manifest(), false).await.map(drop)
    }

    /// What the API server would make of a new template, with its defaults filled in.
    pub async fn rehearse(&self, old: &Workload, new: &Workload) -> Result<Workload, Fault> {
        let object = if old.is_job() {
            let mut manifest = new.manifest();
            manifest["metadata"]["name"] = Value::Null;
            manifest["metadata"]["generateName"] = json!("savegate-");
            self.create(new, manifest, true).await?
        } else {
            self.patch(old, merge::difference(&old.object, &new.object), true).await?
        };
        Workload::new(old.side, object)
    }

    async fn patch(
        &self,
        workload: &Workload,
        patch: Value,
        dry_run: bool,
    ) -> Result<Value, Fault> {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let params = PatchParams { dry_run, field_manager, ..PatchParams::default() };
        let call = async {
            let collection = self.collection(workload.is_job());
            let request = collection.patch(
                workload.name(),
                &params.validation_strict(),
                &Patch::Merge(patch),
            );
            self.kube.request(request.map_err(kube::Error::BuildRequest)?).await
        };
        ask_kubernetes(&format!("change {}", workload.title()), call).await
    }

    async fn create(&self, job: &Workload, manifest: Value, dry_run: bool) -> Result<Value, Fault> {
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) };
        let call = async {
            let request = self.collection(true).create(&params, manifest.to_string().into_bytes());
            let mut request = request.map_err(kube::Error::BuildRequest)?;
            // Or a misspelt field of a patch would be dropped in silence.
            if let Ok(strict) = format!("{}&fieldValidation=Strict", request.uri()).parse() {
                *request.uri_mut() = strict;
            }
            self.kube.request(request).await
        };
        ask_kubernetes(&format!("create {}", job.title()), call).await
    }

    /// Its own pods, of any template. Those that have ended are among them.
    pub async fn pods(&self, workload: &Workload) -> Result<Vec<Pod>, Fault> {
        let labels = workload.object["spec"]["selector"]["matchLabels"].as_object();
        let terms =
            labels.into_iter().flatten().filter_map(|(k, v)| Some(format!("{k}={}", v.as_str()?)));
        let params = ListParams::default().labels(&terms.collect::<Vec<_>>().join(","));
        let api = self.api::<Pod>();
        let doing = format!("list the pods of {}", workload.title());
        let mut pods = ask_kubernetes(&doing, api.list(&params)).await?.items;
        pods.retain(|pod| {
            let owner = match pod.labels().get("pod-template-hash") {
                Some(hash) if !workload.is_job() => format!("{}-{hash}", workload.name()),
                _ => workload.name().to_owned(),
            };
            pod.owner_references().iter().any(|it| it.name == owner && it.controller == Some(true))
        });
        Ok(pods)
    }

    pub async fn selector(&self, service: &str) -> Result<Vec<(String, String)>, Fault> {
        let services = self.api::<Service>();
        let found =
            ask_kubernetes(&format!("show Service {service}"), services.get(service)).await?;
        Ok(found.spec.and_then(|spec| spec.selector).into_iter().flatten().collect())
    }

    /// Deletes the ConfigMaps that Flink's Kubernetes HA keeps under a name.
    pub async fn delete_ha_data(&self, name: &str) -> Result<(), Fault> {
        let maps = self.api::<ConfigMap>();
        let params =
            ListParams::default().labels(&format!("type=flink-native-kubernetes,app={name}"));
        for map in ask_kubernetes("list HA ConfigMaps", maps.list_metadata(&params)).await? {
            self.delete::<ConfigMap>(map.name_any(), None).await?;
        }
        Ok(())
    }
}
