//! Where Hedgerow keeps its own files.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::text::{digest, shown};
use crate::{Error, Result, Variables};

/// The user's home, and Hedgerow's folders.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Folders {
    /// The user's home folder.
    pub home: PathBuf,
    /// Holds `config.toml`.
    pub config: PathBuf,
    /// Holds the history, trust records, self-check results and the Windows journal.
    pub state: PathBuf,
    /// Holds each workspace's temp and cache folder.
    pub scratch: PathBuf,
}

impl Folders {
    /// The folders that this process's environment names.
    pub fn of_this_process() -> Result<Self> {
        Self::from_environment(&std::env::vars_os().collect())
    }

    /// The folders that `variables` name.
    pub fn from_environment(variables: &Variables) -> Result<Self> {
        let named = |name| absolute_variable(variables, name);
        let home = named(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
            .or_else(|| std::env::home_dir().filter(|home| home.is_absolute()))
            .ok_or_else(|| {
                Error::settings(
                    "cannot find your home folder",
                    "set HOME to a folder that you can write to",
                )
            })?;
        let under = |name, default: &str| {
            named(name).unwrap_or_else(|| home.join(default)).join("hedgerow")
        };
        let (config, state, scratch) = if cfg!(windows) {
            let local = under("LOCALAPPDATA", r"AppData\Local");
            (under("APPDATA", r"AppData\Roaming"), local.join("state"), local.join("scratch"))
        } else {
            (
                under("XDG_CONFIG_HOME", ".config"),
                under("XDG_STATE_HOME", ".local/state"),
                under("XDG_CACHE_HOME", ".cache"),
            )
        };
        Ok(Self { home, config, state, scratch })
    }

    /// The user's configuration file.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// Holds what overlapping runs know of each other. No command may read it.
    pub fn runs(&self) -> PathBuf {
        self.scratch.join("runs")
    }

    /// Holds every workspace's history. No command may read it.
    pub fn history(&self) -> PathBuf {
        self.state.join("history")
    }

    /// The parent of `workspace`'s temp and cache folders. Short, as socket paths must be.
    pub fn scratch_of(&self, workspace: &Path) -> PathBuf {
        self.scratch.join(&digest(workspace.as_os_str().as_encoded_bytes())[..16])
    }
}

/// Whether two variable names are the same name on this system.
pub fn same_variable(a: &OsStr, b: &OsStr) -> bool {
    if cfg!(windows) { a.eq_ignore_ascii_case(b) } else { a == b }
}

/// The value of `name`, if it is an absolute path.
pub(crate) fn absolute_variable(variables: &Variables, name: &str) -> Option<PathBuf> {
    let value = match cfg!(windows) {
        true => variables.iter().find(|(key, _)| same_variable(key, name.as_ref()))?.1,
        false => variables.get(OsStr::new(name))?,
    };
    Some(PathBuf::from(value)).filter(|path| path.is_absolute())
}

/// Replaces `path` with `content` in one step, creating its folder if need be.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|error| Error::system(format_args!("write {}", shown(path)), error))
}
