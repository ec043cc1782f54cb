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

    /// Reads the path of a permission. One with a slip grants nothing in the other tool either.
    pub(super) fn granted_place(&mut self, folder: &Path, text: &str) -> Option<PathOrPattern> {
        let place = self.path_or_pattern(folder, text);
        place.inspect_err(|error| self.cannot_give(format_args!("{text:?}"), error.remedy())).ok()
    }

    /// Like [`Self::granted_place`], for a permission that takes no pattern. One for what `covered`
    /// holds already is not missed.
    pub(super) fn granted_path(
        &mut self,
        folder: &Path,
        text: &str,
        covered: &[PathBuf],
    ) -> Option<PathBuf> {
        match self.granted_place(folder, text)? {
            PathOrPattern::Literal(path) => return Some(path),
            PathOrPattern::Pattern { folder, .. }
                if covered.iter().any(|it| folder.starts_with(it)) => {}
            PathOrPattern::Pattern { .. } => {
                self.cannot_give(format_args!("the pattern {text:?}"), "list each path");
            }
        }
        None
    }

    /// Reads the path of a restriction. The other tool takes a leading variable for a name, but
    /// whoever wrote it meant its value.
    pub(super) fn restricted_place(
        &mut self,
        folder: &Path,
        text: &str,
    ) -> Result<Option<PathOrPattern>> {
        let Some(named) = text.strip_prefix('$') else {
            return self.path_or_pattern(folder, text).map(Some);
        };
        let (name, rest) = named.split_once(['/', '\\']).unwrap_or((named, ""));
        let value = std::env::var_os(name.trim_matches(['{', '}'])).map(PathBuf::from);
        let Some(start) = value.filter(|value| value.is_absolute()) else {
            self.tell(format_args!("ignoring {text:?}, as its variable names no path here"));
            return Ok(None);
        };
        self.path_or_pattern(&start, &format!("./{rest}")).map(Some)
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
