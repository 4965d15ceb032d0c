//! What `savegate check` prints.

use std::process::ExitCode;

use serde::Serialize;

use super::output::{Format, printable, table};
use crate::api::Finding;
use crate::gate::Comparison;

#[derive(Serialize)]
pub struct Outcome {
    refused: bool,
    states: Vec<Comparison>,
    findings: Vec<Finding>,
}

impl Outcome {
    pub fn new(states: Vec<Comparison>, mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        Self { refused: findings.iter().any(Finding::is_error), states, findings }
    }

    pub fn print(&self, format: Format) -> ExitCode {
        let code = if self.refused { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        format.print(self, || self.text(), code)
    }

    fn text(&self) -> String {
        let mut sections = Vec::new();
        if !self.states.is_empty() {
            let header = ["OPERATOR", "STATE", "SAVED", "NEW VERSION"];
            sections.push(table(header, self.states.iter().map(row)));
        }
        sections.extend(self.findings.iter().map(paragraph));
        sections.push(if self.refused { "Refused.\n" } else { "Passed.\n" }.to_owned());
        sections.join("\n")
    }
}

fn row(state: &Comparison) -> [String; 4] {
    let absent = if state.unchecked { "(unchecked)" } else { "-" };
    [
        state.operator.clone(),
        state.state.clone(),
        state.saved.as_ref().map_or("-".to_owned(), ToString::to_string),
        state.new.as_ref().map_or(absent.to_owned(), ToString::to_string),
    ]
}

fn paragraph(finding: &Finding) -> String {
    let Finding { severity, code, message, fix, .. } = finding;
    let fix = fix.as_ref().map(|fix| format!("  Fix: {}\n", printable(fix))).unwrap_or_default();
    format!("{severity:?} {code}: {}\n{fix}", printable(message))
}
