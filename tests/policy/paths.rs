//! The default policy, the modes, and how path rules meet.

use hedgerow_backend::{Guarantees, Level};
use hedgerow_policy::Access::{Hidden, Read, Write};
use hedgerow_policy::{Use, protected_names};

use crate::home::{Home, expect, expect_notice};

#[test]
fn by_default_only_the_workspace_and_its_own_folders_are_writable() {
    let home = Home::new();
    let policy = home.policy("");
    expect(&policy, Write, "ws ws/new/f ws/.gitignore ws/sub/.claude");
    expect(&policy, Read, ". outside ws2 .bashrc .cargo/registry");
    expect(&policy, Hidden, ".ssh/key .aws .gnupg .kube/config .netrc .git-credentials");
    assert!(policy.notices.is_empty() && !policy.network.open);
    for folder in [&policy.temp, &policy.cache] {
        assert_eq!(policy.paths.access(&folder.join(".git")), Write);
        assert_eq!(home.policy_in("outside", "").paths.access(folder), Read);
    }
    assert_eq!(policy.paths.access(&policy.folders.runs()), Hidden);
    assert_eq!(home.path("").read_dir().unwrap().count(), 2, "resolving changes nothing");
}

#[test]
fn every_root_has_the_protected_names_though_they_are_absent() {
    let policy = Home::new().policy("writable_roots = ['../outside']");
    expect(&policy, Write, "outside/f");
    for name in protected_names() {
        expect(&policy, Read, &format!("ws/{name} outside/{name}/f"));
    }
    expect(&policy, Read, "ws/.GIT/config");
}

#[test]
fn a_workspace_that_is_writable_through_its_parent_keeps_its_protected_names() {
    let policy = Home::new().policy("mode = 'read-only'\nwritable_roots = ['..']");
    expect(&policy, Write, "ws/f");
    expect(&policy, Read, "ws/.claude ws/.hedgerow.toml");
}

#[test]
fn a_home_is_writable_only_by_name_and_then_not_hedgerows_files() {
    let home = Home::new();
    home.make(&["config/", ".local/bin/", ".m2/", "ws/.git/hooks/"]);
    for workspace in ["", "..", "config", ".local", ".local/bin", ".m2", "ws/.git/hooks"] {
        let policy = home.policy_in(workspace, "");
        expect(&policy, Read, &format!("./{workspace}/f"));
        expect_notice(&policy, "--write .");
    }
    let policy = home.policy_in("", "writable_roots = ['.']");
    expect(&policy, Write, "notes");
    expect(&policy, Read, ".bashrc .config/git/config .claude/settings.json");
    expect(&policy, Hidden, ".ssh");
    let folders = &policy.folders;
    for own in [folders.config_file(), folders.state.join("trust"), folders.scratch.join("other")] {
        assert_eq!(policy.paths.access(&own), Read, "{own:?}");
    }
    assert!(policy.notices.is_empty());
}

#[test]
fn the_executable_and_a_named_settings_file_are_protected() {
    let home = Home::new();
    home.make(&["ws/mine.toml"]);
    let program = hedgerow_policy::real_path(&std::env::current_exe().unwrap());
    let mut sources = home.sources("");
    sources.flags.writable_roots.push(program.parent().unwrap().into());
    sources.config_file = Some(home.path("ws/mine.toml"));
    let policy = sources.resolve().unwrap();
    expect(&policy, Read, "ws/mine.toml");
    assert_eq!(policy.paths.access(&program), Read);
    assert_eq!(policy.paths.access(&program.with_file_name("other")), Write);
}

#[test]
fn credentials_are_hidden_where_variables_move_them() {
    let home = Home::new();
    home.make(&["outside/one", "outside/two"]);
    let mut sources = home.sources("");
    let list = std::env::join_paths([home.path("outside/one"), home.path("outside/two")]).unwrap();
    sources.environment.insert("KUBECONFIG".into(), list);
    sources.environment.insert("CARGO_HOME".into(), home.path("ws/cargo").into());
    let hidden = "outside/one outside/two ws/cargo/credentials.toml .cargo/credentials.toml";
    expect(&sources.resolve().unwrap(), Hidden, hidden);
}

#[test]
fn the_closest_rule_wins() {
    let home = Home::new();
    home.make(&["ws/a/b/c/d/"]);
    let policy = home.policy(
        "protect = ['a']\nwritable_roots = ['a/b']\nhide = ['a/b/c']\nread = ['a/b/c/d', '~/.ssh/known_hosts']",
    );
    expect(&policy, Write, "ws/ab ws/a/b/f");
    expect(&policy, Read, "ws/a/f ws/a/b/c/d/f .ssh/known_hosts");
    expect(&policy, Hidden, "ws/a/b/c/f .ssh/key");
}

