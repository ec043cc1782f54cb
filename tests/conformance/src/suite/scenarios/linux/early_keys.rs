//! Ctrl-C and Ctrl-Z act once, at whichever moment of the command's start they are pressed.
//!
//! `strace` draws each moment out. A key that comes too late for it must still act once.

use std::process::Command;

use crate::scenario::{Scenario, require_tool};
use crate::sys::terminal::Terminal;
use crate::world::{World, eventually};

const DELAY_MILLIS: u32 = 200;

struct Moment {
    name: &'static str,
    /// The call to hold up, and at which end.
    delay: &'static str,
    /// What the trace shows by then, after the call that makes the command's process.
    sign: &'static str,
}

const MOMENTS: [Moment; 4] = [
    Moment { name: "before its process is made", delay: "clone:delay_enter", sign: "" },
    Moment { name: "while it is confined", delay: "seccomp:delay_enter", sign: "seccomp(" },
    Moment { name: "as it is executed", delay: "execve:delay_enter", sign: "execve(" },
    Moment { name: "before init sees it run", delay: "clone:delay_exit", sign: r#""ok\n""# },
];

pub(crate) fn all() -> Vec<Scenario> {
    let at = |moment: &'static Moment| {
        [
            Scenario::new(format!("ctrl c {}", moment.name), |world| ctrl_c(world, moment)),
            Scenario::new(format!("ctrl z {}", moment.name), |world| ctrl_z(world, moment)),
        ]
    };
    MOMENTS.iter().flat_map(at).collect()
}

fn ctrl_c(world: &World, moment: &Moment) {
    // A second copy could only come once the delay is over.
    let terminal = held_at(world, moment, &format!("sleep {}; caught", 2 * DELAY_MILLIS));
    terminal.press("\x03");
    let screen = terminal.shows("finished");
    let came_before_the_handler = screen.contains(&format!("job ended by {}", libc::SIGINT));
    assert!(came_before_the_handler || screen.contains("ok 1\n"), "{screen}");
}

fn ctrl_z(world: &World, moment: &Moment) {
    let terminal = held_at(world, moment, "read-line");
    terminal.press("\x1a");
    terminal.shows("stopped");
    terminal.press("fg\ntyped\n");
    let screen = terminal.shows("job exited with 0");
    assert_eq!(screen.matches("stopped").count(), 1, "{screen}");
}

/// Starts a command that counts Ctrl-C and then takes `steps`, and returns at `moment`.
fn held_at(world: &World, moment: &Moment, steps: &str) -> Terminal {
    require_tool("strace");
    let job = world.confining("", &format!("catch {}; {steps}", libc::SIGINT));
    let mut traced = Command::new("strace");
    // With `-DD` Hedgerow is still the shell's child, and the tracer is not in its group.
    traced.args(["-DD", "-f", "-o", "../trace", "--trace=clone,seccomp,execve,write"]);
    traced.arg(format!("--inject={}={DELAY_MILLIS}ms", moment.delay));
    traced.arg(job.get_program()).args(job.get_args());
    world.put("../trace", "");
    let terminal = Terminal::run(world, &traced, "say finished");
    eventually(&format!("the trace shows {:?}", moment.sign), || {
        let trace = world.read("../trace");
        trace.split_once("CLONE_VFORK").is_some_and(|(_, rest)| rest.contains(moment.sign))
    });
    terminal
}
