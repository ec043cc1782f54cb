//! What the filters leave to each account.

use hedgerow_policy::{BackendName, Network};

use super::assert_refused;
use crate::model::filters::{Caller, Quirk, Traffic};
use crate::model::scene::Scene;
use crate::security::Sid;
use crate::setup::SetupOptions;
use crate::setup::enrolment::Enrolment;
use crate::setup::network::{FilterLayer, Form, PortRange};

const TCP: u8 = 6;
const UDP: u8 = 17;

fn attempts(ports: &[u16]) -> Vec<Traffic> {
    let mut attempts = Vec::new();
    for (is_v6, is_loopback) in [(false, false), (false, true), (true, false), (true, true)] {
        for (layer, protocol) in [FilterLayer::Connect, FilterLayer::Accept]
            .map(|layer| [(layer, TCP), (layer, UDP)])
            .concat()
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
        self.blocks(&self.caller(account))
    }

    pub(super) fn caller(&self, account: &Sid) -> Caller {
        Caller::of(&self.world.token_of(account))
    }

    pub(super) fn blocks(&self, caller: &Caller) -> bool {
        let mut remote =
            attempts(&[443, 50_000]).into_iter().filter(|traffic| !traffic.is_loopback);
        remote.all(|traffic| !self.world.directory.borrow().permits(caller, traffic))
    }

    fn never_blocks(&self, caller: &Caller) -> bool {
        let directory = self.world.directory.borrow();
        attempts(&[443, 50_000]).into_iter().all(|traffic| directory.permits(caller, traffic))
    }

    fn enrolment(&self) -> Enrolment {
        self.installation(&self.user).stored(&self.as_user()).unwrap()
    }
}

