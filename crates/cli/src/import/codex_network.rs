//! Codex's `[permissions.NAME.network]` and `[features.network_proxy]`, which share their keys.

use std::collections::BTreeMap;

use hedgerow::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::secrets::Provider;
use super::{ALL_SOCKETS, Import, LOCAL_BINDING, UnknownKeys, is_within};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Network {
    enabled: Option<bool>,
    mode: Option<Methods>,
    domains: BTreeMap<String, Verdict>,
    unix_sockets: BTreeMap<String, Verdict>,
    allow_local_binding: Option<bool>,
    allow_upstream_proxy: Option<bool>,
    dangerously_allow_all_unix_sockets: Option<bool>,
    enable_socks5_udp: Option<bool>,
    transparent_tcp: Option<bool>,
    mitm: toml::Table,
    credentials: BTreeMap<String, Provider>,
    credential_broker: Option<bool>,
    // Where and how Codex's own proxy listens.
    #[serde(rename = "proxy_url")]
    _proxy_url: IgnoredAny,
    #[serde(rename = "socks_url")]
    _socks_url: IgnoredAny,
    #[serde(rename = "enable_socks5")]
    _enable_socks5: IgnoredAny,
    #[serde(rename = "dangerously_allow_non_loopback_proxy")]
    _non_loopback: IgnoredAny,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

/// `features.network_proxy`: a switch, or a table with one.
#[derive(Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Proxy(Network);

impl TryFrom<toml::Value> for Proxy {
    type Error = toml::de::Error;

    fn try_from(value: toml::Value) -> std::result::Result<Self, Self::Error> {
        match value {
            toml::Value::Boolean(is_on) => Ok(Self(Network::enabled_if(is_on))),
            table => table.try_into().map(Self),
        }
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Methods {
    Limited,
    Full,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Allow,
    #[serde(alias = "none")]
    Deny,
}

impl Network {
    pub(super) fn enabled_if(is_enabled: bool) -> Self {
        Self { enabled: Some(is_enabled), ..Self::default() }
    }

    pub(super) fn overlay(&mut self, child: Self) {
        self.mode = child.mode.or(self.mode);
        for (own, childs) in [
            (&mut self.enabled, child.enabled),
            (&mut self.allow_local_binding, child.allow_local_binding),
            (&mut self.allow_upstream_proxy, child.allow_upstream_proxy),
            (
                &mut self.dangerously_allow_all_unix_sockets,
                child.dangerously_allow_all_unix_sockets,
            ),
            (&mut self.enable_socks5_udp, child.enable_socks5_udp),
            (&mut self.transparent_tcp, child.transparent_tcp),
            (&mut self.credential_broker, child.credential_broker),
        ] {
            *own = childs.or(*own);
        }
        self.domains.extend(child.domains);
        self.unix_sockets.extend(child.unix_sockets);
        self.mitm.extend(child.mitm);
        self.unknown.extend(child.unknown);
        self.credentials.extend(child.credentials);
    }

    pub(super) fn apply(mut self, Proxy(proxy): Proxy, import: &mut Import) -> Result<()> {
        if self.enabled != Some(true) {
            import.settings.network.access = Some(false);
            return Ok(());
        }
        let is_proxy_on = proxy.enabled == Some(true);
        if is_proxy_on {
            self.overlay(proxy);
        }
        import.set_aside("network", &self.unknown)?;
        self.keep_limits_on_requests(import);
        for (key, value, remedy) in [
            ("allow_local_binding", self.allow_local_binding, LOCAL_BINDING),
            (
                "dangerously_allow_all_unix_sockets",
                self.dangerously_allow_all_unix_sockets,
                ALL_SOCKETS,
            ),
            ("enable_socks5_udp", self.enable_socks5_udp, "the proxy carries only TCP"),
            (
                "transparent_tcp",
                self.transparent_tcp.filter(|_| !cfg!(target_os = "linux")),
                "programs must use the proxy's variables",
            ),
        ] {
            if value == Some(true) {
                import.cannot_give(key, remedy);
            }
        }
        self.apply_domains(is_proxy_on, import)?;
        if self.credential_broker == Some(true) {
            Provider::built_in().try_for_each(|provider| provider.apply(import))?;
        }
        self.credentials.values().try_for_each(|provider| provider.apply(import))?;
        self.apply_sockets(import)
    }

    fn keep_limits_on_requests(&self, import: &mut Import) {
        const NO_INSPECTION: &str =
            "remove it: Hedgerow filters by host, and limits only the requests that carry a secret";
        let has_upstream = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"]
            .into_iter()
            .flat_map(|name| [name.to_owned(), name.to_lowercase()])
            .any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()));
        let restrictions = [
            ("mode = \"limited\"", self.mode == Some(Methods::Limited), NO_INSPECTION),
            ("mitm", !self.mitm.is_empty(), NO_INSPECTION),
            (
                "allow_upstream_proxy = false",
                self.allow_upstream_proxy == Some(false) && has_upstream,
                "unset HTTPS_PROXY, HTTP_PROXY and ALL_PROXY for Hedgerow",
            ),
        ];
        for (key, _, remedy) in restrictions.into_iter().filter(|(_, is_set, _)| *is_set) {
            import.withhold_hosts(format_args!("network.{key}"), remedy);
        }
    }

    /// Codex ignores the list while its proxy is off. Whoever wrote one meant it, so it holds.
    fn apply_domains(&self, is_proxy_on: bool, import: &mut Import) -> Result<()> {
        let is_open = !is_proxy_on && self.domains.is_empty() && import.unfiltered.is_none();
        import.settings.network.access = Some(is_open);
        if !is_open && !is_proxy_on && !self.domains.values().any(|v| *v == Verdict::Allow) {
            import.allow_host("*");
        }
        for (pattern, verdict) in &self.domains {
            // `**.` is a name with all that is below it.
            let hosts = match pattern.strip_prefix("**.") {
                Some(name) => vec![name.to_owned(), format!("*.{name}")],
                None => vec![pattern.clone()],
            };
            for host in &hosts {
                match verdict {
                    Verdict::Allow => import.allow_host(host),
                    Verdict::Deny => import.deny_host(host)?,
                }
            }
        }
        Ok(())
    }

    fn apply_sockets(&self, import: &mut Import) -> Result<()> {
        let with = |wanted| self.unix_sockets.iter().filter(move |(_, v)| **v == wanted);
        for (socket, _) in with(Verdict::Allow) {
            let path = import.granted_path(&import.workspace.clone(), socket, &[]);
            import.settings.network.sockets.extend(path);
        }
        for (socket, _) in with(Verdict::Deny) {
            let path = import.path(socket)?;
            if import.settings.network.sockets.iter().any(|folder| is_within(&path, folder)) {
                let restriction = format_args!("denying {socket} inside an allowed folder");
                return Err(import.cannot_honour(restriction, "allow each socket by its own path"));
            }
        }
        Ok(())
    }
}
