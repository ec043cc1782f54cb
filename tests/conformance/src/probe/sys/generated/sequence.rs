//! Choosing and making one thread's calls.
//!
//! No call can leave the sequence's top folder: links lead only downwards, and `..` follows a name.

use std::ffi::CString;
use std::fmt::Write;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::Ordering;

use fastrand::Rng;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::{fcntl_getfd, retry_on_intr};
use rustix::process::{self, Resource, Rlimit};

use super::calls::{
    ACCESS_MODES, CALLS, CHANGING_LINKS, MODES, OPEN_FLAGS, Parameter, RESOLVE_FLAGS,
};
use crate::sys::{CAUGHT, checked, names};

const SLOTS: usize = 6;
const CLOSED: i32 = 9999;
/// Times before this were set by a call, and so are the same in every run.
const LONG_AGO: i64 = 1_000_000;

/// What a sequence may do and still have the same results every time.
#[derive(Clone, Copy)]
pub(super) struct Freedom {
    /// Whether it may change and rely on what threads share, such as the current folder.
    pub(super) is_alone: bool,
    pub(super) has_absolute_paths: bool,
    pub(super) has_openat2: bool,
}

pub(super) struct Sequence {
    random: Rng,
    freedom: Freedom,
    top: OwnedFd,
    top_path: String,
    slots: [Option<OwnedFd>; SLOTS],
    /// Whether this call could change a link in `/proc` itself, which is outside the workspace.
    may_change_a_link: bool,
    log: String,
}

/// One call's arguments.
#[derive(Default)]
struct Arguments {
    registers: Vec<usize>,
    /// What the registers point to.
    memory: Vec<Vec<u8>>,
    /// The last folder and path. An empty path stands for the descriptor itself.
    subject: (i32, String),
}

impl Arguments {
    fn point_to(&mut self, bytes: Vec<u8>) {
        self.registers.push(bytes.as_ptr() as usize);
        self.memory.push(bytes);
    }

    fn text(&mut self, text: &str) {
        self.point_to([text.as_bytes(), &[0]].concat());
    }

    fn words(&mut self, words: &[i64]) {
        self.point_to(words.iter().flat_map(|word| word.to_ne_bytes()).collect());
    }

    fn stat(&self, flags: AtFlags) -> rustix::io::Result<Stat> {
        let path = CString::new(&*self.subject.1).unwrap_or_default();
        // SAFETY: only looked at, and no thread of the probe's has `CLOSED` open.
        let folder = unsafe { BorrowedFd::borrow_raw(self.subject.0) };
        fs::statat(folder, path, flags | AtFlags::EMPTY_PATH)
    }
}

impl Sequence {
    pub(super) fn new(seed: u64, top: &Path, freedom: Freedom) -> io::Result<Self> {
        Ok(Self {
            random: Rng::with_seed(seed),
            freedom,
            top: fs::open(top, OFlags::DIRECTORY, Mode::empty())?,
            top_path: std::path::absolute(top)?.display().to_string(),
            slots: Default::default(),
            may_change_a_link: false,
            log: String::new(),
        })
    }

