//! Socket calls on addresses and control messages exactly as a command wrote them.

use std::net::Ipv6Addr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::io::Result;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::{checked, new_descriptor};

const LOOPBACK: &[u8] = b"lo";

pub(crate) fn connect(socket: impl AsFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies the borrowed bytes and checks them itself.
    checked(unsafe {
        libc::connect(socket.as_fd().as_raw_fd(), address.as_ptr().cast(), address.len() as u32)
    })
    .map(drop)
}

pub(crate) fn bind(socket: impl AsFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies the borrowed bytes and checks them itself.
    checked(unsafe {
        libc::bind(socket.as_fd().as_raw_fd(), address.as_ptr().cast(), address.len() as u32)
    })
    .map(drop)
}

/// `sendmsg`, where an empty `address` is none. Descriptors in `control` must be this process's.
pub(crate) fn send(
    socket: impl AsFd,
    address: &[u8],
    data: &[u8],
    control: &[u8],
    flags: i32,
) -> Result<usize> {
    let pointer = |bytes: &[u8]| {
        if bytes.is_empty() { std::ptr::null_mut() } else { bytes.as_ptr().cast_mut().cast() }
    };
    let mut part = libc::iovec { iov_base: pointer(data), iov_len: data.len() };
    // SAFETY: zeroes are an empty message.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_name, message.msg_namelen) = (pointer(address), address.len() as _);
    (message.msg_iov, message.msg_iovlen) = (&mut part, 1);
    (message.msg_control, message.msg_controllen) = (pointer(control), control.len() as _);
    // SAFETY: each pointer and length is a borrowed slice's, which the kernel only reads, and
    // without `MSG_ZEROCOPY` only during the call.
    checked(unsafe {
        libc::sendmsg(socket.as_fd().as_raw_fd(), &message, flags & !libc::MSG_ZEROCOPY)
    })
}

/// A new internet socket that can use no interface but the loopback.
pub(crate) fn loopback_socket(family: i32, kind: i32, protocol: i32) -> Result<OwnedFd> {
    // SAFETY: takes no pointer, and returns a new descriptor.
    let socket =
        unsafe { new_descriptor(libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol)) }?;
    keep_to_loopback(&socket)?;
    Ok(socket)
}

pub(crate) fn keep_to_loopback(socket: &OwnedFd) -> Result<()> {
    let (name, length) = (LOOPBACK.as_ptr().cast(), LOOPBACK.len() as u32);
    // SAFETY: the option's value is the borrowed name, with its length.
    checked(unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BINDTODEVICE, name, length)
    })
    .map(drop)
}

/// Sets an option, given with its level, whose value is an `int`.
pub(crate) fn set_option(socket: impl AsFd, (level, name): (i32, i32), value: i32) -> Result<()> {
    let (socket, size) = (socket.as_fd().as_raw_fd(), size_of_val(&value) as u32);
    // SAFETY: the kernel reads no more than `size` bytes, which are `value`'s.
    checked(unsafe { libc::setsockopt(socket, level, name, (&raw const value).cast(), size) })
        .map(drop)
}

/// Brings up the loopback of a new network namespace.
pub(crate) fn raise_loopback() -> Result<()> {
    let mut request = request_about(LOOPBACK);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as i16;
    let socket = socket_for_requests(AddressFamily::INET)?;
    // SAFETY: the request reads one `ifreq`, whose name ends in zeroes.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// Gives the loopback of a run's namespace a second address of each family. With none, glibc takes
/// the machine to be without IPv4, and resolves no name for a client that asks for that alone.
/// With only the first, it would hide `::1` instead.
pub(crate) fn add_spare_addresses() -> Result<()> {
    let mut request = request_about(b"lo:1");
    let mut address = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data: [0; 14] };
    address.sa_data[2..6].copy_from_slice(&[127, 0, 0, 2]);
    request.ifr_ifru.ifru_addr = address;
    let socket = socket_for_requests(AddressFamily::INET)?;
    // SAFETY: the request reads one `ifreq`, whose name ends in zeroes.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &request) })?;

    // From the range for benchmarks, as stand-in addresses are. The loopback is interface 1.
    let s6_addr = Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 1).octets();
    let ifr6_addr = libc::in6_addr { s6_addr };
    let request = libc::in6_ifreq { ifr6_addr, ifr6_prefixlen: 128, ifr6_ifindex: 1 };
    let socket = socket_for_requests(AddressFamily::INET6)?;
    // SAFETY: on an IPv6 socket the request reads one `in6_ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &request) }).map(drop)
}

fn socket_for_requests(family: AddressFamily) -> Result<OwnedFd> {
    rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
}

fn request_about(interface: &[u8]) -> libc::ifreq {
    // SAFETY: zeroes are a request with an empty name.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name.iter_mut().zip(interface).for_each(|(place, byte)| *place = *byte as _);
    request
}
