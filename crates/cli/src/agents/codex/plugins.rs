//! The MCP servers that come with Codex's plugins.
//!
//! Codex has no setting for where these run, so `init` changes its copy of each plugin.

use std::path::{Path, PathBuf};

use hedgerow::Result;
use serde_json::Value;

use super::installation::{ENVIRONMENT, home, session_folder_marker};
use crate::agents::edit::Edit;
use crate::agents::json_file::{JsonFile, Syntax, read_json};
use crate::agents::shell::path_text;

const MANIFESTS: [&str; 2] = [".codex-plugin/plugin.json", ".claude-plugin/plugin.json"];
/// Holds the servers, unless they are all of their file.
const SERVERS: &str = "mcpServers";

/// A server that is a program.
pub(super) struct Server {
    pub(super) file: PathBuf,
    pub(super) name: String,
    pub(super) entry: Value,
}

pub(super) fn servers() -> Result<Vec<Server>> {
    let mut servers = Vec::new();
    for (file, value) in files()? {
        for (keys, entry) in programs(&value) {
            let name = keys.last().copied().unwrap_or_default().to_owned();
            servers.push(Server { file: file.clone(), name, entry: entry.clone() });
        }
    }
    Ok(servers)
}

pub(super) fn edits() -> Result<Vec<Edit>> {
    let marker = path_text(&session_folder_marker()?)?.to_owned();
    let edit = |(file, _)| {
        let (folder, same_folder) = (marker.clone(), marker.clone());
        let (add, remove) =
            (move |f: &JsonFile| add(f, &folder), move |f: &JsonFile| remove(f, &same_folder));
        Edit::json(file, Syntax::Plain, add, remove)
    };
    Ok(files()?.into_iter().map(edit).collect())
}

fn add(file: &JsonFile, folder: &str) -> Result<()> {
    for (keys, server) in programs(&file.value()) {
        let at = |key| [&keys[..], &[key]].concat();
        if server["environment_id"].as_str().is_none_or(|id| id == "local") {
            file.set(&at("environment_id"), ENVIRONMENT.into())?;
            if server["cwd"].is_null() {
                file.set(&at("cwd"), folder.into())?;
            }
        }
    }
    Ok(())
}

fn remove(file: &JsonFile, folder: &str) -> Result<()> {
    for (keys, server) in programs(&file.value()) {
        for (key, added) in [("environment_id", ENVIRONMENT), ("cwd", folder)] {
            if server[key] == added {
                file.unset(&[&keys[..], &[key]].concat());
            }
        }
    }
    Ok(())
}

/// The servers in `file` that are programs, each with the keys that lead to it.
fn programs(file: &Value) -> Vec<(Vec<&str>, &Value)> {
    let (above, all) = match file.get(SERVERS) {
        Some(all) => (Some(SERVERS), all),
        None => (None, file),
    };
    let programs = all.as_object().into_iter().flatten();
    let programs = programs.filter(|(_, server)| server.get("command").is_some());
    programs.map(|(name, server)| (above.into_iter().chain([&**name]).collect(), server)).collect()
}

/// Each installed plugin's file of servers, with its content. Codex too skips a damaged one.
fn files() -> Result<Vec<(PathBuf, Value)>> {
    let inside = |folder: PathBuf| {
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
    };
    // By marketplace, name and version.
    let plugins = inside(home()?.join("plugins").join("cache")).flat_map(inside).flat_map(inside);
    let read = |file: PathBuf| Some((read_json(&file, Syntax::Plain).ok()?, file));
    let files = plugins.filter_map(|plugin| read(file_of(&plugin)?));
    let mut files = Vec::from_iter(files.map(|(value, file)| (file, value)));
    files.retain(|(_, value)| !programs(value).is_empty());
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(files)
}

fn file_of(plugin: &Path) -> Option<PathBuf> {
    let manifest = MANIFESTS.iter().map(|name| plugin.join(name)).find(|file| file.is_file())?;
    let file = match &read_json(&manifest, Syntax::Plain).ok()?[SERVERS] {
        Value::Object(_) => manifest,
        Value::String(relative) => plugin.join(relative),
        _ => plugin.join(".mcp.json"),
    };
    // A plugin must not lead `init` to a file of someone else's.
    let real = hedgerow::settings::real_path;
    real(&file).starts_with(real(plugin)).then_some(file)
}
