//! Queries for names. The run answers every one itself, whichever server it was meant for.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};

use hedgerow_policy::{Host, STAND_IN_ADDRESSES};
use rustix::io::Result;

use super::address;
use super::dns;
use super::names::{self, Names};
use super::resolver::{DNS_PORT, LARGEST_MESSAGE, locked};
use super::socket_tables::Tables;
use super::sockets::{Protocol, Socket, in_background, system_errno};
use crate::supervisor::call::Call;
use crate::supervisor::ledger::Token;
use crate::supervisor::run::Owner;

const LARGEST_FILE: u64 = 16 << 20;

impl Call<'_> {
    /// Whether what `socket` sends to `to` is a query, for any server but the command's own.
    pub(super) fn is_query(&self, socket: &Socket, to: SocketAddr) -> bool {
        let is_own = |host: IpAddr| {
            let receivers = Tables::OWN.receivers(SocketAddr::new(host, DNS_PORT), false);
            let is_runs =
                |inode: &u64| self.runs[0].owner(Token::Internet(*inode)) != Owner::Stranger;
            !receivers.is_empty()
                && (!self.keeps_to_loopback()
                    || (Host::LOCALHOST.contains(&host) && receivers.iter().all(is_runs)))
        };
        socket.protocol == Protocol::Udp
            && to.port() == DNS_PORT
            && self.connects_directly()
            && !address::on_loopback(to.ip()).is_some_and(is_own)
    }

    /// Where to send a query that was `written` for another server.
    pub(super) fn way_to_resolver(&self, socket: &Socket, written: Vec<u8>) -> Result<Vec<u8>> {
        let names = self.names();
        let address = self.surroundings.resolver.admit(socket.inode, written, || serve(names))?;
        Ok(socket.way_to(address))
    }

    /// The names by which the command may have come to `address`, the likeliest first.
    pub(super) fn names_of(&self, address: IpAddr) -> Vec<Host> {
        match address {
            IpAddr::V4(address) if STAND_IN_ADDRESSES.contains(&address) => {
                locked(&self.names()).behind(address)
            }
            _ => names::in_hosts_file(&text_of("/etc/hosts"), address),
        }
    }

    fn names(&self) -> Arc<Mutex<Names>> {
        self.surroundings.resolver.names(|| {
            let system = rustix::system::uname();
            let (settings, machine) = (text_of("/etc/resolv.conf"), system.nodename());
            Names::new(&self.limits().network.allow, &settings, &machine.to_string_lossy())
        })
    }
}

/// Starts answering, for as long as this process lives.
fn serve(names: Arc<Mutex<Names>>) -> Result<SocketAddr> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).map_err(system_errno)?;
    let address = socket.local_addr().map_err(system_errno)?;
    in_background(move || {
        let mut query = [0; LARGEST_MESSAGE];
        loop {
            if let Ok((length, client)) = socket.recv_from(&mut query)
                && let Some(reply) =
                    dns::reply(&query[..length], |name| locked(&names).look_up(name))
            {
                // A client that hears nothing asks again.
                let _ = socket.send_to(&reply, client);
            }
        }
    })?;
    Ok(address)
}

/// A file that cannot be read is empty to the command's resolver too.
fn text_of(path: &str) -> String {
    let mut bytes = Vec::new();
    let _ = std::fs::File::open(path).and_then(|it| it.take(LARGEST_FILE).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}
