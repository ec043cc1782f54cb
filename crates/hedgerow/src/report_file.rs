//! The file that a run's report is written to.
//!
//! Hedgerow writes it unconfined, and it may lie where commands can write. There, a link
//! could aim the write at any of the user's files, a FIFO could hang it, and the command
//! could leave a report of its own making.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use hedgerow_policy::text::shown;
use hedgerow_policy::{Access, Error, Mode, Policy, Result};

use crate::prepare::scratch::removal::{remove, restore_owner_access};
use crate::report::Report;

const MOST_LINKS: usize = 40;

/// Where the report will go, secured before the command starts.
pub(crate) struct ReportFile {
    path: PathBuf,
    place: Place,
}

enum Place {
    /// Out of every command's reach.
    Open(File),
    /// At `rest` below `root`, a folder that commands can write in but not replace.
    Exposed { root: Dir, rest: PathBuf },
}

impl ReportFile {
    /// Creates or empties the file, so that a bad path stops the run and no old report remains.
    pub(crate) fn create(path: &Path, policy: &Policy) -> Result<Self> {
        let place = Place::secure(path, policy).map_err(|error| failure(path, error))?;
        Ok(Self { path: path.to_owned(), place })
    }

    /// Writes `report`. Call it once the command's whole tree is gone.
    pub(crate) fn write(self, report: &Report) -> Result<()> {
        let text = serde_json::to_string_pretty(report)
            .map_err(|error| Error::system("produce JSON", error))?
            + "\n";
        let file = match self.place {
            Place::Open(file) => Ok(file),
            Place::Exposed { root, rest } => reclaim(root, &rest),
        };
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(|error| failure(&self.path, error))
    }
}

fn failure(path: &Path, cause: io::Error) -> Error {
    let is_ours = cause.kind() == io::ErrorKind::Other;
    let error = Error::system(format_args!("write the report to {}", shown(path)), cause);
    if is_ours { error.with_remedy("give --report the real path of a file") } else { error }
}

impl Place {
    fn secure(path: &Path, policy: &Policy) -> io::Result<Self> {
        let streams = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc/self/fd"];
        if streams.iter().any(|stream| path.starts_with(stream)) {
            return File::options().append(true).open(path).map(Self::Open);
        }
        let is_exposed = |folder: &Path| match policy.mode {
            // Nothing is out of this command's reach, the user's own links included.
            Mode::DangerFullAccess => false,
            // Other runs can write to the workspace even if this one cannot.
            _ => {
                folder.starts_with(&policy.workspace)
                    || policy.paths.access(folder) == Access::Write
            }
        };
        let real = resolve(&std::path::absolute(path)?, &is_exposed)?;
        let Some(top) = real.ancestors().skip(1).filter(|folder| is_exposed(folder)).last() else {
            return File::create(path).map(Self::Open);
        };
        let root = Dir::open_ambient_dir(top, ambient_authority())?;
        let rest = real.strip_prefix(top).map_err(io::Error::other)?.to_owned();
        match root.symlink_metadata(&rest) {
            Ok(found) if found.is_dir() => return Err(io::Error::other("it is a folder")),
            Ok(_) => remove(&root, &rest)?,
            Err(_) => {}
        }
        create_new(&root, &rest)?;
        Ok(Self::Exposed { root, rest })
    }
}

/// Where `path` really is, following only links that no command could have planted. A link
/// that one could have is left as it is at the end of the path, and refused before that.
fn resolve(path: &Path, is_exposed: &dyn Fn(&Path) -> bool) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    'links: for _ in 0..MOST_LINKS {
        let mut real = PathBuf::new();
        let mut components = path.components();
        while let Some(component) = components.next() {
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            let next = real.join(component);
            let is_last = components.as_path().as_os_str().is_empty();
            match next.read_link() {
                Ok(target) if !is_exposed(&real) => {
                    path = real.join(target).components().chain(components).collect();
                    continue 'links;
                }
                Ok(_) if !is_last => {
                    let why = format!("a command could have made the link {}", shown(&next));
                    return Err(io::Error::other(why));
                }
                _ => real = next,
            }
        }
        return Ok(real);
    }
    Err(io::Error::other("it leads through too many links"))
}

/// A new file at `rest`, whatever the command did to it or to the folders on the way.
fn reclaim(mut folder: Dir, rest: &Path) -> io::Result<File> {
    let mut names = rest.iter().map(Path::new);
    let last = names.next_back().unwrap_or(rest);
    restore_owner_access(&folder, Path::new("."))?;
    for name in names {
        if !folder.symlink_metadata(name).is_ok_and(|found| found.is_dir()) {
            remove(&folder, name)?;
            folder.create_dir(name)?;
        }
        restore_owner_access(&folder, name)?;
        folder = folder.open_dir(name)?;
    }
    remove(&folder, last)?;
    create_new(&folder, last)
}

fn create_new(folder: &Dir, name: &Path) -> io::Result<File> {
    Ok(folder.open_with(name, OpenOptions::new().write(true).create_new(true))?.into_std())
}
