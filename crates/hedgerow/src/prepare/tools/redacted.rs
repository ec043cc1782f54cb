//! Writing the copies that stand in for files of settings with secrets among them.

use std::io::{self, Read};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use hedgerow_policy::{Policy, RedactedFile};

use super::own_files;

/// An earlier command may have changed the copy, or left anything in its place.
pub(super) fn write(file: &RedactedFile, policy: &Policy) -> io::Result<()> {
    let inside = file.copy.strip_prefix(&policy.cache).map_err(io::Error::other)?;
    let mut folder = Dir::open_ambient_dir(&policy.cache, ambient_authority())?;
    let mut names: Vec<_> = inside.iter().filter_map(|name| name.to_str()).collect();
    let name = names.pop().unwrap_or_default();
    for name in names {
        folder = own_files::folder(&folder, name)?;
    }
    let length = file.content.len() as u64;
    let is_alike = folder.symlink_metadata(name).is_ok_and(|it| it.is_file() && it.len() == length);
    let mut found = Vec::with_capacity(file.content.len());
    if is_alike
        && folder.open(name).and_then(|copy| copy.take(length).read_to_end(&mut found)).is_ok()
        && found == file.content
    {
        return Ok(());
    }
    own_files::replace(&folder, name, &mut &file.content[..])
}
