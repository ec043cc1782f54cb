//! Codex's `config.toml`.

use std::collections::BTreeMap;

use hedgerow::settings::{parse_toml, real_path};
use hedgerow::{Backend, Mode, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::codex_environment::EnvironmentPolicy;
use super::codex_files::{FileRules, Filesystem};
use super::codex_network::{Network, Proxy};
use super::{Import, UnknownKeys};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    sandbox_mode: Option<Mode>,
    sandbox_workspace_write: WorkspaceWrite,
    default_permissions: Option<String>,
    /// Only the chosen ones have to make sense.
    permissions: toml::Table,
    profile: Option<String>,
    profiles: BTreeMap<String, Profile>,
    features: Features,
    windows: Windows,
    shell_environment_policy: EnvironmentPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkspaceWrite {
    writable_roots: Vec<String>,
    network_access: bool,
    // Commands have a `TMPDIR` of their own.
    #[serde(rename = "exclude_tmpdir_env_var")]
    _tmpdir: bool,
    exclude_slash_tmp: bool,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Deserialize)]
struct Profile {
    sandbox_mode: Option<Mode>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Features {
    network_proxy: Proxy,
}

#[derive(Default, Deserialize)]
struct Windows {
    sandbox: Option<WindowsSandbox>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum WindowsSandbox {
    Elevated,
    Unelevated,
    Mxc,
}

/// One `[permissions.NAME]` table.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    #[serde(rename = "description")]
    _description: IgnoredAny,
    extends: Option<String>,
    workspace_roots: BTreeMap<String, bool>,
    filesystem: Filesystem,
    network: Network,
    credentials: toml::Table,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

pub(super) fn translate(text: &str, import: &mut Import) -> Result<()> {
    let config: Config = parse_toml(text, import.file)?;
    let mut mode = config.sandbox_mode;
    if let Some(name) = &config.profile {
        let profile = config.profiles.get(name).ok_or_else(|| {
            import.invalid(format_args!("there is no [profiles.{name}]"), "add it to this file")
        })?;
        mode = profile.sandbox_mode.or(mode);
    }
    // Either key sets the other aside, and `sandbox_mode` is the stronger.
    let network = match (mode, &config.default_permissions) {
        (None, Some(name)) => apply_permissions(name, &config.permissions, import)?,
        _ => apply_mode(mode, config.sandbox_workspace_write, import)?,
    };
    network.apply(config.features.network_proxy, import)?;
    if cfg!(windows) {
        import.settings.backend = config.windows.sandbox.and_then(|sandbox| match sandbox {
            // Hedgerow's lets a command delete files, which takes a choice of its own.
            WindowsSandbox::Unelevated => None,
            WindowsSandbox::Elevated => Some(Backend::Elevated),
            WindowsSandbox::Mxc => Some(Backend::Container),
        });
    }
    config.shell_environment_policy.apply(import)?;
    Ok(())
}

fn apply_mode(mode: Option<Mode>, table: WorkspaceWrite, import: &mut Import) -> Result<Network> {
    import.settings.mode = mode;
    if mode.is_some_and(|mode| mode != Mode::WorkspaceWrite) {
        return Ok(Network::enabled_if(mode == Some(Mode::DangerFullAccess)));
    }
    import.set_aside("sandbox_workspace_write", &table.unknown)?;
    if table.exclude_slash_tmp && cfg!(target_os = "linux") {
        import.settings.protect.push("/tmp".into());
    }
    // Codex reads these as relative to the file.
    let file = real_path(&std::path::absolute(import.file).unwrap_or_default());
    for root in &table.writable_roots {
        let root = import.granted_path(file.parent().unwrap_or(&file), root, &[]);
        import.settings.writable_roots.extend(root);
    }
    Ok(Network::enabled_if(table.network_access))
}

fn apply_permissions(name: &str, all: &toml::Table, import: &mut Import) -> Result<Network> {
    if name == ":danger-full-access" {
        return apply_mode(Some(Mode::DangerFullAccess), WorkspaceWrite::default(), import);
    }
    let (mut rules, lineage) = lineage(name, all, import)?;
    let mut roots = BTreeMap::new();
    let mut network = Network::enabled_if(false);
    for permissions in lineage.into_iter().rev() {
        if !permissions.credentials.is_empty() {
            let remedy =
                "move it to `network.credentials`, or use [secrets] in Hedgerow's settings";
            import.cannot_give("`credentials`", remedy);
        }
        import.set_aside("permissions", &permissions.unknown)?;
        roots.extend(permissions.workspace_roots);
        rules.overlay(permissions.filesystem);
        network.overlay(permissions.network);
    }
    let mut workspace_roots = vec![import.workspace.clone()];
    for (root, _) in roots.iter().filter(|(_, is_enabled)| **is_enabled) {
        workspace_roots.extend(import.granted_path(&import.workspace.clone(), root, &[]));
    }
    rules.apply(&workspace_roots, import)?;
    Ok(network)
}

/// The built-in rules that `name` starts from, and its tables from itself to its last parent.
fn lineage(
    name: &str,
    all: &toml::Table,
    import: &Import,
) -> Result<(FileRules, Vec<Permissions>)> {
    let mut tables: Vec<Permissions> = Vec::new();
    loop {
        let next = tables.last().map_or(Some(name), |table| table.extends.as_deref());
        let next = match next {
            None => return Ok((FileRules::default(), tables)),
            Some(":read-only") => return Ok((FileRules::read_only(), tables)),
            Some(":workspace") => return Ok((FileRules::workspace(), tables)),
            Some(next) => next,
        };
        let place = format!("[permissions.{next}]");
        let remedy = "name a table of this file, `:read-only` or `:workspace`";
        let table = (all.get(next).cloned())
            .ok_or_else(|| import.invalid(format_args!("there is no {place}"), remedy))?;
        if tables.len() == all.len() {
            return Err(import.invalid(format_args!("{place} extends itself"), remedy));
        }
        let table = table.try_into().map_err(|error| {
            let cause = error.to_string().trim_end().replace('\n', " ");
            import.invalid(format_args!("{place}: {cause}"), "correct or remove that key")
        })?;
        tables.push(table);
    }
}
