//! `savegate audit`: the Flink jobs that are unguarded, or one edit from an empty start.

mod risks;
pub mod settings;

use std::process::ExitCode;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::cluster::{Cluster, Failure};
use super::output::{self, Format, table};
pub use risks::Inventory;
use risks::{Audited, Severity};

#[derive(clap::Args)]
pub struct Audit {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Exit with 1 if a risk is at least this severe
    #[arg(long, value_enum, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    #[command(flatten)]
    cluster: Cluster,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Audit {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        let cluster = self.cluster.connect().await?;
        let scope = Some(&*cluster.namespace).filter(|_| !self.all_namespaces);
        let client = &cluster.client;
        let mut inventory = workloads(client, scope).await?;
        inventory.namespaces = optional(namespaces(client, scope).await);
        let (group, kind) = ("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding");
        inventory.bindings = Some(list(client, None, group, "v1", kind).await).and_then(Result::ok);
        let found = inventory.audit();
        let worst = found.iter().flat_map(|it| &it.risks).map(|risk| risk.severity).min();
        let fails = worst.zip(self.fail_on).is_some_and(|(worst, limit)| worst <= limit);
        Ok(self.output.print(&found, || report(&found), u8::from(fails).into()))
    }
}

/// All that may be a Flink job, with its settings and the resources that name one.
pub async fn workloads(client: &Client, scope: Option<&str>) -> kube::Result<Inventory> {
    let mut inventory = Inventory::default();
    for (group, version, kind) in [
        ("apps", "v1", "Deployment"),
        ("batch", "v1", "Job"),
        ("flink.apache.org", "v1beta1", "FlinkDeployment"),
        ("flink.apache.org", "v1beta1", "FlinkSessionJob"),
    ] {
        inventory.workloads.extend(list(client, scope, group, version, kind).await?);
    }
    inventory.upgrades = list(client, scope, "savegate.dev", "v1alpha1", "FlinkJobUpgrade").await?;
    inventory.config_maps = optional(list(client, scope, "", "v1", "ConfigMap").await);
    Ok(inventory)
}

/// Without these the audit only sees more risks.
fn optional(found: kube::Result<Vec<Value>>) -> Vec<Value> {
    found.unwrap_or_else(|error| {
        output::note(&format!(
            "warning: some of these risks may not be real, as this could not be read: {error}"
        ));
        Vec::new()
    })
}

async fn namespaces(client: &Client, scope: Option<&str>) -> kube::Result<Vec<Value>> {
    let Some(name) = scope else { return list(client, None, "", "v1", "Namespace").await };
    let api: Api<k8s_openapi::api::core::v1::Namespace> = Api::all(client.clone());
    Ok(api.get_opt(name).await?.into_iter().map(|namespace| json!(namespace)).collect())
}

pub async fn list(
    client: &Client,
    namespace: Option<&str>,
    group: &str,
    version: &str,
    kind: &str,
) -> kube::Result<Vec<Value>> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let with_kind = |object: &DynamicObject| {
        let mut object = json!(object);
        object["kind"] = json!(kind);
        object
    };
    match api.list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        found => Ok(found?.iter().map(with_kind).collect()),
    }
}

fn report(found: &[Audited]) -> String {
    let rows = found.iter().flat_map(|it| {
        let row = |severity: &str, code: &str, message: &str| {
            let workload = format!("{}/{}", it.kind, it.name);
            [&it.namespace, &workload, severity, code, message].map(str::to_owned)
        };
        let risks =
            it.risks.iter().map(|it| row(&format!("{:?}", it.severity), it.code, it.message));
        risks.chain(it.risks.is_empty().then(|| row("-", "-", "None seen."))).collect::<Vec<_>>()
    });
    let at_risk = found.iter().filter(|it| !it.risks.is_empty()).count();
    let total = format!("{at_risk} of {} Flink workloads are at risk.\n", found.len());
    if found.is_empty() {
        total
    } else {
        table(["NAMESPACE", "WORKLOAD", "SEVERITY", "RISK", "WHY"], rows) + &total
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
