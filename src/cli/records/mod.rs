//! `savegate explain`, `history` and `ls`: records and snapshots for people. They only read.

mod explain;
mod history;
mod html;
mod ls;
mod story;

use std::path::Path;

pub use explain::Explain;
pub use history::History;
pub use ls::Ls;

use super::cluster::{Cluster, Failure};
use super::output;
use super::place::locate;
use crate::api::FlinkJobUpgrade;
use crate::evidence::{self, Archive, Found, Record};
use crate::platform::secrets;
use crate::storage::{Access, Location, Storage};

#[derive(clap::Args)]
struct Subject {
    /// The name of a FlinkJobUpgrade, or a place that needs no cluster: a URI, a .json file, or a path with a slash
    #[arg(value_name = "NAME|PLACE")]
    subject: String,
    #[command(flatten)]
    cluster: Cluster,
}

enum Origin {
    Resource(Box<FlinkJobUpgrade>),
    Place(Location),
}

impl Subject {
    async fn find(&self) -> Result<Origin, Failure> {
        let subject = &self.subject;
        if subject.contains('/') || is_json(subject) || [".", ".."].contains(&&**subject) {
            let place = locate(subject)?;
            if !Storage::new(Access::everything()).holds_anything(&place).await? {
                return Err(format!("there is nothing at {place}; check the path").into());
            }
            return Ok(Origin::Place(place));
        }
        match async { self.cluster.connect().await?.upgrade(subject).await }.await {
            Err(error) if Path::new(subject).exists() => {
                Err(format!("{error}. For the local path, write ./{subject}").into())
            }
            found => Ok(Origin::Resource(found?.into())),
        }
    }
}

impl Origin {
    fn archive(&self) -> Result<Archive, Failure> {
        let directory = match self {
            Self::Place(place) => place.clone(),
            Self::Resource(upgrade) => {
                let directory = upgrade.status.as_ref().and_then(|status| status.records.as_ref());
                Location::parse(directory.ok_or(format!(
                    "{} has no records yet",
                    upgrade.metadata.name.as_deref().unwrap_or_default()
                ))?)?
            }
        };
        Ok(Archive { storage: Storage::new(Access::everything()), directory })
    }

    /// The oldest first. A place is one record, or any directory above some.
    async fn records(&self) -> Result<Vec<Found>, Failure> {
        let mut archive = self.archive()?;
        if is_json(archive.directory.name()) {
            let file = archive.directory;
            let json =
                archive.storage.read_file(&file).await?.ok_or(format!("there is no {file}"))?;
            let record = evidence::parse(&json).map_err(|why| format!("{file} {why}"))?;
            learn_secrets(&record);
            return Ok(vec![Found { file, record }]);
        }
        // Beside a directory of savepoints, this spares a listing of all their files.
        let inner = Archive { directory: archive.directory.join("records"), ..archive.clone() };
        if !inner.storage.list(&inner.directory, |_| true).await?.is_empty() {
            archive = inner;
        }
        let contents = archive.contents(usize::MAX).await?;
        contents.unreadable.iter().for_each(|why| output::note(&format!("warning: {why}")));
        contents.records.iter().for_each(|found| learn_secrets(&found.record));
        Ok(contents.records)
    }
}

fn is_json(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".json")
}

/// An earlier release wrote its records unmasked.
fn learn_secrets(record: &Record) {
    secrets::learn(&record.attempt.as_ref().map(|attempt| (&attempt.from, &attempt.to)));
}
