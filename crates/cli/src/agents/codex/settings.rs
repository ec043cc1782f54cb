//! What `init` changes in Codex's TOML files.

use std::path::{Path, PathBuf};

use hedgerow::settings::parse_toml;
use hedgerow::text::shown;
use hedgerow::{Error, Result};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, TableLike, value};

use super::installation::{
    ENVIRONMENT as ID, home, project_folders, read_toml, session_folder_marker,
};
use super::plugins;
use crate::agents::agent::Gap;
use crate::agents::edit::Edit;
use crate::agents::shell::{path_text, this_program};

const SUBCOMMAND: &str = "codex-exec-server";

/// Makes Hedgerow the only place on this machine where Codex can run anything. If Codex's own
/// `local` environment stayed, the model could choose it for any call.
pub(super) fn environments() -> Result<Edit> {
    let (path, program) = (environments_file()?, this_program()?);
    let place = path.clone();
    let add = move |file: &mut DocumentMut| {
        if file.get("default").and_then(Item::as_str).is_none_or(|id| id == "local") {
            set(file.as_table_mut(), "default", ID);
        }
        set(file.as_table_mut(), "include_local", false);
        let list = file.entry("environments").or_insert(ArrayOfTables::new().into());
        let list = list.as_array_of_tables_mut().ok_or_else(|| {
            let cause = format!("cannot add to `environments` in {}", shown(&place));
            Error::settings(cause, "write each one as an [[environments]] table")
        })?;
        if !list.iter().any(is_hedgerows) {
            list.push(Table::from_iter([("id", ID)]));
        }
        for table in list.iter_mut().filter(|table| is_hedgerows(table)) {
            set(table, "program", &program);
            set(table, "args", Array::from_iter([SUBCOMMAND]));
        }
        Ok(())
    };
    Ok(toml_edit(path, add, |file| {
        let Some(list) = file.get_mut("environments").and_then(Item::as_array_of_tables_mut) else {
            return Ok(());
        };
        if list.iter().any(is_hedgerows) {
            list.retain(|table| !is_hedgerows(table));
            file.remove("include_local");
            file.retain(|key, item| key != "default" || item.as_str() != Some(ID));
        }
        Ok(())
    }))
}

/// With no `local` environment, Codex starts only the MCP servers that name another one and an
/// absolute folder.
pub(super) fn mcp_servers() -> Result<Edit> {
    let folder = path_text(&session_folder_marker()?)?.to_owned();
    let same_folder = folder.clone();
    let add = move |file: &mut DocumentMut| {
        for server in servers(file).filter(|server| server.contains_key("command")) {
            if server.get("environment_id").and_then(Item::as_str).is_none_or(|id| id == "local") {
                set(server, "environment_id", ID);
                server.entry("cwd").or_insert(value(&folder));
            }
        }
        Ok(())
    };
    Ok(toml_edit(home()?.join("config.toml"), add, move |file| {
        for server in servers(file) {
            for (key, added) in [("environment_id", ID), ("cwd", &same_folder)] {
                if server.get(key).and_then(Item::as_str) == Some(added) {
                    server.remove(key);
                }
            }
        }
        Ok(())
    }))
}

/// Whether `words` start an MCP server that is in the user's own settings or plugins.
pub(super) fn is_users_server(words: &[String]) -> Result<bool> {
    let config = read_toml(&home()?.join("config.toml"))?;
    let is_plugins = |plugins::Server { entry, .. }: &plugins::Server| {
        let arguments = entry["args"].as_array().into_iter().flatten();
        [&entry["command"]].into_iter().chain(arguments).eq(words)
    };
    let is_in_config = programs(&config).any(|(_, server)| {
        let arguments = server.get("args").and_then(toml::Value::as_array).into_iter().flatten();
        let listed = server.get("command").into_iter().chain(arguments);
        listed.map(toml::Value::as_str).eq(words.iter().map(|word| Some(word.as_str())))
    });
    Ok(is_in_config || plugins::servers()?.iter().any(is_plugins))
}

