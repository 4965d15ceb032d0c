//! What the status, the probe and the snapshots tell about an attempt.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::{AttemptFacts, ConnectorFacts, OperatorFacts, Record, ResourceName, TableLink};
use crate::api::{Attempt, Cutover, Outcome, PhaseStart, SnapshotRef, Spec, Status};
use crate::gate::{Description, Operator, OperatorRole, TableView};
use crate::upgrade::{Resource, attempt_id};

/// Sinks that commit with a checkpoint, whatever their settings.
const TRANSACTIONAL: [&str; 3] = [".FileSink", ".IcebergSink", ".IcebergFilesCommitter"];

pub fn name_of(resource: &Resource) -> ResourceName {
    let Resource { namespace, name, uid, .. } = resource;
    ResourceName { namespace: namespace.clone(), name: name.clone(), uid: uid.clone() }
}

/// The record of the latest attempt in `status`, with nothing in it yet.
pub fn blank(resource: &Resource, status: &Status, started_at: MicroTime) -> Record {
    let id = format!("attempt-{}", attempt_id(resource, status.attempts));
    Record::new(id, name_of(resource), started_at)
}

impl Record {
    pub fn take_spec(&mut self, spec: &Spec, status: &Status) {
        self.owner.clone_from(&spec.owner);
        self.target = Some(spec.target.clone());
        self.line = status.line.as_ref().map(|line| line.path.clone());
        let named = spec.target.session.as_ref().and_then(|session| session.job_name.clone());
        let found = status.job.as_ref().map(|job| job.name.clone()).filter(|it| !it.is_empty());
        self.job_name = found.or(named).or(self.job_name.take());
    }

    /// `ending` is `None` while the attempt is under way.
    pub fn take_status(
        &mut self,
        spec: &Spec,
        attempt: Option<&Attempt>,
        status: &Status,
        ending: Option<&Outcome>,
    ) {
        self.take_spec(spec, status);
        self.outcome = status.phase.map(|phase| format!("{phase:?}")).unwrap_or_default();
        if let Some(ready) = status.conditions.first() {
            (self.reason, self.message) = (ready.reason.clone(), ready.message.clone());
        }
        let facts = self.attempt.get_or_insert_default();
        facts.number = status.attempts;
        facts.generation = status.observed_generation;
        facts.findings.clone_from(&status.findings);
        facts.job_id.clone_from(&status.job_id);
        facts.to = Some(spec.to.clone());
        facts.from = facts.from.take().or(spec.from.clone());
        facts.waivers.clone_from(&spec.drop_state);
        facts.accepts.clone_from(&spec.accept);
        facts.move_state.clone_from(&spec.move_state);
        facts.moves = status.moves.clone().filter(|_| attempt.is_some()).or(facts.moves.take());
        attempt.inspect(|attempt| facts.take_attempt(attempt));
        if let Some(ending) = ending {
            self.ended_at = Some(ending.ended_at.clone());
            facts.previous_job_id.clone_from(&ending.previous_job_id);
            facts.downtime = ending.downtime;
            facts.approvers.clone_from(&ending.approvers);
            facts.phases.retain(|start| start.phase != ending.phase);
            facts.phases.push(PhaseStart { phase: ending.phase, at: ending.ended_at.clone() });
        }
    }

    /// Such a savepoint leaves the phase and the findings of the last attempt as they are.
    pub fn take_request(&mut self, savepoint: &SnapshotRef, now: Timestamp) {
        (self.outcome, self.reason) = ("SavepointTaken".to_owned(), "Requested".to_owned());
        self.message = format!("A person asked for the savepoint {}.", savepoint.path);
        self.ended_at = Some(now.into());
        self.attempt.get_or_insert_default().findings.clear();
    }

