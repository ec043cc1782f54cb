//! The network, services, processes and devices.

use hedgerow_policy::{Mode, NetworkSettings, Settings};
use hedgerow_testkit::with;

use super::evaluator::{Facts, Sandbox};
use super::{Home, TAG, compile};
use crate::RESOLVER_SOCKET;

fn sandbox(flags: Settings) -> Sandbox {
    compile(&Home::new().policy(flags), &[])
}

fn with_network(mode: Mode, network: NetworkSettings) -> Sandbox {
    sandbox(with!(Settings::default(), mode = Some(mode), network = network))
}

fn access(is_on: bool) -> NetworkSettings {
    with!(NetworkSettings::default(), access = Some(is_on))
}

impl Sandbox {
    fn finds(&self, service: &str) -> bool {
        self.allows("mach-lookup", &[("global-name", service)])
    }
}

#[test]
fn only_an_open_network_reaches_other_machines_and_the_resolver() {
    let proxied = with!(access(false), allow = vec!["example.com".parse().unwrap()]);
    for mode in [Mode::ReadOnly, Mode::WorkspaceWrite, Mode::DangerFullAccess] {
        for (network, is_open) in
            [(access(false), false), (proxied.clone(), false), (access(true), true)]
        {
            let sandbox = with_network(mode, network);
            assert_eq!(sandbox.allows("network-outbound", &[("remote", "elsewhere")]), is_open);
            assert_eq!(sandbox.allows_on("network-outbound", RESOLVER_SOCKET), is_open);
            assert_eq!(sandbox.finds("com.apple.dnssd.service"), is_open);
            assert!(sandbox.allows("network-outbound", &[("remote", "localhost")]));
            assert!(sandbox.allows("network-bind", &[("local", "localhost")]));
            assert!(sandbox.allows("network-inbound", &[("local", "localhost")]));
        }
    }
}

#[test]
fn certificate_services_come_with_the_first_allowed_host() {
    let proxied = with!(access(false), allow = vec!["example.com".parse().unwrap()]);
    for (network, is_found) in [(access(false), false), (proxied, true), (access(true), true)] {
        let sandbox = with_network(Mode::WorkspaceWrite, network);
        assert_eq!(sandbox.finds("com.apple.trustd.agent"), is_found);
        assert_eq!(sandbox.finds("com.apple.SecurityServer"), is_found);
    }
}

#[test]
fn the_hosts_sockets_need_a_rule_even_with_the_network_on() {
    let home = Home::new();
    let (named, other) = (home.name("agent.sock"), home.name("docker.sock"));
    for is_on in [false, true] {
        let network = with!(access(is_on), sockets = vec![named.clone().into()]);
        let sandbox = compile(&home.policy(with!(Settings::default(), network = network)), &[]);
        assert!(sandbox.allows_on("network-outbound", &named));
        assert!(sandbox.allows_on("network-outbound", &home.name("ws/own.sock")));
        assert!(!sandbox.allows_on("network-outbound", &other));
    }
}

#[test]
fn a_wide_root_does_not_open_the_systems_sockets() {
    let sandbox = sandbox(with!(Settings::default(), writable_roots = vec!["/".into()]));
    assert!(sandbox.allows_on("network-outbound", "/private/tmp/own.sock"));
    for socket in [RESOLVER_SOCKET, "/private/tmp/com.apple.launchd.x/Listeners"] {
        assert!(!sandbox.allows_on("network-outbound", socket), "{socket}");
    }
}

