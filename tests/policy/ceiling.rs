//! The administrator's policy against every layer below it. Set `PROPTEST_CASES` for a longer search.

use std::path::Path;

use hedgerow_policy::{
    ASK_THE_ADMINISTRATOR, Access, Ceiling, Folders, GitAccess, Mode, Policy, Result, Settings,
    Sources, Target, Use, Verdict, WorkspaceFile,
};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::home::{Home, expect, expect_notice};

/// Folders, relative to the home.
const PLACES: &[&str] =
    &["ws", "ws/a", "ws/a/b", "ws/.git", "ws/.git/hooks", "outside", "outside/a", ".ssh"];
const MODES: &[Mode] = &[Mode::ReadOnly, Mode::WorkspaceWrite, Mode::DangerFullAccess];
const GITS: &[GitAccess] = &[GitAccess::Read, GitAccess::Commit, GitAccess::Full];
const BACKENDS: &[&str] = &["namespaces", "landlock"];
const RULES: &[&str] =
    &["*", "*.example.com", "a.example.com", "a.example.com:443", "example.org", "localhost:80"];
const TARGETS: &[&str] =
    &["a.example.com:443", "a.example.com:80", "b.example.com:443", "example.org:1"];

/// The keys that the administrator's file shares with every other.
#[derive(Clone, Debug)]
struct Keys {
    mode: Option<Mode>,
    git: Option<GitAccess>,
    roots: Option<Vec<&'static str>>,
    protect: Vec<&'static str>,
    hide: Vec<&'static str>,
    allow: Option<Vec<&'static str>>,
    deny: Vec<&'static str>,
    access: Option<bool>,
    backend: Option<&'static str>,
    /// The time limit, and each of `[limits]`.
    amount: Option<u64>,
}

/// Each key is there with about this `chance`.
fn keys(chance: f64) -> impl Strategy<Value = Keys> {
    let some = move |from: &'static [&'static str]| weighted(chance, vec(select(from), 0..3));
    let few = move |from| some(from).prop_map(Option::unwrap_or_default);
    let words = (weighted(chance, select(MODES)), weighted(chance, select(GITS)));
    let hosts = (some(RULES), few(&RULES[1..]), weighted(chance / 2.0, any::<bool>()));
    let rest = (weighted(chance, select(BACKENDS)), weighted(chance, 1..9_u64));
    (words, (some(PLACES), few(PLACES), few(PLACES)), hosts, rest).prop_map(
        |((mode, git), (roots, protect, hide), (allow, deny, access), (backend, amount))| Keys {
            mode,
            git,
            roots,
            protect,
            hide,
            allow,
            deny,
            access,
            backend,
            amount,
        },
    )
}

fn paths(places: &[&str]) -> String {
    format!("{:?}", Vec::from_iter(places.iter().map(|place| format!("~/{place}"))))
}

impl Keys {
    fn shared(&self) -> String {
        let lines = [
            self.mode.map(|mode| format!("mode = '{mode}'")),
            self.git.map(|git| format!("git = '{git}'")),
            self.roots.as_ref().map(|roots| format!("writable_roots = {}", paths(roots))),
            Some(format!("protect = {}\nhide = {}", paths(&self.protect), paths(&self.hide))),
            self.allow.as_ref().map(|allow| format!("network.allow = {allow:?}")),
            Some(format!("network.deny = {:?}", self.deny)),
            self.access.map(|access| format!("network.access = {access}")),
            self.amount.map(|it| {
                format!("timeout = '{it}s'\nlimits = {{ memory = '{it}G', processes = {it}, disk = '{it}G' }}")
            }),
        ];
        lines.into_iter().flatten().map(|line| line + "\n").collect()
    }

    fn as_administrators(&self) -> String {
        self.shared()
            + &self.backend.map(|it| format!("backends = ['{it}', 'seatbelt']")).unwrap_or_default()
    }

    /// A user's layer also asks to read what it names as a root, and for a port of the host's.
    fn as_users(&self) -> String {
        let backend = self.backend.map(|it| format!("backend = '{it}'\n")).unwrap_or_default();
        let more = self.roots.as_ref().map(|roots| {
            format!("read = {}\nnetwork.host_ports = [80]\nunsupervised = true", paths(roots))
        });
        self.shared() + &backend + &more.unwrap_or_default()
    }
}

fn tree() -> Home {
    let home = Home::new();
    PLACES.iter().for_each(|place| home.make(&[&format!("{place}/")]));
    home.make(&["ws/.git/objects/", "ws/.git/refs/"]);
    home.write("ws/.git/HEAD", "ref: refs/heads/main\n");
    home
}

