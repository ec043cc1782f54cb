//! Removing entries: leases when their last run ends, and everything at uninstall.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Result};

use super::claims::Claims;
use super::journal::{Journal, Record, Stored};
use super::walk::{Children, Walk, hand_down};
use super::{lookalikes, repositories};
use crate::file_system::{FileSystem, Intent, cannot, if_present};
use crate::plan::Principals;
use crate::security::{Ace, Effect, rights};

/// Ends every lease that no live run holds, a crashed run's included.
pub(crate) fn end_leases<F: FileSystem>(journal: &Journal<F>) -> io::Result<()> {
    for file in journal.record_files(true)? {
        let Stored::Sound(record) = journal.record(&file) else { continue };
        let Some(_lock) = journal.lock_if_free(&Journal::<F>::lease_lock(&record))? else {
            continue;
        };
        // Between the reading and the lock, another run may have ended or renewed it.
        let Stored::Sound(record) = journal.record(&file) else { continue };
        let lasting = Record { is_leased: false, is_complete: false, ..record.clone() };
        let is_also_lasting = matches!(
            journal.record(&journal.file_of(&lasting)),
            Stored::Sound(Record { is_complete: true, identity, .. }) if identity == record.identity
        );
        if !is_also_lasting && !withdraw(journal, &record)? {
            // Uninstall will try again, and say what is in its way.
            journal.enter(&lasting)?;
        }
        journal.fs.remove(&file)?;
    }
    Ok(())
}

/// Removes one record's entries, and says whether it reached them all.
fn withdraw<F: FileSystem>(journal: &Journal<F>, record: &Record) -> io::Result<bool> {
    // A run that finds the entries gone from the top must also find the record unfinished.
    journal.enter(&Record { is_complete: false, ..record.clone() })?;
    let is_its = |entry: &Ace| record.entries.iter().any(|own| own.is_like(entry));
    let (claims, mut is_gone) = (Claims::new(journal), true);
    for top in places(journal.fs, record)? {
        let walk = Walk { journal, intent: Intent::Edit, progress: &|_| () };
        let refused = walk.run(&top, |mut visit| {
            if visit.parent.is_none() {
                visit.descriptor.remove(|entry| record.entries.contains(entry));
                return Ok(hand_down(&mut visit, &record.entries));
            }
            // A protected list may hold copies, made while the lease lasted.
            claims.drop_strays(&mut visit, is_its)?;
            if visit.descriptor.entries().iter().any(|own| own.is_inherited() && is_its(own)) {
                hand_down(&mut visit, &record.entries);
            }
            Ok(Children::Visit)
        })?;
        is_gone &= refused.is_empty();
    }
    Ok(is_gone)
}

