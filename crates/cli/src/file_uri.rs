//! Paths as `file:` URIs.

use std::path::{Path, PathBuf};

use hedgerow::text::printable;
use hedgerow::{Error, Result};
use url::Url;

pub(crate) fn to_path(uri: &str) -> Result<PathBuf> {
    Url::parse(uri).ok().and_then(|url| url.to_file_path().ok()).ok_or_else(|| unusable(uri))
}

pub(crate) fn from_path(path: &Path) -> Result<String> {
    Url::from_file_path(path).map(String::from).map_err(|()| unusable(&path.to_string_lossy()))
}

fn unusable(text: &str) -> Error {
    Error::settings(
        format!("{} names no file on this machine", printable(text)),
        "use an absolute path",
    )
}
