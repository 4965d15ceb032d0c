//! Listing, and the small files that Savegate itself writes and deletes.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectStoreExt, PutMode};

use super::location::Store;
use super::read::{blocking, key, within_deadline};
use super::{Error, ErrorKind, Location, Storage, local};

/// A record of a job with a hundred thousand partitions still fits.
const MAX_FILE_BYTES: usize = 128 << 20;

#[derive(Clone, Debug)]
pub struct Entry {
    pub location: Location,
    pub modified: SystemTime,
}

impl Storage {
    /// The files at any depth below `directory` whose names pass the test.
    pub async fn list(
        &self,
        directory: &Location,
        wanted: fn(&str) -> bool,
    ) -> Result<Vec<Entry>, Error> {
        self.access.check(directory)?;
        within_deadline(directory, async {
            if directory.store() == Store::File {
                return blocking(directory, move |root| local::walk(root, wanted)).await;
            }
            let mut objects = self.clients.bucket(directory)?.list(Some(&key(directory)?));
            let mut found = Vec::new();
            while let Some(object) = objects.next().await {
                let object = object.map_err(|error| Error::from_client(directory, &error))?;
                if object.location.filename().is_some_and(wanted) {
                    let location = directory.root().join(object.location.as_ref());
                    found.push(Entry { location, modified: object.last_modified.into() });
                }
            }
            Ok(found)
        })
        .await
    }

    /// Whether it is a file or a directory. In a bucket, a directory exists only through its files.
    pub async fn holds_anything(&self, place: &Location) -> Result<bool, Error> {
        for place in [Some(place.clone()), place.without_entropy()].into_iter().flatten() {
            if within_deadline(&place, self.exists(&place)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn exists(&self, place: &Location) -> Result<bool, Error> {
        self.access.check(place)?;
        if place.store() == Store::File {
            return on_disk(place, Path::try_exists).await;
        }
        let first = self.clients.bucket(place)?.list(Some(&key(place)?)).next().await;
        if first.transpose().map_err(|error| Error::from_client(place, &error))?.is_some() {
            return Ok(true);
        }
        match self.open(place).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// `None` if there is no such file.
    pub async fn read_file(&self, file: &Location) -> Result<Option<Vec<u8>>, Error> {
        let read = async {
            let (mut body, mut bytes) = (self.open(file).await?, Vec::new());
            while let Some(chunk) = body.chunks.try_next().await? {
                let stated = body.length.unwrap_or(0) as usize;
                if stated.max(bytes.len() + chunk.len()) > MAX_FILE_BYTES {
                    return Err(Error::reading(ErrorKind::Invalid, file, "it is over 128 MiB"));
                }
                bytes.extend_from_slice(&chunk);
            }
            Ok(bytes)
        };
        match within_deadline(file, read).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// A reader sees the old content or the new, never a part.
    pub async fn write_file(&self, file: &Location, bytes: Vec<u8>) -> Result<(), Error> {
        self.access.check(file)?;
        let write = async {
            if file.store() == Store::File {
                return on_disk(file, move |path| replace(path, &bytes)).await;
            }
            let written = self.clients.bucket(file)?.put(&key(file)?, bytes.into()).await;
            written.map(drop).map_err(|error| Error::from_client(file, &error))
        };
        within_deadline(file, write).await.map_err(|error| error.on_trying_to("write"))
    }

    /// Writes the file unless there is one, and tells whether it did.
    pub async fn create_file(&self, file: &Location, bytes: Vec<u8>) -> Result<bool, Error> {
        self.access.check(file)?;
        let create = async {
            if file.store() == Store::File {
                return on_disk(file, move |path| create(path, &bytes)).await;
            }
            let bucket = self.clients.bucket(file)?;
            match bucket.put_opts(&key(file)?, bytes.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                other => other.map(|_| true).map_err(|error| Error::from_client(file, &error)),
            }
        };
        within_deadline(file, create).await.map_err(|error| error.on_trying_to("write"))
    }

    pub async fn delete_file(&self, file: &Location) -> Result<(), Error> {
        self.access.check(file)?;
        let delete = async {
            if file.store() == Store::File {
                return on_disk(file, |path| fs::remove_file(path)).await;
            }
            let deleted = self.clients.bucket(file)?.delete(&key(file)?).await;
            deleted.map_err(|error| Error::from_client(file, &error))
        };
        unless_gone(within_deadline(file, delete).await)
    }

    /// Each `_metadata` goes first, so that what an interruption leaves passes for no snapshot.
    pub async fn delete_directory(&self, directory: &Location) -> Result<(), Error> {
        let files = self.list(directory, |_| true).await?;
        let (first, rest): (Vec<_>, _) =
            files.into_iter().partition(|file| file.location.name() == "_metadata");
        for file in &first {
            self.delete_file(&file.location).await?;
        }
        if directory.store() == Store::File {
            return unless_gone(on_disk(directory, |path| fs::remove_dir_all(path)).await);
        }
        let keys = rest.iter().map(|file| key(&file.location)).collect::<Result<Vec<_>, _>>()?;
        let keys = futures::stream::iter(keys).map(Ok).boxed();
        let deleted = self.clients.bucket(directory)?.delete_stream(keys);
        let all = deleted.map_err(|error| Error::from_client(directory, &error));
        unless_gone(within_deadline(directory, all.try_for_each(async |_| Ok(()))).await)
    }
}

fn unless_gone(outcome: Result<(), Error>) -> Result<(), Error> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.map_err(|error| error.on_trying_to("delete")),
    }
}

pub(super) async fn on_disk<T: Send + 'static>(
    location: &Location,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    blocking(location, |it| work(it.path().as_ref()).map_err(|error| Error::from_io(it, &error)))
        .await
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Ok(draft(path, bytes)?.persist(path).map(drop)?)
}

fn create(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    match draft(path, bytes)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        other => Ok(other.map(|_| true)?),
    }
}

pub(super) fn draft(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let readable = fs::Permissions::from_mode(0o644);
    let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(directory)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}
