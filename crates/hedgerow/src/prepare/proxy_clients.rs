//! Pointing a command's tools at the proxy.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use hedgerow_backend::{Backend, Blank, Description, append_words};
use hedgerow_policy::{Network, Result, Variables};

use super::maven;
use super::scratch::write_if_changed;
use crate::helpers;

/// Endings of the variables that name a proxy or its exceptions, for all tools or for one.
const PROXY_ENDINGS: [&str; 12] = [
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "ftp_proxy",
    "grpc_proxy",
    "rsync_proxy",
    "socks_proxy",
    "no_proxy",
    "npm_config_proxy",
    "npm_config_noproxy",
    "pip_proxy",
    "yarn_proxy",
];

/// The command's own servers. Unix also takes 0.0.0.0, which they often print, for loopback.
const DIRECT: &str = if cfg!(windows) {
    "localhost,127.0.0.1,::1"
} else {
    "localhost,127.0.0.1,::1,.localhost,127.0.0.0/8,0.0.0.0"
};

const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
const NODE_SWITCH: &str = "NODE_USE_ENV_PROXY";
const SSH_COMMAND: &str = "GIT_SSH_COMMAND";

const FETCH_SCRIPT: &str = include_str!("fetch.cjs");
const FETCH_FILE: &str = "hedgerow-fetch.cjs";

const PORT: &str = Blank::ProxyPort.mark();
const PASSWORD: &str = Blank::ProxyPassword.mark();
/// Clients insist on a user name. Only the password counts.
const USER: &str = "hedgerow";

/// Points the command's tools at its proxy. An open network has none.
pub(super) fn point(description: &mut Description, backend: &dyn Backend) {
    let Description { policy, environment, .. } = description;
    if policy.network.open {
        return;
    }
    let needs_password = backend.shares_proxy_port();
    name_proxy(needs_password, environment);
    let steering = steering(&policy.network, &policy.cache, needs_password, environment);
    if backend.may_connect_directly() {
        description.steering = steering;
        return;
    }
    steering.iter().for_each(|(name, words)| append_words(environment, name, words));
    if needs_password && policy.network.may_reach_hosts() {
        maven::point(description);
    }
}

/// The words to add to `variables` for the clients that ignore the usual names for a proxy.
fn steering(
    network: &Network,
    cache: &Path,
    needs_password: bool,
    variables: &Variables,
) -> Vec<(&'static str, String)> {
    let ssh = ssh_options(&helpers::tunnel_program(), variables);
    let mut steering = Vec::from_iter(ssh.map(|options| (SSH_COMMAND, options)));
    // Java announces its variable, and Node changes its ways, so these are set only to some purpose.
    if network.may_reach_hosts() {
        steering.push((JAVA_OPTIONS, java_options(needs_password)));
        // Newer releases of Node need only this. A user who has set it keeps the choice.
        if !variables.contains_key(OsStr::new(NODE_SWITCH)) {
            steering.push((NODE_SWITCH, "1".into()));
            steering.extend(node_options(cache).map(|options| ("NODE_OPTIONS", options)));
        }
    }
    steering
}

/// Puts Node's script where [`point`] said that it is. The cache folder must exist. On Linux only
/// the launch shows whether the script is needed.
pub(super) fn furnish(description: &Description) -> Result<()> {
    let policy = &description.policy;
    let is_routed = !policy.network.open && policy.network.may_reach_hosts();
    if is_routed { write_fetch_script(&policy.cache) } else { Ok(()) }
}

/// Replaces the user's proxy variables, which may hold a password, with the run's.
fn name_proxy(needs_password: bool, variables: &mut Variables) {
    variables.retain(|name, _| !names_a_proxy(name));
    forget_java_proxy(variables);
    let user = if needs_password { format!("{USER}:{PASSWORD}@") } else { String::new() };
    let url = format!("http://{user}127.0.0.1:{PORT}");
    for (name, value) in
        [("HTTP_PROXY", &*url), ("HTTPS_PROXY", &url), ("ALL_PROXY", &url), ("NO_PROXY", DIRECT)]
    {
        variables.insert(name.into(), value.into());
        // Some tools read only lower case. On Windows the two are one variable.
        if cfg!(unix) {
            variables.insert(name.to_ascii_lowercase().into(), value.into());
        }
    }
}

fn names_a_proxy(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    name.ends_with("proxy")
        && PROXY_ENDINGS.iter().any(|ending| {
            name.strip_suffix(ending).is_some_and(|start| start.is_empty() || start.ends_with('_'))
        })
}

fn forget_java_proxy(variables: &mut Variables) {
    let is_proxy_option =
        |word: &str| ["-Dhttp.proxy", "-Dhttps.proxy"].iter().any(|start| word.starts_with(start));
    for name in [JAVA_OPTIONS, "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "GRADLE_OPTS", "MAVEN_OPTS"] {
        if let Some(value) = variables.get_mut(OsStr::new(name))
            && let Some(text) = value.to_str()
        {
            let kept: Vec<_> = text.split(' ').filter(|word| !is_proxy_option(word)).collect();
            *value = kept.join(" ").into();
        }
    }
}

