//! The folders under which each system's tools keep their files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use hedgerow_policy::Variables;

pub(super) const XDG_CACHE: &str = "XDG_CACHE_HOME";

/// The caller's home and variables.
pub(super) struct Places<'a> {
    pub(super) home: &'a Path,
    /// Those that are not empty. Each start searches them a hundred times, which is quicker in a list.
    variables: Vec<(&'a OsStr, &'a OsStr)>,
}

impl<'a> Places<'a> {
    pub(super) fn new(home: &'a Path, variables: &'a Variables) -> Self {
        let set = variables.iter().filter(|(_, value)| !value.is_empty());
        Self { home, variables: set.map(|(name, value)| (&**name, &**value)).collect() }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&OsStr> {
        let named = self.variables.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        named.map(|(_, value)| *value)
    }

    /// The folder that `name` gives. `GOPATH` is a list, of which go writes to the first.
    pub(super) fn folder(&self, name: &str) -> Option<PathBuf> {
        let value = self.variable(name)?;
        if name == "GOPATH" { std::env::split_paths(value).next() } else { Some(value.into()) }
    }

    /// The folder that `name` gives, or else `usual` in the home folder.
    pub(super) fn folder_or(&self, name: &str, usual: &str) -> PathBuf {
        self.folder(name).unwrap_or_else(|| self.home.join(usual))
    }

    /// Where this system's programs keep caches.
    pub(super) fn caches(&self) -> PathBuf {
        if cfg!(target_os = "macos") { self.home.join("Library/Caches") } else { self.portable() }
    }

    /// Where those keep caches that treat macOS as any other Unix.
    pub(super) fn portable(&self) -> PathBuf {
        if cfg!(windows) { self.folder_or("LOCALAPPDATA", r"AppData\Local") } else { self.xdg() }
    }

    pub(super) fn xdg(&self) -> PathBuf {
        self.folder_or(XDG_CACHE, ".cache")
    }

    pub(super) fn xdg_data(&self) -> PathBuf {
        self.folder_or("XDG_DATA_HOME", ".local/share")
    }

    pub(super) fn pnpm_home(&self) -> PathBuf {
        let usual = || match self.folder("XDG_DATA_HOME") {
            None if cfg!(windows) => self.portable(),
            None if cfg!(target_os = "macos") => self.home.join("Library"),
            _ => self.xdg_data(),
        };
        self.folder("PNPM_HOME").unwrap_or_else(|| usual().join("pnpm"))
    }
}
