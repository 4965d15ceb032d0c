//! Reads and patches one of the operator's resources. Nothing is watched or discovered, so its
//! CRDs need not exist.

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::resource::{FIELD_MANAGER, Kind, OperatorResource};
use crate::api::Attempt;
use crate::platform::Expected;
use crate::platform::ask_kubernetes;
use crate::upgrade::{Code, Fault, FaultKind};

/// Each status that the operator writes defeats the precondition of a patch under way.
const TRIES: usize = 5;

pub struct Client {
    pub kind: Kind,
    pub name: String,
    api: Api<DynamicObject>,
}

impl Client {
    pub fn new(kube: kube::Client, namespace: &str, kind: Kind, name: &str) -> Self {
        let full = GroupVersionKind::gvk("flink.apache.org", "v1beta1", &format!("{kind:?}"));
        let api = Api::namespaced_with(kube, namespace, &ApiResource::from_gvk(&full));
        Self { kind, name: name.to_owned(), api }
    }

    pub fn title(&self) -> String {
        format!("{:?} {}", self.kind, self.name)
    }

    pub fn absence(&self) -> Fault {
        let message = format!("There is no {} in this namespace.", self.title());
        Fault::transient(Code::WaitingForOperator, message)
    }

    pub async fn find(&self) -> Result<Option<OperatorResource>, Fault> {
        let get = async { unless(404, self.api.get(&self.name).await) };
        let found = ask_kubernetes(&format!("show {}", self.title()), get).await?;
        Ok(found.map(|object| OperatorResource { kind: self.kind, object: json!(object) }))
    }

    /// With no owner, so that no deletion of Savegate's resource reaches the job.
    pub async fn create(&self, resource: &OperatorResource) -> Result<(), Fault> {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let params = PostParams { field_manager, dry_run: false };
        let body = resource.object.to_string().into_bytes();
        let create = async {
            let request = kube::core::Request::new(self.api.resource_url()).create(&params, body);
            let mut request = request.map_err(kube::Error::BuildRequest)?;
            // Or a misspelt field would be dropped without a word.
            let strict = format!("{}&fieldValidation=Strict", request.uri()).parse();
            *request.uri_mut() = strict.unwrap_or(request.uri().clone());
            unless(409, self.api.clone().into_client().request_text(request).await)
        };
        ask_kubernetes(&format!("create {}", self.title()), create).await.map(drop)
    }

    /// Has the schema and the admission rules judge the patches while the old job still runs.
    pub async fn try_out(&self, attempt: &Attempt) -> Result<(), Fault> {
        let savepoint = attempt.stop_directory();
        self.send(true, |resource| Ok(Some(resource.start_patch(attempt, Some(&savepoint)))))
            .await?;
        self.send(true, |resource| Ok(Some(resource.cancel_patch(attempt)))).await
    }

    /// Patches only a resource that nobody else has touched during the attempt.
    pub async fn patch_for(
        &self,
        attempt: &Attempt,
        expected: Expected,
        make: impl Fn(&OperatorResource) -> Option<Value>,
    ) -> Result<(), Fault> {
        self.patch(|resource| match resource.interference(attempt, expected) {
            Some(finding) => Err(Fault::new(FaultKind::Transient, finding)),
            None => Ok(make(resource)),
        })
        .await
    }

    pub async fn patch(
        &self,
        make: impl Fn(&OperatorResource) -> Result<Option<Value>, Fault>,
    ) -> Result<(), Fault> {
        self.send(false, make).await
    }

    async fn send(
        &self,
        dry_run: bool,
        make: impl Fn(&OperatorResource) -> Result<Option<Value>, Fault>,
    ) -> Result<(), Fault> {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        // Strict, or a misspelt field of `to.patch` would be dropped without a word.
        let params =
            PatchParams { dry_run, field_manager, ..PatchParams::default() }.validation_strict();
        let doing = format!("patch {}", self.title());
        for _ in 0..TRIES {
            let resource = self.find().await.map_err(Fault::before_sending)?;
            let Some(patch) = make(&resource.ok_or_else(|| self.absence())?)? else {
                return Ok(());
            };
            let patch = Patch::Merge(patch);
            let call = async { unless(409, self.api.patch(&self.name, &params, &patch).await) };
            if ask_kubernetes(&doing, call).await?.is_some() {
                return Ok(());
            }
        }
        let message =
            format!("Someone else keeps changing {}, so Savegate's patch conflicts.", self.title());
        Err(Fault::transient(Code::WaitingForOperator, message))
    }
}

/// `None` for an answer with that status code.
fn unless<T>(code: u16, answer: kube::Result<T>) -> kube::Result<Option<T>> {
    match answer {
        Err(kube::Error::Api(status)) if status.code == code => Ok(None),
        other => other.map(Some),
    }
}
