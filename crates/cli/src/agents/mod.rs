//! The agents that `hedgerow init` knows. One module describes each, and [`ALL`] lists them.

pub(crate) mod agent;
pub(crate) mod call;
pub(crate) mod checkup;
pub(crate) mod claude;
pub(crate) mod codex;
mod copilot;
pub(crate) mod edit;
mod file_tools;
mod gemini;
mod hook_entry;
mod json_file;
mod judge;
pub(crate) mod opencode;
pub(crate) mod shell;
mod stand_in_shell;
pub(crate) mod temp;
mod undo;

use std::path::Path;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use hedgerow::doctor::Diagnosis;

use self::agent::Agent;

const ALL: &[&dyn Agent] =
    &[&claude::Claude, &codex::Codex, &copilot::Copilot, &gemini::Gemini, &opencode::Opencode];

/// Parses an agent's name on the command line.
pub(crate) fn by_name() -> impl TypedValueParser<Value = &'static dyn Agent> {
    let names = ALL.iter().map(|agent| PossibleValue::new(agent.word()).help(agent.title()));
    PossibleValuesParser::new(names).try_map(|word| {
        ALL.iter().copied().find(|agent| agent.word() == word).ok_or("no such agent")
    })
}

/// Adds what `hedgerow doctor` says of each installed agent in `workspace`.
pub(crate) fn add_findings(workspace: &Path, diagnosis: &mut Diagnosis) {
    ALL.iter().for_each(|agent| checkup::add_findings(*agent, workspace, diagnosis));
}
