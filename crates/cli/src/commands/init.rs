//! `hedgerow init`.

use std::path::Path;
use std::process::ExitCode;

use hedgerow::settings::real_workspace;
use hedgerow::text::{printable, shown};
use hedgerow::{Level, Result};
use similar::TextDiff;

use crate::agents::agent::{Agent, Gap};
use crate::commands::setup;
use crate::{agents, output, refuse_inside_a_run};

const EXAMPLES: &str = "\
Examples:
  hedgerow init claude --dry-run   See the change
  hedgerow init codex              Make it
  hedgerow init gemini --remove    Undo it";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Init {
    /// The agent
    #[arg(value_parser = agents::by_name())]
    agent: &'static dyn Agent,

    /// Show the change, and do not make it
    #[arg(long)]
    dry_run: bool,

    /// Undo the change
    #[arg(long)]
    remove: bool,
}

impl Init {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        if !self.dry_run {
            refuse_inside_a_run("init")?;
        }
        let mut edits = self.agent.edits()?;
        if self.remove {
            edits.reverse();
        }
        // All are worked out first, so that a file which cannot be understood changes none.
        let mut changes = Vec::new();
        for edit in &edits {
            let change = if self.remove { edit.removing()? } else { edit.adding()? };
            changes.extend(change.map(|change| (edit, change)));
        }
        for (edit, change) in &changes {
            output::print(difference(&change.old, &change.new_text(), &edit.path))?;
            match (self.dry_run, self.remove) {
                (true, _) => {}
                (false, true) => edit.remove(change)?,
                (false, false) => edit.add(change)?,
            }
        }
        let title = self.agent.title();
        output::print(match (self.remove, !changes.is_empty(), self.dry_run) {
            (false, false, _) => format!("{title} is already set up."),
            (false, true, true) => format!("This would set {title} up."),
            (false, true, false) => format!("{title} is set up."),
            (true, false, _) => {
                format!("There is nothing of Hedgerow's in the settings of {title}.")
            }
            (true, true, true) => format!("This would take Hedgerow out of {title}."),
            (true, true, false) => format!("Hedgerow is out of {title}. Restart any session."),
        })?;
        if !self.remove {
            if let (false, Ok(policy)) = (self.dry_run, self.agent.policy(".".as_ref())) {
                setup::offer(policy.requested_backend())?;
            }
            for Gap { detail, remedy } in self.agent.gaps(&real_workspace(".".as_ref())?)? {
                output::print(format!(
                    "But {}\n  help: {}",
                    printable(&detail),
                    printable(&remedy)
                ))?;
            }
            output::print(format!("\n{}\n\n{}", self.agent.advice(), shortfalls(self.agent)))?;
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

/// What the back end would not keep of the user's policy for the current folder.
fn shortfalls(agent: &dyn Agent) -> String {
    let guarantees = match agent.policy(".".as_ref()).and_then(|p| p.guarantees()) {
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
