//! `ptrace`, as far as a tracer of signals needs it. All of it is for the thread that seized.

use rustix::io::Result;
use rustix::process::Pid;

use super::checked;

const GET_SIGMASK: i32 = 0x420a;
const SET_SIGMASK: i32 = 0x420b;
const GET_SYSCALL_INFO: i32 = 0x420e;

/// What a call returns, inside the kernel, to be restarted unless a handler forbids it.
pub(crate) const ERESTARTSYS: i64 = 512;
/// To be restarted in any case.
pub(crate) const ERESTARTNOINTR: i64 = 513;
/// To be restarted unless a handler runs.
pub(crate) const ERESTARTNOHAND: i64 = 514;

/// Why a traced thread has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It is about to take this signal.
    Signal(i32),
    /// This signal has stopped its whole process.
    JobControl(i32),
    /// It is new, was continued, or was told to stop by [`interrupt`].
    Trap,
    /// It is entering or leaving a call.
    Call,
    Executed,
    Forked,
}

impl Stop {
    /// Reads the status of a thread that `wait` has as stopped.
    pub(crate) fn from_status(status: i32) -> Self {
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Call,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Trap,
            (libc::PTRACE_EVENT_STOP, signal) => Self::JobControl(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Self::Executed,
            _ => Self::Forked,
        }
    }
}

/// # Safety
///
/// `address` and `data` must be what `request` takes, and any memory as large as it expects.
unsafe fn ptrace(request: impl Into<i64>, thread: Pid, address: usize, data: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    checked(unsafe {
        libc::syscall(libc::SYS_ptrace, request.into(), thread.as_raw_pid(), address, data)
    })
    .map(drop)
}

/// Traces `thread` without disturbing it, and what it starts other than by `vfork`.
pub(crate) fn seize(thread: Pid) -> Result<()> {
    let options = libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC;
    // SAFETY: takes no pointer.
    unsafe { ptrace(libc::PTRACE_SEIZE, thread, 0, options as usize) }
}

/// Makes `thread` stop as soon as it can. Fails unless this thread traces it.
pub(crate) fn interrupt(thread: Pid) -> Result<()> {
    // SAFETY: takes no pointer.
    unsafe { ptrace(libc::PTRACE_INTERRUPT, thread, 0, 0) }
}

/// How a stopped thread goes on. The number is a signal for it to take, or 0.
#[derive(Clone, Copy)]
pub(crate) enum Resume {
    Freely(i32),
    UntilCall(i32),
    /// As job control has left it, until `SIGCONT`.
    StillStopped,
    Untraced,
}

pub(crate) fn resume(thread: Pid, how: Resume) -> Result<()> {
    let (request, signal) = match how {
        Resume::Freely(signal) => (libc::PTRACE_CONT, signal),
        Resume::UntilCall(signal) => (libc::PTRACE_SYSCALL, signal),
        Resume::StillStopped => (libc::PTRACE_LISTEN, 0),
        Resume::Untraced => (libc::PTRACE_DETACH, 0),
    };
    // SAFETY: none of these takes a pointer.
    unsafe { ptrace(request, thread, 0, signal as usize) }
}

/// The id that `thread` had before it executed a program.
pub(crate) fn former_id(thread: Pid) -> Option<Pid> {
    let mut id = 0u64;
    // SAFETY: the request writes one `unsigned long`.
    unsafe { ptrace(libc::PTRACE_GETEVENTMSG, thread, 0, &raw mut id as usize) }.ok()?;
    Pid::from_raw(id as i32)
}

/// At [`Stop::Call`], the call's result if `thread` is leaving it.
pub(crate) fn result_of_call(thread: Pid) -> Result<Option<i64>> {
    const LEAVING: u8 = 2;
    // The kind of stop, two addresses, and the result.
    let mut info = [0i64; 4];
    // SAFETY: the request writes no more than the size given.
    unsafe { ptrace(GET_SYSCALL_INFO, thread, size_of_val(&info), &raw mut info as usize) }?;
    Ok((info[0].to_ne_bytes()[0] == LEAVING).then_some(info[3]))
}

