//! Whether `savegate check` agrees with a real restore, edit by edit. Needs no server.
//!
//! A case is one stateful operator in an old and a new form. The cases of a batch share two jars, a
//! snapshot and one check. Each is then restored alone, and judged by its output.
//!
//! The gate must refuse each case that crashes or loses a value, and give no warning for one that
//! is right. A case whose refusal prints a move is also moved and restored. With `EDITS_CACHE`,
//! each batch keeps its command in `check.sh`, the answer in `check.json`, and each case's output
//! in `real/`.

mod batch;
mod case;
mod check;
mod generate;
mod jars;
mod java;
mod moves;
mod real;
mod setup;
mod shape;
mod written;

use batch::Batch;
use setup::Setup;

/// The probe has a limit of time and memory for a whole job.
const MOST_IN_A_BATCH: usize = 50;

#[test]
fn some_on_flink_2_3() {
    let cases = written::data_stream().into_iter().chain(generate::cases(1, 8)).collect();
    assert_agreement([Batch::shared("quick", Setup::QUICK, cases)]);
}

/// `BATCHES` holds words that a batch's name must all contain.
#[test]
#[ignore = "slow: run `make edits`"]
fn every_batch() {
    let words = variable("BATCHES").unwrap_or_default();
    let mut batches: Vec<_> = Setup::all().into_iter().flat_map(batches).collect();
    batches.retain(|batch| words.split_whitespace().all(|word| batch.name.contains(word)));
    assert!(!batches.is_empty(), "no batch has all of {words:?} in its name");
    assert_agreement(batches);
}

fn batches(setup: Setup) -> Vec<Batch> {
    let number = |name, default| variable(name).map_or(default, |it| it.parse().expect(name));
    let generated = generate::cases(number("SEED", 1), number("COUNT", 100));
    let mut all = vec![Batch::shared("written", setup, written::data_stream())];
    for (i, cases) in generated.chunks(MOST_IN_A_BATCH).enumerate() {
        all.push(Batch::shared(&format!("generated{i}"), setup, cases.to_vec()));
    }
    // What these are about does not depend on the format.
    if setup.is_usual() {
        all.push(Batch::new("kryo", setup, "edits.Registered", written::registered()));
        all.push(Batch::new("sql", setup, "edits.Queries", written::queries()));
    }
    if setup.is_usual() && setup.on_heap() {
        let alone =
            |case: case::Case| Batch::new(&case.name.clone(), setup, "edits.Seconds", vec![case]);
        all.extend(written::seconds().into_iter().map(alone));
    }
    all
}

fn assert_agreement(batches: impl IntoIterator<Item = Batch>) {
    let disagreements: Vec<_> = batches.into_iter().flat_map(|batch| batch.run()).collect();
    let (count, table) = (disagreements.len(), disagreements.join("\n"));
    assert!(count == 0, "{count} disagreements:\n{table}");
}

/// `make` passes on an option that is not given as an empty one.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
