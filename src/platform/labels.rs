//! The labels of a target's objects, by which policies select.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, ResourceExt};

use super::{Platforms, ask_kubernetes};
use crate::api::TargetSpec;
use crate::policy::Labels;
use crate::upgrade::Fault;

impl Platforms {
    pub async fn labels(&self, namespace: &str, target: &TargetSpec) -> Result<Vec<Labels>, Fault> {
        let application = target.application.as_ref();
        let apache = |kind| GroupVersionKind::gvk("flink.apache.org", "v1beta1", kind);
        let deployment = GroupVersionKind::gvk("apps", "v1", "Deployment");
        let service = target.session.as_ref().and_then(|session| session.service.as_ref());
        let objects = [
            (GroupVersionKind::gvk("", "v1", "Service"), service),
            (deployment.clone(), application.map(|it| &it.job_manager)),
            (deployment, application.map(|it| &it.task_manager)),
            (GroupVersionKind::gvk("batch", "v1", "Job"), application.map(|it| &it.job_manager)),
            (apache("FlinkDeployment"), target.flink_deployment.as_ref().map(|it| &it.name)),
            (apache("FlinkSessionJob"), target.flink_session_job.as_ref().map(|it| &it.name)),
        ];
        let mut labels = Vec::new();
        for (kind, name) in objects {
            let Some(name) = name else { continue };
            let api: Api<DynamicObject> =
                Api::namespaced_with(self.kube.clone(), namespace, &ApiResource::from_gvk(&kind));
            let doing = format!("show {} {name}", kind.kind);
            let found = ask_kubernetes(&doing, api.get_metadata_opt(name)).await?;
            labels.extend(found.map(|object| object.labels().clone()));
        }
        Ok(labels)
    }
}
