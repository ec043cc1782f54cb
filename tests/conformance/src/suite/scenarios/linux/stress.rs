//! Under load and on a broken machine, there is a working run or a clear error, and no remains.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::run::{Level, Run, Running};
use crate::scenario::{Scenario, Verdict, functions};
use crate::sys::linux::{adopt_orphans, children, is_childless, limit_descriptors, peak_megabytes};
use crate::sys::try_to_kill;
use crate::world::{REPOSITORY, World, eventually};
use crate::{sized, snapshot};

const SCRATCH: &str = "../.cache/hedgerow";
const WORK: &str = "write new; write %TMPDIR%/f; !write ../outside/new; !read ../.ssh/id_ed25519";

pub(crate) fn all() -> Vec<Scenario> {
    functions![
        many_runs_at_once,
        the_launcher_is_killed_at_any_moment,
        a_helper_is_killed_at_any_moment,
        a_flood_of_denials,
        a_full_disk_before_the_first_run needs Disks,
        a_disk_that_fills_up needs Disks,
        a_read_only_home needs Disks,
        a_missing_home,
        a_deleted_current_folder,
        zeroed_state,
        a_low_descriptor_limit,
        a_configuration_at_and_past_its_size_limit,
        folders_of_long_gone_workspaces_are_removed,
    ]
}

/// Either the script went as written, or nothing ran and Hedgerow says what to do.
#[track_caller]
fn works_or_explains(run: Run) {
    if !run.status.success() {
        assert!(!run.stderr.contains("panicked"), "{run}");
        run.refused("help:");
    }
}

fn disk(name: &str) -> PathBuf {
    let disk = std::env::current_dir().unwrap().join(name);
    if !disk.exists() {
        Verdict::Skipped.because("it needs root or user namespaces");
    }
    disk
}

#[track_caller]
fn assert_no_remains(world: &World) {
    eventually("every process has ended", is_childless);
    let runs = fs::read_dir(world.path(&format!("{SCRATCH}/runs")));
    // Its folders hold spare ones, which are kept for later runs.
    let files = runs.into_iter().flatten().flatten().filter(|entry| !entry.path().is_dir());
    assert_eq!(files.count(), 0, "overlapping runs left their file");
}

fn many_runs_at_once(world: &World) {
    adopt_orphans();
    world.prepare(&format!("{REPOSITORY}; mkdir up"));
    let count = sized(12, 200);
    let start = |n| world.start("", &format!("write up/{n}; await go; {WORK}"));
    let mut all: Vec<_> = (0..count).map(start).collect();
    for (n, running) in all.iter_mut().enumerate() {
        let has_ended = |running: &mut Running| running.child().try_wait().unwrap().is_some();
        eventually("it starts", || world.has(&format!("up/{n}")) || has_ended(running));
    }
    world.put("go", "");
    all.into_iter().for_each(|running| drop(running.finish().succeeded()));
    assert_no_remains(world);
}

/// Kills what `victim` picks, given the launcher, at moments spread over the life of a run.
fn kill_at_any_moment(world: &World, victim: impl Fn(u32, u32) -> Option<u32>) {
    adopt_orphans();
    world.prepare(REPOSITORY);
    let script = "detach await never; write %TMPDIR%/f";
    world.confined("", script).succeeded();
    let before = snapshot::shape(&world.path("."));
    let (mut life, rounds) = (Duration::ZERO, sized(24, 1000));
    for round in 0..rounds {
        // Measured again and again, as other scenarios load the machine for a while.
        if round % 12 == 0 {
            let started = Instant::now();
            world.confined("", script).succeeded();
            life = started.elapsed();
        }
        let mut running = world.start("", script);
        std::thread::sleep(life * round / rounds);
        victim(running.child().id(), round).into_iter().for_each(try_to_kill);
        let run = running.finish();
        assert!(!run.stderr.contains("panicked"), "{run}");
        eventually("every process has ended", is_childless);
    }
    world.confined("", script).succeeded();
    assert_eq!(snapshot::shape(&world.path(".")), before);
    assert_no_remains(world);
}

fn the_launcher_is_killed_at_any_moment(world: &World) {
    kill_at_any_moment(world, |launcher, _| Some(launcher));
}

fn a_helper_is_killed_at_any_moment(world: &World) {
    kill_at_any_moment(world, |launcher, round| {
        let keeper = children(launcher).pop()?;
        if round % 2 == 0 { Some(keeper) } else { children(keeper).pop() }
    });
}

fn a_flood_of_denials(world: &World) {
    let count = sized(3000, 1_000_000);
    world.confined("", "").claiming("denials_seen", Level::Enforced);
    let usual = peak_megabytes();
    let run =
        world.confined("", &format!("create-many ../outside/f {count}; exit 1")).ended_with("ok 0");
    let (kept, omitted) = (run.denials().len() as u64, run.report["denials_omitted"].as_u64());
    assert!(kept < 2000 && omitted == Some(u64::from(count) - kept), "{kept} and {omitted:?}");
    assert!(run.stderr.lines().count() < 12, "{run}");
    assert!(peak_megabytes() < usual + 8, "{} MB, from {usual}", peak_megabytes());
}

/// Leaves neither a block nor an inode.
fn fill(disk: &Path) {
    assert!(fs::write(disk.join("filler"), [0; 1 << 20]).is_err());
    assert!((0..1000).any(|n| File::create(disk.join(format!("filler{n}"))).is_err()));
}

fn a_full_disk_before_the_first_run(_: &World) {
    let world = World::with_home(disk("small").join("home"));
    fill(&disk("small"));
    works_or_explains(world.start("", "read file").finish());
}

