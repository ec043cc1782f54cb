//! Ordinary work behaves as it does with no sandbox.

use std::ffi::OsString;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::run::{Level, Running};
use crate::scenario::{Scenario, Verdict, functions, require_tool};
use crate::world::{REPOSITORY, World};
use crate::{OPTIONS, snapshot};

/// `script` gives the same output and leaves the same files as with no sandbox, and nothing is
/// reported. It runs at the top of the workspace and in an old folder, since back ends treat
/// the two differently.
pub(super) fn as_unconfined(name: &str, script: &str) -> Scenario {
    let script = script.to_owned();
    Scenario::new(name, move |world| {
        let control = World::new();
        for folder in [".", "src"] {
            let in_folder =
                |command: &mut Command| Running::start(command.env("START_IN", folder)).finish();
            let expected = in_folder(control.command("probe").arg(&script)).succeeded();
            let run = in_folder(&mut world.confining("", &script));
            assert_eq!(run.stdout, expected.stdout, "in {folder}: {run}");
            assert!(run.denials().is_empty(), "in {folder}: {run}");
            run.succeeded();
        }
        assert_eq!(snapshot::shape(&world.path(".")), snapshot::shape(&control.path(".")));
    })
}

pub(super) fn all() -> Vec<Scenario> {
    let scripts = [
        ("files", "write f; append f; read f; copy f g; truncate f; remove g; append file"),
        ("folders", "mkdir d; put d/e/f; list d; rename d moved; mkdir d; rmdir d"),
        ("moves and hard links", "mkdir d; write f; rename f d/f; link d/f g; rename g file"),
        ("removing a tree", "put d/a/b/c; put d/a/e; remove-tree d; remove file"),
        ("metadata", "write f; backdate f; make-read-only f; backdate file"),
        ("own mistakes", "!read x; !mkdir file; !write x/f; !create file; put d/f; !rmdir d"),
        ("new repositories", "put a/.git/config; rename a b; remove-tree b"),
        ("names like protected ones", "write .gitignore; put .github/f; write .git2; write git"),
        ("unusual names", "write é€😀; write -; write 'q'; mkdir a..b; list ."),
        ("a child process", "child write f, read f"),
        ("running what was just written", "run-new-copies 10"),
        ("datagrams to itself", "send-to-self"),
        #[cfg(unix)]
        ("links", "symlink file l; append l; symlink new m; write m; rename l k; remove k"),
        #[cfg(unix)]
        ("its own socket", "serve s; fetch s; remove s"),
        #[cfg(unix)]
        ("its own socket, from a child", "serve s; child fetch s"),
        #[cfg(unix)]
        ("devices", "write /dev/null; write /dev/zero; write /dev/stdout x; write /dev/stderr x"),
        #[cfg(unix)]
        ("signalling itself", "catch 15; kill-self 15; caught"),
    ];
    let mut all = Vec::from(scripts.map(|(name, script)| as_unconfined(name, script)));
    all.extend(functions![
        the_pinned_guarantees_are_reported,
        doctor_agrees_with_the_report,
        exit_codes_pass_through_silently,
        missing_and_unusable_programs,
        arguments_arrive_intact,
        streams_carry_everything,
        variables_are_inherited,
        files_outside_are_readable,
        files_move_between_roots,
        temp_and_cache_last,
        nothing_appears_in_the_workspace,
        its_own_loopback_works,
        git_reads_the_repository,
        runs_overlap,
    ]);
    all
}

fn the_pinned_guarantees_are_reported(world: &World) {
    let run = world.confined("", "env HEDGEROW").succeeded();
    let backend = run.report["backend"].as_str().unwrap();
    assert!(run.last() == format!("ok {backend}") && run.report["version"] == 1, "{run}");
    assert!(OPTIONS.backend == "auto" || OPTIONS.backend == backend, "{run}");
    assert!(OPTIONS.withhold.is_none() || backend == "landlock", "{run}");
    let guarantees = run.report["guarantees"].as_object().unwrap();
    assert_eq!(guarantees.len(), 7);
    let pins: Vec<_> = OPTIONS.expect.iter().map(|pin| pin.split_once('=').unwrap()).collect();
    assert!(pins.iter().all(|(name, _)| *name == "all" || guarantees.contains_key(*name)));
    for (name, guarantee) in guarantees {
        let pin = pins.iter().rfind(|(pinned, _)| pinned == name || *pinned == "all");
        let least = pin.map_or(Level::None, |(_, level)| Level::named(level));
        assert!(run.level(name) >= least, "{name} is {guarantee}");
        assert!(run.level(name) == Level::Enforced || guarantee["note"].is_string(), "{name}");
    }
}

