//! Answering Claude Code's calls of its file and fetch tools.

use std::path::{Path, PathBuf};

use hedgerow::settings::real_path;
use hedgerow::text::shown;
use hedgerow::{Policy, Result};
use serde_json::{Map, Value};

use crate::agents::call::{Call, malformed};
use crate::agents::claude::rules::decision_on_path;
use crate::agents::claude::settings::{Scope, Settings};
use crate::agents::claude::{limits, session};
use crate::agents::judge::{Intent, is_note_in, judge, start_of_pattern, without_dots};
use crate::agents::shell::path_text;
use crate::options::users_builder;

#[rustfmt::skip]
pub(super) const TOOLS: &[&str] = &[
    "Read", "Write", "Edit", "MultiEdit", "NotebookEdit", "Grep", "Glob", "LSP", "WebFetch",
    "Artifact", "Workflow", "Projects", "SendUserFile",
];

pub(super) fn answer(call: &Call, settings: &Settings) -> Result<Map<String, Value>> {
    let mut reply = Map::new();
    if !TOOLS.contains(&call.tool_name.as_str()) && call.tool_name != "Monitor" {
        return Ok(reply);
    }
    let policy = policy(settings)?;

    let mut paths = Paths { call, settings, policy: &policy, moved: Map::new() };
    let intents = paths.intents()?;
    for intent in &intents {
        judge(&policy, intent).or_else(|denial| match is_its_own(intent, settings) {
            true => Ok(()),
            false => Err(denial),
        })?;
    }
    if !paths.moved.is_empty() {
        // Claude Code will see the new path, so the user's rules about the old one are kept here.
        let written = paths.moved.keys().filter_map(|field| call.tool_input.get(field)?.as_str());
        let writes = intents.iter().any(|intent| matches!(intent, Intent::Write(_)));
        if let ([_], [path]) = (&intents[..], &Vec::from_iter(written)[..])
            && let Some(decision) = decision_on_path(settings, path_text(&paths.absolute(path))?, writes)
            // A link that a command left there may lead to what those rules do not cover.
            && (decision != "allow" || is_plainly_in_temp(&paths))
        {
            reply.insert("permissionDecision".to_owned(), decision.into());
        }
        reply.insert("additionalContext".to_owned(), note_on_tmp(&policy).into());
        let mut input = call.tool_input.clone();
        input.extend(paths.moved);
        reply.insert("updatedInput".to_owned(), input.into());
    }
    Ok(reply)
}

pub(super) fn policy(settings: &Settings) -> Result<Policy> {
    let mut builder = users_builder(&settings.workspace);
    limits::add(settings, &mut builder)?;
    builder.build()
}

/// Edit checks that its file exists before any hook can move the path, so the model must.
pub(super) fn note_on_tmp(policy: &Policy) -> Option<String> {
    let temp = Some(policy.host_path("/tmp")).filter(|temp| temp != Path::new("/tmp"))?;
    Some(format!("The shell's /tmp is {}. Give Edit the file's path there.", shown(&temp)))
}

/// Resolves a call's paths as its tool will.
struct Paths<'a> {
    call: &'a Call,
    settings: &'a Settings,
    policy: &'a Policy,
    /// The fields whose paths lead elsewhere for a command, and so must for the tool.
    moved: Map<String, Value>,
}

