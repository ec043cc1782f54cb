//! SOCKS5 CONNECT (RFC 1928), with passwords (RFC 1929).

use std::io::{self, Read, Write};
use std::net::IpAddr;

use hedgerow_policy::{Host, Target};

use crate::Endpoint;
use crate::failure::Failure;
use crate::router::Router;
use crate::upstream::Traffic;
use crate::wire::Peer;

pub(crate) const VERSION: u8 = 5;
const PASSWORD_VERSION: u8 = 1;

const NO_PASSWORD: u8 = 0;
const PASSWORD: u8 = 2;
const NO_METHOD: u8 = 0xff;

const CONNECT: u8 = 1;

const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reply {
    Succeeded = 0,
    NotAllowed = 2,
    HostUnreachable = 4,
    ConnectionRefused = 5,
    CommandNotSupported = 7,
    AddressNotSupported = 8,
}

impl Reply {
    /// The bound address is left as zeros: the host's is none of the command's business.
    fn bytes(self) -> [u8; 10] {
        [VERSION, self as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]
    }
}

pub(crate) fn serve(mut client: Peer<'_>, router: &Router, endpoint: &Endpoint) -> io::Result<()> {
    let [_version] = array(&mut client)?;
    let offered = counted(&mut client)?;
    if endpoint.secret().is_none() && offered.contains(&NO_PASSWORD) {
        client.socket.write_all(&[VERSION, NO_PASSWORD])?;
    } else if offered.contains(&PASSWORD) {
        client.socket.write_all(&[VERSION, PASSWORD])?;
        let [_version] = array(&mut client)?;
        let (_user, password) = (counted(&mut client)?, counted(&mut client)?);
        if !endpoint.admits(&password) {
            return client.dismiss(&[PASSWORD_VERSION, 1]);
        }
        client.socket.write_all(&[PASSWORD_VERSION, 0])?;
    } else {
        return client.dismiss(&[VERSION, NO_METHOD]);
    }

    let target = match read_request(&mut client)? {
        Ok(target) => target,
        Err(reply) => return client.dismiss(&reply.bytes()),
    };
    let reply = match router.open(&target, Traffic::Tunnel) {
        Ok(route) => match route.tunnel(&target) {
            Ok(server) => {
                let delivery = router.connections.delivery();
                client.socket.write_all(&Reply::Succeeded.bytes())?;
                return router.join(client, server, &target, delivery);
            }
            Err(_) => Reply::HostUnreachable,
        },
        Err(Failure::Denied(_)) => Reply::NotAllowed,
        Err(Failure::Unreachable(error)) if error.kind() == io::ErrorKind::ConnectionRefused => {
            Reply::ConnectionRefused
        }
        Err(Failure::Unreachable(_)) => Reply::HostUnreachable,
    };
    client.dismiss(&reply.bytes())
}

fn read_request(from: &mut impl Read) -> io::Result<Result<Target, Reply>> {
    let [VERSION, CONNECT, _reserved, kind] = array(from)? else {
        return Ok(Err(Reply::CommandNotSupported));
    };
    let host = match kind {
        IPV4 => Ok(Host::Address(IpAddr::from(array::<4>(from)?))),
        IPV6 => Ok(Host::Address(IpAddr::from(array::<16>(from)?).to_canonical())),
        NAME => String::from_utf8_lossy(&counted(from)?).parse(),
        _ => return Ok(Err(Reply::AddressNotSupported)),
    };
    Ok(match (host, u16::from_be_bytes(array(from)?)) {
        (Ok(host), port @ 1..) => Ok(Target { host, port }),
        _ => Err(Reply::AddressNotSupported),
    })
}

fn array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// A length byte, and that many more.
fn counted(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let [length] = array(from)?;
    let mut bytes = vec![0; length.into()];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_request_gives_a_well_formed_target_or_none(
            kind in 0..6u8,
            length in 0..20u8,
            rest in prop::collection::vec(prop::sample::select(&b"\0\xff\x7f\r.:a01x"[..]), 0..30),
        ) {
            let request = [&[VERSION, CONNECT, 0, kind, length][..], &rest].concat();
            if let Ok(Ok(target)) = read_request(&mut &request[..]) {
                prop_assert_eq!(Target::parse(&target.to_string(), 1), Ok(target));
            }
        }
    }
}
