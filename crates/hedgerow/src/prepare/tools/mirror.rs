//! Making one of the user's caches usable from a folder that commands can write to.
//!
//! This runs unconfined in a folder that hostile commands write, perhaps at this moment. So it
//! reaches each entry through a handle on its own folder, and creates files only under new names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, FileType, Metadata};
use hedgerow_policy::text::shown;
use hedgerow_policy::{Policy, Use, real_path};

use super::own_files::{folder, in_one_step, replace};
use crate::prepare::scratch::removal::remove;
use Treatment::{
    Borrow, CargoConfig, Duplicate, GitObjects, Index, Link, LinkEach, LinkWhole, MavenArtifact,
    Skip,
};

/// No cache is nested nearly so deeply.
const DEEPEST: usize = 32;
/// The disk space that one update may take.
const ROOM: u64 = 1 << 30;
/// What even a link takes of it.
const BLOCK: u64 = 4096;
/// The largest file that is duplicated in case its tool writes into it.
const LARGEST_BORROWED: u64 = 4 << 20;
const SLOW: Duration = Duration::from_millis(500);

/// How to mirror an entry. Unless this says otherwise, a folder's entries are mirrored in turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    Skip,
    /// For files that the tool may replace but never writes into.
    Link,
    /// For folders that never change.
    LinkWhole,
    /// For folders that never change, where the tool refuses a link to one.
    LinkEach,
    /// For files that it writes into.
    Duplicate,
    /// For files of unknown use. Programs and large files are linked, and the rest duplicated.
    Borrow,
    /// Duplicated, but dropped once the real cache has lost content that it may refer to.
    /// Entries are visited in order of name, so the content must sort first.
    Index,
    /// Borrowed through git's `alternates`, since a clone leaves links out.
    GitObjects,
    /// Linked, unless cargo finds it above the current folder too and would double its lists.
    CargoConfig,
    /// Linked, unless the user has built it: `mvn install` would write into it again.
    MavenArtifact,
}

/// One update of a mirror.
pub(super) struct Mirror<'a> {
    real: &'a Path,
    treatment: fn(&[&str]) -> Treatment,
    policy: &'a Policy,
    progress: &'a dyn Fn(&str),
    room: u64,
    has_lost_content: bool,
    /// Where the links that were mirrored lead, inside the real cache.
    linked: Vec<String>,
    /// Absent once the user has been told that this is slow.
    started: Option<Instant>,
}

/// The same folder in the real cache, where it may be gone, and in the mirror.
struct Pair<'a> {
    real: Option<Dir>,
    /// The path of `real`, free of links.
    place: &'a Path,
    own: &'a Dir,
    /// The paths below it to mirror, by their names. An empty one means everything.
    wanted: &'a [&'a [&'a str]],
}

impl<'a> Mirror<'a> {
    pub(super) fn new(
        real: &'a Path,
        treatment: fn(&[&str]) -> Treatment,
        policy: &'a Policy,
        progress: &'a dyn Fn(&str),
    ) -> Self {
        Self {
            real,
            treatment,
            policy,
            progress,
            room: ROOM,
            has_lost_content: false,
            linked: Vec::new(),
            started: Some(Instant::now()),
        }
    }

    /// At and below the `wanted` paths, adds what the real cache has gained, and unlinks what it
    /// has lost. A name that ends in `*` is a prefix.
    pub(super) fn update(mut self, own: &Dir, wanted: Vec<String>) -> io::Result<()> {
        self.update_paths(own, &wanted)?;
        let linked = std::mem::take(&mut self.linked);
        self.update_paths(own, &linked)
    }

    fn update_paths(&mut self, own: &Dir, paths: &[String]) -> io::Result<()> {
        let names: Vec<Vec<&str>> =
            paths.iter().map(|it| it.split_terminator('/').collect()).collect();
        let wanted = &Vec::from_iter(names.iter().map(Vec::as_slice));
        let real = Dir::open_ambient_dir(self.real, ambient_authority()).ok();
        self.update_folder(&Pair { real, place: self.real, own, wanted }, &[])
    }

