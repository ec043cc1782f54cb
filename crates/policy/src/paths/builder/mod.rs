//! Turning every layer's paths, and the defaults, into one flat set of rules.
//!
//! Ties are settled here by the order of insertion, so that back ends need only "closest wins".

mod credentials;
mod repositories;
mod roots;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::roots::planted;
use crate::paths::expansion::{expand_written, require_literal};
use crate::paths::links::{Followed, follow_from};
use crate::settings::layers::{Layer, Layers};
use crate::text::shown;
use crate::{
    Access, Entry, Error, GitAccess, Mode, Origin, PROTECTED_NAMES, Policy, Reason, Result, Rule,
    Settings, Variables,
};

/// Fills in `policy.paths`, and what is learnt on the way.
pub(crate) struct RuleBuilder<'a> {
    policy: &'a mut Policy,
    layers: &'a Layers,
    /// Where a confined command may have left links, in this run or an earlier one.
    exposed: BTreeSet<PathBuf>,
}

impl<'a> RuleBuilder<'a> {
    pub(crate) fn new(policy: &'a mut Policy, layers: &'a Layers) -> Self {
        Self { policy, layers, exposed: BTreeSet::new() }
    }

    pub(crate) fn build(mut self, variables: &Variables, own_files: &[PathBuf]) -> Result<()> {
        let roots = self.add_roots()?;
        if self.policy.mode == Mode::DangerFullAccess {
            self.add_users_guards()?;
        } else {
            let repositories = self.find_repositories(&roots.folders, variables)?;
            self.hide_defaults(variables)?;
            self.add_users_guards()?;
            repositories.iter().for_each(|repository| self.open_git_folders(repository));
            self.protect_names(&roots.folders)?;
            repositories.iter().try_for_each(|repository| self.protect_repository(repository))?;
            let home = self.policy.folders.home.clone();
            for path in own_files {
                self.protect(&follow_from(&home, path), Reason::Hedgerow)?;
            }
        }
        for (root, layer) in &roots.doubtful {
            if self.policy.paths.access(&root.real) != Access::Write {
                return Err(planted(root, layer));
            }
        }
        self.add_sockets()
    }

    fn add_users_guards(&mut self) -> Result<()> {
        let layers = &self.layers.list;
        let mut hidden_roots = Vec::new();
        for layer in layers {
            for path in self.written(layer, |settings| &settings.hide)? {
                let rule = self.policy.paths.closest(&path.real);
                let root =
                    rule.filter(|rule| rule.reason == Reason::Root && rule.path == path.real);
                hidden_roots.extend(root.cloned());
                self.guard(&path, Access::Hidden, Reason::Hide, &layer.origin)?;
            }
        }
        for (position, layer) in layers.iter().enumerate() {
            for path in self.written(layer, |settings| &settings.read)? {
                self.reveal(path, layer, &layers[position + 1..], &hidden_roots)?;
            }
        }
        for layer in layers {
            for path in self.written(layer, |settings| &settings.protect)? {
                self.guard(&path, Access::Read, Reason::Protect, &layer.origin)?;
            }
        }
        Ok(())
    }

    /// Undoes a hide, unless one of the `later` layers made it for this very path. The path
    /// becomes writable only if the user also named it as a root.
    fn reveal(
        &mut self,
        path: Followed,
        layer: &Layer,
        later: &[Layer],
        hidden_roots: &[Rule],
    ) -> Result<()> {
        let hiding =
            self.policy.paths.closest(&path.real).filter(|rule| rule.access == Access::Hidden);
        if self.may_be_planted(&path) {
            return hiding.map_or(Ok(()), |_| Err(planted(&path, layer)));
        }
        let is_later = |rule: &Rule| {
            rule.path == path.real && later.iter().any(|layer| layer.origin == rule.origin)
        };
        if hiding.is_some_and(|rule| !is_later(rule)) {
            match hidden_roots.iter().find(|root| root.path == path.real) {
                Some(root) => self.policy.paths.insert(root.clone()),
                None => {
                    self.insert(&path.real, Access::Read, path.entry, Reason::Reveal, &layer.origin)
                }
            }
        }
        self.policy.shown.push(path.real);
        Ok(())
    }

