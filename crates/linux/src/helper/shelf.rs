//! Making a file readable after the command's grants are fixed.
//!
//! Landlock judges a file by the folders above its mount, and no grant can be added to a running
//! command. So the file is mounted a second time, on a *shelf* inside the run's own `/dev/shm`,
//! which has a grant, and a link to there is mounted over its name.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{self, UnmountFlags};

use super::mounting::{self, CommandTree, attach, attributes, copy};
use crate::plan::Mount;
use crate::sys::namespaces::restrict_mount;

const PLACE: &str = "/dev/shm/.hedgerow-saved";

pub(super) struct Shelf<'a> {
    tree: &'a CommandTree,
    /// Whether `/dev/shm` is the run's own, so that nothing is made in the host's.
    is_possible: bool,
    /// The shelf as the command sees it, and a writable copy. Few runs ever need them.
    mounts: Option<(OwnedFd, OwnedFd)>,
    /// The mount of each file on it.
    files: HashMap<PathBuf, OwnedFd>,
    names_used: u64,
}

impl<'a> Shelf<'a> {
    pub(super) fn new(tree: &'a CommandTree, steps: &[Mount]) -> Self {
        let holds_it = |folder: &Path| Path::new(PLACE).parent() == Some(folder);
        let is_possible = steps
            .iter()
            .any(|step| matches!(step, Mount::Memory { target, .. } if holds_it(target)));
        Self { tree, is_possible, mounts: None, files: HashMap::new(), names_used: 0 }
    }

    /// Makes the file at `path` readable, if it still has this `inode`.
    pub(super) fn show(&mut self, path: &Path, inode: u64) -> Result<()> {
        // By this one handle, so that the link covers the very file that it leads to.
        let file = self.tree.open(path)?;
        let stat = fs::fstat(&file)?;
        if stat.st_ino != inode || !FileType::from_raw_mode(stat.st_mode).is_file() {
            return Err(Errno::STALE);
        }
        let name = self.new_name();
        let (visible, writable) = self.mounts()?;
        fs::mknodat(writable, &name, FileType::RegularFile, Mode::RUSR, 0)?;
        let second = copy(&file, attributes(false, false))?;
        attach(&second, &mounting::open(visible, name.as_ref(), OFlags::empty())?)?;
        if let Some(earlier) = self.files.insert(path.to_owned(), second) {
            // At worst it stays until the run ends.
            let _ = mount::unmount(
                format!("/proc/self/fd/{}", earlier.as_raw_fd()),
                UnmountFlags::DETACH,
            );
        }
        self.link(&file, &Path::new(PLACE).join(name))
    }

    /// Has whoever opens `path` find the file at `other`.
    pub(super) fn redirect(&mut self, path: &Path, other: &Path) -> Result<()> {
        self.link(&self.tree.open(path)?, other)
    }

    fn link(&mut self, place: &OwnedFd, text: &Path) -> Result<()> {
        let name = self.new_name();
        let (visible, writable) = self.mounts()?;
        fs::symlinkat(text, writable, &name)?;
        let link = mounting::open(visible, name.as_ref(), OFlags::NOFOLLOW)?;
        attach(&copy(&link, attributes(false, false))?, place)
    }

    fn new_name(&mut self) -> String {
        self.names_used += 1;
        self.names_used.to_string()
    }

    fn mounts(&mut self) -> Result<&(OwnedFd, OwnedFd)> {
        let mounts = match self.mounts.take() {
            Some(mounts) => mounts,
            None if self.is_possible => {
                let visible = mounting::new_file_system(
                    "tmpfs",
                    &[("mode", "755")],
                    attributes(true, false),
                )?;
                attach(&visible, &self.tree.make_place(PLACE.as_ref(), true)?)?;
                let writable = copy(&visible, attributes(true, false))?;
                restrict_mount(&visible, attributes(false, false), false)?;
                (visible, writable)
            }
            None => return Err(Errno::NOTSUP),
        };
        Ok(self.mounts.insert(mounts))
    }
}
