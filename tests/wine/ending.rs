//! How a run ends, and that nothing outlives it.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Duration;

use hedgerow_backend::Launched;
use hedgerow_testkit::PATIENCE;

use crate::puppet;
use crate::sandbox::{Sandbox, eventually, family, pipe};
use crate::win32::Process;

on_both_back_ends!(
    exit_codes_keep_all_their_bits,
    the_tree_ends_with_the_command,
    a_kill_ends_the_tree,
    the_time_limit_ends_the_command,
    the_tree_dies_with_the_caller,
    a_paused_command_stands_still,
    a_protected_name_that_appears_is_reported,
);

/// The command, the input that keeps it alive, and it and its detached child.
fn start_family(sandbox: &Sandbox) -> (Launched, File, Vec<Process>) {
    let ((their_input, input), (output, their_output)) = (pipe(), pipe());
    let streams = [Some(their_input), Some(their_output), None];
    (sandbox.start_puppet(&["family"], streams).unwrap(), input, family(output))
}

/// Windows counts a process out of its job a moment before it signals the process.
fn are_gone(family: &[Process]) -> bool {
    family.iter().all(|member| member.ends_within(PATIENCE))
}

#[test]
fn unconfined_a_detached_child_outlives_its_parent() {
    let mut command = Command::new(puppet::program());
    command.args(puppet::arguments(&["family"])).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut parent = command.spawn().unwrap();
    let family = family(parent.stdout.take().unwrap());
    parent.wait().unwrap();
    assert!(!family[1].ends_within(Duration::from_millis(300)));
    family[1].kill();
}

fn exit_codes_keep_all_their_bits(sandbox: Sandbox) {
    // 259 is what Windows reports of a process that is still running.
    for code in [3, 259, 0xC000_0005, u32::MAX] {
        let arguments = puppet::arguments(&["exit", &code.to_string()]);
        assert_eq!(sandbox.run(puppet::program(), arguments).unwrap().0, code);
    }
}

fn the_tree_ends_with_the_command(sandbox: Sandbox) {
    let (launched, input, family) = start_family(&sandbox);
    drop(input);
    let ending = launched.tree.wait().unwrap();
    assert_eq!((ending.exit_code, ending.timed_out), (Some(0), false));
    assert!(are_gone(&family));
    assert_eq!(sandbox.denials.ended(), [puppet::program().file_name().unwrap().to_str().unwrap()]);
}

fn a_kill_ends_the_tree(sandbox: Sandbox) {
    let (launched, _input, family) = start_family(&sandbox);
    assert_eq!(launched.tree.try_wait(), Ok(None));
    launched.tree.kill();
    let ending = launched.tree.wait().unwrap();
    assert_eq!((ending.exit_code, ending.timed_out), (Some(1), false));
    assert!(are_gone(&family));
    assert_eq!(sandbox.denials.ended(), [""; 0]);
    launched.tree.kill();
}

fn the_time_limit_ends_the_command(mut sandbox: Sandbox) {
    sandbox.sources.flags.timeout = Some(Duration::from_millis(300));
    let (output, their_output) = pipe();
    let launched = sandbox.start_puppet(&["sleep"], [None, Some(their_output), None]).unwrap();
    let ending = launched.tree.wait().unwrap();
    assert_eq!((ending.exit_code, ending.timed_out), (Some(1), true));
    assert_eq!(std::io::read_to_string(output).unwrap(), "");
}

fn the_tree_dies_with_the_caller(sandbox: Sandbox) {
    let mut embedder = sandbox.embedder("embed", &["family"]).spawn().unwrap();
    let (_input, family) = (embedder.stdin.take(), family(embedder.stdout.take().unwrap()));
    embedder.kill().unwrap();
    embedder.wait().unwrap();
    assert!(are_gone(&family));
    // The next run clears up after it.
    sandbox.ask(puppet::program(), &["exit", "0"]);
}

fn a_paused_command_stands_still(sandbox: Sandbox) {
    let launched = sandbox.start_puppet(&["count"], Default::default()).unwrap();
    let count = || std::fs::read(sandbox.path("count")).map_or(0, |dots| dots.len());
    eventually(|| count() > 0);
    assert!(launched.tree.set_paused(true));
    std::thread::sleep(Duration::from_millis(100));
    let paused_at = count();
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(count(), paused_at);
    assert!(launched.tree.set_paused(false));
    eventually(|| count() > paused_at);
    launched.tree.kill();
    launched.tree.wait().unwrap();
}

fn a_protected_name_that_appears_is_reported(sandbox: Sandbox) {
    sandbox.ask(puppet::program(), &["write", "plain.json"]);
    assert_eq!(sandbox.denials.snapshot().0, []);
    sandbox.ask(puppet::program(), &["write", ".MCP.json"]);
    let (denials, _) = sandbox.denials.snapshot();
    assert!(matches!(&denials[..], [one] if one.target.ends_with(".mcp.json")), "{denials:?}");
}
