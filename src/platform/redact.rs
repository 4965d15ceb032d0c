//! Keeps secrets out of the API server's messages.

/// The API server quotes what it rejects, up to a whole pod template with its secrets.
pub fn without_values(message: &str) -> String {
    let Some((field, rest)) = message.split_once("Invalid value: ") else {
        return message.to_owned();
    };
    let end = ["\": ", "}: ", "]: "].iter().filter_map(|mark| rest.rfind(mark)).max();
    format!("{field}{}", end.map_or("invalid value", |end| &rest[end + 3..]))
}

#[test]
fn a_rejected_value_is_not_repeated() {
    let strict = r#"patch: Invalid value: "{\"env\":\"key: hunter2\"}": unknown field "spec.x""#;
    assert_eq!(without_values(strict), r#"patch: unknown field "spec.x""#);
    let whole = r#"spec.template: Invalid value: {"value":"hunter2"}: field is immutable"#;
    assert_eq!(without_values(whole), "spec.template: field is immutable");
    assert_eq!(without_values("x: Invalid value: hunter2"), "x: invalid value");
    assert_eq!(without_values("jobs is forbidden"), "jobs is forbidden");
}
