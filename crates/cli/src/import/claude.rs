//! The `sandbox` block of Claude Code's settings, which it turns into sandbox-runtime's.

use std::path::{Path, PathBuf};

use hedgerow::Result;
use hedgerow::settings::real_path;
use serde_json::{Map, Value, json};

use super::Import;

/// The `ARGUMENT` of a rule written `TOOL(ARGUMENT)`.
pub(crate) fn argument_of<'a>(rule: &'a str, tool: &str) -> Option<&'a str> {
    rule.strip_prefix(tool)?.strip_prefix('(')?.strip_suffix(')')
}

/// The path in a permission rule of a file whose own paths start at `folder`. It may begin with
/// `~`, or be relative to the workspace.
pub(crate) fn path_in_rule(written: &str, folder: &Path) -> PathBuf {
    match written.strip_prefix('/') {
        Some(absolute) if absolute.starts_with('/') => absolute.into(),
        Some(relative) => folder.join(relative),
        // As in .gitignore, a bare name stands at any depth.
        None if !written.trim_end_matches('/').contains('/') && written != "~" => {
            Path::new("**").join(written)
        }
        None => written.into(),
    }
}

/// The settings that Claude Code would give sandbox-runtime for the whole `file`.
pub(super) fn as_srt_settings(file: &Value, import: &mut Import) -> Result<Value> {
    let mut block = table(&file["sandbox"], "sandbox", import)?;
    let mut files = table(&file["sandbox"]["filesystem"], "sandbox.filesystem", import)?;
    let mut network = table(&file["sandbox"]["network"], "sandbox.network", import)?;
    // These say which of several files count.
    files.remove("allowManagedReadPathsOnly");
    network.remove("allowManagedDomainsOnly");
    if items(&file["sandbox"]["excludedCommands"]).next().is_some() {
        import.cannot_give("excludedCommands", "run those without Hedgerow");
    }

    let folder = folder_of(import);
    let placed = |written: &str| {
        text(&if written.starts_with(['~', '$']) { written.into() } else { folder.join(written) })
    };
    let place_entry = |entry: &mut Value| {
        let path = if entry.is_object() { &mut entry["path"] } else { entry };
        *path = path.as_str().map_or_else(|| path.clone(), placed);
    };
    files.values_mut().filter_map(Value::as_array_mut).flatten().for_each(place_entry);
    let secret_files = block.get_mut("credentials").and_then(|it| it.get_mut("files"));
    secret_files.and_then(Value::as_array_mut).into_iter().flatten().for_each(place_entry);

    let [allowed, denied] = ["allow", "deny"].map(|key| files.remove(key).unwrap_or_default());
    let path_of = |entry: &Value| entry.get("path").unwrap_or(entry).clone();
    let rules = |list: &str, tool: &'static str| {
        let rules = items(&file["permissions"][list]).filter_map(Value::as_str);
        rules.filter_map(move |rule| argument_of(rule, tool))
    };
    let paths = |list, tool| rules(list, tool).map(|it| text(&path_in_rule(it, &folder)));
    let more = items(&file["permissions"]["additionalDirectories"]).cloned();
    add(
        &mut files,
        "allowWrite",
        [json!(".")].into_iter().chain(more).chain(paths("allow", "Edit")),
    );
    add(&mut files, "denyWrite", paths("deny", "Edit"));
    add(&mut files, "denyRead", paths("deny", "Read"));
    for entry in items(&allowed) {
        let key = if entry["access"] == "read" { "allowRead" } else { "allowWrite" };
        add(&mut files, key, [path_of(entry)]);
    }
    for entry in items(&denied) {
        let key = if entry["access"] == "write" { "denyWrite" } else { "denyRead" };
        add(&mut files, key, [path_of(entry)]);
    }
    for (list, key) in [("allow", "allowedDomains"), ("deny", "deniedDomains")] {
        let hosts = rules(list, "WebFetch").filter_map(|rule| rule.strip_prefix("domain:"));
        add(&mut network, key, hosts.map(Value::from));
    }
    block.extend([("filesystem".into(), files.into()), ("network".into(), network.into())]);
    Ok(block.into())
}

/// Where the file's relative paths start: its project, or else its own folder. It is empty for
/// the workspace, whose name must not be taken for a pattern.
fn folder_of(import: &Import) -> PathBuf {
    let file = std::path::absolute(import.file).unwrap_or_default();
    let own = file.parent().unwrap_or(&file);
    let is_project = |above: &&Path| {
        own.ends_with(".claude") && real_path(above) != real_path(&import.folders.home)
    };
    let folder = own.parent().filter(is_project).unwrap_or(own);
    if real_path(folder) == import.workspace { PathBuf::new() } else { folder.to_owned() }
}

fn table(value: &Value, name: &str, import: &Import) -> Result<Map<String, Value>> {
    match value {
        Value::Object(table) => Ok(table.clone()),
        Value::Null => Ok(Map::new()),
        _ => Err(import.invalid(format_args!("`{name}` is not an object"), "correct it")),
    }
}

/// What is no list stays as it is, to be refused later.
fn add(table: &mut Map<String, Value>, key: &str, more: impl IntoIterator<Item = Value>) {
    if let Value::Array(list) = table.entry(key).or_insert_with(|| json!([])) {
        list.extend(more);
    }
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map(Vec::as_slice).unwrap_or_default().iter()
}

fn text(path: &Path) -> Value {
    path.to_string_lossy().into()
}
