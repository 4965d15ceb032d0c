//! Where `_metadata` says that the rest of a snapshot is.

use std::ops::Range;
use std::sync::Arc;

use super::connectors::ListStream;
use super::sample::Stream;

/// A file that a snapshot needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateFile {
    /// As recorded: a URI, or relative to the directory of `_metadata`.
    pub path: Arc<str>,
    pub bytes: u64,
    pub rule: SizeRule,
}

/// What the recorded size says about the length of the file. The strictest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SizeRule {
    Exact,
    /// A merged file may also hold slices of other checkpoints.
    AtLeast,
    /// A changelog file is counted before compression, and without its first byte.
    NotEmpty,
}

impl StateFile {
    pub fn accepts_length(&self, length: u64) -> bool {
        match self.rule {
            SizeRule::Exact => length == self.bytes,
            SizeRule::AtLeast => length >= self.bytes,
            SizeRule::NotEmpty => length > 0,
        }
    }
}

/// Of a path that `_metadata` records.
pub fn is_absolute(path: &str) -> bool {
    path.split('/').next().is_some_and(|it| it.is_empty() || it.contains(':'))
}

/// Sorts by path and keeps each file once, with the most that is asked of it.
pub(super) fn distinct(mut files: Vec<StateFile>) -> Vec<StateFile> {
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    files.dedup_by(|repeat, kept| {
        let same = repeat.path == kept.path;
        if same {
            kept.bytes = kept.bytes.max(repeat.bytes);
            kept.rule = kept.rule.min(repeat.rule);
        }
        same
    });
    files
}

/// A run of bytes in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// `None` is `_metadata` itself.
    pub file: Option<Arc<str>>,
    pub start: u64,
    pub length: u64,
}

impl Extent {
    /// A run within this one.
    pub fn part(&self, range: Range<u64>) -> Self {
        let length = range.end.min(self.length).saturating_sub(range.start);
        Self { file: self.file.clone(), start: self.start.saturating_add(range.start), length }
    }

    /// Its bytes, if they are in `_metadata` itself.
    pub fn within<'a>(&self, metadata: &'a [u8]) -> Option<&'a [u8]> {
        let rest = metadata.get(self.start as usize..).filter(|_| self.file.is_none())?;
        rest.get(..self.length as usize)
    }
}

/// Where the headers of one operator's subtasks are, and their entries.
#[derive(Debug, Default)]
pub struct HeaderExtents {
    pub keyed: Vec<Extent>,
    pub operator: Vec<Extent>,
    /// A changelog can hold states that are newer than any header.
    pub has_changes: bool,
    pub lists: Vec<ListStream>,
    pub streams: Vec<Stream>,
    /// Within `_metadata`.
    pub coordinator: Option<Range<usize>>,
    /// Where each handle with a relative path starts.
    pub(super) relative_handles: Vec<usize>,
    /// Where each absolute path starts.
    pub(super) absolute_paths: Vec<usize>,
    /// That of the last handle with offsets, or the header of the last database.
    pub(super) last_stream: Option<Extent>,
    /// Each under its name in the database. There can be very many, so only if this is `Some`.
    pub(super) database_files: Option<Vec<(String, Extent)>>,
}
