//! What a check found, and the consent that answers it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One thing that a check found.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// `Error` stops the upgrade. `Warning` and `Info` do not.
    pub severity: Severity,
    /// A stable name for the kind of finding.
    pub code: String,
    /// The ID of the operator concerned, as 32 hex digits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator_id: Option<String>,
    /// The uid of that operator, where it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The name of the state concerned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// The FlinkUpgradePolicy that it comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// What is wrong, and what would be lost.
    pub message: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Severity {
    Error,
    Warning,
    Info,
}

impl Finding {
    pub fn new(severity: Severity, code: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self {
            severity,
            code: code.as_ref().to_owned(),
            operator_id: None,
            uid: None,
            state: None,
            policy: None,
            message: message.into(),
            fix: None,
        }
    }

    pub fn error(code: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, message)
    }

    /// What it is about, whatever its words and severity.
    pub fn subject(&self) -> (String, Option<String>, Option<String>) {
        (self.code.clone(), self.operator_id.clone(), self.state.clone())
    }

    pub fn warning(code: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn is(&self, code: impl AsRef<str>) -> bool {
        self.code == code.as_ref()
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Consent to lose state. It covers what it names and nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    /// The operator's uid, or its ID as 32 hex digits.
    #[schemars(length(min = 1, max = 1024))]
    pub operator: String,
    /// One state of that operator. Without it, all of the operator's state is taken out, even if
    /// the new version has that operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub state: Option<String>,
    /// Why this state may be lost.
    #[schemars(length(min = 1, max = 1024))]
    pub reason: String,
}

/// Consent to one finding.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Accept {
    /// The finding's code.
    #[schemars(length(min = 1, max = 64))]
    pub code: String,
    /// The uid or ID of the operator, if the finding is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub operator: Option<String>,
    /// Why it may pass. Approvers see this, and the record keeps it.
    #[schemars(length(min = 1, max = 1024))]
    pub reason: String,
}

impl std::fmt::Display for Accept {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let on = self.operator.as_ref().map(|it| format!(" on {it}")).unwrap_or_default();
        write!(f, "{}{on}: {}", self.code, self.reason)
    }
}

/// Declares an enum `Code` whose variant names are finding codes, with a test that each is
/// explained in the manual.
macro_rules! codes {
    ($($name:ident),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code {
            $($name),+
        }

        impl AsRef<str> for Code {
            fn as_ref(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name)),+
                }
            }
        }

        #[test]
        fn the_manual_explains_every_code() {
            let catalog = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/cli/findings.yaml"));
            let mut missing = vec![$(stringify!($name)),+];
            missing.retain(|code| !catalog.contains(&format!("code: {code}\n")));
            assert!(missing.is_empty(), "src/cli/findings.yaml has no entry for {missing:?}");
        }
    };
}
pub(crate) use codes;
