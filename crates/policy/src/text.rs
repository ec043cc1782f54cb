//! Keeping users' text as text: on a terminal, in a shell line and in serialized data.

use std::path::Path;

/// The text in `bytes`, without its byte order mark, or `None` if they are not text. It is
/// UTF-8 unless the mark says UTF-16, which Windows PowerShell writes.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, is_malformed) = decoded(bytes);
    (!is_malformed).then_some(text)
}

/// Like `decode`, for a file that its own program reads in spite of a stray byte.
pub fn decode_lossy(bytes: &[u8]) -> String {
    decoded(bytes).0
}

fn decoded(bytes: &[u8]) -> (String, bool) {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (text.into_owned(), is_malformed)
}

/// `text` with everything that could steer a terminal escaped.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `path`, fit for a terminal.
pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// `text` as one word of this system's usual shell: `sh`, or PowerShell on Windows.
pub fn shell_word(text: &str) -> String {
    let is_plain =
        |c: char| c.is_ascii_alphanumeric() || "/._-:+".contains(c) || (cfg!(windows) && c == '\\');
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    let mut word = String::from('\'');
    for c in text.chars() {
        match c {
            // PowerShell also takes the typographic quotes for apostrophes.
            '\'' | '\u{2018}'..='\u{201b}' if cfg!(windows) => word.extend([c, c]),
            '\'' => word.push_str(r"'\''"),
            _ => word.push(c),
        }
    }
    word + "'"
}

/// A hex SHA-256 of `bytes`.
pub fn digest(bytes: &[u8]) -> String {
    use sha2::Digest;
    format!("{:x}", sha2::Sha256::digest(bytes))
}

/// Serde for paths and other system strings, which need not be UTF-8: text in JSON, exact
/// in binary formats. Use as `#[serde(with = "text::os")]`.
pub mod os {
    use std::ffi::{OsStr, OsString};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// Writes `value`.
    pub fn serialize<S: Serializer>(value: &impl AsRef<OsStr>, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            to.serialize_str(&value.as_ref().to_string_lossy())
        } else {
            value.as_ref().serialize(to)
        }
    }

    /// Reads what [`serialize`] wrote.
    pub fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(
        from: D,
    ) -> Result<T, D::Error> {
        if from.is_human_readable() {
            String::deserialize(from).map(|text| OsString::from(text).into())
        } else {
            OsString::deserialize(from).map(T::from)
        }
    }
}

/// [`os`] for a list of paths.
pub mod os_list {
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Item(#[serde(with = "super::os")] PathBuf);

    /// Writes `paths`.
    pub fn serialize<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(paths.iter().cloned().map(Item))
    }

    /// Reads them back.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().map(|Item(path)| path).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_steers_a_terminal() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }

    #[cfg(unix)]
    #[test]
    fn a_shell_reads_a_word_back_unchanged() {
        for text in ["", "plain/path", "a b", "it's", "$(x) `y` \\ \" * ~ \n!"] {
            let line = format!("printf %s {}", shell_word(text));
            let output = std::process::Command::new("sh").args(["-c", &line]).output().unwrap();
            assert_eq!(output.stdout, text.as_bytes());
        }
    }
}
