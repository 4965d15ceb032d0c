//! Local files. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::{Access, Entry, Error, ErrorKind, Location};

/// The file and its length.
pub(super) fn open(location: &Location) -> Result<(File, u64), Error> {
    let open = || {
        let metadata = fs::metadata(location.path())?;
        // Opening a pipe would wait for ever, and a device may have no end.
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        Ok((File::open(location.path())?, metadata.len()))
    };
    open().map_err(|error| Error::from_io(location, &error))
}

pub(super) fn read_range(location: &Location, start: u64, length: u64) -> Result<Vec<u8>, Error> {
    let (mut file, _) = open(location)?;
    let mut bytes = vec![0; length as usize];
    file.seek(SeekFrom::Start(start))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(|error| Error::from_io(location, &error))?;
    Ok(bytes)
}

/// The length of a file in a directory that is allowed, or `None` if there is no such file.
pub(super) fn length(access: &Access, location: &Location) -> Result<Option<u64>, Error> {
    let mut metadata = fs::symlink_metadata(location.path());
    if metadata.as_ref().is_ok_and(|metadata| metadata.is_symlink()) {
        access.check(location)?;
        metadata = fs::metadata(location.path());
    }
    let metadata = unless_missing(location, metadata)?;
    Ok(metadata.filter(|metadata| metadata.is_file()).map(|metadata| metadata.len()))
}

/// Links to directories are not followed, so the walk ends, and stays below `root`.
pub(super) fn walk(root: &Location, wanted: fn(&str) -> bool) -> Result<Vec<Entry>, Error> {
    let mut found = Vec::new();
    let mut pending = vec![root.clone()];
    while let Some(directory) = pending.pop() {
        let entries = fs::read_dir(directory.path()).and_then(Iterator::collect);
        let entries: Vec<fs::DirEntry> = unless_missing(&directory, entries)?.unwrap_or_default();
        for entry in entries {
            let Ok(name) = entry.file_name().into_string() else { continue };
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(directory.join(&name));
            } else if wanted(&name)
                && let Ok(modified) = entry.metadata().and_then(|metadata| metadata.modified())
            {
                found.push(Entry { location: directory.join(&name), modified });
            }
        }
    }
    Ok(found)
}

pub(super) fn is_file(location: &Location) -> bool {
    Path::new(location.path()).is_file()
}

fn unless_missing<T>(location: &Location, result: io::Result<T>) -> Result<Option<T>, Error> {
    match result.map_err(|error| Error::from_io(location, &error)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
