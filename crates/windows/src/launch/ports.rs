//! Loopback ports on either side of the offline account's filters.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use crate::setup::network::Ports;

/// A listener on the first of `ports` that is free, and its port.
fn first_free(mut ports: impl Iterator<Item = u16>) -> Option<(u16, TcpListener)> {
    ports.find_map(|port| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        Some((listener.local_addr().ok()?.port(), listener))
    })
}

/// The port that Windows gives a server that names none. Some installers move that range.
pub(super) fn dynamic() -> Option<(u16, TcpListener)> {
    first_free([0].into_iter())
}

/// A listener that the offline account can reach.
pub(super) fn open_listener(open: &Ports) -> io::Result<TcpListener> {
    let found = dynamic().filter(|(port, _)| open.contains(*port));
    let found = found.or_else(|| first_free((1..=u16::MAX).rev().filter(|&p| open.contains(p))));
    Ok(found.ok_or(io::ErrorKind::AddrInUse)?.1)
}

/// A listener that it must not reach, unless setup has opened every port.
pub(super) fn closed(open: &Ports) -> Option<(u16, TcpListener)> {
    first_free((1..=u16::MAX).rev().filter(|&port| !open.contains(port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_listener_is_on_its_side_wherever_the_dynamic_range_lies() {
        for (low, high) in [(49152, 65535), (2000, 2100)] {
            let open = serde_json::json!([{"low": low, "high": high}]);
            let open: Ports = serde_json::from_value(open).unwrap();
            let port = open_listener(&open).unwrap().local_addr().unwrap().port();
            assert!((low..=high).contains(&port));
            assert!(!(low..=high).contains(&closed(&open).unwrap().0));
        }
    }
}
