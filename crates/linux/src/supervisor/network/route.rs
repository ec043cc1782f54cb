//! Whether a connection or a datagram may go where it is addressed.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::Path;

use hedgerow_policy::text::shell_word;
use hedgerow_policy::{Access, Action, Denial, Host, STAND_IN_ADDRESSES, Use};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::address::{self, Address};
use super::resolver::DNS_PORT;
use super::socket_tables::Tables;
use super::sockets::{Protocol, Socket};
use crate::plan::Reach;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Location, Object, path_of};
use crate::supervisor::ledger::Token;
use crate::supervisor::run::{Owner, SupervisedRun};
use crate::sys::sockets;

/// Connections that failed leave their entries behind.
const MOST_CLIENTS: usize = 1 << 16;

/// A permitted destination.
pub(super) struct Route {
    /// For this process to use. The caller cannot change where it leads.
    pub(super) address: Vec<u8>,
    /// Whether the caller would not get there by itself.
    pub(super) needs_help: bool,
    /// The handle that `address` names.
    _held: Option<OwnedFd>,
}

impl Route {
    pub(super) fn as_written(address: Vec<u8>) -> Self {
        Self { address, needs_help: false, _held: None }
    }

    pub(super) fn helped(address: Vec<u8>) -> Self {
        Self { address, needs_help: true, _held: None }
    }
}

