//! Carrying out an undo's steps. Each path changes in one call, so a kill leaves none half done.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions};

use crate::contents::Contents;
use crate::state::{Rights, Stamp, State};
use crate::steps::{Step, Steps};
use crate::system;

const CHANGED: &str = "it changed while the undo ran";

fn draft_name(id: &str) -> OsString {
    format!(".hedgerow-{id}").into()
}

/// Removes what the interrupted undo `id` may have left beside `path`.
pub(crate) fn remove_draft(contents: &Contents, path: &OsStr, id: &str) {
    let place = contents.workspace.place(path);
    let _ = place.and_then(|(folder, _)| folder.remove_file_or_symlink(draft_name(id)));
}

pub(crate) fn set_rights(contents: &Contents, path: &OsStr, rights: Rights) -> io::Result<()> {
    let (folder, name) = contents.workspace.place(path)?;
    if folder.symlink_metadata(name)?.is_symlink() {
        return Err(io::Error::other(CHANGED));
    }
    system::set_rights(&folder, name, rights)
}

/// Returns the paths that failed, each with its error.
pub(crate) fn apply(contents: &Contents, steps: &Steps, id: &str) -> HashMap<OsString, io::Error> {
    let mut restorer = Restorer { contents, draft: draft_name(id), written: HashMap::new() };
    let mut failed = HashMap::new();
    let mut pass = |is_upward: bool, act: &mut dyn FnMut(&OsStr, &Step) -> io::Result<()>| {
        let mut order: Vec<_> = steps.iter().collect();
        if is_upward {
            order.reverse();
        }
        for (path, step) in order {
            if !failed.contains_key(path)
                && let Err(error) = act(path, step)
            {
                failed.insert(path.clone(), error);
            }
        }
    };
    pass(false, &mut |path, step| restorer.remove_file(path, step));
    // Early where it can be, since a disk that ignores case may need the name for another folder.
    let mut removed = HashSet::new();
    pass(true, &mut |path, step| {
        removed.extend(restorer.remove_folder(path, step).is_ok().then(|| path.to_owned()));
        Ok(())
    });
    pass(false, &mut |path, step| restorer.make_folder(path, step));
    pass(false, &mut |path, step| restorer.carry(path, step));
    pass(true, &mut |path, step| match removed.contains(path) {
        true => Ok(()),
        false => restorer.remove_folder(path, step),
    });
    pass(false, &mut |path, step| restorer.write(path, step));
    pass(true, &mut |path, step| match step.wanted {
        State::Folder { rights, .. } => set_rights(contents, path, rights),
        _ => Ok(()),
    });
    failed
}

struct Restorer<'a> {
    contents: &'a Contents,
    draft: OsString,
    /// Where each file that had several names has been put.
    written: HashMap<Stamp, OsString>,
}

