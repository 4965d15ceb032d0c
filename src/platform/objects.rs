//! Builds and creates Kubernetes objects of Savegate's own.

use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, Client};
use serde_json::Value;

use super::ask_kubernetes;
use crate::upgrade::Fault;

/// Unless it exists. Untyped, so that fields of a pod that are newer than this program are kept.
pub async fn create<K>(
    kube: &Client,
    namespace: &str,
    owner: &str,
    object: Value,
) -> Result<(), Fault>
where
    K: kube::Resource<DynamicType = ()>,
{
    let kind = ApiResource::erase::<K>(&());
    let api: Api<DynamicObject> = Api::namespaced_with(kube.clone(), namespace, &kind);
    let params = PostParams { field_manager: Some("savegate".into()), dry_run: false };
    let call = async {
        let object = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
        match api.create(&params, &object).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            other => other.map(drop),
        }
    };
    ask_kubernetes(&format!("create the {owner}'s {}", kind.kind), call).await
}

/// Adds to a list that may be absent.
pub fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}
