use std::fs;

use hedgerow_backend::Level;
use hedgerow_policy::{Access, Entry, ErrorKind, Origin, Reason, Rule, Settings, Sources};
use hedgerow_testkit::{ScratchHome, with};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::grants::Rights;
use super::*;

const FOLDERS: [&str; 8] =
    ["ws/a", "ws/a/b", "ws/a/b/c", "ws/.git", "out", "out/d", "out/d/e", ".ssh"];

fn home_with_folders() -> ScratchHome {
    let home = ScratchHome::new();
    FOLDERS.iter().for_each(|folder| fs::create_dir_all(home.path(folder)).unwrap());
    home
}

fn policy_in(home: &ScratchHome, flags: Settings) -> Policy {
    let environment = home.variables();
    Sources { flags, environment, ..Sources::new(home.path("ws")) }.resolve().unwrap()
}

fn without_namespaces(machine: Machine) -> Machine {
    Machine { no_namespaces: Some("refused".into()), ..machine }
}

/// What the mounts alone would allow at `path`: the last one on it or above it decides.
fn mounted_access(mounts: &[Mount], path: &Path) -> Option<Access> {
    let access = |is_writable: &bool| if *is_writable { Access::Write } else { Access::Read };
    mounts.iter().rev().find_map(|mount| match mount {
        Mount::Root { is_writable, .. } => Some(access(is_writable)),
        Mount::Bind { target, is_writable, .. } => {
            path.starts_with(target).then(|| access(is_writable))
        }
        Mount::Mask(target) | Mount::Memory { target, .. } => {
            path.starts_with(target).then_some(Access::Hidden)
        }
        _ => None,
    })
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn mounts_and_grants_agree_with_the_policy(choices in proptest::array::uniform8(0..7usize)) {
        let (home, mut flags) = (home_with_folders(), Settings::default());
        for (folder, choice) in FOLDERS.iter().zip(choices) {
            let mut lists = [&mut flags.writable_roots, &mut flags.protect, &mut flags.hide, &mut flags.read];
            lists.get_mut(choice).into_iter().for_each(|list| list.push(home.path(folder)));
        }
        let policy = policy_in(&home, flags);
        let plan = Plan::new(&Description::new(policy.clone()), &Machine::CURRENT).unwrap();
        for path in FOLDERS.map(|folder| home.path(folder)) {
            prop_assert_eq!(mounted_access(&plan.mounts, &path), Some(policy.paths.access(&path)), "{:?}", path);
        }
        let on_landlock = Plan::new(&Description::new(policy.clone()), &without_namespaces(Machine::CURRENT));
        for plan in on_landlock.iter().chain([&plan]) {
            let rules = &plan.limits.rules;
            for Grant { path, .. } in plan.grants.iter().filter(|grant| grant.rights == Rights::Write) {
                prop_assert!(rules.access(path) == Access::Write && !rules.guards_below(path), "{:?}", path);
            }
        }
    }
}

#[test]
fn each_missing_feature_lowers_only_what_needs_it() {
    let home = home_with_folders();
    let policy = policy_in(&home, Settings::default());
    let lowered = |machine: Machine| -> Vec<&str> {
        let guarantees = Plan::new(&Description::new(policy.clone()), &machine)
            .unwrap()
            .guarantees(&policy)
            .unwrap();
        guarantees
            .iter()
            .filter(|(_, guarantee)| guarantee.level < Level::Enforced)
            .map(|(name, _)| name)
            .collect()
    };
    let with_abi = |landlock| Machine { landlock, ..Machine::CURRENT };
    assert!(lowered(with_abi(1)).is_empty());
    assert!(lowered(without_namespaces(with_abi(6))).is_empty());
    assert_eq!(lowered(without_namespaces(with_abi(5))), ["host_services"]);
    assert_eq!(lowered(with_abi(0)), ["writes", "protected", "hidden", "host_services"]);
    let in_container = without_namespaces(Machine { takes_descriptors: false, ..Machine::CURRENT });
    assert_eq!(lowered(in_container), ["protected", "network", "host_services"]);
    let no_listener = Machine { no_supervisor: Some("busy".into()), ..Machine::CURRENT };
    assert_eq!(lowered(no_listener), ["writes", "protected", "denials_seen"]);
}

#[test]
fn a_rule_of_the_users_that_cannot_be_kept_stops_the_run() {
    let home = home_with_folders();
    let refusal = |flags: Settings, machine: Machine| {
        let policy = policy_in(&home, flags);
        let error = Plan::new(&Description::new(policy.clone()), &machine).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        error.reason().to_owned()
    };
    let hides = || with!(Settings::default(), hide = vec!["a".into()]);
    assert!(Plan::new(&Description::new(policy_in(&home, hides())), &Machine::CURRENT).is_ok());
    assert!(
        Plan::new(
            &Description::new(policy_in(&home, hides())),
            &without_namespaces(Machine::CURRENT)
        )
        .is_ok()
    );
    let alone = with!(hides(), unsupervised = Some(true));
    assert!(refusal(alone, without_namespaces(Machine::CURRENT)).contains("cannot hide"));
    let absent =
        with!(Settings::default(), protect = vec!["absent".into()], unsupervised = Some(true));
    assert!(refusal(absent, Machine::CURRENT).contains("unsupervised"));
    let nothing = without_namespaces(Machine { landlock: 0, ..Machine::CURRENT });
    assert!(refusal(Settings::default(), nothing).contains("namespaces are not available"));
}

