//! Reads what Flink writes for people.

use crate::api::Period;
use crate::api::shorten;

/// The line of a Java stack trace that says what went wrong.
pub fn root_cause(trace: &str) -> String {
    let deepest = trace.lines().rev().find_map(|line| line.strip_prefix("Caused by: "));
    let first = || trace.lines().find(|line| line.contains("Exception: ")).or(trace.lines().next());
    let line = deepest.or_else(first).unwrap_or("no cause was given");
    shorten(line.trim_start_matches("org.apache.flink.util.SerializedThrowable: ").trim(), 1024)
}

/// A duration as Flink's configuration spells it, where a bare number is milliseconds.
pub fn flink_millis(text: &str) -> Option<u32> {
    let text = text.trim();
    text.parse().ok().or_else(|| {
        let period = Period::try_from(text.to_owned()).ok()?;
        period.0.as_millis().try_into().ok()
    })
}

#[test]
fn durations_are_read_as_flink_writes_them() {
    let read = ["3000", "3 s", "500ms", "2 min", "soon"].map(flink_millis);
    assert_eq!(read, [Some(3000), Some(3000), Some(500), Some(120_000), None]);
}

#[test]
fn the_deepest_cause_is_reported() {
    let trace = "a.Outer: x\n\tat a.b\nCaused by: a.Mid: y\nCaused by: a.Inner: disk full\n\t...";
    assert_eq!(root_cause(trace), "a.Inner: disk full");
}
