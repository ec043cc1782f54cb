//! How hidden paths are kept from being read.
//!
//! A mask goes with the file that it covers, and cannot cover one that is yet to come. So outside
//! the roots Landlock hides a path, by granting each of its neighbours and not the folder that
//! holds it.

use std::path::{Path, PathBuf};

use hedgerow_policy::text::os;
use hedgerow_policy::{Access, PathRules, Reason, Rule};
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

/// The hidden paths below `folder`, each with whether it lies in a root that is below that too.
fn hidden_below<'a>(
    rules: &'a PathRules,
    folder: &Path,
) -> impl Iterator<Item = (&'a Rule, bool)> + use<'a> {
    // What Hedgerow hides of its own matters only to a run with namespaces, which masks it.
    let is_hidden = |rule: &Rule| rule.access == Access::Hidden && rule.reason != Reason::Hedgerow;
    rules.below_with_roots(folder).filter(move |(rule, _)| is_hidden(rule))
}

/// Whether Landlock grants the entries of `folder`, which is in no root, one by one.
pub(crate) fn is_holder(rules: &PathRules, folder: &Path) -> bool {
    hidden_below(rules, folder).any(|(_, is_in_root)| !is_in_root)
}

/// The hidden paths, each with whether it lies in a root.
pub(crate) fn hidden(rules: &PathRules) -> impl Iterator<Item = (&Rule, bool)> {
    hidden_below(rules, Path::new(""))
}