impl Paths<'_> {
    fn intents(&mut self) -> Result<Vec<Intent>> {
        let call = self.call;
        Ok(match call.tool_name.as_str() {
            "Read" => vec![Intent::Read(self.required("file_path")?)],
            "LSP" => vec![Intent::Read(self.required("filePath")?)],
            "Write" | "Edit" | "MultiEdit" => vec![Intent::Write(self.required("file_path")?)],
            "NotebookEdit" => vec![Intent::Write(self.required("notebook_path")?)],
            "Grep" => {
                let only = call.optional_text("glob")?.map(str::to_owned);
                vec![Intent::Search { tree: self.folder()?, only }]
            }
            "Glob" => {
                let start = start_of_pattern(call.text("pattern")?);
                vec![Intent::List(self.settings.path_from(&self.folder()?, start))]
            }
            "WebFetch" => vec![Intent::Fetch(call.text("url")?.to_owned())],
            "Monitor" => {
                let url = call.tool_input.get("ws").and_then(|socket| socket["url"].as_str());
                vec![Intent::Fetch(url.ok_or_else(|| malformed("`command` is missing"))?.into())]
            }
            // The rest send files away, and `Artifact` also saves them.
            _ => {
                let mut intents = Vec::from_iter(self.optional("out_dir")?.map(Intent::Write));
                for field in ["file_path", "scriptPath", "local_path"] {
                    intents.extend(self.optional(field)?.map(Intent::Read));
                }
                let lists = ["file_paths", "files"].map(|field| call.tool_input.get(field));
                let listed = lists.into_iter().flatten().filter_map(Value::as_array).flatten();
                let listed = listed.filter_map(Value::as_str);
                intents.extend(listed.map(|written| Intent::Read(self.absolute(written))));
                intents
            }
        })
    }

    fn folder(&mut self) -> Result<PathBuf> {
        Ok(self.optional("path")?.unwrap_or_else(|| self.absolute(".")))
    }

    fn required(&mut self, field: &str) -> Result<PathBuf> {
        self.optional(field)?.ok_or_else(|| malformed(format!("`{field}` is missing")))
    }

    fn optional(&mut self, field: &str) -> Result<Option<PathBuf>> {
        let Some(written) = self.call.optional_text(field)? else { return Ok(None) };
        let path = self.absolute(written);
        let commands = self.policy.host_path(&path);
        // What only the machine's /tmp holds, such as a screenshot, can still be read.
        let is_moved = commands != path
            && !is_in_session_temp(&path)
            && (commands.exists() || !path.exists() || self.call.tool_name == "Write");
        if !is_moved {
            return Ok(Some(path));
        }
        self.moved.insert(field.to_owned(), path_text(&commands)?.into());
        Ok(Some(commands))
    }

    fn absolute(&self, written: &str) -> PathBuf {
        let folder = self.settings.workspace.join(&self.call.cwd);
        without_dots(&self.settings.path_from(&folder, written.trim()))
    }
}

fn is_plainly_in_temp(paths: &Paths) -> bool {
    let mut moved = paths.moved.values().filter_map(Value::as_str).map(Path::new);
    moved.all(|path| real_path(path) == path)
        && paths.call.permission_mode.as_deref() != Some("plan")
}

fn is_in_session_temp(path: &Path) -> bool {
    session::temp_folders().iter().any(|folder| real_path(path).starts_with(real_path(folder)))
}

/// Whether `intent` is about Claude Code's own plans, memory or scratchpad.
fn is_its_own(intent: &Intent, settings: &Settings) -> bool {
    let (Intent::Read(path) | Intent::Write(path)) = intent else { return false };
    let (config, project) =
        (real_path(&settings.config_folder), settings.workspace.join(".claude"));
    let mut places =
        Vec::from(["plans", "agent-memory", "CLAUDE.md"].map(|name| config.join(name)));
    places
        .extend(["agent-memory", "agent-memory-local", "CLAUDE.md"].map(|name| project.join(name)));
    let projects = config.join("projects");
    let this_project = path.strip_prefix(settings.config_folder.join("projects")).ok();
    let this_project = this_project.and_then(|inside| inside.iter().next());
    places.extend(this_project.map(|name| projects.join(name).join("memory")));
    for file in &settings.files {
        let chosen = |key| Some(settings.path_from(&settings.workspace, file.at(&[key]).as_str()?));
        let chosen =
            [chosen("plansDirectory"), chosen("autoMemoryDirectory")].into_iter().flatten();
        // A project may choose only among its own folders.
        places.extend(
            chosen.filter(|folder| file.scope != Scope::Project || folder.starts_with(&project)),
        );
    }
    // The user's own links, as into a repository of dotfiles, are followed. A project's are not.
    let followed = |place: PathBuf| match place.starts_with(&settings.workspace) {
        true => place,
        false => real_path(&place),
    };
    places.into_iter().any(|place| is_note_in(path, &followed(place))) || is_in_session_temp(path)
}
