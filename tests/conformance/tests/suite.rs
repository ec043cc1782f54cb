//! The suite as `cargo test --workspace` runs it. `scripts/conformance` adds many more setups.

#![cfg(target_os = "linux")]

use std::process::Command;

fn suite() -> Command {
    // Cargo builds only this package's executables for this test, and the subject is another's.
    let build = concat!(env!("CARGO_MANIFEST_DIR"), "/../build");
    assert!(Command::new(build).output().is_ok_and(|built| built.status.success()));
    let mut command = Command::new(env!("CARGO_BIN_EXE_conformance"));
    command.arg("--ordinary-user");
    command
}

#[test]
fn the_back_end_that_this_machine_gets_conforms() {
    assert!(suite().status().unwrap().success());
}

#[test]
fn a_sandbox_that_enforces_nothing_passes_no_guard() {
    let subject = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/enforces-nothing");
    let output = suite().args(["--hedgerow", subject, "guards:"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains(": 0 passed, 0 in declared gaps") && !output.status.success(), "{said}");
    assert!(said.matches("it got through").count() > 60, "{said}");
}
