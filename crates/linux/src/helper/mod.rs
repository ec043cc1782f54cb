//! The helper's side, which is two processes.
//!
//! The *keeper* makes the namespaces and then stays outside. Its child, *init*, builds the
//! tree, starts the command, supervises it and reaps. If either dies, or the caller does, the
//! other ends every process of the run.

mod catch_up;
mod confine;
mod failure;
mod inheritance;
mod init;
mod keeper;
mod mounting;
mod overlays;
mod places;
mod ports;
mod readable;
mod sharing;
mod shelf;
mod upkeep;
mod veil;
mod watch;

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

pub(crate) use self::confine::begin_confining;
use self::failure::failed;
use self::inheritance::Inheritance;
pub(crate) use self::mounting::is_masked;
use crate::protocol::{self, Caller, Event, Orders};
use crate::sys::{self, descriptors};

/// The helper's whole life, with every signal blocked. The caller had `blocked_signals`.
/// Only a forked helper has its `orders` already.
pub(crate) fn main(blocked_signals: u64, orders: Option<Orders>) -> ! {
    let mut inheritance = Inheritance::take_over(blocked_signals);
    // Only a name for `ps`.
    let _ = rustix::thread::set_name(sys::entry::HELPER_NAME);
    // A thread that panics must not leave a command waiting on it.
    std::panic::set_hook(Box::new(|_| sys::process::exit(125)));
    let Ok((mut socket, orders, received)) = take_orders(orders) else { sys::process::exit(125) };
    let placed = match &orders {
        Orders::Run(job) => inheritance.place_descriptors(job, received, &mut socket),
        Orders::Probe => Ok(()),
    };
    let caller = Caller::new(socket);
    let result =
        placed.map_err(failed("pass on the command's descriptors")).and_then(|()| match orders {
            Orders::Probe => keeper::probe(&caller),
            Orders::Run(job) => keeper::run(*job, inheritance, &caller),
        });
    if let Err(failure) = result {
        caller.tell(&Event::Failed(failure), &[]);
    }
    sys::process::exit(0)
}

fn take_orders(known: Option<Orders>) -> std::io::Result<(UnixStream, Orders, Vec<OwnedFd>)> {
    descriptors::close_inherited()?;
    let socket = UnixStream::from(descriptors::duplicate(0, 3)?);
    let (sent, received) = protocol::receive(&socket)?;
    Ok((socket, known.or(sent).ok_or(std::io::ErrorKind::InvalidData)?, received))
}
