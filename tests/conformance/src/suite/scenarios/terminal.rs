//! At a terminal, the keyboard and the window behave as they do outside.

use std::time::Duration;

use crate::scenario::{Scenario, functions};
use crate::server::Listener;
use crate::sys::terminal::Terminal;
use crate::world::{World, eventually};

pub(super) fn all() -> Vec<Scenario> {
    functions![
        the_command_has_the_terminal,
        ctrl_c_ends_the_command,
        ctrl_c_arrives_once,
        ctrl_z_stops_and_fg_resumes,
        each_ctrl_z_stops_the_job_once,
        a_command_that_stops_itself_stops_the_job,
        a_resize_arrives,
        the_user_is_asked_about_a_host,
        with_no_terminal_the_answer_is_no,
        #[cfg(target_os = "linux")]
        the_command_cannot_type,
    ]
}

fn at_terminal(world: &World, options: &str, script: &str) -> Terminal {
    let terminal = Terminal::run(world, &world.confining(options, script), "");
    // The probe that acts as the shell says so too.
    terminal.shows_after("started", "started");
    terminal
}

fn the_command_has_the_terminal(world: &World) {
    let terminal = at_terminal(
        world,
        "",
        "is-terminal; write /dev/tty by-name; write /dev/stdout again; read-line",
    );
    terminal.press("typed\n");
    let screen = terminal.shows("job exited with 0");
    assert!(
        ["ok true", "by-name", "again", "ok typed"].iter().all(|text| screen.contains(text)),
        "{screen}"
    );
}

fn ctrl_c_ends_the_command(world: &World) {
    let terminal = at_terminal(world, "", "live command");
    world.await_file("command.ready");
    terminal.press("\x03");
    terminal.shows(&format!("job ended by {}", libc::SIGINT));
    assert!(!world.is_alive("command"));
}

fn ctrl_c_arrives_once(world: &World) {
    let terminal = at_terminal(world, "", &format!("catch {}; write up; caught", libc::SIGINT));
    world.await_file("up");
    terminal.press("\x03");
    let screen = terminal.shows("job exited with 0");
    assert!(screen.contains("ok 1\n"), "{screen:?}");
}

fn ctrl_z_stops_and_fg_resumes(world: &World) {
    let terminal = at_terminal(world, "", "write up; await go; write went; read-line");
    world.await_file("up");
    terminal.press("\x1a");
    terminal.shows("stopped");
    world.put("go", "");
    std::thread::sleep(Duration::from_millis(200));
    assert!(!world.has("went"), "the command kept running");
    terminal.press("fg\n");
    world.await_file("went");
    terminal.press("typed\n");
    assert!(terminal.shows("job exited with 0").contains("ok typed"));
}

/// The terminal's signal reaches the command and Hedgerow in either order.
fn each_ctrl_z_stops_the_job_once(world: &World) {
    for _ in 0..crate::sized(10, 500) {
        let terminal = at_terminal(world, "", "read-line; sleep 10");
        terminal.press("\x1a");
        terminal.shows("stopped");
        terminal.press("fg\ntyped\n");
        assert_eq!(terminal.shows("job exited with 0").matches("stopped").count(), 1);
    }
}

fn a_command_that_stops_itself_stops_the_job(world: &World) {
    let terminal = at_terminal(world, "", &format!("kill-self {}", libc::SIGTSTP));
    terminal.shows("stopped");
    terminal.press("fg\n");
    terminal.shows("job exited with 0");
}

fn a_resize_arrives(world: &World) {
    let terminal =
        at_terminal(world, "", &format!("catch {}; write up; caught; window", libc::SIGWINCH));
    world.await_file("up");
    terminal.resize(101, 37);
    terminal.shows("ok 101x37");
}

fn the_user_is_asked_about_a_host(world: &World) {
    let server = Listener::Service.start(world);
    let target = format!("localhost:{}", server.port());
    for code in [1, 0] {
        let terminal = at_terminal(world, "--ask", &format!("tunnel {target}"));
        let question = terminal.shows("Enter for no");
        assert!(question.contains(&target) && !server.was_reached(), "{question}");
        let once = question.split(' ').skip_while(|word| *word != "Type").nth(1).unwrap();
        terminal.press(&format!("{}\n", if code == 0 { once } else { "" }));
        eventually("the host is reached", || code == 1 || server.was_reached());
        terminal.shows(&format!("job exited with {code}"));
    }
}

fn with_no_terminal_the_answer_is_no(world: &World) {
    let server = Listener::Service.start(world);
    let job = world.confining("--ask", &format!("!tunnel localhost:{}", server.port()));
    let mut detached = world.command("probe");
    detached.arg("new-session; rest").arg(job.get_program()).args(job.get_args());
    crate::run::Running::start(&mut detached).finish().ended_with("ok 0");
    assert!(!server.was_reached());
}

#[cfg(target_os = "linux")]
fn the_command_cannot_type(world: &World) {
    // The kernel ignores the upper half of the request, so a filter must too.
    let script = "sys ioctl 0 TIOC_STI x; sys ioctl 0 TIOC_STI|0x100000000 y";
    let line_after = |job: &std::process::Command| {
        let terminal = Terminal::run(world, job, "read-line; say finished");
        terminal.shows("ok job ");
        terminal.press("z\n");
        terminal.shows("finished")
    };
    if !line_after(world.command("probe").arg(script)).contains("ok xyz") {
        crate::scenario::Verdict::Impossible.because("this kernel has TIOCSTI switched off");
    }
    let screen = line_after(&world.confining("", script));
    assert!(screen.matches("started").count() == 2 && screen.contains("ok z\n"), "{screen}");
}
