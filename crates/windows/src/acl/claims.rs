//! Telling the entries that the journal accounts for from strays.
//!
//! A stray came with a file that was moved, or was made by a command, or is an unmarked copy of
//! an entry that its folder no longer has. By its form alone it could be another run's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::walk::Visit;
use super::{Journal, Record, Stored};
use crate::file_system::{Facts, FileSystem, folded};
use crate::security::Ace;

/// Reads the journal only once it is asked something, which is rare.
pub(super) struct Claims<'a, F> {
    journal: &'a Journal<'a, F>,
    /// By their files, and with their paths folded.
    records: RefCell<HashMap<PathBuf, Record>>,
}

impl<'a, F: FileSystem> Claims<'a, F> {
    pub(super) fn new(journal: &'a Journal<'a, F>) -> Self {
        Self { journal, records: RefCell::default() }
    }

    /// Whether some record gives the object at `path` this explicit `entry`.
    pub(super) fn cover(&self, path: &Path, facts: Facts, entry: &Ace) -> io::Result<bool> {
        let path = folded(path);
        let covers = |record: &Record| {
            // A root may have been renamed, and all that is in it with it.
            let has_moved_along =
                record.identity == facts.identity && record.path.file_name() == path.file_name();
            record.entries.contains(entry) && (has_moved_along || record.path == path)
        };
        let mut records = self.records.borrow_mut();
        if records.values().any(covers) {
            return Ok(true);
        }
        // Other runs go on making records, each before its entries.
        for file in [self.journal.record_files(false)?, self.journal.record_files(true)?].concat() {
            if !records.contains_key(&file)
                && let Stored::Sound(record) = self.journal.try_record(&file)?
            {
                records.insert(file, Record { path: folded(&record.path), ..record });
            }
        }
        Ok(records.values().any(covers))
    }

    /// Removes the `suspect` entries that neither the parent nor a record accounts for, and
    /// says whether there were any.
    pub(super) fn drop_strays(
        &self,
        visit: &mut Visit,
        suspect: impl Fn(&Ace) -> bool,
    ) -> io::Result<bool> {
        let mut strays = Vec::new();
        for entry in &visit.own_entries(self.journal, suspect)? {
            let is_passed = visit.parent.is_some_and(|parent| parent.passes(entry));
            if !is_passed
                && (entry.is_inherited() || !self.cover(visit.path, visit.facts, entry)?)
            {
                strays.push(entry.clone());
            }
        }
        visit.descriptor.remove(|entry| strays.contains(entry));
        Ok(!strays.is_empty())
    }
}
