//! The resource types, from which `crds/` is generated.

mod approval;
mod attempt;
mod bound;
mod crd;
mod data;
mod finding;
mod line;
mod moves;
mod period;
mod policy;
mod request;
mod rollback;
mod settings;
mod spec;
mod spelling;
mod status;
mod step;
mod summary;
mod target;
mod text;
mod version;
mod whole;

pub use approval::*;
pub use attempt::*;
pub use bound::{Bound, Reach};
pub use crd::definitions;
pub use data::*;
pub(crate) use finding::codes;
pub use finding::{Accept, Finding, Severity, Waiver};
pub use line::*;
pub use moves::*;
pub use period::Period;
pub use policy::*;
pub use request::*;
pub use rollback::*;
pub use settings::*;
pub use spec::*;
pub use spelling::{read_policy, read_upgrade, respell_upgrade};
pub use status::*;
pub use step::*;
pub use summary::*;
pub use target::*;
pub use text::shorten;
pub use version::{SecretKeyRef, Version, minor_version, short_name};
pub use whole::read_whole;

/// The schema of an object that the API server stores as it is.
fn free_form(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