    pub(super) fn make(mut self, count: usize) -> io::Result<String> {
        let calls: Vec<_> = CALLS
            .iter()
            .filter(|(name, ..)| self.freedom.has_openat2 || *name != "openat2")
            .filter_map(|&(name, share, rest)| Some(vec![(name, names::call(name)?, rest); share]))
            .flatten()
            .collect();
        for _ in 0..count {
            self.log.push('\n');
            match self.random.u8(..200) {
                0 => self.note("a deep folder", Self::descend),
                1 => self.note("a meeting at a FIFO", Self::meet_at_fifo),
                2..6 => self.note("room for more", Self::clear_a_name),
                6..10 if self.freedom.is_alone => self.note("a new folder and umask", Self::roam),
                _ => {
                    let (name, number, parameters) = self.pick(&calls);
                    self.call(name, number, parameters)?;
                }
            }
        }
        Ok(self.log)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn say(&mut self, what: impl std::fmt::Display) {
        let _ = write!(self.log, "{what} ");
    }

    fn note(&mut self, what: &str, step: fn(&mut Self) -> rustix::io::Result<()>) {
        let result = step(self);
        self.say(format_args!("{what}: {result:?}"));
    }

    fn call(&mut self, name: &str, number: i64, parameters: &[Parameter]) -> io::Result<()> {
        self.say(name);
        self.may_change_a_link = CHANGING_LINKS.contains(&name);
        let mut arguments = Arguments::default();
        parameters.iter().for_each(|parameter| self.choose(*parameter, &mut arguments));
        arguments.registers.resize(6, 0);
        let lowest_free = rustix::io::dup(&self.top)?.as_raw_fd();
        // Kernels differ on whether a path that is too long comes before a limit.
        let may_limit = self.freedom.is_alone && arguments.subject.1.len() < 4000;
        let limit = may_limit.then(|| self.lower_a_limit()).transpose()?.flatten();
        let [a, b, c, d, e, f] = std::array::from_fn(|index| arguments.registers[index]);
        // SAFETY: these calls only read memory, and `arguments` holds all that they are given.
        let attempt = || checked(unsafe { libc::syscall(number, a, b, c, d, e, f) });
        // A rename anywhere on the machine can make `openat2` ask to be tried again.
        let is_settled = |result: &io::Result<_>| {
            name != "openat2"
                || !result.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
        };
        let result = (0..20).map(|_| attempt()).find(is_settled).unwrap_or_else(attempt);
        limit.into_iter().try_for_each(|(resource, usual)| process::setrlimit(resource, usual))?;
        // Before an earlier file is closed, whose number in `/proc` another thread could take.
        let afterwards = described(arguments.stat(AtFlags::SYMLINK_NOFOLLOW));
        match result {
            Ok(opened) if name.starts_with("open") => {
                // SAFETY: the descriptor is new, so nothing else owns it.
                let file = unsafe { OwnedFd::from_raw_fd(opened as i32) };
                let flags = (fs::fcntl_getfl(&file)?.bits(), fcntl_getfd(&file)?.bits());
                let is_in_turn = !self.freedom.is_alone || opened == lowest_free.into();
                let number = if is_in_turn { "the next descriptor" } else { "another descriptor" };
                let state = described(fs::fstat(&file));
                self.say(format_args!("= {number} {flags:x?} {state}"));
                self.keep(file);
            }
            Ok(value) => self.say(format_args!("= {value}")),
            Err(error) => self.say(format_args!("= {error}")),
        }
        self.say(format_args!("then {afterwards}, {} signals", CAUGHT.load(Ordering::Relaxed)));
        Ok(())
    }

    fn keep(&mut self, file: OwnedFd) {
        // Folders have slots of their own, or few paths would lead anywhere.
        let is_folder = fs::fstat(&file).is_ok_and(|stat| kind(&stat).is_dir());
        let slot = self.random.usize(..SLOTS / 2) + if is_folder { 0 } else { SLOTS / 2 };
        self.say(format_args!("as #{slot}"));
        self.slots[slot] = Some(file);
    }

    /// Now and then. Returns what to restore.
    fn lower_a_limit(&mut self) -> io::Result<Option<(Resource, Rlimit)>> {
        let (resource, most) = match self.random.u8(..20) {
            0 => (Resource::Nofile, 3),
            1 => (Resource::Fsize, 50),
            _ => return Ok(None),
        };
        self.say(format_args!("[{resource:?} {most}]"));
        let usual = process::getrlimit(resource);
        process::setrlimit(resource, Rlimit { current: Some(most), ..usual })?;
        Ok(Some((resource, usual)))
    }

    fn choose(&mut self, parameter: Parameter, arguments: &mut Arguments) {
        match parameter {
            Parameter::Descriptor => {
                arguments.subject = (self.slot(SLOTS), String::new());
                arguments.registers.push(arguments.subject.0 as usize);
            }
            Parameter::PathAt | Parameter::PathOrSelf => {
                let is_self = matches!(parameter, Parameter::PathOrSelf) && self.random.bool();
                arguments.subject = match is_self {
                    true => (self.slot(SLOTS), String::new()),
                    false => (self.folder(), self.path(None)),
                };
                arguments.registers.push(arguments.subject.0 as usize);
                arguments.text(&arguments.subject.1.clone());
            }
            Parameter::Path => {
                let start = (!self.freedom.is_alone).then(|| self.top_path.clone());
                arguments.subject = (libc::AT_FDCWD, self.path(start));
                arguments.text(&arguments.subject.1.clone());
            }
            Parameter::LinkText => {
                let is_absolute = self.freedom.has_absolute_paths && self.random.u8(..4) == 0;
                let start = if is_absolute { format!("{}/", self.top_path) } else { String::new() };
                let text = start + self.pick(&["a", "b", "c", "d", "a/b", "c/a", "b/", "./d"]);
                self.say(&text);
                arguments.text(&text);
            }
            Parameter::OpenFlags => {
                let flags = self.open_flags(arguments);
                arguments.registers.push(flags as usize);
            }
            Parameter::OpenHow => self.open_how(arguments),
            Parameter::Times => {
                let nanoseconds = [5, 5, 5, libc::UTIME_OMIT, libc::UTIME_NOW, 2_000_000_000];
                let seconds = self.random.i64(0..LONG_AGO);
                let times = [1, self.pick(&nanoseconds), seconds, self.pick(&nanoseconds)];
                self.say(format_args!("{times:?}"));
                arguments.words(&times);
            }
            Parameter::OneOf(values) => {
                let value = self.pick(values);
                self.say(format_args!("{value:#o}"));
                arguments.registers.push(value as usize);
            }
            Parameter::Text(texts) => {
                let text = self.pick(texts);
                self.say(format_args!("{text:?}"));
                arguments.text(text);
            }
        }
    }

    /// The descriptor in one of the first `among` slots.
    fn slot(&mut self, among: usize) -> i32 {
        let slot = self.random.usize(..among);
        self.say(format_args!("#{slot}"));
        self.slots[slot].as_ref().map_or(CLOSED, AsRawFd::as_raw_fd)
    }

    fn folder(&mut self) -> i32 {
        match self.random.u8(..20) {
            0 => self.slot(SLOTS),
            1..8 => self.slot(SLOTS / 2),
            8..14 if self.freedom.is_alone => libc::AT_FDCWD,
            _ => {
                self.say("top");
                self.top.as_raw_fd()
            }
        }
    }

    fn path(&mut self, start: Option<String>) -> String {
        let mut path = String::from(self.pick(&["a", "b", "c", "d"]));
        while self.random.u8(..3) == 0 {
            path += self.pick(&["/a", "/b", "/c", "//d", "/./a", "/../b"]);
        }
        path = match self.random.u8(..60) {
            0..3 => path + "/",
            3 => path + "/.",
            4 => path + "/..",
            5 => "n".repeat(self.random.usize(255..=256)),
            6 => "./".repeat(self.random.usize(2044..=2048)) + &path,
            7 => ".".to_owned(),
            _ => path,
        };
        let shown = path.replace(&"./".repeat(2044), "(2044 × ./)");
        let path = match (start, self.random.u8(..16)) {
            (Some(start), _) => format!("{start}/{path}"),
            (None, 0 | 1) if self.freedom.has_absolute_paths => {
                self.say("from the root,");
                format!("{}/{path}", self.top_path)
            }
            // A thread's numbers differ in length from run to run.
            (None, 2) if path.len() < 4000 => {
                self.say("through /proc,");
                let rest = if self.random.bool() || self.may_change_a_link {
                    format!("/{path}")
                } else {
                    String::new()
                };
                self.say(if rest.is_empty() { "ignoring the path," } else { "" });
                format!("/proc/self/fd/{}{rest}", self.slot(SLOTS))
            }
            _ => path,
        };
        self.say(format_args!("{shown:.40}"));
        path
    }

    fn open_flags(&mut self, arguments: &Arguments) -> i32 {
        let mut flags = self.pick(ACCESS_MODES);
        for (flag, percent) in OPEN_FLAGS {
            flags |= if self.random.u8(..100) < *percent { *flag } else { 0 };
        }
        // Nobody would come to the other end.
        if arguments.stat(AtFlags::empty()).is_ok_and(|stat| kind(&stat).is_fifo()) {
            flags |= libc::O_NONBLOCK;
        }
        self.say(format_args!("{:?}", OFlags::from_bits_retain(flags as u32)));
        flags
    }

    fn open_how(&mut self, arguments: &mut Arguments) {
        let (mut flags, resolve) = (self.open_flags(arguments), self.pick(RESOLVE_FLAGS));
        // These flags keep such a path in, and change where others lead.
        if resolve & (libc::RESOLVE_BENEATH | libc::RESOLVE_IN_ROOT) != 0 {
            flags |= libc::O_NONBLOCK;
            if self.random.u8(..4) == 0 {
                let escape = self.pick(&["../a", "/b", "a/../../c"]);
                self.say(format_args!("but {escape}"));
                arguments.registers.pop();
                arguments.text(escape);
            }
        }
        let has_mode = flags & libc::O_CREAT != 0 || self.random.u8(..10) == 0;
        let mode = if has_mode { self.pick(MODES) } else { 0 };
        let size = self.pick(&[24, 24, 24, 24, 24, 24, 24, 32, 16]);
        self.say(format_args!("{mode:#o} resolve {resolve:#x} size {size}"));
        arguments.words(&[flags.into(), mode.into(), resolve as i64, 0]);
        arguments.registers.push(size);
    }

    /// Opens a folder whose path is longer than `PATH_MAX`.
    fn descend(&mut self) -> rustix::io::Result<()> {
        let (name, mut folder) = ("deep".repeat(60), rustix::io::dup(&self.top)?);
        for _ in 0..18 {
            // It is there from the second time on.
            let _ = fs::mkdirat(&folder, &name, Mode::RWXU);
            folder = fs::openat(&folder, &name, OFlags::DIRECTORY, Mode::empty())?;
        }
        self.keep(folder);
        Ok(())
    }

    /// Two opens that each wait for the other, and so may rightly be interrupted.
    fn meet_at_fifo(&mut self) -> rustix::io::Result<()> {
        fs::mknodat(&self.top, "fifo", FileType::Fifo, Mode::RWXU, 0)?;
        let open = |flags| retry_on_intr(|| fs::openat(&self.top, "fifo", flags, Mode::empty()));
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| open(OFlags::RDONLY));
            let writer = open(OFlags::WRONLY);
            // Should the writer have failed, this lets the reader go.
            let _both = open(OFlags::RDWR);
            reader.join().unwrap_or(Err(rustix::io::Errno::IO)).and(writer)
        })?;
        fs::unlinkat(&self.top, "fifo", AtFlags::empty())
    }

    /// Keeps the few names from staying taken, and the top folder from staying shut.
    fn clear_a_name(&mut self) -> rustix::io::Result<()> {
        fs::fchmod(&self.top, Mode::RWXU)?;
        let (name, aside) = (self.pick(&["a", "b", "c", "d"]), self.random.u32(..).to_string());
        fs::renameat(&self.top, name, &self.top, aside)
    }

    fn roam(&mut self) -> rustix::io::Result<()> {
        process::umask(Mode::from(self.pick(&[0o022, 0o077, 0o002, 0])));
        let slot = self.random.usize(..SLOTS);
        let folder = self.slots[..SLOTS / 2].get(slot).and_then(Option::as_ref);
        process::fchdir(folder.unwrap_or(&self.top))
    }
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn described(stat: rustix::io::Result<Stat>) -> String {
    let describe = |stat: Stat| {
        let size = if kind(&stat).is_file() { stat.st_size } else { 0 };
        let time = Some(stat.st_mtime).filter(|time| *time < LONG_AGO);
        // Only a link in `/proc` has other rights, which follow whichever thread has its number.
        let mode = stat.st_mode | if kind(&stat).is_symlink() { 0o777 } else { 0 };
        format!("mode {mode:o}, {} links, {size} bytes, time {time:?}", stat.st_nlink)
    };
    stat.map_or_else(|errno| errno.to_string(), describe)
}
