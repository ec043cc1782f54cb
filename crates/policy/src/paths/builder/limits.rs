//! The user's `hide`, `protect` and `read`.
//!
//! A limit yields a rule only where it takes something away. A back end shows each path that has
//! a rule, so any other would let a file that nobody trusts expose something.

use std::path::{Path, PathBuf};

use super::RuleBuilder;
use super::roots::planted;
use crate::paths::expansion::{expand_path, is_pattern};
use crate::paths::links::{Followed, follow_from};
use crate::settings::layers::Layer;
use crate::{Access, Entry, Origin, Reason, Result, Rule, Settings};

/// A protected path, and who asked for that.
pub(super) type Protection = (Followed, Origin);

impl RuleBuilder<'_> {
    /// Returns the protections that found nothing writable, for folders that are opened later.
    pub(super) fn add_users_limits(&mut self) -> Result<Vec<Protection>> {
        let layers = &self.layers.list;
        let mut hidden_roots = Vec::new();
        for layer in layers {
            for path in self.limited(layer, |settings| &settings.hide)? {
                let rule = self.policy.paths.closest(&path.real);
                let root =
                    rule.filter(|rule| rule.reason == Reason::Root && rule.path == path.real);
                hidden_roots.extend(root.cloned());
                for path in parts_to_hide(path) {
                    self.guard(&path, Access::Hidden, Reason::Hide, &layer.origin)?;
                }
            }
        }
        for (position, layer) in layers.iter().enumerate() {
            for path in self.as_written(layer, |settings| &settings.read)? {
                self.reveal(path, layer, &layers[position + 1..], &hidden_roots)?;
            }
        }
        let mut idle = Vec::new();
        for layer in layers {
            for path in self.limited(layer, |settings| &settings.protect)? {
                let is_idle = self.policy.paths.closest(&path.real).is_none();
                self.guard(&path, Access::Read, Reason::Protect, &layer.origin)?;
                idle.extend(is_idle.then(|| (path, layer.origin.clone())));
            }
        }
        Ok(idle)
    }

    /// The paths that `layer` lists under the key of a limit, with patterns matched.
    pub(super) fn limited(
        &mut self,
        layer: &Layer,
        key: fn(&Settings) -> &Vec<PathBuf>,
    ) -> Result<Vec<Followed>> {
        let mut paths = Vec::new();
        for as_written in key(&layer.settings) {
            paths.extend(
                self.matched(layer, as_written).map_err(|error| error.within(&layer.origin))?,
            );
        }
        if paths.iter().any(|path| self.encloses_workspace(&path.real, layer)) {
            paths.push(follow_from(&self.policy.workspace, Path::new("")));
        }
        Ok(paths)
    }

    fn matched(&mut self, layer: &Layer, as_written: &Path) -> Result<Vec<Followed>> {
        if !is_pattern(as_written) {
            return Ok(vec![self.follow_written(layer, as_written)?]);
        }
        let pattern = expand_path(as_written, layer.is_from_file, &self.policy.folders)?;
        let found = self.patterns.find(&layer.base, &pattern)?.at_most();
        Ok(found.iter().map(|path| follow_from(&layer.base, path)).collect())
    }

    /// Whether a project's limit on `path` would cover the workspace, had the run started at the
    /// project's top. Starting further down must not lift it.
    fn encloses_workspace(&self, path: &Path, layer: &Layer) -> bool {
        let mut between = self.policy.workspace.ancestors().take_while(|above| *above != path);
        self.policy.workspace != path
            && self.policy.workspace.starts_with(path)
            && path.starts_with(&layer.base)
            && !between.any(|above| self.asked_roots.contains(above))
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
        self.policy.visible.push(path.real);
        Ok(())
    }
}

/// Linux cannot cover the top of the tree, so its entries stand for it. No program starts without
/// `/dev` and `/proc`, and a link shows only what its target's rule does.
fn parts_to_hide(path: Followed) -> Vec<Followed> {
    if !cfg!(target_os = "linux") || path.real.parent().is_some() {
        return vec![path];
    }
    let entries = path.real.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let parts = entries.filter(|part| {
        !part.ends_with("dev") && !part.ends_with("proc") && Entry::at(part) != Entry::Link
    });
    let links = || path.links.clone();
    parts.map(|part| Followed { links: links(), ..follow_from(&path.real, &part) }).collect()
}
