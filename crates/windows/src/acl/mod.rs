//! Writing a plan's entries, and taking them away again. Portable, over [`FileSystem`].

pub(crate) mod audit;
mod claims;
mod credentials;
mod hard_links;
pub(crate) mod helpers;
mod hiding;
mod journal;
mod lookalikes;
pub(crate) mod manager;
pub(crate) mod ownership;
mod protecting;
pub(crate) mod reading;
mod repositories;
pub(crate) mod undo;
mod walk;

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Result};

use credentials::Credentials;
use hard_links::{HardLinks, LinkGuard};
pub(crate) use journal::{Journal, Record, Stored, journal_folder};
use walk::{Children, Walk, hand_down};

use crate::file_system::{
    Facts, FileSystem, Intent, Locking, PathList, Shape, Volume, cannot, if_present,
};
use crate::plan::{Grant, Kind, Plan, Principals};
use crate::security::{Descriptor, Sid};

/// What a run needs to know once its entries are in place.
pub(crate) struct Applied<Lock> {
    /// The restricting SIDs of this policy's rules.
    pub(crate) rules: Vec<Sid>,
    /// Protected paths that do not exist, and so can carry no entry.
    pub(crate) absent: Vec<PathBuf>,
    /// Default rules that could not be applied in full, and the first path that each missed.
    pub(crate) gaps: Vec<(Kind, PathBuf)>,
    /// Keeps leased entries in place.
    pub(crate) leases: Vec<Lock>,
}

pub(crate) struct Granter<'a, F> {
    pub(crate) journal: &'a Journal<'a, F>,
    pub(crate) who: &'a Principals,
    pub(crate) progress: &'a dyn Fn(&str),
}

