//! Hiding what a hidden folder's own entry does not reach.

use std::io;
use std::path::PathBuf;
use std::slice;

use hedgerow_policy::Access;

use super::Granter;
use super::credentials::Credentials;
use super::walk::{Children, hand_down};
use crate::file_system::{FileSystem, Intent, PathList, if_present};
use crate::plan::{Grant, Plan};

impl<F: FileSystem> Granter<'_, F> {
    /// An inherited deny loses to an explicit allow, such as an earlier root's, and stops at
    /// a protected list. Whatever is still readable gets a deny of its own. Returns what could not.
    pub(super) fn hide_exposed(
        &self,
        plan: &Plan,
        grant: &Grant,
        leases: &mut Vec<F::Lock>,
    ) -> io::Result<Vec<PathBuf>> {
        let Some(accounts) = &self.who.accounts else { return Ok(Vec::new()) };
        let hiding = accounts.hiding_entry();
        let mut exposed = Vec::new();
        let mut missed = self.walk(Intent::Inspect).run(&grant.path, |mut visit| {
            if plan.policy.paths.access(visit.path) != Access::Hidden {
                return Ok(Children::Skip);
            }
            if visit.parent.is_some() {
                // Judged as it will be once its parent is hidden, and no other run's lease helps.
                let found = visit.descriptor.clone();
                visit.descriptor.remove(|entry| entry.is_like(&hiding));
                hand_down(&mut visit, slice::from_ref(&hiding));
                if accounts.can_read(visit.descriptor) {
                    visit.descriptor.add(slice::from_ref(&hiding));
                    exposed.push((visit.path.to_owned(), visit.facts, found));
                }
            }
            Ok(Children::Visit)
        })?;
        let none = PathList::default();
        for (path, facts, descriptor) in exposed {
            let grant = Grant { path, ..grant.clone() };
            let nothing = Credentials::below(self.journal.fs, &grant.path, &none);
            let record = self.record(&grant, &[], facts);
            let hidden = self.ensure(&grant, record, &descriptor, &nothing, leases);
            missed.extend(if_present(hidden)?.unwrap_or_default());
        }
        Ok(missed)
    }
}
