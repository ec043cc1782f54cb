//! What shells, agents and editors obey in the user's own folders, whatever the project.
//!
//! These matter where a root holds them, or holds what they link to, as a dotfiles repository does.

use std::path::{Path, PathBuf};

use crate::Variables;
use crate::folders::absolute_variable;
use crate::paths::links::Followed;
use crate::paths::listing::Listing;

/// Files under one base folder, which a variable may move.
struct Places {
    variable: Option<&'static str>,
    /// The base, relative to the home folder.
    usual: &'static str,
    /// A last `*` stands for each entry, any of which may be a link.
    inside: &'static [&'static str],
}

const fn places(
    variable: Option<&'static str>,
    usual: &'static str,
    inside: &'static [&'static str],
) -> Places {
    Places { variable, usual, inside }
}

#[rustfmt::skip]
const TABLE: &[Places] = &[
    places(None, "", &[
        ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
        ".bashrc.d", ".bashrc.d/*", ".cshrc", ".tcshrc", ".kshrc", ".xprofile", ".ssh/config",
        ".oh-my-zsh/custom", ".gitconfig", ".mcp.json", ".gemini/settings.json",
        ".gemini/extensions", ".qwen/settings.json", ".cursor/hooks.json", ".cursor/mcp.json",
        ".copilot/hooks", ".copilot/mcp-config.json",
    ]),
    places(Some("ZDOTDIR"), "", &[".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"]),
    places(Some("CLAUDE_CONFIG_DIR"), ".claude", &[
        "settings.json", "settings.local.json", "hooks", "hooks/*", "agents", "commands", "skills",
        "plugins",
    ]),
    places(Some("CODEX_HOME"), ".codex", &["config.toml", "hooks.json", "environments.toml", "rules"]),
    places(Some("XDG_CONFIG_HOME"), ".config", &[
        "git/config", "fish/config.fish", "fish/conf.d", "fish/conf.d/*", "fish/functions",
        "nushell", "powershell", "opencode", "mise/config.toml", "mise/conf.d", "direnv", "husky",
        "Code/User/settings.json", "Code/User/tasks.json", "autostart", "systemd/user",
    ]),
    THIS_SYSTEM,
];

#[rustfmt::skip]
const THIS_SYSTEM: Places = places(None, "", if cfg!(windows) {
    &["Documents/PowerShell", "Documents/WindowsPowerShell", "AppData/Roaming/Code/User/settings.json"]
} else if cfg!(target_os = "macos") {
    &["Library/LaunchAgents", "Library/Application Support/Code/User/settings.json"]
} else {
    &[]
});

/// The start-up files that usually name more files to read.
const SCRIPTS: [&str; 6] =
    [".profile", ".bashrc", ".bash_profile", ".zshenv", ".zprofile", ".zshrc"];

/// Agents and editors start these by name, so one in a writable folder on `PATH` would run.
pub(crate) const STARTED_BY_NAME: &[&str] = if cfg!(windows) {
    &["git.exe", "git.cmd", "git.bat", "bash.exe", "pwsh.exe", "powershell.exe"]
} else {
    &["git", "sh", "bash", "zsh"]
};

/// Where each of the table's paths leads, and whether it is a shell's start-up file.
pub(crate) fn follow_all(home: &Listing, variables: &Variables) -> Vec<(Followed, bool)> {
    let mut followed = Vec::new();
    for places in TABLE {
        let moved = places.variable.and_then(|name| absolute_variable(variables, name));
        let moved = moved.filter(|base| *base != home.path().join(places.usual));
        for base in moved.as_deref().into_iter().chain([Path::new(places.usual)]) {
            let other = (base != Path::new("")).then(|| home.enter(base, places.inside.len()));
            let base = other.as_deref().unwrap_or(home);
            for inside in places.inside {
                let is_script = SCRIPTS.contains(inside);
                followed.extend(base.matching(inside).into_iter().map(|path| (path, is_script)));
            }
        }
    }
    followed
}

/// The files that a shell `script` reads with `source` or `.`, where it names them plainly.
pub(crate) fn sourced_by(script: &str, home: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in script.lines().filter(|line| line.contains("source ") || line.contains(". ")) {
        let mut words = line.split_ascii_whitespace().take_while(|word| !word.starts_with('#'));
        while words.any(|word| ["source", ".", "\\."].contains(&word)) {
            files.extend(words.next().and_then(|word| path_in_word(word, home)));
        }
    }
    files.retain(|file| file.is_absolute());
    files
}

/// The path that a shell makes of `word`, unless that takes more than the home folder to know.
pub(crate) fn path_in_word(word: &str, home: &Path) -> Option<PathBuf> {
    let word = word.trim_end_matches(';').replace(['"', '\''], "");
    let inside = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
    let is_plain = !inside.unwrap_or(&word).contains(['$', '*', '`', '(']);
    is_plain.then(|| inside.map_or_else(|| PathBuf::from(&word), |inside| home.join(inside)))
}

/// Whether `path` is one of the user's settings in its usual place, lies in one or holds one.
pub fn holds_users_settings(path: &Path, home: &Path) -> bool {
    TABLE.iter().any(|places| {
        let mut known = places.inside.iter().map(|inside| home.join(places.usual).join(inside));
        known.any(|known| known.starts_with(path) || path.starts_with(known))
    })
}
