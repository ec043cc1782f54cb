//! Calls that a supervisor performs keep their usual errors, umask, blocking and signals.

use crate::scenario::{Equipment, Scenario};
use crate::scenarios::work::as_unconfined;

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

pub(crate) fn all() -> Vec<Scenario> {
    let long = "n".repeat(255);
    let deep = format!("mkdir {long}; cd {long}; ").repeat(12);
    let sized = [
        (
            "the longest names",
            format!("write {long}; !write {long}n; !mkdir {}", "d/".repeat(2100)),
        ),
        ("deep folders", format!("{deep}write f; backdate f; rename f g")),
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
    scenarios.chain([giving_away.needing(Equipment::OtherUsers)]).collect()
}
