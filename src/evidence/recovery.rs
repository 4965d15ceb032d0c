//! What a recovery cost: time, and input that was read again.

use std::collections::BTreeMap;

use super::{Record, Replay};
use crate::api::{Period, SnapshotRef};
use crate::gate::Partition;
use crate::upgrade::JobHealth;

/// From the restored snapshot until the first that completed after it, or else until the job ran.
pub fn delay(restored: Option<&SnapshotRef>, health: &JobHealth) -> Option<Period> {
    let (since, next_id) = (restored?.taken_at.as_ref()?.0, restored?.checkpoint_id?);
    let later = health.completed.iter().filter(|it| it.snapshot.checkpoint_id > Some(next_id));
    Some(Period::between(since, later.map(|it| it.at).min().unwrap_or(health.changed_at)))
}

impl Record {
    /// `ends` is where each Kafka partition ended when the job failed.
    pub fn note_replay(&mut self, ends: &BTreeMap<Partition, i64>) {
        let positions = self.snapshot.iter().flat_map(|it| &it.connectors.source_positions);
        let replays = positions.filter(|held| held.subtask.is_some()).map(|held| Replay {
            operator: held.operator.to_string(),
            split: held.item.split(),
            from: held.item.progress().1,
            until: held.item.partition().and_then(|(it, n)| ends.get(&(it.into(), n)).copied()),
        });
        self.replayed = replays.collect();
    }
}