    fn update_folder(&mut self, pair: &Pair, above: &[&str]) -> io::Result<()> {
        if self.started.take_if(|started| started.elapsed() > SLOW).is_some() {
            (self.progress)(&format!("mirroring {} for this workspace", shown(self.real)));
        }
        let list = |folder| wanted_entries(folder, pair.wanted);
        let (real, own) = (pair.real.as_ref().map_or(Ok(BTreeMap::new()), list)?, list(pair.own)?);
        for name in BTreeSet::from_iter(real.keys().chain(own.keys())) {
            let path = [above, &[name]].concat();
            match self.update_entry(pair, &path, real.get(name).copied(), own.get(name).copied()) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                    ) =>
                {
                    return Err(error);
                }
                // Either side may change meanwhile. One entry less only means one download more.
                _ => {}
            }
        }
        Ok(())
    }

    fn update_entry(
        &mut self,
        pair: &Pair,
        path: &[&str],
        real: Option<FileType>,
        own: Option<FileType>,
    ) -> io::Result<()> {
        let [.., name] = *path else { return Ok(()) };
        let source = &pair.place.join(name);
        let wanted = &wanted_below(pair.wanted, name);
        let treatment = self.treatment_of(path, source);
        let redacted = self.policy.redacted_files.iter().find(|file| file.original == *source);
        if let Some(file) = redacted.filter(|_| treatment != Skip) {
            return replace(pair.own, name, &mut &file.content[..]);
        }
        if real.is_some_and(|kind| kind.is_symlink())
            && let Ok(inside) = real_path(source).strip_prefix(self.real)
        {
            self.linked.extend(inside.to_str().filter(|it| !it.is_empty()).map(str::to_owned));
        }
        let (treatment, own) = match treatment {
            Index if self.has_lost_content => {
                (Duplicate, remove(pair.own, name.as_ref()).map(|()| None)?)
            }
            Index => (Duplicate, own),
            _ => (treatment, own),
        };
        let (Some(from), Some(real), false) = (&pair.real, real, treatment == Skip) else {
            return match (own, treatment) {
                (Some(own), Link | Duplicate | Borrow) if own.is_dir() => {
                    let own = &pair.own.open_dir(name)?;
                    self.update_folder(&Pair { real: None, place: source, own, wanted }, path)
                }
                (Some(own), _)
                    if (own.is_symlink() || treatment == LinkEach)
                        && links_to(pair.own, name, source, DEEPEST)? =>
                {
                    self.has_lost_content = true;
                    remove(pair.own, name.as_ref())
                }
                _ => Ok(()),
            };
        };
        match treatment {
            _ if self.room < BLOCK && own.is_none() => Ok(()),
            GitObjects => borrow_objects(&folder(pair.own, name)?, source),
            Link | Duplicate | Borrow if real.is_dir() => {
                let (real, own) = (Some(from.open_dir(name)?), &folder(pair.own, name)?);
                self.update_folder(&Pair { real, place: source, own, wanted }, path)
            }
            // The user has moved a large part of the cache to another disk.
            Link | Duplicate if real.is_symlink() && path.len() <= 2 && source.is_dir() => {
                let (place, own) = (&real_path(source), &folder(pair.own, name)?);
                let real = Some(Dir::open_ambient_dir(place, ambient_authority())?);
                self.update_folder(&Pair { real, place, own, wanted }, path)
            }
            Duplicate if real.is_file() => self.copy(from, pair.own, name),
            Borrow if real.is_file() && is_small_data(&from.symlink_metadata(name)?) => {
                self.copy(from, pair.own, name)
            }
            _ if own.is_some() => Ok(()),
            // Half a package would be worse than none.
            _ if real.is_dir() && (treatment == LinkEach || cfg!(windows)) => {
                in_one_step(pair.own, name, |draft| {
                    self.link_each(&from.open_dir(name)?, &folder(pair.own, draft)?, source)
                })
            }
            _ => self.link(from, pair.own, name, source),
        }
    }

    fn treatment_of(&self, path: &[&str], source: &Path) -> Treatment {
        let policy = self.policy;
        let is_found_anyway = || {
            policy.workspace.ancestors().any(|above| real_path(&above.join(".cargo")) == self.real)
        };
        let is_shown = policy.paths.allows(Use::Read, source)
            || policy.redacted_files.iter().any(|file| file.original == source);
        match (self.treatment)(path) {
            _ if path.len() > DEEPEST || !is_shown => Skip,
            CargoConfig if is_found_anyway() => Skip,
            CargoConfig => {
                if cfg!(windows) {
                    Duplicate
                } else {
                    Link
                }
            }
            MavenArtifact => {
                let record =
                    source.parent().map(|it| it.with_file_name("maven-metadata-local.xml"));
                if record.is_some_and(|it| it.exists()) { Duplicate } else { Link }
            }
            treatment => treatment,
        }
    }

    fn link_each(&mut self, from: &Dir, to: &Dir, place: &Path) -> io::Result<()> {
        for (name, kind) in listing(from)? {
            let source = &place.join(&name);
            if !self.policy.paths.allows(Use::Read, source) {
                return Err(ErrorKind::PermissionDenied.into());
            } else if kind.is_dir() {
                self.link_each(&from.open_dir(&name)?, &folder(to, &name)?, source)?;
            } else {
                self.link(from, to, &name, source)?;
            }
        }
        Ok(())
    }

    #[cfg(unix)]
    fn link(&mut self, _from: &Dir, to: &Dir, name: &str, source: &Path) -> io::Result<()> {
        self.room = self.room.saturating_sub(BLOCK);
        to.symlink_contents(source, name)
    }

    /// Windows lets few users make links, and a hard link would be a way to change the original.
    #[cfg(windows)]
    fn link(&mut self, from: &Dir, to: &Dir, name: &str, _source: &Path) -> io::Result<()> {
        self.copy(from, to, name)
    }

    fn copy(&mut self, from: &Dir, to: &Dir, name: &str) -> io::Result<()> {
        let real = from.symlink_metadata(name)?;
        let copied = to.symlink_metadata(name).and_then(|own| own.modified()).ok();
        if copied > Some(real.modified()?) {
            return Ok(());
        }
        self.room = self.room.checked_sub(real.len().max(BLOCK)).ok_or(ErrorKind::FileTooLarge)?;
        replace(to, name, &mut from.open(name)?.into_std())
    }
}

