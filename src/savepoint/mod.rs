//! Bytes to types: `_metadata` and the headers of state files.

mod operator_id;
mod snapshot;

pub use operator_id::OperatorId;
pub use snapshot::*;
