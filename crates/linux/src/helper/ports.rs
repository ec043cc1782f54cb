//! The listeners that join the command's loopback to the proxy and to the host's ports.
//!
//! Init only accepts. The connections go to the caller, which is on the host's network.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use hedgerow_policy::{Error, Host};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::failure::failed;
use crate::plan::{Plan, Reach};
use crate::protocol::{Caller, Event, Failure};
use crate::supervisor::SupervisedRun;

const DIALLING_STACK: usize = 128 << 10;

#[derive(Clone, Copy)]
enum Purpose {
    Proxy,
    HostPort(u16),
    Publish(u16),
}

#[derive(Default)]
pub(super) struct Ports {
    listeners: Vec<(TcpListener, Purpose)>,
    /// Sockets for ports that an overlapping run publishes, to take over when it ends.
    waiting: Vec<(OwnedFd, u16)>,
    pub(super) proxy: Option<u16>,
    /// Each of the host's ports, with the port that stands for it.
    pub(super) redirects: Vec<(u16, u16)>,
}

impl Ports {
    /// Listens for the published ports. This process must still be on the host's network.
    pub(super) fn publish(plan: &Plan, published_by_others: &[u16]) -> Result<Self, Failure> {
        let mut ports = Self::default();
        for &port in
            plan.limits.network.publish.iter().filter(|_| plan.limits.reach == Reach::Private)
        {
            let socket = new_socket(AddressFamily::INET).map_err(failed("create a socket"))?;
            match listen(&socket, Ipv4Addr::LOCALHOST.into(), port) {
                Ok(()) => ports.listeners.push((socket.into(), Purpose::Publish(port))),
                Err(Errno::ADDRINUSE) if published_by_others.contains(&port) => {
                    ports.waiting.push((socket, port))
                }
                Err(errno) => {
                    let error = Error::system(format_args!("publish port {port}"), errno);
                    return Err(error
                        .with_remedy("stop what uses that port, or publish a free one above 1023")
                        .into());
                }
            }
        }
        Ok(ports)
    }

    /// Listens, on the command's network, for the proxy and the host's ports.
    pub(super) fn open_inside(&mut self, plan: &Plan) -> Result<(), Failure> {
        let limits = &plan.limits;
        for &port in limits.network.host_ports.iter().filter(|_| limits.reach == Reach::Private) {
            let step = format!("listen for port {port}");
            if plan.redirects_host_ports() {
                let stand_in = self
                    .add(Host::LOCALHOST[0], 0, Purpose::HostPort(port))
                    .map_err(failed(step))?;
                self.redirects.push((port, stand_in));
            } else {
                self.add(Host::LOCALHOST[0], port, Purpose::HostPort(port))
                    .map_err(failed(step))?;
                // IPv6 may be switched off.
                let _ = self.add(Host::LOCALHOST[1], port, Purpose::HostPort(port));
            }
        }
        if limits.reach == Reach::Private
            || (limits.reach == Reach::Loopback && plan.no_supervisor.is_none())
        {
            self.proxy = match self.add(Host::LOCALHOST[0], 0, Purpose::Proxy) {
                // With no loopback, and no host to reach, only the names in the report are lost.
                Err(_) if !limits.network.may_reach_hosts() => None,
                port => Some(port.map_err(failed("listen on the loopback for the proxy"))?),
            };
        }
        Ok(())
    }

    fn add(&mut self, address: IpAddr, port: u16, purpose: Purpose) -> io::Result<u16> {
        let socket =
            new_socket(if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 })?;
        listen(&socket, address, port)?;
        let listener = TcpListener::from(socket);
        let port = listener.local_addr()?.port();
        self.listeners.push((listener, purpose));
        Ok(port)
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.listeners.iter().map(|(listener, _)| listener.as_fd())
    }

    /// Takes over the published ports that have come free, and says whether any is left.
    pub(super) fn retry_publishing(&mut self) -> bool {
        let freed = self.waiting.extract_if(.., |(socket, port)| {
            listen(socket, Ipv4Addr::LOCALHOST.into(), *port).is_ok()
        });
        self.listeners.extend(freed.map(|(socket, port)| (socket.into(), Purpose::Publish(port))));
        !self.waiting.is_empty()
    }

    /// Hands over the waiting connections. Overlapping runs can reach these listeners too, and
    /// listen at a published port, so `run` is asked whose each socket is.
    pub(super) fn hand_over(&self, caller: &Caller, run: Option<&SupervisedRun>) {
        for (listener, purpose) in &self.listeners {
            // Bounded, so that a flood cannot keep init from its other duties.
            for (client, peer) in std::iter::from_fn(|| listener.accept().ok()).take(256) {
                match *purpose {
                    Purpose::Proxy if run.is_none_or(|run| run.owns_proxy_client(peer)) => {
                        caller.tell(&Event::ProxyClient, &[client.as_fd()])
                    }
                    // Without redirects, the run shares its loopback with none.
                    Purpose::HostPort(port)
                        if self.redirects.is_empty()
                            || run.is_none_or(|run| run.owns_host_port_client(peer)) =>
                    {
                        caller.tell(&Event::HostClient(port), &[client.as_fd()])
                    }
                    Purpose::Publish(port)
                        if run.is_none_or(|run| run.may_publish_servers_at(port)) =>
                    {
                        relay_to_server(client, port, caller.clone())
                    }
                    Purpose::Proxy | Purpose::HostPort(_) | Purpose::Publish(_) => {}
                }
            }
        }
    }
}

/// Dials the command's server in the background, as that waits while the server's queue is full.
fn relay_to_server(client: TcpStream, port: u16, caller: Caller) {
    let dial = move |address| TcpStream::connect((address, port)).ok();
    // Without a thread or a server the connection closes, which is all that its client can be told.
    let _ = std::thread::Builder::new().stack_size(DIALLING_STACK).spawn(move || {
        if let Some(server) = Host::LOCALHOST.into_iter().find_map(dial) {
            caller.tell(&Event::Relay, &[server.as_fd(), client.as_fd()]);
        }
    });
}

fn new_socket(family: AddressFamily) -> Result<OwnedFd, Errno> {
    let socket = net::socket_with(
        family,
        SocketType::STREAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )?;
    net::sockopt::set_socket_reuseaddr(&socket, true)?;
    Ok(socket)
}

fn listen(socket: &OwnedFd, address: IpAddr, port: u16) -> Result<(), Errno> {
    net::bind(socket, &SocketAddr::new(address, port))?;
    net::listen(socket, libc::SOMAXCONN)
}
