//! A changed path as a unified diff, which `git apply` can read.

use std::path::Path;
use std::time::{Duration, Instant};

use hedgerow::history::{Difference, Effect, LARGEST_FILE, Side};
use hedgerow::text::{printable, shown};
use similar::{Algorithm, ChangeTag, DiffOp};

use super::screen::{Colour, Style};

const CONTEXT: usize = 3;
/// After this long, the rest of a file is shown as replaced.
const PATIENCE: Duration = Duration::from_secs(2);
/// As git does, only so much is searched for a NUL.
const SNIFFED: usize = 8000;

pub(crate) struct Patch<'a> {
    difference: &'a Difference,
    /// Or what to say in their place.
    lines: Result<Lines<'a>, String>,
}

struct Lines<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    edits: Vec<DiffOp>,
}

impl<'a> Patch<'a> {
    pub(crate) fn of(difference: &'a Difference) -> Self {
        Self { difference, lines: Lines::of(difference) }
    }

    /// How many lines were added and removed, or why they cannot be counted.
    pub(crate) fn counts(&self) -> Result<(usize, usize), &str> {
        let edits = self.lines.as_ref().map_err(String::as_str)?.edits.iter();
        let changed = edits.filter(|edit| !matches!(edit, DiffOp::Equal { .. }));
        Ok(changed.fold((0, 0), |(added, removed), edit| {
            (added + edit.new_range().len(), removed + edit.old_range().len())
        }))
    }

    pub(crate) fn text(&self, style: Style) -> Vec<u8> {
        let Difference { path, before, after, .. } = self.difference;
        let mut text = Vec::new();
        let mut add = |colour: Option<Colour>, line: &[u8]| {
            text.extend(colour.map_or_else(|| line.to_vec(), |colour| style.paint(colour, line)));
            text.push(b'\n');
        };
        let lines = match &self.lines {
            Ok(lines) => lines,
            Err(note) => {
                let line = format!("{} {}: {note}", verb(self.difference.effect), shown(path));
                add(Some(Colour::Yellow), line.as_bytes());
                return text;
            }
        };
        let (old_name, new_name) = (name("a", path), name("b", path));
        let mut headers = vec![format!("diff --git {old_name} {new_name}")];
        match (git_mode(before), git_mode(after)) {
            (None, Some(mode)) => headers.push(format!("new file mode {mode:o}")),
            (Some(mode), None) => headers.push(format!("deleted file mode {mode:o}")),
            (Some(old), Some(new)) if old != new => {
                headers.extend([format!("old mode {old:o}"), format!("new mode {new:o}")]);
            }
            _ => {}
        }
        let hunks = similar::group_diff_ops(lines.edits.clone(), CONTEXT);
        for (sign, side, name) in [("---", before, &old_name), ("+++", after, &new_name)] {
            let name = if *side == Side::Absent { "/dev/null" } else { name };
            headers.extend((!hunks.is_empty()).then(|| format!("{sign} {name}")));
        }
        headers.iter().for_each(|header| add(Some(Colour::Bold), header.as_bytes()));
        for hunk in hunks {
            add(
                Some(Colour::Cyan),
                similar::udiff::UnifiedHunkHeader::new(&hunk).to_string().as_bytes(),
            );
            for change in hunk.iter().flat_map(|edit| edit.iter_changes(&lines.old, &lines.new)) {
                let (colour, sign) = match change.tag() {
                    ChangeTag::Equal => (None, b" "),
                    ChangeTag::Delete => (Some(Colour::Red), b"-"),
                    ChangeTag::Insert => (Some(Colour::Green), b"+"),
                };
                let (line, ended) = (change.value(), change.value().strip_suffix(b"\n"));
                add(colour, &[sign, &harmless(ended.unwrap_or(line), style)[..]].concat());
                if ended.is_none() {
                    add(None, br"\ No newline at end of file");
                }
            }
        }
        text
    }
}

