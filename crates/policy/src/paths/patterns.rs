//! Patterns of paths. Rules are literal, so a pattern stands for what it matches at launch.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use globset::{GlobBuilder, GlobMatcher};

use crate::obeyed::table::is_rebuildable;
use crate::text::shown;
use crate::{Error, Result};

const MOST_ENTRIES: usize = 1_000_000;
const MOST_PATTERNS: usize = 1000;
const IGNORES_CASE: bool = cfg!(any(windows, target_os = "macos"));

/// Matches any number of patterns, and reads each folder once.
#[derive(Default)]
pub struct PatternSearch {
    /// `None` for a folder that refuses to be listed.
    listings: HashMap<PathBuf, Option<Rc<[Listed]>>>,
    entries_read: usize,
    patterns_read: usize,
}

/// What a pattern found.
#[derive(Debug, Default)]
pub struct PatternMatches {
    /// The paths that it matches, with their links still in them.
    pub paths: BTreeSet<PathBuf>,
    /// Folders that could not be listed, and so may hold more.
    unlisted: BTreeSet<PathBuf>,
}

struct Listed {
    name: OsString,
    is_folder: bool,
    is_link: bool,
}

/// One name of a pattern.
enum Step {
    /// Needs no listing: it comes before any wildcard, or is `..`.
    Fixed(OsString),
    /// Matches itself too, since names such as `[id]` are common.
    Name(OsString, Option<GlobMatcher>),
    AnyFolders,
}

impl PatternMatches {
    /// All that a limit must cover.
    pub fn at_most(mut self) -> BTreeSet<PathBuf> {
        self.paths.append(&mut self.unlisted);
        self.paths
    }
}

impl PatternSearch {
    /// The paths that `pattern` matches. If it is relative, it starts at `base`.
    pub fn find(&mut self, base: &Path, pattern: &Path) -> Result<PatternMatches> {
        self.patterns_read += 1;
        if self.patterns_read > MOST_PATTERNS {
            let cause = format!("there are more than {MOST_PATTERNS} patterns");
            return Err(Error::refused(cause, "join some with braces, as in *.{pem,key}"));
        }
        let steps = steps(pattern)?;
        let (mut matches, mut seen) = (PatternMatches::default(), HashSet::new());
        let mut pending = vec![(base.to_owned(), 0)];
        while let Some((path, position)) = pending.pop() {
            match steps.get(position) {
                None => drop(matches.paths.insert(path)),
                Some(Step::Fixed(name)) => pending.push((path.join(name), position + 1)),
                Some(_) if !seen.insert((path.clone(), position)) => {}
                Some(step) => {
                    let Some(entries) = self.list(&path, pattern)? else {
                        matches.unlisted.insert(path);
                        continue;
                    };
                    let is_last = position + 1 == steps.len();
                    let (stays, next) = (matches!(step, Step::AnyFolders), position + 1);
                    let taken = entries.iter().filter(|entry| step.takes(entry, is_last));
                    let next_for_entries = if stays { position } else { next };
                    pending.extend(taken.map(|entry| (path.join(&entry.name), next_for_entries)));
                    pending.extend(stays.then_some((path, next)));
                }
            }
        }
        Ok(matches)
    }

    fn list(&mut self, folder: &Path, pattern: &Path) -> Result<Option<Rc<[Listed]>>> {
        if let Some(known) = self.listings.get(folder) {
            return Ok(known.clone());
        }
        let room = MOST_ENTRIES.saturating_sub(self.entries_read);
        let listed = |entry: std::fs::DirEntry| {
            let kind = entry.file_type().ok();
            let is_link = kind.is_some_and(|kind| kind.is_symlink());
            Listed {
                name: entry.file_name(),
                is_folder: kind.is_none_or(|kind| kind.is_dir()),
                is_link,
            }
        };
        let listing: Option<Rc<[Listed]>> = match folder.read_dir() {
            Ok(entries) => Some(entries.flatten().take(room + 1).map(listed).collect()),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Some(Rc::new([]))
            }
            // A link that leads nowhere, or in a circle.
            Err(_) if folder.is_symlink() && !folder.is_dir() => Some(Rc::new([])),
            Err(_) => None,
        };
        self.entries_read += listing.as_ref().map_or(0, |entries| entries.len());
        if self.entries_read > MOST_ENTRIES {
            return Err(Error::refused(
                format!("cannot match {}: the search passed a million entries", shown(pattern)),
                "start the pattern with a smaller folder, or list the paths",
            ));
        }
        self.listings.insert(folder.to_owned(), listing.clone());
        Ok(listing)
    }
}

impl Step {
    fn takes(&self, entry: &Listed, is_last: bool) -> bool {
        match self {
            // Through links, a search without a depth could be led over the whole disk.
            Self::AnyFolders => {
                entry.is_folder && entry.name != ".git" && !is_rebuildable(&entry.name)
            }
            Self::Name(text, glob) => {
                (is_last || entry.is_folder || entry.is_link)
                    && (entry.name == *text
                        || (IGNORES_CASE && entry.name.eq_ignore_ascii_case(text))
                        || glob.as_ref().is_some_and(|glob| glob.is_match(&entry.name)))
            }
            Self::Fixed(_) => false,
        }
    }
}

/// Refuses a `pattern` that cannot be read.
pub(crate) fn check(pattern: &Path) -> Result<()> {
    steps(pattern).map(drop)
}

fn steps(pattern: &Path) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for component in pattern.components() {
        let name = component.as_os_str();
        let is_after_wildcard = steps.iter().any(|step| !matches!(step, Step::Fixed(_)));
        steps.push(match component {
            Component::CurDir => continue,
            Component::Normal(_) if name == "**" => Step::AnyFolders,
            Component::Normal(_) => match glob(name)? {
                None if !is_after_wildcard => Step::Fixed(name.into()),
                glob => Step::Name(name.into(), glob),
            },
            _ => Step::Fixed(name.into()),
        });
    }
    // A rule covers all below its path anyway.
    while steps.pop_if(|step| matches!(step, Step::AnyFolders)).is_some() {}
    Ok(steps)
}

fn glob(name: &OsStr) -> Result<Option<GlobMatcher>> {
    let text = name.to_string_lossy();
    if !text.contains(['*', '?', '[', '{']) {
        return Ok(None);
    }
    let mut builder = GlobBuilder::new(&text);
    builder.case_insensitive(IGNORES_CASE).backslash_escape(false).empty_alternates(true);
    let wrong = |why: &dyn std::fmt::Display| {
        let remedy = "close each [ and { within one name, or write it as [[] or [{]";
        Err(Error::settings(format!("{text:?} is not a pattern: {why}"), remedy))
    };
    match builder.build() {
        // Past this, compiling could exhaust the matcher's own limits, at which it panics.
        Ok(_) if text.len() > 1024 || text.matches('{').count() > 16 => wrong(&"it is too long"),
        Ok(glob) => Ok(Some(glob.compile_matcher())),
        Err(error) if text.contains(['*', '?']) => wrong(error.kind()),
        Err(_) => Ok(None),
    }
}
