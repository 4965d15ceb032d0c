//! The first look at one of the operator's resources, and at its job.

use super::resource::OperatorResource;
use super::{Apache, configuration, declared, refusals};
use crate::api::{Cluster, Finding, SAVEPOINT_KEYS, Spec};
use crate::platform::{Platform, running};
use crate::upgrade::{Code, Fault, FaultKind, Past, Search, Sighting, Survey};

impl Apache {
    pub(super) async fn look_over(&self, spec: &Spec, search: &Search) -> Result<Survey, Fault> {
        // It is judged as it is about to be.
        let declared = match &self.resource {
            Ok(resource) => resource.declared(&spec.to),
            Err(absence) if spec.to.spec.is_empty() => return Err(absence.clone()),
            Err(absence) if spec.dry_run => {
                let message =
                    format!("{absence} A dry run creates nothing, and so cannot check it.");
                return Err(Fault::permanent(
                    Code::TargetUnusable,
                    message,
                    "Apply the spec without dryRun. The job is then checked before it starts.",
                ));
            }
            Err(_) => {
                Some(OperatorResource::planned(self.client.kind, &self.client.name, &spec.to))
            }
        };
        let resource = declared.as_ref().map_or_else(|| self.resource(), Ok)?;
        let findings = refusals::of_resource(resource, &spec.to);
        let survey = match self.ask_flink(resource, search, declared.is_some()).await {
            Err(_) if self.resource.is_err() && !self.has_own_cluster() => {
                Ok(without_cluster(resource))
            }
            Err(_) if self.has_no_cluster(resource).await? => Ok(without_cluster(resource)),
            survey => survey,
        };
        let survey = survey.and_then(|survey| ready(resource, spec, survey));
        // There is no use in waiting for a job that is going to be refused.
        let runs =
            survey.as_ref().is_ok_and(|it| it.sighting.job.as_ref().is_ok_and(|job| job.running));
        if let Some(refusal) = findings.iter().find(|it| it.is_error()).filter(|_| !runs) {
            return Err(Fault::new(FaultKind::Permanent, refusal.clone()));
        }
        let survey = survey?;
        let mut findings = [findings, survey.findings].concat();
        // A resource that is unsafe is refused even if it has the version already.
        let matches =
            resource.runs(&spec.to, &search.images) && !findings.iter().any(Finding::is_error);
        if let Some(job) =
            survey.sighting.job.as_ref().ok().filter(|job| !search.ids.contains(&job.job_id))
            && matches
        {
            let message = format!(
                "Job {} has this version already, but this resource did not start it. Nothing was \
                 verified about that start.",
                job.job_id
            );
            let fix = format!("Name new versions here only, not in {}.", resource.title());
            findings.push(Finding::warning(Code::JobReplaced, message).with_fix(fix));
        }
        let own = configuration::of(resource.spec());
        let directory = SAVEPOINT_KEYS.iter().find_map(|key| own.get(*key)).cloned();
        Ok(Survey {
            claim: format!("{:?} {}/{}", resource.kind, self.namespace, resource.name()),
            revision: Some(resource.revision()),
            savepoint_directory: directory.or(survey.savepoint_directory),
            matches_target: Some(matches),
            past: past(resource),
            is_undeclared: declared.is_some(),
            findings,
            ..survey
        })
    }

    pub(super) async fn look_for_job(&self, search: &Search) -> Result<Sighting, Fault> {
        let resource = match self.resource() {
            Ok(resource) => resource,
            Err(absence) => return Ok(Sighting::none(absence.to_string())),
        };
        match async { running::sight(self.flink()?, &its_job(resource, search)).await }.await {
            Err(_) if self.has_no_cluster(resource).await? => Ok(Sighting::none(no_job(resource))),
            sighting => sighting,
        }
    }

    async fn ask_flink(
        &self,
        resource: &OperatorResource,
        search: &Search,
        is_undeclared: bool,
    ) -> Result<Survey, Fault> {
        let flink = self.flink()?;
        let mut survey = running::survey(flink, &its_job(resource, search)).await?;
        survey.sighting.job = survey.sighting.job.map_err(|_| no_job(resource));
        let effective = flink.configuration().await?;
        survey.findings.extend(refusals::of_cluster(resource, &effective));
        let live = self.resource.as_ref().ok().filter(|_| is_undeclared);
        survey.findings.extend(live.and_then(|it| declared::missing_directory(it, &effective)));
        Ok(survey)
    }

    async fn has_no_cluster(&self, resource: &OperatorResource) -> Result<bool, Fault> {
        let is_said = resource.is_down()
            && matches!(resource.job_manager_status(), None | Some("MISSING" | "ERROR"));
        Ok(self.has_own_cluster() && is_said && !self.job_manager_runs().await?)
    }
}

pub(super) fn past(resource: &OperatorResource) -> Past {
    let title = resource.title();
    if resource.job_id().or(resource.resume_path()).is_some() {
        Past::HasRun(format!("the operator has started {title} before"))
    } else if resource.spec()["job"]["initialSavepointPath"].is_string() {
        Past::HasRun(format!("{title} names a savepoint in job.initialSavepointPath"))
    } else {
        Past::Unseen
    }
}

/// A status that names no job does not show that the line's has ended.
fn its_job(resource: &OperatorResource, search: &Search) -> Search {
    search.only(resource.job_id().map_or_else(|| search.ids.clone(), |id| vec![id.to_owned()]))
}

/// Keeps an attempt from beginning while the operator is in the middle of something.
fn ready(resource: &OperatorResource, spec: &Spec, survey: Survey) -> Result<Survey, Fault> {
    let quiet = match &survey.sighting.job {
        _ if resource.is_deleting() => false,
        Ok(job) if spec.restore_from.is_some() && !job.failures.is_empty() => {
            resource.is_settled() || resource.is_down()
        }
        Ok(_) => resource.is_settled(),
        Err(_) => spec.restore_from.is_none() || resource.is_down(),
    };
    if quiet {
        return Ok(survey);
    }
    let error = resource.error().map(|error| format!(" It says: {error}")).unwrap_or_default();
    let message = format!("The operator has not finished with {}.{error}", resource.title());
    Err(Fault::transient(Code::WaitingForOperator, message))
}

fn without_cluster(resource: &OperatorResource) -> Survey {
    let version = resource.spec()["flinkVersion"].as_str().unwrap_or_default();
    let cluster = Cluster::unseen(version.trim_start_matches('v').replace('_', "."));
    Survey::new(cluster, Sighting::none(no_job(resource)))
}

fn no_job(resource: &OperatorResource) -> String {
    format!("{} has no running job.", resource.title())
}
