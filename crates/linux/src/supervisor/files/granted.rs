//! Leaving a call to the kernel, in a folder that Landlock grants.
//!
//! Nothing here is a check. Whatever the caller swaps in, Landlock judges, so the aim is only to
//! know cheaply that it will agree.

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::path::Path;

use hedgerow_policy::resolved::joined;
use hedgerow_policy::{Reason, Use};
use rustix::fs::{self, Mode, ResolveFlags};
use rustix::io::{Errno, Result};

use super::lookup::{Lookup, as_path};
use crate::plan::abi;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, HANDLE, Location, Object};
use crate::supervisor::thread::GrantedFolder;

/// A thread that fills a tree keeps returning to the folders above.
const MOST_KNOWN: usize = 16;

impl Call<'_> {
    /// Where `lookup` leads, if that is into the granted folder of one of the thread's last such
    /// calls. One look then spares resolving it.
    pub(super) fn in_known_granted_folder(&self, lookup: &Lookup) -> Option<Location> {
        let (way, name) =
            lookup.split().filter(|_| !lookup.resolve.contains(ResolveFlags::IN_ROOT))?;
        let folders = self.thread.granted_folders.borrow();
        let known = folders.iter().find(|it| it.is_reached_by(lookup.folder, way))?;
        let now = Facts::at(&self.handles.proc, &*known.route).ok()?;
        ((now.identity, now.mount) == known.place)
            .then(|| Location::Inside(joined(&known.path, as_path(name))))
    }

    /// What `text` leads to from the caller's `folder`, if no link on the way names `/proc/self`.
    pub(super) fn glance(&self, folder: i32, text: &[u8]) -> Result<Facts> {
        Facts::at(&self.handles.proc, &self.route_from_proc(folder, text)[..])
    }

    fn route_from_proc(&self, folder: i32, text: &[u8]) -> Vec<u8> {
        if text.starts_with(b"/") {
            return text.to_vec();
        }
        [self.thread.link(folder).as_bytes(), b"/", text].concat()
    }

    /// Whether the kernel is to change the permitted `entry`, to which `lookup` led.
    pub(super) fn leaves_entry_to_kernel(&self, lookup: &Lookup, entry: &Entry) -> bool {
        if !self.is_granted(&[&entry.location]) {
            return !self.can_act_for_caller();
        }
        self.remember_granted_folder(lookup, entry);
        true
    }

    /// Where `to` leads, if that is free and Landlock lets the caller give `source` a name there.
    pub(super) fn granted_place_for_link(&self, source: &Object, to: &Lookup) -> Option<Location> {
        let is_movable = self.limits().landlock >= abi::REFER
            && source.facts.kind.is_file()
            && !self.may_be_shared(&source.facts)
            && self.allows(Use::Modify, &source.location);
        let is_granted = |place: &Location| self.is_granted(&[&source.location, place]);
        if !is_movable {
            return None;
        }
        if let Some(place) = self.in_known_granted_folder(to) {
            let is_free = self.glance(to.folder, &to.text).is_err_and(|it| it == Errno::NOENT);
            return Some(place).filter(|place| is_free && is_granted(place));
        }
        let entry = self.is_granted(&[&source.location]).then(|| self.entry(to).ok())??;
        let is_open = self.allows(Use::Replace, &entry.location) && is_granted(&entry.location);
        (is_open && entry.facts().is_err_and(|it| it == Errno::NOENT)).then(|| {
            self.remember_granted_folder(to, &entry);
            entry.location
        })
    }

    fn remember_granted_folder(&self, lookup: &Lookup, entry: &Entry) {
        if let Some((way, _)) = lookup.split().filter(|_| entry.is_plain)
            && let Some(path) = entry.location.path().and_then(Path::parent)
            && let Ok(facts) = Facts::of(&entry.folder)
            && let Ok(route) = CString::new(self.route_from_proc(lookup.folder, way))
        {
            let mut folders = self.thread.granted_folders.borrow_mut();
            folders.retain(|it| !it.is_reached_by(lookup.folder, way));
            folders.truncate(MOST_KNOWN - 1);
            folders.push_front(GrantedFolder {
                start: lookup.folder,
                way: way.to_vec(),
                route,
                place: (facts.identity, facts.mount),
                path: path.to_owned(),
            });
        }
    }

    /// Whether Landlock lets the caller change the entries at all `places` at once.
    pub(super) fn is_granted(&self, places: &[&Location]) -> bool {
        self.runs.iter().all(|run| {
            let mut folders = places.iter().map(|place| place.path()?.parent());
            let grant = folders.next().flatten().and_then(|first| run.grant_over(first));
            grant.is_some_and(|grant| folders.all(|it| it.is_some_and(|it| it.starts_with(grant))))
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
