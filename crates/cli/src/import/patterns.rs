//! Other sandboxes' path patterns. They are matched here, since each format settles the ties
//! between its rules in its own way.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hedgerow::Result;
use hedgerow::settings::PatternMatches;

use super::Import;

/// A path as another sandbox's file gives it.
pub(super) enum PathOrPattern {
    Literal(PathBuf),
    Pattern { folder: PathBuf, rest: String },
}

impl Import<'_> {
    /// Reads `text`, which is relative to `folder`. A last `/**` adds nothing to a rule.
    pub(super) fn path_or_pattern(&self, folder: &Path, text: &str) -> Result<PathOrPattern> {
        const SEPARATORS: [char; 2] = ['/', '\\'];
        // A pattern is refused for the same slips as a path.
        self.path_from(folder, text)?;
        let text = text.strip_suffix("**").filter(|t| t.ends_with(SEPARATORS)).unwrap_or(text);
        let Some(wildcard) = text.find(['*', '?', '[']) else {
            return self.path_from(folder, text).map(PathOrPattern::Literal);
        };
        let (start, rest) = text.split_at(text[..wildcard].rfind(SEPARATORS).map_or(0, |i| i + 1));
        Ok(PathOrPattern::Pattern {
            folder: if start.is_empty() { folder.into() } else { self.path_from(folder, start)? },
            rest: rest.trim_end_matches(SEPARATORS).replace('\\', "/"),
        })
    }

    /// The paths that a permission for `as_written` opens.
    pub(super) fn permitted(&self, as_written: &PathOrPattern) -> Result<Vec<PathBuf>> {
        self.find(as_written, |matches| matches.paths)
    }

    /// The paths that a restriction on `as_written` must cover.
    pub(super) fn restricted(&self, as_written: &PathOrPattern) -> Result<Vec<PathBuf>> {
        self.find(as_written, PatternMatches::at_most)
    }

    fn find(
        &self,
        as_written: &PathOrPattern,
        pick: fn(PatternMatches) -> BTreeSet<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        match as_written {
            PathOrPattern::Literal(path) => Ok(vec![path.clone()]),
            PathOrPattern::Pattern { folder, rest } => {
                let matches = self.patterns.borrow_mut().find(folder, rest.as_ref());
                Ok(pick(matches.map_err(|error| self.locate(error))?).into_iter().collect())
            }
        }
    }
}
