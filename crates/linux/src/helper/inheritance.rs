//! The settings and descriptors that pass from the caller, through the helper, to the command.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::process::{self, Resource, Rlimit};

use crate::protocol::Job;
use crate::sys::{descriptors, signals};

/// What the command inherits from the caller, and the helper changes for itself.
pub(super) struct Inheritance {
    pub(super) blocked_signals: u64,
    pub(super) ignores_sigchld: bool,
    pub(super) open_files: Rlimit,
    /// The descriptors beyond the standard streams, each at the number that it is to keep.
    kept: Vec<OwnedFd>,
}

impl Inheritance {
    /// Notes the caller's settings, and changes those that would hinder the helper.
    pub(super) fn take_over(blocked_signals: u64) -> Self {
        let ignores_sigchld = signals::is_ignored(libc::SIGCHLD);
        signals::set_ignored(libc::SIGCHLD, false);
        let open_files = process::getrlimit(Resource::Nofile);
        // Room for the supervisor's descriptors, which is not essential.
        let most = Rlimit { current: open_files.maximum, ..open_files };
        let _ = process::setrlimit(Resource::Nofile, most);
        Self { blocked_signals, ignores_sigchld, open_files, kept: Vec::new() }
    }

    /// Gives each received descriptor its number, having moved all else out of the way.
    pub(super) fn place_descriptors(
        &mut self,
        job: &Job,
        received: Vec<OwnedFd>,
        socket: &mut UnixStream,
    ) -> Result<(), Errno> {
        if received.len() != job.descriptors.len() {
            return Err(Errno::MFILE);
        }
        let above = job.descriptors.iter().max().map_or(3, |highest| highest + 1);
        let lift = |file: BorrowedFd| descriptors::duplicate(file.as_raw_fd(), above);
        *socket = lift(socket.as_fd())?.into();
        let lifted =
            received.into_iter().map(|file| lift(file.as_fd())).collect::<Result<Vec<_>, _>>()?;
        for (file, &number) in lifted.iter().zip(&job.descriptors) {
            if number < 3 {
                descriptors::replace_stream(number, file)?;
            } else {
                let placed = descriptors::duplicate(file.as_raw_fd(), number)?;
                rustix::io::fcntl_setfd(&placed, FdFlags::empty())?;
                self.kept.push(placed);
            }
        }
        Ok(())
    }

    /// Lets go of the command's descriptors, so that their other ends see it close them.
    pub(super) fn release(self) {
        if let Ok(null) =
            rustix::fs::open("/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
        {
            // At worst, a reader sees the end of the output when the run ends.
            let _ = (0..3).try_for_each(|number| descriptors::replace_stream(number, &null));
        }
    }
}
