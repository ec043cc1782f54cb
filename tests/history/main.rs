//! Snapshots and undo with no sandbox around them, on every system. The journal needs a supervisor,
//! so its tests are those of the command line.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod generated;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hedgerow_history::{
    Choice, Outcome, Recorded, Recorder, Reversal, Scope, Session, Store, UndoOptions,
};
use hedgerow_policy::history::Terms;
use hedgerow_policy::{Folders, HistoryMethod};
use hedgerow_testkit::{ScratchHome, with};

use self::generated::{Call, calls, tree};

struct Scene {
    home: ScratchHome,
    top: PathBuf,
    store: Store,
    terms: Terms,
    scope: Scope,
}

impl Scene {
    fn new() -> Self {
        let home = ScratchHome::new();
        let (top, folders) =
            (home.path("ws"), Folders::from_environment(&home.variables()).unwrap());
        let terms = Terms {
            method: HistoryMethod::Snapshot,
            max_size: 1 << 30,
            max_age: Duration::from_secs(3600),
        };
        Self {
            store: Store::of(&folders, &top),
            scope: Scope::new([("".into(), true)]),
            home,
            top,
            terms,
        }
    }

    fn begin(&self) -> Recorder {
        let scope = self.scope.clone();
        let mut recorder = Recorder::new(self.store.clone(), || scope, self.terms, Vec::new());
        recorder.take_snapshot(&|_| {});
        recorder
    }

    fn run(&self, work: impl FnOnce()) -> Recorded {
        let recorder = self.begin();
        work();
        recorder.finish(Outcome::default())
    }

    fn session(&self) -> Session {
        Session::open(&self.store).unwrap()
    }

    fn undo(&self) -> Reversal {
        self.session().undo(&Choice::Latest, &[], UndoOptions::default()).unwrap()
    }

    fn redo(&self) -> Reversal {
        self.session().redo(UndoOptions::default()).unwrap()
    }

    fn remove(&self, name: &str) {
        let path = self.top.join(name);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
    }

    fn stored_bytes(&self) -> u64 {
        let entries = self.store.folder().join("contents").read_dir().unwrap();
        entries.map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
    }
}

#[track_caller]
fn kept_in_full(recorded: Recorded) {
    assert!(recorded.problem.is_none(), "{recorded:?}");
}

fn make(call: &Call, top: &Path) -> io::Result<()> {
    let inside = |path: &str| PathBuf::from_iter(top.join(path).components());
    let (path, other, text) = (inside(&call.path), inside(&call.other), call.text.as_bytes());
    match call.verb {
        "mkdir" => fs::create_dir(path),
        "write" => fs::write(path, text),
        "append" => File::options().append(true).open(path)?.write_all(text),
        "overwrite" => File::options().write(true).open(path)?.write_all(text),
        "truncate" => File::options().write(true).open(path)?.set_len(3),
        "unlink" => fs::remove_file(path),
        "rmdir" => fs::remove_dir(path),
        "rmtree" => fs::remove_dir_all(path),
        "rename" => fs::rename(path, other),
        #[cfg(unix)]
        "symlink" => std::os::unix::fs::symlink(&call.other, path),
        #[cfg(unix)]
        "link" => fs::hard_link(other, path),
        #[cfg(unix)]
        "chmod" => {
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(call.mode))
        }
        #[cfg(windows)]
        "chmod" if path.is_file() => {
            let mut permissions = path.metadata()?.permissions();
            permissions.set_readonly(call.mode & 0o200 == 0);
            fs::set_permissions(path, permissions)
        }
        _ => Ok(()),
    }
}

#[test]
fn undo_gives_back_the_first_tree_and_redo_the_second() {
    let mut changed = 0;
    let seeds = if cfg!(windows) { 5 } else { 40 };
    for seed in 0..seeds {
        let (scene, random) = (Scene::new(), &mut fastrand::Rng::with_seed(seed));
        let make_all =
            |calls: Vec<Call>| calls.iter().for_each(|call| drop(make(call, &scene.top)));
        make_all(calls(random, 40, true));
        let first = tree(&scene.top);
        kept_in_full(scene.run(|| make_all(calls(random, 40, false))));
        let second = tree(&scene.top);
        changed += u64::from(first != second);
        for _ in 0..2 {
            let undone = scene.undo();
            assert!(undone.is_complete(), "seed {seed}: {undone:?}");
            assert_eq!(tree(&scene.top), first, "seed {seed}");
            let redone = scene.redo();
            assert!(redone.is_complete(), "seed {seed}: {redone:?}");
            assert_eq!(tree(&scene.top), second, "seed {seed}");
        }
    }
    assert!(changed > seeds / 2, "only {changed} sequences changed anything");
}

