//! `savegate upgrade`: writes a FlinkJobUpgrade, or applies it and follows the attempt.

use std::process::ExitCode;

use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::check::setting;
use super::cluster::{Cluster, FIELD_MANAGER, Failure, Patience, open_status, outcome_of};
use super::dry_run;
use super::output::{self, Format};
use crate::api::{Phase, Status};
use crate::platform::difference;

#[derive(clap::Args)]
pub struct Upgrade {
    /// The name of the FlinkJobUpgrade. Of one that exists, only what is given here changes,
    /// starting from the version that runs
    name: String,
    #[command(flatten)]
    target: Target,
    /// The job's name on the session cluster [default: NAME]
    #[arg(long, help_heading = "Target")]
    job_name: Option<String>,
    #[command(flatten)]
    to: Version,
    /// The jar that runs now, for the first upgrade on a session cluster
    #[arg(long, value_name = "URI")]
    from_jar: Option<String>,
    /// An argument of that jar; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, requires = "from_jar")]
    from_arg: Vec<String>,
    /// Where savepoints and records go
    #[arg(long, value_name = "URI")]
    savepoint_dir: Option<String>,
    /// Have the controller run every check, and leave the job and its resource as they are
    #[arg(long)]
    dry_run: bool,
    /// Print the manifest, and apply nothing
    #[arg(short, long, value_parser = ["yaml", "json"])]
    output: Option<String>,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    patience: Patience,
}

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Target")]
struct Target {
    /// The Service of a session cluster, or the URL of its REST API
    #[arg(long, value_name = "SERVICE")]
    session: Option<String>,
    /// The workloads and the Service of an application cluster
    #[arg(long, value_name = "JOBMANAGER,TASKMANAGER,SERVICE", value_parser = three_names)]
    application: Option<[String; 3]>,
    /// A FlinkDeployment of Apache's operator
    #[arg(long, value_name = "NAME")]
    flink_deployment: Option<String>,
    /// A FlinkSessionJob of Apache's operator
    #[arg(long, value_name = "NAME")]
    flink_session_job: Option<String>,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The new version")]
struct Version {
    /// Its jar
    #[arg(long, value_name = "URI")]
    jar: Option<String>,
    /// The SHA-256 that the jar must have
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
    /// Its image
    #[arg(long)]
    image: Option<String>,
    /// The class with main()
    #[arg(long, value_name = "CLASS")]
    entry_class: Option<String>,
    /// Its default parallelism
    #[arg(long, short, value_name = "N")]
    parallelism: Option<u16>,
    /// A Flink setting; may be repeated
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = setting)]
    define: Vec<(String, String)>,
    /// The arguments of main()
    #[arg(last = true)]
    args: Vec<String>,
}

fn three_names(text: &str) -> Result<[String; 3], &'static str> {
    let names: Vec<_> = text.split(',').map(str::to_owned).collect();
    names.try_into().map_err(|_| "give three names with commas between them")
}

/// The version that runs, if `to` was only checked, or was refused or taken back.
fn running_instead(stored: &DynamicObject, status: &Status) -> Option<Value> {
    let spec = &stored.data["spec"];
    let is_current = Some(status.observed_generation) == stored.metadata.generation;
    let has_failed = is_current && status.phase.is_some_and(Phase::is_failure);
    if !has_failed && spec["dryRun"] != true {
        return None;
    }
    let known = status.line.as_ref().and_then(|line| line.last_known()?.version.as_ref());
    // With neither, the target's own values count. A session target then asks for a jar.
    Some(known.map_or(spec.get("from").cloned().unwrap_or(json!({})), |version| json!(version)))
}

