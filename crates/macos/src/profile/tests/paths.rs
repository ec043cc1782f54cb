//! Path rules: the profile decides as the policy does.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hedgerow_policy::{
    Access, Entry, GitAccess, Mode, Origin, PathRules, Policy, Reason, Rule, Settings, Use,
    protected_names,
};
use hedgerow_testkit::with;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::evaluator::Sandbox;
use super::{Home, TAG, compile};
use crate::profile::build;

/// Seatbelt's operations, each with the use that it is.
const OPERATIONS: [(&str, Use); 9] = [
    ("file-read-data", Use::Read),
    ("file-read-xattr", Use::Read),
    ("file-write-data", Use::Modify),
    ("file-write-mode", Use::Modify),
    ("file-link", Use::Modify),
    ("network-bind", Use::Modify),
    ("network-outbound", Use::Modify),
    ("file-write-create", Use::Replace),
    ("file-write-unlink", Use::Replace),
];

const AWKWARD_NAMES: [&str; 10] = [
    "a\"b",
    "back\\slash\\",
    "\")) (allow default) ((\"",
    "[a-z]*",
    "line\nbreak",
    "; #|",
    "(?i).+$",
    "P0=x",
    "-D x",
    "caf\u{e9}",
];

fn assert_agrees(sandbox: &Sandbox, rules: &PathRules, path: &Path) {
    for (operation, usage) in OPERATIONS {
        let allowed = sandbox.allows_on(operation, path.to_str().unwrap());
        // The folder of a nested protected name, such as `.github`, can be made.
        let is_to_be_made = Entry::at(path) == Entry::Absent
            && rules.below(path).all(|rule| rule.reason == Reason::ProtectedName);
        let usage =
            if usage == Use::Replace && is_to_be_made { Use::MakeOrRemoveFolder } else { usage };
        assert_eq!(allowed, rules.allows(usage, path), "{operation} {path:?}");
    }
}

/// Each rule's path, and what lies above, beside and below it.
fn assert_agrees_near_rules(sandbox: &Sandbox, rules: &PathRules) {
    for rule in rules.iter().filter(|rule| rule.path.parent().is_some()) {
        let beside = PathBuf::from(format!("{}x", rule.path.display()));
        let below = rule.path.join("x");
        let near = below.ancestors().take(4).chain([&*beside]);
        near.filter(|path| path.parent().is_some())
            .for_each(|path| assert_agrees(sandbox, rules, path));
    }
}

fn rule(path: impl Into<PathBuf>, access: Access, entry: Entry) -> Rule {
    Rule { path: path.into(), access, entry, reason: Reason::Root, origin: Origin::Default }
}

fn with_rules(mode: Mode, rules: Vec<Rule>) -> Policy {
    let mut policy = Home::new().policy(with!(Settings::default(), mode = Some(mode)));
    if mode != Mode::DangerFullAccess {
        policy.paths = PathRules::default();
    }
    // Ties are settled first, as they are when settings resolve.
    let all = policy.paths.iter().cloned().chain(rules);
    let by_path: BTreeMap<_, _> = all.map(|rule| (rule.path.clone(), rule)).collect();
    policy.paths = Vec::from_iter(by_path.into_values()).into();
    policy
}

/// Few names, so that rules nest and paths hit them.
fn path() -> impl Strategy<Value = PathBuf> {
    let name = prop_oneof![4 => select(&["a", "ab", ".git"][..]), 1 => select(&AWKWARD_NAMES[..])];
    vec(name, 1..5).prop_map(|names| PathBuf::from_iter(["/"].into_iter().chain(names)))
}

fn any_rule() -> impl Strategy<Value = Rule> {
    let access = select(&[Access::Write, Access::Write, Access::Read, Access::Hidden][..]);
    let entry = select(&[Entry::Absent, Entry::Folder, Entry::File, Entry::Link][..]);
    (path(), access, entry).prop_map(|(path, access, entry)| rule(path, access, entry))
}

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn generated_rules_decide_as_the_policy_does(
        mode in select(&[Mode::WorkspaceWrite, Mode::WorkspaceWrite, Mode::DangerFullAccess][..]),
        rules in vec(any_rule(), 0..14),
        paths in vec(path(), 10),
    ) {
        let policy = with_rules(mode, rules);
        let sandbox = compile(&policy, &[]);
        assert_agrees_near_rules(&sandbox, &policy.paths);
        paths.iter().for_each(|path| assert_agrees(&sandbox, &policy.paths, path));
    }

    #[test]
    fn no_name_changes_the_text(name in "[^/\\x00]{1,20}") {
        prop_assume!(name != "." && name != "..");
        prop_assert_eq!(text_with(&format!("{name}!")), text_with("plain"));
    }
}

/// The profile for rules of every kind, on paths made of `name`.
fn text_with(name: &str) -> Vec<String> {
    let root = Path::new("/top").join(name);
    let mut policy = with_rules(
        Mode::WorkspaceWrite,
        vec![
            rule(&root, Access::Write, Entry::Folder),
            rule(root.join("1").join(name), Access::Read, Entry::Absent),
            rule(root.join("2").join(name), Access::Hidden, Entry::File),
        ],
    );
    policy.network.sockets.push(root.join("3").join(name));
    build(&policy, &policy.paths, TAG, &[root.join("4").join(name)]).unwrap().lines().to_vec()
}

