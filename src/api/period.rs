//! A length of time as Kubernetes users write it: `90s`, `10m`, `1h30m`.

use std::borrow::Cow;
use std::fmt;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Period(pub SignedDuration);

impl Period {
    pub const fn seconds(seconds: i64) -> Self {
        Self(SignedDuration::from_secs(seconds))
    }

    pub const fn millis(millis: i64) -> Self {
        Self(SignedDuration::from_millis(millis))
    }

    /// In whole milliseconds, and never negative, since the two may be of different clocks.
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self::millis((end.as_millisecond() - start.as_millisecond()).max(0))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:#}", self.0).replace(' ', ""))
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<SignedDuration>() {
            Ok(duration) if !duration.is_negative() => Ok(Self(duration)),
            _ => Err(format!("{text:?} is not a length of time such as 90s, 10m or 1h30m")),
        }
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^([0-9]+([.][0-9]+)?(h|m|s|ms))+$')",
                "message": "must be a length of time such as 90s, 10m or 1h30m",
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_back_as_written() {
        for (text, millis) in [("10m", 600_000), ("1h30m", 5_400_000), ("3s500ms", 3500), ("0s", 0)]
        {
            let period = Period::try_from(text.to_owned()).unwrap();
            assert_eq!(period, Period::millis(millis));
            assert_eq!(period.to_string(), text);
        }
    }

    #[test]
    fn other_text_is_named_in_the_error() {
        for text in ["10", "-5s", "soon", "99999999999999999999h"] {
            assert!(Period::try_from(text.to_owned()).unwrap_err().contains(text));
        }
    }
}
