//! Questions about work that happens outside the sandbox, such as an agent's own file tools.

use std::path::{Path, PathBuf};

use hedgerow_policy::{
    Access, Action, Denial, Error, Mode, Origin, Reason, Result, Rule, Target, Use, Verdict,
    denial_without_a_check, real_path,
};
use url::Url;

use crate::policy::{Decision, Policy};

/// A path that a [`Policy`] keeps read-only or hides. It need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathLimit {
    /// The real path.
    pub path: PathBuf,
    /// Whether reading is denied too.
    pub is_hidden: bool,
    /// Why it is limited, in words.
    pub reason: String,
}

impl Policy {
    /// Whether a tool of your own, which runs unconfined, may read `path` for a command's author.
    /// Such a tool sees the host's `/tmp`, and the processes outside the sandbox.
    pub fn check_tool_read(&self, path: impl AsRef<Path>) -> Decision {
        let path = real_path(&self.workspace().join(path));
        let target = path.to_string_lossy();
        // A command has processes of its own, but here these would be the agent's, with its keys.
        let process = path.strip_prefix("/proc").ok().and_then(|inside| inside.iter().next());
        if process.is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit)) {
            return self.denied(Denial::new(
                Action::Read,
                &*target,
                "a process outside the sandbox",
                "read it with a shell command, which sees the sandbox's own processes",
            ));
        }
        let denial = self.resolved.paths.denial(Use::Read, &path);
        denial.map_or_else(|| Decision::allowed(target, "not hidden"), |it| self.denied(it))
    }

    /// Whether a tool of your own may change `path`. Unlike [`check_write`](Self::check_write),
    /// this also denies what a command may write only because a check follows its run, such as
    /// the hooks of a new repository.
    pub fn check_tool_write(&self, path: impl AsRef<Path>) -> Decision {
        let decision = self.check_write(&path);
        if !decision.is_allowed() {
            return decision;
        }
        let path = real_path(&self.workspace().join(path));
        denial_without_a_check(&self.resolved, &path).map_or(decision, |it| self.denied(it))
    }

    /// Whether a tool of your own may fetch `url`, read as a browser would read it. Only a rule
    /// that denies the host counts, or the administrator's list, as such tools have approvals of
    /// their own. Nothing is looked up.
    pub fn check_tool_fetch(&self, url: &str) -> Result<Decision> {
        let (network, allowed) = (&self.resolved.network, Decision::allowed(url, "not denied"));
        if network.deny.is_empty() && !network.ceiling.is_set() {
            return Ok(allowed);
        }
        let is_web = |url: &Url| ["http", "https", "ws", "wss"].contains(&url.scheme());
        let parsed = Url::parse(url).ok().filter(is_web);
        let parsed = parsed.map_or_else(|| Url::parse(&format!("https://{}", url.trim())), Ok);
        let parsed = parsed.map_err(|error| {
            Error::settings(format!("{url:?} is not a URL: {error}"), "give an http or https URL")
        })?;
        let host = parsed.host_str().unwrap_or_default();
        let asked = Target::parse(host, parsed.port_or_known_default().unwrap_or(443))?;
        if let Some(denial) = network.ceiling.denial(&asked) {
            return Ok(self.denied(denial));
        }
        // The other port need not be on the administrator's list, as long as it is not denied.
        let mut network = network.clone();
        network.ceiling.allow = None;
        // Tools turn http into https unasked.
        for port in parsed.port().map_or(vec![443, 80], |port| vec![port]) {
            let target = Target::parse(host, port)?;
            if let Verdict::Denied(denial) = network.judge(&target) {
                return Ok(self.denied(denial));
            }
        }
        Ok(allowed)
    }

    /// The paths inside `folder` that are read-only or hidden, for a tool that walks a tree.
    pub fn limits_below(&self, folder: impl AsRef<Path>) -> Vec<PathLimit> {
        let rules = self.resolved.paths.below(&real_path(&self.workspace().join(folder)));
        let limit = |rule: &Rule| PathLimit {
            path: rule.path.clone(),
            is_hidden: rule.access == Access::Hidden,
            reason: rule.why(),
        };
        rules.filter(|rule| rule.access != Access::Write).map(limit).collect()
    }

    /// Whether `folder` could be made writable at another tool's request, without undoing a limit
    /// of this policy or opening the user's home.
    pub fn admits_root(&self, folder: impl AsRef<Path>) -> bool {
        let root = real_path(&self.workspace().join(folder));
        let is_limited = self.resolved.paths.closest(&root).is_some_and(|rule| {
            // Agents keep worktrees under their own protected name.
            let holds_a_worktree = rule.origin == Origin::Default && root.join(".git").is_file();
            rule.access == Access::Hidden
                || (rule.access == Access::Read
                    && !(holds_a_worktree && rule.reason == Reason::ProtectedName))
        });
        self.mode() == Mode::WorkspaceWrite
            && !is_limited
            && self.resolved.ceiling.as_ref().is_none_or(|ceiling| ceiling.admits_root(&root))
            && !self.resolved.folders.home.starts_with(&root)
    }
}
