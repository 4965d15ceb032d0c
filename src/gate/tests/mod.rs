//! The rules on made-up jobs. The upgrade table tries them on real ones.

mod data;
mod entries;
mod formats;
mod going_back;
mod meaning;
mod moves;
mod operators;
mod states;
mod unseen;
mod waivers;

use std::collections::{BTreeMap, BTreeSet};

use super::upgrade::is_keyed;
use super::*;
use crate::api::{MatchState, Move, Severity};
use crate::savepoint::StateKind::{self, *};
use crate::savepoint::{
    KeyedLayout, OperatorId, Progress, SavedOperator, SavedState, SnapshotKind,
};

const NONE: [&str; 0] = [];
const TIMERS: &str = "_timer_state/event_user-timers";

/// A keyed function whose class and name are its uid.
fn function(uid: &str, states: &[(&str, StateKind)]) -> Operator {
    let declare = |&(name, kind): &(&str, StateKind)| DeclaredState {
        name: name.into(),
        kind,
        value_type: "Long".into(),
        origin: Origin::StartUp,
        needs_its_classes: false,
    };
    Operator {
        id: OperatorId::from_uid(uid),
        uid: Some(uid.into()),
        uid_hash: None,
        name: uid.into(),
        role: OperatorRole::Transform,
        class: "org.apache.flink.StreamMap".into(),
        user_class: Some(format!("shop.{uid}")),
        connector: None,
        keyed: states.iter().any(|(_, kind)| is_keyed(*kind)),
        async_state: false,
        has_coordinator: false,
        unstable_id: false,
        unchecked: None,
        declared: states.iter().map(declare).collect(),
        registers_late: false,
        restore_failure: None,
        fingerprint: None,
        channels: None,
        handles_timers: true,
        sets_timers: true,
        saved: Vec::new(),
        key: None,
        unreadable: None,
        meaning: None,
        readings: Readings::default(),
        inputs: Vec::new(),
        step: uid.into(),
        convertible: Vec::new(),
        conversion: None,
        own_id: None,
        is_chosen: false,
    }
}

fn counter() -> Operator {
    function("count", &[("seen", Value)])
}

fn source() -> Operator {
    let operator = function("src", &[(connectors::READER_STATE, OperatorList)]);
    Operator { role: OperatorRole::Source, has_coordinator: true, ..operator }
}

/// Without a uid, at a place in the graph that decides its ID.
fn at(place: u8, operator: Operator) -> Operator {
    Operator { id: OperatorId([place; 16]), uid: None, ..operator }
}

/// An upgrade of a job that starts out unchanged.
struct Setup {
    snapshot: Snapshot,
    old: Option<Description>,
    new: Description,
    waivers: Vec<Waiver>,
    abandoned: Vec<Waiver>,
    format: Option<Format>,
    moves: Vec<Move>,
    matching: MatchState,
    goes_back: bool,
}

impl Setup {
    fn new() -> Self {
        Self::of(vec![source(), counter()])
    }

    fn of(operators: Vec<Operator>) -> Self {
        let snapshot = Snapshot {
            metadata_version: 4,
            kind: Some(SnapshotKind::CanonicalSavepoint),
            operators: operators.iter().map(save).collect(),
            ..Snapshot::default()
        };
        let job = describe(&snapshot, operators);
        let (waivers, abandoned) = (Vec::new(), Vec::new());
        Self {
            snapshot,
            old: Some(job.clone()),
            new: job,
            waivers,
            abandoned,
            format: None,
            moves: Vec::new(),
            matching: MatchState::ById,
            goes_back: false,
        }
    }

    fn to(self, operators: Vec<Operator>) -> Self {
        Self { new: describe(&self.snapshot, operators), ..self }
    }

    /// Replaces the operator after the source.
    fn with_second(self, operator: Operator) -> Self {
        self.to(vec![source(), operator])
    }

    fn without_old(self) -> Self {
        Self { old: None, ..self }
    }

    fn waive(mut self, operator: &str, state: Option<&str>) -> Self {
        let (operator, state) = (operator.into(), state.map(String::from));
        self.waivers.push(Waiver { operator, state, reason: "a test".into() });
        self
    }

