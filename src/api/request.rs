//! A person's request to a resource. It travels in an annotation, so that Git stays untouched.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SnapshotRef;

pub const REQUEST_ANNOTATION: &str = "savegate.dev/request";

/// Written as `VERB:TOKEN`. A new token makes a new request, and an abort's names its attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub verb: Verb,
    pub token: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Retry,
    Abort,
    Rollback,
    Savepoint,
}

impl Verb {
    fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Request {
    pub fn parse(text: &str) -> Option<Self> {
        let (word, token) = text.split_once(':').filter(|_| text.len() <= 256)?;
        let verbs = [Verb::Retry, Verb::Abort, Verb::Rollback, Verb::Savepoint];
        Some(Self {
            verb: verbs.into_iter().find(|verb| verb.word() == word)?,
            token: token.into(),
        })
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.verb.word(), self.token)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// The value of the annotation that this answers.
    pub request: String,
    /// Why the request was not carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The savepoint that was asked for. It is verified once it has a checkpoint ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub savepoint: Option<SnapshotRef>,
}
