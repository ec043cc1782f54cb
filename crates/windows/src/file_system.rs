//! The little that grants and setup need from a file system. Windows implements it, and so
//! does the model that the tests question.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use hedgerow_policy::Error;
use hedgerow_policy::text::shown;
use serde::{Deserialize, Serialize};

use crate::security::{Descriptor, Sid};

/// What stays the same when a file is renamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) volume: u64,
    pub(crate) file: [u64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    File,
    Folder,
    /// A junction or a symbolic link.
    Link,
    /// A folder whose content a cloud service would have to fetch.
    Placeholder,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub(crate) identity: Identity,
    pub(crate) shape: Shape,
    /// More than one for a file with hard links.
    pub(crate) names: u32,
}

impl Facts {
    pub(crate) fn has_other_names(&self) -> bool {
        self.names > 1
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self.shape, Shape::Folder | Shape::Placeholder)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Volume {
    /// Local, and it keeps access lists.
    Suitable,
    /// A share, a mapped drive or WSL.
    Remote,
    /// FAT, exFAT and most cloud drives.
    WithoutAcls,
}

/// What an object is opened for. Each allows what the ones before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Inspect,
    Edit,
    Own,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Locking {
    Shared,
    Exclusive,
    /// Exclusive, or else [`io::ErrorKind::WouldBlock`].
    IfFree,
}

pub(crate) trait FileSystem {
    type Object;
    /// Held until it is dropped or its process dies.
    type Lock;

    /// Opens `path` itself, never what it links to. Where a link comes earlier in `path`,
    /// nothing is found.
    fn open(&self, path: &Path, intent: Intent) -> io::Result<Self::Object>;
    fn facts(&self, object: &Self::Object) -> io::Result<Facts>;
    fn descriptor(&self, object: &Self::Object) -> io::Result<Descriptor>;
    /// Changes this one object, and none of its children.
    fn set_dacl(&self, object: &Self::Object, descriptor: &Descriptor) -> io::Result<()>;
    fn set_owner(&self, object: &Self::Object, owner: &Sid) -> io::Result<()>;
    /// Where the object that was once at `former` is now.
    fn locate(&self, former: &Path, identity: Identity) -> io::Result<PathBuf>;
    fn volume(&self, path: &Path) -> io::Result<Volume>;
    /// Where this program is.
    fn own_folder(&self) -> io::Result<PathBuf>;

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>>;
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    /// Replaces `path` in one step, creating its folder if need be.
    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()>;
    /// Gives this name of a file a copy of its own, which inherits its list like any new file.
    fn replace_with_copy(&self, path: &Path) -> io::Result<()>;
    fn make_folder(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file or an empty folder.
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn lock(&self, path: &Path, locking: Locking) -> io::Result<Self::Lock>;

    fn inspect(&self, path: &Path) -> io::Result<(Facts, Descriptor)> {
        let object = self.open(path, Intent::Inspect)?;
        Ok((self.facts(&object)?, self.descriptor(&object)?))
    }
}

/// `None` where the only failure is that the path does not exist.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Turns a failure to `verb` the `path` into an error for the user.
pub(crate) fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::system(format_args!("{verb} {}", shown(path)), error)
}

/// `path` as Windows compares it.
pub(crate) fn folded(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}

/// Whether `path` is `folder` or lies below it.
pub(crate) fn is_within(path: &Path, folder: &Path) -> bool {
    folded(path).starts_with(folded(folder))
}

/// Many paths, folded once so that a question about all of them is one look-up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Places(BTreeSet<PathBuf>);

impl Places {
    pub(crate) fn has(&self, path: &Path) -> bool {
        self.0.contains(&folded(path))
    }

    /// Whether `path` is one of them, or lies below one.
    pub(crate) fn cover(&self, path: &Path) -> bool {
        folded(path).ancestors().any(|above| self.0.contains(above))
    }

    /// Whether one of them is `path`, or lies below it.
    pub(crate) fn reach_into(&self, path: &Path) -> bool {
        let path = folded(path);
        let mut from_there = self.0.range::<Path, _>((Bound::Included(&*path), Bound::Unbounded));
        from_there.next().is_some_and(|next| next.starts_with(&path))
    }
}

impl<P: AsRef<Path>> Extend<P> for Places {
    fn extend<I: IntoIterator<Item = P>>(&mut self, paths: I) {
        self.0.extend(paths.into_iter().map(|path| folded(path.as_ref())));
    }
}

/// Paths as they are spelled, and as [`Places`].
#[derive(Clone, Debug, Default)]
pub(crate) struct PathList {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) places: Places,
}

impl From<Vec<PathBuf>> for PathList {
    fn from(paths: Vec<PathBuf>) -> Self {
        let mut places = Places::default();
        places.extend(&paths);
        Self { paths, places }
    }
}
