//! Denials of delete-child that were there before Hedgerow.
//!
//! Every other entry of ours names a SID or a mask that nobody else uses. This one names the
//! user, who may well have written the same to keep a folder's content from being deleted.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::journal::{Journal, Stored, VERSION};
use crate::file_system::{Facts, FileSystem, Identity};
use crate::security::{Ace, Descriptor, Effect, Sid, inherit, rights};

const SHELF: &str = "found";

#[derive(Serialize, Deserialize)]
struct Found {
    version: u32,
    entries: Vec<Ace>,
}

/// An object as a walk meets it.
pub(super) struct Met<'a> {
    pub(super) facts: Facts,
    pub(super) descriptor: &'a Descriptor,
    pub(super) parent: Option<&'a Descriptor>,
}

impl Met<'_> {
    /// Notes its own lookalikes, if `edited` is its first list with a rule's entry.
    pub(super) fn note<F: FileSystem>(
        &self,
        journal: &Journal<F>,
        edited: &Descriptor,
    ) -> io::Result<()> {
        let own = |entry: &&Ace| {
            is_lookalike(entry) && !(entry.is_inherited() && self.is_from_parent(entry))
        };
        let entries: Vec<Ace> = self.descriptor.entries().iter().filter(own).cloned().collect();
        if entries.is_empty() || has_a_rule(self.descriptor) || !has_a_rule(edited) {
            return Ok(());
        }
        journal.store(&self.file(journal), &Found { version: VERSION, entries })
    }

    /// Whether `entry` is somebody else's, however much it looks like ours. Ours never comes
    /// without a rule's entry. The parent must be rid of ours already.
    pub(super) fn is_foreign<F: FileSystem>(
        &self,
        journal: &Journal<F>,
        entry: &Ace,
    ) -> io::Result<bool> {
        if !is_lookalike(entry) {
            return Ok(false);
        }
        // There an unmarked copy of the parent's could just as well be our own explicit entry.
        let denies_a_rule = |own: &Ace| own.effect == Effect::Deny && own.sid.is_synthetic();
        let is_protected = self.descriptor.entries().iter().any(denies_a_rule);
        Ok(!has_a_rule(self.descriptor)
            || (self.is_from_parent(entry) && (entry.is_inherited() || !is_protected))
            || matches!(journal.try_load::<Found>(&self.file(journal))?,
                Stored::Sound(found) if found.entries.contains(entry)))
    }

    fn is_from_parent(&self, entry: &Ace) -> bool {
        self.parent.is_some_and(|parent| {
            let marked = Ace { flags: entry.flags | inherit::INHERITED, ..entry.clone() };
            entry.is_inherited() == parent.auto_inherited
                && parent.for_child(self.facts.is_folder(), &Sid::NOBODY).holds(&[marked])
        })
    }

    /// By identity, so that a rename loses nothing.
    fn file<F: FileSystem>(&self, journal: &Journal<F>) -> PathBuf {
        let Identity { volume, file: [low, high] } = self.facts.identity;
        journal.path(SHELF).join(format!("{volume:x}-{high:x}-{low:x}.json"))
    }
}

/// For when no entry of ours is left.
pub(super) fn forget<F: FileSystem>(journal: &Journal<F>) -> io::Result<()> {
    journal.files(SHELF)?.iter().try_for_each(|file| journal.fs.remove(file))
}

fn is_lookalike(entry: &Ace) -> bool {
    entry.effect == Effect::Deny && entry.mask == rights::DELETE_CHILD
}

fn has_a_rule(descriptor: &Descriptor) -> bool {
    descriptor.entries().iter().any(|entry| entry.sid.is_synthetic())
}
