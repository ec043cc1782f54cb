//! Chaining to the proxy that the user's own variables name.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hedgerow_policy::{Host, HostRule, Target, Variables};
use url::Url;

use crate::dial::{dial, resolve};
use crate::message::head::{Response, read_head};
use crate::message::target_of;
use crate::wire::Peer;

const TIME_TO_ANSWER: Duration = Duration::from_secs(60);

/// What a connection carries, which decides the variable that applies.
#[derive(Clone, Copy)]
pub(crate) enum Traffic {
    PlainHttp,
    Tunnel,
}

/// The variables as found. They are read only when a connection needs them.
pub(crate) struct Upstreams {
    http: Option<String>,
    https: Option<String>,
    exceptions: String,
}

impl Upstreams {
    pub(crate) fn new(environment: &Variables) -> Self {
        // Backwards, since lower case sorts last and by custom wins.
        let get = |wanted: &str| {
            let mut set = environment.iter().rev().filter(|(_, value)| !value.is_empty());
            let (_, value) = set.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.to_string_lossy().trim().to_owned())
        };
        let https = get("https_proxy").or_else(|| get("all_proxy"));
        let http = get("http_proxy").or_else(|| https.clone());
        Self { http, https, exceptions: get("no_proxy").unwrap_or_default() }
    }

    /// Loopback is never chained: there it would mean the proxy's machine.
    pub(crate) fn choose(&self, target: &Target, traffic: Traffic) -> io::Result<Option<Upstream>> {
        let url = match traffic {
            Traffic::PlainHttp => &self.http,
            Traffic::Tunnel => &self.https,
        };
        let is_direct = target.host.is_localhost()
            || matches!(target.host, Host::Address(address) if address.is_loopback())
            || self.exceptions.split([',', ' ']).any(|entry| excepts(entry, target));
        url.as_deref().filter(|_| !is_direct).map(Upstream::parse).transpose()
    }
}

/// In `NO_PROXY` a name also stands for all below it, with or without `.` or `*.` before it.
fn excepts(entry: &str, target: &Target) -> bool {
    let name = entry.strip_prefix("*.").or(entry.strip_prefix('.')).unwrap_or(entry);
    [name, &format!("*.{name}")]
        .iter()
        .any(|rule| rule.parse().is_ok_and(|rule: HostRule| target.is_covered_by(&rule)))
}

/// An HTTP proxy.
pub(crate) struct Upstream {
    address: Target,
    /// A whole header line, or nothing.
    pub(crate) authorization: String,
}

impl Upstream {
    /// The command reads these errors, so they never quote `url`, which may hold a password.
    pub(crate) fn parse(url: &str) -> io::Result<Self> {
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let wrong = || io::Error::other("your proxy variable must be http://[USER:PASS@]HOST:PORT");
        let url = Url::parse(&url).ok().filter(|url| url.scheme() == "http").ok_or_else(wrong)?;
        let mut authorization = String::new();
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
            authorization =
                format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(pair));
        }
        Ok(Self { address: target_of(&url).map_err(|_| wrong())?, authorization })
    }

    pub(crate) fn dial(&self) -> io::Result<TcpStream> {
        resolve(&self.address)
            .and_then(|addresses| dial(&addresses, self.address.port))
            .map_err(|error| io::Error::new(error.kind(), format!("your own proxy: {error}")))
    }

    /// Asks the proxy at the other end of `peer` for a tunnel to `target`.
    pub(crate) fn connect(&self, peer: &mut Peer<'_>, target: &Target) -> io::Result<()> {
        let authorization = &self.authorization;
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n");
        peer.socket.write_all(request.as_bytes())?;
        peer.set_deadline(Some(TIME_TO_ANSWER))?;
        let head = read_head(peer)?;
        match Response::parse(&head)? {
            Response { code: 200..300, .. } => peer.set_deadline(None),
            Response { code, reason, .. } => {
                Err(io::Error::other(format!("the proxy answered {code} {reason}")))
            }
        }
    }
}

/// A connection to the target, or to the user's proxy that leads there.
pub(crate) struct Route {
    pub(crate) socket: Arc<TcpStream>,
    pub(crate) upstream: Option<Upstream>,
}

impl Route {
    /// The far end, once it carries bytes to and from `target` itself.
    pub(crate) fn tunnel(&self, target: &Target) -> io::Result<Peer<'_>> {
        let mut server = Peer::new(&self.socket);
        if let Some(upstream) = &self.upstream {
            upstream.connect(&mut server, target)?;
        }
        Ok(server)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(variables: &[(&str, &str)], target: &str, traffic: Traffic) -> Option<String> {
        let variables = variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let target = Target::parse(target, 443).unwrap();
        let upstream = Upstreams::new(&variables).choose(&target, traffic).unwrap();
        upstream.map(|upstream| upstream.address.to_string())
    }

    #[test]
    fn no_proxy_is_read_as_other_tools_read_it() {
        for (exceptions, direct, chained) in [
            ("example.com", "example.com", "notexample.com"),
            ("other, example.com", "a.example.com", "example.org"),
            (".example.com", "example.com", "example.org"),
            ("*.example.com", "a.example.com", "example.org"),
            ("example.com:80", "example.com:80", "example.com:443"),
            ("<local>,,10.0.0.0/8", "10.1.1.1", "11.1.1.1"),
            ("fd00::1", "fd00::1", "fd00::2"),
        ] {
            let variables = [("HTTPS_PROXY", "proxy:1"), ("no_proxy", exceptions)];
            assert_eq!(chosen(&variables, direct, Traffic::Tunnel), None, "{exceptions}");
            assert!(chosen(&variables, chained, Traffic::Tunnel).is_some(), "{exceptions}");
        }
        let variables = [("HTTPS_PROXY", "proxy:1"), ("NO_PROXY", "*")];
        assert_eq!(chosen(&variables, "example.com", Traffic::Tunnel), None);
    }

    #[test]
    fn each_kind_of_traffic_has_its_variable() {
        let variables = [("HTTPS_PROXY", "a:1"), ("https_proxy", "b:2"), ("HTTP_PROXY", "c:3")];
        assert_eq!(chosen(&variables, "example.com", Traffic::Tunnel).unwrap(), "b:2");
        assert_eq!(chosen(&variables, "example.com", Traffic::PlainHttp).unwrap(), "c:3");
    }
}
