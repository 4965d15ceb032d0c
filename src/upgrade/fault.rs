//! A question or a request that went wrong, and what that says about trying again.

use super::Code;
use crate::api::Finding;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub finding: Box<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// No answer came, so the request may have had its effect.
    Unanswered,
    /// It certainly had no effect, and may work later.
    Transient,
    /// Trying again will not help.
    Permanent,
}

impl Fault {
    pub fn new(kind: FaultKind, finding: Finding) -> Self {
        Self { kind, finding: Box::new(finding) }
    }

    pub fn transient(code: Code, message: impl Into<String>) -> Self {
        Self::new(FaultKind::Transient, Finding::error(code, message))
    }

    pub fn permanent(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(FaultKind::Permanent, Finding::error(code, message).with_fix(fix))
    }

    /// For a fault in the preparations, after which the request that matters was never sent.
    pub fn before_sending(self) -> Self {
        if self.is_permanent() { self } else { Self { kind: FaultKind::Transient, ..self } }
    }

    /// For one that somebody else has to put right, after which no retry should be needed.
    pub fn into_transient(self) -> Self {
        Self { kind: FaultKind::Transient, ..self }
    }

    pub fn is_not_allowed(&self) -> bool {
        self.finding.is(Code::NotAllowed)
    }

    /// Whether it tells of the store, and nothing of what is in it.
    pub fn is_of_the_store(&self) -> bool {
        self.finding.is(Code::StoreUnreachable) || self.finding.is(Code::StoreDenied)
    }

    pub fn is_permanent(&self) -> bool {
        self.kind == FaultKind::Permanent
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.finding.message)
    }
}
