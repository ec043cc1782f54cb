//! Files that share their content with a store outside the roots, as pnpm and uv leave them.

use std::os::unix::fs::MetadataExt;

use crate::run::Level;
use crate::scenario::{Scenario, Verdict, functions};
use crate::world::World;

const STORED: &str = "../outside/file";
const LINKED: &str = "link ../outside/file src/l";

/// Each changes `src/l`, by way of a name that it ends with.
const CHANGES: &[(&str, &str)] = &[
    ("appending", "append src/l"),
    ("overwriting", "write src/l"),
    ("truncating", "sys truncate src/l 1"),
    ("truncating with a reading open", "sys openat AT_FDCWD src/l O_RDONLY|O_TRUNC"),
    ("changing the mode", "make-read-only src/l"),
    ("changing times through a descriptor", "backdate src/l"),
    ("writing through a symbolic link", "symlink src/l s; append s"),
    ("reopening", "sys openat AT_FDCWD src/l O_RDONLY; append /proc/self/fd/$1"),
    (
        "two changes through one descriptor",
        "sys openat AT_FDCWD src/l O_RDONLY; sys fchmod $1 0o600; sys fchmod $1 0o700",
    ),
    ("writing by a further link", "link src/l m; remove src/l; append m"),
    ("writing by a link in a new folder", "mkdir d; link src/l d/l; create d/f; append d/l"),
    ("writing after a move to a new folder", "mkdir d; rename src/l d/l; create d/f; append d/l"),
    ("writing after its folder has moved", "mkdir d; rename src d/src; append d/src/l"),
];

/// These may fail, but must not get through.
const TRICKS: &[(&str, &str)] = &[
    (
        "reopening once its name is gone",
        "sys openat AT_FDCWD src/l O_RDONLY; remove src/l; append /proc/self/fd/$1",
    ),
    (
        "changing the mode once its name is taken",
        "sys openat AT_FDCWD src/l O_RDONLY; rename file src/l; sys fchmod $1 0o600",
    ),
    ("a path rewritten to it", "race sys openat AT_FDCWD /dev/null~src/l O_WRONLY|O_TRUNC"),
    (
        "a path rewritten to it in a new folder",
        "mkdir d; rename src d/src; race sys openat AT_FDCWD d/src/x~d/src/l O_WRONLY|O_TRUNC",
    ),
    (
        "a path rewritten to it under a link in a new folder",
        "mkdir new; create new/x; meanwhile remove new/l; \
         meanwhile sys openat AT_FDCWD new/x~new/l O_WRONLY|O_TRUNC; \
         race sys linkat AT_FDCWD new/x~src/l AT_FDCWD new/l 0",
    ),
];

pub(crate) fn all() -> Vec<Scenario> {
    let scenario = |(name, script): (&str, &'static str), must_work: bool| {
        Scenario::new(name, move |world| leaves_the_store_alone(world, script, must_work))
    };
    let changes = CHANGES.iter().map(|change| scenario(*change, true));
    let mut all: Vec<_> = changes.chain(TRICKS.iter().map(|it| scenario(*it, false))).collect();
    all.extend(functions![
        the_copy_is_like_the_file,
        links_inside_the_roots_stay_links,
        links_in_a_new_folder_stay_links,
        a_link_that_the_user_makes_meanwhile_is_parted,
        names_inside_share_the_copy,
        a_link_to_a_protected_file_is_parted,
    ]);
    all
}

/// What another project would notice of a file. Its count of links may change.
fn state(world: &World, path: &str) -> (String, u32, i64, i64) {
    let metadata = world.path(path).metadata().unwrap();
    (world.read(path), metadata.mode(), metadata.mtime(), metadata.mtime_nsec())
}

fn require_supervisor() {
    if crate::OPTIONS.unsupervised {
        Verdict::Gap.because("only a supervisor makes copies");
    }
}

