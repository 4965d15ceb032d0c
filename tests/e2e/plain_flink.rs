//! Upgrades made by hand, with no controller. They show that the judge tells good from bad, and
//! that the test job's faults are real.

use crate::harness::{Scenario, must};

on_both_flinks!(a_restore_is_continuous, "1.20");
fn a_restore_is_continuous(t: &Scenario) {
    let old = t.start(&t.version("v1", &["--backend", "rocksdb"]));
    t.output.assert_continuous(&["v1"]);
    old.assert_never_interrupted();

    let savepoint = must(old.stop(&t.s3_uri("savepoints"), "CANONICAL"));
    let mut rescaled = t.version("v2", &[]);
    rescaled["parallelism"] = 2.into();
    must(t.flink.submit(&rescaled, Some(&savepoint)));
    t.output.assert_continuous(&["v1", "v2"]);
    assert!(old.was_interrupted());
}

on_both_flinks!(lost_state_shows_in_the_output, "2.3");
fn lost_state_shows_in_the_output(t: &Scenario) {
    let old = t.start(&t.version("v1", &[]));
    t.output.wait_for_more("v1");
    let savepoint = must(old.stop(&t.file_uri("savepoints"), "CANONICAL"));

    let renamed = must(t.flink.submit(&t.version("v2", &["--state", "seen"]), Some(&savepoint)));
    t.output.wait_for_more("v2");
    let verdict = t.output.verdict();
    assert!(!verdict.miscounted.is_empty() && verdict.doubled.is_empty(), "{verdict:?}");
    must(renamed.cancel());

    t.start(&t.version("empty", &[]));
    t.output.wait_for_more("empty");
    assert_eq!(t.output.verdict().doubled.first(), Some(&0));
}

on_both_flinks!(a_failed_stop_is_an_interruption, "1.20");
fn a_failed_stop_is_an_interruption(t: &Scenario) {
    let marker = t.dir.to_string_lossy();
    let job = t.start(&t.version("v1", &["--fail-stop-if", &marker]));
    must(job.savepoint(&t.file_uri("savepoints"), "CANONICAL"));
    t.output.wait_for_more("v1");
    job.assert_never_interrupted();

    job.stop(&t.file_uri("savepoints"), "CANONICAL").unwrap_err();
    t.output.assert_continuous(&["v1"]);
    job.wait_for("RUNNING");
    assert!(job.was_interrupted());
}
