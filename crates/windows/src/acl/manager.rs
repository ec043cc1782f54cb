//! What happens to the file system before a run, after it, and at uninstall.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use hedgerow_backend::{Guarantees, Level};
use hedgerow_policy::text::shown;
use hedgerow_policy::{Denial, Error, PathRules, Result};

use super::ownership::{AskOwner, Pledge, Steward};
use super::undo::{Inventory, end_leases, first_of};
use super::{Granter, Journal, helpers, reading};
use crate::file_system::{FileSystem, Locking, cannot, if_present};
use crate::plan::{Kind, Plan, Principals};
use crate::security::Sid;

/// Runs share this lock, and uninstall takes it whole.
const IN_USE: &str = "in-use";
/// Exists once uninstall has stopped at files that it could not take back.
const WARNED: &str = "warned";

pub(crate) struct AclManager<'a, F> {
    pub(crate) journal: &'a Journal<'a, F>,
    /// With the accounts if there are any, whichever back end is in use.
    pub(crate) enrolled: &'a Principals,
    pub(crate) ask_owner: AskOwner<'a>,
    pub(crate) progress: &'a dyn Fn(&str),
}

/// A run whose entries are in place.
pub(crate) struct Prepared<Lock> {
    /// The restricting SIDs of its rules.
    pub(crate) rules: Vec<Sid>,
    pub(crate) guarantees: Guarantees,
    /// What runs that died had left at protected paths.
    pub(crate) leftovers: Vec<Denial>,
    pledge: Pledge<Lock>,
    leases: Vec<Lock>,
    _in_use: Lock,
}

impl<Lock> Prepared<Lock> {
    /// The folders in which a sandbox account may create files.
    pub(crate) fn shared_roots(&self) -> &[PathBuf] {
        &self.pledge.duties.roots
    }
}

