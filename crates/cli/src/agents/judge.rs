//! Holding an agent's own file and fetch tools to the policy.
//!
//! These tools run in the agent's process, where no sandbox is, so their calls are judged first.

use std::path::{Component, Path, PathBuf};

use hedgerow::{Denial, Error, Policy, Result};
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{Access, Entry, Target, Use, Verdict, denial_without_a_check, real_path};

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
/// is left to the agent, whose web tools have approvals of their own.
pub(crate) fn judge(policy: &Policy, intent: &Intent) -> Result<()> {
    match intent {
        Intent::Read(path) => readable(policy, path).map(drop),
        Intent::Write(path) => {
            let decision = policy.check_write(path);
            if let Some(remedy) = &decision.remedy {
                return Err(refusal(&format!("write {}", decision.target), &decision.rule, remedy));
            }
            // A command may write more only because a check follows its run.
            let path = real_path(&policy.workspace().join(path));
            denial_without_a_check(policy.resolved(), &path).map_or(Ok(()), |d| Err(denied(d)))
        }
        Intent::List(tree) => nothing_hidden_in(policy, tree, |_| false),
        Intent::Search { tree, only } => nothing_hidden_in(policy, tree, |file| {
            only.as_deref().is_none_or(|pattern| may_match(pattern, file))
        }),
        Intent::Fetch(url) => reachable(policy, url),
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

/// The real path of `path`, unless it is hidden.
fn readable(policy: &Policy, path: &Path) -> Result<PathBuf> {
    let path = real_path(&policy.workspace().join(path));
    // A command has processes of its own, but here these would be the agent's, with its keys.
    let process = path.strip_prefix("/proc").ok().and_then(|inside| inside.iter().next());
    if process.is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit)) {
        return Err(Error::refused(
            format!("denied read {} (a process outside the sandbox)", shown(&path)),
            "read it with a shell command, which sees the sandbox's own processes",
        ));
    }
    policy.resolved().paths.denial(Use::Read, &path).map_or(Ok(path), |denial| Err(denied(denial)))
}

/// Refuses a walk of `tree` that would enter a hidden folder, or a hidden file that it `opens`.
fn nothing_hidden_in(policy: &Policy, tree: &Path, opens: impl Fn(&Path) -> bool) -> Result<()> {
    let tree = readable(policy, tree)?;
    let mut below = policy.resolved().paths.below(&tree);
    let reached = below.find(|rule| {
        rule.access == Access::Hidden
            && match Entry::at(&rule.path) {
                Entry::Absent => false,
                Entry::Folder => true,
                Entry::File | Entry::Link => opens(&rule.path),
            }
    });
    reached.map_or(Ok(()), |rule| {
        Err(Error::refused(
            format!(
                "denied a search of {}, which holds {} ({})",
                shown(&tree),
                shown(&rule.path),
                rule.reason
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

fn reachable(policy: &Policy, url: &str) -> Result<()> {
    let network = &policy.resolved().network;
    if network.deny.is_empty() {
        return Ok(());
    }
    // As browsers read a URL. A host in any unusual spelling is an error, and so refused.
    let url = url.trim().replace(['\t', '\r', '\n'], "");
    let is_scheme =
        |word: &str| ["http", "https", "ws", "wss"].iter().any(|s| word.eq_ignore_ascii_case(s));
    let rest = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).map_or(&*url, |s| s.1);
    let authority = rest.trim_start_matches(['/', '\\']).split(['/', '\\', '?', '#']).next();
    let host = authority.and_then(|text| text.rsplit('@').next()).unwrap_or_default();
    // Tools turn http into https unasked.
    for port in [443, 80] {
        if let Verdict::Denied(denial) = network.judge(&Target::parse(host, port)?) {
            return Err(denied(denial));
        }
    }
    Ok(())
}

fn denied(denial: Denial) -> Error {
    refusal(&format!("{} {}", denial.action, denial.target), &denial.rule, &denial.remedy)
}

fn refusal(what: &str, rule: &str, remedy: &str) -> Error {
    let remedy = match remedy.starts_with("--") {
        true => format!("only the user can allow it ({remedy}), with `hedgerow allow`"),
        false => remedy.to_owned(),
    };
    Error::refused(printable(&format!("denied {what} ({rule})")), printable(&remedy))
}
