//! A denial says what was tried, which rule stopped it and how to allow it.

use crate::run::{Level, Run};
use crate::scenario::{Scenario, functions};
use crate::server::Listener;
use crate::world::{REPOSITORY, World};

pub(super) fn all() -> Vec<Scenario> {
    let mut all = vec![
        remedied("creating outside", "write ../outside/new", "../outside/new", "--write"),
        remedied("changing outside", "append ../outside/file", "../outside/file", "--write"),
        remedied("deleting outside", "remove ../outside/file", "../outside/file", "--write"),
        remedied(
            "metadata outside",
            "make-read-only ../outside/file",
            "../outside/file",
            "--write",
        ),
        remedied("git's work", "write .git/index", ".git/index", "--git commit"),
        remedied("a new folder", "mkdir ../outside/new", "../outside/new", "--write"),
        #[cfg(unix)]
        remedied(
            "through a link",
            "symlink ../outside l; write l/new; remove l",
            "../outside/new",
            "--write",
        ),
    ];
    all.extend(functions![
        a_file_needs_no_more_than_itself,
        what_would_run_code_has_no_safe_remedy,
        silenced_errors_are_reported_but_not_printed,
        a_failure_prints_a_few_lines,
        failures_of_its_own_are_not_blamed,
        repeats_are_counted,
        a_refused_host_is_named,
        a_port_of_the_host_is_named,
        #[cfg(unix)]
        a_socket_is_named_only_if_it_listens,
        #[cfg(unix)]
        names_cannot_steer_the_terminal,
    ]);
    all
}

/// `script` is denied `target`, and the reported remedy, which starts with `option`, allows it.
fn remedied(
    name: &str,
    script: &'static str,
    target: &'static str,
    option: &'static str,
) -> Scenario {
    Scenario::new(name, move |world| {
        world.prepare(REPOSITORY);
        let run = observed(world, script).exited(1);
        let denial = run.denial("write", world.path(target).display());
        let remedy = denial["remedy"].as_str().unwrap();
        assert!(remedy.starts_with(option) && denial["rule"] != "", "{run}");
        assert!(run.stderr.contains(remedy), "{run}");
        world.confined(remedy, script).succeeded();
    })
}

fn observed(world: &World, script: &str) -> Run {
    world.confined("", script).claiming("denials_seen", Level::Enforced)
}

fn a_file_needs_no_more_than_itself(world: &World) {
    let file = world.path("../outside/file");
    let run = observed(world, "append ../outside/file");
    assert_eq!(
        run.denial("write", file.display())["remedy"],
        format!("--write {}", file.display())
    );
}

fn what_would_run_code_has_no_safe_remedy(world: &World) {
    world.prepare(REPOSITORY);
    let run = observed(world, "write .git/hooks/new").exited(1);
    let denial = run.denial("write", world.path(".git/hooks/new").display());
    assert!(denial["remedy"].as_str().unwrap().starts_with("none is safe: --git full"), "{run}");
}

fn silenced_errors_are_reported_but_not_printed(world: &World) {
    let run = observed(world, "!write ../outside/new").succeeded();
    run.denial("write", world.path("../outside/new").display());
    assert_eq!(run.stderr, "");
}

fn a_failure_prints_a_few_lines(world: &World) {
    let run = observed(world, "create-many ../outside/f 200; exit 1");
    assert!(run.denials().len() == 200 && (1..12).contains(&run.stderr.lines().count()), "{run}");
}

fn failures_of_its_own_are_not_blamed(world: &World) {
    let mut script = "!write ../outside/missing/f; !mkdir ../outside/folder; \
                      !remove ../outside/missing; !create ../outside/file; \
                      !rmdir ../outside/folder; !append ../outside/missing; \
                      !write ../outside/folder; !rename ../outside/missing x; \
                      say Read-only file system"
        .to_owned();
    world.prepare(
        "make-read-only file; make-read-only ../outside/file; make-read-only ../outside/empty",
    );
    // Permissions do not stop root.
    if world.bare("!append file; !write ../outside/empty/f").status.success() {
        script += "; !append file; !append ../outside/file; !write ../outside/empty/f";
    }
    world.prepare(&script);
    let run = world.confined("", &script).succeeded().claiming("denials_seen", Level::Enforced);
    assert!(run.denials().is_empty(), "{run}");
}

fn repeats_are_counted(world: &World) {
    let run = observed(world, "times 25 write ../outside/new");
    assert_eq!(run.denial("write", world.path("../outside/new").display())["count"], 25);
    assert_eq!(run.denials().len(), 1, "{run}");
}

fn a_refused_host_is_named(world: &World) {
    let server = Listener::Service.start(world);
    let target = format!("localhost:{}", server.port());
    let run = world.confined("", &format!("tunnel {target}")).exited(1);
    let run = run.claiming("network", Level::Partial).claiming("denials_seen", Level::Partial);
    assert!(run.denial("connect", target)["remedy"].as_str().unwrap().starts_with("--"), "{run}");
    assert!(!server.was_reached());
}

fn a_port_of_the_host_is_named(world: &World) {
    let server = Listener::Service.start(world);
    let run = observed(world, &format!("connect {}", server.address));
    let run = run.claiming("host_services", Level::Enforced).exited(1);
    let remedy = format!("--host-port {}", server.port());
    assert_eq!(run.denial("connect", &server.address)["remedy"], remedy);
    let script = format!("!connect {}", server.address);
    drop(server);
    let run = observed(world, &script).succeeded();
    assert!(run.denials().is_empty(), "nothing listens any more: {run}");
}

#[cfg(unix)]
fn a_socket_is_named_only_if_it_listens(world: &World) {
    let script = "connect ../outside/socket";
    assert!(observed(world, script).exited(1).denials().is_empty());
    let _server = Listener::Unix.start(world);
    let run = observed(world, script).exited(1);
    let remedy = &run.denial("connect", world.path("../outside/socket").display())["remedy"];
    world.confined(remedy.as_str().unwrap(), script).succeeded();
}

#[cfg(unix)]
fn names_cannot_steer_the_terminal(world: &World) {
    let run = observed(world, "write ../outside/\x1b[2J\x07x");
    run.denial("write", world.path("../outside/\x1b[2J\x07x").display());
    assert!(run.stderr.contains("[2J") && !run.stderr.contains(['\x1b', '\x07']), "{run}");
}
