//! A tool call, in the form that most agents give their hooks.

use std::path::PathBuf;

use hedgerow::text::printable;
use hedgerow::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
pub(crate) struct Call {
    hook_event_name: Option<String>,
    pub(crate) tool_name: String,
    pub(crate) tool_input: Map<String, Value>,
    /// Where relative paths start. The model can choose it, so it is never the workspace.
    #[serde(default)]
    pub(crate) cwd: PathBuf,
    pub(crate) permission_mode: Option<String>,
}

impl Call {
    /// Reads the `input` of a hook that is installed for `event`.
    pub(crate) fn read(input: Value, event: &str) -> Result<Self> {
        let call: Self = serde_json::from_value(input).map_err(malformed)?;
        match &call.hook_event_name {
            Some(other) if other != event => {
                Err(malformed(format!("the event is {other}, not {event}")))
            }
            _ => Ok(call),
        }
    }

    /// The text in the input's `field`, which must be there.
    pub(crate) fn text(&self, field: &str) -> Result<&str> {
        self.optional_text(field)?.ok_or_else(|| malformed(format!("`{field}` is missing")))
    }

    pub(crate) fn optional_text(&self, field: &str) -> Result<Option<&str>> {
        match self.tool_input.get(field) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) if !text.contains('\0') => Ok(Some(text)),
            _ => Err(malformed(format!("`{field}` is not text without NUL characters"))),
        }
    }

    /// The whole input, with `text` in `field`.
    pub(crate) fn input_with(&self, field: &str, text: impl Into<String>) -> Map<String, Value> {
        let mut input = self.tool_input.clone();
        input.insert(field.to_owned(), text.into().into());
        input
    }
}

pub(crate) fn malformed(cause: impl ToString) -> Error {
    Error::settings(
        format!("the input is not a tool call: {}", printable(&cause.to_string())),
        "install the hook with `hedgerow init AGENT`",
    )
}
