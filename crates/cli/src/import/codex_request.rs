//! The sandbox that Codex describes in a request to its execution server.
//!
//! Unlike `config.toml`, it has the session's flags, profile and mode of the moment in it.

use hedgerow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Import;
use super::codex_environment::EnvironmentPolicy;
use super::codex_files::FileRules;
use super::codex_network::{Network, Proxy};
use crate::file_uri;

const IN_EACH_ROOT: &str = "codex-project-roots://";

#[derive(Deserialize)]
struct Entry {
    path: Place,
    access: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Place {
    Path { path: String },
    GlobPattern { pattern: String },
    Special { value: Special },
}

#[derive(Deserialize)]
struct Special {
    kind: String,
    subpath: Option<String>,
}

/// Reads the parameters of a request. Where Codex would use no sandbox, they have none.
pub(super) fn translate(request: &Value, import: &mut Import) -> Result<()> {
    let permissions = &request["sandbox"]["permissions"];
    if !matches!(permissions["type"].as_str(), None | Some("disabled" | "external")) {
        apply_files(&request["sandbox"], import)?;
        apply_network(request, import)?;
    }
    apply_environment(request, import)
}

fn apply_files(sandbox: &Value, import: &mut Import) -> Result<()> {
    let files = &sandbox["permissions"]["file_system"];
    if files["type"] == "unrestricted" {
        return Ok(());
    }
    let mut entries: Vec<Entry> = read(files["entries"].clone(), import)?;
    // Of two entries for one path, the later one stays.
    entries
        .sort_by_key(|entry| ["read", "write"].iter().position(|a| *a == entry.access).or(Some(2)));
    let mut rules = FileRules::default();
    for Entry { path, access } in entries {
        let (place, subpath) = match path {
            // A subpath, so that the path is not taken for a pattern.
            Place::Path { path } => {
                (file_uri::to_path(&path)?.to_string_lossy().into_owned(), "./".to_owned())
            }
            Place::GlobPattern { pattern } => match pattern.strip_prefix(IN_EACH_ROOT) {
                Some(rest) => (":workspace_roots".to_owned(), rest.to_owned()),
                None => (pattern, ".".to_owned()),
            },
            Place::Special { value } => {
                (format!(":{}", value.kind), value.subpath.unwrap_or_else(|| ".".to_owned()))
            }
        };
        let entry = match (place.as_str(), subpath.as_str(), access.as_str()) {
            // Hedgerow's `git` setting decides.
            (_, ".git", "read") => continue,
            // How Codex runs what the user has approved, which the policy still limits.
            (":root", ".", "write") => json!({ ":root": "read", ":workspace_roots": "write" }),
            _ => json!({ place: { subpath: access } }),
        };
        rules.overlay(read(entry, import)?);
    }
    let mut roots = vec![import.workspace.clone()];
    for root in sandbox["workspaceRoots"].as_array().into_iter().flatten() {
        roots.push(file_uri::to_path(root.as_str().unwrap_or_default())?);
    }
    // The first is the workspace, perhaps by way of a link.
    roots.dedup_by_key(|root| hedgerow::settings::real_path(root));
    rules.apply(&roots, import)
}

fn apply_network(request: &Value, import: &mut Import) -> Result<()> {
    let is_enabled = request["sandbox"]["permissions"]["network"] == "enabled";
    let proxy = if request["enforceManagedNetwork"] == true {
        let given = &request["networkProxy"]["proxy"];
        let mut table = json!({ "enabled": true });
        for (key, theirs) in
            [("mode", "mode"), ("domains", "domains"), ("unix_sockets", "unixSockets")]
        {
            if !given[theirs].is_null() {
                table[key] = given[theirs].clone();
            }
        }
        read(table, import)?
    } else {
        Proxy::default()
    };
    Network::enabled_if(is_enabled).apply(proxy, import)
}

fn apply_environment(request: &Value, import: &mut Import) -> Result<()> {
    let given = &request["envPolicy"];
    if given.is_object() {
        let table = json!({
            "inherit": given["inherit"],
            // Codex's default is true, which does not say that the user wants credentials passed.
            "ignore_default_excludes": given["ignoreDefaultExcludes"].as_bool().filter(|is| !is),
            "exclude": given["exclude"],
            "include_only": given["includeOnly"],
            "set": given["set"],
        });
        read::<EnvironmentPolicy>(table, import)?.apply(import)?;
    }
    let added = request["env"].as_object().into_iter().flatten();
    let added = added.filter_map(|(name, value)| Some((name.into(), value.as_str()?.into())));
    import.settings.env.set.extend(added);
    Ok(())
}

fn read<T: DeserializeOwned>(value: Value, import: &Import) -> Result<T> {
    serde_json::from_value(value)
        .map_err(|error| import.invalid(error, "use a Hedgerow that knows this version of Codex"))
}