fn java_options(needs_password: bool) -> String {
    let mut options = vec!["-Dhttp.nonProxyHosts=localhost|*.localhost|127.*|[::1]|0.0.0.0".into()];
    for scheme in ["http", "https"] {
        options.push(format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PORT}"));
        if needs_password {
            options
                .push(format!("-D{scheme}.proxyUser={USER} -D{scheme}.proxyPassword={PASSWORD}"));
        }
    }
    if needs_password {
        // Java withholds a plain password from a tunnel's proxy unless told otherwise.
        options.push("-Djdk.http.auth.tunneling.disabledSchemes=".into());
    } else {
        // Maven 3.9 then obeys the others. It would not pass on a password.
        options.push("-Daether.connector.http.useSystemProperties=true".into());
    }
    options.join(" ")
}

/// Git gives its variable to `sh`, on Windows too, and ssh gives the option to a shell again.
fn ssh_options(program: &Path, variables: &Variables) -> Option<String> {
    let quoted = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    let is_openssh = |command: &OsString| {
        let command = command.to_string_lossy();
        Path::new(command.split(' ').next().unwrap_or_default()).file_stem() == Some("ssh".as_ref())
    };
    let start = match variables.get(OsStr::new(SSH_COMMAND)) {
        Some(command) if is_openssh(command) => "",
        None if !variables.contains_key(OsStr::new("GIT_SSH")) => "ssh ",
        _ => return None,
    };
    let program = program.to_string_lossy().replace('%', "%%");
    let program = if cfg!(windows) {
        format!("\"{}\"", program.replace('\\', "/"))
    } else {
        quoted(&program)
    };
    let option = quoted(&format!("ProxyCommand={program} tunnel %h %p"));
    Some(format!("{start}-o {option}"))
}

fn node_options(cache: &Path) -> Option<String> {
    let path = cache.join(FETCH_FILE).to_str()?.replace('\\', r"\\").replace('"', "\\\"");
    Some(format!("--require \"{path}\""))
}

/// The cache is the one folder that every back end lets a command read. A command can also leave
/// anything there, a pipe included.
fn write_fetch_script(cache: &Path) -> Result<()> {
    write_if_changed(&cache.join(FETCH_FILE), FETCH_SCRIPT.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        pairs.iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn value<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
        variables.get(OsStr::new(name)).and_then(|value| value.to_str())
    }

    #[test]
    fn the_users_proxy_password_stays_outside() {
        let url = "http://me:hunter2@proxy.example.com:3128";
        let kept = [("GOPROXY", "https://example.com"), ("TRUST_PROXY", "1")];
        let mut set = variables(&kept);
        set.extend(variables(&[
            ("Https_Proxy", url),
            ("ftp_proxy", url),
            ("CARGO_HTTP_PROXY", url),
            ("npm_config_proxy", url),
            ("GRADLE_OPTS", "-Dhttps.proxyPassword=hunter2 -Xmx1g"),
        ]));
        name_proxy(false, &mut set);
        Blank::ProxyPort.fill(&mut set, 9);
        assert!(!format!("{set:?}").contains("hunter2"), "{set:?}");
        assert_eq!(value(&set, "HTTPS_PROXY"), Some("http://127.0.0.1:9"));
        assert_eq!(value(&set, "GRADLE_OPTS"), Some("-Xmx1g"));
        assert!(kept.iter().all(|&(name, text)| value(&set, name) == Some(text)));
    }

    #[test]
    fn an_open_network_keeps_the_users_proxy() {
        let policy = crate::Policy::builder(".")
            .network(true)
            .env("HTTPS_PROXY", "http://proxy.example.com")
            .build()
            .unwrap();
        let mut description = Description::new((*policy.resolved).clone());
        point(&mut description, policy.backend());
        assert_eq!(description.environment, description.policy.environment);
    }

    #[test]
    fn java_is_told_only_when_a_host_can_be_reached() {
        for asks in [false, true] {
            let network = Network { asks, ..Network::default() };
            let steering = steering(&network, Path::new("cache"), false, &Variables::new());
            assert_eq!(steering.iter().any(|(name, _)| *name == JAVA_OPTIONS), asks);
        }
    }

    #[test]
    fn another_ssh_client_is_left_alone() {
        for pair in [("GIT_SSH", "plink"), ("GIT_SSH_COMMAND", "plink -batch")] {
            assert_eq!(ssh_options(Path::new("hedgerow"), &variables(&[pair])), None);
        }
    }

    #[cfg(unix)]
    #[test]
    fn the_tunnels_path_survives_both_shells() {
        let words = |line: &str| {
            let script = format!("printf '%s\\n' {line}");
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        let set = variables(&[("GIT_SSH_COMMAND", "ssh -v")]);
        let outer = words(&ssh_options(Path::new("/it's $(a) 5%/hedgerow"), &set).unwrap());
        let inner = words(outer.strip_prefix("-o\nProxyCommand=").unwrap());
        assert_eq!(inner, "/it's $(a) 5%%/hedgerow\ntunnel\n%h\n%p\n");
    }

    #[test]
    fn a_changed_fetch_script_is_put_back() {
        let cache = tempfile::tempdir().unwrap();
        let script = cache.path().join("hedgerow-fetch.cjs");
        std::fs::write(&script, " ".repeat(FETCH_SCRIPT.len())).unwrap();
        write_fetch_script(cache.path()).unwrap();
        assert_eq!(std::fs::read_to_string(script).unwrap(), FETCH_SCRIPT);
    }
}