#[test]
fn later_work_is_a_conflict_and_force_keeps_it() {
    let scene = Scene::new();
    let write_both =
        |text: &str| ["ws/a", "ws/b"].iter().for_each(|path| scene.home.write(path, text));
    write_both("one");
    scene.run(|| write_both("two"));
    scene.home.write("ws/a", "own");
    assert_eq!(scene.undo().conflicts, [Path::new("a")]);
    assert_eq!([scene.home.read("ws/a"), scene.home.read("ws/b")], ["own", "one"]);
    let forced = with!(UndoOptions::default(), force = true);
    assert!(scene.session().undo(&Choice::Latest, &[], forced).unwrap().is_complete());
    assert_eq!(scene.home.read("ws/a"), "one");
    scene.redo();
    assert_eq!(scene.home.read("ws/a"), "own");
}

#[test]
fn force_keeps_a_folder_that_has_taken_a_files_place() {
    let scene = Scene::new();
    scene.home.write("ws/a", "one");
    scene.run(|| scene.remove("a"));
    scene.home.write("ws/a/b/c", "own");
    assert_eq!(scene.undo().conflicts, [Path::new("a")]);
    let forced = with!(UndoOptions::default(), force = true);
    assert!(scene.session().undo(&Choice::Latest, &[], forced).unwrap().is_complete());
    assert_eq!(scene.home.read("ws/a"), "one");
    scene.redo();
    assert_eq!(scene.home.read("ws/a/b/c"), "own");
}

