//! `hedgerow trust`.

use std::process::ExitCode;

use hedgerow::settings::{Folders, WorkspaceFile};
use hedgerow::text::{printable, shown};
use hedgerow::{Error, Result};
use toml_edit::{DocumentMut, Item};

use crate::options::Workspace;
use crate::{output, refuse_inside_a_run};

const EXAMPLES: &str = "\
Examples:
  hedgerow trust --dry-run    See what the file would allow
  hedgerow trust              Let it, until its content changes";

/// Let this workspace's .hedgerow.toml widen the policy
///
/// A workspace's file can always narrow the policy. What it widens counts only once you have
/// trusted that exact content, since whoever wrote the repository wrote the file.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Trust {
    #[command(flatten)]
    workspace: Workspace,

    /// Show what the file widens, and record nothing
    #[arg(long)]
    dry_run: bool,
}

impl Trust {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        if !self.dry_run {
            refuse_inside_a_run("trust")?;
        }
        let workspace = self.workspace.real_path()?;
        let file = WorkspaceFile::read(&workspace)?.ok_or_else(|| {
            Error::settings(
                format!("{} has no .hedgerow.toml", shown(&workspace)),
                "run this in the folder that has one, or name that folder with -C",
            )
        })?;
        output::print(widenings(&file)?)?;
        if !self.dry_run {
            file.trust(&Folders::of_this_process()?)?;
            output::print("Trusted, until its content changes.")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Each widening key with its value, escaped so that the file cannot disguise one.
fn widenings(file: &WorkspaceFile) -> Result<String> {
    let path = shown(&file.path);
    let keys = file.widening_keys();
    if keys.is_empty() {
        return Ok(format!("{path} widens nothing in the default policy."));
    }
    let document: DocumentMut = file.text.parse().map_err(|error| {
        Error::settings(printable(&format!("{path}: {error}")), "correct the file")
    })?;
    let mut lines = vec![format!("{path} widens the default policy:")];
    describe(document.as_item(), "", &keys, &mut lines);
    Ok(lines.join("\n"))
}

fn describe(item: &Item, key: &str, wanted: &[String], lines: &mut Vec<String>) {
    let is_wanted = wanted.iter().any(|wanted| wanted == key);
    if let Some(table) = item.as_table_like() {
        for (name, inner) in table.iter() {
            let key = if key.is_empty() { name.to_owned() } else { format!("{key}.{name}") };
            // Everything inside a wanted table is wanted.
            let wanted = if is_wanted { std::slice::from_ref(&key) } else { wanted };
            describe(inner, &key, wanted, lines);
        }
    } else if let Some(value) = item.as_value().filter(|_| is_wanted) {
        lines.push(printable(&format!("  {key} = {}", plain(value))));
    }
}

/// `value` without the comments, line breaks and escapes that it was written with.
fn plain(value: &toml_edit::Value) -> String {
    match value {
        toml_edit::Value::Array(items) => {
            format!("[{}]", items.iter().map(plain).collect::<Vec<_>>().join(", "))
        }
        toml_edit::Value::String(text) => format!("{:?}", text.value()),
        other => other.clone().decorated("", "").to_string(),
    }
}
