//! What sinks are about to commit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{exactly, versioned};
use crate::savepoint::cursor::{Cursor, Result, fail};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Commit {
    Kafka {
        checkpoint_id: i64,
        transactional_id: String,
        producer_id: i64,
        epoch: i16,
    },
    File {
        checkpoint_id: i64,
        bucket: String,
        path: Option<String>,
        bytes: Option<i64>,
    },
    /// The table's snapshots name this job, and the last checkpoint that it committed.
    Iceberg {
        job_id: String,
        checkpoint_ids: Vec<i64>,
    },
}

impl std::fmt::Display for Commit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Kafka { transactional_id, .. } => write!(f, "transaction {transactional_id}"),
            Self::File { path: Some(path), .. } => write!(f, "file {path}"),
            Self::File { bucket, .. } => write!(f, "a file in bucket {bucket:?}"),
            Self::Iceberg { checkpoint_ids, .. } => {
                write!(f, "Iceberg files of {checkpoint_ids:?}")
            }
        }
    }
}

/// The state of a committer of the Sink V2 API.
pub(super) fn pending(input: &mut Cursor) -> Result<Vec<Commit>> {
    let mut commits = Vec::new();
    versioned(input, |_, input| {
        input.expect(&[0xb9, 0x1f, 0x25, 0x2c], "a collector of committables")?;
        each(input, |version, input| {
            let checkpoint_id = input.i64()?;
            let _subtasks = input.take(if version >= 1 { 4 } else { 0 })?;
            each(input, |version, input| subtask(version, input, checkpoint_id, &mut commits))
        })
    })?;
    Ok(commits)
}

fn subtask(version: i32, input: &mut Cursor, checkpoint: i64, all: &mut Vec<Commit>) -> Result<()> {
    let _subtask = input.take(if version >= 1 { 4 } else { 0 })?;
    each(input, |_, input| {
        let (_version, bytes) = (input.i32()?, input.blob()?);
        let layouts = [file, kafka, iceberg];
        let fit = |read: fn(&mut Cursor, i64) -> Result<Option<Commit>>| {
            exactly(Cursor::new(bytes), |input| read(input, checkpoint)).ok()
        };
        match layouts.into_iter().find_map(fit) {
            Some(commit) => all.extend(commit),
            None => return fail(input.offset(), "unknown committable"),
        }
        let _retries_and_status = input.take(8)?;
        Ok(())
    })?;
    let _counts = input.take(input.rest().len())?;
    Ok(())
}

/// A version, and a list of blocks that each have it.
fn each(input: &mut Cursor, mut read: impl FnMut(i32, &mut Cursor) -> Result<()>) -> Result<()> {
    let version = input.i32()?;
    (0..input.count("items", 4)?).try_for_each(|_| exactly(input.block()?, |it| read(version, it)))
}

fn kafka(input: &mut Cursor, checkpoint_id: i64) -> Result<Option<Commit>> {
    let (epoch, producer_id) = (input.u16()?.cast_signed(), input.i64()?);
    let transactional_id = input.utf()?.into_owned();
    if transactional_id.rsplit('-').take(2).any(|number| number.parse::<u64>().is_err()) {
        return fail(input.offset(), "no transactional ID of Flink's");
    }
    Ok(Some(Commit::Kafka { checkpoint_id, transactional_id, producer_id, epoch }))
}

/// `None` for one that only removes a leftover file.
fn file(input: &mut Cursor, checkpoint_id: i64) -> Result<Option<Commit>> {
    input.expect(&[0x1e, 0x76, 0x5c, 0x80], "a committable of FileSink")?;
    let bucket = input.utf()?.into_owned();
    let pending = match input.bool()? {
        true => Some((input.i32()?, input.block()?)),
        false => None,
    };
    let _to_clean_up = input.take(input.rest().len())?;
    let Some((version, mut file)) = pending else { return Ok(None) };
    let (mut path, mut bytes) = (None, None);
    if version >= 2 && file.eat(&[0x2c, 0x85, 0x3c, 0x89]) {
        path = if file.bool()? { Some(file.utf()?.into_owned()) } else { None };
        bytes = Some(file.i64()?);
    }
    Ok(Some(Commit::File { checkpoint_id, bucket, path, bytes }))
}

fn iceberg(input: &mut Cursor, _: i64) -> Result<Option<Commit>> {
    let (job_id, _operator) = (input.utf()?.into_owned(), input.utf()?);
    let (checkpoint_id, _manifests) = (input.i64()?, input.blob()?);
    if job_id.len() != 32 {
        return fail(input.offset(), "no job ID");
    }
    Ok(Some(Commit::Iceberg { job_id, checkpoint_ids: vec![checkpoint_id] }))
}

/// The checkpoints whose files Iceberg's FlinkSink has yet to commit.
pub(super) fn iceberg_checkpoints(input: &mut Cursor) -> Result<Vec<i64>> {
    let mut pending = Vec::new();
    for _ in 0..input.count("checkpoints", 9)? {
        let checkpoint_id = input.i64()?;
        if !input.bool()? && !input.blob()?.is_empty() {
            pending.push(checkpoint_id);
        }
    }
    Ok(pending)
}
