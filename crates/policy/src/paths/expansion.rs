//! Paths as people write them.

use std::path::{Component, Path, PathBuf};

use crate::{Error, Folders, Result};

const WRITE_IT_OUT: &str = "write it out, or start it with ~/ or ./";

/// A path as a user wrote it, checked and with `~` expanded. It may still be relative.
pub fn expand_path(as_written: &Path, is_from_file: bool, folders: &Folders) -> Result<PathBuf> {
    let path = tidied(as_written, is_from_file)?;
    Ok(path.strip_prefix("~").map(|inside| folders.home.join(inside)).unwrap_or(path))
}

/// `as_written` with this system's separators, unless it holds a slip.
pub(crate) fn tidied(as_written: &Path, is_from_file: bool) -> Result<PathBuf> {
    let text = as_written.to_string_lossy();
    let wrong = |why, remedy| Err(mistake(as_written, why, remedy));
    if text.trim().is_empty() {
        return wrong("is empty", "name a path; \".\" is the workspace");
    }
    // In a TOML string, "C:\temp" holds a tab.
    if text.contains('\0') || (is_from_file && text.contains(char::is_control)) {
        return wrong("holds a control character", "use forward slashes, or single quotes");
    }
    if is_from_file && text.trim() != text {
        return wrong("starts or ends with a space", "remove the space, or end the path with /");
    }
    let path = if is_from_file && cfg!(unix) {
        text.replace('\\', "/").into()
    } else {
        as_written.to_owned()
    };
    if text.starts_with('~') && !path.starts_with("~") {
        return wrong("names another user's home", WRITE_IT_OUT);
    }
    if is_from_file {
        refuse_variables(&path)?;
    }
    Ok(path)
}

/// Brackets and braces alone make no pattern, since names such as `[id]` are common.
pub(crate) fn is_pattern(path: &Path) -> bool {
    names(path).any(|name| name.contains(['*', '?']))
}

/// Refuses what a shell would have expanded.
pub(crate) fn require_literal(path: &Path) -> Result<()> {
    if is_pattern(path) {
        let remedy = "list each path, or name the folder that holds them";
        return Err(mistake(
            path,
            "looks like a pattern, which only `hide` and `protect` take",
            remedy,
        ));
    }
    refuse_variables(path)
}

/// Past the first name only capitals count, as web frameworks have files such as `$id.tsx`.
fn refuse_variables(path: &Path) -> Result<()> {
    let is_variable = |name: &str| {
        let inner = name.strip_prefix('$').or_else(|| name.strip_prefix('%')?.strip_suffix('%'));
        inner.is_some_and(|inner| inner.starts_with(|c: char| c == '{' || c.is_ascii_uppercase()))
    };
    let is_escaped = path.components().next() == Some(Component::CurDir);
    if path.to_string_lossy().starts_with(['$', '%'])
        || (!is_escaped && names(path).any(|name| is_variable(&name)))
    {
        return Err(mistake(path, "names a variable", WRITE_IT_OUT));
    }
    Ok(())
}

fn names(path: &Path) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    path.components().filter_map(|component| match component {
        Component::Normal(name) => Some(name.to_string_lossy()),
        _ => None,
    })
}

fn mistake(path: &Path, why: &str, remedy: &str) -> Error {
    Error::settings(format!("the path {:?} {why}", path.to_string_lossy()), remedy)
}
