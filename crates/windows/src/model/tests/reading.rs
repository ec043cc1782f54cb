//! Read grants in the background.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use hedgerow_policy::BackendName;

use super::oracle::{assert_follows_policy, assert_restored};
use crate::acl::Granter;
use crate::acl::reading::{self, Progress};
use crate::file_system::{Locking, Volume};
use crate::model::scene::{IN_PROFILE, Marks, Scene};
use crate::security::{Ace, Descriptor, inherit, rights};

const READABLE: [&str; 7] = [
    ".cargo/bin/cargo.exe",
    ".config/git/config",
    ".gitconfig",
    "AppData/Local/Programs/Python/python.exe",
    "AppData/Local/Tool/bin/tool.exe",
    "Documents/note",
    "src/sibling/file",
];
const UNREADABLE: [&str; 9] = [
    ".cargo/credentials.toml",
    ".config/gh/hosts.yml",
    ".ssh/id",
    "AppData/Local/Browser/cookies",
    "AppData/Local/Temp/file",
    "AppData/Local/Tool/data",
    "AppData/Local/state/hedgerow",
    "Documents/private.pem",
    "NTUSER.DAT",
];

fn profile(marks: Marks) -> Scene {
    let scene = Scene::with(BackendName::Elevated, IN_PROFILE, marks, &[]);
    let paths = READABLE.iter().chain(&UNREADABLE).map(|path| scene.home.join(path));
    paths.filter(|path| !path.exists()).for_each(|path| scene.add(&path));
    let users_alone = Descriptor::only([Ace::allow(&scene.user, rights::ALL, inherit::NONE)]);
    scene.edit(&scene.home.join("Documents/private.pem"), |list| *list = users_alone);
    scene
}

fn progress(scene: &Scene) -> Progress {
    scene.with_acls(|manager| reading::progress(manager.journal).unwrap_or_default())
}

#[track_caller]
fn assert_granted(scene: &Scene, case: impl std::fmt::Debug) {
    for (paths, is_readable) in [(&READABLE[..], true), (&UNREADABLE, false)] {
        for path in paths.iter().map(|path| scene.home.join(path)) {
            assert_eq!(
                scene.accounts_may(rights::READ_DATA, &path),
                is_readable,
                "{case:?} {path:?}"
            );
            assert!(!scene.accounts_may(rights::WRITE_DATA, &path));
        }
    }
}

#[test]
fn tools_and_settings_become_readable_and_secrets_do_not() {
    for marks in Marks::BOTH {
        let scene = profile(marks);
        let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
        let run = scene.start(&policy, BackendName::Elevated).unwrap();
        assert!(!scene.can_read(&run, &scene.home.join(READABLE[0])));
        scene.grant_reading(&run.plan).unwrap();
        assert_granted(&scene, marks);
        assert_follows_policy(&scene, &run, marks);
        let Progress { done, total, skipped, .. } = progress(&scene);
        assert!(done == total && total > 10 && skipped.is_empty(), "{done} {total} {skipped:?}");

        let after = scene.descriptors();
        let is_changed = |path: &&PathBuf| after[*path] != before[*path];
        assert!(before.keys().filter(is_changed).all(|path| path.starts_with(&scene.home)));
        let mut on_profile = after[&scene.home]
            .entries()
            .iter()
            .filter(|entry| !before[&scene.home].has_like(entry));
        assert!(on_profile.all(|entry| !entry.is_inheritable()));
        assert!(!is_changed(&&scene.home.join("AppData/Local/Temp")));

        scene.finish(run, &[]).unwrap();
        scene.undo().unwrap();
        assert_restored(&scene, &before, marks);
    }
}

#[test]
fn a_finished_task_starts_no_worker_until_the_profile_has_a_new_child() {
    let scene = profile(Marks::Present);
    let policy = scene.policy(|_| ());
    let plan = scene.plan(&policy, BackendName::Elevated).unwrap();
    scene.grant_reading(&plan).unwrap();
    scene.world.expect(None);
    scene.grant_reading(&plan).unwrap();
    assert_eq!(scene.world.changes(), 0);

    let new = scene.home.join(".deno/deno.exe");
    scene.add(&new);
    scene.grant_reading(&plan).unwrap();
    assert!(scene.accounts_may(rights::READ_DATA, &new));
    assert_eq!(scene.world.acl_writes.get(), 2);
}

