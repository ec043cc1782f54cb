//! What Hedgerow needs to know of an agent.

use std::path::{Path, PathBuf};

use hedgerow::{Policy, Result};
use hedgerow_policy::Sources;
use serde_json::Value;

use crate::agents::edit::Edit;

pub(crate) trait Agent: Sync {
    /// Its name on Hedgerow's command line, which is also that of its executable.
    fn word(&self) -> &'static str;

    /// Its name for people.
    fn title(&self) -> &'static str;

    /// The changes that `init` makes, in order. `--remove` undoes them last first.
    fn edits(&self) -> Result<Vec<Edit>>;

    /// What the user must do after `init`.
    fn advice(&self) -> &'static str;

    /// Adds the limits in the agent's own settings, and what its work needs, to `sources`.
    fn add_limits(&self, _sources: &mut Sources) -> Result<()> {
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
        let mut sources = Sources::new(workspace);
        self.add_limits(&mut sources)?;
        Policy::from_sources(&sources)
    }
}

/// A reason why an agent is not confined.
pub(crate) struct Gap {
    /// What escapes, and why. It follows the agent's title and a colon.
    pub(crate) detail: String,
    pub(crate) remedy: String,
}

/// The path in the environment variable `name`, unless that is unset or empty.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
