//! What must hold for any input, besides no panic, no hang and no large allocation.
//!
//! `make fuzz` needs cargo-fuzz and a C++ compiler, and keeps failing inputs in
//! `fuzz/target/crate/artifacts`. No input may take five seconds or 512 MiB.

use std::sync::LazyLock;

use serde_json::json;
use url::Url;

use crate::api::{MatchState, Move, Period, Request, Sasl};
use crate::connector::kafka::sasl::{Dialogue, Login};
use crate::connector::kafka::wire;
use crate::flink::text::{flink_millis, root_cause};
use crate::gate::{self, Backend, Case, Format, Report, Wishes};
use crate::mask::{Mask, without_rejected_value};
use crate::platform::{CommandLine, SAVEPOINT as FROM_SAVEPOINT, Side};
use crate::savepoint::java::enum_constants;
use crate::savepoint::sample::{OperatorSample, Stream, Window, key_groups, lists, table};
use crate::savepoint::{Connectors, Cursor, Extent, HeaderKind, Metadata, Snapshot};
use crate::storage::{Access, Location};

/// The savepoint that the seed of `report` was made against.
static SAVEPOINT: LazyLock<Snapshot> = LazyLock::new(|| {
    with_inline_headers(include_bytes!("../fuzz/seeds/counter.metadata")).expect("it is sound")
});

pub fn metadata(bytes: &[u8]) {
    with_inline_headers(bytes);
    if let Ok(document) = crate::savepoint::Document::parse(bytes, Some("/savepoint")) {
        for operator in &document.operators {
            let _ = (operator.keyed_streams("/"), operator.operator_streams("/"));
        }
        document.write();
    }
}

fn with_inline_headers(bytes: &[u8]) -> Option<Snapshot> {
    let Metadata { mut snapshot, files, headers } = Metadata::parse(bytes).ok()?;
    assert!(files.is_sorted_by(|a, b| a.path < b.path));
    assert!(snapshot.operators.is_sorted_by(|a, b| a.id < b.id));
    assert_eq!(snapshot.operators.len(), headers.len());
    for (operator, extents) in snapshot.operators.iter_mut().zip(headers) {
        operator.keyed_states_complete = true;
        let streams = Vec::from_iter(extents.lists.iter().map(|it| (it, it.stream.within(bytes))));
        Connectors::default().add(operator.id, &streams, extents.coordinator.map(|it| &bytes[it]));
        for (kind, extents) in
            [(HeaderKind::Keyed, extents.keyed), (HeaderKind::Operator, extents.operator)]
        {
            for extent in extents.iter().filter(|extent| extent.file.is_none()) {
                // The indexing asserts that an inline header lies within the file.
                let header = &bytes[extent.start as usize..][..extent.length as usize];
                operator.add_header(kind, header).ok()?;
            }
        }
    }
    Some(snapshot)
}

/// The entries that are inline in a `_metadata`, with and without compression.
pub fn entries(bytes: &[u8]) {
    let Ok(Metadata { headers, .. }) = Metadata::parse(bytes) else { return };
    let window = |data: &Extent| Some(Window { start: 0, bytes: data.within(bytes)? });
    for stream in headers.iter().flat_map(|extents| &extents.streams) {
        for compressed in [false, true] {
            let sample = &mut OperatorSample::default();
            match stream {
                Stream::KeyGroups { layout, data, index, .. } => {
                    let groups = key_groups::index(&bytes[index.clone()], *layout, data.length);
                    let (layout, allowance) = (*layout, 1 << 20);
                    let reader =
                        key_groups::Reader { sample, layout, header: 0, compressed, allowance };
                    window(data).map(|it| reader.read(&groups.expect("it was parsed before"), it));
                }
                Stream::Lists { data, index, .. } => {
                    let lists = lists::index(&bytes[index.clone()], data.length);
                    for list in lists.expect("it was parsed before") {
                        window(data).map(|it| list.read(sample, (0, compressed), it));
                    }
                }
                Stream::Tables { files, .. } => {
                    files.iter().filter_map(|file| file.within(bytes)).for_each(table);
                }
            }
            sample.shrink(1000);
            let entries = sample.parts.iter().flat_map(|part| &part.entries);
            assert!(entries.map(|it| it.key.len() + it.value.len()).sum::<usize>() <= 1000);
        }
    }
}

/// An SST file of RocksDB.
pub fn table(bytes: &[u8]) {
    let pieces = vec![(0, bytes.to_vec().into())];
    match (table::File { length: bytes.len() as u64, pieces }).head(1 << 20) {
        Ok(head) => table::merge(&mut OperatorSample::default(), 0, &(0..128), &[head]),
        Err(stop) => assert!(!matches!(stop, table::Stop::Needs(_)), "it has the whole file"),
    }
}

pub fn header(bytes: &[u8]) {
    for kind in [HeaderKind::Keyed, HeaderKind::Operator] {
        let mut operator = SAVEPOINT.operators[0].clone();
        if operator.add_header(kind, bytes).is_ok() {
            operator.types(kind);
        }
    }
}

/// Starts at the first stream, so that any `_metadata` is a seed.
pub fn java(bytes: &[u8]) {
    let start = bytes.windows(2).position(|pair| pair == [0xac, 0xed]).unwrap_or_default();
    let names = enum_constants(&mut Cursor::new(&bytes[start..])).unwrap_or_default();
    assert!(names.len() <= bytes.len());
}

