//! Editing an agent's JSON settings, with every other byte left as it is.

use std::fmt;
use std::path::Path;

use hedgerow::{Error, Result};
use hedgerow_policy::text::{printable, shown};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::agents::Agent;
use crate::agents::shell::{Shell, this_program};
use crate::commands::hook::BLOCK;

pub(crate) struct HooksFile<'a> {
    agent: Agent,
    path: &'a Path,
    root: CstRootNode,
}

/// One of Hedgerow's entries, and the group that says which tools it is for.
struct Installed {
    group: CstObject,
    entries: CstArray,
    entry: CstNode,
}

impl<'a> HooksFile<'a> {
    pub(crate) fn parse(agent: Agent, text: &'a str, path: &'a Path) -> Result<Self> {
        // No more than the agent accepts, as it would not run a hook from a file that it rejects.
        // Only Gemini CLI takes comments, which the editing parser always lets through.
        if agent != Agent::Gemini && !text.trim().is_empty() {
            serde_json::from_str::<IgnoredAny>(text).map_err(|error| invalid(path, error))?;
        }
        let options = ParseOptions {
            allow_comments: true,
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let root = CstRootNode::parse(text, &options).map_err(|error| invalid(path, error))?;
        let file = Self { agent, path, root };
        let top = file.root.object_value();
        let hooks = top.as_ref().and_then(|top| top.object_value("hooks"));
        for (object, key) in [(top, "hooks"), (hooks, agent.event())] {
            let properties = object.iter().flat_map(CstObject::properties);
            if properties.filter(|found| found.decoded_name().as_deref() == Some(key)).count() > 1 {
                return Err(invalid(path, format!("`{key}` appears twice")));
            }
        }
        Ok(file)
    }

    /// Adds the hook in place of any older one, and says whether that was a change.
    pub(crate) fn add_hook(&self) -> Result<bool> {
        let (matcher, entry) = (self.matcher(), self.entry()?);
        if let [only] = self.installed().as_slice()
            && only.group.to_serde_value().is_some_and(|group| group["matcher"] == *matcher)
            && only.entry.to_serde_value().as_ref() == Some(&entry)
        {
            return Ok(false);
        }
        self.remove_hook();
        let event = self.agent.event();
        let groups = (self.root.object_value_or_create())
            .and_then(|top| top.object_value_or_create("hooks"))
            .and_then(|hooks| hooks.array_value_or_create(event))
            .ok_or_else(|| invalid(self.path, format!("`hooks.{event}` cannot be a list there")))?;
        groups.append(CstInputValue::Object(vec![
            ("matcher".to_owned(), matcher.into()),
            ("hooks".to_owned(), input(json!([entry]))),
        ]));
        Ok(true)
    }

    /// Removes the hook and what only it filled, and says whether there was one.
    pub(crate) fn remove_hook(&self) -> bool {
        let installed = self.installed();
        if installed.is_empty() {
            return false;
        }
        for Installed { group, entries, entry } in installed {
            entry.remove();
            if entries.elements().is_empty() {
                group.remove();
            }
        }
        let top = self.root.object_value();
        let hooks = top.as_ref().and_then(|top| top.object_value("hooks"));
        for (object, key, empty) in [(hooks, self.agent.event(), "[]"), (top, "hooks", "{}")] {
            if let Some(property) = object.and_then(|object| object.get(key))
                && let Some(value) = property.value()
                // By its text, so that one with a comment in it stays.
                && value.to_string().replace(char::is_whitespace, "") == empty
            {
                property.remove();
            }
        }
        true
    }

    pub(crate) fn key_that_disables_hooks(&self) -> Option<&'static str> {
        let settings = self.root.to_serde_value()?;
        match self.agent {
            Agent::Claude if settings["disableAllHooks"] == true => Some("disableAllHooks"),
            Agent::Gemini if settings["hooksConfig"]["enabled"] == false => {
                Some("hooksConfig.enabled")
            }
            _ => None,
        }
    }

    fn matcher(&self) -> String {
        self.agent.shell_tools().join("|")
    }

    /// Made so that a hook which crashes, or whose executable is gone, blocks the call too.
    fn entry(&self) -> Result<Value> {
        let (agent, hedgerow) = (self.agent.word(), Shell::USUAL.calling_hedgerow()?);
        let mut entry = match (self.agent, Shell::USUAL) {
            // Which shell it would use depends on what is installed, so ask for none.
            (Agent::Claude, Shell::Pwsh) => {
                json!({ "command": this_program()?, "args": ["hook", agent] })
            }
            (_, Shell::Pwsh) => {
                json!({ "command": format!("{hedgerow} hook {agent}; if (!$?) {{ exit {BLOCK} }}") })
            }
            _ => json!({ "command": format!("{hedgerow} hook {agent} || exit {BLOCK}") }),
        };
        entry["type"] = "command".into();
        match self.agent {
            Agent::Claude | Agent::Codex => entry["onFailure"] = "block".into(),
            Agent::Gemini => entry["name"] = "hedgerow".into(),
        }
        Ok(entry)
    }

    fn installed(&self) -> Vec<Installed> {
        let hooks = self.root.object_value().and_then(|top| top.object_value("hooks"));
        let groups = hooks.and_then(|hooks| hooks.array_value(self.agent.event()));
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
    fn is_hedgerows(&self, entry: &Value) -> bool {
        let (command, agent) = (entry["command"].as_str().unwrap_or_default(), self.agent.word());
        let program = match command.rsplit_once(&format!(" hook {agent}")) {
            Some((program, _)) => program.trim_end_matches(['\'', '"']),
            None if entry["args"] == json!(["hook", agent]) => command,
            None => return false,
        };
        let name = program.rsplit(['/', '\\', '\'', '"']).next().unwrap_or_default();
        name.trim_end_matches(".exe") == "hedgerow"
            || this_program().is_ok_and(|own| Path::new(&own).ends_with(name))
    }
}

impl fmt::Display for HooksFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root)
    }
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => value.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.into_iter().map(|(k, v)| (k, input(v))).collect())
        }
    }
}

fn invalid(path: &Path, cause: impl fmt::Display) -> Error {
    Error::settings(
        format!("cannot change {}: {}", shown(path), printable(&cause.to_string())),
        "correct the file, which is as it was, and try again",
    )
}
