//! `hedgerow init`.

use std::path::Path;
use std::process::ExitCode;

use hedgerow::{Level, Policy, Result};
use hedgerow_policy::read_settings_text;
use hedgerow_policy::text::{printable, shown};
use similar::TextDiff;

use crate::agents::Agent;
use crate::agents::hooks_file::HooksFile;
use crate::{output, refuse_inside_a_run, user_file};

const EXAMPLES: &str = "\
Examples:
  hedgerow init claude --dry-run   See the change
  hedgerow init codex              Make it
  hedgerow init gemini --remove    Undo it";

/// Make an agent run its shell commands confined, through a hook in its user settings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Init {
    /// The agent
    agent: Agent,

    /// Show the change, and do not make it
    #[arg(long)]
    dry_run: bool,

    /// Take the hook out
    #[arg(long)]
    remove: bool,
}

impl Init {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        if !self.dry_run {
            refuse_inside_a_run("init")?;
        }
        let path = self.agent.hooks_file()?;
        let old = read_settings_text(&path)?.unwrap_or_default();
        let file = HooksFile::parse(self.agent, &old, &path)?;
        let changed = if self.remove { file.remove_hook() } else { file.add_hook()? };

        if changed {
            let new = file.to_string();
            output::print(difference(&old, &new, &path))?;
            if !self.dry_run {
                user_file::replace(&path, &new)?;
            }
        }
        let outcome = match (self.remove, changed, self.dry_run) {
            (false, false, _) => "The hook is already in",
            (false, true, true) => "Would add the hook to",
            (false, true, false) => "Added the hook to",
            (true, false, _) => "There is no hook in",
            (true, true, true) => "Would remove the hook from",
            (true, true, false) => "Removed the hook from",
        };
        output::print(format!("{outcome} {}", shown(&path)))?;
        if !self.remove {
            if let Some(key) = file.key_that_disables_hooks() {
                output::print(format!("It will NOT run until you remove `{key}` from that file."))?;
            }
            output::print(format!("\n{}\n\n{}", advice(self.agent), shortfalls()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn difference(old: &str, new: &str, path: &Path) -> String {
    let name = shown(path);
    let diff = TextDiff::from_lines(old, new);
    // No context: the neighbouring lines of such files often hold keys.
    let text = diff.unified_diff().context_radius(0).header(&name, &name).to_string();
    text.lines().map(|line| printable(&line.replace('\t', "    ")) + "\n").collect()
}

fn advice(agent: Agent) -> String {
    let (file_tools, next) = match agent {
        Agent::Claude => (
            "Read, Edit, Write",
            "Restart Claude Code, with its own sandbox off. Shell commands then run without a prompt.",
        ),
        Agent::Codex => (
            "apply_patch, view_image",
            "The hook does nothing until you trust it: start Codex and open /hooks.\n\
             Codex's own sandbox is in Hedgerow's way, so then use `--sandbox danger-full-access`,\n\
             which also lifts Codex's limits on its file tools.",
        ),
        Agent::Gemini => (
            "read_file, write_file, replace",
            "Restart Gemini CLI, with its own sandbox off. It runs hooks only in folders that you trust.",
        ),
    };
    format!(
        "{next}\n\nThe hook confines shell commands only. It does not cover the agent's own file \
         tools\n({file_tools}), its web tools, its MCP servers or its other hooks.\n\
         To confine those too, start the agent itself with `hedgerow run`."
    )
}

/// What the back end would not keep of the user's policy for the current folder.
fn shortfalls() -> String {
    let guarantees =
        match Policy::builder(".").read_config_files(true).build().and_then(|p| p.guarantees()) {
            Ok(guarantees) => guarantees,
            Err(error) => {
                return format!("As things stand, every command would be refused: {error}");
            }
        };
    let gaps: String = guarantees
        .iter()
        .filter(|(_, guarantee)| guarantee.level < Level::Enforced)
        .map(|(name, gap)| {
            format!("  {name}: {} ({})\n", gap.level, gap.note.as_deref().unwrap_or("no detail"))
        })
        .collect();
    let verdict = match gaps.as_str() {
        "" => "This machine lacks none of the guarantees. ".to_owned(),
        gaps => format!("Guarantees that this machine does not fully enforce:\n{gaps}"),
    };
    verdict + "`hedgerow doctor` tries each one."
}