    fn new_op(&mut self, index: usize) -> &mut Operator {
        &mut self.new.vertices[index].operators[0]
    }

    fn old_op(&mut self, index: usize) -> &mut Operator {
        &mut self.old.as_mut().unwrap().vertices[index].operators[0]
    }

    fn ask<T>(&self, question: impl FnOnce(&Case) -> T) -> T {
        let report = |job: &Description| Report::Described(Box::new(job.clone()));
        question(&Case {
            snapshot: &self.snapshot,
            new: &report(&self.new),
            old: self.old.as_ref().map(report).as_ref(),
            waivers: &self.waivers,
            abandoned: &self.abandoned,
            format: self.format,
        })
    }

    fn moved<T>(&self, question: impl FnOnce(Moved) -> T) -> T {
        let wishes = Wishes {
            entries: &self.moves,
            matching: self.matching,
            goes_back: self.goes_back,
            stale: &[],
        };
        self.ask(|case| question(Moved::new(*case, wishes)))
    }

    fn findings(&self) -> Vec<Finding> {
        self.moved(|moved| moved.judge())
    }

    fn codes(&self, severity: Severity) -> Vec<String> {
        let findings = self.findings().into_iter();
        findings.filter(|finding| finding.severity == severity).map(|f| f.code).collect()
    }

    fn errors(&self) -> Vec<String> {
        self.codes(Severity::Error)
    }

    /// Of an upgrade that passes.
    #[track_caller]
    fn warnings(&self) -> Vec<String> {
        assert_eq!(self.errors(), NONE);
        self.codes(Severity::Warning)
    }

    /// The message and fix of the only error.
    #[track_caller]
    fn refusal(&self, code: &str) -> String {
        assert_eq!(self.errors(), [code]);
        let finding = self.findings().remove(0);
        format!("{} {}", finding.message, finding.fix.unwrap())
    }
}

fn save(operator: &Operator) -> SavedOperator {
    let states = |keyed: bool| -> BTreeMap<String, SavedState> {
        let all = operator.declared.iter().filter(|state| is_keyed(state.kind) == keyed);
        let saved = |kind| SavedState { kind, asynchronous: false, value_serializer: None };
        all.map(|state| (state.name.clone(), saved(state.kind))).collect()
    };
    SavedOperator {
        id: operator.id,
        uid: None,
        name: None,
        parallelism: 1,
        max_parallelism: 128,
        progress: Progress::Running,
        has_state: !operator.declared.is_empty(),
        has_coordinator_state: operator.has_coordinator,
        coordinator_state_bytes: 0,
        state_bytes: 0,
        has_channel_state: false,
        has_raw_keyed_state: false,
        keyed_layout: operator.keyed.then_some(KeyedLayout::Canonical),
        key_serializer: None,
        keyed_states: states(true),
        keyed_states_complete: true,
        operator_states: states(false),
        keyed_headers: BTreeSet::new(),
        operator_headers: BTreeSet::new(),
    }
}

/// What the probe would say of a straight pipeline with no chains.
fn describe(snapshot: &Snapshot, operators: Vec<Operator>) -> Description {
    let vertex = |(index, mut operator): (usize, Operator)| {
        let id = operator.uid_hash.unwrap_or(operator.id);
        let saved = snapshot.operators.iter().filter(|saved| saved.id == id);
        let states = saved.flat_map(|s| s.keyed_states.iter().chain(&s.operator_states));
        let facts = |(name, state): (&String, &SavedState)| SavedStateFacts {
            name: name.clone(),
            kind: state.kind,
            value_type: "Long".into(),
            mentioned: upgrade::declares(&operator, name),
            clue: None,
            serializers: Vec::new(),
        };
        operator.saved = states.map(facts).collect();
        if operator.role != OperatorRole::Transform {
            operator.unchecked = Some(Unchecked::Connector);
        }
        if connectors::is_framework(&operator) {
            operator.declared.clear();
        } else if operator.unchecked.is_some() || operator.registers_late {
            operator.declared.iter_mut().for_each(|state| state.origin = Origin::Code);
        }
        let input = index.checked_sub(1).map(|vertex| Input { vertex, all_to_all: true });
        let (inputs, operators) = (input.into_iter().collect(), vec![operator]);
        Vertex { parallelism: 1, inputs, operators, ..Vertex::default() }
    };
    Description {
        flink_version: "1.20.5".into(),
        streaming: true,
        rehearsed: true,
        vertices: operators.into_iter().enumerate().map(vertex).collect(),
        ..Description::default()
    }
}

