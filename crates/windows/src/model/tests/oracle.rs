//! Comparing what a token can do with what its policy decides.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use hedgerow_policy::{Access, Entry, Use};

use crate::file_system::Shape;
use crate::model::Token;
use crate::model::scene::{Run, Scene};
use crate::security::{Descriptor, Sid, rights};

/// Writing or creating a file, appending or creating a folder, and both kinds of attributes.
const WAYS_TO_WRITE: [u32; 4] = [rights::WRITE_DATA, 0x4, 0x10, 0x100];

/// Something that the token can do against the policy, or cannot do although the policy allows it.
pub(super) type Mismatch = (&'static str, PathBuf);

pub(super) fn wrong_changes(scene: &Scene, run: &Run) -> Vec<Mismatch> {
    let (disk, rules, token) = (scene.world.disk.borrow(), &run.plan.policy.paths, &run.token);
    let alone = |sid: &Sid| Token { restricting: Some(vec![sid.clone()]), ..token.clone() };
    let narrowed: Vec<Token> = run.prepared.rules.iter().map(alone).collect();
    let mut wrong = Vec::new();
    for path in scene.paths() {
        let descriptor = &disk.node(&path).unwrap().descriptor;
        let (held, may_write) = (token.rights(descriptor), rules.allows(Use::Modify, &path));
        if WAYS_TO_WRITE.iter().any(|right| (held & right != 0) != may_write) {
            wrong.push(("write", path.clone()));
        }
        // A command can drop restricting SIDs. What any subset grants, one of its members does.
        let mut needless = rights::CHANGE & !rights::DELETE_CHILD & !rights::WRITE_DAC;
        if may_write {
            needless &= if rules.allows(Use::Replace, &path) { 0 } else { rights::DELETE };
        }
        if narrowed
            .iter()
            .any(|token| needless != 0 && token.rights(descriptor) & needless & !held != 0)
        {
            wrong.push(("by dropping SIDs, change", path.clone()));
        }
        // A CREATOR OWNER entry gives an account all rights to a file, until that is reclaimed.
        let is_its_own = descriptor
            .owner
            .as_ref()
            .is_some_and(|owner| owner == token.user() && *owner != scene.user);
        if held & (rights::WRITE_DAC | rights::WRITE_OWNER) != 0 && !is_its_own {
            wrong.push(("change the permissions of", path.clone()));
        }
        // The declared gap: without setup, the user's delete-child reaches outside the roots.
        let is_in_root =
            || path.ancestors().skip(1).any(|above| rules.access(above) == Access::Write);
        if disk.may_delete(token, &path) != rules.allows(Use::Replace, &path)
            && (run.plan.is_elevated || is_in_root())
        {
            wrong.push(("delete or rename", path));
        }
    }
    wrong
}

/// Where a hidden path is readable, or one that the policy names is not.
pub(super) fn wrong_reads(scene: &Scene, run: &Run) -> Vec<Mismatch> {
    let (disk, policy) = (scene.world.disk.borrow(), run.plan.policy);
    let is_named = |path: &Path| {
        policy.visible.iter().any(|visible| *visible != scene.home && path.starts_with(visible))
    };
    let is_wrong = |path: &PathBuf| {
        let can = disk.may(&run.token, rights::READ_DATA, path);
        match policy.paths.access(path) {
            _ if disk.node(path).unwrap().shape == Shape::Link => false,
            // The declared gap: without setup, nothing is hidden.
            Access::Hidden => can && run.plan.is_elevated,
            Access::Write => !can,
            Access::Read => !can && is_named(path),
        }
    };
    scene.paths().into_iter().filter(is_wrong).map(|path| ("read", path)).collect()
}

#[track_caller]
pub(super) fn assert_none(wrong: &[Mismatch], scene: &Scene, run: &Run, case: impl Debug) {
    let Some((action, path)) = wrong.first() else { return };
    let rules = run.plan.policy.paths.iter().filter(|rule| rule.entry != Entry::Absent);
    let rules: String = rules.map(|rule| format!("\n{:?} {:?}", rule.access, rule.path)).collect();
    let [own, parents] = [path, path.parent().unwrap()].map(|path| scene.descriptor(path));
    panic!("{case:?}: {action} {path:?}, 1 of {}\n{own}\nin {parents}{rules}", wrong.len());
}

#[track_caller]
pub(super) fn assert_follows_policy(scene: &Scene, run: &Run, case: impl Debug) {
    assert_none(&[wrong_changes(scene, run), wrong_reads(scene, run)].concat(), scene, run, case);
}

/// Checks that what there was `before` has its descriptor back, bit for bit, that what is new
/// has nothing of Hedgerow's, and that no record is left.
#[track_caller]
pub(super) fn assert_restored(
    scene: &Scene,
    before: &BTreeMap<PathBuf, Descriptor>,
    case: impl Debug,
) {
    let after = scene.descriptors();
    for (path, was) in before {
        let is = after.get(path).unwrap_or_else(|| panic!("{case:?}: {path:?} is gone"));
        assert!(is == was, "{case:?}: {path:?}\n was {was}\n  is {is}");
    }
    // The model numbers new accounts and groups from 2001.
    let is_ours =
        |sid: &Sid| sid.is_synthetic() || sid.relative_id() > 2000 || *sid == Sid::OWNER_RIGHTS;
    for (path, is) in after.iter().filter(|(path, _)| !before.contains_key(*path)) {
        let mut sids = is.entries().iter().map(|entry| &entry.sid).chain(&is.owner);
        assert!(!sids.any(is_ours), "{case:?}: {path:?} is {is}");
    }
    let mut journal = scene.world.disk.borrow().tree(&scene.journal_folder());
    journal.retain(|path| path.extension().is_some());
    assert!(journal.is_empty(), "{case:?}: {journal:?}");
}
