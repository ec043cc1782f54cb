//! A run under way, as its caller sees it.

use std::io::{self, Read};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use hedgerow_backend::{Ending, Request, Tree};
use hedgerow_policy::{Error, Result, Target};
use hedgerow_unix::run::RunHandle;
use rustix::io::Errno;

use super::helper_process::Helper;
use crate::protocol::{self, Event, Failure};

/// Sees to it that the helper's events are heard.
pub(super) fn watch(helper: Helper, request: Request) -> Result<Arc<dyn Tree>> {
    let socket = helper.socket.try_clone();
    let socket = socket.map_err(|error| Error::system("start watching the command", error))?;
    let run = RunHandle::watch(socket, move |run| {
        let ending = listen(run, &request, helper.receipts.as_ref());
        match ending {
            Some(Ok(_)) if request.is_foreground => helper.leave(),
            _ => drop(helper),
        }
        ending
    });
    Ok(run?)
}

/// Serves the helper until the run ends, or `None` if the helper was lost.
fn listen(
    run: &RunHandle,
    request: &Request,
    receipts: Option<&OwnedFd>,
) -> Option<Result<Ending>> {
    let proxy = &request.proxy;
    loop {
        let (event, descriptors) = protocol::receive(run.socket()).ok()?;
        if let Event::Changing { notices, awaits_receipt } = event {
            request.on_notices.iter().for_each(|on_notices| on_notices(&notices));
            if awaits_receipt && let Err(errno) = give_receipt(receipts) {
                return Some(Err(Error::system("keep a file for undo", errno)));
            }
            continue;
        }
        let mut connections = descriptors.into_iter().map(TcpStream::from);
        match (event, connections.next(), connections.next()) {
            (Event::Ended(ending, spending), ..) => {
                request.meter.record(spending);
                return Some(Ok(ending));
            }
            (Event::Failed(Failure::Fatal(error)), ..) => return Some(Err(error)),
            (Event::LeftRunning(programs), ..) => request.denials.record_ended(programs),
            (Event::Denied(denial), ..) => request.denials.record(denial),
            (Event::Changed(change), ..) => (request.on_change)(change),
            (Event::Stopped(signal), ..) => {
                request.on_stop.iter().for_each(|on_stop| on_stop(signal))
            }
            (Event::Paused(is_paused), ..) => run.hear_paused(is_paused),
            (Event::ProxyClient, Some(client), _) => proxy.serve(client),
            (Event::DirectClient(target), Some(client), Some(line)) => {
                let line = UnixStream::from(OwnedFd::from(line));
                if let Ok(target) = Target::parse(&target, 0) {
                    proxy.serve_direct(client, target, move || admit(&line));
                }
            }
            (Event::Relay, Some(inside), Some(outside)) => proxy.relay(inside, outside),
            (Event::HostClient(port), Some(client), _) => proxy.relay_to_port(client, port),
            // Out of descriptors, a connection is dropped, which its client sees.
            _ => {}
        }
    }
}

/// Has the supervisor complete the connection that `line` is about, and waits for that.
fn admit(mut line: &UnixStream) -> io::Result<()> {
    protocol::send(line, &(), &[])?;
    line.read_to_end(&mut Vec::new()).map(drop)
}

/// Lets the change go on that the supervisor holds back.
fn give_receipt(receipts: Option<&OwnedFd>) -> rustix::io::Result<usize> {
    rustix::io::write(receipts.ok_or(Errno::MFILE)?, &1_u64.to_ne_bytes())
}
