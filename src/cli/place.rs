//! Locations as people type them in a shell.

use std::path::{Component, Path, PathBuf};

use crate::storage::Location;

/// A URI, or a local path that may be relative.
pub fn locate(text: &str) -> Result<Location, String> {
    let is_uri = text.split_once(":/").is_some_and(|(scheme, _)| !scheme.contains('/'));
    if is_uri {
        return Location::parse(text).map_err(|error| error.to_string());
    }
    let absolute = std::path::absolute(text)
        .map_err(|error| format!("{text:?} is no usable path: {error}"))?;
    let path = without_parent_steps(&absolute);
    let path = path.to_str().ok_or_else(|| format!("the path {} is not UTF-8", path.display()))?;
    Location::parse(path).map_err(|error| error.to_string())
}

/// As the kernel does it: the parent of a link is that of its target.
fn without_parent_steps(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved = resolved.canonicalize().unwrap_or(resolved);
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    resolved
}
