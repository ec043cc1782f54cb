//! From a target to a connection: judge it, ask, look it up once, and dial what was checked.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io;
use std::net::IpAddr;
use std::sync::{Mutex, OnceLock, PoisonError};

use hedgerow_policy::{Answer, Ask, Denial, DenialLog, Network, Target, Verdict};
use url::Url;

use crate::connections::{Connections, Delivery};
use crate::dial::{dial, resolve};
use crate::failure::Failure;
use crate::intercept::Interception;
use crate::message::target_of;
use crate::upstream::{Route, Traffic, Upstreams};
use crate::wire::{self, Peer};

pub(crate) struct Router {
    pub(crate) connections: Connections,
    pub(crate) interception: OnceLock<Box<Interception>>,
    network: Network,
    upstreams: Upstreams,
    denials: DenialLog,
    ask: Option<Ask>,
    /// Held while a question is open, so that there is one at a time.
    asking: Mutex<()>,
    always: Mutex<HashSet<Target>>,
}

impl Router {
    pub(crate) fn new(
        network: Network,
        upstreams: Upstreams,
        denials: DenialLog,
        ask: Option<Ask>,
    ) -> Self {
        let (connections, interception, asking, always) = Default::default();
        Self { connections, interception, network, upstreams, denials, ask, asking, always }
    }

    /// A denial is recorded before the client hears of it, so no report can miss one.
    pub(crate) fn open(&self, target: &Target, traffic: Traffic) -> Result<Route, Failure> {
        self.route(target, traffic).inspect_err(|failure| {
            if let Failure::Denied(denial) = failure {
                self.denials.record(denial.clone());
            }
        })
    }

    /// Joins a client to the `server` that was opened for `target`, until either closes.
    pub(crate) fn join(
        &self,
        client: Peer<'_>,
        server: Peer<'_>,
        target: &Target,
        delivery: Delivery,
    ) -> io::Result<()> {
        match self.interception.get().filter(|interception| interception.covers(target)) {
            Some(interception) => {
                interception.join(client, server, target, &self.denials, delivery)
            }
            None => wire::join(client, server, delivery),
        }
    }

    fn route(&self, target: &Target, traffic: Traffic) -> Result<Route, Failure> {
        let mut network = Cow::Borrowed(&self.network);
        match network.judge(target) {
            Verdict::Listed => {}
            Verdict::Unlisted(_) if self.user_allows(target) => {
                network.to_mut().allow.push(target.clone().into());
            }
            Verdict::Unlisted(denial) | Verdict::Denied(denial) => {
                return Err(Failure::Denied(denial));
            }
        }
        let upstream = self.upstreams.choose(target, traffic)?;
        let socket = match &upstream {
            None => dial(&permitted(&network, target, resolve(target)?)?, target.port)?,
            Some(upstream) => {
                // Behind a proxy, outside names often resolve only there.
                permitted(&network, target, resolve(target).unwrap_or_default())?;
                upstream.dial()?
            }
        };
        Ok(Route { socket: self.connections.adopt(socket)?, upstream })
    }

    fn user_allows(&self, target: &Target) -> bool {
        let Some(ask) = &self.ask else { return false };
        let always = || self.always.lock().unwrap_or_else(PoisonError::into_inner);
        if always().contains(target) {
            return true;
        }
        let _turn = self.asking.lock().unwrap_or_else(PoisonError::into_inner);
        // The question before this one may have settled it, or outlasted the run.
        if always().contains(target) {
            return true;
        }
        if self.connections.have_ended() {
            return false;
        }
        let answer = ask(&target.host.to_string(), target.port);
        if answer == Answer::Always {
            always().insert(target.clone());
        }
        matches!(answer, Answer::Once | Answer::Always)
    }
}

/// Why a command could not reach `target`: a URL, or `HOST[:PORT]` with 443 as the usual port.
/// A listed name is looked up, as the proxy would; nothing is dialled.
pub fn check(network: &Network, target: &str) -> hedgerow_policy::Result<Option<Denial>> {
    let target = match Url::parse(target).ok().filter(Url::has_host) {
        Some(url) => target_of(&url)?,
        None => Target::parse(target, 443)?,
    };
    Ok(match network.judge(&target) {
        // Clients reach localhost without the proxy, so a host rule would not help them.
        Verdict::Unlisted(mut denial) if target.host.is_localhost() => {
            denial.remedy = format!("--host-port {}", target.port);
            Some(denial)
        }
        Verdict::Unlisted(denial) | Verdict::Denied(denial) => Some(denial),
        Verdict::Listed => {
            match permitted(network, &target, resolve(&target).unwrap_or_default()) {
                Ok(_) => None,
                Err(Failure::Denied(denial)) => Some(denial),
                Err(Failure::Unreachable(error)) => {
                    return Err(hedgerow_policy::Error::system(
                        "list this machine's addresses",
                        error,
                    ));
                }
            }
        }
    })
}

/// Those of `found` that may be dialled, or the first denial if that leaves none.
fn permitted(
    network: &Network,
    target: &Target,
    mut found: Vec<IpAddr>,
) -> Result<Vec<IpAddr>, Failure> {
    let own: Vec<IpAddr> = if_addrs::get_if_addrs()?.iter().map(if_addrs::Interface::ip).collect();
    let mut denials = Vec::new();
    found.retain(|&address| {
        network.address_denial(target, address, &own).map(|denial| denials.push(denial)).is_none()
    });
    match denials.into_iter().next() {
        Some(denial) if found.is_empty() => Err(Failure::Denied(denial)),
        _ => Ok(found),
    }
}
