//! sandbox-runtime's settings.

use std::path::PathBuf;

use hedgerow::settings::HostRule;
use hedgerow::{GitAccess, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{ALL_SOCKETS, Import, LOCAL_BINDING, UnknownKeys, claude, is_within};

/// In the workspace, sandbox-runtime or Claude Code keeps these read-only whatever is listed.
#[rustfmt::skip]
const ALWAYS_READ_ONLY: [&str; 10] = [
    ".git/hooks", ".git/config", ".vscode", ".idea", ".mcp.json", ".claude/commands", ".claude/agents",
    ".claude/skills", ".claude/settings.json", ".claude/settings.local.json",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object of settings")]
struct File {
    network: Option<Network>,
    filesystem: Option<Filesystem>,
    credentials: Credentials,
    allow_apple_events: bool,
    enable_weaker_network_isolation: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Network {
    allowed_domains: Vec<String>,
    denied_domains: Vec<String>,
    denied_resolved_addresses: Vec<String>,
    allow_unix_sockets: Vec<String>,
    allow_all_unix_sockets: bool,
    allow_local_binding: bool,
    allow_mach_lookup: Vec<String>,
    http_proxy_port: Option<IgnoredAny>,
    socks_proxy_port: Option<IgnoredAny>,
    parent_proxy: Option<IgnoredAny>,
    mitm_proxy: Option<IgnoredAny>,
    tls_terminate: Option<TlsTerminate>,
    filter_request: Option<IgnoredAny>,
    #[serde(rename = "deniedDomainReasons")]
    _wording: IgnoredAny,
    #[serde(rename = "strictAllowlist")]
    _always_so: IgnoredAny,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Filesystem {
    deny_read: Vec<String>,
    allow_read: Vec<String>,
    allow_write: Vec<String>,
    deny_write: Vec<String>,
    allow_git_config: bool,
    disabled: bool,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

/// Hedgerow opens the TLS of secrets' hosts alone, with an authority of its own.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
struct TlsTerminate {
    exclude_domains: Vec<HostRule>,
    extra_ca_cert_paths: Vec<String>,
    #[serde(rename = "caCertPath")]
    _certificate: IgnoredAny,
    #[serde(rename = "caKeyPath")]
    _key: IgnoredAny,
}

/// Its other keys say how to inject what is masked.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Credentials {
    files: Vec<Credential>,
    env_vars: Vec<Credential>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    #[serde(alias = "path")]
    name: String,
    mode: Secrecy,
    inject_hosts: Option<Vec<HostRule>>,
    extract: Option<IgnoredAny>,
    decode: Option<IgnoredAny>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Secrecy {
    Deny,
    Mask,
}

pub(super) fn translate(text: &str, import: &mut Import) -> Result<()> {
    let file = parse(text, import)?;
    match (&file.network, &file.filesystem) {
        (None, None) => {
            return Err(import.invalid(
                "there is neither `network`, `filesystem` nor `sandbox`",
                "name a settings file of sandbox-runtime's or Claude Code's",
            ));
        }
        (_, None) => import.cannot_give("writes", "there is no `filesystem`"),
        (_, Some(_)) => {}
    }
    files(file.filesystem.unwrap_or_default(), import)?;
    let mut given = file.network.unwrap_or_default();
    let tls = given.tls_terminate.take().unwrap_or_default();
    network(given, import)?;
    credentials(file.credentials, &tls, import)?;
    for (key, is_set) in [
        ("allowAppleEvents", file.allow_apple_events),
        ("enableWeakerNetworkIsolation", file.enable_weaker_network_isolation),
    ] {
        if is_set {
            import.cannot_give(key, NO_SERVICES);
        }
    }
    Ok(())
}

fn parse(text: &str, import: &mut Import) -> Result<File> {
    // Only Claude Code allows comments.
    let whole = CstRootNode::parse(text, &ParseOptions::default()).ok();
    let whole = whole.and_then(|root| root.to_serde_value()).unwrap_or_default();
    let (file, remedy) = if whole.get("sandbox").is_some() {
        (serde_json::from_value(claude::as_srt_settings(&whole, import)?), "correct it")
    } else {
        (serde_json::from_str(text), "correct it: this is plain JSON, with no comments")
    };
    file.map_err(|error| import.invalid(error, remedy))
}

const NO_SERVICES: &str = "Hedgerow has no option that opens a service of macOS";

fn files(given: Filesystem, import: &mut Import) -> Result<()> {
    import.set_aside("filesystem", &given.unknown)?;
    let workspace = import.workspace.clone();
    let mut protected = Vec::new();
    for text in &given.deny_write {
        protected.extend(restricted(text, import)?);
    }
    let (patterns, paths): (Vec<_>, Vec<_>) =
        given.allow_write.iter().partition(|text| text.contains(['*', '?', '[']));
    let mut roots = Vec::new();
    for text in paths.into_iter().chain(patterns) {
        let root = import.granted_path(&workspace, text, &roots);
        roots.extend(root);
    }
    if given.disabled {
        import.cannot_give("filesystem.disabled", "use --mode danger-full-access");
        roots.push(workspace.clone());
    }
    // As a root, it would open the hooks too.
    let names_git = roots.extract_if(.., |root| *root == workspace.join(".git")).count() > 0;
    if names_git || given.allow_git_config {
        import.settings.git = Some(GitAccess::Commit);
        import.tell("git's folder is opened as by --git commit, so its hooks and the keys that run a program or redirect a remote stay refused");
    }
    for path in ALWAYS_READ_ONLY.map(|name| workspace.join(name)) {
        let lifts = |root: &PathBuf| {
            !workspace.starts_with(root) && (root.starts_with(&path) || path.starts_with(root))
        };
        protected.extend(roots.iter().any(lifts).then_some(path));
    }
    let is_protected = |path: &PathBuf| protected.iter().any(|folder| is_within(path, folder));
    // Here a denial beats a closer permission.
    roots.retain(|root| !is_protected(root));
    let is_workspace_protected = is_protected(&import.workspace);
    import.write_only(roots);
    if is_workspace_protected {
        import.settings.mode = Some(hedgerow::Mode::ReadOnly);
    }
    import.settings.protect = protected;

    for text in &given.allow_read {
        let Some(place) = import.granted_place(&workspace, text) else { continue };
        let found = import.permitted(&place)?;
        import.settings.read.extend(found);
    }
    for text in &given.deny_read {
        hide(text, import)?;
    }
    let revealed = &import.settings.read;
    import.settings.hide.retain(|path| !revealed.contains(path));
    Ok(())
}

fn hide(text: &str, import: &mut Import) -> Result<()> {
    let found = restricted(text, import)?;
    import.settings.hide.extend(found);
    Ok(())
}

fn restricted(text: &str, import: &mut Import) -> Result<Vec<PathBuf>> {
    let place = import.restricted_place(&import.workspace.clone(), text)?;
    place.map_or(Ok(Vec::new()), |place| import.restricted(&place))
}

fn network(given: Network, import: &mut Import) -> Result<()> {
    const OWN_PROXY: &str = "remove it, and set HTTPS_PROXY and HTTP_PROXY for Hedgerow";
    const NO_INSPECTION: &str =
        "remove it: Hedgerow filters by host, and limits only the requests that carry a secret";
    for (key, value, remedy) in [
        ("httpProxyPort", given.http_proxy_port, OWN_PROXY),
        ("socksProxyPort", given.socks_proxy_port, OWN_PROXY),
        ("parentProxy", given.parent_proxy, OWN_PROXY),
        ("mitmProxy", given.mitm_proxy, NO_INSPECTION),
        ("filterRequest", given.filter_request, NO_INSPECTION),
    ] {
        if value.is_some() {
            import.withhold_hosts(format_args!("network.{key}"), remedy);
        }
    }
    for (key, is_set, remedy) in [
        ("allowAllUnixSockets", given.allow_all_unix_sockets, ALL_SOCKETS),
        ("allowLocalBinding", given.allow_local_binding, LOCAL_BINDING),
        ("allowMachLookup", !given.allow_mach_lookup.is_empty(), NO_SERVICES),
    ] {
        if is_set {
            import.cannot_give(key, remedy);
        }
    }
    import.set_aside("network", &given.unknown)?;
    import.settings.network.access = Some(false);
    given.allowed_domains.iter().for_each(|host| import.allow_host(host));
    for host in given.denied_domains.iter().chain(&given.denied_resolved_addresses) {
        import.deny_host(host)?;
    }
    for socket in &given.allow_unix_sockets {
        let Some(path) = import.granted_path(&import.workspace.clone(), socket, &[]) else {
            continue;
        };
        if cfg!(target_os = "linux") && path.exists() {
            import.tell(format_args!(
                "commands can connect to {socket}, which sandbox-runtime allows only on macOS"
            ));
        }
        import.settings.network.sockets.push(path);
    }
    Ok(())
}

fn credentials(given: Credentials, tls: &TlsTerminate, import: &mut Import) -> Result<()> {
    if !tls.extra_ca_cert_paths.is_empty() {
        import.cannot_give("extraCaCertPaths", "name those certificates in SSL_CERT_FILE");
    }
    let is_masked = |credential: &&Credential| credential.mode == Secrecy::Mask;
    for file in given.files.iter().filter(is_masked) {
        let permission = format_args!("the masked use of {}", file.name);
        import.cannot_give(permission, "it is hidden instead; a secret can come `from` it");
    }
    for variable in given.env_vars.iter().filter(is_masked) {
        let mut hosts =
            variable.inject_hosts.as_ref().unwrap_or(&import.settings.network.allow).clone();
        hosts.retain(|host| tls.exclude_domains.iter().all(|it| it.overlap(host).is_none()));
        if variable.extract.is_some() || variable.decode.is_some() {
            import.withhold(&variable.name, "only a whole value can be a secret");
        } else {
            import.mask(&variable.name, &hosts, None);
        }
    }
    for file in &given.files {
        hide(&file.name, import)?;
    }
    let hidden = &import.settings.hide;
    import.settings.read.retain(|path| !hidden.contains(path));
    import.settings.env.drop.extend(given.env_vars.into_iter().map(|variable| variable.name));
    Ok(())
}
