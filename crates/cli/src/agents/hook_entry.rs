//! Hedgerow's entry among an agent's hooks, in the layout that several agents share:
//! `hooks.EVENT` lists groups, each with a `matcher` of tools and its own `hooks`.

use std::path::Path;

use hedgerow::Result;
use jsonc_parser::cst::{CstArray, CstNode, CstObject};
use serde_json::{Value, json};

use crate::agents::json_file::JsonFile;
use crate::agents::shell::this_program;

#[derive(Clone, Copy)]
pub(crate) struct HookEntry {
    /// The agent's name on Hedgerow's command line.
    pub(crate) agent: &'static str,
    pub(crate) event: &'static str,
}

struct Installed {
    group: CstObject,
    entries: CstArray,
    entry: CstNode,
}

impl HookEntry {
    /// Makes `entry` the hook for the tools that `matcher` names, in place of any older one.
    pub(crate) fn add(self, file: &JsonFile, matcher: &str, entry: Value) -> Result<()> {
        if let [only] = self.installed(file).as_slice()
            && only.group.to_serde_value().is_some_and(|group| group["matcher"] == *matcher)
            && only.entry.to_serde_value().as_ref() == Some(&entry)
        {
            return Ok(());
        }
        self.remove(file);
        file.append(&["hooks", self.event], json!({ "matcher": matcher, "hooks": [entry] }))
    }

    /// Removes the hook, and what only it filled.
    pub(crate) fn remove(self, file: &JsonFile) {
        for Installed { group, entries, entry } in self.installed(file) {
            entry.remove();
            if entries.elements().is_empty() {
                group.remove();
                file.unset_if_empty(&["hooks", self.event]);
            }
        }
    }

    fn installed(self, file: &JsonFile) -> Vec<Installed> {
        let groups = file.list(&["hooks", self.event]);
        let mut found = Vec::new();
        for group in groups.iter().flat_map(CstArray::elements).filter_map(|node| node.as_object())
        {
            let Some(entries) = group.array_value("hooks") else { continue };
            for entry in entries.elements() {
                if entry.to_serde_value().is_some_and(|entry| self.is_hedgerows(&entry)) {
                    found.push(Installed { group: group.clone(), entries: entries.clone(), entry });
                }
            }
        }
        found
    }

    /// Whether `entry` calls this hook, wherever the executable was at the time.
    fn is_hedgerows(self, entry: &Value) -> bool {
        let command = entry["command"].as_str().unwrap_or_default();
        let program = match command.rsplit_once(&format!(" hook {}", self.agent)) {
            Some((program, _)) => program.trim_end_matches(['\'', '"']),
            None if entry["args"] == json!(["hook", self.agent]) => command,
            None => return false,
        };
        let name = program.rsplit(['/', '\\', '\'', '"']).next().unwrap_or_default();
        name.trim_end_matches(".exe") == "hedgerow"
            || this_program().is_ok_and(|own| Path::new(&own).ends_with(name))
    }
}
