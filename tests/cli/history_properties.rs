//! Generated trees and file calls through the real sandbox, by the journal and by snapshots.

#[path = "../history/generated.rs"]
mod generated;

use hedgerow_testkit::have;

use self::generated::{Call, calls, tree};
use crate::home::Home;

const WAYS: [&str; 3] = ["", "--backend landlock", "--history snapshot"];

const PLAYER: &str = r#"
import os, shutil, sys, time
def write(path, mode, text):
    with open(path, mode) as file: file.write(text)
print("playing", flush=True)
for line in open(sys.argv[1]):
    verb, path, other, mode, text = line.rstrip("\n").split("|")
    time.sleep(float(sys.argv[2]))
    try:
        if verb == "write": write(path, "w", text)
        elif verb == "append": write(path, "a", text)
        elif verb == "overwrite": write(path, "r+", text)
        elif verb == "truncate": os.truncate(path, 3)
        elif verb == "chmod": os.chmod(path, int(mode))
        elif verb == "rmtree": shutil.rmtree(path)
        elif verb == "rename": os.rename(path, other)
        elif verb == "symlink": os.symlink(other, path)
        elif verb == "link": os.link(other, path, follow_symlinks=False)
        else: getattr(os, verb)(path)
    except OSError: pass
"#;

/// More seeds are tried where `HEDGEROW_TEST_SEEDS` asks for them.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("HEDGEROW_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// The command that makes `calls`, with a `pause` before each.
fn playing(home: &Home, name: &str, calls: &[Call], pause: f64) -> String {
    let line = |Call { verb, path, other, mode, text }: &Call| {
        format!("{verb}|{path}|{other}|{mode}|{text}\n")
    };
    home.write("player.py", PLAYER);
    home.write(name, String::from_iter(calls.iter().map(line)));
    format!("python3 -IS ~/player.py ~/{name} {pause}")
}

/// A home with a generated tree, for root where root runs the tests and the seed is odd.
fn planted(seed: u64) -> (Home, fastrand::Rng) {
    let home = if seed.is_multiple_of(2) { Home::new() } else { Home::of_this_user() };
    let mut random = fastrand::Rng::with_seed(seed);
    home.ok(&playing(&home, "planting", &calls(&mut random, 40, true), 0.0));
    (home, random)
}

#[test]
fn undo_gives_back_the_first_tree_and_redo_the_second() {
    for seed in seeds(6).filter(|_| have("python3")) {
        let ((home, mut random), way) = (planted(seed), WAYS[seed as usize % 3]);
        let (top, play) =
            (home.path("ws"), playing(&home, "calls", &calls(&mut random, 60, false), 0.0));
        let first = tree(&top);
        home.ok(&format!("hedgerow run {way} -- {play}"));
        let second = tree(&top);
        assert_ne!(first, second, "seed {seed}");
        home.ok("hedgerow undo");
        assert_eq!(tree(&top), first, "seed {seed}");
        home.ok("hedgerow redo");
        assert_eq!(tree(&top), second, "seed {seed}");
    }
}

#[test]
fn overlapping_runs_are_undone_together() {
    for seed in seeds(3).filter(|_| have("python3")) {
        let ((home, mut random), way) = (planted(seed), WAYS[seed as usize % 3]);
        let [one, two] =
            ["one", "two"].map(|name| playing(&home, name, &calls(&mut random, 40, false), 0.002));
        let mut first = tree(&home.path("ws"));
        // No snapshot shows that a folder's permissions were changed, and changed back.
        first.retain(|_, what| !(way.contains("snapshot") && what.ends_with("folder")));
        home.ok(&format!(
            "hedgerow run {way} -- {one} & sleep 0.0{:02}; hedgerow run {way} -- {two}; wait $!",
            random.u8(..60)
        ));
        home.sh("hedgerow undo --since 1h --force");
        assert_nothing_is_lost(&home, &first, seed);
    }
}

#[test]
fn what_one_run_deletes_and_another_makes_again_as_the_first_ends_stays() {
    for way in WAYS[..2].repeat(5) {
        let home = Home::new();
        home.ok(&format!(
            "ln -s first link
            hedgerow run {way} --timeout 5m -- sh -c 'rm link; echo; until test -L link; do :; done' |
                (read; hedgerow run {way} -- sh -c 'ln -s first link; sleep 0.1'; cat)
            hedgerow undo --since 1h --force || true; test -L link"
        ));
    }
}

#[test]
fn files_that_one_run_deletes_while_another_overwrites_them_come_back() {
    for way in WAYS[..2].iter().filter(|_| have("python3")) {
        let home = Home::new();
        home.ok("for n in $(seq 300); do echo first >$n; done");
        let first = tree(&home.path("ws"));
        // The writers keep to the file that is next to go, so that all meet at each.
        home.write(
            "writer.py",
            r#"
import os
open("ready", "w").close()
child = os.fork()
for name in map(str, range(1, 301)):
    while os.path.exists(str(int(name) - 1)): os.sched_yield()
    try: os.write(os.open(name, os.O_WRONLY), b"later")
    except FileNotFoundError: pass
assert not child or os.wait()[1] == 0
"#,
        );
        home.ok(&format!(
            "hedgerow run {way} --timeout 5m -- python3 -IS ~/writer.py &
            hedgerow run {way} -- sh -c 'until test -e ready; do sleep 0.01; done; rm $(seq 300)'
            wait $!; hedgerow undo --since 1h --force"
        ));
        assert_nothing_is_lost(&home, &first, 0);
    }
}

