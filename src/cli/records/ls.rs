//! `savegate ls`: the checkpoints and savepoints of a job.

use std::collections::BTreeSet;
use std::process::ExitCode;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::story::clock;
use super::{Origin, Subject};
use crate::api::Line;
use crate::cli::cluster::Failure;
use crate::cli::output;
use crate::cli::output::{Format, size};
use crate::savepoint::SnapshotKind;
use crate::storage::{Depth, Entry, Location, Storage};
use crate::{evidence, migration};

#[derive(clap::Args)]
pub struct Ls {
    #[command(flatten)]
    subject: Subject,
    /// Open no file but each _metadata, so that state files go unchecked
    #[arg(long)]
    metadata_only: bool,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    path: String,
    written_at: Timestamp,
    kind: Option<SnapshotKind>,
    checkpoint_id: Option<i64>,
    state_bytes: Option<u64>,
    /// Why it cannot be restored.
    fault: Option<String>,
}

impl Ls {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        let origin = self.subject.find().await?;
        let (archive, found) = (origin.archive()?, origin.records().await?);
        let records: Vec<_> = found.iter().map(|found| &found.record).collect();
        let mut entries = Vec::new();
        // Resources of one directory are different jobs.
        for name in records
            .iter()
            .map(|it| (&it.resource.namespace, &it.resource.name))
            .collect::<BTreeSet<_>>()
        {
            let own =
                records.iter().filter(|it| (&it.resource.namespace, &it.resource.name) == name);
            let line = migration::line_of_records(Line::default(), own.copied());
            entries.extend(
                evidence::line::snapshots(&archive.storage, &line.unwrap_or_default()).await?,
            );
        }
        // What the records do not lead to: savepoints on request, and those of other tools.
        let places = match &origin {
            Origin::Place(place) => vec![place.clone()],
            Origin::Resource(upgrade) => {
                let answer = upgrade.status.iter().filter_map(|status| status.answer.as_ref());
                let requested = answer.filter_map(|answer| Some(&answer.savepoint.as_ref()?.path));
                let own = records.iter().filter_map(|it| it.attempt.as_ref()?.directory.as_ref());
                own.chain(requested).map(|it| Location::parse(it)).collect::<Result<_, _>>()?
            }
        };
        for place in places {
            entries.extend(archive.storage.find_metadata_files(&place).await?);
        }
        entries.sort_by_cached_key(|entry| (entry.modified, entry.location.to_string()));
        entries.dedup_by(|a, b| a.location == b.location);
        let depth = if self.metadata_only { Depth::Metadata } else { Depth::Files };
        let reads = stream::iter(entries).map(|entry| read(&archive.storage, entry, depth));
        let listed: Vec<_> = reads.buffered(4).collect().await;
        Ok(self.output.print(&listed, || text(&listed), ExitCode::SUCCESS))
    }
}

async fn read(storage: &Storage, entry: Entry, depth: Depth) -> Listed {
    let directory = entry.location.snapshot_directory();
    let loaded = storage.read_snapshot(&directory, depth).await;
    let snapshot = loaded.as_ref().ok().map(|loaded| &loaded.snapshot);
    let sizes = snapshot.map(|it| it.operators.iter().map(|operator| operator.state_bytes));
    Listed {
        path: directory.to_string(),
        written_at: entry.modified.try_into().unwrap_or_default(),
        kind: snapshot.and_then(|snapshot| snapshot.kind),
        checkpoint_id: snapshot.map(|snapshot| snapshot.checkpoint_id),
        state_bytes: sizes.map(|sizes| sizes.fold(0, u64::saturating_add)),
        fault: loaded.as_ref().err().map(ToString::to_string),
    }
}

/// A path is never cut short, since it is there to be copied.
fn text(listed: &[Listed]) -> String {
    let line = |[time, kind, id, state]: [&str; 4], path: &str| {
        format!("{time:<23}  {kind:<18}  {id:>6}  {state:>10}  {}\n", output::printable(path))
    };
    let mut text = line(["WRITTEN (UTC)", "KIND", "ID", "STATE"], "PATH");
    for it in listed {
        let kind = it.kind.map_or("?".to_owned(), |kind| format!("{kind:?}"));
        let kind = if it.fault.is_some() { "UNSOUND" } else { &kind };
        let id = it.checkpoint_id.map_or("-".to_owned(), |id| id.to_string());
        let state = it.state_bytes.map_or("-".to_owned(), size);
        text += &line([&clock(it.written_at), kind, &id, &state], &it.path);
    }
    text
}
