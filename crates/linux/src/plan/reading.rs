//! How hidden paths are kept from being read.
//!
//! A mask goes with the file that it covers, and cannot cover one that is yet to come. So outside
//! the roots Landlock hides a path, by granting each of its neighbours and not the folder that
//! holds it.

use std::path::{Path, PathBuf};

use hedgerow_policy::text::os;
use hedgerow_policy::{Access, Reason, Rule};
use serde::{Deserialize, Serialize};

/// Which opens for reading the supervisor sees. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum WatchedReads {
    None,
    /// Those with no flag at all, as git and shells open their settings. Compilers, runtimes and
    /// programs that walk a tree all add one, and so keep their speed.
    Plain,
    Listings,
    All,
    /// It also performs them, as a root holds something that Landlock cannot hide.
    Performed,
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
