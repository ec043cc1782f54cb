//! What `doctor` looks for in access lists.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::Result;

use super::Granter;
use super::claims::Claims;
use super::credentials::Credentials;
use super::hard_links::{HardLinks, LinkGuard};
use super::walk::Children;
use crate::file_system::{FileSystem, Intent, Shape, cannot, folded, if_present};
use crate::plan::{Grant, Kind, Plan};
use crate::security::{Ace, Descriptor, Effect, Sid, inherit, rights};

/// Entries of one folder that the search for open folders looks at.
const MOST_NEIGHBOURS: usize = 256;

impl<F: FileSystem> Granter<'_, F> {
    /// Finds what lacks its root's entries or has another place's, because it was moved or has
    /// a protected list. With [`Intent::Edit`] it sets them right, and returns what it repaired.
    pub(crate) fn audit(&self, plan: &Plan, intent: Intent) -> Result<BTreeSet<PathBuf>> {
        let (mut wrong, mut links) = (BTreeSet::new(), HardLinks::default());
        let is_tree = |grant: &&Grant| matches!(grant.kind, Kind::Write | Kind::Read);
        for grant in plan.grants.iter().filter(is_tree) {
            let found = self.audit_tree(plan, grant, intent, &mut links);
            wrong.extend(found.map_err(cannot("check the permissions in", &grant.path))?);
        }
        // Only now, since a command may have linked a file from one of its roots into another.
        for root in plan.roots() {
            let found = self.audit_links(root, intent, &links);
            wrong.extend(found.map_err(cannot("check the hard links in", &root.path))?);
        }
        for path in &plan.credentials.paths {
            let found = self.sweep(path, intent);
            wrong.extend(found.map_err(cannot("check the permissions in", path))?);
        }
        Ok(wrong)
    }

    fn audit_links(
        &self,
        root: &Grant,
        intent: Intent,
        links: &HardLinks,
    ) -> io::Result<Vec<PathBuf>> {
        let found = if_present(self.journal.fs.inspect(&root.path))?;
        let Some((facts, top)) = found else { return Ok(Vec::new()) };
        let own = root.own_sid(&self.who.user, facts.identity);
        let record = &self.record(root, own.as_slice(), facts);
        let guard = LinkGuard { walk: self.walk(intent), who: self.who, root, record };
        if top.holds(&record.entries) { guard.guard_outer(links) } else { Ok(Vec::new()) }
    }

    fn audit_tree(
        &self,
        plan: &Plan,
        grant: &Grant,
        intent: Intent,
        links: &mut HardLinks,
    ) -> io::Result<Vec<PathBuf>> {
        let (fs, mut wrong) = (self.journal.fs, Vec::new());
        let Some((facts, top)) = if_present(fs.inspect(&grant.path))? else { return Ok(wrong) };
        let own = grant.own_sid(&self.who.user, facts.identity);
        let mut managed = self.record(grant, own.as_slice(), facts).entries;
        if !top.holds(&managed) {
            return Ok(wrong);
        }
        let denial = self.who.denial_of_delete_child(inherit::FOLDERS);
        managed.push(denial.clone());
        let credentials = Credentials::below(fs, &grant.path, &plan.credentials);
        let (claims, is_ours) = (Claims::new(self.journal), self.who.recognizer());
        let refused = self.walk(intent).run(&grant.path, |mut visit| {
            let Some(parent) = visit.parent else { return Ok(Children::Visit) };
            if credentials.holds(visit.path, visit.facts)? {
                return Ok(Children::Skip);
            }
            if visit.facts.has_other_names() {
                if grant.kind == Kind::Write {
                    links.meet(visit.path, visit.facts);
                }
                return Ok(Children::Skip);
            }
            let before = visit.descriptor.clone();
            // A repository that is gone leaves the denials that kept it in place.
            let is_guarded = || {
                plan.grants.iter().any(|other| {
                    other.kind.is_denial() && folded(&other.path) == folded(visit.path)
                })
            };
            visit.descriptor.remove(|entry| {
                let is_own_denial =
                    entry.effect == Effect::Deny && own.as_ref() == Some(&entry.sid);
                is_own_denial && !parent.passes(entry) && !is_guarded()
            });
            claims.drop_strays(&mut visit, &is_ours)?;
            visit.descriptor.follow(parent, visit.facts.is_folder(), &managed);
            let is_in = |one: &Descriptor, other: &Descriptor| {
                one.entries().iter().all(|entry| other.has_like(entry))
            };
            if is_in(&before, visit.descriptor) && is_in(visit.descriptor, &before) {
                *visit.descriptor = before;
            } else {
                visit.descriptor.uphold(&denial);
                wrong.push(visit.path.to_owned());
            }
            Ok(Children::Visit)
        })?;
        Ok(outcome(wrong, refused, intent))
    }

    /// Finds credentials that carry a right from elsewhere, as does a key that was moved from
    /// Downloads to `.ssh`. With [`Intent::Edit`] it removes that.
    pub(super) fn sweep(&self, top: &Path, intent: Intent) -> io::Result<Vec<PathBuf>> {
        // Most places of credentials are empty, and need no turn at editing.
        if matches!(if_present(self.journal.fs.open(top, Intent::Inspect)), Ok(None)) {
            return Ok(Vec::new());
        }
        let (claims, is_ours) = (Claims::new(self.journal), self.who.recognizer());
        let is_right = |entry: &Ace| entry.effect == Effect::Allow && is_ours(entry);
        let mut exposed = Vec::new();
        let refused = self.walk(intent).run(top, |mut visit| {
            if claims.drop_strays(&mut visit, is_right)? {
                exposed.push(visit.path.to_owned());
            }
            Ok(Children::Visit)
        })?;
        exposed.retain(|path| intent == Intent::Inspect || !refused.contains(path));
        Ok(exposed)
    }
}

/// What is wrong, or after editing, what no longer is.
fn outcome(mut wrong: Vec<PathBuf>, refused: Vec<PathBuf>, intent: Intent) -> Vec<PathBuf> {
    match intent {
        Intent::Inspect => wrong.extend(refused),
        _ => wrong.retain(|path| !refused.contains(path)),
    }
    wrong
}

/// The folders that Everyone may write, among `others` and those above and beside `workspace`.
pub(crate) fn open_folders(
    fs: &impl FileSystem,
    workspace: &Path,
    others: &[PathBuf],
) -> Vec<PathBuf> {
    let mut near: BTreeSet<PathBuf> = others.iter().cloned().collect();
    for folder in workspace.ancestors() {
        let names = fs.list(folder).unwrap_or_default();
        near.extend(names.iter().take(MOST_NEIGHBOURS).map(|name| folder.join(name)));
        near.insert(folder.to_owned());
    }
    let is_open = |path: &PathBuf| {
        fs.inspect(path).is_ok_and(|(facts, descriptor)| {
            let granted = descriptor.granted(&[Sid::EVERYONE], false);
            facts.shape == Shape::Folder && granted & rights::WRITE_DATA != 0
        })
    };
    near.into_iter().filter(is_open).collect()
}