#[test]
fn work_that_was_cut_short_anywhere_is_resumed_or_undone() {
    let scene = profile(Marks::Present);
    let policy = scene.policy(|_| ());
    let (plan, before) = (scene.plan(&policy, BackendName::Elevated).unwrap(), scene.descriptors());
    let granted: BTreeMap<_, _> = {
        let whole = scene.clone();
        whole.grant_reading(&plan).unwrap();
        whole.descriptors()
    };
    let works = |scene: &Scene| {
        let is_done = scene.grant_reading(&plan).is_ok();
        let is_exposed =
            |path: &&str| scene.accounts_may(rights::READ_DATA, &scene.home.join(path));
        assert!(!UNREADABLE.iter().any(is_exposed));
        is_done
    };
    scene.at_every_fault(works, |scene, fault| {
        let undone = scene.clone();
        undone.undo().unwrap();
        assert_restored(&undone, &before, fault);

        // What a single failure made it pass over waits for the next round.
        scene.hour.set(u64::from(!progress(&scene).skipped.is_empty()));
        scene.grant_reading(&plan).unwrap();
        assert!(scene.descriptors() == granted, "{fault:?}");
    });
}

#[test]
fn a_command_starts_while_the_worker_is_busy() {
    let scene = profile(Marks::Present);
    let policy = scene.policy(|_| ());
    // The model fails a test that would wait for a lock.
    let _worker =
        scene.with_acls(|manager| manager.journal.lock("reading", Locking::Exclusive)).unwrap();
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    scene.grant_reading(&run.plan).unwrap();
    assert!(scene.with_acls(|manager| reading::is_working(manager.journal)).unwrap());
    assert_eq!(progress(&scene).done, 0);
    assert_follows_policy(&scene, &run, ());
}

#[test]
fn tools_are_readable_before_the_worker_has_come_to_anything() {
    let scene = profile(Marks::Present);
    let more = ["AppData/Roaming/npm/npm.ps1", ".rustup/toolchains/rustc.exe", ".gitconfig-work"];
    more.iter().for_each(|path| scene.add(&scene.home.join(path)));
    let policy = scene.policy(|_| ());
    let (plan, before) = (scene.plan(&policy, BackendName::Elevated).unwrap(), scene.descriptors());
    let can_read = |path: &&str| scene.accounts_may(rights::READ_DATA, &scene.home.join(path));
    let tools = [&READABLE[1..5], &more].concat();
    assert!(!tools.iter().any(can_read));

    let grant_tools = || {
        scene.with_acls(|acls| {
            let _worker = acls.journal.lock("reading", Locking::Exclusive).unwrap();
            let granter = Granter { journal: acls.journal, who: acls.enrolled, progress: &|_| () };
            reading::Task::new(acls.journal.fs, &plan, &[], 0).grant_tools(&granter);
        });
    };
    grant_tools();
    assert!(tools.iter().all(can_read));
    assert!(!UNREADABLE.iter().chain(&["Documents/note"]).any(can_read));
    scene.world.expect(None);
    grant_tools();
    assert_eq!(scene.world.changes(), 0);
    scene.undo().unwrap();
    assert_restored(&scene, &before, ());
}

#[test]
fn what_cannot_be_granted_is_passed_over_and_shown() {
    let scene = profile(Marks::Present);
    let [cloud, foreign] = ["Cloud", "foreign"].map(|name| scene.home.join(name));
    [&cloud, &foreign].iter().for_each(|folder| scene.add(&folder.join("file")));
    scene.world.disk.borrow_mut().volumes.push((cloud.clone(), Volume::WithoutAcls));
    scene.edit(&foreign, |list| {
        *list = Descriptor::only([Ace::allow(&scene.user, rights::MODIFY, 0)])
    });
    let policy = scene.policy(|_| ());
    scene.grant_reading(&scene.plan(&policy, BackendName::Elevated).unwrap()).unwrap();
    assert_eq!(progress(&scene).skipped, [cloud, foreign].map(|path| path.display().to_string()));
    assert_granted(&scene, ());
}

#[test]
fn a_damaged_task_is_posted_again() {
    let scene = profile(Marks::Present);
    let policy = scene.policy(|_| ());
    for name in ["reading.json", "reading-progress.json"] {
        scene.add(&scene.journal_folder().join(name));
    }
    scene.grant_reading(&scene.plan(&policy, BackendName::Elevated).unwrap()).unwrap();
    assert_granted(&scene, ());
}

