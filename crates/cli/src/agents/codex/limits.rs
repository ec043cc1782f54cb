//! Combining the sandbox that Codex asks for with the user's policy.

use std::path::Path;

use hedgerow::settings::Settings;
use hedgerow::{Error, Mode, PolicyBuilder, Result};
use serde_json::Value;

use super::installation::{project_folders, read_toml};
use crate::agents::agent::grant_roots;
use crate::import;

/// The variable in which the relay hands a request to `hedgerow run`.
pub(super) const HANDED_OVER: &str = "HEDGEROW_CODEX_REQUEST";

const ORIGIN: &str = "Codex's sandbox";

/// The keys of `config.toml` that can widen Codex's sandbox.
const WIDENING_KEYS: &[&str] =
    &["sandbox_workspace_write", "default_permissions", "permissions", "profile", "profiles"];

pub(super) fn add_handed_over(builder: &mut PolicyBuilder) -> Result<()> {
    let Some(text) = std::env::var_os(HANDED_OVER) else { return Ok(()) };
    builder.base_environment(std::env::vars_os().filter(|(name, _)| name != HANDED_OVER));
    let request: Value = serde_json::from_slice(text.as_encoded_bytes())
        .map_err(|error| Error::settings(format!("{HANDED_OVER}: {error}"), "unset it"))?;
    add(&request, builder)?;
    let notices = request["notices"].as_array().into_iter().flatten();
    for notice in notices.filter_map(Value::as_str) {
        builder.notice(notice);
    }
    Ok(())
}

/// Every limit in `request` holds. Its permissions hold where they are the user's own, and undo
/// nothing that the user told Hedgerow.
pub(super) fn add(request: &Value, builder: &mut PolicyBuilder) -> Result<()> {
    let workspace = builder.workspace()?;
    let users_mode = builder.build()?.mode();
    let mut asked = import::codex_request(ORIGIN, request, builder)?;
    if users_mode == Mode::ReadOnly || is_widened_by_project(&workspace)? {
        asked
            .writable_roots
            .retain(|root| users_mode != Mode::ReadOnly && root.starts_with(&workspace));
        asked.read.retain(|path| path.starts_with(&workspace));
        asked.network.access = asked.network.access.filter(|is_open| !is_open);
        asked.network.allow.clear();
        asked.network.sockets.clear();
    }
    // These are exceptions to what Codex hides, not to what Hedgerow does.
    asked.read.retain(|path| asked.hide.iter().any(|hidden| path.starts_with(hidden)));
    settle_network(&mut asked, builder, users_mode)?;

    let roots = std::mem::take(&mut asked.writable_roots);
    // As a flag, since the workspace's own file would override an import.
    let mode = asked.mode.take();
    if mode == Some(Mode::ReadOnly) || (mode.is_some() && users_mode == Mode::DangerFullAccess) {
        builder.overrides().mode = mode;
    }
    builder.import(ORIGIN, asked);
    if mode == Some(Mode::ReadOnly) {
        builder
            .overrides()
            .writable_roots
            .extend(roots.into_iter().filter(|root| root.starts_with(&workspace)));
        return Ok(());
    }
    grant_roots(builder, ORIGIN, roots)
}

fn settle_network(asked: &mut Settings, builder: &PolicyBuilder, users_mode: Mode) -> Result<()> {
    // Closed is Hedgerow's default too, and must not undo `hedgerow allow`.
    if asked.network.access.take() != Some(true) || users_mode == Mode::ReadOnly {
        return Ok(());
    }
    // With full access the network is open, unless the user has closed it or denied a host.
    let mut unconfined = builder.clone();
    unconfined.mode(Mode::DangerFullAccess);
    match unconfined.build() {
        Ok(policy) => asked.network.access = Some(policy.is_network_open()),
        // That does not tell whether the user has closed it, so only their own settings open it.
        Err(error) if error.remedy() == hedgerow::Denial::ASK_THE_ADMINISTRATOR => {}
        Err(_a_host_is_denied) => asked.network.allow.push("*".parse()?),
    }
    Ok(())
}

fn is_widened_by_project(workspace: &Path) -> Result<bool> {
    // Codex does not read the file of a project that is not trusted, so it may be anything.
    let widens = |folder: &Path| {
        read_toml(&folder.join("config.toml"))
            .map_or(true, |table| WIDENING_KEYS.iter().any(|key| table.contains_key(*key)))
    };
    Ok(project_folders(workspace)?.iter().any(|folder| widens(folder)))
}
