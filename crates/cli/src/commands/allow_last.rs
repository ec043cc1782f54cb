//! `hedgerow allow last`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use hedgerow::history::History;
use hedgerow::text::{printable, shown};
use hedgerow::{Denial, Error, Result, Weight};

use crate::commands::permission::Permission;
use crate::output::{self, changes, denials};
use crate::refuse_inside_a_run;

/// Each option that a remedy can name, with the permission that keeps it.
const PERMISSIONS: [(&str, &str); 12] = [
    ("--write", "write"),
    ("--read", "read"),
    ("--git", "git"),
    ("--allow-host", "host"),
    ("--host-port", "host-port"),
    ("--publish", "publish"),
    ("--allow-socket", "socket"),
    ("--env", "env"),
    ("--gpu", "gpu"),
    ("--memory", "memory"),
    ("--processes", "processes"),
    ("--disk", "disk"),
];

#[derive(clap::Args)]
pub(crate) struct AllowLast {
    /// Save them without asking
    #[arg(short, long)]
    yes: bool,
}

impl AllowLast {
    pub(crate) fn execute(self, folder: &Path, config: Option<&Path>) -> Result<ExitCode> {
        refuse_inside_a_run("allow")?;
        let history = History::around(folder)?;
        let matters = |denial: &&Denial| denial.weight != Weight::Probe;
        let runs = history.runs()?;
        let run =
            runs.iter().find(|run| run.denials.iter().any(|it| matters(&it))).ok_or_else(|| {
                Error::settings(
                    format!(
                        "no run in {} has been denied anything that matters",
                        shown(history.workspace())
                    ),
                    "name the permission: `hedgerow allow --help` lists them",
                )
            })?;
        output::print(format_args!("{}: {}", run.id, changes::title(run)))?;
        let (mut remedies, mut permissions) = (Vec::new(), Vec::new());
        for Denial { action, target, rule, remedy, .. } in run.denials.iter().filter(matters) {
            if !remedies.contains(&remedy) {
                remedies.push(remedy);
                permissions.extend(permission_for(remedy));
                let what = printable(&format!("{action} {target} ({rule})"));
                output::print(format_args!("denied {what}\n{}", denials::advice(remedy)))?;
            }
        }
        if permissions.is_empty() {
            return Err(Error::refused(
                "none of these remedies is a permission that is safe to save unread",
                "decide for yourself, and name the permission: `hedgerow allow --help` lists them",
            ));
        }
        if !self.yes && !agrees(history.workspace())? {
            return Ok(ExitCode::FAILURE);
        }
        for permission in permissions {
            output::print(permission.save(history.workspace(), config)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn agrees(workspace: &Path) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Err(Error::refused(
            "nothing is saved, as there is no terminal to ask on",
            "add --yes",
        ));
    }
    let mut answer = String::new();
    write!(io::stderr(), "Always allow these in {}? [y/N] ", shown(workspace))
        .and_then(|()| io::stdin().read_line(&mut answer))
        .map_err(|error| Error::system("ask on the terminal", error))?;
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}

/// `None` for a remedy that is a sentence, and so is not safe to follow unread.
fn permission_for(remedy: &str) -> Option<Permission> {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Words {
        #[command(subcommand)]
        permission: Permission,
    }

    let (option, value) = remedy.split_once(' ').map_or((remedy, None), |(a, b)| (a, Some(b)));
    let (_, name) = PERMISSIONS.iter().find(|(known, _)| *known == option)?;
    let mut words = vec![(*name).to_owned()];
    if let Some(value) = value {
        words.extend(["--".to_owned(), unquoted(value)?]);
    }
    Words::try_parse_from(words).ok().map(|words| words.permission)
}

/// The text of which `word` is the [`shell_word`](hedgerow::text::shell_word).
fn unquoted(word: &str) -> Option<String> {
    let text = match word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(inside) if cfg!(windows) => inside.replace("''", "'"),
        Some(inside) => inside.replace(r"'\''", "'"),
        None => word.to_owned(),
    };
    (hedgerow::text::shell_word(&text) == word).then_some(text)
}
