//! Handing text to a shell.

use std::path::Path;

use hedgerow::{Error, Result};
use hedgerow_policy::text::shown;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shell {
    Bash,
    Zsh,
    /// PowerShell, old or new.
    Pwsh,
}

impl Shell {
    /// What models write for on this system.
    pub(crate) const USUAL: Self = if cfg!(windows) { Self::Pwsh } else { Self::Bash };

    /// The program and arguments that run `script`, with the nearest shell that is installed.
    pub(crate) fn running(self, script: &str) -> Vec<&str> {
        let (names, last_resort): (&[&str], _) = match self {
            Self::Bash => (&["bash"], "sh"),
            Self::Zsh => (&["zsh", "bash"], "sh"),
            Self::Pwsh => (&["pwsh"], "powershell"),
        };
        let program = names.iter().copied().find(|name| is_installed(name)).unwrap_or(last_resort);
        match self {
            Self::Bash | Self::Zsh => vec![program, "-c", "--", script],
            Self::Pwsh => vec![program, "-NoProfile", "-NonInteractive", "-Command", script],
        }
    }

    /// The start of a line that makes this shell run Hedgerow, whatever its `PATH`.
    pub(crate) fn calling_hedgerow(self) -> Result<String> {
        let program = this_program()?;
        Ok(match self {
            Self::Bash | Self::Zsh => posix_word(&program),
            Self::Pwsh => {
                let doubled = |text: String, c| text.replace(c, &format!("{c}{c}"));
                format!("& '{}'", APOSTROPHES.into_iter().fold(program, doubled))
            }
        })
    }
}

/// PowerShell takes all of these for one.
const APOSTROPHES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

/// `text` as one word of a POSIX shell. Codex lets the model pick the shell without telling
/// the hook, so the word is also no more than text to fish and PowerShell: what is special to
/// those between single quotes stands between double quotes.
pub(crate) fn posix_word(text: &str) -> String {
    if text.is_empty() {
        return "''".to_owned();
    }
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.to_owned();
    }
    let is_special = |c: &char| *c == '\\' || APOSTROPHES.contains(c);
    let characters: Vec<char> = text.chars().collect();
    let quoted = |run: &[char]| match String::from_iter(run) {
        text if run.iter().any(is_special) => format!("\"{}\"", text.replace('\\', r"\\")),
        text => format!("'{text}'"),
    };
    characters.chunk_by(|a, b| is_special(a) == is_special(b)).map(quoted).collect()
}

/// The path of this executable.
pub(crate) fn this_program() -> Result<String> {
    let path = std::env::current_exe()
        .map_err(|error| Error::system("find Hedgerow's own executable", error))?;
    path_text(&path).map(str::to_owned)
}

/// `path` as text that can pass through an agent's JSON.
pub(crate) fn path_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::settings(format!("the path {} is not UTF-8", shown(path)), "rename it")
    })
}

fn is_installed(name: &str) -> bool {
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(&file).is_file())
}