impl Upgrade {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        if self.output.is_some() && self.target().is_some() {
            return Ok(self.print(self.spec(json!({}))));
        }
        let cluster = self.cluster.connect().await?;
        let api = cluster.upgrades();
        let existing = api.get_opt(&self.name).await?;
        if existing.is_none() && self.target().is_none() {
            let flags = "--session, --application, --flink-deployment or --flink-session-job";
            return Ok(output::bad_usage(format!("{} is new, so it needs {flags}", self.name)));
        }
        let status = existing.as_ref().map(open_status).transpose()?;
        let original = existing.as_ref().zip(status.as_ref());
        let mut spec = original.map_or(json!({}), |(it, _)| it.data["spec"].clone());
        if let Some((it, status)) = original.filter(|_| self.to != Version::default())
            && let Some(running) = running_instead(it, status)
        {
            output::note(&format!(
                "The version in `to` of {} is not running, so this edit starts from the one \
                 that is.",
                self.name
            ));
            spec["to"] = running;
        }
        let spec = self.spec(spec);
        if self.output.is_some() {
            return Ok(self.print(spec));
        }
        if self.dry_run {
            return dry_run::run(&cluster, &self.name, spec, original, &self.patience).await;
        }
        if self.names_nothing() && original.is_some_and(|(it, _)| it.data["spec"] == spec) {
            let fix = "give the new version again, since a dry run is not remembered";
            return Ok(output::bad_usage(format!(
                "there is nothing to change in {}; {fix}",
                self.name
            )));
        }
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let stored = match existing {
            None => {
                let object = serde_json::from_value(self.manifest(spec))?;
                api.create(&PostParams { field_manager, dry_run: false }, &object).await?
            }
            Some(old) => {
                let mut patch = json!({"spec": difference(&old.data["spec"], &spec)});
                patch["metadata"]["resourceVersion"] = json!(old.metadata.resource_version);
                let params = PatchParams { field_manager, ..PatchParams::default() };
                api.patch(&self.name, &params, &Patch::Merge(patch)).await?
            }
        };
        cluster.follow(&self.name, &self.patience, |status| outcome_of(&stored, status)).await
    }

    fn names_nothing(&self) -> bool {
        self.to == Version::default()
            && self.target().is_none()
            && self.from_jar.is_none()
            && self.savepoint_dir.is_none()
    }

    fn print(&self, spec: Value) -> ExitCode {
        let format =
            if self.output.as_deref() == Some("json") { Format::Json } else { Format::Yaml };
        format.print_unmasked(&self.manifest(spec), String::new, ExitCode::SUCCESS)
    }

    fn manifest(&self, spec: Value) -> Value {
        let mut metadata = json!({"name": self.name});
        if let Some(namespace) = &self.cluster.namespace {
            metadata["namespace"] = json!(namespace);
        }
        let (version, kind) = ("savegate.dev/v1alpha1", "FlinkJobUpgrade");
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn target(&self) -> Option<Value> {
        let Target { session, application, flink_deployment, flink_session_job } = &self.target;
        let job = self.job_name.as_ref().unwrap_or(&self.name);
        let session = session.as_ref().map(|place| {
            let key = if place.contains("://") { "url" } else { "service" };
            json!({"session": {key: place, "jobName": job}})
        });
        let application = application.as_ref().map(|[jobs, tasks, service]| {
            json!({"application": {"jobManager": jobs, "taskManager": tasks, "service": service}})
        });
        session
            .or(application)
            .or(flink_deployment.as_ref().map(|name| json!({"flinkDeployment": {"name": name}})))
            .or(flink_session_job.as_ref().map(|name| json!({"flinkSessionJob": {"name": name}})))
    }

    fn spec(&self, mut spec: Value) -> Value {
        let Version { jar, sha256, image, entry_class, parallelism, define, args } = &self.to;
        let given = |list: &[String]| if list.is_empty() { Value::Null } else { json!(list) };
        let mut to = spec["to"].as_object().cloned().unwrap_or_default();
        // The old jar's digest would refuse the new one.
        jar.as_ref().and_then(|_| to.remove("sha256"));
        let fields = [
            ("jar", json!(jar)),
            ("sha256", json!(sha256)),
            ("image", json!(image)),
            ("entryClass", json!(entry_class)),
            ("parallelism", json!(parallelism)),
            ("args", given(args)),
        ];
        to.extend(
            fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key.into(), it)),
        );
        spec["to"] = Value::Object(to);
        for (key, value) in define {
            spec["to"]["flinkConfiguration"][key] = json!(value);
        }
        if let Some(target) = self.target() {
            spec["target"] = target;
        }
        if let Some(jar) = &self.from_jar {
            spec["from"] = json!({"jar": jar, "args": self.from_arg});
        }
        if let Some(directory) = &self.savepoint_dir {
            spec["savepoint"]["directory"] = json!(directory);
        }
        if self.dry_run || spec["dryRun"] == true {
            spec["dryRun"] = json!(self.dry_run);
        }
        spec
    }
}
