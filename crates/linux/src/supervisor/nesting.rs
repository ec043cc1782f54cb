//! Runs and Landlock sandboxes inside a run.
//!
//! A process has at most one supervisor, so a nested run hands its terms to the enclosing one.
//! To know whose call it has, that one tags the nested run's first process by lowering its
//! `RLIMIT_LOCKS`, which Linux ignores, descendants inherit and the filter keeps fixed.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use hedgerow_policy::{Denial, Error};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};
use rustix::process::{self, Pid, Resource, Rlimit};

use super::operation::Span;
use super::reply::Reply;
use super::run::{Audience, SupervisedRun, Terms};
use super::thread::Thread;
use crate::sys;

const LARGEST_TERMS: u64 = 16 << 20;
/// Landlock stacks no more sandboxes than this.
const DEEPEST: usize = 16;

/// The runs that apply to a process, outermost first.
#[derive(Clone)]
pub(super) struct Scope {
    pub(super) runs: Arc<[Arc<SupervisedRun>]>,
    /// Whether it is in a Landlock sandbox of its own, which acting for it would defeat.
    pub(super) is_restricted: bool,
}

/// Each run has an even tag. Its restricted processes have the number below.
pub(super) struct Scopes {
    outermost: Scope,
    /// No tag is this high.
    ceiling: u64,
    nested: HashMap<u64, Arc<[Arc<SupervisedRun>]>>,
    /// `None` until some process is tagged.
    lowest: Option<u64>,
    /// Nested runs that have yet to apply their own Landlock ruleset.
    preparing: Vec<u64>,
}

impl Scopes {
    pub(super) fn new(run: Arc<SupervisedRun>) -> Result<Self> {
        Ok(Self {
            outermost: Scope { runs: Arc::new([run]), is_restricted: false },
            ceiling: sys::process::lock_limit(None)?.min(1 << 62) & !1,
            nested: HashMap::new(),
            lowest: None,
            preparing: Vec::new(),
        })
    }

    pub(super) fn outermost_run(&self) -> Arc<SupervisedRun> {
        Arc::clone(&self.outermost.runs[0])
    }

    fn tag_of(&self, thread: Pid) -> Result<u64> {
        let tag = self.lowest.map(|_| sys::process::lock_limit(Some(thread))).transpose()?;
        Ok(tag.unwrap_or(u64::MAX).min(self.ceiling))
    }

    pub(super) fn of(&self, thread: Pid) -> Result<Scope> {
        let tag = self.tag_of(thread)?;
        let run_tag = tag.next_multiple_of(2);
        // A process that has outlived its nested run gets nothing more.
        let runs = if run_tag == self.ceiling {
            &self.outermost.runs
        } else {
            self.nested.get(&run_tag).ok_or(Errno::ACCESS)?
        };
        Ok(Scope { runs: Arc::clone(runs), is_restricted: tag != run_tag })
    }

    pub(super) fn restrict(&mut self, thread: Pid) -> Result<Reply> {
        let tag = self.tag_of(thread)?;
        if self.preparing.extract_if(.., |run_tag| *run_tag == tag).next().is_none() && tag % 2 == 0
        {
            self.lowest.get_or_insert(self.ceiling);
            set_tag(thread, tag.checked_sub(1).ok_or(Errno::NOLCK)?)?;
        }
        Ok(Reply::Continue)
    }

    pub(super) fn nest(&mut self, thread: &Thread, terms: Span) -> Result<Reply> {
        if terms.length == 0 {
            return Ok(Reply::Value(0));
        }
        let enclosing = self.of(thread.id)?;
        if terms.length > LARGEST_TERMS || enclosing.runs.len() >= DEEPEST {
            return Err(Errno::TOOBIG);
        }
        let terms = postcard::from_bytes(&thread.bytes(terms)?).map_err(|_| Errno::PROTO)?;
        let (ours, theirs) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        self.forget_ended_runs();
        let run_tag = self
            .lowest
            .unwrap_or(self.ceiling)
            .checked_sub(2)
            .filter(|run_tag| *run_tag > 0)
            .ok_or(Errno::NOLCK)?;
        set_tag(thread.id, run_tag - u64::from(enclosing.is_restricted))?;
        let run = Arc::new(SupervisedRun::new(terms, Audience::Nested(ours), None));
        self.nested.insert(run_tag, enclosing.runs.iter().cloned().chain([run]).collect());
        self.preparing.push(run_tag);
        self.lowest = Some(run_tag);
        Ok(Reply::descriptor(theirs, true))
    }

    fn forget_ended_runs(&mut self) {
        let has_ended = |run: &Arc<SupervisedRun>| match &run.audience {
            Audience::Nested(socket) => {
                let mut watched = [PollFd::new(socket, PollFlags::empty())];
                rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(1)
            }
            Audience::Caller(_) => false,
        };
        self.nested.retain(|_, runs| !runs.last().is_some_and(has_ended));
        self.preparing.retain(|run_tag| self.nested.contains_key(run_tag));
    }
}

fn set_tag(thread: Pid, tag: u64) -> Result<()> {
    process::prlimit(
        Some(thread),
        Resource::Locks,
        Rlimit { current: Some(tag), maximum: Some(tag) },
    )
    .map(drop)
}

/// Puts this process and its future children under `terms`. Their denials arrive on the result.
pub(crate) fn hand_over(terms: &Terms) -> hedgerow_policy::Result<OwnedFd> {
    let message = postcard::to_stdvec(terms).map_err(|_| Errno::PROTO);
    message.and_then(|message| sys::process::tell_supervisor(&message)).map_err(|errno| {
        Error::system("hand the policy to the enclosing run", errno)
            .with_remedy("nest fewer runs, and use the same version of Hedgerow for all")
    })
}

pub(crate) fn handed_back_denials(socket: &OwnedFd) -> impl Iterator<Item = Denial> {
    let mut message = vec![0; 1 << 16];
    let next = move || {
        let (length, _) = net::recv(socket, &mut message[..], RecvFlags::DONTWAIT).ok()?;
        postcard::from_bytes(&message[..length]).ok()
    };
    // Bounded, so that a flood cannot keep init from its other duties.
    std::iter::from_fn(next).take(1024)
}
