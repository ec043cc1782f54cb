//! Judging the calls of an agent whose file tools a table describes.

use std::path::{Path, PathBuf};

use hedgerow::settings::Folders;
use hedgerow::{Policy, Result};
use serde_json::{Map, Value};

use crate::agents::call::{Call, malformed};
use crate::agents::judge::{Intent, is_note_in, judge, start_of_pattern, without_dots};
use crate::agents::shell::path_text;

/// In a patch for the `apply_patch` tool, which several agents give to OpenAI's models.
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File:", "*** Delete File:", "*** Update File:", "*** Move to:"];

/// What a tool does, with the fields of its input that may name where.
#[derive(Clone, Copy)]
pub(super) enum Tool {
    Read(&'static [&'static str]),
    Write(&'static [&'static str]),
    /// The field holds a patch.
    Patch(&'static [&'static str]),
    /// Lists the trees in the fields, by the field `pattern`.
    Glob(&'static [&'static str]),
    /// Searches the trees in the fields, in the files that the field `only` matches.
    Search {
        trees: &'static [&'static str],
        only: &'static str,
    },
    /// Fetches the field `url`.
    Fetch,
}

pub(super) struct FileTools<'a> {
    pub(super) policy: &'a Policy,
    /// Where the agent keeps its plans, which stay writable.
    pub(super) plan_folders: &'a [PathBuf],
}

impl FileTools<'_> {
    /// Refuses `call` unless the policy allows it. Returns its input anew if a path in it leads
    /// elsewhere for commands, as those in `/tmp` do, and so must for the tool.
    pub(super) fn judge(&self, tool: Tool, call: &Call) -> Result<Option<Map<String, Value>>> {
        let mut input = call.tool_input.clone();
        let folder = self.policy.workspace().join(&call.cwd);
        let fields = match tool {
            Tool::Fetch => {
                return judge(self.policy, &Intent::Fetch(call.text("url")?.to_owned()))
                    .map(|()| None);
            }
            Tool::Read(fields) | Tool::Write(fields) | Tool::Patch(fields) | Tool::Glob(fields) => {
                fields
            }
            Tool::Search { trees, .. } => trees,
        };
        let mut texts = Vec::new();
        for (_, value) in input.iter_mut().filter(|(field, _)| fields.contains(&field.as_str())) {
            match value {
                Value::Null => {}
                Value::Array(items) => texts.extend(items),
                one => texts.push(one),
            }
        }
        let mut here = Value::from(".");
        if texts.is_empty() {
            if !matches!(tool, Tool::Glob(_) | Tool::Search { .. }) {
                return Err(malformed(format!("`{}` is missing", fields.join("` or `"))));
            }
            texts.push(&mut here);
        }
        for value in texts {
            let text = value.as_str().filter(|text| !text.contains('\0'));
            let text =
                text.ok_or_else(|| malformed("a path is not text without NUL characters"))?;
            let place = |written: &str| self.judged_path(tool, call, &folder, written);
            *value = match tool {
                Tool::Patch(_) => with_each_path(text, place)?,
                _ => place(text)?.unwrap_or_else(|| text.to_owned()),
            }
            .into();
        }
        Ok(Some(input).filter(|input| *input != call.tool_input))
    }

    /// Judges one path, and returns the one to use if that differs.
    fn judged_path(
        &self,
        tool: Tool,
        call: &Call,
        folder: &Path,
        written: &str,
    ) -> Result<Option<String>> {
        let writes = matches!(tool, Tool::Write(_) | Tool::Patch(_));
        let path = without_dots(&folder.join(written));
        let commands = self.policy.host_path(&path);
        // What only the machine's /tmp holds, such as a screenshot, can still be read.
        let is_moved = commands != path && (writes || commands.exists());
        let moved = is_moved.then(|| path_text(&commands).map(String::from)).transpose()?;
        let readings = match &moved {
            Some(moved) => vec![moved.into()],
            None => readings(folder, written)?,
        };
        for path in readings {
            let intent = match tool {
                Tool::Glob(_) => {
                    let start =
                        start_of_pattern(call.optional_text("pattern")?.unwrap_or_default());
                    Intent::List(path.join(start))
                }
                Tool::Search { only, .. } => {
                    Intent::Search { tree: path, only: call.optional_text(only)?.map(String::from) }
                }
                _ if writes && !self.plan_folders.iter().any(|plans| is_note_in(&path, plans)) => {
                    Intent::Write(path)
                }
                _ => Intent::Read(path),
            };
            judge(self.policy, &intent)?;
        }
        Ok(moved)
    }
}

/// What a tool may take `written` for. They differ over `~`, blanks and `..` after a link.
fn readings(folder: &Path, written: &str) -> Result<Vec<PathBuf>> {
    let mut paths = vec![folder.join(written), folder.join(written.trim())];
    if let Ok(inside) = Path::new(written.trim()).strip_prefix("~") {
        paths.push(Folders::of_this_process()?.home.join(inside));
    }
    paths.extend(paths.clone().iter().map(|path| without_dots(path)));
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// `patch` with the paths that `replace` changes, both ends of a move included. The agents'
/// parsers are laxer than the format, so every line that looks like a header counts as one.
fn with_each_path(patch: &str, replace: impl Fn(&str) -> Result<Option<String>>) -> Result<String> {
    let replaced = |line: &str| {
        let named = PATCH_HEADERS.iter().find_map(|header| line.trim().strip_prefix(header));
        let Some(path) = named.map(str::trim) else { return Ok(line.to_owned()) };
        Ok(replace(path)?.map_or_else(|| line.to_owned(), |new| line.replacen(path, &new, 1)))
    };
    patch.split_inclusive('\n').map(replaced).collect()
}
