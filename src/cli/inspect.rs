//! `savegate inspect`: what a snapshot holds, and whether it is whole.

use std::collections::HashMap;
use std::process::ExitCode;

use serde::{Serialize, Serializer};

use super::output::{self, Format, printable, size, table};
use super::place::locate;
use super::summary::{Operator, headline};
use crate::savepoint::{Connectors, OperatorId, SnapshotKind, StateFile};
use crate::storage::{Access, Damage, Depth, Loaded, Storage};

#[derive(clap::Args)]
pub struct Inspect {
    /// The directory of a savepoint or checkpoint, or its _metadata: a local path or a URI
    path: String,
    /// How to print it
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Open no file but _metadata, so that state files go unchecked
    #[arg(long)]
    metadata_only: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    path: String,
    kind: Option<SnapshotKind>,
    drained: bool,
    metadata_version: i32,
    checkpoint_id: i64,
    master_states: &'a [String],
    operators: Vec<Operator<'a>>,
    #[serde(serialize_with = "serialize_files")]
    files: &'a [StateFile],
    #[serde(flatten)]
    connectors: &'a Connectors,
    files_checked: bool,
    faults: &'a [Damage],
}

impl Inspect {
    pub async fn run(self) -> ExitCode {
        let location = match locate(&self.path) {
            Ok(location) => location,
            Err(error) => return output::bad_usage(error),
        };
        let depth = if self.metadata_only { Depth::Metadata } else { Depth::Headers };
        let storage = Storage::new(Access::everything());
        let (loaded, faults) = match storage.examine_snapshot(&location, depth).await {
            Ok(examined) => examined,
            Err(error) => return output::failure(error),
        };
        let report = Report::new(&loaded, &faults, !self.metadata_only);
        let text = || report.text(&headline(&loaded.snapshot));
        let code = self.output.print(&report, text, ExitCode::SUCCESS);
        match &faults[..] {
            [] => code,
            _ => output::failure(Damage::summarise(&loaded.directory, &faults)),
        }
    }
}

impl<'a> Report<'a> {
    fn new(loaded: &'a Loaded, faults: &'a [Damage], files_checked: bool) -> Self {
        let snapshot = &loaded.snapshot;
        Self {
            path: loaded.directory.to_string(),
            kind: snapshot.kind,
            drained: snapshot.drained,
            metadata_version: snapshot.metadata_version,
            checkpoint_id: snapshot.checkpoint_id,
            master_states: &snapshot.master_states,
            operators: snapshot.operators.iter().map(Operator::new).collect(),
            files: &loaded.files,
            connectors: &loaded.connectors,
            files_checked,
            faults,
        }
    }

    fn text(&self, headline: &str) -> String {
        let mut sections = vec![format!("{}\n{headline}\n", printable(&self.path))];
        sections.push(table(
            ["OPERATOR ID", "UID", "NAME", "PARALLELISM", "STATE"],
            self.operators.iter().map(operator_row),
        ));
        let states: Vec<_> = self.operators.iter().flat_map(state_rows).collect();
        if !states.is_empty() {
            sections.push(table(["OPERATOR", "STATE", "KIND", "KEY", "TYPE"], states));
        }
        let connectors = self.connector_rows();
        if !connectors.is_empty() {
            sections.push(table(["CONNECTOR", "SUBTASK", "HOLDS"], connectors));
        }
        if !self.master_states.is_empty() {
            sections
                .push(format!("Master states: {}\n", printable(&self.master_states.join(", "))));
        }
        sections.push(self.verdict());
        sections.join("\n")
    }

    fn connector_rows(&self) -> Vec<[String; 3]> {
        let labels: HashMap<_, _> = self.operators.iter().map(|it| (it.id, it.label())).collect();
        let row = |id: OperatorId, subtask: Option<i32>, what: String| {
            let subtask = subtask.map_or("-".into(), |index| index.to_string());
            [labels.get(&id).cloned().unwrap_or_default(), subtask, what]
        };
        let Connectors { source_positions, sink_commits, unknown_connectors } = self.connectors;
        let positions = source_positions.iter().map(|it| {
            row(
                it.operator,
                it.subtask,
                format!("next {} of {}", it.item.progress().1, it.item.split()),
            )
        });
        let commits = sink_commits
            .iter()
            .map(|it| row(it.operator, it.subtask, format!("to commit: {}", it.item)));
        let unknown = unknown_connectors.iter().map(|id| row(*id, None, "unknown".into()));
        positions.chain(commits).chain(unknown).collect()
    }

    fn verdict(&self) -> String {
        let files = self.files.len();
        if !self.faults.is_empty() {
            let line = |fault: &Damage| format!("  {}\n", printable(&fault.to_string()));
            "Unsound:\n".to_owned() + &self.faults.iter().map(line).collect::<String>()
        } else if files == 0 {
            "Sound: all state is inside _metadata.\n".into()
        } else if self.files_checked {
            format!("Sound: every state file ({files}) is there at its size.\n")
        } else {
            format!("_metadata is intact. Its state files ({files}) were not checked.\n")
        }
    }
}

fn operator_row(operator: &Operator) -> [String; 5] {
    let state = match operator {
        Operator { fully_finished: true, .. } => "finished".into(),
        Operator { has_state: false, .. } => "none".into(),
        _ => size(operator.state_bytes),
    };
    [
        operator.id.to_string(),
        operator.uid.unwrap_or("-").into(),
        operator.name.unwrap_or("-").into(),
        format!("{} (max {})", operator.parallelism, operator.max_parallelism),
        state,
    ]
}

fn state_rows(operator: &Operator) -> Vec<[String; 5]> {
    let label = operator.label();
    let key = operator.key_type.as_deref().unwrap_or("?");
    let row = |name: &str, kind: &str, key: &str, value: &str| {
        [&label, name, kind, key, value].map(String::from)
    };
    let mut rows = Vec::new();
    for state in &operator.states {
        let key = if state.keyed { key } else { "-" };
        let value = state.value_type.as_deref().unwrap_or("?");
        rows.push(row(state.name, &format!("{:?}", state.kind), key, value));
    }
    if !operator.keyed_states_complete {
        rows.push(row("(incomplete: there may be more keyed states)", "?", key, "?"));
    }
    rows
}

/// Without a copy of the list, which can be long.
fn serialize_files<S: Serializer>(files: &[StateFile], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct File<'a> {
        path: &'a str,
        bytes: u64,
    }
    serializer.collect_seq(files.iter().map(|file| File { path: &file.path, bytes: file.bytes }))
}