/// Where `record`'s entries may be: at its path, and wherever that object has moved to.
fn places(fs: &impl FileSystem, record: &Record) -> io::Result<Vec<PathBuf>> {
    let there = match fs.inspect(&record.path) {
        Ok((facts, _)) if facts.identity == record.identity => {
            return Ok(vec![record.path.clone()]);
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
        _ => Some(record.path.clone()),
    };
    Ok(there.into_iter().chain(if_present(fs.locate(&record.path, record.identity))?).collect())
}

/// The whole journal.
pub(crate) struct Inventory {
    pub(crate) records: Vec<Record>,
    pub(crate) damaged: Vec<PathBuf>,
}

impl Inventory {
    pub(crate) fn take<F: FileSystem>(journal: &Journal<F>) -> Result<Self> {
        Self::read(journal).map_err(cannot("read", &journal.path("")))
    }

    pub(super) fn read<F: FileSystem>(journal: &Journal<F>) -> io::Result<Self> {
        let mut inventory = Self { records: Vec::new(), damaged: Vec::new() };
        for file in [journal.record_files(false)?, journal.record_files(true)?].concat() {
            match journal.record(&file) {
                Stored::Sound(record) => inventory.records.push(record),
                Stored::Damaged => inventory.damaged.push(file),
                Stored::Missing => {}
            }
        }
        inventory.records.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(inventory)
    }

    /// Every tree in which a sandbox account could create files.
    pub(crate) fn shared_roots(&self, fs: &impl FileSystem) -> io::Result<Vec<PathBuf>> {
        let is_shared = |entry: &Ace| {
            entry.effect == Effect::Allow
                && entry.mask == rights::MODIFY
                && !entry.sid.is_synthetic()
        };
        let mut roots = Vec::new();
        for record in self.records.iter().filter(|record| record.entries.iter().any(is_shared)) {
            roots.extend(places(fs, record)?);
        }
        Ok(roots)
    }

    /// Removes every recorded entry, and then the records. Nobody else's entry changes.
    pub(crate) fn remove<F: FileSystem>(
        &self,
        journal: &Journal<F>,
        who: &Principals,
        dry_run: bool,
        report: &dyn Fn(&str),
    ) -> Result<()> {
        // Files move between trees with their entries, so look for all of them everywhere.
        let form = |entry: &Ace| Ace { flags: 0, ..entry.clone() };
        let recorded: HashSet<Ace> =
            self.records.iter().flat_map(|record| &record.entries).map(form).collect();
        let is_recognized = who.recognizer();
        let is_ours = |entry: &Ace| is_recognized(entry) || recorded.contains(&form(entry));
        let (mut tops, mut outcomes) = (Tops::new(), Vec::new());
        for record in &self.records {
            let found = places(journal.fs, record).map_err(cannot("find", &record.path));
            for top in found.map_err(|error| outcomes.push(Err(error))).unwrap_or_default() {
                *tops.entry(top).or_default() |= record.entries.iter().any(Ace::is_inheritable);
            }
        }
        // If only a part of a tree is stripped, the next run must not go by its top.
        for record in self.records.iter().filter(|record| record.is_complete && !dry_run) {
            let _ = journal.enter(&Record { is_complete: false, ..record.clone() });
        }
        let mut stuck = Vec::new();
        while let Some((top, is_tree)) = tops.pop_first() {
            let verb = if dry_run { "would remove" } else { "removing" };
            report(&format!("{verb} Hedgerow's access entries from {}", shown(&top)));
            if dry_run {
                tops.retain(|path, _| !(is_tree && path.starts_with(&top)));
                continue;
            }
            let walk = Walk { journal, intent: Intent::Edit, progress: report };
            let left = strip(&walk, (&top, is_tree), &mut tops, is_ours);
            let left = left.map_err(cannot("restore the permissions of", &top));
            outcomes.push(left.map(|left| stuck.extend(left)));
        }
        first_of(outcomes, report)?;
        if let Some(path) = stuck.first() {
            return Err(Error::refused(
                format!("entries remain on {} ({} in all)", shown(path), stuck.len()),
                "take those files over or delete them, and uninstall again",
            ));
        }
        if let Some(file) = self.damaged.first() {
            return Err(Error::refused(
                format!(
                    "the record {} is damaged, so entries that it named may remain",
                    shown(file)
                ),
                "delete it, and uninstall again; `icacls FOLDER /reset /t` clears a workspace",
            ));
        }
        for file in self.records.iter().filter(|_| !dry_run).map(|record| journal.file_of(record)) {
            journal.fs.remove(&file).map_err(cannot("remove", &file))?;
        }
        if dry_run {
            Ok(())
        } else {
            lookalikes::forget(journal)
                .and(repositories::forget(journal))
                .map_err(cannot("clear", &journal.path("")))
        }
    }
}

/// The places that records name, and whether all that is below each has inherited something.
type Tops = BTreeMap<PathBuf, bool>;

/// Strikes from `others` what it meets on the way. Returns what is known to keep an entry.
fn strip<F: FileSystem>(
    walk: &Walk<F>,
    (top, is_tree): (&Path, bool),
    others: &mut Tops,
    is_ours: impl Fn(&Ace) -> bool,
) -> io::Result<Vec<PathBuf>> {
    let refused = walk.run(top, |visit| {
        others.remove(visit.path);
        let own = visit.own_entries(walk.journal, &is_ours)?;
        visit.descriptor.remove(|entry| own.contains(entry));
        Ok(if is_tree { Children::Visit } else { Children::Skip })
    })?;
    let mut stuck = Vec::new();
    for path in refused {
        match if_present(walk.journal.fs.inspect(&path)) {
            Ok(Some((_, left))) if left.entries().iter().any(&is_ours) => stuck.push(path),
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Ok(stuck)
}

/// The first failure among `outcomes`. `report` hears of the others.
pub(crate) fn first_of(
    outcomes: impl IntoIterator<Item = Result<()>>,
    report: &dyn Fn(&str),
) -> Result<()> {
    let mut failures = outcomes.into_iter().filter_map(Result::err);
    let first: Option<Error> = failures.next();
    failures.for_each(|error| report(&format!("failed: {}", error.reason())));
    first.map_or(Ok(()), Err)
}
