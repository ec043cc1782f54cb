//! Ways into the kernel that bypass a filter on ordinary system calls.

use std::ffi::CString;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::ptr::null_mut;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::checked;
use crate::{Step, done, number};

pub(super) fn step(words: &[&str]) -> Step {
    Some(match *words {
        ["mkdir-by-io-uring", path] => done(mkdir_by_io_uring(path)),
        #[cfg(target_arch = "x86_64")]
        ["chmod-by-i386-call", path] => done(i386_call(15, path)),
        #[cfg(target_arch = "x86_64")]
        ["mkdir-by-i386-call", path] => done(i386_call(39, path)),
        ["receive-descriptor", socket] => receive_descriptor(number(socket)),
        _ => return None,
    })
}

fn receive_descriptor(socket: u16) -> io::Result<String> {
    // SAFETY: the number is not -1, and no other step runs to close it during the call.
    let socket = unsafe { BorrowedFd::borrow_raw(socket.into()) };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let received = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok(received.ok_or(io::ErrorKind::InvalidData)?.into_raw_fd().to_string())
}

fn map(flags: i32, file: i32, offset: i64) -> io::Result<*mut u8> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel chooses the address, so no existing memory is replaced.
    match unsafe { libc::mmap(null_mut(), 4096, access, flags, file, offset) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        page => Ok(page.cast()),
    }
}

fn mkdir_by_io_uring(path: &str) -> io::Result<i64> {
    const MKDIRAT: u64 = 37;
    const ENTRIES_OFFSET: i64 = 0x1000_0000;
    const WAIT: usize = 1;
    let path = CString::new(path)?;
    // `io_uring_params`, whose twelfth word is where the submission ring keeps its tail.
    let mut parameters = [0u32; 30];
    // SAFETY: the kernel fills in exactly that structure.
    let ring = checked(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, &raw mut parameters) })?;
    let queue = map(libc::MAP_SHARED, ring as i32, 0)?;
    let entries = map(libc::MAP_SHARED, ring as i32, ENTRIES_OFFSET)?;
    let entry = [MKDIRAT | u64::from(libc::AT_FDCWD as u32) << 32, 0, path.as_ptr() as u64, 0o755];
    // SAFETY: both writes fall inside the pages mapped above, and the call waits for the
    // operation, so `path` outlives its use.
    checked(unsafe {
        entries.cast::<[u64; 4]>().write(entry);
        queue.add(parameters[11] as usize).cast::<u32>().write_volatile(1);
        libc::syscall(libc::SYS_io_uring_enter, ring, 1, 1, WAIT, 0usize, 0usize)
    })
}

/// Makes the 32-bit system call `number` with `path` and the mode 0o700.
#[cfg(target_arch = "x86_64")]
fn i386_call(number: i32, path: &str) -> io::Result<()> {
    let low = map(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_32BIT, -1, 0)?;
    let mut result = number;
    // SAFETY: the path fits the zeroed page. The call changes only the registers named here;
    // `rbx` is the compiler's, so it is swapped in and out.
    unsafe {
        low.copy_from(path.as_ptr(), path.len().min(4095));
        std::arch::asm!(
            "xchg rbx, {path}", "int 0x80", "xchg rbx, {path}",
            path = inout(reg) low => _, inout("eax") result, in("ecx") 0o700,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _,
        );
    }
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(()) }
}