impl Call<'_> {
    pub(super) fn route(&self, socket: &Socket, bytes: Vec<u8>) -> Result<Route> {
        let address = match Address::parse(&bytes) {
            Address::Unspecified if socket.protocol == Protocol::Udp && !socket.is_ipv6 => {
                Address::as_ipv4(&bytes)
            }
            address => address,
        };
        match (socket.protocol, address) {
            (Protocol::Unix, Address::Path(text)) => self.route_to_file(text),
            (Protocol::Unix, Address::Abstract(name)) => {
                self.claim_socket(socket);
                let needs_help = self.reach_abstract(name)? != Owner::Run;
                Ok(Route { address: bytes, needs_help, _held: None })
            }
            (Protocol::Unix, _) => Ok(Route::as_written(bytes)),
            (_, Address::Internet(to)) if self.is_query(socket, to) => {
                self.way_to_resolver(socket, bytes).map(Route::helped)
            }
            (_, Address::Internet(to)) => Ok(match self.reach_internet(socket, to)? {
                Some(to) => Route::helped(address::of_internet(to, socket.is_ipv6)),
                None => Route::as_written(bytes),
            }),
            _ => Ok(Route::as_written(bytes)),
        }
    }

    fn route_to_file(&self, text: &[u8]) -> Result<Route> {
        let lookup = self.lookup_of(libc::AT_FDCWD, text.to_vec(), Use::Read);
        let found = self.find(&lookup, true).and_then(|found| found.object());
        let Object { file, facts, location } =
            found.inspect_err(|_| self.explain_absent_socket(text))?;
        let address = address::of_path(path_of(&file).as_bytes());
        let standing = |run: &SupervisedRun| {
            let limits = run.limits();
            let is_allowed = |path: &Path| {
                limits.network.sockets.iter().any(|allowed| path.starts_with(allowed))
                    || is_unbounded(run)
            };
            let allowed = if location.path().is_some_and(is_allowed) {
                Owner::Permitted
            } else {
                Owner::Stranger
            };
            run.owner(Token::of_file(&facts)).max(allowed)
        };
        let (owner, depth) = self.least(standing);
        if owner != Owner::Stranger {
            return Ok(Route { address, needs_help: owner != Owner::Run, _held: Some(file) });
        }
        // Connecting a datagram socket tells whether anything is bound there, and disturbs nothing.
        let probe =
            net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        match (sockets::connect(probe, &address), location) {
            (Err(errno @ (Errno::CONNREFUSED | Errno::ACCESS)), _) => return Err(errno),
            (_, Location::Inside(path) | Location::Foreign(path)) => {
                self.report(depth, &hosts_socket(&path.to_string_lossy()))
            }
            (_, Location::Nowhere) => {}
        }
        Err(Errno::ACCESS)
    }

    /// The host's `/tmp`, with its agents' sockets, is not the command's.
    fn explain_absent_socket(&self, text: &[u8]) {
        if (text.starts_with(b"/tmp/") || text.starts_with(b"/var/tmp/"))
            && !self.limits().shares_host
            && self.is_on_host(|host| host.unix_receivers(text))
        {
            self.report(0, &hosts_socket(&String::from_utf8_lossy(text)));
        }
    }

    fn reach_abstract(&self, name: &[u8]) -> Result<Owner> {
        let receivers = Tables::OWN.unix_receivers(name);
        let refuse = |depth| {
            let target = String::from_utf8_lossy(name).replace('\0', "@");
            let rule = "an abstract socket of the host's";
            self.report(
                depth,
                &Denial::new(Action::Connect, target, rule, "--mode danger-full-access --net on"),
            );
        };
        if receivers.is_empty()
            && self.limits().reach == Reach::Private
            && self.is_on_host(|host| host.unix_receivers(name))
        {
            refuse(0);
        }
        let (owner, depth) = self.least(|run| match run.limits().reach {
            Reach::Open if is_unbounded(run) => Owner::Permitted,
            _ => owner_of_all(run, &receivers, Token::Unix),
        });
        match owner {
            Owner::Stranger if receivers.is_empty() => Err(Errno::CONNREFUSED),
            Owner::Stranger => {
                refuse(depth);
                Err(Errno::ACCESS)
            }
            owner => Ok(owner),
        }
    }

    /// Returns where this process must connect for the caller, unless the caller can by itself.
    fn reach_internet(&self, socket: &Socket, to: SocketAddr) -> Result<Option<SocketAddr>> {
        let Some(closed) = self.runs.iter().position(|run| run.limits().reach != Reach::Open)
        else {
            return Ok(None);
        };
        // A container's resolver sits behind a redirection, which no table of sockets shows.
        let is_resolver = |host: &_| {
            to.port() == DNS_PORT && self.keeps_to_loopback() && !Host::LOCALHOST.contains(host)
        };
        let Some(host) = address::on_loopback(to.ip()).filter(|host| !is_resolver(host)) else {
            self.report(closed, &self.beyond_loopback(socket, to));
            return Err(Errno::NETUNREACH);
        };
        let (to, is_tcp) = (SocketAddr::new(host, to.port()), socket.protocol == Protocol::Tcp);
        let is_proxy = |run: &SupervisedRun| {
            is_tcp && host == Ipv4Addr::LOCALHOST && run.terms.proxy == Some(to.port())
        };
        let is_host_port = |run: &SupervisedRun| {
            is_tcp
                && Host::LOCALHOST.contains(&host)
                && run.limits().network.host_ports.contains(&to.port())
        };
        let receivers = std::cell::LazyCell::new(|| Tables::OWN.receivers(to, is_tcp));
        let (owner, depth) = self.least(|run| match run.limits().reach {
            Reach::Loopback if socket.protocol == Protocol::Other => Owner::Stranger,
            Reach::Loopback if !is_proxy(run) && !is_host_port(run) => {
                owner_of_all(run, &receivers, Token::Internet)
            }
            _ => Owner::Run,
        });
        match owner {
            // Clients of metrics and logs expect to succeed where nobody listens.
            Owner::Stranger
                if receivers.is_empty()
                    && socket.protocol == Protocol::Udp
                    && to.port() != DNS_PORT => {}
            Owner::Stranger if receivers.is_empty() => return Err(Errno::CONNREFUSED),
            Owner::Stranger => {
                self.report(depth, &hosts_port(to, is_tcp));
                return Err(Errno::ACCESS);
            }
            _ => {}
        }
        if !is_tcp {
            self.claim_socket(socket);
        }
        let outermost = &self.runs[0];
        let stand_in = self
            .surroundings
            .redirects
            .iter()
            .find(|(port, _)| *port == to.port() && is_host_port(outermost));
        if let Some((_, stand_in)) = stand_in {
            let clients = &mut outermost.owned().host_port_clients;
            if clients.len() >= MOST_CLIENTS {
                clients.clear();
            }
            clients.extend(fix_own_address(socket)?);
            return Ok(Some((Ipv4Addr::LOCALHOST, *stand_in).into()));
        }
        if is_proxy(outermost) {
            let clients = &mut outermost.owned().proxy_clients;
            if clients.len() >= MOST_CLIENTS {
                clients.clear();
            }
            clients.insert(socket.inode);
        } else if self.limits().reach == Reach::Private
            && receivers.is_empty()
            && self.is_on_host(|host| host.receivers(to, is_tcp))
        {
            self.report(0, &hosts_port(to, is_tcp));
        }
        Ok(self.keeps_to_loopback().then_some(to))
    }

    fn beyond_loopback(&self, socket: &Socket, to: SocketAddr) -> Denial {
        let refusal = |target, rule| Denial::new(Action::Connect, target, rule, "--net on");
        if to.port() == DNS_PORT {
            return refusal(to.to_string(), "the network is off, DNS included");
        }
        if socket.protocol == Protocol::Udp
            && matches!(to.ip(), IpAddr::V4(host) if STAND_IN_ADDRESSES.contains(&host))
            && let Some(host) = self.names_of(to.ip()).first()
        {
            return refusal(format!("{host}:{}/udp", to.port()), "the proxy carries only TCP");
        }
        refusal(to.to_string(), "the network is off to all but the proxy")
    }

    /// The weakest standing among the runs, and the outermost run that gives it.
    fn least(&self, standing: impl Fn(&SupervisedRun) -> Owner) -> (Owner, usize) {
        self.runs.iter().map(|run| standing(run)).zip(0..).min().unwrap_or((Owner::Stranger, 0))
    }

    fn is_on_host(&self, receivers: impl FnOnce(Tables) -> Vec<u64>) -> bool {
        self.surroundings
            .host_tables
            .as_ref()
            .is_some_and(|host| !receivers(Tables(Some(host))).is_empty())
    }
}

