//! Which snapshot a job that is down starts from, and whether it is down at all.

use std::collections::BTreeSet;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::line::is_same_place;
use super::{
    Code, Fault, Intent, Newest, Resource, Survey, accept, follow, is_moved, secure, site,
};
use crate::api::{Finding, Line, Period, Phase, Purpose, RestoreFrom, Run, SnapshotRef, Status};

/// Added to two checkpoint intervals, within which a living job would write the next one.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);

impl Line {
    /// Where the job's snapshots can be.
    pub fn directories(&self) -> BTreeSet<&str> {
        let mut all = BTreeSet::new();
        for run in &self.runs {
            let named = run.snapshots.iter().map(|it| &it.reference).chain(run.restored());
            all.extend(named.filter(|it| it.is_stored()).map(|it| it.path.as_str()));
            all.extend(run.directories.iter().chain(&run.checkpoint_directory).map(String::as_str));
        }
        all
    }

    /// Those of the snapshots in its directories that hold the job's state, the newest first.
    pub fn candidates(&self, mut found: Vec<SnapshotRef>) -> Vec<SnapshotRef> {
        found.retain(|it| self.writer_of(it).is_some() && !self.is_of_an_emptied_run(it));
        // One that was moved for a version which never worked would fit no other.
        let worked =
            |it: &SnapshotRef| self.writer_of(it).is_some_and(|index| self.runs[index].worked());
        found.retain(|it| !is_moved(&it.path) || (self.names(it) && worked(it)));
        secure::date_copies(&mut found);
        // Some stores tell the time in seconds, so the names of checkpoints have a say.
        found.sort_by_cached_key(|it| {
            let is_final = |run: &Run| {
                run.final_savepoint().is_some_and(|own| is_same_place(&own.path, &it.path))
            };
            let rank = (self.writer_of(it), self.runs.iter().any(is_final));
            std::cmp::Reverse((
                it.taken_at.as_ref().map(|at| at.0),
                rank,
                (secure::number(&it.path), secure::is_copy(&it.path)),
                it.path.len(),
                it.path.clone(),
            ))
        });
        found.dedup_by(|a, b| a.path == b.path);
        if let Some(index) = self.last_commit_behind_savepoints(&found) {
            found[..=index].rotate_right(1);
        }
        found
    }

    /// A savepoint commits nothing, and a job that recovers from the checkpoint before it aborts
    /// its transactions. To start from it would skip their records.
    fn last_commit_behind_savepoints(&self, newest_first: &[SnapshotRef]) -> Option<usize> {
        let writer = self.writer_of(newest_first.first()?)?;
        let run = Some(&self.runs[writer])
            .filter(|it| it.has_failed && it.final_savepoint().is_none())?;
        let mut own = newest_first.iter().take_while(|it| self.writer_of(it) == Some(writer));
        own.position(|it| secure::number(&it.path).is_some_and(|id| Some(id) >= run.committed_id()))
    }

    /// The refusal of a snapshot that the job was seen to get past.
    pub fn outdated(&self, snapshot: &SnapshotRef) -> Option<Finding> {
        let writer = self.writer_of(snapshot)?;
        let is_it =
            |other: &SnapshotRef| other.places().any(|it| is_same_place(it, &snapshot.path));
        let got_past = |(index, run): (usize, &Run)| {
            let stop = run.final_savepoint();
            let is_later = match index == writer {
                // An ID below that of the run's own start shows a restart that nobody saw.
                true => run.committed_id() > snapshot.checkpoint_id,
                false => run.checkpoint_id.or(stop.and_then(|it| it.checkpoint_id)).is_some(),
            };
            let how = match stop.filter(|it| it.checkpoint_id.is_none() && !is_it(it)) {
                _ if run.is_emptied() => run
                    .restored()
                    .is_some_and(is_it)
                    .then(|| "ran on from it before it lost its state".to_owned()),
                // A damaged savepoint has no ID, and its stop has committed all the same.
                Some(stop) => Some(format!("went on to {}", stop.path)),
                None => run
                    .committed_id()
                    .filter(|_| is_later)
                    .map(|id| format!("went on to checkpoint {id}")),
            };
            Some(format!("Job {} {}", run.job_id, how?))
        };
        let past = self.runs.iter().enumerate().skip(writer).rev().find_map(got_past)?;
        let message = format!(
            "The newest snapshot that is left is {}. {past}, so a start from that snapshot would \
             repeat all output since.",
            snapshot.path,
        );
        let fix = "Name a newer snapshot in restoreFrom.path, if there is one.";
        Some(Finding::error(Code::SnapshotOutdated, message).with_fix(fix))
    }

    /// The last run, if nothing shows that it has ended and it was seen from somewhere else.
    pub fn run_elsewhere(&self, site: &str) -> Option<&Run> {
        self.runs.last().filter(|run| !run.ended && run.site != site)
    }
}