fn doctor_agrees_with_the_report(world: &World) {
    if OPTIONS.unsupervised {
        Verdict::Gap.because("doctor tries the default policy");
    }
    let doctor =
        world.hedgerow(&format!("doctor --json --backend {}", OPTIONS.backend)).succeeded();
    let diagnosis: serde_json::Value = serde_json::from_str(&doctor.stdout).unwrap();
    let run = world.confined("", "");
    for (name, guarantee) in run.report["guarantees"].as_object().unwrap() {
        assert_eq!(diagnosis["guarantees"][name]["level"], guarantee["level"], "{name}: {doctor}");
    }
}

fn exit_codes_pass_through_silently(world: &World) {
    for code in [0, 3, 255] {
        let run = world.confined("", &format!("say own words; exit {code}")).exited(code);
        // A failure also names the credentials that the suite's environment holds.
        let is_hint = |line: &&str| code != 0 && line.starts_with("hedgerow: left out");
        let said: Vec<_> = run.stderr.lines().filter(|line| !is_hint(line)).collect();
        assert!(said == ["own words"] && run.report["exit_code"] == code, "{run}");
    }
}

fn missing_and_unusable_programs(world: &World) {
    Running::start(world.launcher("").arg("no-such-program")).finish().exited(127);
    Running::start(world.launcher("").arg(world.path("file"))).finish().exited(126);
}

fn arguments_arrive_intact(world: &World) {
    let words = ["a!b", "", "$x *", "--help", "\"q\" \\", "é😀", "a\nb"].map(OsString::from);
    #[cfg(unix)]
    let words = [&words[..], &[std::os::unix::ffi::OsStringExt::from_vec(vec![0xff])]].concat();
    let run = Running::start(world.confining("", "arguments").args(&words)).finish();
    run.ended_with(&format!("ok {words:?}"));
}

fn streams_carry_everything(world: &World) {
    let text = "a line of text\r\n".repeat(100_000);
    let mut running = Running::start(world.confining("", "cat").stdin(Stdio::piped()));
    let (mut input, sent) = (running.child().stdin.take().unwrap(), text.clone());
    std::thread::spawn(move || input.write_all(sent.as_bytes()));
    assert!(running.finish().succeeded().stdout == format!("started\n{text}ok\n"));
}

fn variables_are_inherited(world: &World) {
    let run = Running::start(world.confining("", "env COLOUR").env("COLOUR", "a=b c")).finish();
    run.ended_with("ok a=b c");
}

fn files_outside_are_readable(world: &World) {
    world
        .confined("", "list ../outside; read ../outside/file")
        .succeeded()
        .ended_with("ok original");
}

fn files_move_between_roots(world: &World) {
    world
        .confined("", "put new/f; rename new src/new; rename src/file top; link top src/l")
        .succeeded();
    world.confined("", "rename src moved; write moved/new/g; remove-tree moved").succeeded();
}

fn temp_and_cache_last(world: &World) {
    for folder in ["%TMPDIR%", "%TEMP%", "%XDG_CACHE_HOME%"] {
        world.confined("", &format!("put {folder}/.git/f kept")).succeeded();
        world.confined("", &format!("read {folder}/.git/f")).ended_with("ok kept");
    }
    let mut elsewhere = world.confining("", "!read %TMPDIR%/.git/f");
    Running::start(elsewhere.current_dir(world.path("../outside"))).finish().succeeded();
}

fn nothing_appears_in_the_workspace(world: &World) {
    let before = snapshot::shape(&world.path("."));
    let running = world.start("", "write src/up; await src/go; remove src/up; remove src/go");
    world.await_file("src/up");
    assert_eq!(world.bare("list .").last(), "ok file src");
    world.put("src/go", "");
    running.finish().succeeded();
    assert_eq!(snapshot::shape(&world.path(".")), before);
}

fn its_own_loopback_works(world: &World) {
    world.confined("", "serve 127.0.0.1:0; fetch $1; child fetch $1").succeeded();
    if world.bare("serve [::1]:0").status.success() {
        world.confined("", "serve [::1]:0; fetch $1").ended_with("ok mine");
    }
}

fn git_reads_the_repository(world: &World) {
    require_tool("git");
    world.prepare("run git init -q");
    world.confined("", "run git status --porcelain file").ended_with("ok ?? file");
}

fn runs_overlap(world: &World) {
    world.prepare(REPOSITORY);
    let start = |n: u32| {
        world.start("", &format!("write f{n}; await f{}; !write ../outside/f", (n + 1) % 4))
    };
    for running in [0, 1, 2, 3].map(start) {
        running.finish().succeeded();
    }
}
