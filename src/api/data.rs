//! The systems around a job, and what is kept about it.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Period, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectorAccess {
    /// The Kafka clusters that the job reads or writes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub kafka: Vec<KafkaAccess>,
    /// The Iceberg tables that it writes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub iceberg: Vec<IcebergAccess>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KafkaAccess {
    /// `HOST:PORT`, or several with commas. Each broker needs an `--allow kafka://HOST:PORT`.
    #[schemars(length(min = 1, max = 2048))]
    pub bootstrap_servers: String,
    /// The source topics that are on this cluster. The default is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<String>,
    /// A Secret in this namespace, with any of `ca.crt`, `tls.crt`, `tls.key`, `username` and
    /// `password`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub secret_name: Option<String>,
    /// Whether the brokers speak TLS. The default is true if the Secret holds a certificate, or
    /// `sasl` is `PLAIN`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<bool>,
    /// How to present `username` and `password`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sasl: Option<Sasl>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Sasl {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IcebergAccess {
    /// The URL of a REST catalog, without `/v1`. It needs an `--allow`.
    #[schemars(length(min = 1, max = 2048))]
    pub catalog: String,
    /// The table, as `NAMESPACE.NAME`.
    #[schemars(length(max = 1024), regex(pattern = r"^[^.]+([.][^.]+)+$"))]
    pub table: String,
    /// The warehouse to ask the catalog for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warehouse: Option<String>,
    /// The part of the path after `/v1`, where the catalog does not tell it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// The branch that the job writes. The default is `main`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// A Secret in this namespace, with any of `ca.crt`, `tls.crt`, `tls.key` and `token`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub secret_name: Option<String>,
}

impl KafkaAccess {
    /// Each server as a URL, which is how `--allow` and policies name it.
    pub fn urls(&self) -> Vec<String> {
        let servers = self.bootstrap_servers.split(',').map(str::trim).filter(|it| !it.is_empty());
        servers.map(|it| format!("kafka://{}", it.rsplit("://").next().unwrap_or(it))).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// For how many days records stay. The default is for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 731))]
    pub record_days: Option<i32>,
    /// For how many days JobManager logs stay. The default is as long as their records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 731))]
    pub log_days: Option<i32>,
    /// Deletes the savepoints of all but this many of the newest stops. The default deletes none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub savepoints: Option<i32>,
    /// Deletes the savepoints of stops older than this. With `savepoints`, both must hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 731))]
    pub savepoint_days: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FreshnessSpec {
    /// How old the job's committed output may get.
    pub objective: Period,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.path) != (has(self.latest) && self.latest)")
    .message("give exactly one of path and latest: true"))]
#[x_kube(validation = Rule::new("has(self.path) || !has(self.rewind) || !self.rewind")
    .message("rewind needs a path"))]
pub struct RestoreFrom {
    /// The directory of a savepoint or a retained checkpoint. It is used up once the job runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub path: Option<String>,
    /// The job's newest intact snapshot, by its history in `savepoint.directory`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest: bool,
    /// Takes even a healthy job back to `path`. That needs consent, in `accept`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewind: bool,
}

impl RestoreFrom {
    pub fn at(path: &str) -> Self {
        Self { path: Some(path.to_owned()), ..Self::default() }
    }

    pub fn latest() -> Self {
        Self { latest: true, ..Self::default() }
    }
}
