//! Arguments, and what people read.

mod controller;
mod diff;
mod inspect;
mod output;
mod place;
mod summary;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Show what a savepoint or checkpoint holds, and verify that it is whole
    #[command(after_help = "Exit code: 0 sound, 1 unsound or unreadable, 2 bad usage")]
    Inspect(inspect::Inspect),
    /// Compare the operators and states of two savepoints or checkpoints
    #[command(after_help = "Exit code: 0 same, 1 different, unsound or unreadable, 2 bad usage")]
    Diff(diff::Diff),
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
            Self::Inspect(command) => command.run().await,
            Self::Diff(command) => command.run().await,
            Self::Crds => controller::print_crds(),
        }
    }
}
