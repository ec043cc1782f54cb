//! What must hold for any rules over any tree. Set `PROPTEST_CASES` for a longer search.

use std::path::{Path, PathBuf};

use hedgerow_policy::{Access, Policy, Reason, Settings, Use, protected_names, real_path};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::home::Home;

/// Folders, relative to the home.
const PLACES: &[&str] = &[
    "ws",
    "ws/a",
    "ws/a/b",
    "ws/a/b/c",
    "ws/ab",
    "ws/.git",
    "ws/.git/hooks",
    "ws/.claude",
    "outside",
    "outside/a",
    "outside/a/b",
    ".ssh",
    ".ssh/a",
];

fn tree() -> Home {
    let home = Home::new();
    PLACES.iter().for_each(|place| home.make(&[&format!("{place}/")]));
    home
}

#[derive(Clone, Debug)]
struct Rules {
    write: Vec<&'static str>,
    protect: Vec<&'static str>,
    hide: Vec<&'static str>,
    read: Vec<&'static str>,
    mode: &'static str,
}

fn rules() -> impl Strategy<Value = Rules> {
    let places = || vec(select(PLACES), 0..3);
    (places(), places(), places(), places(), select(&["read-only", "workspace-write"][..]))
        .prop_map(|(write, protect, hide, read, mode)| Rules { write, protect, hide, read, mode })
}

impl Rules {
    fn toml(&self) -> String {
        let list =
            |places: &[&str]| Vec::from_iter(places.iter().map(|place| format!("~/{place}")));
        format!(
            "mode = {:?}\nwritable_roots = {:?}\nprotect = {:?}\nhide = {:?}\nread = {:?}\n",
            self.mode,
            list(&self.write),
            list(&self.protect),
            list(&self.hide),
            list(&self.read)
        )
    }

    /// The manual's rules, applied from the top down.
    fn access(&self, path: &Path) -> Access {
        let Some(parent) = path.parent() else { return Access::Read };
        let lists = |places: &[&str]| places.iter().any(|place| path == Path::new(place));
        let mut access = self.access(parent);
        let is_root =
            self.write.iter().any(|root| parent == Path::new(root)) || parent == Path::new("ws");
        let is_undone = lists(&self.read) && lists(&self.write);
        if (lists(&self.hide) && !is_undone) || (path == Path::new(".ssh") && !lists(&self.write)) {
            access = Access::Hidden;
        } else if lists(&self.write) || (path == Path::new("ws") && self.mode != "read-only") {
            access = Access::Write;
        } else if access == Access::Write
            && is_root
            && protected_names().any(|name| path.ends_with(name))
        {
            access = Access::Read;
        }
        match access {
            Access::Hidden if lists(&self.read) => Access::Read,
            Access::Write if lists(&self.protect) => Access::Read,
            _ => access,
        }
    }
}

fn probes() -> impl Iterator<Item = PathBuf> {
    PLACES.iter().flat_map(|place| ["f", ".codex"].map(|name| Path::new(place).join(name)))
}

#[track_caller]
fn assert_no_wider(home: &Home, after: &Policy, before: &Policy) {
    for (path, usage) in
        probes().flat_map(|path| [Use::Read, Use::Modify].map(|usage| (path.clone(), usage)))
    {
        let allows = |policy: &Policy| policy.paths.allows(usage, &home.path("").join(&path));
        assert!(allows(before) || !allows(after), "{usage:?} {path:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn resolution_agrees_with_the_manual(rules in rules()) {
        let home = tree();
        let policy = home.policy(&rules.toml());
        for path in probes() {
            let found = policy.paths.access(&home.path("").join(&path));
            prop_assert_eq!(found, rules.access(&path), "{:?}", path);
        }
    }

    #[test]
    fn an_untrusted_file_only_narrows(users in rules(), untrusted in rules(), flags in rules()) {
        let home = tree();
        home.configure(users.toml());
        let flags = flags.toml().split_once('\n').unwrap().1.to_owned();
        let before = home.policy(&flags);
        home.write("ws/.hedgerow.toml", untrusted.toml());
        let after = home.policy(&flags);
        assert_no_wider(&home, &after, &before);
        // A back end shows whatever has a rule, even inside a folder that it replaces.
        for rule in after.paths.iter().filter(|rule| rule.reason == Reason::Protect) {
            let is_own = before.paths.closest(&rule.path).is_some();
            prop_assert!(is_own, "{:?}", rule);
        }
    }

    #[test]
    fn a_planted_link_gains_nothing(
        rules in rules(),
        key in select(&["writable_roots", "read"][..]),
        target in select(PLACES),
    ) {
        let home = tree();
        let flags = rules.toml().replace(&format!("\n{key} = ["), &format!("\n{key} = ['link', "));
        let before = home.policy(&flags);
        std::os::unix::fs::symlink(home.path(target), home.path("ws/link")).unwrap();
        if let Ok(after) = home.sources(&flags).resolve() {
            assert_no_wider(&home, &after, &before);
        }
    }

    #[test]
    fn a_remedy_lifts_its_denial(
        rules in rules(),
        place in select(PLACES),
        usage in select(&[Use::Read, Use::Replace][..]),
    ) {
        let home = tree();
        let path = home.path(place).join("f");
        let mut sources = home.sources(&rules.toml());
        let Some(denial) = sources.resolve().unwrap().paths.denial(usage, &path) else { return Ok(()) };
        match denial.remedy.split_once(' ').unwrap() {
            ("--write", root) => sources.flags.writable_roots.push(root.into()),
            ("--read", path) => sources.flags.read.push(path.into()),
            ("--git", access) => sources.flags.git = access.parse().ok(),
            (verb, _) => return { prop_assert!(["remove", "none"].contains(&verb)); Ok(()) },
        }
        // A limit of the user's may lie behind the first.
        let left = sources.resolve().unwrap().paths.denial(usage, &path);
        prop_assert!(left.is_none_or(|next| !next.remedy.starts_with("--")), "{:?}", denial);
    }

    #[test]
    fn links_are_followed_as_the_system_follows_them(
        targets in vec(vec(select(&["a", "b", "..", ".", "0", "1", "2"][..]), 1..4), 3),
        path in vec(select(&["a", "b", "..", "0", "1", "2"][..]), 1..4),
    ) {
        let home = tree();
        for (name, target) in ["ws/0", "ws/a/1", "ws/2"].iter().zip(targets) {
            std::os::unix::fs::symlink(target.join("/"), home.path(name)).unwrap();
        }
        let path = home.path("ws").join(path.join("/"));
        let found = real_path(&path);
        if let Ok(real) = path.canonicalize() {
            prop_assert_eq!(found, real);
        }
    }

    #[test]
    fn a_damaged_file_is_read_or_explained(edits in vec((0..90usize, any::<char>()), 1..4)) {
        let sound = "hide = ['~/é']\ntimeout = \"1s\"\n[network]\nallow = ['[::1]:1']\n[profiles.p.env]\nset.A = 'b'\n";
        let mut text: Vec<char> = sound.chars().collect();
        edits.into_iter().for_each(|(at, character)| text.insert(at.min(text.len()), character));
        if let Err(error) = Settings::parse(&String::from_iter(text), "file".as_ref()) {
            let said = error.to_string();
            prop_assert!(said.starts_with("file:") && said.matches(char::is_control).count() == 3, "{}", said);
        }
    }
}
