//! The thread that made a call: its memory, descriptors and settings.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::ffi::{CStr, CString};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags, Resource};

use super::handles::{Identity, PATH_MAX};
use super::operation::{Operation, Span};
use crate::status::Status;
use crate::sys::process::read_memory;
use crate::sys::threads::soft_limit;

const PAGE: u64 = 4096;
/// Far too short for a thread's id to be reused, and long enough to spare a busy thread the cost.
const MEMORY_SPAN: Duration = Duration::from_millis(4);
/// How long after a call to `umask` the kernel may have yet to carry it out.
const UMASK_SETTLING: Duration = Duration::from_millis(100);

/// What is known of a thread, gathered as it is needed.
pub(super) struct Thread {
    pub(super) id: Pid,
    /// The latest comes first.
    pub(super) granted_folders: RefCell<VecDeque<GrantedFolder>>,
    seen: Instant,
    /// The count of [`Upheavals`] under which `granted_folders` hold.
    moves: u64,
    umask: OnceCell<Mode>,
    handle: OnceCell<Result<OwnedFd>>,
}

/// A folder where Landlock has just let a thread change an entry.
pub(super) struct GrantedFolder {
    /// The descriptor and the text by which the thread reached it.
    pub(super) start: i32,
    pub(super) way: Vec<u8>,
    /// The same for this process, from `/proc`.
    pub(super) route: CString,
    /// Its identity and its mount.
    pub(super) place: (Identity, u64),
    pub(super) path: PathBuf,
}

impl GrantedFolder {
    pub(super) fn is_reached_by(&self, start: i32, way: &[u8]) -> bool {
        self.start == start && self.way == way
    }
}

/// Tells every serving thread of the calls that outdate what it remembers.
pub(super) struct Upheavals {
    moves: AtomicU64,
    began: Instant,
    /// In milliseconds from `began`.
    umask_settles: AtomicU64,
}

impl Upheavals {
    pub(super) fn new() -> Self {
        Self { moves: AtomicU64::new(0), began: Instant::now(), umask_settles: AtomicU64::new(0) }
    }

    pub(super) fn note(&self, operation: &Operation) {
        match operation {
            Operation::SetUmask => {
                let settles = self.began.elapsed() + UMASK_SETTLING;
                self.umask_settles.fetch_max(settles.as_millis() as u64, Ordering::SeqCst);
            }
            Operation::Remove(_, libc::AT_REMOVEDIR)
            | Operation::Rename { .. }
            | Operation::HandOver(_) => _ = self.moves.fetch_add(1, Ordering::SeqCst),
            _ => {}
        }
    }
}

/// The threads that called a moment ago.
#[derive(Default)]
pub(super) struct Recent(Vec<Thread>);

impl Recent {
    pub(super) fn thread(&mut self, id: Pid, upheavals: &Upheavals) -> &Thread {
        let (now, moves) = (Instant::now(), upheavals.moves.load(Ordering::SeqCst));
        self.0.retain(|thread| now - thread.seen < MEMORY_SPAN);
        let index = self.0.iter().position(|thread| thread.id == id).unwrap_or_else(|| {
            self.0.push(Thread {
                id,
                granted_folders: RefCell::default(),
                seen: now,
                moves,
                umask: OnceCell::new(),
                handle: OnceCell::new(),
            });
            self.0.len() - 1
        });
        let thread = &mut self.0[index];
        if std::mem::replace(&mut thread.moves, moves) != moves {
            thread.granted_folders.get_mut().clear();
        }
        let settles = Duration::from_millis(upheavals.umask_settles.load(Ordering::SeqCst));
        if now - upheavals.began < settles {
            thread.umask.take();
        }
        thread
    }
}

impl Thread {
    pub(super) fn bytes(&self, span: Span) -> Result<Vec<u8>> {
        let mut bytes = vec![0; span.length as usize];
        self.fill(span.start, &mut bytes).map(|()| bytes)
    }

    pub(super) fn words<const COUNT: usize>(&self, start: u64) -> Result<[u64; COUNT]> {
        let mut words = [[0; 8]; COUNT];
        self.fill(start, words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }

    fn fill(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        let is_whole = bytes.is_empty() || read_memory(self.id, start, bytes)? == bytes.len();
        if is_whole { Ok(()) } else { Err(Errno::FAULT) }
    }

    /// The C string at `start`, which may be as long as a path.
    pub(super) fn text(&self, start: u64) -> Result<Vec<u8>> {
        let (mut text, mut buffer) = (Vec::new(), [0; 256]);
        while text.len() < PATH_MAX {
            // The next page may not be mapped.
            let start = start.checked_add(text.len() as u64).ok_or(Errno::FAULT)?;
            let part = &mut buffer[..(PAGE - start % PAGE).min(256) as usize];
            self.fill(start, part)?;
            let end = CStr::from_bytes_until_nul(part).map(CStr::count_bytes).ok();
            text.extend(&part[..end.unwrap_or(part.len())]);
            if end.is_some() && text.len() < PATH_MAX {
                return Ok(text);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The thread's open file `number` itself, if this process may take descriptors.
    pub(super) fn take(&self, number: i32) -> Result<OwnedFd> {
        // Before Linux 6.9, only a whole process has such a handle.
        const OF_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
        if number < 0 {
            return Err(Errno::BADF);
        }
        let open = || {
            process::pidfd_open(self.id, OF_THREAD)
                .or_else(|_| process::pidfd_open(self.process()?, PidfdFlags::empty()))
        };
        let handle = self.handle.get_or_init(open).as_ref().map_err(|errno| *errno)?;
        process::pidfd_getfd(handle, number, PidfdGetfdFlags::empty())
    }

    /// A handle on what the thread has open as `number`, or on its current folder.
    pub(super) fn handle_on(&self, number: i32) -> Result<OwnedFd> {
        match fs::open(
            ["/proc/", &self.link(number)].concat().as_str(),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            Err(Errno::NOENT) => Err(Errno::BADF),
            // The `fd` folder of a process that refuses debuggers is root's.
            Err(Errno::ACCESS) => self.take(number),
            result => result,
        }
    }

    /// Like [`Self::handle_on`], but may be the open file itself, which is quicker to get.
    pub(super) fn start_of_path(&self, number: i32) -> Result<OwnedFd> {
        self.take(number).or_else(|_| self.handle_on(number))
    }

    /// Whether its limit leaves the thread a number for one more open file.
    pub(super) fn has_room_for_file(&self) -> bool {
        let limit = soft_limit(self.id, Resource::Nofile).ok().and_then(|it| it.try_into().ok());
        limit.is_none_or(|limit| (0..limit).rev().any(|number| self.handle_on(number).is_err()))
    }

    /// Where in `/proc` the link for `number` is.
    pub(super) fn link(&self, number: i32) -> String {
        let id = DecInt::new(self.id.as_raw_pid());
        if number == libc::AT_FDCWD {
            [id.as_str(), "/cwd"].concat()
        } else {
            [id.as_str(), "/fd/", DecInt::new(number).as_str()].concat()
        }
    }

    pub(super) fn process(&self) -> Result<Pid> {
        Pid::from_raw(Status::of(self.id)?.number("Tgid", 10)? as i32).ok_or(Errno::SRCH)
    }

    pub(super) fn umask(&self) -> Result<Mode> {
        let read = || Ok(Mode::from(Status::of(self.id)?.number("Umask", 8)? as u32));
        self.umask
            .get()
            .copied()
            .map_or_else(read, Ok)
            .map(|umask| *self.umask.get_or_init(|| umask))
    }
}
