//! The snapshots of a table, from an Iceberg REST catalog.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Url, form_urlencoded};

use crate::api::IcebergAccess;
use crate::connector::Error;
use crate::gate::{TableCommit, TableView};

const DEADLINE: Duration = Duration::from_secs(20);
const LARGEST_ANSWER: usize = 64 << 20;

pub struct Catalog {
    pub http: reqwest::Client,
    pub base: Url,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    defaults: BTreeMap<String, String>,
    overrides: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Table {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    location: String,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    refs: BTreeMap<String, Reference>,
    #[serde(default)]
    snapshots: Vec<Snapshot>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Reference {
    snapshot_id: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Snapshot {
    snapshot_id: i64,
    parent_snapshot_id: Option<i64>,
    timestamp_ms: i64,
    #[serde(default)]
    summary: BTreeMap<String, String>,
}

impl Catalog {
    pub async fn table(&self, access: &IcebergAccess) -> Result<TableView, Error> {
        let warehouse = access.warehouse.as_deref().map(|name| ("warehouse", name));
        let config: Config = self.get(access, "config", warehouse).await?;
        let path = config.path_of(access);
        let table: Table = self.get(access, &path, Some(("snapshots", "all"))).await?;
        Ok(table.metadata.view(access))
    }

    /// No answer is ever quoted, since one can hold credentials for the table's files.
    async fn get<T: DeserializeOwned>(
        &self,
        access: &IcebergAccess,
        path: &str,
        query: Option<(&str, &str)>,
    ) -> Result<T, Error> {
        let about = |problem: &str| format!("The catalog of table {} {problem}.", access.table);
        let silent = |_| Error::Unreachable(about("does not answer"));
        let rejected = |problem: &str| {
            let fix = "Correct its entry in connectors.iceberg, or its Secret.";
            Error::Rejected { message: about(problem), fix }
        };
        let url = below(&self.base, path)
            .ok_or_else(|| rejected("has a prefix that leads outside its URL"))?;
        let request = self.http.get(url).query(&Vec::from_iter(query)).timeout(DEADLINE);
        let mut response = request.send().await.map_err(silent)?;
        match response.status().as_u16() {
            200 => {}
            status @ (429 | 500..) => {
                let message = about(&format!("answered HTTP {status}"));
                return Err(Error::Unreachable(message));
            }
            status => return Err(rejected(&format!("answered HTTP {status}"))),
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(silent)? {
            if body.len() + chunk.len() > LARGEST_ANSWER {
                return Err(rejected("gave over 64 MiB; expire the table's old snapshots"));
            }
            body.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&body).map_err(|_| rejected("does not answer as a REST catalog"))
    }
}

impl Config {
    /// The catalog gives its prefix and separator ready for a URL. It may split the namespace
    /// before it decodes it, so they are sent as they came.
    fn path_of(&self, access: &IcebergAccess) -> String {
        let setting = |key| self.overrides.get(key).or(self.defaults.get(key));
        let prefix = access.prefix.as_ref().or(setting("prefix")).map_or("", String::as_str);
        let separator = setting("namespace-separator").filter(|it| !it.is_empty());
        let encoded = |name: &str| {
            String::from_iter(form_urlencoded::byte_serialize(name.as_bytes())).replace('+', "%20")
        };
        let (namespace, name) = access.table.rsplit_once('.').unwrap_or_default();
        let levels = Vec::from_iter(namespace.split('.').map(encoded));
        let (namespace, name) = (levels.join(separator.map_or("%1F", |it| it)), encoded(name));
        let prefix = prefix.split('/').filter(|it| !it.is_empty());
        Vec::from_iter(prefix.chain(["namespaces", &namespace, "tables", &name])).join("/")
    }
}

/// `None` if `..` leads out of the address that was allowed.
fn below(base: &Url, path: &str) -> Option<Url> {
    let (mut url, root) = (base.clone(), format!("{}/v1/", base.path().trim_end_matches('/')));
    url.set_path(&format!("{root}{path}"));
    url.path().starts_with(&root).then_some(url)
}

impl Metadata {
    fn view(self, access: &IcebergAccess) -> TableView {
        let mut next = match &access.branch {
            Some(branch) => self.refs.get(branch).map(|head| head.snapshot_id),
            None => self.current_snapshot_id,
        };
        let mut unseen: HashMap<_, _> =
            self.snapshots.into_iter().map(|it| (it.snapshot_id, it)).collect();
        let mut commits = Vec::new();
        while let Some(mut snapshot) = next.and_then(|id| unseen.remove(&id)) {
            next = snapshot.parent_snapshot_id;
            let mut property = |key| snapshot.summary.remove(key);
            let checkpoint = property("flink.max-committed-checkpoint-id");
            if let Some(Ok(checkpoint_id)) = checkpoint.map(|text| text.parse()) {
                commits.push(TableCommit {
                    job_id: property("flink.job-id").unwrap_or_default(),
                    operator_id: property("flink.operator-id"),
                    snapshot_id: snapshot.snapshot_id,
                    millis: snapshot.timestamp_ms,
                    checkpoint_id,
                });
            }
        }
        TableView { name: access.table.clone(), location: self.location, commits }
    }
}

#[test]
fn a_table_is_asked_for_as_the_catalog_says() {
    use serde_json::json;
    let path = |config| {
        let access = IcebergAccess { table: "shop.eu west.a/b".into(), ..Default::default() };
        let path = Config::deserialize(config).unwrap().path_of(&access);
        below(&"http://catalog/api/".parse().unwrap(), &path).map(|url| url.path().to_owned())
    };
    let of = |middle: &str| Some(format!("/api/v1/{middle}eu%20west/tables/a%2Fb"));
    let (dot, colons) =
        (json!({"namespace-separator": "%2E"}), json!({"namespace-separator": "::"}));
    assert_eq!(path(json!({})), of("namespaces/shop%1F"));
    assert_eq!(path(json!({"defaults": colons})), of("namespaces/shop::"));
    assert_eq!(path(json!({"defaults": colons, "overrides": dot})), of("namespaces/shop%2E"));
    let prefix = |text: &str| path(json!({"overrides": {"prefix": text}}));
    assert_eq!(prefix("/a=b+c/main%7Cx/"), of("a=b+c/main%7Cx/namespaces/shop%1F"));
    assert_eq!(prefix("../../admin"), None);
}
