//! Reading resources from the API server, and writing them only if they have not changed.

use std::sync::LazyLock;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, CustomResourceExt, Resource as _, ResourceExt};
use serde::Serialize;
use serde_json::json;

use super::keyring::{self, Keyring};
use crate::api::{FlinkJobUpgrade, REQUEST_ANNOTATION, Request, Status, read_upgrade};
use crate::migration::{self, Owner};
use crate::upgrade::{Fault, Resource};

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
    #[error("{0}")]
    Key(Fault),
    #[error(
        "The status is left as it is, and nothing is done, because {1}. Run the release of \
         Savegate that wrote it."
    )]
    Status(Box<ObjectReference>, String),
}

impl Error {
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Kubernetes(kube::Error::Api(status)) if status.is_conflict())
    }
}

pub struct Stored {
    api: Api<DynamicObject>,
    keyring: Keyring,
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

fn parse(object: &DynamicObject) -> Result<Resource, Error> {
    let (namespace, uid) =
        (object.namespace().unwrap_or_default(), object.uid().unwrap_or_default());
    let owner = Owner { namespace: &namespace, uid: &uid };
    let status = migration::open_status(&object.data["status"], owner, *FIRST_READ);
    Ok(Resource {
        status: status.map_err(|why| {
            Error::Status(Box::new(object.object_ref(&FlinkJobUpgrade::api_resource())), why)
        })?,
        namespace,
        name: object.name_any(),
        uid,
        generation: object.metadata.generation.unwrap_or_default(),
        labels: object.labels().clone(),
        deleting: object.metadata.deletion_timestamp.is_some(),
        request: object.annotations().get(REQUEST_ANNOTATION).and_then(|text| Request::parse(text)),
        attended_since: *FIRST_READ,
        spec: read_upgrade(&object.data["spec"]),
    })
}

/// With the real values in the place of those that are sealed.
async fn open(mut object: DynamicObject, keyring: &Keyring) -> Result<Resource, Error> {
    keyring.open(&mut object.data).await.map_err(Error::Key)?;
    let mut resource = parse(&object)?;
    resource.status.line.iter_mut().for_each(keyring::forget_unopened);
    Ok(resource)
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
        Some(namespace) => {
            Api::namespaced_with(client.clone(), namespace, &FlinkJobUpgrade::api_resource())
        }
        None => Api::all_with(client.clone(), &FlinkJobUpgrade::api_resource()),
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
    pub async fn read(
        client: &Client,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Box<Self>>, Error> {
        let api: Api<DynamicObject> =
            Api::namespaced_with(client.clone(), namespace, &FlinkJobUpgrade::api_resource());
        let Some(object) = tokio::time::timeout(DEADLINE, api.get_opt(name)).await?? else {
            return Ok(None);
        };
        let (keyring, slim) = (Keyring::new(client, namespace), slim(object.clone()));
        let resource = Box::pin(open(object, &keyring)).await?;
        Ok(Some(Box::new(Self { resource, api, keyring, object: slim })))
    }

    pub fn reference(&self) -> ObjectReference {
        self.object.object_ref(&FlinkJobUpgrade::api_resource())
    }

    pub async fn write_status(&mut self, status: Box<Status>) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Body<'a> {
            #[serde(flatten)]
            object: &'a DynamicObject,
            status: serde_json::Value,
        }
        let mut sealed = json!(status);
        self.keyring.seal(keyring::copies_in(&mut sealed)).await.map_err(Error::Key)?;
        let body = serde_json::to_vec(&Body { object: &self.object, status: sealed });
        // Strictly, since an older definition would drop fields. kube has no such option for a PUT.
        let url = format!(
            "{}/{}/status?fieldManager={FIELD_MANAGER}&fieldValidation=Strict",
            self.api.resource_url(),
            self.resource.name
        );
        let request = axum::http::Request::put(url).header("content-type", "application/json");
        let request = request.body(body.map_err(kube::Error::SerdeError)?);
        let request = request.map_err(kube::Error::HttpError)?;
        let client = self.api.clone().into_client();
        let write = client.request::<DynamicObject>(request);
        self.object = slim(tokio::time::timeout(DEADLINE, write).await??);
        self.resource.status = *status;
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
