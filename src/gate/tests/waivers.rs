use super::*;

fn three() -> Setup {
    Setup::of(vec![source(), counter(), function("dedup", &[("ids", Map)])])
}

#[test]
fn an_operator_that_is_waived_is_taken_out_even_if_its_id_stays() {
    let one = three().to(vec![source()]).waive("dedup", None);
    one.refusal("OperatorMissing");

    let both = one.waive(&counter().id.to_string().to_uppercase(), None).without_old();
    assert_eq!(both.warnings(), ["StateDropped"; 2]);
    let findings = both.findings();
    assert!(findings[1].message.contains("'dedup', with MapState 'ids'"), "{findings:?}");

    let misfit = Setup::new().with_second(function("count", &[("seen", List)]));
    assert!(misfit.refusal("StateKindChanged").contains(r#"[{operator: "count", reason"#));
    let misfit = misfit.waive("count", None);
    assert_eq!(misfit.warnings(), ["StateDropped"]);
    assert_eq!(misfit.moved(|it| it.case().snapshot.operators.len()), 1);
}

#[test]
fn a_way_back_is_not_emptied_by_a_waiver_of_another_release() {
    let setup = three().to(vec![source(), counter()]).waive("dedup", None).waive("count", None);
    let wishes = Wishes { goes_back: true, ..Wishes::default() };
    let left = setup.ask(|case| Moved::new(*case, wishes).case().snapshot.operators.clone());
    assert_eq!(Vec::from_iter(left.iter().map(|it| it.id)), [source().id, counter().id]);
}

#[test]
fn a_waiver_of_one_state_covers_no_more() {
    three().with_second(counter()).waive("dedup", Some("ids")).refusal("OperatorMissing");
    let setup = Setup::of(vec![source(), function("count", &[("a", Value), ("b", Map)])]);
    let setup = setup.with_second(function("count", &[("c", List)])).waive("count", Some("a"));
    assert!(setup.refusal("StateRemoved").contains("'b'"));
    let setup = setup.waive("count", Some("b"));
    assert_eq!(setup.warnings(), ["StateDropped"; 2]);
}

#[test]
fn a_waiver_that_excuses_nothing_says_why() {
    for (operator, state, why) in [
        ("typo", None, "matches no operator"),
        ("count", Some("typo"), "matches none of its states"),
        ("count", Some("seen"), "drops nothing"),
    ] {
        let setup = Setup::new().waive(operator, state);
        assert_eq!(setup.warnings(), ["WaiverUnused"]);
        assert!(setup.findings()[0].message.contains(why));
    }
}

#[test]
fn a_spent_waiver_does_not_cover_a_later_loss() {
    let spent = |state, new| {
        let mut setup = Setup::new().to(new).waive("count", state);
        setup.abandoned = std::mem::take(&mut setup.waivers);
        setup
    };
    let emptied = || vec![source(), function("count", &[("x", Map)])];
    spent(None, vec![source()]).refusal("OperatorMissing");
    spent(Some("seen"), emptied()).refusal("StateRemoved");
    spent(None, emptied()).without_old().refusal("StateRemoved");
}

#[test]
fn waiving_everything_is_stateless_even_if_it_survives() {
    Setup::new().waive("src", None).waive("count", None).refusal("AllStateWaived");
    Setup::new().waive("src", None).waive("count", Some("seen")).refusal("AllStateWaived");
    assert_eq!(three().waive("src", None).waive("count", None).errors(), NONE);
}

#[test]
fn a_version_that_restores_nothing_is_stateless() {
    let unrelated = Setup::new().to(vec![function("other", &[])]);
    assert_eq!(unrelated.errors(), ["NoStateClaimed", "OperatorMissing", "OperatorMissing"]);
    let mut batch = Setup::new();
    batch.new.streaming = false;
    batch.refusal("BatchMode");
}

#[test]
fn a_job_without_state_may_be_upgraded() {
    let setup = Setup::of(vec![function("a", &[])]).to(vec![function("b", &[])]);
    assert_eq!(setup.warnings(), ["SavepointEmpty"]);
}

#[test]
fn a_master_state_that_is_waived_is_taken_out() {
    let mut setup = Setup::new();
    setup.snapshot.master_states.push("hook".into());
    setup.refusal("MasterStateLost");
    setup = setup.waive("hook", None);
    assert_eq!(setup.warnings(), ["StateDropped"]);
    setup.new.master_hooks.push("another".into());
    assert_eq!(setup.warnings(), ["StateDropped"]);
}
