//! As much of DNS (RFC 1035) as it takes to answer a query for an IPv4 address.

use std::net::Ipv4Addr;

use hedgerow_policy::Host;

const HEADER: usize = 12;
const LONGEST_LABEL: u8 = 63;
/// The type `A`, in the class `IN`.
const FOR_ADDRESS: [u8; 4] = [0, 1, 0, 1];
/// Points to the question's name.
const SAME_NAME: [u8; 2] = [0xc0, HEADER as u8];
const SECONDS_TO_LIVE: u32 = 3600;

/// In the header's third byte. A plain query has none of the first five bits.
const RESPONSE_AND_OPERATION: u8 = 0xf8;
const AUTHORITATIVE_RESPONSE: u8 = 0x84;
const RECURSION_DESIRED: u8 = 0x01;
/// In its fourth, above the code.
const RECURSION_AVAILABLE: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    ServerFailed = 2,
    NoSuchName = 3,
}

/// The reply to `query`, unless that is malformed. A name has no records but its one address.
pub(super) fn reply(
    query: &[u8],
    look_up: impl FnOnce(&str) -> Result<Ipv4Addr, Failure>,
) -> Option<Vec<u8>> {
    let (&[id_high, id_low, flags, _, 0, 1, ..], body) = query.split_first_chunk::<HEADER>()?
    else {
        return None;
    };
    if flags & RESPONSE_AND_OPERATION != 0 {
        return None;
    }
    let (labels, rest) = split_name(body)?;
    let (kind, rest) = rest.split_first_chunk()?;
    let found = host_name(&labels).ok_or(Failure::NoSuchName).and_then(|name| look_up(&name));
    let address = found.ok().filter(|_| *kind == FOR_ADDRESS);

    let flags = AUTHORITATIVE_RESPONSE | (flags & RECURSION_DESIRED);
    let code = RECURSION_AVAILABLE | found.err().map_or(0, |failure| failure as u8);
    let mut reply =
        vec![id_high, id_low, flags, code, 0, 1, 0, address.is_some().into(), 0, 0, 0, 0];
    reply.extend(&body[..body.len() - rest.len()]);
    if let Some(address) = address {
        let life = SECONDS_TO_LIVE.to_be_bytes();
        reply.extend([&SAME_NAME[..], &FOR_ADDRESS, &life, &[0, 4], &address.octets()].concat());
    }
    Some(reply)
}

/// The labels that `bytes` start with, and what follows them.
fn split_name(mut bytes: &[u8]) -> Option<(Vec<&[u8]>, &[u8])> {
    let mut labels = Vec::new();
    loop {
        let (label, rest) = match bytes.split_first()? {
            (0, rest) => return Some((labels, rest)),
            (&length @ ..=LONGEST_LABEL, rest) => rest.split_at_checked(length.into())?,
            _ => return None,
        };
        labels.push(label);
        bytes = rest;
    }
}

fn host_name(labels: &[&[u8]]) -> Option<String> {
    if labels.iter().any(|label| label.contains(&b'.')) {
        return None;
    }
    match str::from_utf8(&labels.join(&b'.')).ok()?.parse() {
        Ok(Host::Name(name)) => Some(name),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const START: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0";
    const NAME: &[u8] = b"\x02Db\x07example\x03com\0";

    fn ask(name: &[u8], kind: u8) -> Option<Vec<u8>> {
        reply(&[START, name, &[0, kind, 0, 1]].concat(), |name| match name {
            "db.example.com" => Ok(Ipv4Addr::new(198, 18, 0, 7)),
            _ => Err(Failure::ServerFailed),
        })
    }

    #[test]
    fn a_name_has_one_address_and_nothing_else() {
        let record = b"\0\x01\0\x01\xc0\x0c\0\x01\0\x01\0\0\x0e\x10\0\x04\xc6\x12\0\x07";
        let header = b"id\x85\x80\0\x01\0\x01\0\0\0\0";
        assert_eq!(ask(NAME, 1).unwrap(), [header, NAME, record].concat());
        let header = b"id\x85\x80\0\x01\0\0\0\0\0\0";
        assert_eq!(ask(NAME, 28).unwrap(), [header, NAME, b"\0\x1c\0\x01"].concat());
    }

    #[test]
    fn what_is_no_hosts_name_does_not_exist() {
        for name in [&b"\0"[..], b"\x0adb.example\x03com\0", b"\x03a\nb\0", b"\x011\x012\0"] {
            assert_eq!(ask(name, 1).unwrap()[3], 0x83, "{name:?}");
        }
    }

    #[test]
    fn a_reply_a_pointer_or_a_part_gets_no_answer() {
        let whole = [START, NAME, &FOR_ADDRESS].concat();
        let answer = |query: &[u8]| reply(query, |_| Ok(Ipv4Addr::LOCALHOST));
        assert!((0..whole.len()).all(|length| answer(&whole[..length]).is_none()));
        assert_eq!(answer(&answer(&whole).unwrap()), None);
        assert_eq!(ask(&SAME_NAME, 1), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_query_gives_a_well_formed_name_or_none(
            body in prop::collection::vec(prop::sample::select(&b"\0\x01\x01\x02\xc0.aaZ1"[..]), 0..30),
        ) {
            let query = [START, &body].concat();
            let reply = reply(&query, |name| {
                assert_eq!(name.parse(), Ok(Host::Name(name.into())));
                Ok(Ipv4Addr::LOCALHOST)
            });
            prop_assert!(reply.is_none_or(|reply| reply.len() <= query.len() + 16));
        }
    }
}
