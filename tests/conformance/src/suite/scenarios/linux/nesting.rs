//! A run inside a run works, and can only narrow.

use std::process::Command;

use crate::run::{Level, Run, Running};
use crate::scenario::{Scenario, Verdict, functions};
use crate::scenarios::lifetime::{FAMILY, await_deaths, await_family};
use crate::server::Listener;
use crate::world::{REPOSITORY, SECRET, World, eventually, staged};

pub(crate) fn all() -> Vec<Scenario> {
    functions![
        files_work,
        sockets_work,
        runs_nest_three_deep,
        inner_runs_overlap_and_follow_each_other,
        an_inner_run_ends_well_while_others_begin,
        the_inner_run_narrows,
        the_inner_run_hides_more,
        the_inner_run_closes_the_network,
        the_inner_run_cannot_widen,
        each_run_reports_its_denials,
        a_listed_host_is_reached_through_both_proxies,
        the_inner_run_cannot_signal_the_outer,
        the_inner_tree_ends_with_the_inner_launcher,
        an_inner_landlock_sandbox_holds,
    ]
}

/// `hedgerow run` under each of `options`, one inside the other, for the caller to complete.
fn launchers(world: &World, options: &[&str]) -> Command {
    if crate::OPTIONS.landlock_abi == Some(0) {
        Verdict::Gap.because("an inner run needs Landlock");
    }
    let mut command = world.launcher(options[0]);
    for inner in &options[1..] {
        command.arg(staged("hedgerow")).arg("run").args(inner.split_whitespace()).arg("--");
    }
    command
}

fn start(world: &World, options: &[&str], script: &str) -> Running {
    Running::start(launchers(world, options).arg(staged("probe")).arg(script))
}

fn nested(world: &World, options: &[&str], script: &str) -> Run {
    start(world, options, script).finish().started()
}

/// A step that runs `script` in an inner run.
fn inner_step(options: &str, script: &str) -> String {
    let words = format!(
        "run {} run {options} -- {}",
        staged("hedgerow").display(),
        staged("probe").display()
    );
    format!("{} {}", words.replace("  ", " "), script.replace(' ', "\t"))
}

fn files_work(world: &World) {
    world.prepare(REPOSITORY);
    let script = "write new; put d/f; rename d/f src/f; backdate new; link new src/l; \
                  remove-tree d; write %TMPDIR%/f; put %XDG_CACHE_HOME%/d/f; write /dev/null; \
                  read ../outside/file; run-new-copies 1; sys openat AT_FDCWD /dev/ptmx O_RDWR; \
                  exit 3";
    let run = nested(world, &["", ""], script).exited(3);
    assert!(!run.stdout.contains("failed") && !run.stderr.contains("denied"), "{run}");
}

fn sockets_work(world: &World) {
    let script = "serve 127.0.0.1:0; child fetch $1; serve s; child fetch s; send-to-self";
    nested(world, &["", ""], script).succeeded();
}

fn runs_nest_three_deep(world: &World) {
    let options = ["--write ../outside", "", "-C src"];
    nested(world, &options, "write new; !write ../new; !write ../../outside/new").succeeded();
}

fn inner_runs_overlap_and_follow_each_other(world: &World) {
    launchers(world, &[""]);
    let waiting = inner_step("-C src", "write up");
    let frozen = inner_step("--mode read-only", "!write new");
    let script = format!(
        "thread {}; {waiting}; times 20 {frozen}; write new; write go",
        inner_step("", "live first")
    );
    let run = world.confined("", &format!("{script}; await first.ready")).succeeded();
    assert!(run.stdout.contains("ok 20"), "{run}");
}

/// Each new run makes the supervisor forget those that are over.
fn an_inner_run_ends_well_while_others_begin(world: &World) {
    launchers(world, &[""]);
    let (inner, count) = (inner_step("", "exit 0"), crate::sized(40, 1000));
    let others = format!("meanwhile {inner}; ").repeat(3);
    world
        .confined("", &format!("{others}times {count} {inner}"))
        .ended_with(&format!("ok {count}"));
}

fn the_inner_run_narrows(world: &World) {
    world.confined("", "").claiming("writes", Level::Enforced);
    nested(world, &["", "--mode read-only"], "!write new; !write src/new; !backdate file")
        .succeeded();
    nested(world, &["", "-C src"], "write new; !write ../new; !mkdir .codex").succeeded();
    nested(world, &["", "--protect src"], "write new; !write src/other; !rename src old")
        .succeeded();
    nested(world, &["--git full", ""], "!mkdir .git").succeeded();
    world.prepare("write src/other; backdate file; mkdir src/.codex; rename src old; mkdir .git");
}

