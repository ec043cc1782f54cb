//! Claude Code's settings files, as they apply in one project.

use std::path::{Path, PathBuf};

use hedgerow::Result;
use hedgerow::settings::Folders;
use serde_json::Value;

use crate::agents::agent::path_variable;
use crate::agents::json_file::{Syntax, read_json};

const MANAGED_FOLDER: &str = if cfg!(windows) {
    r"C:\Program Files\ClaudeCode"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

pub(super) const SANDBOX_ON: &[&str] = &["sandbox", "enabled"];
/// Set by `init` when it turns that sandbox off, inside which Hedgerow does not work.
pub(super) const SANDBOX_WAS_ON: &[&str] = &["env", "HEDGEROW_KEEPS_SANDBOX_LIMITS"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    User,
    /// Both files in the project, either of which can come with a clone.
    Project,
    Managed,
}

pub(super) struct File {
    pub(super) path: PathBuf,
    pub(super) scope: Scope,
    value: Value,
}

pub(super) struct Settings {
    /// The project's real path.
    pub(super) workspace: PathBuf,
    pub(super) home: PathBuf,
    pub(super) config_folder: PathBuf,
    /// Weakest first.
    pub(super) files: Vec<File>,
}

pub(super) fn config_folder() -> Result<PathBuf> {
    match path_variable("CLAUDE_CONFIG_DIR") {
        Some(folder) => Ok(folder),
        None => Ok(Folders::of_this_process()?.home.join(".claude")),
    }
}

impl Settings {
    pub(super) fn read(workspace: &Path) -> Result<Self> {
        let (config_folder, managed) = (config_folder()?, Path::new(MANAGED_FOLDER));
        let mut paths = vec![(config_folder.join("settings.json"), Scope::User)];
        let in_project = ["settings.json", "settings.local.json"];
        paths.extend(in_project.map(|name| (workspace.join(".claude").join(name), Scope::Project)));
        paths.push((managed.join("managed-settings.json"), Scope::Managed));
        let more = managed.join("managed-settings.d").read_dir().into_iter().flatten().flatten();
        let mut more: Vec<_> = more.map(|entry| entry.path()).collect();
        more.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        more.sort();
        paths.extend(more.into_iter().map(|path| (path, Scope::Managed)));
        // In the home folder, the project's file is the user's.
        if paths[1].0 == paths[0].0 && path_variable("CLAUDE_CONFIG_DIR").is_none() {
            paths.remove(1);
        }
        // Claude Code too goes on without a file that it cannot understand.
        let files = paths.into_iter().filter_map(|(path, scope)| {
            Some(File { value: read_json(&path, Syntax::Comments).ok()?, path, scope })
        });
        let home = Folders::of_this_process()?.home;
        Ok(Self { workspace: workspace.to_owned(), home, config_folder, files: files.collect() })
    }

    /// The value at `keys` that wins, and its file.
    pub(super) fn strongest(&self, keys: &[&str]) -> Option<(&File, &Value)> {
        self.files
            .iter()
            .rev()
            .map(|file| (file, file.at(keys)))
            .find(|(_, value)| !value.is_null())
    }

    pub(super) fn switch(&self, keys: &[&str]) -> Option<bool> {
        self.strongest(keys)?.1.as_bool()
    }

    /// The texts in every file's list at `keys`.
    pub(super) fn texts(&self, keys: &[&str]) -> impl Iterator<Item = &str> {
        self.files.iter().flat_map(|file| file.texts(keys))
    }

    /// Whether its own sandbox is on, or would be if `init` had not turned it off.
    pub(super) fn wants_a_sandbox(&self) -> bool {
        self.strongest(SANDBOX_ON).is_some_and(|(file, value)| {
            *value == true || (file.scope == Scope::User && !file.at(SANDBOX_WAS_ON).is_null())
        })
    }

    /// The file that keeps the user's hooks from running, and its key.
    pub(super) fn disabling_hooks(&self) -> Option<(&File, &'static str)> {
        ["disableAllHooks", "allowManagedHooksOnly"].into_iter().find_map(|key| {
            self.strongest(&[key]).filter(|(_, value)| **value == true).map(|(file, _)| (file, key))
        })
    }

    /// `written` as a path from `folder`, or from the home folder if it starts with `~`.
    pub(super) fn path_from(&self, folder: &Path, written: impl AsRef<Path>) -> PathBuf {
        let written = written.as_ref();
        written.strip_prefix("~").map_or_else(|_| folder.join(written), |rest| self.home.join(rest))
    }
}

impl File {
    pub(super) fn at(&self, keys: &[&str]) -> &Value {
        keys.iter().fold(&self.value, |value, key| &value[key])
    }

    pub(super) fn items<'a>(&'a self, keys: &[&str]) -> std::slice::Iter<'a, Value> {
        self.at(keys).as_array().map(Vec::as_slice).unwrap_or_default().iter()
    }

    pub(super) fn texts<'a>(&'a self, keys: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
        self.items(keys).filter_map(Value::as_str)
    }

    pub(super) fn outranks_users(&self) -> bool {
        self.scope != Scope::User
    }
}
