//! Copies a checkpoint, so that it outlives its job. The bytes never pass through Savegate's memory.

use std::collections::HashSet;
use std::{fs, io};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use sha2::{Digest, Sha256};

use super::location::Store;
use super::objects::{draft, on_disk};
use super::read::{key, within_deadline};
use super::verify::CONCURRENT_REQUESTS;
use super::{Depth, Error, ErrorKind, Location, Storage};
use crate::savepoint::{Document, Metadata, is_absolute};

impl Storage {
    /// The files that checkpoints share go to `pool`, unless an earlier copy has put them there.
    ///
    /// Only files of the job's own directory are copied. If the copy stays in there too, nobody can
    /// read it who could not read the checkpoint.
    pub async fn copy_checkpoint(
        &self,
        source: &Location,
        target: &Location,
        pool: &Location,
    ) -> Result<(), Error> {
        let (_, metadata) = self.find_metadata(source).await?;
        let damaged =
            |error| Error::new(ErrorKind::Unsound, format!("{source} is damaged {error}"));
        let pooled = |path: &str| pool.join(&hex::encode(&Sha256::digest(path)[..16]));
        let there = self.list(pool, |_| true).await?;
        let there: HashSet<_> = there.iter().map(|it| it.location.name()).collect();
        let (root, mut copies) = (&source.parent(), Vec::new());
        for file in Metadata::parse(&metadata.bytes).map_err(damaged)?.files {
            let from = source.resolve(&file.path)?;
            if !root.contains(&from) {
                let message =
                    format!("{source} needs {from}, which is outside its job's directory");
                return Err(Error::invalid(message));
            }
            let to =
                if is_absolute(&file.path) { pooled(&file.path) } else { target.join(&file.path) };
            copies.extend((!there.contains(to.name())).then_some((from, to)));
        }
        let copies =
            stream::iter(copies).map(|(from, to)| async move { self.copy(&from, &to, root).await });
        copies.buffer_unordered(CONCURRENT_REQUESTS).boxed().try_collect::<()>().await?;
        let bytes = Document::with_paths(&metadata.bytes, |path| pooled(path).to_string());
        self.write_file(&target.join("_metadata"), bytes.map_err(damaged)?).await?;
        drop(metadata);
        self.read_snapshot(target, Depth::Files).await.map(drop)
    }

    async fn copy(&self, from: &Location, to: &Location, root: &Location) -> Result<(), Error> {
        self.access.check(from)?;
        self.access.check(to)?;
        let copy = async {
            if from.store() != Store::File {
                let copied = self.clients.bucket(from)?.copy(&key(from)?, &key(to)?).await;
                return copied.map_err(|error| Error::from_client(from, &error));
            }
            let (to, root) = (to.path().to_owned(), root.path().to_owned());
            on_disk(from, move |from| {
                // A link could lead to another job's state.
                if !fs::canonicalize(from)?.starts_with(fs::canonicalize(&root)?) {
                    let why = "a link leads out of the job's directory";
                    return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
                }
                let copy = draft(to.as_ref(), &[])?;
                fs::copy(from, copy.path())?;
                Ok(copy.persist(&to).map(drop)?)
            })
            .await
        };
        within_deadline(from, copy).await.map_err(|error| error.on_trying_to("copy"))
    }
}
