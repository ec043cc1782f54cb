//! The calls that make, bind and connect sockets, and send on them.

mod address;
mod binding;
mod connect;
mod interruption;
mod route;
mod send;
mod socket_diagnostics;
pub(super) mod socket_tables;
mod sockets;
