//! The paths that are hidden by default.

use super::RuleBuilder;
use crate::paths::credentials;
use crate::paths::links::{Followed, follow_from};
use crate::paths::listing::Listing;
use crate::text::shown;
use crate::{Access, Entry, Origin, Policy, Reason, Result, Rule, Variables, redaction};

impl RuleBuilder<'_> {
    /// Returns the places of credentials.
    pub(super) fn hide_defaults(
        &mut self,
        home: &Listing,
        variables: &Variables,
    ) -> Result<Vec<Followed>> {
        let folders = self.policy.folders.clone();
        let mixed = redaction::find(self.policy, home, variables);
        let mut places = credentials::follow_all(home, variables);
        places.extend(mixed);
        for path in &places {
            self.guard(path, Access::Hidden, Reason::Credentials, &Origin::Default)?;
        }
        // It holds copies of files such as `.env`, from every workspace.
        let history = home.follow(&folders.history());
        self.guard(&history, Access::Hidden, Reason::Credentials, &Origin::Default)?;
        let runs =
            Followed { entry: Entry::Folder, ..follow_from(&folders.scratch, &folders.runs()) };
        self.guard(&runs, Access::Hidden, Reason::Hedgerow, &Origin::Default)?;
        Ok(places)
    }

    /// The other tool hides nothing by default, so its user may not know what a rule opens here.
    pub(super) fn tell_of_imported_openings(&mut self, credentials: &[Followed]) {
        let Policy { paths, notices, .. } = &mut *self.policy;
        for origin in &self.layers.imported {
            let is_opening = |rule: &&Rule| {
                rule.origin == *origin
                    && matches!(rule.reason, Reason::Root | Reason::Reveal)
                    && rule.entry != Entry::Absent
                    && credentials.iter().any(|place| rule.path.starts_with(&place.real))
            };
            notices.extend(paths.iter().filter(is_opening).map(|rule| {
                format!("{origin}: commands can read the credentials in {}", shown(&rule.path))
            }));
        }
    }
}
