//! Handles that no real snapshot at hand has, and everything that is refused.

use super::{Out, operator, out, parse, preamble};
use crate::savepoint::{Extent, KeyedLayout, Metadata, Progress, SizeRule};

const NULL_TRAILER: &[u8] = b"\xac\xed\0\x05\x70";

fn relative(path: &str, size: i64) -> Out {
    out().u8(6).utf(path).i64(size)
}

fn key_groups(tag: u8, offsets: &[i64], stream: &Out) -> Out {
    let start = out().u8(tag).i32(0).i32(offsets.len() as i32);
    offsets.iter().fold(start, |out, offset| out.i64(*offset)).then(stream)
}

fn with_subtask(subtask: &Out) -> Out {
    preamble().i32(1).then(&operator()).i32(1).i32(0).then(subtask)
}

fn with_keyed(keyed: &Out) -> Out {
    with_subtask(&out().i32(0).i32(0).then(keyed).u8(0).i32(0).i32(0))
}

/// A version 6 file with one operator.
fn version_6(name: &[u8], channels: &Out) -> Out {
    let start = out().i32(0x4960_672d).i32(6).i64(7).i32(0).i32(1);
    let labelled = start.u16(name.len()).raw(name).utf("").then(&operator());
    labelled.i32(1).i32(0).i32(0).i32(0).u8(0).u8(0).then(channels).raw(NULL_TRAILER)
}

fn with_trailer(object: &Out) -> Out {
    out().i32(0x4960_672d).i32(4).i64(7).i32(0).i32(0).raw(b"\xac\xed\0\x05").then(object)
}

#[test]
fn key_groups_may_wrap_a_stream() {
    let wrapped = key_groups(3, &[10], &relative("f", 100));
    let metadata = parse(&with_keyed(&key_groups(7, &[0, 60, 40], &wrapped)));
    let operator = &metadata.snapshot.operators[0];
    assert_eq!((operator.state_bytes, operator.keyed_layout), (100, Some(KeyedLayout::Canonical)));
    assert_eq!(
        metadata.headers[0].keyed,
        [Extent { file: Some("f".into()), start: 0, length: 40 }]
    );
}

#[test]
fn raw_state_counts_but_has_no_names_or_header() {
    let list = out().u8(4).i32(1).utf("_default_").u8(0).i32(1).i64(0).then(&relative("a", 5));
    let keyed = key_groups(3, &[-1, 0], &relative("b", 6));
    let subtask = out().i32(0).i32(1).then(&list).u8(0).then(&keyed).i32(0).i32(0);
    let metadata = parse(&with_subtask(&subtask));
    let operator = &metadata.snapshot.operators[0];
    assert!(operator.has_state && operator.has_raw_keyed_state);
    assert_eq!((operator.state_bytes, operator.keyed_layout, metadata.files.len()), (11, None, 2));
    assert!(operator.operator_states.is_empty());
    assert!(metadata.headers[0].keyed.is_empty() && metadata.headers[0].operator.is_empty());
}

#[test]
fn unmerged_channels_of_version_6_share_a_file() {
    let channel = |tag, size| {
        out().u8(tag).i32(0).i32(0).i32(0).i32(1).i64(4).i64(size).then(&relative("c", 100))
    };
    let channels = out().i32(1).then(&channel(1, 30)).i32(1).then(&channel(2, 12));
    let metadata = parse(&version_6(b"", &channels));
    let operator = &metadata.snapshot.operators[0];
    assert!(operator.has_channel_state && operator.has_state);
    assert_eq!((operator.state_bytes, metadata.files.len(), metadata.snapshot.kind), (42, 1, None));
}

#[test]
fn a_merged_file_must_reach_its_last_slice() {
    let slice = |start, size| out().u8(15).i64(start).i64(size).i32(0).utf("s3://b/m").utf("id");
    let (managed, raw) = (key_groups(3, &[], &slice(50, 20)), key_groups(3, &[], &slice(0, 50)));
    let metadata =
        parse(&with_subtask(&out().i32(0).i32(0).then(&managed).then(&raw).i32(0).i32(0)));
    let [file] = &metadata.files[..] else { panic!("{:?}", metadata.files) };
    assert_eq!((file.bytes, file.rule), (70, SizeRule::AtLeast));
    assert_eq!([69, 70, 71].map(|length| file.accepts_length(length)), [false, true, true]);
}

#[test]
fn a_changelog_may_have_an_empty_base() {
    let changelog = out().u8(14).i32(0).i32(1).i64(0).i32(1).u8(0).i32(0).i64(1).i64(7).utf("id");
    let operator = &parse(&with_keyed(&changelog)).snapshot.operators[0];
    assert_eq!((operator.has_state, operator.state_bytes), (true, 0));
}

