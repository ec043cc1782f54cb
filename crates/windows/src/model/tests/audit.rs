//! What `doctor` finds, and what `doctor --fix` repairs.

use hedgerow_policy::{BackendName, Mode};

use super::oracle::{assert_follows_policy, assert_restored, wrong_changes};
use super::{each_scene, variants};
use crate::acl::audit::open_folders;
use crate::file_system::{FileSystem, Intent};
use crate::model::scene::{IN_PROFILE, Marks, ON_DRIVE, Scene};
use crate::security::{Ace, Descriptor, Sid, inherit, rights};

#[test]
fn it_finds_and_repairs_exactly_what_was_moved_or_has_its_own_list() {
    for (backend, marks) in variants() {
        let files = ["fine", "own/file", "to-git", ".git/config", ".git/from-git"];
        let scene = Scene::with(backend, IN_PROFILE, marks, &files);
        let (at, policy) = (|name| scene.workspace.join(name), scene.policy(|_| ()));
        let users_alone = Descriptor::only([Ace::allow(&scene.user, rights::ALL, inherit::TREE)]);
        scene.edit(&at("own"), |list| *list = users_alone);
        scene.add(&policy.temp.join("from-temp"));
        let (untouched, run) = (scene.clone(), scene.start(&policy, backend).unwrap());
        for (from, to) in [
            (scene.home.join("Documents"), "moved-in"),
            (policy.temp.join("from-temp"), "from-temp"),
            (at(".git/from-git"), "from-git"),
            (at("to-git"), ".git/to-git"),
        ] {
            [&scene, &untouched]
                .iter()
                .for_each(|scene| scene.as_user().rename(&from, &at(to)).unwrap());
        }
        assert!(
            scene.can_write(&run, &at(".git/to-git")) && !scene.can_write(&run, &at("moved-in"))
        );

        let wrong = [
            ".git/to-git",
            "from-git",
            "from-temp",
            "moved-in",
            "moved-in/note",
            "own",
            "own/file",
        ]
        .map(at);
        scene.world.expect(None);
        assert_eq!(scene.audit(&run.plan, Intent::Inspect), wrong, "{backend} {marks:?}");
        assert_eq!(scene.world.changes(), 0);
        assert_eq!(scene.audit(&run.plan, Intent::Edit), wrong);
        assert_eq!(scene.world.acl_writes.get(), wrong.len());
        assert!(scene.audit(&run.plan, Intent::Inspect).is_empty());
        assert_follows_policy(&scene, &run, (backend, marks));
        scene.finish(run, &[]).unwrap();

        let read_only = scene.policy(|flags| flags.mode = Some(Mode::ReadOnly));
        assert_follows_policy(&scene, &scene.start(&read_only, backend).unwrap(), (backend, marks));
        scene.undo().unwrap();
        assert_restored(&scene, &untouched.descriptors(), (backend, marks));
    }
}

#[test]
fn it_finds_nothing_in_trees_that_only_runs_have_touched() {
    each_scene(8, |scene, backend, random, case| {
        let policies = [(); 2].map(|()| scene.generate_policy(backend, random));
        scene.run(&policies[0], backend);
        let run = scene.start(&policies[1], backend).unwrap();
        assert_eq!(
            scene.audit(&run.plan, Intent::Inspect),
            [""; 0].map(std::path::PathBuf::from),
            "{case:?}"
        );
    });
}

#[test]
fn after_any_moves_in_the_workspace_a_fix_makes_the_token_follow_its_policy() {
    each_scene(8, |scene, backend, random, case| {
        let policy = scene.policy(|_| ());
        scene.run(&policy, backend);
        for number in 0..5 {
            let [from, into] = [(); 2].map(|()| random.choice(scene.nearby()).unwrap());
            let is_named = policy.paths.iter().any(|rule| rule.path.starts_with(&from));
            if !is_named && !into.starts_with(&from) && into.starts_with(&scene.workspace) {
                let _ = scene.as_user().rename(&from, &into.join(format!("moved{number}")));
            }
        }
        let run = scene.start(&policy, backend).unwrap();
        let is_wrong = !wrong_changes(&scene, &run).is_empty();
        assert!(!scene.audit(&run.plan, Intent::Edit).is_empty() || !is_wrong, "{case:?}");
        assert_follows_policy(&scene, &run, case);
    });
}

