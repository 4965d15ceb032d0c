//! The record of an attempt or a recovery, and where it goes: the user's bucket, and OpenLineage.

mod archive;
pub mod attempt;
mod latest;
pub mod lineage;
mod outbox;
mod record;
pub mod recovery;
mod retention;
#[cfg(test)]
mod tests;

pub use archive::{Archive, Found, parse};
pub use outbox::{LineageServer, Outbox};
pub use record::*;
