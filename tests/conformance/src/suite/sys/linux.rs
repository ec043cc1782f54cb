//! Starting a scenario on the kind of Linux machine that the options describe.

use std::ffi::CStr;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use hedgerow_testkit::Isolation;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::checked;
use crate::scenario::Equipment;
use crate::server::NOT_LOOPBACK;
use crate::{OPTIONS, Withheld};

/// Without one, scenarios use the machine's loopback, as on other systems.
static HAS_PRIVATE_NETWORK: LazyLock<bool> =
    LazyLock::new(|| Isolation::PRIVATE_NETWORK.is_possible());

pub(crate) fn set_apart(command: &mut Command, folder: &Path, equipment: Option<Equipment>) {
    if *HAS_PRIVATE_NETWORK && equipment != Some(Equipment::OtherUsers) {
        let address = NOT_LOOPBACK.parse().unwrap();
        let equip = move || {
            add_address(address, equipment == Some(Equipment::Interface))?;
            if equipment == Some(Equipment::Disks) {
                add_disk(c"small", 0)?;
                add_disk(c"frozen", libc::MS_RDONLY)?;
            }
            Ok(())
        };
        Isolation::PRIVATE_NETWORK.apply(command);
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(equip) };
    }
    if OPTIONS.ordinary_user && Isolation::is_root() {
        std::os::unix::fs::chown(folder, Some(Isolation::USER), Some(Isolation::USER)).unwrap();
        Isolation::ORDINARY_USER.apply(command);
    }
    if let Some(filter) = OPTIONS.withhold.map(filter) {
        // SAFETY: the closure only makes system calls, on memory prepared here.
        unsafe { command.pre_exec(move || install(&filter)) };
    }
}

/// Where the kernel has no bridges, the address is missing, and the scenario says so.
fn add_address(address: Ipv4Addr, is_on_bridge: bool) -> io::Result<()> {
    const ADD_BRIDGE: u32 = 0x89a0;
    let name = if is_on_bridge { b"br01" } else { b"lo:1" };
    // SAFETY: zeroes are a valid `ifreq`, which outlives each ioctl; exec closes the socket.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..4].copy_from_slice(&name.map(|byte| byte as _));
        let socket =
            checked(libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0))?;
        if is_on_bridge {
            if libc::ioctl(socket, ADD_BRIDGE as _, request.ifr_name.as_ptr()) < 0 {
                return Ok(());
            }
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            checked(libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &raw const request))?;
        }
        request.ifr_ifru.ifru_addr.sa_family = libc::AF_INET as _;
        request.ifr_ifru.ifru_addr.sa_data[2..6].copy_from_slice(&address.octets().map(|n| n as _));
        checked(libc::ioctl(socket, libc::SIOCSIFADDR as _, &raw const request)).map(drop)
    }
}

fn add_disk(place: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    let (kind, options) = (c"tmpfs".as_ptr(), c"size=256k,nr_inodes=200".as_ptr());
    // SAFETY: every argument that is a pointer is to text that ends in NUL.
    unsafe {
        checked(libc::mkdir(place.as_ptr(), 0o755))?;
        checked(libc::mount(kind, place.as_ptr(), kind, flags, options.cast())).map(drop)
    }
}

fn op(code: u32, k: u32, skip_if_not: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skip_if_not, k }
}

fn load(offset: usize) -> sock_filter {
    op(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0)
}

fn fail(errno: i32) -> sock_filter {
    op(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0)
}

/// The end of a filter, which fails `call` if its argument at `index` has any of `flags`.
fn refuse_flags(call: libc::c_long, index: usize, flags: u32, errno: i32) -> [sock_filter; 6] {
    [
        load(0),
        op(BPF_JMP | BPF_JEQ, call as u32, 3),
        load(std::mem::offset_of!(libc::seccomp_data, args) + 8 * index),
        op(BPF_JMP | BPF_JSET, flags, 1),
        fail(errno),
        op(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ]
}

/// Makes `command` start unable to get a seccomp listener.
pub(crate) fn withhold_listener(command: &mut Command) -> &mut Command {
    let listens = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
    let filter = refuse_flags(libc::SYS_seccomp, 1, listens, libc::EBUSY);
    // SAFETY: the closure only makes system calls, on memory prepared here.
    unsafe { command.pre_exec(move || install(&filter)) }
}

fn filter(withheld: Withheld) -> Vec<sock_filter> {
    let mut refused = vec![(libc::SYS_unshare, libc::EPERM), (libc::SYS_clone3, libc::ENOSYS)];
    if withheld == Withheld::Docker {
        refused.extend([libc::SYS_pidfd_getfd, libc::SYS_io_uring_setup].map(|n| (n, libc::EPERM)));
    }
    let mut program = vec![load(0)];
    for (call, errno) in refused {
        program.extend([op(BPF_JMP | BPF_JEQ, call as u32, 1), fail(errno)]);
    }
    let new_namespace = (libc::CLONE_NEWUSER | libc::CLONE_NEWNS) as u32;
    program.extend(refuse_flags(libc::SYS_clone, 0, new_namespace, libc::EPERM));
    program
}

fn install(filter: &[sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // SAFETY: the kernel copies the program, whose length is right, before the call returns.
    unsafe {
        checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize))?;
        checked(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &program))?;
    }
    Ok(())
}

/// The children of a process that the scenario started.
pub(crate) fn children(parent: u32) -> Vec<u32> {
    let listed = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    listed.unwrap_or_default().split_whitespace().map(|id| id.parse().unwrap()).collect()
}

/// Each thread of `process` and of all below it, with its state and where in the kernel it waits.
pub(crate) fn describe_threads(process: u32) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten();
    let own = threads.flatten().map(|thread| {
        let read = |name| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let id_name_and_state = Vec::from_iter(read("stat").split(' ').take(3)).join(" ");
        format!("{id_name_and_state} {}", read("wchan"))
    });
    own.chain(children(process).into_iter().flat_map(describe_threads)).collect()
}

/// Makes this process the parent of every orphan below it.
pub(crate) fn adopt_orphans() {
    // SAFETY: takes no pointer.
    checked(unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1usize) }).unwrap();
}

/// Reaps the children that have ended, and says whether none is left. No `Child` may be waiting.
pub(crate) fn is_childless() -> bool {
    // SAFETY: the status may be null.
    let reap = || unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) };
    std::iter::repeat_with(reap).find(|&reaped| reaped <= 0) == Some(-1)
}

/// The most memory that any process below this one held, of those that have been reaped.
pub(crate) fn peak_megabytes() -> i64 {
    // SAFETY: zeroes are a valid `rusage`, and the call writes one.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        checked(libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage)).unwrap();
        usage.ru_maxrss >> 10
    }
}

/// Makes `command` start with at most `most` descriptors, for good.
pub(crate) fn limit_descriptors(command: &mut Command, most: u64) -> &mut Command {
    let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
    // SAFETY: `setrlimit` is async-signal-safe, and reads only the closure's own copy.
    unsafe {
        command.pre_exec(move || checked(libc::setrlimit(libc::RLIMIT_NOFILE, &limit)).map(drop))
    }
}
