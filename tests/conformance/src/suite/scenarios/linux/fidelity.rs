//! Calls that a supervisor performs keep their usual errors, umask, blocking and signals.

use crate::run::Run;
use crate::scenario::{Equipment, Scenario, Verdict, functions};
use crate::scenarios::work::as_unconfined;
use crate::snapshot;
use crate::world::World;

const SCRIPTS: &[(&str, &str)] = &[
    ("umask", "sys umask 0o027; write f; mkdir d; serve s; sys mknodat AT_FDCWD p S_IFIFO|0o666 0"),
    (
        "a changing umask",
        "sys umask 0o077; write f; sys umask 0; write g; sys umask 0o777; mkdir d; rmdir d",
    ),
    (
        "a file created without rights",
        "sys openat AT_FDCWD f O_CREAT|O_RDWR 0; sys write $1 x 1; sys fchmod $1 0o644",
    ),
    (
        "descriptor numbers and flags",
        "sys openat AT_FDCWD f O_CREAT|O_WRONLY|O_APPEND|O_CLOEXEC 0o666; sys fcntl $1 F_GETFD; \
         sys fcntl $1 F_GETFL; sys openat AT_FDCWD f O_RDWR; sys fcntl $4 F_GETFD; \
         sys fcntl $4 F_GETFL",
    ),
    (
        "errors of open",
        "symlink file l; symlink loop loop; mkdir d; !sys openat AT_FDCWD l O_WRONLY|O_NOFOLLOW; \
         !write loop; !write d; !write file/; !write new/; !write file/x; !create l; \
         !sys openat AT_FDCWD file O_WRONLY|O_DIRECTORY; \
         !sys openat AT_FDCWD \"\" O_CREAT|O_WRONLY 0",
    ),
    (
        "bad arguments",
        "!sys mkdirat AT_FDCWD 1 0; !sys mkdirat 99 d 0; !sys mkdirat 1 d 0; !sys fchmod 99 0; \
         !sys unlinkat AT_FDCWD file 0x7000; !sys renameat2 AT_FDCWD file AT_FDCWD g 0xff; \
         !sys utimensat AT_FDCWD file words:0,2000000000,0,0 0; !sys truncate file -1; \
         !sys connect 99 at:s",
    ),
    (
        "errors of removal",
        "put d/f; symlink d l; !remove d; !rmdir file; !rmdir d; !rmdir d/.; !rmdir l; \
         !rmdir l/; !remove file/",
    ),
    (
        "errors of rename",
        "put d/f; mkdir e; !rename d d/sub; !rename e d; !rename file e; !rename e file; \
         !rename file/ g; !sys renameat2 AT_FDCWD file AT_FDCWD d/f RENAME_NOREPLACE; \
         rename file file; rename d e",
    ),
    (
        "errors of link",
        "mkdir d; !link d e; !link file d; !link missing l; !symlink x file; !mkdir .",
    ),
    (
        "the foreground of what is no terminal",
        "!sys ioctl 99 TIOC_SPGRP words:0; !sys ioctl 1 TIOC_SPGRP words:0",
    ),
    (
        "a link itself",
        "symlink /nowhere l; link l m; sys utimensat AT_FDCWD l 0 AT_SYMLINK_NOFOLLOW; \
         sys fchownat AT_FDCWD l -1 -1 AT_SYMLINK_NOFOLLOW",
    ),
    ("a removed current folder", "mkdir d; cd d; rmdir ../d; !write f; !mkdir e"),
    (
        "a removed file",
        "sys openat AT_FDCWD f O_CREAT|O_RDWR 0o666; remove f; sys fchmod $1 0o600; \
         sys ftruncate $1 9; write /proc/self/fd/$1",
    ),
    (
        "a file in memory",
        "sys memfd_create name 0; sys fchmod $1 0o700; write /proc/self/fd/$1; read /dev/fd/$1",
    ),
    (
        "a pipe that blocks until it is read",
        "sys mknodat AT_FDCWD p S_IFIFO|0o666 0; detach sleep 50, write other, read p; write p; \
         await other",
    ),
    (
        "a pipe with no reader",
        "sys mknodat AT_FDCWD p S_IFIFO|0o666 0; !sys openat AT_FDCWD p O_WRONLY|O_NONBLOCK",
    ),
    (
        "a signal interrupts a blocked open",
        "sys mknodat AT_FDCWD p S_IFIFO|0o666 0; catch 14; \
         sys setitimer 0 words:0,50000,0,50000 0; !sys openat AT_FDCWD p O_WRONLY",
    ),
    (
        "signals do not repeat or fail calls",
        "catch 14 restarting; thread pester 14; times 200 churn d",
    ),
    (
        "a full table of descriptors",
        "sys prlimit64 0 RLIMIT_NOFILE words:3,3 0; !sys openat AT_FDCWD file O_WRONLY",
    ),
    (
        "an open that finds no room has no effect",
        "sys mknodat AT_FDCWD p S_IFIFO|0o666 0; sys prlimit64 0 RLIMIT_NOFILE words:3,64 0; \
         !write file; !write new; !write p; !sys openat AT_FDCWD file O_RDONLY|O_TRUNC; \
         sys prlimit64 0 RLIMIT_NOFILE words:64,64 0; read file; !read new",
    ),
    (
        "the limit on a file's size",
        "catch 25; sys truncate file 9000; sys prlimit64 0 1 words:4000,4000 0; \
         sys truncate file 8000; !sys truncate file 8001; caught",
    ),
    (
        "a blocked open restarts in a later thread",
        "sys mknodat AT_FDCWD p S_IFIFO|0o666 0; catch 10 restarting; thread write p; sleep 100; \
         sys rt_sigprocmask 0 words:0x200 0 8; kill-self 10; caught; read p",
    ),
    (
        "many blocked opens delay no other call",
        "sys mknodat AT_FDCWD p S_IFIFO|0o666 0; times 24 thread append p; sleep 50; write f",
    ),
    (
        "threads with different umasks",
        "detach sys umask 0o077, create-many a 40, mkdir a; \
         sys umask 0o002; create-many b 40; await a",
    ),
    (
        "new folders",
        "sys umask 0o027; sys mkdirat AT_FDCWD a 0o1777; sys mkdirat AT_FDCWD b 0o555; !mkdir a; \
         put a/b/c; rename a c; write c/d; mkdir a; rename c/b a/b; rename file a/file; list a; \
         sys fchmodat AT_FDCWD . 0o2755; mkdir inherits; times 12 churn d; put e/f",
    ),
    (
        "a new folder that gives way to a link",
        "mkdir d; mkdir d/e; create d/e/f; remove d/e/f; rmdir d/e; symlink .. d/e; create d/e/g",
    ),
    (
        "wrong arguments and a wrong path come in the kernel's order",
        "!sys truncate missing -1; !sys removexattr missing \"\"; \
         !sys renameat2 AT_FDCWD missing/a AT_FDCWD b 3; !sys mkdirat AT_FDCWD /proc/self/fd/99 0",
    ),
    ("writing from threads", "thread create a; thread mkdir b; await a; await b"),
    (
        "an abstract socket of its own",
        "sys socket AF_UNIX SOCK_STREAM 0; sys bind $1 at:@%HOME%; sys listen $1 1; \
         sys connect socket:AF_UNIX,SOCK_STREAM at:@%HOME%",
    ),
    (
        "a datagram socket of its own",
        "sys socket AF_UNIX SOCK_DGRAM 0; sys bind $1 at:s; sys sendto $1 x 1 0 at:s; \
         sys sendmsg $1 message:s 0; sys sendmmsg $1 message:s 1 0",
    ),
    (
        "errors of sockets",
        "!connect missing; !connect file; serve s; !serve s; \
         sys bind socket:AF_UNIX,SOCK_STREAM at:idle; !connect idle; \
         !sys connect socket:AF_UNIX,SOCK_DGRAM at:s",
    ),
    (
        "socket pairs",
        "sys socketpair AF_UNIX SOCK_DGRAM 0 words:0; sys sendto 3 x 1 0 0 0; \
         sys read 4 words:0 1",
    ),
    (
        "its own shared memory",
        "write /dev/shm/hr%RUN%; link /dev/shm/hr%RUN% /dev/shm/hr%RUN%b; \
         child read /dev/shm/hr%RUN%b; remove /dev/shm/hr%RUN%; remove /dev/shm/hr%RUN%b",
    ),
    ("its own entries in /proc", "write /proc/self/comm name; read /proc/self/comm"),
    (
        "the choice of processors",
        "write f; processors; sys sched_setaffinity 0 8 words:0x5555555555555555; write g; \
         processors",
    ),
    ("a new terminal", "sys openat AT_FDCWD /dev/ptmx O_RDWR"),
];

