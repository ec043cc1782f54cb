//! The helper's side, which is two processes.
//!
//! The *keeper* makes the namespaces and then stays outside. Its child, *init*, builds the
//! tree, starts the command, supervises it and reaps. If either dies, or the caller does, the
//! other ends every process of the run.

mod confine;
mod init;
mod keeper;
mod mounting;
mod places;
mod ports;
mod readable;
mod sharing;
mod shelf;
mod temp;
mod upkeep;
mod watch;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use hedgerow_policy::Error;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::process::{Resource, Rlimit};

pub(crate) use self::mounting::is_masked;
use crate::protocol::{self, Caller, Event, Failure, Job, Orders};
use crate::sys::{self, descriptors, signals};

/// What the command inherits from the caller, and the helper changes for itself.
struct Inheritance {
    blocked_signals: u64,
    ignores_sigchld: bool,
    open_files: Rlimit,
    /// The descriptors beyond the standard streams, each at the number that it is to keep.
    kept: Vec<OwnedFd>,
}

/// The helper's whole life, with every signal blocked. The caller had `blocked_signals`.
/// Only a forked helper has its `orders` already.
pub(crate) fn main(blocked_signals: u64, orders: Option<Orders>) -> ! {
    let mut inheritance = Inheritance {
        blocked_signals,
        ignores_sigchld: signals::is_ignored(libc::SIGCHLD),
        open_files: rustix::process::getrlimit(Resource::Nofile),
        kept: Vec::new(),
    };
    signals::set_ignored(libc::SIGCHLD, false);
    // Neither is essential: a name for `ps`, and room for the supervisor's descriptors.
    let _ = rustix::thread::set_name(sys::entry::HELPER_NAME);
    let most = inheritance.open_files.maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    // A thread that panics must not leave a command waiting on it.
    std::panic::set_hook(Box::new(|_| sys::process::exit(125)));
    let Ok((mut socket, orders, received)) = take_orders(orders) else { sys::process::exit(125) };
    let placed = match &orders {
        Orders::Run(job) => {
            place_descriptors(job, received, &mut socket).map(|kept| inheritance.kept = kept)
        }
        Orders::Probe => Ok(()),
    };
    let caller = Caller::new(socket);
    let result =
        placed.map_err(failed("pass on the command's descriptors")).and_then(|()| match orders {
            Orders::Probe => keeper::probe(&caller),
            Orders::Run(job) => keeper::run(*job, inheritance, &caller),
        });
    if let Err(failure) = result {
        caller.tell(&Event::Failed(failure), &[]);
    }
    sys::process::exit(0)
}

fn take_orders(known: Option<Orders>) -> std::io::Result<(UnixStream, Orders, Vec<OwnedFd>)> {
    descriptors::close_inherited()?;
    let socket = UnixStream::from(descriptors::duplicate(0, 3)?);
    let (sent, received) = protocol::receive(&socket)?;
    Ok((socket, known.or(sent).ok_or(std::io::ErrorKind::InvalidData)?, received))
}

/// Gives each received descriptor its number, having moved all else out of the way.
fn place_descriptors(
    job: &Job,
    received: Vec<OwnedFd>,
    socket: &mut UnixStream,
) -> Result<Vec<OwnedFd>, Errno> {
    if received.len() != job.descriptors.len() {
        return Err(Errno::MFILE);
    }
    let above = job.descriptors.iter().max().map_or(3, |highest| highest + 1);
    let lift = |file: BorrowedFd| descriptors::duplicate(file.as_raw_fd(), above);
    *socket = lift(socket.as_fd())?.into();
    let lifted =
        received.into_iter().map(|file| lift(file.as_fd())).collect::<Result<Vec<_>, _>>()?;
    let mut kept = Vec::new();
    for (file, &number) in lifted.iter().zip(&job.descriptors) {
        if number < 3 {
            descriptors::replace_stream(number, file)?;
        } else {
            let placed = descriptors::duplicate(file.as_raw_fd(), number)?;
            rustix::io::fcntl_setfd(&placed, FdFlags::empty())?;
            kept.push(placed);
        }
    }
    Ok(kept)
}

impl Inheritance {
    /// Lets go of the command's descriptors, so that their other ends see it close them.
    fn release(self) {
        if let Ok(null) =
            rustix::fs::open("/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
        {
            // At worst, a reader sees the end of the output when the run ends.
            let _ = (0..3).try_for_each(|number| descriptors::replace_stream(number, &null));
        }
    }
}

/// Turns a system's error at `step`, worded to follow "cannot", into the end of the launch.
fn failed<E: Into<std::io::Error>>(step: impl std::fmt::Display) -> impl FnOnce(E) -> Failure {
    move |error| Error::system(step, error).into()
}

/// Like [`failed`], for a step that systems withhold: the launch then tries without namespaces.
fn withheld<E: Into<std::io::Error>>(step: &str) -> impl FnOnce(E) -> Failure {
    move |error| {
        let error = error.into();
        match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::AGAIN) => failed(step)(error),
            _ => Failure::NoNamespaces(format!("cannot {step}: {error}")),
        }
    }
}
