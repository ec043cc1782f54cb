//! The tree ends when the command or Hedgerow does, and signals behave as they do outside.

#[cfg(unix)]
use std::os::unix::process::ExitStatusExt;

use crate::run::Level;
#[cfg(unix)]
use crate::run::Running;
use crate::scenario::{Scenario, functions};
#[cfg(unix)]
use crate::sys::{ignore, signal};
use crate::world::{World, eventually};

/// Leaves a child, and where there are sessions an orphan in one of its own, as a daemon would.
pub(super) const FAMILY: &str = if cfg!(unix) {
    "detach live child; child daemon live daemon; await child.ready; await daemon.ready"
} else {
    "detach live child; child detach live daemon; await child.ready; await daemon.ready"
};

pub(super) fn all() -> Vec<Scenario> {
    functions![
        the_tree_ends_with_the_command,
        the_tree_ends_with_the_launcher,
        the_tree_ends_at_the_time_limit,
        a_time_limit_does_not_delay_the_end,
        #[cfg(unix)]
        signals_reach_the_command_once,
        #[cfg(unix)]
        an_ignored_signal_is_the_commands_to_heed,
        #[cfg(unix)]
        a_fatal_signal_ends_hedgerow_alike,
        #[cfg(unix)]
        a_time_limit_outlasts_a_handler,
    ]
}

pub(super) fn await_family(world: &World) {
    world.await_file("command.ready");
    assert!(["command", "child", "daemon"].iter().all(|name| world.is_alive(name)));
}

/// `level` is what a run reports for `process_tree`: if `partial`, a daemon may escape.
#[track_caller]
pub(super) fn await_deaths(world: &World, level: Level) {
    eventually("the command ends", || !world.is_alive("command"));
    eventually("its child ends", || !world.is_alive("child"));
    eventually("its daemon ends", || level < Level::Enforced || !world.is_alive("daemon"));
}

fn claimed(world: &World) -> Level {
    world.confined("", "").claiming("process_tree", Level::Partial).level("process_tree")
}

fn the_tree_ends_with_the_command(world: &World) {
    let level = claimed(world);
    let running = world.start("", &format!("{FAMILY}; thread live command; await go"));
    await_family(world);
    world.put("go", "");
    running.finish().succeeded();
    // Windows releases a dead process's locks a moment later.
    assert!(cfg!(windows) || !world.is_alive("child"), "Hedgerow ended before the tree");
    await_deaths(world, level);
}

fn the_tree_ends_with_the_launcher(world: &World) {
    let level = claimed(world);
    let mut running = world.start("", &format!("{FAMILY}; live command"));
    await_family(world);
    running.child().kill().unwrap();
    await_deaths(world, level);
    world.confined("", "write new").succeeded();
}

fn the_tree_ends_at_the_time_limit(world: &World) {
    let level = claimed(world);
    // A slow machine may need longer to start the family.
    let run = ["500ms", "3s", "20s"].into_iter().find_map(|limit| {
        let running =
            world.start(&format!("--timeout {limit}"), &format!("{FAMILY}; live command"));
        Some(running.finish().exited(124)).filter(|_| world.has("command.ready"))
    });
    assert_eq!(run.unwrap().report["timed_out"], true);
    await_deaths(world, level);
}

fn a_time_limit_does_not_delay_the_end(world: &World) {
    assert_eq!(world.confined("--timeout 1h", "exit 3").exited(3).report["timed_out"], false);
}

#[cfg(unix)]
fn signals_reach_the_command_once(world: &World) {
    for number in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1] {
        let mut running =
            world.start("", &format!("catch {number}; write up{number}; caught; exit 7"));
        world.await_file(&format!("up{number}"));
        signal(running.child().id(), number);
        running.finish().exited(7).ended_with("ok 1");
    }
}

/// As under `nohup`, with a server that later reloads on that signal.
#[cfg(unix)]
fn an_ignored_signal_is_the_commands_to_heed(world: &World) {
    let script = "kill-self 1; catch 1; write up; caught; write heard; exit 7";
    let mut running = Running::start(ignore(&mut world.confining("", script), libc::SIGHUP));
    world.await_file("up");
    // The command can be up a moment before Hedgerow listens.
    eventually("the command hears", || {
        signal(running.child().id(), libc::SIGHUP);
        world.has("heard")
    });
    running.finish().exited(7);
}

#[cfg(unix)]
fn a_fatal_signal_ends_hedgerow_alike(world: &World) {
    for number in [libc::SIGTERM, libc::SIGINT, libc::SIGKILL] {
        let run = world.confined("", &format!("kill-self {number}; sleep 9000"));
        assert!(run.status.signal() == Some(number) && run.report["signal"] == number, "{run}");
    }
    let mut running = world.start("", "live command");
    world.await_file("command.ready");
    signal(running.child().id(), libc::SIGTERM);
    assert_eq!(running.finish().status.signal(), Some(libc::SIGTERM));
}

#[cfg(unix)]
fn a_time_limit_outlasts_a_handler(world: &World) {
    let run = world.start("--timeout 300ms", "catch 15; sleep 30000; write late").finish();
    assert!(!world.has("late"), "{run}");
    run.exited(124);
}
