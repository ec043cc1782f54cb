//! Other sandboxes' masked credentials, as secrets.

use hedgerow::Result;
use hedgerow::settings::{HostRule, RequestRule};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Import, is_within};

const GITHUB: &[&str] = &["api.github.com", "github.com", "uploads.github.com", "*.ghe.com"];
/// What Codex's `credential_broker` covers by itself: variables, their hosts, and a variable that
/// names one more.
const BROKERED: [(&[&str], &[&str], Option<&str>); 3] = [
    (&["GH_TOKEN", "GITHUB_TOKEN"], GITHUB, None),
    (&["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"], &[], Some("GH_HOST")),
    (&["OPENAI_API_KEY"], &["api.openai.com"], None),
];

/// One of Codex's `[network.credentials.NAME]` tables.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Provider {
    env: Vec<String>,
    url_prefixes: Vec<String>,
    url_prefix_from_env: Option<String>,
    // What a value looks like, and how it is sent. Here the command's own header says that.
    #[serde(rename = "patterns")]
    _patterns: IgnoredAny,
    #[serde(rename = "auth")]
    _auth: IgnoredAny,
    #[serde(rename = "header")]
    _header: IgnoredAny,
    #[serde(rename = "prefix")]
    _prefix: IgnoredAny,
}

impl Provider {
    pub(super) fn built_in() -> impl Iterator<Item = Self> {
        let owned = |list: &[&str]| list.iter().map(ToString::to_string).collect();
        BROKERED.into_iter().map(move |(variables, hosts, named_by)| Self {
            env: owned(variables),
            url_prefixes: owned(hosts),
            url_prefix_from_env: named_by.map(String::from),
            ..Self::default()
        })
    }

    pub(super) fn apply(&self, import: &mut Import) -> Result<()> {
        let named = self.url_prefix_from_env.as_ref().and_then(|name| std::env::var(name).ok());
        let (mut hosts, mut paths) = (Vec::new(), Vec::new());
        // Codex also takes plain HTTP to the loopback, which the proxy never sees.
        for prefix in self.url_prefixes.iter().chain(&named).filter(|it| !it.starts_with("http://"))
        {
            let address = prefix.trim().trim_start_matches("https://");
            let (host, path) = address.split_at(address.find('/').unwrap_or(address.len()));
            let host = host.parse::<HostRule>().map_err(|error| import.locate(error))?;
            hosts.extend((!hosts.contains(&host)).then_some(host));
            paths.push(format!("* {}/**", path.trim_end_matches('/')));
        }
        paths.dedup();
        let allow = paths.iter().map(|path| path.parse()).collect::<Result<Vec<RequestRule>>>();
        let allow =
            Some(allow.map_err(|error| import.locate(error))?).filter(|_| paths != ["* /**"]);
        for name in self.env.iter().filter(|name| std::env::var_os(name).is_some()) {
            if hosts.len() > 1 && paths.len() > 1 {
                import.withhold(name, "a secret's hosts all have the same paths");
            } else {
                import.mask(name, &hosts, allow.clone());
            }
        }
        Ok(())
    }
}

impl Import<'_> {
    /// Makes the variable `name` a secret for as much of `hosts` as the file allows.
    pub(super) fn mask(&mut self, name: &str, hosts: &[HostRule], allow: Option<Vec<RequestRule>>) {
        let allowed = &self.settings.network.allow;
        let shared = hosts.iter().flat_map(|host| allowed.iter().filter_map(|it| it.overlap(host)));
        let mut hosts = Vec::from_iter(shared.filter(|rule| rule.is_named()));
        hosts.dedup();
        if std::path::absolute(self.file).is_ok_and(|file| is_within(&file, &self.workspace)) {
            return self.withhold(name, "a file in the workspace cannot name secrets");
        }
        if hosts.is_empty() {
            return self.withhold(name, "no host of its own is allowed");
        }
        // So that it stays out even where the secret cannot be used.
        self.settings.env.drop.push(name.to_owned());
        let secret = self.settings.secrets.entry(name.to_owned()).or_default();
        (secret.hosts, secret.allow) = (hosts, allow);
    }

    pub(super) fn withhold(&mut self, name: &str, why: &str) {
        self.settings.env.drop.push(name.to_owned());
        self.cannot_give(
            format_args!("the masked use of {name}"),
            &format!("{why}, so it is withheld"),
        );
    }
}
