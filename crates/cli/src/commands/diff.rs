//! `hedgerow diff`.

use std::io::{self, Write};
use std::process::ExitCode;

use hedgerow::Result;
use hedgerow::history::{self, Difference, Side};
use hedgerow::text::shown;
use serde_json::{Value, json};

use crate::history_options::Chosen;
use crate::output::patch::{Patch, verb};
use crate::output::screen::{Colour, ScreenOptions, Style};
use crate::output::{self, say};

const EXAMPLES: &str = "\
Examples:
  hedgerow diff                    What the latest run that changed something did
  hedgerow diff --since 2h --stat  Two hours of runs and edits, a line for each path
  hedgerow diff c41f09d2 src       One run's changes below src";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Diff {
    #[command(flatten)]
    chosen: Chosen,

    /// Print a line for each path, in place of its changed lines
    #[arg(long, conflicts_with = "json")]
    stat: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    screen: ScreenOptions,
}

impl Diff {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let (history, selection, paths) = self.chosen.resolve()?;
        let mut diff = history.diff(&selection, &paths)?;
        if self.json {
            let runs = diff.runs().to_vec();
            let changes = Value::from_iter(diff.map(|difference| as_json(&difference)));
            output::print(output::json(
                &json!({ "version": 1, "runs": runs, "changes": changes }),
            )?)?;
        } else if diff.runs().is_empty() {
            say(format_args!("no such change is recorded in {}", shown(history.workspace())));
        } else if self.stat {
            self.screen.show(|out, style| write_counts(out, style, diff))?;
        } else {
            self.screen.show(|out, style| {
                diff.try_for_each(|it| out.write_all(&Patch::of(&it).text(style)))
            })?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write_counts(out: &mut dyn Write, style: Style, diff: history::Diff) -> io::Result<()> {
    let (mut paths, mut all_added, mut all_removed) = (0, 0, 0);
    for difference in diff {
        write!(out, "{:8} {} | ", verb(difference.effect), shown(&difference.path))?;
        match Patch::of(&difference).counts() {
            Ok((added, removed)) => {
                (all_added, all_removed) = (all_added + added, all_removed + removed);
                let added = style.paint(Colour::Green, format!("+{added}"));
                out.write_all(
                    &[added, style.paint(Colour::Red, format!("-{removed}"))].join(&b' '),
                )?;
            }
            Err(note) => out.write_all(note.as_bytes())?,
        }
        writeln!(out)?;
        paths += 1;
    }
    let noun = if paths == 1 { "path" } else { "paths" };
    writeln!(out, "{paths} {noun} changed, +{all_added} -{all_removed}")
}

pub(crate) fn as_json(difference: &Difference) -> Value {
    let side = |side: &Side| match side {
        Side::Absent => Value::Null,
        Side::File { mode, size, .. } => {
            json!({ "type": "file", "mode": format!("{mode:o}"), "size": size })
        }
        Side::Link(target) => json!({ "type": "link", "target": target.to_string_lossy() }),
        Side::Folder(mode) => json!({ "type": "folder", "mode": format!("{mode:o}") }),
        _ => json!({ "type": "other" }),
    };
    let patch = Patch::of(difference);
    let text = || String::from_utf8_lossy(&patch.text(Style::default())).into_owned();
    json!({
        "path": difference.path.to_string_lossy(),
        "effect": difference.effect,
        "kept": difference.is_kept,
        "before": side(&difference.before),
        "after": side(&difference.after),
        "patch": patch.counts().is_ok().then(text),
    })
}
