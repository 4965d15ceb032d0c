//! Makes the attempt, from what the survey found and what is intended.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::begin::Beginning;
use super::ids::{attempt_id, derive_id, job_ids};
use super::{
    Decision, Intent, LARGE_STATE_BYTES, Survey, Transition, rejected, requests, revert, settings,
    steps, take_back, writer,
};
use crate::api::{
    Attempt, Capabilities, Cutover, FoundCheckpoints, Purpose, RETENTION, Role, Silence, Step,
    Version,
};

pub fn launch(
    Beginning { resource, mut status, now }: Beginning,
    Intent { purpose, inputs, stays_rolled_back, revert, .. }: Intent,
    previous: Option<Version>,
    directory: &str,
    survey: Survey,
    from_latest: bool,
) -> Decision {
    let [new_job_id, rollback_job_id] = job_ids(resource);
    status.attempts = status.attempts.saturating_add(1);
    // Until it has ended, this is also how a scheduled savepoint is told from one on request.
    status.schedule.due &= purpose == Purpose::Savepoint && requests::pending(resource).is_none();
    requests::answer(resource, &mut status, None);
    let id = attempt_id(resource, status.attempts);
    let written = resource.spec.as_ref().map(rejected::release).unwrap_or_default();
    let release = take_back::due(&status).map_or(written, |due| due.release.clone());
    if let (Ok(job), Some(revert), true) = (&survey.sighting.job, &revert, from_latest)
        && !(revert.is_automatic() || revert.is_dry_run())
    {
        take_back::note_request(&mut status, &job.job_id, job.trouble.as_deref(), now);
    }
    let mut attempt = Attempt {
        found_checkpoints: found_checkpoints(inputs.target.capabilities(), &survey),
        stale: revert::stale(&status, &inputs),
        purpose,
        directory: format!("{}/{}-{id}", directory.trim_end_matches('/'), resource.name),
        trial_trigger_id: derive_id(&[&new_job_id, "trial"]),
        stop_trigger_id: derive_id(&[&new_job_id, "stop"]),
        id,
        new_job_id,
        rollback_job_id,
        claim: survey.claim,
        target_revision: survey.revision,
        started_at: MicroTime(now),
        phases: Vec::new(),
        bounds: survey.bounds,
        approvers: Vec::new(),
        step: Step::Fetch,
        next: Vec::new(),
        step_started_at: MicroTime(now),
        silence: Silence::default(),
        role: Role::New,
        large_state: survey.sighting.job.iter().any(|job| job.state_bytes >= LARGE_STATE_BYTES),
        old_job_id: survey.sighting.job.ok().map(|job| job.job_id),
        previous,
        settings: status.line.as_ref().and_then(|it| it.settings.clone()).unwrap_or_default(),
        images: Default::default(),
        cluster: survey.cluster,
        format: inputs.savepoint.format,
        inputs,
        fallbacks: Vec::new(),
        standby_job_id: None,
        unfit_checkpoints: 0,
        second_trial: false,
        from_latest,
        previous_wrote: false,
        cancels: false,
        checkpoint_root: None,
        checkpoint_interval: None,
        starts_unheard: false,
        aborted: false,
        down_since: None,
        cutover: Cutover::Savepoint,
        trial_took: None,
        expected_downtime: None,
        release,
        stays_rolled_back,
        undo: Default::default(),
        reverting: Default::default(),
    };
    if let Some(line) = &status.line {
        revert.into_iter().for_each(|revert| revert.equip(&mut attempt, line));
        for (image, digest) in line.current().into_iter().flat_map(|run| run.images.clone()) {
            attempt.cluster.images.entry(image).or_insert(digest);
        }
    }
    attempt.previous_wrote =
        writer::is_previous(&attempt, status.line.as_ref(), survey.matches_target);
    let steps = steps::for_attempt(&attempt);
    status.findings.extend(settings::kept(&attempt));
    if !attempt.can().has_spec {
        attempt.settings.configuration.insert(RETENTION.0.into(), RETENTION.1.into());
    }
    if let Some(line) = &mut status.line {
        // Whoever started a copy of a job that is down may have done so before the survey.
        let last = line.current().filter(|_| attempt.is_restore());
        attempt.cluster.newcomers_after =
            last.map(|run| run.started_at.clone()).or(attempt.cluster.newcomers_after);
        // A namesake may be a copy, however long it has run.
        attempt.cluster.newcomers_after.take_if(|_| !survey.sighting.namesakes.is_empty());
        if steps.contains(&Step::Trial) {
            line.edit(attempt.found_job_id(), |run| run.add_directory(&attempt.directory));
        }
    }
    if purpose == Purpose::Savepoint {
        status.attempt = Some(Attempt { step: Step::Trial, ..attempt });
        return Decision::after(Duration::ZERO, status);
    }
    (status.savepoint, status.moves) = (None, None);
    Transition { resource, status, attempt, now }.follow(steps)
}

fn found_checkpoints(can: Capabilities, survey: &Survey) -> FoundCheckpoints {
    let Ok(job) = &survey.sighting.job else { return FoundCheckpoints::default() };
    FoundCheckpoints {
        deleted: !survey.keeps_checkpoints(can),
        unretained: !job.retains_checkpoints,
        unaligned: job.has_unaligned_checkpoints,
        changelog: job.has_changelog,
    }
}
