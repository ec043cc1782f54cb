//! `--report`, whose file may lie where commands can write.

use crate::home::Home;

/// Runs `script` with a report at `path`, and checks that the caller then reads the true one.
#[track_caller]
fn is_truthful(home: &Home, path: &str, script: &str) {
    let ran = home.sh(&format!("hedgerow run --report {path} sh -ec '{script}; exit 9'"));
    assert_eq!(ran.code, 9, "{script}: {ran:?}");
    let report = home.json(&format!("ws/{path}"));
    assert_eq!((&report["version"], &report["exit_code"]), (&1.into(), &9.into()), "{script}");
}

#[test]
fn what_an_earlier_command_left_at_the_path_is_replaced() {
    let home = Home::new();
    home.ok("echo safe >~/outside/f");
    for plant in ["ln -s ~/outside/f r", "ln -s ~/outside/new r", "ln ~/outside/f r", "mkfifo r"] {
        home.ok(&format!("rm -f r; {plant}"));
        is_truthful(&home, "r", "true");
        assert_eq!(home.ok("cd ~/outside; ls; cat f"), "f\nsafe\n", "{plant}");
    }
}

#[test]
fn the_command_cannot_forge_or_redirect_it() {
    let home = Home::new();
    home.ok("mkdir out; echo safe >~/outside/r");
    for script in [
        "seq 9000 >out/r",
        "rm out/r; echo {} >out/r; chmod 444 out/r; chmod 500 out .",
        "rm out/r; ln -s ~/outside/r out/r",
        "rm out/r; mkfifo out/r",
        "rm out/r; mkdir -p out/r/a/b; chmod 0 out/r/a",
        "mv out moved; mkdir out; echo {} >out/r",
        "rm -r out; ln -s ~/outside out",
        "rm -r out",
    ] {
        is_truthful(&home, "out/r", script);
        assert_eq!(home.read("outside/r"), "safe\n", "{script}");
    }
}

#[test]
fn a_link_on_the_way_counts_only_if_no_command_could_have_made_it() {
    let home = Home::new();
    home.ok("ln -s ~/outside planted; ln -s outside ~/own; ln -s ws ~/alias");
    for mode in ["workspace-write", "read-only"] {
        let script = format!("hedgerow run --mode {mode} --report planted/r true");
        home.refuses(&script, "a command could have made");
    }
    assert_eq!(home.ok("ls ~/outside"), "");
    is_truthful(&home, "../own/r", "true");
    is_truthful(&home, "../alias/r", "rm r; echo {} >r");
}

#[test]
fn a_folder_is_never_replaced() {
    let home = Home::new();
    home.refuses("mkdir src; touch src/kept; hedgerow run --report src true", "folder");
    home.refuses("hedgerow run --report . true", "report");
    assert_eq!(home.ok("ls src"), "kept\n");
}

#[test]
fn a_run_that_never_starts_leaves_no_old_report() {
    let home = Home::new();
    for path in ["r", "../r"] {
        home.ok(&format!("echo old >{path}; hedgerow run --report {path} ./absent || true"));
        assert_eq!(home.read(&format!("ws/{path}")), "");
    }
}

#[test]
fn it_can_go_to_a_descriptor_that_the_command_lacks() {
    let home = Home::new();
    home.ok("hedgerow run --report /dev/fd/3 sh -c '! echo forged 2>/dev/null >&3' 3>&1 | cat >r");
    assert_eq!(home.json("ws/r")["exit_code"], 0);
}

#[test]
fn it_records_a_timeout() {
    let home = Home::new();
    assert_eq!(home.sh("hedgerow run --timeout 50ms --report r sleep 60").code, 124);
    assert_eq!(home.json("ws/r")["timed_out"], true);
}
