//! Which job a resource is about, and which version that job runs.

use super::{Code, Survey};
use crate::api::{Finding, FollowedJob, Spec, Status, Version};

/// How to find the job: by the first ID that is active, else by the first name that is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    pub ids: Vec<String>,
    pub names: Vec<String>,
}

impl Search {
    pub fn new(spec: &Spec, status: &Status) -> Self {
        let mut search = Self::default();
        if let Some(job) =
            status.job.as_ref().filter(|job| job.target.picks_the_same_job(&spec.target))
        {
            search.ids.extend(status.job_id.clone());
            search.names.push(job.name.clone());
        }
        if let Some(session) = &spec.target.session {
            search.ids.extend(session.job_id.as_ref().map(|id| id.to_lowercase()));
            search.names.extend(session.job_name.clone());
        }
        search.ids.dedup();
        search.names.dedup();
        search
    }
}

/// Follows the job that was found, and returns its version as far as that is known.
pub fn follow(status: &mut Status, spec: &Spec, survey: &Survey) -> Option<Version> {
    let found = survey.job.as_ref().ok();
    let same_job = found.is_none_or(|job| status.job_id.as_ref() == Some(&job.id));
    let known = status.job.take().filter(|job| job.target == spec.target || same_job);
    status.watch.take_if(|_| known.is_none());
    let mut job = FollowedJob { target: spec.target.clone(), ..known.unwrap_or_default() };
    if let Some(found) = found {
        if !same_job && survey.started_elsewhere.is_some() {
            job.version.clone_from(&survey.started_elsewhere);
        } else if !same_job && job.version.is_some() && survey.matches_target.is_none() {
            let message = format!(
                "Job {} was not started by Savegate. It is taken to be the version that \
                     Savegate started last.",
                found.id
            );
            let fix = "If it is not, recreate this resource with `from`.";
            status.findings.push(Finding::warning(Code::JobReplaced, message).with_fix(fix));
        }
        job.unconfirmed &= same_job;
        job.name.clone_from(&found.name);
        status.job_id = Some(found.id.clone());
    }
    let previous = match (job.version.clone(), &spec.from) {
        // `from` may say where the very same bytes are now.
        (Some(last), Some(from)) if from.sha256.is_some() && from.sha256 == last.sha256 => {
            Some(Version { jar: from.jar.clone(), ..last })
        }
        (last, from) => last.or_else(|| from.clone()),
    };
    status.job = Some(job);
    previous.filter(|_| survey.matches_target.is_none())
}
