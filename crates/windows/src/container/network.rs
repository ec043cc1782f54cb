//! From a policy's network to capabilities and a route.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Guarantees, Level};
use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Network, Result};

use super::USE_ELEVATED;
use super::departures::LISTED_PORTS;
use super::specification::{Capability, Route};

/// Where Windows puts a server that names no port, and each pair of sockets.
pub(super) const DYNAMIC_PORTS: RangeInclusive<u16> = 49_152..=65_535;

/// How far a command's own connections go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Nothing,
    Proxy,
    /// The proxy, the dynamic ports and these.
    Ports(Vec<u16>),
    Loopback,
    Everything,
}

impl Reach {
    pub(super) fn of(network: &Network, fallbacks: &Fallbacks) -> Result<Self> {
        if let Some(socket) = network.sockets.first() {
            return Err(Error::refused(
                format!("the container back end cannot open {} to a command", shown(socket)),
                "reach the service through --host-port",
            ));
        }
        if network.open {
            return Ok(Self::Everything);
        }
        if !fallbacks.has(&LISTED_PORTS) {
            return Ok(Self::Ports([&*network.host_ports, &network.publish].concat()));
        }
        if !network.publish.is_empty() {
            return Ok(Self::Loopback);
        }
        // Denials offer this option as safe to add unread, so it must not open other ports.
        if let Some(port) = network.host_ports.first() {
            return Err(Error::refused(
                format!("on this Windows the container back end cannot open port {port} alone"),
                format!("{USE_ELEVATED}; or open every loopback port with --publish {port}"),
            ));
        }
        Ok(if network.may_reach_hosts() { Self::Proxy } else { Self::Nothing })
    }

    pub(super) fn capabilities(&self) -> &'static [Capability] {
        use Capability::{Internet, Loopback, PrivateNetwork};
        match self {
            Self::Nothing => &[],
            Self::Proxy => &[PrivateNetwork, Loopback],
            Self::Ports(_) => &[Loopback],
            Self::Loopback => &[Internet, Loopback],
            Self::Everything => &[Internet, PrivateNetwork, Loopback],
        }
    }

    pub(super) fn route(&self, proxy_port: u16) -> Route {
        let subnets =
            vec![(Ipv4Addr::new(127, 0, 0, 0).into(), 8), (Ipv6Addr::LOCALHOST.into(), 128)];
        match self {
            Self::Nothing => Route::Nowhere,
            Self::Proxy => Route::Proxy(format!("http://127.0.0.1:{proxy_port}")),
            Self::Ports(named) => {
                let mut single = [named, &[proxy_port][..]].concat();
                // To Windows, port 0 is every port.
                single.retain(|port| *port != 0 && !DYNAMIC_PORTS.contains(port));
                single.sort_unstable();
                single.dedup();
                let ports = single.into_iter().map(|port| port..=port).chain([DYNAMIC_PORTS]);
                Route::Only { subnets, ports: ports.collect() }
            }
            Self::Loopback => Route::Only { subnets, ports: Vec::new() },
            Self::Everything => Route::Anywhere,
        }
    }

    pub(super) fn lower(&self, kept: &mut Guarantees) {
        use Level::Partial;
        let datagrams = "UDP is reported to pass the filters";
        let (network, host_services) = match self {
            Self::Everything => return,
            Self::Nothing => (None, None),
            Self::Proxy => (Some("DNS stays reachable"), None),
            Self::Ports(_) => {
                let gap = "loopback listeners on the open ports stay reachable";
                (Some(gap), Some(gap))
            }
            Self::Loopback => {
                let gap = "on this Windows --publish opens every loopback port";
                kept.network.lower(Partial, "DNS stays reachable");
                (Some(gap), Some(gap))
            }
        };
        for (guarantee, gap) in
            [(&mut kept.network, network), (&mut kept.host_services, host_services)]
        {
            gap.into_iter().chain([datagrams]).for_each(|gap| guarantee.lower(Partial, gap));
        }
    }
}
