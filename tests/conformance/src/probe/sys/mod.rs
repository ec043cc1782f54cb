//! Steps that need Unix calls: signals, terminals and job control.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod calls;
#[cfg(target_os = "linux")]
mod filter_bypasses;
#[cfg(target_os = "linux")]
mod generated;
#[cfg(target_os = "linux")]
mod interruptions;
#[cfg(target_os = "linux")]
mod names;

use std::io;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::{Step, done, number, wait_until};

static CAUGHT: AtomicU32 = AtomicU32::new(0);

pub(crate) fn step(words: &[&str]) -> Step {
    Some(match *words {
        ["catch", signal] => done(catch(number(signal), 0)),
        ["catch", signal, "restarting"] => done(catch(number(signal), libc::SA_RESTART)),
        ["caught"] => wait_until(|| CAUGHT.load(Ordering::Relaxed) > 0).map(|_| {
            // Time for a second, mistaken delivery.
            std::thread::sleep(Duration::from_millis(100));
            CAUGHT.load(Ordering::Relaxed).to_string()
        }),
        ["kill", process, signal] => done(kill(number(process), number(signal))),
        ["kill-self", signal] => done(kill(std::process::id() as i32, number(signal))),
        // Unlike a timer's, these signals end, so even the slowest machine makes progress.
        ["pester", signal] => done((0..100).try_for_each(|_| {
            std::thread::sleep(Duration::from_millis(1));
            kill(std::process::id() as i32, number(signal)).map(drop)
        })),
        // SAFETY: takes no argument.
        ["new-session"] => done(checked(unsafe { libc::setsid() })),
        ["daemon", ref script @ ..] => {
            crate::perform(&[&["detach", "new-session,"], script].concat())
        }
        ["write-descriptor", file] => {
            // SAFETY: reads one byte of a constant.
            done(checked(unsafe { libc::write(number(file), c"x".as_ptr().cast(), 1) }))
        }
        ["window"] => window(),
        ["job"] => job(),
        #[cfg(target_os = "linux")]
        _ => {
            let steps = [calls::step, filter_bypasses::step, generated::step, interruptions::step];
            return steps.iter().find_map(|step| step(words));
        }
        #[cfg(not(target_os = "linux"))]
        _ => return None,
    })
}

fn checked<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn kill(process: i32, signal: i32) -> io::Result<i32> {
    // SAFETY: takes no pointer.
    checked(unsafe { libc::kill(process, signal) })
}

/// Counts `signal`.
fn catch(signal: i32, flags: i32) -> io::Result<i32> {
    extern "C" fn count(_: i32) {
        CAUGHT.fetch_add(1, Ordering::Relaxed);
    }
    set_handler(signal, count, flags)
}

fn set_handler(signal: i32, handler: extern "C" fn(i32), flags: i32) -> io::Result<i32> {
    // SAFETY: zeroes are a valid action, and the probe's handlers only touch atomics.
    checked(unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = flags;
        libc::sigaction(signal, &action, std::ptr::null_mut())
    })
}

fn window() -> io::Result<String> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request writes one `winsize`.
    checked(unsafe { libc::ioctl(0, libc::TIOCGWINSZ, &raw mut size) })?;
    Ok(format!("{}x{}", size.ws_col, size.ws_row))
}

/// Runs the probe's further arguments in the foreground, as an interactive shell would. When the
/// job stops, prints `stopped` and resumes it after reading a line.
fn job() -> io::Result<String> {
    let mut command = crate::processes::further_command();
    // SAFETY: `give_terminal` and `getpid` are async-signal-safe.
    unsafe { command.process_group(0).pre_exec(|| give_terminal(libc::getpid())) };
    let job = command.spawn()?.id() as i32;
    loop {
        let mut status = 0;
        // SAFETY: writes one integer, about a child that nothing else waits for.
        checked(unsafe { libc::waitpid(job, &raw mut status, libc::WUNTRACED) })?;
        give_terminal(std::process::id() as i32)?;
        if libc::WIFSIGNALED(status) {
            return Ok(format!("job ended by {}", libc::WTERMSIG(status)));
        } else if libc::WIFEXITED(status) {
            return Ok(format!("job exited with {}", libc::WEXITSTATUS(status)));
        }
        println!("stopped");
        io::stdin().read_line(&mut String::new())?;
        give_terminal(job)?;
        kill(-job, libc::SIGCONT)?;
    }
}

fn give_terminal(group: i32) -> io::Result<()> {
    // SAFETY: no call takes a pointer, and the disposition that is restored is the default.
    unsafe {
        libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        let result = checked(libc::tcsetpgrp(0, group));
        libc::signal(libc::SIGTTOU, libc::SIG_DFL);
        result.map(drop)
    }
}
