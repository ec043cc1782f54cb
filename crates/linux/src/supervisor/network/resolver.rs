//! The run's name server. It answers every query itself, whichever server that was meant for.

use std::collections::HashMap;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hedgerow_policy::{Host, STAND_IN_ADDRESSES};
use rustix::io::Result;

use super::address;
use super::dns;
use super::names::{self, Names};
use super::route::Route;
use super::socket_tables::Tables;
use super::sockets::{Protocol, Socket, in_background, system_errno};
use crate::supervisor::call::Call;
use crate::supervisor::ledger::Token;
use crate::supervisor::run::Owner;

pub(super) const DNS_PORT: u16 = 53;
pub(super) const LARGEST_MESSAGE: usize = 1500;
/// Closed sockets leave their entries behind.
const MOST_CLIENTS: usize = 1 << 16;
const LARGEST_FILE: u64 = 16 << 20;

/// Costs nothing until the first query.
#[derive(Default)]
pub(crate) struct Resolver(Mutex<State>);

#[derive(Default)]
struct State {
    address: Option<SocketAddr>,
    names: Option<Arc<Mutex<Names>>>,
    /// By each socket's inode, the server that it last meant to ask, as it wrote that.
    clients: HashMap<u64, Vec<u8>>,
}

impl Resolver {
    /// Where it listens, once it has had a client.
    pub(super) fn address(&self) -> Option<SocketAddr> {
        locked(&self.0).address
    }

    /// The server that the socket with this inode believes that it has asked.
    pub(super) fn server_meant_by(&self, inode: u64) -> Option<Vec<u8>> {
        locked(&self.0).clients.get(&inode).cloned()
    }
}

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

    /// The way for a query that was `written` for another server.
    pub(super) fn route_to_resolver(&self, socket: &Socket, written: Vec<u8>) -> Result<Route> {
        let names = self.names();
        let state = &mut *locked(&self.surroundings.resolver.0);
        let address = state.address.map_or_else(|| serve(names), Ok)?;
        state.address = Some(address);
        if state.clients.len() >= MOST_CLIENTS {
            state.clients.clear();
        }
        state.clients.insert(socket.inode, written);
        Ok(Route::helped(socket.way_to(address)))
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
        let new = || {
            let system = rustix::system::uname();
            let (settings, machine) = (text_of("/etc/resolv.conf"), system.nodename());
            let names =
                Names::new(&self.limits().network.allow, &settings, &machine.to_string_lossy());
            Arc::new(names.into())
        };
        Arc::clone(locked(&self.surroundings.resolver.0).names.get_or_insert_with(new))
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

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
