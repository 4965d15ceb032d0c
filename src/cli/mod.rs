//! Arguments, and what people read.

mod adopt;
mod approve;
mod audit;
mod changes;
mod check;
mod cluster;
mod completion;
mod controller;
mod diff;
mod dry_run;
mod finding;
mod generated;
mod inspect;
mod output;
mod place;
mod records;
mod reference;
mod request;
mod status;
mod summary;
mod upgrade;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::api::Verb;

/// Upgrades Apache Flink jobs through a verified savepoint.
#[derive(Parser)]
#[command(name = "savegate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller, against the cluster that kubectl would use or the one around this pod
    #[command(after_long_help = include_str!("help/controller.txt"))]
    Controller(controller::Args),
    /// Check whether a new version can take over a job's state: a jar with a local Flink, or manifests
    #[command(
        after_help = "Exit code: 0 passed, 1 refused or unreadable, 2 bad usage, 3 could not check"
    )]
    #[command(after_long_help = include_str!("help/check.txt"))]
    Check(Box<check::Command>),
    /// Do that check, and write the savepoint as the new version needs it into a new directory
    #[command(
        after_help = "Exit code: 0 moved, 1 refused or unreadable, 2 bad usage, 3 could not check"
    )]
    Move(Box<check::Move>),
    /// Show what a savepoint or checkpoint holds, and verify that it is whole
    #[command(after_help = "Exit code: 0 intact, 1 damaged or unreadable, 2 bad usage")]
    #[command(after_long_help = include_str!("help/inspect.txt"))]
    Inspect(inspect::Inspect),
    /// Compare the operators and states of two savepoints or checkpoints
    #[command(after_help = "Exit code: 0 same, 1 different, damaged or unreadable, 2 bad usage")]
    #[command(after_long_help = include_str!("help/diff.txt"))]
    Diff(diff::Diff),
    /// Write a FlinkJobUpgrade, or apply it and follow its phases
    #[command(after_long_help = include_str!("help/upgrade.txt"))]
    Upgrade(Box<upgrade::Upgrade>),
    /// Print the FlinkJobUpgrade for a job that runs, or for all in a namespace
    Adopt(adopt::Adopt),
    /// Show where upgrades stand
    Status(status::Args),
    /// Approve the checked plan that a policy holds back
    Approve(approve::Approve),
    /// List the Flink jobs that are unguarded, or one edit from an empty start
    #[command(after_long_help = include_str!("help/audit.txt"))]
    Audit(audit::Audit),
    /// Tell the story of an upgrade or a recovery
    Explain(records::Explain),
    /// List and search the records and logs of a job
    History(records::History),
    /// List the checkpoints and savepoints of a job
    Ls(records::Ls),
    /// Try a resource's spec again, and follow the attempt
    Retry(request::Args),
    /// Give up the attempt or the plan that waits; once the job has stopped, onFailure applies
    Abort(request::Args),
    /// Go back to an earlier version, with the state that the job has now
    Rollback(request::Rollback),
    /// Take a savepoint of a resource's job, verify it and print its path
    Savepoint(request::Args),
    /// Explain the code of a finding, with an example and the way forward
    Finding(finding::Args),
    /// Print a reference page of the manual
    #[command(hide = true)]
    Reference { page: reference::Page },
    /// Print the CustomResourceDefinitions
    Crds(generated::Crds),
    /// Print the JSON Schema of a record
    RecordSchema,
    /// Print a script that completes savegate's commands in a shell
    Completion { shell: clap_complete::Shell },
}

/// Runs the `savegate` command with the arguments of this process.
pub fn run() -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.first().is_some_and(|it| Path::new(it).ends_with(completion::KUBECTL_COMPLETER)) {
        let typed: Vec<_> = words[1..].iter().map(|it| it.to_string_lossy().into()).collect();
        return completion::complete_for_kubectl(&Cli::command(), &typed);
    }
    put_command_first(&mut words);
    let cli = Cli::parse_from(words);
    // Several dependencies use rustls, which panics when it has to choose a provider itself.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime.block_on(cli.command.run()),
        Err(error) => {
            eprintln!("error: cannot start worker threads: {error}");
            ExitCode::FAILURE
        }
    }
}

/// As with kubectl, the flags that choose a cluster may come before the command.
fn put_command_first(words: &mut [OsString]) {
    const FLAGS: [&str; 6] =
        ["-n", "--namespace", "--context", "--kubeconfig", "--as", "--as-group"];
    let mut index = 1;
    while let Some(word) = words.get(index).and_then(|word| word.to_str()) {
        match word.split_once('=') {
            Some((flag, _)) if FLAGS.contains(&flag) => index += 1,
            None if FLAGS.contains(&word) => index += 2,
            _ => return words[1..=index].rotate_right(1),
        }
    }
}

impl Command {
    async fn run(self) -> ExitCode {
        cluster::conclude(match self {
            Self::Controller(args) => Ok(controller::run(args).await),
            Self::Check(command) => Ok(command.run().await),
            Self::Move(command) => Ok(command.run().await),
            Self::Inspect(command) => Ok(command.run().await),
            Self::Diff(command) => Ok(command.run().await),
            Self::Upgrade(command) => command.run().await,
            Self::Adopt(command) => command.run().await,
            Self::Status(command) => command.run().await,
            Self::Approve(command) => command.run().await,
            Self::Audit(command) => command.run().await,
            Self::Explain(command) => command.run().await,
            Self::History(command) => command.run().await,
            Self::Ls(command) => command.run().await,
            Self::Retry(args) => args.run(Verb::Retry).await,
            Self::Abort(args) => args.run(Verb::Abort).await,
            Self::Rollback(command) => command.run().await,
            Self::Savepoint(args) => args.run(Verb::Savepoint).await,
            Self::Finding(args) => args.run(),
            Self::Reference { page } => page.print(Cli::command()),
            Self::Crds(command) => Ok(command.run()),
            Self::RecordSchema => Ok(generated::print_record_schema()),
            Self::Completion { shell } => Ok(completion::print_script(shell, Cli::command())),
        })
    }
}
