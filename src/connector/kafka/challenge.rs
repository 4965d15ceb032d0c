//! The server's first message in SCRAM (RFC 5802).

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

/// Kafka's own range. More would let a server keep a thread busy.
const ITERATIONS: RangeInclusive<u32> = 4096..=16384;

pub struct Challenge<'a> {
    /// Our nonce, and the server's after it.
    pub joint_nonce: &'a str,
    pub salt: Vec<u8>,
    pub rounds: NonZeroU32,
}

impl<'a> Challenge<'a> {
    pub fn parse(text: &'a str, nonce: &str) -> Option<Self> {
        let field = |name| text.split(',').find_map(|part| part.strip_prefix(name));
        let rounds = field("i=")?.parse().ok().filter(|rounds| ITERATIONS.contains(rounds))?;
        Some(Self {
            joint_nonce: field("r=").filter(|joint| joint.starts_with(nonce))?,
            salt: BASE64.decode(field("s=")?).ok()?,
            rounds: NonZeroU32::new(rounds)?,
        })
    }
}
