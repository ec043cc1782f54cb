//! Runs and Landlock sandboxes inside a run.
//!
//! A process has at most one supervisor, so a nested run hands its terms to the enclosing one.
//! To know whose call it has, that one tags the nested run's first process by lowering its
//! `RLIMIT_LOCKS`, which Linux ignores, descendants inherit and the filter keeps fixed. A process
//! that enters a Landlock sandbox of its own is tagged in the same way.

use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::{Arc, PoisonError, RwLock, Weak};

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
use crate::sys::landlock::Ruleset;

const LARGEST_TERMS: u64 = 16 << 20;
/// Landlock stacks no more sandboxes than this.
const DEEPEST: usize = 16;
/// How many sandboxes' rulesets are kept open. Older ones write only where Landlock grants.
const MOST_RULESETS: usize = 256;

/// What applies to a process.
#[derive(Clone)]
pub(super) struct Scope {
    /// Outermost first.
    pub(super) runs: Vec<Arc<SupervisedRun>>,
    /// The rulesets of the Landlock sandboxes that it has put itself in.
    pub(super) sandboxes: Vec<Weak<Ruleset>>,
}

pub(super) struct Scopes {
    outermost: Arc<Scope>,
    /// No tag is this high.
    ceiling: u64,
    tagged: RwLock<Tagged>,
}

#[derive(Default)]
struct Tagged {
    scopes: HashMap<u64, Arc<Scope>>,
    /// How many tags have been given out.
    count: u64,
    /// Nested runs that have yet to apply their own Landlock ruleset.
    preparing: Vec<u64>,
    rulesets: VecDeque<Arc<Ruleset>>,
}

impl Scopes {
    pub(super) fn new(run: Arc<SupervisedRun>) -> Result<Self> {
        Ok(Self {
            outermost: Arc::new(Scope { runs: vec![run], sandboxes: Vec::new() }),
            ceiling: sys::process::lock_limit(None)?.min(1 << 62),
            tagged: RwLock::default(),
        })
    }

    pub(super) fn of(&self, thread: Pid) -> Result<Arc<Scope>> {
        let tagged = self.tagged.read().unwrap_or_else(PoisonError::into_inner);
        self.look_up(&tagged, thread).map(|(_, scope)| scope)
    }

    fn look_up(&self, tagged: &Tagged, thread: Pid) -> Result<(u64, Arc<Scope>)> {
        let tag =
            if tagged.count == 0 { u64::MAX } else { sys::process::lock_limit(Some(thread))? };
        // A process that has outlived its nested run gets nothing more.
        let scope =
            if tag >= self.ceiling { Some(&self.outermost) } else { tagged.scopes.get(&tag) };
        Ok((tag, Arc::clone(scope.ok_or(Errno::ACCESS)?)))
    }

    /// Gives `thread`'s process a new tag that stands for `scope`, and returns it.
    fn enter(&self, tagged: &mut Tagged, thread: Pid, scope: Scope) -> Result<u64> {
        tagged.count += 1;
        let tag = self.ceiling.checked_sub(tagged.count).ok_or(Errno::NOLCK)?;
        set_tag(thread, tag)?;
        tagged.scopes.insert(tag, Arc::new(scope));
        Ok(tag)
    }

    pub(super) fn restrict(&self, thread: &Thread, ruleset: i32) -> Result<Reply> {
        let ruleset = thread.take(ruleset).map(|file| Arc::new(Ruleset::adopt(file))).ok();
        let tagged = &mut *self.tagged.write().unwrap_or_else(PoisonError::into_inner);
        let (tag, scope) = self.look_up(tagged, thread.id)?;
        let is_a_runs_own = tagged.preparing.extract_if(.., |run| *run == tag).next().is_some();
        if is_a_runs_own || scope.sandboxes.len() >= DEEPEST {
            return Ok(Reply::Continue);
        }
        let mut scope = Scope::clone(&scope);
        // A process with many threads enters its sandbox more often than one thread could.
        let ruleset = ruleset.filter(|_| scope.sandboxes.len() < DEEPEST / 2);
        scope.sandboxes.push(ruleset.as_ref().map(Arc::downgrade).unwrap_or_default());
        tagged.rulesets.truncate(MOST_RULESETS);
        ruleset.into_iter().for_each(|ruleset| tagged.rulesets.push_front(ruleset));
        self.enter(tagged, thread.id, scope).map(|_| Reply::Continue)
    }

    pub(super) fn nest(&self, thread: &Thread, terms: Span) -> Result<Reply> {
        if terms.length == 0 {
            return Ok(Reply::Value(0));
        }
        if terms.length > LARGEST_TERMS {
            return Err(Errno::TOOBIG);
        }
        let terms = postcard::from_bytes(&thread.bytes(terms)?).map_err(|_| Errno::PROTO)?;
        let (ours, theirs) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let tagged = &mut *self.tagged.write().unwrap_or_else(PoisonError::into_inner);
        let mut scope = Scope::clone(&self.look_up(tagged, thread.id)?.1);
        if scope.runs.len() >= DEEPEST {
            return Err(Errno::TOOBIG);
        }
        tagged.forget_ended_runs();
        scope.runs.push(Arc::new(SupervisedRun::new(terms, Audience::Nested(ours), None)));
        let tag = self.enter(tagged, thread.id, scope)?;
        tagged.preparing.push(tag);
        Ok(Reply::descriptor(theirs, true))
    }
}

impl Tagged {
    fn forget_ended_runs(&mut self) {
        let has_ended = |run: &Arc<SupervisedRun>| match &run.audience {
            Audience::Nested(socket) => {
                let mut watched = [PollFd::new(socket, PollFlags::empty())];
                rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(1)
            }
            Audience::Caller(_) => false,
        };
        self.scopes.retain(|_, scope| !scope.runs.last().is_some_and(has_ended));
        self.preparing.retain(|tag| self.scopes.contains_key(tag));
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
///
/// That is never closed. The supervisor would take the run for ended, and refuse this process the
/// calls by which it tells its caller how the command ended.
pub(crate) fn hand_over(terms: &Terms) -> hedgerow_policy::Result<&'static OwnedFd> {
    let message = postcard::to_stdvec(terms).map_err(|_| Errno::PROTO);
    let socket = message.and_then(|it| sys::process::tell_supervisor(&it)).map_err(|errno| {
        Error::system("hand the policy to the enclosing run", errno)
            .with_remedy("nest fewer runs, and use the same version of Hedgerow for all")
    })?;
    Ok(Box::leak(Box::new(socket)))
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