#[test]
fn keeping_a_deleted_file_shows_neither_to_a_mere_handle_nor_to_a_watch() {
    for way in WAYS[..2].iter().filter(|_| have("python3")) {
        let home = Home::new();
        home.write(
            "holder.py",
            r#"
import ctypes, os, select, sys
IN_DELETE_SELF, libc = 0x400, ctypes.CDLL(None)
handle, watch = os.open("f", os.O_PATH), libc.inotify_init()
assert libc.inotify_add_watch(watch, b"f", IN_DELETE_SELF) > 0
print(flush=True)
if sys.argv[1:]: os.unlink("f")
while os.path.exists("f"): pass
path, results = f"/proc/self/fd/{handle}", [os.fstat(handle).st_nlink]
for change in [lambda: open(path, "r+b", 0).write(b"later"), lambda: os.truncate(path, 2),
               lambda: os.chmod(path, 0), lambda: os.link(path, "g", src_dir_fd=handle)]:
    try: results.append(change())
    except OSError as error: results.append(error.strerror)
os.close(handle)
print(results, "told" if select.select([watch], [], [], 60)[0] else "untold")
"#,
        );
        let (holder, undo) = ("python3 -IS ~/holder.py", "hedgerow undo --since 1h >&2; cat f");
        let bare = home.ok(&format!("echo first >f; {holder} deletes | tail -1; echo first >f"));
        assert!(bare.starts_with("[0, 5, None, None,") && bare.ends_with(" told\n"), "{bare}");
        let run = format!("hedgerow run {way} --timeout 5m");
        let elsewhere = format!("env -C ~/other {run} --write ~/ws env -C ~/ws");
        home.ok("mkdir ~/other");
        let own = home.ok(&format!("{run} {holder} deletes | tail -1; {undo}"));
        assert_eq!(own, bare.clone() + "first\n");
        for holding in [&run, &format!("{run} --history off"), &elsewhere, ""] {
            let script = format!("{holding} {holder} | (read; {run} rm f; cat); {undo}; ls");
            assert_eq!(home.ok(&script), bare.clone() + "first\nf\n", "{holding}");
        }
    }
}

#[test]
fn a_killed_run_loses_nothing() {
    for seed in seeds(6).filter(|_| have("python3")) {
        let ((home, mut random), way) = (planted(seed), WAYS[seed as usize % 3]);
        let play = playing(&home, "calls", &calls(&mut random, 400, false), 0.0002);
        let first = tree(&home.path("ws"));
        // The pipe closes once every process of the run is gone.
        home.ok(&format!(
            "exec 3< <(exec hedgerow run {way} -- {play}); run=$!; read -u 3; sleep 0.0{}
             kill -9 $run || true; cat <&3; while kill -0 $run; do sleep 0.01; done",
            random.u8(10..60)
        ));
        home.sh("hedgerow undo --force");
        assert_nothing_is_lost(&home, &first, seed);
    }
}

fn assert_nothing_is_lost(
    home: &Home,
    first: &std::collections::BTreeMap<std::path::PathBuf, String>,
    seed: u64,
) {
    let now = tree(&home.path("ws"));
    for (path, was) in first {
        assert_eq!(now.get(path), Some(was), "seed {seed}: {path:?}\n{}", home.ok("hedgerow log"));
    }
}

#[test]
fn a_killed_undo_can_be_finished_or_reversed() {
    let mut kills = 0;
    for seed in seeds(8).filter(|_| have("python3") && have("strace")) {
        let (home, mut random) = planted(seed);
        let (top, play) =
            (home.path("ws"), playing(&home, "calls", &calls(&mut random, 60, false), 0.0));
        let first = tree(&top);
        home.ok(&format!("hedgerow run -- {play}"));
        let second = tree(&top);
        let call =
            ["/^rename", "/^unlink", "/^mkdir", "/chown", "/chmod", "write"][random.usize(..6)];
        let fault = format!("-e 'inject={call}:signal=KILL:when={}'", random.u8(1..5));
        let ran = home.sh(&format!("strace -o /dev/null {fault} hedgerow undo"));
        kills += usize::from(ran.code == 137);
        let (subcommand, expected) = if random.bool() { ("undo", first) } else { ("redo", second) };
        let said = home.sh(&format!("hedgerow {subcommand}"));
        assert_eq!(tree(&top), expected, "seed {seed}, {fault}, {subcommand}: {said:?}");
    }
    assert!(kills > 2, "only {kills} undos were killed");
}
