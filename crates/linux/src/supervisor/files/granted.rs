//! Leaving a call to the kernel, in a folder that Landlock grants.
//!
//! Nothing here is a check. Whatever the caller swaps in, Landlock judges, so the aim is only to
//! know cheaply that it will agree.

use std::os::fd::OwnedFd;
use std::path::Path;

use hedgerow_policy::Reason;
use rustix::fs::{self, Mode, ResolveFlags};
use rustix::io::Result;

use super::lookup::{Lookup, as_path};
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, HANDLE, Location};
use crate::supervisor::thread::GrantedFolder;

impl Call<'_> {
    /// Where `lookup` leads, if that is into the granted folder of the thread's last such call.
    /// One look then spares resolving it.
    pub(super) fn in_last_granted_folder(&self, lookup: &Lookup) -> Option<Location> {
        let (way, name) =
            lookup.split().filter(|_| !lookup.resolve.contains(ResolveFlags::IN_ROOT))?;
        let last = self.thread.granted_folder.borrow();
        let last = last.as_ref().filter(|last| last.start == lookup.folder && last.way == way)?;
        let now = self.glance(lookup.folder, way).ok()?;
        ((now.identity, now.mount) == last.place)
            .then(|| Location::Inside(last.path.join(as_path(name))))
    }

    /// What `text` leads to from the caller's `folder`, if no link on the way names `/proc/self`.
    pub(super) fn glance(&self, folder: i32, text: &[u8]) -> Result<Facts> {
        if text.starts_with(b"/") {
            return Facts::at(fs::CWD, text);
        }
        Facts::at(&self.handles.proc, [self.thread.link(folder).as_bytes(), b"/", text].concat())
    }

    /// Whether the kernel is to change the permitted `entry`, to which `lookup` led.
    pub(super) fn leaves_entry_to_kernel(&self, lookup: &Lookup, entry: &Entry) -> bool {
        if !self.is_granted(&[entry]) {
            return !self.can_act_for_caller();
        }
        if let Some((way, _)) = lookup.split().filter(|_| entry.is_plain)
            && let Some(path) = entry.location.path().and_then(Path::parent)
            && let Ok(facts) = Facts::of(&entry.folder)
        {
            self.thread.granted_folder.replace(Some(GrantedFolder {
                start: lookup.folder,
                way: way.to_vec(),
                place: (facts.identity, facts.mount),
                path: path.to_owned(),
            }));
        }
        true
    }

    /// Whether Landlock lets the caller change all `entries` at once.
    pub(super) fn is_granted(&self, entries: &[&Entry]) -> bool {
        self.runs.iter().all(|run| {
            let mut grants =
                entries.iter().map(|entry| run.grant_over(entry.location.path()?.parent()?));
            grants.next().flatten().is_some_and(|first| grants.all(|grant| grant == Some(first)))
        })
    }

    /// Makes the permitted folder at `entry` out of one that Landlock already grants, if it can.
    pub(super) fn put_spare_at(&self, entry: &Entry, mode: Mode) -> Option<()> {
        let ([run], []) = (self.runs, self.sandboxes) else { return None };
        let (path, rules) = (entry.location.path()?, &run.limits().rules);
        let spares = run.spares.as_ref().filter(|spares| spares.may_serve(path))?;
        let is_unguarded =
            rules.closest(path)?.reason == Reason::Workspace && !rules.guards_below(path);
        if !is_unguarded || entry.require_free().is_err() {
            return None;
        }
        let mode = (mode - self.thread.umask().ok()?) - Mode::SUID - Mode::SGID;
        self.confirm().ok().filter(|()| mode.contains(Mode::RWXU))?;
        spares.put_at(entry, mode).map(|folder| run.place_grant(path, folder))
    }

    /// Whether some run's grant covers `folder`. Unlike the above, this holds however the granted
    /// folder has been renamed.
    pub(super) fn lies_under_grant(&self, folder: &OwnedFd) -> Result<bool> {
        let (mut facts, mut held) = (Facts::of(folder)?, None);
        while !self.runs.iter().any(|run| run.grants_folder(facts.identity)) {
            let above = fs::openat(held.as_ref().unwrap_or(folder), "..", HANDLE, Mode::empty())?;
            let below = std::mem::replace(&mut facts, Facts::of(&above)?);
            if (below.identity, below.mount) == (facts.identity, facts.mount) {
                return Ok(false);
            }
            held = Some(above);
        }
        Ok(true)
    }
}
