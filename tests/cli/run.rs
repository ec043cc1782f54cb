//! How `run` takes a command and how it ends.

use std::sync::Mutex;

use hedgerow_testkit::have;

use crate::home::Home;

/// Linux counts the descriptors that a user has on their way through sockets, and passes no more
/// for a process whose own limit is lower. So the tests with a low limit take turns.
static LOW_LIMIT: Mutex<()> = Mutex::new(());

#[test]
fn ends_as_the_command_did_and_prints_nothing_of_its_own() {
    for home in [Home::new(), Home::of_this_user()] {
        let ran = home.sh("hedgerow run sh -c 'echo out; echo err >&2; exit 3'");
        assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (3, "out\n", "err\n"));
    }
}

#[test]
fn ends_by_the_commands_signal() {
    let script = "import subprocess; \
        print(subprocess.call(['hedgerow', 'run', 'sh', '-c', 'kill -USR1 $$']))";
    if have("/usr/bin/python3") {
        let script = format!("/usr/bin/python3 - <<'END'\n{script}\nEND");
        assert_eq!(Home::new().ok(&script), "-10\n");
    }
}

#[test]
fn its_own_codes_follow_env_and_timeout() {
    let home = Home::new();
    for (script, code) in [
        ("hedgerow run --timeout 100ms sleep 60", 124),
        ("touch plain; hedgerow run ./plain", 126),
        ("PATH=${PATH%%:*}:/usr/bin hedgerow run no-such-program", 127),
    ] {
        let ran = home.sh(script);
        assert!(ran.code == code && ran.stderr.starts_with("hedgerow: "), "{script}: {ran:?}");
    }
}

#[test]
fn bad_usage_runs_nothing() {
    let home = Home::new();
    for (options, words) in [
        ("--wirte .", "--write"),
        ("--mode writable", "workspace-write"),
        ("--net maybe", "off, on"),
        ("--timeout soon", "90s"),
        ("--host-port 0", "--host-port"),
        ("--keep-fd=-1", "--keep-fd"),
        #[cfg(unix)]
        ("--keep-fd 3 --report ~/outside/r 3>&-", "descriptor 3 is not open"),
        ("--allow-host 'a b'", "--allow-host"),
        ("--env ''", "variable's name"),
        ("--env =1", "cannot be set"),
        ("--profile absent", "no profile"),
        ("--config absent.toml", "does not exist"),
        ("-C absent", "workspace"),
        ("--backend seatbelt", "plan --backend seatbelt"),
        ("--report absent/report.json", "report"),
    ] {
        home.refuses(&format!("hedgerow run {options} -- touch ~/ws/ran"), words);
    }
    home.refuses("hedgerow run", "COMMAND");
    home.refuses("hedgerow", "Usage");
    assert_eq!(home.ok("ls -A"), "");
    assert_eq!(home.ok("hedgerow run -- touch ~/ws/ran; ls -A"), "ran\n");
}

#[test]
fn everything_after_the_program_is_the_commands() {
    let script = r#"hedgerow run printf '[%s]' --help -- --quiet '' "$(printf '\377')" | cat -v"#;
    assert_eq!(Home::new().ok(script), "[--help][--][--quiet][][M-^?]");
}

#[test]
fn a_later_option_wins() {
    Home::new().ok("hedgerow run -q -q --mode read-only --mode workspace-write touch f");
}

#[test]
fn cd_moves_the_workspace_but_not_the_report() {
    let home = Home::new();
    let script = "hedgerow run -C ../outside --report r.json sh -c 'touch f; echo $PWD'";
    assert_eq!(home.ok(script), "~/outside\n");
    assert_eq!(home.ok("ls . ../outside"), ".:\nr.json\n\n../outside:\nf\n");
    assert_eq!(home.ok("hedgerow run -C ../outside printenv PWD"), "~/outside\n");
}

#[test]
fn env_passes_or_sets() {
    let script = "A_TOKEN=a B_TOKEN=b hedgerow run --env A_TOKEN --env C=x=y \
        sh -c 'echo $A_TOKEN,$B_TOKEN,$C'";
    assert_eq!(Home::new().ok(script), "a,,x=y\n");
}

#[test]
fn denials_are_shown_only_when_the_command_fails() {
    let home = Home::new();
    let said = |options: &str, code: u8| {
        let attempt = "touch ~/outside/a ~/outside/b 2>/dev/null";
        home.sh(&format!("hedgerow run {options} sh -c '{attempt}; exit {code}'")).stderr
    };
    assert_eq!(
        said("", 1),
        "hedgerow: denied write ~/outside/a and 1 more (outside the writable roots)\n  \
         to allow it: run with --write ~/outside\n\
         hedgerow: to keep a permission for this workspace, see `hedgerow allow --help`\n"
    );
    assert_eq!(said("", 0), "");
    assert_eq!(said("--quiet", 1), "");
    assert_eq!(said("--write ~/outside", 1), "");
}

#[test]
fn quiet_drops_notices() {
    let home = Home::new();
    assert!(home.sh("hedgerow run --write ~/absent true").stderr.contains("does not exist"));
    assert_eq!(home.sh("hedgerow run --write ~/absent --quiet true").stderr, "");
}

#[test]
fn a_shortfall_is_told_only_to_a_terminal() {
    if !have("script") {
        return;
    }
    let home = Home::new();
    let on_terminal = |line: &str| home.ok(&format!("script -qec '{line}' /dev/null"));
    assert!(on_terminal("hedgerow run --unsupervised true").contains("not fully enforced"));
    assert_eq!(on_terminal("hedgerow run --unsupervised --quiet true"), "");
    assert_eq!(home.ok("hedgerow run --unsupervised true 2>&1"), "");
    home.refuses("hedgerow run --unsupervised --strict true", "not fully enforced");
}

#[test]
fn a_deleted_current_folder_is_a_clear_error() {
    let home = Home::new();
    let enter = "mkdir gone; cd gone; rmdir ../gone;";
    home.refuses(&format!("{enter} hedgerow run true"), "name one with -C");
    home.ok(&format!("{enter} hedgerow run -C ~/ws true"));
}

#[test]
fn a_low_descriptor_limit_gives_a_run_or_a_clear_error() {
    let (_turn, home) = (LOW_LIMIT.lock(), Home::new());
    for limit in [4, 5, 6, 8, 12, 16, 32, 64] {
        let ran = home.sh(&format!("ulimit -n {limit}; exec hedgerow run true"));
        let is_clear = ran.code == 125 && ran.stderr.contains("open files");
        assert!(ran.code == 0 || (is_clear && limit < 64), "{limit}: {ran:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_change_goes_through_and_is_kept_when_no_more_descriptors_can_be_passed() {
    if !have("/usr/bin/python3") {
        return;
    }
    let _turn = LOW_LIMIT.lock();
    for options in ["", "--backend landlock"] {
        let script = format!(
            r#"echo mine >f; mkfifo ~/go; change='echo; read go; echo theirs >f'
            exec 3< <(ulimit -n 128; hedgerow run {options} --timeout 1m sh -c "$change" <~/go)
            exec 4>~/go; read -u 3
            /usr/bin/python3 -c 'if True:
                import os, socket
                ours, unread = socket.socketpair()
                socket.send_fds(ours, [b"x"], [0] * 200)
                os.write(4, b"\n")
                os.read(3, 1)'
            wait $!; cat f; hedgerow undo >&2; cat f"#
        );
        assert_eq!(Home::new().ok(&script), "theirs\nmine\n");
    }
}