impl<F: FileSystem> Granter<'_, F> {
    /// Brings every path of `plan` up to date. Where all are, it reads one descriptor and one
    /// record for each, and writes nothing.
    pub(crate) fn apply(&self, plan: &Plan) -> Result<Applied<F::Lock>> {
        let fs = self.journal.fs;
        self.check_volumes(plan)?;
        let mut applied =
            Applied { rules: Vec::new(), absent: Vec::new(), gaps: Vec::new(), leases: Vec::new() };
        let mut roots = Vec::new();
        for grant in &plan.grants {
            let failed = cannot("set the permissions of", &grant.path);
            let missed = match fs.inspect(&grant.path) {
                Ok((facts, descriptor)) => {
                    let own = grant.own_sid(&self.who.user, facts.identity);
                    if grant.kind == Kind::Write {
                        refuse_as_root(&grant.path, facts)?;
                        roots.extend(own.clone().map(|sid| (&*grant.path, sid)));
                    }
                    let record = self.record(grant, &grant.sids(own.as_ref(), &roots), facts);
                    applied.rules.extend(own);
                    if !self.is_needed(grant, facts, &descriptor) {
                        continue;
                    }
                    self.apply_one(plan, grant, record, &descriptor, &mut applied.leases)
                        .map_err(failed)?
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    applied
                        .absent
                        .extend((grant.kind == Kind::Protect).then(|| grant.path.clone()));
                    continue;
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    vec![grant.path.clone()]
                }
                Err(error) => return Err(failed(error)),
            };
            applied.gaps.extend(judge(grant, missed)?);
        }
        for (root, sid) in &roots {
            // What this misses only stays protected, and the next run tries again.
            let _ = repositories::free_former(&self.walk(Intent::Edit), plan, (root, sid));
        }
        Ok(applied)
    }

    pub(crate) fn check_volumes(&self, plan: &Plan) -> Result<()> {
        let workspace = (!plan.is_full_access()).then_some(&plan.policy.workspace);
        let mut paths = workspace.into_iter().chain(plan.roots().map(|root| &root.path));
        paths.try_for_each(|path| self.check_volume(path))
    }

    fn check_volume(&self, path: &Path) -> Result<()> {
        let why =
            match self.journal.fs.volume(path).map_err(cannot("examine the drive of", path))? {
                Volume::Suitable => return Ok(()),
                Volume::Remote => {
                    "a network, mapped or WSL drive, where a local token limits nothing"
                }
                Volume::WithoutAcls => "a drive without access lists (FAT, exFAT or a cloud drive)",
            };
        Err(Error::refused(
            format!("{} is on {why}", shown(path)),
            "move it to a local NTFS or ReFS drive; inside WSL, use Hedgerow for Linux",
        ))
    }

    fn walk(&self, intent: Intent) -> Walk<'_, F> {
        Walk { journal: self.journal, intent, progress: self.progress }
    }

    fn record(&self, grant: &Grant, rules: &[Sid], facts: Facts) -> Record {
        Record {
            version: journal::VERSION,
            path: grant.path.clone(),
            identity: facts.identity,
            entries: grant.entries(self.who, rules, facts.is_folder()),
            is_leased: grant.is_leased,
            is_complete: false,
            missed: None,
            guards_hard_links: grant.kind == Kind::Write,
        }
    }

    /// Whether some policy has had the object as a root, and its walk has come through.
    fn was_root(&self, path: &Path, facts: Facts, descriptor: &Descriptor) -> bool {
        let root = Grant::new(path, Kind::Write);
        let mut rights = descriptor.entries().iter().filter(|entry| entry.is_rules_right());
        rights.any(|entry| {
            let record = self.record(&root, std::slice::from_ref(&entry.sid), facts);
            descriptor.holds(&record.entries)
                && matches!(
                    self.journal.record(&self.journal.file_of(&record)),
                    Stored::Sound(Record { is_complete: true, .. })
                )
        })
    }

    fn is_needed(&self, grant: &Grant, facts: Facts, descriptor: &Descriptor) -> bool {
        let Some(accounts) = &self.who.accounts else { return true };
        match grant.kind {
            // An inherited entry of ours may be one whose walk has not come through yet.
            Kind::Read => {
                let mut unaided = descriptor.clone();
                unaided.remove(|entry| entry.sid == accounts.group);
                !accounts.can_read_tree(&unaided, facts.is_folder())
                    && !self.was_root(&grant.path, facts, descriptor)
            }
            // Where the entry is ours, its record still has to be checked.
            Kind::Pass => {
                descriptor.holds(&self.record(grant, &[], facts).entries)
                    || !accounts.can_read_unhidden(descriptor)
            }
            // Background grants spare credentials, but know nothing of this run's own rules.
            Kind::Hide => grant.is_asked || accounts.can_read_unhidden(descriptor),
            _ => true,
        }
    }

    /// Returns the paths that it could not reach.
    fn apply_one(
        &self,
        plan: &Plan,
        grant: &Grant,
        record: Record,
        descriptor: &Descriptor,
        leases: &mut Vec<F::Lock>,
    ) -> io::Result<Vec<PathBuf>> {
        let none = PathList::default();
        let credentials = if grant.kind.is_denial() { &none } else { &*plan.credentials };
        let credentials = Credentials::below(self.journal.fs, &grant.path, credentials);
        let mut missed = self.ensure(grant, record, descriptor, &credentials, leases)?;
        if grant.kind == Kind::Hide {
            missed.extend(self.hide_exposed(plan, grant, leases)?);
        }
        Ok(missed)
    }

    /// Records and writes `record`'s entries, unless the journal and `descriptor` both say that
    /// they are in place. Returns the paths that they do not reach.
    fn ensure(
        &self,
        grant: &Grant,
        record: Record,
        descriptor: &Descriptor,
        credentials: &Credentials<F>,
        leases: &mut Vec<F::Lock>,
    ) -> io::Result<Vec<PathBuf>> {
        let journal = self.journal;
        if descriptor.dacl.is_none() {
            return Ok(Vec::from_iter(grant.kind.is_denial().then_some(record.path)));
        }
        if record.is_leased {
            leases.push(journal.lock(&Journal::<F>::lease_lock(&record), Locking::Shared)?);
        }
        let file = journal.file_of(&record);
        match journal.record(&file) {
            Stored::Sound(stored) if stored.identity != record.identity => self.trace(stored)?,
            // What stops a run is looked at again, since the user may have seen to it.
            Stored::Sound(Record { is_complete: true, missed, guards_hard_links, .. })
                if descriptor.holds(&record.entries)
                    && guards_hard_links == record.guards_hard_links
                    && !(missed.is_some() && grant.is_strict()) =>
            {
                return Ok(Vec::from_iter(missed.map(PathBuf::from)));
            }
            Stored::Damaged => {
                let path = shown(&record.path);
                (self.progress)(&format!("rebuilding the damaged record of {path}"));
            }
            _ => {}
        }
        match journal.fs.open(&record.path, Intent::Edit) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(vec![record.path]);
            }
            opened => drop(opened?),
        }
        journal.store(&file, &record)?;
        let missed = match grant.kind {
            Kind::Protect => self.protect_tree(grant, &record)?,
            _ => self.spread(grant, &record, credentials)?,
        };
        let first = missed.first().map(|path| path.to_string_lossy().into_owned());
        journal.store(&file, &Record { is_complete: true, missed: first, ..record })?;
        Ok(missed)
    }

    /// Keeps `replaced` on record if its object has only moved, taking the entries along.
    fn trace(&self, replaced: Record) -> io::Result<()> {
        match if_present(self.journal.fs.locate(&replaced.path, replaced.identity)) {
            Ok(Some(path)) => self.journal.enter(&Record { path, is_complete: false, ..replaced }),
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
            _ => Ok(()),
        }
    }

    fn spread(
        &self,
        grant: &Grant,
        record: &Record,
        credentials: &Credentials<F>,
    ) -> io::Result<Vec<PathBuf>> {
        let mut links = HardLinks::default();
        let refused = self.walk(Intent::Edit).run(&record.path, |mut visit| {
            if visit.parent.is_none() {
                visit.descriptor.add(&record.entries);
            } else if credentials.holds(visit.path, visit.facts)? {
                return Ok(Children::Skip);
            } else if record.guards_hard_links && visit.facts.has_other_names() {
                links.meet(visit.path, visit.facts);
                return Ok(Children::Skip);
            }
            Ok(hand_down(&mut visit, &record.entries))
        })?;
        let guard = LinkGuard { walk: self.walk(Intent::Edit), who: self.who, root: grant, record };
        guard.grant_inner(&links)?;
        guard.guard_outer(&links)?;
        Ok(refused)
    }
}

