//! Signals, time limits, and the end of the whole tree.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use hedgerow_backend::Ending;
use hedgerow_policy::{Mode, Resource, Settings};
use hedgerow_testkit::have;
use hedgerow_testkit::with;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::fixture::{Mac, eventually, exited, killed, on_a_mac, state_of};

/// Leaves an orphan in a session of its own, and says its number once it is there.
const DAEMON: &str = r#"perl -MPOSIX -e 'pipe R, W; if (fork) { close W; <R>; exit }
    setsid; $| = 1; print "$$\n"; close W; sleep 60'"#;

fn has_tools() -> bool {
    have("perl") && have("ps")
}

#[test]
fn signals_go_in_and_come_out() {
    on_a_mac(|mac| {
        let script = "trap 'exit 7' USR1; echo ready; while :; do sleep 0.05; done";
        for (signal, ending) in [(libc::SIGUSR1, exited(7)), (libc::SIGTERM, killed(libc::SIGTERM))]
        {
            let tree = mac.launch(mac.request(script)).unwrap().tree;
            mac.await_saying("ready");
            assert_eq!(tree.try_wait().unwrap(), None);
            tree.forward_signal(signal);
            assert_eq!(tree.wait().unwrap(), ending);
            tree.forward_signal(signal);
            assert_eq!(tree.try_wait().unwrap(), Some(ending));
        }
    });
}

#[test]
fn a_stop_is_heard_and_the_command_can_continue() {
    on_a_mac(|mac| {
        let (hear, heard) = mpsc::channel();
        let mut request = mac.request("kill -STOP $$; exit 3");
        request.on_stop = Some(Arc::new(move |signal| hear.send(signal).unwrap()));
        let tree = mac.launch(request).unwrap().tree;
        assert_eq!(heard.recv().unwrap(), libc::SIGSTOP);
        tree.forward_signal(libc::SIGCONT);
        assert_eq!(tree.wait().unwrap(), exited(3));
    });
}

#[test]
fn a_daemon_ends_with_its_own_run_and_with_no_other() {
    if !has_tools() {
        return;
    }
    on_a_mac(|mac| {
        let tree = mac.launch(mac.request(&format!("{DAEMON}; exec sleep 60"))).unwrap().tree;
        mac.await_saying("\n");
        let bystander = mac.said();
        // Without a profile, macOS may hide the variables of its own programs.
        let unconfined = cfg!(target_os = "linux").then_some(Mode::DangerFullAccess);
        for mode in [Mode::WorkspaceWrite].into_iter().chain(unconfined) {
            let mut request = mac.request(DAEMON);
            request.description.policy = mac.policy(with!(Settings::default(), mode = Some(mode)));
            assert_eq!(mac.run(request), exited(0));
            assert!(mac.said().trim().parse::<u32>().is_ok());
            assert_eq!(state_of(mac.said().trim()), None);
        }
        assert!(state_of(bystander.trim()).is_some());
        tree.kill();
        assert_eq!(tree.wait().unwrap(), killed(libc::SIGKILL));
        assert_eq!(state_of(bystander.trim()), None);
    });
}

#[test]
fn the_time_limit_ends_a_command_that_ignores_signals() {
    on_a_mac(|mac| {
        // The first passes before the command starts.
        for limit in [Duration::from_nanos(1), Duration::from_millis(200)] {
            let mut request = mac.request("trap '' TERM INT HUP; sleep 60");
            request.description.timeout = Some(limit);
            assert_eq!(mac.run(request), Ending { timed_out: true, ..killed(libc::SIGKILL) });
        }
    });
}

#[test]
fn a_command_that_passes_a_limit_is_ended() {
    if !has_tools() {
        return;
    }
    on_a_mac(|mac| {
        let script = "perl -e '$held = q(x) x 30e6; open F, q(>), q(f); print F $held; sleep 2' &
            for i in 1 2 3 4 5 6; do sleep 2 & done; wait";
        let run = |limits: &str| {
            let mut request = mac.request(script);
            let flags = Settings::parse(&format!("[limits]\n{limits}"), "flags".as_ref()).unwrap();
            request.description.policy = mac.policy(flags);
            let _ = std::fs::remove_file(mac.home.path("ws/f"));
            let meter = request.meter.clone();
            (mac.run(request), meter.account().spending)
        };
        for (limits, resource) in [
            ("memory = '20M'", Resource::Memory),
            ("processes = 4", Resource::Processes),
            ("disk = '1M'", Resource::Disk),
        ] {
            let (ending, spending) = run(limits);
            assert_eq!(ending, killed(libc::SIGKILL), "{limits}");
            assert_eq!(spending.breach.unwrap().resource(), resource);
        }
        let (ending, spending) = run("memory = '200M'\nprocesses = 20");
        assert_eq!((ending, spending.breach), (exited(0), None));
        assert!(spending.usage.peak_memory_bytes.unwrap() > 30_000_000);
    });
}