#[test]
fn the_offline_account_reaches_only_the_open_loopback_ports() {
    let scene = Scene::new(BackendName::Unelevated, &[]);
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
            .set_up(
                &scene.user,
                &SetupOptions { ports: added, forget_ports, ..SetupOptions::default() },
            )
            .unwrap();
        let enrolment = scene.installation(&scene.user).stored(&scene.as_user()).unwrap();
        let (directory, accounts) = (scene.world.directory.borrow(), &enrolment.accounts);
        for traffic in attempts(&ports) {
            let is_open = traffic.is_loopback && open.contains(&traffic.port);
            assert_eq!(
                directory.permits(&scene.caller(&accounts.offline), traffic),
                is_open,
                "{traffic:?}"
            );
            assert!(
                directory.permits(&scene.caller(&accounts.online), traffic)
                    && directory.permits(&scene.caller(&scene.user), traffic)
            );
        }
        for (is_v6, protocol, is_allowed) in
            [(false, 1, false), (true, 58, false), (false, TCP, true), (true, UDP, true)]
        {
            let socket =
                Traffic { layer: FilterLayer::Bind, is_v6, is_loopback: false, protocol, port: 0 };
            assert_eq!(
                directory.permits(&scene.caller(&accounts.offline), socket),
                is_allowed,
                "{socket:?}"
            );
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
    let scene = Scene::new(BackendName::Elevated, &[]);
    for (access, allow) in [(None, None), (Some(false), Some("*")), (Some(true), None)] {
        let policy = scene.policy(|flags| {
            flags.network.access = access;
            flags.network.allow.extend(allow.map(|rule| rule.parse().unwrap()));
        });
        let run = scene.start(&policy, BackendName::Elevated).unwrap();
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

fn sid(text: &str) -> Sid {
    text.parse().unwrap()
}

fn account_filters_only() -> SetupOptions {
    SetupOptions { account_filters_only: true, ..SetupOptions::default() }
}

/// The tokens that any process of the offline account can make for itself.
fn disguises(scene: &Scene) -> [(&'static str, Caller); 5] {
    let account = &scene.enrolment().accounts.offline;
    let whole = || scene.caller(account);
    [
        ("deny-only", whole().disabling(account)),
        ("restricted to others", whole().restricted_to(&[Sid::EVERYONE])),
        ("both", whole().disabling(account).restricted_to(&[Sid::EVERYONE, Sid::RESTRICTED])),
        ("an app container", whole().restricted_to(&[sid("S-1-15-2-7"), Sid::ALL_PACKAGES])),
        ("anonymous", Caller::holding(&[sid("S-1-5-7")])),
    ]
}

#[test]
fn a_token_that_sheds_its_account_evades_the_positive_filters_and_not_the_negated() {
    let scene = Scene::new(BackendName::Unelevated, &[]);
    let policy = scene.policy(|_| ());
    for (options, holds) in [
        (account_filters_only(), false),
        (SetupOptions::default(), true),
        (account_filters_only(), false),
    ] {
        scene.set_up(&scene.user, &options).unwrap();
        for (name, caller) in disguises(&scene) {
            assert_eq!(
                (scene.blocks(&caller), scene.never_blocks(&caller)),
                (holds, !holds),
                "{name}"
            );
        }
        let run = scene.start(&policy, BackendName::Elevated).unwrap();
        let note = run.prepared.guarantees.network.note.as_ref().unwrap();
        assert_eq!(note.contains("evade the filters"), !holds, "{note}");
        assert!(scene.blocks(&Caller::of(&run.token)));
        scene.finish(run, &[]).unwrap();
    }
}

#[test]
fn no_other_token_of_a_normal_machine_is_blocked() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    scene.set_up(&Sid::example(1002), &SetupOptions::default()).unwrap();
    let online = scene.policy(|flags| flags.network.access = Some(true));
    let command = |backend| Caller::of(&scene.start(&online, backend).unwrap().token);
    let (user, logon) = (|| scene.caller(&scene.user), sid("S-1-5-5-0-77"));
    let service =
        |account| Caller::holding(&[sid(account), Sid::EVERYONE, Sid::AUTHENTICATED_USERS]);
    let tokens = [
        ("the user", user()),
        ("an administrator behind UAC", user().disabling(&Sid::ADMINISTRATORS)),
        ("a guest", Caller::holding(&[Sid::example(501), Sid::EVERYONE, sid("S-1-5-32-546")])),
        ("SYSTEM", service("S-1-5-18")),
        ("the local service", service("S-1-5-19")),
        ("the network service", service("S-1-5-20")),
        ("a virtual account", service("S-1-5-80-1-2-3-4-5")),
        (
            "a write-restricted service",
            service("S-1-5-19").restricted_to(&[Sid::EVERYONE, sid("S-1-5-33"), logon.clone()]),
        ),
        ("a Store app", user().restricted_to(&[sid("S-1-15-2-7"), Sid::ALL_PACKAGES])),
        (
            "a browser's network process",
            user().restricted_to(&[sid("S-1-15-2-8"), Sid::ALL_RESTRICTED_PACKAGES]),
        ),
        (
            "a browser's limited process",
            user().disabling(&Sid::AUTHENTICATED_USERS).restricted_to(&[
                Sid::USERS,
                Sid::RESTRICTED,
                logon,
            ]),
        ),
        ("an online command", command(BackendName::Elevated)),
        ("an unelevated command", command(BackendName::Unelevated)),
    ];
    assert_eq!(scene.enrolment().departures.form(), Form::Negated);
    for (name, caller) in tokens {
        assert!(scene.never_blocks(&caller), "{name}");
    }
}

#[test]
fn setup_keeps_the_strictest_filters_that_work_and_says_which() {
    use Quirk::*;
    for (quirk, form, words) in [
        (RejectsNegation, Form::BothWays, "can evade the filters: the trial failed"),
        (NegationMatchesAll, Form::BothWays, "an administrator could not reach"),
        (
            NegationMatchesAllAt(FilterLayer::Accept),
            Form::BothWays,
            "an administrator could not reach",
        ),
        (NegationMatchesNone, Form::BothWays, "with its SID disabled reached"),
        (RejectsInbound, Form::Outbound, "outbound connections only"),
        (NeverFlagsLoopback, Form::Outbound, "HedgerowOffline-1001 could not reach"),
        (BlocksLoopback, Form::BothWays, "HedgerowOffline-1001 could not reach"),
    ] {
        // On a new machine, and on one that has changed since its setup.
        for earlier in [BackendName::Unelevated, BackendName::Elevated] {
            let scene = Scene::new(earlier, &[]);
            scene.world.directory.borrow_mut().quirk = Some(quirk);
            if earlier == BackendName::Elevated && matches!(quirk, RejectsNegation | RejectsInbound)
            {
                scene.world.directory.borrow_mut().filters.clear();
            }
            scene.install().unwrap();
            let enrolment = scene.enrolment();
            assert_eq!(enrolment.departures.form(), form, "{quirk:?} {earlier}");
            assert!(scene.has_said(words), "{quirk:?} {:?}", scene.said);
            assert!(enrolment.departures().any(|one| !one.is_in_use && one.detail.contains(words)));

            let (directory, offline) =
                (scene.world.directory.borrow(), scene.caller(&enrolment.accounts.offline));
            assert!(directory.on_trial.is_empty());
            assert!(quirk == BlocksLoopback || scene.never_blocks(&scene.caller(&scene.user)));
            for traffic in attempts(&[443, 50_000]) {
                let is_open = (traffic.is_loopback && traffic.port == 50_000)
                    || (form == Form::Outbound && traffic.layer == FilterLayer::Accept);
                let is_open = is_open && quirk != BlocksLoopback;
                assert_eq!(directory.permits(&offline, traffic), is_open, "{quirk:?} {traffic:?}");
            }
        }
    }
}

#[test]
fn filters_that_would_disconnect_the_machine_outlast_no_failure_or_crash() {
    let scene = Scene::new(BackendName::Unelevated, &[]);
    scene.set_up(&scene.user, &account_filters_only()).unwrap();
    scene.world.directory.borrow_mut().quirk = Some(Quirk::NegationMatchesAll);
    let options = SetupOptions { ports: vec!["5432".parse().unwrap()], ..SetupOptions::default() };
    scene.at_every_fault(
        |scene| scene.set_up(&scene.user, &options).is_ok(),
        |scene, fault| assert!(scene.never_blocks(&scene.caller(&scene.user)), "{fault:?}"),
    );
}

#[test]
fn the_record_never_claims_stricter_filters_than_there_are() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    scene.at_every_fault(
        |scene| scene.set_up(&scene.user, &account_filters_only()).is_ok(),
        |scene, fault| {
            let holds = scene.blocks(&disguises(&scene)[0].1);
            assert!(holds || scene.enrolment().departures.form() < Form::Negated, "{fault:?}");
        },
    );
}
