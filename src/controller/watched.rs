//! What the watch keeps of each resource.

use std::borrow::Cow;

use kube::Resource;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::core::NamespaceResourceScope;
use serde::Deserialize;

use crate::api::{FlinkJobUpgrade, REQUEST_ANNOTATION};

/// Its metadata, less the managed fields and applied manifests, which nothing reads.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "PartialObjectMeta<FlinkJobUpgrade>")]
pub struct Watched {
    pub metadata: ObjectMeta,
}

impl From<PartialObjectMeta<FlinkJobUpgrade>> for Watched {
    fn from(object: PartialObjectMeta<FlinkJobUpgrade>) -> Self {
        let mut metadata = ObjectMeta { managed_fields: None, labels: None, ..object.metadata };
        let request =
            metadata.annotations.take().and_then(|mut it| it.remove_entry(REQUEST_ANNOTATION));
        metadata.annotations = request.map(|request| [request].into());
        Self { metadata }
    }
}

impl Resource for Watched {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        FlinkJobUpgrade::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        FlinkJobUpgrade::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        FlinkJobUpgrade::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        FlinkJobUpgrade::plural(&())
    }

    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[test]
fn only_a_persons_request_is_kept_of_the_bulky_parts() {
    let annotations = serde_json::json!({REQUEST_ANNOTATION: "abort 1", "last-applied": "{}"});
    let metadata = serde_json::json!({"annotations": annotations, "managedFields": [{}]});
    let Watched { metadata } =
        serde_json::from_value(serde_json::json!({"metadata": metadata})).unwrap();
    assert_eq!(metadata.managed_fields, None);
    assert_eq!(metadata.annotations, Some([(REQUEST_ANNOTATION.into(), "abort 1".into())].into()));
}
