//! One connection to one broker.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Kafka;
use super::wire::{self, Request};
use crate::connector::Error;
use crate::savepoint::Cursor;

const DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: u32 = 32 << 20;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Connection {
    server: String,
    stream: Box<dyn Stream>,
}

/// `None` if any of the PEM cannot be used. Without an authority, the system's are trusted.
pub fn tls_settings(
    authority: Option<&[u8]>,
    identity: Option<(&[u8], &[u8])>,
) -> Option<TlsConnector> {
    let certificates =
        |pem| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().ok()?;
    let builder = match authority {
        None => builder.with_platform_verifier().ok()?,
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(pem)?);
            builder.with_root_certificates(Some(roots).filter(|it| !it.is_empty())?)
        }
    };
    let config = match identity {
        None => builder.with_no_client_auth(),
        Some((chain, key)) => {
            let key = PrivateKeyDer::from_pem_slice(key).ok()?;
            builder.with_client_auth_cert(certificates(chain)?, key).ok()?
        }
    };
    Some(Arc::new(config).into())
}

impl Connection {
    pub async fn open(kafka: &Kafka, server: &str) -> Result<Self, Error> {
        let (host, port) = kafka.access.check_broker(server)?;
        let dial = async {
            let plain = TcpStream::connect((host.as_str(), port)).await?;
            let Some(tls) = &kafka.tls else { return Ok(Box::new(plain) as Box<dyn Stream>) };
            let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
            Ok(Box::new(tls.connect(name, plain).await?))
        };
        let mut connection = Self { stream: in_time(server, dial).await?, server: server.into() };
        if let Some(login) = &kafka.login {
            login.present(&mut connection).await?;
        }
        Ok(connection)
    }

    pub async fn ask<T>(
        &mut self,
        request: Request,
        read: fn(&mut Cursor) -> Result<T, wire::Error>,
    ) -> Result<T, Error> {
        let exchange = async {
            self.stream.write_all(&request.framed()).await?;
            self.stream.flush().await?;
            let (length, mut answer) = (self.stream.read_u32().await?, Vec::new());
            if length <= LARGEST_ANSWER {
                (&mut self.stream).take(length.into()).read_to_end(&mut answer).await?;
            }
            Ok(answer)
        };
        let answer = in_time(&self.server, exchange).await?;
        let after_correlation_id = answer.get(4..).unwrap_or_default();
        read(&mut Cursor::new(after_correlation_id)).map_err(|error| match error {
            wire::Error::Garbled => self.rejection("does not answer as Kafka does; is it TLS?"),
            wire::Error::Code(29) => self.rejection("does not let Savegate describe the topics"),
            wire::Error::Code(53) => self.rejection("does not let Savegate describe transactions"),
            wire::Error::Code(33 | 34) => self.rejection("does not offer that SASL mechanism"),
            wire::Error::Code(58) => self.rejection("turned the username or password down"),
            wire::Error::Code(code) => {
                let message = format!("{} answered with Kafka's error {code}.", self.server);
                Error::Unreachable(message)
            }
        })
    }

    pub fn rejection(&self, problem: &str) -> Error {
        let fix = "Correct its entry in connectors.kafka, its Secret, or the broker's ACLs.";
        Error::Rejected { message: format!("{} {problem}", self.server), fix }
    }
}

async fn in_time<T>(server: &str, work: impl Future<Output = io::Result<T>>) -> Result<T, Error> {
    let outcome = tokio::time::timeout(DEADLINE, work).await;
    outcome.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
        let message = format!("{server} does not answer, or wants TLS or a login: {error}");
        Error::Unreachable(message)
    })
}
