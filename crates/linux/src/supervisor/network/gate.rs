//! A port at which a connection stays under way until the proxy has reached the real server.
//!
//! So `connect` succeeds or fails as it would outside, and one that must not block does not. The
//! gate ignores the client's first packet. To let the client in, a socket at the gate's address
//! connects to it in turn, which TCP takes for both ends opening at once. To refuse it, the gate
//! closes, and the client's next attempt, about a second later, finds nobody there.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::socket_tables::Tables;
use super::sockets::Socket;
use crate::sys::sockets::set_option;

/// The gate ignores a packet that has fewer hops left.
const MOST_HOPS: u8 = 255;

pub(super) struct Gate {
    listener: OwnedFd,
    pub(super) address: SocketAddr,
}

impl Gate {
    /// A gate at which `client` will have to wait.
    pub(super) fn new(client: &Socket) -> Result<Self> {
        let listener = new_socket()?;
        set_option(&listener, (libc::SOL_IP, libc::IP_MINTTL), MOST_HOPS.into())?;
        net::bind(&listener, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        net::listen(&listener, 1)?;
        if sockopt::ip_ttl(&client.file) == Ok(MOST_HOPS.into()) {
            sockopt::set_ip_ttl(&client.file, (MOST_HOPS - 1).into())?;
        }
        // It would put off the first packet. A socket that refuses this is connecting already.
        let _ = set_option(&client.file, (libc::SOL_TCP, libc::TCP_FASTOPEN_CONNECT), 0);
        Ok(Self { address: net::getsockname(&listener)?.try_into()?, listener })
    }

    /// Connects `far_end` to the socket with `inode` that waits at `client`.
    pub(super) fn admit(self, client: SocketAddr, inode: u64, far_end: impl AsFd) -> Result<()> {
        // Had it given up, another program could be listening at its address by now.
        if Tables::OWN.connection(client, self.address.port()) != Some(inode) {
            return Err(Errno::CONNABORTED);
        }
        drop(self.listener);
        net::bind(&far_end, &self.address)?;
        net::connect(far_end, &client)
    }
}

pub(super) fn new_socket() -> Result<OwnedFd> {
    net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
}