#[test]
fn finished_operators_have_no_state() {
    for (subtasks, progress) in
        [(out().i32(-9), Progress::FullyFinished), (out().i32(1).i32(-1), Progress::PartlyFinished)]
    {
        let metadata = parse(&preamble().i32(1).then(&operator()).then(&subtasks));
        let operator = &metadata.snapshot.operators[0];
        assert_eq!((operator.progress, operator.has_state), (progress, false));
    }
}

#[test]
fn names_are_modified_utf8() {
    let metadata = parse(&version_6(b"a\xc0\x80\xed\xa0\xbd\xed\xb8\x80", &out().i32(0).i32(0)));
    assert_eq!(metadata.snapshot.operators[0].name.as_deref(), Some("a\0😀"));
}

#[test]
fn each_refusal_names_its_cause() {
    let magic = out().i32(0x4960_672d);
    let one = preamble().i32(1);
    let id = out().raw(&[0; 16]);
    let coordinated = one.clone().then(&id).i32(1).i32(1);
    let master = magic.clone().i32(3).i64(7).i32(1);
    let version_2 = magic.clone().i32(2).i64(7).i32(0).i32(1).then(&id).i32(1).i32(1).i32(1);
    let repeat = |part: Out| Out(part.0.repeat(10_000));
    let stream = |stream: &Out| with_keyed(&key_groups(7, &[], stream));
    let cases = [
        (magic.clone().i32(1), "offset 4: metadata version 1"),
        (magic.clone().i32(7), "offset 4: unknown metadata version 7"),
        (magic.i32(3).i64(-1), "offset 8: the checkpoint ID is negative"),
        (master.clone().i64(0), "offset 20: expected the magic number of a master state"),
        (
            master.raw(b"\xc9\x6b\x16\x96").blob(&out().i32(1).utf("").blob(b"").u8(0).0),
            "offset 38: a master state has bytes left over",
        ),
        (preamble().i32(-1), "offset 20: the number of operators is negative"),
        (preamble().i32(i32::MAX), "offset 20: cut off: 2147483647 operators"),
        (preamble().i32(100_001).raw(&vec![0; 3_000_000]), "exceed the limit of 100000"),
        (preamble().i32(2).then(&operator()).i32(0).then(&operator()).i32(0), "occurs twice"),
        (one.clone().then(&id).i32(9).i32(8).u8(0).i32(0), "offset 40: parallelism 9 exceeds"),
        (one.clone().then(&operator()).i32(1).i32(1), "offset 53: subtask 1 is outside"),
        (one.then(&operator()).i32(1).i32(i32::MIN), "subtask 2147483647 is outside"),
        (coordinated.clone().then(&relative("f", 1)), "coordinator state must be inline"),
        (coordinated.u8(1).utf("").blob(b"x").i32(-1), "finished operator has coordinator state"),
        (version_2.i32(1).i32(0).i64(0).i32(1), "before Flink 1.2"),
        (with_subtask(&out().i32(1).u8(9)), "unknown operator state handle type 9"),
        (with_subtask(&out().i32(1).u8(4).i32(1).utf("").u8(3).i32(0)), "unknown state mode 3"),
        (with_keyed(&out().u8(99)), "offset 65: unknown keyed state handle type 99"),
        (stream(&out().u8(4)), "unknown stream handle type 4"),
        (stream(&relative("f", -1)), "the size of a file is negative"),
        (stream(&relative("", 1)), "empty path"),
        (with_keyed(&key_groups(7, &[11], &relative("f", 10))), "byte 11 of a 10-byte stream"),
        (version_6(b"", &out().i32(1).raw(&[5; 20])), "unknown channel state handle type 5"),
        (version_6(b"\xff", &out()), "offset 24: a string is not valid"),
        (with_trailer(&out().u8(0x71).i32(0x7e_0000)), "back reference points at nothing"),
        (with_trailer(&out().u8(0x73).u8(0x70)), "has no class"),
        (with_trailer(&repeat(out().u8(0x73))), "nesting exceeds"),
        (stream(&repeat(out().u8(3).i32(0).i32(0))), "nesting exceeds"),
        (with_keyed(&repeat(out().u8(8).i64(0).i64(0).i32(1))), "nesting exceeds"),
    ];
    for (file, cause) in cases {
        let error = Metadata::parse(&file.0).expect_err(cause).to_string();
        assert!(error.contains(cause), "{error:?} lacks {cause:?}");
    }
}
