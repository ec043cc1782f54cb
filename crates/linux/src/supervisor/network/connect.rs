//! Connecting sockets.

use rustix::io::{Errno, Result};

use super::address::Address;
use super::interruption;
use super::route::Route;
use super::sockets::Protocol;
use crate::supervisor::call::Call;
use crate::supervisor::operation::Span;
use crate::supervisor::reply::Reply;
use crate::sys::sockets;

impl Call<'_> {
    /// Whether a permitted connection or message is left to the kernel.
    pub(super) fn leaves_to_kernel(&self, route: &Route) -> Result<bool> {
        let is_safe = self.kernel_guards_sockets();
        match () {
            () if !self.limits().takes_descriptors => Ok(true),
            () if self.is_restricted && !is_safe && !route.address.is_empty() => Err(Errno::ACCESS),
            () => Ok(is_safe && (self.is_restricted || !route.needs_help)),
        }
    }

    pub(crate) fn connect(&self, number: i32, address: Span) -> Result<Reply> {
        let (socket, address) = (self.socket(number)?, self.address(address)?);
        if let Some(target) = self.direct_target(&socket, &address)? {
            return self.connect_through_proxy(socket, &target);
        }
        let disconnects = Address::parse(&address) == Address::Unspecified;
        let route =
            if disconnects { Route::as_written(address) } else { self.route(&socket, address)? };
        // Disconnecting also frees a datagram socket from its interface.
        let must_rebind =
            disconnects && socket.protocol == Protocol::Udp && self.keeps_to_loopback();
        if self.leaves_to_kernel(&route)? && !(must_rebind && self.limits().takes_descriptors) {
            return Ok(Reply::Continue);
        }
        self.confirm()?;
        let may_block = socket.protocol != Protocol::Udp && socket.blocks()?;
        let connect = move || {
            let route = route;
            if let Err(errno) = sockets::connect(&socket.file, &route.address) {
                return interruption::failure(&socket.file, errno);
            }
            if must_rebind {
                // This fails if the socket is still tied to it.
                let _ = sockets::keep_to_loopback(&socket.file);
            }
            Ok(Reply::Value(0))
        };
        if may_block { Ok(Reply::Later(Box::new(connect))) } else { connect() }
    }
}
