//! `savegate adopt`: the resource for a job as it runs. Applying that restarts nothing.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::audit::settings::{Settings, launch};
use super::audit::{self, Inventory, items, text};
use super::cluster::{Cluster, Failure};
use super::output;
use crate::platform::{CommandLine, Side, as_version, untracked};

#[derive(clap::Args)]
pub struct Adopt {
    /// A FlinkDeployment, a FlinkSessionJob or an application's JobManager; with --session, a job's
    /// name [default: all in the namespace that have no FlinkJobUpgrade]
    name: Option<String>,
    /// The Service of a session cluster, or the URL of its REST API
    #[arg(long, value_name = "SERVICE", requires_all = ["name", "jar"])]
    session: Option<String>,
    /// The jar that the session's job came from, which Flink does not tell
    #[arg(long, value_name = "URI", requires = "session")]
    jar: Option<String>,
    /// Where savepoints and records go [default: the job's own setting]
    #[arg(long, value_name = "URI")]
    savepoint_dir: Option<String>,
    #[command(flatten)]
    cluster: Cluster,
    /// The arguments of that jar
    #[arg(last = true, requires = "session")]
    args: Vec<String>,
}

impl Adopt {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        if let (Some(place), Some(name)) = (&self.session, &self.name) {
            let key = if place.contains("://") { "url" } else { "service" };
            let version = json!({"jar": self.jar, "args": self.args});
            let target = json!({"session": {key: place, "jobName": name}});
            let spec = json!({"target": target, "from": version, "to": version});
            return self.print(
                vec![json!({"metadata": {"name": resource_name(name)}, "spec": spec})],
                self.cluster.namespace.as_deref(),
                true,
            );
        }
        let cluster = self.cluster.connect().await?;
        let scope = Some(&*cluster.namespace);
        let inventory = audit::workloads(&cluster.client, scope).await?;
        let services = audit::list(&cluster.client, scope, "", "v1", "Service").await?;
        let is_meant =
            |it: &&Value| self.name.as_ref().is_none_or(|name| it["metadata"]["name"] == **name);
        let (mut found, mut is_whole) = (Vec::<Value>::new(), true);
        for workload in inventory.unadopted().filter(is_meant) {
            let (kind, name) = (text(&workload["kind"]), text(&workload["metadata"]["name"]));
            match spec(workload, &inventory, &services) {
                Ok(spec) => {
                    let short = name.trim_end_matches("-jobmanager");
                    let is_taken = found
                        .iter()
                        .chain(&inventory.upgrades)
                        .any(|it| it["metadata"]["name"] == short);
                    let name = if is_taken {
                        resource_name(&format!("{name}-{kind}"))
                    } else {
                        short.into()
                    };
                    // Policies choose their resources by label.
                    let labels = serde_json::from_value(workload["metadata"]["labels"].clone());
                    let labels = labels.ok().map(|it| untracked(&it)).filter(|it| !it.is_empty());
                    found.push(json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
                }
                Err(why) => {
                    output::note(&format!("error: {kind} {name} is left out: {why}"));
                    is_whole = false;
                }
            }
        }
        if found.is_empty() && is_whole {
            let name = self.name.map(|it| format!(" named {it}")).unwrap_or_default();
            return Err(format!(
                "{} has no Flink job{name} that lacks a FlinkJobUpgrade; check -n",
                cluster.namespace
            )
            .into());
        }
        self.print(found, scope, is_whole)
    }

    fn print(
        &self,
        all: Vec<Value>,
        namespace: Option<&str>,
        is_whole: bool,
    ) -> Result<ExitCode, Failure> {
        let mut documents = Vec::new();
        for own in all {
            let mut manifest =
                json!({"apiVersion": "savegate.dev/v1alpha1", "kind": "FlinkJobUpgrade"});
            json_patch::merge(&mut manifest, &own);
            let mut more = json!({"metadata": {"namespace": namespace}});
            self.savepoint_dir
                .iter()
                .for_each(|it| more["spec"]["savepoint"]["directory"] = json!(it));
            json_patch::merge(&mut manifest, &more);
            documents.push(serde_saphyr::to_string(&manifest)?);
        }
        Ok(output::print(&documents.join("---\n"), u8::from(!is_whole).into()))
    }
}

fn resource_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    Vec::from_iter(words).join("-").to_lowercase()
}

fn spec(
    workload: &Value,
    inventory: &Inventory,
    services: &[Value],
) -> Result<Value, &'static str> {
    let name = &workload["metadata"]["name"];
    let kind = match workload["kind"].as_str() {
        Some("FlinkDeployment") => "flinkDeployment",
        Some("FlinkSessionJob") => "flinkSessionJob",
        _ => return application(workload, inventory, services),
    };
    if workload["spec"]["job"]["state"] == "suspended" {
        return Err("it is suspended. Adopt it once it runs");
    }
    Ok(json!({"target": {kind: {"name": name}}, "to": {"spec": as_version(workload)}}))
}

/// Its TaskManagers are those that are told of one of its Services.
fn application(
    job_manager: &Value,
    inventory: &Inventory,
    services: &[Value],
) -> Result<Value, &'static str> {
    let labels = &job_manager["spec"]["template"]["metadata"]["labels"];
    let selects = |service: &&Value| {
        let selector = service["spec"]["selector"].as_object().filter(|it| !it.is_empty());
        selector.is_some_and(|it| it.iter().all(|(label, value)| labels[label] == *value))
    };
    let own = Vec::from_iter(services.iter().filter(selects));
    let has_rest = |it: &&&Value| {
        items(&it["spec"]["ports"]).any(|port| port["name"] == "rest" || port["port"] == 8081)
    };
    let service = own
        .iter()
        .find(has_rest)
        .ok_or("no Service with a port `rest` or 8081 selects its pods. Add one")?;
    let maps = Vec::from_iter(&inventory.config_maps);
    let workers = inventory.workloads.iter().filter_map(|it| {
        let line = CommandLine::find(&it["spec"]["template"], Side::TaskManager, true)?;
        let mut containers = items(&it["spec"]["template"]["spec"]["containers"]);
        let container = containers.find(|it| it["name"] == line.container)?;
        let address = Settings::of_container(it, container, &line.words(), &maps)
            .get(&["jobmanager.rpc.address"]);
        let host = address?.split('.').next()?.to_owned();
        own.iter().any(|service| service["metadata"]["name"] == host).then_some((it, container))
    });
    let [(task_manager, container)] = Vec::from_iter(workers)[..] else {
        return Err("no TaskManager Deployment, or more than one, has its Service as \
             jobmanager.rpc.address. Use `savegate upgrade --application … -o yaml`");
    };
    let names = [job_manager, task_manager, service].map(|it| &it["metadata"]["name"]);
    let target = json!({"jobManager": names[0], "taskManager": names[1], "service": names[2]});
    // `to.image` is for both.
    let image =
        launch(job_manager).map(|(own, ..)| &own["image"]).filter(|it| **it == container["image"]);
    let to = image.map_or(json!({}), |image| json!({"image": image}));
    Ok(json!({"target": {"application": target}, "to": to}))
}
