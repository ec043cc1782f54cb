//! Whether a call may use a path, who is to carry it out, and the report if it may not.

use std::os::fd::OwnedFd;
use std::path::Path;

use hedgerow_policy::text::shell_word;
use hedgerow_policy::{Access, Action, Denial, Use};
use rustix::fs::{self, AtFlags, CWD};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use crate::supervisor::call::Call;
use crate::supervisor::handles::{Facts, Location};
use crate::supervisor::run::SupervisedRun;

impl Call<'_> {
    /// Refuses what some run forbids, and reports it unless `would_work` says that it would
    /// have failed anyway. `opened` is the file, if the call only opens it.
    pub(super) fn permit(
        &self,
        usage: Use,
        location: &Location,
        opened: Option<&Facts>,
        would_work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let forbids = |run: &SupervisedRun| {
            !allows(run, usage, location) && !lets_open(run, location, opened)
        };
        let Some(depth) = self.runs.iter().position(|run| forbids(run)) else {
            return Ok(());
        };
        let limits = self.runs[depth].limits();
        // A mask answers for itself, not for what it covers.
        if limits.shares_host || !self.hides(location) {
            would_work()?;
        }
        let denial = match location {
            Location::Inside(path) => limits.rules.denial(usage, path),
            Location::Foreign(path) => Some(outside(path)),
            Location::Nowhere => None,
        };
        denial.iter().for_each(|denial| self.report(depth, denial));
        Err(Errno::ACCESS)
    }

    /// Tells the run at `depth`, and those inside it.
    pub(crate) fn report(&self, depth: usize, denial: &Denial) {
        self.runs[depth..].iter().for_each(|run| run.report(denial));
    }

    pub(super) fn hides(&self, location: &Location) -> bool {
        let hides =
            |path| self.runs.iter().any(|run| run.limits().rules.access(path) == Access::Hidden);
        location.path().is_some_and(hides)
    }

    /// Whether every run allows this use, without a report if one does not.
    pub(super) fn allows(&self, usage: Use, location: &Location) -> bool {
        self.runs.iter().all(|run| allows(run, usage, location))
    }

    /// Whether every run lets the command open this file for writing, or add to this folder.
    pub(super) fn lets_write(&self, location: &Location, facts: &Facts) -> bool {
        self.runs.iter().all(|run| {
            allows(run, Use::Modify, location)
                || lets_open(run, location, Some(facts))
                || location.path().is_some_and(|path| run.shares_folder(path))
        })
    }

    /// Whether the kernel is to open the permitted file at `location` for writing. Landlock then
    /// lets it through, and stops whatever the caller may swap in.
    pub(super) fn leaves_opening_to_kernel(&self, location: &Location, facts: &Facts) -> bool {
        let is_granted = |run: &SupervisedRun| {
            matches!(location, Location::Nowhere)
                || lets_open(run, location, Some(facts))
                // A granted folder may have taken the path that a deleted file once had.
                || (facts.links > 0 && location.path().and_then(|it| run.grant_over(it)).is_some())
        };
        !self.can_act_for_caller() || self.runs.iter().all(|run| is_granted(run))
    }

    /// Whether the file's own permissions let the command write to it.
    pub(super) fn may_write(&self, file: &OwnedFd) -> Result<()> {
        match fs::accessat(
            &self.handles.own,
            DecInt::from_fd(file),
            fs::Access::WRITE_OK,
            AtFlags::EACCESS,
        ) {
            // The kernel looks at the mount last, and this one is the sandbox's.
            Err(Errno::ROFS) if !self.limits().shares_host => Ok(()),
            result => result,
        }
    }
}

fn allows(run: &SupervisedRun, usage: Use, location: &Location) -> bool {
    let limits = run.limits();
    match location {
        Location::Inside(path) if usage != Use::Read && run.keeps_for_vetting(path) => false,
        Location::Inside(path) => {
            limits.rules.allows(usage, path) || (limits.shares_host && is_own_shared(run, path))
        }
        Location::Foreign(_) => usage == Use::Read,
        Location::Nowhere => true,
    }
}

/// Whether `path` is the run's own, or still free, among what it shares with the host.
fn is_own_shared(run: &SupervisedRun, path: &Path) -> bool {
    run.is_own_in_shared_folder(path)
        || (path.starts_with("/dev/pts") && own_terminal(run, path).is_some())
}

/// The handle on the terminal at `path`, if the run made it.
pub(super) fn own_terminal(run: &SupervisedRun, path: &Path) -> Option<OwnedFd> {
    let named = Facts::at(CWD, path).ok()?.identity;
    let is_named = |handle: &&OwnedFd| {
        Facts::of(handle).is_ok_and(|held| held.links > 0 && held.identity == named)
    };
    run.owned().terminals.iter().find(is_named)?.try_clone().ok()
}

/// Whether the file is a permitted device or an inherited output, which may be opened anywhere.
fn lets_open(run: &SupervisedRun, location: &Location, opened: Option<&Facts>) -> bool {
    opened.is_some_and(|facts| {
        let is_listed =
            |path: &Path| run.limits().devices.iter().any(|device| path.starts_with(device));
        // An inherited `/dev/null` has the host's path.
        let is_device =
            matches!(location, Location::Inside(path) | Location::Foreign(path) if is_listed(path));
        (is_device && facts.kind.is_char_device()) || run.terms.inherited.contains(&facts.identity)
    })
}

fn outside(path: &Path) -> Denial {
    let path = path.to_string_lossy();
    Denial::new(
        Action::Write,
        &*path,
        "outside the writable roots",
        format!("--write {}", shell_word(&path)),
    )
}
