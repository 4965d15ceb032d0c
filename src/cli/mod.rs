//! Arguments, and what people read.

mod check;
mod check_report;
mod controller;
mod diff;
mod inspect;
mod output;
mod place;
mod request;
mod summary;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Controller(controller::Args),
    /// Check whether a new version can take over a savepoint, with a local Flink and no cluster
    #[command(after_help = "Exit code: 0 passed, 1 refused or unreadable, 2 bad usage")]
    Check(Box<check::Check>),
    /// Show what a savepoint or checkpoint holds, and verify that it is whole
    #[command(after_help = "Exit code: 0 sound, 1 unsound or unreadable, 2 bad usage")]
    Inspect(inspect::Inspect),
    /// Compare the operators and states of two savepoints or checkpoints
    #[command(after_help = "Exit code: 0 same, 1 different, unsound or unreadable, 2 bad usage")]
    Diff(diff::Diff),
    /// Try a resource's spec again, and follow the attempt
    Retry(request::Args),
    /// Give up the attempt under way; once the job has stopped, onFailure applies
    Abort(request::Args),
    /// Go back to the previous version: with the current state, or from its last savepoint if the
    /// job is down or failing
    Rollback(request::Args),
    /// Take a savepoint of a resource's job, verify it and print its path
    Savepoint(request::Args),
    /// Print the CustomResourceDefinitions
    Crds,
}

/// Runs the `savegate` command with the arguments of this process.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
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

impl Command {
    async fn run(self) -> ExitCode {
        match self {
            Self::Controller(args) => controller::run(args).await,
            Self::Check(command) => command.run().await,
            Self::Inspect(command) => command.run().await,
            Self::Diff(command) => command.run().await,
            Self::Retry(args) => args.run(Verb::Retry).await,
            Self::Abort(args) => args.run(Verb::Abort).await,
            Self::Rollback(args) => args.run(Verb::Rollback).await,
            Self::Savepoint(args) => args.run(Verb::Savepoint).await,
            Self::Crds => controller::print_crds(),
        }
    }
}
