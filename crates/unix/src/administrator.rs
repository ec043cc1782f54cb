//! Where the administrator's policy is, and whether only root can change it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use rustix::fs::Access;

pub use crate::sys::account::{account_home, account_name};

const MOST_LINKS: usize = 40;
const STICKY: u32 = 0o1000;

/// No variable or setting moves it.
pub fn policy_file() -> io::Result<PathBuf> {
    Ok(PathBuf::from(if cfg!(target_os = "macos") {
        "/Library/Application Support/Hedgerow/policy.toml"
    } else {
        "/etc/hedgerow/policy.toml"
    }))
}

/// Fails if an ordinary user could change `file`, or a folder or link on the way to it.
pub fn require_administrators_only(file: &Path) -> io::Result<()> {
    follow(file, &mut 0).map(drop)
}

/// Checks each step to `path`, and returns where it leads.
fn follow(path: &Path, links: &mut usize) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for name in path {
        real.push(name);
        let found = real.symlink_metadata()?;
        let fault = |what| Err(io::Error::other(format!("{} {what}", shown(&real))));
        if !is_root(found.uid()) {
            return fault("does not belong to root");
        }
        if found.is_symlink() {
            *links += 1;
            if *links > MOST_LINKS {
                return fault("leads through too many links");
            }
            real = follow(&real.with_file_name(real.read_link()?), links)?;
        } else if !(found.is_dir() && found.mode() & STICKY != 0) {
            // On macOS an access list may grant what the mode does not show.
            let is_granted = cfg!(target_os = "macos")
                && !rustix::process::getuid().is_root()
                && rustix::fs::access(&real, Access::WRITE_OK).is_ok();
            if found.mode() & 0o022 != 0 || is_granted {
                return fault("can be changed by others than root");
            }
        }
    }
    Ok(real)
}

/// In a user namespace that leaves root out, as a run's does, root's files show a stand-in owner.
fn is_root(owner: u32) -> bool {
    let read = |path| std::fs::read_to_string(path).ok();
    let lacks_root =
        |map: String| map.lines().all(|row| row.split_whitespace().nth(1) != Some("0"));
    owner == 0
        || (read("/proc/sys/kernel/overflowuid").is_some_and(|id| id.trim().parse() == Ok(owner))
            && read("/proc/self/uid_map").is_some_and(lacks_root))
}
