//! The three executables as they are shipped.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::machine::Said;
use crate::sandbox::Home;
use crate::win32;

pub(crate) const HEDGEROW: &str = env!("CARGO_BIN_EXE_hedgerow");
const RUNNER: &str = env!("CARGO_BIN_EXE_hedgerow-runner");
const SETUP: &str = env!("CARGO_BIN_EXE_hedgerow-setup");

/// Under Wine, cargo's paths lack a drive.
fn located(program: &str) -> PathBuf {
    std::path::absolute(Path::new(program)).unwrap()
}

pub(crate) fn hedgerow(home: &Home, words: &str) -> Said {
    let mut command = Command::new(located(HEDGEROW));
    command.args(words.split_whitespace()).envs(home.variables()).current_dir(home.workspace());
    Said::by(&mut command)
}

#[test]
fn none_asks_for_an_administrator() {
    for program in [HEDGEROW, RUNNER, SETUP] {
        let manifest = win32::manifest(&located(program));
        assert!(manifest.contains(r#"level="asInvoker""#), "{program}: {manifest}");
    }
}

#[test]
fn a_plan_changes_nothing_and_hiding_names_setup() {
    let home = Home::new();
    hedgerow(&home, "plan --backend unelevated").ends(0, &["write-restricted", "(A;OICIIO;"]);
    hedgerow(&home, "plan --backend elevated").ends(0, &["block outbound IPv6"]);
    hedgerow(&home, "plan --backend unelevated --hide .env").ends(125, &["hedgerow setup"]);
    assert_eq!(crate::machine::names_in(&home.path), ["workspace"]);
}

#[test]
fn the_runner_obeys_only_its_own_protocol() {
    let home = Home::new();
    let orders = home.path.join("orders");
    for (bytes, complaint) in [
        (&b"cmd /c echo hello"[..], "some other program"),
        (b"hedgerow\x63\0\0\0", "version 99"),
        (b"hedgerow\x03\0\0\0\xff\xff\xff\xff", "over the limit"),
    ] {
        std::fs::write(&orders, bytes).unwrap();
        let mut runner = Command::new(located(RUNNER));
        Said::by(runner.stdin(std::fs::File::open(&orders).unwrap())).ends(125, &[complaint]);
    }
}
