//! What a survey shows of the job: whether it is ours, and whether it still has its state.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::follow::{came_back, follow, found, note_snapshots};
use super::health::{Continuity, continuity};
use super::intent::Condition;
use super::{Code, JobHealth, Resource, Survey, accept, report, site};
use crate::api::{Finding, FollowedJob, Line, Origin, RecoveryKind, Run, Spec, Stage, Status};

pub struct Arrival {
    pub job: Condition,
    pub is_unproven: bool,
    is_unsettled: bool,
    pub site: String,
}

impl Arrival {
    /// Puts the job's line in the status, brought up to date.
    pub fn new(
        resource: &Resource,
        inputs: &Spec,
        directory: &str,
        survey: &Survey,
        status: &mut Status,
        now: Timestamp,
    ) -> Self {
        let (target, job) = (&inputs.target, survey.sighting.job.as_ref().ok());
        let site = site(&resource.uid, target);
        // The line of a job that was named otherwise counts only on proof, or for want of a job.
        let applies = |line: &Line| {
            let descends = |restored| line.writer_of(restored).is_some();
            line.selector == target.selector()
                || job.is_none_or(|job| {
                    line.has_run(&job.job_id) || job.restore.iter().any(|it| descends(&it.snapshot))
                })
        };
        let fresh = Line::new(directory, &resource.namespace, target);
        let known = survey.line.clone().ok().flatten().filter(applies);
        let mut line = known.unwrap_or_else(|| fresh.clone());
        if job.is_some() && line.selector != fresh.selector {
            (line.selector, line.unsaved) = (fresh.selector, true);
        }
        // With no directory the attempt is refused, and there is nowhere to save the line.
        if directory.is_empty() && line.revision == 0 {
            line.path.clear();
        }
        let seen = follow(&mut line, target, &site, &survey.sighting, now);
        status.line = Some(line);
        status.job =
            Some(FollowedJob { target: target.clone(), ..status.job.take().unwrap_or_default() });
        let line = status.line.get_or_insert_default();
        if let Some(job) =
            job.or(survey.sighting.last_run.as_ref()).filter(|it| !it.failures.is_empty())
        {
            line.edit(&job.job_id, |run| run.has_failed = true);
        }
        match (seen, job) {
            (Some(Continuity::Unbroken), Some(job)) => {
                line.edit(&job.job_id, |run| note_snapshots(run, job))
            }
            // The watch has yet to put it on record.
            (Some(Continuity::Back(RecoveryKind::Recovered)), Some(job))
                if line
                    .current()
                    .is_some_and(|run| run.job_id == job.job_id && !run.is_emptied()) => {}
            (Some(Continuity::Back(kind)), Some(job)) => {
                came_back(status, &site, job, kind);
                report::mirror(status);
                status.findings.extend(replaced(status, target.capabilities().has_spec));
            }
            _ => {}
        }
        report::mirror(status);
        status.findings.extend(job.and_then(|job| keeps_restarting(job, now)));
        let line = status.line.get_or_insert_default();
        let is_consented = |kind| {
            let mut accepts = inputs.accept.clone();
            accept::sift(&mut accepts, Some(line));
            accept::covers(&accepts, Code::of_loss(kind))
        };
        let condition = match job {
            None => Condition::Down,
            Some(job) if job.is_failing(now) => Condition::Failing,
            Some(_) if let Some(kind) = line.blocking_loss().filter(|it| !is_consented(*it)) => {
                Condition::Lost(kind)
            }
            Some(_) => Condition::Healthy,
        };
        let is_known =
            job.is_some_and(|job| line.has_run(&job.job_id)) || target.capabilities().has_spec;
        let is_unsettled =
            job.is_some_and(|job| continuity(line, target, job, now) == Continuity::Unsettled);
        if let Some(watch) = status.watch.as_mut().filter(|_| condition == Condition::Healthy) {
            watch.trouble = None;
        }
        Self {
            job: condition,
            is_unproven: seen == Some(Continuity::Unproven)
                || (is_unsettled && !is_known && condition == Condition::Failing),
            is_unsettled,
            site,
        }
    }

