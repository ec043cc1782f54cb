//! Changing a file that the user also edits.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hedgerow::settings::{real_path, write_atomically};
use hedgerow::text::shown;
use hedgerow::{Error, Result};

/// Writes `text` as [`replace_bytes`] does, in the encoding that the file has.
pub(crate) fn replace(path: &Path, text: &str) -> Result<()> {
    replace_bytes(path, &encoded_like(&std::fs::read(path).unwrap_or_default(), text))
}

/// Keeps the file's permissions, and a link to it, as into a repository of dotfiles.
pub(crate) fn replace_bytes(path: &Path, content: &[u8]) -> Result<()> {
    let failed = |error| Error::system(format_args!("change {}", shown(path)), error);
    let file = real_path(&std::path::absolute(path).map_err(failed)?);
    let permissions = file.metadata().ok().map(|found| found.permissions());
    if permissions.as_ref().is_some_and(std::fs::Permissions::readonly) {
        return Err(Error::settings(
            format!("{} is read-only", shown(&file)),
            "make it writable, or make the change by hand",
        ));
    }
    write_atomically(&file, content)?;
    permissions.map_or(Ok(()), |kept| std::fs::set_permissions(&file, kept)).map_err(failed)
}

pub(crate) fn encoded_like(old: &[u8], text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match old {
        [0xef, 0xbb, 0xbf, ..] => marked.into_bytes(),
        [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}

/// Deletes the file that [`replace`] would write. A link to it stays, as it was there before.
pub(crate) fn delete(path: &Path) -> Result<()> {
    let deleted = std::path::absolute(path).and_then(|file| std::fs::remove_file(real_path(&file)));
    deleted.map_err(|error| Error::system(format_args!("delete {}", shown(path)), error))
}

#[cfg(unix)]
pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.permissions().mode() & 0o100 != 0)
}

#[cfg(unix)]
pub(crate) fn make_executable(path: &Path) -> Result<()> {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755))
        .map_err(|error| Error::system(format_args!("make {} executable", shown(path)), error))
}

/// Windows has no such permission.
#[cfg(not(unix))]
pub(crate) fn is_executable(_path: &Path) -> bool {
    true
}

#[cfg(not(unix))]
pub(crate) fn make_executable(_path: &Path) -> Result<()> {
    Ok(())
}

#[test]
fn a_file_keeps_its_encoding() {
    for old in [&b"a"[..], b"\xef\xbb\xbfa", b"\xff\xfea\0", b"\xfe\xff\0a"] {
        assert_eq!(encoded_like(old, &hedgerow::text::decode(old).unwrap()), old);
    }
}