#[test]
fn nothing_outside_can_be_made_to_act() {
    let refused: &[(&str, Facts)] = &[
        ("lsopen", &[]),
        ("job-creation", &[]),
        ("appleevent-send", &[]),
        ("user-preference-write", &[]),
        ("mach-register", &[]),
        ("file-mount", &[]),
        ("mach-lookup", &[("global-name", "com.apple.coreservices.launchservicesd")]),
        ("mach-lookup", &[("global-name", "com.apple.CoreServices.coreservicesd")]),
        ("mach-lookup", &[("global-name", "com.apple.coreservices.appleevents")]),
        ("mach-lookup", &[("global-name", "com.apple.pasteboard.1")]),
        ("mach-lookup", &[("global-name", "com.apple.cfprefsd.agent")]),
        ("mach-lookup", &[("xpc-service-name", "com.example.helper")]),
        ("signal", &[("target", "others")]),
        ("mach-priv-task-port", &[("target", "others")]),
        ("process-info-pidinfo", &[("target", "others")]),
        ("sysctl-read", &[("sysctl-name", "kern.procargs2")]),
        ("system-fcntl", &[("fcntl-command", "80")]),
        ("system-fcntl", &[("fcntl-command", "110")]),
        ("file-clone", &[("vnode-type", "DIRECTORY")]),
        ("file-ioctl", &[("path", "/dev/tty"), ("ioctl-command", "2147578994")]),
        ("file-read-data", &[("path", "/dev/ttys003")]),
        ("file-write-data", &[("path", "/dev/ttys003")]),
        ("file-read-data", &[("path", "/dev/rdisk0")]),
    ];
    let widest = sandbox(with!(Settings::default(), gpu = Some(true), network = access(true)));
    let control = Sandbox::compile("(version 1)\n(allow default)", &[], "");
    for (operation, facts) in refused {
        assert!(control.allows(operation, facts));
        assert!(!widest.allows(operation, facts), "{operation} {facts:?}");
    }
}

#[test]
fn ordinary_work_is_allowed() {
    let own_terminal = [("path", "/dev/ttys004"), ("extension", "com.apple.sandbox.pty")];
    let allowed: &[(&str, Facts)] = &[
        ("process-fork", &[]),
        ("process-exec", &[("path", "/bin/sh")]),
        ("signal", &[("target", "same-sandbox")]),
        ("process-info-pidinfo", &[("target", "same-sandbox")]),
        ("sysctl-read", &[("sysctl-name", "hw.ncpu")]),
        ("mach-lookup", &[("global-name", "com.apple.system.opendirectoryd.libinfo")]),
        ("ipc-posix-sem", &[]),
        ("system-socket", &[("socket-domain", "AF_UNIX")]),
        ("file-write-data", &[("path", "/dev/null")]),
        ("file-write-data", &[("path", "/dev/fd/1")]),
        ("file-read-data", &[("path", "/dev/tty")]),
        ("file-ioctl", &[("path", "/dev/ttys003"), ("ioctl-command", "2152231956")]),
        ("pseudo-tty", &[]),
        ("file-write-data", &[("path", "/dev/ptmx")]),
        ("file-read-data", &own_terminal),
        ("file-write-data", &own_terminal),
    ];
    let narrowest = sandbox(with!(Settings::default(), mode = Some(Mode::ReadOnly)));
    for (operation, facts) in allowed {
        assert!(narrowest.allows(operation, facts), "{operation} {facts:?}");
    }
}

#[test]
fn inherited_outputs_can_be_opened_again_and_no_more() {
    let home = Home::new();
    let (log, secret) = (home.name("out.log"), home.name(".ssh/out"));
    let outputs = [&log, &secret, "/dev/ttys003"].map(Into::into);
    let sandbox = compile(&home.policy(Settings::default()), &outputs);
    assert!(sandbox.allows_on("file-write-data", &log));
    assert!(sandbox.allows_on("file-read-data", "/dev/ttys003"));
    assert!(!sandbox.allows_on("file-write-mode", &log));
    assert!(!sandbox.allows_on("file-read-data", &secret));
}

#[test]
fn graphics_need_their_option() {
    for gpu in [false, true] {
        let sandbox = sandbox(with!(Settings::default(), gpu = Some(gpu)));
        let driver = [("iokit-user-client-class", "AGXDeviceUserClient")];
        let compiler = [("xpc-service-name", "com.apple.MTLCompilerService")];
        assert_eq!(sandbox.allows("iokit-open", &driver), gpu);
        assert_eq!(sandbox.allows("mach-lookup", &compiler), gpu);
    }
}

#[test]
fn every_profile_carries_its_runs_mark() {
    for mode in [Mode::WorkspaceWrite, Mode::DangerFullAccess] {
        let sandbox = with_network(mode, access(false));
        assert!(sandbox.finds(&TAG.allowed_service()) && !sandbox.finds(&TAG.denied_service()));
    }
}
