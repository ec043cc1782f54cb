//! The one error type: a stable kind, a cause and a remedy.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A result whose error is Hedgerow's.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A flag or a settings file is wrong.
    Settings,
    /// The policy is unsafe, or the back end cannot enforce it.
    Refused,
    /// The system failed a step of Hedgerow's.
    System,
    /// The command exists but cannot be executed.
    NotExecutable,
    /// The command does not exist.
    NotFound,
}

/// Why Hedgerow could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    remedy: String,
}

impl Error {
    /// An error of any kind, with what the user can do about it.
    pub fn new(kind: ErrorKind, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), remedy: remedy.into() }
    }

    /// A flag or a settings file is wrong.
    pub fn settings(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::Settings, cause, remedy)
    }

    /// What was asked is unsafe, or cannot be enforced.
    pub fn refused(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, cause, remedy)
    }

    /// A failed `step`, worded to follow "cannot", with the usual remedy for `source`.
    pub fn system(step: impl fmt::Display, source: impl Into<std::io::Error>) -> Self {
        use std::io::ErrorKind as Io;
        let source = source.into();
        let out_of_descriptors = cfg!(unix) && matches!(source.raw_os_error(), Some(23 | 24));
        let remedy = match source.kind() {
            _ if out_of_descriptors => "raise the limit on open files (`ulimit -n`)",
            Io::StorageFull | Io::QuotaExceeded => "free some disk space",
            Io::PermissionDenied | Io::ReadOnlyFilesystem => "check that you have access to it",
            Io::NotFound | Io::NotADirectory => "check that it exists",
            _ => "run `hedgerow doctor` to see what works on this machine",
        };
        Self::new(ErrorKind::System, format!("cannot {step}: {source}"), remedy)
    }

    /// This error with another remedy.
    #[must_use]
    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    /// Says in which `place` the cause lies.
    #[must_use]
    pub fn within(self, place: &impl fmt::Display) -> Self {
        Self { cause: format!("{place}: {}", self.cause), ..self }
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, without the remedy.
    pub fn reason(&self) -> &str {
        &self.cause
    }

    /// What the user can do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }

    /// The exit code that `env` would give: 127, 126, or else 125.
    pub fn exit_code(&self) -> u8 {
        match self.kind {
            ErrorKind::NotFound => 127,
            ErrorKind::NotExecutable => 126,
            _ => 125,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  help: {}", self.cause, self.remedy)
    }
}

impl std::error::Error for Error {}