#[test]
fn no_limit_adds_a_grant_or_a_mount_of_the_hosts() {
    let home = home_with_folders();
    let exposed = |policy: &Policy, machine: &Machine| {
        let plan = Plan::new(&Description::new(policy.clone()), machine).unwrap();
        let brought_in = plan.mounts.iter().filter_map(|mount| match mount {
            Mount::Bind { source, is_writable, needs_place, .. }
                if *is_writable || *needs_place =>
            {
                Some(format!("{source:?} {is_writable}"))
            }
            _ => None,
        });
        let is_masked =
            |folder: &&str| mounted_access(&plan.mounts, folder.as_ref()) == Some(Access::Hidden);
        let is_replaced =
            |folder: &&str| plan.limits.rules.access(folder.as_ref()) == Access::Write;
        let hosts =
            ["/tmp", "/dev/shm"].into_iter().filter(|it| !is_masked(it) && !is_replaced(it));
        let granted = plan.grants.iter().map(|grant| format!("{grant:?}"));
        let hosts = hosts.filter(|_| plan.has_namespaces()).map(str::to_owned);
        Vec::from_iter(brought_in.chain(granted).chain(hosts))
    };
    let usual = policy_in(&home, Settings::default());
    for machine in [Machine::CURRENT, without_namespaces(Machine::CURRENT)] {
        let before = exposed(&usual, &machine);
        for path in
            ["/tmp", "/dev", "/dev/pts", "/dev/shm", "/dev/kmsg", "/proc", "/proc/sys", "/sys"]
        {
            for (access, reason) in
                [(Access::Read, Reason::Protect), (Access::Hidden, Reason::Hide)]
            {
                let mut policy = usual.clone();
                let (path, origin) = (PathBuf::from(path), Origin::User("a file".into()));
                let rule = Rule { entry: Entry::at(&path), path, access, reason, origin };
                policy.paths.insert(rule.clone());
                let mut added = exposed(&policy, &machine);
                added.retain(|it| !before.contains(it));
                assert!(added.is_empty(), "{rule:?} adds {added:?}");
            }
        }
    }
}

#[test]
fn names_are_left_to_mounts_only_where_nothing_leads_past_them() {
    let home = home_with_folders();
    let are_left = |flags, machine| {
        Plan::new(&Description::new(policy_in(&home, flags)), &machine)
            .unwrap()
            .leaves_names_to_mounts
    };
    let unsupervised = || with!(Settings::default(), unsupervised = Some(true));
    assert!(are_left(unsupervised(), Machine::CURRENT));

    let mut with_socket = unsupervised();
    with_socket.network.sockets.push(home.path("out/socket"));
    let with_descriptor = with!(unsupervised(), keep_fds = vec![3]);
    for flags in [Settings::default(), with_socket, with_descriptor] {
        assert!(!are_left(flags.clone(), Machine::CURRENT), "{flags:?}");
    }
    for machine in [
        without_namespaces(Machine::CURRENT),
        Machine { has_socket_as_stream: true, ..Machine::CURRENT },
        Machine { landlock: abi::UNIX_SOCKETS - 1, ..Machine::CURRENT },
    ] {
        assert!(!are_left(unsupervised(), machine.clone()), "{machine:?}");
    }
}

#[test]
fn runs_of_one_workspace_and_mode_share_a_loopback() {
    let home = home_with_folders();
    let key = |flags| {
        Plan::new(&Description::new(policy_in(&home, flags)), &Machine::CURRENT)
            .unwrap()
            .sharing_key
    };
    let usual = key(Settings::default());
    assert!(usual.is_some());
    assert_eq!(usual, key(with!(Settings::default(), writable_roots = vec![home.path("out")])));
    let mode = Some(hedgerow_policy::Mode::ReadOnly);
    assert_ne!(usual, key(with!(Settings::default(), mode = mode)));
    assert_eq!(key(with!(Settings::default(), unsupervised = Some(true))), None);
}

#[test]
fn a_credential_in_a_shadow_does_not_slow_reading() {
    let home = home_with_folders();
    home.make(&[".cargo/credentials.toml", ".cargo/bin/"]);
    let watched_reads = |writable: &[&str]| {
        let mut flags = Settings::default();
        flags.writable_roots.extend(writable.iter().map(|root| home.path(root)));
        flags.hide.push(home.path(".cargo/bin/secret"));
        let mut description = Description::new(policy_in(&home, flags));
        description.shadowed.push(home.path(".cargo"));
        Plan::new(&description, &Machine::CURRENT).unwrap().limits.watched_reads
    };
    assert_eq!(watched_reads(&[]), WatchedReads::None);
    assert_eq!(watched_reads(&[".cargo/bin"]), WatchedReads::Performed);
}

#[test]
fn nor_does_the_history() {
    let home = home_with_folders();
    for made in [".local/state/", ".local/state/hedgerow/history/"] {
        home.make(&[made]);
        let mut description = Description::new(policy_in(&home, Settings::default()));
        description.shadowed.push(home.path(".local/state"));
        let plan = Plan::new(&description, &Machine::CURRENT).unwrap();
        let history = description.policy.folders.history();
        assert!(plan.shadows.veiled.contains(&history));
        assert_eq!(plan.limits.watched_reads, WatchedReads::None);
        let shows_the_real_one = |step: &Mount| matches!(step, Mount::Bind { target, needs_place: true, .. } if history.starts_with(target));
        assert!(!plan.mounts.iter().any(shows_the_real_one));
    }
}
