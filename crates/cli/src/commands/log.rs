//! `hedgerow log`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use hedgerow::Result;
use hedgerow::history::{History, Run, RunKind};
use hedgerow::text::{printable, shown};
use serde_json::{Value, json};

use crate::options::Workspace;
use crate::output::screen::{Colour, ScreenOptions, Style};
use crate::output::{self, changes};

const EXAMPLES: &str = "\
Examples:
  hedgerow log          Each run's time, command, exit, changes and denials
  hedgerow log --json";

const MOST_DENIALS_SHOWN: usize = 3;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Log {
    #[command(flatten)]
    workspace: Workspace,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    screen: ScreenOptions,
}

impl Log {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let history = History::around(self.workspace.real_path()?)?;
        let runs = history.runs()?;
        if self.json {
            let (workspace, runs) =
                (history.workspace().to_string_lossy(), runs.iter().map(as_json));
            let log =
                json!({ "version": 1, "workspace": workspace, "runs": Value::from_iter(runs) });
            output::print(output::json(&log)?)?;
        } else if runs.is_empty() {
            output::say(format_args!("no run is recorded in {}", shown(history.workspace())));
        } else {
            self.screen
                .show(|out, style| runs.iter().try_for_each(|run| write(out, style, run)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write(out: &mut dyn Write, style: Style, run: &Run) -> io::Result<()> {
    let mut facts = vec![format!("{} ({})", utc(run.started), ago(run.started))];
    facts.extend(ending(run));
    facts.extend(run.is_undone.then(|| "undone".to_owned()));
    out.write_all(&style.paint(Colour::Yellow, &run.id))?;
    writeln!(out, "  {}\n    {}", facts.join(", "), changes::title(run))?;
    if !run.changes.is_empty() {
        writeln!(out, "    {}", changes::counts(&run.changes))?;
    }
    let (first, rest) = run.denials.split_at(run.denials.len().min(MOST_DENIALS_SHOWN));
    let lines = first.iter().map(|it| format!("denied {} {} ({})", it.action, it.target, it.rule));
    let more = run.denials_omitted + rest.iter().map(|denial| denial.count).sum::<u64>();
    for line in lines.chain((more > 0).then(|| format!("{more} more denied"))) {
        out.write_all(&[b"    ", &style.paint(Colour::Red, printable(&line))[..], b"\n"].concat())?;
    }
    Ok(())
}

fn ending(run: &Run) -> Option<String> {
    Some(match (run.exit_code, run.signal) {
        _ if run.ended.is_none() => "running".to_owned(),
        _ if run.was_interrupted => "interrupted".to_owned(),
        _ if run.kind != RunKind::Command => return None,
        _ if run.timed_out => "timed out".to_owned(),
        (Some(code), _) => format!("exit {code}"),
        (None, Some(signal)) => format!("signal {signal}"),
        (None, None) => "interrupted".to_owned(),
    })
}

fn utc(time: SystemTime) -> String {
    format!("{:.0}", jiff::Timestamp::try_from(time).unwrap_or_default())
}

fn ago(time: SystemTime) -> String {
    match time.elapsed().unwrap_or_default().as_secs() {
        seconds @ ..120 => format!("{seconds} s ago"),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86400),
    }
}

fn as_json(run: &Run) -> Value {
    json!({
        "id": run.id,
        "kind": run.kind,
        "command": run.words,
        "started": utc(run.started),
        "ended": run.ended.map(utc),
        "interrupted": run.was_interrupted,
        "exit_code": run.exit_code,
        "signal": run.signal,
        "timed_out": run.timed_out,
        "changes": run.changes,
        "undone": run.is_undone,
        "denials": run.denials,
        "denials_omitted": run.denials_omitted,
    })
}