    /// Why nothing can be decided yet.
    pub fn wait(&self, survey: &Survey, restores: bool) -> Option<Finding> {
        let (reason, message) = match &survey.sighting.job {
            _ if restores => return None,
            Ok(job) if job.running && !self.is_unsettled => return None,
            Ok(job) => ("JobNotRunning", format!("Job {} is starting or restarting.", job.job_id)),
            Err(why) => (
                NO_RUNNING_JOB,
                format!(
                    "{why} Savegate starts no job without a savepoint, unless firstStart is set."
                ),
            ),
        };
        Some(Finding::error(reason, message))
    }

    /// The refusals that only a person can answer.
    pub fn doubts(&self, status: &Status, survey: &Survey, restores: bool) -> Vec<Finding> {
        let (Some(line), Ok(job)) = (&status.line, &survey.sighting.job) else { return Vec::new() };
        let id = &job.job_id;
        let finding = if self.is_unproven {
            let message = format!(
                "Nothing shows that job {id}, named {:?}, started from a snapshot of this job. It \
                 may lack the state, or be someone else's.",
                job.name
            );
            Finding::error(Code::JobReplaced, message).with_fix("Stop it, or give it another name.")
        } else if line.is_emptied() && !restores {
            emptied(line, id)
        } else if line.blocking_loss().is_some() && !restores {
            let message = format!(
                "Job {id} came back from a snapshot that is older than its last savepoint."
            );
            let path = line.last_verified().map_or("", |it| &it.path);
            Finding::error(Code::CameBackStale, message)
                .with_fix(format!("To bring the state back, set restoreFrom.path to {path}."))
        } else {
            return Vec::new();
        };
        vec![finding]
    }

    /// Enters a job that only a person's word makes ours.
    pub fn take_on_trust(self, status: &mut Status, survey: &Survey) {
        if let (Some(line), Ok(job), true) =
            (&mut status.line, &survey.sighting.job, self.is_unproven)
        {
            line.push(Run { stage: Stage::Unproven, site: self.site, ..found(job, Origin::Empty) });
        }
    }
}

pub fn emptied(line: &Line, job_id: &str) -> Finding {
    let message = format!(
        "Job {job_id} came back with no state. Its new checkpoints and savepoints lack the old \
         state too."
    );
    let known = line.last_verified().map(|it| format!(", or restoreFrom.path to {}", it.path));
    let fix =
        format!("To bring the state back, set restoreFrom.latest{}.", known.unwrap_or_default());
    Finding::error(Code::CameBackEmpty, message).with_fix(fix)
}

fn keeps_restarting(job: &JobHealth, now: Timestamp) -> Option<Finding> {
    let recent = job.failures_after(now - SignedDuration::from_hours(1)).count();
    (recent >= 3).then(|| {
        let message = format!("The running job has failed {recent} times in the last hour.");
        Finding::warning(Code::KeepsRestarting, message)
            .with_fix("`savegate history` shows why. An upgrade may not be the cure.")
    })
}

/// Of a job that has the line's state, and a version that Flink does not tell.
fn replaced(status: &Status, has_spec: bool) -> Option<Finding> {
    let run = status
        .line
        .as_ref()?
        .current()
        .filter(|run| run.version.is_none() && !run.is_emptied() && !has_spec)?;
    let message =
        format!("Job {} runs with this job's state, but was not started by Savegate.", run.job_id);
    let fix = "If it is another version, recreate this resource with that version in `from`.";
    Some(Finding::warning(Code::JobReplaced, message).with_fix(fix))
}

const NO_RUNNING_JOB: &str = "NoRunningJob";

/// Whether nothing is left to do or to report until a job appears.
pub fn awaits_its_job(status: &Status) -> bool {
    status.phase == Some(crate::api::Phase::Pending)
        && status.conditions.first().is_some_and(|ready| ready.reason == NO_RUNNING_JOB)
        && status.watch.iter().all(|watch| watch.trouble.is_some())
}
