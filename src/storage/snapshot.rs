//! Reads a savepoint or checkpoint, and judges whether it is whole.

use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;
use futures::TryStreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::location::Store;
use super::read::within_deadline;
use super::{Error, ErrorKind, Location, Storage, local};
use crate::savepoint::sample::Sample;
use crate::savepoint::{Connectors, Metadata, Snapshot, StateFile};

/// How many faults an error spells out. It may end up in a resource's status.
const FAULTS_IN_ERROR: usize = 3;

/// With its files checked, it takes up to five times its size in memory. The chart gives 1 GiB.
const DEFAULT_METADATA_MIB: u64 = 128;
const METADATA_MIB: &str = "SAVEGATE_MAX_METADATA_MIB";
/// Larger ones are read one at a time, so that they cannot add up.
const SMALL_METADATA_BYTES: u64 = 16 << 20;
static LARGE_READS: Semaphore = Semaphore::const_new(1);

pub(super) struct MetadataFile {
    pub bytes: Bytes,
    written: Option<SystemTime>,
    _turn: Option<SemaphorePermit<'static>>,
}

/// How much of a snapshot to read. Each includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// `_metadata` with the headers that are inline in it, and no other file.
    Metadata,
    /// Whether each file that it names is there, at its size.
    Files,
    /// The state headers in those files.
    Headers,
    /// A sample of the entries.
    Entries,
}

#[derive(Clone, Debug)]
pub struct Loaded {
    /// Where `_metadata` was found.
    pub directory: Location,
    pub(super) metadata_file: Location,
    pub snapshot: Snapshot,
    pub files: Vec<StateFile>,
    /// Without the headers, only what is inline in `_metadata`.
    pub connectors: Connectors,
    pub sample: Sample,
    /// When `_metadata` was written.
    pub written: Option<SystemTime>,
}

/// A file that keeps a snapshot from being restored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Damage {
    /// As `_metadata` records it.
    pub path: String,
    pub message: String,
}

impl Damage {
    pub fn summarise(directory: &Location, faults: &[Damage]) -> Error {
        let mut causes: Vec<_> =
            faults.iter().take(FAULTS_IN_ERROR).map(Damage::to_string).collect();
        if faults.len() > FAULTS_IN_ERROR {
            let more = faults.len() - FAULTS_IN_ERROR;
            causes.push(format!("and {more} more, which savegate inspect lists"));
        }
        unsound(directory, &causes.join("; "))
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

impl Storage {
    /// Reads a snapshot that is sound as far as `depth` can tell. Any other is an error.
    pub async fn read_snapshot(&self, location: &Location, depth: Depth) -> Result<Loaded, Error> {
        let (loaded, faults) = self.examine_snapshot(location, depth).await?;
        if faults.is_empty() {
            Ok(loaded)
        } else {
            Err(Damage::summarise(&loaded.directory, &faults))
        }
    }

    /// Reads what can be read of a snapshot whose `_metadata` parses, and lists what is wrong.
    pub async fn examine_snapshot(
        &self,
        location: &Location,
        depth: Depth,
    ) -> Result<(Loaded, Vec<Damage>), Error> {
        let (file, metadata) = self.find_metadata(location).await?;
        let (bytes, written) = (&metadata.bytes, metadata.written);
        let Metadata { snapshot, files, headers } =
            Metadata::parse(bytes).map_err(|error| unsound(&file, &error.to_string()))?;
        let (directory, connectors, sample) =
            (file.parent(), Connectors::default(), Sample::default());
        let mut loaded =
            Loaded { directory, metadata_file: file, snapshot, files, connectors, sample, written };
        let mut faults = Vec::new();
        if depth >= Depth::Files {
            faults = self.verify_files(&loaded).await?;
        }
        self.read_headers(&mut loaded, bytes, &headers, depth, &mut faults).await?;
        self.read_connectors(&mut loaded, bytes, &headers, depth).await?;
        if depth >= Depth::Entries && faults.is_empty() {
            loaded.sample = self.read_sample(&loaded, bytes, &headers, &mut faults).await?;
        }
        faults.sort();
        faults.dedup();
        Ok((loaded, faults))
    }

    pub(super) async fn find_metadata(
        &self,
        location: &Location,
    ) -> Result<(Location, MetadataFile), Error> {
        let directory = location.snapshot_directory();
        self.access.check(&directory)?;
        // Like Flink, take a file of any name for the metadata.
        let mut file = match location.store() {
            Store::File if local::is_file(location) => location.clone(),
            _ => directory.join("_metadata"),
        };
        let mut outcome = within_deadline(&file, self.read_metadata(&file)).await;
        let missing = |outcome: &Result<_, Error>| {
            outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        if missing(&outcome)
            && let Some(other) = file.without_entropy()
            && self.access.check(&other).is_ok()
        {
            let second = within_deadline(&other, self.read_metadata(&other)).await;
            if !missing(&second) {
                (file, outcome) = (other, second);
            }
        }
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let hint = "It should be the directory of one completed savepoint or checkpoint";
                Err(Error::new(ErrorKind::NotFound, format!("{error}. {hint}")))
            }
            outcome => Ok((file, outcome?)),
        }
    }

    async fn read_metadata(&self, file: &Location) -> Result<MetadataFile, Error> {
        let limit = self.metadata_mib()?;
        let (mut body, mut turn) = (self.open(file).await?, None);
        let length = body.length.unwrap_or(0);
        let mut bytes = Vec::new();
        while let Some(chunk) = body.chunks.try_next().await? {
            bytes.extend_from_slice(&chunk);
            Metadata::check_start(&bytes).map_err(|error| unsound(file, &error.to_string()))?;
            let size = length.max(bytes.len() as u64);
            // Not `Unsound`, or a search for the newest snapshot would pass over this one.
            if size.div_ceil(1 << 20) > limit {
                let cause = format!(
                    "it is larger than the limit of {limit} MiB; raise {METADATA_MIB} and \
                     Savegate's memory, or lower Flink's execution.checkpointing.data-inline-threshold"
                );
                return Err(Error::reading(ErrorKind::Invalid, file, &cause));
            }
            if size > SMALL_METADATA_BYTES && turn.is_none() {
                turn = LARGE_READS.acquire().await.ok();
            }
            bytes.try_reserve_exact(size as usize - bytes.len()).map_err(|_| {
                let cause = format!("there is no memory for its {size} bytes; give Savegate more");
                Error::reading(ErrorKind::Invalid, file, &cause)
            })?;
        }
        Ok(MetadataFile { bytes: bytes.into(), written: body.modified, _turn: turn })
    }

    fn metadata_mib(&self) -> Result<u64, Error> {
        self.clients.variable(METADATA_MIB).map_or(Ok(DEFAULT_METADATA_MIB), |text| {
            let message = format!("{METADATA_MIB} is {text:?}; set it to a number, such as 512");
            text.parse().map_err(|_| Error::invalid(message))
        })
    }
}

fn unsound(location: &Location, cause: &str) -> Error {
    let fix = "Use another snapshot, or copy this one again in full";
    Error::new(ErrorKind::Unsound, format!("{location} is damaged or incomplete: {cause}. {fix}"))
}
