//! The paths that are hidden by default.

use super::RuleBuilder;
use crate::paths::credentials;
use crate::paths::links::{Followed, follow_from};
use crate::paths::listing::Listing;
use crate::{Access, Entry, Origin, Reason, Result, Variables, redaction};

impl RuleBuilder<'_> {
    pub(super) fn hide_defaults(&mut self, home: &Listing, variables: &Variables) -> Result<()> {
        let folders = self.policy.folders.clone();
        let mixed = redaction::find(self.policy, home, variables);
        for path in credentials::follow_all(home, variables).into_iter().chain(mixed) {
            self.guard(&path, Access::Hidden, Reason::Credentials, &Origin::Default)?;
        }
        // It holds copies of files such as `.env`, from every workspace.
        let history = home.follow(&folders.history());
        self.guard(&history, Access::Hidden, Reason::Credentials, &Origin::Default)?;
        let runs =
            Followed { entry: Entry::Folder, ..follow_from(&folders.scratch, &folders.runs()) };
        self.guard(&runs, Access::Hidden, Reason::Hedgerow, &Origin::Default)
    }
}
