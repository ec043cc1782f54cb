//! Clearing up after a command: protected names that it created, and files that a sandbox
//! account owns.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::{os_list, shown};
use hedgerow_policy::{Action, Denial, PathRules, Use};
use serde::{Deserialize, Serialize};

use super::claims::Claims;
use super::journal::VERSION;
use super::undo::Inventory;
use super::{Journal, Stored};
use crate::file_system::{Facts, FileSystem, Intent, Locking, Shape, if_present};
use crate::plan::{Accounts, Principals};
use crate::security::{Ace, Descriptor, Sid};

/// Numbers tried for the new name of something that is set aside.
const MOST_SET_ASIDE: u32 = 10_000;

/// What the next run must see to if this one's `hedgerow.exe` dies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Duties {
    version: u32,
    #[serde(with = "os_list")]
    pub(crate) roots: Vec<PathBuf>,
    #[serde(with = "os_list")]
    pub(crate) absent: Vec<PathBuf>,
    /// Whether `roots` are what an earlier attempt could not reclaim.
    is_retry: bool,
}

/// A run's [`Duties`], on disk for as long as they are not done.
pub(crate) struct Pledge<Lock> {
    pub(crate) duties: Duties,
    name: String,
    lock: Lock,
}

impl<Lock> Pledge<Lock> {
    pub(crate) fn make<F: FileSystem<Lock = Lock>>(
        journal: &Journal<F>,
        run: &str,
        roots: Vec<PathBuf>,
        absent: Vec<PathBuf>,
    ) -> io::Result<Self> {
        let name = format!("{run}.json");
        let lock = journal.lock(&name, Locking::Exclusive)?;
        let duties = Duties { version: VERSION, roots, absent, is_retry: false };
        journal.store(&journal.path("runs").join(&name), &duties)?;
        Ok(Self { duties, name, lock })
    }

    /// The pledges of runs that died.
    pub(crate) fn abandoned<F: FileSystem<Lock = Lock>>(
        journal: &Journal<F>,
        report: &dyn Fn(&str),
    ) -> io::Result<Vec<Self>> {
        let mut abandoned = Vec::new();
        for file in journal.files("runs")? {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let Some(lock) = journal.lock_if_free(&name)? else { continue };
            let duties = match journal.try_load::<Duties>(&file) {
                Ok(Stored::Sound(duties)) if duties.version == VERSION => duties,
                // It has ended since it was listed, or it will be read another time.
                Ok(Stored::Missing) | Err(_) => continue,
                Ok(_) => {
                    report(&format!(
                        "{} is damaged: check whether that run created a protected name",
                        shown(&file)
                    ));
                    let roots = Inventory::read(journal)?.shared_roots(journal.fs)?;
                    Duties { version: VERSION, roots, absent: Vec::new(), is_retry: false }
                }
            };
            abandoned.push(Self { duties, name, lock });
        }
        Ok(abandoned)
    }

    /// The owner of what is `stuck` may only have been out of reach, so the next run gets to
    /// try once more. No later one does, since each attempt costs a logon.
    pub(crate) fn conclude<F: FileSystem<Lock = Lock>>(
        self,
        journal: &Journal<F>,
        stuck: Vec<PathBuf>,
    ) -> io::Result<()> {
        if stuck.is_empty() || self.duties.is_retry {
            return self.fulfil(journal);
        }
        let duties = Duties { version: VERSION, roots: stuck, absent: Vec::new(), is_retry: true };
        journal.store(&journal.path("runs").join(&self.name), &duties)
    }

    fn fulfil<F: FileSystem<Lock = Lock>>(self, journal: &Journal<F>) -> io::Result<()> {
        journal.fs.remove(&journal.path("runs").join(&self.name))?;
        drop(self.lock);
        if_present(journal.fs.remove(&journal.lock_path(&self.name))).map(drop)
    }
}

/// Has the account that owns a path give it the list that it would inherit.
pub(crate) type AskOwner<'a> = &'a mut dyn FnMut(&Path);

/// Replaces whatever list the caller gave its own file by the inherited one, which lets the
/// user take the file over. The runner does this when asked.
pub(crate) fn reset(fs: &impl FileSystem, path: &Path, account: &Sid) -> io::Result<()> {
    let object = fs.open(path, Intent::Edit)?;
    if fs.descriptor(&object)?.owner.as_ref() != Some(account) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let (_, parent) = fs.inspect(path.parent().unwrap_or(path))?;
    fs.set_dacl(&object, &parent.for_child(fs.facts(&object)?.shape == Shape::Folder, account))
}

pub(crate) struct Steward<'a, F> {
    fs: &'a F,
    journal: &'a Journal<'a, F>,
    claims: Claims<'a, F>,
    who: &'a Principals,
    ask_owner: AskOwner<'a>,
}

impl<'a, F: FileSystem> Steward<'a, F> {
    pub(crate) fn new(
        journal: &'a Journal<'a, F>,
        who: &'a Principals,
        ask_owner: AskOwner<'a>,
    ) -> Self {
        Self { fs: journal.fs, journal, claims: Claims::new(journal), who, ask_owner }
    }

    /// Tries `action`, and once more after the owner has unlocked `path`.
    fn insist<T>(&mut self, path: &Path, action: impl Fn(&F) -> io::Result<T>) -> io::Result<T> {
        action(self.fs).or_else(|error| {
            if error.kind() != io::ErrorKind::PermissionDenied {
                return Err(error);
            }
            (self.ask_owner)(path);
            action(self.fs)
        })
    }

