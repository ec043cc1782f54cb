//! Looking a target up, and connecting to it.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use hedgerow_policy::{Host, STAND_IN_ADDRESSES, Target};

const TIME_TO_CONNECT: Duration = Duration::from_secs(30);
/// Shorter, while there is another address to try.
const TIME_BEFORE_NEXT_ADDRESS: Duration = Duration::from_secs(4);

pub(crate) fn resolve(target: &Target) -> io::Result<Vec<IpAddr>> {
    Ok(match &target.host {
        Host::Address(address) => vec![*address],
        host if host.is_localhost() => Host::LOCALHOST.to_vec(),
        Host::Name(name) => {
            let found = (name.as_str(), 0).to_socket_addrs()?.map(|at| at.ip());
            found.filter(|address| !is_from_enclosing_run(*address)).collect()
        }
    })
}

/// Such an address says nothing of the host, which is left to that run's proxy.
fn is_from_enclosing_run(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(address) if STAND_IN_ADDRESSES.contains(&address))
        && std::env::var_os("HEDGEROW").is_some()
}

pub(crate) fn dial(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let mut first_error = None;
    for (tried, &address) in (1..).zip(addresses) {
        let time = if tried < addresses.len() { TIME_BEFORE_NEXT_ADDRESS } else { TIME_TO_CONNECT };
        match TcpStream::connect_timeout(&SocketAddr::new(address, port), time) {
            Ok(socket) => return Ok(socket),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| io::Error::other("the name has no address")))
}
