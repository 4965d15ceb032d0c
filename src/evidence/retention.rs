//! What has had its time. Only trial savepoints go without being asked for.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Archive, Record};
use crate::api::{Phase, Retention, Spec, Status};
use crate::storage::{Error, Location};
use crate::upgrade::is_below;

/// Each attempt tidies up after the ones before it, so without a rule a few are enough.
const RECENT: usize = 12;

#[derive(Debug, Default, PartialEq)]
pub struct Expired {
    pub directories: Vec<String>,
    /// Names in the records' directory. A record comes after its logs.
    pub files: Vec<String>,
}

/// `records` are sorted, the oldest first.
pub fn expired(records: &[&Record], spec: &Spec, status: &Status, now: Timestamp) -> Expired {
    let rule = &spec.retention;
    let is_older = |record: &Record, days: i32| {
        let ended = record.ended_at.as_ref().unwrap_or(&record.started_at);
        now.duration_since(ended.0) > SignedDuration::from_hours(24 * i64::from(days))
    };
    let is_well = |it: &Record| it.is(Phase::Succeeded) || it.is(Phase::RolledBack);
    // The job runs from this one's savepoint. What came later may be all that a failed job has.
    let last_start = records.iter().rposition(|it| it.has_started_a_job() && is_well(it));
    let remembered = [&status.savepoint, &status.way_back, &status.suspended_at];
    let named = spec.restore_from.as_ref().and_then(|restore| restore.path.as_ref());
    let in_use: Vec<_> = remembered.into_iter().flatten().map(|it| &it.path).chain(named).collect();
    let is_free = |directory: &str, record: &Record| {
        status.line.as_ref().is_some_and(|line| line.may_delete(directory, record.started_at.0))
            && status.watch.iter().all(|watch| watch.trouble.is_none())
            && !in_use.iter().any(|path| is_below(path, directory))
    };

    let mut expired = Expired::default();
    let mut newer_stops = 0;
    for (index, record) in records.iter().enumerate().rev() {
        let is_past = Some(index) < last_start;
        let attempt = record.attempt.as_ref();
        let directory = attempt.and_then(|attempt| attempt.directory.as_ref());
        let stopped =
            attempt.is_some_and(|it| it.phases.iter().any(|it| it.phase == Phase::Stopping));
        let mut kinds = Vec::new();
        if is_past || (record.ended_at.is_some() && !record.is(Phase::Failed)) {
            kinds.push("trial");
        }
        let Retention { savepoints: count, savepoint_days: days, .. } = rule;
        let is_ruled = stopped && count.or(*days).is_some();
        let is_due = count.is_none_or(|count| newer_stops >= count)
            && days.is_none_or(|days| is_older(record, days));
        if is_ruled && is_due && is_past {
            kinds.extend(["stop", "confirm"]);
        }
        newer_stops += i32::from(stopped && !record.is(Phase::Refused));
        let below =
            directory.iter().flat_map(|it| kinds.iter().map(move |kind| format!("{it}/{kind}")));
        expired.directories.extend(below.filter(|it| is_free(it, record)));

        // The way to the job's snapshots, and to savepoints that are yet to expire, stays open.
        let is_newest_of_kind = records[index + 1..]
            .iter()
            .all(|later| later.before.is_none() && later.after.is_none());
        let leads_on = Some(index) == last_start || is_newest_of_kind || (is_ruled && !is_due);
        let is_needed = leads_on || (!is_past && stopped);
        let goes = !is_needed && rule.record_days.is_some_and(|days| is_older(record, days));
        if goes || rule.log_days.or(rule.record_days).is_some_and(|days| is_older(record, days)) {
            expired.files.extend(record.logs.iter().cloned());
        }
        expired.files.extend(goes.then(|| format!("{}.json", record.id)));
    }
    expired
}

impl Archive {
    pub async fn sweep(&self, spec: &Spec, status: &Status) -> Result<(), Error> {
        let most = if spec.retention == Retention::default() { RECENT } else { usize::MAX };
        let contents = self.contents(most).await?;
        // One that cannot be read could name a savepoint that is needed.
        if let Some(why) = contents.unreadable.first() {
            tracing::warn!("nothing is cleaned up, because {why}");
            return Ok(());
        }
        let records: Vec<_> = contents.records.iter().map(|found| &found.record).collect();
        let Expired { directories, files } = expired(&records, spec, status, Timestamp::now());
        // Whoever can write a record must not be able to aim a deletion elsewhere.
        let savepoints = self.directory.parent().parent().parent();
        for directory in directories {
            let directory = Location::parse(&directory)?;
            if directory.parent().parent() == savepoints {
                self.storage.delete_directory(&directory).await?;
            }
        }
        for name in files {
            self.storage.delete_file(&self.directory.join(&name)).await?;
        }
        Ok(())
    }
}