#[test]
fn an_unchanged_job_passes_in_silence() {
    let setup = Setup::new();
    assert_eq!(setup.findings(), []);
    assert_eq!(setup.ask(judge_rollback), []);
}

#[test]
fn a_version_that_could_not_be_described_is_refused_in_either_direction() {
    for (report, code) in [
        (Report::ProgramFailed { error: "boom".into() }, "ProgramFailed"),
        (Report::Unavailable { error: "boom".into() }, "ProbeUnavailable"),
    ] {
        let forward = Setup::new().ask(|case| judge(&Case { new: &report, ..*case }));
        let back = Setup::new().ask(|case| judge_rollback(&Case { old: Some(&report), ..*case }));
        assert_eq!([&forward[0].code, &back[0].code], [code, "RollbackImpossible"]);
        assert!(forward[0].is_error() && back[0].message.contains("boom"));
    }
}

#[test]
fn each_restore_setting_has_its_code_under_either_name() {
    let codes = |key, value| -> Vec<String> {
        restore_settings("here", [(key, value)].into_iter()).into_iter().map(|f| f.code).collect()
    };
    for (key, value, code) in [
        ("execution.savepoint.path", "", "RestorePathSet"),
        ("execution.state-recovery.path", "s3://x", "RestorePathSet"),
        ("execution.savepoint.ignore-unclaimed-state", "TRUE", "UnclaimedStateIgnored"),
        (" execution.state-recovery.ignore-unclaimed-state", "true", "UnclaimedStateIgnored"),
        ("execution.savepoint-restore-mode", "LEGACY", "ClaimModeSet"),
        ("execution.state-recovery.claim-mode", "CLAIM", "ClaimModeSet"),
        (
            "execution.state-recovery.without-channel-state.checkpoint-id",
            "7",
            "ChannelStateIgnored",
        ),
        ("$internal.pipeline.job-id", "0", "JobIdFixed"),
    ] {
        assert_eq!(codes(key, value), [code]);
    }
    assert_eq!(codes("execution.state-recovery.claim-mode", "no_claim"), NONE);
    assert_eq!(codes("execution.savepoint.ignore-unclaimed-state", "false"), NONE);
    assert_eq!(codes("execution.checkpointing.savepoint-dir", "s3://x"), NONE);

    let mut setup = Setup::new();
    setup.new.restore_settings.insert("execution.savepoint.path".into(), "/x".into());
    assert!(setup.refusal("RestorePathSet").contains("the job's code"));
}

#[test]
fn a_rollback_needs_the_version_that_wrote_the_savepoint() {
    for wrong in [function("other", &[("seen", Value)]), function("count", &[("other", Value)])] {
        let mut setup = Setup::new().waive("count", Some("unrelated"));
        setup.old = Some(describe(&setup.snapshot, vec![source(), wrong]));
        let findings = setup.ask(judge_rollback);
        let fix = findings[0].fix.as_ref().unwrap();
        assert!(findings.len() == 1 && fix.contains("`from`") && fix.contains("onFailure: Hold"));
    }
}

#[test]
fn the_comparison_pairs_saved_and_declared_states() {
    let setup = Setup::of(vec![source(), counter(), function("gone", &[("old", Map)])])
        .with_second(function("count", &[("seen", Value), ("fresh", List), (TIMERS, Timers)]));
    let rows = setup.ask(compare);
    let shape: Vec<_> = (rows.iter())
        .map(|row| (&*row.operator, &*row.state, row.saved.is_some(), row.new.is_some()))
        .collect();
    let expected = [
        ("src", connectors::READER_STATE, true, false),
        ("count", "seen", true, true),
        ("count", "fresh", false, true),
        ("gone", "old", true, false),
    ];
    assert_eq!(shape, expected);
    assert!(rows[0].unchecked && rows[1..].iter().all(|row| !row.unchecked));
}
