//! `savegate diff`: whether two snapshots have the same operators and states.

use std::collections::BTreeMap;
use std::process::ExitCode;

use serde::Serialize;

use super::output::{self, Format, printable, table};
use super::place::locate;
use super::summary::{Operator, State, headline};
use crate::savepoint::{OperatorId, Snapshot};
use crate::storage::{Access, Depth, Loaded, Storage};

#[derive(clap::Args)]
pub struct Diff {
    /// A savepoint or checkpoint: a local path or a URI
    a: String,
    /// The one to compare it with
    b: String,
    /// How to print the differences
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Default, Serialize)]
struct Comparison {
    differences: Vec<Difference>,
    /// Operators whose keyed states are not all known on both sides.
    incomplete: Vec<OperatorId>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Difference {
    change: Change,
    operator_id: Option<OperatorId>,
    uid: Option<String>,
    state: Option<String>,
    a: Option<String>,
    b: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
enum Change {
    OperatorAdded,
    OperatorRemoved,
    /// Whether the operator has state, has none, or has finished.
    OperatorChanged,
    ParallelismChanged,
    MaxParallelismChanged,
    KeyTypeChanged,
    StateAdded,
    StateRemoved,
    StateChanged,
    MasterStateAdded,
    MasterStateRemoved,
}

impl Diff {
    pub async fn run(self) -> ExitCode {
        let (a, b) = match (locate(&self.a), locate(&self.b)) {
            (Ok(a), Ok(b)) => (a, b),
            (Err(error), _) | (_, Err(error)) => return output::bad_usage(error),
        };
        let storage = Storage::new(Access::everything());
        let read = |location| storage.read_snapshot(location, Depth::Headers);
        let (a, b) = match tokio::join!(read(&a), read(&b)) {
            (Ok(a), Ok(b)) => (a, b),
            (Err(error), _) | (_, Err(error)) => return output::failure(error),
        };
        let comparison = Comparison::new(&a.snapshot, &b.snapshot);
        let code = ExitCode::from(u8::from(!comparison.differences.is_empty()));
        self.output.print(&comparison, || comparison.text(&a, &b), code)
    }
}

impl Comparison {
    fn new(a: &Snapshot, b: &Snapshot) -> Self {
        let mut comparison = Self::default();
        let operators = [a, b].map(|side| side.operators.iter().map(Operator::new));
        for sides in pair(operators, |operator| operator.id) {
            comparison.operator(sides[0].as_ref(), sides[1].as_ref());
        }
        for sides in pair([a, b].map(|side| &side.master_states), |name| *name) {
            let (change, name) = match sides {
                [Some(name), None] => (Change::MasterStateRemoved, name),
                [None, Some(name)] => (Change::MasterStateAdded, name),
                _ => continue,
            };
            let (state, [a, b]) = (Some(name.clone()), sides.map(|side| side.cloned()));
            let difference = Difference { change, operator_id: None, uid: None, state, a, b };
            comparison.differences.push(difference);
        }
        comparison
    }

    fn operator(&mut self, a: Option<&Operator>, b: Option<&Operator>) {
        let sides = [a, b];
        let Some(id) = a.or(b).map(|operator| operator.id) else { return };
        let uid = sides.iter().flatten().find_map(|operator| operator.uid);
        let mut note = |change, state: Option<&str>, [a, b]: [Option<String>; 2]| {
            if a != b {
                let (uid, state) = (uid.map(String::from), state.map(String::from));
                self.differences.push(Difference {
                    change,
                    operator_id: Some(id),
                    uid,
                    state,
                    a,
                    b,
                });
            }
        };
        let both = |show: fn(&Operator) -> String| sides.map(|side| side.map(show));
        match sides {
            [Some(a), Some(b)] => {
                note(Change::OperatorChanged, None, both(holdings));
                note(Change::ParallelismChanged, None, both(|o| o.parallelism.to_string()));
                note(Change::MaxParallelismChanged, None, both(|o| o.max_parallelism.to_string()));
                if a.key_type.is_some() && b.key_type.is_some() {
                    note(Change::KeyTypeChanged, None, [a.key_type.clone(), b.key_type.clone()]);
                }
            }
            [Some(_), None] => note(Change::OperatorRemoved, None, both(holdings)),
            _ => note(Change::OperatorAdded, None, both(holdings)),
        }
        let complete = sides.map(|side| side.is_none_or(|operator| operator.keyed_states_complete));
        let states = sides.map(|side| side.into_iter().flat_map(|operator| &operator.states));
        for states in pair(states, |state| (state.name, state.keyed)) {
            // What an incomplete list lacks may still be there.
            let (change, state) = match states {
                [Some(state), None] if complete[1] || !state.keyed => (Change::StateRemoved, state),
                [None, Some(state)] if complete[0] || !state.keyed => (Change::StateAdded, state),
                [Some(a), Some(b)] if a.kind != b.kind => (Change::StateChanged, a),
                [Some(a), Some(b)] if a.value_type.is_some() && b.value_type.is_some() => {
                    (Change::StateChanged, a)
                }
                _ => continue,
            };
            note(change, Some(state.name), states.map(|side| side.map(describe)));
        }
        if complete != [true, true] {
            self.incomplete.push(id);
        }
    }

    fn text(&self, a: &Loaded, b: &Loaded) -> String {
        let side = |name, loaded: &Loaded| {
            let path = printable(&loaded.directory.to_string());
            format!("{name}: {path}\n   {}\n", headline(&loaded.snapshot))
        };
        let mut text = side("A", a) + &side("B", b) + "\n";
        if self.differences.is_empty() {
            text += "No differences in operators or states.\n";
        } else {
            let rows = self.differences.iter().map(Difference::row);
            text += &table(["CHANGE", "OPERATOR", "STATE", "A", "B"], rows);
        }
        for id in &self.incomplete {
            text += &format!(
                "Incomplete: operator {id} may have keyed states that were not compared.\n"
            );
        }
        text
    }
}

impl Difference {
    fn row(&self) -> [String; 5] {
        let operator = self.uid.clone().or(self.operator_id.map(String::from));
        [
            Some(format!("{:?}", self.change)),
            operator,
            self.state.clone(),
            self.a.clone(),
            self.b.clone(),
        ]
        .map(|cell| cell.unwrap_or_else(|| "-".into()))
    }
}

/// Matches the items of two sides by key, in the order of the keys.
fn pair<T, K: Ord>(
    sides: [impl IntoIterator<Item = T>; 2],
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = [Option<T>; 2]> {
    let mut pairs: BTreeMap<K, [Option<T>; 2]> = BTreeMap::new();
    for (side, items) in sides.into_iter().enumerate() {
        for item in items {
            let pair = pairs.entry(key(&item)).or_default();
            pair[side] = Some(item);
        }
    }
    pairs.into_values()
}

fn holdings(operator: &Operator) -> String {
    match operator {
        Operator { fully_finished: true, .. } => "finished",
        Operator { has_state: true, .. } => "stateful",
        _ => "stateless",
    }
    .into()
}

fn describe(state: &State) -> String {
    format!("{:?} of {}", state.kind, state.value_type.as_deref().unwrap_or("?"))
}