    fn add_sockets(&mut self) -> Result<()> {
        for layer in &self.layers.list {
            for socket in self.written(layer, |settings| &settings.network.sockets)? {
                if self.may_be_planted(&socket) {
                    return Err(planted(&socket, layer));
                }
                self.policy.network.sockets.push(socket.real);
            }
        }
        Ok(())
    }

    fn protect_names(&mut self, roots: &[PathBuf]) -> Result<()> {
        let git = self.policy.git;
        for root in roots {
            for name in PROTECTED_NAMES {
                let path = follow_from(root, name.as_ref());
                if name != ".git" {
                    self.protect(&path, Reason::ProtectedName)?;
                } else if git == GitAccess::Read
                    || (git == GitAccess::Commit && path.entry == Entry::Absent)
                {
                    self.protect(&path, Reason::GitFolder)?;
                }
            }
        }
        Ok(())
    }

    fn protect(&mut self, path: &Followed, reason: Reason) -> Result<()> {
        self.guard(path, Access::Read, reason, &Origin::Default)
    }

    /// Protects or hides `path`, unless a stronger rule is already there.
    fn guard(
        &mut self,
        path: &Followed,
        access: Access,
        reason: Reason,
        origin: &Origin,
    ) -> Result<()> {
        self.protect_links(path, reason, origin);
        let current = self.policy.paths.access(&path.real);
        if access == Access::Hidden && current == Access::Write && path.is_unsearchable {
            return Err(Error::refused(
                format!("cannot hide {}: a folder above it cannot be searched", shown(&path.real)),
                "restore that folder's permissions, which a command could undo to read it",
            ));
        }
        let is_default = *origin == Origin::Default;
        let yields = is_default && self.has_users_rule(&path.real);
        // Protecting never reveals, and a default is only added where it changes something.
        let adds = match access {
            Access::Hidden => !is_default || current != Access::Hidden,
            _ => current == Access::Write || (!is_default && current == Access::Read),
        };
        if adds && !yields {
            self.insert(&path.real, access, path.entry, reason, origin);
        }
        Ok(())
    }

    /// Keeps the links on the way to `path` from being pointed elsewhere.
    fn protect_links(&mut self, path: &Followed, reason: Reason, origin: &Origin) {
        for link in &path.links {
            if self.policy.paths.access(link) == Access::Write {
                self.insert(link, Access::Read, Entry::Link, reason, origin);
            }
        }
    }

    fn has_users_rule(&self, path: &Path) -> bool {
        self.policy
            .paths
            .closest(path)
            .is_some_and(|rule| rule.path == path && rule.origin != Origin::Default)
    }

    fn insert(
        &mut self,
        path: &Path,
        access: Access,
        entry: Entry,
        reason: Reason,
        origin: &Origin,
    ) {
        self.policy.paths.insert(Rule {
            path: path.to_owned(),
            access,
            entry,
            reason,
            origin: origin.clone(),
        });
    }

    /// Follows the paths that `layer` lists under one key.
    fn written(&self, layer: &Layer, key: fn(&Settings) -> &Vec<PathBuf>) -> Result<Vec<Followed>> {
        let follow = |written: &PathBuf| {
            let expanded = expand_written(written, layer.is_from_file, &self.policy.folders)?;
            let path = follow_from(&self.policy.workspace, &expanded);
            // It was quoted, or no shell was involved, and would silently match nothing.
            if path.entry == Entry::Absent {
                require_literal(written)?;
            }
            Ok(path)
        };
        let paths: Result<_> = key(&layer.settings).iter().map(follow).collect();
        paths.map_err(|error| error.within(&layer.origin))
    }
}
