//! Loopback connections between tokens, by which setup tries its filters. A socket belongs to
//! the token of the thread that made it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Security::{
    CreateRestrictedToken, DISABLE_MAX_PRIVILEGE, ImpersonateLoggedOnUser, SID_AND_ATTRIBUTES,
    WRITE_RESTRICTED,
};

use super::{Buffer, accounts, check, is_any_of, on_own_thread, owned};
use crate::security::Sid;
use crate::setup::machine::{Connection, Party};

/// What a filter's block looks like to the socket that it applies to.
const FORBIDDEN: u32 = 10013;
/// The address family, or the address, is not there.
const NO_SUCH_ADDRESS: [u32; 2] = [10047, 10049];
/// The other end of a blocked listener just hears nothing.
const TIME_TO_CONNECT: Duration = Duration::from_millis(1500);

pub(super) fn is_free(port: u16) -> bool {
    let is_taken = |error: io::Error| !is_any_of(&error, &NO_SUCH_ADDRESS);
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
        && !TcpListener::bind((Ipv6Addr::LOCALHOST, port)).is_err_and(is_taken)
}

pub(super) fn connects(Connection { client, server, is_v6, port }: Connection) -> io::Result<bool> {
    let loopback: IpAddr =
        if is_v6 { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() };
    let address = SocketAddr::new(loopback, port);
    let listener = match act_as(server, || TcpListener::bind(address))? {
        Err(error) if is_any_of(&error, &[FORBIDDEN]) => return Ok(false),
        Err(error) if is_any_of(&error, &NO_SUCH_ADDRESS) => {
            return Err(ErrorKind::Unsupported.into());
        }
        listener => listener?,
    };
    let stream = act_as(client, || TcpStream::connect_timeout(&address, TIME_TO_CONNECT))?;
    // Closing it first resets the connection, which leaves the port free for the next.
    drop(listener);
    match stream {
        Ok(_) => Ok(true),
        Err(error) if is_any_of(&error, &[FORBIDDEN]) => Ok(false),
        Err(error) => match error.kind() {
            ErrorKind::TimedOut | ErrorKind::ConnectionRefused => Ok(false),
            _ => Err(error),
        },
    }
}

/// Fails only if the token cannot be had, which must not pass for a block.
fn act_as<T: Send>(party: Party, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let (Party::Whole(login) | Party::Restricted(login) | Party::Disabled(login)) = party else {
        return Ok(work());
    };
    let whole = accounts::log_on(&login.name, &login.password)?;
    let derived = match party {
        Party::Restricted(_) => {
            let flags = DISABLE_MAX_PRIVILEGE | WRITE_RESTRICTED;
            Some(derive(&whole, flags, &[], &[&Sid::EVERYONE, &login.sid])?)
        }
        Party::Disabled(_) => Some(derive(&whole, 0, &[&login.sid], &[])?),
        _ => None,
    };
    let token = derived.as_ref().unwrap_or(&whole);
    on_own_thread(|| {
        // SAFETY: the handle is open, and the thread ends with `work`.
        check(unsafe { ImpersonateLoggedOnUser(token.as_raw_handle()) })?;
        Ok(work())
    })
}

fn derive(
    token: &OwnedHandle,
    flags: u32,
    deny_only: &[&Sid],
    restricting: &[&Sid],
) -> io::Result<OwnedHandle> {
    let mut sids: Vec<Buffer> =
        deny_only.iter().chain(restricting).map(|sid| Buffer::of(&sid.to_bytes())).collect();
    let entry = |sid: &mut Buffer| SID_AND_ATTRIBUTES { Sid: sid.pointer(), Attributes: 0 };
    let entries: Vec<SID_AND_ATTRIBUTES> = sids.iter_mut().map(entry).collect();
    let (disabled, restricting) = entries.split_at(deny_only.len());
    let start = |list: &[SID_AND_ATTRIBUTES]| if list.is_empty() { null() } else { list.as_ptr() };
    let mut derived = null_mut();
    // SAFETY: each list has the length that is passed and points into `sids`, which lives on. On
    // success `derived` is a new handle.
    unsafe {
        check(CreateRestrictedToken(
            token.as_raw_handle(),
            flags,
            disabled.len() as u32,
            start(disabled),
            0,
            null(),
            restricting.len() as u32,
            start(restricting),
            &mut derived,
        ))?;
        owned(derived)
    }
}