#[test]
fn a_pause_stops_daemons_too_and_is_no_stop_of_the_job() {
    if !has_tools() {
        return;
    }
    on_a_mac(|mac| {
        let (hear, heard) = mpsc::channel();
        let mut request = mac.request(&format!("{DAEMON}; echo $$ ready; exec sleep 60"));
        request.on_stop = Some(Arc::new(move |signal| hear.send(signal).unwrap()));
        let tree = mac.launch(request).unwrap().tree;
        mac.await_saying("ready");
        let said = mac.said();
        let states = || said.split_whitespace().take(2).map(|id| state_of(id).unwrap());
        assert!(tree.set_paused(true));
        assert!(states().all(|state| state == 'T'));
        tree.set_paused(false);
        eventually(|| states().all(|state| state != 'T'));
        tree.kill();
        tree.wait().unwrap();
        assert!(heard.try_recv().is_err());
    });
}

const SCRIPT: &str = "HEDGEROW_TEST_SCRIPT";

/// Starts the current test again as a wrapper of `script`, in a process group of its own.
/// Returns it with the lines that the script writes to its errors.
fn wrapper(script: &str, mac: &Mac) -> (Child, impl Iterator<Item = String> + use<>) {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(SCRIPT, script)
        .env("TMPDIR", mac.home.path(""))
        .process_group(0)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines();
    (child, lines.map(Result::unwrap))
}

/// Does what the `hedgerow` executable does, if [`wrapper`] started this process.
fn is_wrapper() -> bool {
    let Ok(script) = std::env::var(SCRIPT) else { return false };
    let mac = Mac::new();
    let mut request = mac.request(&format!("exec >&2; {script}"));
    request.streams[2] = None;
    request.on_stop = Some(Arc::new(hedgerow_unix::stop_by));
    let mut signals = hedgerow_unix::Signals::catch();
    let tree = mac.launch(request).unwrap().tree;
    signals.forward_to(Arc::clone(&tree));
    tree.wait().is_ok()
}

#[test]
fn the_tree_ends_when_its_caller_or_the_whole_group_is_killed() {
    if is_wrapper() || !has_tools() {
        return;
    }
    on_a_mac(|mac| {
        for kill in [kill_process, kill_process_group] {
            let (mut caller, mut lines) = wrapper(&format!("{DAEMON}; sleep 60"), mac);
            let daemon = lines.next().unwrap();
            assert!(state_of(&daemon).is_some());
            kill(Pid::from_child(&caller), Signal::KILL).unwrap();
            caller.wait().unwrap();
            // The daemon would outlast this wait.
            eventually(|| state_of(&daemon).is_none());
        }
    });
}

#[test]
fn a_signal_arrives_once_whether_sent_to_the_caller_or_its_group() {
    if is_wrapper() || !has_tools() {
        return;
    }
    on_a_mac(|mac| {
        let script = r#"exec perl -e '$| = 1; $SIG{$_} = sub { print "$_[0]\n" } for qw(INT USR1);
            print "ready\n"; select undef, undef, undef, 0.05 for 1..1200'"#;
        let (mut caller, mut lines) = wrapper(script, mac);
        let id = Pid::from_child(&caller);
        assert_eq!(lines.next().unwrap(), "ready");
        for kill in [kill_process_group, kill_process] {
            kill(id, Signal::INT).unwrap();
            assert_eq!(lines.next().unwrap(), "INT");
            // Signals are forwarded in order, so an echo would come before this one.
            kill_process(id, Signal::USR1).unwrap();
            assert_eq!(lines.next().unwrap(), "USR1");
        }
        kill_process(id, Signal::TERM).unwrap();
        assert!(caller.wait().unwrap().success());
        assert_eq!(lines.next(), None);
    });
}

#[test]
fn job_control_stops_and_continues_the_caller_with_its_command() {
    if is_wrapper() || !has_tools() {
        return;
    }
    on_a_mac(|mac| {
        for kill in [kill_process_group, kill_process] {
            let (mut caller, mut lines) = wrapper("echo $$; exec sleep 60", mac);
            let id = Pid::from_child(&caller);
            let both = [caller.id().to_string(), lines.next().unwrap()];
            let states = || both.iter().map(|id| state_of(id).unwrap());
            kill(id, Signal::TSTP).unwrap();
            eventually(|| states().all(|state| state == 'T'));
            kill(id, Signal::CONT).unwrap();
            eventually(|| states().all(|state| state != 'T'));
            kill_process(id, Signal::TERM).unwrap();
            assert!(caller.wait().unwrap().success());
        }
    });
}
