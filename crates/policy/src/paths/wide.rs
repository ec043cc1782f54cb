//! The folders that are no project's, and so do not become writable by being the workspace.

use std::path::Path;

use crate::Entry;
use crate::obeyed::table::starts_a_row;

/// In a home folder, these and the folders above them hold many programs' settings, or programs
/// that run unasked.
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    "bin", "go/bin", ".cargo/bin", ".local/bin", ".local/state", ".local/share/applications",
    ".config/autostart", ".config/environment.d", ".config/systemd/user",
    "Library/Application Support", "Library/LaunchAgents", "Library/Preferences",
    "AppData/Local/Microsoft/WindowsApps", "AppData/Local/Programs", "AppData/Roaming/npm",
    "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup",
];

/// The same, at the top of a drive.
#[rustfmt::skip]
const ON_DRIVE: &[&str] = &[
    "root", "home", "Users", "etc", "private/etc", "var", "usr/bin", "usr/sbin", "usr/lib",
    "usr/local/bin", "opt/homebrew/bin", "Applications", "Library", "Windows/System32",
    "Program Files", "Program Files (x86)", "ProgramData",
];

/// Whether the real `folder` is a home folder, one above it, or a place of programs' settings.
pub fn is_too_wide(folder: &Path, home: &Path) -> bool {
    let names: Vec<_> = folder.iter().map(|name| name.to_str().unwrap_or_default()).collect();
    let on_its_drive = match names.as_slice() {
        // WSL shows Windows's drives here.
        ["/", "mnt", letter, rest @ ..] if letter.len() == 1 => rest,
        ["/", rest @ ..] | [_, "\\", rest @ ..] => rest,
        all => all,
    };
    let in_a_home = match on_its_drive {
        _ if folder.starts_with(home) => Some(&names[home.iter().count()..]),
        ["root", rest @ ..] | ["home" | "Users", _, rest @ ..] => Some(rest),
        _ => None,
    };
    // Such as `~/.m2` or `.vscode`. One that is a repository, such as `~/.dotfiles`, is a project.
    let is_a_programs = |name: &&str| {
        name.starts_with('.')
            && (in_a_home.is_some_and(|inside| inside.len() == 1) || starts_a_row(name.as_ref()))
            && Entry::at(&folder.join(".git")) == Entry::Absent
    };
    home.starts_with(folder)
        || leads_to(on_its_drive, ON_DRIVE)
        || in_a_home.is_some_and(|inside| leads_to(inside, IN_HOME))
        || names.contains(&".git")
        || names.last().is_some_and(is_a_programs)
}

/// Whether `names` are the first of those in one of `paths`, or all of them.
fn leads_to(names: &[&str], paths: &[&str]) -> bool {
    paths.iter().any(|path| {
        let mut known = path.split('/');
        names.iter().all(|name| known.next().is_some_and(|known| known.eq_ignore_ascii_case(name)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_homes_and_drives_from_projects() {
        let (home, wide, narrow) = if cfg!(windows) {
            (
                r"D:\a\me",
                r"C:\ C:\Users C:\Users\you D:\a \\host\share\ D:\a\me\AppData\Roaming",
                r"C:\src C:\Users\you\src D:\a\b",
            )
        } else {
            (
                "/a/me",
                "/ /a /a/me /root /home /home/you /Users/you /mnt/c /mnt/c/Users/you /a/me/.config /a/me/.local/bin /a/me/.m2 /a/me/Library /etc /a/b/.git/hooks /a/b/.vscode",
                "/a/b /a/me/src /home/you/src /src /mnt/data /mnt/c/src /a/me/.config/nvim /a/me/src/bin /usr/src/app /a/b/.claude/worktrees/x",
            )
        };
        for (folders, expected) in [(wide, true), (narrow, false)] {
            for folder in folders.split(' ') {
                assert_eq!(is_too_wide(folder.as_ref(), home.as_ref()), expected, "{folder}");
            }
        }
    }
}
