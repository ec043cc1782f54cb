//! A signal fails only the calls that it would fail with no sandbox, and debuggers still work.

use std::process::Command;

use crate::OPTIONS;
use crate::run::{Run, Running};
use crate::scenario::{Scenario, Verdict, functions, require_tool};
use crate::world::{World, eventually, staged};

/// Each gives the same output as with no sandbox. Signal 10 is `SIGUSR1`, and 28 `SIGWINCH`.
const SCRIPTS: &[(&str, &str)] = &[
    ("a forked child's calls", "catch 10; in-fork amid-signal 10 times 100 churn d"),
    (
        "the calls of a thread that is older than the handler",
        "thread sleep 100; catch 14; amid-signal 14 times 100 churn d",
    ),
    (
        "connections, and datagrams to itself",
        "catch 10; serve s; \
         amid-signal 10 times 50 fetch s; amid-signal 10 times 100 send-to-self",
    ),
    ("queued signals keep their order and values", "queue-signals 200"),
    ("a blocked read is interrupted", "catch 10; !amid-signal 10 read-empty-pipe"),
    (
        "blocked opens of a FIFO are interrupted",
        "sys mknodat AT_FDCWD p S_IFIFO|0o666 0; sys mknodat AT_FDCWD src/p S_IFIFO|0o666 0; \
         catch 10; !amid-signal 10 sys openat AT_FDCWD p O_WRONLY; \
         !amid-signal 10 sys openat AT_FDCWD src/p O_WRONLY; \
         !amid-signal 10 sys openat AT_FDCWD p O_RDONLY",
    ),
    ("a blocked send is interrupted", "catch 10; !send-to-full-queue"),
    ("a blocked send restarts and goes once", "catch 10 restarting; send-to-full-queue relieved"),
    ("a blocked send with a time limit fails", "catch 10 restarting; !send-to-full-queue timed"),
    ("a blocked connect is interrupted", "catch 10; !connect-to-full-queue"),
    ("a blocked connect restarts", "catch 10 restarting; connect-to-full-queue relieved"),
    (
        "a blocked connect with a time limit fails",
        "catch 10 restarting; !connect-to-full-queue timed",
    ),
    #[cfg(target_arch = "x86_64")]
    (
        "an ignored signal cuts nothing short",
        "catch 10; amid-signal 28 wait-for-no-event; amid-signal 28 write-much",
    ),
    (
        "only a process that needs it is traced",
        "catch 10 restarting; is-traced; catch 2; catch 4; catch 15; is-traced; catch 10; \
         child is-traced",
    ),
];

pub(crate) fn all() -> Vec<Scenario> {
    let storms = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, 64].map(|signal| {
        let script = format!("catch {signal}; amid-signal {signal} times 100 churn d");
        (format!("calls amid signal {signal}"), script)
    });
    let scripts = SCRIPTS.iter().map(|(name, script)| (name.to_string(), script.to_string()));
    let as_bare = |(name, script): (String, String)| {
        Scenario::new(name, move |world| {
            let expected = World::new().bare(&script).succeeded();
            let run = world.confined("", &script);
            assert_eq!(run.stdout, expected.stdout, "{run}");
        })
    };
    let others = functions![
        a_shell_loses_no_files,
        a_shell_in_a_nested_run_loses_no_files,
        a_process_with_a_handler_stops_and_continues,
        strace_starts_and_attaches,
        gdb_starts_and_attaches,
        the_leak_sanitizer_finds_a_leak,
    ];
    scripts.chain(storms).map(as_bare).chain(others).collect()
}

fn shell(mut launcher: Command, script: &str) -> Run {
    Running::start(launcher.args(["sh", "-c", script])).finish().succeeded()
}

/// Runs `script` with and without a sandbox, and expects each of `words` in its output.
fn assert_says(world: &World, script: &str, words: &[&str]) {
    for launcher in [World::new().command_at("env".as_ref()), world.launcher("")] {
        let run = shell(launcher, script);
        let said = format!("{}{}", run.stdout, run.stderr);
        assert!(words.iter().all(|word| said.contains(word)), "expected {words:?}: {run}");
    }
}

