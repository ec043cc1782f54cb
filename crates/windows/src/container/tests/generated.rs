//! For trees and policies drawn at random, a specification allows what the policy does.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use hedgerow_backend::Level;
use hedgerow_backend::checkup::Fallbacks;
use hedgerow_policy::{Access, Entry, GitAccess, Mode, Policy, Rule, Settings, Use};
use hedgerow_testkit::ScratchHome;

use super::evaluator::Evaluator;
use super::{facts, home, resolve};
use crate::container::departures;
use crate::container::network::{DYNAMIC_PORTS, Reach};
use crate::container::plan::{Facts, Plan};

const NAMES: [&str; 8] = ["a", "b", "c d", "é", ".env", ".git", ".claude", ".mcp.json"];
const PORTS: [u16; 6] = [1, 3000, 5432, 49_151, 49_152, 65_535];

pub(super) struct Case<'a> {
    pub(super) plan: &'a Plan<'a>,
    pub(super) proxy_port: u16,
    policy: &'a Policy,
    drive: &'a Path,
    /// What is there, and some names that are not.
    paths: &'a [PathBuf],
}

/// Calls `check` with each of `count` plans.
pub(super) fn for_each_case(count: usize, mut check: impl FnMut(&Case)) {
    let (mut random, mut checked, mut refused) = (Rng::with_seed(20), 0, 0);
    while checked < count {
        assert!(refused < 2 * count, "nearly every policy is refused");
        let home = home();
        let paths = fill(&home, &mut random);
        let Ok(policy) = resolve(&home, flags(&paths, &mut random)) else { continue };
        let fallbacks: Fallbacks = departures::ALL.into_iter().filter(|_| random.bool()).collect();
        let facts = Facts { has_trace: random.bool(), ..facts(&home) };
        match Plan::new(&policy, &facts, &fallbacks) {
            Ok(_) if policy.is_unconfined() => {}
            Ok(plan) => {
                let proxy_port = random.choice([1025, 50_000]).unwrap();
                let (policy, drive) = (&policy, &*facts.drives[0].root);
                check(&Case { plan: &plan, proxy_port, policy, drive, paths: &paths });
                checked += 1;
            }
            Err(_) => refused += 1,
        }
    }
}

fn fill(home: &ScratchHome, random: &mut Rng) -> Vec<PathBuf> {
    std::fs::create_dir(home.beside("shared")).unwrap();
    let mut folders = vec![home.path("ws"), home.path("outside"), home.beside("shared")];
    let mut paths =
        ["ws/.git", "ws/.git/config", ".ssh", ".ssh/key"].map(|it| home.path(it)).to_vec();
    for _ in 0..random.usize(5..25) {
        let path = random.choice(&folders).unwrap().join(random.choice(NAMES).unwrap());
        match random.u8(..10) {
            _ if Entry::at(&path) != Entry::Absent => continue,
            0 => std::os::unix::fs::symlink(random.choice(&folders).unwrap(), &path).unwrap(),
            1 => {}
            2..5 => std::fs::write(&path, "").unwrap(),
            _ => {
                std::fs::create_dir(&path).unwrap();
                folders.push(path.clone());
            }
        }
        paths.push(path);
    }
    paths.extend(folders.iter().flat_map(|it| [it.clone(), it.join("new"), it.join(".codex")]));
    paths
}

fn flags(paths: &[PathBuf], random: &mut Rng) -> Settings {
    use Mode::{DangerFullAccess, ReadOnly, WorkspaceWrite};
    let mut flags = Settings::default();
    flags.mode = random.choice([ReadOnly, WorkspaceWrite, WorkspaceWrite, DangerFullAccess]);
    flags.git = random.choice([GitAccess::Read, GitAccess::Read, GitAccess::Full]);
    let mut some =
        || (0..random.usize(..3)).map(|_| random.choice(paths).unwrap().clone()).collect();
    (flags.writable_roots, flags.protect, flags.hide, flags.read) =
        (some(), some(), some(), some());
    flags.network.access = Some(random.u8(..4) == 0);
    flags.network.allow.extend(random.bool().then(|| "example.com".parse().unwrap()));
    let mut ports = || PORTS.into_iter().filter(|_| random.u8(..10) == 0).collect();
    (flags.network.host_ports, flags.network.publish) = (ports(), ports());
    flags
}

