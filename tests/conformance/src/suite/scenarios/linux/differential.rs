//! Seeded sequences of file calls give the same results, errors and trees as with no sandbox.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, RenameFlags, chmodat, openat, renameat_with};

use crate::run::{Run, Running};
use crate::scenario::{Scenario, Verdict};
use crate::snapshot::{self, Snapshot};
use crate::world::World;
use crate::{OPTIONS, sized};

const CALLS: u32 = 1200;
/// The command works in the first, while the two keep changing places.
const SWAPPED: [&str; 2] = ["one", "other"];

#[derive(Clone, Copy)]
struct Setting {
    folder: &'static str,
    /// What the probe's `generated-calls` step takes.
    traits: &'static str,
}

pub(crate) fn all() -> Vec<Scenario> {
    let kinds = [
        ("alone", ""),
        ("amid signals", "signals"),
        ("from threads", "threads"),
        ("from threads amid signals", "threads signals"),
        ("amid renames from outside", "relative"),
    ];
    // Back ends treat the top of the workspace and an old folder differently.
    let settings = kinds.into_iter().flat_map(|(name, traits)| {
        [".", "src"].map(|folder| (format!("{name}, in {folder}"), Setting { folder, traits }))
    });
    let scenario = |((name, setting), index): ((String, Setting), u32)| {
        Scenario::new(name, move |world| {
            if OPTIONS.unsupervised {
                Verdict::Gap.because("where a call fails anyway, Landlock's error may come first");
            }
            // Older kernels cannot guard that call, so a run withholds it.
            let trial = world.confined("", "sys openat2 AT_FDCWD file words:0 24");
            let has_openat2 = trial.last() != format!("failed {}", libc::ENOSYS);
            let (home, first) = (world.path("../../compared"), OPTIONS.seed + 1000 * index);
            (first..first + sized(1, 60))
                .for_each(|seed| setting.compare(&home, seed, has_openat2));
        })
    };
    settings.zip(0..).map(scenario).collect()
}

impl Setting {
    fn compare(self, home: &Path, seed: u32, has_openat2: bool) {
        let without = if has_openat2 { "" } else { "no-openat2" };
        let script = format!("generated-calls {seed} {CALLS} {} {without}", self.traits);
        // Both get the same home in turn, since paths and links name it.
        let (expected, expected_tree) = self.run(&World::with_home(home.into()), &script, false);
        let (run, tree) = self.run(&World::with_home(home.into()), &script, true);

        let successes = expected.stdout.lines().filter(|line| !line.contains("error")).count();
        assert!(successes > CALLS as usize / 10, "too few calls did anything: {expected}");
        let lines = expected.stdout.lines().zip(run.stdout.lines());
        let differences: String = (lines.filter(|(bare, confined)| bare != confined).take(8))
            .map(|(bare, confined)| format!("\nbare:     {bare}\nconfined: {confined}"))
            .collect();
        assert!(differences.is_empty(), "{script}{differences}");
        assert!(run.denials().is_empty(), "{script}: {run}");
        run.succeeded();
        let differs = |path: &&_| tree.get(*path) != expected_tree.get(*path);
        if let Some(path) = tree.keys().chain(expected_tree.keys()).find(differs) {
            let (bare, confined) = (expected_tree.get(path), tree.get(path));
            panic!("{script}: {path:?} is {confined:?}, and {bare:?} when bare");
        }
    }

    /// Leaves nothing of `world`.
    fn run(self, world: &World, script: &str, is_confined: bool) -> (Run, Snapshot) {
        let within = |name: &str| format!("{}/{name}", self.folder);
        let is_renamed = self.traits.contains("relative");
        // A call that strays into the other folder finds something to change.
        for name in ["a/b", "one/a/b", "other/a/b", "other/b", "other/c", "other/d"] {
            world.put(&within(name), "original");
        }
        let script = match is_renamed {
            true => format!("cd {}; write ready; await go; {script}", SWAPPED[0]),
            false => script.to_owned(),
        };
        let mut command =
            if is_confined { world.confining("", &script) } else { world.command("probe") };
        command.args((!is_confined).then_some(&script)).env("START_IN", self.folder);
        let (running, has_ended) = (Running::start(&mut command), AtomicBool::new(false));
        let run = std::thread::scope(|scope| {
            if is_renamed {
                world.await_file(&within("one/ready"));
                world.put(&within("one/go"), "");
                scope.spawn(|| {
                    let [one, other] = SWAPPED.map(|name| world.path(&within(name)));
                    let swap = |_| {
                        renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE).unwrap();
                        std::thread::sleep(Duration::from_micros(100));
                    };
                    while !has_ended.load(Ordering::Relaxed) {
                        (0..2).for_each(swap);
                    }
                });
            }
            let run = running.finish();
            has_ended.store(true, Ordering::Relaxed);
            run
        });
        let tree = snapshot::shape(&world.path("."));
        open_up(CWD, world.path(".").as_os_str().as_bytes());
        fs::remove_dir_all(world.path("..")).unwrap();
        (if is_confined { run.started() } else { run.succeeded() }, tree)
    }
}

/// Gives the owner every right to the folder `name` and to all folders in it, however deep.
fn open_up(above: BorrowedFd, name: &[u8]) {
    chmodat(above, name, Mode::RWXU, AtFlags::empty()).unwrap();
    let folder = openat(above, name, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).unwrap();
    for entry in Dir::read_from(&folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_bytes();
        if entry.file_type().is_dir() && !matches!(name, b"." | b"..") {
            open_up(folder.as_fd(), name);
        }
    }
}
