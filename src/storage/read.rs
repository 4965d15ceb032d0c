//! The few ways of reading that the rest builds on, for local files and object stores alike.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::{Bytes, BytesMut};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use tokio::io::AsyncReadExt;

use super::clients::DEADLINE;
use super::location::Store;
use super::{Entry, Error, ErrorKind, Location, Storage, local};

const LOCAL_CHUNK_BYTES: u64 = 256 << 10;

/// A file that is being read.
pub(super) struct Body {
    pub length: Option<u64>,
    pub modified: Option<SystemTime>,
    pub chunks: BoxStream<'static, Result<Bytes, Error>>,
}

impl Storage {
    /// The directories at or below `directory` that hold a `_metadata`, sorted.
    pub async fn find_snapshots(&self, directory: &Location) -> Result<Vec<Location>, Error> {
        let files = self.find_metadata_files(directory).await?;
        let mut found: Vec<_> = files.iter().map(|file| file.location.parent()).collect();
        found.sort_by(|a, b| a.path().cmp(b.path()));
        found.dedup();
        Ok(found)
    }

    pub async fn find_metadata_files(&self, directory: &Location) -> Result<Vec<Entry>, Error> {
        let is_metadata = |name: &str| name == "_metadata";
        let mut found = self.list(directory, is_metadata).await?;
        // Only Flink's configuration tells whether the marker is replaced, so look in both places.
        if let Some(other) = directory.without_entropy() {
            match self.list(&other, is_metadata).await {
                Err(error) if error.kind() == ErrorKind::NotAllowed => {}
                more => found.extend(more?),
            }
        }
        Ok(found)
    }

    pub(super) async fn open(&self, location: &Location) -> Result<Body, Error> {
        self.access.check(location)?;
        if location.store() == Store::File {
            return open_local(location.clone()).await;
        }
        let object = self.clients.bucket(location)?.get(&key(location)?).await;
        let object = object.map_err(|error| Error::from_client(location, &error))?;
        let (length, location) = (Some(object.meta.size), location.clone());
        let modified = Some(object.meta.last_modified.into());
        let chunks =
            object.into_stream().map_err(move |error| Error::from_client(&location, &error));
        Ok(Body { length, modified, chunks: chunks.boxed() })
    }

    pub(super) async fn read_range(
        &self,
        location: &Location,
        start: u64,
        length: u64,
    ) -> Result<Bytes, Error> {
        self.access.check(location)?;
        if length == 0 {
            return Ok(Bytes::new());
        }
        if location.store() == Store::File {
            let read = blocking(location, move |file| local::read_range(file, start, length));
            return within_deadline(location, read).await.map(Bytes::from);
        }
        let bucket = self.clients.bucket(location)?;
        let bytes = bucket.get_range(&key(location)?, start..start + length).await;
        bytes.map_err(|error| Error::from_client(location, &error))
    }

    /// The length of each named file in `directory`, or `None` where it is missing.
    pub(super) async fn lengths(
        &self,
        directory: &Location,
        paths: Vec<Arc<str>>,
    ) -> Result<Vec<Option<u64>>, Error> {
        self.access.check(directory)?;
        if directory.store() == Store::File {
            let access = self.access.clone();
            return blocking(directory, move |directory| {
                let length = |path: &str| local::length(&access, &directory.join(name(path)));
                paths.iter().map(|path| length(path)).collect()
            })
            .await;
        }
        let listing =
            self.clients.bucket(directory)?.list_with_delimiter(Some(&key(directory)?)).await;
        let objects = listing.map_err(|error| Error::from_client(directory, &error))?.objects;
        let lengths: HashMap<&str, u64> =
            objects.iter().map(|object| (name(object.location.as_ref()), object.size)).collect();
        Ok(paths.iter().map(|path| lengths.get(name(path)).copied()).collect())
    }
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// `Path::from` would percent-encode, and Flink's keys are literal.
pub(super) fn key(location: &Location) -> Result<Path, Error> {
    Path::parse(location.path())
        .map_err(|error| Error::reading(ErrorKind::Invalid, location, &error.to_string()))
}

async fn open_local(location: Location) -> Result<Body, Error> {
    let (file, length) = blocking(&location, local::open).await?;
    let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
    // Most files are small, and a fleet reads many at once.
    let capacity = length.clamp(1, LOCAL_CHUNK_BYTES) as usize;
    let chunks = stream::try_unfold(tokio::fs::File::from_std(file), move |mut file| async move {
        let mut chunk = BytesMut::with_capacity(capacity);
        let read = file.read_buf(&mut chunk).await?;
        Ok((read > 0).then(|| (chunk.freeze(), file)))
    });
    let chunks = chunks.map_err(move |error| Error::from_io(&location, &error));
    Ok(Body { length: Some(length), modified, chunks: chunks.boxed() })
}

pub(super) async fn blocking<T: Send + 'static>(
    location: &Location,
    work: impl FnOnce(&Location) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let owned = location.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&owned)).await;
    outcome.map_err(|error| Error::reading(ErrorKind::Unreachable, location, &error.to_string()))?
}

pub(super) async fn within_deadline<T>(
    location: &Location,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(DEADLINE, work).await.unwrap_or_else(|_| {
        let cause = format!("it took more than {} seconds", DEADLINE.as_secs());
        Err(Error::reading(ErrorKind::Unreachable, location, &cause))
    })
}