#[test]
fn a_version_that_only_an_overlapping_run_saw_comes_back() {
    for outlasts_the_other in [false, true] {
        let scene = Scene::new();
        scene.home.write("ws/a", "first");
        let one = scene.begin();
        scene.home.write("ws/a", "stashed");
        let two = scene.begin();
        if outlasts_the_other {
            scene.remove("a");
            two.finish(Outcome::default());
            scene.home.write("ws/a", "first");
            assert!(one.finish(Outcome::default()).summary.is_empty());
        } else {
            scene.home.write("ws/a", "first");
            assert!(one.finish(Outcome::default()).summary.is_empty());
            scene.remove("a");
            two.finish(Outcome::default());
        }
        let options = with!(UndoOptions::default(), force = outlasts_the_other);
        scene.session().undo(&Choice::Since(0), &[], options).unwrap();
        assert_eq!(scene.home.read("ws/a"), "first");
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_one_run_put_back_and_another_then_deleted_comes_back() {
    use hedgerow_policy::history::{Notice, Touch};

    // The second run takes the path for its own, and so gives no notice of deleting it.
    for taken_for_new in ["b/a", "b"] {
        let scene = Scene::new();
        scene.home.write("ws/b/a", "first");
        let hearing = |notice| {
            let scope = scene.scope.clone();
            let mut recorder = Recorder::new(scene.store.clone(), || scope, scene.terms, vec![]);
            recorder.hear(&[notice]);
            recorder
        };
        let one = hearing(Notice::Existing("b".into(), Touch::Move));
        let mut two = hearing(Notice::New(taken_for_new.into()));
        assert!(one.finish(Outcome::default()).summary.is_empty());
        scene.remove("b/a");
        scene.home.write("ws/other", "");
        two.hear(&[Notice::New("other".into())]);
        two.finish(Outcome::default());

        let undo = |force| {
            let options = with!(UndoOptions::default(), force = force);
            scene.session().undo(&Choice::Since(0), &[], options).unwrap()
        };
        // Where no run's record has the deletion, the user may have done it.
        if taken_for_new == "b" {
            assert_eq!(undo(false).conflicts, [Path::new("b/a")]);
        }
        undo(taken_for_new == "b");
        assert_eq!(scene.home.read("ws/b/a"), "first", "{taken_for_new}");
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_one_run_writes_while_another_deletes_it_comes_back() {
    use hedgerow_policy::history::{Notice, Touch};

    for deleter in [0, 1] {
        let scene = Scene::new();
        scene.home.write("ws/a", "first");
        let recorders = [0, 1].map(|number| {
            let touch = if number == deleter { Touch::Removal } else { Touch::Change };
            let (store, scope) = (scene.store.clone(), scene.scope.clone());
            let mut recorder = Recorder::new(store, || scope, scene.terms, Vec::new());
            recorder.hear(&[Notice::Existing("a".into(), touch)]);
            recorder
        });
        scene.home.write("ws/a", "later");
        scene.remove("a");
        recorders.into_iter().for_each(|it| kept_in_full(it.finish(Outcome::default())));
        scene.session().undo(&Choice::Since(0), &[], UndoOptions::default()).unwrap();
        assert_eq!(scene.home.read("ws/a"), "first");
    }
}

#[test]
fn a_run_that_never_finished_is_undone_too() {
    let scene = Scene::new();
    scene.home.write("ws/d/notes", "draft");
    let recorder = scene.begin();
    scene.remove("d");
    assert!(scene.undo().runs.is_empty(), "it is still running");
    drop(recorder);
    assert!(scene.undo().is_complete());
    assert_eq!(scene.home.read("ws/d/notes"), "draft");
}

#[test]
fn a_zeroed_snapshot_does_not_make_every_file_the_runs() {
    let scene = Scene::new();
    scene.home.write("ws/notes", "draft");
    drop(scene.begin());
    for entry in scene.store.folder().join("open").read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "snapshot") {
            fs::write(path, [0; 4096]).unwrap();
        }
    }
    assert!(scene.undo().runs.is_empty());
    assert_eq!(scene.home.read("ws/notes"), "draft");
}

#[test]
fn a_rename_that_changes_only_the_case_is_undone() {
    let scene = Scene::new();
    scene.home.make(&["ws/readme", "ws/docs/page"]);
    let first = tree(&scene.top);
    scene.run(|| {
        for (old, new) in [("readme", "README"), ("docs", "Docs")] {
            fs::rename(scene.top.join(old), scene.top.join("passing")).unwrap();
            fs::rename(scene.top.join("passing"), scene.top.join(new)).unwrap();
        }
    });
    assert!(scene.undo().is_complete());
    assert_eq!(tree(&scene.top), first);
}

#[test]
fn what_a_tool_rebuilds_is_named_when_deleted_and_moved_back_when_renamed() {
    let scene = Scene::new();
    scene.home.make(&["ws/target/CACHEDIR.TAG"]);
    scene.home.write("ws/node_modules/m/index.js", "module");
    let first = tree(&scene.top);
    scene.run(|| fs::rename(scene.top.join("node_modules"), scene.top.join("old")).unwrap());
    let second = tree(&scene.top);
    scene.undo();
    assert_eq!(tree(&scene.top), first);
    scene.redo();
    assert_eq!(tree(&scene.top), second);
    assert_eq!(scene.run(|| scene.remove("target")).summary.not_kept, 1);
    assert_eq!(scene.undo().not_kept, [Path::new("target")]);
}

#[test]
fn an_unchanged_file_is_stored_once_and_one_out_of_scope_never() {
    let scope = Scope::new([("".into(), true), ("hidden".into(), false)]);
    let scene = Scene { scope, ..Scene::new() };
    scene.home.write("ws/a", "12345");
    scene.home.write("ws/hidden/key", "made-up");
    for _ in 0..3 {
        assert!(scene.run(|| {}).summary.is_empty());
    }
    assert_eq!(scene.stored_bytes(), 5);
}

#[test]
fn the_oldest_runs_go_when_the_store_is_full_or_they_are_old() {
    let mut scene = Scene::new();
    scene.terms.max_size = 400 << 10;
    for round in 0..20 {
        kept_in_full(scene.run(|| scene.home.write("ws/a", [round; 50 << 10])));
        assert!(round == 0 || scene.stored_bytes() <= scene.terms.max_size);
    }
    assert!((2..10).contains(&scene.session().entries().len()));
    scene.undo();
    assert_eq!(fs::read(scene.top.join("a")).unwrap(), [18; 50 << 10]);

    scene.terms.max_age = Duration::from_millis(30);
    std::thread::sleep(Duration::from_millis(80));
    scene.run(|| {});
    assert!(scene.session().entries().len() <= 1);
}

#[test]
fn a_file_that_does_not_fit_is_a_problem_once_it_is_lost() {
    let mut scene = Scene::new();
    scene.terms.max_size = 20 << 10;
    scene.home.write("ws/large", [0; 50 << 10]);
    scene.home.write("ws/small", "draft");
    kept_in_full(scene.run(|| scene.remove("small")));
    scene.undo();
    assert_eq!(scene.home.read("ws/small"), "draft");
    assert!(scene.run(|| scene.remove("large")).problem.unwrap().to_string().contains("max_size"));
}

#[test]
fn a_damaged_log_loses_only_its_damaged_lines() {
    let scene = Scene::new();
    scene.home.write("ws/a", "one");
    scene.run(|| scene.remove("a"));
    let mut log = File::options().append(true).open(scene.store.folder().join("log")).unwrap();
    log.write_all(b"\n{\"id\": \"cut sho\xff").unwrap();
    scene.run(|| {});
    assert_eq!(scene.session().entries().len(), 2);
    scene.undo();
    assert_eq!(scene.home.read("ws/a"), "one");
}
