//! The job's line in the bucket: one file for each revision, written once and never deleted.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{Line, Run, SnapshotRef};
use crate::storage::{self, Depth, Entry, ErrorKind, Location, Storage};
use crate::upgrade::{Code, Fault, Newest, is_below};

const FILE_VERSION: u32 = 1;
/// How far back a version is looked for. An upgrade writes about four.
const MOST_RECALLED: i64 = 2000;
/// A running job may replace its checkpoint between the listing and the read.
const SEARCHES: usize = 3;

#[derive(Serialize, Deserialize)]
struct File<L> {
    version: u32,
    line: L,
}

fn unusable(error: storage::Error) -> Fault {
    Fault::of_storage(&error, Code::LineUnreadable)
}

/// The newest revision in `path`, if that is later than `known`.
pub async fn read(storage: &Storage, path: &str, known: i64) -> Result<Option<Line>, Fault> {
    let directory = Location::parse(path).map_err(unusable)?;
    let files = storage.list(&directory, |name| name.ends_with(".line")).await.map_err(unusable)?;
    let number = |file: &Entry| file.location.name().strip_suffix(".line")?.parse::<i64>().ok();
    let Some(revision) = files.iter().filter_map(number).max().filter(|it| *it > known) else {
        return Ok(None);
    };
    let file = file(&directory, revision);
    let json = storage.read_file(&file).await.map_err(unusable)?.unwrap_or_default();
    let line =
        serde_json::from_slice(&json).map_err(|error| error.to_string()).and_then(
            |file| match file {
                File { version: FILE_VERSION, line } => {
                    serde_json::from_value(line).map_err(|it| it.to_string())
                }
                File { version, .. } => {
                    Err(format!("it is of version {version}, and needs a newer Savegate"))
                }
            },
        );
    let line: Line = line.map_err(|why| {
        let message = format!("Savegate's history of the job cannot be read from {file}: {why}.");
        Fault::permanent(
            Code::LineUnreadable,
            message,
            "Upgrade the controller, or move that file away.",
        )
    })?;
    // Whoever can write a file there must not be able to aim our writes elsewhere.
    Ok(Some(Line { path: path.to_owned(), revision, unsaved: false, ..line }))
}

/// The runs that have a version in any of the line's files, the newest first.
pub async fn recall(storage: &Storage, line: &Line) -> Result<Vec<Run>, Fault> {
    let directory = &Location::parse(&line.path).map_err(unusable)?;
    let revisions = (line.revision.saturating_sub(MOST_RECALLED).max(0) + 1..=line.revision).rev();
    let read = |revision| async move { storage.read_file(&file(directory, revision)).await };
    let mut files = stream::iter(revisions).map(read).buffered(16).boxed();
    let mut runs = Vec::<Run>::new();
    while let Some(json) = files.try_next().await.map_err(unusable)? {
        let earlier = serde_json::from_slice::<File<Line>>(&json.unwrap_or_default());
        for run in earlier.into_iter().flat_map(|file| file.line.runs).rev() {
            let is_news = run.version.is_some() && runs.iter().all(|it| it.job_id != run.job_id);
            runs.extend(is_news.then_some(run));
        }
    }
    Ok(runs)
}

/// Writes the next revision, or gives the one that someone else has written.
pub async fn save(storage: &Storage, line: &Line) -> Result<Option<Line>, Fault> {
    let next = Line { revision: line.revision.saturating_add(1), unsaved: false, ..line.clone() };
    let json = serde_json::to_vec_pretty(&File { version: FILE_VERSION, line: &next });
    let unwritten = |error| Fault::of_storage(&error, Code::LineNotWritten);
    let file = file(&Location::parse(&line.path).map_err(unwritten)?, next.revision);
    if storage.create_file(&file, json.unwrap_or_default()).await.map_err(unwritten)? {
        return Ok(None);
    }
    let busy = || Fault::transient(Code::StoreUnreachable, format!("{file} is being written."));
    read(storage, &line.path, line.revision).await?.ok_or_else(busy).map(Some)
}

fn file(directory: &Location, revision: i64) -> Location {
    directory.join(&format!("{revision:010}.line"))
}

/// Each `_metadata` that the line leads to.
pub async fn snapshots(storage: &Storage, line: &Line) -> Result<Vec<Entry>, storage::Error> {
    let current = line.runs.last().and_then(|run| run.checkpoint_directory.as_deref());
    let (mut found, all) = (Vec::new(), line.directories());
    let is_inner = |path: &&str| all.iter().any(|it| !is_below(it, path) && is_below(path, it));
    for directory in all.iter().copied().filter(|path| !is_inner(path)) {
        match async { storage.find_metadata_files(&Location::parse(directory)?).await }.await {
            // An earlier job may have kept its state where Savegate cannot look.
            Err(error)
                if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotAllowed)
                    && current != Some(directory) => {}
            listed => found.extend(listed?),
        }
    }
    Ok(found)
}

/// Reads the line's snapshots, the newest first, until one is sound.
pub async fn newest(storage: &Storage, line: &Line) -> Result<Newest, Fault> {
    let mut found = search(storage, line).await?;
    for _ in 1..SEARCHES {
        if found.1 {
            found = search(storage, line).await?;
        }
    }
    Ok(found.0)
}

/// Also tells whether a checkpoint was passed over.
async fn search(storage: &Storage, line: &Line) -> Result<(Newest, bool), Fault> {
    let fault = |error| Fault::of_storage(&error, Code::SavepointUnsound);
    let reference = |entry: Entry| {
        let written = Timestamp::try_from(entry.modified).ok().map(MicroTime);
        SnapshotRef::at(entry.location.snapshot_directory().to_string(), written)
    };
    let found: Vec<_> =
        snapshots(storage, line).await.map_err(fault)?.into_iter().map(reference).collect();
    let ours = found.iter().filter(|it| line.writer_of(it).is_some());
    let written_at = ours.filter_map(|it| Some(it.taken_at.as_ref()?.0)).max();
    let mut has_missed = false;
    for candidate in line.candidates(found) {
        let location = Location::parse(&candidate.path).map_err(fault)?;
        match storage.read_snapshot(&location, Depth::Files).await {
            Ok(loaded) => {
                let checkpoint_id = Some(loaded.snapshot.checkpoint_id);
                let sound = Some(SnapshotRef { checkpoint_id, ..candidate });
                return Ok((Newest { sound, written_at }, has_missed));
            }
            Err(error) if matches!(error.kind(), ErrorKind::Unsound | ErrorKind::NotFound) => {
                has_missed |= candidate.checkpoint_directory().is_some();
            }
            Err(error) => return Err(fault(error)),
        }
    }
    Ok((Newest { sound: None, written_at }, has_missed))
}
