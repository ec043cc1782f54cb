//! Following many paths from one folder, most of them absent, with one look at the folder.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf, is_separator};
use std::rc::Rc;

use crate::Entry;
use crate::obeyed::table::name_matches;
use crate::paths::links::{Followed, follow_from};

/// From this many look-ups on, listing a folder takes fewer system calls.
const WORTH_LISTING: usize = 7;
/// Past this many entries, it takes longer than the look-ups would.
const MOST_LISTED: usize = 512;

/// A folder's entries, and those of the folders that have been entered from it.
#[derive(Debug)]
pub struct Listing {
    folder: Followed,
    entries: Vec<(OsString, Entry)>,
    /// Whether `entries` is all that the folder holds.
    is_complete: bool,
    was_read: bool,
    entered: RefCell<Vec<(PathBuf, Rc<Listing>)>>,
}

impl Listing {
    /// Lists `folder`, which is a real path.
    pub fn of(folder: &Path) -> Self {
        Self::new(follow_from(folder, Path::new("")), WORTH_LISTING)
    }

    /// Lists `folder` if that pays for about `look_ups` paths.
    pub(crate) fn new(folder: Followed, look_ups: usize) -> Self {
        let is_folder = folder.entry == Entry::Folder;
        let was_read = !is_folder || look_ups >= WORTH_LISTING;
        let list = || {
            let entries = match folder.real.read_dir() {
                // A root that is still to be made.
                Err(error) if error.kind() == ErrorKind::NotFound => return Some(Vec::new()),
                entries => entries.ok()?,
            };
            let entries = entries.take(MOST_LISTED).map(|entry| {
                let entry = entry.ok()?;
                Some((entry.file_name(), Entry::of(entry.file_type().ok()?)))
            });
            entries.collect::<Option<Vec<_>>>()
        };
        let listed = if is_folder { was_read.then(list).flatten() } else { Some(Vec::new()) };
        let is_complete = listed.as_ref().is_some_and(|entries| entries.len() < MOST_LISTED);
        let (entries, entered) = (listed.unwrap_or_default(), RefCell::default());
        Self { folder, entries, is_complete, was_read, entered }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.folder.real
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The folders among the entries that were listed.
    pub(crate) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.of_kind(Entry::Folder).map(|name| self.path().join(name))
    }

    /// Where the links among the entries that were listed lead.
    pub(crate) fn links(&self) -> impl Iterator<Item = Followed> {
        self.of_kind(Entry::Link).map(|name| self.follow(name.as_ref()))
    }

    fn of_kind(&self, wanted: Entry) -> impl Iterator<Item = &OsString> {
        self.entries.iter().filter(move |(_, entry)| *entry == wanted).map(|(name, _)| name)
    }

    /// The folder at `path`, from which about `look_ups` paths are to be followed.
    pub fn enter(&self, path: &Path, look_ups: usize) -> Rc<Self> {
        let path = self.plain(path).map_or(path, Path::new);
        let folder = match self.entered(path.as_os_str()) {
            Some(known) if known.was_read || look_ups < WORTH_LISTING => return known,
            Some(known) => known.folder.clone(),
            None => self.follow(path),
        };
        let listing = Rc::new(Self::new(folder, look_ups));
        self.entered.borrow_mut().push((path.to_owned(), Rc::clone(&listing)));
        listing
    }

    fn entered(&self, path: &OsStr) -> Option<Rc<Self>> {
        let entered = self.entered.borrow();
        entered
            .iter()
            .rfind(|(known, _)| known.as_os_str() == path)
            .map(|(_, found)| Rc::clone(found))
    }

    /// The names that were listed.
    pub fn names(&self) -> impl Iterator<Item = &OsStr> {
        self.entries.iter().map(|(name, _)| name.as_os_str())
    }

    /// The real path that `path` leads to from this folder, and what is there.
    pub fn find(&self, path: &Path) -> (PathBuf, Entry) {
        let Followed { real, entry, .. } = self.follow(path);
        (real, entry)
    }

    /// Where `path` leads from this folder.
    pub(crate) fn follow(&self, path: &Path) -> Followed {
        self.plain(path).map_or_else(|| self.look_up(path), |names| self.follow_plain(names))
    }

    /// `path` from this folder, if that is only names with one separator between each two.
    /// Hundreds are followed at every start, and parsing them in full takes thrice as long.
    fn plain<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let text = path.to_str()?;
        let inside = || text.strip_prefix(self.path().to_str()?)?.strip_prefix(is_separator);
        let text = if path.has_root() { inside()? } else { text };
        let mut names = text.as_bytes().split(|byte| is_separator((*byte).into()));
        let is_special = |name: &[u8]| {
            matches!(name, b"" | b"." | b"..") || (cfg!(windows) && name.contains(&b':'))
        };
        (!names.any(is_special)).then_some(text)
    }

    fn follow_plain(&self, path: &str) -> Followed {
        let end = path.bytes().position(|byte| is_separator(byte.into()));
        let (first, rest) = end.map_or((path, ""), |end| (&path[..end], &path[end + 1..]));
        let entry = match (self.known(first), rest) {
            (Some(Entry::Absent), _) => Entry::Absent,
            (Some(entry @ (Entry::File | Entry::Folder)), "") => entry,
            (_, "") => return self.look_up(path.as_ref()),
            _ => return self.enter(first.as_ref(), 0).follow_plain(rest),
        };
        let Followed { real: folder, links, is_unsearchable, .. } = &self.folder;
        let mut real = PathBuf::with_capacity(folder.as_os_str().len() + 1 + path.len());
        real.extend([folder, Path::new(first)]);
        real.extend(rest.split_terminator(is_separator));
        Followed { real, entry, links: links.clone(), is_unsearchable: *is_unsearchable }
    }

    /// Follows `path` without the list.
    fn look_up(&self, path: &Path) -> Followed {
        let path = path.strip_prefix(self.path()).unwrap_or(path);
        if path.as_os_str().is_empty() {
            return self.folder.clone();
        }
        let mut followed = follow_from(self.path(), path);
        if !matches!(path.components().next(), Some(Component::Prefix(_) | Component::RootDir)) {
            followed.links.splice(..0, self.folder.links.iter().cloned());
        }
        followed
    }

    /// What has the name `wanted`, if the list can tell. The file system may ignore case.
    fn known(&self, wanted: &str) -> Option<Entry> {
        match self.entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
            Some((name, entry)) => (name == wanted).then_some(*entry),
            None => self.is_complete.then_some(Entry::Absent),
        }
    }

    /// Where a table's `path` leads. If its last name holds a `*`, that is each entry it matches.
    pub(crate) fn matching(&self, path: &str) -> Vec<Followed> {
        match path.rsplit_once('/') {
            _ if !path.contains('*') => vec![self.follow(path.as_ref())],
            Some((folder, last)) => self.enter(folder.as_ref(), WORTH_LISTING).matching(last),
            None => {
                let matching = self.entries.iter().filter(|(name, _)| name_matches(path, name));
                matching.map(|(name, _)| self.follow(name.as_ref())).collect()
            }
        }
    }

    /// Like [`Self::matching`], without what is absent.
    pub(crate) fn present(&self, path: &str) -> Vec<Followed> {
        let first = path.split_once('/').map_or(path, |(first, _)| first);
        if !first.contains('*') && self.known(first) == Some(Entry::Absent) {
            return Vec::new();
        }
        let mut paths = self.matching(path);
        paths.retain(|path| path.entry != Entry::Absent || !path.links.is_empty());
        paths
    }
}
