//! Telling whether a file is *shared*: whether it has a name that the command may not write to.
//!
//! pnpm and uv link a project's files to a store that all projects use. Changing such a file would
//! change them all.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use hedgerow_policy::{Access, Use};
use rustix::fs::OFlags;
use rustix::io::Result;

use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, FileKey, Location, open_plainly};

impl Call<'_> {
    /// False if the file is surely not shared, which costs no system call.
    pub(super) fn may_be_shared(&self, facts: &Facts) -> bool {
        let run = self.innermost();
        let is_vouched_for =
            || run.owned().unshared.get(&facts.key()).is_some_and(|most| facts.links <= *most);
        facts.kind.is_file()
            && facts.links > 0
            && (facts.links > 1 || self.links.suspects().contains(&facts.key()))
            && !is_vouched_for()
            && run.limits().rules.access("/".as_ref()) != Access::Write
    }

    /// Like [`Self::may_be_shared`], for a file that is about to lose or gain a name.
    pub(super) fn keep_in_mind(&self, facts: &Facts) -> bool {
        let may_be_shared = self.may_be_shared(facts);
        if may_be_shared {
            self.links.suspects().insert(facts.key());
        }
        may_be_shared
    }

    /// Notes that the command may write to each of the `names` that the file has, or is about to.
    /// Without this note, they would be searched for.
    pub(super) fn note_unshared(&self, file: FileKey, names: u32) {
        for run in self.runs {
            let unshared = &mut run.owned().unshared;
            let most = unshared.entry(file).or_default();
            *most = names.max(*most);
        }
    }

    /// The `file`, if it has several names and their number has been noted. Removing one of them is
    /// not left to the kernel, which would not tell whether it had succeeded.
    pub(super) fn counted(&self, file: impl FnOnce() -> Result<Facts>) -> Option<Facts> {
        let is_any_noted = self.runs.iter().any(|run| !run.owned().unshared.is_empty());
        let facts = is_any_noted.then(file)?.ok().filter(|facts| facts.links > 1)?;
        self.runs.iter().any(|run| run.owned().unshared.contains_key(&facts.key())).then_some(facts)
    }

    /// Notes that a `counted` file has lost a name, so that no later one passes for it.
    pub(super) fn note_lost_name(&self, counted: Option<Facts>) {
        let Some(facts) = counted else { return };
        for run in self.runs {
            if let Some(most) = run.owned().unshared.get_mut(&facts.key()) {
                *most = facts.links.min(*most).saturating_sub(1);
            }
        }
    }

    /// Where the file may have names in the roots, starting with `known`.
    pub(super) fn likely_names(&self, facts: &Facts, known: Option<&Path>) -> Vec<PathBuf> {
        let mut names: Vec<PathBuf> = known.map(Path::to_owned).into_iter().collect();
        if facts.links > 1 || self.names_among(&names, facts).is_empty() {
            let (run, new_names) = (self.innermost(), self.links.new_names.load(Ordering::Relaxed));
            names.extend(run.census().names_of(facts.identity, &run.limits().rules, new_names));
        }
        names
    }

    /// Those of `paths` that name the file and may be written to, each entry once.
    pub(super) fn names_among(&self, paths: &[PathBuf], facts: &Facts) -> Vec<Entry> {
        let mut seen = HashSet::new();
        let mut is_another = |entry: &Entry| {
            // A file system may ignore case.
            let name = String::from_utf8_lossy(&entry.name).to_lowercase();
            entry.facts().is_ok_and(|named| named.identity == facts.identity)
                && Facts::of(&entry.folder).is_ok_and(|it| seen.insert((it.identity, name)))
        };
        let entries = paths.iter().filter_map(|path| entry_at(path));
        entries.filter(|it| self.allows(Use::Modify, &it.location) && is_another(it)).collect()
    }
}

pub(super) fn entry_at(path: &Path) -> Option<Entry> {
    let folder: OwnedFd = open_plainly(path.parent()?, OFlags::DIRECTORY).ok()?;
    let name = path.file_name()?.as_bytes().to_vec();
    Some(Entry { folder, name, location: Location::Inside(path.to_owned()), is_plain: true })
}