#[test]
fn a_fix_makes_moved_files_readable_in_a_read_only_workspace() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (policy, moved) =
        (scene.policy(|flags| flags.mode = Some(Mode::ReadOnly)), scene.workspace.join("note"));
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    scene.as_user().rename(&scene.home.join("Documents/note"), &moved).unwrap();
    assert!(!scene.can_read(&run, &moved));
    assert_eq!(scene.audit(&run.plan, Intent::Edit), [moved]);
    assert_follows_policy(&scene, &run, ());
}

#[test]
fn a_fix_grants_nothing_through_a_link_of_either_kind() {
    let scene = Scene::new(BackendName::Unelevated, &[]);
    let (policy, outside) = (scene.policy(|_| ()), scene.home.join("Documents/note"));
    let run = scene.start(&policy, BackendName::Unelevated).unwrap();
    scene.world.disk.borrow_mut().hard_link(&outside, &scene.workspace.join("hard"));
    scene.link(&scene.workspace.join("junction"), &scene.home.join("Documents"));
    assert!(scene.audit(&run.plan, Intent::Edit).is_empty());
    assert!(!scene.can_write(&run, &outside));
}

#[test]
fn it_lists_the_nearby_folders_that_everyone_can_write() {
    let scene = Scene::with(BackendName::Unelevated, ON_DRIVE, Marks::Present, &[]);
    let names =
        ["drive/listless/", "drive/open/", "drive/shut/", "Users/other/far/", "Users/other/named/"];
    names.iter().for_each(|name| scene.add(&scene.at(name)));
    let [listless, open, _, far, named] = names.map(|name| scene.at(name.trim_end_matches('/')));
    scene.edit(&listless, |list| list.dacl = None);
    for folder in [&open, &far, &named] {
        scene.edit(folder, |list| {
            list.add(&[Ace::allow(&Sid::EVERYONE, rights::MODIFY, inherit::TREE)])
        });
    }
    let found = open_folders(&scene.as_user(), &scene.workspace, std::slice::from_ref(&named));
    assert_eq!(found, [named, listless, open]);
}

#[test]
fn the_next_run_frees_a_folder_that_is_no_longer_a_repository() {
    for (backend, marks) in variants() {
        let files = ["former/.git/HEAD", "former/src/file", "kept/.git/HEAD"];
        let scene = Scene::with(backend, IN_PROFILE, marks, &files);
        let (at, untouched) = (|name| scene.workspace.join(name), scene.clone());
        let policy = scene.policy(|_| ());
        let run = scene.start(&policy, backend).unwrap();
        assert!(!scene.can_delete(&run, &at("former")));
        scene.finish(run, &[]).unwrap();
        let (git, history) = (at("former/.git"), at("former/history"));
        std::fs::rename(&git, &history).unwrap();
        [&scene, &untouched].iter().for_each(|it| it.as_user().rename(&git, &history).unwrap());

        let policy = scene.policy(|_| ());
        let run = scene.start(&policy, backend).unwrap();
        assert!(scene.can_delete(&run, &at("former")) && !scene.can_delete(&run, &at("kept")));
        assert_follows_policy(&scene, &run, (backend, marks));
        scene.finish(run, &[]).unwrap();
        scene.undo().unwrap();
        for folder in ["former", "former/history/HEAD", "kept"].map(at) {
            assert_eq!(scene.descriptor(&folder), untouched.descriptor(&folder));
        }
    }
}
