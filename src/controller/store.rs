//! Reading resources from the API server, and writing them only if they have not changed.

use std::sync::LazyLock;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource as _, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use crate::api::{FlinkJobUpgrade, REQUEST_ANNOTATION, Request, Spec, Status};
use crate::upgrade::Resource;

/// Keeps a resource, and so the attempt's memory, while the job may be down.
const FINALIZER: &str = "savegate.dev/attempt";
const FIELD_MANAGER: &str = "savegate";
const DEADLINE: Duration = Duration::from_secs(15);
/// As a JSON tree, each resource takes some 80 KB.
const PAGE: u32 = 20;

/// A controller reads no resource before it leads, and exits when it stops leading.
static FIRST_READ: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Kubernetes(#[from] kube::Error),
    #[error("the API server did not answer within {DEADLINE:?}")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("the status cannot be read, so the resource is left alone: {0}")]
    Status(#[from] serde_json::Error),
}

impl Error {
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Kubernetes(kube::Error::Api(status)) if status.is_conflict())
    }
}

pub struct Stored {
    api: Api<DynamicObject>,
    object: DynamicObject,
    pub resource: Resource,
}

/// As fine as a status keeps it, so that one which is read back equals the one that was written.
pub fn now() -> Timestamp {
    Timestamp::from_microsecond(Timestamp::now().as_microsecond()).unwrap_or_default()
}

pub fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

pub fn key_of(resource: &Resource) -> String {
    key(&resource.namespace, &resource.name)
}

fn kind() -> ApiResource {
    ApiResource::erase::<FlinkJobUpgrade>(&())
}

fn parse(object: &DynamicObject) -> Result<Resource, Error> {
    Ok(Resource {
        namespace: object.namespace().unwrap_or_default(),
        name: object.name_any(),
        uid: object.uid().unwrap_or_default(),
        generation: object.metadata.generation.unwrap_or_default(),
        labels: object.labels().clone(),
        deleting: object.metadata.deletion_timestamp.is_some(),
        request: object.annotations().get(REQUEST_ANNOTATION).and_then(|text| Request::parse(text)),
        attended_since: *FIRST_READ,
        spec: Spec::deserialize(&object.data["spec"]).map_err(|error| error.to_string()),
        status: Option::<Status>::deserialize(&object.data["status"])?.unwrap_or_default(),
    })
}

/// Without the bulk that no write needs. The API server keeps managed fields that are left out.
fn slim(mut object: DynamicObject) -> DynamicObject {
    object.metadata.managed_fields = None;
    object.data.as_object_mut().map(|data| data.remove("status"));
    object
}

/// Visits every resource whose status can be read, a page at a time.
pub async fn each(
    client: &Client,
    namespace: Option<&str>,
    mut visit: impl FnMut(&Resource),
) -> Result<(), Error> {
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind()),
        None => Api::all_with(client.clone(), &kind()),
    };
    let mut page = ListParams::default().limit(PAGE);
    loop {
        let list = tokio::time::timeout(DEADLINE, api.list(&page)).await??;
        list.items.iter().filter_map(|object| parse(object).ok()).for_each(|r| visit(&r));
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(()),
        }
    }
}

impl Stored {
    pub async fn read(client: &Client, namespace: &str, name: &str) -> Result<Option<Self>, Error> {
        let api: Api<DynamicObject> = Api::namespaced_with(client.clone(), namespace, &kind());
        let Some(object) = tokio::time::timeout(DEADLINE, api.get_opt(name)).await?? else {
            return Ok(None);
        };
        Ok(Some(Self { resource: parse(&object)?, api, object: slim(object) }))
    }

    pub fn reference(&self) -> ObjectReference {
        self.object.object_ref(&kind())
    }

    pub async fn write_status(&mut self, status: Status) -> Result<(), Error> {
        let mut object = self.object.clone();
        object.data["status"] = json!(status);
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let write = self.api.replace_status(&self.resource.name, &params, &object);
        self.object = slim(tokio::time::timeout(DEADLINE, write).await??);
        self.resource.status = status;
        Ok(())
    }

    pub async fn set_finalizer(&mut self, wanted: bool) -> Result<(), Error> {
        let mut finalizers = self.object.finalizers().to_vec();
        // Nothing can be added to a resource that is being deleted.
        let is_set = finalizers.iter().any(|name| name == FINALIZER);
        if is_set == wanted || (wanted && self.resource.deleting) {
            return Ok(());
        }
        finalizers.retain(|name| name != FINALIZER);
        finalizers.extend(wanted.then(|| FINALIZER.to_owned()));
        let version = self.object.resource_version();
        let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let patch = Patch::Merge(patch);
        let write = self.api.patch(&self.resource.name, &params, &patch);
        self.object = slim(tokio::time::timeout(DEADLINE, write).await??);
        Ok(())
    }
}
