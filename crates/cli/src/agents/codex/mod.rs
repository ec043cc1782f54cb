//! Codex CLI.
//!
//! Codex can leave its commands and patches to an execution server. It applies its own rules and
//! approvals first, to the text as the model wrote it. `init` makes Hedgerow that server, by way
//! of a relay in front of Codex's own.

mod hook;
mod installation;
mod limits;
mod plugins;
pub(crate) mod relay;
mod requests;
mod rules;
mod sessions;
mod settings;

use std::path::Path;

use hedgerow::{PolicyBuilder, Result};
use serde_json::Value;

use crate::agents::agent::{Agent, Gap};
use crate::agents::edit::Edit;

pub(super) struct Codex;

impl Agent for Codex {
    fn word(&self) -> &'static str {
        installation::WORD
    }

    fn title(&self) -> &'static str {
        "Codex CLI"
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let mut edits = vec![settings::environments()?, settings::mcp_servers()?, hook::removal()?];
        edits.extend(plugins::edits()?);
        Ok(edits)
    }

    fn advice(&self) -> &'static str {
        "Restart Codex, and its background server with `codex app-server daemon restart`.\n\
         Keep its sandbox mode and approvals as they are: Hedgerow enforces them.\n\
         Run this again after you add an MCP server to Codex, or add or update a plugin with one."
    }

    fn add_limits(&self, builder: &mut PolicyBuilder) -> Result<()> {
        limits::add_handed_over(builder)
    }

    fn answer(&self, input: Value) -> Result<Option<Value>> {
        hook::answer(self, input)
    }

    fn gaps(&self, workspace: &Path) -> Result<Vec<Gap>> {
        settings::gaps(workspace)
    }
}
