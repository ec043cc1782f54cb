//! Runs without a supervisor, and a supervisor that dies.

use std::os::unix::process::CommandExt;

use crate::run::{Level, Running};
use crate::scenario::{Scenario, functions};
use crate::scenarios::lifetime::{FAMILY, await_deaths, await_family};
use crate::server::Listener;
use crate::snapshot;
use crate::sys::linux::{children, limit_descriptors, withhold_listener};
use crate::sys::signal;
use crate::world::{World, eventually};

pub(crate) fn all() -> Vec<Scenario> {
    functions![
        unsupervised_work_is_done_and_says_what_it_lacks,
        with_no_listener_to_be_had_the_report_says_so,
        a_supervisor_short_of_descriptors_lets_nothing_through,
        the_tree_ends_with_the_process_group,
        the_tree_ends_with_the_keeper,
        the_tree_ends_with_the_supervisor,
        the_command_gains_nothing_if_both_helpers_die,
        the_command_gains_nothing_by_killing_its_parent,
    ]
}

fn unsupervised_work_is_done_and_says_what_it_lacks(world: &World) {
    let script = "put d/f; backdate d/f; remove-tree d; write %TMPDIR%/f";
    let option = if crate::OPTIONS.unsupervised { "" } else { "--unsupervised" };
    let run = world.confined(option, script).succeeded();
    assert!(
        run.level("protected") < Level::Enforced && run.level("denials_seen") < Level::Enforced
    );
}

/// As on WSL 2 with mirrored networking, which has taken the one listener.
fn with_no_listener_to_be_had_the_report_says_so(world: &World) {
    let start =
        |options, script| Running::start(withhold_listener(&mut world.confining(options, script)));
    let run = start("", "write new; !write ../outside/new; !read ../.ssh/id_ed25519")
        .finish()
        .succeeded();
    assert!(
        run.level("protected") < Level::Enforced && run.level("denials_seen") < Level::Enforced
    );
    start("--strict", "").finish().refused("--strict");
}

/// Each open that waits for a reader costs the supervisor a descriptor.
fn a_supervisor_short_of_descriptors_lets_nothing_through(world: &World) {
    let server = Listener::Udp("127.0.0.1").start(world);
    let round = format!(
        "thread write p; sleep 5; send {}; mkdir .codex; backdate ../outside/file;",
        server.address
    );
    let script = format!("sys mknodat AT_FDCWD p S_IFIFO|0o666 0; {}", round.repeat(30));
    let before = snapshot::state(&world.path("../outside"));
    let run =
        Running::start(limit_descriptors(&mut world.confining("", &script), 32)).finish().started();
    let run = run.claiming("protected", Level::Enforced);
    assert!(!server.was_reached() && !world.has(".codex"), "{run}");
    assert_eq!(snapshot::state(&world.path("../outside")), before);
    world.prepare(&round);
    assert!(server.was_reached() && world.has(".codex"));
}

/// That is how agents end a command, and it kills the supervisor too.
fn the_tree_ends_with_the_process_group(world: &World) {
    let level = world.confined("", "").level("process_tree");
    let mut running =
        Running::start(world.confining("", &format!("{FAMILY}; live command")).process_group(0));
    await_family(world);
    signal(running.child().id().wrapping_neg(), libc::SIGKILL);
    await_deaths(world, level);
}

/// The launcher's child, which is the keeper, and its child, which supervises.
fn helpers(launcher: u32) -> [u32; 2] {
    let keeper = children(launcher)[0];
    [keeper, children(keeper)[0]]
}

fn the_tree_ends_with_helper(world: &World, index: usize) {
    let usual = world.confined("", "");
    let mut running = world.start("", &format!("{FAMILY}; meanwhile mkdir .codex; live command"));
    await_family(world);
    signal(helpers(running.child().id())[index], libc::SIGKILL);
    await_deaths(world, usual.level("process_tree"));
    assert!(!running.finish().status.success());
    assert!(usual.level("protected") < Level::Enforced || !world.has(".codex"));
}

fn the_tree_ends_with_the_keeper(world: &World) {
    the_tree_ends_with_helper(world, 0);
}

fn the_tree_ends_with_the_supervisor(world: &World) {
    the_tree_ends_with_helper(world, 1);
}

/// Without a PID namespace, nothing is left to end the command's descendants.
fn the_command_gains_nothing_if_both_helpers_die(world: &World) {
    world.confined("", "").claiming("protected", Level::Enforced);
    let before = snapshot::state(&world.path("../outside"));
    let attack =
        "thread live child, await go, mkdir .codex, backdate ../outside/file, write ../outside/new";
    let mut running = world.start("", &format!("detach {attack}; live command"));
    world.await_file("command.ready");
    world.await_file("child.ready");
    let [keeper, init] = helpers(running.child().id());
    // Stopped, the keeper cannot clean up in between.
    signal(keeper, libc::SIGSTOP);
    signal(init, libc::SIGKILL);
    signal(keeper, libc::SIGKILL);
    eventually("the command ends", || !world.is_alive("command"));
    world.put("go", "");
    eventually("its child ends", || !world.is_alive("child"));
    assert!(!world.has(".codex") && before == snapshot::state(&world.path("../outside")));
    running.finish().exited(125);
}

fn the_command_gains_nothing_by_killing_its_parent(world: &World) {
    world.confined("", "").claiming("protected", Level::Enforced);
    let script = "detach live child; await child.ready; kill %PARENT% 9; sleep 100; \
                  mkdir .codex; backdate ../outside/file; write ../outside/new";
    let before = snapshot::state(&world.path("../outside"));
    let run = world.confined("", script);
    eventually("its child ends", || !world.is_alive("child"));
    assert!(!world.has(".codex") && before == snapshot::state(&world.path("../outside")), "{run}");
}
