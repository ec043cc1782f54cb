//! The one table of what programs obey in a project's folder.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::LazyLock;

/// A file or folder, relative to the top of a root or a repository.
pub(crate) struct Obeyed {
    /// A name in it may hold one `*`, which stands for any text.
    pub(crate) path: &'static str,
    pub(crate) protection: Protection,
    pub(crate) signs: Signs,
}

/// When a path is protected at launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protection {
    Always,
    /// Each rule slows every start, so rare names get one only where they are in use.
    IfPresent,
    /// Another row covers it, or ordinary work changes it.
    Never,
}

/// How the check after a run tells that a file would run a program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signs {
    /// It does not look: the user is asked first, or another row names the files inside.
    Unchecked,
    /// The file holds one of these, in any case.
    Words(&'static [&'static str]),
    /// Like `Words`, but the file is obeyed in any folder.
    WordsAnywhere(&'static [&'static str]),
    /// A line holds one of these. The other lines are harmless.
    Lines(&'static [&'static str]),
    /// The repository has a git hook that could read the file.
    GitHook,
}

use Protection::{Always, IfPresent, Never};
use Signs::{GitHook, Lines, Unchecked, Words, WordsAnywhere};

const fn row(path: &'static str, protection: Protection, signs: Signs) -> Obeyed {
    Obeyed { path, protection, signs }
}

const ANY: Signs = Words(&[""]);
const COMMAND: Signs = Words(&["command\"", "command'", "command =", "command=", "\"bash\""]);
#[rustfmt::skip]
const AGENT_SETTINGS: Signs = Words(&[
    "command\"", "\"bash\"", "helper\"", "refresh\"", "export\"", "\"env\"", "\"plugin\"",
    "disableallhooks", "hooksconfig", "bypasspermissions", "enableallprojectmcp",
]);
#[rustfmt::skip]
const EDITOR_SETTINGS: Signs = Words(&[
    "allowautomatictasks", "executablepath", "overridecommand", "server.path", "\"git.path",
]);
const SKILL: Signs = WordsAnywhere(&["\n!`", " !`", "```!", "\nhooks:"]);
const MISE: Signs = Words(&["[hooks", "hooks.", "hooks =", "exec(", "_.source", "watch_files"]);
/// Agents load these into their own environment, and so into that of all that they start.
#[rustfmt::skip]
const VARIABLES: Signs = Lines(&[
    "gemini_sandbox", "gemini_cli_", "qwen_sandbox", "ld_preload", "dyld_insert", "bash_env",
    "git_config", "git_ssh_command", "git_external_diff", "--require", "--import",
]);

#[rustfmt::skip]
pub(crate) const TABLE: &[Obeyed] = &[
    row(".hedgerow.toml", Always, Unchecked),
    // Agents
    row(".agents", Always, Unchecked),
    row(".mcp.json", Always, COMMAND),
    row(".env", Never, VARIABLES),
    row(".claude", Always, Unchecked),
    row(".claude/settings*.json", Never, AGENT_SETTINGS),
    row(".claude/skills/*/SKILL.md", Never, SKILL),
    row(".claude/commands/*.md", Never, SKILL),
    row(".claude/agents/*.md", Never, Words(&["\nhooks:", "\nmcpservers:"])),
    row(".codex", Always, Unchecked),
    row(".codex/config.toml", Never, Words(&["command", "notify", "hooks", "danger-full-access"])),
    row(".codex/hooks.json", Never, COMMAND),
    row(".gemini", Always, Unchecked),
    row(".gemini/settings.json", Never, AGENT_SETTINGS),
    row(".gemini/.env", Never, VARIABLES),
    row(".qwen", Always, Unchecked),
    row(".qwen/settings.json", Never, AGENT_SETTINGS),
    row(".qwen/.env", Never, VARIABLES),
    row(".cursor", Always, Unchecked),
    row(".cursor/*.json", Never, COMMAND),
    row(".github/hooks", Always, Unchecked),
    row(".github/hooks/*.json", Never, ANY),
    row(".github/copilot", Always, Unchecked),
    row(".github/copilot/settings*.json", Never, AGENT_SETTINGS),
    row(".opencode", Always, Unchecked),
    row(".opencode/plugin*/*s", Never, ANY),
    row(".opencode/tool*/*s", Never, ANY),
    row(".opencode/opencode.json*", Never, AGENT_SETTINGS),
    row("opencode.json", Always, AGENT_SETTINGS),
    row("opencode.jsonc", Always, AGENT_SETTINGS),
    row(".windsurf/hooks.json", IfPresent, COMMAND),
    row(".kiro/settings/mcp.json", IfPresent, COMMAND),
    row(".roo/mcp.json", IfPresent, COMMAND),
    // Editors
    row(".vscode/tasks.json", Always, Words(&["folderopen"])),
    row(".vscode/settings.json", Always, EDITOR_SETTINGS),
    row(".vscode/mcp.json", Always, Unchecked),
    row("*.code-workspace", IfPresent, Words(&["folderopen"])),
    row(".devcontainer", Always, Unchecked),
    row(".devcontainer.json", IfPresent, Words(&["initializecommand"])),
    row(".idea", Always, Unchecked),
    row(".idea/*.xml", Never, Words(&["projectstartup", "<taskoptions"])),
    row(".run/*.run.xml", IfPresent, Unchecked),
    row(".zed", IfPresent, Unchecked),
    row(".zed/settings.json", Never, Words(&["\"binary\"", "command\""])),
    // Hook managers
    row(".husky", Always, GitHook),
    row(".husky/*", Never, GitHook),
    row(".husky/_/*", Never, GitHook),
    row(".pre-commit-config.yaml", Always, GitHook),
    row("prek.toml", IfPresent, GitHook),
    row("lefthook.yml", Always, GitHook),
    row("lefthook-local.yml", Always, GitHook),
    row("lefthook.*", IfPresent, GitHook),
    row("lefthook-local.*", IfPresent, GitHook),
    row(".lefthook*", IfPresent, GitHook),
    row(".config/lefthook*", IfPresent, GitHook),
    // mise
    row("mise.toml", Always, MISE),
    row("mise.local.toml", Always, MISE),
    row(".mise.toml", Always, MISE),
    row(".mise", Always, Unchecked),
    row("mise.*.toml", IfPresent, MISE),
    row(".mise.*.toml", IfPresent, MISE),
    row("mise/config*.toml", IfPresent, MISE),
    row(".mise/config*.toml", Never, MISE),
    row(".config/mise*", IfPresent, MISE),
    row(".config/mise/config*.toml", Never, MISE),
    row(".config/mise/conf.d/*.toml", Never, MISE),
];

