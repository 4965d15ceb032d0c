//! Which locations a resource may name: the meaning of `--allow`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use url::Url;

use super::location::{Store, redact};
use super::{Error, ErrorKind, Location};

#[derive(Clone, Debug)]
pub struct Access {
    prefixes: Arc<[Prefix]>,
}

#[derive(Debug)]
enum Prefix {
    Directory(PathBuf),
    Scheme(&'static str),
    Host { url: Url, any_port: bool },
}

impl Access {
    pub fn new(prefixes: &[String]) -> Result<Self, Error> {
        let prefixes = prefixes.iter().filter_map(|text| {
            Prefix::parse(text)
                .map_err(|cause| {
                    Error::invalid(format!(
                        "bad --allow: {cause}. A prefix looks like file:///data or http://host:8081"
                    ))
                })
                .transpose()
        });
        Ok(Self { prefixes: prefixes.collect::<Result<_, _>>()? })
    }

    /// For the command line, whose user can read all this anyway.
    pub fn everything() -> Self {
        let all = [Prefix::Directory("/".into()), Prefix::Scheme("http"), Prefix::Scheme("https")];
        Self { prefixes: all.into() }
    }

    pub fn check(&self, location: &Location) -> Result<(), Error> {
        match location.store() {
            Store::S3 | Store::Google | Store::Azure => Ok(()),
            Store::File => self.check_file(location),
            Store::Web => match location.url()? {
                url if url.scheme() == "https" => Ok(()),
                url => self.check_url(&url),
            },
        }
    }

    pub fn check_flink_url(&self, text: &str) -> Result<Url, Error> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            let text = redact(text);
            Error::invalid(format!("{text:?} is not a Flink URL; write it as http://host:8081"))
        })?;
        self.check_url(&url)?;
        Ok(url)
    }

    fn check_file(&self, location: &Location) -> Result<(), Error> {
        let path = Path::new(location.path());
        let real = follow_links(path);
        let covers = |prefix: &Prefix| match prefix {
            Prefix::Directory(directory) => real.starts_with(follow_links(directory)),
            _ => false,
        };
        if self.prefixes.iter().any(covers) {
            return Ok(());
        }
        let link = if real == path { "" } else { ", where its symbolic link leads," };
        let prefix = format!("file://{}", real.display());
        Err(not_allowed(&format!("{location}{link}"), &prefix))
    }

    fn check_url(&self, url: &Url) -> Result<(), Error> {
        if self.prefixes.iter().any(|prefix| prefix.covers(url)) {
            return Ok(());
        }
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        let prefix = format!("{}://{host}:{}", url.scheme(), port.unwrap_or_default());
        Err(not_allowed(&Location::web(url).redacted(), &prefix))
    }
}

fn not_allowed(what: &str, prefix: &str) -> Error {
    let message = format!("{what} is not allowed; start the controller with --allow {prefix}");
    Error::new(ErrorKind::NotAllowed, message)
}

/// Resolves the links in as much of the path as exists.
fn follow_links(path: &Path) -> PathBuf {
    let resolve = |ancestor: &Path| {
        let mut real = ancestor.canonicalize().ok()?;
        real.extend(path.strip_prefix(ancestor).ok()?);
        Some(real)
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

impl Prefix {
    /// `None` for an object store, which is open anyway.
    fn parse(text: &str) -> Result<Option<Self>, Error> {
        match text.to_ascii_lowercase().trim_end_matches('/') {
            "file:" => return Ok(Some(Self::Directory("/".into()))),
            "http:" => return Ok(Some(Self::Scheme("http"))),
            "https:" => return Ok(Some(Self::Scheme("https"))),
            "s3:" | "s3a:" | "s3p:" | "gs:" | "abfs:" | "abfss:" | "wasb:" | "wasbs:" => {
                return Ok(None);
            }
            _ => {}
        }
        let location = Location::parse(text)?;
        match location.store() {
            Store::S3 | Store::Google | Store::Azure => Ok(None),
            Store::File => Ok(Some(Self::Directory(location.path().into()))),
            Store::Web if location.authority().contains('@') || text.contains(['?', '#']) => {
                let shown = location.redacted();
                Err(Error::invalid(format!("{shown} has credentials, a query or a fragment")))
            }
            Store::Web => {
                // `Url` drops a default port, so only the text shows whether one was given.
                let authority = text.split('/').nth(2).unwrap_or_default();
                let port = authority.rsplit_once(':').map(|(_, port)| port.parse::<u16>());
                let any_port = !matches!(port, Some(Ok(_)));
                Ok(Some(Self::Host { url: location.url()?, any_port }))
            }
        }
    }

    fn covers(&self, other: &Url) -> bool {
        match self {
            Self::Directory(_) => false,
            Self::Scheme(scheme) => other.scheme() == *scheme,
            Self::Host { url, any_port } => {
                url.scheme() == other.scheme()
                    && url.host() == other.host()
                    && (*any_port || url.port() == other.port())
                    && is_below(other.path(), url.path().trim_end_matches('/'))
            }
        }
    }
}

fn is_below(path: &str, prefix: &str) -> bool {
    let Some(rest) = path.strip_prefix(prefix) else { return false };
    // Some servers decode a slash, or drop a parameter, before they resolve "..".
    let may_climb = rest.to_ascii_lowercase().replace("%2e", ".").split('/').any(|segment| {
        segment.contains("..") && ["%2f", "%5c", ";"].iter().any(|trick| segment.contains(trick))
    });
    prefix.is_empty() || rest.is_empty() || (rest.starts_with('/') && !may_climb)
}
