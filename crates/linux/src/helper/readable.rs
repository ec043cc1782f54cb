//! Granting reading all around the hidden paths.
//!
//! That takes a grant for each of their neighbours, so the caller makes those of the host's tree
//! while its helper is busy with the namespaces, and init adds those of the run's own mounts.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use hedgerow_policy::Access;
use rustix::fs::{self, FileType};
use rustix::io::Result;

use super::places::{entries, handle};
use crate::holders::is_draft_of_a_credential;
use crate::plan::reading::is_holder;
use crate::plan::{Mount, Plan};
use crate::sys::landlock::{READ_FILE, Ruleset};

/// `V9FS_MAGIC`, of WSL's view of Windows's drives.
const PLAN_9: fs::FsWord = 0x0102_1997;

/// Grants reading on `place`, or on its entries one by one if it holds something unreadable.
///
/// In the host's tree, the entries that will be something else in the command's go to `put_off`.
pub(super) fn grant(
    plan: &Plan,
    ruleset: &Ruleset,
    (place, path): (&OwnedFd, &Path),
    mut put_off: Option<&mut Vec<PathBuf>>,
) -> Result<()> {
    let rules = &plan.limits.rules;
    let holds_hosts_devices = plan.limits.shares_host && path == Path::new("/");
    if !(holds_hosts_devices || is_holder(rules, path))
        || rules.access(path) == Access::Write
        || (plan.has_namespaces() && loses_grants(place, path))
    {
        return ruleset.allow(place, READ_FILE, false);
    }
    let mut listed = entries(place, usize::MAX)?;
    if listed.is_empty() {
        // A folder that cannot be listed may still lead to places that the rules name.
        let below = rules.below(path).filter_map(|rule| rule.path.strip_prefix(path).ok());
        let names: BTreeSet<_> = below.filter_map(|inside| inside.iter().next()).collect();
        listed.extend(names.into_iter().map(|name| (name.into(), FileType::Unknown)));
    }
    for (name, kind) in listed.into_iter().filter(|(_, kind)| !kind.is_symlink()) {
        let child = path.join(&name);
        let is_left_out = rules.access(&child) == Access::Hidden
            || (kind.is_file() && is_draft_of_a_credential(rules, &child))
            || (holds_hosts_devices && name == Path::new("dev"));
        if let Some(put_off) =
            put_off.as_mut().filter(|_| !is_left_out && is_the_runs_own(plan, &child))
        {
            put_off.push(child);
            continue;
        }
        match if is_left_out { None } else { handle(place, &name)? } {
            Some(file) if kind.is_file() => ruleset.allow(file, READ_FILE, false)?,
            Some(entry) => grant(plan, ruleset, (&entry, &child), put_off.as_deref_mut())?,
            None => {}
        }
    }
    Ok(())
}

/// Whether a mount puts another inode than the host's at `path`, which is not hidden.
fn is_the_runs_own(plan: &Plan, path: &Path) -> bool {
    let is = |other: &Path| other.as_os_str() == path.as_os_str();
    plan.mounts.iter().any(|step| match step {
        Mount::Bind { source, target, .. } => is(target) && !is(source),
        Mount::Memory { target, .. } | Mount::Shadow(target) => is(target),
        Mount::Processes { .. } => is("/proc".as_ref()),
        // These keep the inode, cover what is hidden, or lie in a `Memory`.
        Mount::Root { .. } | Mount::Pin(_) | Mount::Seal(_) => false,
        Mount::Mask(_) | Mount::Substitute(_) | Mount::Terminals => false,
    })
}

/// There a grant on an entry can be forgotten, which would make a whole project unreadable.
fn loses_grants(place: &OwnedFd, path: &Path) -> bool {
    path.starts_with("/mnt") && fs::fstatfs(place).is_ok_and(|system| system.f_type == PLAN_9)
}