pub fn kafka(bytes: &[u8]) {
    let answer = || Cursor::new(bytes);
    assert!(wire::leaders(&mut answer()).unwrap_or_default().len() <= bytes.len());
    assert!(wire::offsets(&mut answer()).unwrap_or_default().len() <= bytes.len());
    let _ = (wire::coordinator(&mut answer()), wire::transaction(&mut answer()));
    let _ = wire::sasl_step(&mut answer());
}

/// Two lines: a prefix for `--allow`, and a location.
pub fn location(text: &str) {
    let (prefix, text) = text.split_once('\n').unwrap_or(("s3:", text));
    let Ok(access) = Access::new(&[prefix.to_owned()]) else { return };
    if let (Ok(url), Ok(prefix)) = (access.check_flink_url(text), Url::parse(prefix)) {
        assert_eq!((url.scheme(), url.host()), (prefix.scheme(), prefix.host()));
        assert!(url.path().starts_with(prefix.path().trim_end_matches('/')));
    }
    let Ok(location) = Location::parse(text) else { return };
    let allowed = access.check(&location).is_ok();
    // The status stores the text, so it has to name the same place when it is read again.
    let again = Location::parse(&location.to_string()).expect("a location reads back");
    assert_eq!((&again, access.check(&again).is_ok()), (&location, allowed));
    assert!(!location.redacted().split('/').skip(3).any(|segment| segment == ".."));
    if let Ok(url) = Url::parse(&location.redacted())
        && url.scheme().starts_with("http")
    {
        assert_eq!((url.username(), url.password(), url.query()), ("", None, None));
    }
    location.join(prefix).snapshot_directory().name();
}

/// A job's own code runs in the probe, so the gate has to bear any report.
pub fn report(bytes: &[u8]) {
    let Ok(report) = serde_json::from_slice::<Report>(bytes) else { return };
    let (snapshot, old) = (&*SAVEPOINT, Some(&report));
    gate::choose_format(snapshot, Backend::HashMap, &report, old);
    for (old, format) in [(None, None), (old, Some(Format::Canonical))] {
        let case = Case { snapshot, new: &report, old, waivers: &[], abandoned: &[], format };
        let entries = &[Move { operator: "count".into(), rekey: true, ..Move::default() }];
        gate::Moved::new(case, Wishes::default()).judge();
        gate::Moved::new(
            case,
            Wishes { entries, matching: MatchState::ByPlan, goes_back: true, stale: &[] },
        )
        .judge();
        gate::judge_rollback(&case);
    }
}

pub fn duration(text: &str) {
    flink_millis(text);
    let Ok(period) = Period::try_from(text.to_owned()) else { return };
    // An attempt stores its limits as text.
    assert_eq!(Period::try_from(period.to_string()), Ok(period));
}

pub fn stack_trace(text: &str) {
    let cause = root_cause(text);
    assert!(cause.len() <= 1024 && !cause.contains('\n'));
}

/// A container's arguments, one to a line.
pub fn command_line(text: &str) {
    let arguments: Vec<_> = text.split('\n').collect();
    for flink_1 in [false, true] {
        let mut template = json!({"spec": {"containers": [{"name": "flink", "args": arguments}]}});
        let Some(mut line) = CommandLine::find(&template, Side::JobManager, flink_1) else {
            return;
        };
        line.entry();
        line.options.insert(FROM_SAVEPOINT, "s3://state/savepoint".into());
        line.write_to(&mut template);
        // No argument of the user's may hide the savepoint, or become an option.
        assert_eq!(CommandLine::find(&template, Side::JobManager, flink_1), Some(line));
    }
}

/// A request's annotation, an error of the API server, or a text to mask.
pub fn message(text: &str) {
    assert!(Request::parse(text).is_none_or(|request| request.to_string() == text));
    assert!(without_rejected_value(text).len() <= text.len());
    let mut mask = Mask::default();
    mask.learn(&text);
    mask.text(text);
}

/// A server's replies, one to a line. `NONCE` stands for the client's.
pub fn scram(text: &str) {
    let login = Login { mechanism: Sasl::ScramSha256, username: "a".into(), password: "b".into() };
    let (mut dialogue, first) = Dialogue::begin(&login).expect("the login is usable");
    let nonce = String::from_utf8_lossy(&first["n,,n=a,r=".len()..]);
    for reply in text.split('\n') {
        let Some(next) = dialogue.answer(reply.replace("NONCE", &nonce).as_bytes()) else { return };
        assert!(!next.is_empty(), "the server does not have the password");
    }
}

#[test]
fn each_target_bears_its_seeds() {
    let seeds = |target: &str| {
        let directory = format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"));
        let files = std::fs::read_dir(directory).unwrap();
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
    };
    for target in [metadata, entries, table, header, java, kafka] {
        target(include_bytes!("../fuzz/seeds/counter.metadata"));
    }
    let sst = include_bytes!("../fuzz/seeds/table/counter.sst");
    let file = table::File { length: sst.len() as u64, pieces: vec![(0, sst[..].into())] };
    assert!(file.head(1 << 20).is_ok(), "a fuzzer would not get past the footer");
    for seed in seeds("report") {
        serde_json::from_str::<Report>(&seed).expect("the seed is a report as the probe writes it");
        report(seed.as_bytes());
    }
    seeds("location").for_each(|seed| location(&seed));
    seeds("duration").for_each(|seed| duration(&seed));
    seeds("stack_trace").for_each(|seed| stack_trace(&seed));
    seeds("command_line").for_each(|seed| command_line(&seed));
    seeds("message").for_each(|seed| message(&seed));
    seeds("scram").for_each(|seed| scram(&seed));
}
