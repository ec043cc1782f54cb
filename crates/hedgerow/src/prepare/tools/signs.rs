//! What shows that a command may use a tool, and that the user has.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hedgerow_backend::Description;

use super::tool::Tool;

/// How many entries of a folder count as witnesses.
const MOST_WITNESSES: usize = 200;

pub(super) struct Signs {
    /// Of the whole command line, so that a tool is found inside `sh -c '…'` too.
    words: BTreeSet<Vec<u8>>,
    /// The workspace and the starting folder.
    projects: BTreeSet<PathBuf>,
}

impl Signs {
    pub(super) fn new(description: &Description) -> Self {
        let Description { policy, program, arguments, current_dir, .. } = description;
        let words = arguments.iter().chain([program]).flat_map(|text| {
            let text = text.as_encoded_bytes();
            // Both `pip` in `pip3.12` and the whole of `some-tool`.
            let names = text.split(|c| !c.is_ascii_alphanumeric() && !b"-_".contains(c));
            text.split(|c| !c.is_ascii_alphabetic()).chain(names).map(<[u8]>::to_ascii_lowercase)
        });
        Self {
            words: words.collect(),
            projects: [policy.workspace.clone(), current_dir.clone()].into(),
        }
    }

    pub(super) fn has_word(&self, word: &OsStr) -> bool {
        self.words.contains(&word.as_encoded_bytes().to_ascii_lowercase())
    }

    pub(super) fn names(&self, tool: &Tool) -> bool {
        tool.programs.iter().any(|program| self.has_word(program.as_ref()))
    }

    /// Whether the command line or the project points to `tool`.
    pub(super) fn show(&self, tool: &Tool) -> bool {
        // Any program may use a folder that belongs to none.
        tool.programs.is_empty()
            || self.names(tool)
            || self.in_projects(tool.markers).any(|marker| marker.exists())
    }

    pub(super) fn in_projects(&self, names: &[&str]) -> impl Iterator<Item = PathBuf> {
        self.projects.iter().flat_map(move |folder| names.iter().map(|name| folder.join(name)))
    }

    /// If the command may use `tool`: a time that changes when the user does, where one is known.
    pub(super) fn bare_use(&self, tool: &Tool, real: &Path) -> Option<Option<SystemTime>> {
        let is_named = self.names(tool);
        if is_named && tool.witnesses.is_empty() {
            return Some(None);
        }
        let project = self.in_projects(tool.markers).filter_map(|it| modified(&it)).max();
        (is_named || project.is_some()).then(|| {
            let witnessed = witnesses(tool, real).iter().filter_map(|it| modified(it)).max();
            if tool.witnesses.is_empty() { project } else { witnessed }
        })
    }
}

/// The paths whose times change when the user downloads something.
pub(super) fn witnesses(tool: &Tool, real: &Path) -> Vec<PathBuf> {
    let mut paths = vec![real.to_owned()];
    for witness in tool.witnesses {
        match witness.strip_suffix("/*") {
            Some(parent) => {
                let entries = real.join(parent).read_dir().into_iter().flatten().flatten();
                paths.extend(entries.take(MOST_WITNESSES).map(|entry| entry.path()));
            }
            None => paths.push(real.join(witness)),
        }
    }
    paths
}

pub(super) fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}
