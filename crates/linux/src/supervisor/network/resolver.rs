//! What the run's name server remembers.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::io::Result;

use super::names::Names;

pub(super) const DNS_PORT: u16 = 53;
pub(super) const LARGEST_MESSAGE: usize = 1500;
/// Closed sockets leave their entries behind.
const MOST_CLIENTS: usize = 1 << 16;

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

    /// Notes whom the socket with this inode means to ask, and tells where to send it instead.
    pub(super) fn admit(
        &self,
        inode: u64,
        server: Vec<u8>,
        start: impl FnOnce() -> Result<SocketAddr>,
    ) -> Result<SocketAddr> {
        let state = &mut *locked(&self.0);
        let address = state.address.map_or_else(start, Ok)?;
        state.address = Some(address);
        if state.clients.len() >= MOST_CLIENTS {
            state.clients.clear();
        }
        state.clients.insert(inode, server);
        Ok(address)
    }

    pub(super) fn names(&self, new: impl FnOnce() -> Names) -> Arc<Mutex<Names>> {
        Arc::clone(locked(&self.0).names.get_or_insert_with(|| Arc::new(new().into())))
    }
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
