//! Tests against real Kubernetes, Flink and S3. `make e2e` starts those and runs this.
//! Those that need real pods are ignored there, and run by `make e2e-node`.

#[macro_use]
mod harness;

mod apache;
mod application;
mod bench;
mod chart;
mod chart_values;
mod check;
mod data;
mod disruptions;
mod edits;
mod entries;
mod fleet;
mod going_back;
mod input;
mod large_state;
mod life;
mod lost_history;
mod manifests;
mod manual;
mod meaning;
mod monitoring;
mod moves;
mod plain_flink;
mod policy;
mod probe;
mod promises;
mod replicas;
mod rest_access;
mod secrets;
mod session;
mod session_failures;
mod session_refusals;
mod session_requests;
mod settings;
mod standby_job_managers;
mod sweep;
mod table;
mod takeover;
mod versions;
