//! The 16 bytes by which Flink matches saved state to an operator.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct OperatorId(pub [u8; 16]);

#[derive(Debug, thiserror::Error)]
#[error("an operator ID is 32 hex digits")]
pub struct NotAnOperatorId;

impl OperatorId {
    /// The ID that Flink gives an operator with this uid.
    pub fn from_uid(uid: &str) -> Self {
        // Reading from a slice cannot fail.
        let hash = murmur3::murmur3_x64_128(&mut uid.as_bytes(), 0).unwrap_or_default();
        Self(hash.to_le_bytes())
    }
}

impl fmt::Display for OperatorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for OperatorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for OperatorId {
    type Err = NotAnOperatorId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| NotAnOperatorId)?;
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for OperatorId {
    type Error = NotAnOperatorId;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<OperatorId> for String {
    fn from(id: OperatorId) -> Self {
        id.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uid_hashes_as_in_flink() {
        for (uid, id) in [
            ("source", "e5a72f353fc1e6bbf3bd96a41384998c"),
            ("0123456789abcdef", "a7d14acf946de04bda08a7635c5bc387"),
            ("Sink Committer: rolling-sink", "6a330e1f2abc62a5015597cf56001261"),
            ("zähler-订单-😀", "1eae1f9f4b221a88d438fa3300ad2f52"),
        ] {
            assert_eq!(OperatorId::from_uid(uid).to_string(), id);
            assert_eq!(id.parse::<OperatorId>().unwrap(), OperatorId::from_uid(uid));
        }
    }
}
