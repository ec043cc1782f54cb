//! Just enough of git's configuration format to find the paths and programs in it.

use std::io::ErrorKind;
use std::iter::Peekable;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::settings::file::read_small;
use crate::text::shown;
use crate::{Error, Result};

const LARGEST_CONFIG: u64 = 16 << 20;

/// One `name = value` line. `section` and `name` are lower case.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub(crate) section: String,
    pub(crate) subsection: PathBuf,
    pub(crate) name: String,
    pub(crate) value: PathBuf,
    /// Where it is in the file, without the end of its line.
    pub(crate) span: Range<usize>,
}

impl Setting {
    pub(crate) fn is(&self, section: &str, name: &str) -> bool {
        self.section == section && self.name == name
    }

    /// Whether it is about Git LFS's filter or about signatures, for which a run is prepared.
    pub(crate) fn is_of_note(&self) -> bool {
        self.section == "gpg" || self.is("user", "signingkey") || self.is("filter", "process")
    }

    pub(crate) fn is_include(&self) -> bool {
        self.is("include", "path") || self.is("includeif", "path")
    }
}

type Bytes<'a> = Peekable<std::iter::Copied<std::slice::Iter<'a, u8>>>;

/// Git reads any size, so a file past the limit could hide something to protect.
pub(crate) fn settings_in(file: &Path) -> Result<Vec<Setting>> {
    match read_small(file, LARGEST_CONFIG) {
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(Error::refused(
            format!("cannot read {}: {error}", shown(file)),
            "see what made it so large, and shorten it",
        )),
        content => Ok(parse(&content.unwrap_or_default())),
    }
}

/// The settings in `content` that have a value. What git would reject is skipped.
pub(crate) fn parse(content: &[u8]) -> Vec<Setting> {
    parse_with(content, None)
}

/// Like [`parse`], with the keys that stand alone to mean `true`.
pub(crate) fn parse_with_switches(content: &[u8]) -> Vec<Setting> {
    parse_with(content, Some("true"))
}

fn parse_with(content: &[u8], implied_value: Option<&str>) -> Vec<Setting> {
    let mut bytes = content.iter().copied().peekable();
    let (mut section, mut subsection) = (String::new(), PathBuf::new());
    let mut settings = Vec::new();
    while let Some(&byte) = bytes.peek() {
        if byte.is_ascii_alphabetic() {
            let start = content.len() - bytes.len();
            let name = word(&mut bytes);
            while bytes.next_if(|byte| matches!(byte, b' ' | b'\t')).is_some() {}
            let given = bytes.next_if_eq(&b'=').map(|_| path_from_bytes(value(&mut bytes)));
            if let Some(value) = given.or_else(|| implied_value.map(PathBuf::from)) {
                let (section, subsection) = (section.clone(), subsection.clone());
                let end = content.len() - bytes.len();
                let span = start..end - usize::from(content[..end].ends_with(b"\n"));
                settings.push(Setting { section, subsection, name, value, span });
            }
            continue;
        }
        bytes.next();
        match byte {
            b'[' => (section, subsection) = header(&mut bytes),
            b'#' | b';' => skip_line(&mut bytes),
            _ => {}
        }
    }
    settings
}

fn skip_line(bytes: &mut Bytes) {
    while bytes.next_if(|byte| *byte != b'\n').is_some() {}
}

fn word(bytes: &mut Bytes) -> String {
    std::iter::from_fn(|| bytes.next_if(|byte| byte.is_ascii_alphanumeric() || *byte == b'-'))
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect()
}

fn header(bytes: &mut Bytes) -> (String, PathBuf) {
    let section = word(bytes);
    let mut subsection = Vec::new();
    // The older form, `[section.subsection]`, ignores case, and may be followed by the newer.
    while bytes.next_if_eq(&b'.').is_some() {
        subsection.extend(word(bytes).bytes().chain([b'.']));
    }
    if bytes.peek() == Some(&b']') {
        subsection.pop();
    }
    let mut is_quoted = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => subsection.extend(bytes.next()),
            b']' if !is_quoted => break,
            b'\n' => break,
            _ => subsection.extend(is_quoted.then_some(byte)),
        }
    }
    (section, path_from_bytes(subsection))
}

fn value(bytes: &mut Bytes) -> Vec<u8> {
    let mut value = Vec::new();
    let mut length_without_trailing_space = 0;
    let mut is_quoted = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\n' => break,
            b'#' | b';' if !is_quoted => skip_line(bytes),
            b' ' | b'\t' | b'\r' if !is_quoted => {
                value.extend((!value.is_empty()).then_some(byte));
                continue;
            }
            b'"' => is_quoted = !is_quoted,
            b'\\' => {
                bytes.next_if_eq(&b'\r');
                value.extend(bytes.next().and_then(|escaped| match escaped {
                    b'\n' => None,
                    b'n' => Some(b'\n'),
                    b't' => Some(b'\t'),
                    b'b' => Some(8),
                    other => Some(other),
                }));
            }
            _ => value.push(byte),
        }
        if is_quoted || !matches!(byte, b'#' | b';') {
            length_without_trailing_space = value.len();
        }
    }
    value.truncate(length_without_trailing_space);
    value
}

/// A path as git stores it: raw bytes, which on Windows are UTF-8.
pub(crate) fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(&bytes).into_owned().into();
}

#[cfg(test)]
mod tests {
    #[cfg(unix)]
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn reads_what_git_reads() {
        let content = "\u{feff}# path = no\r\n[Core]\r\n\tbare\r\n\tHooksPath = a b  ; why\r\n\
                       [includeIf \"gitdir:]\\\"\"] path=\" c#\"d\\\\\\\n e\n";
        let found: Vec<_> = parse(content.as_bytes())
            .into_iter()
            .map(|setting| {
                let Setting { section, subsection, name, value, .. } = setting;
                format!("{section}.{}.{name}={}", subsection.display(), value.display())
            })
            .collect();
        assert_eq!(found, ["core..hookspath=a b", "includeif.gitdir:]\".path= c#d\\ e"]);
    }

    #[cfg(unix)]
    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_git_on_whatever_git_accepts(pieces in prop::collection::vec(prop::sample::select(&[
            "\n[include]", "\n[Core] ", "\n[include \"a\\\"]\"]", "\n[include.a]", "\npath=", "\r\n\tPath = ", "\npath",
            "a", "b", " ", "\t", "\"a #\"", "\"", "#", ";", "\\\n", "\\\r\n", "\\\\", "\\t", "=", "[", "\r",
        ][..]), 0..12)) {
            if !hedgerow_testkit::have("git") {
                return Ok(());
            }
            let (file, content) = (tempfile::NamedTempFile::new()?, format!("[include]\npath={}", pieces.concat()));
            std::fs::write(&file, &content)?;
            let mut git = std::process::Command::new("git");
            let git = git.args(["config", "--null", "--list", "--file"]).arg(file.path()).output()?;
            // Older releases turn each kind of blank into a space.
            let blanked = |value: &str| value.replace(['\t', '\r'], " ");
            let listed = String::from_utf8_lossy(&git.stdout);
            let values = listed.split('\0').filter_map(|line| Some(blanked(line.split_once('\n')?.1)));
            let found = parse(content.as_bytes()).into_iter();
            let found: Vec<_> = found.map(|setting| blanked(&setting.value.to_string_lossy())).collect();
            prop_assert!(!git.status.success() || values.eq(found.clone()), "{:?} {:?}", listed, found);
        }
    }
}
