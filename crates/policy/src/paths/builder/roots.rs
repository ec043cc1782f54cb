//! The writable roots, and the links that a command could have left in them.

use std::path::{Path, PathBuf};

use super::RuleBuilder;
use crate::paths::links::{Followed, follow_from};
use crate::paths::shared_temp::is_a_commands;
use crate::paths::wide::is_too_wide;
use crate::settings::layers::Layer;
use crate::text::shown;
use crate::{Access, Entry, Error, Mode, Origin, Policy, Reason, Result};

pub(super) struct Roots<'a> {
    /// The folders that have protected names.
    pub(super) folders: Vec<PathBuf>,
    /// Roots that a command may have redirected. They get no rule, and so must turn out
    /// writable once every other rule is in.
    pub(super) doubtful: Vec<(Followed, &'a Layer)>,
}

impl<'a> RuleBuilder<'a> {
    pub(super) fn add_roots(&mut self) -> Result<Roots<'a>> {
        self.add_default_roots();
        let mut asked = Vec::new();
        let mut roots =
            Roots { folders: vec![self.policy.workspace.clone()], doubtful: Vec::new() };
        let first_granting = self.layers.first_granting();
        for (position, layer) in self.layers.list.iter().enumerate() {
            let followed = self.as_written(layer, |settings| &settings.writable_roots)?;
            for (mut root, as_written) in followed.into_iter().zip(&layer.settings.writable_roots) {
                if position >= first_granting && self.is_to_be_created(&root, as_written, layer) {
                    root.entry = Entry::Folder;
                    self.policy.roots_to_create.push(root.real.clone());
                }
                self.exposed.insert(root.real.clone());
                roots.folders.extend((root.entry == Entry::Folder).then(|| root.real.clone()));
                asked.extend((position >= first_granting).then_some((root, layer)));
            }
        }
        // Last, as whether an absent one counts depends on the others.
        asked.sort_by_key(|(root, _)| root.entry == Entry::Absent);
        for (root, layer) in asked {
            if self.may_be_planted(&root) {
                roots.doubtful.push((root, layer));
            } else if root.entry != Entry::Absent
                // Inside another root, an absent one still lifts the protection of its name.
                || self.policy.paths.access(&root.real) == Access::Write
            {
                self.insert(&root.real, Access::Write, root.entry, Reason::Root, &layer.origin);
                self.asked_roots.insert(root.real);
            } else {
                let path = shown(&root.real);
                self.policy
                    .notices
                    .push(format!("skipping the writable root {path}: it does not exist (to have a folder made, end its name with /)"));
            }
        }
        let Policy { workspace, paths, mode, notices, .. } = &mut *self.policy;
        if *mode == Mode::WorkspaceWrite && paths.access(workspace) != Access::Write {
            notices.push(format!(
                "{} is read-only, as it is no project's folder but one such as home or ~/.config: work in a project's folder, or pass `--write .`",
                shown(workspace)
            ));
        }
        // One that the mode set aside may still lie inside another root.
        roots.folders.retain(|folder| paths.access(folder) == Access::Write);
        roots.folders.sort();
        roots.folders.dedup();
        Ok(roots)
    }

    /// Only a last slash tells a folder from a file. A settings file may also name one on a disk
    /// that is not plugged in, so its folders are made only in the home folder.
    fn is_to_be_created(&self, root: &Followed, as_written: &Path, layer: &Layer) -> bool {
        root.entry == Entry::Absent
            && as_written.to_string_lossy().ends_with(['/', '\\'])
            && !self.may_be_planted(root)
            && (!layer.is_from_file || root.real.starts_with(&self.policy.folders.home))
    }

    fn add_default_roots(&mut self) {
        let Policy { workspace, temp, cache, mode, folders, .. } = &*self.policy;
        let mut roots = vec![(temp.clone(), Reason::Temp), (cache.clone(), Reason::Cache)];
        self.exposed.insert(folders.scratch.clone());
        let projects = self.layers.list.iter().map(|layer| &layer.base);
        self.exposed.extend(projects.filter(|project| *project != workspace).cloned());
        // `XDG_CONFIG_HOME`, or a link at `~/.config`, may lead anywhere.
        let settings =
            folders.config.parent().map(|folder| follow_from(&folders.home, folder).real);
        if !is_too_wide(workspace, &folders.home) && settings.as_ref() != Some(workspace) {
            self.exposed.insert(workspace.clone());
            roots.extend(
                (*mode == Mode::WorkspaceWrite).then(|| (workspace.clone(), Reason::Workspace)),
            );
        }
        if *mode == Mode::DangerFullAccess {
            let top = workspace.ancestors().last().unwrap_or(workspace);
            roots = vec![(top.to_owned(), Reason::FullAccess)];
        }
        for (path, reason) in roots {
            self.insert(&path, Access::Write, Entry::Folder, reason, &Origin::Default);
        }
    }

    /// Whether `path` leads through a link that a confined command could have made.
    pub(super) fn may_be_planted(&self, path: &Followed) -> bool {
        let mut holders = path.links.iter().flat_map(|link| link.ancestors().skip(1));
        self.policy.mode != Mode::DangerFullAccess
            && (holders.any(|folder| self.exposed.contains(folder))
                || path
                    .links
                    .iter()
                    .any(|link| self.may_be_made_in_tmp(link) && is_a_commands(link)))
    }
}

pub(super) fn planted(path: &Followed, layer: &Layer) -> Error {
    let link = path.links.last().unwrap_or(&path.real);
    Error::refused(
        format!(
            "{}: {} is a link that a confined command could have made, and it leads to {}",
            layer.origin,
            shown(link),
            shown(&path.real)
        ),
        "if you mean that place, name it by its real path",
    )
}
