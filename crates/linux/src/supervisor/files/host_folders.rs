//! The folders that a run without mounts shares with the host: `/dev/shm`, `/tmp` and `/var/tmp`.
//!
//! A command may add entries there and change those, but not the host's.

use std::ffi::OsStr;
use std::path::Path;

use hedgerow_policy::{Access, Action, Denial};
use rustix::fs::CWD;
use rustix::io::{Errno, Result};

use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts};
use crate::supervisor::run::{SHARED_MEMORY, SupervisedRun};
use crate::supervisor::temp_entries::TempEntries;

impl SupervisedRun {
    pub(super) fn shares_folder(&self, folder: &Path) -> bool {
        let limits = self.limits();
        (limits.shares_host && folder == Path::new(SHARED_MEMORY))
            || limits.temp_stores.iter().any(|store| store.folder == folder)
    }

    /// Whether `path` lies in such a folder, and is the run's own or still free.
    pub(super) fn is_own_in_shared_folder(&self, path: &Path) -> bool {
        let (rules, stores) = (&self.limits().rules, &self.limits().temp_stores);
        let in_memory = || {
            let name = path.strip_prefix(SHARED_MEMORY).ok()?.iter().next()?;
            let is_unruled = rules.closest(path).is_none() && !rules.guards_below(path);
            is_unruled.then_some((Path::new(SHARED_MEMORY), name))
        };
        let in_temp = stores.iter().find_map(|it| Some((&*it.folder, it.open_name(path, rules)?)));
        let Some((folder, name)) = in_temp.or_else(in_memory) else { return false };
        let look = || Facts::at(CWD, folder.join(name));
        match (look(), self.temp_entries_in(folder)) {
            // It may have been removed meanwhile, and its mark with it.
            (Ok(_), Some(entries)) => entries.owns(name) || look().is_err() || entries.owns(name),
            (Ok(facts), None) => self.owned().in_shared_folders.contains(&facts.key()),
            (Err(errno), _) => errno == Errno::NOENT,
        }
    }
}

impl Call<'_> {
    /// Runs `put`, which puts something at each of the permitted `entries`, and notes those that
    /// are directly in such a folder as the run's own.
    pub(crate) fn claiming<T>(
        &self,
        entries: &[&Entry],
        put: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let in_temp = || entries.iter().filter_map(|entry| Some((self.in_temp(entry)?, *entry)));
        let is_used = |all: &&TempEntries| in_temp().any(|((one, _), _)| std::ptr::eq(one, *all));
        let used = self.runs[0].temp_entries.iter().filter(is_used);
        let _held = used.map(TempEntries::hold_marks).collect::<Result<Vec<_>>>()?;
        // The host may have taken the name since it was found free.
        if in_temp().any(|((temp, name), it)| it.facts().is_ok() && !temp.store.is_marked(name)) {
            return Err(Errno::EXIST);
        }
        let result = put()?;
        for entry in entries {
            self.claim(entry)?;
        }
        Ok(result)
    }

    fn claim(&self, entry: &Entry) -> Result<()> {
        let Some(folder) = entry.location.path().and_then(Path::parent) else { return Ok(()) };
        for run in self.runs.iter().filter(|run| {
            run.shares_folder(folder) && run.limits().rules.access(folder) != Access::Write
        }) {
            let Ok(facts) = entry.facts() else { break };
            match self.in_temp(entry).filter(|_| !run.temp_entries.is_empty()) {
                // A racing command has put it in place of what was checked.
                Some(_) if facts.kind.is_symlink() => {
                    rustix::fs::unlinkat(
                        &entry.folder,
                        entry.bare_name(),
                        rustix::fs::AtFlags::empty(),
                    )?;
                    return Err(Errno::ACCESS);
                }
                Some((temp, name)) => temp.mark(name, &temp.store.folder.join(name))?,
                None => _ = run.owned().in_shared_folders.insert(facts.key()),
            }
        }
        Ok(())
    }

    /// Notes that what was at `entry` has gone.
    pub(super) fn release(&self, entry: &Entry) {
        self.in_temp(entry).iter().for_each(|(temp, name)| temp.forget(name));
    }

    pub(super) fn is_free_in_temp(&self, entry: &Entry) -> bool {
        self.in_temp(entry).is_some() && entry.facts().is_err()
    }

    /// Refuses a link directly in a temp folder of the host's, where programs outside write to
    /// fixed names without a look.
    pub(super) fn refuse_link_in_temp(
        &self,
        entry: &Entry,
        is_link: impl FnOnce() -> bool,
    ) -> Result<()> {
        let Some(path) = entry.location.path().filter(|_| self.in_temp(entry).is_some()) else {
            return Ok(());
        };
        if !is_link() {
            return Ok(());
        }
        let remedy = "none is safe: make the link in a folder there, or in $TMPDIR";
        let rule = "programs outside the sandbox would follow a link there";
        self.report(0, &Denial::new(Action::Write, path.to_string_lossy(), rule, remedy));
        Err(Errno::ACCESS)
    }

    /// The keeper of the temp folder that directly holds `entry`, and its name there.
    fn in_temp<'a>(&'a self, entry: &'a Entry) -> Option<(&'a TempEntries, &'a OsStr)> {
        let path = entry.location.path().filter(|_| !entry.is_dots())?;
        let temp = self.runs[0].temp_entries_in(path.parent()?)?;
        // A root there is the host's for good.
        self.runs[0].limits().rules.closest(path).is_none().then_some((temp, path.file_name()?))
    }
}