/// Names the snapshot to start from, and gives what speaks against that start.
pub fn choose(
    resource: &Resource,
    status: &Status,
    Intent { purpose, inputs, .. }: &mut Intent,
    survey: &Survey,
    now: Timestamp,
) -> Result<Vec<Finding>, Fault> {
    let Some(line) = &status.line else { return Ok(Vec::new()) };
    let wants_latest = inputs.restore_from.iter().any(|it| it.latest);
    if wants_latest && line.path.is_empty() {
        let message = "restoreFrom.latest and firstStart need the savepoint directory, where \
                       Savegate keeps its history of the job.";
        return Err(Fault::permanent(
            Code::NoSavepointDirectory,
            message,
            "Set savepoint.directory.",
        ));
    }
    if let Some(last) = survey.sighting.last_run.as_ref().filter(|it| it.state.is_active()) {
        let message = format!(
            "This job still runs, as job {} under the name {:?}. Savegate starts no second copy.",
            last.job_id, last.name
        );
        return Err(Fault::transient(Code::JobRunsElsewhere, message));
    }
    let newest = survey.newest.clone().transpose()?.unwrap_or_default();
    if *purpose == Purpose::FirstStart {
        return Ok(Vec::new());
    }
    let mut findings = Vec::new();
    let far = line.run_elsewhere(&site(&resource.uid, &inputs.target));
    match far.filter(|_| survey.sighting.job.is_err()).map(|run| elsewhere(run, &newest, now)) {
        Some(Elsewhere::Waiting(mut finding))
            if !accept::covers(&inputs.accept, Code::JobRunsElsewhere) =>
        {
            accept::apply(&[], std::slice::from_mut(&mut finding));
            let message = format!("{} {}", finding.message, finding.fix.unwrap_or_default());
            return Err(Fault::transient(Code::JobRunsElsewhere, message));
        }
        Some(Elsewhere::Waiting(finding) | Elsewhere::Unknown(finding)) => findings.push(finding),
        Some(Elsewhere::Gone) | None => {}
    }
    if wants_latest {
        let snapshot = newest.sound.ok_or_else(|| {
            let message = format!(
                "Savegate's history of the job in {} leads to no snapshot that can be restored. \
                 Savegate starts no job without one.",
                line.path
            );
            Fault::transient(Code::NoSnapshotFound, message)
        })?;
        // A job that is about to be cancelled may have got further than any look has seen.
        let mut line = line.clone();
        if let Ok(job) = &survey.sighting.job {
            line.edit(&job.job_id, |run| follow::note_snapshots(run, job));
        }
        findings.extend(line.outdated(&snapshot));
        inputs.restore_from = Some(RestoreFrom::at(&snapshot.path));
    } else if let Some(savepoint) =
        status.suspended_at.as_ref().filter(|_| *purpose == Purpose::Resume)
    {
        findings.extend(line.outdated(savepoint));
    } else if status.history.iter().all(|it| it.phase == Phase::Refused)
        && inputs.restore_from.iter().all(|it| !it.rewind)
        && let Some(path) = inputs.restore_from.as_ref().and_then(|it| it.path.as_ref())
        && accept::is_used_up(path, line)
    {
        let message = format!(
            "An earlier FlinkJobUpgrade already had {path} in restoreFrom. To \
            use it again would rewind the job."
        );
        let fix = "Remove it from restoreFrom, and set `latest: true` there.";
        findings.push(Finding::error(Code::SnapshotOutdated, message).with_fix(fix));
    }
    Ok(findings)
}

enum Elsewhere {
    /// It has missed two checkpoints.
    Gone,
    Waiting(Finding),
    /// No wait would tell.
    Unknown(Finding),
}

/// A job on a cluster that cannot be asked shows that it lives by its checkpoints.
fn elsewhere(run: &Run, newest: &Newest, now: Timestamp) -> Elsewhere {
    let finding = |sign: String| {
        let message =
            format!("Job {} was not seen to end, and may run elsewhere. {sign}", run.job_id);
        Finding::error(Code::JobRunsElsewhere, message).with_fix("Make sure that it has ended.")
    };
    let Some(interval) = run.checkpoint_interval.filter(|_| run.checkpoint_directory.is_some())
    else {
        return Elsewhere::Unknown(finding(
            "It writes no checkpoints that would show whether it runs.".into(),
        ));
    };
    let quiet = interval.0.saturating_add(interval.0).saturating_add(MARGIN);
    let last_sign = newest.written_at.unwrap_or_default().max(run.started_at.0);
    if now.duration_since(last_sign) >= quiet {
        return Elsewhere::Gone;
    }
    let sign = format!(
        "Savegate starts the job here once that run has written no checkpoint for {}.",
        Period(quiet)
    );
    Elsewhere::Waiting(finding(sign))
}
