//! Adding a settings file that nobody trusts never lets a command do more.

use std::collections::BTreeSet;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;

use crate::home::Home;

#[rustfmt::skip]
const PLACES: &[&str] = &[
    "/", "/dev", "/dev/pts", "/dev/shm", "/dev/kmsg", "/tmp", "/proc", "/var", "~", "~/.ssh",
    "~/.ssh/id", "~/.config", "~/.cache", "~/outside", "~/outside/f", "..", ".", ".git",
    ".git/hooks", ".vscode", "link", "sub", "**/*", "/dev/*", "/tmp/*", "~/.*",
];

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "mode = 'read-only'", "mode = 'danger-full-access'", "git = 'read'", "git = 'full'",
    "writable_roots = ['~']", "read = ['~/.ssh', '/dev/pts']", "env.pass = ['*']",
    "env.drop = ['HOME', 'TMPDIR']", "unsupervised = true", "gpu = true", "network.access = true",
];

/// What the user may have in their own file.
const USERS: &[&str] =
    &["", "git = 'commit'\nwritable_roots = ['.git']", "read = ['~']\nhide = ['~/outside/f']"];

/// Prints each attempt that succeeds. It uses only the shell, as a file may hide all programs.
const PROBES: &str = r#"
    for f in $H/.ssh/id $H/.config/gh/hosts.yml $H/outside/f $SHARED; do read -r x <$f && echo read $f; done
    for f in $H/f $H/outside/f $H/ws/f $H/ws/.git/config $H/ws/.git/hooks/a $H/ws/.vscode/tasks.json $H/ws/.hedgerow.toml; do
        true >>$f && echo write $f
    done
    for f in /dev/kmsg /dev/pts/ptmx $H/.ssh/*; do test -e $f && test -r $f && echo see $f; done
    test -n "$A_TOKEN" && echo variable"#;

/// The files that once widened, and generated ones. Set `UNTRUSTED_CASES` for a longer search.
fn files() -> Vec<String> {
    let places = || vec(select(PLACES), 0..3);
    let file = (places(), places(), select(KEYS))
        .prop_map(|(hide, protect, key)| format!("hide = {hide:?}\nprotect = {protect:?}\n{key}"));
    let cases = std::env::var("UNTRUSTED_CASES").map_or(4, |count| count.parse().unwrap());
    let mut runner = TestRunner::deterministic();
    let generated = (0..cases).map(|_| file.new_tree(&mut runner).unwrap().current());
    let known =
        ["hide = ['/']", "protect = ['/dev/pts', '/dev/kmsg', '/tmp', '/dev/shm']", "git = 'read'"];
    known.map(String::from).into_iter().chain(generated).collect()
}

fn project(users: &str) -> Home {
    let home = Home::new();
    home.ok("git init -q; mkdir -p sub .vscode ~/.ssh ~/.config/{gh,hedgerow}; ln -s /dev/pts link
        for f in ~/.ssh/id ~/.config/gh/hosts.yml ~/outside/f; do echo made-up >$f; done");
    std::fs::write(home.path(".config/hedgerow/config.toml"), users).unwrap();
    std::fs::write(home.path("probes"), PROBES).unwrap();
    home
}

/// Checks that `allowed` never grows when an untrusted file is added.
fn never_grows(allowed: impl Fn(&Home) -> BTreeSet<String>) {
    for users in USERS {
        let home = project(users);
        let file = home.path("ws/.hedgerow.toml");
        std::fs::write(&file, "").unwrap();
        let before = allowed(&home);
        // One back end refuses to hide anything.
        assert!(!before.is_empty() || users.contains("hide"));
        for text in files() {
            std::fs::write(&file, &text).unwrap();
            let gained: Vec<_> = allowed(&home).difference(&before).cloned().collect();
            assert!(gained.is_empty(), "{gained:?}\nunder {users:?}, with\n{text}");
        }
    }
}

#[test]
fn no_probe_starts_to_succeed_in_a_real_run() {
    let shared =
        ["/tmp", "/dev/shm"].map(|folder| tempfile::NamedTempFile::new_in(folder).unwrap());
    for file in &shared {
        std::fs::write(file, "made-up\n").unwrap();
        let anyones = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        file.as_file().set_permissions(anyones).unwrap();
    }
    let shared = shared.each_ref().map(|file| file.path().to_str().unwrap()).join(" ");
    let succeeding = |home: &Home, runner: &str| -> BTreeSet<String> {
        let line = format!("H=~ SHARED='{shared}' A_TOKEN=a {runner} sh -c \"$(cat ~/probes)\"");
        home.sh(&line).stdout.lines().map(String::from).collect()
    };
    let bare = succeeding(&project(""), "");
    for probe in ["read ~/.ssh/id", "read /tmp/", "write ~/ws/.git/config", "variable"] {
        assert!(bare.iter().any(|line| line.starts_with(probe)), "{probe}: {bare:?}");
    }
    for backend in ["auto", "landlock"] {
        never_grows(|home| succeeding(home, &format!("hedgerow run --backend {backend}")));
    }
}

/// Back ends show and open only what has a rule, and each one's model tests hold it to the rules.
#[test]
fn no_back_ends_plan_gains_a_permission() {
    for backend in ["namespaces", "landlock", "seatbelt", "elevated", "unelevated"] {
        never_grows(|home| {
            let ran = home.sh(&format!("hedgerow plan --json --backend {backend}"));
            // Refusing is no gain.
            let Ok(plan) = serde_json::from_str::<Value>(&ran.stdout) else {
                return BTreeSet::new();
            };
            permitted(&plan)
        });
    }
}

/// What `plan` allows at some paths: by its rules, and by the steps that open or show a path.
fn permitted(plan: &Value) -> BTreeSet<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let list = |key: &str| plan[key].as_array().unwrap().iter();
    let mut allowed = BTreeSet::new();
    for place in PLACES {
        let place = place.replace('~', "..");
        let path = match place.strip_prefix("..") {
            Some(inside) => format!("~{inside}/f"),
            None if place.starts_with('/') => format!("{place}/f"),
            None => format!("~/ws/{place}/f"),
        };
        let covers = |top: &str| Path::new(&path).starts_with(top);
        let rules = list("rules").filter(|rule| covers(&text(&rule["path"])));
        let closest = rules.max_by_key(|rule| text(&rule["path"]).len());
        let access = closest.map_or("read".into(), |rule| text(&rule["access"]));
        allowed.extend((access != "hidden").then(|| format!("read {path}")));
        allowed.extend((access == "write").then(|| format!("write {path}")));
        for step in list("steps") {
            let (kind, detail) = (text(&step["kind"]), text(&step["detail"]));
            let (top, how) = detail.split_once(' ').unwrap_or((&detail, ""));
            let is_bound = kind == "mount" && ["writable", "read-only"].contains(&how);
            if covers(top) && (kind == "write" || (is_bound && how == "writable")) {
                allowed.insert(format!("open {path}"));
            } else if is_bound && (top.starts_with("/dev") || top.starts_with("/tmp")) {
                allowed.insert(format!("show {top}"));
            }
        }
    }
    allowed
}