impl<'a> Lines<'a> {
    fn of(Difference { before, after, is_kept, .. }: &'a Difference) -> Result<Self, String> {
        let loss = if *is_kept { "" } else { ", and not kept" };
        let content = |side: &'a Side, is_old: bool| match side {
            Side::Absent => Ok(&[][..]),
            Side::Link(target) => Ok(target.as_os_str().as_encoded_bytes()),
            Side::File { content: Some(bytes), .. }
                if bytes.iter().take(SNIFFED).all(|it| *it != 0) =>
            {
                Ok(&bytes[..])
            }
            Side::File { content: Some(_), .. } => Err(format!("a binary file{loss}")),
            Side::File { size, .. } if *size > LARGEST_FILE => {
                Err(format!("larger than {} MiB{loss}", LARGEST_FILE >> 20))
            }
            Side::File { .. } if is_old => Err("its content is not kept".to_owned()),
            Side::File { .. } => {
                Err("it has changed since, so this version cannot be shown".to_owned())
            }
            _ => Err("not kept (rebuilt by a tool, unreadable, or no ordinary file)".to_owned()),
        };
        match (before, after) {
            (Side::Folder(old), Side::Folder(new)) => {
                return Err(format!("a folder, mode {old:o} to {new:o}"));
            }
            (Side::Folder(_), Side::Absent) | (Side::Absent, Side::Folder(_)) => {
                return Err("a folder".to_owned());
            }
            (Side::Folder(_), Side::NotKept) => {
                return Err("a folder that can no longer be listed".to_owned());
            }
            (Side::Folder(_), _) => return Err("it is no longer a folder".to_owned()),
            (Side::File { .. } | Side::Link(_), Side::Folder(_)) => {
                return Err(format!("it is now a folder{loss}"));
            }
            _ => {}
        }
        let split = |bytes: &'a [u8]| Vec::from_iter(bytes.split_inclusive(|byte| *byte == b'\n'));
        let (old, new) = (split(content(before, true)?), split(content(after, false)?));
        let deadline = Some(Instant::now() + PATIENCE);
        let edits = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
        Ok(Self { old, new, edits })
    }
}

pub(crate) fn verb(effect: Effect) -> &'static str {
    match effect {
        Effect::Created => "created",
        Effect::Deleted => "deleted",
        _ => "modified",
    }
}

fn git_mode(side: &Side) -> Option<u32> {
    match side {
        Side::File { mode, .. } => Some(0o100_000 | mode),
        Side::Link(_) => Some(0o120_000),
        _ => None,
    }
}

/// With git's quotes where it needs them.
fn name(side: &str, path: &Path) -> String {
    let names = path.iter().filter(|name| *name != std::path::MAIN_SEPARATOR_STR);
    let whole = names.fold(side.as_bytes().to_vec(), |way, name| {
        [&way, &b"/"[..], name.as_encoded_bytes()].concat()
    });
    match str::from_utf8(&whole) {
        Ok(text) if printable(text) == text && !text.contains(['"', '\\']) => text.to_owned(),
        _ => {
            let quoted = whole.iter().map(|&byte| match byte {
                b' '..=b'~' if !br#""\"#.contains(&byte) => char::from(byte).to_string(),
                _ => format!("\\{byte:03o}"),
            });
            format!("\"{}\"", quoted.collect::<String>())
        }
    }
}

/// `line` with nothing that could steer a terminal. Tabs and a Windows line end stay.
fn harmless(line: &[u8], style: Style) -> Vec<u8> {
    let (line, end) = line.split_at(line.len() - usize::from(line.ends_with(b"\r")));
    let mut shown = Vec::new();
    for chunk in line.utf8_chunks() {
        shown.extend(Vec::from_iter(chunk.valid().split('\t').map(printable)).join("\t").bytes());
        match style.keeps_bytes {
            true => shown.extend(chunk.invalid()),
            false => shown.extend(chunk.invalid().escape_ascii()),
        }
    }
    [&shown, end].concat()
}