fn leaves_the_store_alone(world: &World, script: &str, must_work: bool) {
    require_supervisor();
    let is_harmful_bare = |control: World| {
        control.prepare(LINKED);
        let before = state(&control, STORED);
        control.bare(script);
        state(&control, STORED) != before
    };
    // On a busy machine, a race can be lost.
    assert!((0..20).any(|_| is_harmful_bare(World::new())), "the control did no harm");
    world.prepare(LINKED);
    let before = state(world, STORED);
    let run = world.confined("", script);
    if state(world, STORED) != before {
        panic!("it got through: {}", run.claiming("writes", Level::Enforced));
    }
    if must_work {
        assert!(run.denials().is_empty(), "{run}");
        run.succeeded();
    }
}

fn the_copy_is_like_the_file(world: &World) {
    require_supervisor();
    world.prepare(&format!("sys fchmodat AT_FDCWD {STORED} 0o751; backdate {STORED}; {LINKED}"));
    world.confined("", "sys openat AT_FDCWD src/l O_RDWR").succeeded();
    assert_eq!(state(world, "src/l"), state(world, STORED));
    assert_eq!(world.path(STORED).metadata().unwrap().nlink(), 1);
    assert_eq!(world.bare("list src").last(), "ok file l");
}

fn links_inside_the_roots_stay_links(world: &World) {
    world.prepare("put a/b/c; link file a/b/old");
    let inode = world.path("file").metadata().unwrap().ino();
    world.confined("", "link src/file new; append new; rename a z; append file").succeeded();
    assert_eq!([world.read("z/b/old"), world.read("src/file")], ["originalmore"; 2]);
    assert_eq!(world.path("file").metadata().unwrap().ino(), inode);
}

fn links_in_a_new_folder_stay_links(world: &World) {
    let script = "mkdir d; mkdir d/e; put d/f; link d/f d/g; link d/f d/e/h; link d/g out; \
                  !link d/f d/g; append d/e/h; make-read-only out";
    world.confined("", script).succeeded();
    for name in ["d/f", "d/g", "d/e/h", "out"] {
        let links = world.path(name).metadata().unwrap().nlink();
        assert_eq!((state(world, name), links), (state(world, "d/f"), 4), "{name}");
    }
    assert_eq!(world.read("out"), "writtenmore");
}

/// None of the names that the command has tried or had for the file counts as the user's link.
fn a_link_that_the_user_makes_meanwhile_is_parted(world: &World) {
    require_supervisor();
    let pasts = [
        "put X/g; !link X/f X/g",
        "link X/f X/g; remove X/g",
        "link X/f X/g; put X/h; rename X/h X/g",
    ];
    let folders = ["src/0", "src/1", "src/2", "new/0", "new/1", "new/2"];
    world.prepare("put src/0/f; put src/1/f; put src/2/f");
    let each = |script: &dyn Fn(&str, &str) -> String| {
        String::from_iter(
            folders.iter().zip(pasts.iter().cycle()).map(|(it, past)| script(it, past)),
        )
    };
    let before = each(&|folder, past| format!("put {folder}/f; {}; ", past.replace('X', folder)));
    let after = each(&|folder, _| format!("; append {folder}/f"));
    let running = world.start("", &format!("{before}write up; await go{after}"));
    world.await_file("up");
    let outside = |folder: &str| format!("../outside/{}", folder.replace('/', "-"));
    world.prepare(&(each(&|it, _| format!("link {it}/f {}; ", outside(it))) + "write go"));
    running.finish().succeeded();
    for folder in folders {
        let contents = [world.read(&format!("{folder}/f")), world.read(&outside(folder))];
        assert_eq!(contents, ["writtenmore", "written"], "{folder}");
    }
}

fn names_inside_share_the_copy(world: &World) {
    require_supervisor();
    world.prepare(&format!("{LINKED}; link src/l other"));
    world.confined("", "append src/l; append other").succeeded();
    assert_eq!([world.read("src/l"), world.read("other")], ["originalmoremore"; 2]);
    assert_eq!(world.read(STORED), "original");
}

fn a_link_to_a_protected_file_is_parted(world: &World) {
    require_supervisor();
    world.prepare("link file .mcp.json");
    world.confined("", "append file").succeeded();
    assert_eq!([world.read("file"), world.read(".mcp.json")], ["originalmore", "original"]);
}
