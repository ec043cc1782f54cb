//! Socket addresses, read as the kernel reads them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Address<'a> {
    Path(&'a [u8]),
    /// With its leading zero.
    Abstract(&'a [u8]),
    Internet(SocketAddr),
    Unspecified,
    /// Of another family, or too short for the kernel to accept.
    Other,
}

impl<'a> Address<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Self {
        let Some((family, rest)) = bytes.split_first_chunk() else { return Self::Other };
        match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_UNSPEC, _) => Self::Unspecified,
            (libc::AF_UNIX, [0, ..]) => Self::Abstract(rest),
            (libc::AF_UNIX, [_, ..]) => {
                Self::Path(rest.split(|byte| *byte == 0).next().unwrap_or(rest))
            }
            (libc::AF_INET, _) => Self::as_ipv4(bytes),
            (libc::AF_INET6, [high, low, _, _, _, _, host @ ..]) => {
                host.first_chunk().map_or(Self::Other, |host| {
                    Self::internet(Ipv6Addr::from(*host).into(), u16::from_be_bytes([*high, *low]))
                })
            }
            _ => Self::Other,
        }
    }

    /// Whatever the family says, as an IPv4 socket reads an unspecified one when it sends.
    pub(super) fn as_ipv4(bytes: &[u8]) -> Self {
        match *bytes {
            [_, _, high, low, a, b, c, d, ..] => {
                Self::internet([a, b, c, d].into(), u16::from_be_bytes([high, low]))
            }
            _ => Self::Other,
        }
    }

    fn internet(host: IpAddr, port: u16) -> Self {
        Self::Internet(SocketAddr::new(host.to_canonical(), port))
    }
}

pub(super) fn of_path(path: &[u8]) -> Vec<u8> {
    [&(libc::AF_UNIX as u16).to_ne_bytes(), path].concat()
}

/// `to`, in the form that a socket of either family takes.
pub(super) fn of_internet(to: SocketAddr, for_ipv6: bool) -> Vec<u8> {
    let start = |family: i32| [(family as u16).to_ne_bytes(), to.port().to_be_bytes()].concat();
    let host = match to.ip() {
        IpAddr::V4(host) if !for_ipv6 => {
            return [&start(libc::AF_INET)[..], &host.octets(), &[0; 8]].concat();
        }
        IpAddr::V4(host) => host.to_ipv6_mapped(),
        IpAddr::V6(host) => host,
    };
    [&start(libc::AF_INET6)[..], &[0; 4], &host.octets(), &[0; 4]].concat()
}

/// The loopback address that `host` stands for, if it stands for one.
pub(super) fn on_loopback(host: IpAddr) -> Option<IpAddr> {
    match host {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Some(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Some(Ipv6Addr::LOCALHOST.into()),
        _ => host.is_loopback().then_some(host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes_and_survives_every_truncation() {
        for (text, for_ipv6) in
            [("127.0.0.1:80", false), ("127.0.0.2:81", true), ("[::1]:443", true)]
        {
            let bytes = of_internet(text.parse().unwrap(), for_ipv6);
            assert_eq!(Address::parse(&bytes), Address::Internet(text.parse().unwrap()));
            assert!((0..8).all(|length| Address::parse(&bytes[..length]) == Address::Other));
        }
        assert_eq!(Address::parse(&of_path(b"a/b\0c")), Address::Path(b"a/b"));
        assert_eq!(Address::parse(&of_path(b"\0a\0b")), Address::Abstract(b"\0a\0b"));
        assert_eq!(Address::parse(&of_path(b"")), Address::Other);
    }
}
