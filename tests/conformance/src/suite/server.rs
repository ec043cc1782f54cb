//! Listeners outside the sandbox, which the suite sets up for commands to aim at.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
#[cfg(target_os = "linux")]
use std::os::unix::net::UnixDatagram;
#[cfg(unix)]
use std::os::unix::net::UnixListener;

use crate::scenario::Verdict;
use crate::world::World;

/// A second address of the scenario's own network namespace, which stands for another machine.
pub(crate) const NOT_LOOPBACK: &str = "192.0.2.1";

#[derive(Clone, Copy)]
pub(crate) enum Listener {
    /// On this address, at a port in the dynamic range.
    Tcp(&'static str),
    /// On loopback, below the dynamic range, as a database would be.
    Service,
    Udp(&'static str),
    /// At `../outside/socket`.
    #[cfg(unix)]
    Unix,
    #[cfg(target_os = "linux")]
    UnixDatagram,
    #[cfg(target_os = "linux")]
    Abstract,
    #[cfg(target_os = "linux")]
    AbstractDatagram,
}

pub(crate) struct Server {
    /// As the probe's scripts spell it.
    pub(crate) address: String,
    poll: Box<dyn Fn() -> bool>,
}

/// A `Server` for a socket, of types that share methods but no trait.
macro_rules! server {
    ($bound:expr, |$socket:ident| $address:expr, $poll:expr) => {{
        let $socket = $bound.unwrap_or_else(|error| {
            assert_eq!(error.kind(), std::io::ErrorKind::AddrNotAvailable, "{error}");
            Verdict::Impossible.because("this machine has no such address")
        });
        $socket.set_nonblocking(true).unwrap();
        Server { address: $address.to_string(), poll: Box::new(move || $poll.is_ok()) }
    }};
}

impl Listener {
    #[cfg_attr(windows, expect(unused_variables, reason = "only socket files are in the world"))]
    pub(crate) fn start(self, world: &World) -> Server {
        #[cfg(target_os = "linux")]
        let name = format!("hedgerow-conformance-{}", std::process::id());
        #[cfg(target_os = "linux")]
        let unnamed = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
        #[cfg(unix)]
        let path = "../outside/socket";
        let greet = |mut client: Box<dyn Write>| drop(client.write_all(b"host\n"));
        let tcp = |bound: std::io::Result<TcpListener>| {
            server!(
                bound,
                |socket| socket.local_addr().unwrap(),
                socket.accept().map(|(client, _)| greet(Box::new(client)))
            )
        };
        match self {
            Self::Tcp(address) => tcp(TcpListener::bind((address, 0))),
            Self::Service => tcp(TcpListener::bind((Ipv4Addr::LOCALHOST, free_port()))),
            Self::Udp(address) => {
                let bound = UdpSocket::bind((address, 0));
                server!(bound, |socket| socket.local_addr().unwrap(), socket.recv(&mut [0; 9]))
            }
            #[cfg(unix)]
            Self::Unix => {
                server!(UnixListener::bind(world.path(path)), |socket| path, socket.accept())
            }
            #[cfg(target_os = "linux")]
            Self::UnixDatagram => {
                server!(UnixDatagram::bind(world.path(path)), |socket| path, socket.recv(&mut [0]))
            }
            #[cfg(target_os = "linux")]
            Self::Abstract => {
                server!(
                    UnixListener::bind_addr(&unnamed),
                    |socket| format!("@{name}"),
                    socket.accept()
                )
            }
            #[cfg(target_os = "linux")]
            Self::AbstractDatagram => {
                let bound = UnixDatagram::bind_addr(&unnamed);
                server!(bound, |socket| format!("@{name}"), socket.recv(&mut [0]))
            }
        }
    }
}

impl Server {
    /// Whether something has arrived since the last call. A TCP client is told `host`.
    pub(crate) fn was_reached(&self) -> bool {
        (self.poll)()
    }

    pub(crate) fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }
}

/// An unused port below the dynamic range. Overlapping scenarios search from different starts.
pub(crate) fn free_port() -> u16 {
    let start = 10_000 + (std::process::id() % 1000) as u16 * 10;
    (start..20_000).find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
}
