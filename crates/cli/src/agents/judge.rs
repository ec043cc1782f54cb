//! Holding an agent's own file and fetch tools to the policy.
//!
//! These tools run in the agent's process, where no sandbox is, so their calls are judged first.

use std::path::{Component, Path, PathBuf};

use hedgerow::settings::real_path;
use hedgerow::text::{printable, shown};
use hedgerow::{Decision, Error, Policy, Result};

use crate::output::say;

/// What a call would do. Paths are as the tool will resolve them, or relative to the workspace.
pub(crate) enum Intent {
    /// Reads a file, or lists one folder.
    Read(PathBuf),
    /// Creates, changes or removes a file.
    Write(PathBuf),
    /// Lists the names in a whole tree.
    List(PathBuf),
    /// Reads the files in a whole tree, or only those that match the pattern `only`.
    Search { tree: PathBuf, only: Option<String> },
    /// Fetches a URL.
    Fetch(String),
}

/// Refuses `intent` unless `policy` lets a command do the same. A host that is merely not listed
/// is left to the agent, whose web tools have approvals of their own. What a write will
/// replace is kept for undo.
pub(crate) fn judge(policy: &Policy, intent: &Intent) -> Result<()> {
    match intent {
        Intent::Read(path) => require("read", policy.check_tool_read(path)),
        Intent::Write(path) => {
            require("write", policy.check_tool_write(path))?;
            // As a command does, the edit goes ahead even if it cannot be recorded.
            policy.record_edit(path).unwrap_or_else(say);
            Ok(())
        }
        Intent::List(tree) => nothing_hidden_in(policy, tree, |_| false),
        Intent::Search { tree, only } => nothing_hidden_in(policy, tree, |file| {
            only.as_deref().is_none_or(|pattern| may_match(pattern, file))
        }),
        Intent::Fetch(url) => require("connect", policy.check_tool_fetch(url)?),
    }
}

/// Whether `path` is a Markdown file in `place`, which is real. Agents keep plans and memory so.
pub(crate) fn is_note_in(path: &Path, place: &Path) -> bool {
    let path = real_path(path);
    path.starts_with(place) && path.extension().is_some_and(|extension| extension == "md")
}

/// The folders with which a glob `pattern` starts, or all of it if it has no wildcard.
pub(crate) fn start_of_pattern(pattern: &str) -> &str {
    let Some(wildcard) = pattern.find(['*', '?', '[', '{']) else { return pattern };
    &pattern[..pattern[..wildcard].rfind(['/', '\\']).map_or(0, |slash| slash + 1)]
}

/// `path` as Node resolves it: each `..` takes a name away before any link is followed.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
    }
    resolved
}

/// Refuses a walk of `tree` that would enter a hidden folder, or a hidden file that it `opens`.
fn nothing_hidden_in(policy: &Policy, tree: &Path, opens: impl Fn(&Path) -> bool) -> Result<()> {
    require("read", policy.check_tool_read(tree))?;
    let tree = real_path(&policy.workspace().join(tree));
    let is_entered =
        |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir() || opens(path));
    let mut limits = policy.limits_below(&tree).into_iter();
    let reached = limits.find(|limit| limit.is_hidden && is_entered(&limit.path));
    reached.map_or(Ok(()), |limit| {
        Err(Error::refused(
            format!(
                "denied a search of {}, which holds {} ({})",
                shown(&tree),
                shown(&limit.path),
                limit.reason
            ),
            "search a folder further down, or use a shell command, which skips what is hidden",
        ))
    })
}

/// Tools differ in their patterns, so only a plain ending such as `*.rs` rules a file out.
fn may_match(pattern: &str, file: &Path) -> bool {
    let is_plain = |text: &str, more: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c) || more.contains(c))
    };
    let Some((start, ending)) = pattern.rsplit_once("*.") else { return true };
    let endings: Vec<&str> = match ending.strip_prefix('{').and_then(|e| e.strip_suffix('}')) {
        Some(list) => list.split(',').collect(),
        None => vec![ending],
    };
    let name = file.to_string_lossy().to_lowercase();
    !is_plain(start, "*/")
        || endings.iter().any(|end| !is_plain(end, "") || name.ends_with(&end.to_lowercase()))
}

fn require(action: &str, decision: Decision) -> Result<()> {
    let Decision { target, rule, remedy: Some(remedy), .. } = decision else { return Ok(()) };
    let remedy = match remedy.starts_with("--") {
        true => format!("only the user can allow it ({remedy}), with `hedgerow allow`"),
        false => remedy,
    };
    Err(Error::refused(
        printable(&format!("denied {action} {target} ({rule})")),
        printable(&remedy),
    ))
}
