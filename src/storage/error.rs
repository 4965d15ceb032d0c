//! What can go wrong with a store, in words for the person who has to fix it.

use std::error::Error as StdError;
use std::io;

use super::Location;
use super::location::Store;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    policy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The location, or a setting, makes no sense.
    Invalid,
    /// No `--allow` covers the location, or a policy does not.
    NotAllowed,
    NotFound,
    /// The store refused the credentials, or there are none.
    Denied,
    /// The snapshot is there, and cannot be restored.
    Unsound,
    Checksum,
    /// The server turned the request down, and gave no reason that is known here.
    Rejected,
    /// The only kind that may pass by itself.
    Unreachable,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), policy: None }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The policy that does not allow the location.
    pub fn policy(&self) -> Option<&str> {
        self.policy.as_deref()
    }

    pub(super) fn by_policy(policy: &str, why: &str) -> Self {
        let error = Self::new(ErrorKind::NotAllowed, format!("Policy {policy}: {why}"));
        Self { policy: Some(policy.to_owned()), ..error }
    }

    /// For an error that was met while doing something other than reading.
    pub(super) fn on_trying_to(self, verb: &str) -> Self {
        let message = self.message.replacen("cannot read ", &format!("cannot {verb} "), 1);
        let message = message.replace("list and read it", &format!("{verb} it"));
        Self { message: message.replace("user read it", &format!("user {verb} it")), ..self }
    }

    pub(super) fn reading(kind: ErrorKind, location: &Location, cause: &str) -> Self {
        let fix = match (kind, location.store()) {
            (ErrorKind::NotFound, _) => "; check the path",
            (ErrorKind::Denied, Store::File) => "; let Savegate's user read it",
            (ErrorKind::Denied, Store::Web) => "; check the credentials in the URL",
            (ErrorKind::Denied, _) => "; give Savegate credentials that may list and read it",
            (ErrorKind::Unreachable, Store::S3 | Store::Google | Store::Azure) => {
                "; check the network, and the endpoint and credentials in Savegate's environment"
            }
            (ErrorKind::Unreachable, Store::Web) => "; check the address and the server",
            _ => "",
        };
        Self::new(kind, format!("cannot read {}: {cause}{fix}", location.redacted()))
    }

    pub(super) fn from_io(location: &Location, error: &io::Error) -> Self {
        use io::ErrorKind as Io;
        let kind = match error.kind() {
            Io::NotFound | Io::NotADirectory => {
                return Self::reading(ErrorKind::NotFound, location, "it does not exist");
            }
            Io::PermissionDenied => ErrorKind::Denied,
            Io::InvalidInput | Io::InvalidFilename | Io::IsADirectory => ErrorKind::Invalid,
            Io::UnexpectedEof => ErrorKind::Unsound,
            _ => ErrorKind::Unreachable,
        };
        Self::reading(kind, location, &error.to_string())
    }

    pub(super) fn from_status(location: &Location, status: u16, code: Option<&str>) -> Self {
        let kind = match (status, code) {
            (401 | 403, _) | (400, Some("ExpiredToken" | "InvalidToken")) => ErrorKind::Denied,
            (404 | 410, _) => ErrorKind::NotFound,
            (408 | 429 | 500.., _) | (400, Some("RequestTimeout")) => ErrorKind::Unreachable,
            _ => ErrorKind::Rejected,
        };
        let code = code.map(|code| format!(", {code}")).unwrap_or_default();
        let cause = match kind {
            ErrorKind::NotFound => format!("it does not exist (HTTP {status}{code})"),
            _ => format!("the server answered HTTP {status}{code}"),
        };
        Self::reading(kind, location, &cause)
    }

    /// Only the innermost cause is used, because the outer ones quote the signed URL.
    pub(super) fn from_client(location: &Location, error: &(dyn StdError + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |&error| error.source()).last();
        let cause = cause.unwrap_or(error).to_string();
        // object_store keeps the status of a failed listing in a private type.
        if let Some((_, answer)) = cause.split_once("status code: ")
            && let Some(Ok(status)) = answer.get(..3).map(str::parse)
        {
            let code = answer.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
            return Self::from_status(location, status, code.map(|(code, _)| code));
        }
        if cause.contains("incorrectly configured region") {
            let cause = "the bucket is in another region; set AWS_REGION to it";
            return Self::reading(ErrorKind::Invalid, location, cause);
        }
        Self::reading(ErrorKind::Unreachable, location, &cause)
    }
}
