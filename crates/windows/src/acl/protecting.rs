//! Making a tree read-only, whatever lists it has.

use std::io;
use std::path::PathBuf;

use super::claims::Claims;
use super::walk::Children;
use super::{Granter, Record};
use crate::file_system::{FileSystem, Intent};
use crate::plan::Grant;
use crate::security::{Ace, Sid, inherit, rights};

impl<F: FileSystem> Granter<'_, F> {
    /// Unlike a right, protection stops at no protected list, and must not lose to an entry
    /// that comes before it. Returns what stays writable, or could not be edited.
    pub(super) fn protect_tree(&self, grant: &Grant, record: &Record) -> io::Result<Vec<PathBuf>> {
        let (claims, user) = (Claims::new(self.journal), &self.who.user);
        let is_rules_right = |entry: &Ace| entry.is_rules_right() && entry.sid.is_rule_of(user);
        let denial = self.who.denial_of_delete_child(inherit::FOLDERS);
        let mut restricting = vec![Sid::EVERYONE];
        restricting
            .extend(record.entries.iter().map(|own| own.sid.clone()).filter(Sid::is_synthetic));
        if grant.is_under_full_access {
            restricting.extend(Sid::OF_EVERY_LOGON.into_iter().chain([user.clone()]));
        }

        let mut writable = Vec::new();
        let refused = self.walk(Intent::Edit).run(&record.path, |mut visit| {
            let Some(parent) = visit.parent else {
                visit.descriptor.add(&record.entries);
                return Ok(Children::Visit);
            };
            // A hard link's entries may be those of its other name.
            if !visit.facts.has_other_names() {
                claims.drop_strays(&mut visit, is_rules_right)?;
            }
            visit.descriptor.follow(parent, visit.facts.is_folder(), &record.entries);
            visit.descriptor.uphold(&denial);
            if visit.descriptor.granted(&restricting, false) & rights::WRITE_DATA != 0 {
                writable.push(visit.path.to_owned());
            }
            Ok(Children::Visit)
        })?;
        Ok([refused, writable].concat())
    }
}
