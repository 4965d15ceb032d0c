//! Object stores, local files and downloads.

mod access;
mod clients;
mod connectors;
mod copy;
mod download;
mod error;
mod local;
mod location;
mod moved;
mod objects;
mod read;
mod sample;
mod snapshot;
pub mod tenants;
#[cfg(test)]
mod tests;
mod verify;

use std::sync::Arc;

pub use access::{Access, outside};
pub use error::{Error, ErrorKind};
pub use location::Location;
pub use objects::Entry;
pub use snapshot::{Damage, Depth, Loaded};
pub use tenants::Tenant;

use clients::Clients;

/// Reaches whatever `Access` allows. Clones share their connections and credentials.
#[derive(Clone)]
pub struct Storage {
    access: Access,
    clients: Arc<Clients>,
}

impl Storage {
    pub fn new(access: Access) -> Self {
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::with_environment(access, environment)
    }

    fn with_environment(
        access: Access,
        environment: impl Iterator<Item = (String, String)>,
    ) -> Self {
        Self { access, clients: Arc::new(Clients::new(environment)) }
    }

    /// The same, for one namespace's upgrade and within what its policies allow.
    pub fn within(&self, tenant: Tenant, bounds: &[crate::api::Bound]) -> Self {
        Self { access: self.access.within(tenant, bounds), clients: self.clients.clone() }
    }

    pub fn access(&self) -> &Access {
        &self.access
    }
}
