//! The calls that a sequence chooses from, and the values that their arguments take.

use libc::*;

use self::Parameter::*;

#[derive(Clone, Copy)]
pub(super) enum Parameter {
    /// A descriptor of the sequence's, which may be closed.
    Descriptor,
    /// A folder's descriptor and a path.
    PathAt,
    /// A path from the current folder.
    Path,
    /// As `PathAt`, but often empty, for `AT_EMPTY_PATH`.
    PathOrSelf,
    /// What a symbolic link is to hold.
    LinkText,
    OpenFlags,
    /// A `struct open_how` and its size.
    OpenHow,
    Times,
    OneOf(&'static [i32]),
    Text(&'static [&'static str]),
}

pub(super) const MODES: &[i32] =
    &[0o777, 0o777, 0o755, 0o755, 0o700, 0o700, 0o666, 0o600, 0o2775, 0o1777, 0o500, 0];
pub(super) const ACCESS_MODES: &[i32] = &[O_RDONLY, O_WRONLY, O_WRONLY, O_RDWR];
/// Each flag, and how many opens in a hundred have it.
pub(super) const OPEN_FLAGS: &[(i32, u8)] = &[
    (O_CREAT, 50),
    (O_EXCL, 15),
    (O_TRUNC, 25),
    (O_APPEND, 15),
    (O_CLOEXEC, 50),
    (O_NOFOLLOW, 15),
    (O_NONBLOCK, 10),
    (O_DIRECTORY, 8),
    (O_PATH, 5),
    (O_TMPFILE, 5),
    (O_NOATIME, 5),
];
pub(super) const RESOLVE_FLAGS: &[u64] = &[
    0,
    RESOLVE_BENEATH,
    RESOLVE_IN_ROOT,
    RESOLVE_NO_SYMLINKS,
    RESOLVE_NO_MAGICLINKS,
    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    RESOLVE_BENEATH | RESOLVE_NO_XDEV,
    RESOLVE_BENEATH | RESOLVE_IN_ROOT,
];

const MODE: Parameter = OneOf(MODES);
const SAME_OWNER: Parameter = OneOf(&[-1]);
const LENGTH: Parameter = OneOf(&[0, 3, 100, 5000, -1]);
const AT_FLAGS: Parameter = OneOf(&[0, 0, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, 1]);
const NODE: Parameter = OneOf(&[S_IFIFO as i32 | 0o666, S_IFREG as i32 | 0o640, 0o600]);
const ATTRIBUTE: Parameter = Text(&["user.one", "user.one", "user.two", "unknown.one", ""]);
const VALUE: Parameter = Text(&["some bytes"]);
const SIZE: Parameter = OneOf(&[0, 4, 10]);
const SETTING: Parameter = OneOf(&[0, 0, XATTR_CREATE, XATTR_REPLACE]);
const RENAMING: Parameter = OneOf(&[0, 0, RENAME_NOREPLACE as i32, RENAME_EXCHANGE as i32, 3]);
const LINKING: Parameter = OneOf(&[0, 0, AT_SYMLINK_FOLLOW, AT_SYMLINK_FOLLOW, 1]);

/// Each call's name, its share of a sequence, and its parameters.
pub(super) const CALLS: &[(&str, usize, &[Parameter])] = &[
    ("openat", 14, &[PathAt, OpenFlags, MODE]),
    ("openat", 5, &[PathAt, OneOf(&[O_DIRECTORY, O_DIRECTORY | O_PATH]), OneOf(&[0])]),
    ("openat2", 10, &[PathAt, OpenHow]),
    ("mkdirat", 10, &[PathAt, MODE]),
    ("mknodat", 2, &[PathAt, NODE, OneOf(&[0])]),
    ("symlinkat", 4, &[LinkText, PathAt]),
    ("linkat", 5, &[PathAt, PathAt, LINKING]),
    ("unlinkat", 10, &[PathAt, OneOf(&[0, 0, 0, AT_REMOVEDIR, AT_REMOVEDIR, 1])]),
    ("renameat2", 8, &[PathAt, PathAt, RENAMING]),
    ("fchmodat", 2, &[PathAt, MODE]),
    ("fchmodat2", 2, &[PathOrSelf, MODE, AT_FLAGS]),
    ("fchmod", 2, &[Descriptor, MODE]),
    ("fchownat", 2, &[PathOrSelf, SAME_OWNER, SAME_OWNER, AT_FLAGS]),
    ("fchown", 1, &[Descriptor, SAME_OWNER, SAME_OWNER]),
    ("utimensat", 3, &[PathOrSelf, Times, AT_FLAGS]),
    ("utimensat", 1, &[Descriptor, OneOf(&[0]), Times, AT_FLAGS]),
    ("truncate", 3, &[Path, LENGTH]),
    ("ftruncate", 1, &[Descriptor, LENGTH]),
    ("write", 4, &[Descriptor, VALUE, SIZE]),
    ("setxattr", 1, &[Path, ATTRIBUTE, VALUE, SIZE, SETTING]),
    ("lsetxattr", 1, &[Path, ATTRIBUTE, VALUE, SIZE, SETTING]),
    ("fsetxattr", 1, &[Descriptor, ATTRIBUTE, VALUE, SIZE, SETTING]),
    ("removexattr", 1, &[Path, ATTRIBUTE]),
    ("fremovexattr", 1, &[Descriptor, ATTRIBUTE]),
    // Only x86-64 has the rest.
    ("open", 2, &[Path, OpenFlags, MODE]),
    ("mkdir", 1, &[Path, MODE]),
    ("rmdir", 1, &[Path]),
    ("unlink", 1, &[Path]),
    ("rename", 1, &[Path, Path]),
    ("link", 1, &[Path, Path]),
    ("symlink", 1, &[LinkText, Path]),
    ("chmod", 1, &[Path, MODE]),
    ("lchown", 1, &[Path, SAME_OWNER, SAME_OWNER]),
];

/// The calls that can change a symbolic link itself.
pub(super) const CHANGING_LINKS: &[&str] =
    &["fchmodat2", "fchownat", "lchown", "lsetxattr", "rename", "renameat2", "utimensat"];
