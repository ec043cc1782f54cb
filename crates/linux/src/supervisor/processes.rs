//! Keeping signals, process settings and System V objects within the run, and the run within
//! its budget.

use std::io::IsTerminal;

use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::call::Call;
use super::handles::Facts;
use super::operation::{Signalling, Span};
use super::reply::Reply;
use crate::sys::ipc::IpcKind;
use crate::sys::process::group_of;
use crate::sys::signals;

impl Call<'_> {
    /// The id is in a register, where the caller cannot change it.
    pub(super) fn affect(&self, process: i32) -> Result<Reply> {
        let process = Pid::from_raw(process.max(0)).ok_or(Errno::PERM)?;
        if process == self.thread.id || self.surroundings.processes.contains(process) {
            return Ok(Reply::Continue);
        }
        group_of(Some(process)).and(Err(Errno::PERM))
    }

    pub(super) fn multiply(&self) -> Result<Reply> {
        self.surroundings.turnstile.iter().try_for_each(|turnstile| turnstile.admit())?;
        Ok(Reply::Continue)
    }

    pub(super) fn reserve(&self, bytes: u64) -> Reply {
        self.surroundings.turnstile.iter().for_each(|it| it.note_reservation(bytes));
        Reply::Continue
    }

    pub(super) fn kill(&self, process: i32, signal: i32) -> Result<Reply> {
        let group = match process {
            1.. => return self.affect(process),
            0 => Some(group_of(Some(self.thread.id))?),
            -1 => None,
            _ => Some(process.unsigned_abs() as usize),
        };
        let caller = self.thread.process()?;
        let is_meant = |member: &Pid| {
            group.map_or(*member != caller, |group| group_of(Some(*member)) == Ok(group))
        };
        let members: Vec<Pid> = self.surroundings.processes.list().filter(is_meant).collect();
        self.confirm()?;
        let results = members.iter().map(|member| signals::kill(member.as_raw_pid(), signal));
        results.reduce(Result::or).unwrap_or(Err(Errno::SRCH)).map(|()| Reply::Value(0))
    }

    /// In a PID namespace, the group that a shell began in has the number 0, so it cannot hand
    /// the terminal back when it exits. The launcher takes it back instead.
    pub(super) fn set_foreground(&self, terminal: i32, group: u64) -> Result<Reply> {
        let is_device = || {
            self.thread
                .handle_on(terminal)
                .and_then(Facts::of)
                .is_ok_and(|facts| facts.kind.is_char_device())
        };
        let is_callers =
            self.thread.bytes(Span { start: group, length: 4 })? == [0; 4] && is_device();
        Ok(if is_callers { Reply::Value(0) } else { Reply::Continue })
    }

    /// A terminal would signal its whole foreground group, which has members outside the run. So
    /// it fares like a file that cannot signal.
    pub(super) fn set_signalling(&self, number: i32, request: Signalling) -> Result<Reply> {
        let file = self.thread.take(number)?;
        let mut flags = match request {
            Signalling::Flags(flags) => OFlags::from_bits_retain(flags),
            Signalling::Switch(start) => {
                let mut flags = fs::fcntl_getfl(&file)?;
                flags.set(OFlags::ASYNC, self.thread.bytes(Span { start, length: 4 })? != [0; 4]);
                flags
            }
        };
        if file.is_terminal() {
            flags -= OFlags::ASYNC;
        }
        self.confirm()?;
        fs::fcntl_setfl(file, flags).map(|()| Reply::Value(0))
    }

    pub(super) fn get_ipc(&self, kind: IpcKind, key: i32, size: u64, flags: i32) -> Result<Reply> {
        let own = &mut self.runs[0].owned().ipc;
        if key == libc::IPC_PRIVATE || flags & libc::IPC_CREAT != 0 {
            match kind.get(key, size, flags | libc::IPC_EXCL) {
                Ok(id) => {
                    // The id of one that has gone will pass to another, perhaps of the host's.
                    own.retain(|(kind, id)| kind.exists(*id));
                    own.insert((kind, id));
                    return Ok(Reply::Value(id.into()));
                }
                Err(Errno::EXIST) if flags & libc::IPC_EXCL == 0 => {}
                Err(errno) => return Err(errno),
            }
        }
        let id = kind.get(key, size, flags & !libc::IPC_CREAT)?;
        if own.contains(&(kind, id)) { Ok(Reply::Value(id.into())) } else { Err(Errno::ACCESS) }
    }

    pub(super) fn use_ipc(&self, kind: IpcKind, id: i32) -> Result<Reply> {
        if self.runs[0].owned().ipc.contains(&(kind, id)) {
            Ok(Reply::Continue)
        } else {
            Err(Errno::INVAL)
        }
    }
}