fn assert_loses_no_files(world: &World, launcher: Command) {
    let script = "trap : CHLD; mkdir made; \
        for n in $(seq 200); do (exit) & echo >made/$n; done; true";
    let run = shell(launcher, script);
    assert_eq!(world.path("made").read_dir().unwrap().count(), 200, "{run}");
}

fn a_shell_loses_no_files(world: &World) {
    assert_loses_no_files(world, world.launcher(""));
}

fn a_shell_in_a_nested_run_loses_no_files(world: &World) {
    if OPTIONS.landlock_abi == Some(0) {
        Verdict::Gap.because("an inner run needs Landlock");
    }
    let mut launcher = world.launcher("");
    launcher.arg(staged("hedgerow")).args(["run", "--"]);
    assert_loses_no_files(world, launcher);
}

/// Its parent sees both, and meanwhile it does nothing.
fn a_process_with_a_handler_stops_and_continues(world: &World) {
    let script = "set -m; sh -c 'trap : USR1; kill -STOP $$; : >continued' & wait $!; \
        echo stopped $?; : >stopped; until [ -e go ]; do sleep 0.01; done; kill -CONT $!";
    let script = format!("{script}; until [ -e continued ]; do sleep 0.01; done");
    let running = Running::start(world.launcher("").args(["bash", "-c", &script]));
    eventually("the child stops", || world.has("stopped"));
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(!world.has("continued"));
    world.put("go", "");
    running.finish().succeeded().ended_with(&format!("stopped {}", 128 + libc::SIGSTOP));
}

/// Starts a probe that has a handler and two threads, and lets any process trace it.
fn waiting_probe() -> String {
    let (probe, any_tracer) = (staged("probe"), "!sys prctl 0x59616d61 -1");
    let script = format!("catch 10; thread await go; {any_tracer}; write ready; await go; mkdir d");
    format!("{} '{script}' & until [ -e ready ]; do sleep 0.01; done", probe.display())
}

fn strace_starts_and_attaches(world: &World) {
    require_tool("strace");
    let starting =
        "strace -f -e trace=%file sh -c 'trap : USR1; (mkdir started)' 2>&1 | grep mkdir";
    let attaching = "strace -f -e trace=/mkdir -p $! 2>log & \
        until grep -q ttach log; do sleep 0.01; done; : >go; wait; cat log";
    let script = format!("{starting}; {}; {attaching}", waiting_probe());
    assert_says(world, &script, &["\"started\", 0777)", "with 2 threads", "\"d\", 0777"]);
}

fn gdb_starts_and_attaches(world: &World) {
    require_tool("gdb");
    let gdb = "gdb -nx -batch --readnever";
    let starting = format!("{gdb} -ex run --args sh -c 'trap : USR1; kill -USR1 $$'");
    let attaching = format!("{gdb} -ex 'info threads' -p $!; : >go; wait");
    let script = format!("{starting}; {}; {attaching}", waiting_probe());
    assert_says(world, &script, &["received signal SIGUSR1", "\n  2 ", "detached"]);
}

/// It stops every thread with `ptrace` as the program exits.
fn the_leak_sanitizer_finds_a_leak(world: &World) {
    const SOURCE: &str = "#include <pthread.h>\n#include <signal.h>\n#include <stdlib.h>\n\
        #include <unistd.h>\n\
        static void nothing(int signal) {}\n\
        static void *rest(void *unused) { for (;;) pause(); }\n\
        int main(void) { pthread_t thread; sigaction(SIGALRM, &(struct sigaction){nothing}, 0);\
        pthread_create(&thread, 0, rest, 0); for (int n = 0; n < 9; n++) malloc(77); }";
    require_tool("cc");
    world.put("../outside/leak.c", SOURCE);
    let compile = "cc -w -pthread -fsanitize=leak -o ../outside/leak ../outside/leak.c";
    shell(world.command_at("env".as_ref()), compile);
    let script = format!("! {}", world.path("../outside/leak").display());
    assert_says(world, &script, &["detected memory leaks"]);
}
