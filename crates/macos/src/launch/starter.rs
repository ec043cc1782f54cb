//! The starter: the first thing that `sandbox-exec` runs, which then becomes the command.
//!
//! Going through it tells the command's exit codes from those of `sandbox-exec`, gives the
//! command the whole limit on arguments, and keeps its `DYLD_` variables, which macOS strips
//! from its own programs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use hedgerow_policy::text::{self, shown};
use hedgerow_policy::{Error, Result};
use hedgerow_unix::channel;
use serde::{Deserialize, Serialize};

use super::helper::{self, failed};
use crate::sys;

/// What the command inherits, by the number that it will have.
pub(super) type Descriptors = BTreeMap<RawFd, OwnedFd>;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) program: OsString,
    pub(super) arguments: Vec<OsString>,
    #[serde(with = "text::os")]
    pub(super) current_dir: PathBuf,
    pub(super) environment: BTreeMap<OsString, OsString>,
}

/// Has the starter execute `job`, and returns why it could not, if it could not.
/// Fails if no starter answers.
pub(super) fn hand_over(
    starter: UnixStream,
    job: &Job,
    descriptors: Descriptors,
) -> io::Result<Option<Error>> {
    let (numbers, files): (Vec<RawFd>, Vec<_>) =
        descriptors.iter().map(|(number, file)| (number, file.as_fd())).unzip();
    channel::send(&starter, &(numbers, job), &files)?;
    channel::receive::<()>(&starter)?;
    // Executing closes the starter's end.
    Ok(channel::receive(&starter).ok().map(|(refusal, _)| refusal))
}

pub(super) fn run() -> io::Result<()> {
    let ((numbers, job), received): ((Vec<RawFd>, Job), _) =
        channel::receive(&helper::inherited_socket(0)?)?;
    if received.len() != numbers.len() {
        return Err(rustix::io::Errno::MFILE.into());
    }
    // Everything moves above the numbers that are wanted, so that no placing overwrites another.
    let spare = above(&numbers);
    let library = helper::inherited_socket(spare)?;
    let mut descriptors = Descriptors::new();
    for (number, file) in numbers.into_iter().zip(received) {
        descriptors.insert(number, rustix::io::fcntl_dupfd_cloexec(file, spare)?);
    }
    channel::send(&library, &(), &[])?;
    let Err(refusal) = execute(&job, &descriptors);
    channel::send(&library, &refusal, &[])
}

/// The lowest number that is higher than all of `numbers`.
pub(super) fn above(numbers: &[RawFd]) -> RawFd {
    numbers.iter().max().map_or(0, |highest| highest.saturating_add(1))
}

fn execute(job: &Job, descriptors: &Descriptors) -> Result<Infallible> {
    for (&number, source) in descriptors {
        sys::place(source.as_fd(), number).map_err(failed("pass on a descriptor"))?;
    }
    let folder = &job.current_dir;
    std::env::set_current_dir(folder)
        .map_err(|source| Error::system(format_args!("enter {}", shown(folder)), source))?;
    let file = hedgerow_unix::find_program(&job.program, &job.environment, ".".as_ref())?;
    let mut command = Command::new(file);
    command.arg0(&job.program).args(&job.arguments).env_clear().envs(&job.environment);
    sys::unblock_signals();
    Err(hedgerow_unix::exec_error(&job.program, &command.exec()))
}
