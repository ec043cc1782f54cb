//! Taking every entry away again, after the user has gone on working.

use hedgerow_policy::{BackendName, Mode};

use super::oracle::{assert_follows_policy, assert_restored};
use super::{assert_refused, variants};
use crate::file_system::{FileSystem, Intent};
use crate::model::scene::{BOTH, IN_PROFILE, Marks, ON_DRIVE, Scene};
use crate::security::{Ace, Descriptor, Sid, inherit, rights};
use crate::setup::SetupOptions;

#[test]
fn others_edits_are_kept() {
    for (backend, marks) in variants() {
        let scene = Scene::with(backend, IN_PROFILE, marks, &["file", ".git/config"]);
        let (policy, untouched) = (scene.policy(|_| ()), scene.clone());
        scene.run(&policy, backend);
        let colleague = Sid::example(1002);
        let theirs = [
            Ace::allow(&colleague, rights::MODIFY, inherit::TREE),
            Ace::deny(&colleague, rights::DELETE_CHILD, inherit::NONE),
        ];
        for path in scene.nearby() {
            [&scene, &untouched]
                .iter()
                .for_each(|scene| scene.edit(&path, |list| list.add(&theirs)));
        }
        scene.undo().unwrap();
        assert_restored(&scene, &untouched.descriptors(), (backend, marks));
    }
}

#[test]
fn a_dry_run_names_each_tree_and_changes_nothing() {
    let scene = Scene::new(BackendName::Elevated, &[".git/config"]);
    let policy = scene.policy(|_| ());
    scene.run(&policy, BackendName::Elevated);
    scene.world.expect(None);
    scene.with_acls(|manager| manager.undo_all(true, || Ok(()))).unwrap();
    assert_eq!(scene.world.changes(), 0);
    for path in [&scene.workspace, &policy.temp, &policy.cache] {
        assert!(
            scene.has_said(&format!(
                "would remove Hedgerow's access entries from {}",
                path.display()
            ))
        );
    }
}

#[test]
fn it_is_refused_while_a_command_runs() {
    let scene = Scene::new(BackendName::Unelevated, &[".git/config"]);
    let policy = scene.policy(|_| ());
    let run = scene.start(&policy, BackendName::Unelevated).unwrap();
    assert_refused(scene.undo(), &["still running"]);
    assert_follows_policy(&scene, &run, ());
}

#[test]
fn a_tree_that_was_moved_is_found_even_if_another_has_taken_its_place() {
    for (backend, mode) in BOTH
        .into_iter()
        .flat_map(|backend| [(backend, Mode::ReadOnly), (backend, Mode::WorkspaceWrite)])
    {
        let scene = Scene::new(backend, &["file", ".git/config"]);
        let (policy, untouched) = (scene.policy(|flags| flags.mode = Some(mode)), scene.clone());
        scene.run(&policy, backend);
        for scene in [&scene, &untouched] {
            scene.as_user().rename(&scene.workspace, &scene.at("drive/archive")).unwrap();
            scene.as_user().make_folder(&scene.workspace).unwrap();
        }
        scene.run(&policy, backend);
        scene.undo().unwrap();
        assert_restored(&scene, &untouched.descriptors(), (backend, mode));
    }
}

#[test]
fn a_root_behind_a_folder_that_cannot_be_listed_is_reached() {
    let scene = Scene::new(BackendName::Unelevated, &["closed/root/file"]);
    let policy = scene.policy(|flags| flags.writable_roots = vec!["closed/root".into()]);
    scene.edit(&scene.workspace.join("closed"), |list| *list = Descriptor::only([]));
    let before = scene.descriptors();
    scene.run(&policy, BackendName::Unelevated);
    scene.undo().unwrap();
    assert_restored(&scene, &before, ());
}

#[test]
fn an_entry_that_cannot_be_removed_is_named_and_stays_on_record() {
    let scene = Scene::new(BackendName::Unelevated, &["file"]);
    let (policy, file) = (scene.policy(|_| ()), scene.workspace.join("file"));
    let before = scene.descriptors();
    scene.run(&policy, BackendName::Unelevated);
    let granted = scene.descriptor(&file);
    scene.edit(&file, |list| {
        list.owner = Some(Sid::SYSTEM);
        list.add(&[Ace::deny(&scene.user, rights::WRITE_DAC, inherit::NONE)]);
    });
    let mut is_setup_removed = false;
    let remove_setup = || {
        is_setup_removed = true;
        Ok(())
    };
    let outcome = scene.with_acls(|manager| manager.undo_all(false, remove_setup));
    assert_refused(outcome, &["entries remain", "ws/file"]);
    assert!(is_setup_removed);
    scene.edit(&file, |list| *list = granted);
    scene.undo().unwrap();
    assert_restored(&scene, &before, ());
}

#[test]
fn it_leaves_another_user_of_the_same_workspace_working() {
    for backend in BOTH {
        let scene = Scene::with(backend, ON_DRIVE, Marks::Present, &["file", ".git/config"]);
        let other = Sid::example(1002);
        for path in scene.nearby() {
            scene.edit(&path, |list| {
                list.add(&[Ace::allow(&other, rights::WRITE_DAC, inherit::NONE)])
            });
        }
        let policy = scene.policy(|_| ());
        scene.run(&policy, backend);
        let mine = scene.descriptor(&scene.workspace.join(".git/config"));

        let theirs = scene.clone().into_other_users();
        if backend == BackendName::Elevated {
            theirs.set_up(&other, &SetupOptions::default()).unwrap();
        }
        theirs.run(&theirs.policy(|_| ()), backend);
        theirs.undo().unwrap();
        scene.world.disk.replace(theirs.world.disk.take());

        let left = scene.descriptor(&scene.workspace.join(".git/config"));
        assert!(
            mine.entries()
                .iter()
                .filter(|entry| entry.sid.is_synthetic())
                .all(|entry| left.has_like(entry))
        );
        assert_follows_policy(&scene, &scene.start(&policy, backend).unwrap(), backend);
    }
}

#[test]
fn the_users_own_denials_of_delete_child_are_kept() {
    let places = ["..", "", ".git", ".git/hooks", "plain", "../../Documents"];
    for (backend, marks) in variants() {
        for (place, flags) in
            places.iter().flat_map(|place| [0, inherit::FOLDERS].map(|flags| (place, flags)))
        {
            let scene = Scene::with(backend, IN_PROFILE, marks, &[".git/hooks/hook", "plain/"]);
            let folder = scene.workspace.join(place).canonicalize().unwrap();
            scene.edit(&folder, |list| {
                list.add(&[Ace::deny(&scene.user, rights::DELETE_CHILD, flags)])
            });
            match marks {
                Marks::Present => scene.world.disk.borrow_mut().propagate(&folder),
                Marks::Absent => {
                    let tree = scene.world.disk.borrow().tree(&folder);
                    for below in tree.iter().filter(|path| flags != 0 && path.is_dir()) {
                        scene.edit(below, |list| {
                            list.add(&[Ace::deny(&scene.user, rights::DELETE_CHILD, flags)])
                        });
                    }
                }
            }
            let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
            let run = scene.start(&policy, backend).unwrap();
            scene.audit(&run.plan, Intent::Edit);
            if run.plan.is_elevated {
                scene.grant_reading(&run.plan).unwrap();
            }
            scene.finish(run, &[]).unwrap();
            scene.undo().unwrap();
            assert_restored(&scene, &before, (backend, marks, place, flags));
        }
    }
}
