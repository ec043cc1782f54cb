//! Asking the kernel about one port's sockets, which stays quick however many others there are.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const LISTENING: u8 = 10;
const LOOPBACK_INTERFACE: u32 = 1;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER: usize = 16;
const QUESTION: usize = 56;
const ANSWER: usize = 72;

/// One internet socket.
pub(super) struct Row {
    pub(super) local: SocketAddr,
    pub(super) remote_port: u16,
    pub(super) is_listening: bool,
    pub(super) inode: u64,
}

/// A `NETLINK_SOCK_DIAG` socket. It tells of the network namespace in which it was made.
pub(super) struct Diagnostics(OwnedFd);

impl Diagnostics {
    pub(super) fn open() -> Result<Self> {
        let (family, flags) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
        net::socket_with(family, SocketType::DGRAM, flags, Some(netlink::SOCK_DIAG)).map(Self)
    }

    /// The TCP listeners or the UDP sockets of one family that have `port`.
    pub(super) fn receivers(&mut self, port: u16, is_ipv6: bool, is_tcp: bool) -> Result<Vec<Row>> {
        let mut question = [0; QUESTION];
        question[0] = if is_ipv6 { libc::AF_INET6 } else { libc::AF_INET } as u8;
        question[1] = if is_tcp { libc::IPPROTO_TCP } else { libc::IPPROTO_UDP } as u8;
        let states: u32 = if is_tcp { 1 << LISTENING } else { u32::MAX };
        question[4..8].copy_from_slice(&states.to_ne_bytes());
        question[8..10].copy_from_slice(&port.to_be_bytes());
        self.ask(question, libc::NLM_F_DUMP)
    }

    /// The TCP socket that is connected from `client` to `port` on 127.0.0.1.
    pub(super) fn connection(&mut self, client: SocketAddr, port: u16) -> Result<Vec<Row>> {
        let IpAddr::V4(host) = client.ip() else { return Err(Errno::AFNOSUPPORT) };
        let mut question = [0; QUESTION];
        question[..2].copy_from_slice(&[libc::AF_INET as u8, libc::IPPROTO_TCP as u8]);
        question[8..10].copy_from_slice(&client.port().to_be_bytes());
        question[10..12].copy_from_slice(&port.to_be_bytes());
        question[12..16].copy_from_slice(&host.octets());
        question[28..32].copy_from_slice(&Ipv4Addr::LOCALHOST.octets());
        question[44..48].copy_from_slice(&LOOPBACK_INTERFACE.to_ne_bytes());
        // This stands for any socket's cookie.
        question[48..].fill(0xff);
        self.ask(question, libc::NLM_F_ACK)
    }

    /// Reads to the last message, which `flags` must ask for, so that none is left for later.
    fn ask(&mut self, question: [u8; QUESTION], flags: i32) -> Result<Vec<Row>> {
        let length = ((HEADER + QUESTION) as u32).to_ne_bytes();
        let (kind, flags) = (SOCK_DIAG_BY_FAMILY, (libc::NLM_F_REQUEST | flags) as u16);
        let header = [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
        net::send(&self.0, &[&header[..], &question].concat(), SendFlags::empty())?;
        let (mut rows, mut buffer) = (Vec::new(), vec![0; 8192]);
        loop {
            // The kernel has each part ready by the time that it is asked for.
            let (length, _) = net::recv(&self.0, &mut buffer[..], RecvFlags::DONTWAIT)?;
            let mut messages = &buffer[..length];
            while !messages.is_empty() {
                let length = (u32::from_ne_bytes(field(messages, 0)?) as usize).max(HEADER);
                let body = messages.get(HEADER..length).ok_or(Errno::PROTO)?;
                if u16::from_ne_bytes(field(messages, 4)?) != SOCK_DIAG_BY_FAMILY {
                    return match i32::from_ne_bytes(field(body, 0)?) {
                        0 => Ok(rows),
                        _ => Err(Errno::NOENT),
                    };
                }
                rows.push(row(body.get(..ANSWER).ok_or(Errno::PROTO)?)?);
                messages = messages.get(length.next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

fn row(answer: &[u8]) -> Result<Row> {
    let [family, state] = field(answer, 0)?;
    let host = match i32::from(family) {
        libc::AF_INET => IpAddr::from(field::<4>(answer, 8)?),
        _ => IpAddr::from(field::<16>(answer, 8)?).to_canonical(),
    };
    Ok(Row {
        local: SocketAddr::new(host, u16::from_be_bytes(field(answer, 4)?)),
        remote_port: u16::from_be_bytes(field(answer, 6)?),
        is_listening: state == LISTENING,
        inode: u32::from_ne_bytes(field(answer, 68)?).into(),
    })
}

fn field<const SIZE: usize>(bytes: &[u8], start: usize) -> Result<[u8; SIZE]> {
    bytes.get(start..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::PROTO)
}
