//! `savegate approve`: consent to the one plan that is waiting.

use std::process::ExitCode;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Resource};

use super::cluster::{Cluster, FIELD_MANAGER, Failure};
use super::output::{self, Format};
use super::status;
use crate::api::{ApprovalSpec, FlinkUpgradeApproval, Phase};
use crate::upgrade::derive_id;

#[derive(clap::Args)]
pub struct Approve {
    /// The name of the FlinkJobUpgrade
    name: String,
    /// Approve only if this is still the plan, as `savegate status` showed it
    #[arg(long, value_name = "ID")]
    plan: Option<String>,
    #[command(flatten)]
    cluster: Cluster,
    /// How to print the approval
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Approve {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        let (cluster, name) = (self.cluster.connect().await?, &self.name);
        let upgrade = cluster.upgrade(name).await?;
        let waiting = upgrade.status.as_ref().filter(|status| {
            status.phase == Some(Phase::AwaitingApproval)
                && Some(status.observed_generation) == upgrade.metadata.generation
        });
        let plan = waiting.and_then(|status| Some(status.plan.as_ref()?.id.clone()));
        let plan =
            plan.ok_or(format!("{name} awaits no approval; see `savegate status {name}`"))?;
        if let Some(seen) = self.plan.filter(|seen| *seen != plan) {
            let fix = format!("look at it with `savegate status {name}`");
            return Err(
                format!("plan {seen} of {name} has been replaced by plan {plan}; {fix}").into()
            );
        }

        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        let reviews: Api<SelfSubjectReview> = Api::all(cluster.client.clone());
        let review = reviews.create(&params, &SelfSubjectReview::default()).await?;
        let user = review.status.and_then(|status| status.user_info).unwrap_or_default();
        let approver = user.username.ok_or(
            "the API server does not say who you are, and an approval needs a name; check your \
             login with `kubectl auth whoami`",
        )?;
        let mut approval = FlinkUpgradeApproval::new(
            &format!("{plan}-{:.8}", derive_id(&[&approver])),
            ApprovalSpec {
                upgrade: name.clone(),
                plan,
                approver,
                groups: user.groups.unwrap_or_default(),
            },
        );
        approval.metadata.owner_references = upgrade.owner_ref(&()).map(|owner| vec![owner]);
        let approvals = Api::namespaced(cluster.client.clone(), &cluster.namespace);
        let approval = match approvals.create(&params, &approval).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => approval,
            created => created?,
        };
        let ApprovalSpec { plan, approver, .. } = &approval.spec;
        let done = output::printable(&format!("{approver} has approved plan {plan}."));
        Ok(self.output.print(
            &approval,
            || format!("{}\n{done}\n", status::describe(&upgrade)),
            ExitCode::SUCCESS,
        ))
    }
}
