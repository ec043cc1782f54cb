//! Keeping a root's rights off files that also have a name outside it.
//!
//! All of a file's names share one list. So a right on a file that pnpm or uv has linked from its
//! store would be a right on the store, and on every other project that uses it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::is_rebuildable;
use hedgerow_policy::text::shown;

use super::journal::Record;
use super::walk::{Children, Visit, Walk, hand_down};
use crate::file_system::{Facts, FileSystem, Identity, Intent, if_present};
use crate::plan::{Grant, Principals};
use crate::security::{Ace, Descriptor, Sid, inherit, rights};

/// The files with several names that a walk has passed over, and the names that it met.
#[derive(Default)]
pub(super) struct HardLinks(BTreeMap<Identity, (Facts, BTreeSet<PathBuf>)>);

impl HardLinks {
    pub(super) fn meet(&mut self, path: &Path, facts: Facts) {
        let (known, names) = self.0.entry(facts.identity).or_insert((facts, BTreeSet::new()));
        known.names = known.names.max(facts.names);
        names.insert(path.to_owned());
    }

    /// The names of the files whose every name was met or, with `false`, of the others.
    pub(super) fn names(&self, are_all_met: bool) -> impl Iterator<Item = (&Path, Identity)> {
        let chosen = self
            .0
            .values()
            .filter(move |(facts, names)| (names.len() >= facts.names as usize) == are_all_met);
        chosen.flat_map(|(facts, names)| names.iter().map(|name| (&**name, facts.identity)))
    }
}

/// Sees to the hard links in one root, whose own entries are in place.
pub(super) struct LinkGuard<'a, F> {
    pub(super) walk: Walk<'a, F>,
    pub(super) who: &'a Principals,
    pub(super) root: &'a Grant,
    pub(super) record: &'a Record,
}

impl<F: FileSystem> LinkGuard<'_, F> {
    /// Grants the files that have all their names in the root.
    pub(super) fn grant_inner(&self, links: &HardLinks) -> io::Result<()> {
        links.names(true).try_for_each(|link| {
            self.edit(link, |mut visit| {
                hand_down(&mut visit, &self.record.entries);
            })
        })
    }

    /// Parts the other files from their names outside, where a tool made the link only to save
    /// space. A link that the user may have meant is kept, and stays read-only. Returns the
    /// names that were not as they should be.
    pub(super) fn guard_outer(&self, links: &HardLinks) -> io::Result<Vec<PathBuf>> {
        let (fs, top, tell) = (self.walk.journal.fs, &*self.root.path, self.walk.progress);
        let outer: Vec<_> = links.names(false).filter(|(name, _)| name.starts_with(top)).collect();
        if outer.is_empty() {
            return Ok(Vec::new());
        }
        let (_, on_top) = fs.inspect(top)?;
        let is_editing = self.walk.intent != Intent::Inspect;
        let to_copy = outer.iter().filter(|(name, _)| self.is_rebuildable(name)).count();
        if is_editing && to_copy > 0 {
            tell(&format!(
                "copying {to_copy} files in {} that are hard links to others",
                shown(top)
            ));
        }
        let (mut wrong, mut kept) = (Vec::new(), Vec::new());
        for link @ (name, _) in outer {
            let mut is_wrong = self.is_rebuildable(name);
            self.edit(link, |visit| is_wrong |= self.take_rights(visit.descriptor, &on_top))?;
            // It may be in use, or the disk full. Then it is kept like any other.
            if is_editing && self.is_rebuildable(name) && fs.replace_with_copy(name).is_ok() {
                wrong.push(name.to_owned());
                continue;
            }
            is_wrong &= !(is_editing && self.is_rebuildable(name));
            self.edit(link, |visit| is_wrong |= self.fence(visit.descriptor))?;
            wrong.extend(is_wrong.then(|| name.to_owned()));
            // Git never changes the objects that a local clone shares.
            kept.extend(name.iter().all(|part| part != ".git").then_some(name));
        }
        if let Some(first) = kept.first().filter(|_| is_editing) {
            tell(&format!(
                "{} ({} in all) has a hard link outside {}, and so stays read-only; to let \
                 commands change it, replace it by a copy",
                shown(first),
                kept.len(),
                shown(top)
            ));
        }
        Ok(wrong)
    }

    fn is_rebuildable(&self, name: &Path) -> bool {
        self.root.is_scratch || name.iter().skip(self.root.path.iter().count()).any(is_rebuildable)
    }

    /// Removes the rights that any policy has had in this root, and says whether there were any.
    fn take_rights(&self, file: &mut Descriptor, root: &Descriptor) -> bool {
        let before = file.entries().len();
        // Unlike the rest, this entry is never inherited from a root further out.
        let is_the_roots =
            |sid| root.holds(&[Ace::allow(&sid, rights::MODIFY_IN_PLACE, inherit::NONE)]);
        file.remove(|entry| entry.is_rules_right() && is_the_roots(entry.sid.clone()));
        let had_rights = file.entries().len() < before;
        if had_rights && !file.entries().iter().any(Ace::is_rules_right) {
            file.remove(|entry| self.record.entries.iter().any(|own| own.is_like(entry)));
        }
        had_rights
    }

    /// Windows hands the root's rights to every file whenever another program edits the root's
    /// list, and only a denial of the file's own outlasts that. Says whether it was unreadable.
    fn fence(&self, file: &mut Descriptor) -> bool {
        let rules = self.record.entries.iter().filter(|entry| entry.is_rules_right());
        let deny = |sid: &Sid| Ace::deny(sid, rights::CHANGE, inherit::NONE);
        for denial in rules.map(|right| deny(&right.sid)) {
            if !file.has_like(&denial) {
                file.add(&[denial]);
            }
        }
        let accounts = self.who.accounts.as_ref().filter(|_| !self.record.is_leased);
        let shut_out = accounts.filter(|accounts| !accounts.can_read_unhidden(file));
        if let Some(accounts) = shut_out {
            file.add(&[Ace::allow(&accounts.group, rights::READ_AND_EXECUTE, inherit::NONE)]);
        }
        shut_out.is_some()
    }

    /// Lets `change` edit one file, unless another has taken its name.
    fn edit(
        &self,
        (name, identity): (&Path, Identity),
        mut change: impl FnMut(Visit),
    ) -> io::Result<()> {
        let visited = self.walk.run(name, |visit| {
            let folder = if_present(self.walk.journal.fs.inspect(name.parent().unwrap_or(name)))?;
            if let Some((_, parent)) = folder.as_ref().filter(|_| visit.facts.identity == identity)
            {
                change(Visit { parent: Some(parent), ..visit });
            }
            Ok(Children::Skip)
        });
        visited.map(drop)
    }
}