/// The MCP servers that Codex cannot start in `workspace`.
pub(super) fn stranded_servers(workspace: &Path) -> Result<Vec<Gap>> {
    let mut gaps = Vec::new();
    for folder in project_folders(workspace)?.into_iter().chain([home()?]) {
        let file = folder.join("config.toml");
        for (name, server) in programs(&read_toml(&file)?) {
            let text = |key| server.get(key).and_then(toml::Value::as_str);
            if text("environment_id").is_none_or(|id| id == "local")
                || text("cwd").is_none_or(|folder| Path::new(folder).is_relative())
            {
                gaps.push(Gap {
                    detail: format!("the MCP server {name:?} in {} cannot start", shown(&file)),
                    remedy: format!("give it `environment_id = \"{ID}\"` and an absolute `cwd`"),
                });
            }
        }
    }
    for plugins::Server { file, name, entry } in plugins::servers()? {
        if entry["environment_id"].is_null() {
            gaps.push(Gap {
                detail: format!("the MCP server {name:?} in {} cannot start", shown(&file)),
                remedy: "run `hedgerow init codex`".to_owned(),
            });
        }
    }
    Ok(gaps)
}

pub(super) fn gaps(workspace: &Path) -> Result<Vec<Gap>> {
    let (file, mut gaps) = (environments_file()?, stranded_servers(workspace)?);
    let settings = read_toml(&file)?;
    let listed = settings.get("environments").and_then(toml::Value::as_array).into_iter().flatten();
    let others = listed.filter_map(|table| table.get("id")?.as_str()).filter(|id| *id != ID);
    gaps.extend(others.map(|id| Gap {
        detail: format!("commands that the model sends to the environment {id:?} are NOT confined"),
        remedy: format!("if that is on this machine, remove it from {}", shown(&file)),
    }));
    Ok(gaps)
}

fn environments_file() -> Result<PathBuf> {
    Ok(home()?.join("environments.toml"))
}

fn is_hedgerows(environment: &Table) -> bool {
    environment.get("id").and_then(Item::as_str) == Some(ID)
}

/// The MCP servers in `config` that are programs, with their names.
fn programs(config: &toml::Table) -> impl Iterator<Item = (&String, &toml::Value)> {
    let servers = config.get("mcp_servers").and_then(toml::Value::as_table).into_iter().flatten();
    servers.filter(|(_, server)| server.get("command").is_some())
}

fn servers(config: &mut DocumentMut) -> impl Iterator<Item = &mut dyn TableLike> {
    let table = config.as_table_mut().get_mut("mcp_servers").and_then(Item::as_table_like_mut);
    table.into_iter().flat_map(TableLike::iter_mut).filter_map(|(_, one)| one.as_table_like_mut())
}

/// Sets `key`, and keeps a comment that follows its value.
fn set(table: &mut dyn TableLike, key: &str, new: impl Into<toml_edit::Value>) {
    let mut new = new.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => drop(table.insert(key, new.into())),
    }
}

fn toml_edit(
    path: PathBuf,
    add: impl Fn(&mut DocumentMut) -> Result<()> + 'static,
    remove: impl Fn(&mut DocumentMut) -> Result<()> + 'static,
) -> Edit {
    let (one, other) = (path.clone(), path.clone());
    Edit::text(
        path,
        move |text| changed(text, &one, &add),
        move |text| changed(text, &other, &remove),
    )
}

fn changed(
    text: &str,
    path: &Path,
    change: &dyn Fn(&mut DocumentMut) -> Result<()>,
) -> Result<String> {
    // This also words the error, if there is one.
    let before: toml::Table = parse_toml(text, path)?;
    let mut document: DocumentMut = text.parse().map_err(|error| {
        Error::settings(format!("cannot change {}: {error}", shown(path)), "correct the file")
    })?;
    change(&mut document)?;
    let new = document.to_string();
    Ok(match parse_toml::<toml::Table>(&new, path)? == before {
        true => text.to_owned(),
        false if text.contains("\r\n") => new.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => new,
    })
}
