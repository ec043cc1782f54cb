//! The calls that make, bind and connect sockets, and send and receive on them.

mod address;
mod binding;
mod connect;
mod direct;
mod dns;
mod gate;
mod interruption;
mod names;
mod queries;
mod receive;
pub(super) mod resolver;
mod route;
mod send;
mod socket_diagnostics;
pub(super) mod socket_tables;
mod sockets;
