//! Finds the job's line: the status's, the one under the job's key, or the one that records lead to.

use super::keyring::Keyring;
use crate::api::{Line, Spec};
use crate::evidence::{self, Archive};
use crate::migration;
use crate::storage::Storage;
use crate::upgrade::{self, Code, Fault, Resource};

pub async fn find(
    storage: &Storage,
    keyring: &Keyring,
    resource: &Resource,
    spec: &Spec,
    savepoints: &str,
) -> Result<Option<Line>, Fault> {
    let empty = Line::new(savepoints, &resource.namespace, &spec.target);
    let lines = upgrade::parent(&empty.path);
    let own = match resource.status.line.clone().filter(|line| !line.runs.is_empty()) {
        Some(line) if upgrade::is_below(&line.path, lines) => {
            Some(refresh(storage, keyring, resource, line).await?)
        }
        Some(line) => {
            let there = read(storage, keyring, &empty.path, 0).await?;
            Some(upgrade::relocate(line, &empty.path, there))
        }
        None => None,
    };
    if own.as_ref().is_some_and(|line| line.selector == empty.selector && line.revision > 0) {
        return Ok(own);
    }
    if own.as_ref().is_none_or(|line| line.path != empty.path)
        && let Some(keyed) = read(storage, keyring, &empty.path, 0).await?
    {
        return Ok(Some(keyed));
    }
    let fault = |error| Fault::of_storage(&error, Code::LineUnreadable);
    let archive = Archive::open(storage, &upgrade::records_directory(resource, savepoints));
    let contents = archive.map_err(fault)?.contents(usize::MAX).await.map_err(fault)?;
    let records = contents.records.iter().map(|found| &found.record);
    let named =
        records.clone().filter_map(|it| it.line.as_ref()).rfind(|it| upgrade::is_below(it, lines));
    if let (None, Some(path)) = (&own, named)
        && let Some(line) = read(storage, keyring, path, 0).await?
    {
        return Ok(Some(line));
    }
    if let Some(why) =
        contents.unreadable.first().filter(|_| spec.restore_from.iter().any(|it| it.latest))
    {
        let message = format!("Savegate cannot tell which snapshot is the newest: {why}.");
        let fix = "Move that file away, or name a snapshot in restoreFrom.path.";
        return Err(Fault::permanent(Code::NoSnapshotFound, message, fix));
    }
    Ok(match (own, migration::line_of_records(empty.clone(), records)) {
        (Some(own), Some(recorded)) => Some(migration::complete(own, &recorded)),
        (own, recorded) => own.or(recorded),
    })
}

/// Another resource may have added to it.
pub async fn refresh(
    storage: &Storage,
    keyring: &Keyring,
    resource: &Resource,
    line: Line,
) -> Result<Line, Fault> {
    Ok(match read(storage, keyring, &line.path, line.revision).await? {
        Some(theirs) => upgrade::merge(resource, line, theirs),
        None => line,
    })
}

async fn read(
    storage: &Storage,
    keyring: &Keyring,
    path: &str,
    known: i64,
) -> Result<Option<Line>, Fault> {
    keyring.opened_line(evidence::line::read(storage, path, known).await?).await
}
