//! Clients for the systems that a job reads and writes. They only ever read.

mod iceberg;
mod kafka;

pub use iceberg::Catalog;
pub use kafka::{Kafka, Login, tls_settings};
