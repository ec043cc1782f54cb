//! `hedgerow undo` and `hedgerow redo`.

use std::path::PathBuf;
use std::process::ExitCode;

use hedgerow::Result;
use hedgerow::history::{History, Reversal, UndoOptions};
use hedgerow::text::{printable, shown};
use serde_json::{Value, json};

use crate::history_options::Chosen;
use crate::options::Workspace;
use crate::output::{self, changes, say};
use crate::refuse_inside_a_run;

const EXAMPLES: &str = "\
Examples:
  hedgerow undo                       Take back the latest run that changed something
  hedgerow undo --since 2h --dry-run  See what taking back two hours of work would do
  hedgerow undo c41f09d2 notes.txt    Bring back one file, as it was before that run

Exit status:
  0  all that is kept is back
  1  there was nothing to take back, or a path was left because of a conflict or an error";

/// Of the paths that came back or went, a real undo names only so many.
const MOST_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Undo {
    #[command(flatten)]
    chosen: Chosen,

    #[command(flatten)]
    manner: Manner,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hedgerow undo && hedgerow redo    Ends where it began")]
pub(crate) struct Redo {
    #[command(flatten)]
    workspace: Workspace,

    #[command(flatten)]
    manner: Manner,
}

#[derive(clap::Args)]
struct Manner {
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Also replace the paths that have changed since. What they hold is kept in the history
    #[arg(long)]
    force: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Undo {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        refuse_inside_a_run("undo")?;
        let (history, selection, paths) = self.chosen.resolve()?;
        let reversal = history.undo(&selection, &paths, self.manner.options())?;
        self.manner.tell(&history, &reversal, "undo")
    }
}

impl Redo {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        refuse_inside_a_run("redo")?;
        let history = History::around(self.workspace.real_path()?)?;
        let reversal = history.redo(self.manner.options())?;
        self.manner.tell(&history, &reversal, "redo")
    }
}

impl Manner {
    fn options(&self) -> UndoOptions {
        let mut options = UndoOptions::default();
        (options.dry_run, options.force) = (self.dry_run, self.force);
        options
    }

    fn tell(&self, history: &History, reversal: &Reversal, subcommand: &str) -> Result<ExitCode> {
        if self.json {
            output::print(output::json(&as_json(reversal, self.dry_run))?)?;
        } else if reversal.runs.is_empty() {
            say(format_args!("nothing to {subcommand} in {}", shown(history.workspace())));
        } else {
            let mut lines = self.paths(reversal);
            lines.push(self.conclusion(history, reversal)?);
            if !reversal.conflicts.is_empty() {
                lines.push(format!(
                    "To replace the conflicts too, {subcommand} again with --force. What they hold is kept."
                ));
            }
            output::print(lines.join("\n"))?;
        }
        let is_done = !reversal.runs.is_empty() && reversal.is_complete();
        Ok(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn paths(&self, reversal: &Reversal) -> Vec<String> {
        let (most, verbs) = match self.dry_run {
            true => (usize::MAX, ["would restore", "would remove"]),
            false => (MOST_SHOWN, ["restored", "removed"]),
        };
        let mut lines = Vec::new();
        for (verb, paths) in verbs.into_iter().zip([&reversal.restored, &reversal.removed]) {
            lines.extend(paths.iter().take(most).map(|path| format!("{verb} {}", shown(path))));
            lines.extend(
                (paths.len() > most).then(|| format!("{verb} {} more", paths.len() - most)),
            );
        }
        let left = |path: &PathBuf, why: &str| format!("left {}: {}", shown(path), printable(why));
        lines.extend(
            reversal.not_kept.iter().map(|path| left(path, "it is not kept in the history")),
        );
        lines.extend(
            reversal.conflicts.iter().map(|path| left(path, "a conflict, as it has changed since")),
        );
        lines.extend(reversal.failed.iter().map(|(path, why)| left(path, why)));
        lines
    }

    fn conclusion(&self, history: &History, reversal: &Reversal) -> Result<String> {
        let what = match &reversal.runs[..] {
            [id] => {
                let run = history.runs()?.into_iter().find(|run| run.id == *id);
                run.map_or(id.clone(), |run| format!("{id}: {}", changes::title(&run)))
            }
            runs => format!("{} runs and edits", runs.len()),
        };
        let verb = if self.dry_run { "Would take back" } else { "Took back" };
        let is_whole = reversal.is_complete() && reversal.not_kept.is_empty();
        Ok(format!("{verb} {}{what}", if is_whole { "" } else { "what it could of " }))
    }
}

fn as_json(reversal: &Reversal, dry_run: bool) -> Value {
    let list =
        |paths: &[PathBuf]| Value::from_iter(paths.iter().map(|path| path.to_string_lossy()));
    let failed = reversal.failed.iter();
    let failed = failed.map(|(path, why)| json!({ "path": path.to_string_lossy(), "reason": why }));
    json!({
        "version": 1,
        "dry_run": dry_run,
        "runs": reversal.runs,
        "restored": list(&reversal.restored),
        "removed": list(&reversal.removed),
        "conflicts": list(&reversal.conflicts),
        "not_kept": list(&reversal.not_kept),
        "failed": Value::from_iter(failed),
    })
}
