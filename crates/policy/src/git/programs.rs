//! Where git finds the names of programs to run.

use std::ffi::OsStr;

use super::config::Setting;

/// As in githooks(5).
#[rustfmt::skip]
pub(crate) const HOOKS: &[&str] = &[
    "applypatch-msg", "commit-msg", "fsmonitor-watchman", "p4-changelist", "p4-post-changelist",
    "p4-pre-submit", "p4-prepare-changelist", "post-applypatch", "post-checkout", "post-commit",
    "post-index-change", "post-merge", "post-receive", "post-rewrite", "post-update",
    "pre-applypatch", "pre-auto-gc", "pre-commit", "pre-merge-commit", "pre-push", "pre-rebase",
    "pre-receive", "prepare-commit-msg", "proc-receive", "push-to-checkout",
    "reference-transaction", "sendemail-validate", "update",
];

/// A key whose name ends so names a program, in any section.
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "command", "cmd", "program", "helper", "editor", "pager", "hook", "askpass", "browser",
    "textconv", "driver", "clean", "smudge", "uploadpack", "receivepack",
];

/// The other keys that name a program, or more settings, by section.
#[rustfmt::skip]
const KEYS: &[(&str, &[&str])] = &[
    ("core", &["fsmonitor", "hookspath", "gitproxy"]),
    ("include", &["path"]), ("includeif", &["path"]), ("init", &["templatedir"]),
    ("diff", &["external"]), ("filter", &["process"]), ("interactive", &["difffilter"]),
    ("difftool", &["path"]), ("mergetool", &["path"]), ("browser", &["path"]), ("man", &["path"]),
    ("remote", &["vcs"]), ("imap", &["tunnel"]), ("instaweb", &["httpd", "modulepath"]),
    ("sendemail", &["smtpserver"]), ("lfs", &["path", "standalonetransferagent"]),
];

/// Git runs any other merge strategy as a program.
const STRATEGIES: &[&str] = &["ort", "recursive", "resolve", "octopus", "ours", "subtree"];

/// Values that switch something on or off, and those that `git lfs install` writes.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "", "true", "false", "0", "1", "cat", "/dev/null",
    "git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs smudge --skip -- %f",
    "git-lfs filter-process", "git-lfs filter-process --skip",
];

pub(crate) fn is_hook_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let is_exe = |at: &usize| name[*at..].eq_ignore_ascii_case(b".exe");
    let name = &name[..name.len().checked_sub(4).filter(is_exe).unwrap_or(name.len())];
    HOOKS.iter().any(|hook| name.eq_ignore_ascii_case(hook.as_bytes()))
}

/// Whether git would run a program of the choosing of whoever wrote `setting`.
pub(crate) fn names_a_program(setting: &Setting) -> bool {
    let (section, name) = (setting.section.as_str(), setting.name.as_str());
    let value = setting.value.to_string_lossy();
    match (section, name) {
        ("submodule", "update") => value.starts_with('!'),
        ("protocol", "allow") => {
            value != "never"
                && ["", "ext"].iter().any(|name| setting.subsection == OsStr::new(name))
        }
        ("pull", "twohead" | "octopus") | ("options", "strategy") => !is_known_strategy(&value),
        ("branch", "mergeoptions") => value.contains(['/', '\\']),
        // Even `true` is the name of a file or a folder here.
        ("core", "hookspath") | ("include" | "includeif", "path") => {
            !["", "/dev/null"].contains(&&*value)
        }
        _ if HARMLESS.contains(&&*value) => false,
        ("alias" | "pager", _) => true,
        _ => {
            ENDINGS.iter().any(|ending| name.ends_with(ending))
                || KEYS.iter().any(|(known, names)| *known == section && names.contains(&name))
        }
    }
}

pub(crate) fn is_known_strategy(name: &str) -> bool {
    name.split_ascii_whitespace().all(|name| STRATEGIES.contains(&name))
}

/// The command in a line of a rebase's or a sequencer's list of things to do, if it has one.
pub(crate) fn command_to_do(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii();
    let rest = line.strip_prefix(b"exec").or_else(|| line.strip_prefix(b"x"))?;
    rest.first()?.is_ascii_whitespace().then(|| rest.trim_ascii())
}

/// Whether `script` is a hook that Git LFS installs in every clone, which runs only Git LFS.
pub(crate) fn is_lfs_hook(name: &OsStr, script: &[u8]) -> bool {
    let script = String::from_utf8_lossy(script);
    let ["#!/bin/sh", guard, call] = script.lines().collect::<Vec<_>>()[..] else { return false };
    let message = guard
        .strip_prefix("command -v git-lfs >/dev/null 2>&1 || { ")
        .and_then(|rest| {
            rest.strip_prefix("echo >&2 \"")
                .or_else(|| rest.strip_prefix("printf >&2 \"\\n%s\\n\\n\" \""))
        })
        .and_then(|rest| rest.strip_suffix("\"; exit 2; }"));
    message.is_some_and(|text| !text.contains(['"', '$', '`']) && !text.ends_with('\\'))
        && call == format!("git lfs {} \"$@\"", name.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::config::parse;

    fn runs(text: &str) -> bool {
        parse(text.as_bytes()).iter().any(names_a_program)
    }

    #[test]
    fn tells_programs_from_other_settings() {
        for text in [
            "[core]fsmonitor=x",
            "[CORE]sshCommand=x",
            "[core]hooksPath=true",
            "[filter.old]clean=x",
            "[diff \"a\"]textconv=x",
            "[alias]st=-c core.pager=x log",
            "[includeIf \"onbranch:a\"]path=x",
            "[submodule \"a\"]update=!x",
            "[protocol \"ext\"]allow=always",
            "[pull]twohead=a/b",
            "[hook \"a\"]command=x",
        ] {
            assert!(runs(text), "{text}");
        }
        for text in [
            "[core]bare=false\nfsmonitor=true\nhooksPath=/dev/null",
            "[remote \"origin\"]url=https://example.com/a\nfetch=+refs/*:refs/*\npromisor=true",
            "[submodule \"a\"]update=rebase\npath=a",
            "[protocol \"file\"]allow=always",
            "[filter \"lfs\"]clean=git-lfs clean -- %f",
            "[credential]helper=",
        ] {
            assert!(!runs(text), "{text}");
        }
    }

    #[test]
    fn only_the_unchanged_hook_of_git_lfs_is_harmless() {
        let hook = "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { echo >&2 \"\\nNot found.\\n\"; \
                    exit 2; }\ngit lfs pre-push \"$@\"\n";
        let is_harmless = |script: &str| is_lfs_hook("pre-push".as_ref(), script.as_bytes());
        assert!(is_harmless(hook));
        assert!(!is_harmless(&format!("{hook}x\n")));
        assert!(!is_harmless(&hook.replace("Not", "\"; }; x; { \"")));
    }
}
