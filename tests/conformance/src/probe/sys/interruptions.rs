//! Steps that show what signals do to calls, and whether a tracer is in the way.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketType};

use super::checked;
use crate::{Step, done, number, perform, wait_until};

pub(super) fn step(words: &[&str]) -> Step {
    Some(match *words {
        ["amid-signal", signal, ref step @ ..] => {
            amid(number(signal), Duration::from_micros(200), || perform(step))
        }
        ["in-fork", ref step @ ..] => in_fork(step),
        ["is-traced"] => std::fs::read_to_string("/proc/self/status")
            .map(|status| (!status.contains("TracerPid:\t0\n")).to_string()),
        ["queue-signals", count] => queue_signals(number(count)),
        ["read-empty-pipe"] => io::pipe().and_then(|(mut end, _other)| done(end.read(&mut [0]))),
        ["wait-for-no-event"] => wait_for_no_event(),
        ["write-much"] => write_much(),
        ["send-to-full-queue", ref options @ ..] => send_to_full_queue(options),
        ["connect-to-full-queue", ref options @ ..] => connect_to_full_queue(options),
        _ => return None,
    })
}

/// Does `work` while another thread keeps sending `signal` to this one.
fn amid<T>(signal: i32, gap: Duration, work: impl FnOnce() -> T) -> T {
    let (thread, (_working, ended)) = (this_thread(), mpsc::channel::<()>());
    std::thread::spawn(move || {
        let goes_on = |_: &u32| ended.recv_timeout(gap) == Err(RecvTimeoutError::Timeout);
        // They end, so that even the slowest machine makes progress.
        for _ in (0..2000).take_while(goes_on) {
            // SAFETY: takes no pointer.
            unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread, signal) };
        }
    });
    work()
}

fn this_thread() -> i32 {
    // SAFETY: takes no argument.
    unsafe { libc::gettid() }
}

/// The child has this process's handlers without having set them. It prints its own value.
fn in_fork(step: &[&str]) -> io::Result<String> {
    // SAFETY: scripts take this step before any that starts a thread.
    let child = checked(unsafe { libc::fork() })?;
    if child == 0 {
        println!("{:?}", perform(step));
        std::process::exit(0);
    }
    // SAFETY: asks for no status.
    done(checked(unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) }))
}

/// Queues numbered signals for this thread while it changes a file. The value is how many came in
/// their turn and with their number.
fn queue_signals(count: usize) -> io::Result<String> {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    static IN_TURN: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn note(_: i32, details: &libc::siginfo_t, _: usize) {
        // SAFETY: the field is a plain number, whichever kind of signal this is.
        let value = unsafe { details.si_value() }.sival_ptr as usize;
        let is_in_turn = ARRIVED.fetch_add(1, SeqCst) == value;
        IN_TURN.fetch_add((is_in_turn && details.si_code == libc::SI_QUEUE).into(), SeqCst);
    }
    let (signal, thread) = (libc::SIGRTMIN(), this_thread());
    // SAFETY: zeroes are a valid action, and the handler has the form that the flag asks for.
    checked(unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (note as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(signal, &action, std::ptr::null_mut())
    })?;
    let sender = std::thread::spawn(move || {
        for value in 0..count {
            let mut details = [0; 32];
            (details[0], details[2], details[6]) = (signal, libc::SI_QUEUE, value as i32);
            let process = std::process::id();
            // SAFETY: the kernel reads one `siginfo_t`, which is as large.
            unsafe {
                libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, &details)
            };
            std::thread::sleep(Duration::from_micros(100 * (value as u64 % 3)));
        }
    });
    while !sender.is_finished() {
        rustix::fs::chmod("file", 0o600.into())?;
    }
    wait_until(|| ARRIVED.load(SeqCst) >= count).map(|_| IN_TURN.load(SeqCst).to_string())
}

/// The value says whether it waited for as long as it asked to.
fn wait_for_no_event() -> io::Result<String> {
    let (started, mut event) = (Instant::now(), libc::epoll_event { events: 0, u64: 0 });
    // SAFETY: writes one event at most.
    checked(unsafe { libc::epoll_wait(libc::epoll_create1(0), &mut event, 1, 100) })?;
    Ok((started.elapsed() >= Duration::from_millis(100)).to_string())
}

/// Makes one call to write far more than a pipe holds. The value is what it wrote, and whether
/// that arrived in order.
fn write_much() -> io::Result<String> {
    let ((mut reading, mut writing), mut got) = (io::pipe()?, Vec::new());
    let bytes: Vec<u8> = (0..250).cycle().take(1 << 19).collect();
    let reader = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(50));
        reading.read_to_end(&mut got).map(|_| got)
    });
    let written = writing.write(&bytes)?;
    drop(writing);
    Ok(format!("{written} {}", reader.join().is_ok_and(|got| got.is_ok_and(|got| got == bytes))))
}

/// Makes `call`, which blocks, amid `SIGUSR1`. With the option `relieved`, `relieve` ends that
/// after a while. With `timed`, `socket` has a time limit, which keeps calls from restarting.
fn while_blocked<T>(
    socket: impl std::os::fd::AsFd,
    options: &[&str],
    relieve: impl FnOnce() + Send,
    call: impl FnOnce() -> rustix::io::Result<T>,
) -> io::Result<T> {
    let limit = options.contains(&"timed").then_some(crate::PATIENCE);
    net::sockopt::set_socket_timeout(socket, net::sockopt::Timeout::Send, limit)?;
    std::thread::scope(|scope| {
        if options.contains(&"relieved") {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(150));
                relieve();
            });
        }
        Ok(amid(libc::SIGUSR1, Duration::from_millis(20), call)?)
    })
}

/// The value is how many copies of the message arrived.
fn send_to_full_queue(options: &[&str]) -> io::Result<String> {
    let (receiver, sender) = (UnixDatagram::bind("queue")?, UnixDatagram::unbound()?);
    let address = SocketAddrUnix::new("queue")?;
    while net::sendto(&sender, b"filler", SendFlags::DONTWAIT, &address).is_ok() {}
    receiver.set_nonblocking(true)?;
    let copies = AtomicUsize::new(0);
    let drain = || {
        let lengths = std::iter::from_fn(|| receiver.recv(&mut [0; 8]).ok());
        copies.fetch_add(lengths.filter(|length| *length == 1).count(), SeqCst);
    };
    let send = || net::sendto(&sender, b"x", SendFlags::empty(), &address);
    while_blocked(&sender, options, drain, send)?;
    // Time for a second, mistaken copy.
    std::thread::sleep(Duration::from_millis(50));
    drain();
    Ok(copies.load(SeqCst).to_string())
}

fn connect_to_full_queue(options: &[&str]) -> io::Result<String> {
    let listener = UnixListener::bind("queue")?;
    // SAFETY: takes no pointer.
    checked(unsafe { libc::listen(listener.as_raw_fd(), 0) })?;
    let _first = UnixStream::connect("queue")?;
    let socket = net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    let address = SocketAddrUnix::new("queue")?;
    let accept = || drop(listener.accept());
    done(while_blocked(&socket, options, accept, || net::connect(&socket, &address)))
}
