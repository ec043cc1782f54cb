//! What every denial passes through: is its remedy safe to follow unread, and does it matter?

use std::fmt::Display;

/// How a remedy starts that names no option to follow.
pub(crate) const NONE_IS_SAFE: &str = "none is safe: ";

/// Whoever reaches a socket with one of these in its path can run programs outside the sandbox,
/// or use the user's keys.
#[rustfmt::skip]
const POWERFUL_SOCKETS: [&str; 16] = [
    "docker", "podman", "containerd", "libvirt", "lxd", "/systemd/private", "/bus", "dbus", ".X11-unix",
    "tmux", "_interop", "vscode", "/ssh", "agent.", "gpg-agent", "keyring",
];
/// Clouds hand a machine's credentials to whoever asks these.
const METADATA_SERVICES: [&str; 5] =
    ["169.254.169.254", "169.254.170.", "fd00:ec2::", "168.63.129.16", "100.100.100.200"];
/// Tools try these in passing, and go on without them.
#[rustfmt::skip]
const PROBES: [&str; 23] = [
    "__pycache__", "/nscd/", "/dev/log", "/systemd/journal/", "/systemd/userdb/", "/systemd/resolve/",
    "/hsperfdata_", "/fontconfig", ".DS_Store", "_history", ".lesshst", ".viminfo", ".wget-hsts",
    "update-notifier", "update-check", "telemetry", "analytics", "/.package-cache", "/.global-cache", "/.pki",
    "/.bun/install/cache/", "/caches/modules-2/metadata-", "dotnet/metadata/",
];

pub(crate) fn none_is_safe(why: impl Display) -> String {
    format!("{NONE_IS_SAFE}{why}")
}

/// `remedy`, or why not to follow it if it would open far more than the one connection.
pub(crate) fn vetted(remedy: String) -> String {
    let opens = |option: &str, places: &[&str]| {
        remedy.strip_prefix(option).is_some_and(|it| places.iter().any(|place| it.contains(place)))
    };
    if remedy.starts_with("--mode danger-full-access") {
        none_is_safe("it would take --mode danger-full-access")
    } else if remedy == "--net on" {
        none_is_safe(
            "--net on would open the whole network. Have the tool use the proxy in HTTPS_PROXY, \
             and allow its host with --allow-host",
        )
    } else if opens("--allow-socket ", &POWERFUL_SOCKETS) || remedy == "--host-port 2375" {
        none_is_safe(format!("{remedy} would let the command act as you outside the sandbox"))
    } else if opens("--allow-host ", &METADATA_SERVICES) {
        none_is_safe(format!("{remedy} would hand the command this machine's cloud credentials"))
    } else {
        remedy
    }
}

pub(crate) fn is_probe(target: &str) -> bool {
    PROBES.iter().any(|probe| target.contains(probe))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_allowed_only_where_that_opens_little_else() {
        for remedy in
            ["--allow-socket /run/postgresql/s", "--allow-host 10.0.0.1:80", "--host-port 80"]
        {
            assert_eq!(vetted(remedy.to_owned()), remedy);
        }
        for remedy in [
            "--net on",
            "--allow-socket /run/docker.sock",
            "--allow-socket /run/user/1000/bus",
            "--allow-host 169.254.169.254:80",
        ] {
            let told = vetted(remedy.to_owned());
            assert!(told.starts_with(NONE_IS_SAFE) && told.contains(remedy), "{told}");
        }
    }
}
