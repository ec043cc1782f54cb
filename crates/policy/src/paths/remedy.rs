//! Why a use of a path is refused, and the narrowest safe way to allow it.

use std::path::{MAIN_SEPARATOR_STR, Path};

use super::rules::{Access, Entry, GIT_CONTROL, PathRules, Reason, Rule, Use};
use crate::remedies::{is_probe, none_is_safe};
use crate::text::shell_word;
use crate::{ASK_THE_ADMINISTRATOR, Action, Denial, Origin, Weight};

/// Outside the roots, programs run or obey what is at or below a path that ends like these.
#[rustfmt::skip]
const OBEYED: &[&str] = &[
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".bashrc.d",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".oh-my-zsh", ".config/fish", ".config/nushell",
    ".config/powershell", "Documents/PowerShell", "Documents/WindowsPowerShell", ".xprofile", ".xinitrc",
    ".gitconfig", ".config/git", ".git/config", ".git/hooks", ".vimrc", ".vim", ".config/nvim", ".emacs.d",
    ".tmux.conf", ".config/mise", ".config/direnv", ".local/share/direnv", ".config/autostart",
    ".config/systemd", ".config/environment.d", ".local/share/applications", "Library/LaunchAgents",
    "Programs/Startup", ".cargo/config.toml", ".cargo/env", ".gradle/init.d", ".gradle/init.gradle",
    ".claude", ".codex", ".gemini", ".qwen", ".cursor", ".copilot", ".config/opencode", ".vscode",
    "bin", "shims",
];
const SYSTEM_FOLDERS: [&str; 8] =
    ["/etc", "/usr", "/lib", "/sbin", "/boot", "/dev", "/proc", "/sys"];
/// What holds no secret in a folder of credentials, besides public keys.
const PUBLIC_FILES: [&str; 4] =
    [".ssh/config", ".ssh/known_hosts", ".ssh/allowed_signers", ".gnupg/pubring.kbx"];

const RUNS_CODE: &str = "would let the command make a program outside the sandbox run its code";

impl PathRules {
    /// Why the policy refuses this use of `path` and how to allow it, or `None` if it does not.
    pub fn denial(&self, usage: Use, path: &Path) -> Option<Denial> {
        if self.allows(usage, path) {
            return None;
        }
        let action = if usage == Use::Read { Action::Read } else { Action::Write };
        let (rule, remedy) = self.explain(usage, path);
        let mut denial = Denial::new(action, path.to_string_lossy(), rule, remedy);
        if usage != Use::Read && !is_probe(&denial.target) && self.is_part_of_the_work(path) {
            denial.weight = Weight::Unfinished;
        }
        Some(denial)
    }

    /// Whether `path` is a guarded file among the project's own. Tools such as git only warn
    /// when they cannot update one. A read-only git folder stops them outright.
    fn is_part_of_the_work(&self, path: &Path) -> bool {
        self.closest(path).is_some_and(|rule| {
            rule.access != Access::Write
                && !matches!(rule.reason, Reason::GitFolder | Reason::Credentials | Reason::Shown)
                && self.closest_root(&rule.path).is_some_and(|root| root.reason != Reason::Temp)
        })
    }

    fn closest_root(&self, path: &Path) -> Option<&Rule> {
        let mut rules = path.ancestors().filter_map(|above| self.closest(above));
        rules.find(|rule| rule.access == Access::Write)
    }

