//! What the filters leave to each account.

use hedgerow_policy::{Backend, Network};

use super::assert_refused;
use crate::model::machine::Traffic;
use crate::model::scene::Scene;
use crate::security::Sid;
use crate::setup::SetupOptions;
use crate::setup::network::{Layer, PortRange};

const TCP: u8 = 6;
const UDP: u8 = 17;

fn attempts(ports: &[u16]) -> Vec<Traffic> {
    let mut attempts = Vec::new();
    for (is_v6, is_loopback) in [(false, false), (false, true), (true, false), (true, true)] {
        for (layer, protocol) in
            [Layer::Connect, Layer::Accept].map(|layer| [(layer, TCP), (layer, UDP)]).concat()
        {
            attempts.extend(ports.iter().map(|&port| Traffic {
                layer,
                is_v6,
                is_loopback,
                protocol,
                port,
            }));
        }
    }
    attempts
}

impl Scene {
    /// Whether `account` reaches no other machine, in either direction.
    pub(super) fn is_offline(&self, account: &Sid) -> bool {
        let mut remote =
            attempts(&[443, 50_000]).into_iter().filter(|traffic| !traffic.is_loopback);
        remote.all(|traffic| !self.world.directory.borrow().permits(account, traffic))
    }
}

#[test]
fn the_offline_account_reaches_only_the_open_loopback_ports() {
    let scene = Scene::new(Backend::Unelevated, &[]);
    scene
        .set_up(
            &Sid::example(1002),
            &SetupOptions { ports: vec!["80".parse().unwrap()], ..SetupOptions::default() },
        )
        .unwrap();
    let ports =
        [1, 53, 80, 443, 445, 2999, 3000, 3010, 3011, 5431, 5432, 5433, 49_151, 49_152, 65_535];
    for (added, forget_ports, open) in [
        (&[][..], false, &[49_152, 65_535][..]),
        (&["5432"], false, &[5432, 49_152, 65_535]),
        (&["3000-3010"], false, &[3000, 3010, 5432, 49_152, 65_535]),
        (&["443"], true, &[443, 49_152, 65_535]),
    ] {
        let added = added.iter().map(|range| range.parse().unwrap()).collect();
        scene
            .set_up(&scene.user, &SetupOptions { ports: added, forget_ports, dry_run: false })
            .unwrap();
        let enrolment = scene.installation(&scene.user).stored(&scene.as_user()).unwrap();
        let (directory, accounts) = (scene.world.directory.borrow(), &enrolment.accounts);
        for traffic in attempts(&ports) {
            let is_open = traffic.is_loopback && open.contains(&traffic.port);
            assert_eq!(directory.permits(&accounts.offline, traffic), is_open, "{traffic:?}");
            assert!(
                directory.permits(&accounts.online, traffic)
                    && directory.permits(&scene.user, traffic)
            );
        }
        for (is_v6, protocol, is_allowed) in
            [(false, 1, false), (true, 58, false), (false, TCP, true), (true, UDP, true)]
        {
            let socket =
                Traffic { layer: Layer::Bind, is_v6, is_loopback: false, protocol, port: 0 };
            assert_eq!(directory.permits(&accounts.offline, socket), is_allowed, "{socket:?}");
        }

        for port in ports {
            let reaching = Network { host_ports: vec![port], ..Network::default() };
            for network in [reaching, Network { publish: vec![port], ..Network::default() }] {
                match enrolment.check_ports(&network) {
                    Ok(()) => assert!(open.contains(&port)),
                    refusal if !open.contains(&port) => {
                        assert_refused(refusal, &[&format!("setup --port {port}")])
                    }
                    _ => panic!("{port} is open"),
                }
                assert!(enrolment.check_ports(&Network { open: true, ..network }).is_ok());
            }
        }
    }
}

#[test]
fn a_command_runs_as_the_offline_account_unless_the_network_is_on() {
    let scene = Scene::new(Backend::Elevated, &[]);
    for (access, allow) in [(None, None), (Some(false), Some("*")), (Some(true), None)] {
        let policy = scene.policy(|flags| {
            flags.network.access = access;
            flags.network.allow.extend(allow.map(|rule| rule.parse().unwrap()));
        });
        let run = scene.start(&policy, Backend::Elevated).unwrap();
        assert_eq!(scene.is_offline(run.token.user()), access != Some(true));
    }
}

#[test]
fn only_ports_and_ranges_are_taken_as_such() {
    for text in ["1", "65535", "3000-3010"] {
        assert_eq!(text.parse::<PortRange>().unwrap().to_string(), text);
    }
    for text in ["", "0", "65536", "3010-3000", "0-5", "1-", "-1", "1-2-3", "http"] {
        assert!(text.parse::<PortRange>().is_err(), "{text}");
    }
}
