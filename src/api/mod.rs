//! The resource types, from which `crds/` is generated.

mod finding;

pub(crate) use finding::codes;
pub use finding::{Finding, Severity, Waiver};
