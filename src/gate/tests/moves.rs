//! What is moved where. `tests/e2e/moves` has real snapshots.

use serde_json::{Value as Json, from_value, json};

use super::*;

impl Setup {
    pub(super) fn moving(mut self, mut entry: Json) -> Self {
        entry["reason"] = json!("a test");
        self.moves.push(from_value(entry).unwrap());
        self
    }

    fn by_plan(self) -> Self {
        Self { matching: MatchState::ByPlan, ..self }
    }

    /// Where the new version finds the state that was saved under this ID.
    fn heir_of(&self, saved: OperatorId) -> Option<OperatorId> {
        self.moved(|moved| moved.moves.readable_as(saved))
    }
}

fn renamed() -> Setup {
    Setup::new().with_second(function("counter", &[("seen", Value)]))
}

/// Without uids, each after the one before it. The IDs count from `first`.
fn line(first: u8, operators: Vec<Operator>) -> Vec<Operator> {
    let link = |(place, operator): (u8, Operator)| Operator {
        inputs: Vec::from_iter((place > first).then(|| OperatorId([place - 1; 16]))),
        ..at(place, operator)
    };
    (first..).zip(operators).map(link).collect()
}

#[test]
fn state_follows_its_operator_to_a_new_uid() {
    let setup = renamed().moving(json!({"operator": "count", "toOperator": "counter"}));
    assert_eq!(setup.warnings(), NONE);
    assert_eq!(setup.codes(Severity::Info), ["StateMoved"]);
    assert_eq!(setup.heir_of(counter().id), Some(OperatorId::from_uid("counter")));
}

#[test]
fn moved_state_is_judged_against_the_operator_that_gets_it() {
    let setup = Setup::new().with_second(function("counter", &[("total", Value)]));
    setup.moving(json!({"operator": "count", "toOperator": "counter"})).refusal("StateRenamed");
}

#[test]
fn two_operators_may_trade_uids_but_not_share_one() {
    let named = |uid, state| function(uid, &[(state, Value)]);
    let setup = || {
        Setup::of(vec![source(), named("a", "x"), named("b", "y")])
            .to(vec![source(), named("b", "x"), named("a", "y")])
            .moving(json!({"operator": "a", "toOperator": "b"}))
    };
    assert!(setup().refusal("MoveInvalid").contains("also gets the state of 'b'"));
    assert_eq!(setup().moving(json!({"operator": "b", "toOperator": "a"})).errors(), NONE);
    assert!(!setup().waive("b", None).errors().contains(&"MoveInvalid".to_owned()));
}

#[test]
fn a_wrong_entry_is_refused_and_says_why() {
    for (entry, why) in [
        (json!({"operator": "cuont", "toOperator": "counter"}), "no such operator"),
        (json!({"operator": "count", "toOperator": "cuonter"}), "has no operator 'cuonter'"),
        (json!({"operator": "count", "state": "sean"}), "no such state"),
        (json!({"operator": "count", "toState": "total"}), "needs `state`"),
        (json!({"operator": "count", "state": "seen", "field": "a"}), "go together"),
        (json!({"operator": "count", "state": "seen", "rekey": true}), "of its own"),
    ] {
        let said = renamed().moving(entry).refusal("MoveInvalid");
        assert!(said.contains(why), "{said}");
    }
    let both = renamed().moving(json!({"operator": "count", "toOperator": "counter"}));
    assert!(both.waive("count", None).refusal("MoveInvalid").contains("`dropState`"));
}

#[test]
fn a_dropped_operator_leaves_the_snapshot_though_its_id_stays() {
    let setup = Setup::new().with_second(function("count", &[("other", Map)])).waive("count", None);
    assert_eq!(setup.warnings(), ["StateDropped"]);
    assert_eq!(setup.heir_of(counter().id), None);
    assert_eq!(setup.waive("src", None).errors(), ["AllStateWaived"]);
}

#[test]
fn keyed_state_is_rewritten_unless_it_has_no_canonical_format() {
    let mut setup = Setup::new().moving(json!({"operator": "count", "rekey": true}));
    setup.new.vertices.iter_mut().for_each(|vertex| vertex.max_parallelism = Some(256));
    assert_eq!(setup.errors(), NONE);
    setup.snapshot.operators[1].keyed_layout = Some(KeyedLayout::Files);
    setup.new.backend = Backend::RocksDb;
    assert_eq!(setup.errors(), NONE);
    (setup.old_op(1).async_state, setup.new_op(1).async_state) = (true, true);
    setup.refusal("MoveNeedsCanonical");
}

#[test]
fn a_plan_finds_operators_behind_an_inserted_filter() {
    let old = line(1, vec![source(), counter()]);
    let new = line(1, vec![source(), function("filter", &[]), counter()]);
    let setup = Setup::of(old).to(new);
    assert!(setup.refusal("OperatorReplaced").contains("matchState: ByPlan"));
    let setup = setup.by_plan();
    assert_eq!(setup.warnings(), NONE);
    assert_eq!(setup.heir_of(OperatorId([2; 16])), Some(OperatorId([3; 16])));
}

#[test]
fn a_display_name_makes_no_match() {
    let namesake = Operator { name: "count".into(), ..function("other", &[("total", Map)]) };
    let old = line(1, vec![source(), counter()]);
    let setup = Setup::of(old).to(line(5, vec![source(), namesake])).by_plan();
    setup.refusal("OperatorMissing");
}

#[test]
fn two_candidates_are_listed_and_an_entry_settles_it() {
    let twin = Operator { inputs: vec![OperatorId([5; 16])], ..at(7, counter()) };
    let new = [line(5, vec![source(), counter()]), vec![twin]].concat();
    let setup = Setup::of(line(1, vec![source(), counter()])).to(new).by_plan();
    let [old, first, second] = [2, 6, 7].map(|place| OperatorId([place; 16]).to_string());
    let said = setup.refusal("MatchAmbiguous");
    assert!(said.contains(&first) && said.contains(&second), "{said}");
    assert_eq!(setup.moving(json!({"operator": old, "toOperator": second})).errors(), NONE);
}

#[test]
fn a_plan_moves_nothing_in_an_unchanged_graph() {
    let setup = Setup::of(line(1, vec![source(), counter()])).by_plan();
    assert!(setup.findings().is_empty() && setup.moved(|moved| moved.moves.is_empty()));
}

#[test]
fn a_plan_does_not_excuse_twins_that_have_traded_places() {
    let twins = |names: [&str; 2]| {
        let twin = |(place, name): (u8, &str)| Operator {
            name: name.into(),
            inputs: vec![OperatorId([1; 16])],
            ..at(place, counter())
        };
        Vec::from_iter([at(1, source())].into_iter().chain((2..).zip(names).map(twin)))
    };
    let setup = |new| Setup::of(twins(["clicks", "views"])).to(twins(new)).by_plan();
    assert_eq!(setup(["views", "clicks"]).errors(), ["MatchAmbiguous"; 2]);
    assert_eq!(setup(["taps", "views"]).errors(), NONE);

    let classes = |uids: [&str; 2]| {
        let with = |(uid, class): (&str, &str)| Operator {
            user_class: Some(class.into()),
            ..function(uid, &[("seen", Value)])
        };
        Vec::from_iter(uids.into_iter().zip(["Ones", "Tens"]).map(with))
    };
    let swapped = Setup::of(classes(["a", "b"])).to(classes(["b", "a"])).by_plan();
    assert_eq!(swapped.errors(), ["OperatorReplaced"; 2]);
}