impl SupervisedRun {
    /// Whether the connection that the proxy has from `client` was made by this run.
    pub(crate) fn owns_proxy_client(&self, client: SocketAddr) -> bool {
        let inode = self.terms.proxy.and_then(|proxy| Tables::OWN.connection(client, proxy));
        inode.is_some_and(|inode| self.owned().proxy_clients.remove(&inode))
    }

    /// Whether this run made the connection from `client` to the stand-in for a host's port.
    pub(crate) fn owns_host_port_client(&self, client: SocketAddr) -> bool {
        self.owned().host_port_clients.remove(&client)
    }

    /// Whether all that listens at `port` belongs to runs that publish it.
    pub(crate) fn may_publish_servers_at(&self, port: u16) -> bool {
        let at = |host| Tables::OWN.receivers(SocketAddr::new(host, port), true);
        let servers = Host::LOCALHOST.map(at).concat();
        owner_of_all(self, &servers, Token::Published) != Owner::Stranger
    }
}

/// The address from which `socket` will reach the loopback, unless it is connected already. It is
/// settled beforehand, since a client may have sent all and gone before its connection is accepted.
fn fix_own_address(socket: &Socket) -> Result<Option<SocketAddr>> {
    if net::getpeername(&socket.file).is_ok() {
        return Ok(None);
    }
    let own = || SocketAddr::try_from(net::getsockname(&socket.file)?);
    let unbound = own()?;
    if unbound.port() == 0 {
        net::bind(&socket.file, &unbound)?;
    }
    let own = own()?;
    let host = Some(own.ip().to_canonical()).filter(|host| !host.is_unspecified());
    Ok(Some(SocketAddr::new(host.unwrap_or(Host::LOCALHOST[0]), own.port())))
}

fn is_unbounded(run: &SupervisedRun) -> bool {
    run.limits().rules.access("/".as_ref()) == Access::Write
}

/// Any of several receivers may get the connection, so all must be the run's.
fn owner_of_all(run: &SupervisedRun, receivers: &[u64], token: fn(u64) -> Token) -> Owner {
    receivers.iter().map(|inode| run.owner(token(*inode))).min().unwrap_or(Owner::Stranger)
}

fn hosts_socket(path: &str) -> Denial {
    Denial::new(
        Action::Connect,
        path,
        "a socket of the host's",
        format!("--allow-socket {}", shell_word(path)),
    )
}

fn hosts_port(to: SocketAddr, is_tcp: bool) -> Denial {
    let is_forwardable = is_tcp && Host::LOCALHOST.contains(&to.ip());
    let remedy =
        if is_forwardable { format!("--host-port {}", to.port()) } else { "--net on".to_owned() };
    Denial::new(Action::Connect, to.to_string(), "a port of the host's", remedy)
}
