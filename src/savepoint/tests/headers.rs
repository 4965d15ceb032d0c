//! Headers with serializers that Savegate does and does not know.

use super::{Out, operator, out, parse, preamble, repository};
use crate::savepoint::{HeaderKind, SavedOperator, StateKind};

const LONG: &str =
    "org.apache.flink.api.common.typeutils.base.LongSerializer$LongSerializerSnapshot";

fn long() -> Out {
    out().utf(LONG).i32(3)
}

fn custom(body: &[u8]) -> Out {
    out().utf("com.example.LongSerializerSnapshot").i32(3).raw(body)
}

fn composite_start() -> Out {
    out().utf("com.example.Box").i32(3).i32(0x0d_e704).i32(1)
}

fn one_nested() -> Out {
    out().i32(0x14_57fd).i32(1).i32(1)
}

fn header(key: &Out, states: &[(&str, &Out)]) -> Vec<u8> {
    let start = out().i32(6).u8(0).i32(2).then(key).u16(states.len());
    let add = |out: Out, (name, snapshot): &(&str, &Out)| {
        let options = out.utf(name).i32(0).i32(1).utf("KEYED_STATE_TYPE").utf("AGGREGATING");
        options.i32(1).utf("VALUE_SERIALIZER").i32(2).then(snapshot)
    };
    states.iter().fold(start, add).0
}

fn read(headers: &[&[u8]]) -> SavedOperator {
    let mut operator =
        parse(&preamble().i32(1).then(&operator()).i32(0)).snapshot.operators.remove(0);
    operator.keyed_states_complete = true;
    headers.iter().for_each(|bytes| operator.add_header(HeaderKind::Keyed, bytes).unwrap());
    operator
}

fn names(operator: &SavedOperator) -> (Vec<&str>, bool) {
    (operator.keyed_states.keys().map(String::as_str).collect(), operator.keyed_states_complete)
}

#[test]
fn subtasks_are_united_and_headers_cut_at_their_end() {
    let (a, b) = (header(&long(), &[("a", &long())]), header(&long(), &[("b", &long())]));
    let operator = read(&[&a, &b, &[&a[..], b"state"].concat()]);
    assert_eq!(names(&operator), (vec!["a", "b"], true));
    assert_eq!(operator.keyed_headers, [a, b].into());
    assert_eq!(operator.key_serializer.as_deref(), Some(LONG));
    assert_eq!(operator.keyed_states["a"].kind, StateKind::Aggregating);
    assert_eq!(operator.keyed_states["a"].value_serializer.as_deref(), Some(LONG));
}

#[test]
fn an_unknown_body_hides_what_follows() {
    let bytes = header(&long(), &[("a", &long()), ("b", &custom(b"\0\x01c")), ("c", &long())]);
    let operator = read(&[&bytes]);
    assert_eq!(names(&operator), (vec!["a", "b"], false));
    assert_eq!(operator.types(HeaderKind::Keyed).states["b"], "com.example.LongSerializerSnapshot");
    assert_eq!(operator.keyed_headers, [bytes].into());
}

#[test]
fn an_unknown_key_serializer_hides_every_name() {
    // The body reads as "no states", which only the header's end can disprove.
    let operator = read(&[&header(&custom(b"\0\0"), &[("a", &long())])]);
    assert_eq!(names(&operator), (vec![], false));
    assert_eq!(operator.key_serializer.as_deref(), Some("com.example.LongSerializerSnapshot"));
}

#[test]
fn unknown_serializers_that_are_empty_or_composite_hide_nothing() {
    let composite = composite_start().utf("outer").then(&one_nested()).then(&long());
    let operator = read(&[&header(&custom(b""), &[("a", &composite), ("b", &long())])]);
    assert_eq!(names(&operator), (vec!["a", "b"], true));
    assert_eq!(operator.types(HeaderKind::Keyed).states["a"], "com.example.Box<Long>");
}

#[test]
fn a_header_from_before_flink_1_8_is_incomplete_and_not_damaged() {
    assert_eq!(names(&read(&[&out().i32(4).raw(b"older layout").0])), (vec![], false));
}

#[test]
fn damage_is_an_error() {
    let whole = header(&long(), &[("a", &long())]);
    for cut in 0..whole.len() {
        let error = read(&[]).add_header(HeaderKind::Keyed, &whole[..cut]).unwrap_err();
        assert!(error.offset <= cut && error.cause.starts_with("cut off"), "{error}");
    }
    let endless = Out(composite_start().then(&one_nested()).0.repeat(10_000));
    let error = read(&[]).add_header(HeaderKind::Keyed, &header(&endless, &[])).unwrap_err();
    assert!(error.cause.contains("nesting"), "{error}");
}

#[test]
fn reads_the_serializers_of_avro_and_sql_as_flink_wrote_them() {
    let bytes = std::fs::read(repository().join("tests/fixtures/many-serializers.header")).unwrap();
    let operator = read(&[&bytes]);
    assert_eq!((operator.keyed_states.len(), operator.keyed_states_complete), (25, true));
    let types = operator.types(HeaderKind::Keyed);
    assert_eq!(types.key.as_deref(), Some("String"));
    for (state, expected) in [
        ("SqlTimestamp", "SqlTimestamp"),
        ("avro", "Avro<org.apache.avro.generic.GenericRecord>"),
        ("nullable", "Nullable<Long>"),
        ("value", "Value<org.apache.flink.types.LongValue>"),
        ("binary-row", "BinaryRowData<3>"),
        ("linked-list", "LinkedList<Long>"),
        ("sorted-map", "SortedMap<Long, String>"),
        ("row", "RowData<StringData, Decimal<10, 2>, TimestampData<3>, ArrayData, MapData>"),
        ("last", "Long"),
    ] {
        assert_eq!(types.states[state], expected);
    }
}