fn ceiling(home: &Home, text: &str) -> Result<Ceiling> {
    Ceiling::parse(text, Path::new("/etc/hedgerow/policy.toml"), &home.path(""))
}

fn under(home: &Home, administrators: &str, flags: &str) -> Result<Policy> {
    Sources { ceiling: Some(ceiling(home, administrators)?), ..home.sources(flags) }.resolve()
}

/// The manual's promises, checked from the keys as written.
fn assert_within(home: &Home, policy: &Policy, most: &Keys) {
    assert!(most.mode.is_none_or(|mode| policy.mode <= mode));
    assert!(most.git.is_none_or(|git| policy.git <= git));
    for place in PLACES {
        let lies_in = |places: &[&str]| places.iter().any(|it| Path::new(place).starts_with(it));
        let allows = |usage| policy.paths.allows(usage, &home.path(place).join("f"));
        let is_closed_git = match most.git {
            Some(GitAccess::Read) => lies_in(&["ws/.git"]),
            Some(GitAccess::Commit) => lies_in(&["ws/.git/hooks"]),
            _ => false,
        };
        let is_outside =
            most.roots.as_ref().map_or(most.mode == Some(Mode::ReadOnly), |it| !lies_in(it));
        let is_closed =
            lies_in(&most.hide) || lies_in(&most.protect) || is_outside || is_closed_git;
        assert!(!(is_closed && allows(Use::Modify)), "{place} is writable");
        assert!(!(lies_in(&most.hide) && allows(Use::Read)), "{place} is readable");
    }
    for target in TARGETS.iter().map(|text| Target::parse(text, 443).unwrap()) {
        let is_in =
            |rules: &[&str]| rules.iter().any(|it| target.is_covered_by(&it.parse().unwrap()));
        if is_in(&most.deny) || most.allow.as_ref().is_some_and(|allow| !is_in(allow)) {
            // Not merely unlisted, which would let the user be asked.
            assert!(matches!(policy.network.judge(&target), Verdict::Denied(_)), "{target}");
            assert!(!policy.network.open && !policy.unsupervised);
        }
    }
    assert!(most.access != Some(false) || !policy.network.open);
    let has_port = |rules: &[&str]| rules.contains(&"localhost:80");
    if has_port(&most.deny) || most.allow.as_ref().is_some_and(|allow| !has_port(allow)) {
        assert_eq!(policy.network.host_ports, []);
    }
    if let Some(listed) = most.backend {
        assert!(policy.backend.to_string() == listed || cfg!(target_os = "macos"));
    }
    if let Some(most) = most.amount {
        let budget = &policy.budget;
        assert!(policy.timeout.unwrap().as_secs() <= most && budget.processes.unwrap() <= most);
        assert!(budget.memory.unwrap() <= most << 30 && budget.disk.unwrap() <= most << 30);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_layers_exceed_the_administrators_policy(
        most in keys(0.4),
        users in keys(0.5),
        profile in keys(0.3),
        imported in keys(0.2),
        project in keys(0.3),
        flags in keys(0.1),
    ) {
        let home = tree();
        let ceiling = ceiling(&home, &most.as_administrators());
        prop_assume!(ceiling.is_ok());
        home.write("ws/.hedgerow.toml", project.as_users());
        WorkspaceFile::read(&home.path("ws")).unwrap().unwrap()
            .trust(&Folders::from_environment(&home.sources("").environment).unwrap())
            .unwrap();
        home.configure(format!("{}\n[profiles.p]\n{}", users.as_users(), profile.as_users()));
        let imported = Settings::parse(&imported.as_users(), "other".as_ref()).unwrap();
        let sources = Sources {
            ceiling: ceiling.ok(),
            profile: Some("p".into()),
            imported: vec![("other".into(), imported)],
            ..home.sources(&flags.as_users())
        };
        let policy = sources.resolve();
        // Too many refusals fail the test, so it cannot pass by resolving nothing.
        prop_assume!(policy.is_ok());
        assert_within(&home, &policy.unwrap(), &most);
    }
}

#[test]
fn it_grants_nothing_and_leaves_what_is_within_it() {
    let (home, most) =
        (tree(), "git = 'commit'\nwritable_roots = ['~']\nnetwork.allow = ['*.example.com']");
    let target = Target::parse("a.example.com", 443).unwrap();
    let bare = under(&home, most, "").unwrap();
    expect(&bare, Access::Read, "outside ws/.git");
    assert!(matches!(bare.network.judge(&target), Verdict::Unlisted(_)));
    let flags = "git = 'commit'\nwritable_roots = ['~/outside']\nnetwork.allow = ['*']";
    let widened = under(&home, most, flags).unwrap();
    expect(&widened, Access::Write, "outside ws ws/.git");
    assert_eq!((widened.network.judge(&target), widened.notices), (Verdict::Listed, vec![]));
}

#[test]
fn a_flag_past_it_is_refused_and_a_file_is_told_of() {
    let home = tree();
    let most = "git = 'read'\nwritable_roots = ['~/ws']\nnetwork.allow = []\ngpu = false";
    for asked in [
        "mode = 'danger-full-access'",
        "git = 'commit'",
        "writable_roots = ['~/outside']",
        "writable_roots = ['.git/hooks']",
        "network.access = true",
        "network.allow = ['example.com']",
        "network.host_ports = [5432]",
        "network.sockets = ['/run/docker.sock']",
        "unsupervised = true",
        "gpu = true",
    ] {
        home.configure("");
        under(&home, "", asked).unwrap();
        assert_eq!(
            under(&home, most, asked).unwrap_err().remedy(),
            ASK_THE_ADMINISTRATOR,
            "{asked}"
        );
        home.configure(asked);
        expect_notice(&under(&home, most, "").unwrap(), "ask your administrator");
    }
}

#[test]
fn neither_a_variable_nor_a_link_moves_its_places() {
    let home = tree();
    home.make(&["other/ws/a/"]);
    let most = ceiling(&home, "hide = ['~/outside']\nwritable_roots = ['~/ws/a']").unwrap();
    let mut sources =
        Sources { ceiling: Some(most), workspace: home.path("other/ws/a"), ..home.sources("") };
    sources.environment.insert("HOME".into(), home.path("other").into());
    let policy = sources.resolve().unwrap();
    assert_eq!(policy.paths.access(&home.path("outside")), Access::Hidden);
    assert_eq!(policy.paths.access(&home.path("other/ws/a")), Access::Read);

    std::os::unix::fs::symlink(home.path(""), home.path("src")).unwrap();
    // Fails for an ordinary user, whose link it is already.
    let _ = std::os::unix::fs::lchown(home.path("src"), Some(65534), None);
    expect(&under(&home, "writable_roots = ['~/src']", "").unwrap(), Access::Read, "ws");
}

#[test]
fn a_git_configuration_that_it_protects_is_not_vetted_but_closed() {
    let home = tree();
    home.make(&["ws/.git/config"]);
    let vetted = |most| under(&home, most, "git = 'commit'").unwrap().vetted_configs.len();
    assert_eq!((vetted(""), vetted("protect = ['.git/config']")), (1, 0));
}

#[test]
fn a_private_address_must_be_on_both_lists() {
    let (home, target) = (tree(), Target::parse("a.example.com", 443).unwrap());
    let denial = |most| {
        let policy = under(&home, most, "network.allow = ['a.example.com', '10.0.0.1']").unwrap();
        policy.network.address_denial(&target, [10, 0, 0, 1].into(), &[]).map(|it| it.remedy)
    };
    assert_eq!(denial("network.allow = ['*', '10.0.0.0/8']"), None);
    assert_eq!(denial("network.allow = ['*']").unwrap(), ASK_THE_ADMINISTRATOR);
}

#[test]
fn a_mistake_in_it_is_named() {
    let home = tree();
    for (text, words) in [
        ("backend = 'landlock'", "did you mean `backends`"),
        ("writable_roots = ['src']", "is relative"),
        ("log = 'runs.jsonl'", "is relative"),
        ("limits.memory = 512", "in quotes"),
        ("limits.disk = '512'", "has no unit"),
        ("version = 2", "upgrade"),
        ("backends = ['auto']", "not a back end"),
        ("network = { access = true, allow = [] }", "would undo"),
        ("mode = 'danger-full-access'\ngit = 'read'", "would undo"),
    ] {
        let error = ceiling(&home, text).unwrap_err().to_string();
        assert!(error.contains("policy.toml") && error.contains(words), "{error}");
    }
}

#[test]
fn an_untrusted_file_can_only_lower_a_limit() {
    let home = tree();
    home.configure("limits = { memory = '2G', disk = '2G' }");
    home.write("ws/.hedgerow.toml", "limits = { memory = '3G', disk = '1G', processes = 9 }");
    let policy = home.policy("");
    let budget = &policy.budget;
    assert_eq!(
        (budget.memory, budget.disk, budget.processes),
        (Some(2 << 30), Some(1 << 30), Some(9))
    );
    expect_notice(&policy, "limits.memory");
}
