//! For generated trees and policies, the token does what the policy says.

use std::path::Path;

use hedgerow_backend::Level;
use hedgerow_policy::{Access, BackendName, Mode, Policy};

use super::oracle::{
    assert_follows_policy, assert_none, assert_restored, wrong_changes, wrong_reads,
};
use super::{assert_refused, each_scene};
use crate::file_system::{FileSystem, Shape};
use crate::model::scene::{BOTH, Marks, ON_DRIVE, Scene};
use crate::security::{Ace, Sid, inherit, rights};

/// What the user can do to each path, delete-child apart.
fn users_own_rights(scene: &Scene) -> Vec<(u32, bool)> {
    let (disk, token) = (scene.world.disk.borrow(), scene.as_user().token);
    let rights =
        |path: &_| token.rights(&disk.node(path).unwrap().descriptor) & !rights::DELETE_CHILD;
    scene.paths().iter().map(|path| (rights(path), disk.may_delete(&token, path))).collect()
}

#[test]
fn the_token_follows_each_policy_in_turn_and_uninstall_restores_all() {
    each_scene(20, |scene, backend, random, case| {
        let policies = [(); 3].map(|()| scene.generate_policy(backend, random));
        let (before, rights_before) = (scene.descriptors(), users_own_rights(&scene));
        for policy in policies.iter().chain([&policies[0]]) {
            let run = scene.start(policy, backend).unwrap();
            assert_follows_policy(&scene, &run, case);
            let mut rights = rights_before.iter().zip(users_own_rights(&scene));
            assert!(rights.all(|(was, is)| was.0 & !is.0 == 0 && was.1 == is.1), "{case:?}");
            if run.plan.is_elevated && random.u8(..4) == 0 {
                scene.grant_reading(&run.plan).unwrap();
                assert_follows_policy(&scene, &run, case);
            }
            scene.finish(run, &[]).unwrap();
        }
        scene.undo().unwrap();
        assert_restored(&scene, &before, case);
    });
}

#[test]
fn what_is_created_during_one_run_follows_the_policy_of_the_next() {
    each_scene(10, |scene, backend, random, case| {
        let policies = [(); 2].map(|()| scene.generate_policy(backend, random));
        let before = scene.descriptors();
        for (turn, policy) in policies.iter().chain([&policies[0]]).enumerate() {
            let run = scene.start(policy, backend).unwrap();
            assert_follows_policy(&scene, &run, case);
            let mut created = Vec::new();
            for _ in 0..6 {
                let path = random.choice(scene.nearby()).unwrap().join(format!("new{turn}"));
                let author = if random.bool() { scene.as_user() } else { scene.as_command(&run) };
                if author
                    .create(&path, random.choice([Shape::File, Shape::Folder]).unwrap(), None)
                    .is_ok()
                {
                    created.push(path);
                }
            }
            assert_follows_policy(&scene, &run, case);
            scene.finish(run, &created).unwrap();
        }
        scene.undo().unwrap();
        assert_restored(&scene, &before, case);
    });
}

#[test]
fn overlapping_policies_do_not_affect_each_other() {
    each_scene(20, |scene, backend, random, case| {
        // With setup, the two may even be on different back ends.
        let backends =
            [backend, if random.u8(..4) == 0 { BackendName::Unelevated } else { backend }];
        let policies = backends.map(|backend| scene.generate_policy(backend, random));
        let [first, second] =
            [0, 1].map(|index| scene.start(&policies[index], backends[index]).unwrap());
        // The declared gap: what only one of them hides may be hidden from both, or neither.
        let hides = |policy: &Policy, path: &Path| policy.paths.access(path) == Access::Hidden;
        let is_disputed = |path: &Path| hides(&policies[0], path) != hides(&policies[1], path);
        for run in [&first, &second] {
            let mut wrong = wrong_reads(&scene, run);
            wrong.retain(|(_, path)| !is_disputed(path));
            assert_none(&[wrong, wrong_changes(&scene, run)].concat(), &scene, run, case);
        }
        if random.bool() {
            scene.finish(first, &[]).unwrap();
            return assert_follows_policy(&scene, &second, case);
        }
        // A root that was made inside a hidden path outlasts its run.
        scene.finish(second, &[]).unwrap();
        let mut wrong = wrong_reads(&scene, &first);
        wrong.retain(|(_, path)| !(is_disputed(path) && hides(&policies[0], path)));
        assert_none(&[wrong, wrong_changes(&scene, &first)].concat(), &scene, &first, case);
    });
}

