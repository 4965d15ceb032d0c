//! Completion for shells, and for `kubectl savegate`.

use std::process::ExitCode;

use super::output;

/// kubectl runs an executable of this name with the words so far.
pub const KUBECTL_COMPLETER: &str = "kubectl_complete-savegate";

pub fn print_script(shell: clap_complete::Shell, mut command: clap::Command) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "savegate", &mut script);
    output::print(&String::from_utf8_lossy(&script), ExitCode::SUCCESS)
}

/// A candidate on each line, and then the directive for no file names.
pub fn complete_for_kubectl(command: &clap::Command, words: &[String]) -> ExitCode {
    let (last, before) = words.split_last().map_or(("", words), |(last, rest)| (last, rest));
    let candidates: Vec<_> = match before.iter().find_map(|word| command.find_subcommand(word)) {
        None => command.get_subcommands().map(|it| it.get_name().to_owned()).collect(),
        Some(chosen) if last.starts_with('-') => {
            chosen.get_arguments().filter_map(|it| Some(format!("--{}", it.get_long()?))).collect()
        }
        Some(_) => Vec::new(),
    };
    let lines = candidates.into_iter().filter(|it| it.starts_with(last)).map(|it| it + "\n");
    output::print(&(lines.collect::<String>() + ":4\n"), ExitCode::SUCCESS)
}