/// Whether mirroring all of `real` would take no more than `most` entries. Reads no more.
pub(super) fn has_at_most(
    mut most: usize,
    real: &Path,
    treatment: fn(&[&str]) -> Treatment,
) -> bool {
    let mut pending = vec![String::new()];
    while let Some(above) = pending.pop() {
        for entry in real.join(&above).read_dir().into_iter().flatten().flatten() {
            let path = format!("{above}{}/", entry.file_name().to_string_lossy());
            let names = Vec::from_iter(path.split_terminator('/'));
            let goes_deeper = match treatment(&names) {
                Skip if above.is_empty() => continue,
                Skip | GitObjects => false,
                // Windows has no link to a folder, and so copies it.
                LinkWhole => cfg!(windows),
                _ => names.len() < DEEPEST,
            };
            let is_folder =
                |kind: std::fs::FileType| kind.is_dir() || (kind.is_symlink() && names.len() <= 2);
            let Some(rest) = most.checked_sub(1) else { return false };
            most = rest;
            if goes_deeper && entry.file_type().is_ok_and(is_folder) {
                pending.push(path);
            }
        }
    }
    true
}

fn is_small_data(file: &Metadata) -> bool {
    #[cfg(unix)]
    if cap_std::fs::MetadataExt::mode(file) & 0o111 != 0 {
        return false;
    }
    file.len() <= LARGEST_BORROWED
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

/// What remains of the `wanted` paths inside the entry `name`.
fn wanted_below<'a>(wanted: &[&'a [&'a str]], name: &str) -> Vec<&'a [&'a str]> {
    let rest = |path: &&'a [&'a str]| match path.split_first() {
        Some((first, rest)) => matches(first, name).then_some(rest),
        None => Some(*path),
    };
    wanted.iter().filter_map(rest).collect()
}

/// Lists `folder` only if the names cannot be looked up.
fn wanted_entries(folder: &Dir, wanted: &[&[&str]]) -> io::Result<BTreeMap<String, FileType>> {
    let names = BTreeSet::from_iter(wanted.iter().map(|path| *path.first().unwrap_or(&"*")));
    if names.iter().any(|name| name.ends_with('*')) {
        let mut entries = listing(folder)?;
        entries.retain(|name, _| names.iter().any(|pattern| matches(pattern, name)));
        return Ok(entries);
    }
    let is_plain = |name: &&str| !["", ".", ".."].contains(name) && !name.contains('\\');
    let entry =
        |name: &str| Some((name.to_owned(), folder.symlink_metadata(name).ok()?.file_type()));
    Ok(names.into_iter().filter(is_plain).filter_map(entry).collect())
}

fn listing(folder: &Dir) -> io::Result<BTreeMap<String, FileType>> {
    let mut entries = BTreeMap::new();
    for entry in folder.entries()? {
        let entry = entry?;
        let kind = match entry.file_type()? {
            // Some file systems do not say while listing.
            kind if kind == FileType::unknown() => entry.metadata()?.file_type(),
            kind => kind,
        };
        entries.extend(entry.file_name().into_string().map(|name| (name, kind)));
    }
    Ok(entries)
}

/// Whether `name` is a link to `source` or holds links into it, as only the mirror's own do.
fn links_to(parent: &Dir, name: &str, source: &Path, depth: usize) -> io::Result<bool> {
    if !parent.symlink_metadata(name)?.is_dir() {
        return Ok(parent.read_link_contents(name).is_ok_and(|target| target == source));
    }
    let folder = parent.open_dir(name)?;
    let first = listing(&folder)?.into_keys().next().filter(|_| depth > 0);
    first.map_or(Ok(false), |name| links_to(&folder, &name, &source.join(&name), depth - 1))
}

fn borrow_objects(objects: &Dir, source: &Path) -> io::Result<()> {
    folder(objects, "pack")?;
    let line = [source.as_os_str().as_encoded_bytes(), b"\n"].concat();
    replace(&folder(objects, "info")?, "alternates", &mut line.as_slice())
}