#[test]
fn only_the_top_of_a_system_folder_is_looked_at() {
    let scene = profile(Marks::Present);
    let (system, policy) = (scene.at("Program Files"), scene.policy(|_| ()));
    let users_alone = Descriptor::only([Ace::allow(&scene.user, rights::ALL, inherit::TREE)]);
    scene.edit(&system.join("Hedgerow"), |list| *list = users_alone.for_child(true, &scene.user));
    scene.edit(&system, |list| *list = users_alone);
    let inside = scene.descriptor(&system.join("Hedgerow"));
    scene.grant_reading(&scene.plan(&policy, BackendName::Elevated).unwrap()).unwrap();
    assert!(scene.accounts_may(rights::READ_DATA, &system));
    assert_eq!(scene.descriptor(&system.join("Hedgerow")), inside);
}

#[test]
fn every_stop_on_the_way_through_a_linked_path_entry_opens_before_the_command_starts() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let at = |path: &str| scene.home.join("AppData").join(path);
    for path in ["Roaming/manager/v20/bin/node.exe", "Roaming/manager/aliases/", "Local/Tool/data"]
    {
        scene.add(&at(path));
    }
    scene.link(&at("Local/Tool/bin"), &at("Roaming/manager/aliases/default/bin"));
    scene.link(&at("Roaming/manager/aliases/default"), "../v20".as_ref());
    let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
    let stops = [
        "Local/Tool",
        "Local/Tool/bin",
        "Roaming",
        "Roaming/manager/aliases/default",
        "Roaming/manager/v20",
    ];
    let are_open =
        |scene: &Scene| stops.map(|stop| scene.accounts_may(rights::READ_AND_EXECUTE, &at(stop)));
    assert_eq!(are_open(&scene), [false; 5]);

    let in_background = scene.clone();
    in_background.grant_reading(&scene.plan(&policy, BackendName::Elevated).unwrap()).unwrap();
    assert!(in_background.accounts_may(rights::READ_DATA, &at("Roaming/manager/v20/bin/node.exe")));
    scene.run(&policy, BackendName::Elevated);
    for scene in [scene.clone(), in_background] {
        assert_eq!(are_open(&scene), [true; 5]);
        assert!(!scene.accounts_may(rights::READ_DATA, &at("Local/Tool/data")));
        scene.undo().unwrap();
        assert_restored(&scene, &before, ());
    }
}

#[test]
fn a_path_entry_that_a_command_could_have_redirected_opens_nothing() {
    let scene =
        Scene::with(BackendName::Elevated, "Users/me/AppData/Local/Tool", Marks::Present, &[]);
    let private = scene.home.join("AppData/Roaming/mail/inbox");
    scene.add(&private);
    scene.link(&scene.workspace.join("bin"), private.parent().unwrap());
    let policy = scene.policy(|_| ());
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    scene.grant_reading(&run.plan).unwrap();
    assert!(private.ancestors().take(2).all(|path| !scene.accounts_may(rights::READ_DATA, path)));
}

#[test]
fn the_worker_stops_in_the_middle_of_a_tree_and_resumes_later() {
    let scene = Rc::new(profile(Marks::Present));
    scene.fill(&scene.home.join("AppData/Local/Tool/bin"), 20_000);
    let policy = scene.policy(|_| ());
    let plan = scene.plan(&policy, BackendName::Elevated).unwrap();
    let (same, stopper) = (Rc::downgrade(&scene), Rc::new(std::cell::Cell::new(None)));
    let held = Rc::clone(&stopper);
    let ask_to_stop = move || {
        let scene = same.upgrade().unwrap();
        held.set(
            scene.with_acls(|acls| acls.journal.lock("stop-reading", Locking::Exclusive)).ok(),
        );
    };
    scene.world.expect(None);
    scene.world.interlude.replace(Some((20, Rc::new(ask_to_stop))));
    scene.grant_reading(&plan).unwrap();
    let edited = scene.world.acl_writes.get();
    assert!((200..19_000).contains(&edited), "{edited}");

    drop(stopper.take());
    scene.grant_reading(&plan).unwrap();
    assert!(scene.world.acl_writes.get() > 20_000 && progress(&scene).skipped.is_empty());
    assert_granted(&scene, ());
}
