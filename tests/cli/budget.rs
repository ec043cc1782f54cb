//! `--memory`, `--processes` and `--disk`, and a command that would exhaust the machine. Every
//! load is bounded, and the machine that runs short is one that the test has made up.

use hedgerow_testkit::have;

use crate::home::{Home, Ran};

const BACKENDS: [&str; 2] = ["--backend namespaces", "--backend landlock"];
/// Two processes that take 60 MB each, and then give a watchdog time to see it.
const HOLD_120M: &str = r#"sh -c 'hold() { python3 -c "
import time
held = []
for _ in range(12): held.append(b\"x\" * 5_000_000); time.sleep(.1)
time.sleep(2)"; }; hold & hold; wait'"#;
const START_40: &str = "sh -c 'for i in $(seq 40); do (touch p$i; exec sleep 3) & done; wait'";
/// It holds all that the run can write to, so that the machine's other work cannot count.
const SMALL_DISK: &str = "mount -t tmpfs -o size=64M tmpfs ~/outside; cd ~/outside; mkdir ws cache
    export XDG_CACHE_HOME=$PWD/cache; cd ws";
const WRITE_40M: &str = "sh -c 'for i in $(seq 40); do head -c 1M /dev/zero >f$i; sleep .03; done'";

#[track_caller]
fn assert_ended(ran: &Ran, words: &str) {
    assert!(ran.code == 137 && ran.stderr.contains(words), "{ran:#?}");
}

#[test]
fn memory_is_limited_for_the_whole_tree() {
    if !have("python3") {
        return;
    }
    let home = Home::new();
    for backend in BACKENDS {
        let ran =
            home.sh(&format!("hedgerow run {backend} --memory 100M --report r -- {HOLD_120M}"));
        assert_ended(&ran, "run with --memory 200M");
        let report = home.json("ws/r");
        assert_eq!(report["exceeded"], "memory");
        assert_eq!(report["limits"]["memory"]["at_most"], 100 << 20);
    }
    home.ok(&format!("hedgerow run --memory 200M --report r -- {HOLD_120M}"));
    let usage = &home.json("ws/r")["usage"];
    assert!(
        (100 << 20..200 << 20).contains(&usage["peak_memory_bytes"].as_u64().unwrap()),
        "{usage}"
    );
    assert!(usage["processor_time_ms"].as_u64().unwrap() > 0);
}

#[test]
fn memory_that_is_only_reserved_or_is_shared_does_not_count() {
    if have("python3") {
        Home::new().ok(r#"hedgerow run --memory 100M -- python3 -c "
import mmap, os, time
reserved, held = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, 0), b'x' * 40_000_000
for _ in range(3): os.fork()
time.sleep(1)""#);
    }
}

#[test]
fn processes_are_limited() {
    for backend in BACKENDS {
        let home = Home::new();
        let run = format!("hedgerow run {backend} --processes 10 --");
        assert_ended(&home.sh(&format!("{run} {START_40}")), "run with --processes 20");
        assert!(home.path("ws").read_dir().unwrap().count() <= 10);
        home.ok(&format!("{run} sh -c 'for i in $(seq 40); do env true; done'"));
    }
    let unsupervised = format!("hedgerow run --unsupervised --processes 10 -- {START_40}");
    assert_ended(&Home::new().sh(&unsupervised), "run with --processes 20");
}

#[test]
fn disk_is_limited_however_it_is_filled() {
    let home = Home::of_this_user();
    let run = |rest: &str| home.sh_apart(&format!("{SMALL_DISK}; hedgerow run --disk 10M {rest}"));
    for backend in BACKENDS {
        assert_ended(&run(&format!("{backend} -- {WRITE_40M}")), "run with --disk 20M");
    }
    let log = "-C ~/ws -- sh -c 'head -c 20M /dev/zero; sleep 9' >../log";
    for rest in [log, "-- sh -c 'fallocate -l 20M f; sleep 9'"] {
        assert_ended(&run(rest), "run with --disk 20M");
    }
    let rewriting = run(&format!("-- {}", WRITE_40M.replace(">f$i", ">f")));
    assert_eq!(rewriting.code, 0, "{rewriting:#?}");
    let beside_another = run("-- sh -c 'touch began; until [ -e ../done ]; do sleep .3; done' &
        until [ -e began ]; do sleep .05; done; head -c 30M /dev/zero >../other; sleep .5; touch ../done; wait $!");
    assert_eq!(beside_another.code, 0, "{beside_another:#?}");
}

#[test]
fn a_command_is_ended_before_it_fills_the_disk() {
    let home = Home::of_this_user();
    let run = |command: &str| home.sh_apart(&format!("{SMALL_DISK}; hedgerow run -- {command}"));
    assert_eq!(run(WRITE_40M).code, 0);
    assert_ended(&run(&WRITE_40M.replace("40", "200")), "the last of the machine's disk space");
}

/// Runs `command` where each of `files` in `/proc` has the text that is given.
fn on_a_machine_with(files: &[(&str, &str)], command: &str) -> Ran {
    let home = Home::of_this_user();
    let mount = |(index, (file, text)): (usize, &(&str, &str))| {
        home.write(&index.to_string(), text);
        format!("mount --bind ~/{index} /proc/{file}\n")
    };
    let mounts: String = files.iter().enumerate().map(mount).collect();
    home.sh_apart(&format!("{mounts}hedgerow run --backend landlock -- {command}"))
}

#[test]
fn a_command_is_ended_before_it_exhausts_memory() {
    if have("python3") {
        let short = [("meminfo", "MemTotal: 400000 kB\nMemAvailable: 9000 kB\n")];
        assert_ended(&on_a_machine_with(&short, HOLD_120M), "the last of the machine's memory");
        assert_eq!(on_a_machine_with(&short, "sleep 1").code, 0);
    }
}

#[test]
fn a_command_is_ended_before_it_exhausts_processes() {
    let short = [("sys/kernel/threads-max", "200\n"), ("loadavg", "0 0 0 1/198 1\n")];
    assert_ended(&on_a_machine_with(&short, START_40), "the last of the machine's processes");
    assert_eq!(on_a_machine_with(&short, "sleep 1").code, 0);
}

#[test]
fn the_kernel_would_end_the_command_first() {
    for backend in BACKENDS {
        let score =
            Home::new().ok(&format!("hedgerow run {backend} -- cat /proc/self/oom_score_adj"));
        assert_eq!(score, "1000\n");
    }
    // Its parent is left to say so.
    let parents = "[ $(hedgerow run -- sh -c 'touch f; cat /proc/$PPID/oom_score_adj') = $(cat /proc/self/oom_score_adj) ]";
    for home in [Home::new(), Home::of_this_user()] {
        home.ok(parents);
    }
}

#[test]
fn the_remedy_can_be_saved() {
    let home = Home::new();
    let run = "hedgerow run -- sh -c 'sleep 1 & sleep 1 & wait'";
    home.ok("hedgerow allow processes 2");
    assert_ended(&home.sh(run), "run with --processes 4");
    home.ok(&format!("hedgerow allow last --yes; {run}"));
}

#[test]
fn strict_refuses_a_limit_that_is_only_watched() {
    let home = Home::new();
    assert!(home.ok("hedgerow plan --disk 1G").contains("1G, partial"));
    home.refuses("hedgerow run --strict --disk 1G -- true", "the limit on disk is partial");
}