    fn explain(&self, usage: Use, path: &Path) -> (String, String) {
        let is_writable = self.access(path) == Access::Write;
        if is_writable && self.access_above(path) == Access::Write {
            let guarded = self.below(path).find(|rule| rule.access != Access::Write);
            let remedy =
                guarded.map(|rule| self.explain(Use::Modify, &rule.path).1).unwrap_or_default();
            let rule = "holds a protected path, so it cannot be moved or replaced";
            return (rule.to_owned(), remedy);
        }
        // Changing an entry takes the folder that holds it.
        let changed = match usage {
            Use::Read | Use::Modify => path,
            _ => path.parent().unwrap_or(path),
        };
        let Some(rule) = self.closest(if is_writable { changed } else { path }) else {
            return ("outside the writable roots".to_owned(), self.opening(usage, path, changed));
        };
        let remedy = match rule.reason {
            _ if rule.origin == Origin::Administrator => ASK_THE_ADMINISTRATOR.to_owned(),
            Reason::Credentials | Reason::Hedgerow if usage == Use::Read && !is_public(path) => {
                none_is_safe(format!("{} would show a credential", option("--read", path)))
            }
            _ if usage == Use::Read => option("--read", path),
            Reason::Credentials => none_is_safe("the command could read and change a credential"),
            Reason::Hedgerow => none_is_safe("the command could change its own limits"),
            Reason::GitFolder
                if rule.entry == Entry::Folder
                    && path != rule.path
                    && !is_git_control(rule, path) =>
            {
                "--git commit".to_owned()
            }
            Reason::GitFolder | Reason::GitControl => {
                none_is_safe(format!("--git full {RUNS_CODE}"))
            }
            Reason::Protect | Reason::Hide
                if !changed.starts_with(&rule.path) || changed == rule.path =>
            {
                format!("remove the rule for {} from {}", rule.path.display(), rule.origin)
            }
            Reason::Protect | Reason::Hide | Reason::Reveal | Reason::Shown => {
                self.opening(usage, path, changed)
            }
            _ => {
                let opened = if changed.starts_with(&rule.path) { changed } else { &rule.path };
                none_is_safe(format!("{} {RUNS_CODE}", option("--write", opened)))
            }
        };
        (rule.why(), remedy)
    }

    /// The root that would allow a use of `path` which takes writing to `changed`.
    fn opening(&self, usage: Use, path: &Path, changed: &Path) -> String {
        if is_gpu(path) {
            return "--gpu".to_owned();
        }
        let is_absent = |path: &&Path| Entry::at(path) == Entry::Absent;
        let new_folder = match usage {
            Use::MakeOrRemoveFolder => path.ancestors().take_while(is_absent).last(),
            _ => path.ancestors().skip(1).take_while(is_absent).last(),
        };
        let opened = new_folder.unwrap_or(changed);
        let flag = match new_folder {
            Some(folder) => option("--write", &as_folder(folder)),
            None => option("--write", opened),
        };
        let holds_secrets =
            |rule: &Rule| matches!(rule.reason, Reason::Credentials | Reason::Hedgerow);
        let lies_among_secrets = |above| self.closest(above).is_some_and(holds_secrets);
        if opened.ancestors().any(lies_among_secrets) {
            none_is_safe("the command could change a credential")
        } else if is_obeyed(opened) {
            none_is_safe(format!("{flag} {RUNS_CODE}"))
        } else if !self.below(opened).any(holds_secrets) || opened == Path::new("/tmp") {
            flag
        } else if opened != path && is_absent(&path) && !is_obeyed(path) {
            none_is_safe(format!(
                "it would take all of {}. Create {} yourself, and then allow only that",
                opened.display(),
                path.display()
            ))
        } else {
            none_is_safe(format!("it would take all of {}", opened.display()))
        }
    }
}

fn option(flag: &str, path: &Path) -> String {
    format!("{flag} {}", shell_word(&path.to_string_lossy()))
}

/// With the last slash that has an absent root created.
fn as_folder(path: &Path) -> std::path::PathBuf {
    [path.as_os_str(), MAIN_SEPARATOR_STR.as_ref()]
        .into_iter()
        .collect::<std::ffi::OsString>()
        .into()
}

fn is_obeyed(path: &Path) -> bool {
    let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
    (is_system && !path.starts_with("/dev/shm"))
        || path.ancestors().any(|above| OBEYED.iter().any(|end| above.ends_with(end)))
}

fn is_public(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "pub")
        || PUBLIC_FILES.iter().any(|end| path.ends_with(end))
}

fn is_gpu(path: &Path) -> bool {
    let device = path.strip_prefix("/dev").ok().and_then(|inside| inside.iter().next());
    device.and_then(|name| name.to_str()).is_some_and(is_gpu_device)
}

/// Whether `--gpu` makes the entry of `/dev` with this name usable.
pub fn is_gpu_device(name: &str) -> bool {
    name.starts_with("nvidia") || ["dri", "kfd", "dxg", "accel"].contains(&name)
}

fn is_git_control(folder: &Rule, path: &Path) -> bool {
    let inside = path.strip_prefix(&folder.path).unwrap_or(path);
    // Only on Linux can a change of the configuration be vetted.
    (inside == Path::new("config.lock") && !cfg!(target_os = "linux"))
        || GIT_CONTROL.iter().any(|name| inside.starts_with(name))
}