#[test]
fn on_a_tie_the_user_beats_a_default_then_hide_beats_protect_beats_write() {
    let home = Home::new();
    home.make(&["ws/a/", ".ssh/"]);
    for (flags, path, access) in [
        ("writable_roots = ['.claude']", "ws/.claude", Write),
        ("writable_roots = ['~/.ssh']", ".ssh", Write),
        ("read = ['~/.ssh']", ".ssh", Read),
        ("protect = ['.']", "ws", Read),
        ("hide = ['.git']", "ws/.git", Hidden),
        ("writable_roots = ['a']\nprotect = ['a']", "ws/a", Read),
        ("writable_roots = ['a']\nprotect = ['a']\nhide = ['a']", "ws/a", Hidden),
        ("hide = ['a']\nread = ['a']", "ws/a", Read),
        ("read = ['a']", "ws/a", Write),
    ] {
        assert_eq!(home.policy(flags).paths.access(&home.path(path)), access, "{flags}");
    }
}

#[test]
fn protecting_never_reveals() {
    let home = Home::new();
    let runs = home.policy("").folders.runs();
    let mut sources = home.sources("hide = ['a']\nprotect = ['a/b', '~/.ssh', '~/.aws/config']");
    sources.flags.protect.extend([runs.clone(), runs.join("one")]);
    let policy = sources.resolve().unwrap();
    expect(&policy, Hidden, "ws/a/b .ssh .aws/config");
    assert_eq!(policy.paths.access(&runs.join("one")), Hidden);
}

#[test]
fn what_holds_a_guarded_path_cannot_be_moved() {
    let home = Home::new();
    let paths = home.policy("protect = ['a/b/c']").paths;
    for (path, can_move) in [("ws/a", false), ("ws/a/b", false), ("ws/a/x", true), ("ws", false)] {
        assert_eq!(paths.allows(Use::Replace, &home.path(path)), can_move, "{path}");
    }
    assert!(paths.allows(Use::MakeOrRemoveFolder, &home.path("ws/a")));
}

#[test]
fn a_missing_root_is_skipped_with_a_notice() {
    let policy = Home::new().policy("writable_roots = ['~/missing', '~/outside/new', '~/outside']");
    expect(&policy, Read, "missing");
    expect_notice(&policy, "missing");
    assert_eq!(policy.notices.len(), 1, "one inside another root can be made");
}

#[test]
fn read_only_keeps_the_temp_and_cache_folders() {
    let policy = Home::new().policy("mode = 'read-only'");
    expect(&policy, Read, "ws/f");
    assert!([&policy.temp, &policy.cache].iter().all(|own| policy.paths.access(own) == Write));
}

#[test]
fn full_access_drops_the_defaults_but_not_the_users_limits() {
    let home = Home::new();
    let full = "mode = 'danger-full-access'";
    let policy = home.policy(full);
    expect(&policy, Write, "outside .ssh ws/.git");
    assert!(policy.is_unconfined());
    assert_eq!(
        hedgerow_backend::settle(&policy, Guarantees::enforced()).unwrap().writes.level,
        Level::None
    );

    let policy = home.policy(&format!("{full}\nhide = ['~/.ssh']\nprotect = ['a']"));
    expect(&policy, Hidden, ".ssh");
    expect(&policy, Read, "ws/a");
    assert!(!policy.is_unconfined());
    assert!(!home.policy(&format!("{full}\nnetwork.access = false")).is_unconfined());
}

#[test]
fn a_crowded_root_lowers_protection_and_stops_a_strict_run() {
    let home = Home::new();
    let settled = |flags| hedgerow_backend::settle(&home.policy(flags), Guarantees::enforced());
    (0..256).for_each(|number| home.make(&[&format!("ws/{number}/")]));
    assert_eq!(settled("strict = true").unwrap().protected.level, Level::Enforced);
    home.make(&["ws/one-more/"]);
    assert_eq!(settled("").unwrap().protected.level, Level::Partial);
    assert!(settled("strict = true").is_err());
}

#[cfg(windows)]
#[test]
fn case_and_slashes_do_not_matter() {
    let home = Home::new();
    home.make(&["ws/Secret/key"]);
    let policy = home.policy("hide = ['secret\\KEY']\nwritable_roots = ['~\\OUTSIDE\\']");
    expect(&policy, Hidden, "WS/SECRET/key");
    expect(&policy, Write, "outside/f");
}
