//! Whether a release can be taken back, and what that takes.

use serde_json::json;

use super::*;
use crate::api::FoundCheckpoints;

impl Setup {
    /// Its code and message.
    fn way_back(&self) -> String {
        let finding = self.moved(|moved| reversibility(&moved, &moved.judge())).unwrap();
        format!("{} {}", finding.code, finding.message)
    }

    fn back_to(self, operators: Vec<Operator>) -> Self {
        Self { goes_back: true, ..self.to(operators) }
    }
}

fn grown() -> Vec<Operator> {
    let counter = function("count", &[("seen", Value), ("last", Value)]);
    vec![source(), counter, function("dedup", &[("ids", Map)])]
}

#[test]
fn the_check_tells_which_of_three_kinds_a_release_is() {
    assert!(Setup::new().way_back().starts_with("Reversible "));
    let adding = Setup::new().to(grown()).way_back();
    assert!(adding.starts_with("ReversibleByDropping "), "{adding}");
    assert!(adding.contains("the state 'last' of 'count', operator 'dedup'"), "{adding}");

    let dropping = Setup::of(grown()).to(grown()[..2].to_vec()).waive("dedup", None).way_back();
    assert!(dropping.starts_with("OneWay ") && dropping.contains("StateDropped on 'dedup'"));
    let mut newer = Setup::new();
    newer.new.flink_version = "2.3.0".into();
    assert!(newer.way_back().contains("Flink 1.20.5 cannot read what Flink 2.3.0 writes"));
    assert!(Setup::new().without_old().way_back().starts_with("OneWay "));
}

#[test]
fn what_only_the_release_has_is_taken_out() {
    let setup = Setup::of(grown()).back_to(vec![source(), counter()]);
    assert_eq!(setup.warnings(), ["StateDropped"; 2]);
    assert!(setup.findings().iter().all(|it| it.message.starts_with(TAKEN_OUT)));
    assert_eq!(setup.moved(|it| it.case().snapshot.operators.len()), 2);
}

#[test]
fn going_back_never_takes_everything_out() {
    let setup = Setup::new().back_to(vec![function("other", &[("total", Value)])]);
    assert!(setup.errors().contains(&"OperatorMissing".to_owned()));
}

#[test]
fn what_the_release_gave_up_is_named() {
    let setup = Setup::new().back_to(grown());
    assert_eq!(setup.warnings(), ["StartsEmpty"; 2]);
}

#[test]
fn the_reverse_of_a_move_gives_the_state_back() {
    let renamed = || vec![source(), function("counter", &[("seen", Value)])];
    let release =
        Setup::new().to(renamed()).moving(json!({"operator": "count", "toOperator": "counter"}));
    assert!(release.way_back().starts_with("Reversible "));
    let mut back = Setup::of(renamed()).back_to(vec![source(), counter()]);
    assert_eq!(back.warnings(), ["StateDropped", "StartsEmpty"]);
    back.moves = release.moved(|it| it.moves.reversed(it.unmoved()));
    assert_eq!(back.warnings(), NONE);
    assert_eq!(back.moved(|it| it.moves.readable_as(renamed()[1].id)), Some(counter().id));
}

#[test]
fn a_checkpoint_serves_only_where_it_is_as_good_as_a_savepoint() {
    let why = |setup: &Setup, found| setup.moved(|it| why_no_checkpoint(&it, found, &it.judge()));
    let (usual, same, changed) =
        (FoundCheckpoints::default(), Setup::new(), Setup::new().to(grown()));
    let unaligned = FoundCheckpoints { unaligned: true, ..usual };
    assert_eq!([why(&same, usual), why(&changed, usual), why(&same, unaligned)], [None; 3]);
    assert!(why(&changed, unaligned).unwrap().contains("in flight"));
    assert!(why(&same, FoundCheckpoints { unretained: true, ..usual }).unwrap().contains("retain"));
    let rekeyed = Setup::new().moving(json!({"operator": "count", "rekey": true}));
    assert!(why(&rekeyed, usual).unwrap().contains("rewrites the saved state"));
    let mut other = Setup::new();
    other.new.backend = Backend::RocksDb;
    assert!(why(&other, usual).unwrap().contains("backend"));
    other.new = Description { flink_version: "2.3.0".into(), ..same.new };
    assert!(why(&other, usual).unwrap().contains("Flink version"));
}

#[test]
fn a_sink_that_took_the_place_of_another_is_not_taken_out_in_silence() {
    let sink = |uid| Operator { role: OperatorRole::Sink, ..function(uid, &[]) };
    let job = |sinks: &[&'static str]| {
        [source(), counter()].into_iter().chain(sinks.iter().copied().map(sink)).collect()
    };
    assert_eq!(Setup::of(job(&["a", "b"])).back_to(job(&["a"])).warnings(), NONE);
    assert_eq!(Setup::of(job(&["b"])).back_to(job(&["a"])).warnings(), ["StartsEmpty"]);
}
