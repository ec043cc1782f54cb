//! Who listens where, from the kernel's tables in `/proc/net`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};

const LISTENING: &str = "0A";
const FEWER_THAN_A_PAGE: usize = 16;
const MOST_READINGS: usize = 50;

/// The inode of no socket, and so of none that a run owns.
const UNKNOWN: u64 = 0;

/// The tables of one network namespace.
#[derive(Clone, Copy)]
pub(super) struct Tables<'a>(pub(super) Option<&'a OwnedFd>);

struct Row {
    local: SocketAddr,
    remote_port: u16,
    is_listening: bool,
    inode: u64,
}

impl Tables<'_> {
    /// This process's.
    pub(super) const OWN: Self = Self(None);

    /// The inodes of the sockets that could receive what is sent to the loopback address `to`.
    pub(super) fn receivers(self, to: SocketAddr, is_tcp: bool) -> Vec<u64> {
        let tables = if is_tcp { ["tcp", "tcp6"] } else { ["udp", "udp6"] };
        // A command can use up this process's descriptors, which must not hide a stranger.
        let [Some(v4), Some(v6)] = tables.map(|table| self.receiving_rows(table, is_tcp)) else {
            return vec![UNKNOWN];
        };
        let rows = v4.into_iter().chain(v6);
        let accepts = |local: IpAddr| {
            local == to.ip() || (local.is_unspecified() && (local.is_ipv6() || to.is_ipv4()))
        };
        rows.filter(|row| row.local.port() == to.port() && accepts(row.local.ip()))
            .map(|row| row.inode)
            .collect()
    }

    /// The kernel gives a page at a time, and skips a row for each that has gone since the last.
    /// So a longer reading counts only if all its rows are still there afterwards.
    fn receiving_rows(self, table: &str, is_tcp: bool) -> Option<Vec<Row>> {
        // Listeners come first, and finding the rest takes the kernel far longer.
        let read = || -> Option<Vec<Row>> {
            Some(self.rows(table).ok()?.take_while(|row| !is_tcp || row.is_listening).collect())
        };
        let mut rows = read()?;
        for _ in 0..MOST_READINGS {
            if rows.len() < FEWER_THAN_A_PAGE {
                return Some(rows);
            }
            let later = read()?;
            let remaining: HashSet<_> = later.iter().map(|row| (row.inode, row.local)).collect();
            if rows.iter().all(|row| remaining.contains(&(row.inode, row.local))) {
                return Some(rows);
            }
            rows = later;
        }
        None
    }

    /// The inode of the socket that is connected from `client` to `port`.
    pub(super) fn connection(self, client: SocketAddr, port: u16) -> Option<u64> {
        let mut rows = ["tcp", "tcp6"].into_iter().flat_map(|table| self.rows(table)).flatten();
        rows.find(|row| row.local == client && row.remote_port == port && row.inode != 0)
            .map(|row| row.inode)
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
            Some(folder) => fs::openat(folder, table, flags, Mode::empty()),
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