impl Case<'_> {
    /// The one declared gap in files: a guarded name that is absent can be created, and holds no
    /// folder in place.
    fn is_left_to_the_check(&self, usage: Use, path: &Path) -> bool {
        let rules = &self.policy.paths;
        let is_absent = |rule: &Rule| Entry::at(&rule.path) == Entry::Absent;
        match rules.closest(path) {
            Some(rule) if rule.access != Access::Write => is_absent(rule),
            _ => {
                let mut guards = rules.below(path).filter(|rule| rule.access != Access::Write);
                usage == Use::Replace && rules.guards_below(path) && guards.all(is_absent)
            }
        }
    }

    /// Where it is stricter: a name that the user guards is denied while it is absent.
    fn is_denied_while_absent(&self, path: &Path) -> bool {
        let rule = self.policy.paths.closest(path);
        rule.is_some_and(|rule| {
            rule.access == Access::Read && Entry::at(&rule.path) == Entry::Absent
        })
    }
}

#[test]
fn files_are_as_the_policy_says_but_for_the_declared_gaps() {
    // How often the two agreed on refusing and on allowing, and how often the gap was met.
    let mut counts = [0; 3];
    for_each_case(120, |case| {
        let specification = &case.plan.specification(case.proxy_port);
        for drive_grant_recurses in [false, true] {
            let held = case.plan.files.held.iter().cloned().collect();
            let windows =
                Evaluator { specification, drive: case.drive, drive_grant_recurses, held };
            assert!(windows.is_sound(), "{specification:#?}");
            for path in case.paths {
                // Reading or changing a link is using its target.
                let usages = [Use::Replace, Use::Read, Use::Modify];
                for &usage in &usages[..if path.is_symlink() { 1 } else { 3 }] {
                    let meant = case.policy.paths.allows(usage, path);
                    let is_declared = match (meant, windows.allows(usage, path)) {
                        (false, true) => case.is_left_to_the_check(usage, path),
                        (true, false) => case.is_denied_while_absent(path),
                        _ => {
                            counts[usize::from(meant)] += 1;
                            continue;
                        }
                    };
                    assert!(is_declared, "{usage:?} {path:?} is {meant}: {specification:#?}");
                    counts[2] += 1;
                }
            }
        }
    });
    assert!(counts[0] > 4 * counts[2] && counts[1] > 4 * counts[2] && counts[2] > 0, "{counts:?}");
}

#[test]
fn connections_are_as_the_policy_says_but_for_the_declared_gaps() {
    let addresses = ["127.0.0.1", "127.0.0.2", "::1", "10.0.0.1", "192.0.2.1", "2001:db8::1"];
    let addresses = addresses.map(|address| address.parse::<IpAddr>().unwrap());
    for_each_case(120, |case| {
        let specification = &case.plan.specification(case.proxy_port);
        let windows = Evaluator {
            specification,
            drive: case.drive,
            drive_grant_recurses: false,
            held: vec![],
        };
        let (network, reach) = (&case.policy.network, &case.plan.reach);
        for (address, port) in addresses.iter().flat_map(|&it| PORTS.map(|port| (it, port))) {
            let is_named = network.host_ports.contains(&port) || network.publish.contains(&port);
            let is_meant = network.open || (address.is_loopback() && is_named);
            let is_gap = address.is_loopback()
                && match reach {
                    Reach::Ports(_) => DYNAMIC_PORTS.contains(&port),
                    reach => *reach == Reach::Loopback,
                };
            assert_eq!(windows.connects(address, port), is_meant || is_gap, "{address} {port}");
            assert!(!is_gap || case.plan.guarantees().host_services.level < Level::Enforced);
        }
        assert!(windows.connects(addresses[0], case.proxy_port) || !network.may_reach_hosts());
    });
}
