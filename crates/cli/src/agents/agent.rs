//! What Hedgerow needs to know of an agent.

use std::path::{Path, PathBuf};

use hedgerow::settings::{Settings, real_path};
use hedgerow::{Policy, PolicyBuilder, Result};
use serde_json::Value;

use crate::agents::edit::Edit;
use crate::options::users_builder;

pub(crate) trait Agent: Sync {
    /// Its name on Hedgerow's command line, which is also that of its executable.
    fn word(&self) -> &'static str;

    /// Its name for people.
    fn title(&self) -> &'static str;

    /// The changes that `init` makes, in order. `--remove` undoes them last first.
    fn edits(&self) -> Result<Vec<Edit>>;

    /// What the user must do after `init`.
    fn advice(&self) -> &'static str;

    /// Adds the limits in the agent's own settings, and what its work needs, to `builder`.
    fn add_limits(&self, _builder: &mut PolicyBuilder) -> Result<()> {
        Ok(())
    }

    /// What to print in answer to the hook's `input`. An error blocks the call.
    fn answer(&self, input: Value) -> Result<Option<Value>>;

    /// The answer that refuses a call, if the agent has a better one than exit code 2.
    fn refusal(&self, _reason: &str) -> Option<Value> {
        None
    }

    /// What would leave it unconfined in `workspace` although `init` has run.
    fn gaps(&self, _workspace: &Path) -> Result<Vec<Gap>> {
        Ok(Vec::new())
    }

    /// The user's policy for `workspace`, with the agent's limits.
    fn policy(&self, workspace: &Path) -> Result<Policy> {
        let mut builder = users_builder(workspace);
        self.add_limits(&mut builder)?;
        builder.build()
    }
}

/// A reason why an agent is not confined.
pub(crate) struct Gap {
    /// What escapes, and why. It follows the agent's title and a colon.
    pub(crate) detail: String,
    pub(crate) remedy: String,
}

/// The variables that decide which of Hedgerow's settings apply.
pub(crate) const LOCATING_SETTINGS: &[&str] = &[
    "HOME",
    "USERPROFILE",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "APPDATA",
    "LOCALAPPDATA",
    "HEDGEROW",
];

/// Makes those of `roots` writable that exist, where that undoes none of the user's limits.
pub(crate) fn grant_roots(
    builder: &mut PolicyBuilder,
    origin: &str,
    mut roots: Vec<PathBuf>,
) -> Result<()> {
    roots.retain(|root| root.exists());
    if roots.is_empty() {
        return Ok(());
    }
    let policy = builder.build()?;
    roots.retain(|root| policy.admits_root(real_path(root)));
    let mut layer = Settings::default();
    layer.writable_roots = roots;
    builder.import(origin, layer);
    Ok(())
}

/// The path in the environment variable `name`, unless that is unset or empty.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
