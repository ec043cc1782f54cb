//! Connections to other machines that a client makes itself, as if there were no proxy.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use hedgerow_policy::{Host, Target, Verdict};
use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};
use rustix::net;

use super::address::{self, Address};
use super::gate::{self, Gate};
use super::interruption;
use super::resolver::DNS_PORT;
use super::sockets::{Protocol, Socket, in_background, system_errno};
use crate::plan::Reach;
use crate::protocol::{self, Event};
use crate::supervisor::call::Call;
use crate::supervisor::reply::Reply;
use crate::supervisor::run::Audience;
use crate::sys::sockets;

impl Call<'_> {
    /// Whether the outermost run's proxy alone has a say in where the caller connects. A nested run
    /// has a proxy of its own, and a sandbox of the caller's own may forbid what is done here.
    pub(super) fn connects_directly(&self) -> bool {
        self.limits().connects_directly()
            && !self.is_restricted
            && self.runs[1..].iter().all(|run| run.limits().reach == Reach::Open)
    }

    /// What to ask the proxy for, if `socket` is to reach `address` through it. What the proxy
    /// would refuse unasked is refused here, at once.
    pub(super) fn direct_target(&self, socket: &Socket, address: &[u8]) -> Result<Option<Target>> {
        let (Protocol::Tcp, Address::Internet(to)) = (socket.protocol, Address::parse(address))
        else {
            return Ok(None);
        };
        if !self.connects_directly() || address::on_loopback(to.ip()).is_some() {
            return Ok(None);
        }
        if to.port() == 0 {
            return Err(Errno::CONNREFUSED);
        }
        let network = &self.limits().network;
        let (target, verdict) = {
            let judged = |host| {
                let target = Target { host, port: to.port() };
                let verdict = network.judge(&target);
                (target, verdict)
            };
            let hosts = self.names_of(to.ip()).into_iter().chain([Host::Address(to.ip())]);
            // The first that a rule covers, or else the first.
            let is_unlisted = |(_, verdict): &(_, _)| matches!(verdict, Verdict::Unlisted(_));
            hosts.map(judged).min_by_key(is_unlisted).ok_or(Errno::NETUNREACH)?
        };
        match verdict {
            Verdict::Listed => Ok(Some(target)),
            // No remedy or question should invite a way for queries to leave.
            Verdict::Unlisted(_) if to.port() == DNS_PORT => Ok(None),
            Verdict::Unlisted(_) if network.asks => Ok(Some(target)),
            Verdict::Unlisted(denial) | Verdict::Denied(denial) => {
                self.report(0, &denial);
                Err(Errno::ACCESS)
            }
        }
    }

    pub(super) fn connect_through_proxy(&self, socket: Socket, target: &Target) -> Result<Reply> {
        let gate = Gate::new(&socket)?;
        let flags = fs::fcntl_getfl(&socket.file)?;
        self.confirm()?;
        fs::fcntl_setfl(&socket.file, flags | OFlags::NONBLOCK)?;
        let begun = sockets::connect(&socket.file, &socket.way_to(gate.address));
        fs::fcntl_setfl(&socket.file, flags)?;
        // Otherwise this call repeats an earlier one, whose outcome the kernel has just given.
        if begun == Err(Errno::INPROGRESS) {
            self.hand_to_proxy(gate, &socket, target)?;
        }
        match begun {
            Err(pending @ (Errno::INPROGRESS | Errno::ALREADY)) if socket.blocks()? => {
                Ok(Reply::Later(Box::new(move || wait_for_connection(&socket, pending))))
            }
            begun => begun.map(|()| Reply::Value(0)),
        }
    }

    fn hand_to_proxy(&self, gate: Gate, socket: &Socket, target: &Target) -> Result<()> {
        let Audience::Caller(caller) = &self.runs[0].audience else {
            return Err(Errno::NETUNREACH);
        };
        let client = SocketAddr::try_from(net::getsockname(&socket.file)?)?;
        let (client, inode) =
            (SocketAddr::new(client.ip().to_canonical(), client.port()), socket.inode);
        let (far_end, (line, proxys_line)) =
            (gate::new_socket()?, UnixStream::pair().map_err(system_errno)?);
        caller.tell(
            &Event::DirectClient(target.to_string()),
            &[far_end.as_fd(), proxys_line.as_fd()],
        );
        // The closing of the line tells each side that the other is done.
        in_background(move || {
            if protocol::receive::<()>(&line).is_ok() {
                let _ = gate.admit(client, inode, far_end);
            }
        })
    }
}

/// `pending` is the error that the caller gets if the socket's time limit passes first.
fn wait_for_connection(socket: &Socket, pending: Errno) -> Result<Reply> {
    // The kernel ignores the address, unless another thread has disconnected the socket.
    let nowhere = socket.way_to((Ipv4Addr::LOCALHOST, 0).into());
    match sockets::connect(&socket.file, &nowhere) {
        Ok(()) => Ok(Reply::Value(0)),
        Err(Errno::ALREADY) => Err(pending),
        Err(errno) => interruption::failure(&socket.file, errno),
    }
}