impl<F: FileSystem> AclManager<'_, F> {
    /// Clears up after runs that died, and applies `plan` for the one called `run`.
    pub(crate) fn prepare(&mut self, plan: &Plan, run: &str) -> Result<Prepared<F::Lock>> {
        let (journal, folder) = (self.journal, self.journal.path(""));
        let failed = cannot("update the journal in", &folder);
        let in_use = journal.lock(IN_USE, Locking::Shared).map_err(&failed)?;
        let mut leftovers = Vec::new();
        for pledge in Pledge::abandoned(journal, self.progress).map_err(&failed)? {
            (self.progress)("clearing up after a run that was cut short");
            let everything = pledge.duties.roots.iter().cloned().collect();
            if let Err(error) = self.settle(pledge, everything, &plan.policy.paths, &mut leftovers)
            {
                (self.progress)(&format!("that is left to a later run: {error}"));
            }
        }
        match self.grant(plan, run, in_use) {
            Ok(prepared) => Ok(Prepared { leftovers, ..prepared }),
            Err(error) => {
                self.tell_of(&leftovers);
                // If this fails too, the next run does it.
                let _ = end_leases(journal);
                Err(error)
            }
        }
    }

    fn grant(&self, plan: &Plan, run: &str, in_use: F::Lock) -> Result<Prepared<F::Lock>> {
        let (journal, folder) = (self.journal, self.journal.path(""));
        let failed = cannot("update the journal in", &folder);
        end_leases(journal).map_err(&failed)?;

        // Without the note, setup only asks for a fresh copy of them.
        let _ = helpers::vouch(journal, plan);
        let who = self.enrolled.under(plan);
        let applied = Granter { journal, who: &who, progress: self.progress }.apply(plan)?;
        let mut guarantees = plan.guarantees();
        for (kind, path) in &applied.gaps {
            let guarantee = match kind {
                Kind::Protect | Kind::Pin => &mut guarantees.protected,
                Kind::Hide => &mut guarantees.hidden,
                _ => continue,
            };
            guarantee
                .lower(Level::Partial, &format!("{} could not be given an entry", shown(path)));
        }
        let roots = plan.roots().filter(|_| plan.is_elevated).map(|root| root.path.clone());
        let pledge =
            Pledge::make(journal, run, roots.collect(), applied.absent).map_err(&failed)?;
        let (rules, leases) = (applied.rules, applied.leases);
        Ok(Prepared { rules, guarantees, leftovers: Vec::new(), pledge, leases, _in_use: in_use })
    }

    /// Clears up once the command is gone. It created files only in and below `changed`. What
    /// it left at protected paths goes into `found`, even if a later step fails.
    pub(crate) fn clear_up(
        &mut self,
        prepared: Prepared<F::Lock>,
        changed: BTreeSet<PathBuf>,
        rules: &PathRules,
        found: &mut Vec<Denial>,
    ) -> io::Result<()> {
        let settled = self.settle(prepared.pledge, changed, rules, found);
        drop(prepared.leases);
        end_leases(self.journal).and(settled)
    }

    fn settle(
        &mut self,
        pledge: Pledge<F::Lock>,
        mut changed: BTreeSet<PathBuf>,
        rules: &PathRules,
        found: &mut Vec<Denial>,
    ) -> io::Result<()> {
        // First, while the owner still shows who made what.
        found.extend(self.steward().review(&pledge.duties.absent, rules, &mut changed));
        let stuck = self.steward().reclaim(changed)?;
        if let Some(path) = stuck.first() {
            (self.progress)(&format!("could not take back {}: use `takeown`", shown(path)));
        }
        pledge.conclude(self.journal, stuck)
    }

    /// Takes back every file and removes every entry, while the accounts still exist. Then it
    /// calls `remove_setup`, even if some entry would not go.
    pub(crate) fn undo_all(
        &mut self,
        dry_run: bool,
        remove_setup: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (journal, folder, progress) = (self.journal, self.journal.path(""), self.progress);
        let who = self.enrolled;
        let remove_entries = || Inventory::take(journal)?.remove(journal, who, dry_run, progress);
        if dry_run {
            return first_of([remove_entries(), remove_setup()], progress);
        }
        let failed = cannot("update the journal in", &folder);
        let _alone = journal.lock_if_free(IN_USE).map_err(&failed)?.ok_or_else(|| {
            Error::refused("a confined command is still running", "let it end, and uninstall again")
        })?;
        let no_reading = reading::stop(journal, progress).map_err(&failed);
        // Their owner is about to go. But they may be anyone's, so this must not block for ever.
        let (taken_back, warning) = (self.take_back_all(), journal.path(WARNED));
        let was_warned = if_present(journal.fs.remove(&warning)).map(|removed| removed.is_some());
        if let Err(error) = taken_back {
            if !matches!(was_warned, Ok(true)) && journal.fs.write(&warning, b"").is_ok() {
                return Err(error.with_remedy(
                    "take those files over or delete them, or just uninstall again to leave them as they are",
                ));
            }
            progress(&format!("note: {}", error.reason()));
        }
        let removed = no_reading.as_ref().map_err(Error::clone).and_then(|_| remove_entries());
        first_of([removed, remove_setup(), was_warned.map(drop).map_err(&failed)], progress)
    }

    fn take_back_all(&mut self) -> Result<()> {
        let journal = self.journal;
        let failed = |error| Error::system("take back the accounts' files", error);
        // Twice, since the first time may leave a note of what to try again.
        for _ in 0..2 {
            for pledge in Pledge::abandoned(journal, self.progress).map_err(failed)? {
                let (everything, mut found) =
                    (pledge.duties.roots.iter().cloned().collect(), Vec::new());
                let settled = self.settle(pledge, everything, &PathRules::default(), &mut found);
                self.tell_of(&found);
                settled.map_err(failed)?;
            }
        }
        let roots = Inventory::take(journal)?.shared_roots(journal.fs).map_err(failed)?;
        let mut stuck = Vec::new();
        for root in BTreeSet::from_iter(roots) {
            (self.progress)(&format!("looking for the accounts' files in {}", shown(&root)));
            stuck.extend(self.steward().reclaim([root].into()).map_err(failed)?);
        }
        for path in &stuck {
            (self.progress)(&format!("could not take back {}: use `takeown`", shown(path)));
        }
        match stuck.is_empty() {
            true => Ok(()),
            false => Err(Error::refused(
                "a sandbox account may still own files, which only an administrator could open later",
                "take them over or delete them",
            )),
        }
    }

    /// For when there is no report to put them in.
    fn tell_of(&self, leftovers: &[Denial]) {
        for Denial { target, rule, .. } in leftovers {
            (self.progress)(&format!("{}: {rule}", shown(target.as_ref())));
        }
    }

    fn steward(&mut self) -> Steward<'_, F> {
        Steward::new(self.journal, self.enrolled, &mut *self.ask_owner)
    }
}
