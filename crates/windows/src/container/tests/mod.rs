//! Plans for a scratch home, which stands on a drive of its own.

mod decoding;
mod evaluator;
mod generated;
mod refusals;

use std::path::Path;

use hedgerow_backend::Level;
use hedgerow_backend::checkup::Fallbacks;
use hedgerow_policy::{Policy, Result, Settings, Sources};
use hedgerow_testkit::ScratchHome;

use super::departures::{LISTED_PORTS, PRIVATE_DESKTOP};
use super::files::Drive;
use super::network::Reach;
use super::plan::{Facts, Plan};

fn home() -> ScratchHome {
    let home = ScratchHome::new();
    home.make(&["ws/.git/HEAD", "ws/.git/config", "ws/.git/objects/", "ws/.git/refs/", ".ssh/key"]);
    home
}

fn facts(home: &ScratchHome) -> Facts {
    let root = home.path("").parent().unwrap().to_owned();
    Facts { drives: vec![Drive::at(&root).unwrap()], has_trace: true }
}

fn resolve(home: &ScratchHome, flags: Settings) -> Result<Policy> {
    let environment = home.variables();
    let policy = Sources { flags, environment, ..Sources::new(home.path("ws")) }.resolve()?;
    for folder in [&policy.temp, &policy.cache] {
        std::fs::create_dir_all(folder).unwrap();
    }
    Ok(policy)
}

fn policy(home: &ScratchHome, flags: &str) -> Policy {
    resolve(home, Settings::parse(flags, Path::new("flags")).unwrap()).unwrap()
}

fn refusal(home: &ScratchHome, policy: &Policy, fallbacks: &Fallbacks) -> String {
    Plan::new(policy, &facts(home), fallbacks).map(drop).unwrap_err().to_string()
}

#[test]
fn what_it_cannot_enforce_is_refused_with_the_reason() {
    let (home, preferred) = (home(), Fallbacks::default());
    for (flags, reason) in [
        ("git = 'commit'", "rename .git"),
        ("protect = ['~/ws/absent/file']", "its folder does not exist"),
        ("network.sockets = ['~/outside']", "cannot open"),
    ] {
        let said = refusal(&home, &policy(&home, flags), &preferred);
        assert!(said.contains(reason), "{flags}: {said}");
    }
    for flags in ["git = 'full'", "git = 'commit'\nmode = 'read-only'", "protect = ['~/ws/absent']"]
    {
        assert!(Plan::new(&policy(&home, flags), &facts(&home), &preferred).is_ok(), "{flags}");
    }
}

#[test]
fn a_link_that_appears_after_the_policy_is_resolved_is_refused() {
    for flags in ["writable_roots = ['~/outside/a/b']", "hide = ['~/outside/a/b']"] {
        let (home, preferred) = (home(), Fallbacks::default());
        home.make(&["outside/a/b/", ".ssh/b/"]);
        let policy = policy(&home, flags);
        assert!(Plan::new(&policy, &facts(&home), &preferred).is_ok());
        std::fs::remove_dir_all(home.path("outside/a")).unwrap();
        std::os::unix::fs::symlink(home.path(".ssh"), home.path("outside/a")).unwrap();
        assert!(refusal(&home, &policy, &preferred).contains("a link has appeared"));
    }
}

#[test]
fn a_path_that_is_not_unicode_is_refused() {
    use std::os::unix::ffi::OsStrExt;
    let (home, mut flags) = (home(), Settings::default());
    flags.hide.push(home.path("ws").join(std::ffi::OsStr::from_bytes(b"\xff")));
    let said = refusal(&home, &resolve(&home, flags).unwrap(), &Fallbacks::default());
    assert!(said.contains("only Unicode"), "{said}");
}

#[test]
fn a_link_at_the_top_of_a_drive_gets_no_grant() {
    let home = home();
    std::os::unix::fs::symlink(home.path(".ssh"), home.beside("keys")).unwrap();
    assert_eq!(facts(&home).drives[0].entries, [home.path("")]);
    assert!(Drive::at(&home.beside("keys")).is_none());
}

#[test]
fn where_ports_cannot_be_limited_only_publishing_opens_loopback() {
    let (home, proven) = (home(), Fallbacks::from_iter([&LISTED_PORTS]));
    let reach = |flags| Reach::of(&policy(&home, flags).network, &proven);
    assert_eq!(reach("").unwrap(), Reach::Nothing);
    assert_eq!(reach("network.allow = ['example.com']").unwrap(), Reach::Proxy);
    assert_eq!(reach("network.publish = [3000]").unwrap(), Reach::Loopback);
    let said = reach("network.host_ports = [5432]").unwrap_err().to_string();
    assert!(said.contains("port 5432 alone") && said.contains("hedgerow setup"), "{said}");
}

#[test]
fn guarantees_follow_the_policy_the_machine_and_the_forms() {
    let (home, preferred) = (home(), Fallbacks::default());
    let kept = |flags, has_trace, fallbacks: &Fallbacks| {
        let facts = Facts { has_trace, ..facts(&home) };
        Plan::new(&policy(&home, flags), &facts, fallbacks).unwrap().guarantees()
    };
    let usual = kept("", true, &preferred);
    assert_eq!([usual.hidden.level, usual.process_tree.level], [Level::Enforced; 2]);
    assert_eq!(
        [usual.writes.level, usual.protected.level, usual.network.level],
        [Level::Partial; 3]
    );
    assert_eq!(kept("mode = 'read-only'", true, &preferred).writes.level, Level::Enforced);
    assert_eq!(kept("hide = ['~/ws/absent/file']", true, &preferred).hidden.level, Level::Partial);
    assert!(!usual.denials_seen.note.unwrap().contains("writes"));
    assert!(kept("", false, &preferred).denials_seen.note.unwrap().contains("writes"));
    let on_users_desktop = kept("", true, &Fallbacks::from_iter([&PRIVATE_DESKTOP]));
    assert!(on_users_desktop.host_services.note.unwrap().contains("screen"));
}

#[test]
fn each_departure_is_in_the_manual() {
    let manual = include_str!("../../../../../docs/container.md");
    for departure in super::departures::ALL {
        assert!(manual.contains(&format!("\n| `{}` |", departure.name)), "{}", departure.name);
    }
}
