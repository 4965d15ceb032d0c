//! Sources and sinks are never opened, so a swap has to show in classes and state names.

use super::upgrade::{Handover, Owner, uses};
use super::{Code, Operator, OperatorRole, words};
use crate::api::Finding;
use crate::savepoint::Snapshot;

pub const READER_STATE: &str = "SourceReaderState";
const WRITER_STATE: &str = "writer_raw_states";
const COMMITTER_STATE: &str = "streaming_committer_raw_states";
const LEGACY_KAFKA_STATE: &str = "topic-partition-offset-states";
const ICEBERG_STATE: &str = "iceberg-files-committer-state";
/// `FileSink` is made to take this over from `StreamingFileSink`.
const BUCKET_STATE: &str = "bucket-states";

pub fn swapped(handover: &Handover) -> Option<Finding> {
    let Handover { owner, heir } = handover;
    if heir.role == OperatorRole::Transform || is_supported_migration(handover) {
        return None;
    }
    let was = match owner.old {
        Some(old) if is_another_connector(handover, old) => class(old).to_owned(),
        Some(_) => return None,
        None => foreign_state(handover)?.to_owned(),
    };
    let message = format!(
        "The state of {} was written by {was}, and would go to {}, which would ignore or misread \
         it. At stake: {}.",
        owner.label(),
        class(heir),
        owner.holdings()
    );
    let first = match heir.role {
        OperatorRole::Source | OperatorRole::LegacySource => {
            "set where the new source starts to read"
        }
        _ => "see that the old sink has committed all its output",
    };
    let fix = match is_kafka_migration(owner, heir) {
        true => format!("To go on from the same offsets, add {}.", words::convert(owner, None)),
        false => format!(
            "Keep the connector. To swap it, {first}, and {}. A class that only moves must keep \
             its simple name.",
            owner.start_afresh()
        ),
    };
    Some(owner.error(Code::ConnectorSwapped, message).with_fix(fix))
}

/// Whether a `FlinkKafkaConsumer` gives way to a `KafkaSource`.
pub fn is_kafka_migration(owner: &Owner, heir: &Operator) -> bool {
    owner.states().map(|(name, _)| name).eq([LEGACY_KAFKA_STATE])
        && heir.role == OperatorRole::Source
        && simple_name(class(heir)) == "KafkaSource"
}

/// The topics of a `KafkaSource` that takes over from another, if it lists them.
pub fn kafka_topics<'a>(owner: &Owner, heir: &'a Operator) -> Option<&'a Vec<String>> {
    let is_kafka_source = simple_name(class(heir)) == "KafkaSource"
        && owner.states().map(|(name, _)| name).eq([READER_STATE])
        && swapped(&Handover { owner: *owner, heir }).is_none();
    topics(heir).filter(|_| is_kafka_source)
}

pub fn topics(connector: &Operator) -> Option<&Vec<String>> {
    connector.connector.as_ref()?.topics.as_ref()
}

/// Flink's stop ends a legacy source before the savepoint, and a `FlinkKafkaConsumer` that has ended
/// saves the offsets of its last checkpoint. All that it has read since would count twice.
pub fn stop_saves_old_offsets(snapshot: &Snapshot) -> bool {
    snapshot.operators.iter().any(|saved| saved.operator_states.contains_key(LEGACY_KAFKA_STATE))
}

pub fn commits_under_its_id(owner: &Owner) -> bool {
    owner.saved.operator_states.contains_key(ICEBERG_STATE)
}

/// Whether it is Flink's own operator for a FLIP-27 source or a Sink V2.
pub fn is_framework(operator: &Operator) -> bool {
    let classes = ["SinkWriterOperator", "CommitterOperator", "GlobalCommitterOperator"];
    operator.role == OperatorRole::Source
        || (operator.role == OperatorRole::Sink && classes.contains(&simple_name(&operator.class)))
}

/// Whether Flink's own operators for sources and sinks keep this state.
pub fn is_framework_state(name: &str) -> bool {
    [READER_STATE, WRITER_STATE, COMMITTER_STATE].contains(&name)
}

fn is_another_connector(handover: &Handover, old: &Operator) -> bool {
    let Handover { owner, heir } = handover;
    if old.role != heir.role {
        return true;
    }
    let (Some(before), Some(after)) = (&old.user_class, &heir.user_class) else { return false };
    let states_agree =
        owner.states().all(|(name, _)| !is_framework_state(name) && uses(heir, name));
    simple_name(before) != simple_name(after) && !states_agree
}

/// What kind of operator the saved names point to, if it is not the heir's kind.
fn foreign_state(Handover { owner, heir }: &Handover) -> Option<&'static str> {
    let holds = |name: &str| owner.saved.operator_states.contains_key(name);
    let is_writer = heir.class.contains("SinkWriterOperator");
    if holds(READER_STATE) {
        (heir.role != OperatorRole::Source).then_some("a FLIP-27 source")
    } else if holds(WRITER_STATE) || holds(COMMITTER_STATE) {
        (heir.role != OperatorRole::Sink).then_some("a Sink V2")
    } else if owner.states().next().is_none() {
        None
    } else if heir.role == OperatorRole::Source {
        Some("a legacy source or another operator")
    } else {
        is_writer.then_some("a legacy sink or another operator")
    }
}

fn is_supported_migration(Handover { owner, heir }: &Handover) -> bool {
    simple_name(class(heir)) == "FileSink" && owner.saved.operator_states.contains_key(BUCKET_STATE)
}

fn class(operator: &Operator) -> &str {
    operator.user_class.as_deref().unwrap_or(&operator.class)
}

/// Empty for an anonymous class, whose number means nothing.
pub fn simple_name(class: &str) -> &str {
    let name = class.rsplit(['.', '$']).next().unwrap_or(class);
    name.trim_start_matches(|c: char| c.is_ascii_digit())
}
