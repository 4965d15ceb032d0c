//! The flags by which kubectl finds a cluster, and what all commands that talk to one share.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};

use super::output;
use crate::api::{FlinkJobUpgrade, Period, Status, respell_upgrade};
use crate::migration::{self, Owner};
use crate::platform::{listed_kubeconfig, secrets};
use k8s_openapi::jiff::Timestamp;
use kube::CustomResourceExt;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};

/// Flux undoes what kubectl's own field managers did.
pub const FIELD_MANAGER: &str = "savegate-cli";
const DEADLINE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(300);

pub type Failure = Box<dyn std::error::Error>;

#[derive(clap::Args)]
pub struct Cluster {
    /// The namespace [default: the context's]
    #[arg(long, short)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The user to act as
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// A group to act as; may be repeated
    #[arg(long, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
}

#[derive(clap::Args)]
pub struct Patience {
    /// How long to wait for the outcome; the controller carries on regardless
    #[arg(long, default_value = "30m", value_parser = period)]
    timeout: Period,
}

pub fn period(text: &str) -> Result<Period, String> {
    Period::try_from(text.to_owned())
}

pub struct Connection {
    pub client: Client,
    pub namespace: String,
}

impl Cluster {
    pub async fn connect(&self) -> Result<Connection, Failure> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let files = match &self.kubeconfig {
            Some(file) => Some(Kubeconfig::read_from(file)?),
            None => listed_kubeconfig()?,
        };
        let mut config = match (files, &self.context) {
            (Some(files), _) => Config::from_custom_kubeconfig(files, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        };
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        (config.connect_timeout, config.read_timeout) = (Some(DEADLINE), Some(DEADLINE));
        let namespace = self.namespace.clone().unwrap_or(config.default_namespace.clone());
        Ok(Connection { client: Client::try_from(config)?, namespace })
    }
}

impl Connection {
    pub fn upgrades(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, &FlinkJobUpgrade::api_resource())
    }

    pub async fn upgrade(&self, name: &str) -> Result<FlinkJobUpgrade, Failure> {
        open(&self.stored(name).await?)
    }

    /// Needs no readable spec, so that an attempt can be followed or aborted without one.
    pub async fn status(&self, name: &str) -> Result<Status, Failure> {
        open_status(&self.stored(name).await?)
    }

    async fn stored(&self, name: &str) -> Result<DynamicObject, Failure> {
        let namespace = &self.namespace;
        let missing = || format!("there is no FlinkJobUpgrade {name} in {namespace}; check -n");
        Ok(self.upgrades().get_opt(name).await?.ok_or_else(missing)?)
    }

    /// Waits for the outcome, and prints it.
    pub async fn follow(
        &self,
        name: &str,
        patience: &Patience,
        outcome: impl Fn(&Status) -> Option<Result<String, String>>,
    ) -> Result<ExitCode, Failure> {
        let line = output::printable(&self.wait(name, patience, outcome).await?);
        Ok(output::print(&(line + "\n"), ExitCode::SUCCESS))
    }

    /// Shows each phase as it comes, until `outcome` has one.
    pub async fn wait<T>(
        &self,
        name: &str,
        patience: &Patience,
        outcome: impl Fn(&Status) -> Option<Result<T, String>>,
    ) -> Result<T, Failure> {
        let (limit, mut shown) = (patience.timeout, None);
        let started = std::time::Instant::now();
        while started.elapsed() < limit.0.unsigned_abs() {
            let status = self.status(name).await?;
            if let Some(outcome) = outcome(&status) {
                return Ok(outcome?);
            }
            let progress =
                headline(&status).filter(|_| status.phase.is_some_and(|p| !p.is_final()));
            if let Some(line) = progress.filter(|line| shown.as_ref() != Some(line)) {
                output::note(&line);
                shown = Some(line);
            }
            tokio::time::sleep(POLL).await;
        }
        Err(format!("no outcome within {limit}; `savegate status {name}` shows how it goes on")
            .into())
    }
}

pub fn open(object: &DynamicObject) -> Result<FlinkJobUpgrade, Failure> {
    let spec = respell_upgrade(&object.data["spec"]);
    let spec = spec.and_then(|it| serde_json::from_value(it).map_err(|error| error.to_string()));
    let spec = spec.map_err(|why| {
        format!("the spec of {} cannot be read: {why}; correct that field", object.name_any())
    })?;
    let metadata = ObjectMeta { managed_fields: None, ..object.metadata.clone() };
    Ok(FlinkJobUpgrade { metadata, spec, status: Some(open_status(object)?) })
}

/// Whichever release's controller has written it.
pub fn open_status(object: &DynamicObject) -> Result<Status, Failure> {
    let (namespace, uid) =
        (object.namespace().unwrap_or_default(), object.uid().unwrap_or_default());
    let owner = Owner { namespace: &namespace, uid: &uid };
    let status = migration::open_status(&object.data["status"], owner, Timestamp::now());
    let status = status.map_err(|why| {
        format!("the status of {} cannot be read: {why}; use a newer savegate", object.name_any())
    })?;
    let mut found = secrets::in_versions(None, &status);
    found.learn(&object.data["spec"]);
    [namespace, object.name_any()].iter().for_each(|name| found.forget(name));
    secrets::remember(&found);
    Ok(status)
}

pub fn headline(status: &Status) -> Option<String> {
    Some(format!("{:?}: {}", status.phase?, status.conditions.first()?.message))
}

/// How the attempt on this edition of a resource has ended, once it has.
pub fn outcome_of(stored: &DynamicObject, status: &Status) -> Option<Result<String, String>> {
    let is_current = Some(status.observed_generation) >= stored.metadata.generation;
    let phase = status.phase.filter(|phase| phase.is_final() && is_current)?;
    headline(status).map(if phase.is_success() { Ok } else { Err })
}

/// The exit code of a command, with its error reported.
pub fn conclude(outcome: Result<ExitCode, Failure>) -> ExitCode {
    outcome.unwrap_or_else(|error| match error.downcast_ref() {
        Some(kube::Error::Api(status))
            if status.code == 404 && status.message.starts_with("404") =>
        {
            output::failure(
                "Savegate's CRDs are not installed in this cluster; install them, or \
                check the kubectl context",
            )
        }
        Some(kube::Error::Api(status)) => output::failure(&status.message),
        _ => output::failure(error),
    })
}
