//! Judging Gemini CLI's calls of its file and fetch tools.

use std::path::{Path, PathBuf};

use hedgerow::settings::real_path;
use hedgerow::{Policy, Result};
use serde_json::Value;

use crate::agents::agent::path_variable;
use crate::agents::call::Call;
use crate::agents::gemini::settings::config_folder;
use crate::agents::judge::{Intent, is_note_in, judge, start_of_pattern, without_dots};

#[rustfmt::skip]
pub(super) const TOOLS: &[&str] = &[
    "read_file", "read_many_files", "write_file", "replace", "list_directory", "glob",
    "grep_search", "search_file_content", "web_fetch",
];

pub(super) fn judge_call(call: &Call, policy: &Policy) -> Result<()> {
    for intent in intents(call, policy)? {
        if let Err(denial) = judge(policy, &intent)
            && !is_its_own(&intent, policy.workspace())?
        {
            return Err(denial);
        }
    }
    Ok(())
}

fn intents(call: &Call, policy: &Policy) -> Result<Vec<Intent>> {
    let paths = |written: &str| meanings(written, policy.workspace()).into_iter();
    let folder = call.optional_text("dir_path")?.unwrap_or(".");
    Ok(match call.tool_name.as_str() {
        "read_file" => paths(call.text("file_path")?).map(Intent::Read).collect(),
        "write_file" => paths(call.text("file_path")?).map(Intent::Write).collect(),
        "replace" => {
            let written = call.text("file_path")?;
            let is_sought = call.optional_text("old_string")? != Some("");
            let found = if is_sought { guarded_namesakes(written, policy) } else { Vec::new() };
            paths(written).chain(found).map(Intent::Write).collect()
        }
        "list_directory" => paths(folder).map(Intent::Read).collect(),
        "glob" => {
            let start = start_of_pattern(call.text("pattern")?);
            paths(folder).map(|tree| Intent::List(without_dots(&tree.join(start)))).collect()
        }
        "read_many_files" => {
            let patterns = call.tool_input.get("include").and_then(Value::as_array);
            let search = |pattern: &str| {
                let only = Some(pattern.to_owned());
                paths(start_of_pattern(pattern))
                    .map(move |tree| Intent::Search { tree, only: only.clone() })
            };
            patterns.into_iter().flatten().filter_map(Value::as_str).flat_map(search).collect()
        }
        "web_fetch" => {
            let words = call.optional_text("prompt")?.unwrap_or_default().split_whitespace();
            let words = words.map(|word| word.trim_start_matches(char::is_control));
            let is_url =
                |word: &&str| word.contains("://") && word.to_lowercase().starts_with("http");
            let urls = words.filter(is_url).chain(call.optional_text("url")?);
            urls.map(|url| Intent::Fetch(url.to_owned())).collect()
        }
        _ => {
            let only = call.optional_text("include_pattern")?.map(str::to_owned);
            paths(folder).map(|tree| Intent::Search { tree, only: only.clone() }).collect()
        }
    })
}

/// Every path that a tool may take `written` for. The hook gets it raw, and the tools may then
/// drop a leading `@`, read it as a `file:` URL, and decode percent escapes more than once.
fn meanings(written: &str, workspace: &Path) -> Vec<PathBuf> {
    const MOST_DECODINGS: usize = 4;
    let mut spellings = vec![written];
    spellings.extend(written.strip_prefix('@').map(|rest| rest.trim_start_matches(['/', '\\'])));
    spellings.extend(written.strip_prefix("file://"));
    let mut paths = Vec::new();
    for spelling in spellings {
        let mut path = without_dots(&workspace.join(spelling));
        for _ in 0..MOST_DECODINGS {
            // Between two decodings links are followed, and a link's target may hold escapes.
            let decoded = [&path, &real_path(&path)].into_iter().find_map(|p| percent_decoded(p));
            paths.push(path.clone());
            let Some(decoded) = decoded else { break };
            path = without_dots(&decoded);
        }
    }
    paths
}

fn percent_decoded(path: &Path) -> Option<PathBuf> {
    let (start, escaped) = path.to_str()?.split_once('%')?;
    let mut bytes = Vec::from(start);
    // As in JavaScript, one bad escape leaves all of them alone.
    for piece in escaped.split('%') {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok().map(PathBuf::from)
}

/// Where `replace` misses a relative path, it takes a file anywhere whose path ends like that.
/// These are the ones among them that no command may change.
fn guarded_namesakes(written: &str, policy: &Policy) -> Vec<PathBuf> {
    let workspace = policy.workspace();
    if Path::new(written).is_absolute() || workspace.join(written).exists() {
        return Vec::new();
    }
    let ending = written.trim_start_matches('@').replace('\\', "/");
    let limits = policy.limits_below(workspace);
    let mut pending: Vec<PathBuf> = limits.into_iter().map(|limit| limit.path).collect();
    let files = std::iter::from_fn(|| {
        let path = pending.pop()?;
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            pending
                .extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        Some(path)
    });
    let matches = |path: &PathBuf| path.to_string_lossy().replace('\\', "/").ends_with(&ending);
    files.filter(matches).collect()
}

/// Whether `intent` is about Gemini CLI's own plans or memory.
fn is_its_own(intent: &Intent, workspace: &Path) -> Result<bool> {
    let (Intent::Read(path) | Intent::Write(path)) = intent else { return Ok(false) };
    let config = config_folder()?;
    let mut places = Vec::from(["tmp", "GEMINI.md"].map(|name| real_path(&config.join(name))));
    // A project may move its plans, but only among its own folders.
    let plans = path_variable("GEMINI_PLANS_DIR");
    places.extend(plans.filter(|folder| folder.starts_with(workspace.join(".gemini"))));
    Ok(places.iter().any(|place| is_note_in(path, place)))
}
