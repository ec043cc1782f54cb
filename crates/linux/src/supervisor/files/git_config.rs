//! Replacing a repository's protected configuration, as git does by renaming `config.lock`.
//!
//! The command may still hold the new file open. So its content is read once, judged, and written
//! to a draft that no command may touch, which then takes the configuration's place.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hedgerow_policy::{Use, objection_to_config};
use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::changes::Coming;
use super::own_copy::passing_name;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, Location};
use crate::supervisor::reply::Reply;
use crate::supervisor::run::SupervisedRun;

/// As much as a run accepts when it starts.
const LARGEST_CONFIG: u64 = 16 << 20;
/// What follows `config` in a draft's name, as [`passing_name`] starts.
const DRAFT_MARK: &[u8] = b".hedgerow-";

impl SupervisedRun {
    /// Whether `path` is a vetted configuration or a draft of one, in any case of letters.
    pub(super) fn keeps_for_vetting(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes();
        self.limits().vetted_configs.iter().any(|config| {
            let config = config.as_os_str().as_bytes();
            path.split_at_checked(config.len()).is_some_and(|(start, rest)| {
                let mark = &rest[..rest.len().min(DRAFT_MARK.len())];
                start.eq_ignore_ascii_case(config)
                    && (rest.is_empty() || mark.eq_ignore_ascii_case(DRAFT_MARK))
            })
        })
    }

    fn vets(&self, path: &Path) -> bool {
        self.limits().vetted_configs.iter().any(|config| config == path)
    }
}

impl Call<'_> {
    /// Whether some run vets what is put at `location`, and no other forbids that.
    pub(super) fn is_vetted(&self, location: &Location) -> bool {
        location.path().is_some_and(|path| {
            let lets = |run: &SupervisedRun| {
                run.vets(path) || run.limits().rules.allows(Use::Replace, path)
            };
            self.runs.iter().any(|run| run.vets(path)) && self.runs.iter().all(|run| lets(run))
        })
    }

    /// `git init` tries this change, and would conclude that no file can be made executable.
    pub(super) fn is_gits_mode_probe(
        &self,
        location: &Location,
        facts: &Facts,
        mode: Mode,
    ) -> bool {
        (mode ^ facts.mode) & Mode::from(0o7677) == Mode::empty()
            && facts.kind.is_file()
            && self.is_vetted(location)
    }

    /// Does what renaming the permitted `from` to the vetted `to` would.
    pub(super) fn install_config(&self, from: &Entry, to: &Entry) -> Result<Reply> {
        let (new, facts) = self.content_of(from)?;
        let (old, mode) = match self.content_of(to) {
            Ok((old, facts)) => (old, facts.mode),
            Err(Errno::NOENT) => (Vec::new(), facts.mode),
            Err(errno) => return Err(errno),
        };
        if let Some(objection) = objection_to_config(&old, &new, self.is_runs_own(&to.location)) {
            self.report_objection(&to.location, &objection);
            return Err(Errno::ACCESS);
        }
        self.before_change(&from.location, Coming::Removal);
        self.before_change(&to.location, Coming::Write);
        self.perform(|| {
            replace(&to.folder, to.bare_name(), &new, mode & Mode::from(0o777))?;
            fs::unlinkat(&from.folder, from.bare_name(), AtFlags::empty())
        })?;
        Ok(Reply::Value(0))
    }

    /// Whether the repository of this configuration did not exist when any of the runs began.
    fn is_runs_own(&self, config: &Location) -> bool {
        let was_absent = |run: &SupervisedRun, path: &Path| {
            let rule = run.limits().rules.closest(path);
            !run.vets(path) || rule.is_some_and(|rule| rule.entry == hedgerow_policy::Entry::Absent)
        };
        config.path().is_some_and(|path| self.runs.iter().all(|run| was_absent(run, path)))
    }

    fn content_of(&self, entry: &Entry) -> Result<(Vec<u8>, Facts)> {
        let (handle, facts) = entry.handle()?;
        if !facts.kind.is_file() {
            return Err(Errno::ACCESS);
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(self.handles.reopen(&handle, flags)?);
        let mut content = Vec::new();
        let length = file.take(LARGEST_CONFIG + 1).read_to_end(&mut content).map_err(errno_of)?;
        if length as u64 > LARGEST_CONFIG { Err(Errno::FBIG) } else { Ok((content, facts)) }
    }

    fn report_objection(&self, config: &Location, objection: &str) {
        if let Some(path) = config.path()
            && let Some(depth) = self.runs.iter().position(|run| run.vets(path))
            && let Some(mut denial) = self.runs[depth].limits().rules.denial(Use::Replace, path)
        {
            denial.rule = format!("protected: {objection}");
            self.report(depth, &denial);
        }
    }
}

fn replace(folder: &OwnedFd, name: &[u8], content: &[u8], mode: Mode) -> Result<()> {
    let draft = [name, passing_name().as_bytes()].concat();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(folder, &draft[..], flags, Mode::RUSR)?);
    let written = file.write_all(content).map_err(errno_of).and_then(|()| fs::fchmod(&file, mode));
    written.and_then(|()| fs::renameat(folder, &draft[..], folder, name)).inspect_err(|_| {
        // The caller is told of the first failure.
        let _ = fs::unlinkat(folder, &draft[..], AtFlags::empty());
    })
}

fn errno_of(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