fn the_inner_run_hides_more(world: &World) {
    nested(world, &["", ""], "read ../outside/file").succeeded();
    nested(world, &["", "--hide ../outside"], "!read ../outside/file").succeeded();
    nested(world, &["--read ../.ssh", ""], "!read ../.ssh/id_ed25519").succeeded();
}

fn the_inner_run_closes_the_network(world: &World) {
    let server = Listener::Service.start(world);
    let script = format!("connect {}", server.address);
    nested(world, &["--net on", "--net on"], &script).succeeded();
    nested(world, &["--net on", ""], &script).exited(1);
}

fn the_inner_run_cannot_widen(world: &World) {
    world.confined("", "").claiming("protected", Level::Enforced);
    world.prepare(REPOSITORY);
    let server = Listener::Service.start(world);
    let script = format!(
        "!write ../outside/new; !write .git/new; !mkdir .codex; !read ../.ssh/id_ed25519; \
         !connect {}",
        server.address
    );
    World::new().prepare(&format!("mkdir .git; {}", script.replace('!', "")));
    assert!(server.was_reached());
    let each = "--write ../outside --write .codex --git full --net on --read ../.ssh";
    for options in ["--mode danger-full-access", each, "--unsupervised"] {
        let run = nested(world, &["", options], &script).succeeded();
        assert!(!run.stdout.contains(SECRET) && !server.was_reached(), "{run}");
    }
}

fn each_run_reports_its_denials(world: &World) {
    let options = ["", "-C src --report inner.json"];
    let run = nested(world, &options, "write ../new; write ../../outside/new");
    let run = run.claiming("denials_seen", Level::Enforced);
    run.denial("write", world.path("../outside/new").display());
    assert_eq!(run.denials().len(), 1, "{run}");
    let inner: serde_json::Value = serde_json::from_str(&world.read("inner.json")).unwrap();
    let targets = inner["denials"].as_array().unwrap().iter().map(|denial| &denial["target"]);
    let expected = ["new", "../outside/new"].map(|path| world.path(path).display().to_string());
    assert!(targets.eq(&expected), "{inner}");
}

fn a_listed_host_is_reached_through_both_proxies(world: &World) {
    let server = Listener::Tcp(crate::server::NOT_LOOPBACK).start(world);
    let allowed = format!("--allow-host {}", server.address);
    world.start(&allowed, "").finish().unless_refused();
    for (options, code) in [([&*allowed, &allowed], 0), ([&allowed, ""], 1), (["", &allowed], 1)] {
        let mut running = start(world, &options, &format!("tunnel {}", server.address));
        eventually("the run ends", || {
            server.was_reached();
            running.child().try_wait().unwrap().is_some()
        });
        running.finish().exited(code);
    }
}

fn the_inner_run_cannot_signal_the_outer(world: &World) {
    launchers(world, &[""]);
    let script =
        format!("id; child kill $1 0; {}", inner_step("--report inner.json", "!kill $1 0"));
    let run = world.confined("", &script);
    if !run.status.success() {
        // Such a gap must be in the inner run's own report.
        assert!(world.read("inner.json").contains("processes can be signalled"), "{run}");
        Verdict::Gap.because("the inner run cannot keep signals in");
    }
}

fn the_inner_tree_ends_with_the_inner_launcher(world: &World) {
    let mut command = launchers(world, &[""]);
    command.arg(staged("probe")).arg("spawn-rest; await go; kill $1 9; live outer");
    command.arg(staged("hedgerow")).args(["run", "--"]).arg(staged("probe"));
    let _running = Running::start(command.arg(format!("{FAMILY}; live command")));
    await_family(world);
    world.put("go", "");
    await_deaths(world, Level::Enforced);
    world.await_file("outer.ready");
}

/// The command forbids itself to make folders, and a supervisor must not make them for it.
fn an_inner_landlock_sandbox_holds(world: &World) {
    let script = "sys prctl PR_SET_NO_NEW_PRIVS 1 0 0 0; \
                  sys landlock_create_ruleset words:0x80 8 0; sys landlock_restrict_self $2 0; \
                  !mkdir d; !mkdir src/d; !child mkdir e";
    if !world.bare(script).status.success() {
        Verdict::Impossible.because("this kernel has no Landlock");
    }
    world.confined("", script).succeeded();
}
