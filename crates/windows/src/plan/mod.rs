//! From a policy to what each path needs. Nothing here changes the machine.

pub(crate) mod departures;
pub(crate) mod environment;
mod grant;
pub(crate) mod outline;
pub(crate) mod session_objects;
pub(crate) mod ssh;
pub(crate) mod token;
pub(crate) mod way;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hedgerow_backend::{Guarantees, Level};
use hedgerow_policy::text::{shell_word, shown};
use hedgerow_policy::{
    Access, BackendName, Entry, Error, Mode, Origin, Policy, Reason, Result, Rule,
    credential_paths, real_path,
};

pub(crate) use grant::{Accounts, Grant, Kind, Principals};
pub(crate) use token::Restriction;
use way::Way;

use crate::file_system::{PathList, is_within};
use crate::setup::network::Form;

/// The kernel takes 4,096 restricting SIDs at most, and the user's groups may be among them.
const MOST_RULE_SIDS: usize = 3000;

#[derive(Clone)]
pub(crate) struct Plan<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) is_elevated: bool,
    /// In the order of applying: each root before what lies in it, and hiding last.
    pub(crate) grants: Vec<Grant>,
    /// Credentials, which no allowing entry may reach.
    pub(crate) credentials: Arc<PathList>,
    /// The offline account's filters, as setup left them.
    pub(crate) filters: Form,
}

impl<'a> Plan<'a> {
    /// `ssh` is what OpenSSH would stop trusting if it carried a stranger's entry.
    pub(crate) fn new(
        policy: &'a Policy,
        also_visible: &[PathBuf],
        backend: BackendName,
        ssh: &[PathBuf],
    ) -> Result<Self> {
        let mut plan = Self {
            policy,
            is_elevated: backend == BackendName::Elevated && !policy.is_unconfined(),
            grants: Vec::new(),
            credentials: Arc::new([&credentials(policy), ssh].concat().into()),
            filters: Form::BothWays,
        };
        plan.refuse_options()?;
        let mut pinned = HashSet::new();
        for rule in policy.paths.iter().filter(|_| !policy.is_unconfined()) {
            plan.refuse_rule(rule, ssh)?;
            plan.add_writing(rule, &mut pinned);
        }
        if plan.is_elevated {
            plan.add_reading(also_visible);
        }
        let mut seen = HashSet::new();
        plan.grants.retain(|grant| seen.insert((grant.kind, grant.path.clone())));
        plan.refuse_size()?;
        Ok(plan)
    }

    pub(crate) fn is_full_access(&self) -> bool {
        self.policy.mode == Mode::DangerFullAccess
    }

