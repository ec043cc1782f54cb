//! Reading a settings file, and saying where it is wrong.

use std::io::{self, Read};
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::text::{decode, printable, shown};
use crate::{Error, Result, Settings};

/// The most that Hedgerow reads of a file of settings.
pub(crate) const LARGEST_FILE: u64 = 1 << 20;

/// The bytes of the regular file at `path`, refusing anything that could block or never end.
pub(crate) fn read_small(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut content = Vec::with_capacity(metadata.len().min(limit) as usize + 1);
    std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut content)?;
    if content.len() as u64 > limit {
        let why = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    Ok(content)
}

/// The text of the settings file at `path`, or `None` if there is none.
pub fn read_settings_text(path: &Path) -> Result<Option<String>> {
    read_settings_bytes(path)?.map(|bytes| settings_text(&bytes, path)).transpose()
}

pub(crate) fn read_settings_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    match read_small(path, LARGEST_FILE) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) => match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(None),
            _ => Err(unreadable(path, error, "make it a readable file of at most 1 MiB")),
        },
    }
}

pub(crate) fn settings_text(bytes: &[u8], path: &Path) -> Result<String> {
    decode(bytes).ok_or_else(|| unreadable(path, "it is not Unicode text", "save it as UTF-8"))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display, remedy: &str) -> Error {
    Error::settings(format!("cannot read {}: {cause}", shown(path)), remedy)
}

impl Settings {
    /// Reads `text`, which came from the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let settings: Self = parse_toml(text, path)?;
        let mut tables = settings.profiles.values().chain(settings.workspaces.values());
        if tables.any(|table| !table.profiles.is_empty() || !table.workspaces.is_empty()) {
            return Err(Error::settings(
                format!("{}: `profiles` and `workspaces` do not nest", shown(path)),
                "move the inner table to the top level",
            ));
        }
        Ok(settings)
    }
}

/// Reads `text`, which came from the TOML file at `path`.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml::from_str(text).map_err(|error| locate(&error, text, path))
}

fn locate(error: &toml::de::Error, text: &str, path: &Path) -> Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
    let line = text.lines().nth(number - 1).unwrap_or_default();
    let (cause, remedy) = diagnose(error.message(), line);
    let place = format!("{}:{number}:{}", shown(path), column + 1);
    let excerpt = excerpt(line, number, column);
    Error::settings(format!("{place}: {}{excerpt}", printable(&cause)), printable(&remedy))
}

/// Indented lines, each after a line end, that show `line` with a mark under its `column`.
fn excerpt(line: &str, number: usize, column: usize) -> String {
    const MOST_ON_EACH_SIDE: usize = 80;
    let part = |start, length| printable(&String::from_iter(line.chars().skip(start).take(length)));
    let start = column.saturating_sub(MOST_ON_EACH_SIDE);
    let before = part(start, column - start);
    let source = format!("{before}{}", part(column, MOST_ON_EACH_SIDE));
    let mark = AnnotationKind::Primary.span(before.len()..before.len());
    let snippet = Snippet::source(&source).line_start(number).annotation(mark);
    let drawn = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
    drawn.lines().filter(|row| row.trim() != "|").map(|row| format!("\n  {row}")).collect()
}

/// Splits a parser's message into a cause and a remedy.
fn diagnose(message: &str, line: &str) -> (String, String) {
    if let Some((cause, remedy)) = message.split_once("\n  help: ") {
        return (cause.to_owned(), remedy.to_owned());
    }
    for (prefix, noun) in [("unknown field", "key"), ("unknown variant", "value")] {
        let Some(rest) = message.strip_prefix(prefix) else { continue };
        let mut quoted = rest.split('`').skip(1).step_by(2);
        let given = quoted.next().unwrap_or_default();
        let known: Vec<&str> = quoted.collect();
        let nearest =
            known.iter().min_by_key(|known| strsim::osa_distance(&given.to_lowercase(), known));
        let remedy = format!(
            "did you mean `{}`? The {noun}s here are {}",
            nearest.unwrap_or(&given),
            known.join(", ")
        );
        return (format!("unknown {noun} `{given}`"), remedy);
    }
    let remedy = if line.contains('\\') {
        "write a path with backslashes in single quotes, or use forward slashes"
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "replace the no-break or other unusual spaces with plain ones"
    } else if line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
        "replace the typographic quotes with plain ones"
    } else {
        "correct that line; docs/configuration.md shows every key"
    };
    (message.to_owned(), remedy.to_owned())
}

#[test]
fn an_excerpt_marks_the_place_and_cannot_steer_a_terminal() {
    assert_eq!(excerpt("é\x1b = x", 12, 5), "\n  12 | é\\u{1b} = x\n     |           ^");
    // The end of a line, an empty line, and a line that would fill the screen.
    for (line, column) in [("a = ", 4), ("", 0), ("", 1), (&"界".repeat(9000), 4000)] {
        assert!(excerpt(line, 1, column).len() < 1000);
    }
}
