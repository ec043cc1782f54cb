//! The Linux calls behind [`crate::Isolation`].

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null;

pub(crate) fn is_root() -> bool {
    identity().0 == 0
}

fn identity() -> (u32, u32) {
    // SAFETY: both calls take nothing and cannot fail.
    unsafe { (libc::geteuid(), libc::getegid()) }
}

pub(crate) fn isolate(command: &mut Command, private_network: bool, become_user: Option<u32>) {
    let (user, group) = identity();
    let maps = (user != 0).then(|| [format!("{user} {user} 1"), format!("{group} {group} 1")]);
    let enter = move || {
        heed_signals();
        if private_network {
            enter_namespaces(maps.as_ref())?;
        }
        become_user.map_or(Ok(()), switch_user)
    };
    // SAFETY: between fork and exec, `enter` only makes system calls on memory prepared above.
    unsafe { command.pre_exec(enter) };
}

/// `nohup`, a script's `&` and `$(…)` start the tests with some of these ignored.
fn heed_signals() {
    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU};
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU] {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

fn enter_namespaces(maps: Option<&[String; 2]>) -> io::Result<()> {
    let owner = if maps.is_some() { libc::CLONE_NEWUSER } else { 0 };
    let kinds = owner | libc::CLONE_NEWNET | libc::CLONE_NEWIPC | libc::CLONE_NEWNS;
    // SAFETY: takes no pointer, and affects only this freshly forked process.
    checked(unsafe { libc::unshare(kinds) })?;
    if let Some([users, groups]) = maps {
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", users)?;
        write(c"/proc/self/gid_map", groups)?;
    }
    let private = libc::MS_REC | libc::MS_PRIVATE;
    // SAFETY: a change of propagation reads only the target, which ends in NUL.
    checked(unsafe { libc::mount(null(), c"/".as_ptr(), null(), private, null()) })?;
    // SAFETY: zeroes are a valid `ifreq`, which outlives the ioctl; exec closes the socket.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0);
        checked(libc::ioctl(checked(socket)?, libc::SIOCSIFFLAGS as _, &raw const request))?;
    }
    Ok(())
}

fn switch_user(id: u32) -> io::Result<()> {
    // SAFETY: an empty list of groups is never read, and the others take no pointer.
    unsafe {
        checked(libc::setgroups(0, null()))?;
        checked(libc::setgid(id))?;
        checked(libc::setuid(id))?;
    }
    Ok(())
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    // SAFETY: `path` ends in NUL and `text` is readable for its length; exec closes the file.
    unsafe {
        let file = checked(libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC))?;
        checked(libc::write(file, text.as_ptr().cast(), text.len()) as i32)?;
    }
    Ok(())
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
