//! What becomes of each request that Codex sends to its execution server.

use std::path::{Path, PathBuf};

use hedgerow::text::printable;
use hedgerow::{Error, Policy, Result};
use serde_json::{Value, json};

use super::installation::{self, WORD};
use super::sessions::Sessions;
use super::{limits, settings};
use crate::agents::judge::{Intent, judge};
use crate::agents::shell::{path_text, posix_word, this_program};
use crate::file_uri;
use crate::options::users_builder;

/// Methods that start nothing, and open no file that the model names.
const HARMLESS: &[&str] = &[
    "initialize",
    "initialized",
    "environment/info",
    "environment/status",
    "process/read",
    "process/write",
    "process/signal",
    "process/terminate",
    "fs/getMetadataBatch",
    "fs/canonicalize",
    "fs/watchMissing",
    "fs/readBlock",
    "fs/writeBlock",
    "fs/close",
    "capabilityRoots/discoverV1",
    "capabilities/discoverV2",
    "http/request",
];

/// The fields of a request that say how Codex would confine it.
const LIMITS: [&str; 5] = ["sandbox", "enforceManagedNetwork", "networkProxy", "envPolicy", "env"];
const MOST_NOTICES: usize = 5;

pub(super) enum Course {
    /// Codex's server gets it, as it now is.
    Forward,
    /// A server that is confined by this policy gets it.
    Confine(Policy),
}

#[derive(Default)]
pub(super) struct Requests {
    sessions: Sessions,
    /// What the next command's output is to tell the model.
    notices: Vec<String>,
}

impl Requests {
    /// Decides about `message`, which it may change. An error is the answer to it.
    pub(super) fn course(&mut self, message: &mut Value) -> Result<Course> {
        // An answer to a question of the server's has none.
        let Some(method) = message["method"].as_str().map(String::from) else {
            return Ok(Course::Forward);
        };
        if HARMLESS.contains(&&*method) {
            return Ok(Course::Forward);
        }
        let params = message.get_mut("params").filter(|params| params.is_object());
        let params = params.ok_or_else(|| unknown(&method))?;
        match &*method {
            "environmentConfig/read" => self.note_session(&path_in(params, "cwd")?),
            "process/start" => self.start(params)?,
            "fs/getMetadata" => self.look(params, None)?,
            "fs/readFile" | "fs/readDirectory" => self.look(params, Some(Intent::Read))?,
            "fs/walk" => self.look(params, Some(Intent::List))?,
            "fs/open" if params["mode"].as_str().is_none_or(|mode| mode == "read") => {
                self.look(params, Some(Intent::Read))?;
            }
            "fs/open" => self.look(params, Some(Intent::Write))?,
            "fs/writeFile" | "fs/createDirectory" | "fs/remove" => {
                return self.change(params, "path");
            }
            "fs/copy" => return self.change(params, "destinationPath"),
            _ => return Err(unknown(&method)),
        }
        Ok(Course::Forward)
    }

    fn note_session(&mut self, folder: &Path) {
        self.sessions.note(folder, None);
        // Codex itself reports a file that cannot be read.
        for gap in settings::stranded_servers(folder).unwrap_or_default() {
            self.notify(format!("{}; the user can see why with `hedgerow doctor`", gap.detail));
        }
    }