    /// Gives the user what the accounts own in and below `changed`. Returns what it could not.
    pub(crate) fn reclaim(&mut self, changed: BTreeSet<PathBuf>) -> io::Result<Vec<PathBuf>> {
        let Some(accounts) = &self.who.accounts else { return Ok(Vec::new()) };
        let is_top =
            |path: &&PathBuf| !path.ancestors().skip(1).any(|above| changed.contains(above));
        let mut pending: Vec<PathBuf> = changed.iter().filter(is_top).cloned().collect();
        let mut stuck = Vec::new();
        while let Some(path) = pending.pop() {
            match self.reclaim_one(&path, accounts) {
                Ok(children) => pending.extend(children),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => stuck.push(path),
                Err(error) => return Err(error),
            }
        }
        Ok(stuck)
    }

    fn reclaim_one(&mut self, path: &Path, accounts: &Accounts) -> io::Result<Vec<PathBuf>> {
        let (facts, descriptor) = self.insist(path, |fs| fs.inspect(path))?;
        if accounts.own(&descriptor) {
            let object = self.insist(path, |fs| fs.open(path, Intent::Own))?;
            let _turn = self.journal.lock_for_editing()?;
            // Another run may have put something else there since.
            if self.fs.facts(&object)?.identity == facts.identity {
                let rightful = self.rightful(path, facts, &self.fs.descriptor(&object)?)?;
                self.fs.set_dacl(&object, &rightful)?;
                self.fs.set_owner(&object, &self.who.user)?;
            }
        }
        let names = if facts.shape == Shape::Folder { self.fs.list(path)? } else { Vec::new() };
        Ok(names.iter().map(|name| path.join(name)).collect())
    }

    /// The list that `path` inherits, and what is on record for it: it may have become another
    /// run's root, or be protected or hidden by one. A command can imitate such entries.
    fn rightful(&self, path: &Path, facts: Facts, found: &Descriptor) -> io::Result<Descriptor> {
        let (_, parent) = self.fs.inspect(path.parent().unwrap_or(path))?;
        let mut rightful = parent.for_child(facts.is_folder(), &self.who.user);
        let is_ours = self.who.recognizer();
        let explicit = || found.entries().iter().filter(|entry| !entry.is_inherited());
        let stands_out = |entry: &Ace| is_ours(entry) && !parent.passes(entry);
        if explicit().any(stands_out) {
            for entry in explicit().filter(|entry| is_ours(entry)) {
                if self.claims.cover(path, facts, entry)? {
                    rightful.add(std::slice::from_ref(entry));
                }
            }
        }
        Ok(rightful)
    }

    /// Moves out of the way what an account created at a protected path, and tells of
    /// whatever else has appeared at one. Nothing is deleted. The new names go into `changed`.
    pub(crate) fn review(
        &mut self,
        absent: &[PathBuf],
        rules: &PathRules,
        changed: &mut BTreeSet<PathBuf>,
    ) -> Vec<Denial> {
        let (mut found, mut folders) = (Vec::new(), BTreeSet::new());
        for path in absent {
            let outcome = match self.set_aside(path, &mut folders, changed) {
                Ok(None) => continue,
                Ok(Some(outcome)) => outcome,
                Err(error) => format!("it could not be set aside ({error}): check it before use"),
            };
            let remedy = rules.denial(Use::Replace, path).map(|denial| denial.remedy);
            let rule = format!("protected, but created during a run; {outcome}");
            found.push(Denial::new(
                Action::Write,
                path.to_string_lossy(),
                rule,
                remedy.unwrap_or_default(),
            ));
        }
        found
    }

    /// `folders` are those that have been found to be no links, which most names share.
    fn set_aside<'p>(
        &mut self,
        protected: &'p Path,
        folders: &mut BTreeSet<&'p Path>,
        changed: &mut BTreeSet<PathBuf>,
    ) -> io::Result<Option<String>> {
        // A new link higher up would supply the name just as well.
        for path in protected.ancestors() {
            if path != protected && folders.contains(path) {
                break;
            }
            let accounts = self.who.accounts.as_ref();
            let is_an_accounts = match self.insist(path, |fs| fs.inspect(path)) {
                Ok((facts, _)) if path != protected && facts.shape != Shape::Link => {
                    folders.insert(path);
                    break;
                }
                Ok((_, descriptor)) => accounts.is_some_and(|accounts| accounts.own(&descriptor)),
                Err(error) => match error.kind() {
                    io::ErrorKind::NotFound => continue,
                    // The user can inspect what they own. What is inside may still be readable.
                    io::ErrorKind::PermissionDenied if path == protected => accounts.is_some(),
                    _ => return Err(error),
                },
            };
            if !is_an_accounts {
                return Ok(Some("check it before use".to_owned()));
            }
            let mut names = (1..=MOST_SET_ASIDE)
                .map(|number| path.with_added_extension(format!("set-aside-{number}")));
            let is_free = |name: &PathBuf| matches!(if_present(self.fs.inspect(name)), Ok(None));
            let aside = names.find(is_free).ok_or(io::ErrorKind::AlreadyExists)?;
            self.insist(path, |fs| fs.rename(path, &aside))?;
            let outcome = format!("set aside as {}", shown(&aside));
            changed.insert(aside);
            return Ok(Some(outcome));
        }
        Ok(None)
    }
}
