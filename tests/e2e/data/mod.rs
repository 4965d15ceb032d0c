//! Records, and the checks against real brokers and catalogs.

mod consumer;
mod fixes;
mod iceberg;
pub mod kafka;
mod lineage;
mod records;
pub mod servers;

use std::fs;

use serde_json::Value;

use crate::harness::upgrade::Status;
use crate::harness::{must, run, savegate};

/// The newest record, as it is in the bucket. It has to fit the schema.
#[track_caller]
fn last_record(status: &Status) -> Value {
    let path =
        status["lastRecord"]["path"].as_str().unwrap_or_else(|| panic!("no record in {status}"));
    let json = match path.strip_prefix("file://") {
        Some(file) => fs::read_to_string(file).unwrap(),
        None => must(run(savegate().args(["explain", path, "-o", "json"]))),
    };
    let record = serde_json::from_str(&json).unwrap();
    let schema = serde_json::from_str(include_str!("../../../docs/record.schema.json")).unwrap();
    let mut compiler = boon::Compiler::new();
    compiler.add_resource("record.json", schema).unwrap();
    let mut schemas = boon::Schemas::new();
    let index = compiler.compile("record.json", &mut schemas).unwrap();
    schemas.validate(&record, index).unwrap_or_else(|error| panic!("{error:#} in {record:#}"));
    record
}

#[track_caller]
fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}
