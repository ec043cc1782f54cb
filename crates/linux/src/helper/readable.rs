//! Granting reading all around the hidden paths.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::Path;

use hedgerow_policy::Access;
use rustix::fs::{self, FileType};
use rustix::io::Result;

use super::places::{entries, handle};
use crate::holders::{is_draft_of_a_credential, is_holder};
use crate::plan::Plan;
use crate::sys::landlock::{READ_FILE, Ruleset};

/// `V9FS_MAGIC`, of WSL's view of Windows's drives.
const PLAN_9: fs::FsWord = 0x0102_1997;

/// Grants reading on `place`, or on its entries one by one if it holds something unreadable.
pub(super) fn grant(plan: &Plan, ruleset: &Ruleset, place: &OwnedFd, path: &Path) -> Result<()> {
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
        match if is_left_out { None } else { handle(place, &name)? } {
            Some(file) if kind.is_file() => ruleset.allow(file, READ_FILE, false)?,
            Some(entry) => grant(plan, ruleset, &entry, &child)?,
            None => {}
        }
    }
    Ok(())
}

/// There a grant on an entry can be forgotten, which would make a whole project unreadable.
fn loses_grants(place: &OwnedFd, path: &Path) -> bool {
    path.starts_with("/mnt") && fs::fstatfs(place).is_ok_and(|system| system.f_type == PLAN_9)
}