/// Fails unless both of the parent's threads stop.
const STOP_AND_CONTINUE: &str = "kill -STOP $PPID
    for try in $(seq 400)
    do cat /proc/$PPID/task/*/status | grep -c ^State:.[Tt] | grep -q 2 && break || sleep .05
    done
    kill -CONT $PPID && [ $try != 400 ]";

pub(crate) fn all() -> Vec<Scenario> {
    let long = "n".repeat(255);
    let deep = format!("mkdir {long}; cd {long}; ").repeat(12);
    let sized = [
        (
            "the longest names",
            format!("write {long}; !write {long}n; !mkdir {}", "d/".repeat(2100)),
        ),
        ("deep folders", format!("{deep}write f; backdate f; rename f g")),
        (
            "paths beyond PATH_MAX",
            format!(
                "{deep}{deep}write f; append f; backdate f; make-read-only f; link f g; write h; \
                 symlink h l; append l; sys truncate l 1; mkdir d; rename g d/g; read h; \
                 {}remove-tree {long}",
                "cd ..; ".repeat(24)
            ),
        ),
        (
            "a process stops while one of its threads is blocked",
            format!(
                "sys mknodat AT_FDCWD p S_IFIFO|0o666 0; thread write p; sleep 100; \
                 run sh -c {}; read p",
                STOP_AND_CONTINUE.replace(' ', "\t")
            ),
        ),
    ];
    let scripts = SCRIPTS
        .iter()
        .map(|&(name, script)| (name, script.replace("%RUN%", &std::process::id().to_string())));
    let giving_away = as_unconfined(
        "giving a file away",
        "write f; sys fchownat AT_FDCWD f 4321 4321 0; sys fchownat AT_FDCWD f -1 4322 0; \
         remove f; exit 0",
    );
    let scenarios = scripts.chain(sized).map(|(name, script)| as_unconfined(name, &script));
    let functions = functions![
        resolve_flags_give_their_errors,
        a_call_that_is_held_up_delays_no_other,
        an_inner_sandbox_writes_where_it_may,
    ];
    scenarios.chain([giving_away.needing(Equipment::OtherUsers)]).chain(functions).collect()
}

fn resolve_flags_give_their_errors(world: &World) {
    let paths = ["new", "../src/up", "../../out", "/abs", "rel", "dangling", "rooted", "away/new"];
    let paths = paths.into_iter().chain(["/proc/self/cwd/magic", "/dev/null", "d/../e", "file/"]);
    // NO_XDEV, NO_MAGICLINKS, NO_SYMLINKS, BENEATH and IN_ROOT, and two wrong sets.
    let each_way = |path| [1, 2, 4, 8, 16, 24, 1 << 20].map(|resolve| (path, resolve));
    let opens = paths.flat_map(each_way).filter(|(path, resolve)| {
        // Unless the flags keep them in, these would leave the workspace.
        *resolve >= 8 || !["../../out", "/abs", "rooted"].contains(path)
    });
    let script =
        opens.fold("cd src; sys openat AT_FDCWD . O_PATH".to_owned(), |script, (path, resolve)| {
            format!("{script}; sys openat2 $2 {path} words:O_CREAT|O_WRONLY,0o644,{resolve} 24")
        });
    let control = World::new();
    for world in [world, &control] {
        world.prepare(
            "mkdir src/d; symlink file src/rel; symlink d/made src/dangling; \
             symlink /d/rooted src/rooted; symlink .. src/away",
        );
    }
    let (expected, run) = (control.bare(&script), world.confined("", &script));
    if run.last() == format!("failed {}", libc::ENOSYS) {
        Verdict::Impossible.because("openat2 is refused on this kernel");
    }
    // The control may have inherited descriptors, which shifts the numbers.
    let outcomes = |run: &Run| -> Vec<String> {
        run.stdout
            .lines()
            .map(|line| if line.starts_with("ok") { "ok" } else { line }.into())
            .collect()
    };
    assert_eq!(outcomes(&run), outcomes(&expected), "{run}");
    assert_eq!(snapshot::shape(&world.path(".")), snapshot::shape(&control.path(".")));
}

/// While Hedgerow itself is stopped, denials pile up until the report of one cannot be sent.
fn a_call_that_is_held_up_delays_no_other(world: &World) {
    let script = "write up; await go; meanwhile write ../outside/new; sleep 500; write done";
    let mut running = world.start("", script);
    world.await_file("up");
    let hedgerow = running.child().id();
    world.prepare(&format!("kill {hedgerow} {}; write go", libc::SIGSTOP));
    let is_done = world.bare("await done").status.success();
    world.prepare(&format!("kill {hedgerow} {}", libc::SIGCONT));
    assert!(is_done, "{}", running.finish());
    running.finish().succeeded();
}

/// Its ruleset forbids only making folders.
fn an_inner_sandbox_writes_where_it_may(world: &World) {
    let script = "sys prctl PR_SET_NO_NEW_PRIVS 1 0 0 0; \
                  sys landlock_create_ruleset words:0x80 8 0; sys landlock_restrict_self $2 0; \
                  write f; write src/file; append src/file; rename f g; remove file; !mkdir d";
    if !World::new().bare(script).status.success() {
        Verdict::Impossible.because("this kernel has no Landlock");
    }
    let run = world.confined("", script);
    if !run.status.success() && crate::OPTIONS.withhold.is_some() {
        Verdict::Gap.because("the supervisor cannot take the ruleset");
    }
    run.succeeded();
}
