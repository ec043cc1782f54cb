//! No grant reaches a file's other names.

use std::path::{Path, PathBuf};

use hedgerow_policy::BackendName;

use super::oracle::{assert_follows_policy, assert_restored};
use super::{assert_refused, variants};
use crate::file_system::{FileSystem, Intent};
use crate::model::scene::{IN_PROFILE, Marks, Run, Scene};

const LINKED: [&str; 2] = ["node_modules/a/index.js", ".venv/Lib/site-packages/b.py"];

impl Scene {
    /// Links a new file of a package store to `name` in the workspace.
    fn link_from_store(&self, name: &str) -> (PathBuf, PathBuf) {
        let stored = self.home.join("AppData/Local/store").join(name.replace('/', "-"));
        let linked = self.workspace.join(name);
        self.add(&stored);
        self.overwrite(&stored, name.as_bytes());
        self.add(&linked.parent().unwrap().join(""));
        self.world.disk.borrow_mut().hard_link(&stored, &linked);
        (stored, linked)
    }

    /// Without setup, the user's delete-child reaches anywhere.
    fn can_change(&self, run: &Run, path: &Path) -> bool {
        self.can_write(run, path) || (run.plan.is_elevated && self.can_delete(run, path))
    }
}

#[test]
fn dependencies_get_copies_and_their_store_is_untouched() {
    for (backend, marks) in variants() {
        let scene = Scene::with(backend, IN_PROFILE, marks, &[]);
        let links = LINKED.map(|name| scene.link_from_store(name));
        let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
        let run = scene.start(&policy, backend).unwrap();
        assert!(scene.has_said("copying 2 files"));
        assert_follows_policy(&scene, &run, (backend, marks));
        scene.world.disk.borrow_mut().propagate(&scene.workspace);
        for ((stored, linked), name) in links.iter().zip(LINKED) {
            assert_eq!(scene.descriptor(stored), before[stored]);
            assert_eq!(scene.as_user().read(linked).unwrap(), name.as_bytes());
        }
    }
}

#[test]
fn any_other_link_is_kept_readable_and_unchangeable_even_after_propagation() {
    for (backend, marks) in variants() {
        let scene = Scene::with(backend, IN_PROFILE, marks, &["file"]);
        let (stored, linked) = scene.link_from_store("gitconfig");
        let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
        let run = scene.start(&policy, backend).unwrap();
        assert!(scene.has_said("gitconfig (1 in all) has a hard link outside"));
        assert!(scene.can_read(&run, &linked) && !scene.can_change(&run, &stored));
        assert!(scene.audit(&run.plan, Intent::Inspect).is_empty());

        let edited = scene.clone();
        let (later, _) = edited.link_from_store("later");
        edited.world.disk.borrow_mut().propagate(&scene.workspace);
        assert!(!edited.can_change(&run, &stored), "{backend} {marks:?}");
        assert!(edited.can_write(&run, &later), "the control, and the declared limit");
        edited.audit(&run.plan, Intent::Edit);
        assert!(!edited.can_change(&run, &later));

        scene.finish(run, &[]).unwrap();
        scene.undo().unwrap();
        assert_restored(&scene, &before, (backend, marks));
    }
}

#[test]
fn links_within_a_root_stay_linked_and_writable() {
    for (backend, marks) in variants() {
        let scene = Scene::with(backend, IN_PROFILE, marks, &["target/deps/app"]);
        let [built, linked] = ["target/deps/app", "app"].map(|name| scene.workspace.join(name));
        scene.world.disk.borrow_mut().hard_link(&built, &linked);
        let policy = scene.policy(|_| ());
        assert_follows_policy(&scene, &scene.start(&policy, backend).unwrap(), (backend, marks));
        assert!(scene.as_user().inspect(&built).unwrap().0.has_other_names());
    }
}

#[test]
fn a_store_that_version_1_made_writable_is_closed_by_the_next_run() {
    for (backend, marks) in variants() {
        let scene = Scene::with(backend, IN_PROFILE, marks, &[]);
        let policy = scene.policy(|_| ());
        scene.run(&policy, backend);
        let (stored, _) = scene.link_from_store(LINKED[0]);
        scene.world.disk.borrow_mut().propagate(&scene.workspace);
        assert!(scene.can_write(&scene.start(&policy, backend).unwrap(), &stored), "the control");
        for file in scene.shelf("grants") {
            let text = String::from_utf8(scene.as_user().read(&file).unwrap()).unwrap();
            scene.overwrite(&file, text.replace(",\n  \"guards_hard_links\": true", "").as_bytes());
        }
        assert_follows_policy(&scene, &scene.start(&policy, backend).unwrap(), (backend, marks));
    }
}

#[test]
fn doctor_finds_and_copies_what_was_installed_outside_since() {
    let scene = Scene::with(BackendName::Elevated, IN_PROFILE, Marks::Present, &[]);
    let policy = scene.policy(|_| ());
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    let (_, linked) = scene.link_from_store(LINKED[0]);
    for intent in [Intent::Inspect, Intent::Edit] {
        assert!(!scene.can_write(&run, &linked));
        assert_eq!(scene.audit(&run.plan, intent), [linked.as_path()]);
    }
    assert_follows_policy(&scene, &run, ());
}

#[test]
fn a_linked_file_is_refused_as_a_root() {
    let scene = Scene::new(BackendName::Unelevated, &[]);
    let (stored, _) = scene.link_from_store("file");
    let policy = scene.policy(|flags| flags.writable_roots = vec![stored]);
    assert_refused(scene.start(&policy, BackendName::Unelevated), &["has a hard link", "a copy"]);
}