fn refuse_as_root(path: &Path, facts: Facts) -> Result<()> {
    let (what, remedy) = match facts.shape {
        _ if facts.has_other_names() => {
            ("has a hard link, whose name would become writable too", "replace it by a copy")
        }
        Shape::File | Shape::Folder => return Ok(()),
        Shape::Link => ("has just become a link", "find out what changed it"),
        Shape::Placeholder => {
            ("is kept only in the cloud", "choose \"Always keep on this device\"")
        }
    };
    Err(Error::refused(format!("{} {what}", shown(path)), remedy))
}

/// Decides what it means for the run that `grant` did not reach `missed`.
fn judge(grant: &Grant, missed: Vec<PathBuf>) -> Result<Option<(Kind, PathBuf)>> {
    let is_unusable =
        matches!(grant.kind, Kind::Write | Kind::Reveal) && missed.contains(&grant.path);
    let is_fatal = is_unusable || grant.is_strict();
    match missed.into_iter().next() {
        Some(path) if is_fatal => Err(Error::refused(
            format!(
                "cannot apply the rule for {}: the permissions of {} are not yours to edit, or override it",
                shown(&grant.path),
                shown(&path)
            ),
            "reset them (`takeown /r /f FOLDER`, then `icacls FOLDER /reset /t`), or drop the rule",
        )),
        first => Ok(first.map(|path| (grant.kind, path))),
    }
}
