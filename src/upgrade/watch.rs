//! What a look at a job between attempts comes to. The watch never acts on the job.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::follow::{came_back, follow, site};
use super::health::{Continuity, continuity};
use super::{JobHealth, Resource, Sighting, probation, report, schedule, versions};
use crate::api::{Line, Recovery, RecoveryKind, SnapshotRef, Status, TargetSpec, Trouble};

/// A job that has run for this long has recovered, even without a checkpoint to show for it.
const STEADY: SignedDuration = SignedDuration::from_secs(60);
/// A job that keeps coming back empty is one story, not one for each round.
const SAME_ALARM: SignedDuration = SignedDuration::from_mins(5);
/// For a JobManager to answer again, and for a job to get its slots.
const GRACE: SignedDuration = SignedDuration::from_secs(30);

pub enum Look {
    /// With the highest checkpoint ID that earlier looks saw while all was well.
    Seen(Box<Sighting>, Option<i64>),
    SilentSince(Timestamp),
}

#[derive(Debug, PartialEq)]
pub enum Outlook {
    Quiet,
    /// The job is on its way back from this snapshot, which its next checkpoint will delete.
    Unsettled(Option<SnapshotRef>),
    Back(Box<Recovery>),
    Away,
}

pub fn watch(
    resource: &Resource,
    target: &TargetSpec,
    look: Look,
    now: Timestamp,
) -> (Status, Outlook) {
    let mut status = resource.status.clone();
    let (trouble, outlook) = match look {
        Look::SilentSince(since) => {
            let known = status.watch.as_ref().and_then(|watch| watch.trouble);
            let is_long = now.duration_since(since) >= GRACE;
            (known.or(is_long.then_some(Trouble::JobUnreachable)), Outlook::Away)
        }
        Look::Seen(sighting, newest) => {
            let seen =
                seen(&mut status, &site(&resource.uid, target), target, &sighting, newest, now);
            resource
                .spec
                .iter()
                .for_each(|spec| probation::judge(spec, &mut status, &sighting, now));
            seen
        }
    };
    report::show_health(&mut status, trouble, now);
    let is_well = outlook == Outlook::Quiet && trouble.is_none();
    let next = resource.spec.as_ref().ok().and_then(|spec| schedule::next_savepoint(spec, &status));
    status.schedule.due = is_well && next.is_some_and(|next| next <= now);
    versions::show(resource, &mut status);
    (status, outlook)
}

fn seen(
    status: &mut Status,
    site: &str,
    target: &TargetSpec,
    sighting: &Sighting,
    newest: Option<i64>,
    now: Timestamp,
) -> (Option<Trouble>, Outlook) {
    let Some(line) = &mut status.line else { return (None, Outlook::Away) };
    let current = line.current().map(|run| run.job_id.clone()).unwrap_or_default();
    // Each checkpoint would be a write, so they are stored only once something has happened.
    let continuity = sighting.job.as_ref().ok().map(|job| continuity(line, target, job, now));
    if continuity != Some(Continuity::Unbroken) {
        line.edit(&current, |run| run.checkpoint_id = run.checkpoint_id.max(newest));
    }
    let (Some(continuity), Ok(job)) = (follow(line, target, site, sighting, now), &sighting.job)
    else {
        return (Some(Trouble::JobDown), Outlook::Away);
    };
    let is_stuck = !job.running && now.duration_since(job.changed_at) >= GRACE;
    let trouble = (job.is_failing(now) || is_stuck).then_some(Trouble::JobFailing);
    let outlook = match continuity {
        Continuity::Unproven => return (Some(Trouble::JobDown), Outlook::Away),
        Continuity::Unbroken if job.running => Outlook::Quiet,
        Continuity::Back(kind) if is_due(line, job, kind, now) => {
            came_back(status, site, job, kind).map_or(Outlook::Away, |it| Outlook::Back(it.into()))
        }
        Continuity::Back(_) if job.running => Outlook::Unsettled(restored(job)),
        _ => Outlook::Unsettled(
            job.completed.first().map(|it| it.snapshot.clone()).or(restored(job)),
        ),
    };
    (trouble, outlook)
}

fn restored(job: &JobHealth) -> Option<SnapshotRef> {
    job.restore.as_ref().map(|restore| restore.snapshot.clone())
}

/// Whether the recovery is far enough along for its record.
fn is_due(line: &Line, job: &JobHealth, kind: RecoveryKind, now: Timestamp) -> bool {
    let is_repeat = line.current().is_some_and(|run| {
        run.loss == Some(kind)
            && run.job_id == job.job_id
            && now.duration_since(run.judged_at.0) < SAME_ALARM
    });
    let has_checkpointed = job.completed.iter().any(|it| it.at > job.changed_at);
    match kind {
        RecoveryKind::Recovered => {
            job.is_settled(now)
                && (has_checkpointed || now.duration_since(job.changed_at) >= STEADY)
        }
        _ => !is_repeat,
    }
}
