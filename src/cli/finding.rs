//! `savegate finding`: what a code means, and the way forward.

use std::process::ExitCode;

use serde::Deserialize;

use super::cluster::Failure;
use super::output;

#[derive(clap::Args)]
pub struct Args {
    /// Such as StateRenamed [default: list them all]
    code: Option<String>,
}

#[derive(Deserialize)]
pub struct Section {
    pub title: String,
    pub intro: Option<String>,
    pub findings: Vec<Entry>,
}

#[derive(Deserialize)]
pub struct Entry {
    pub code: String,
    pub severity: String,
    pub cause: String,
    pub example: String,
    pub fix: String,
}

pub const HOW_TO_FIX: &str = "To move state, add an entry to `moveState`. To drop state, add one to \
    `dropState`. To accept a finding, add one to `accept`. A refusal prints the entry to paste.";

pub fn catalog() -> Result<Vec<Section>, Failure> {
    serde_saphyr::from_str(include_str!("findings.yaml")).map_err(|it| it.to_string().into())
}

impl Args {
    pub fn run(self) -> Result<ExitCode, Failure> {
        let all = Vec::from_iter(catalog()?.into_iter().flat_map(|it| it.findings));
        let Some(wanted) = self.code else {
            let lines = all.iter().map(|it| format!("{:28}{}\n", it.code, it.severity));
            return Ok(output::print(&String::from_iter(lines), ExitCode::SUCCESS));
        };
        let Entry { code, severity, cause, example, fix } = all
            .iter()
            .find(|it| it.code.eq_ignore_ascii_case(wanted.trim()))
            .ok_or(format!("there is no finding {wanted}; `savegate finding` lists them all"))?;
        let text = format!("{code} ({severity})\n\n{cause}\n\nExample: {example}\n\nFix: {fix}\n");
        let is_by_entry =
            ["move", "drop", "accept"].iter().any(|it| fix.to_lowercase().contains(it));
        let hint = if is_by_entry { format!("\n{HOW_TO_FIX}\n") } else { String::new() };
        Ok(output::print(&(text + &hint), ExitCode::SUCCESS))
    }
}
