//! Carries a plan out on `_metadata`, and says what is left for the rewriter.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Moves;
use crate::gate::Description;
use crate::gate::upgrade::operators;
use crate::savepoint::{Connectors, Document, OperatorId, Snapshot, StateStream};

/// State to rewrite, apart from all other. `probe/src/dev/savegate/probe/Rewriter.java` reads it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    operator: OperatorId,
    keyed: bool,
    inputs: Vec<StateStream>,
    target: serde_json::Value,
    parallelism: i32,
    max_parallelism: i32,
    /// Only where the keys are dealt out anew.
    new_max_parallelism: Option<i32>,
}

/// What came of a task.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Rewritten {
    error: Option<String>,
    streams: Vec<StateStream>,
    /// How many entries, under the new name of their state.
    read: BTreeMap<String, u64>,
    written: BTreeMap<String, u64>,
}

impl Task {
    /// How many entries it has moved, if that is all of them.
    pub fn count(&self, result: &Rewritten) -> Result<u64, String> {
        let Rewritten { error, streams, read, written } = result;
        let wanted = match self.new_max_parallelism {
            Some(_) => Vec::from_iter(0..self.parallelism),
            None => self.inputs.iter().map(|input| input.subtask).collect(),
        };
        let is_beside = |stream: &StateStream| !stream.file.contains(['/', ':']);
        let why = match error {
            Some(error) => error.clone(),
            None if read != written => {
                format!("{read:?} entries were read, and {written:?} written")
            }
            None if streams.iter().map(|it| it.subtask).ne(wanted)
                || !streams.iter().all(is_beside) =>
            {
                "the job that rewrites it reported other subtasks or files than expected".to_owned()
            }
            None => return Ok(read.values().fold(0, |sum, count| sum.saturating_add(*count))),
        };
        Err(format!("The state of operator {} could not be rewritten: {why}.", self.operator))
    }
}

impl Moves {
    /// `directory` is that of the snapshot, as Flink spells it.
    pub fn tasks(
        &self,
        (document, snapshot, directory): (&Document, &Snapshot, &str),
        new: &Description,
    ) -> Result<Vec<Task>, String> {
        let mut tasks = Vec::new();
        for (id, rewrite) in &self.rewrites {
            let unknown = || format!("The probe has not said how to rewrite operator {id}.");
            let saved = snapshot.operators.iter().find(|it| it.id == *id).ok_or_else(unknown)?;
            let entry = document.operators.iter().find(|it| it.id == *id).ok_or_else(unknown)?;
            let after = self.id_after(*id);
            let mut heirs =
                operators(new).filter(|it| it.id == after || it.uid_hash == Some(after));
            let conversion = heirs.find_map(|heir| heir.conversion.as_ref()).ok_or_else(unknown)?;
            let task = |keyed, inputs| Task {
                operator: *id,
                keyed,
                inputs,
                target: conversion.target.clone(),
                parallelism: saved.parallelism,
                max_parallelism: saved.max_parallelism,
                new_max_parallelism: None,
            };
            let damaged = |error| format!("The handles of operator {id} are damaged {error}.");
            let keyed = entry.keyed_streams(directory).map_err(damaged)?;
            if rewrite.rekey {
                let new = *self.max_parallelism.get(id).unwrap_or(&saved.max_parallelism);
                tasks.push(Task { new_max_parallelism: Some(new), ..task(true, keyed) });
            } else if rewrite.has_keyed(saved) {
                tasks.extend(keyed.into_iter().map(|stream| task(true, vec![stream])));
            }
            if rewrite.has_lists(saved) {
                tasks.push(task(false, entry.operator_streams(directory).map_err(damaged)?));
            }
        }
        Ok(tasks)
    }

    /// Without the offsets of the topics that a move takes out.
    pub fn kept<'a>(&self, connectors: &'a Connectors) -> Cow<'a, Connectors> {
        let mut kept = Cow::Borrowed(connectors);
        for (id, topics) in &self.kafka_sources {
            let Some(topics) = topics else { continue };
            let is_listed = |(topic, _): (&str, i32)| topics.iter().any(|it| it == topic);
            let positions = &mut kept.to_mut().source_positions;
            positions.retain(|it| it.operator != *id || it.item.partition().is_none_or(is_listed));
        }
        kept
    }

    pub fn edit(
        &self,
        document: &mut Document,
        connectors: &Connectors,
        rewritten: &[(Task, Rewritten)],
    ) -> Result<(), String> {
        let connectors = self.kept(connectors);
        document.master_states.retain(|(hook, _)| !self.dropped_hooks.contains(hook));
        document.operators.retain(|entry| !self.dropped.contains(&entry.id));
        for entry in &mut document.operators {
            let id = entry.id;
            for (task, result) in rewritten.iter().filter(|(task, _)| task.operator == id) {
                result.streams.iter().for_each(|stream| match task.keyed {
                    true => entry.set_keyed_state(stream),
                    false => entry.set_operator_state(stream),
                });
            }
            if self.kafka_sources.contains_key(&id) {
                connectors.make_kafka_source(entry)?;
            }
            entry.max_parallelism =
                *self.max_parallelism.get(&id).unwrap_or(&entry.max_parallelism);
            if let Some(heir) = self.heirs.get(&id) {
                entry.relabel(heir.id, heir.uid.as_deref(), &heir.name);
            }
        }
        Ok(())
    }
}