    pub fn take_description(&mut self, job: &Description) {
        let operators = || job.vertices.iter().flat_map(|vertex| &vertex.operators);
        self.connectors = operators().filter_map(connector).collect();
        let facts = self.attempt.get_or_insert_default();
        facts.restart_strategy = Some(job.recovery.restart_strategy.clone());
        facts.checkpoint_root.clone_from(&job.recovery.checkpoint_root);
        let declared = |operator: &Operator| OperatorFacts {
            id: operator.id.to_string(),
            uid: operator.uid.clone(),
            name: Some(operator.name.clone()),
            states: operator.declared.iter().map(|state| state.name.clone()).collect(),
            state_bytes: None,
        };
        facts.new_operators = operators().map(declared).collect();
    }

    /// A split that is gone has been read to its end.
    pub fn compare_positions(&mut self) {
        let (Some(before), Some(after)) = (&self.snapshot, &self.next_snapshot) else { return };
        let later = after.connectors.source_positions.iter();
        let later: HashMap<_, _> =
            later.map(|it| ((it.operator, it.item.split()), it.item.progress())).collect();
        let earlier = before.connectors.source_positions.iter();
        let onward = earlier.filter_map(|it| {
            Some(*later.get(&(it.operator, it.item.split()))? >= it.item.progress())
        });
        self.offsets_carried_on = onward.reduce(|all, this| all && this);
    }

    pub fn link_tables(&mut self, tables: &[TableView]) {
        let snapshot = self.snapshot.as_ref();
        let restored = snapshot.and_then(|it| it.reference.checkpoint_id).unwrap_or(i64::MAX);
        let operators = snapshot.iter().flat_map(|it| &it.operators);
        let ids: Vec<_> = operators.map(|operator| operator.id.clone()).collect();
        let link = |table: &TableView| {
            let held = table.commits_of(&ids).find(|commit| commit.checkpoint_id <= restored);
            let later = table.commits_of(&ids).take_while(|it| it.checkpoint_id > restored);
            TableLink {
                table: table.name.clone(),
                location: table.location.clone(),
                snapshot_id: held.map(|commit| commit.snapshot_id.to_string()),
                checkpoint_id: held.map(|commit| commit.checkpoint_id),
                next_snapshot_id: later.last().map(|commit| commit.snapshot_id.to_string()),
            }
        };
        self.tables = tables.iter().map(link).collect();
    }
}

impl AttemptFacts {
    fn take_attempt(&mut self, attempt: &Attempt) {
        self.purpose = Some(attempt.purpose);
        self.from = attempt.previous.clone().or(self.from.take());
        self.previous_job_id.clone_from(&attempt.old_job_id);
        self.started_job_ids = vec![attempt.new_job_id.clone(), attempt.rollback_job_id.clone()];
        self.directory = Some(attempt.directory.clone());
        self.phases.clone_from(&attempt.phases);
        self.expected_downtime = attempt.expected_downtime;
        self.cutover = Some(attempt.cutover).filter(|it| *it == Cutover::Checkpoint);
        self.approvers.clone_from(&attempt.approvers);
    }
}

fn connector(operator: &Operator) -> Option<ConnectorFacts> {
    let class = operator.user_class.as_ref().unwrap_or(&operator.class);
    let is_transactional = TRANSACTIONAL.iter().any(|name| class.ends_with(name));
    let is_source = matches!(operator.role, OperatorRole::Source | OperatorRole::LegacySource);
    // The helpers of a sink hold no sink themselves.
    let is_sink = operator.role != OperatorRole::Transform && operator.user_class.is_some();
    let is_committer = operator.class.ends_with(".CommitterOperator");
    let settings = operator.connector.clone().unwrap_or_default();
    let usual = if is_transactional { "EXACTLY_ONCE" } else { "unknown" };
    (!is_committer && (is_source || is_sink || is_transactional)).then(|| ConnectorFacts {
        operator: operator.id.to_string(),
        name: operator.name.clone(),
        is_source,
        class: class.clone(),
        guarantee: settings.guarantee.unwrap_or(usual.to_owned()),
        servers: settings.servers,
        topics: settings.topics.unwrap_or_default(),
    })
}
