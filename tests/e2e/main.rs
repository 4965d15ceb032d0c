//! Tests against real Kubernetes, Flink and S3. `make e2e` starts those and runs this.

#[macro_use]
mod harness;

mod plain_flink;
mod session;
mod session_failures;
mod session_refusals;
