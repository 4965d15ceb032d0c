//! Whether a checkpoint and a cancel can take the place of a stop with a savepoint.

use super::upgrade::operators;
use super::{Code, Description, Moved, Operator, OperatorRole, Release, connectors, words};
use crate::api::{Finding, FoundCheckpoints};

/// These commit with a checkpoint, or write nothing.
const HARMLESS: [&str; 5] =
    ["DiscardingSink", "FileSink", "IcebergFilesCommitter", "IcebergSink", "StreamingFileSink"];

pub fn why_no_checkpoint(
    moved: &Moved,
    found: FoundCheckpoints,
    findings: &[Finding],
) -> Option<&'static str> {
    let case = moved.unmoved();
    let (Some(new), Some(old)) = (case.new.description(), case.old.and_then(|it| it.description()))
    else {
        return Some("the running version is not known");
    };
    let obstacles = [
        (found.unretained, "the running job does not retain its checkpoints"),
        (found.changelog, "its checkpoints are a changelog"),
        (old.backend != new.backend, "the state backend changes"),
        (
            Release::of(&old.flink_version) != Release::of(&new.flink_version),
            "the Flink version changes",
        ),
        (moved.moves.makes_state(), "a move rewrites the saved state"),
        // Only a stop makes sure of that before the job ends.
        (
            findings.iter().any(|it| it.is(Code::StateDropped)),
            "dropped state may have output to commit",
        ),
        (
            found.unaligned && wiring(old) != wiring(new),
            "records are in flight, and the graph changes",
        ),
    ];
    obstacles.into_iter().find_map(|(holds, why)| holds.then_some(why))
}

fn wiring(job: &Description) -> impl PartialEq {
    let chain = |vertex: &super::Vertex| {
        let operators = vertex.operators.iter().map(|it| (it.id, it.channels.clone()));
        (vertex.inputs.clone(), Vec::from_iter(operators))
    };
    Vec::from_iter(job.vertices.iter().map(chain))
}

/// The ends of the job that are not known to commit with a checkpoint, for people.
pub fn repeating_sinks(job: &Description) -> Option<String> {
    let is_end = |it: &&Operator| operators(job).all(|other| !other.inputs.contains(&it.id));
    let ends = operators(job).filter(is_end).filter(|end| !is_transactional(job, end));
    let ends = Vec::from_iter(ends.map(words::operator));
    (!ends.is_empty()).then(|| words::list(ends))
}

fn is_transactional(job: &Description, end: &Operator) -> bool {
    // A sink is a row of operators: a writer, a committer, and any helpers.
    let mut parts = vec![end];
    while let Some(part) = parts.last().filter(|it| it.role != OperatorRole::Transform)
        && let Some(input) = operators(job).find(|it| part.inputs == [it.id])
        && input.role != OperatorRole::Source
        && input.role != OperatorRole::LegacySource
        && parts.len() < job.vertices.iter().map(|it| it.operators.len()).sum()
    {
        parts.push(input);
    }
    // Kafka's has a committer whatever its guarantee.
    if let Some(guarantee) = parts.iter().find_map(|it| it.connector.as_ref()?.guarantee.as_ref()) {
        return guarantee == "EXACTLY_ONCE";
    }
    let names = parts.iter().filter(|it| it.role != OperatorRole::Transform);
    let names =
        names.map(|it| connectors::simple_name(it.user_class.as_ref().unwrap_or(&it.class)));
    let mut names = names.filter(|name| *name != "CommitterOperator").peekable();
    names.peek().is_some() && names.all(|name| HARMLESS.contains(&name))
}
