//! Turning every layer's paths, and the defaults, into one flat set of rules.
//!
//! Ties are settled here by the order of insertion, so that back ends need only "closest wins".

mod ceiling;
mod credentials;
mod limits;
mod obeyed;
mod repositories;
mod roots;
mod secrets;
mod signing;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::roots::planted;
use crate::ceiling::Excess;
use crate::git::lfs::LfsRepository;
use crate::git::user::GitUser;
use crate::paths::expansion::{expand_path, require_literal};
use crate::paths::links::{Followed, follow_from};
use crate::paths::listing::Listing;
use crate::paths::patterns::PatternSearch;
use crate::paths::shared_temp::may_be_a_commands;
use crate::settings::layers::{Layer, Layers};
use crate::text::shown;
use crate::{
    Access, Entry, Error, Mode, Origin, Policy, Reason, Result, Rule, Settings, Variables,
};

/// Fills in `policy.paths`, and what is learnt on the way.
pub(crate) struct RuleBuilder<'a> {
    policy: &'a mut Policy,
    layers: &'a Layers,
    /// Where a confined command may have left links, in this run or an earlier one.
    exposed: BTreeSet<PathBuf>,
    /// The roots that the user named, whatever limit has since been put on one.
    asked_roots: BTreeSet<PathBuf>,
    patterns: PatternSearch,
    /// The git folders and their controls, where the administrator may have capped access to them.
    git_paths: Vec<PathBuf>,
}

impl<'a> RuleBuilder<'a> {
    pub(crate) fn new(policy: &'a mut Policy, layers: &'a Layers) -> Self {
        let (exposed, asked_roots, patterns, git_paths) = Default::default();
        Self { policy, layers, exposed, asked_roots, patterns, git_paths }
    }

    pub(crate) fn build(mut self, variables: &Variables, own_files: &[PathBuf]) -> Result<()> {
        let roots = self.add_roots()?;
        if self.policy.mode == Mode::DangerFullAccess {
            self.add_users_limits()?;
        } else {
            self.add_limits_and_defaults(&roots.folders, variables, own_files)?;
        }
        self.hide_secrets_files()?;
        for (root, layer) in &roots.doubtful {
            if self.policy.paths.access(&root.real) != Access::Write {
                return Err(planted(root, layer));
            }
        }
        self.apply_ceiling()?;
        self.add_sockets()
    }

    fn add_limits_and_defaults(
        &mut self,
        roots: &[PathBuf],
        variables: &Variables,
        own_files: &[PathBuf],
    ) -> Result<()> {
        let home = Listing::of(&self.policy.folders.home);
        let tops: Vec<_> = roots.iter().map(|root| Listing::of(root)).collect();
        let user = GitUser::read(&home, variables);
        let (repositories, top_controls) = self.find_repositories(&tops, &user)?;
        self.note_git_paths(&repositories);
        let credentials = self.hide_defaults(&home, variables)?;
        let idle = self.add_users_limits()?;
        self.tell_of_imported_openings(&credentials);
        repositories.iter().for_each(|repository| self.open_git_folders(repository, &idle));
        for (path, origin) in &idle {
            self.guard(path, Access::Read, Reason::Protect, origin)?;
        }
        for top in &tops {
            self.protect_dot_git(top, &user)?;
            self.protect_obeyed(top)?;
        }
        for repository in &repositories {
            self.protect_repository(repository)?;
            let top = &repository.work_tree;
            if roots.binary_search(top).is_err() && self.policy.paths.access(top) == Access::Write {
                self.protect_obeyed(&Listing::of(top))?;
            }
        }
        top_controls.iter().try_for_each(|path| self.protect(path, Reason::GitControl))?;
        user.controls.iter().try_for_each(|path| self.protect(path, Reason::UserSettings))?;
        self.protect_users_settings(&home, variables)?;
        let noted = repositories.iter().flat_map(|repository| &repository.noted);
        self.show_signing_files(user.noted.iter().chain(noted));
        let with_lfs = |repository| LfsRepository::of(repository, &user.noted, &self.policy.paths);
        self.policy.lfs_repositories = repositories.iter().filter_map(with_lfs).collect();
        self.policy.git_template = user.template;
        own_files.iter().try_for_each(|path| self.protect(&home.follow(path), Reason::Hedgerow))
    }

    fn add_sockets(&mut self) -> Result<()> {
        for layer in &self.layers.list {
            for socket in self.as_written(layer, |settings| &settings.network.sockets)? {
                if self.may_be_planted(&socket) {
                    return Err(planted(&socket, layer));
                }
                match self.policy.ceiling.as_deref().filter(|it| !it.admits_socket(&socket.real)) {
                    Some(ceiling) => self.policy.notices.push(
                        Excess { ceiling, origin: &layer.origin }
                            .settle(format_args!("the socket {}", socket.real.display()))?,
                    ),
                    None => self.policy.network.sockets.push(socket.real),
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
        let closest = self.policy.paths.closest(&path.real);
        let current = closest.map_or(Access::Read, |rule| rule.access);
        let has_users_rule =
            closest.is_some_and(|rule| rule.origin != Origin::Default && rule.path == path.real);
        if access == Access::Hidden && current == Access::Write && path.is_unsearchable {
            return Err(Error::refused(
                format!("cannot hide {}: a folder above it cannot be searched", shown(&path.real)),
                "restore that folder's permissions, which a command could undo to read it",
            ));
        }
        let is_default = *origin == Origin::Default;
        // Protecting never reveals, and a default is only added where it changes something.
        let adds = match access {
            Access::Hidden => !is_default || current != Access::Hidden,
            _ => current == Access::Write,
        };
        if current == Access::Read && !adds && self.may_be_made_in_tmp(&path.real) {
            self.policy.protected_in_tmp.push(path.real.clone());
        }
        if adds && !(is_default && has_users_rule) {
            self.insert(&path.real, access, path.entry, reason, origin);
        }
        Ok(())
    }

    fn may_be_made_in_tmp(&self, path: &Path) -> bool {
        may_be_a_commands(path, &[&self.policy.folders.home, &self.policy.workspace])
    }

    /// Keeps the links on the way to `path` from being pointed elsewhere.
    fn protect_links(&mut self, path: &Followed, reason: Reason, origin: &Origin) {
        for link in &path.links {
            if self.policy.paths.access(link) == Access::Write {
                self.insert(link, Access::Read, Entry::Link, reason, origin);
            }
        }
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
    fn as_written(
        &self,
        layer: &Layer,
        key: fn(&Settings) -> &Vec<PathBuf>,
    ) -> Result<Vec<Followed>> {
        let follow = |as_written: &PathBuf| self.follow_written(layer, as_written);
        let paths: Result<_> = key(&layer.settings).iter().map(follow).collect();
        paths.map_err(|error| error.within(&layer.origin))
    }

    fn follow_written(&self, layer: &Layer, as_written: &Path) -> Result<Followed> {
        let expanded = expand_path(as_written, layer.is_from_file, &self.policy.folders)?;
        let path = follow_from(&layer.base, &expanded);
        // It was quoted, or no shell was involved, and would silently match nothing.
        if path.entry == Entry::Absent {
            require_literal(as_written)?;
        }
        Ok(path)
    }
}
