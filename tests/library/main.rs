//! The library, as an embedder uses it.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use hedgerow::{Action, Answer, Backend, Command, ErrorKind, Mode, Policy, PolicyBuilder, Stdio};
use hedgerow_testkit::{Isolation, PATIENCE, ScratchHome, have};

/// A new home folder, and the default policy for its `ws`.
fn setting() -> (ScratchHome, PolicyBuilder) {
    let home = ScratchHome::new();
    let mut builder = Policy::builder(home.path("ws"));
    builder.base_environment(home.variables());
    (home, builder)
}

fn shell(policy: &Policy, script: &str) -> Command {
    let mut command = Command::new(policy, "sh");
    command.args(["-c", script]);
    command
}

fn printed(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn its_types_cross_threads() {
    fn is_shared<T: Send + Sync>() {}
    is_shared::<(Policy, PolicyBuilder, Command, hedgerow::Child, hedgerow::Handle)>();
}

#[test]
fn output_collects_more_than_a_pipe_holds_on_both_streams() {
    let (_home, builder) = setting();
    let script = "head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero; cat; exit 4";
    let output = shell(&builder.build().unwrap(), script).output().unwrap();
    assert_eq!((output.stdout.len(), output.stderr.len()), (200_000, 300_000));
    assert_eq!(output.report.exit_code, Some(4));
}

#[test]
fn streams_may_be_files_pipes_or_null() {
    let (home, builder) = setting();
    let (policy, log) = (builder.build().unwrap(), home.path("log"));
    let mut first = shell(&policy, "tr a b; echo lost >&2");
    let mut first =
        first.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut second = shell(&policy, "tr b c >/dev/stdout");
    second.stdin(first.stdout.take().unwrap()).stdout(File::create(&log).unwrap());
    let mut second = second.spawn().unwrap();
    first.stdin.as_ref().unwrap().write_all(b"a\n").unwrap();
    assert!(first.wait().unwrap().success() && second.wait().unwrap().success());
    assert_eq!(fs::read_to_string(log).unwrap(), "c\n");
}

#[test]
fn a_command_changes_its_own_folder_and_variables_only() {
    let (home, mut builder) = setting();
    fs::create_dir(home.path("ws/inner")).unwrap();
    let policy = builder.env("A", "1").env("B", "2").build().unwrap();
    let script = r#"echo "${PWD##*/} $A $B $A_TOKEN""#;
    let mut command = shell(&policy, script);
    command.current_dir("inner").env_remove("A").env("A_TOKEN", "3");
    assert_eq!(printed(&mut command), "inner  2 3\n");
    assert_eq!(printed(&mut shell(&policy, script)), "ws 1 2 \n");
}

#[test]
fn the_shorter_time_limit_holds() {
    let (_home, mut builder) = setting();
    let (short, long) = (Duration::from_millis(50), Duration::MAX);
    for (of_policy, of_command) in [(short, long), (long, short)] {
        let policy = builder.timeout(of_policy).build().unwrap();
        assert!(shell(&policy, "sleep 60").timeout(of_command).status().unwrap().timed_out);
    }
    assert!(shell(&builder.build().unwrap(), "true").status().unwrap().success());
}

#[test]
fn a_run_outlives_the_thread_that_started_it() {
    let (_home, builder) = setting();
    let policy = builder.build().unwrap();
    let start = move || shell(&policy, "read line; sleep 0.1").stdin(Stdio::piped()).spawn();
    let mut child = thread::spawn(start).join().unwrap().unwrap();
    assert_eq!(child.try_wait().unwrap(), None);
    let report = child.wait().unwrap();
    assert!(report.success());
    child.kill();
    assert_eq!(child.try_wait().unwrap(), Some(report));
}

#[test]
fn dropping_a_child_ends_all_that_it_started() {
    let (_home, builder) = setting();
    let mut command = shell(&builder.build().unwrap(), "setsid sleep 600 & echo up; wait");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert_eq!(output.read_line(&mut String::new()).unwrap(), 3);
    let handle = child.handle();
    drop(child);
    // The pipe ends only when no process holds it.
    assert_eq!(output.read(&mut [0]).unwrap(), 0);
    handle.kill();
}

#[test]
fn denials_arrive_while_the_command_runs() {
    let (home, builder) = setting();
    let (sender, denials) = mpsc::channel();
    let mut command = shell(&builder.build().unwrap(), "touch ../f; touch ../f; read line");
    command.on_denial(move |denial| sender.send(denial.clone()).unwrap());
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let denial = denials.recv_timeout(PATIENCE).unwrap();
    assert_eq!((denial.action, Path::new(&denial.target)), (Action::Write, &*home.path("f")));
    assert_eq!(child.try_wait().unwrap(), None);
    assert!(child.wait().unwrap().denials[0].count >= 2);
}

#[test]
fn the_callback_decides_about_an_unlisted_host() {
    if !have("curl") {
        return;
    }
    Isolation::PRIVATE_NETWORK.run(|| {
        let server = TcpListener::bind("127.0.0.1:7001").unwrap();
        thread::spawn(move || {
            let (stream, _) = server.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved").unwrap();
        });
        let (_home, builder) = setting();
        for (answer, expected) in [(Answer::No, ""), (Answer::Once, "served")] {
            let mut command =
                shell(&builder.build().unwrap(), "curl -sf --noproxy '' 127.0.0.1:7001");
            let (sender, questions) = mpsc::channel();
            command.on_unlisted_host(move |host, port| {
                sender.send(format!("{host}:{port}")).unwrap();
                answer
            });
            assert_eq!(printed(&mut command), expected);
            assert_eq!(questions.try_iter().collect::<Vec<_>>(), ["127.0.0.1:7001"]);
        }
    });
}

#[test]
fn the_users_files_count_only_when_asked_for() {
    let (home, mut builder) = setting();
    fs::write(home.path("ws/.hedgerow.toml"), "mode = 'read-only'").unwrap();
    assert!(builder.build().unwrap().check_write("f").is_allowed());
    builder.read_config_files(true);
    assert!(!builder.build().unwrap().check_write("f").is_allowed());
    assert!(builder.mode(Mode::WorkspaceWrite).build().unwrap().check_write("f").is_allowed());
}

#[test]
fn failures_have_a_kind() {
    let (_home, mut builder) = setting();
    let policy = builder.build().unwrap();
    let kind = |command: &mut Command| command.spawn().unwrap_err().kind();
    assert_eq!(kind(&mut Command::new(&policy, "no-such-program")), ErrorKind::NotFound);
    assert_eq!(kind(&mut Command::new(&policy, "/etc/passwd")), ErrorKind::NotExecutable);
    assert_eq!(kind(&mut shell(&policy, "a\0b")), ErrorKind::Settings);
    assert_eq!(kind(shell(&policy, "true").env("A=B", "")), ErrorKind::Settings);
    assert_eq!(kind(shell(&policy, "true").current_dir("absent")), ErrorKind::System);
    assert_eq!(builder.allow_host("not a host").build().unwrap_err().kind(), ErrorKind::Settings);
}

/// What a run could change or leave behind in this process.
fn own_state() -> (Vec<String>, usize, String, usize) {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let status = read("/proc/thread-self/status".as_ref());
    let telling = ["Sig", "Cap", "Seccomp", "NoNewPrivs", "Umask"];
    let mut facts: Vec<_> = status
        .lines()
        .filter(|line| {
            telling.iter().any(|name| line.starts_with(name)) && !line.starts_with("SigQ")
        })
        .map(str::to_owned)
        .collect();
    // Hashed, so that a failure prints no secret.
    let variables =
        BuildHasherDefault::<DefaultHasher>::new().hash_one(Vec::from_iter(std::env::vars_os()));
    facts.push(format!("{:?} {variables}", std::env::current_dir()));
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let children = threads.map(|thread| read(&thread.unwrap().path().join("children"))).collect();
    let mounts = read("/proc/self/mounts".as_ref()).lines().count();
    (facts, fs::read_dir("/proc/self/fd").unwrap().count(), children, mounts)
}

fn resident_kibibytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// Set `HEDGEROW_TEST_RUNS` for a longer trial.
#[test]
fn many_threads_leave_the_caller_as_it_was() {
    // In a process of its own, so that other tests' descriptors are not counted.
    Isolation::BOTH.run(|| {
        let runs = std::env::var("HEDGEROW_TEST_RUNS").map_or(64, |runs| runs.parse().unwrap());
        let (home, mut builder) = setting();
        for backend in [Backend::Namespaces, Backend::Landlock] {
            let (policy, before) = (builder.backend(backend).build().unwrap(), own_state());
            // The allocator and the threads' stacks settle first.
            run_from_threads(&policy, 32.max(runs / 10));
            let settled = resident_kibibytes();
            run_from_threads(&policy, runs);
            // The thread that watched a run lets go of its socket just after the run has ended.
            (0..1000)
                .take_while(|_| own_state() != before)
                .for_each(|_| thread::sleep(Duration::from_millis(5)));
            assert_eq!(own_state(), before);
            assert!(
                resident_kibibytes() < settled + 1024,
                "{} from {settled}",
                resident_kibibytes()
            );
            // The shelves of empty folders are there for later runs.
            let left = fs::read_dir(home.path(".cache/hedgerow/runs")).unwrap().flatten();
            let is_shelf =
                |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with("spares-");
            assert_eq!(left.filter(|entry| !is_shelf(entry)).count(), 0);
        }
    });
}

fn run_from_threads(policy: &Policy, runs: usize) {
    const THREADS: usize = 8;
    let work = || {
        for run in 0..runs / THREADS {
            match run % 4 {
                0 => drop(shell(policy, "sleep 600").stdout(Stdio::piped()).spawn().unwrap()),
                1 => drop(Command::new(policy, "no-such-program").output().unwrap_err()),
                2 => assert_eq!(printed(&mut shell(policy, "mkdir ../no || echo no")), "no\n"),
                _ => assert_eq!(printed(&mut shell(policy, "echo $((6 * 7))")), "42\n"),
            }
        }
    };
    thread::scope(|scope| {
        // Joining, unlike the end of a scope, waits until a thread has really gone.
        let threads = [(); THREADS].map(|()| scope.spawn(work));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_dropped_child_leaves_a_true_report_in_place_of_a_forged_one() {
    let (home, builder) = setting();
    let file = home.path("ws/report.json");
    let mut command = shell(&builder.build().unwrap(), "echo forged >report.json; echo; sleep 600");
    let mut child = command.report_to(&file).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "forged\n");
    drop(child);
    let report: hedgerow::Report = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    assert!(!report.success());
}

#[test]
fn a_report_that_cannot_be_written_is_not_lost() {
    let (_home, builder) = setting();
    let mut child =
        shell(&builder.build().unwrap(), "exit 3").report_to("/dev/full").spawn().unwrap();
    assert!(child.wait().unwrap_err().reason().contains("write the report"));
    assert_eq!(child.wait().unwrap().exit_code, Some(3));
}
