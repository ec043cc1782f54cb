//! The agents that have a hook, and what differs between them.

pub(crate) mod hooks_file;
pub(crate) mod shell;

use std::path::PathBuf;

use hedgerow::Result;
use hedgerow_policy::Folders;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Agent {
    /// Claude Code
    Claude,
    /// Codex CLI
    Codex,
    /// Gemini CLI
    Gemini,
}

impl Agent {
    /// Its name on Hedgerow's command line.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// The event that comes before a tool call.
    pub(crate) fn event(self) -> &'static str {
        match self {
            Self::Claude | Self::Codex => "PreToolUse",
            Self::Gemini => "BeforeTool",
        }
    }

    /// The tools that take a shell command.
    pub(crate) fn shell_tools(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["Bash", "PowerShell", "Monitor"],
            Self::Codex => &["Bash"],
            Self::Gemini => &["run_shell_command"],
        }
    }

    /// The user's file that lists hooks.
    pub(crate) fn hooks_file(self) -> Result<PathBuf> {
        let home = Folders::of_this_process()?.home;
        Ok(match self {
            Self::Claude => {
                variable("CLAUDE_CONFIG_DIR").unwrap_or(home.join(".claude")).join("settings.json")
            }
            Self::Codex => variable("CODEX_HOME").unwrap_or(home.join(".codex")).join("hooks.json"),
            Self::Gemini => {
                variable("GEMINI_CLI_HOME").unwrap_or(home).join(".gemini").join("settings.json")
            }
        })
    }

    /// Where the user started the agent, as its hook sees it. Never the `cwd` of the hook's
    /// input, which the model can choose.
    pub(crate) fn project(self) -> PathBuf {
        let named = match self {
            Self::Claude => variable("CLAUDE_PROJECT_DIR"),
            // Codex names none, but always starts hooks in the session's folder.
            Self::Codex => None,
            Self::Gemini => variable("GEMINI_PROJECT_DIR"),
        };
        named.unwrap_or_else(|| ".".into())
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
