//! Reading an agent's JSON settings, and editing them with all else left as it is.

use std::fmt;
use std::path::Path;

use hedgerow::settings::read_settings_text;
use hedgerow::text::{printable, shown};
use hedgerow::{Error, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde::de::IgnoredAny;
use serde_json::Value;

/// What the agent accepts. It would not obey a file that it rejects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Plain,
    Comments,
}

pub(crate) struct JsonFile<'a> {
    path: &'a Path,
    root: CstRootNode,
}

/// The value in the file at `path`, which is null if the file is absent or empty.
pub(crate) fn read_json(path: &Path, syntax: Syntax) -> Result<Value> {
    let Some(text) = read_settings_text(path)? else { return Ok(Value::Null) };
    // The quicker parser nearly always does, and this is on the way of every tool call.
    serde_json::from_str(&text).or_else(|_| Ok(JsonFile::parse(&text, path, syntax)?.value()))
}

impl<'a> JsonFile<'a> {
    pub(crate) fn parse(text: &str, path: &'a Path, syntax: Syntax) -> Result<Self> {
        // The editing parser always lets comments through.
        if syntax == Syntax::Plain && !text.trim().is_empty() {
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
        Ok(Self { path, root })
    }

    pub(crate) fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    /// Puts `value` at `keys`, making the objects on the way.
    pub(crate) fn set(&self, keys: &[&str], value: Value) -> Result<()> {
        let (holder, key) = self.made_holder(keys)?;
        match holder.get(key) {
            Some(old) if old.value().and_then(|v| v.to_serde_value()).as_ref() == Some(&value) => {}
            Some(old) => old.set_value(input(value)),
            None => drop(holder.append(key, input(value))),
        }
        Ok(())
    }

    /// Takes out what is at `keys`, and the objects that held only that.
    pub(crate) fn unset(&self, keys: &[&str]) {
        let Some((key, above)) = keys.split_last() else { return };
        if let Some(property) = self.object(above).and_then(|holder| holder.get(key)) {
            property.remove();
            self.unset_if_empty(above);
        }
    }

    pub(crate) fn unset_if_empty(&self, keys: &[&str]) {
        let Some((key, above)) = keys.split_last() else { return };
        let value = self.object(above).and_then(|holder| holder.get(key)?.value());
        // By its text, so that one with a comment in it stays.
        let text = value.map(|value| value.to_string().replace(char::is_whitespace, ""));
        if matches!(text.as_deref(), Some("[]" | "{}")) {
            self.unset(keys);
        }
    }

    /// Adds `value` to the list at `keys`, making that if need be.
    pub(crate) fn append(&self, keys: &[&str], value: Value) -> Result<()> {
        let (holder, key) = self.made_holder(keys)?;
        let list = holder.array_value_or_create(key).ok_or_else(|| self.no_place_for(keys))?;
        list.append(input(value));
        Ok(())
    }

    /// Adds those of `texts` that the list at `keys` lacks.
    pub(crate) fn include(&self, keys: &[&str], texts: &[&str]) -> Result<()> {
        let present = self.list(keys).and_then(|list| list.to_serde_value()).unwrap_or_default();
        let is_absent =
            |text: &&&str| present.as_array().is_none_or(|all| all.iter().all(|v| v != **text));
        texts.iter().filter(is_absent).try_for_each(|text| self.append(keys, (*text).into()))
    }

    /// Takes `texts` out of the list at `keys`, and the list too if they were all of it.
    pub(crate) fn exclude(&self, keys: &[&str], texts: &[&str]) {
        for item in self.list(keys).iter().flat_map(CstArray::elements) {
            if item.to_serde_value().is_some_and(|value| texts.iter().any(|text| value == *text)) {
                item.remove();
                self.unset_if_empty(keys);
            }
        }
    }

    pub(crate) fn list(&self, keys: &[&str]) -> Option<CstArray> {
        let (key, above) = keys.split_last()?;
        self.object(above)?.array_value(key)
    }

    fn object(&self, keys: &[&str]) -> Option<CstObject> {
        keys.iter().try_fold(self.root.object_value()?, |object, key| object.object_value(key))
    }

    /// The object that holds the last of `keys`, and that key.
    fn made_holder<'k>(&self, keys: &[&'k str]) -> Result<(CstObject, &'k str)> {
        let mut holder = self.root.object_value_or_create();
        for (depth, key) in keys.iter().enumerate() {
            let Some(object) = holder else { break };
            let names = object.properties().into_iter().filter_map(|found| found.decoded_name());
            if names.filter(|name| name == key).count() > 1 {
                return Err(invalid(self.path, format!("`{key}` appears twice")));
            }
            if depth + 1 == keys.len() {
                return Ok((object, key));
            }
            holder = object.object_value_or_create(key);
        }
        Err(self.no_place_for(keys))
    }

    fn no_place_for(&self, keys: &[&str]) -> Error {
        invalid(self.path, format!("a value of another kind is in the way of `{}`", keys.join(".")))
    }
}

impl fmt::Display for JsonFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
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
        format!("cannot understand {}: {}", shown(path), printable(&cause.to_string())),
        "correct the file, which is as it was, and try again",
    )
}
