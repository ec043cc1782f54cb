//! Handing text to a shell.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hedgerow::settings::real_workspace;
use hedgerow::text::shown;
use hedgerow::{Error, Result};

/// The one exit code on which every agent drops the call. On others, some run it as it was.
pub(crate) const BLOCK: u8 = 2;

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
            Self::Pwsh => format!("& {}", powershell_word(&program)),
        })
    }

    /// The line that calls `agent`'s hook. A crash or a missing executable blocks the call too.
    pub(crate) fn calling_hook(self, agent: &str) -> Result<String> {
        let hedgerow = self.calling_hedgerow()?;
        Ok(match self {
            Self::Bash | Self::Zsh => format!("{hedgerow} hook {agent} || exit {BLOCK}"),
            Self::Pwsh => format!("{hedgerow} hook {agent}; if (!$?) {{ exit {BLOCK} }}"),
        })
    }
}

/// How a hook has an agent's shell call run confined. The script is never parsed or judged.
pub(crate) struct Confined<'a> {
    /// The name of the agent, whose own limits then apply.
    pub(crate) agent: &'a str,
    pub(crate) workspace: &'a Path,
    /// The shell that the model wrote for.
    pub(crate) shell: Shell,
    pub(crate) is_read_only: bool,
}

impl Confined<'_> {
    /// The line that makes all of `script` one argument of `hedgerow run`.
    pub(crate) fn line(&self, script: &str) -> Result<String> {
        let workspace = real_workspace(self.workspace)?;
        let mut arguments = vec!["--agent", self.agent, "--cd", path_text(&workspace)?];
        if self.is_read_only {
            arguments.extend(["--mode", "read-only"]);
        }
        arguments.push("--");
        arguments.extend(self.shell.running(script));

        let hedgerow = self.shell.calling_hedgerow()?;
        Ok(if cfg!(windows) || self.shell == Shell::Pwsh {
            format!("{hedgerow} run-encoded -- {}", BASE64.encode(arguments.join("\0")))
        } else {
            let words: Vec<String> = arguments.into_iter().map(posix_word).collect();
            format!("{hedgerow} run {}", words.join(" "))
        })
    }
}

/// PowerShell takes all of these for one.
const APOSTROPHES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

pub(crate) fn powershell_word(text: &str) -> String {
    let doubled = |text: String, c| text.replace(c, &format!("{c}{c}"));
    format!("'{}'", APOSTROPHES.into_iter().fold(text.to_owned(), doubled))
}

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

pub(crate) fn is_installed(name: &str) -> bool {
    which::which_global(format!("{name}{}", std::env::consts::EXE_SUFFIX)).is_ok()
}
