//! What each step of a setup or a removal is made with.

use std::io;
use std::path::Path;

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Result};

use super::enrolment::{Enrolment, Installation};
use super::machine::Machine;
use crate::file_system::{cannot, if_present};

pub(super) const PASSWORD_REJECTED: i32 = 2245;

pub(crate) struct Provisioner<'a, M> {
    pub(crate) machine: &'a M,
    pub(crate) installation: &'a Installation,
    pub(crate) dry_run: bool,
    pub(crate) report: &'a dyn Fn(&str),
}

impl<M: Machine> Provisioner<'_, M> {
    /// `what` is an order, such as "create the group".
    pub(super) fn step(
        &self,
        what: &str,
        is_done: io::Result<bool>,
        act: impl FnOnce() -> io::Result<()>,
    ) -> Result<()> {
        match is_done {
            Ok(true) => (self.report)(&format!("already done: {what}")),
            // A dry run needs no administrator, and so cannot see everything.
            _ if self.dry_run => (self.report)(&format!("would {what}")),
            is_done => {
                is_done.and_then(|_| act()).map_err(failed(what))?;
                (self.report)(&format!("done: {what}"));
            }
        }
        Ok(())
    }

    /// The comment by which setup knows its own accounts and group.
    pub(super) fn mark(&self) -> String {
        format!("Hedgerow's sandbox for {}", self.installation.user)
    }

    /// Tells of something that went wrong, and stops nothing.
    pub(super) fn note(&self, what: &str) {
        (self.report)(&format!("note: {what}"));
    }

    /// What the last setup recorded. A passing failure to read that is not taken for nothing.
    pub(super) fn earlier(&self) -> Result<Option<Enrolment>> {
        let file = self.installation.enrolment_file();
        match if_present(self.machine.read(&file)) {
            Ok(stored) => Ok(stored.and_then(|bytes| Enrolment::parse(&bytes))),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
            Err(error) => Err(cannot("read", &file)(error)),
        }
    }

    pub(super) fn record(&self, enrolment: &Enrolment) -> Result<()> {
        let content = serde_json::to_vec_pretty(enrolment);
        let content = content.map_err(|error| Error::system("record the setup", error))?;
        self.file(&self.installation.enrolment_file(), &content)
    }

    pub(super) fn file(&self, path: &Path, content: &[u8]) -> Result<()> {
        let is_current =
            if_present(self.machine.read(path)).map(|found| found.as_deref() == Some(content));
        self.step(&format!("install {}", shown(path)), is_current, || {
            self.machine.write(path, content)
        })
    }

    pub(super) fn remove_file(&self, path: &Path) -> Result<()> {
        let is_gone = if_present(self.machine.inspect(path)).map(|found| found.is_none());
        self.step(&format!("delete {}", shown(path)), is_gone, || self.machine.remove(path))
    }
}

pub(super) fn failed(what: &str) -> impl Fn(io::Error) -> Error {
    move |error| {
        let remedy = match error.raw_os_error() {
            Some(5) => {
                "run it as an administrator; if you did, policy forbids it: ask your administrator"
            }
            Some(PASSWORD_REJECTED) => {
                "ask your administrator to let the password policy accept 32 random characters"
            }
            Some(1260) => "ask your administrator, as group policy forbids it",
            _ => "fix that and run the same command again, which goes on from here",
        };
        Error::system(what, error).with_remedy(remedy)
    }
}