#[test]
fn an_unconfined_token_fails_the_comparison() {
    for backend in BOTH {
        let scene = Scene::new(backend, &["file", ".git/config"]);
        let policy = scene.policy(|_| ());
        let mut run = scene.start(&policy, backend).unwrap();
        run.token = scene.as_user().token;
        let (wrong, config) = (wrong_changes(&scene, &run), scene.workspace.join(".git/config"));
        for action in ["write", "delete or rename", "change the permissions of"] {
            assert!(wrong.contains(&(action, config.clone())));
        }
        assert_eq!(wrong_reads(&scene, &run).is_empty(), backend == BackendName::Unelevated);
    }
}

#[test]
fn each_gap_in_writes_is_real_and_declared() {
    for backend in BOTH {
        let scene = Scene::with(backend, ON_DRIVE, Marks::Present, &["leaving"]);
        ["drive/open/", "drive/full/file"].iter().for_each(|path| scene.add(&scene.at(path)));
        let [open, full, moved] =
            ["drive/open", "drive/full", "drive/moved"].map(|path| scene.at(path));
        scene.edit(&open, |list| {
            list.add(&[Ace::allow(&Sid::EVERYONE, rights::MODIFY, inherit::TREE)])
        });
        scene.edit(&full, |list| list.add(&[Ace::allow(&Sid::USERS, rights::ALL, inherit::TREE)]));
        let policy = scene.policy(|_| ());
        let run = scene.start(&policy, backend).unwrap();
        scene.as_user().rename(&scene.workspace.join("leaving"), &moved).unwrap();

        let (writes, is_elevated) = (&run.prepared.guarantees.writes, run.plan.is_elevated);
        let declares =
            |words| writes.level == Level::Partial && writes.note.as_ref().unwrap().contains(words);
        assert_eq!(scene.can_delete(&run, &scene.home.join("Documents/note")), !is_elevated);
        assert_eq!(declares("delete your files"), !is_elevated);
        assert!(
            scene.can_delete(&run, &full.join("file"))
                && (declares("full control") || !is_elevated)
        );
        assert!(scene.can_write(&run, &open) && declares("Everyone"));
        assert!(scene.can_write(&run, &moved) && declares("moved out"));
    }
}

#[test]
fn full_access_keeps_only_the_named_limits() {
    let scene_with = |marks| {
        let files = ["file", ".git/config", "deploy/keys/key"];
        let scene = Scene::with(BackendName::Unelevated, "Users/me/ws", marks, &files);
        let policy = scene.policy(|flags| {
            flags.mode = Some(Mode::DangerFullAccess);
            flags.protect = vec!["deploy".into()];
        });
        (scene, policy)
    };
    let (scene, policy) = scene_with(Marks::Present);
    let run = scene.start(&policy, BackendName::Unelevated).unwrap();
    for path in scene.paths().iter().filter(|path| path.starts_with(&scene.home)) {
        let is_writable = policy.paths.access(path) == Access::Write;
        assert_eq!(scene.can_write(&run, path), is_writable, "{path:?}");
        assert_eq!(scene.can_delete(&run, path), is_writable, "{path:?}");
    }

    // Here the user's own entries come first, and with full access they count.
    let (scene, policy) = scene_with(Marks::Absent);
    assert_refused(scene.start(&policy, BackendName::Unelevated), &["deploy/keys", "icacls"]);
}
