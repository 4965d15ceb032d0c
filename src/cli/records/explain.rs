//! `savegate explain`: one attempt or recovery in plain words.

use std::path::PathBuf;
use std::process::ExitCode;

use kube::ResourceExt;

use super::story::Story;
use super::{Origin, Subject, html};
use crate::api::FlinkJobUpgrade;
use crate::cli::cluster::Failure;
use crate::cli::output::{self, Format};
use crate::evidence::{Record, ResourceName, SnapshotFacts};
use crate::storage::Location;
use crate::upgrade::Code;

#[derive(clap::Args)]
pub struct Explain {
    #[command(flatten)]
    subject: Subject,
    /// The record's ID, as `history` lists it, or an attempt's number [default: the newest]
    #[arg(long, value_name = "ID")]
    record: Option<String>,
    /// Write one self-contained page to this file, or with no file to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
    /// How to print it; json and yaml give the whole record
    #[arg(short, long, value_enum, default_value_t, conflicts_with = "html")]
    output: Format,
}

impl Explain {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        let origin = self.subject.find().await?;
        let record = match (self.choose(&origin).await, &origin) {
            (Err(error), Origin::Resource(upgrade)) if self.record.is_none() => {
                from_status(upgrade, &error.to_string()).ok_or(error)?
            }
            (record, _) => record?,
        };
        let story = Story::of(&record);
        match self.html {
            None => Ok(self.output.print(&record, || story.text(), ExitCode::SUCCESS)),
            Some(file) if file.as_os_str() == "-" => {
                Ok(output::print(&html::page(&story), ExitCode::SUCCESS))
            }
            Some(file) => match std::fs::write(&file, html::page(&story)) {
                Ok(()) => Ok(ExitCode::SUCCESS),
                Err(error) => Err(format!("cannot write {}: {error}", file.display()).into()),
            },
        }
    }

    async fn choose(&self, origin: &Origin) -> Result<Record, Failure> {
        let is_wanted = |record: &Record| {
            let number = record.attempt.as_ref().map(|attempt| attempt.number.to_string());
            self.record.is_none()
                || self.record == number
                || self.record.as_ref() == Some(&record.id)
        };
        let newest = self.record.is_none().then(|| newest_file(origin)).flatten();
        let mut records = newest
            .as_ref()
            .unwrap_or(origin)
            .records()
            .await?
            .into_iter()
            .map(|found| found.record);
        let missing = format!(
            "{} has no such record; `savegate history` lists those that it has",
            self.subject.subject
        );
        Ok(records.rfind(is_wanted).ok_or(missing)?)
    }
}

/// The status names it, which spares reading all the others.
fn newest_file(origin: &Origin) -> Option<Origin> {
    let Origin::Resource(upgrade) = origin else { return None };
    let status = upgrade.status.as_ref().filter(|it| it.attempt.is_none())?;
    let is_current = !status.findings.iter().any(|it| it.is(Code::RecordNotWritten));
    let record = status.last_record.as_ref().filter(|_| is_current)?;
    Location::parse(&record.path).ok().map(Origin::Place)
}

/// As much of the last attempt's record as the status has, for one who cannot read the bucket.
fn from_status(upgrade: &FlinkJobUpgrade, why: &str) -> Option<Record> {
    let status = upgrade.status.as_ref()?;
    let (attempt, last) = (status.attempt.as_ref(), status.history.last());
    let ending = last.filter(|_| attempt.is_none());
    let started_at = attempt.map(|it| &it.started_at).or(ending.map(|it| &it.started_at))?;
    let (namespace, name, uid) = (upgrade.namespace()?, upgrade.name_any(), upgrade.uid()?);
    let resource = ResourceName { namespace, name, uid };
    let mut record = Record::new("status".to_owned(), resource, started_at.clone());
    record.take_status(&upgrade.spec, attempt, status, ending);
    record.snapshot = status.savepoint.clone().map(SnapshotFacts::unread);
    record.gaps.push(format!("The record itself, so this is from the status alone: {why}"));
    Some(record)
}