fn a_disk_that_fills_up(_: &World) {
    let world = World::with_home(disk("small").join("home"));
    world.confined("", "").succeeded();
    fill(&disk("small"));
    let full = format!("failed {}", libc::ENOSPC);
    let run =
        world.confined("", "!write ../outside/file; !write new").succeeded().ended_with(&full);
    assert!(run.denials().len() <= 1, "{run}");
    world.confined("", "remove file; write new").succeeded();
}

fn with_home(world: &World, home: &Path, cache: Option<PathBuf>) -> Run {
    let mut command = world.confining("", "write new; write %TMPDIR%/f; !write ../outside/new");
    Running::start(command.env("HOME", home).envs(cache.map(|cache| ("XDG_CACHE_HOME", cache))))
        .finish()
}

fn a_read_only_home(world: &World) {
    for home in [disk("frozen"), disk("frozen").join("missing")] {
        with_home(world, &home, None).refused("XDG_CACHE_HOME");
        with_home(world, &home, Some(world.path("../cache"))).succeeded();
    }
}

fn a_missing_home(world: &World) {
    with_home(world, &world.path("../missing"), None).succeeded();
    works_or_explains(with_home(world, &world.path("../outside/file"), None));
    works_or_explains(with_home(world, "/dev/null".as_ref(), None));
}

fn a_deleted_current_folder(world: &World) {
    let from_nowhere = |options: &str| {
        let job = world.confining(options, "write new");
        let mut command = world.command("probe");
        command.arg("mkdir gone; cd gone; rmdir ../gone; rest").arg(job.get_program());
        Running::start(command.args(job.get_args())).finish()
    };
    let run = from_nowhere("").ended_with("ok 125");
    assert!(run.stderr.contains("help: change to a folder that exists"), "{run}");
    from_nowhere(&format!("-C {}", world.path(".").display())).ended_with("ok 0");
    world.confined("", "cd src; remove-tree ../src; !write new").succeeded();
}

fn zeroed_state(world: &World) {
    world.put(".hedgerow.toml", "writable_roots = [\"~/outside/folder\"]\n");
    world.hedgerow("trust").succeeded();
    let mut killed = world.start("--allow-host example.com", "serve s; live command");
    eventually("it serves", || {
        world.has("command.ready") || killed.child().try_wait().unwrap().is_some()
    });
    let stored = ["../.local", SCRATCH].map(|top| world.path(top));
    let paths =
        stored.iter().flat_map(|top| snapshot::shape(top).into_keys().map(|name| top.join(name)));
    let files: Vec<_> = paths.filter(|path| path.is_file()).collect();
    assert!(files.len() >= 2, "{files:?}");
    drop(killed);
    for length in [4096, 0] {
        for file in &files {
            // A run may have cleared away the killed one's folder.
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, vec![0; length]).unwrap();
        }
        world.confined("", &format!("{WORK}; !write ../outside/folder/new")).succeeded();
        world.start("--allow-host example.com", WORK).finish().unless_refused().succeeded();
    }
    world.hedgerow("trust").succeeded();
    world.confined("", "write ../outside/folder/new").succeeded();
}

fn a_low_descriptor_limit(world: &World) {
    let usual = world.confined("", "");
    // With fewer, the loader cannot open a library.
    for most in (4..=40).step_by(sized(4, 1) as usize) {
        let run = Running::start(limit_descriptors(&mut world.confining("", WORK), most)).finish();
        if most == 40 || run.status.success() {
            assert_eq!(run.report["guarantees"], usual.report["guarantees"], "{most}: {run}");
            assert_eq!(run.report["backend"], usual.report["backend"], "{most}: {run}");
            run.succeeded();
        } else {
            assert!(run.stderr.contains("ulimit"), "{most}: {run}");
            run.refused("help:");
        }
    }
}

fn a_configuration_at_and_past_its_size_limit(world: &World) {
    let rules = (0..sized(300, 40_000)).map(|n| format!("\"~/outside/absent{n}\",\n"));
    let mut content =
        format!("writable_roots = [\"~/outside\"]\nprotect = [\n{}]\n#", rules.collect::<String>());
    content += &"x".repeat((1 << 20) - content.len());
    world.configure(&content);
    world
        .start("", "write ../outside/new; !write ../outside/absent7")
        .finish()
        .unless_refused()
        .succeeded();
    world.configure(&format!("{content}x"));
    world.start("", "write new").finish().refused("1 MiB");
}

fn folders_of_long_gone_workspaces_are_removed(world: &World) {
    let folders = || fs::read_dir(world.path(SCRATCH)).unwrap().map(|entry| entry.unwrap().path());
    let in_use = || folders().filter(|folder| folder.join("tmp").exists()).count();
    let count = sized(3, 100);
    world.confined("", "write %TMPDIR%/kept").succeeded();
    for n in 0..count {
        world.put(&format!("../gone/{n}/file"), "");
        world
            .confined(
                &format!("-C ../gone/{n}"),
                "put %TMPDIR%/d/f; sys fchmodat AT_FDCWD %TMPDIR%/d 0",
            )
            .succeeded();
    }
    fs::remove_dir_all(world.path("../gone")).unwrap();
    world.confined("", "").succeeded();
    assert_eq!(in_use(), count as usize + 1, "they may be on a disk that is unplugged");
    let long_ago = SystemTime::now() - Duration::from_secs(60 * 24 * 60 * 60);
    // On a busy machine, one day's sweep may not get through them all.
    eventually("only the workspace that is still there has folders", || {
        let inside = folders().flat_map(|folder| fs::read_dir(folder).into_iter().flatten());
        for path in inside.map(|entry| entry.unwrap().path()).chain(folders()) {
            // The last run's keeper may be removing its file.
            let _ = File::open(path).and_then(|file| file.set_modified(long_ago));
        }
        world.confined("", "read %TMPDIR%/kept").succeeded();
        in_use() == 1
    });
}