impl Restorer<'_> {
    /// Does `act` in the folder of `path`, which is made writable meanwhile if it is not.
    fn beside(&self, path: &OsStr, act: impl Fn(&Dir, &OsStr) -> io::Result<()>) -> io::Result<()> {
        let (folder, name) = self.contents.workspace.place(path)?;
        let rights = system::rights(&folder.dir_metadata()?);
        let parent = Path::new(path).parent().unwrap_or(Path::new("")).as_os_str();
        let lent = Rights { mode: rights.mode | 0o700, ..rights };
        let is_lent = lent != rights && set_rights(self.contents, parent, lent).is_ok();
        let outcome = act(&folder, name);
        if is_lent { outcome.and(set_rights(self.contents, parent, rights)) } else { outcome }
    }

    /// Fails if someone has changed `path` since what was there was kept.
    fn give_up(&self, path: &OsStr, expected: &State) -> io::Result<()> {
        let current = self.contents.workspace.observe(path)?;
        // Removing one of its names changes the time of a file or a link under the others.
        let is_same = match (&current, expected) {
            (State::File { stamp: a, .. }, State::File { stamp: b, .. }) => {
                a.lasting() == b.lasting()
            }
            (State::Link { target: a, .. }, State::Link { target: b, .. }) => a == b,
            (a, b) => a == b,
        };
        if !is_same {
            return Err(io::Error::other(CHANGED));
        }
        // Windows neither removes nor replaces a read-only file.
        if let (true, Some(rights)) = (cfg!(windows), current.rights()) {
            let (folder, name) = self.contents.workspace.place(path)?;
            system::set_rights(&folder, name, Rights { mode: 0o644, ..rights })?;
        }
        Ok(())
    }

    fn remove_file(&self, path: &OsStr, step: &Step) -> io::Result<()> {
        let Step { current, wanted, .. } = step;
        let is_file = *current != State::Absent && !current.is_folder();
        if is_file && !step.is_carried_off && (*wanted == State::Absent || wanted.is_folder()) {
            self.give_up(path, current)?;
            self.beside(path, |folder, name| folder.remove_file_or_symlink(name))?;
        }
        Ok(())
    }

    fn make_folder(&self, path: &OsStr, step: &Step) -> io::Result<()> {
        match step.wanted {
            State::Folder { rights, .. } if !step.current.is_folder() => {
                self.beside(path, |folder, name| {
                    let mode = rights.mode | 0o700;
                    system::make_folder(folder, name, mode)?;
                    system::set_rights(folder, name, Rights { mode, ..rights })
                })
            }
            _ => Ok(()),
        }
    }

    fn carry(&self, path: &OsStr, step: &Step) -> io::Result<()> {
        let Some(source) = &step.source else { return Ok(()) };
        self.give_up(path, &State::Absent)?;
        self.beside(source, |from, old| self.beside(path, |to, new| from.rename(old, to, new)))
    }

    fn remove_folder(&self, path: &OsStr, step: &Step) -> io::Result<()> {
        if step.current.is_folder() && !step.wanted.is_folder() && !step.is_carried_off {
            self.beside(path, |folder, name| folder.remove_dir(name))?;
        }
        Ok(())
    }

    fn write(&mut self, path: &OsStr, step: &Step) -> io::Result<()> {
        if step.source.is_some() || !matches!(step.wanted, State::File { .. } | State::Link { .. })
        {
            return Ok(());
        }
        if let Some(rights) = step.wanted.rights().filter(|_| step.is_in_place(self.contents)) {
            return set_rights(self.contents, path, rights);
        }
        let replaced = if step.current.is_folder() { &State::Absent } else { &step.current };
        self.beside(path, |folder, name| {
            let placed = self
                .make_draft(folder, path, step)
                .and_then(|()| self.give_up(path, replaced))
                .and_then(|()| folder.rename(&self.draft, folder, name));
            placed.inspect_err(|_| drop(folder.remove_file_or_symlink(&self.draft)))
        })?;
        if let State::File { stamp, has_other_names: true, .. } = step.wanted {
            self.written.insert(stamp.lasting(), path.into());
        }
        Ok(())
    }

    fn make_draft(&self, folder: &Dir, path: &OsStr, step: &Step) -> io::Result<()> {
        let workspace = &self.contents.workspace;
        let (rights, stamp) = match &step.wanted {
            State::File { rights, stamp, .. } => (*rights, stamp),
            State::Link { target, .. } => {
                let parent = workspace.path.join(path).with_file_name("");
                return system::make_link(folder, &self.draft, target.as_ref(), &parent);
            }
            _ => return Ok(()),
        };
        if let Some(Ok((other, name))) =
            self.written.get(&stamp.lasting()).map(|it| workspace.place(it))
            && other.hard_link(name, folder, &self.draft).is_ok()
        {
            return Ok(());
        }
        let mut kept = self.contents.read(path, stamp).ok_or(ErrorKind::NotFound)?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut draft =
            folder.open_with(&self.draft, options.write(true).create_new(true))?.into_std();
        io::copy(&mut kept, &mut draft)?;
        // A file that replaces another keeps the present time, or a build would overlook it.
        if step.current == State::Absent {
            draft.set_modified(
                UNIX_EPOCH + Duration::from_nanos(stamp.modified.max(0).cast_unsigned()),
            )?;
        }
        drop(draft);
        system::set_rights(folder, &self.draft, rights)
    }
}
