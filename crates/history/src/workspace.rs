//! Looking into a workspace without following any link in it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata};
use hedgerow_policy::history::is_rebuilt;

use crate::state::{Stamp, State};
use crate::system;

pub(crate) struct Workspace {
    pub(crate) path: PathBuf,
    root: Dir,
}

impl Workspace {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let root = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        Ok(Self { path: path.to_owned(), root })
    }

    /// Fails with `NotFound` if anything but a folder is on the way.
    pub(crate) fn folder(&self, path: &Path) -> io::Result<Dir> {
        #[cfg(target_os = "linux")]
        if let Some(folder) = system::open_folder_at_once(&self.root, path) {
            return folder;
        }
        // A path in another root starts at the top of the disk.
        let top = path.ancestors().last().unwrap_or(path);
        let open_top = || Dir::open_ambient_dir(top, cap_std::ambient_authority());
        let mut held = path.is_absolute().then(open_top).transpose()?;
        for component in path.strip_prefix(top).unwrap_or(path).components() {
            let Component::Normal(name) = component else { return Err(ErrorKind::NotFound.into()) };
            let above = held.as_ref().unwrap_or(&self.root);
            let is_other = || above.symlink_metadata(name).is_ok_and(|it| !it.is_dir());
            let absent = |error| if is_other() { ErrorKind::NotFound.into() } else { error };
            held = Some(above.open_dir_nofollow(name).map_err(absent)?);
        }
        held.map_or_else(|| self.root.try_clone(), Ok)
    }

    /// The folder that holds `path`, and its name there.
    pub(crate) fn place<'a>(&self, path: &'a OsStr) -> io::Result<(Dir, &'a OsStr)> {
        let path = Path::new(path);
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
        Ok((self.folder(parent)?, name))
    }

    pub(crate) fn observe(&self, path: &OsStr) -> io::Result<State> {
        let observed = self.place(path).and_then(|(folder, name)| {
            let metadata = folder.symlink_metadata(name)?;
            let holds = |mark: &str| folder.symlink_metadata(Path::new(name).join(mark)).is_ok();
            if metadata.is_dir() && is_rebuilt(path.as_ref(), holds) {
                return Ok(sealed(path.as_ref(), &metadata));
            }
            state_of(&folder, path.as_ref(), &metadata)
        });
        match observed {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::Absent),
            other => other,
        }
    }

    /// Whether each name in `path` is spelled as its folder lists it. A disk may ignore case.
    pub(crate) fn is_spelled_so(&self, path: &OsStr) -> bool {
        Path::new(path).ancestors().filter(|path| path.file_name().is_some()).all(|path| {
            let listed = self.place(path.as_os_str()).and_then(|(folder, name)| {
                Ok(folder.entries()?.flatten().any(|entry| entry.file_name() == name))
            });
            listed.unwrap_or(true)
        })
    }

    /// The ordinary file at `path`, with its stamp.
    pub(crate) fn open_file(&self, path: &OsStr) -> io::Result<(File, Stamp)> {
        let (folder, name) = self.place(path)?;
        let file = system::open_to_read(&folder, name)?;
        let metadata = Metadata::from_file(&file)?;
        if !metadata.is_file() {
            return Err(ErrorKind::NotFound.into());
        }
        Ok((file, system::stamp(path.as_ref(), &metadata)))
    }
}

/// The state of `path`, which lies in `folder`.
pub(crate) fn state_of(folder: &Dir, path: &Path, metadata: &Metadata) -> io::Result<State> {
    let (rights, stamp) = (system::rights(metadata), system::stamp(path, metadata));
    Ok(match metadata.file_type() {
        kind if kind.is_symlink() => State::Link {
            target: folder.read_link_contents(path.file_name().unwrap_or_default())?.into(),
            changed: stamp.last_change(),
        },
        kind if kind.is_dir() => ordinary_folder(path, metadata),
        kind if kind.is_file() => {
            State::File { rights, stamp, has_other_names: system::has_other_names(metadata) }
        }
        _ => State::Special,
    })
}

pub(crate) fn sealed(path: &Path, metadata: &Metadata) -> State {
    State::Sealed { rights: system::rights(metadata), stamp: system::stamp(path, metadata) }
}

pub(crate) fn ordinary_folder(path: &Path, metadata: &Metadata) -> State {
    let identity = system::stamp(path, metadata).identity;
    State::Folder { rights: system::rights(metadata), identity }
}