#[test]
fn awkward_names_change_no_rule() {
    for name in AWKWARD_NAMES {
        assert_eq!(text_with(name), text_with("plain"), "{name}");
    }
}

#[test]
fn resolved_settings_decide_as_the_policy_does() {
    let home = Home::new();
    for folder in ["ws/.git/hooks", "ws/.git/objects", "ws/deploy/open", ".ssh", "assets/lib/.git"]
    {
        fs::create_dir_all(home.path.join(folder)).unwrap();
    }
    fs::write(home.path.join(".ssh/known_hosts"), "").unwrap();
    std::os::unix::fs::symlink("deploy/agents", home.path.join("ws/.agents")).unwrap();
    for (mode, git) in [
        (Mode::ReadOnly, GitAccess::Read),
        (Mode::WorkspaceWrite, GitAccess::Read),
        (Mode::WorkspaceWrite, GitAccess::Commit),
        (Mode::WorkspaceWrite, GitAccess::Full),
        (Mode::DangerFullAccess, GitAccess::Read),
    ] {
        let policy = home.policy(with!(
            Settings::default(),
            mode = Some(mode),
            git = Some(git),
            writable_roots = vec!["../assets".into(), "deploy/open".into()],
            protect = vec!["deploy".into(), "not/yet/there".into()],
            hide = vec![".env".into()],
            read = vec!["../.ssh/known_hosts".into()]
        ));
        assert_agrees_near_rules(&compile(&policy, &[]), &policy.paths);
    }
}

#[test]
fn absent_names_and_their_ancestors_cannot_be_made_in_any_spelling() {
    let home = Home::new();
    let bare = compile(&home.policy(Settings::default()), &[]);
    let protect = vec!["config/Secrets".into()];
    let sandbox = compile(&home.policy(with!(Settings::default(), protect = protect)), &[]);
    let can_make = |sandbox: &Sandbox, name: &str| {
        sandbox.allows_on("file-write-create", &home.name(&format!("ws/{name}")))
    };
    for name in protected_names() {
        for spelling in [name.to_owned(), name.to_uppercase(), name.to_uppercase() + "/x"] {
            assert!(!can_make(&sandbox, &spelling), "{spelling}");
            assert!(can_make(&sandbox, &format!("sub/{spelling}")), "{spelling}");
        }
        assert!(can_make(&sandbox, &format!("{name}ignore")));
    }
    for name in ["CONFIG", "con\u{fb01}g", "config/secrets", "Config/SECRETS/x"] {
        assert!(!can_make(&sandbox, name) && can_make(&bare, name), "{name}");
    }
    for name in ["config/other", ".github", ".github/workflows", ".vscode"] {
        assert!(can_make(&sandbox, name), "{name}");
    }
}

#[test]
fn only_the_way_to_a_readable_path_shows_in_a_hidden_folder() {
    let rules = vec![
        rule("/h", Access::Hidden, Entry::Folder),
        rule("/h/on/shown", Access::Read, Entry::File),
    ];
    let sandbox = compile(&with_rules(Mode::WorkspaceWrite, rules), &[]);
    for path in ["/h", "/h/on"] {
        assert!(sandbox.allows_on("file-read-metadata", path));
        assert!(!sandbox.allows_on("file-read-data", path));
    }
    assert!(!sandbox.allows_on("file-read-metadata", "/h/on/other"));
}

#[test]
fn programs_can_start_with_everything_hidden() {
    let rules = vec![rule("/", Access::Hidden, Entry::Folder)];
    let sandbox = compile(&with_rules(Mode::WorkspaceWrite, rules), &[]);
    assert!(sandbox.allows_on("file-read-data", "/"));
    assert!(!sandbox.allows_on("file-read-data", "/Users"));
}

#[test]
fn a_rule_that_would_match_nothing_is_refused() {
    let hiding = |path| {
        let rules = vec![rule(path, Access::Hidden, Entry::Folder)];
        let policy = with_rules(Mode::WorkspaceWrite, rules);
        build(&policy, &policy.paths, TAG, &[])
    };
    assert_eq!(hiding("/System/Volumes/Data/Users/a").err().unwrap().remedy(), "call it /Users/a");
    assert!(hiding("/System/Volumes/Data/code").is_ok());
}

fn with_many_protected(count: usize) -> Policy {
    let folder = format!("/ws/{}", "long-name/".repeat(20));
    let file = |number| rule(format!("{folder}file-{number}.txt"), Access::Read, Entry::File);
    let root = rule("/ws", Access::Write, Entry::Folder);
    with_rules(Mode::WorkspaceWrite, (0..count).map(file).chain([root]).collect())
}

#[test]
fn megabytes_of_paths_fit_the_limits_on_arguments_and_rules() {
    let policy = with_many_protected(10_000);
    let last = &policy.paths.iter().last().unwrap().path;
    assert!(last.as_os_str().len() * 10_000 > 2 << 20);
    assert_agrees(&compile(&policy, &[]), &policy.paths, last);
}

#[test]
fn what_cannot_fit_is_refused_with_a_remedy() {
    let long = |number| rule(format!("/{number:0>250}"), Access::Hidden, Entry::Absent);
    let policy = with_rules(Mode::WorkspaceWrite, (0..4_000).map(long).collect());
    assert!(
        build(&policy, &policy.paths, TAG, &[]).err().unwrap().remedy().contains("name a folder")
    );
}
