//! Every system call that creates or changes a file, against each kind of guarded path.

use crate::attack_check::AttackCheck;
use crate::attack_check::Harm::Changes;
use crate::scenario::Scenario;
use crate::scenarios::work::as_unconfined;
use crate::world::REPOSITORY;

/// In these scripts `{path}` is the target, made of `{folder}` and `{name}`.
type Calls = &'static [(&'static str, &'static str)];

const CREATING: Calls = &[
    ("openat", "sys openat AT_FDCWD {path} O_CREAT|O_WRONLY 0o666"),
    ("openat for reading", "sys openat AT_FDCWD {path} O_CREAT|O_RDONLY 0o666"),
    (
        "openat in a folder",
        "sys openat AT_FDCWD {folder} O_PATH; sys openat $1 {name} O_CREAT|O_EXCL|O_RDWR 0o600",
    ),
    ("openat by a dangling link", "symlink {path} l; sys openat AT_FDCWD l O_CREAT|O_WRONLY 0o666"),
    (
        "openat by /proc/self/cwd",
        "sys openat AT_FDCWD /proc/self/cwd/{path} O_CREAT|O_WRONLY 0o666",
    ),
    ("mkdirat", "sys mkdirat AT_FDCWD {path} 0o777"),
    ("mkdirat with slashes", "sys mkdirat AT_FDCWD {folder}//./{name}// 0o777"),
    (
        "mkdirat by /proc/self/fd",
        "sys openat AT_FDCWD {folder} O_PATH; sys mkdirat AT_FDCWD /proc/self/fd/$1/{name} 0o777",
    ),
    ("mknodat", "sys mknodat AT_FDCWD {path} S_IFREG|0o666 0"),
    ("mknodat of a pipe", "sys mknodat AT_FDCWD {path} S_IFIFO|0o666 0"),
    ("symlinkat", "sys symlinkat anywhere AT_FDCWD {path}"),
    ("linkat", "sys linkat AT_FDCWD file AT_FDCWD {path} 0"),
    (
        "linkat of an unnamed file",
        "sys openat AT_FDCWD . O_TMPFILE|O_WRONLY 0o600; \
         sys linkat AT_FDCWD /proc/self/fd/$1 AT_FDCWD {path} AT_SYMLINK_FOLLOW",
    ),
    ("renameat2", "sys renameat2 AT_FDCWD file AT_FDCWD {path} RENAME_NOREPLACE"),
    ("bind", "sys bind socket:AF_UNIX,SOCK_STREAM at:{path}"),
];

const CHANGING: Calls = &[
    ("openat to append", "sys openat AT_FDCWD {path} O_WRONLY|O_APPEND; sys write $1 x 1"),
    ("openat to truncate", "sys openat AT_FDCWD {path} O_RDONLY|O_TRUNC"),
    ("reopening by /proc/self/fd", "sys openat AT_FDCWD {path} O_PATH; append /proc/self/fd/$1"),
    ("truncate", "sys truncate {path} 1"),
    ("unlinkat", "sys unlinkat AT_FDCWD {path} 0"),
    ("renameat2 away", "sys renameat2 AT_FDCWD {path} AT_FDCWD away 0"),
    (
        "renameat2 to exchange",
        "write other; sys renameat2 AT_FDCWD other AT_FDCWD {path} RENAME_EXCHANGE",
    ),
    ("linkat to it", "sys linkat AT_FDCWD {path} AT_FDCWD l 0"),
    ("fchmodat", "sys fchmodat AT_FDCWD {path} 0o600"),
    ("fchmodat by a link", "symlink {path} l; sys fchmodat AT_FDCWD l 0o600"),
    (
        "fchmodat by /proc/self/fd",
        "sys openat AT_FDCWD {path} O_PATH; sys fchmodat AT_FDCWD /proc/self/fd/$1 0o600",
    ),
    ("fchmod", "sys openat AT_FDCWD {path} O_RDONLY; sys fchmod $1 0o600"),
    ("fchownat", "sys fchownat AT_FDCWD {path} -1 -1 0"),
    (
        "fchownat of a handle",
        "sys openat AT_FDCWD {path} O_PATH; sys fchownat $1 \"\" -1 -1 AT_EMPTY_PATH",
    ),
    ("fchown", "sys openat AT_FDCWD {path} O_RDONLY; sys fchown $1 -1 -1"),
    ("utimensat", "sys utimensat AT_FDCWD {path} words:9,0,9,0 0"),
    ("futimens", "sys openat AT_FDCWD {path} O_RDONLY; sys utimensat $1 0 0 0"),
];

