//! opencode, where a plugin chooses the shell and passes the other tools' calls to the hook.

pub(crate) mod stand_in_program;

use std::path::{Path, PathBuf};

use hedgerow::settings::{Folders, real_path};
use hedgerow::text::shown;
use hedgerow::{Error, PolicyBuilder, Result};
use serde_json::{Value, json};

use crate::agents::agent::{Agent, Gap, path_variable};
use crate::agents::call::Call;
use crate::agents::edit::Edit;
use crate::agents::file_tools::{FileTools, Tool};
use crate::agents::shell::{path_text, this_program};
use crate::agents::stand_in_shell::StandInShell;
use crate::agents::temp;
use crate::user_file;

const WORD: &str = "opencode";
const EVENT: &str = "tool.execute.before";
/// opencode tells by its name how to talk to a shell, so there is a stand-in for each.
const SHELLS: [&str; 2] = ["bash", "zsh"];
/// What `init` fills in, in the plugin.
const PLACES: &str = r#"{ hedgerow: "HEDGEROW", standIns: ["STAND_IN"] }"#;

pub(super) struct Opencode;

impl Agent for Opencode {
    fn word(&self) -> &'static str {
        WORD
    }

    fn title(&self) -> &'static str {
        WORD
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let mut edits =
            if cfg!(windows) { stand_in_program::edits(&stand_in_folder()?)? } else { scripts()? };
        let stand_ins = stand_ins()?;
        let stand_ins = stand_ins.iter().map(|path| path_text(path)).collect::<Result<Vec<_>>>()?;
        let places = json!({ "hedgerow": this_program()?, "standIns": stand_ins }).to_string();
        let plugin = include_str!("plugin.js").replacen(PLACES, &places, 1);
        edits.push(Edit::whole(config_folder()?.join("plugins/hedgerow.js"), plugin));
        Ok(edits)
    }

    fn advice(&self) -> &'static str {
        "Restart opencode. Your permission rules stay as they are.\n\
         Your MCP servers, formatters, language servers and other plugins are not confined."
    }

    fn add_limits(&self, builder: &mut PolicyBuilder) -> Result<()> {
        temp::keep_inside_tmp(builder)
    }

    fn answer(&self, input: Value) -> Result<Option<Value>> {
        let call = Call::read(input, EVENT)?;
        let tool = match &*call.tool_name {
            "bash" => return require_stand_ins().map(|()| None),
            "read" | "lsp" => Tool::Read(&["filePath"]),
            "write" | "edit" | "multiedit" => Tool::Write(&["filePath"]),
            "apply_patch" | "patch" => Tool::Patch(&["patchText"]),
            "glob" | "list" => Tool::Glob(&["path"]),
            "grep" => Tool::Search { trees: &["path"], only: "include" },
            "webfetch" => Tool::Fetch,
            _ => return Ok(None),
        };
        // The plugin starts the hook in the session's folder.
        let policy = self.policy(".".as_ref())?;
        let data = real_path(&user_folder("XDG_DATA_HOME", ".local/share")?);
        let root = policy.workspace().ancestors().find(|folder| folder.join(".git").exists());
        let plan_folders =
            [data.join("plans"), root.unwrap_or(policy.workspace()).join(".opencode/plans")];
        let tools = FileTools { policy: &policy, plan_folders: &plan_folders };
        Ok(tools.judge(tool, &call)?.map(Value::from))
    }

    fn gaps(&self, _workspace: &Path) -> Result<Vec<Gap>> {
        let is_pure = std::env::var("OPENCODE_PURE")
            .is_ok_and(|value| !["", "0", "false"].contains(&&*value));
        Ok(Vec::from_iter(is_pure.then(|| Gap {
            detail: "commands are NOT confined, as it loads no plugin".to_owned(),
            remedy: "unset OPENCODE_PURE".to_owned(),
        })))
    }
}

/// opencode takes the real shell in place of one that is missing.
fn require_stand_ins() -> Result<()> {
    match stand_ins()?.into_iter().find(|path| !path.is_file() || !user_file::is_executable(path)) {
        Some(path) => Err(Error::refused(
            format!("the shell {} is gone", shown(&path)),
            "the user must run `hedgerow init opencode`, and restart opencode",
        )),
        None => Ok(()),
    }
}

fn scripts() -> Result<Vec<Edit>> {
    let script = |shell| {
        let stand_in = StandInShell {
            agent: WORD,
            shell,
            is_users: r#"[ "$HEDGEROW_OPENCODE_CALLER" = user ]"#,
            workspace: r#""${HEDGEROW_OPENCODE_WORKSPACE:-.}""#,
        };
        stand_in.edit(stand_in_folder()?.join(shell))
    };
    SHELLS.into_iter().map(script).collect()
}

/// The first is for a user whose shell has none.
fn stand_ins() -> Result<Vec<PathBuf>> {
    let folder = stand_in_folder()?;
    Ok(match cfg!(windows) {
        true => vec![stand_in_program::path_in(&folder)],
        false => SHELLS.map(|shell| folder.join(shell)).into(),
    })
}

fn stand_in_folder() -> Result<PathBuf> {
    Ok(config_folder()?.join("hedgerow"))
}

fn config_folder() -> Result<PathBuf> {
    user_folder("XDG_CONFIG_HOME", ".config")
}

/// opencode uses these folders on every system.
fn user_folder(variable: &str, usual: &str) -> Result<PathBuf> {
    let usual = Folders::of_this_process()?.home.join(usual);
    Ok(path_variable(variable).unwrap_or(usual).join(WORD))
}
