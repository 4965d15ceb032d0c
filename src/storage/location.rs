//! The URI of a file or directory, as Flink reads it.

use std::fmt;

use url::Url;

use super::Error;
use crate::mask::unparsed_address;

/// Tokens go to the host that a location names, so it has to be one of Azure's.
const AZURE_CLOUDS: [&str; 3] =
    ["core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn"];

/// Flink's conventional placeholder for random characters in an S3 path.
const ENTROPY_MARKER: &str = "_entropy_";

/// A normalised URI. Only those of `http` and `https` are percent-encoded.
///
/// `Display` gives all of it. In a message use [`Location::redacted`].
#[derive(Clone)]
pub struct Location {
    store: Store,
    scheme: String,
    authority: String,
    /// Empty, or segments that each start with a slash.
    path: String,
    /// With its question mark. Only a web address has one.
    query: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Store {
    File,
    S3,
    Google,
    Azure,
    Web,
}

pub(super) struct AzureContainer<'a> {
    pub name: &'a str,
    pub account: &'a str,
    pub cloud: &'a str,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::read(text).map_err(|cause| {
            Error::invalid(format!(
                "{:?} is not a usable location: {cause}",
                unparsed_address(text)
            ))
        })
    }

    fn read(text: &str) -> Result<Self, String> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return Err("it contains a control character".into());
        }
        let (scheme, rest) = match text.split_once(':') {
            _ if text.starts_with('/') => return Self::new(Store::File, "file", "", text),
            Some((scheme, rest)) => (scheme.to_ascii_lowercase(), rest),
            None => return Err("give an absolute path, or a URI such as s3://bucket/path".into()),
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        match &*scheme {
            "file" if matches!(authority, "" | "localhost") && path.starts_with('/') => {
                Self::new(Store::File, &scheme, "", path)
            }
            "file" => Err("write a local path as file:///path, with three slashes".into()),
            "s3" | "s3a" | "s3p" | "gs" if !is_name(authority) => Err(format!(
                "write it as {scheme}://bucket/path; credentials come from the environment"
            )),
            "s3" | "s3a" | "s3p" => Self::new(Store::S3, &scheme, authority, path),
            "gs" => Self::new(Store::Google, &scheme, authority, path),
            "abfs" | "abfss" | "wasb" | "wasbs" => match azure_container(authority) {
                Some(_) => Self::new(Store::Azure, &scheme, authority, path),
                None => {
                    let service = if scheme.starts_with("abfs") { "dfs" } else { "blob" };
                    let host = format!("account.{service}.core.windows.net");
                    Err(format!("write it as {scheme}://container@{host}/path"))
                }
            },
            "http" | "https" => {
                Url::parse(text).map(|url| Self::web(&url)).map_err(|error| error.to_string())
            }
            _ => Err("the schemes that Savegate reads are file, s3, s3a, s3p, gs, abfs, abfss, \
                      wasb, wasbs, http and https"
                .into()),
        }
    }

    fn new(store: Store, scheme: &str, authority: &str, path: &str) -> Result<Self, String> {
        if path.split('/').any(|segment| segment == "..") {
            return Err("write the path without \"..\"".into());
        }
        let (scheme, authority) = (scheme.into(), authority.into());
        Ok(Self { store, scheme, authority, path: String::new(), query: String::new() }.join(path))
    }

    pub(super) fn web(url: &Url) -> Self {
        Self {
            store: Store::Web,
            scheme: url.scheme().into(),
            authority: url.authority().into(),
            path: url.path().into(),
            query: url.query().map(|query| format!("?{query}")).unwrap_or_default(),
        }
    }

    /// A location below this one. A `..` in `relative` is left out, so it never leads above.
    pub fn join(&self, relative: &str) -> Self {
        let mut path = self.path.trim_end_matches('/').to_owned();
        for segment in relative.split('/').filter(|segment| !matches!(*segment, "" | "." | "..")) {
            path.push('/');
            path.push_str(segment);
        }
        Self { path, ..self.clone() }
    }

    /// A snapshot is named by its directory, or by the `_metadata` in it.
    pub fn snapshot_directory(&self) -> Self {
        if self.name() == "_metadata" { self.parent() } else { self.clone() }
    }

    /// The last segment of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Without the credentials and the query of a web address.
    pub fn redacted(&self) -> String {
        if self.store != Store::Web {
            return self.to_string();
        }
        let host = self.authority.rsplit('@').next().unwrap_or_default();
        format!("{}://{host}{}", self.scheme, self.path)
    }

    /// Whether `other` is this, or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        let rest = other.path.strip_prefix(&self.path);
        self.root() == other.root() && rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
    }

    /// A file system has no buckets, and any directory of it may be another mount.
    pub fn shares_bucket_with(&self, other: &Self) -> bool {
        self.store != Store::File && self.root() == other.root()
    }

    pub fn parent(&self) -> Self {
        let path = self.path.rsplit_once('/').map_or("", |(parent, _)| parent).into();
        Self { path, ..self.clone() }
    }

    pub(super) fn root(&self) -> Self {
        Self { path: String::new(), ..self.clone() }
    }

    /// Where a path that `_metadata` records leads, if this is its directory.
    pub(super) fn resolve(&self, recorded: &str) -> Result<Self, Error> {
        if crate::savepoint::is_absolute(recorded) {
            Self::parse(recorded)
        } else {
            Self::parse(&format!("{self}/{recorded}"))
        }
    }

    /// Where Flink puts `_metadata` if entropy injection is on and the path has the marker.
    pub(super) fn without_entropy(&self) -> Option<Self> {
        let (before, after) = self.path.split_once(ENTROPY_MARKER)?;
        Some(self.root().join(&format!("{before}{after}")))
    }

    pub(super) fn store(&self) -> Store {
        self.store
    }

    pub(super) fn authority(&self) -> &str {
        &self.authority
    }

    pub(super) fn path(&self) -> &str {
        if self.path.is_empty() { "/" } else { &self.path }
    }

    pub(super) fn url(&self) -> Result<Url, Error> {
        Url::parse(&self.to_string())
            .map_err(|error| Error::invalid(format!("{} is no URL: {error}", self.redacted())))
    }
}

pub(super) fn azure_container(authority: &str) -> Option<AzureContainer<'_>> {
    let (name, host) = authority.split_once('@')?;
    let (account, service) = host.split_once('.')?;
    let cloud = service.strip_prefix("dfs.").or_else(|| service.strip_prefix("blob."))?;
    let valid = is_name(name) && is_name(account) && AZURE_CLOUDS.contains(&cloud);
    valid.then_some(AzureContainer { name, account, cloud })
}

/// Whether this can be a bucket, and so can stand in a URL as it is.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        let place = |location: &Self| match location.store {
            Store::Azure => location.authority.replacen(".dfs.", ".blob.", 1),
            Store::Web => location.root().to_string(),
            _ => location.authority.clone(),
        };
        self.store == other.store && self.path == other.path && place(self) == place(other)
    }
}

impl Eq for Location {}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}{}", self.scheme, self.authority, self.path(), self.query)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.redacted())
    }
}
