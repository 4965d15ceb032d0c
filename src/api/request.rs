//! A person's request to a resource. It travels in an annotation, so that Git stays untouched.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::{Finding, SnapshotRef};

pub const REQUEST_ANNOTATION: &str = "savegate.dev/request";

/// Written as `VERB:TOKEN`. A new token makes a new request, and an abort's names its attempt.
/// A rollback may have options, as in `rollback?to=orders-1.9.jar&dryRun=true:TOKEN`.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub verb: Verb,
    /// As in the query of a URL. They come before the colon, so that a controller which does not
    /// know them does nothing.
    pub options: String,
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
    pub fn new(verb: Verb, token: String) -> Self {
        Self { verb, options: String::new(), token }
    }

    pub fn rollback(to: Option<&str>, dry_run: bool, token: String) -> Self {
        let pairs =
            to.map(|to| ("to", to)).into_iter().chain(dry_run.then_some(("dryRun", "true")));
        let options = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        Self { verb: Verb::Rollback, options, token }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (head, token) = text.split_once(':').filter(|_| text.len() <= 256)?;
        let (word, options) = head.split_once('?').unwrap_or((head, ""));
        let verbs = [Verb::Retry, Verb::Abort, Verb::Rollback, Verb::Savepoint];
        let verb = verbs.into_iter().find(|verb| verb.word() == word)?;
        let is_known = form_urlencoded::parse(options.as_bytes()).all(|(name, value)| {
            verb == Verb::Rollback && (name == "to" || (name == "dryRun" && value == "true"))
        });
        let request = Self { verb, options: options.into(), token: token.into() };
        (is_known && request.to_string() == text).then_some(request)
    }

    /// The one to go back to, if that is not simply the one before.
    pub fn version(&self) -> Option<String> {
        self.option("to")
    }

    pub fn is_dry_run(&self) -> bool {
        self.option("dryRun").is_some()
    }

    fn option(&self, name: &str) -> Option<String> {
        form_urlencoded::parse(self.options.as_bytes())
            .find(|it| it.0 == name)
            .map(|it| it.1.into())
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.options.is_empty() { "" } else { "?" };
        write!(f, "{}{mark}{}:{}", self.verb.word(), self.options, self.token)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// How the dry run of a rollback ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<String>,
    /// What that dry run found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

#[test]
fn a_request_with_an_option_that_is_not_known_is_none() {
    let asked = Request::rollback(Some("flink:2.3 &x"), true, "1".into());
    let read = Request::parse(&asked.to_string()).unwrap();
    assert_eq!((read.version().as_deref(), read.is_dry_run()), (Some("flink:2.3 &x"), true));
    assert_eq!(Request::rollback(None, false, "1".into()).to_string(), "rollback:1");
    for text in ["rollback?dryrun=true:1", "rollback?dryRun=yes:1", "retry?to=a:1", "rollback?:1"] {
        assert_eq!(Request::parse(text), None, "{text}");
    }
}
