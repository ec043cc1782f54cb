//! A damaged journal blocks no run, and loses no record in silence.

use std::path::PathBuf;

use fastrand::Rng;
use hedgerow_policy::{BackendName, GitAccess};

use super::oracle::{assert_follows_policy, assert_restored};
use super::{assert_refused, cases};
use crate::acl::undo::Inventory;
use crate::file_system::{FileSystem, Intent, Shape};
use crate::model::files::BAD_SECTOR;
use crate::model::scene::{BOTH, Scene};
use crate::security::Descriptor;

impl Scene {
    /// The files on one of the journal's shelves.
    pub(super) fn shelf(&self, name: &str) -> Vec<PathBuf> {
        self.world.disk.borrow().tree(&self.journal_folder().join(name)).split_off(1)
    }

    fn damaged_records(&self) -> Vec<PathBuf> {
        self.with_acls(|manager| Inventory::take(manager.journal).unwrap().damaged)
    }
}

fn damage(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    let place = random.usize(..bytes.len());
    match random.u8(..5) {
        0 => bytes.truncate(place),
        1 => bytes.fill(0),
        2 => {
            return String::from_utf8(bytes)
                .unwrap()
                .replace("\"version\": 1", "\"version\": 2")
                .into();
        }
        _ => bytes[place] ^= 1 << random.u8(..3),
    }
    bytes
}

#[test]
fn any_damage_is_repaired_by_a_run_or_named_by_uninstall() {
    for backend in BOTH {
        let crashed = Scene::new(backend, &[".git/config", "secret/key"]);
        let policy = crashed.policy(|flags| {
            flags.hide.extend((backend == BackendName::Elevated).then(|| "secret".into()))
        });
        let (plan, before) = (crashed.plan(&policy, backend).unwrap(), crashed.descriptors());
        drop(crashed.launch(plan.clone()).unwrap());
        let files = ["grants", "leases", "runs"].map(|name| crashed.shelf(name)).concat();
        let mut refusals = 0;
        for seed in cases(60) {
            let (scene, random) = (crashed.clone(), &mut Rng::with_seed(seed));
            let file = random.choice(&files).unwrap();
            scene.overwrite(file, &damage(scene.as_user().read(file).unwrap(), random));

            let at_once = scene.clone();
            match at_once.undo() {
                Ok(()) => assert_restored(&at_once, &before, (backend, seed)),
                refusal => {
                    assert_refused(refusal, &[file.to_str().unwrap(), "damaged"]);
                    assert_eq!(at_once.damaged_records(), [file.as_path()]);
                    refusals += 1;
                }
            }

            let was_damaged = !scene.damaged_records().is_empty();
            let run = scene.launch(plan.clone()).unwrap();
            assert_follows_policy(&scene, &run, (backend, seed));
            assert!(scene.has_said("damaged") || !was_damaged, "{backend} {seed}");
            scene.finish(run, &[]).unwrap();
            scene.undo().unwrap();
            assert_restored(&scene, &before, (backend, seed));
        }
        assert!(refusals > 20, "{refusals}");
    }
}

#[test]
fn a_record_that_cannot_be_read_is_rebuilt() {
    let scene = Scene::new(BackendName::Unelevated, &["file"]);
    let policy = scene.policy(|_| ());
    scene.run(&policy, BackendName::Unelevated);
    scene.edit(&scene.shelf("grants")[0], |list| *list = Descriptor::only([]));
    scene.overwrite(&scene.shelf("grants")[1], BAD_SECTOR);
    assert_eq!(scene.damaged_records().len(), 2);
    scene.run(&policy, BackendName::Unelevated);
    assert!(scene.has_said("rebuilding") && scene.damaged_records().is_empty());
}

#[test]
fn after_the_journal_is_deleted_one_run_lets_uninstall_find_every_policys_entries() {
    for backend in BOTH {
        let scene = Scene::new(backend, &[".git/HEAD", ".git/config", "deploy/key"]);
        let earlier = scene.policy(|flags| {
            (flags.git, flags.protect) = (Some(GitAccess::Commit), vec!["deploy".into()])
        });
        let (later, before) = (scene.policy(|_| ()), scene.descriptors());
        scene.run(&earlier, backend);
        scene.shelf("grants").iter().for_each(|file| scene.as_user().remove(file).unwrap());

        let run = scene.start(&later, backend).unwrap();
        assert_follows_policy(&scene, &run, backend);
        scene.finish(run, &[]).unwrap();
        scene.undo().unwrap();
        assert_restored(&scene, &before, backend);
    }
}

#[test]
fn a_damaged_note_of_a_dead_run_is_reported_and_its_files_are_still_reclaimed() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (policy, made) = (scene.policy(|_| ()), scene.workspace.join("made"));
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    scene.as_command(&run).create(&made, Shape::File, None).unwrap();
    drop(run);
    scene.overwrite(&scene.shelf("runs")[0], b"{");

    scene.run(&policy, BackendName::Elevated);
    assert!(scene.has_said("is damaged") && scene.shelf("runs").is_empty());
    assert_eq!(scene.descriptor(&made).owner, Some(scene.user.clone()));
}

#[test]
fn doctor_lifts_a_hide_whose_record_is_damaged() {
    let scene = Scene::new(BackendName::Elevated, &[".env"]);
    let [hiding, plain] =
        [vec![".env".into()], vec![]].map(|paths| scene.policy(|flags| flags.hide = paths));
    drop(scene.start(&hiding, BackendName::Elevated).unwrap());
    scene.overwrite(&scene.shelf("leases")[0], b"");

    let (run, file) =
        (scene.start(&plain, BackendName::Elevated).unwrap(), scene.workspace.join(".env"));
    assert!(!scene.can_read(&run, &file));
    assert_eq!(scene.audit(&run.plan, Intent::Edit), [file]);
    assert_follows_policy(&scene, &run, ());
}