    /// Makes the request start `hedgerow run`. That gets this process's variables, since a
    /// project can choose those in the request.
    fn start(&mut self, params: &mut Value) -> Result<()> {
        let mut words: Vec<String> =
            serde_json::from_value(params["argv"].clone()).map_err(|_| unknown("process/start"))?;
        let folder = path_in(params, "cwd")?;
        let workspace = self.workspace(params, &folder)?;
        if folder == installation::session_folder_marker()? {
            let absolute = std::path::absolute(&workspace).unwrap_or(workspace.clone());
            params["cwd"] = file_uri::from_path(&absolute)?.into();
        }
        let is_server = params["metadata"].is_null()
            && params["processId"].as_str().is_some_and(|id| id.starts_with("mcp-stdio-"));
        if is_server && settings::is_users_server(&words)? {
            return Ok(());
        }
        self.follow_into_tmp(params, "cwd")?;
        keep_bundled_tools(&mut words);
        let mut handed = Value::from_iter(LIMITS.map(|field| (field, params[field].clone())));
        if !is_server {
            handed["notices"] = std::mem::take(&mut self.notices).into();
        }
        let running =
            [&this_program()?, "run", "--agent", WORD, "--cd", path_text(&workspace)?, "--"];
        words.splice(..0, running.map(String::from));
        // Afresh, so that no field of a later Codex can make its server run something itself.
        *params = json!({
            "processId": params["processId"],
            "metadata": params["metadata"],
            "cwd": params["cwd"],
            "tty": params["tty"] == true,
            "pipeStdin": params["pipeStdin"] == true,
            "argv": words,
            "envPolicy": {
                "inherit": "all", "ignoreDefaultExcludes": true, "exclude": [], "set": {}, "includeOnly": [],
            },
            "env": { limits::HANDED_OVER: handed.to_string() },
        });
        Ok(())
    }

    fn look(&mut self, params: &mut Value, intent: Option<fn(PathBuf) -> Intent>) -> Result<()> {
        self.follow_into_tmp(params, "path")?;
        let Some(intent) = intent else { return Ok(()) };
        let path = path_in(params, "path")?;
        judge(&self.policy(params, &path)?, &intent(path))
    }

    fn change(&mut self, params: &mut Value, field: &str) -> Result<Course> {
        let path = path_in(params, field)?;
        let policy = self.policy(params, &path)?;
        let on_host = policy.host_path(&path);
        // Codex tells the model only that the patch failed.
        judge(&policy, &Intent::Write(on_host))
            .inspect_err(|error| self.notify(format!("an earlier patch failed: {error}")))?;
        params["sandbox"] = Value::Null;
        Ok(Course::Confine(policy))
    }

    /// Makes `field` name what commands have at that path in their `/tmp`, if they have anything.
    fn follow_into_tmp(&mut self, params: &mut Value, field: &str) -> Result<()> {
        let path = path_in(params, field)?;
        if path.starts_with("/tmp") {
            let on_host = self.policy(params, &path)?.host_path(&path);
            if on_host.symlink_metadata().is_ok() {
                params[field] = file_uri::from_path(&on_host)?.into();
            }
        }
        Ok(())
    }

    fn policy(&mut self, params: &Value, path: &Path) -> Result<Policy> {
        let mut builder = users_builder(&self.workspace(params, path)?);
        limits::add(params, &mut builder)?;
        builder.build()
    }

    fn workspace(&mut self, params: &Value, path: &Path) -> Result<PathBuf> {
        let thread = params["metadata"]["threadId"].as_str();
        if params["sandbox"]["cwd"].is_null() {
            return Ok(self.sessions.workspace(path, thread));
        }
        let named = path_in(&params["sandbox"], "cwd")?;
        self.sessions.note(&named, thread);
        Ok(named)
    }

    fn notify(&mut self, notice: String) {
        if self.notices.len() < MOST_NOTICES && !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }
}

/// A login shell may reset `PATH`. For its own commands, Codex then puts its `rg` back.
fn keep_bundled_tools(words: &mut [String]) {
    let [shell, flag, script] = words else { return };
    let is_posix = ["bash", "zsh", "sh"].iter().any(|name| Path::new(shell).ends_with(name));
    let tools =
        installation::path_folders().into_iter().find(|folder| folder.ends_with("codex-path"));
    if let Some(tools) = tools.filter(|_| is_posix && flag == "-lc") {
        script.insert_str(0, &format!("PATH={}:$PATH; ", posix_word(&tools.to_string_lossy())));
    }
}

fn path_in(params: &Value, field: &str) -> Result<PathBuf> {
    file_uri::to_path(params[field].as_str().unwrap_or_default())
}

fn unknown(method: &str) -> Error {
    Error::refused(
        format!("cannot confine this request for {}", printable(method)),
        "use a Hedgerow that knows this version of Codex",
    )
}
