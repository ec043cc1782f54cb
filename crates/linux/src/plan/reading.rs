//! How hidden paths are kept from being read.
//!
//! A mask goes with the file that it covers, and cannot cover one that is yet to come. So outside
//! the roots Landlock hides a path, by granting each of its neighbours and not the folder that
//! holds it. That folder is a *holder*: what appears in one during the run has no grant.

use std::path::{Path, PathBuf};

use hedgerow_policy::text::os;
use hedgerow_policy::{Access, Entry, PathRules, Reason, Rule};
use serde::{Deserialize, Serialize};

/// Programs write a file's next content, or keep its last, under its name with one of these added.
const DRAFT_MARKS: [&str; 11] =
    ["~", "tmp", "temp", "new", "lock", "swp", "bak", "backup", "old", "orig", "corrupt"];

/// Which opens for reading the supervisor sees. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum WatchedReads {
    None,
    Listings,
    All,
}

/// A file that is shown in place of a hidden one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Substitute {
    #[serde(with = "os")]
    pub(crate) original: PathBuf,
    #[serde(with = "os")]
    pub(crate) copy: PathBuf,
}

/// The hidden ones of `rules`, which come parents first, each with whether it lies in a root.
pub(crate) fn hidden<'a>(
    rules: impl Iterator<Item = &'a Rule>,
) -> impl Iterator<Item = (&'a Rule, bool)> {
    let mut root: Option<&Path> = None;
    rules.filter_map(move |rule| {
        root = root.filter(|root| rule.path.starts_with(root));
        root = root.or((rule.access == Access::Write).then_some(&rule.path));
        // What Hedgerow hides of its own matters only to a run with namespaces, which masks it.
        let is_hidden = rule.access == Access::Hidden && rule.reason != Reason::Hedgerow;
        is_hidden.then_some((rule, root.is_some()))
    })
}

/// Whether Landlock grants the entries of `folder`, which is in no root, one by one.
pub(crate) fn is_holder(rules: &PathRules, folder: &Path) -> bool {
    hidden(rules.below(folder)).any(|(_, is_in_root)| !is_in_root)
}

/// Whether the file at `path` is named like a draft or a backup of a credential beside it. Had
/// it a grant, it would take that along when it is renamed into place.
pub(crate) fn is_draft_of_a_credential(rules: &PathRules, path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    name.match_indices(['.', '~', '-']).filter(|(at, _)| *at > 0).any(|(at, _)| {
        let (stem, added) = name.split_at(at);
        let is_marked = DRAFT_MARKS.iter().any(|mark| added.contains(mark))
            || added.contains(|c: char| c.is_ascii_digit());
        is_marked && {
            let original = path.with_file_name(stem);
            rules.closest(&original).is_some_and(|rule| {
                rule.reason == Reason::Credentials && rule.entry != Entry::Folder
            })
        }
    })
}