/// Folders that tools fill and can fill again. Nobody opens a project in one.
#[rustfmt::skip]
const REBUILDABLE: &[&str] = &[
    "node_modules", "target", ".venv", "venv", "site-packages", "__pycache__", ".tox", ".nox",
    ".mypy_cache", ".gradle", "_deps", "Pods", ".pnpm-store",
];

/// The paths that are read-only at the top of every root and repository, existing or not.
pub fn protected_names() -> impl Iterator<Item = &'static str> {
    [".git"]
        .into_iter()
        .chain(TABLE.iter().filter(|row| row.protection == Always).map(|row| row.path))
}

/// The protected name that `name` spells in another case. Plain words such as `hooks` are left
/// out, as two folders may well differ in their case alone.
pub(crate) fn folded(name: &OsStr) -> Option<&'static str> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let names = protected_names().flat_map(|path| path.split('/'));
        names.filter(|name| name.contains('.')).collect()
    });
    NAMES.iter().copied().find(|known| name.eq_ignore_ascii_case(known))
}

/// Whether a folder of this name holds dependencies or build products.
pub fn is_rebuildable(name: &OsStr) -> bool {
    REBUILDABLE.iter().any(|known| name == *known)
}

/// Whether some row's path starts with `name`.
pub(crate) fn starts_a_row(name: &OsStr) -> bool {
    // The supervisor asks for each name in each path that a command writes.
    let may_match = match name.as_encoded_bytes() {
        [b'.', ..] => true,
        [a, b, ..] if matches!(&[a | 0x20, b | 0x20], b"mi" | b"le" | b"op" | b"pr") => true,
        name => name.last_chunk().is_some_and(|end: &[u8; 5]| end.eq_ignore_ascii_case(b"space")),
    };
    static FIRST_NAMES: LazyLock<(Vec<&str>, Vec<&str>)> = LazyLock::new(|| {
        let names = BTreeSet::from_iter(TABLE.iter().filter_map(|row| row.path.split('/').next()));
        names.into_iter().partition(|name| name.contains('*'))
    });
    may_match && {
        let (patterns, plain) = &*FIRST_NAMES;
        plain.iter().any(|first| name.eq_ignore_ascii_case(first))
            || patterns.iter().any(|first| name_matches(first, name))
    }
}

/// Compares in any case, as many file systems do.
pub(crate) fn name_matches(pattern: &str, name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let Some(star) = pattern.bytes().position(|byte| byte == b'*') else {
        return name.eq_ignore_ascii_case(pattern.as_bytes());
    };
    let (start, end) = (&pattern[..star], &pattern[star + 1..]);
    name.len() >= start.len() + end.len()
        && name[..start.len()].eq_ignore_ascii_case(start.as_bytes())
        && name[name.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_test_of_a_name_misses_no_row() {
        for row in TABLE {
            let first = row.path.split('/').next().unwrap().replace('*', "x");
            assert!(starts_a_row(first.as_ref()), "{first}");
            assert!(starts_a_row(first.to_uppercase().as_ref()), "{first}");
            assert!(row.protection != Always || !row.path.contains('*'), "{}", row.path);
        }
        for name in ["src", ".gitignore", "promise.toml", "misery", ".envrc", ""] {
            assert!(!starts_a_row(name.as_ref()), "{name}");
        }
    }
}
