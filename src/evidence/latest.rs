//! Finds a job's snapshots from its records alone.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::{Archive, Record};
use crate::api::{Phase, RecoveryKind};
use crate::storage::{Depth, Entry, Error, ErrorKind, Location};
use crate::upgrade::{Code, Fault};

/// Added to two checkpoint intervals, within which a living job would write the next one.
const MARGIN: Duration = Duration::from_secs(5);
/// The job is down meanwhile, so one with a long interval is taken at the user's word.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The directories that hold snapshots which are safe to start from.
pub fn directories<'a>(records: impl Iterator<Item = &'a Record> + Clone) -> BTreeSet<String> {
    let jobs = records.clone().flat_map(|record| record.before.iter().chain(&record.after));
    let mut found: BTreeSet<_> = jobs.filter_map(|job| job.checkpoint_directory.clone()).collect();
    let mut emptied = BTreeSet::new();
    for record in records {
        found.extend(record.snapshot.iter().filter(|_| record.has_started_a_job()).map(path_of));
        let recovery = record.recovery.as_ref().filter(|it| it.kind == RecoveryKind::CameBackEmpty);
        emptied.extend(recovery.map(|recovery| &recovery.job_id));
        let Some(attempt) = &record.attempt else { continue };
        if attempt.findings.iter().any(|finding| finding.code == Code::NotRestored.as_ref()) {
            let unconfirmed = if record.is(Phase::RolledBack) { 1 } else { usize::MAX };
            emptied.extend(attempt.started_job_ids.iter().take(unconfirmed));
        }
        if let Some(directory) = &attempt.directory {
            found.extend(["trial", "requested"].map(|kind| format!("{directory}/{kind}")));
            // After a stop that failed, the job ran on and committed past its savepoint.
            if !record.is(Phase::Refused) {
                found.extend(["stop", "confirm"].map(|kind| format!("{directory}/{kind}")));
            }
        }
        // An attempt that was cut off knows its jobs only by the IDs that it chose for them.
        let old = record.before.iter().filter_map(|job| job.checkpoint_directory.as_ref());
        let roots = old.filter_map(|directory| Some(directory.rsplit_once('/')?.0));
        for root in roots.chain(attempt.checkpoint_root.as_deref()) {
            let (root, ids) = (root.trim_end_matches('/'), attempt.started_job_ids.iter());
            let is_open = record.ended_at.is_none() || record.has_started_a_job();
            found.extend(ids.filter(|_| is_open).map(|id| format!("{root}/{id}")));
        }
    }
    // The checkpoints of a job that started empty are sound, and hold none of the state.
    found.retain(|directory| !emptied.iter().any(|id| directory.ends_with(id.as_str())));
    found
}

fn path_of(snapshot: &super::SnapshotFacts) -> String {
    snapshot.reference.path.clone()
}

impl Archive {
    /// Each `_metadata` that the records lead to, the newest first.
    pub async fn snapshots(&self, records: &[&Record]) -> Result<Vec<Entry>, Error> {
        let mut found = Vec::new();
        let current = records.iter().rev().find_map(|it| it.after.as_ref().or(it.before.as_ref()));
        let current = current.and_then(|job| job.checkpoint_directory.as_ref());
        for directory in directories(records.iter().copied()) {
            let listing =
                async { self.storage.find_metadata_files(&Location::parse(&directory)?).await };
            match listing.await {
                // An earlier job may have kept its state where Savegate cannot look.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotAllowed)
                        && current != Some(&directory) => {}
                listed => found.extend(listed?),
            }
        }
        // Some stores tell the time in seconds. Of two checkpoints, the longer name is the later.
        found.sort_by_cached_key(|it| {
            let name = it.location.to_string();
            std::cmp::Reverse((it.modified, name.len(), name))
        });
        found.dedup_by(|a, b| a.location == b.location);
        Ok(found)
    }

    /// The newest sound snapshot. `is_gone` tells that the job is nowhere to be seen here.
    pub async fn latest(&self, is_gone: bool) -> Result<String, Fault> {
        let fault = |error| Fault::of_storage(&error, Code::SavepointUnsound);
        let contents = self.contents(usize::MAX).await.map_err(fault)?;
        if let Some(why) = contents.unreadable.first() {
            let message = format!("The newest snapshot cannot be told: {why}.");
            let fix = "Move that file away, or name a snapshot in restoreFrom.path.";
            return Err(Fault::permanent(Code::NoSnapshotFound, message, fix));
        }
        let records: Vec<_> = contents.records.iter().map(|found| &found.record).collect();
        let jobs = records.iter().rev().flat_map(|it| it.after.iter().chain(&it.before));
        let interval = jobs.filter_map(|job| job.checkpoint_interval).next();
        let quiet = interval.map_or(Duration::ZERO, |it| it.0.unsigned_abs()).saturating_mul(2);
        let quiet = quiet.saturating_add(MARGIN).min(LONGEST_WAIT);
        for Entry { location, modified } in self.snapshots(&records).await.map_err(fault)? {
            let directory = location.snapshot_directory();
            let age = SystemTime::now().duration_since(modified).unwrap_or_default();
            if is_gone && directory.name().starts_with("chk-") && age < quiet {
                let message = format!(
                    "{directory} is so new that the job may still run elsewhere. It starts here \
                     if no other follows."
                );
                return Err(Fault::transient(Code::JobRunsElsewhere, message));
            }
            match self.storage.read_snapshot(&directory, Depth::Files).await {
                Ok(_) => return Ok(directory.to_string()),
                Err(error) if matches!(error.kind(), ErrorKind::Unsound | ErrorKind::NotFound) => {}
                Err(error) => return Err(fault(error)),
            }
        }
        let message = format!(
            "No job runs, and the {} records in {} lead to no sound snapshot. Savegate starts no \
             job without one.",
            records.len(),
            self.directory
        );
        Err(Fault::transient(Code::NoSnapshotFound, message))
    }
}