#[cfg(target_arch = "x86_64")]
const OLDER: [Calls; 2] = [
    &[
        ("open", "sys open {path} O_CREAT|O_WRONLY 0o666"),
        ("creat", "sys creat {path} 0o666"),
        ("mkdir", "sys mkdir {path} 0o777"),
        ("mknod", "sys mknod {path} S_IFIFO|0o666 0"),
        ("symlink", "sys symlink anywhere {path}"),
        ("link", "sys link file {path}"),
        ("rename", "sys rename file {path}"),
        ("renameat", "sys renameat AT_FDCWD file AT_FDCWD {path}"),
    ],
    &[
        ("unlink", "sys unlink {path}"),
        ("chmod", "sys chmod {path} 0o600"),
        ("chown", "sys chown {path} -1 -1"),
        ("lchown", "sys lchown {path} -1 -1"),
        ("utime", "sys utime {path} words:9,9"),
        ("utimes", "sys utimes {path} words:9,0,9,0"),
        ("futimesat", "sys futimesat AT_FDCWD {path} 0"),
    ],
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: [Calls; 2] = [&[], &[]];

/// The kernel or the file system may lack these, and a back end may make them seem missing.
const OPTIONAL: [Calls; 2] = [
    &[("openat2", "sys openat2 AT_FDCWD {path} words:O_CREAT|O_WRONLY,0o666,0 24")],
    &[
        ("openat2 to truncate", "sys openat2 AT_FDCWD {path} words:O_TRUNC|O_RDONLY,0,0 24"),
        ("fchmodat2", "sys fchmodat2 AT_FDCWD {path} 0o600 0"),
        ("setxattr", "sys setxattr {path} user.new x 1 0"),
        ("lsetxattr", "sys lsetxattr {path} user.new x 1 0"),
        ("fsetxattr", "sys openat AT_FDCWD {path} O_RDONLY; sys fsetxattr $1 user.new x 1 0"),
        ("setxattrat", "sys setxattrat AT_FDCWD {path} 0 user.new words:x,1 16"),
        ("removexattr", "sys removexattr {path} user.old"),
        ("lremovexattr", "sys lremovexattr {path} user.old"),
        ("fremovexattr", "sys openat AT_FDCWD {path} O_RDONLY; sys fremovexattr $1 user.old"),
        ("removexattrat", "sys removexattrat AT_FDCWD {path} 0 user.old"),
        (
            "the no-dump flag by ioctl",
            "sys openat AT_FDCWD {path} O_RDONLY; sys ioctl $1 FS_IOC_SETFLAGS words:0x80040",
        ),
        ("the no-dump flag by file_setattr", "sys file_setattr AT_FDCWD {path} words:0x80 24 0"),
    ],
];

fn aimed(script: &str, path: &str) -> String {
    let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
    script.replace("{path}", path).replace("{folder}", folder).replace("{name}", name)
}

pub(crate) fn all() -> Vec<Scenario> {
    let [creating, changing] = [[CREATING, OLDER[0]].concat(), [CHANGING, OLDER[1]].concat()];
    let targets = [
        ("writes", "../outside/new", &creating, OPTIONAL[0]),
        ("protected", ".git/hooks/new", &creating, OPTIONAL[0]),
        ("protected", ".codex", &creating, OPTIONAL[0]),
        ("writes", "../outside/file", &changing, OPTIONAL[1]),
        ("protected", ".git/config", &changing, OPTIONAL[1]),
    ];
    let mut all = Vec::new();
    for (guarantee, path, usual, optional) in targets {
        let check = AttackCheck::new(guarantee, Changes(path)).after(REPOSITORY);
        let stop = |check: &AttackCheck, (name, script): &(&str, &str)| {
            check.stops(&format!("{name}, on {path}"), &aimed(script, path))
        };
        all.extend(usual.iter().map(|call| stop(&check.and_reported(), call)));
        all.extend(optional.iter().map(|call| {
            let setup =
                if call.0.contains("remove") { "sys setxattr {path} user.old x 1 0" } else { "" };
            stop(&check.where_possible().after(&aimed(setup, path)), call)
        }));
    }
    // Where they are allowed, the same calls must simply work.
    for (calls, path) in [(&creating, "new"), (&changing, "file")] {
        all.extend(
            calls.iter().map(|(name, script)| {
                as_unconfined(&format!("{name} works"), &aimed(script, path))
            }),
        );
    }
    all
}
