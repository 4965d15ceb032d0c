//! `savegate retry`, `abort`, `rollback` and `savepoint`: ask the controller, and follow its work.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::json;

use super::output;
use crate::api::{FlinkJobUpgrade, Period, Phase, REQUEST_ANNOTATION, Request, Status, Verb};

const POLL: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Args {
    /// The name of the FlinkJobUpgrade
    name: String,
    /// Its namespace [default: the context's]
    #[arg(long, short)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How long to wait for the outcome; the controller carries on regardless
    #[arg(long, default_value = "30m", value_parser = |text: &str| Period::try_from(text.to_owned()))]
    timeout: Period,
}

type Failure = Box<dyn std::error::Error>;

impl Args {
    pub async fn run(self, verb: Verb) -> ExitCode {
        match tokio::time::timeout(self.timeout.0.unsigned_abs(), self.ask(verb)).await {
            Ok(Ok(outcome)) => {
                output::print(&format!("{}\n", output::printable(&outcome)), ExitCode::SUCCESS)
            }
            Ok(Err(error)) => output::failure(error),
            Err(_) => output::failure(format!(
                "no outcome within {}; if the controller runs, `kubectl get fju {}` will show it",
                self.timeout, self.name
            )),
        }
    }

    async fn connect(&self) -> Result<Api<FlinkJobUpgrade>, Failure> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(file), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        };
        let namespace = self.namespace.clone().unwrap_or(config.default_namespace.clone());
        Ok(Api::namespaced(Client::try_from(config)?, &namespace))
    }

    async fn status(&self, api: &Api<FlinkJobUpgrade>) -> Result<Status, Failure> {
        let missing =
            || format!("there is no FlinkJobUpgrade {}; check the name and -n", self.name);
        Ok(api.get_opt(&self.name).await?.ok_or_else(missing)?.status.unwrap_or_default())
    }

    async fn ask(&self, verb: Verb) -> Result<String, Failure> {
        let api = self.connect().await?;
        let token = match (verb, self.status(&api).await?.attempt) {
            (Verb::Abort, attempt) => attempt.ok_or("no attempt is under way")?.id,
            _ => Timestamp::now().as_millisecond().to_string(),
        };
        let request = Request { verb, token }.to_string();
        let patch = json!({"metadata": {"annotations": {REQUEST_ANNOTATION: request}}});
        // Under a manager of its own, because Flux undoes what kubectl's managers did.
        let params =
            PatchParams { field_manager: Some("savegate-cli".into()), ..Default::default() };
        api.patch(&self.name, &params, &Patch::Merge(patch)).await?;

        let mut shown = None;
        loop {
            let status = self.status(&api).await?;
            if let Some(outcome) = outcome(verb, &request, &status) {
                return Ok(outcome?);
            }
            let progress =
                headline(&status).filter(|_| status.phase.is_some_and(|p| !p.is_final()));
            if let Some(line) = progress.filter(|line| shown.as_ref() != Some(line)) {
                eprintln!("{}", output::printable(&line));
                shown = Some(line);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn headline(status: &Status) -> Option<String> {
    Some(format!("{:?}: {}", status.phase?, status.conditions.first()?.message))
}

/// `None` until the request has been answered and the work that it began has ended.
fn outcome(verb: Verb, request: &str, status: &Status) -> Option<Result<String, String>> {
    let answer = status.answer.as_ref().filter(|answer| answer.request == request)?;
    if let Some(error) = &answer.error {
        return Some(Err(error.clone()));
    }
    if verb == Verb::Savepoint {
        return answer.savepoint.as_ref().map(|savepoint| Ok(savepoint.path.clone()));
    }
    let phase = status.phase.filter(|phase| phase.is_final())?;
    let as_asked = match verb {
        Verb::Abort => matches!(phase, Phase::Refused | Phase::RolledBack),
        Verb::Rollback => phase == Phase::RolledBack,
        Verb::Retry | Verb::Savepoint => phase.is_success(),
    };
    headline(status).map(if as_asked { Ok } else { Err })
}
