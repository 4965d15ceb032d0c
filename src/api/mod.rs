//! The resource types, from which `crds/` is generated.

mod attempt;
mod crd;
mod finding;
mod period;
mod request;
mod spec;
mod status;
mod target;
mod version;

pub use attempt::*;
pub use crd::definition;
pub(crate) use finding::codes;
pub use finding::{Finding, Severity, Waiver};
pub use period::Period;
pub use request::*;
pub use spec::*;
pub use status::*;
pub use target::*;
pub use version::Version;

/// The schema of an object that the API server stores as it is.
fn free_form(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