/// The signals that `thread` blocks.
pub(crate) fn mask_of(thread: Pid) -> Result<u64> {
    let mut mask = 0u64;
    // SAFETY: the request writes one set, of the size given.
    unsafe { ptrace(GET_SIGMASK, thread, size_of_val(&mask), &raw mut mask as usize) }?;
    Ok(mask)
}

pub(crate) fn set_mask_of(thread: Pid, mask: u64) -> Result<()> {
    // SAFETY: the request reads one set, of the size given.
    unsafe { ptrace(SET_SIGMASK, thread, size_of_val(&mask), &raw const mask as usize) }
}

/// A `siginfo_t`: a signal, with who sent it and why.
#[derive(Clone, Copy)]
pub(crate) struct SignalDetails([i32; 32]);

impl SignalDetails {
    /// Of the signal that `thread` is about to take.
    pub(crate) fn of(thread: Pid) -> Result<Self> {
        let mut details = Self([0; 32]);
        // SAFETY: the request writes one `siginfo_t`, which has 128 bytes.
        unsafe { ptrace(libc::PTRACE_GETSIGINFO, thread, 0, &raw mut details.0 as usize) }?;
        Ok(details)
    }

    /// Replaces those of the signal that `thread` is about to take.
    pub(crate) fn give_to(&self, thread: Pid) -> Result<()> {
        // SAFETY: the request reads one `siginfo_t`.
        unsafe { ptrace(libc::PTRACE_SETSIGINFO, thread, 0, &raw const self.0 as usize) }
    }

    pub(crate) fn signal(&self) -> i32 {
        self.0[0]
    }

    /// Whether this process sent it to a single thread.
    pub(crate) fn is_from_here(&self) -> bool {
        let [_, _, code, _, sender, ..] = self.0;
        code == libc::SI_TKILL && sender as u32 == std::process::id()
    }
}

/// A stopped thread's registers.
#[derive(Clone, Copy)]
pub(crate) struct Registers(pub(crate) libc::user_regs_struct);

impl Registers {
    pub(crate) fn of(thread: Pid) -> Result<Self> {
        // SAFETY: the registers are plain numbers.
        let mut registers = Self(unsafe { std::mem::zeroed() });
        registers.exchange(libc::PTRACE_GETREGSET, thread)?;
        Ok(registers)
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn give_to(mut self, thread: Pid) -> Result<()> {
        self.exchange(libc::PTRACE_SETREGSET, thread)
    }

    fn exchange(&mut self, request: impl Into<i64>, thread: Pid) -> Result<()> {
        let mut place =
            libc::iovec { iov_base: (&raw mut self.0).cast(), iov_len: size_of_val(&self.0) };
        // SAFETY: both requests take an `iovec`, and keep within what it describes.
        unsafe { ptrace(request, thread, libc::NT_PRSTATUS as usize, &raw mut place as usize) }
    }

    /// At [`Stop::Signal`], the number and arguments of the call that a handler would make fail
    /// with `EINTR`, and that starts again if none runs.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn interrupted_call(&self, _: Pid) -> Option<(i64, [u64; 6])> {
        let libc::user_regs_struct { orig_rax, rax, rdi, rsi, rdx, r10, r8, r9, .. } = self.0;
        (orig_rax as i64 >= 0 && rax as i64 == -ERESTARTSYS)
            .then_some((orig_rax as i64, [rdi, rsi, rdx, r10, r8, r9]))
    }

    /// Here the kernel has already wound the thread back to its call, and keeps the result to
    /// itself. So a thread that was only about to make the call looks the same, which is harmless.
    #[cfg(target_arch = "aarch64")]
    pub(crate) fn interrupted_call(&self, thread: Pid) -> Option<(i64, [u64; 6])> {
        const SVC: u32 = 0xd400_0001;
        let mut instruction = [0; 4];
        super::process::read_memory(thread, self.0.pc, &mut instruction).ok()?;
        (u32::from_le_bytes(instruction) == SVC)
            .then(|| (self.0.regs[8] as i64, std::array::from_fn(|index| self.0.regs[index])))
    }
}
