//! Judging a new configuration for one of the user's repositories, before it is installed.

use std::path::Path;

use crate::git::config::{Setting, parse_with_switches};
use crate::git::programs::names_a_program;

/// Each key in these sections says where git connects, or what it sends or believes there.
#[rustfmt::skip]
const STEERING_SECTIONS: &[&str] = &[
    "remote", "remotes", "url", "http", "credential", "protocol", "submodule", "lfs", "bundle",
    "transfer", "promisor", "sendemail", "imap", "svn", "svn-remote", "git-p4", "gpg", "safe",
    "include", "includeif", "extensions", "receive", "uploadpack", "maintenance", "hook",
];

/// The keys that do so elsewhere.
#[rustfmt::skip]
const STEERING_KEYS: &[(&str, &str)] = &[
    ("core", "worktree"), ("core", "protecthfs"), ("core", "protectntfs"), ("commit", "template"),
    ("format", "to"), ("format", "cc"), ("gitflow", "origin"),
];

/// In any section, other tools' included, a key whose name ends so names a place or a program.
#[rustfmt::skip]
const STEERING_ENDINGS: &[&str] = &[
    "path", "dir", "directory", "file", "hooks", "exec", "script", "shell", "tool", "viewer", "url",
    "uri", "host", "server", "proxy", "remote",
];

/// The keys among all those that steer nothing.
#[rustfmt::skip]
const EXCEPTIONS: &[(&str, &str)] = &[
    ("remote", "fetch"), ("remote", "prune"), ("remote", "tagopt"), ("remote", "gh-resolved"),
    ("submodule", "active"), ("submodule", "recurse"), ("gpg", "format"),
    ("lfs", "repositoryformatversion"), ("lfs", "locksverify"), ("lfs", "access"),
    ("receive", "denynonfastforwards"), ("extensions", "objectformat"), ("extensions", "refstorage"),
    ("blame", "ignorerevsfile"), ("core", "excludesfile"), ("push", "autosetupremote"),
    ("checkout", "defaultremote"),
];

/// Why a command may not replace the configuration `old` with `new`, if it may not. The reason
/// names a key but no value, which could be a secret. In a repository that `is_the_commands`, it
/// may choose the remotes, as it does in any that it clones.
///
/// Programs are told by the judgement of the check after a run. The guarded settings must stay
/// as they are and in their order, since removing one uncovers another.
pub fn objection_to_config(old: &[u8], new: &[u8], is_the_commands: bool) -> Option<String> {
    let (old, new) = (parse_with_switches(old), parse_with_switches(new));
    let is_free = |setting: &Setting| {
        let is_registered =
            |it: &Setting| it.is("submodule", "url") && it.subsection == setting.subsection;
        // `git submodule init` copies it from `.gitmodules`, as the user's own would.
        (setting.is("submodule", "url") && !old.iter().any(is_registered))
            || (is_the_commands && setting.section == "remote")
    };
    let is_guarded =
        |setting: &&Setting| names_a_program(setting) || (steers(setting) && !is_free(setting));
    let [before, after] = [&old, &new].map(|all| Vec::from_iter(all.iter().filter(is_guarded)));
    let alike = before.iter().zip(&after).take_while(|(old, new)| is_same(old, new)).count();
    let longer = if before.len() > after.len() { &before } else { &after };
    let changed = longer.get(alike).copied().or_else(|| {
        new.iter().find(|setting| chooses_remote(setting) && !is_known_remote(setting, &old, &new))
    })?;
    let effect = if names_a_program(changed) { "names a program" } else { "could redirect git" };
    Some(format!("{}.{} {effect}", changed.section, changed.name))
}

fn steers(setting: &Setting) -> bool {
    let key = (setting.section.as_str(), setting.name.as_str());
    let is_listed = STEERING_SECTIONS.contains(&key.0)
        || STEERING_KEYS.contains(&key)
        || STEERING_ENDINGS.iter().any(|ending| key.1.ends_with(ending));
    is_listed && !EXCEPTIONS.contains(&key) && !chooses_remote(setting)
}

fn is_address(setting: &Setting) -> bool {
    setting.is("remote", "url")
}

fn chooses_remote(setting: &Setting) -> bool {
    setting.is("branch", "remote")
        || setting.is("branch", "pushremote")
        || setting.is("remote", "pushdefault")
}

/// Git takes a name that is no remote's for an address.
fn is_known_remote(choice: &Setting, old: &[Setting], new: &[Setting]) -> bool {
    let is_chosen = |name: &Path| name.as_os_str() == choice.value.as_os_str();
    is_chosen(".".as_ref())
        || new.iter().any(|remote| is_address(remote) && is_chosen(&remote.subsection))
        || old.iter().any(|earlier| chooses_remote(earlier) && is_chosen(&earlier.value))
}

fn is_same(one: &Setting, other: &Setting) -> bool {
    one.is(&other.section, &other.name)
        && one.subsection.as_os_str() == other.subsection.as_os_str()
        && one.value.as_os_str() == other.value.as_os_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[core]\npager=less\n[remote \"origin\"]\nurl=https://example.com/a\n\
                       pushurl=https://example.com/b\n[branch \"a\"]\nremote=../fork\n";

    fn objection(new: &str) -> Option<String> {
        objection_to_config(OLD.as_bytes(), new.as_bytes(), false)
    }

    #[test]
    fn everyday_changes_pass() {
        for added in ["[branch \"b\"]remote=origin\nmerge=refs/heads/b", "[user]name=b", "[a]b"] {
            assert_eq!(objection(&format!("{OLD}{added}")), None, "{added}");
        }
        assert_eq!(objection(&OLD.replace("\"a\"", "\"renamed\"")), None);
        assert_eq!(objection(&format!("{OLD}[submodule \"a\"]active\nurl=../a")), None);
    }

    #[test]
    fn only_the_commands_own_repository_takes_a_first_remote() {
        let first = b"[remote \"origin\"]url=../a";
        assert_eq!(objection_to_config(b"", first, true), None);
        assert!(objection_to_config(b"", first, false).is_some());
        assert!(objection_to_config(b"", b"[remote \"origin\"]uploadPack=a", true).is_some());
    }

    #[test]
    fn programs_and_addresses_can_be_neither_added_nor_changed_nor_removed() {
        for (added, key) in [
            ("[core]fsmonitor=x", "core.fsmonitor names"),
            ("[core]hooksPath=/dev/null", "core.hookspath"),
            ("[core]worktree=/", "core.worktree"),
            ("[url \"x\"]insteadOf=https://", "url.insteadof"),
            ("[remote.origin]url=x", "remote.url"),
            ("[remote \"origin\"]mirror", "remote.mirror"),
            ("[remote]pushDefault=x", "remote.pushdefault"),
            ("[branch \"a\"]pushRemote=origin/", "branch.pushremote"),
            ("[http]sslVerify=false", "http.sslverify"),
            ("[gitflow \"path\"]hooks=x", "gitflow.hooks"),
        ] {
            let said = objection(&format!("{OLD}{added}"));
            assert!(said.is_some_and(|said| said.starts_with(key)), "{added}");
        }
        for (from, to) in
            [("less", "more"), ("com/a", "com/c"), ("pushurl", "#"), ("[remote ", "[remote.a ")]
        {
            assert!(objection(&OLD.replace(from, to)).is_some(), "{from}");
        }
    }
}