    /// The roots in which the command can create files.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &Grant> {
        self.grants.iter().filter(|grant| grant.kind == Kind::Write)
    }

    fn refuse_options(&self) -> Result<()> {
        if !self.policy.keep_fds.is_empty() {
            return Err(Error::refused("Windows has no numbered descriptors", "drop --keep-fd"));
        }
        if self.is_elevated && self.is_full_access() {
            return Err(Error::refused(
                "the elevated back end cannot give full access with limits: its accounts are not you",
                "name the folders with --write, or accept weaker limits with --backend unelevated",
            ));
        }
        match self.policy.network.sockets.first() {
            Some(socket) if self.is_elevated => Err(Error::refused(
                format!("the elevated back end cannot open {} to its accounts", shown(socket)),
                "reach the service through --host-port, or use --backend unelevated",
            )),
            _ => Ok(()),
        }
    }

    fn refuse_size(&self) -> Result<()> {
        match self.grants.iter().filter(|grant| grant.has_own_sid()).count() {
            ..=MOST_RULE_SIDS => Ok(()),
            count => Err(Error::refused(
                format!("the policy needs {count} SIDs, and a token has room for {MOST_RULE_SIDS}"),
                "name a few folders in place of many files",
            )),
        }
    }

    fn refuse_rule(&self, rule: &Rule, ssh: &[PathBuf]) -> Result<()> {
        let path = shown(&rule.path);
        if rule.access == Access::Hidden && rule.origin != Origin::Default && !self.is_elevated {
            return Err(Error::refused(
                format!("the unelevated back end cannot hide {path}"),
                "run `hedgerow setup` once, which enables the elevated back end",
            ));
        }
        let is_root = rule.access == Access::Write && self.needs_grant(rule);
        if is_root && self.is_too_wide(&rule.path) {
            return Err(Error::refused(
                format!("an entry on all of {path} would reach, and break, other programs"),
                "name the folders in it with --write, or use --mode danger-full-access",
            ));
        }
        let is_revealed = self.is_elevated && self.is_revealed(rule) && !ssh::is_public(&rule.path);
        if (is_root || is_revealed) && ssh.iter().any(|part| is_within(&rule.path, part)) {
            return Err(Error::refused(
                format!("an entry on {path} would make your own ssh reject it"),
                format!("drop the rule for {}, and use a copy", shell_word(&path)),
            ));
        }
        Ok(())
    }

    /// Whether `path` is a drive, the profile or a folder above that.
    fn is_too_wide(&self, path: &Path) -> bool {
        path.parent().is_none() || is_within(&self.policy.folders.home, path)
    }

    /// Whether `path` would be writable without a rule of its own.
    fn is_writable_above(&self, path: &Path) -> bool {
        let above = path.parent().and_then(|parent| self.policy.paths.closest(parent));
        above.map_or(self.is_full_access(), |rule| rule.access == Access::Write)
    }

    /// Whether a rule that allows writing takes more than the rules above it provide.
    fn needs_grant(&self, rule: &Rule) -> bool {
        !self.is_writable_above(&rule.path)
            || (!self.is_full_access()
                && (rule.entry == Entry::Folder || self.is_credential(&rule.path)))
    }

    fn is_revealed(&self, rule: &Rule) -> bool {
        let is_in_hidden = self.policy.paths.access_above(&rule.path) == Access::Hidden;
        rule.access == Access::Read && (rule.reason == Reason::Reveal || is_in_hidden)
    }

    fn add_writing(&mut self, rule: &'a Rule, pinned: &mut HashSet<&'a Path>) {
        if rule.access == Access::Write {
            if self.needs_grant(rule) {
                // The group's entry would let every later command read the credentials.
                let is_leased = self.is_elevated && self.is_credential(&rule.path);
                self.grants.push(Grant {
                    is_leased,
                    is_scratch: is_within(&rule.path, &self.policy.folders.scratch),
                    variant: self.variant(&rule.path),
                    ..Grant::of(rule, Kind::Write)
                });
            }
        } else if self.is_writable_above(&rule.path) {
            let is_under_full_access = self.is_full_access();
            let area = rule
                .path
                .ancestors()
                .find(|path| path.parent().is_none() || !self.is_writable_above(path));
            let area = area.unwrap_or(&rule.path);
            let denial = |grant| Grant { is_under_full_access, area: area.to_owned(), ..grant };
            self.grants.push(denial(Grant::of(rule, Kind::Protect)));
            // With full access the ancestors reach up to the drive, which is not ours to edit.
            let depth = if self.is_full_access() { 1 } else { usize::MAX };
            for (child, parent) in
                rule.path.ancestors().zip(rule.path.ancestors().skip(1)).take(depth)
            {
                // Most protected names share their folders, and those are pinned to the top.
                if !self.is_writable_above(child) || !pinned.insert(parent) {
                    break;
                }
                self.grants.push(denial(Grant::new(parent, Kind::Pin)));
            }
        }
    }

    /// Denials are written on a root's SID, so policies that protect different things in it must
    /// get different SIDs. Repositories come and go with their protected names, and must not cost
    /// a new walk each time: for them only the git mode counts.
    fn variant(&self, root: &Path) -> String {
        let describe = |rule: &Rule| match rule.reason {
            Reason::GitFolder | Reason::GitControl if rule.origin == Origin::Default => {
                format!("git {}\0", self.policy.git)
            }
            _ => {
                let inside =
                    rule.path.iter().skip(root.iter().count()).map(|name| name.to_string_lossy());
                let kind = if rule.access == Access::Write { "write" } else { "protect" };
                format!("{kind} {}\0", inside.collect::<Vec<_>>().join("/").to_lowercase())
            }
        };
        let matters =
            |rule: &&Rule| rule.access == Access::Write || self.is_writable_above(&rule.path);
        // Every policy protects these, unless it has a rule that opens one.
        let is_usual =
            |rule: &Rule| rule.reason == Reason::ProtectedName && rule.origin == Origin::Default;
        let rules = self.policy.paths.below(root).filter(matters).filter(|rule| !is_usual(rule));
        let parts: BTreeSet<String> = rules.map(describe).collect();
        parts.into_iter().collect()
    }

    /// The accounts start with nothing of the user's, so reading has to be granted too.
    fn add_reading(&mut self, also_visible: &[PathBuf]) {
        let Policy { paths, workspace, visible, folders, .. } = self.policy;
        let git_settings = folders.home.join(".gitconfig");
        for path in [workspace, &git_settings].into_iter().chain(visible).chain(also_visible) {
            let is_covered = paths.closest(path).is_some_and(|rule| {
                rule.access != Access::Read
                    || self.is_revealed(rule)
                    || self.is_writable_above(&rule.path)
            });
            if !is_covered && !self.is_credential(path) {
                self.grants.push(Grant::new(
                    path,
                    if self.is_too_wide(path) { Kind::Pass } else { Kind::Read },
                ));
            }
        }
        for rule in paths.iter() {
            if self.is_revealed(rule) {
                self.grants.push(Grant { is_leased: true, ..Grant::of(rule, Kind::Reveal) });
            }
        }
        let reached: Vec<PathBuf> = self.grants.iter().map(|grant| grant.path.clone()).collect();
        let (linked, mut seen) = (self.stops_on_linked_paths(), HashSet::new());
        let above = reached.iter().flat_map(|path| path.ancestors().skip(1));
        for above in above.chain(linked.iter().map(|stop| &**stop)) {
            if seen.insert(above) && paths.closest(above).is_none() && !self.is_credential(above) {
                self.grants.push(Grant::new(above, Kind::Pass));
            }
        }
        for rule in paths.iter().filter(|rule| rule.access == Access::Hidden) {
            self.grants.push(Grant { is_leased: true, ..Grant::of(rule, Kind::Hide) });
        }
    }

    /// Version managers such as fnm put a new link on `PATH` for each shell, so the way through it
    /// cannot wait for the background grants.
    fn stops_on_linked_paths(&self) -> Vec<PathBuf> {
        let Policy { environment, folders, paths, .. } = self.policy;
        let environment: environment::Environment = environment.iter().collect();
        let mut written = environment.search_path();
        written.retain(|folder| {
            is_within(folder, &folders.home) && folder.is_dir() && real_path(folder) != *folder
        });
        let is_the_users = |way: &Way| way.links.iter().all(|link| paths.closest(link).is_none());
        written
            .iter()
            .map(|folder| Way::to(folder))
            .filter(is_the_users)
            .flat_map(|way| way.stops)
            .collect()
    }

    fn is_credential(&self, path: &Path) -> bool {
        self.credentials.places.cover(path)
    }

    pub(crate) fn guarantees(&self) -> Guarantees {
        use Level::{Advisory, Partial};
        let mut kept = Guarantees::enforced();
        kept.process_tree.lower(Partial, "what WMI or a service starts lives on");
        kept.denials_seen.lower(Partial, "Windows does not tell of refused writes");
        kept.protected.lower(Partial, "an absent name can be created");
        kept.protected.lower(Partial, "files moved in or with permissions of their own are missed");
        if self.is_elevated {
            let loopback = "loopback listeners on the open ports, and DNS, stay reachable";
            kept.writes.lower(Partial, "where all users have full control, files can be deleted");
            kept.hidden.lower(Partial, "it is set at launch, and shared by overlapping runs");
            kept.network.lower(Partial, loopback);
            kept.network.lower(Partial, "so may shared folders and WebDAV");
            if self.filters < Form::Negated {
                kept.network.lower(Partial, "a program that sets out to may evade the filters");
            }
            if self.filters < Form::BothWays {
                kept.network.lower(Partial, "only the firewall stops inbound connections");
            }
            kept.host_services.lower(Partial, loopback);
        } else {
            kept.writes.lower(
                Partial,
                "commands can delete your files, even in read-only mode, until you run `hedgerow setup`",
            );
            kept.writes.lower(Partial, "a program that sets out to can borrow your rights");
            kept.hidden.lower(Level::None, "hiding needs `hedgerow setup`");
            kept.network.lower(Advisory, "only proxy variables steer programs");
            kept.host_services.lower(Level::None, "the command runs as you");
        }
        kept.writes
            .lower(Partial, "what Everyone may write, or was moved out of a root, stays writable");
        if self.is_full_access() {
            kept.protected.lower(Partial, "with full access, permissions can be changed");
        }
        kept
    }
}

/// The places of credentials, also those that `policy` opens: entries outlast a policy.
fn credentials(policy: &Policy) -> Vec<PathBuf> {
    let hidden = policy.paths.iter().filter(|rule| rule.access == Access::Hidden);
    let mut paths: Vec<PathBuf> = hidden
        .filter(|rule| rule.reason == Reason::Credentials)
        .map(|rule| rule.path.clone())
        .collect();
    let known: HashSet<PathBuf> = paths.iter().cloned().collect();
    for usual in credential_paths(&policy.environment) {
        let usual = policy.folders.home.join(usual);
        if !known.contains(&usual) {
            paths.push(real_path(&usual));
        }
    }
    paths
}
