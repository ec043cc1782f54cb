//! A command at a console. Each test has a process with a hidden console of its own.

use std::fs::File;
use std::io::Write;
use std::os::windows::process::CommandExt;
use std::process::Command;

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT};
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, DETACHED_PROCESS};

use crate::machine::Said;
use crate::puppet;
use crate::sandbox::{Sandbox, eventually};
use crate::win32::Console;

on_both_back_ends!(
    keys_reach_the_command_and_its_text_the_screen,
    ctrl_c_reaches_the_command_and_spares_the_caller,
    ctrl_break_does_too,
    a_caller_needs_no_console,
    no_key_is_left_for_the_callers_shell,
);

fn keys_reach_the_command_and_its_text_the_screen(sandbox: Sandbox) {
    let mut embedder = sandbox.embedder("at-console", &["type"]);
    Said::by(embedder.creation_flags(CREATE_NO_WINDOW)).ends(0, &["Hello,Zoë!"]);
}

fn ctrl_c_reaches_the_command_and_spares_the_caller(sandbox: Sandbox) {
    interrupt(&sandbox, CTRL_C_EVENT);
}

fn ctrl_break_does_too(sandbox: Sandbox) {
    interrupt(&sandbox, CTRL_BREAK_EVENT);
}

fn interrupt(sandbox: &Sandbox, event: u32) {
    let ending = format!("ended with {}", 100 + event);
    for streams in ["redirected", "shown"] {
        let mut user = sandbox.embedder("at-console", &["interrupt", &event.to_string(), streams]);
        Said::by(user.creation_flags(CREATE_NO_WINDOW)).ends(0, &[&ending]);
        std::fs::remove_file(sandbox.path("ready")).unwrap();
    }
}

fn a_caller_needs_no_console(sandbox: Sandbox) {
    let mut embedder = sandbox.embedder("embed", &["name"]);
    Said::by(embedder.creation_flags(DETACHED_PROCESS)).ends(0, &[".exe"]);
}

fn no_key_is_left_for_the_callers_shell(sandbox: Sandbox) {
    let mut user = sandbox.embedder("at-console", &["press"]);
    Said::by(user.creation_flags(CREATE_NO_WINDOW)).ends(0, &["confined false, bare true"]);
}

/// Plays both `hedgerow.exe` and the user at its console.
pub(crate) fn act(sandbox: &Sandbox, words: &[&str]) {
    let console = Console::open();
    let modes = console.modes();
    let start = |act, streams| {
        let launched = sandbox.start_puppet(&[act], streams).unwrap();
        let has_ended = || launched.tree.try_wait() != Ok(None);
        eventually(|| sandbox.path("ready").exists() || has_ended());
        assert!(!has_ended());
        launched.tree
    };
    let both_sides = || [console.keyboard.try_clone().ok(), console.screen.try_clone().ok(), None];
    hedgerow_windows::leave_interrupts_to_the_command();
    match *words {
        ["type"] => {
            let tree = start("greet", both_sides());
            console.type_in("Zoë\r");
            assert_eq!(tree.wait().unwrap().exit_code, Some(0));
            println!("{}", console.text());
        }
        ["show"] => {
            sandbox.start_puppet(&["name"], both_sides()).unwrap().tree.wait().unwrap();
            println!("{}", console.text());
        }
        ["answer", answer, hedgerow] => {
            let [keyboard, screen, _] = both_sides();
            let mut command = Command::new(hedgerow);
            command.args(["run", "cmd", "/c", "mkdir", "made"]);
            let mut run = command.stdin(keyboard.unwrap()).stderr(screen.unwrap()).spawn().unwrap();
            eventually(|| console.text().contains("[y/N]"));
            console.type_in(&format!("{answer}\r"));
            println!("ended with {}", run.wait().unwrap().code().unwrap());
        }
        ["press"] => {
            let act = ["press", "word"];
            let ending = sandbox.start_puppet(&act, both_sides()).unwrap().tree.wait().unwrap();
            assert_eq!(ending.exit_code, Some(0));
            let confined = console.has_keys();
            Command::new(puppet::program()).args(puppet::arguments(&act)).status().unwrap();
            println!("confined {confined}, bare {}", console.has_keys());
        }
        ["resize"] => {
            write!(&console.screen, "\r\n\r\nhere").unwrap();
            let tree = start("greet", both_sides());
            console.resize(61, 17);
            eventually(|| sandbox.path("resized").exists());
            console.type_in("\r");
            tree.wait().unwrap();
        }
        ["interrupt", event, streams] => {
            let screen = console.screen.try_clone().ok().filter(|_| streams == "shown");
            let tree = start("await-interrupt", [File::open("NUL").ok(), screen, None]);
            console.interrupt(event.parse().unwrap());
            println!("ended with {}", tree.wait().unwrap().exit_code.unwrap());
        }
        _ => panic!("no such act: {words:?}"),
    }
    assert_eq!(console.modes(), modes);
}
