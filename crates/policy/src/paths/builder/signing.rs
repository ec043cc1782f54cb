//! Showing the public files that git's ssh signatures need, which usually lie in `~/.ssh`.

use std::path::{Path, PathBuf};

use super::RuleBuilder;
use crate::git::config::Setting;
use crate::git::user::expanded;
use crate::paths::links::follow_from;
use crate::settings::file::{LARGEST_FILE, read_small};
use crate::{Access, Entry, GitAccess, Origin, Reason};

/// A repository's settings may be a command's work, so only files named like these are shown.
const PUBLIC_NAMES: [&str; 4] = [".pub", "signers", "revo", "authorized_keys"];

impl RuleBuilder<'_> {
    pub(super) fn show_signing_files<'a>(&mut self, settings: impl Iterator<Item = &'a Setting>) {
        for setting in settings {
            let Some(path) = self.signing_file(setting) else { continue };
            let file = follow_from(&self.policy.workspace, &path);
            let is_hidden_by_default = self.policy.paths.closest(&file.real).is_some_and(|rule| {
                rule.reason == Reason::Credentials && rule.path.ends_with(".ssh")
            });
            if is_hidden_by_default && file.entry == Entry::File && is_public(&file.real) {
                self.insert(&file.real, Access::Read, file.entry, Reason::Reveal, &Origin::Default);
            }
        }
    }

    fn signing_file(&self, setting: &Setting) -> Option<PathBuf> {
        let path = expanded(&setting.value, &self.policy.folders.home);
        if setting.is("gpg", "allowedsignersfile") || setting.is("gpg", "revocationfile") {
            return Some(path);
        }
        let signs = setting.is("user", "signingkey") && self.policy.git != GitAccess::Read;
        // Given a private key that it cannot read, ssh-keygen asks the agent for its public half.
        let is_public_half = path.extension().is_some_and(|extension| extension == "pub");
        signs.then(|| if is_public_half { path } else { path.with_added_extension("pub") })
    }
}

fn is_public(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    PUBLIC_NAMES.iter().any(|part| name.contains(part))
        && read_small(file, LARGEST_FILE)
            .is_ok_and(|content| !String::from_utf8_lossy(&content).contains("PRIVATE KEY"))
}
