//! Replacing a file that the user also edits.

use std::path::Path;

use hedgerow::{Error, Result};
use hedgerow_policy::text::shown;
use hedgerow_policy::{real_path, write_atomically};

/// Keeps the file's permissions, its byte order mark with the encoding that it names, and a
/// link to it, as into a repository of dotfiles.
pub(crate) fn replace(path: &Path, content: &str) -> Result<()> {
    let failed = |error| Error::system(format_args!("change {}", shown(path)), error);
    let file = real_path(&std::path::absolute(path).map_err(failed)?);
    let permissions = file.metadata().ok().map(|found| found.permissions());
    if permissions.as_ref().is_some_and(std::fs::Permissions::readonly) {
        return Err(Error::settings(
            format!("{} is read-only", shown(&file)),
            "make it writable, or make the change by hand",
        ));
    }
    write_atomically(&file, &encoded_like(&std::fs::read(&file).unwrap_or_default(), content))?;
    permissions.map_or(Ok(()), |kept| std::fs::set_permissions(&file, kept)).map_err(failed)
}

fn encoded_like(old: &[u8], text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match old {
        [0xef, 0xbb, 0xbf, ..] => marked.into_bytes(),
        [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}

#[test]
fn a_file_keeps_its_encoding() {
    for old in [&b"a"[..], b"\xef\xbb\xbfa", b"\xff\xfea\0", b"\xfe\xff\0a"] {
        assert_eq!(encoded_like(old, &hedgerow_policy::text::decode(old).unwrap()), old);
    }
}
