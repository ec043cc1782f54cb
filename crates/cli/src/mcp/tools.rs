//! The tools and their arguments. Models read these comments.

use std::path::PathBuf;

use rmcp::handler::server::common::schema_for_type;
use rmcp::model::{Tool, ToolAnnotations};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

use super::consent::Widening;

pub(super) const INSTRUCTIONS: &str = "Commands run in a sandbox. Unless the user chose \
    otherwise, they can write only in the workspace and $TMPDIR, cannot change .git or read \
    credentials, and have no network. Each result lists `denials` with a remedy. If you need \
    what was denied, repeat the call with `request`, and the user will decide.";

pub(super) fn all() -> Vec<Tool> {
    let changes_nothing = || ToolAnnotations::new().read_only(true);
    let run = "Run a shell command in the sandbox and wait for it. Returns its output, exit code \
        and denials. Of long output, only the start and the end are kept. All that it started \
        ends with it: use `start` for a server.";
    let start = "Start a shell command in the sandbox, in the background, and return its id.";
    let read = "Return what a background command has printed since the last read, and its exit \
        code once it has ended.";
    let stop = "End a background command and all that it started, and return its last output.";
    let check = "Say whether a command could read or write a path, or reach a host, and by \
        which rule.";
    let changes = "Show which files one of your commands created, changed or deleted, with a diff \
        of each. The user can take a command back with `hedgerow undo RUN_ID`.";
    vec![
        Tool::new("run", run, schema_for_type::<Launch>()),
        Tool::new("start", start, schema_for_type::<Launch>()),
        Tool::new("read", read, schema_for_type::<Read>()).annotate(changes_nothing()),
        Tool::new("stop", stop, schema_for_type::<Stop>()),
        Tool::new("check", check, schema_for_type::<Check>()).annotate(changes_nothing()),
        Tool::new("changes", changes, schema_for_type::<Changes>()).annotate(changes_nothing()),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Launch {
    /// The command, for bash or, on Windows, PowerShell. Its input is empty.
    pub(super) command: String,
    /// The folder to start in, relative to the workspace. It changes no limit.
    pub(super) cwd: Option<PathBuf>,
    /// When to end the command. By default `run` allows 120 seconds, and `start` has no limit.
    pub(super) timeout_seconds: Option<f64>,
    /// More access for this one command. The user is asked, and may refuse.
    #[serde(default)]
    pub(super) request: Widening,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    /// What `start` returned.
    pub(super) id: u32,
    /// How long to wait first for the command to end.
    pub(super) wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Stop {
    /// What `start` returned.
    pub(super) id: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Check {
    pub(super) action: Action,
    /// A path or, for `connect`, HOST[:PORT], a URL or the path of a socket.
    pub(super) target: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Changes {
    /// From a command's result. By default, your latest command that changed something.
    pub(super) run_id: Option<String>,
    /// Show only what lies at or below these, which are relative to the workspace.
    #[serde(default)]
    pub(super) paths: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(super) enum Action {
    Read,
    Write,
    Connect,
}
