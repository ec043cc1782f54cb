//! Getting a reply to its caller.

use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::crew::{Crew, Recruit};
use super::handles::{Entry, Facts};
use super::reply::{Effect, Reply};
use crate::processors::Processors;
use crate::sys::seccomp::Listener;

pub(super) struct Delivery<'a> {
    pub(super) id: u64,
    pub(super) caller: Pid,
    pub(super) listener: &'a Listener,
    pub(super) crew: &'a Crew,
    pub(super) recruit: Recruit<'a>,
    pub(super) processors: Option<&'a Processors>,
    /// Whether the kernel could drop the answer for a signal and start the call again, although
    /// performing it twice would show.
    pub(super) risks_repeat: bool,
}

impl Delivery<'_> {
    /// Answers the call. If that was performed but its caller no longer waits, returns the reply.
    pub(super) fn deliver(&self, reply: Result<Reply>) -> Option<Reply> {
        let result = match reply {
            Ok(Reply::Continue) => None,
            Ok(Reply::Value(value)) => {
                if self.risks_repeat {
                    self.beside_caller(|| self.listener.hold_off_signals(self.id));
                }
                Some(Ok(value))
            }
            // This process's copy closes before the answer. Until then it would hold the caller's
            // locks, and keep the file from being executed.
            Ok(Reply::Descriptor { file, closes_on_exec, effect }) => {
                let inject = || self.listener.inject(self.id, &file, closes_on_exec);
                Some(match (self.beside_caller(inject), effect) {
                    (Err(Errno::NOENT | Errno::SRCH), effect) => {
                        return Some(Reply::Descriptor { file, closes_on_exec, effect });
                    }
                    (Err(errno), Effect::Created(entry)) => {
                        // The caller is told of the first failure.
                        let _ = remove_again(&entry, &file);
                        Err(errno)
                    }
                    (Ok(number), Effect::Empties(writer)) => {
                        fs::ftruncate(writer.as_ref().unwrap_or(&file), 0).map(|()| number)
                    }
                    (result, _) => result,
                })
            }
            Ok(Reply::Later(work)) => {
                return self.deliver(self.crew.block_on(
                    (self.id, self.caller),
                    self.recruit,
                    work,
                ));
            }
            Ok(Reply::Failed(errno)) => {
                let answered = self.listener.answer(self.id, Some(Err(errno)));
                return answered.is_err().then_some(Reply::Failed(errno));
            }
            Err(errno) => Some(Err(errno)),
        };
        self.listener.answer(self.id, result).err().and(result?.ok()).map(Reply::Value)
    }

    fn beside_caller<T>(&self, exchange: impl FnOnce() -> T) -> T {
        match self.processors {
            Some(processors) => processors.beside(self.caller, exchange),
            None => exchange(),
        }
    }
}

fn remove_again(entry: &Entry, file: &OwnedFd) -> Result<()> {
    if entry.facts()?.identity == Facts::of(file)?.identity {
        fs::unlinkat(&entry.folder, &entry.name[..], AtFlags::empty())?;
    }
    Ok(())
}
