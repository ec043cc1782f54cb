//! Path rules. Seatbelt takes the last match and a policy the closest, so outer rules go first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hedgerow_policy::{Access, Entry, PathRules, Reason, Rule};

use super::spellings;
use crate::sbpl::Effect::{self, Allow, Deny};
use crate::sbpl::{Filter, Profile};

/// A Unix socket is the command's own if it lies where the command may write.
const WRITING: &str = "file-write* file-link network-bind network-inbound network-outbound";

/// How many absent names of one folder share a regular expression, as each is slow to compile.
const MOST_IN_A_PATTERN: usize = 32;

pub(super) fn add(profile: &mut Profile, rules: &PathRules) {
    profile.because("Reading: everything but hidden paths.").always(Allow, "file-read*");
    add_by_depth(profile, rules, "file-read*", |access| access != Access::Hidden);
    profile
        .because("A hidden path can be seen to exist, and passed on the way to a readable one.")
        .when(Allow, "file-read-metadata", signposts(rules))
        .because("No program starts unless it can open the top folder.")
        .when(Allow, "file-read-data", [Filter::Text("literal", "/")]);

    profile
        .because("Writing, hard links and Unix sockets: the writable roots, less protected paths.")
        .always(Deny, "file-write* file-link");
    add_by_depth(profile, rules, WRITING, |access| access == Access::Write);
    profile
        .because("Roots, and folders that hold a protected path, stay where they are.")
        .when(Deny, "file-write-create file-write-unlink", pins(rules))
        .because("A folder's clone would take its hidden files along.")
        .when(Deny, "file-clone", [Filter::Symbol("vnode-type", "DIRECTORY")])
        .because("F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open for reading.")
        .when(Deny, "system-fcntl", [Filter::Symbol("fcntl-command", "80 110")]);
}

/// Adds the rules that change whether `operations` are permitted. Those with equally many
/// rules above them cannot overlap, so they share a line.
fn add_by_depth(
    profile: &mut Profile,
    rules: &PathRules,
    operations: &'static str,
    permits: fn(Access) -> bool,
) {
    let mut by_depth: BTreeMap<(usize, Effect), Vec<Filter>> = BTreeMap::new();
    let mut absent: BTreeMap<_, Vec<&Path>> = BTreeMap::new();
    for rule in rules.iter() {
        if permits(rule.access) == permits(rules.access_above(&rule.path)) {
            continue;
        }
        let effect = if permits(rule.access) { Allow } else { Deny };
        let depth = enclosing(rules, rule).count();
        by_depth.entry((depth, effect)).or_default().push(Filter::Subpath(rule.path.clone()));
        if let (Deny, Some(root), Some(folder)) =
            (effect, could_be_created_in(rules, rule), rule.path.parent())
        {
            absent.entry((depth, root, folder)).or_default().push(&rule.path);
        }
    }
    for ((depth, root, _), paths) in absent {
        let patterns =
            paths.chunks(MOST_IN_A_PATTERN).map(|paths| in_any_case(root, paths, "(/|$)"));
        by_depth.entry((depth, Deny)).or_default().extend(patterns);
    }
    for ((_, effect), filters) in by_depth {
        profile.when(effect, operations, filters);
    }
}

/// The rules above `rule`, closest first.
fn enclosing<'a>(rules: &'a PathRules, rule: &'a Rule) -> impl Iterator<Item = &'a Rule> {
    let above = |rule: &&Rule| rules.closest(rule.path.parent()?);
    std::iter::successors(above(&rule), above)
}

/// The writable paths that lie in nothing writable.
fn roots(rules: &PathRules) -> impl Iterator<Item = &Rule> {
    rules.iter().filter(|rule| {
        rule.access == Access::Write && rules.access_above(&rule.path) != Access::Write
    })
}

/// The writable folder below which the command could choose how `rule`'s path is spelt.
fn could_be_created_in<'a>(rules: &'a PathRules, rule: &'a Rule) -> Option<&'a Path> {
    let above = enclosing(rules, rule).next()?;
    (rule.entry == Entry::Absent && above.access == Access::Write).then_some(&above.path)
}

/// What must not be made, moved or removed, though it is writable.
fn pins(rules: &PathRules) -> BTreeSet<Filter> {
    let mut pins: BTreeSet<_> =
        roots(rules).map(|root| Filter::Literal(root.path.clone())).collect();
    for rule in rules.iter().filter(|rule| rule.access != Access::Write) {
        let root = could_be_created_in(rules, rule);
        let folders = rule.path.ancestors().skip(1);
        for folder in folders.filter(|folder| rules.access(folder) == Access::Write) {
            // Seatbelt cannot tell making a folder from moving one in, and a project must be able
            // to get its `.github`. The check after the run sees what such a folder holds.
            if rule.reason == Reason::ProtectedName && Entry::at(folder) == Entry::Absent {
                continue;
            }
            pins.insert(Filter::Literal(folder.to_owned()));
            let root_above = root.filter(|root| !root.starts_with(folder));
            pins.extend(root_above.map(|root| in_any_case(root, &[folder], "$")));
        }
    }
    pins
}

/// The hidden paths whose metadata `ls`, `git status` and `realpath` need.
fn signposts(rules: &PathRules) -> BTreeSet<Filter> {
    let is_hidden = |path: &&Path| rules.access(path) == Access::Hidden;
    rules
        .iter()
        .filter(|rule| rule.entry != Entry::Absent)
        .flat_map(|rule| rule.path.ancestors().filter(is_hidden))
        .map(|path| Filter::Literal(path.to_owned()))
        .collect()
}

/// Matches `paths`, which share a folder, however their parts below `root` are spelt. The usual
/// volume takes `.GIT` for `.git`, and an absent name has no spelling on disk for Seatbelt to see.
fn in_any_case(root: &Path, paths: &[&Path], ending: &str) -> Filter {
    let depth = root.iter().count();
    let mut pattern = format!("^{}", "/[^/]+".repeat(depth.saturating_sub(1)));
    let spelt = |name: &std::ffi::OsStr| spellings::pattern(&name.to_string_lossy());
    let folder = paths.first().and_then(|path| path.parent()).unwrap_or(root);
    pattern.extend(folder.iter().skip(depth).map(|name| format!("/{}", spelt(name))));
    let names: Vec<_> = paths.iter().filter_map(|path| path.file_name()).map(spelt).collect();
    pattern.push_str(&format!("/({}){ending}", names.join("|")));
    Filter::All(vec![Filter::Subpath(root.to_owned()), Filter::Parameter("regex", pattern)])
}
