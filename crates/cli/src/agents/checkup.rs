//! Whether an agent is really confined in a folder.

use std::path::Path;

use hedgerow::Result;
use hedgerow::doctor::Diagnosis;
use hedgerow::text::shown;

use crate::agents::agent::{Agent, Gap};
use crate::agents::edit::Edit;
use crate::agents::shell::is_installed;

/// Adds nothing for an agent that is neither on `PATH` nor has one of the files that `init` edits.
pub(crate) fn add_findings(agent: &dyn Agent, workspace: &Path, diagnosis: &mut Diagnosis) {
    let has_files = |edits: Vec<Edit>| edits.iter().any(|edit| edit.path.exists());
    if !is_installed(agent.word()) && agent.edits().is_ok_and(|edits| !has_files(edits)) {
        return;
    }
    let mut add = |detail: &str, remedy: Option<&str>| {
        diagnosis.add_finding(agent.word(), &format!("{}: {detail}", agent.title()), remedy);
    };
    match gaps(agent, workspace) {
        Ok(gaps) if gaps.is_empty() => add("commands are confined in this folder", None),
        Ok(gaps) => gaps.iter().for_each(|gap| add(&gap.detail, Some(&gap.remedy))),
        Err(error) => add(error.reason(), Some(error.remedy())),
    }
}

fn gaps(agent: &dyn Agent, workspace: &Path) -> Result<Vec<Gap>> {
    for edit in agent.edits()? {
        if edit.adding()?.is_some() {
            return Ok(vec![Gap {
                detail: format!(
                    "commands are NOT known to be confined, as {} is not set up for this Hedgerow",
                    shown(&edit.path)
                ),
                remedy: format!("run `hedgerow init {}`", agent.word()),
            }]);
        }
    }
    let mut gaps = agent.gaps(workspace)?;
    if agent.policy(workspace)?.mode() == hedgerow::Mode::DangerFullAccess {
        gaps.push(Gap {
            detail: "commands are NOT confined, as the mode is danger-full-access".to_owned(),
            remedy: "`hedgerow plan` shows where the mode comes from".to_owned(),
        });
    }
    Ok(gaps)
}
