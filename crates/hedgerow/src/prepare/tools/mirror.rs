//! Making one of the user's caches usable from a folder that commands can write to.
//!
//! This runs unconfined in a folder that hostile commands write, perhaps at this moment. So it
//! reaches each entry through a handle on its own folder, and creates files only under new names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, FileType, OpenOptions};
use hedgerow_policy::text::shown;
use hedgerow_policy::{Policy, Use, real_path};

use crate::prepare::scratch::removal::remove;
use Treatment::{CargoConfig, Duplicate, GitObjects, Index, Link, LinkEach, Skip};

/// No cache is nested nearly so deeply.
const DEEPEST: usize = 32;
/// The disk space that one update may take.
const ROOM: u64 = 1 << 30;
/// What even a link takes of it.
const BLOCK: u64 = 4096;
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
    /// Duplicated, but dropped once the real cache has lost content that it may refer to.
    /// Entries are visited in order of name, so the content must sort first.
    Index,
    /// Borrowed through git's `alternates`, since a clone leaves links out.
    GitObjects,
    /// Linked, unless cargo finds it above the current folder too and would double its lists.
    CargoConfig,
}

/// One update of a mirror.
pub(super) struct Mirror<'a> {
    real: &'a Path,
    treatment: fn(&[&str]) -> Treatment,
    policy: &'a Policy,
    progress: &'a dyn Fn(&str),
    room: u64,
    has_lost_content: bool,
    /// Absent once the user has been told that this is slow.
    started: Option<Instant>,
}

/// The same folder in the real cache, where it may be gone, and in the mirror.
struct Pair<'a> {
    real: Option<Dir>,
    /// The path of `real`, free of links.
    place: &'a Path,
    own: &'a Dir,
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
            started: Some(Instant::now()),
        }
    }

    /// Adds what the real cache has gained, and unlinks what it has lost.
    pub(super) fn update(mut self, own: &Dir) -> io::Result<()> {
        let real = Dir::open_ambient_dir(self.real, ambient_authority()).ok();
        self.update_folder(&Pair { real, place: self.real, own }, &[])
    }

    fn update_folder(&mut self, pair: &Pair, above: &[&str]) -> io::Result<()> {
        if self.started.take_if(|started| started.elapsed() > SLOW).is_some() {
            (self.progress)(&format!("mirroring {} for this workspace", shown(self.real)));
        }
        let real = pair.real.as_ref().map_or(Ok(BTreeMap::new()), listing)?;
        let own = listing(pair.own)?;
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
        let treatment = self.treatment_of(path, source);
        let (treatment, own) = match treatment {
            Index if self.has_lost_content => {
                (Duplicate, remove(pair.own, name.as_ref()).map(|()| None)?)
            }
            Index => (Duplicate, own),
            _ => (treatment, own),
        };
        let (Some(from), Some(real), false) = (&pair.real, real, treatment == Skip) else {
            return match (own, treatment) {
                (Some(own), Link | Duplicate) if own.is_dir() => {
                    let own = &pair.own.open_dir(name)?;
                    self.update_folder(&Pair { real: None, place: source, own }, path)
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
            Link | Duplicate if real.is_dir() => {
                let (real, own) = (Some(from.open_dir(name)?), &folder(pair.own, name)?);
                self.update_folder(&Pair { real, place: source, own }, path)
            }
            // The user has moved a large part of the cache to another disk.
            Link | Duplicate if real.is_symlink() && path.len() <= 2 && source.is_dir() => {
                let (place, own) = (&real_path(source), &folder(pair.own, name)?);
                let real = Some(Dir::open_ambient_dir(place, ambient_authority())?);
                self.update_folder(&Pair { real, place, own }, path)
            }
            Duplicate if real.is_file() => self.copy(from, pair.own, name),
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

/// Opens the folder `name`, making it in place of anything else.
pub(super) fn folder(parent: &Dir, name: &str) -> io::Result<Dir> {
    match parent.symlink_metadata(name) {
        Ok(found) if found.is_dir() => return parent.open_dir(name),
        Ok(_) => remove(parent, name.as_ref())?,
        Err(_) => {}
    }
    match parent.create_dir(name) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => parent.open_dir(name),
    }
}

/// Gives `name` new content, without writing into whatever is there.
pub(super) fn replace(folder: &Dir, name: &str, content: &mut impl Read) -> io::Result<()> {
    in_one_step(folder, name, |draft| {
        let file = folder.open_with(draft, OpenOptions::new().write(true).create_new(true))?;
        io::copy(content, &mut file.into_std()).map(drop)
    })
}

/// Has `make` create an entry under a new name, and then gives it `name`.
fn in_one_step(
    folder: &Dir,
    name: &str,
    make: impl FnOnce(&str) -> io::Result<()>,
) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let draft = format!(".draft-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed));
    make(&draft).and_then(|()| folder.rename(&draft, folder, name)).inspect_err(|_| {
        // The first failure is the one to tell.
        let _ = remove(folder, draft.as_ref());
    })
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
