//! Who listens where: from the kernel's socket diagnostics, or else its tables in `/proc/net`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Mutex, PoisonError};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::socket_diagnostics::{Diagnostics, Row};
use crate::plan::Reach;

const LISTENING: &str = "0A";
const FEWER_THAN_A_PAGE: usize = 16;
const MOST_READINGS: usize = 50;

/// The inode of no socket, and so of none that a run owns.
const UNKNOWN: u64 = 0;

/// The way to the host's tables from a run that has a network of its own.
pub(crate) struct HostTables {
    /// The host's `/proc/net`.
    folder: OwnedFd,
    diagnostics: Option<Mutex<Diagnostics>>,
}

impl HostTables {
    /// This process must still be on the host's network.
    pub(crate) fn new(folder: OwnedFd, reach: Reach) -> Self {
        let diagnostics = (reach == Reach::Private).then(Diagnostics::open).and_then(Result::ok);
        Self { folder, diagnostics: diagnostics.map(Mutex::new) }
    }
}

/// The tables of one network namespace.
#[derive(Clone, Copy)]
pub(super) struct Tables<'a>(pub(super) Option<&'a HostTables>);

impl Tables<'_> {
    /// This process's.
    pub(super) const OWN: Self = Self(None);

    /// The inodes of the sockets that could receive what is sent to the loopback address `to`.
    pub(super) fn receivers(self, to: SocketAddr, is_tcp: bool) -> Vec<u64> {
        let of_family = |is_ipv6| unbroken(|| self.receiving_rows(to.port(), is_ipv6, is_tcp));
        // A command can use up this process's descriptors, which must not hide a stranger.
        let [Some(v4), Some(v6)] = [false, true].map(of_family) else { return vec![UNKNOWN] };
        let rows = v4.into_iter().chain(v6);
        let accepts = |local: IpAddr| {
            local == to.ip() || (local.is_unspecified() && (local.is_ipv6() || to.is_ipv4()))
        };
        rows.filter(|row| row.local.port() == to.port() && accepts(row.local.ip()))
            .map(|row| row.inode)
            .collect()
    }

    /// At least those that have `port`.
    fn receiving_rows(self, port: u16, is_ipv6: bool, is_tcp: bool) -> Result<Vec<Row>> {
        self.ask(|kernel| kernel.receivers(port, is_ipv6, is_tcp)).or_else(|_| {
            let table =
                if is_tcp { ["tcp", "tcp6"] } else { ["udp", "udp6"] }[usize::from(is_ipv6)];
            // Listeners come first, and finding the rest takes the kernel far longer.
            Ok(self.rows(table)?.take_while(|row| !is_tcp || row.is_listening).collect())
        })
    }

    /// The inode of the socket that is connected from `client` to `port`.
    pub(super) fn connection(self, client: SocketAddr, port: u16) -> Option<u64> {
        let is_it = |row: &Row| row.local == client && row.remote_port == port && row.inode != 0;
        let found = match self.ask(|kernel| kernel.connection(client, port)) {
            Ok(rows) => rows.into_iter().find(is_it),
            Err(_) => {
                ["tcp", "tcp6"].into_iter().flat_map(|it| self.rows(it)).flatten().find(is_it)
            }
        };
        found.map(|row| row.inode)
    }

    /// Fails on a kernel that was built without the modules that answer.
    fn ask(self, question: impl FnOnce(&mut Diagnostics) -> Result<Vec<Row>>) -> Result<Vec<Row>> {
        let Some(host) = self.0 else { return question(&mut Diagnostics::open()?) };
        let shared = host.diagnostics.as_ref().ok_or(Errno::NOTCONN)?;
        question(&mut shared.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The inodes of the sockets that listen at, or take datagrams for, a path or abstract name.
    pub(super) fn unix_receivers(self, name: &[u8]) -> Vec<u64> {
        let name: Vec<u8> = name.iter().map(|byte| if *byte == 0 { b'@' } else { *byte }).collect();
        let receiver = |line: Vec<u8>| {
            let before = str::from_utf8(line.strip_suffix(&name[..])?.strip_suffix(b" ")?).ok()?;
            let fields: Vec<_> = before.split_whitespace().collect();
            let [_, _, _, flags, kind, _, inode] = fields[..] else { return None };
            (flags == "00010000" || kind == "0002").then(|| inode.parse().ok())?
        };
        self.lines("unix").into_iter().flatten().filter_map(receiver).collect()
    }

    fn rows(self, table: &str) -> Result<impl Iterator<Item = Row> + use<>> {
        Ok(self.lines(table)?.filter_map(|line| {
            let fields: Vec<_> = str::from_utf8(&line).ok()?.split_whitespace().collect();
            let [_, local, remote, state, _, _, _, _, _, inode, ..] = fields[..] else {
                return None;
            };
            let (local, remote_port) = (address(local)?, address(remote)?.port());
            Some(Row {
                local,
                remote_port,
                is_listening: state == LISTENING,
                inode: inode.parse().ok()?,
            })
        }))
    }

    /// A table that is missing, as IPv6's may be, is empty.
    fn lines(self, table: &str) -> Result<impl Iterator<Item = Vec<u8>> + use<>> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let file = match self.0 {
            Some(host) => fs::openat(&host.folder, table, flags, Mode::empty()),
            None => fs::open(format!("/proc/self/net/{table}"), flags, Mode::empty()),
        };
        let lines =
            |file| BufReader::new(File::from(file)).split(b'\n').map_while(|line| line.ok());
        match file {
            Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => Err(errno),
            file => Ok(file.into_iter().flat_map(lines)),
        }
    }
}

/// The kernel gives a page at a time, and skips a row for each that has gone since the last.
/// So a longer reading counts only if all its rows are still there afterwards.
fn unbroken(read: impl Fn() -> Result<Vec<Row>>) -> Option<Vec<Row>> {
    let mut rows = read().ok()?;
    for _ in 0..MOST_READINGS {
        if rows.len() < FEWER_THAN_A_PAGE {
            return Some(rows);
        }
        let later = read().ok()?;
        let remaining: HashSet<_> = later.iter().map(|row| (row.inode, row.local)).collect();
        if rows.iter().all(|row| remaining.contains(&(row.inode, row.local))) {
            return Some(rows);
        }
        rows = later;
    }
    None
}

/// Reads `0100007F:1F90`, in which each 32-bit word of the address is in the machine's order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |digits: &[u8]| {
        Some(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_ne_bytes())
    };
    let bytes = host.as_bytes().chunks(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => Ipv4Addr::from(bytes).into(),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_addresses_of_both_families() {
        let read = |text| address(text).map(|address| address.to_string());
        assert_eq!(read("0100007F:1F90").unwrap(), "127.0.0.1:8080");
        assert_eq!(read("00000000000000000000000001000000:0050").unwrap(), "[::1]:80");
        assert_eq!(read("0000000000000000FFFF00000200007F:0001").unwrap(), "127.0.0.2:1");
        assert_eq!(read("local_address"), None);
    }
}
