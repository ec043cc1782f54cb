//! Letting what the user has done since show through a shadow.
//!
//! A file that a command has changed, such as a registry's index, covers the real one for good. So
//! before a tool runs, the shadow loses what the user has since replaced or removed. Only folders
//! that are in both are read, and no command is running on the shadow meanwhile.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::CWD;

use super::places::handle;
use crate::holders::change_time;
use crate::plan::{Shadows, number_for};

/// The kernel's mark on a copy of something real.
const COPIED: &str = "user.overlay.origin";
/// Its mark on a folder that was made in place of a real one, and hides what that holds.
const OPAQUE: &str = "user.overlay.opaque";
/// No cache is nested nearly so deeply.
const DEEPEST: usize = 32;

/// Where that fails, a tool sees its own earlier state and can still download.
pub(super) fn with_real_folders(shadows: &Shadows) {
    for (real, last_use) in &shadows.to_catch_up {
        let (real, own) = (Path::new(real), shadows.changes_to(real.as_ref()));
        // A command may have left a link on the way.
        if !own.parent().is_some_and(|parent| matches!(handle(CWD, parent), Ok(Some(_)))) {
            continue;
        }
        let stamp = shadows.store.join(format!("caught-up-{:x}", number_for(real)));
        if last_use.is_some() && *last_use == stamp.metadata().and_then(|it| it.modified()).ok() {
            continue;
        }
        let walk = Walk { shadows, last_use: last_use.unwrap_or(SystemTime::UNIX_EPOCH) };
        let _ = walk.visit(&own, real, DEEPEST);
        let _ = last_use.map(|time| File::create(stamp)?.set_modified(time));
    }
}

struct Walk<'a> {
    shadows: &'a Shadows,
    last_use: SystemTime,
}

impl Walk<'_> {
    fn visit(&self, own: &Path, real: &Path, depth: usize) -> io::Result<()> {
        let ours = own.symlink_metadata()?;
        let has_mark = |name| rustix::fs::lgetxattr(own, name, &mut [0_u8; 0][..]).is_ok();
        let is_removal = ours.file_type().is_char_device();
        let is_outdated = match real.symlink_metadata() {
            // The veil has folders of its own, which the kernel copies too.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                is_removal
                    || (has_mark(COPIED)
                        && !self.shadows.veiled.iter().any(|it| it.starts_with(real)))
            }
            Err(error) => return Err(error),
            Ok(theirs) if is_removal || (ours.is_dir() && has_mark(OPAQUE)) => {
                change_time(&theirs).max(self.last_use) > change_time(&ours)
            }
            Ok(theirs) if !(theirs.is_dir() && ours.is_dir()) => {
                change_time(&theirs) > change_time(&ours)
            }
            Ok(theirs) if is_younger(&theirs, &ours) && has_mark(COPIED) => true,
            Ok(_) => {
                for entry in own.read_dir()?.flatten().filter(|_| depth > 0) {
                    let _ = self.visit(&entry.path(), &real.join(entry.file_name()), depth - 1);
                }
                false
            }
        };
        if is_outdated { self.discard(own, &ours) } else { Ok(()) }
    }

    /// Moves a folder away first, since half a package would be worse than either.
    fn discard(&self, own: &Path, facts: &Metadata) -> io::Result<()> {
        if !facts.is_dir() {
            return fs::remove_file(own);
        }
        let bin = self.shadows.store.join(format!("discarded-{:x}", number_for(SystemTime::now())));
        fs::rename(own, &bin).and_then(|()| fs::remove_dir_all(bin))
    }
}

/// For a real folder and its copy, this means that the user has removed it and made it again.
fn is_younger(one: &Metadata, other: &Metadata) -> bool {
    one.created().is_ok_and(|one| other.created().is_ok_and(|other| one > other))
}
