//! The moves that give a release's state back to the version before it, and to earlier ones.

use super::{accept, report};
use crate::api::{
    Accept, Attempt, Line, MatchState, Move, Purpose, Role, SnapshotRef, Stage, Undo,
};
use crate::gate::{self, Moved};

/// Each run of a line may have one. Without it, the gate refuses what it would have put right.
const MOST_BYTES: usize = 16 << 10;

/// Of the release that the gate is judging.
pub fn plan(attempt: &Attempt, moved: &Moved) -> Undo {
    let is_mutual = |it: &&Accept| gate::UNCHECKED.iter().any(|code| code.as_ref() == it.code);
    let accept = Vec::from_iter(attempt.inputs.accept.iter().filter(is_mutual).cloned());
    let undo = Undo {
        leads_to: String::new(),
        moves: moved.moves.reversed(moved.unmoved()),
        by_plan: attempt.inputs.match_state == MatchState::ByPlan,
        used_up: accept::digests(&attempt.inputs.move_state, &accept),
        accept,
    };
    if report::size(&undo) > MOST_BYTES { Undo::default() } else { undo }
}

/// For the run that the attempt is about to start from `savepoint`.
pub fn of_next_run(line: &Line, attempt: &Attempt, savepoint: Option<&SnapshotRef>) -> Undo {
    let last = || line.runs.iter().rposition(|run| run.stage != Stage::Planned);
    let Some(index) = savepoint.and_then(|it| line.writer_of(it)).or_else(last) else {
        return Undo::default();
    };
    let (source, own) = (&line.runs[index], attempt.undo.clone());
    let known = line.runs[..=index].iter().rfind(|run| run.version.is_some()).unwrap_or(source);
    match attempt.role {
        Role::New if attempt.purpose == Purpose::Revert => own,
        Role::New if !known.runs(&attempt.inputs.to) && source.worked() => {
            Undo { leads_to: known.job_id.clone(), ..own }
        }
        // No rollback leads to a version that never worked.
        Role::New if !source.worked() => own.then(&source.undo),
        _ => source.undo.clone(),
    }
}

impl Undo {
    /// Goes back by this one and then by `next`, in one move.
    pub fn then(mut self, next: &Self) -> Self {
        let earlier = Vec::from_iter(next.moves.iter().map(|it| as_saved(&self.moves, it)));
        for entry in earlier {
            self.moves.retain(|known| subject(known) != subject(&entry));
            self.moves.push(entry);
        }
        self.accept.extend_from_slice(&next.accept);
        self.used_up.extend_from_slice(&next.used_up);
        let both =
            Self { leads_to: next.leads_to.clone(), by_plan: self.by_plan || next.by_plan, ..self };
        if report::size(&both) > MOST_BYTES { Self::default() } else { both }
    }
}

/// What an entry decides on. Of two for the same, the later one holds.
fn subject(entry: &Move) -> impl PartialEq {
    let renames = (entry.to_operator.is_some(), entry.to_state.is_some());
    (&entry.operator, &entry.state, &entry.field, entry.rekey, renames)
}

/// The entry with the names that its state has before the `first` moves.
fn as_saved(first: &[Move], entry: &Move) -> Move {
    let giver = first.iter().find(|it| it.to_operator.as_ref() == Some(&entry.operator));
    let operator = giver.map_or(&entry.operator, |it| &it.operator).clone();
    let own = || first.iter().filter(|it| it.operator == operator);
    let renamed = own().find(|it| it.to_state.is_some() && it.to_state == entry.state);
    let state = renamed.map_or(&entry.state, |it| &it.state).clone();
    let last_name = entry.field.as_ref().and_then(|it| it.rsplit('.').next());
    let is_field = |it: &&Move| {
        it.state == state && it.to_field.is_some() && it.to_field.as_deref() == last_name
    };
    let field = own().find(is_field).map_or(&entry.field, |it| &it.field).clone();
    let to_state = entry.to_state.clone().filter(|name| Some(name) != state.as_ref());
    Move { operator, state, to_state, field, ..entry.clone() }
}

#[test]
fn two_releases_are_undone_in_one_move() {
    use serde_json::json;
    let undo = |moves: serde_json::Value| {
        let mut moves = moves.as_array().unwrap().clone();
        moves.iter_mut().for_each(|it| it["reason"] = json!(""));
        Undo { moves: serde_json::from_value(moves.into()).unwrap(), ..Undo::default() }
    };
    let third = undo(json!([
        {"operator": "c", "toOperator": "b"},
        {"operator": "c", "state": "z", "toState": "y"},
        {"operator": "c", "state": "z", "field": "in.three", "toField": "two"},
    ]));
    let second = undo(json!([
        {"operator": "b", "toOperator": "a"},
        {"operator": "b", "state": "y", "toState": "x"},
        {"operator": "b", "state": "y", "field": "in.two", "toField": "one"},
        {"operator": "other", "rekey": true},
    ]));
    let both = undo(json!([
        {"operator": "c", "toOperator": "a"},
        {"operator": "c", "state": "z", "toState": "x"},
        {"operator": "c", "state": "z", "field": "in.three", "toField": "one"},
        {"operator": "other", "rekey": true},
    ]));
    assert_eq!(third.then(&second), both);
}
