//! `savegate retry`, `abort`, `rollback` and `savepoint`: ask the controller, and follow its work.

use std::cell::RefCell;
use std::collections::HashSet;
use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::cluster::{Cluster, FIELD_MANAGER, Failure, Patience, headline};
use super::output;
use super::status::finding_lines;
use crate::api::{Phase, REQUEST_ANNOTATION, Request, Status, Verb};

#[derive(clap::Args)]
pub struct Args {
    /// The name of the FlinkJobUpgrade
    name: String,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    patience: Patience,
}

#[derive(clap::Args)]
pub struct Rollback {
    /// A version that the job has run: its jar, its image or its job's ID [default: the one before]
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// Print what it would keep, drop and replay, and leave the job as it is
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    args: Args,
}

impl Rollback {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        let request = Request::rollback(self.to.as_deref(), self.dry_run, new_token());
        let request = Request::parse(&request.to_string());
        self.args.send(request.ok_or("--to is too long; give the last part of the name")?).await
    }
}

fn new_token() -> String {
    Timestamp::now().as_millisecond().to_string()
}

impl Args {
    pub async fn run(self, verb: Verb) -> Result<ExitCode, Failure> {
        self.send(Request::new(verb, new_token())).await
    }

    async fn send(self, mut request: Request) -> Result<ExitCode, Failure> {
        let cluster = self.cluster.connect().await?;
        let status = cluster.status(&self.name).await?;
        if request.verb == Verb::Abort {
            let under_way = status.attempt.map(|attempt| attempt.id);
            request.token = under_way.or(status.plan.map(|plan| plan.id)).ok_or(format!(
                "no attempt is under way for {}, so there is nothing to abort",
                self.name
            ))?;
        }
        let patch = json!({"metadata": {"annotations": {REQUEST_ANNOTATION: request.to_string()}}});
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        cluster.upgrades().patch(&self.name, &params, &Patch::Merge(patch)).await?;
        let shown = RefCell::new(HashSet::new());
        let follow = |status: &Status| {
            let lines = findings(&request, status).into_iter();
            lines
                .filter(|it| shown.borrow_mut().insert(it.clone()))
                .for_each(|it| output::note(&it));
            outcome(&request, status)
        };
        cluster.follow(&self.name, &self.patience, follow).await
    }
}

/// What a rollback has found so far, which is its plan.
fn findings(request: &Request, status: &Status) -> Vec<String> {
    let answer = status.answer.as_ref().filter(|it| it.request == request.to_string());
    let findings = match answer.filter(|_| request.verb == Verb::Rollback) {
        Some(answer) if request.is_dry_run() => &answer.findings,
        Some(answer) if answer.error.is_none() => &status.findings,
        _ => return Vec::new(),
    };
    findings.iter().flat_map(finding_lines).collect()
}

/// `None` until the request has been answered and the work that it began has ended.
fn outcome(request: &Request, status: &Status) -> Option<Result<String, String>> {
    let answer = status.answer.as_ref().filter(|answer| answer.request == request.to_string())?;
    let verb = request.verb;
    if let Some(error) = &answer.error {
        return Some(Err(error.clone()));
    }
    if request.is_dry_run() {
        return answer.verdict.clone().map(Ok);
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
