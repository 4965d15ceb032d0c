//! Bytes to types, and back: `_metadata` and the headers of state files.

mod connectors;
mod cursor;
mod document;
mod files;
mod handles;
mod header;
pub mod java;
mod metadata;
mod operator_id;
mod output;
pub mod sample;
mod serializer;
mod snapshot;
#[cfg(test)]
mod tests;

pub use connectors::{Commit, Connectors, MAX_LIST_BYTES, Position};
pub use cursor::{Cursor, FormatError};
pub use document::{Document, ListIndex, OperatorEntry, StateStream};
pub use files::{Extent, HeaderExtents, SizeRule, StateFile, is_absolute};
pub use header::{HeaderKind, MAX_HEADER_BYTES};
pub use metadata::Metadata;
pub use operator_id::OperatorId;
pub use snapshot::*;
