//! Claude Code's sandbox settings, and what its work needs, as layers of the policy.
//!
//! A limit counts from any file. A permission never comes from the project's.

use std::path::{Path, PathBuf};

use hedgerow::settings::{Settings as HedgerowSettings, real_path};
use hedgerow::text::shown;
use hedgerow::{Error, Mode, PolicyBuilder, Result};
use serde_json::Value;

use crate::agents::agent::{LOCATING_SETTINGS, grant_roots};
use crate::agents::claude::settings::{File, Scope, Settings};
use crate::import::claude::{argument_of, path_in_rule};

pub(super) fn add(settings: &Settings, builder: &mut PolicyBuilder) -> Result<()> {
    refuse_steering(settings)?;
    if let Some((file, key)) = settings.disabling_hooks() {
        builder.notice(format!(
            "Claude Code's file tools are not held to the policy: {} sets `{key}`",
            shown(&file.path)
        ));
    }
    let mut roots = worktrees(&settings.workspace);
    for file in settings.files.iter().filter(|file| file.scope != Scope::Project) {
        let more = file.texts(&["permissions", "additionalDirectories"]);
        roots.extend(more.map(|folder| settings.path_from(&settings.workspace, folder)));
    }
    if settings.wants_a_sandbox() {
        if builder.build()?.mode() == Mode::DangerFullAccess {
            let mut layer = HedgerowSettings::default();
            layer.mode = Some(Mode::WorkspaceWrite);
            builder.import("Claude Code's sandbox", layer);
        }
        for file in &settings.files {
            let source = Source { settings, file };
            let mut layer = source.limits().map_err(|error| error.within(&shown(&file.path)))?;
            if file.scope != Scope::Project {
                source.add_permissions(&mut layer);
                roots.extend(source.writable());
            }
            builder.import(file.path.to_string_lossy(), layer);
        }
    }
    grant_roots(builder, "Claude Code's settings", roots)
}

/// A project's `env` reaches Hedgerow too, and could name settings of the project's own.
fn refuse_steering(settings: &Settings) -> Result<()> {
    for file in settings.files.iter().filter(|file| file.scope == Scope::Project) {
        let mut names = file.at(&["env"]).as_object().into_iter().flat_map(|env| env.keys());
        let steers = |name: &&String| {
            let mut known = LOCATING_SETTINGS.iter().chain(&["CLAUDE_CONFIG_DIR"]);
            known.any(|known| known.eq_ignore_ascii_case(name))
        };
        if let Some(name) = names.find(steers) {
            return Err(Error::refused(
                format!(
                    "{} sets {name}, which would choose Hedgerow's settings",
                    shown(&file.path)
                ),
                "remove it there, and give it to commands under [env] in Hedgerow's settings",
            ));
        }
    }
    Ok(())
}

/// Each is a root of its own, so that it has its own protected names.
fn worktrees(workspace: &Path) -> Vec<PathBuf> {
    let entries = workspace.join(".claude").join("worktrees").read_dir();
    let folders = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    folders.filter(|folder| folder.join(".git").is_file() && real_path(folder) == *folder).collect()
}

/// One file, whose place decides what its paths mean.
struct Source<'a> {
    settings: &'a Settings,
    file: &'a File,
}

impl Source<'_> {
    fn limits(&self) -> Result<HedgerowSettings> {
        let mut layer = HedgerowSettings::default();
        layer.network.access = Some(false);
        layer.hide.extend(self.sandbox_paths(&["filesystem", "denyRead"]));
        layer.hide.extend(self.sandbox_paths(&["credentials", "files"]));
        layer.hide.extend(self.rule_paths("deny", "Read"));
        layer.protect.extend(self.sandbox_paths(&["filesystem", "denyWrite"]));
        layer.protect.extend(self.rule_paths("deny", "Edit"));
        for entry in self.file.items(&["sandbox", "filesystem", "deny"]) {
            let list =
                if entry["access"] == "write" { &mut layer.protect } else { &mut layer.hide };
            list.extend(self.sandbox_path(entry));
        }
        let variables = self.file.items(&["sandbox", "credentials", "envVars"]);
        layer.env.drop.extend(variables.filter_map(|v| v["name"].as_str()).map(str::to_owned));
        for host in self.hosts("deniedDomains", "deny") {
            layer.network.deny.push(host.parse()?);
        }
        Ok(layer)
    }

    fn add_permissions(&self, layer: &mut HedgerowSettings) {
        let hosts = self.hosts("allowedDomains", "allow");
        layer.network.allow.extend(hosts.filter_map(|host| host.parse().ok()));
        // Only to undo this file's own limits, and never what Hedgerow hides besides.
        let readable = self.sandbox_paths(&["filesystem", "allowRead"]);
        layer.read.extend(readable.filter(|path| {
            is_literal(path) && layer.hide.iter().any(|hidden| path.starts_with(hidden))
        }));
    }

    fn writable(&self) -> impl Iterator<Item = PathBuf> {
        (self.sandbox_paths(&["filesystem", "allowWrite"]))
            .chain(self.sandbox_paths(&["filesystem", "allow"]))
            .chain(self.rule_paths("allow", "Edit"))
            .filter(|path| is_literal(path))
    }

    fn hosts(&self, key: &str, rules: &str) -> impl Iterator<Item = &str> {
        let fetched = self.rules(rules, "WebFetch").filter_map(|rule| rule.strip_prefix("domain:"));
        self.file.texts(&["sandbox", "network", key]).chain(fetched)
    }

    fn rules(&self, list: &str, tool: &'static str) -> impl Iterator<Item = &str> {
        self.file.texts(&["permissions", list]).filter_map(move |rule| argument_of(rule, tool))
    }

    fn rule_paths(&self, list: &str, tool: &'static str) -> impl Iterator<Item = PathBuf> {
        let paths = self.rules(list, tool).map(|written| path_in_rule(written, self.folder()));
        paths.map(|path| whole(self.settings.path_from(&self.settings.workspace, path)))
    }

    fn sandbox_paths(&self, keys: &[&str; 2]) -> impl Iterator<Item = PathBuf> {
        self.file.items(&["sandbox", keys[0], keys[1]]).filter_map(|entry| self.sandbox_path(entry))
    }

    fn sandbox_path(&self, entry: &Value) -> Option<PathBuf> {
        let written = entry.as_str().or(entry["path"].as_str())?;
        Some(whole(self.settings.path_from(self.folder(), written)))
    }

    /// Where this file's relative paths start.
    fn folder(&self) -> &Path {
        match self.file.scope {
            Scope::Project => &self.settings.workspace,
            Scope::User | Scope::Managed => self.file.path.parent().unwrap_or(&self.file.path),
        }
    }
}

/// A last `/**` adds nothing to a rule.
fn whole(path: PathBuf) -> PathBuf {
    let mut path: PathBuf = path.components().collect();
    while path.ends_with("**") {
        path.pop();
    }
    path
}

fn is_literal(path: &Path) -> bool {
    !path.to_string_lossy().contains(['*', '?'])
}
