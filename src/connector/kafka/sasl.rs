//! Logging in with PLAIN (RFC 4616) or SCRAM (RFC 5802).

use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::challenge::Challenge;
use super::connection::Connection;
use super::wire::{self, Request};
use crate::api::Sasl;
use crate::connector::Error;

pub struct Login {
    pub mechanism: Sasl,
    pub username: String,
    pub password: String,
}

impl Login {
    pub async fn present(&self, connection: &mut Connection) -> Result<(), Error> {
        let (name, scram) = match self.mechanism {
            Sasl::Plain => ("PLAIN", None),
            Sasl::ScramSha256 => {
                ("SCRAM-SHA-256", Some((hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256)))
            }
            Sasl::ScramSha512 => {
                ("SCRAM-SHA-512", Some((hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512)))
            }
        };
        connection.ask(Request::sasl_handshake(name), wire::status).await?;
        let Some(hashes) = scram else {
            let message = format!("\0{}\0{}", self.username, self.password);
            return step(connection, message).await.map(drop);
        };
        let mut nonce = [0; 24];
        rand::fill(&mut nonce).map_err(|_| connection.rejection("needs a random number"))?;
        let (user, nonce) = (self.username.replace('=', "=3D"), hex::encode(nonce));
        let first = format!("n={},r={nonce}", user.replace(',', "=2C"));
        let challenge = step(connection, format!("n,,{first}")).await?;
        let verified = match self.answer(hashes, &first, &nonce, &challenge) {
            Some((proof, signature)) => step(connection, proof).await? == signature,
            None => false,
        };
        if verified { Ok(()) } else { Err(connection.rejection("does not know the password")) }
    }

    /// The client's last message, and the one that only the true server can send.
    fn answer(
        &self,
        (mac, derivation): (hmac::Algorithm, pbkdf2::Algorithm),
        first: &str,
        nonce: &str,
        challenge: &str,
    ) -> Option<(String, String)> {
        let Challenge { joint_nonce, salt, rounds } = Challenge::parse(challenge, nonce)?;
        let mut salted = vec![0; mac.digest_algorithm().output_len()];
        let password = self.password.as_bytes();
        pbkdf2::derive(derivation, rounds, &salt, password, &mut salted);

        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(mac, key), text.as_bytes());
        let last = format!("c=biws,r={joint_nonce}");
        let dialogue = format!("{first},{challenge},{last}");
        let client_key = sign(&salted, "Client Key");
        let stored_key = digest::digest(mac.digest_algorithm(), client_key.as_ref());
        let mask = sign(stored_key.as_ref(), &dialogue);
        let proof: Vec<_> =
            client_key.as_ref().iter().zip(mask.as_ref()).map(|(a, b)| a ^ b).collect();
        let signature = sign(sign(&salted, "Server Key").as_ref(), &dialogue);
        let (proof, signature) = (BASE64.encode(proof), BASE64.encode(signature));
        Some((format!("{last},p={proof}"), format!("v={signature}")))
    }
}

async fn step(connection: &mut Connection, message: String) -> Result<String, Error> {
    let reply = connection.ask(Request::sasl_step(message.as_bytes()), wire::sasl_step).await?;
    Ok(String::from_utf8_lossy(&reply).into_owned())
}
